"""The bins of the pass: uniform segments, finer where a pilot sample needs it, and two tails."""

import math
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pcfmix._compiled.jit import helper
from pcfmix._util.arrays import Floats, Ints, frozen
from pcfmix.data.gate import Limits

# Bins that only count. They lie where no tail reaches.
MISSING, OUTSIDE, FLOORED, CAPPED, FIRST_FILLED = range(1, 6)
# The sizes below, and the thresholds on the pilot, are chosen by hand.
_TAIL_DENSITY = 64.0
TAIL_BINS = 480  # _TAIL_DENSITY · log(1 + log(u)) stays below this for every finite u
_GAP_BINS = 256
WINDOW_BINS = 512  # for a window on one peak
_PILOT_ROWS = 4096
_MARGIN = math.pi / 8  # of the range; irrational, so that edges avoid rounded values
_BASE_BINS = 1024
_MOST_STEPS = 8 * _BASE_BINS
_MOST_CLUSTERS = 16
_NEIGHBOURS = 128
_NEAR_ZERO = 8  # bins


class Window(NamedTuple):
    """A request for at least this many equal bins over [low, high)."""

    low: float
    high: float
    bins: int


class Grid(NamedTuple):
    """Segment s covers [edges[s], edges[s + 1]) with equal bins, numbered from firsts[s].

    Bins are numbered in the order of their values. Bin 0 is never filled: it stands for
    "outside every segment", where `tail_bin` takes over.
    """

    edges: Floats
    firsts: Floats


def bin_count(grid: Grid) -> int:
    return int(grid.firsts[-1]) + TAIL_BINS


def grid_over(windows: list[Window]) -> Grid:
    """Cut the line at every window's ends, and give each piece the finest bins asked for.

    The first window spans the data.
    """
    widest = windows[0]
    windows = [widest, *(window for window in windows[1:] if _adds_to(widest, window))]
    edges = sorted({edge for window in windows for edge in (window.low, window.high)})
    firsts = [TAIL_BINS + 1]
    for low, high in pairwise(edges):
        asked = [
            round(window.bins * ((high - low) / (window.high - window.low)))
            for window in windows
            if window.low <= low and high <= window.high
        ]
        firsts.append(firsts[-1] + max(1, max(asked, default=_GAP_BINS)))
    return Grid(frozen(edges), frozen(firsts))


def _adds_to(widest: Window, other: Window) -> bool:
    """Whether `other` reaches farther, or has finer bins."""
    share = (other.high - other.low) / (widest.high - widest.low)
    return other.low < widest.low or other.high > widest.high or other.bins > share * widest.bins


@helper
def locate(grid: Grid, values: Floats, bins: np.ndarray) -> None:
    """Set each value's bin, or 0 if it is NaN or in a tail. One vector loop for each segment."""
    for segment in range(grid.edges.size - 1):
        low, high = grid.edges[segment], grid.edges[segment + 1]
        first, last = grid.firsts[segment], grid.firsts[segment + 1] - 1.0
        density = (last + 1.0 - first) / (high - low)
        for i in range(values.size):  # selections, not branches, so that it vectorises
            place = first + (values[i] - low) * density
            inside = (values[i] >= low) & (values[i] < high)
            earlier = bins[i] if segment else np.int32(0)
            bins[i] = np.int32(place if place < last else last) if inside else earlier


@helper
def divert(window: Limits, censor: Limits, values: Floats, bins: np.ndarray, rest: Floats) -> None:
    """Send the values that are only to be counted to their bins. An open censor is NaN.

    `rest` gets the values, with 0 in place of those.
    """
    for i in range(values.size):  # selections, not branches, so that it vectorises
        value = values[i]
        cell = np.int32(FLOORED) if value <= censor[0] else bins[i]
        cell = np.int32(CAPPED) if value >= censor[1] else cell
        cell = np.int32(OUTSIDE) if (value < window[0]) | (value > window[1]) else cell
        cell = np.int32(MISSING) if value != value else cell
        bins[i] = cell
        rest[i] = 0.0 if (cell > 0) & (cell < FIRST_FILLED) else value


@helper
def tail_bin(grid: Grid, value: float) -> int:
    """The bin of a finite value outside the segments. Widths grow so that any value has one."""
    low, high = grid.edges[0], grid.edges[-1]
    beyond = min(2.0 * max(low - value, value - high) / (high - low), 1e308)
    step = int(_TAIL_DENSITY * math.log1p(math.log1p(beyond)))
    return TAIL_BINS - step if value < low else int(grid.firsts[-1]) + step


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
    near_zero = _windows_near_zero(ordered, (high - low) / _BASE_BINS)
    return [Window(low, high, _BASE_BINS), *near_zero, *_cluster_windows(ordered)]


def _windows_near_zero(ordered: Floats, width: float) -> list[Window]:
    """If values that are not negative come close to 0, bins stay narrow on a log scale too."""
    windows: list[Window] = []
    first = int(ordered.searchsorted(0.0, "right"))
    if first < ordered.size and ordered[0] >= 0:
        # If the least ones thin out by decades, the rest of the data go on doing so.
        least, later = ordered[[first, min(first + 30, ordered.size - 1)]].tolist()
        least *= min(300 * least / later, 1.0) ** 3
        while max(least, 1e-290) < _NEAR_ZERO * width and len(windows) < _MOST_CLUSTERS:
            windows.append(Window(0.0, _NEAR_ZERO * width, WINDOW_BINS))
            width *= _NEAR_ZERO / WINDOW_BINS
    return windows


def _cluster_windows(ordered: Floats) -> list[Window]:
    """Three values a thousand times closer than their neighbours mark a peak or a tie.

    It can be far too faint to show in a bin's count.
    """
    padded = np.pad(ordered, _NEIGHBOURS, mode="edge") if ordered.size else ordered
    usual = (padded[2 * _NEIGHBOURS + 2 :] - padded[: -2 * _NEIGHBOURS - 2]) / _NEIGHBOURS
    tight = np.flatnonzero(ordered[2:] - ordered[:-2] <= 1e-3 * usual)
    if not tight.size:
        return []
    breaks = np.flatnonzero(np.diff(tight) > 2)
    if breaks.size >= _MOST_CLUSTERS:  # rounded values, tied everywhere
        return []
    lows = ordered[tight[np.append(0, breaks + 1)]]
    highs = ordered[tight[np.append(breaks, -1)] + 2]
    windows = []
    for low, high in zip(lows.tolist(), highs.tolist(), strict=True):
        if low == high:
            windows.append(Window(low, math.nextafter(low, math.inf), 1))
        else:  # a few values say little of a peak's width, hence the wider windows
            reaches = (spans * (high - low) for spans in (10, 300, 10_000))
            windows += [Window(low - reach, high + reach, WINDOW_BINS) for reach in reaches]
    return windows
