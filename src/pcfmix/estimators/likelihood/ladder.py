"""Starts for equally spaced means, from the periods that the data show."""

import math
from collections.abc import Iterator

import numpy as np

from pcfmix.base.arrays import Floats
from pcfmix.data.frame import LOG_SIGMA, LOG_WEIGHT, MEAN
from pcfmix.data.observations import Observations

_PERIODS = 3
_GRID = 1024


def ladder_starts(data: Observations, k: int) -> Iterator[Floats]:
    """For each likely spacing, the k rungs in a row that hold the most data."""
    values, weights = data.values, data.weights
    below = (np.cumsum(weights) - weights / 2) / weights.sum()
    low, high = np.interp([0.001, 0.999], below, values)
    if not low < high:
        return
    yield _start(data, low + (high - low) * (np.arange(k) + 0.5) / k, (high - low) / k)
    # The root of the density gives faint peaks a say, and its slope mutes the envelope.
    edges = np.linspace(low, high, _GRID + 1)
    density = np.sqrt(np.diff(np.interp(edges, values, below)).clip(0.0))
    waves = np.fft.rfft(density - density.mean(), 16 * _GRID)[: 16 * (4 * k + 8)]
    power = np.abs(waves) * np.arange(waves.size) ** 0.25
    peaks = 1 + np.flatnonzero((power[1:-1] > power[:-2]) & (power[1:-1] >= power[2:]))
    for peak in peaks[np.argsort(-power[peaks])[:_PERIODS]].tolist():
        spacing = 16 * (high - low) / peak
        first = low - spacing * (np.angle(waves[peak]) / (2 * math.pi) + 1.0)
        rungs = np.rint((values - first) / spacing).clip(0, peak // 16 + 3).astype(np.int64)
        held = np.convolve(np.sqrt(np.bincount(rungs, weights)), np.ones(k))
        yield _start(data, first + spacing * (held.argmax() - k + 1 + np.arange(k)), spacing)


def shifted(theta: Floats, rungs: int) -> Floats:
    """The same ladder with a rung moved from one end to the other."""
    moved = np.roll(theta, -rungs, axis=0)
    new, beside = (-1, -2) if rungs > 0 else (0, 1)
    moved[new] = moved[beside] + (-1.0, rungs * (theta[1, MEAN] - theta[0, MEAN]), 0.0)
    return moved


def extended(theta: Floats, log_weight: float) -> Iterator[Floats]:
    """The same ladder with one more rung, below it and then above it."""
    spacing = theta[1, MEAN] - theta[0, MEAN]
    for end, side in ((0, -1), (-1, 1)):
        rung = np.array([log_weight, theta[end, MEAN] + side * spacing, theta[end, LOG_SIGMA]])
        yield np.vstack([theta, rung][::side])


def _start(data: Observations, means: Floats, spacing: float) -> Floats:
    nearest = np.searchsorted(means[:-1] + spacing / 2, data.values)
    theta = np.empty((means.size, 3))
    theta[:, LOG_WEIGHT] = np.log((np.bincount(nearest, data.weights, means.size) + 1) / data.total)
    theta[:, MEAN], theta[:, LOG_SIGMA] = means, math.log(spacing / 5)
    return theta
