"""The EM pass over rows that lack the same cells, by the vectorised kernel for complete rows.

A missing cell is put at 0 under a Gaussian whose peak there is 1, which leaves the marginal
density. Its expected statistics are then linear in those of the observed cells.
"""

import math
from typing import NamedTuple

import numpy as np

from pcfmix._compiled.jit import helper, kernel
from pcfmix._compiled.lanes import item, store
from pcfmix._compiled.linear import cholesky, solve
from pcfmix._util.arrays import Floats, Ints, frozen
from pcfmix.model.covariances.structure import FULL
from pcfmix.multivariate.solver.layout import (
    CENTRE,
    FLAT_COUNT,
    HEAD,
    HIGH,
    LOG_WIDTH,
    LOGLIK,
    LOW,
    MATRIX,
    MEAN,
    SHAPE,
    WEIGHT,
    D,
)
from pcfmix.multivariate.solver.sweep import sweep

MOST_PATTERN_COLUMNS = 12  # with more, few rows share a pattern
_CHUNK = 2048
_UNIT_PEAK = math.sqrt(math.tau)  # as one over a sigma
_COVARIANCE, _MAP = 0, 1  # pages of `matrices`
_SQUARE, _FACTOR, _VECTORS = range(3)  # pages of `work`


class PatternRoom(NamedTuple):
    """`sweep` reads the gathered rows through read-only views, the form it is compiled for."""

    ends: Ints
    values: Floats
    weights: Floats
    frozen_values: Floats
    frozen_weights: Floats
    shares: Floats
    theta: Floats
    stats: Floats
    columns: Floats
    matrices: Floats
    work: Floats


def new_pattern_room(theta: Floats, d: int, columns: Floats) -> PatternRoom:
    k, _, width = theta.shape
    gathered = np.empty((_CHUNK, d)), np.empty(_CHUNK)
    return PatternRoom(
        np.empty(1 << d, dtype=np.int64),
        *gathered,
        frozen(gathered[0]),
        frozen(gathered[1]),
        np.empty((k, _CHUNK)),
        np.empty(theta.shape),
        np.empty(theta.shape),
        np.empty(columns.shape),
        np.zeros((2, k, d, d)),
        np.zeros((3, width, width)),
    )


@kernel
def sweep_patterns(
    values: Floats,
    weights: Floats,
    theta: Floats,
    form: Ints,
    columns: Floats,
    negligible: float,
    tile: Floats,
    rows: Floats,
    offsets: Floats,
    room: PatternRoom,
    order: Ints,
    stats: Floats,
    shares: Floats,
) -> int:
    """Add the rows of every common pattern of gaps to `stats`, and count the other rows with gaps.

    `order` has three entries for each row. Those others are left at its start.
    """
    d, k, n = form[D], theta.shape[0], values.shape[0]
    is_full, by_pattern = form[SHAPE] == FULL, order[:n]
    _sort_by_pattern(values, room.ends, order[n : 2 * n], order[2 * n :], by_pattern)
    for j in range(k * is_full):
        _find_covariance(theta[j], d, room.work[_SQUARE], room.matrices[_COVARIANCE, j])
    own, found, left = room.theta[:k], room.stats[:k], 0
    part_shares = room.shares if shares.size else shares
    for pattern in range(1, room.ends.size - 1):
        first, end = room.ends[pattern - 1], room.ends[pattern]
        if end - first < 2 * d or not _marginalise(theta, d, is_full, pattern, columns, room):
            for at in range(first, end):
                by_pattern[left] = by_pattern[at]
                left += 1
            continue
        for start in range(first, end, _CHUNK):
            size = min(_CHUNK, end - start)
            _gather(values, weights, by_pattern[start : start + size], pattern, columns, room)
            part, counts = room.frozen_values[:size], room.frozen_weights[:size]
            facts = room.columns
            sweep(
                part, counts, own, form, facts, negligible, tile, rows, offsets, found, part_shares
            )
            _add_expected(theta, d, is_full, pattern, room, stats)
            for j in range(k if shares.size else 0):
                for i in range(size):
                    shares[j, by_pattern[start + i]] = part_shares[j, i]
    return left


@helper
def _sort_by_pattern(values: Floats, ends: Ints, rows: Ints, patterns: Ints, out: Ints) -> None:
    """List the incomplete rows by pattern, which has a bit set for each missing cell."""
    count = 0
    for i in range(values.shape[0]):
        pattern = 0
        for a in range(values.shape[1]):
            cell = item(values, (i, a))
            pattern |= (cell != cell) << a
        rows[count], patterns[count] = i, pattern
        count += pattern != 0
    for pattern in range(ends.size):
        ends[pattern] = 0
    for at in range(count):
        ends[patterns[at]] += 1
    start = 0
    for pattern in range(ends.size):
        ends[pattern], start = start, start + ends[pattern]
    for at in range(count):
        out[ends[patterns[at]]] = rows[at]
        ends[patterns[at]] += 1


@helper
def _gather(
    values: Floats, weights: Floats, rows: Ints, pattern: int, columns: Floats, room: PatternRoom
) -> None:
    for i in range(rows.size):
        room.weights[i] = weights[rows[i]] if weights.size else 1.0
    for a in range(values.shape[1]):
        is_missing, centre = pattern >> a & 1, columns[CENTRE, a]
        for i in range(rows.size):
            store(room.values, (i, a), centre if is_missing else item(values, (rows[i], a)))


@helper
def _invert(lower: Floats, d: int, out: Floats) -> None:
    """Invert a lower triangle."""
    for a in range(d):
        out[a, a] = 1.0 / lower[a, a]
        for b in range(a):
            entry = 0.0
            for c in range(b, a):
                entry -= item(lower, (a, c)) * item(out, (c, b))
            out[a, b] = entry * out[a, a]


@helper
def _find_covariance(page: Floats, d: int, root: Floats, covariance: Floats) -> None:
    _invert(page[MATRIX:], d, root)
    for a in range(d):
        for b in range(a + 1):
            entry = 0.0
            for c in range(b + 1):
                entry += item(root, (a, c)) * item(root, (b, c))
            covariance[a, b] = covariance[b, a] = entry


@helper
def _marginalise(
    theta: Floats, d: int, is_full: bool, pattern: int, columns: Floats, room: PatternRoom
) -> bool:
    """Set the room's mixture and columns for a pattern, and the maps that fill a row's gaps.

    False if a covariance is too near singular for this.
    """
    square, factor, vectors = room.work[_SQUARE], room.work[_FACTOR], room.work[_VECTORS]
    for at in range(theta.size):
        store(room.theta, (0, 0, at), item(theta, (0, 0, at)))
    for at in range(columns.size):
        store(room.columns, (0, at), item(columns, (0, at)))
    for a in range(d):
        if pattern >> a & 1:
            room.columns[LOW, a], room.columns[HIGH, a] = -np.inf, np.inf
            room.columns[LOG_WIDTH, a] = 0.0
            for j in range(theta.shape[0]):
                room.theta[j, MEAN, a], room.theta[j, MATRIX + a * is_full, a] = 0.0, _UNIT_PEAK
    for j in range(theta.shape[0] * is_full):
        covariance, fill = room.matrices[_COVARIANCE, j], room.matrices[_MAP, j]
        for a in range(d):
            if covariance[a, a] * theta[j, MATRIX + a, a] ** 2 > 1e6:
                return False
            for b in range(a + 1):
                is_missing = (pattern >> a | pattern >> b) & 1
                square[a, b] = (a == b) / math.tau if is_missing else covariance[a, b]
        if not cholesky(square, 0.0, d, factor):
            return False
        for a in range(d):
            for b in range(d):
                fill[a, b] = a == b
                vectors[0, b] = 0.0 if pattern >> b & 1 else covariance[a, b]
            if pattern >> a & 1:
                solve(factor, d, vectors[0], fill[a])
        for a in range(d):
            factor[a, a] = 1.0 / factor[a, a]  # `cholesky` stores reciprocals
        _invert(factor, d, room.theta[j, MATRIX:])
    return True


@helper
def _add_expected(
    theta: Floats, d: int, is_full: bool, pattern: int, room: PatternRoom, stats: Floats
) -> None:
    found, mapped = room.stats, room.work[_VECTORS, 0]
    stats[0, HEAD, LOGLIK] += found[0, HEAD, LOGLIK]
    stats[0, HEAD, FLAT_COUNT] += found[0, HEAD, FLAT_COUNT]
    for j in range(theta.shape[0]):
        count = found[j, HEAD, WEIGHT]
        covariance, fill = room.matrices[_COVARIANCE, j], room.matrices[_MAP, j]
        stats[j, HEAD, WEIGHT] += count
        for a in range(0 if is_full else d):
            stats[j, MEAN, a] += found[j, MEAN, a]
            is_missing = pattern >> a & 1
            stats[j, MATRIX, a] += (
                found[j, MATRIX, a] + is_missing * count / theta[j, MATRIX, a] ** 2
            )
        for a in range(d * is_full):
            for b in range(d):
                stats[j, MEAN, a] += fill[a, b] * found[j, MEAN, b]
                entry = 0.0
                for c in range(d):
                    entry += item(fill, (a, c)) * item(found, (j, MATRIX + max(b, c), min(b, c)))
                mapped[b] = entry
            for b in range(a + 1):
                entry, unexplained = 0.0, covariance[a, b]
                for c in range(d):
                    entry += mapped[c] * item(fill, (b, c))
                    unexplained -= item(fill, (a, c)) * item(covariance, (c, b))
                stats[j, MATRIX + a, b] += (
                    entry + (pattern >> a & pattern >> b & 1) * count * unexplained
                )
