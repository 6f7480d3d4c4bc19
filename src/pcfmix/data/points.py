"""Weighted points: the form to which every sample is reduced."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pcfmix._compiled.jit import helper
from pcfmix._util.arrays import Floats, frozen

VALUE, WEIGHT, CELL_SIGMA = range(3)  # the rows of points that a kernel writes
NO_SPANS = frozen(np.empty((3, 0)))  # see `Evidence`
_NOISE = 1e-11  # see `join_near_ties`, whose thresholds are chosen by hand


class Points(NamedTuple):
    """Distinct, increasing values with positive weights.

    `cell_sigmas` is 0 for a value that occurs in the data. For a point that stands in for a cell
    of values, it is the cell's standard deviation.
    """

    values: Floats
    weights: Floats
    cell_sigmas: Floats


def take[Kind: tuple[Floats, ...]](points: Kind, rows: slice | np.ndarray) -> Kind:
    """Some of the points, which may have errors."""
    return type(points)(*(frozen(field[rows]) for field in points))


def scaled[Kind: tuple[Floats, ...]](points: Kind, factor: float) -> Kind:
    """Points, which may have errors, with each weight multiplied."""
    values, weights, *rest = points
    return type(points)(*(values, frozen(weights * factor), *rest))


def tally(
    values: Floats, weights: Floats | None = None, cell_sigmas: Floats | None = None
) -> Points:
    """Sort finite values and add up the weights of equal ones."""
    if weights is None:
        values = np.sort(values)
    else:
        order = np.argsort(values)
        values, weights = values[order], weights[order]
        cell_sigmas = None if cell_sigmas is None else cell_sigmas[order]
    is_new = np.ones(values.size, dtype=bool)
    np.not_equal(values[1:], values[:-1], out=is_new[1:])
    weights = np.ones(values.size) if weights is None else weights
    cell_sigmas = np.zeros(values.size) if cell_sigmas is None else cell_sigmas
    if not is_new.all():
        firsts = np.flatnonzero(is_new)
        values, weights = values[firsts], np.add.reduceat(weights, firsts)
        cell_sigmas = np.maximum.reduceat(cell_sigmas, firsts)
    return Points(frozen(values), frozen(weights), frozen(cell_sigmas))


def pool(parts: Sequence[Points]) -> Points:
    """Combine sets of points, losing nothing."""
    return tally(*(np.concatenate(field) for field in zip(*parts, strict=True)))


def join_near_ties(points: Points) -> Points:
    """Make one value of those that differ only by floating-point error, like 0.3 and 0.1 + 0.2.

    They would pass for a very narrow peak. A run is joined only if it has few members, agrees
    to 11 digits of the largest value, and lies a million times its span from its neighbours.
    """
    values = points.values
    gaps = values[1:] - values[:-1]
    is_noise = gaps < _NOISE * max(-values[0], values[-1]) if gaps.size > 1 else gaps < 0
    if not is_noise.any():
        return points
    firsts = np.flatnonzero(np.append(True, ~is_noise))
    lasts = np.append(firsts[1:], values.size) - 1
    clear = np.concatenate([[np.inf], gaps[firsts[1:] - 1], [np.inf]])
    spans = values[lasts] - values[firsts]
    is_tie = 1e6 * spans < np.minimum(clear[:-1], clear[1:])
    is_tie &= (lasts > firsts) & (lasts - firsts < 16)
    if np.count_nonzero(is_tie) < 3:  # these may be real values, dwarfed by a far outlier
        is_tie &= spans < 1e-13 * np.abs(values[firsts])
    if not is_tie.any():
        return points
    sizes = lasts - firsts + 1
    joined = np.repeat(is_tie, sizes)
    values = np.where(joined, np.repeat(values[firsts], sizes), values)
    return tally(values, points.weights, np.where(joined, 0.0, points.cell_sigmas))


def summary_bias(points: Points, weights: Floats, means: Floats, sigmas: Floats) -> Floats:
    """Roughly how many standard errors summarising in cells can move each fitted component.

    A cell's two points are exact for a cubic, so a value errs by about (cell sigma / sigma)⁴.
    For other components' values these errors cancel, until the cells are about a sigma wide.
    The factors are chosen by hand.
    """
    errors, counts = np.zeros(means.size), weights * points.weights.sum()
    if points.cell_sigmas.any():
        bounds = np.searchsorted(points.values, [means - 6 * sigmas, means + 6 * sigmas])
        # A full cell extends 0.73 sigma beyond its points, and a sparse one may not.
        reaches = points.cell_sigmas * (0.65 - 2 / np.sqrt(points.weights))
        for j, (first, end) in enumerate(bounds.T):
            masses = points.weights[first:end]
            widths = np.minimum(points.cell_sigmas[first:end] / sigmas[j], 1.0)
            fourths = np.square(np.square(widths))
            own = counts[j] / max(masses.sum(), counts[j])
            errors[j] = 0.4 * (masses * fourths * np.minimum(own + 300 * fourths, 1.0)).sum()
            # A much wider cell hides values that lay here, though its points lie elsewhere.
            distances = np.abs(points.values - means[j])
            around = (distances > 6 * sigmas[j]) & (distances < reaches)
            density = (points.weights[around] / points.cell_sigmas[around]).sum()
            errors[j] += 30 * sigmas[j] * density
    return errors / np.sqrt(counts)


def written_points(out: Floats, count: int) -> Points:
    """Wrap the first `count` columns that `write_point` and `write_cell` filled."""
    points = Points(*map(frozen, out[:, :count]))
    # Rounding can swap or join points that are a few units in the last place apart.
    return points if (points.values[1:] > points.values[:-1]).all() else tally(*points)


@helper
def write_point(out: Floats, at: int, value: float, weight: float, cell_sigma: float) -> int:
    """Put one point in column `at` of `out` (3, m), and return the next free column."""
    out[VALUE, at] = value
    out[WEIGHT, at] = weight
    out[CELL_SIGMA, at] = cell_sigma
    return at + 1


@helper
def write_cell(
    out: Floats, at: int, anchor: float, unit: float, sums: tuple[float, ...], cell_sigma: float
) -> int:
    """Write the two-point Gauss rule that has a cell's weight and first three moments.

    `sums` holds Σ w·dᵖ for p = 0..3, with d = (value - anchor) / unit. A cell of equal
    values gives one exact point. Returns the next free column.
    """
    weight = sums[0]
    mean = sums[1] / weight
    variance = sums[2] / weight - mean * mean
    if not variance > 0.0:
        return write_point(out, at, anchor + mean * unit, weight, cell_sigma)
    lean = 0.5 * (sums[3] / weight - mean * (mean * mean + 3.0 * variance)) / variance
    # The nodes solve d² - 2·lean·d - variance = 0. Finding the far one first avoids cancelling.
    far = lean + math.copysign(math.sqrt(lean * lean + variance), lean)
    near = -variance / far
    low, high = min(near, far), max(near, far)
    cell_sigma = max(cell_sigma, math.sqrt(variance) * unit)
    low_weight, high_weight = weight * high / (high - low), weight * low / (low - high)
    at = write_point(out, at, anchor + (mean + low) * unit, low_weight, cell_sigma)
    return write_point(out, at, anchor + (mean + high) * unit, high_weight, cell_sigma)


@helper
def count_below(values: Floats, limit: float) -> int:
    """How many of the increasing `values` lie below `limit`."""
    low, high = 0, values.size
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if values[middle] < limit else (low, middle)
    return low
