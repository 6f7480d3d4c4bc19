"""Reduce a column of any size to weighted points, choosing bins that hide no structure.

A pilot sample shapes the grid, and so does the start of a long column. The same test then checks
the full pass, which is repeated only if they missed a narrow peak. Grids follow the data, so units
and offset move them and change nothing else. A column of few distinct values is counted in a hash
table instead. Sizes and thresholds are chosen by hand.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pcfmix._compiled.jit import either, helper, kernel
from pcfmix._util.arrays import Bools, Floats, Ints
from pcfmix._util.errors import InputError
from pcfmix._util.threads import map_in_order
from pcfmix.data.gate import OPEN, Column, check_magnitude
from pcfmix.data.points import VALUE, WEIGHT, Points, pool, tally
from pcfmix.data.sketch.cells import Cells, closed_sides, fill_cells, to_points
from pcfmix.data.sketch.faint import faint_peaks
from pcfmix.data.sketch.grid import (
    FIRST_FILLED,
    MISSING,
    WINDOW_BINS,
    Grid,
    Window,
    first_windows,
    grid_over,
    looks_rounded,
    pilot_rows,
)

EXACT_ROWS = 1 << 14  # columns up to this size are kept value for value

_MOST_WINDOWS = 128
_MOST_BINS_ASKED = 1 << 14
_MOST_ROUNDS = 8
# The largest share of the data that a bin may hold. The pilot is stricter, so that its noise
# seldom costs a second pass.
_PILOT_SHARE, _FULL_SHARE = 1 / 64, 1 / 24
_FLANK = 8
_PREVIEW_PART, _SHORTEST_PREVIEW = 64, 1 << 16
# Each window slows the pass and may cut a neighbour in two. Past this many at once, it is
# quicker to make every bin finer.
_FEW_WINDOWS = 2
_MOST_CARE = 4  # past this `detail`, only the bins get finer
MOST_DISTINCT = 1 << 14

_BITS = 15  # so that the hash table is at most half full
_SHIFT, _HALF, _LAST = np.uint64(64 - _BITS), np.uint64(32), np.uint64((1 << _BITS) - 1)
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio, for Fibonacci hashing
_DISTINCT, _MISSING = range(2)  # the totals beside the table


class Summary(NamedTuple):
    """Weighted points, and the counts of the values that they leave out."""

    points: Points
    missing: float
    outside: float  # the window
    floored: float  # at or below the low censoring limit
    capped: float


def summarise(
    column: Column, focus: Sequence[tuple[float, float]] = (), exact_rows: int = 0, detail: int = 1
) -> Summary:
    """Read a column into weighted points.

    Each (low, high) in `focus` gets fine bins whatever the data look like there. A column
    of up to `exact_rows` is kept value for value, as a small one always is. A `detail` above 1 is
    for values that cannot be read again: it multiplies the bins, and looks for fainter peaks.
    """
    if column.size <= max(exact_rows, min(detail, _MOST_CARE) * EXACT_ROWS):
        return _keep_exactly(column)
    pilot = column.read(pilot_rows(column.size))[0]
    if (detail > 1 or looks_rounded(np.sort(pilot))) and (counted := count_distinct(column)):
        (values, weights, _), missing = counted
        exact = _keep_exactly(replace(column, values=values, weights=weights, mask=None))
        return exact._replace(missing=missing)
    if (pilot[1:] < pilot[:-1]).any() and (pilot[1:] > pilot[:-1]).any():
        return _bin(column, focus, detail)
    # A chunk of sorted data may end in the tail of a narrow peak, too few values to be noticed.
    end = min(max(column.size // 1000, 256), 4096)
    parts = [
        _keep_exactly(column.part(slice(end))),
        _bin(column.part(slice(end, -end)), focus, detail),
        _keep_exactly(column.part(slice(-end, None))),
    ]
    counts = np.sum([part[1:] for part in parts], axis=0).tolist()
    return Summary(pool([part.points for part in parts]), *counts)


def sort_out(column: Column, values: Floats) -> list[Bools]:
    """Which values are missing, outside, floored and capped."""
    (low, high), (floor, cap) = column.window, closed_sides(column.censor)
    outside = (values < low) | (values > high)
    return [np.isnan(values), outside, (values <= floor) & ~outside, (values >= cap) & ~outside]


def present(
    column: Column, values: Floats, weights: Floats
) -> tuple[Floats, Floats | None, list[float]]:
    """Drop rows of weight zero, and those that are only to be counted."""
    if not weights.size and column.window == column.censor == OPEN and not np.isnan(values).any():
        return values, None, [0.0] * 4
    kinds = sort_out(column, values)
    keep = ~np.logical_or.reduce(kinds)
    if not weights.size:
        return values[keep], None, [float(np.count_nonzero(kind)) for kind in kinds]
    keep &= weights > 0
    return values[keep], weights[keep], [float(weights[kind].sum()) for kind in kinds]


def _keep_exactly(column: Column) -> Summary:
    values, weights, counts = present(column, *column.read(slice(None)))
    points = tally(values, weights)
    if points.values.size:
        check_magnitude(max(-points.values[0], points.values[-1]))
    return Summary(points, *counts)


def _bin(column: Column, focus: Sequence[tuple[float, float]], detail: int) -> Summary:
    care = min(detail, _MOST_CARE)
    values, weights, _ = present(column, *column.read(pilot_rows(column.size, care)))
    low, high = float(values.min(initial=np.inf)), float(values.max(initial=-np.inf))
    if not low < high:
        low, high = _range(column)
    check_magnitude(max(-low, high, 0.0))
    if not low < high:  # constant or wholly missing: any grid will do
        low, high = 0.0, 1.0
    unit = math.ldexp(1.0, max(math.frexp(high - low)[1], -1000))
    windows = first_windows(low, high, values)
    dense = windows[0]._replace(bins=_MOST_BINS_ASKED)
    windows += [Window(start, end, WINDOW_BINS) for start, end in focus if start < end]
    if len(focus) > _FEW_WINDOWS:
        windows[0] = dense
    # What one row adds to a count, which sets the count's noise.
    grain = 1.0 if weights is None or not weights.size else (weights**2).sum() / weights.sum()

    stages = [(Column(values, weights), _PILOT_SHARE), (column, _FULL_SHARE)]
    if (rows := column.size // _PREVIEW_PART) >= _SHORTEST_PREVIEW:
        stages.insert(1, (column.part(slice(rows)), math.inf))  # its shares need not be typical
    for stage, share in stages:
        seeks_faint = stage is column
        for _ in range(_MOST_ROUNDS):
            asked = [w._replace(bins=min(detail * w.bins, _MOST_BINS_ASKED)) for w in windows]
            grid = grid_over(asked)
            cells = fill_cells(stage, grid, unit)
            if not math.isfinite(cells.sums.sum()):
                raise InputError("some values lie over 1e90 times farther out than the others")
            crowded = np.empty(cells.anchors.size, dtype=np.int64)
            found = _find_crowded(cells.sums, grid, share / care, grain, care**-0.5, crowded)
            crowded = crowded[:found]
            if seeks_faint and (faint := faint_peaks(cells, grid, grain)).size:
                crowded = np.union1d(crowded, faint)
            finer, broad = _finer_windows(cells, grid, crowded, care, grain)
            if broad > _FEW_WINDOWS and windows[0] != dense:
                windows[0] = dense
            elif finer and len(windows) < _MOST_WINDOWS:
                windows, seeks_faint = (windows + finer)[:_MOST_WINDOWS], False
            else:
                break
    counts = cells.sums[MISSING:FIRST_FILLED, 0].tolist()
    return Summary(to_points(cells, column.weights is None), *counts)


def _range(column: Column) -> tuple[float, float]:
    low, high = np.inf, -np.inf
    for chunk in column.chunks(range(column.size)):
        values = present(column, *chunk)[0]
        low, high = values.min(initial=low), values.max(initial=high)
    return low, high


def _finer_windows(
    cells: Cells, grid: Grid, crowded: Ints, care: int, grain: float
) -> tuple[list[Window], int]:
    """A window for each group of nearby crowded bins, sized by what the bins hold.

    Also counts the groups that spill far into their neighbours.
    """
    if not crowded.size:
        return [], 0
    weight, first, second, _ = cells.sums[crowded].T
    offset = first / weight
    centre = cells.anchors[crowded] + offset * cells.unit
    deviation = np.sqrt(np.maximum(second / weight - offset**2, 1e-12 * offset**2)) * cells.unit
    reach = 8 * deviation + 2 * np.spacing(np.abs(centre))
    segment = np.searchsorted(grid.firsts, crowded, side="right")
    breaks = np.flatnonzero((np.diff(crowded) > 4 * _FLANK) | (np.diff(segment) > 0)) + 1
    windows, steps, broad = [], [], 0
    for group in np.split(np.arange(crowded.size), breaks):
        first, last = crowded[group[[0, -1]]].tolist()
        low, high = (centre - reach)[group].min(), (centre + reach)[group].max()
        bins = min(max(WINDOW_BINS, 8 * (last - first)), _MOST_BINS_ASKED)
        windows.append(Window(low, high, bins))
        # A peak with broad shoulders gets a step between its own bins and the old ones.
        counts = cells.sums[1:, 0]
        left, right = counts[max(first - 24, 0) : max(first - 4, 0)], counts[last + 3 : last + 23]
        shoulders = left.sum() + right.sum()
        is_broad = first < last and shoulders > 0.01 * cells.sums[FIRST_FILLED:, 0].sum()
        for cell, side in ((first, -1), (last, 1)):
            near, far = counts.take([cell - 1 + side, cell - 1 + 5 * side], mode="clip")
            is_broad |= near > 2 * far + _noise(far, grain)
        broad += int(is_broad)
        if is_broad or (care > 1 and shoulders > 0):
            steps.append(Window(low - 4 * (high - low), high + 4 * (high - low), WINDOW_BINS))
    return windows + steps, broad


@kernel
def _find_crowded(
    sums: Floats, grid: Grid, share: float, grain: float, doubt: float, crowded: Ints
) -> int:
    """List the bins of unequal values that hold too much, or stand clear of both flanks."""
    total = 0.0
    for cell in range(FIRST_FILLED, sums.shape[0]):
        total += sums[cell, 0]
    found = 0
    # Counts compare only among bins of one width: within a segment, or within a tail.
    for part in range(grid.firsts.size + 1):
        first = int(grid.firsts[part - 1]) if part > 0 else FIRST_FILLED
        end = int(grid.firsts[part]) if part < grid.firsts.size else sums.shape[0]
        for cell in range(first, end):
            if sums[cell, 2] == 0.0:
                continue
            limit = share * total
            if first + 2 <= cell < end - 2:
                flank = 0.0
                for step in range(2, 2 + _FLANK):
                    flank = max(flank, sums[max(cell - step, first), 0])
                    flank = max(flank, sums[min(cell + step, end - 1), 0])
                # A peak that falls this much in two bins has a sigma of under four bins.
                limit = min(limit, flank + doubt * _margin(flank, grain))
            elif 0 < part < grid.firsts.size:
                for side, edge in ((-1, first), (1, end - 1)):
                    if cell == edge and _continues_peak(sums, grid, part - 1, cell, side, grain):
                        limit = 0.0
            if sums[cell, 0] > limit:
                crowded[found] = cell
                found += 1
    return found


@helper
def _margin(count: float, grain: float) -> float:
    """How far chance and a smooth slope can raise a count above its neighbour's."""
    return 0.15 * count + _noise(count, grain)


@either
def _noise(count: float, grain: float) -> float:
    """Five standard deviations of a count."""
    return 5.0 * math.sqrt(grain * (count + grain))


@helper
def _continues_peak(
    sums: Floats, grid: Grid, segment: int, cell: int, side: int, grain: float
) -> bool:
    """Whether finer bins end beside this one while still far denser, and so cut a peak in two."""
    edges, firsts, other = grid.edges, grid.firsts, segment + side
    if not 0 <= other < edges.size - 1:
        return False
    bins = firsts[other + 1] - firsts[other]
    ratio = (edges[other + 1] - edges[other]) / (edges[segment + 1] - edges[segment])
    ratio *= (firsts[segment + 1] - firsts[segment]) / bins  # their width over this one's
    count = 0.0
    for step in range(1, int(min(bins, 0.25 / ratio)) + 1):
        beside = cell + side * step
        count += sums[beside, 0] if sums[beside, 2] else min(sums[beside, 0], grain)  # not a tie
        expected = sums[cell, 0] * ratio * step
        if count > expected + _margin(expected, grain):
            return True
    return False


def count_distinct(column: Column) -> tuple[Points, float] | None:
    """Each value with its weight, and the count of missing ones, or None if they are too many.

    Infinite values, and those outside the column's limits, are counted like any other.
    """
    # Most columns show in their first rows that they are continuous.
    tasks = column.tasks()
    if len(tasks) > 1 and _count(column, range(2 * MOST_DISTINCT)) is None:
        return None
    points, missing = tally(np.empty(0)), 0.0
    for counted in map_in_order(lambda rows: _count(column, rows), tasks):
        if counted is None:
            return None
        part, part_missing = counted
        points, missing = pool([points, part]), missing + part_missing
        if points.values.size > MOST_DISTINCT:
            return None
    return points, missing


def _count(column: Column, rows: range) -> tuple[Points, float] | None:
    table, totals = np.zeros((1 << _BITS, 2)), np.zeros(2)
    for values, weights in column.chunks(rows):
        if not _add_to_table(values, weights, table, totals):
            return None
    values, weights = table[table[:, WEIGHT] > 0].T
    return tally(values, weights), float(totals[_MISSING])


@kernel
def _add_to_table(values: Floats, weights: Floats, table: Floats, totals: Floats) -> bool:
    """Each row of `table` is a value and its weight. False if there are too many."""
    for i in range(values.size):
        value = values[i] + 0.0  # turns -0 into 0
        weight = weights[i] if weights.size else 1.0
        if value != value:
            totals[_MISSING] += weight
        elif weight > 0.0:
            bits = np.float64(value).view(np.uint64)
            slot = ((bits ^ (bits >> _HALF)) * _GOLDEN) >> _SHIFT
            while table[slot, VALUE] != value and table[slot, WEIGHT] > 0.0:
                slot = (slot + np.uint64(1)) & _LAST
            if table[slot, WEIGHT] == 0.0:
                table[slot, VALUE] = value
                totals[_DISTINCT] += 1.0
                if totals[_DISTINCT] > MOST_DISTINCT:
                    return False
            table[slot, WEIGHT] += weight
    return True
