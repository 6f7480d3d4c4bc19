"""The EM pass over rows with cells that are known only to lie in an interval.

Given the exact cells, the others are Gaussian. Each interval in turn then cuts that Gaussian, which
is replaced by the one with the same mean and covariance (Mendell and Elston, 1974). That is exact
for one interval in a row, and for uncorrelated ones.
"""

import math
from typing import NamedTuple

import numpy as np

from pcfmix._compiled.jit import helper, kernel
from pcfmix._util.arrays import Floats, Ints
from pcfmix.model.covariances.structure import FULL
from pcfmix.multivariate.solver.gaps import find_precision
from pcfmix.multivariate.solver.layout import (
    BACKGROUND_COUNT,
    CAP,
    CENSOR,
    CENTRE,
    COARSE,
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
from pcfmix.multivariate.solver.sweep import LOG_ROOT_TAU
from pcfmix.univariate.solver.scoring import upper_bin

_PLACE, _LOWER, _UPPER, _PULL = range(4)  # the rows of `Room.row`
_FAR = 1e30  # stands for an infinite edge


class Room(NamedTuple):
    precisions: Floats  # (k, d, d)
    spreads: Floats  # (k, d, d): of a row's open cells, given all that is known of it
    offsets: Floats  # (k, d): its expected cells, from each mean
    terms: Floats  # (2, k + 1): its own, and each component's height
    row: Floats
    open: Ints


def new_room(k: int, d: int) -> Room:
    precisions, spreads = np.zeros((2, k, d, d))
    return Room(
        precisions,
        spreads,
        np.zeros((k, d)),
        np.zeros((2, k + 1)),
        np.zeros((4, d)),
        np.zeros(d, np.int64),
    )


def exact_rows_only(columns: Floats) -> Floats:
    """The facts about the columns, with a fence that makes the other kernels skip these rows."""
    columns = columns.copy()
    columns[LOW] = np.maximum(columns[LOW], np.nextafter(columns[CENSOR], np.inf))
    columns[HIGH] = np.minimum(columns[HIGH], np.nextafter(columns[CAP], -np.inf))
    columns[LOW, columns[COARSE] > 0] = np.inf
    return columns


@kernel
def sweep_intervals(
    values: Floats,
    weights: Floats,
    theta: Floats,
    form: Ints,
    columns: Floats,
    room: Room,
    stats: Floats,
    responsibilities: Floats,
    logs: Floats,
) -> None:
    """Add those rows to `stats`. Unless it is empty, `logs` (k + 1, rows) gets their terms."""
    d, k, is_full, terms = form[D], theta.shape[0], form[SHAPE] == FULL, room.terms[0]
    rest = 1.0
    for j in range(k):
        rest -= theta[j, HEAD, WEIGHT]
        room.terms[1, j] = math.log(theta[j, HEAD, WEIGHT])
        if is_full:
            find_precision(theta[j], d, room.precisions[j])
        for a in range(d):
            room.terms[1, j] += math.log(theta[j, MATRIX + a * is_full, a])
            if not is_full:
                room.precisions[j, a, a] = theta[j, MATRIX, a] ** 2
    for i in range(values.shape[0]):
        weight = weights[i] if weights.size else 1.0
        count, log_unit, log_flat = _read(values[i], columns, room)
        if count < 0 or not weight > 0.0:
            continue
        terms[k] = math.log(max(rest, 1e-300)) + log_flat if form[HAS_BACKGROUND] else -np.inf
        top, total = terms[k], 0.0
        for j in range(k):
            terms[j] = room.terms[1, j] + log_unit + _expect(theta[j, MEAN], j, d, count, room)
            top = max(top, terms[j])
        for j in range(k + 1):
            if logs.size:
                logs[j, i] = terms[j]
            terms[j] = math.exp(terms[j] - top)
            total += terms[j]
        stats[0, HEAD, LOGLIK] += weight * (top + math.log(total))
        stats[0, HEAD, BACKGROUND_COUNT] += weight * terms[k] / total
        for j in range(k):
            share = weight * terms[j] / total
            if responsibilities.size:
                responsibilities[j, i] = share
            if share > 1e-14 * weight:
                _add(share, j, d, count, is_full, room, stats[j])


@helper
def _read(cells: Floats, columns: Floats, room: Room) -> tuple[int, float, float]:
    """List a row's open cells, with their intervals. Their count is -1 if it is not for this pass.

    Also returns what turns the chances into densities, and the background's log-density.
    """
    count, has_interval, log_unit, log_flat = 0, False, 0.0, 0.0
    for a in range(cells.size):
        x, half, per_unit = cells[a], 0.5 * columns[COARSE, a], columns[PER_UNIT, a]
        if x < columns[LOW, a] or x > columns[HIGH, a]:
            return -1, 0.0, 0.0
        place = room.row[_PLACE, a] = (x - columns[CENTRE, a]) * per_unit
        is_floored, is_capped = x <= columns[CENSOR, a], x >= columns[CAP, a]
        log_flat -= columns[LOG_WIDTH, a] if x == x else 0.0
        if x != x or is_floored or is_capped or half > 0.0:
            room.row[_LOWER, count] = (
                -_FAR if x != x or is_floored else place - half * (not is_capped)
            )
            room.row[_UPPER, count] = (
                _FAR if x != x or is_capped else place + half * (not is_floored)
            )
            room.open[count], count, has_interval = a, count + 1, has_interval or x == x
            if x == x:
                log_unit -= math.log(per_unit if is_floored or is_capped else 2.0 * half)
    return count if has_interval else -1, log_unit, log_flat


@helper
def _expect(mean: Floats, j: int, d: int, count: int, room: Room) -> float:
    """Fill component j's offsets and spreads, and return the log of its chance of the row."""
    precision, spread, offsets, row, at = (
        room.precisions[j],
        room.spreads[j],
        room.offsets[j],
        room.row,
        room.open,
    )
    for a in range(d):
        offsets[a] = row[_PLACE, a] - mean[a]
    for p in range(count):
        offsets[at[p]] = 0.0
    square, log_chance = 0.0, -(d - count) * LOG_ROOT_TAU
    for a in range(d):
        pull = 0.0
        for b in range(d):
            pull += precision[max(a, b), min(a, b)] * offsets[b]
        row[_PULL, a], square = pull, square + pull * offsets[a]
    for p in range(count):
        for q in range(count):
            spread[p, q] = precision[max(at[p], at[q]), min(at[p], at[q])]
    for p in range(count):  # Gauss–Jordan, in place
        pivot = 1.0 / spread[p, p]
        log_chance, spread[p, p] = log_chance + 0.5 * math.log(pivot), 1.0
        for q in range(count):
            spread[p, q] *= pivot
        for r in range(count):
            if r != p:
                factor, spread[r, p] = spread[r, p], 0.0
                for q in range(count):
                    spread[r, q] -= factor * spread[p, q]
    for p in range(count):
        for q in range(count):
            offsets[at[p]] -= spread[p, q] * row[_PULL, at[q]]
        square += offsets[at[p]] * row[_PULL, at[p]]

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
            row[_PULL, q] = spread[q, p] / sigma
        for q in range(count):
            offsets[at[q]] += sign * shift * row[_PULL, q]
            for r in range(count):
                spread[q, r] -= loss * row[_PULL, q] * row[_PULL, r]
    return log_chance - 0.5 * square


@helper
def _add(share: float, j: int, d: int, count: int, is_full: bool, room: Room, page: Floats) -> None:
    offsets, at = room.offsets[j], room.open
    page[HEAD, WEIGHT] += share
    for a in range(d):
        page[MEAN, a] += share * offsets[a]
        for b in range(0 if is_full else a, a + 1):
            page[MATRIX + a * is_full, b] += share * offsets[a] * offsets[b]
    for p in range(count):
        for q in range(0 if is_full else p, p + 1):
            page[MATRIX + at[p] * is_full, at[q]] += share * room.spreads[j, p, q]
