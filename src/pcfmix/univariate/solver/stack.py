"""Many samples as the solver reads them, side by side in a few arrays."""

from typing import NamedTuple

import numpy as np

from pcfmix._compiled.jit import ZERO, either, helper, kernel
from pcfmix._util.arrays import Floats, Ints, frozen
from pcfmix.data.copies import repetition
from pcfmix.data.points import CELL_SIGMA, VALUE, WEIGHT, Points, write_point
from pcfmix.data.screening.piles import FEWEST_TIED
from pcfmix.data.screening.steps import find_step
from pcfmix.data.sketch.condense import MOST_RUNS, find_runs, write_runs
from pcfmix.model.rules import frame_of
from pcfmix.univariate.solver.observations import Observations, observe_points

FULL_FIRST, FULL_END, FEW_FIRST, FEW_END = range(4)  # the columns of `Stack.bounds`
ORIGIN, UNIT, TOTAL = range(3)  # and of `Stack.frames`
_NEAR_TIE = 2e-11  # of the largest value: a little more than `join_near_ties` looks at
_SMALLEST, _LARGEST = 1e-290, 1e290  # well within float64
_frame_of = either(frame_of)


class Stack(NamedTuple):
    """Each sample is a run of the points of `full` and of `few`. It is left out if it has none."""

    full: Observations
    few: Observations
    bounds: Ints  # (samples, 4): where those runs lie
    frames: Floats  # (samples, 3)


class _Out(NamedTuple):
    full: Floats
    seen: Floats  # `full`, read-only as the other kernels take it
    few: Floats
    spans: Ints
    frames: Floats


class _Room(NamedTuple):
    sums: Floats  # the workspace of `find_runs`
    starts: Ints
    points: Floats


def stack_of_one(full: Observations, few: Observations, origin: float, unit: float) -> Stack:
    bounds = np.array([[0, full.values.size, 0, few.values.size]])
    return Stack(full, few, bounds, np.array([[origin, unit, full.total]]))


def stack_plain(values: Floats, bounds: Ints, cells: int, fewest: int) -> Stack:
    """Observe each run of `values` that has `fewest` distinct values and needs no screening.

    It sorts each run in place. One with a step, a near tie, copies or a pile-up is left out.
    """
    count, longest = bounds.size - 1, int(np.diff(bounds).max())
    is_matrix = count * longest == values.size
    for run in [values.reshape(count, longest)] if is_matrix else np.split(values, bounds[1:-1]):
        run.sort()
    full, few = np.zeros((3, values.size)), np.empty((3, values.size))
    spans, frames = np.zeros((count, 4), dtype=np.int64), np.ones((count, 3))
    size = longest + 1
    room = _Room(np.empty(4 * size), np.empty(size, np.int64), np.empty((3, longest)))
    out = _Out(full, frozen(full), few, spans, frames)
    used = _fill(values, bounds, float(cells), fewest, out, room)
    both = (observe_points(Points(*frozen(points))) for points in (full, few[:, :used]))
    return Stack(next(both), next(both), spans, frames)


@either
def sample_of(data: Observations, first: int, end: int, total: float) -> Observations:
    """One sample of a stack. Empty arrays stay so."""
    return Observations(
        data.values[first:end],
        data.weights[first:end],
        data.finest[first:end],
        total,
        data.lower[first:end],
        data.upper[first:end],
        data.variances[first:end],
        data.ends,
        data.support,
        data.least_sigma,
        data.step,
    )


@kernel
def _fill(
    values: Floats,
    bounds: Ints,
    cells: float,
    fewest: int,
    out: _Out,
    room: _Room,
) -> int:
    full, seen, few, spans, frames = out
    used = ZERO
    for row in range(bounds.size - 1):
        first = bounds[row]
        end, total = _tally(values[first : bounds[row + 1]], full, first)
        if end - first < fewest or not _is_well_spaced(seen[VALUE][first:end]):
            continue
        points = _points_in(seen, first, end)
        if total > end - first and _has_telling_ties(points):
            continue
        origin, unit, _ = _frame_of(full[VALUE, first], full[VALUE, end - 1], 0.0)
        for i in range(first, end):
            full[VALUE, i] = (full[VALUE, i] - origin) / unit
        size = end - first + 1
        sums = room.sums[: 4 * size].reshape((4, size))
        runs = find_runs(points, cells, 1.0, 1.0, sums, room.starts)
        count = write_runs(points, room.starts[: runs + 1], room.points)
        places, weights, sigmas = room.points[VALUE], room.points[WEIGHT], room.points[CELL_SIGMA]
        is_sound = runs <= MOST_RUNS * cells
        for i in range(1, count):
            is_sound &= places[i] > places[i - 1]
        if not is_sound:
            continue
        spans[row, FULL_FIRST], spans[row, FULL_END] = first, end
        spans[row, FEW_FIRST], spans[row, FEW_END] = used, used + count
        frames[row, ORIGIN], frames[row, UNIT], frames[row, TOTAL] = origin, unit, total
        for i in range(count):
            used = write_point(few, used, places[i], weights[i], sigmas[i])
    return used


@helper
def _has_telling_ties(points: Points) -> bool:
    most = 0.0
    for weight in points.weights:
        most = max(most, weight)
    is_copied = repetition(points.values, points.weights) > 1.0
    return most >= FEWEST_TIED or is_copied or find_step(points) != 0.0


@helper
def _points_in(table: Floats, first: int, end: int) -> Points:
    return Points(table[VALUE][first:end], table[WEIGHT][first:end], table[CELL_SIGMA][first:end])


@helper
def _tally(values: Floats, out: Floats, first: int) -> tuple[int, float]:
    """Count sorted values, which end in any NaN. Return the end of their points, and the total."""
    end, total = first, 0.0
    for value in values:
        if value == value:
            if end == first or value > out[VALUE, end - 1]:
                end += 1
            out[VALUE, end - 1] = value
            out[WEIGHT, end - 1] += 1.0
            total += 1.0
    return end, total


@helper
def _is_well_spaced(values: Floats) -> bool:
    largest = max(-values[0], values[-1])
    least = np.inf
    for i in range(1, values.size):
        least = min(least, values[i] - values[i - 1])
    return bool(_SMALLEST < largest < _LARGEST and least >= _NEAR_TIE * largest)
