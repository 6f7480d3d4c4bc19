"""The step of an even lattice, and a sharp edge. The thresholds are chosen by hand."""

import numpy as np

from pcfmix._compiled.jit import helper, kernel
from pcfmix._util.arrays import Floats
from pcfmix.data.points import Points, count_below

FAR = 25.0  # robust sigmas
_QUARTILES_APART = 1.349  # sigmas, in a Gaussian
UNEVEN = -1.0  # in place of a step that changes along the scale, as with significant figures


@kernel
def find_step(points: Points) -> float:
    """The recording step, 0 or UNEVEN. A far value, such as a sentinel, need not be on the grid."""
    values, weights, cell_sigmas = points
    low, high = fences(values, weights)
    first, end = count_below(values, low), count_below(values, high)
    return _find_step(values[first:end], weights[first:end], cell_sigmas[first:end])


@kernel
def fences(values: Floats, weights: Floats) -> tuple[float, float]:
    """Beyond these, values are far from the bulk. Infinite if the bulk has no width."""
    total = below = first = median = third = 0.0
    for weight in weights:
        total += weight
    for i in range(values.size):
        first = values[i] if below < 0.25 * total else first
        median = values[i] if below < 0.5 * total else median
        third = values[i] if below <= 0.75 * total else third
        below += weights[i]
    reach = FAR / _QUARTILES_APART * (third - first) if third > first else np.inf
    return median - reach, median + reach


@helper
def _find_step(values: Floats, weights: Floats, cell_sigmas: Floats) -> float:
    """A grid matters, and is no accident, only if it has made several ties."""
    tied, repeats, total, most = 0, 0.0, 0.0, 0.0
    for i in range(values.size):
        if cell_sigmas[i] > 0.0:
            return 0.0
        tied += weights[i] >= 2.0
        repeats += max(weights[i] - 1.0, 0.0)
        total, most = total + weights[i], max(most, weights[i])
    if tied < 3 or not (repeats > 0.25 * total or (most >= 8.0 and repeats > 0.02 * total)):
        return 0.0
    # Where nearly all values are common ones, the rare ones may be slips, and have no say.
    rare, common, few = max(2.0, 0.01 * most), 0, 0.0
    for weight in weights:
        if weight >= rare:
            common += 1
        else:
            few += weight
    least = rare if common >= 3 and few <= 0.02 * total else 0.0
    step = even_step(values, weights, least)
    smooth = sparse = 0.0
    before = last = -1
    for i in range(values.size):
        if weights[i] >= least:
            if before >= 0:
                below, above = values[last] - values[before], values[i] - values[last]
                if max(below, above) < 1.3 * min(below, above):
                    smooth += weights[last]
                    if min(below, above) > 1.5 * step:
                        sparse += weights[last]
            before, last = last, i
    is_uneven = total > 5 * values.size > 25 and smooth > 0.6 * total and sparse > 0.1 * total
    return UNEVEN if is_uneven else step


@kernel
def even_step(values: Floats, weights: Floats, least: float) -> float:
    """The step of the values that have at least this weight, or 0 if they are on no grid."""
    count, step, first, last = 0, np.inf, 0.0, 0.0
    for i in range(values.size):
        if weights[i] >= least:
            step = min(step, values[i] - last) if count else step
            count, first, last = count + 1, first if count else values[i], values[i]
    if last - first > 1e9 * step:
        return 0.0
    steps, last = 0.0, first
    for i in range(values.size):
        if weights[i] >= least and values[i] > first:
            steps += np.rint((values[i] - last) / step)
            step, last = (values[i] - first) / steps, values[i]
    # Steps such as a third are seldom saved exactly, but a few values could fit any loose grid.
    slack = 0.02 if count > 7 or least > 0.0 else 1e-4
    for i in range(values.size):
        place = (values[i] - first) / step
        if weights[i] >= least and abs(place - np.rint(place)) > slack:
            return 0.0
    return step


def sharp_edges(values: Floats, weights: Floats) -> tuple[bool, bool]:
    """Whether the lowest values, and the highest, lie about as close as the next ones do.

    In a Gaussian's tail they spread over four times as far.
    """
    total = weights.sum()
    count = max(40.0, 0.01 * total)
    if total < 5 * count:
        return False, False
    marks = np.array([0.0, count, 2 * count])
    places = np.interp([marks, total - marks], np.cumsum(weights) - weights / 2, values)
    outer, inner = np.abs(np.diff(places)).T
    # On a coarse grid, all those values may be in the last step of an ordinary tail.
    is_tail = (weights[[1, -2]] > count) & (weights[[0, -1]] < 0.4 * weights[[1, -2]])
    low, high = ((outer <= 1.7 * inner) & ~is_tail).tolist()
    return low, high
