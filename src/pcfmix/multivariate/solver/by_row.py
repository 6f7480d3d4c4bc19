"""The EM pass over rows that the vectorised kernels cannot take: those with a label, with errors,
with a cell that is known only to lie in an interval, or with a gap under a t.

Given the exact cells, the others are Gaussian. Each interval in turn then cuts that Gaussian, which
is replaced by the one with the same mean and covariance (Mendell and Elston, 1974). That is exact
for one interval in a row, and for uncorrelated ones. A t is a few such, of several widths.
Errors widen the Gaussian first, and are taken out of its statistics last (Bovy et al., 2011).
"""

import math
from typing import NamedTuple

import numpy as np

from pcfmix._compiled.jit import helper, kernel
from pcfmix._compiled.lanes import NARROW, item, narrow, narrow_of, store, total
from pcfmix._compiled.squares import invert, multiply, new_squares
from pcfmix._util.arrays import Floats, Ints
from pcfmix.data.rows import FIRST_ERROR, LABEL
from pcfmix.model.covariances.structure import FULL
from pcfmix.multivariate.solver.gaps import find_precision
from pcfmix.multivariate.solver.layout import (
    BACKGROUND_COUNT,
    CAP,
    CENSOR,
    CENTRE,
    COARSE,
    DF,
    DF_SLOPE,
    GROWTH,
    HAS_BACKGROUND,
    HAS_TAILS,
    HEAD,
    HIGH,
    LOG_WIDTH,
    LOGLIK,
    LOW,
    MATRIX,
    MEAN,
    PER_UNIT,
    SHAPE,
    SURPLUS,
    WEIGHT,
    D,
)
from pcfmix.multivariate.solver.sweep import LOG_ROOT_TAU
from pcfmix.multivariate.solver.tails import peak_excess, slope_offset
from pcfmix.univariate.solver.scoring import upper_bin

_PLACE, _LOWER, _UPPER, _PULL = range(4)  # the rows of `Room.row`
_TERM, _NEARNESS, _SLOPE, _HEIGHT = range(4)  # of `Room.terms`
_ERRORS, _GAIN, _LOST, _MAPPED = range(4)  # the pages of `Room.work`
_FAR = 1e30  # stands for an infinite edge
_HOPELESS = 28.0  # nats
_NODES = 5  # widths that stand for a t in a row with intervals
_PLACES, _SHARES = np.polynomial.hermite_e.hermegauss(_NODES)
_SHARES = _SHARES / _SHARES.sum()


class Room(NamedTuple):
    """A slot is a component, or one width of it."""

    precisions: Floats  # (k, d, d): with the row's errors, if it has any
    covariances: Floats
    spreads: Floats  # (slots, d, d): of a row's open cells, given all that is known of it
    offsets: Floats  # (slots, d): its expected cells, from each mean
    terms: Floats
    row: Floats
    work: Floats
    open: Ints  # (2, d): the row's open cells; and all of them


def new_room(k: int, d: int, has_tails: bool) -> Room:
    slots = k * (_NODES if has_tails else 1)
    precisions, covariances, spreads, work = (new_squares(count, d) for count in (k, k, slots, 4))
    offsets, terms, row = map(np.zeros, ((slots, work.shape[2]), (4, slots), (4, work.shape[2])))
    every = np.tile(np.arange(d), (2, 1))
    return Room(precisions, covariances, spreads, offsets, terms, row, work, every)


def exact_rows_only(columns: Floats) -> Floats:
    """The facts about the columns, with a fence that makes the other kernels skip these rows."""
    columns = columns.copy()
    columns[LOW] = np.maximum(columns[LOW], np.nextafter(columns[CENSOR], np.inf))
    columns[HIGH] = np.minimum(columns[HIGH], np.nextafter(columns[CAP], -np.inf))
    columns[LOW, columns[COARSE] > 0] = np.inf
    return columns


@kernel
def sweep_by_row(
    values: Floats,
    weights: Floats,
    extras: Floats,
    theta: Floats,
    form: Ints,
    columns: Floats,
    room: Room,
    stats: Floats,
    responsibilities: Floats,
    logs: Floats,
) -> None:
    """Add those rows to `stats`. Unless it is empty, `logs` (k + 1, rows) gets their terms."""
    d, k, is_full, terms = form[D], theta.shape[0], form[SHAPE] == FULL, room.terms[_TERM]
    has_errors, df = extras.shape[1] > FIRST_ERROR, theta[0, HEAD, DF] * form[HAS_TAILS]
    log_rest = _prepare(theta, d, is_full, room)
    for i in range(values.shape[0]):
        weight = weights[i] if weights.size else 1.0
        label = extras[i, LABEL] if extras.size else np.nan
        count, cut, log_unit, flat = _read(values[i], columns, room)
        is_special = cut > 0 or label >= 0.0 or has_errors or (count > 0 and df > 0.0)
        if not (is_special and 0 <= count < d + cut and weight > 0.0):
            continue
        if has_errors:
            _read_errors(extras[i], columns, d, room.work[_ERRORS])
        nodes = _NODES if cut > 0 and df > 0.0 else 1
        flat = flat + log_rest if form[HAS_BACKGROUND] and not label >= 0.0 else -np.inf
        for j in range(k):
            first = j * nodes
            if label >= 0.0 and label != j:
                for slot in range(first, first + nodes):
                    terms[slot] = -np.inf
                continue
            height = log_unit + room.terms[_HEIGHT, j] - (d - count) * LOG_ROOT_TAU
            if has_errors:
                height = _blur(j, d, room) + log_unit + math.log(theta[j, HEAD, WEIGHT])
                height -= (d - count) * LOG_ROOT_TAU
            volume, square = _given_exact(theta[j, MEAN], room.precisions[j], first, count, room)
            terms[first] = height + volume - 0.5 * square
            room.terms[_NEARNESS, first] = 1.0
            if df > 0.0:
                _by_width(height + volume, square, df, d - count, count, first, nodes, room)
        top, likeliest = flat, 0
        for slot in range(k * nodes):
            likeliest = slot if terms[slot] > terms[likeliest] else likeliest
        for turn in range(k * nodes):  # a cut only lowers a term, so a hopeless one needs none
            slot = (likeliest + turn) % (k * nodes)
            if cut > 0 and (terms[slot] > top - _HOPELESS or logs.size):
                terms[slot] += _cut(theta[slot // nodes, MEAN], slot, count, room)
            top = max(top, terms[slot])
        density = math.exp(flat - top)
        for slot in range(k * nodes):
            density += math.exp(terms[slot] - top)
        top += math.log(density)
        stats[0, HEAD, LOGLIK] += weight * top
        stats[0, HEAD, BACKGROUND_COUNT] += weight * math.exp(flat - top)
        for j in range(k):
            whole = 0.0
            for slot in range(j * nodes, (j + 1) * nodes):
                share = weight * math.exp(terms[slot] - top)
                whole += share
                if share > 1e-12 * weight:
                    stats[0, HEAD, DF_SLOPE] += share * room.terms[_SLOPE, slot]
                    if has_errors:
                        _deconvolve(j, d, count, room)
                    at = room.open[1] if has_errors else room.open[0, :count]
                    _add(share, slot, at, is_full, room, stats[j])
            if responsibilities.size:
                responsibilities[j, i] = whole
            if logs.size:
                logs[j, i] = top + math.log(whole / weight)
        if logs.size:
            logs[k, i] = flat


@helper
def _prepare(theta: Floats, d: int, is_full: bool, room: Room) -> float:
    """Fill each component's matrices and height. Returns the log of the background's weight."""
    rest = 1.0
    for j in range(theta.shape[0]):
        rest -= theta[j, HEAD, WEIGHT]
        precision = room.precisions[j]
        room.terms[_HEIGHT, j] = math.log(theta[j, HEAD, WEIGHT])
        if is_full:
            find_precision(theta[j], d, precision)
        for a in range(d):
            room.terms[_HEIGHT, j] += math.log(theta[j, MATRIX + a * is_full, a])
            for b in range(d):
                if not is_full:
                    precision[a, b] = (a == b) * theta[j, MATRIX, a] ** 2
                room.covariances[j, a, b] = precision[a, b]
        invert(room.covariances[j], d)
    return math.log(max(rest, 1e-300))


@helper
def _read(cells: Floats, columns: Floats, room: Room) -> tuple[int, int, float, float]:
    """List a row's open cells. Returns their count, or -1 beyond the fence, and how many are cut.

    Also returns what turns the chances into densities, and the background's log-density.
    """
    count, cut, log_unit, log_flat = 0, 0, 0.0, 0.0
    for a in range(cells.size):
        x, per_unit, growth = cells[a], columns[PER_UNIT, a], columns[GROWTH, a]
        if x < columns[LOW, a] or x > columns[HIGH, a]:
            return -1, 0, 0.0, 0.0
        place = room.row[_PLACE, a] = (x - columns[CENTRE, a]) * per_unit
        is_floored, is_capped = x <= columns[CENSOR, a], x >= columns[CAP, a]
        log_flat -= columns[LOG_WIDTH, a] if x == x else 0.0
        below = above = 0.5 * columns[COARSE, a]
        if growth > 0.0 and x == x:
            half = min(max(below * math.exp(-growth * x), 1e-8), 0.5)
            below, above = (
                -math.log1p(-half) * per_unit / growth,
                math.log1p(half) * per_unit / growth,
            )
        if x != x or is_floored or is_capped or above > 0.0:
            room.row[_LOWER, count] = (
                -_FAR if x != x or is_floored else place - below * (not is_capped)
            )
            room.row[_UPPER, count] = (
                _FAR if x != x or is_capped else place + above * (not is_floored)
            )
            room.open[0, count], count = a, count + 1
            if x == x:
                cut += 1
                log_unit -= math.log(per_unit if is_floored or is_capped else below + above)
    return count, cut, log_unit, log_flat


@helper
def _read_errors(extras: Floats, columns: Floats, d: int, errors: Floats) -> None:
    """Their covariance in working units, from a variance for each cell or from a whole matrix."""
    is_matrix = extras.size > FIRST_ERROR + d
    for a in range(d):
        for b in range(d):
            entry = (
                extras[FIRST_ERROR + a * d + b] if is_matrix else (a == b) * extras[FIRST_ERROR + a]
            )
            errors[a, b] = entry * columns[PER_UNIT, a] * columns[PER_UNIT, b]


@helper
def _blur(j: int, d: int, room: Room) -> float:
    """Give component j the precision of a row with these errors. Returns log det W."""
    for a in range(d):
        for b in range(d):
            room.precisions[j, a, b] = room.covariances[j, a, b] + room.work[_ERRORS, a, b]
    return -0.5 * invert(room.precisions[j], d)


@helper
def _given_exact(
    mean: Floats, precision: Floats, slot: int, count: int, room: Room
) -> tuple[float, float]:
    """Fill a slot. Returns the log volume of the open cells, and the others' squared distance."""
    spread, offsets, row, at = room.spreads[slot], room.offsets[slot], room.row, room.open[0]
    d = at.size
    for a in range(d):
        offsets[a] = row[_PLACE, a] - mean[a]
    for p in range(count):
        offsets[at[p]] = 0.0
        for q in range(0, count, NARROW):
            store(spread, (p, q), narrow_of(0.0))
        for q in range(count):
            spread[p, q] = precision[at[p], at[q]]
    squares = narrow_of(0.0)
    for a in range(0, d, NARROW):
        pulls = narrow_of(0.0)
        for b in range(d):
            pulls += narrow(precision, (b, a)) * item(offsets, (b,))
        store(row, (_PULL, a), pulls)
        squares += pulls * narrow(offsets, (a,))
    square = total(squares)
    volume = -0.5 * invert(spread, count)
    for p in range(count):
        for q in range(count):
            offsets[at[p]] -= spread[p, q] * row[_PULL, at[q]]
        square += offsets[at[p]] * row[_PULL, at[p]]
    return volume, max(square, 0.0)


@helper
def _by_width(
    height: float,
    square: float,
    df: float,
    exact: int,
    count: int,
    first: int,
    nodes: int,
    room: Room,
) -> None:
    """Spread a t over its slots. Given the exact cells, the cube root of u is near normal."""
    shape, spread = 0.5 * (df + exact), math.log1p(square / df)
    term = height + peak_excess(df, exact) - shape * spread
    factors, mean, mean_log = room.terms[_NEARNESS, first : first + nodes], 0.0, 0.0
    for m in range(nodes):
        share = _SHARES[m] if nodes > 1 else 1.0
        factors[m] = (
            max(1.0 - 1.0 / (9.0 * shape) + _PLACES[m] / (3.0 * math.sqrt(shape)), 0.1) ** 3
        )
        mean, mean_log = mean + share * factors[m], mean_log + share * math.log(factors[m])
        room.terms[_TERM, first + m] = term + math.log(share)
    offset = slope_offset(df, exact) - spread - mean_log
    for m in range(nodes - 1, -1, -1):  # the first slot is read until last
        u = factors[m] / mean * (df + exact) / (df + square)
        room.terms[_SLOPE, first + m], factors[m] = offset + math.log(factors[m]) - u, u
        for a in range(exact + count):
            room.offsets[first + m, a] = room.offsets[first, a]
        for p in range(count):
            for q in range(count):
                room.spreads[first + m, p, q] = room.spreads[first, p, q] / u


@helper
def _cut(mean: Floats, slot: int, count: int, room: Room) -> float:
    """Confine a slot's Gaussian to the row's intervals, and return the log of their chance."""
    spread, offsets, row, at = room.spreads[slot], room.offsets[slot], room.row, room.open[0]
    log_chance = 0.0
    for p in range(count):
        if row[_UPPER, p] - row[_LOWER, p] > 1.5 * _FAR:
            continue
        sigma, centre = math.sqrt(spread[p, p]), mean[at[p]] + offsets[at[p]]
        low, high = (row[_LOWER, p] - centre) / sigma, (row[_UPPER, p] - centre) / sigma
        sign = 1.0 if low + high >= 0.0 else -1.0
        near, far = min(sign * low, sign * high), max(sign * low, sign * high)
        log_mass, at_near, at_far = upper_bin(near, far)
        shift = at_near - at_far
        loss = min(max(shift * shift - near * at_near + far * at_far, 0.0), 1.0 - 1e-12)
        log_chance += log_mass
        for q in range(count):
            row[_PULL, q] = spread[p, q] / sigma
        for q in range(count):
            offsets[at[q]] += sign * shift * row[_PULL, q]
            for r in range(0, count, NARROW):
                lost = narrow(row, (_PULL, r)) * (loss * row[_PULL, q])
                store(spread, (q, r), narrow(spread, (q, r)) - lost)
    return log_chance


@helper
def _deconvolve(j: int, d: int, count: int, room: Room) -> None:
    """From the measured row's offsets and spread to the true row's, in all its cells."""
    gain, lost, mapped = room.work[_GAIN], room.work[_LOST], room.work[_MAPPED]
    offsets, spread, at = room.offsets[j], room.spreads[j], room.open[0]
    multiply(room.covariances[j], room.precisions[j], d, gain)
    multiply(gain, room.work[_ERRORS], d, lost)
    for a in range(d):
        room.row[_PULL, a] = 0.0
        for b in range(d):
            room.row[_PULL, a] += gain[a, b] * offsets[b]
        for p in range(count):
            mapped[a, p] = 0.0
            for q in range(count):
                mapped[a, p] += gain[a, at[q]] * spread[p, q]
    for a in range(d):
        offsets[a] = room.row[_PULL, a]
        for b in range(a + 1):
            spread[a, b] = lost[a, b]
            for p in range(count):
                spread[a, b] += mapped[a, p] * gain[b, at[p]]


@helper
def _add(share: float, slot: int, at: Ints, is_full: bool, room: Room, page: Floats) -> None:
    offsets, pull = room.offsets[slot], share * room.terms[_NEARNESS, slot]
    page[HEAD, WEIGHT] += share
    page[HEAD, SURPLUS] += pull - share
    for a in range(room.open.shape[1]):
        weighted = pull * offsets[a]
        page[MEAN, a] += weighted
        if not is_full:
            page[MATRIX, a] += weighted * offsets[a]
        for b in range(0, (a + 1) * is_full, NARROW):  # nothing reads above the diagonal
            store(
                page,
                (MATRIX + a, b),
                narrow(page, (MATRIX + a, b)) + narrow(offsets, (b,)) * weighted,
            )
    for p in range(at.size):
        for q in range(0 if is_full else p, p + 1):
            page[MATRIX + at[p] * is_full, at[q]] += pull * room.spreads[slot, p, q]
