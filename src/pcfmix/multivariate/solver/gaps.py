"""The EM pass over rows with gaps, one at a time: marginal densities, and expected statistics.

With P = Σ⁻¹ and M the missing columns, the cells given the rest have covariance (P_MM)⁻¹, and
their mean is where the quadratic form is least. So only a matrix of the size of M is factored.
"""

import math

import numpy as np

from pcfmix._compiled.jit import helper, kernel, summing_helper
from pcfmix._compiled.lanes import item, store
from pcfmix._compiled.linear import cholesky, solve
from pcfmix._util.arrays import Floats, Ints
from pcfmix.model.covariances.structure import FULL
from pcfmix.multivariate.solver.layout import (
    CENTRE,
    FLAT_COUNT,
    HAS_FLAT,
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
from pcfmix.multivariate.solver.sweep import LOG_ROOT_TAU, find_offsets

_PRECISION, _FACTOR = 0, 1  # pages of `matrices`


def new_gap_room(theta: Floats) -> tuple[Floats, Floats, Floats, Floats, Ints]:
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
def sweep_gaps(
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
    shares: Floats,
) -> None:
    """Add to what `sweep` found those of `rows` that it skipped for having cells missing."""
    d, k, width = form[D], theta.shape[0], theta.shape[2]
    is_full = form[SHAPE] == FULL
    find_offsets(theta, form, offsets)
    for j in range(k * is_full):
        _find_precision(theta[j], d, matrices[_PRECISION, j])
    for i in rows:
        count, is_inside, flat_height = 0, True, offsets[k, width]
        for a in range(d):
            cell = values[i, a]
            if cell != cell:
                missing[count] = a
                count += 1
            else:
                is_inside &= columns[LOW, a] <= cell <= columns[HIGH, a]
                flat_height -= columns[LOG_WIDTH, a]
        weight = weights[i] if weights.size else 1.0
        if not (0 < count < d and is_inside and weight > 0.0):
            continue
        terms[k] = top = flat_height if form[HAS_FLAT] else -np.inf
        for j in range(k):
            for a in range(d):
                cell = (values[i, a] - columns[CENTRE, a]) * columns[PER_UNIT, a]
                filled[j, a] = cell - theta[j, MEAN, a] if cell == cell else 0.0
            terms[j] = offsets[j, width] + count * LOG_ROOT_TAU
            terms[j] += _fill(theta, j, d, is_full, missing, count, matrices, filled)
            top = max(top, terms[j])
        density = 0.0
        for j in range(k + 1):
            terms[j] = math.exp(terms[j] - top)
            density += terms[j]
        stats[0, HEAD, LOGLIK] += weight * (top + math.log(density))
        stats[0, HEAD, FLAT_COUNT] += weight * terms[k] / density
        for j in range(k):
            share = weight * terms[j] / density
            stats[j, HEAD, WEIGHT] += share
            if shares.size:
                shares[j, i] = share
            if share > negligible * weight:
                _add(theta, j, d, is_full, missing, count, matrices, filled, share, stats)


@helper
def _find_precision(page: Floats, d: int, precision: Floats) -> None:
    for a in range(d):
        for b in range(a + 1):
            entry = 0.0
            for c in range(a, d):
                entry += page[MATRIX + c, a] * page[MATRIX + c, b]
            precision[a, b] = precision[b, a] = entry


@summing_helper
def _fill(
    theta: Floats,
    j: int,
    d: int,
    is_full: bool,
    missing: Ints,
    count: int,
    matrices: Floats,
    filled: Floats,
) -> float:
    """Fill the gaps with their means under component j. Returns the log-density's varying part."""
    k, squares, height = theta.shape[0], 0.0, 0.0
    if is_full:
        corner, factor = matrices[_FACTOR, k], matrices[_FACTOR, j]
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
def _add(
    theta: Floats,
    j: int,
    d: int,
    is_full: bool,
    missing: Ints,
    count: int,
    matrices: Floats,
    filled: Floats,
    share: float,
    stats: Floats,
) -> None:
    k = theta.shape[0]
    for a in range(d):
        weighted, row = share * filled[j, a], MATRIX + a * is_full
        stats[j, MEAN, a] += weighted
        for b in range(0 if is_full else a, a + 1):
            store(stats, (j, row, b), item(stats, (j, row, b)) + weighted * item(filled, (j, b)))
    for g in range(count):
        if not is_full:
            stats[j, MATRIX, missing[g]] += share / theta[j, MATRIX, missing[g]] ** 2
            continue
        for h in range(count):
            filled[k, h] = share * (h == g)
        solve(matrices[_FACTOR, j], count, filled[k], filled[k + 1])
        for h in range(g + 1):
            stats[j, MATRIX + missing[g], missing[h]] += filled[k + 1, h]
