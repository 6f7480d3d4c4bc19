"""A first grid, from a few thousand values spread through the column."""

import math
from functools import cache

import numpy as np

from pcfmix.base.arrays import Floats, Ints
from pcfmix.data.summary.grid import WINDOW_BINS, Window

_PILOT_ROWS = 4096
_MARGIN = math.pi / 8  # of the range; irrational, so that edges avoid rounded values
_BASE_BINS = 1024
_MOST_STEPS = 8 * _BASE_BINS
_MOST_CLUSTERS = 16
_NEIGHBOURS = 128


def pilot_rows(size: int, detail: int = 1) -> Ints:
    return (_places(detail * _PILOT_ROWS) * size).astype(np.int64)


@cache
def _places(count: int) -> Floats:
    return np.sort(np.arange(count) * (math.sqrt(5) - 1) / 2 % 1)  # even, but not periodic


def looks_rounded(ordered: Floats) -> bool:
    """Whether a tenth of the sorted values repeat the one before."""
    return bool(np.count_nonzero(ordered[1:] == ordered[:-1]) > 0.1 * ordered.size)


def first_windows(low: float, high: float, pilot: Floats) -> list[Window]:
    """One window over the range, and one on each tight cluster in the pilot."""
    margin = _MARGIN * (high - low)
    low, high = low - margin, high + margin
    ordered = np.sort(pilot)
    # Rounded values get a bin each if they can: a few to a bin would look like peaks.
    gaps = ordered[1:] - ordered[:-1]
    step = gaps.min(where=gaps > 0, initial=np.inf)
    if high - low < _MOST_STEPS * step and looks_rounded(ordered):
        return [Window(low, high, max(_BASE_BINS, math.ceil(1.05 * (high - low) / step)))]
    return [Window(low, high, _BASE_BINS), *_cluster_windows(ordered)]


def _cluster_windows(ordered: Floats) -> list[Window]:
    """Three values a thousand times closer than their neighbours mark a peak or a tie.

    It can be far too faint to show in a bin's count.
    """
    padded = np.concatenate(
        [ordered[:1].repeat(_NEIGHBOURS), ordered, ordered[-1:].repeat(_NEIGHBOURS)]
    )
    usual = (padded[2 * _NEIGHBOURS + 2 :] - padded[: -2 * _NEIGHBOURS - 2]) / _NEIGHBOURS
    tight = np.flatnonzero(ordered[2:] - ordered[:-2] <= 1e-3 * usual)
    if not tight.size:
        return []
    breaks = np.flatnonzero(np.diff(tight) > 2)
    if breaks.size >= _MOST_CLUSTERS:  # rounded values, tied everywhere
        return []
    lows, highs = (
        ordered[tight[np.append(0, breaks + 1)]],
        ordered[tight[np.append(breaks, -1)] + 2],
    )
    windows = []
    for low, high in zip(lows.tolist(), highs.tolist(), strict=True):
        if low == high:
            windows.append(Window(low, math.nextafter(low, math.inf), 1))
        else:  # a few values say little of a peak's width, hence the wider windows
            reaches = (spans * (high - low) for spans in (10, 300, 10_000))
            windows += [Window(low - reach, high + reach, WINDOW_BINS) for reach in reaches]
    return windows
