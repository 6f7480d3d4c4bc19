"""What a column's rows are worth, which its summary cannot show: non-detects, weights, copies."""

import math
from dataclasses import replace
from functools import lru_cache

import numpy as np

from pcfmix._util.arrays import Floats, Ints, frozen
from pcfmix.data.copies import repetition
from pcfmix.data.gate import Column, check_magnitude, pieces
from pcfmix.data.points import NO_SPANS, Points, scaled, tally
from pcfmix.data.rows import SEED
from pcfmix.data.sketch.grid import pilot_rows
from pcfmix.data.sketch.summarise import present, summarise

_PER_ROOT = 4  # rows drawn for each √n: two copies of each row then give 8 pairs
_MOST_SORTED = 1 << 19
_SHAPE_DETAIL = 16  # times the rows of a pilot
_SLICE = 8192  # rows that are counted value for value


def without_non_detects(column: Column) -> tuple[Column, Floats, float]:
    """The column with those rows as missing ones, their spans, and the count outside the window."""
    if column.sides is None or not column.sides.any():
        return replace(column, sides=None), NO_SPANS, 0.0
    is_limit, parts, outside = column.sides != 0, [], 0.0
    for side in (-1, 1):
        limits, weights = column.read(np.flatnonzero(column.sides == side))
        weights = weights if weights.size else np.ones(limits.size)
        check_magnitude(float(np.abs(limits).max(initial=0.0)))
        is_seen = side * (limits - column.window[side > 0]) < 0
        outside += float(weights[~is_seen].sum())
        limits, counts, _ = tally(limits[is_seen & (weights > 0)], weights[is_seen & (weights > 0)])
        parts.append(np.insert([limits, counts], int(side > 0), side * np.inf, axis=0))
    weights = np.where(is_limit, 0, 1 if column.weights is None else column.weights)
    return replace(column, weights=weights, sides=None), frozen(np.hstack(parts)), outside


def pooled_spans(*spans: Floats) -> Floats:
    edges, places = np.unique(np.hstack(spans)[:2], axis=1, return_inverse=True)
    return frozen(
        np.vstack([edges, np.bincount(places.ravel(), np.hstack(spans)[2], edges.shape[1])])
    )


def are_sampling_weights(weights: np.ndarray | None) -> bool:
    """Whether any is not a whole number."""
    if weights is None or weights.dtype.kind != "f":
        return False
    return any(
        (np.rint(weights[rows]) != weights[rows]).any() for rows in pieces(range(weights.size))
    )


def squared(column: Column) -> Column:
    assert column.weights is not None
    return replace(column, weights=np.square(column.weights, dtype=np.float64))


def squares_of(column: Column, points: Points, uncounted: float) -> Points:
    """The values with the squares of their weights. If `points` are only a summary of them, and
    leave nothing `uncounted`, some rows are enough to show the shape.
    """
    if uncounted or not points.cell_sigmas.any() or column.size < _MOST_SORTED // 2:
        return summarise(squared(column)).points
    assert column.weights is not None
    some = summarise(squared(Column(*column.read(pilot_rows(column.size, _SHAPE_DETAIL))))).points
    weights = column.weights.astype(np.float64, copy=False)
    return scaled(some, float(weights @ weights / some.weights.sum()))


def column_repeats(column: Column) -> float:
    """`repetition` for a column too long to be kept exactly, from a thin slice of its values."""
    drawn = np.sort(column.read(_drawn_rows(column.size))[0])
    drawn = drawn[: np.count_nonzero(drawn == drawn)]
    gaps = np.diff(drawn)
    if column.weights is None:
        if (pairs := np.count_nonzero((gaps[1:] == 0) & (gaps[:-1] > 0))) < 2:
            return 1.0
        # Ties that come of rounding have near ties beside them, a whole step apart.
        least = np.sort(gaps[gaps > 0])[: 2 * pairs + 4]
        if np.count_nonzero(np.diff(least) < 1e-5 * least[1:]) > least.size / 3:
            return 1.0
    if (drawn := drawn[1:][gaps > 0]).size < 8:
        return 1.0
    middle, reach = drawn.size // 2, math.ceil(min(_SLICE / column.size, 0.8) * drawn.size / 2)
    repeats = _repetition(column.within(drawn[middle - reach], drawn[middle + reach]))
    # All of it gives one and the same answer for weights and for repeated rows.
    return _repetition(column) if repeats > 1 and column.size <= _MOST_SORTED else repeats


def _repetition(column: Column) -> float:
    values, weights, _ = zip(
        *(present(column, *c) for c in column.chunks(range(column.size))), strict=True
    )
    points = tally(
        np.concatenate(values), None if column.weights is None else np.concatenate(weights)
    )
    return repetition(points.values, points.weights)


@lru_cache(maxsize=8)
def _drawn_rows(size: int) -> Ints:
    """At random, since an even spread would miss copies that lie side by side."""
    return np.unique(np.random.default_rng(SEED).integers(size, size=_PER_ROOT * math.isqrt(size)))
