"""Merge neighbouring points into fewer, keeping detail where the data are dense or peaked."""

import math

import numpy as np

from pcfmix.base.arrays import Floats, Ints
from pcfmix.base.jit import helper, kernel
from pcfmix.data.points import Points, write_cell, write_point, written_points


def group_starts(values: Floats, weights: Floats, cells: int) -> Ints:
    """Split increasing weighted values into runs, and return where each starts, then the end.

    A run holds about 1/cells of the weight at most. It is narrower within a significant peak,
    and widens only gradually away from dense regions, so that it never bridges two scales.
    """
    starts = np.empty(values.size + 1, dtype=np.int64)
    count = _group(values, weights, float(cells), np.empty((3, values.size + 1)), starts)
    return starts[: count + 1]


def condense(points: Points, cells: int) -> Points:
    """Replace each run of `group_starts` by two points with the same first three moments."""
    out = np.empty((3, points.values.size))
    starts = group_starts(points.values, points.weights, cells)
    return written_points(out, _write_groups(points, starts, out))


@kernel
def _group(values: Floats, weights: Floats, cells: float, work: Floats, starts: Ints) -> int:
    size = values.size
    below, borders, widest = work[0], work[1], work[2]
    below[0] = 0.0
    for i in range(size):
        below[i + 1] = below[i] + weights[i]
        borders[i] = 0.5 * (values[i] + values[max(i - 1, 0)])
        widest[i] = np.inf
    borders[size] = values[size - 1]
    quota = below[size] / cells

    end = 0
    for i in range(size):
        end = max(end, i + 1)
        while end < size and below[end] - below[i] < quota:
            end += 1
        if below[end] - below[i] >= quota:
            widest[i] = borders[end] - borders[i]
    _narrow_within_peaks(below, borders, 8.0 / cells, widest)
    slope = 8.0 / cells
    for i in range(1, size):
        widest[i] = min(widest[i], widest[i - 1] + slope * (values[i] - values[i - 1]))
    for i in range(size - 2, -1, -1):
        widest[i] = min(widest[i], widest[i + 1] + slope * (values[i + 1] - values[i]))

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
def _narrow_within_peaks(below: Floats, borders: Floats, fraction: float, widest: Floats) -> None:
    """Limit runs to a fraction of any stretch that is clearly denser than both its flanks."""
    size = below.size - 1
    length = 4
    while length < size:
        for first in range(0, size - length + 1, max(length // 4, 2)):
            end = first + length
            weight = below[end] - below[first]
            width = borders[end] - borders[first]
            left, right = max(first - length, 0), min(end + length, size)
            flank = 0.0
            if left < first:
                flank = (below[first] - below[left]) / (borders[first] - borders[left])
            if right > end:
                flank = max(flank, (below[right] - below[end]) / (borders[right] - borders[end]))
            if weight > flank * width * (1.15 + 4.0 / math.sqrt(weight) + 16.0 / weight):
                for i in range(first, end):
                    widest[i] = min(widest[i], fraction * width)
        length += length // 2


@kernel
def _write_groups(points: Points, starts: Ints, out: Floats) -> int:
    values, weights, blurs = points
    count = np.int64(0)
    for group in range(starts.size - 1):
        first, end = starts[group], starts[group + 1]
        if end - first <= 4:
            for i in range(first, end):
                count = write_point(out, count, values[i], weights[i], blurs[i])
            continue
        unit = values[end - 1] - values[first]
        s0 = s1 = s2 = s3 = blur = 0.0
        for i in range(first, end):
            d = (values[i] - values[first]) / unit
            s0 += weights[i]
            s1 += weights[i] * d
            s2 += weights[i] * d * d
            s3 += weights[i] * d * d * d
            blur = max(blur, blurs[i])
        count = write_cell(out, count, values[first], unit, (s0, s1, s2, s3), blur)
    return count
