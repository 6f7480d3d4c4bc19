"""The EM pass over rows with missing cells: marginal densities, and expected statistics.

`sweep_patterns` gives rows that lack the same cells to the vectorised kernel for complete rows. A
missing cell is put at 0 under a Gaussian whose peak there is 1, which leaves the marginal density.
Its expected statistics are then linear in those of the observed cells.

`sweep_singly` takes the rest. With P = Σ⁻¹ and M the missing columns, those cells given the others
have covariance (P_MM)⁻¹, and their mean is where the quadratic form is least. So only a matrix of
the size of M is factored.
"""

import math
from typing import NamedTuple

import numpy as np

from pcfmix._compiled.jit import helper, kernel, summing_helper
from pcfmix._compiled.lanes import NARROW, item, narrow, narrow_of, store
from pcfmix._compiled.linear import cholesky, solve
from pcfmix._util.arrays import Floats, Ints, frozen
from pcfmix.model.covariances.structure import FULL
from pcfmix.multivariate.solver.layout import (
    BACKGROUND_COUNT,
    CENTRE,
    HAS_BACKGROUND,
    HEAD,
    HIGH,
    LOG_WIDTH,
    LOGLIK,
    LOW,
    MATRIX,
    MEAN,
    PER_UNIT,
    SHAPE,
    WEIGHT,
    D,
)
from pcfmix.multivariate.solver.sweep import LOG_ROOT_TAU, find_offsets, sweep

MOST_PATTERN_COLUMNS = 12  # with more, few rows share a pattern; chosen by hand, as is _CHUNK
_CHUNK = 2048
_UNIT_PEAK = math.sqrt(math.tau)  # as one over a sigma
_COVARIANCE, _MAP = range(2)  # pages of `PatternWorkspace.matrices`
_SQUARE, _FACTOR = range(2)  # pages of `PatternWorkspace.work`
_PRECISION, _BLOCK_FACTOR = 0, 1  # pages of `matrices` in `sweep_singly`


class PatternWorkspace(NamedTuple):
    """`sweep` reads the gathered rows through read-only views, the form it is compiled for."""

    ends: Ints
    values: Floats
    weights: Floats
    frozen_values: Floats
    frozen_weights: Floats
    responsibilities: Floats
    theta: Floats
    stats: Floats
    columns: Floats
    matrices: Floats
    work: Floats
    vector: Floats


def new_pattern_workspace(theta: Floats, d: int, columns: Floats) -> PatternWorkspace:
    k, _, width = theta.shape
    values, weights = np.empty((_CHUNK, d)), np.empty(_CHUNK)
    return PatternWorkspace(
        ends=np.empty(1 << d, dtype=np.int64),
        values=values,
        weights=weights,
        frozen_values=frozen(values),
        frozen_weights=frozen(weights),
        responsibilities=np.empty((k, _CHUNK)),
        theta=np.empty(theta.shape),
        stats=np.empty(theta.shape),
        columns=np.empty(columns.shape),
        matrices=np.zeros((2, k, d, d)),
        work=np.zeros((2, width, width)),
        vector=np.zeros(width),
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
    space: PatternWorkspace,
    order: Ints,
    stats: Floats,
    responsibilities: Floats,
) -> int:
    """Add the rows of every common pattern of gaps to `stats`, and count the other rows with gaps.

    `order` has three entries for each row. Those others are left at its start.
    """
    d, k, n = form[D], theta.shape[0], values.shape[0]
    is_full, by_pattern = form[SHAPE] == FULL, order[:n]
    _sort_by_pattern(values, space.ends, order[n : 2 * n], order[2 * n :], by_pattern)
    if is_full:
        for j in range(k):
            _find_covariance(theta[j], d, space.work[_SQUARE], space.matrices[_COVARIANCE, j])
    own, found, left = space.theta[:k], space.stats[:k], 0
    local = space.responsibilities if responsibilities.size else responsibilities
    for pattern in range(1, space.ends.size - 1):
        first, end = space.ends[pattern - 1], space.ends[pattern]
        if end - first < 2 * d or not _marginalise(theta, d, is_full, pattern, columns, space):
            for at in range(first, end):
                by_pattern[left] = by_pattern[at]
                left += 1
            continue
        for start in range(first, end, _CHUNK):
            size = min(_CHUNK, end - start)
            _gather(values, weights, by_pattern[start : start + size], pattern, space)
            part, counts = space.frozen_values[:size], space.frozen_weights[:size]
            facts = space.columns
            sweep(part, counts, own, form, facts, negligible, tile, rows, offsets, found, local)
            _add_expected(theta, d, is_full, pattern, space, stats)
            if responsibilities.size:
                for j in range(k):
                    for i in range(size):
                        responsibilities[j, by_pattern[start + i]] = local[j, i]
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
    values: Floats, weights: Floats, rows: Ints, pattern: int, space: PatternWorkspace
) -> None:
    for i in range(rows.size):
        space.weights[i] = weights[rows[i]] if weights.size else 1.0
    for a in range(values.shape[1]):
        is_missing, centre = pattern >> a & 1, space.columns[CENTRE, a]
        for i in range(rows.size):
            store(space.values, (i, a), centre if is_missing else item(values, (rows[i], a)))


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
    theta: Floats, d: int, is_full: bool, pattern: int, columns: Floats, space: PatternWorkspace
) -> bool:
    """Set the workspace's mixture and columns for a pattern, and the maps that fill a row's gaps.

    False if a covariance is too near singular for this.
    """
    square, factor, vector = space.work[_SQUARE], space.work[_FACTOR], space.vector
    for at in range(theta.size):
        store(space.theta, (0, 0, at), item(theta, (0, 0, at)))
    for at in range(columns.size):
        store(space.columns, (0, at), item(columns, (0, at)))
    for a in range(d):
        if pattern >> a & 1:
            space.columns[LOW, a], space.columns[HIGH, a] = -np.inf, np.inf
            space.columns[LOG_WIDTH, a] = 0.0
            for j in range(theta.shape[0]):
                space.theta[j, MEAN, a], space.theta[j, MATRIX + a * is_full, a] = 0.0, _UNIT_PEAK
    if not is_full:
        return True
    for j in range(theta.shape[0]):
        covariance, fill = space.matrices[_COVARIANCE, j], space.matrices[_MAP, j]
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
                vector[b] = 0.0 if pattern >> b & 1 else covariance[a, b]
            if pattern >> a & 1:
                solve(factor, d, vector, fill[a])
        for a in range(d):
            factor[a, a] = 1.0 / factor[a, a]  # `cholesky` stores reciprocals
        _invert(factor, d, space.theta[j, MATRIX:])
    return True


@helper
def _add_expected(
    theta: Floats, d: int, is_full: bool, pattern: int, space: PatternWorkspace, stats: Floats
) -> None:
    found, mapped = space.stats, space.vector
    stats[0, HEAD, LOGLIK] += found[0, HEAD, LOGLIK]
    stats[0, HEAD, BACKGROUND_COUNT] += found[0, HEAD, BACKGROUND_COUNT]
    for j in range(theta.shape[0]):
        count = found[j, HEAD, WEIGHT]
        covariance, fill = space.matrices[_COVARIANCE, j], space.matrices[_MAP, j]
        stats[j, HEAD, WEIGHT] += count
        if not is_full:
            for a in range(d):
                unseen = count / theta[j, MATRIX, a] ** 2 if pattern >> a & 1 else 0.0
                stats[j, MEAN, a] += found[j, MEAN, a]
                stats[j, MATRIX, a] += found[j, MATRIX, a] + unseen
            continue
        for a in range(d):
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


def new_row_workspace(theta: Floats) -> tuple[Floats, Floats, Floats, Floats, Ints]:
    """The arguments of `sweep_singly` from `matrices` to `missing`."""
    k, rows, width = theta.shape
    side = width if rows > MATRIX + 1 else 0
    return (
        np.zeros((2, k + 1, side, side)),
        np.zeros((k + 2, width)),
        np.zeros(k + 1),
        np.zeros((k + 1, width + 1)),
        np.zeros(width, dtype=np.int64),
    )


@kernel
def sweep_singly(
    values: Floats,
    weights: Floats,
    theta: Floats,
    form: Ints,
    columns: Floats,
    negligible: float,
    matrices: Floats,
    filled: Floats,
    terms: Floats,
    offsets: Floats,
    missing: Ints,
    rows: Ints,
    stats: Floats,
    responsibilities: Floats,
) -> None:
    """Add to what `sweep` found those of `rows` that it skipped for having cells missing."""
    d, k, width = form[D], theta.shape[0], theta.shape[2]
    is_full = form[SHAPE] == FULL
    find_offsets(theta, form, offsets)
    if is_full:
        for j in range(k):
            find_precision(theta[j], d, matrices[_PRECISION, j])
    for i in rows:
        count, is_inside, log_background = 0, True, offsets[k, width]
        for a in range(d):
            cell = values[i, a]
            if cell != cell:
                missing[count] = a
                count += 1
            else:
                is_inside &= columns[LOW, a] <= cell <= columns[HIGH, a]
                log_background -= columns[LOG_WIDTH, a]
        weight = weights[i] if weights.size else 1.0
        if not (0 < count < d and is_inside and weight > 0.0):
            continue
        terms[k] = top = log_background if form[HAS_BACKGROUND] else -np.inf
        for j in range(k):
            for a in range(d):
                cell = (values[i, a] - columns[CENTRE, a]) * columns[PER_UNIT, a]
                filled[j, a] = cell - theta[j, MEAN, a] if cell == cell else 0.0
            terms[j] = offsets[j, width] + count * LOG_ROOT_TAU
            terms[j] += _fill(theta, j, form, missing, count, matrices, filled)
            top = max(top, terms[j])
        density = 0.0
        for j in range(k + 1):
            terms[j] = math.exp(terms[j] - top)
            density += terms[j]
        stats[0, HEAD, LOGLIK] += weight * (top + math.log(density))
        stats[0, HEAD, BACKGROUND_COUNT] += weight * terms[k] / density
        for j in range(k):
            responsibility = weight * terms[j] / density
            stats[j, HEAD, WEIGHT] += responsibility
            if responsibilities.size:
                responsibilities[j, i] = responsibility
            if responsibility > negligible * weight:
                _add_row(theta, j, form, missing, count, matrices, filled, responsibility, stats)


@helper
def find_precision(page: Floats, d: int, precision: Floats) -> None:
    """WᵀW, into rows that are whole vectors."""
    for a in range(d):
        for b in range(0, d, NARROW):
            entries = narrow_of(0.0)
            for c in range(max(a, b), d):
                entries += narrow(page, (MATRIX + c, b)) * item(page, (MATRIX + c, a))
            store(precision, (a, b), entries)


@summing_helper
def _fill(
    theta: Floats, j: int, form: Ints, missing: Ints, count: int, matrices: Floats, filled: Floats
) -> float:
    """Fill the gaps with their means under component j. Returns the log-density's varying part."""
    d, k, is_full = form[D], theta.shape[0], form[SHAPE] == FULL
    squares, height = 0.0, 0.0
    if is_full:
        corner, factor = matrices[_BLOCK_FACTOR, k], matrices[_BLOCK_FACTOR, j]
        for g in range(count):
            pull = 0.0
            for b in range(d):
                pull -= item(matrices, (_PRECISION, j, missing[g], b)) * item(filled, (j, b))
            filled[k, g] = pull
            for h in range(g + 1):
                corner[g, h] = matrices[_PRECISION, j, missing[g], missing[h]]
        if not cholesky(corner, 0.0, count, factor):
            return -np.inf
        solve(factor, count, filled[k], filled[k + 1])
        for g in range(count):
            filled[j, missing[g]] = filled[k + 1, g]
            height += math.log(factor[g, g])
    else:
        for g in range(count):
            height -= math.log(theta[j, MATRIX, missing[g]])
    for a in range(d):
        z = 0.0
        for b in range(0 if is_full else a, a + 1):
            z += item(theta, (j, MATRIX + a * is_full, b)) * item(filled, (j, b))
        squares += z * z
    return height - 0.5 * squares


@helper
def _add_row(
    theta: Floats,
    j: int,
    form: Ints,
    missing: Ints,
    count: int,
    matrices: Floats,
    filled: Floats,
    responsibility: float,
    stats: Floats,
) -> None:
    d, k, is_full = form[D], theta.shape[0], form[SHAPE] == FULL
    for a in range(d):
        weighted, row = responsibility * filled[j, a], MATRIX + a * is_full
        stats[j, MEAN, a] += weighted
        for b in range(0 if is_full else a, a + 1):
            store(stats, (j, row, b), item(stats, (j, row, b)) + weighted * item(filled, (j, b)))
    for g in range(count):
        if not is_full:
            stats[j, MATRIX, missing[g]] += responsibility / theta[j, MATRIX, missing[g]] ** 2
            continue
        for h in range(count):
            filled[k, h] = responsibility * (h == g)
        solve(matrices[_BLOCK_FACTOR, j], count, filled[k], filled[k + 1])
        for h in range(g + 1):
            stats[j, MATRIX + missing[g], missing[h]] += filled[k + 1, h]
