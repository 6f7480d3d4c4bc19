"""Merge neighbouring points or bins into fewer, keeping detail where data are dense or peaked."""

import math

import numpy as np

from pcfmix._compiled.jit import ZERO, helper, kernel
from pcfmix._util.arrays import Floats, Ints, frozen
from pcfmix.data.histogram import Histogram
from pcfmix.data.points import Points, take, tally, write_cell, write_point, written_points

_BELOW, _SIGMA_BELOW, _BORDERS, _WIDEST = range(4)  # the rows of the workspace of `find_runs`
# These limits, and the margins that make a peak significant, are chosen by hand.
MOST_RUNS = 16  # times the number of cells asked for
# With very many cells each peak is costly. So it gets a limited number of runs, and a cluster
# of a few values, of which a large sample has many by chance, must be much tighter to count.
_FINEST_IN_PEAK = 1 / 64
_FEW_BY_CHANCE = 800.0
MOST_OCCUPIED = 1 << 14  # bins of a histogram


def group_starts(points: Points, cells: int, bluntness: float = 1.0) -> Ints:
    """Split the points into runs, and return where each starts, then the end.

    A run holds about 1/cells of the weight at most. It is narrower within a significant peak,
    and widens only gradually away from dense regions, so that it never bridges two scales.
    Both of those limits are `bluntness` times as wide, for cells that many peaks must share.
    """
    starts = np.empty(points.values.size + 1, dtype=np.int64)
    work = np.empty((4, starts.size))
    # Heavy weights make every chance cluster look significant. If peaks are everywhere,
    # count the evidence in ever larger grains.
    for grain in (1.0, 16.0, 1e3, 1e6, math.inf):
        count = find_runs(points, float(cells), bluntness, grain, work, starts)
        if count <= MOST_RUNS * cells:
            break
    return starts[: count + 1]


def starts_on_both_scales(points: Points, cells: int, bluntness: float = 1.0) -> Ints:
    """As `group_starts`, with runs that are narrow on a log scale too, if no value is negative."""
    starts, first = group_starts(points, cells, bluntness), int(points.values[0] == 0)
    values, weights, cell_sigmas = take(points, slice(first, None))
    if values.size < 2 or not 0 < 4 * values[0] < values[-1]:
        return starts
    logs = Points(frozen(np.log(values)), weights, frozen(np.minimum(cell_sigmas / values, 1.0)))
    return np.union1d(starts, first + group_starts(logs, cells // 2, bluntness))


def condense(points: Points, cells: int, bluntness: float = 1.0) -> Points:
    """Replace each run of `group_starts` by two points with the same first three moments."""
    return condensed_runs(points, group_starts(points, cells, bluntness))


def condensed_runs(points: Points, starts: Ints) -> Points:
    out = np.empty((3, points.values.size))
    return written_points(out, write_runs(points, starts, out))


@kernel
def find_runs(
    points: Points, cells: float, bluntness: float, grain: float, work: Floats, starts: Ints
) -> int:
    """Fill `starts` for `group_starts`, and return the number of runs."""
    values, weights, cell_sigmas = points
    size = values.size
    # Running sums of weight and of weight × cell sigma; each point's left border and widest run.
    below, sigma_below = work[_BELOW], work[_SIGMA_BELOW]
    borders, widest = work[_BORDERS], work[_WIDEST]
    below[0] = sigma_below[0] = 0.0
    for i in range(size):
        below[i + 1] = below[i] + weights[i]
        sigma_below[i + 1] = sigma_below[i] + weights[i] * cell_sigmas[i]
        borders[i] = 0.5 * (values[i] + values[max(i - 1, 0)])
        widest[i] = np.inf
    borders[size] = values[size - 1]
    quota = below[size] / cells

    end = 0
    for i in range(size):
        end = max(end, i + 1)
        while end < size and below[end] - below[i] < quota:
            end += 1
        weight = below[end] - below[i]
        if weight >= quota:
            cell_sigma = (sigma_below[end] - sigma_below[i]) / weight
            widest[i] = max(borders[end] - borders[i], 2.0 * cell_sigma)
    slope = 8.0 * bluntness / cells
    is_fine = slope < _FINEST_IN_PEAK
    if is_fine:
        _widen_gradually(values, widest, slope)
        slope = _FINEST_IN_PEAK
    _narrow_within_peaks(work, slope, grain, is_fine)
    _widen_gradually(values, widest, slope)

    count = 0
    starts[0] = 0
    limit = widest[0]
    for i in range(1, size):
        limit = min(limit, widest[i])
        if values[i] - values[starts[count]] > limit:
            count += 1
            starts[count] = i
            limit = widest[i]
    starts[count + 1] = size
    return count + 1


@helper
def _widen_gradually(values: Floats, widest: Floats, slope: float) -> None:
    for i in range(1, values.size):
        widest[i] = min(widest[i], widest[i - 1] + slope * (values[i] - values[i - 1]))
    for i in range(values.size - 2, -1, -1):
        widest[i] = min(widest[i], widest[i + 1] + slope * (values[i + 1] - values[i]))


@helper
def _narrow_within_peaks(work: Floats, fraction: float, grain: float, is_fine: bool) -> None:
    """Limit runs to a fraction of any stretch that is clearly denser than both its flanks."""
    below, sigma_below = work[_BELOW], work[_SIGMA_BELOW]
    borders, widest = work[_BORDERS], work[_WIDEST]
    size = below.size - 1
    few, lumps = (_FEW_BY_CHANCE, 5.0) if is_fine else (0.0, 12.0)
    length = 4
    while length < size:
        for first in range(0, size - length + 1, max(length // 4, 2)):
            end = first + length
            weight = below[end] - below[first]
            width = borders[end] - borders[first]
            left, right = max(first - length, 0), min(end + length, size)
            flank = 0.0
            # A flank that the data's end cuts short may be the rest of an outlying group.
            shortest = length if is_fine else 1
            if first - left >= shortest:
                flank = (below[first] - below[left]) / (borders[first] - borders[left])
            if right - end >= shortest:
                flank = max(flank, (below[right] - below[end]) / (borders[right] - borders[end]))
            if not weight > 1.15 * flank * width:
                continue
            # Allow for chance, and for cells' points being lumps where the values were not.
            count, cell_sigma = weight / grain, (sigma_below[end] - sigma_below[first]) / weight
            margin = 1.15 + 5.0 / math.sqrt(count) + (24.0 + few / count) / count
            margin += lumps * cell_sigma / width
            if weight > margin * flank * width and width > 6.0 * cell_sigma:
                for i in range(first, end):
                    widest[i] = min(widest[i], max(fraction * width, 2.0 * cell_sigma))
        length += length // 2


@kernel
def write_runs(points: Points, starts: Ints, out: Floats) -> int:
    values, weights, cell_sigmas = points
    count = ZERO
    for group in range(starts.size - 1):
        first, end = starts[group], starts[group + 1]
        if end - first <= (2 if cell_sigmas[first] > 0.0 else 4):  # a few real values stay real
            for i in range(first, end):
                count = write_point(out, count, values[i], weights[i], cell_sigmas[i])
            continue
        unit = values[end - 1] - values[first]
        s0 = s1 = s2 = s3 = cell_sigma = 0.0
        for i in range(first, end):
            d = (values[i] - values[first]) / unit
            s0 += weights[i]
            s1 += weights[i] * d
            s2 += weights[i] * d * d
            s3 += weights[i] * d * d * d
            cell_sigma = max(cell_sigma, cell_sigmas[i])
        count = write_cell(out, count, values[first], unit, (s0, s1, s2, s3), cell_sigma)
    return count


def with_fewer_bins(histogram: Histogram) -> Histogram:
    """The same histogram, unless it has too many occupied bins. Narrow peaks keep theirs."""
    used = np.flatnonzero(histogram.counts)
    if used.size <= MOST_OCCUPIED:
        return histogram
    closed = histogram.closed_edges()
    fields = (closed[used] + closed[used + 1]) / 2, histogram.counts[used], np.zeros(used.size)
    starts = group_starts(Points(*map(frozen, fields)), MOST_OCCUPIED // MOST_RUNS)
    size = histogram.counts.size
    # An end bin may be open, so it stays apart. So does an empty stretch between two runs.
    kept = np.unique(np.r_[0, 1, used[starts[:-1]], used[starts[1:] - 1] + 1, size - 1, size])
    return Histogram(histogram.edges[kept], np.add.reduceat(histogram.counts, kept[:-1]))


def fewer_spans(spans: Floats, cells: int) -> Floats:
    """With the limits on each side summarised in about so many cells, if they are more."""
    parts, is_open = [], np.isinf(spans[:2])
    for side, end in enumerate((-np.inf, np.inf)):
        rows = spans[:, is_open[side]]
        if rows.shape[1] > 2 * cells:
            limits, counts, _ = condense(tally(rows[1 - side], rows[2]), cells)
            rows = np.insert([limits, counts], side, end, axis=0)
        parts.append(rows)
    return np.hstack([*parts, spans[:, ~is_open.any(axis=0)]])
