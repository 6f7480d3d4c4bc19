"""One fused EM pass over complete rows: densities, responsibilities and statistics, by tiles.

A tile is transposed, so that a vector holds one column of many rows, and it stays in cache from
the first step to the last.
"""

import math

import numpy as np

from pcfmix._compiled.jit import helper, kernel, summing_helper
from pcfmix._compiled.lanes import (
    NARROW,
    WIDE,
    aligned,
    bits_above,
    item,
    lowest_bit,
    narrow,
    narrow_of,
    store,
    total,
    transpose,
    wide,
    wide_of,
)
from pcfmix._compiled.simd import exp, log
from pcfmix._util.arrays import Floats, Ints
from pcfmix.model.covariances.structure import FULL
from pcfmix.multivariate.solver.layout import (
    BACKGROUND_COUNT,
    CENTRE,
    DF,
    DF_SLOPE,
    HAS_BACKGROUND,
    HAS_TAILS,
    HEAD,
    HIGH,
    LOG_WIDTH,
    LOGLIK,
    LOW,
    MATRIX,
    MEAN,
    PAD,
    PER_UNIT,
    SHAPE,
    SURPLUS,
    WEIGHT,
    D,
)
from pcfmix.multivariate.solver.tails import peak_excess, slope_offset

TILE = 256  # rows; chosen by hand, as is the next limit
_MOST_DENSE = 4  # columns; with more, it pays to pick out the rows that a component holds
_STRIDE = TILE + 8  # a power of two would put every column in the same sets of the cache
_WEIGHTS, _TOP, _SUM = 0, 1, 2  # rows of `lines`
_ROWS, _CENTRED, _WEIGHTED = 0, 1, 2  # pages of `rows`
LOG_ROOT_TAU = 0.5 * math.log(2 * math.pi)


def new_workspace(theta: Floats) -> tuple[Floats, Floats, Floats]:
    """Working memory for `sweep`, for this many components or fewer."""
    k, _, width = theta.shape
    return (
        aligned(width + 2 * k + 4, _STRIDE),
        aligned(3, TILE, width),
        np.zeros((k + 1, width + 1)),
    )


@kernel
def sweep(
    values: Floats,
    weights: Floats,
    theta: Floats,
    form: Ints,
    columns: Floats,
    negligible: float,
    tile: Floats,
    rows: Floats,
    offsets: Floats,
    stats: Floats,
    responsibilities: Floats,
) -> None:
    """Fill `stats` from the rows that are complete and inside the fence.

    Responsibilities below `negligible` may be left out of the sums. Unless it is empty,
    `responsibilities` (k, rows) receives each one times its row's weight.
    """
    d, k, width = form[D], theta.shape[0], theta.shape[2]
    is_full, has_background = form[SHAPE] == FULL, form[HAS_BACKGROUND]
    is_sparse = is_full and d > _MOST_DENSE
    x, lines, terms = tile[:width], tile[width : width + 3], tile[width + 3 :]
    for j in range(k):
        for a in range(stats.shape[1]):
            for b in range(0, width, NARROW):
                store(stats, (j, a, b), narrow_of(0.0))
    find_offsets(theta, form, offsets)
    log_background = offsets[k, width]
    for a in range(d):
        log_background -= columns[LOG_WIDTH, a]
    for start in range(0, values.shape[0], TILE):
        size = min(TILE, values.shape[0] - start)
        span = -(-size // WIDE) * WIDE
        _load(values, weights, start, size, span, columns, is_sparse, x, rows, lines)
        if is_full:
            _full_terms(x, d, span, theta, offsets, terms)
        else:
            _diagonal_terms(x, d, span, theta, offsets, terms)
        if form[HAS_TAILS]:
            _with_tails(theta[0, HEAD, DF], d, k, span, offsets, terms)
        if has_background:
            for i in range(span):
                store(terms, (k, i), log_background)
        stats[0, HEAD, LOGLIK] += _normalise(terms, k + has_background, span, lines)
        for j in range(k + has_background):
            count = wide_of(0.0)
            for i in range(0, span, WIDE):
                weighted = wide(terms, (j, i)) * wide(lines, (_SUM, i))
                store(terms, (j, i), weighted)
                count += weighted
            if j == k:
                stats[0, HEAD, BACKGROUND_COUNT] += total(count)
                break
            stats[j, HEAD, WEIGHT] += total(count)
            if responsibilities.size:
                for i in range(size):
                    store(responsibilities, (j, start + i), item(terms, (j, i)))
            if form[HAS_TAILS]:
                _weigh_by_nearness(theta[0, HEAD, DF], d, k, j, span, terms, stats)
            if is_sparse:
                picked = _pick(terms, lines, span, negligible, j, theta, columns, rows, stats)
                _add_outer_products(rows, picked, j, stats)
            else:
                _add_moments(x, terms, d, span, is_full, j, theta, stats)


@helper
def find_offsets(theta: Floats, form: Ints, offsets: Floats) -> None:
    """For each component, -Wμ and then the log of its peak. Last, the background's log weight."""
    d, k, width = form[D], theta.shape[0], theta.shape[2]
    is_full, rest = form[SHAPE] == FULL, 1.0
    for j in range(k):
        rest -= theta[j, HEAD, WEIGHT]
        height = math.log(theta[j, HEAD, WEIGHT]) - d * LOG_ROOT_TAU
        for a in range(d):
            row, shift = MATRIX + a * is_full, 0.0
            for b in range(0 if is_full else a, a + 1):
                shift -= item(theta, (j, row, b)) * item(theta, (j, MEAN, b))
            offsets[j, a] = shift
            height += math.log(theta[j, row, a])
        offsets[j, width] = height
    offsets[k, width] = math.log(max(rest, 1e-300))


@helper
def _load(
    values: Floats,
    weights: Floats,
    start: int,
    size: int,
    span: int,
    columns: Floats,
    keep_rows: bool,
    x: Floats,
    rows: Floats,
    lines: Floats,
) -> None:
    """Transpose a tile into working units. A row that is to be skipped gets no weight."""
    for i in range(size):
        store(lines, (_WEIGHTS, i), item(weights, (start + i,)) if weights.size else 1.0)
    for i in range(size, span):
        store(lines, (_WEIGHTS, i), 0.0)
    if keep_rows:
        for i in range(size):
            for a in range(values.shape[1]):
                store(rows, (_ROWS, i, a), item(values, (start + i, a)))
    squared_rows, squared_columns = size // NARROW * NARROW, values.shape[1] // NARROW * NARROW
    for i in range(0, squared_rows, NARROW):
        for a in range(0, squared_columns, NARROW):
            transpose(values, (start + i, a), x, (a, i))
    for a in range(values.shape[1]):
        for i in range(squared_rows if a < squared_columns else 0, size):
            store(x, (a, i), item(values, (start + i, a)))
        low, high = columns[LOW, a], columns[HIGH, a]
        centre, per_unit = columns[CENTRE, a], columns[PER_UNIT, a]
        for i in range(span):
            cell, weight = item(x, (a, i)), item(lines, (_WEIGHTS, i))
            counts = (cell >= low) & (cell <= high) & (weight > 0.0)
            store(x, (a, i), (cell - centre) * per_unit if counts else 0.0)
            store(lines, (_WEIGHTS, i), weight if counts else 0.0)


@helper
def _full_terms(
    x: Floats, d: int, span: int, theta: Floats, offsets: Floats, terms: Floats
) -> None:
    """log(weight · density), from |Wx - Wμ|². Two rows of W weighted each load of x."""
    for i in range(0, span, WIDE):
        for j in range(theta.shape[0]):
            squares = wide_of(0.0)
            for a in range(0, d, 2):
                upper, lower = wide_of(item(offsets, (j, a))), wide_of(item(offsets, (j, a + 1)))
                for b in range(a + 1):
                    column = wide(x, (b, i))
                    upper += column * item(theta, (j, MATRIX + a, b))
                    lower += column * item(theta, (j, MATRIX + a + 1, b))
                lower += wide(x, (a + 1, i)) * item(theta, (j, MATRIX + a + 1, a + 1))
                squares = squares + upper * upper + lower * lower
            store(terms, (j, i), squares * -0.5 + item(offsets, (j, theta.shape[2])))


@helper
def _diagonal_terms(
    x: Floats, d: int, span: int, theta: Floats, offsets: Floats, terms: Floats
) -> None:
    for i in range(0, span, WIDE):
        for j in range(theta.shape[0]):
            squares = wide_of(0.0)
            for a in range(d):
                z = wide(x, (a, i)) * item(theta, (j, MATRIX, a)) + item(offsets, (j, a))
                squares += z * z
            store(terms, (j, i), squares * -0.5 + item(offsets, (j, theta.shape[2])))


@helper
def _with_tails(df: float, d: int, k: int, span: int, offsets: Floats, terms: Floats) -> None:
    """Turn Gaussian terms into a t's. Rows from k + 1 on get log(1 + distance² / df)."""
    excess, power, per_df = peak_excess(df, d), 0.5 * (df + d), 2.0 / df
    for j in range(k):
        height = offsets[j, -1]
        for i in range(span):
            spread = log(1.0 + (height - item(terms, (j, i))) * per_df)
            store(terms, (k + 1 + j, i), spread)
            store(terms, (j, i), height + excess - power * spread)


@summing_helper
def _weigh_by_nearness(
    df: float, d: int, k: int, j: int, span: int, terms: Floats, stats: Floats
) -> None:
    """Multiply component j's responsibilities by each row's expected u."""
    surplus, slope, most, offset = 0.0, 0.0, 1.0 + d / df, slope_offset(df, d)
    for i in range(span):
        share, spread = item(terms, (j, i)), item(terms, (k + 1 + j, i))
        u = most * exp(-spread)
        surplus += share * (u - 1.0)
        slope += share * (offset - spread - u)
        store(terms, (j, i), share * u)
    stats[j, HEAD, SURPLUS] += surplus
    stats[0, HEAD, DF_SLOPE] += slope


@helper
def _normalise(terms: Floats, count: int, span: int, lines: Floats) -> float:
    """Exponentiate, leave each row's weight over its sum in _SUM, and return the loglik."""
    for i in range(span):
        store(lines, (_TOP, i), -np.inf)
        store(lines, (_SUM, i), 0.0)
    for j in range(count):
        for i in range(span):
            term, top = item(terms, (j, i)), item(lines, (_TOP, i))
            store(lines, (_TOP, i), term if term > top else top)
    for j in range(count):
        for i in range(span):
            term = exp(item(terms, (j, i)) - item(lines, (_TOP, i)))
            store(terms, (j, i), term)
            store(lines, (_SUM, i), item(lines, (_SUM, i)) + term)
    return _add_logs(span, lines)


@summing_helper
def _add_logs(span: int, lines: Floats) -> float:
    loglik = 0.0
    for i in range(span):
        weight, density = item(lines, (_WEIGHTS, i)), item(lines, (_SUM, i))
        loglik += weight * (item(lines, (_TOP, i)) + log(density))
        store(lines, (_SUM, i), weight / density)
    return loglik


@helper
def _add_moments(
    x: Floats, terms: Floats, d: int, span: int, is_full: bool, j: int, theta: Floats, stats: Floats
) -> None:
    """Moments from every row of the tile, a column at a time."""
    for a in range(d):
        mean, first, second = item(theta, (j, MEAN, a)), wide_of(0.0), wide_of(0.0)
        for i in range(0, span, WIDE):
            centred = wide(x, (a, i)) - mean
            first += centred * wide(terms, (j, i))
            second += centred * wide(terms, (j, i)) * centred
        stats[j, MEAN, a] += total(first)
        stats[j, MATRIX + a * is_full, a] += total(second)
        if not is_full:
            continue
        for b in range(a):
            other, cross = item(theta, (j, MEAN, b)), wide_of(0.0)
            for i in range(0, span, WIDE):
                cross += (wide(x, (a, i)) - mean) * wide(terms, (j, i)) * (wide(x, (b, i)) - other)
            stats[j, MATRIX + a, b] += total(cross)


@helper
def _pick(
    terms: Floats,
    lines: Floats,
    span: int,
    negligible: float,
    j: int,
    theta: Floats,
    columns: Floats,
    rows: Floats,
    stats: Floats,
) -> int:
    """Centre and weight the rows that component j holds, add them up, and count them."""
    picked, width = 0, theta.shape[2]
    for first in range(0, span, WIDE):
        bits = bits_above(wide(terms, (j, first)), wide(lines, (_WEIGHTS, first)) * negligible)
        while bits:
            i = first + lowest_bit(bits)
            bits &= bits - 1
            for b in range(0, width, NARROW):
                moved = narrow(rows, (_ROWS, i, b)) - narrow(columns, (CENTRE, b))
                centred = moved * narrow(columns, (PER_UNIT, b)) - narrow(theta, (j, MEAN, b))
                store(rows, (_CENTRED, picked, b), centred)
                store(rows, (_WEIGHTED, picked, b), centred * item(terms, (j, i)))
            picked += 1
    for b in range(0, width, NARROW):
        sums = narrow(stats, (j, MEAN, b))
        for i in range(picked):
            sums += narrow(rows, (_WEIGHTED, i, b))
        store(stats, (j, MEAN, b), sums)
    return picked


@helper
def _add_outer_products(rows: Floats, picked: int, j: int, stats: Floats) -> None:
    """The lower triangle of the scatter, in blocks of eight registers."""
    if not picked:
        return
    for a in range(0, rows.shape[2], PAD):
        for b in range(0, a + PAD, NARROW):
            s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = narrow_of(0.0)
            for i in range(picked):
                centred = narrow(rows, (_CENTRED, i, b))
                s0 += centred * item(rows, (_WEIGHTED, i, a))
                s1 += centred * item(rows, (_WEIGHTED, i, a + 1))
                s2 += centred * item(rows, (_WEIGHTED, i, a + 2))
                s3 += centred * item(rows, (_WEIGHTED, i, a + 3))
                s4 += centred * item(rows, (_WEIGHTED, i, a + 4))
                s5 += centred * item(rows, (_WEIGHTED, i, a + 5))
                s6 += centred * item(rows, (_WEIGHTED, i, a + 6))
                s7 += centred * item(rows, (_WEIGHTED, i, a + 7))
            row = MATRIX + a
            store(stats, (j, row, b), narrow(stats, (j, row, b)) + s0)
            store(stats, (j, row + 1, b), narrow(stats, (j, row + 1, b)) + s1)
            store(stats, (j, row + 2, b), narrow(stats, (j, row + 2, b)) + s2)
            store(stats, (j, row + 3, b), narrow(stats, (j, row + 3, b)) + s3)
            store(stats, (j, row + 4, b), narrow(stats, (j, row + 4, b)) + s4)
            store(stats, (j, row + 5, b), narrow(stats, (j, row + 5, b)) + s5)
            store(stats, (j, row + 6, b), narrow(stats, (j, row + 6, b)) + s6)
            store(stats, (j, row + 7, b), narrow(stats, (j, row + 7, b)) + s7)
