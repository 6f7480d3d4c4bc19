"""Weighted points: the form to which every sample is reduced."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pcfmix.base.arrays import Floats, frozen
from pcfmix.base.jit import helper


class Points(NamedTuple):
    """Distinct, increasing values with positive weights.

    `blurs` is 0 for a value that occurs in the data. For a point that stands in for a cell
    of values, it is the cell's standard deviation.
    """

    values: Floats
    weights: Floats
    blurs: Floats


def tally(values: Floats, weights: Floats | None = None, blurs: Floats | None = None) -> Points:
    """Sort finite values and add up the weights of equal ones."""
    if weights is None:
        values = np.sort(values)
    else:
        order = np.argsort(values)
        values, weights = values[order], weights[order]
        blurs = None if blurs is None else blurs[order]
    is_new = np.ones(values.size, dtype=bool)
    np.not_equal(values[1:], values[:-1], out=is_new[1:])
    weights = np.ones(values.size) if weights is None else weights
    blurs = np.zeros(values.size) if blurs is None else blurs
    if not is_new.all():
        firsts = np.flatnonzero(is_new)
        values, weights = values[firsts], np.add.reduceat(weights, firsts)
        blurs = np.maximum.reduceat(blurs, firsts)
    return Points(frozen(values), frozen(weights), frozen(blurs))


def pool(parts: Sequence[Points]) -> Points:
    """Combine sets of points, losing nothing."""
    return tally(*(np.concatenate(field) for field in zip(*parts, strict=True)))


def written_points(out: Floats, count: int) -> Points:
    """Wrap the first `count` columns that `write_point` and `write_cell` filled."""
    points = Points(frozen(out[0, :count]), frozen(out[1, :count]), frozen(out[2, :count]))
    # Rounding can swap or join points that are a few units in the last place apart.
    return points if (points.values[1:] > points.values[:-1]).all() else tally(*points)


@helper
def write_point(out: Floats, at: int, value: float, weight: float, blur: float) -> int:
    """Put one point in column `at` of `out` (3, m), and return the next free column."""
    out[0, at] = value
    out[1, at] = weight
    out[2, at] = blur
    return at + 1


@helper
def write_cell(
    out: Floats, at: int, anchor: float, unit: float, sums: tuple[float, ...], blur: float
) -> int:
    """Write the two-point Gauss rule that has a cell's weight and first three moments.

    `sums` holds Σ w·dᵖ for p = 0..3, with d = (value - anchor) / unit. A cell of equal
    values gives one exact point. Returns the next free column.
    """
    weight = sums[0]
    mean = sums[1] / weight
    variance = sums[2] / weight - mean * mean
    if not variance > 0.0:
        return write_point(out, at, anchor + mean * unit, weight, blur)
    lean = 0.5 * (sums[3] / weight - mean * (mean * mean + 3.0 * variance)) / variance
    # The nodes solve d² - 2·lean·d - variance = 0. Finding the far one first avoids cancelling.
    far = lean + math.copysign(math.sqrt(lean * lean + variance), lean)
    near = -variance / far
    low, high = min(near, far), max(near, far)
    blur = max(blur, math.sqrt(variance) * unit)
    at = write_point(out, at, anchor + (mean + low) * unit, weight * high / (high - low), blur)
    return write_point(out, at, anchor + (mean + high) * unit, weight * low / (low - high), blur)


def blur_errors(points: Points, counts: Floats, means: Floats, sigmas: Floats) -> Floats:
    """Roughly how many standard errors the cells' blur can move each fitted component.

    A cell's two points are exact for a cubic, so each value in it errs by about (blur / sigma)⁴.
    """
    errors = np.zeros(means.size)
    if points.blurs.any():
        bounds = np.searchsorted(points.values, [means - 6 * sigmas, means + 6 * sigmas])
        for j, (first, end) in enumerate(bounds.T):
            squares = np.minimum(points.blurs[first:end] / sigmas[j], 1.0) ** 2
            errors[j] = 0.4 * (points.weights[first:end] * squares * squares).sum()
    return errors / np.sqrt(counts)
