"""A first look at several families, from one Gaussian fit: a climb or two for each size."""

import math
from typing import NamedTuple

import numpy as np

from pcfmix._compiled.jit import either, kernel, plain_int
from pcfmix._compiled.linear import copy_rows
from pcfmix._compiled.simd import exp
from pcfmix._util.arrays import Floats, Ints
from pcfmix.univariate.solver.families import densities
from pcfmix.univariate.solver.families.climb import Room, climb
from pcfmix.univariate.solver.families.densities import (
    CENTRE,
    IS_LOG,
    KIND,
    LOG_SCALE,
    LOG_WEIGHT,
    SKEW,
    TAIL,
)
from pcfmix.univariate.solver.families.evaluate import Cells
from pcfmix.univariate.solver.moves import merge_down
from pcfmix.univariate.solver.newton import Effort
from pcfmix.univariate.solver.restrictions import NONE_PINNED

MERIT, LOGLIK, MODEL, SIZE = range(4)  # the columns of `Looks.best`
# These are chosen by hand.
_FIRST_TAILS = (0.0, math.log(6.0), math.log(0.35), 0.0, -1.0, 0.0)  # by KIND
_TOLERANCE, _EVALUATIONS = 0.05, plain_int(25)
_LOOK_AHEAD = 2  # sizes past a family's best
_MARGIN = 3.0  # nats short of the best, at which a climb is still finished


class Looks(NamedTuple):
    """For f families and up to k components. Each has a model, and then one of a shared sigma."""

    kinds: Ints  # (f, 2): KIND and IS_LOG
    ties: Ints  # (f, 2, FIELDS)
    counts: Floats  # (f, 2, k + 1): the parameters at each size, or inf if it is not to be tried
    handicaps: Floats  # (f,): added to BIC, or inf if the family is not to be tried
    best: Floats  # (f, 4): what was found
    thetas: Floats  # (f + 1, k + 1, WIDTH): and where; the last is a draft
    starts: Floats  # (2, k + 1, k, 3): Gaussians of each size, on each scale
    background: Floats  # (1, WIDTH): a start


@either
def put_like(gaussian: Floats, kind: int, is_log: int, out: Floats) -> None:
    """A component of this kind that resembles a row of log-weight, mean and log-sigma."""
    centre, log_scale, tail = gaussian[CENTRE], gaussian[LOG_SCALE], _FIRST_TAILS[kind]
    if kind == densities.GAMMA:  # from the moments of the logarithm
        log_cv = min(log_scale, 0.5 * log_scale)
        centre += 0.5 * math.exp(2.0 * log_cv)
        log_scale = centre + log_cv
    elif kind != densities.GAUSSIAN:
        log_scale -= 1.4 if kind == densities.LOGISTIC else 0.15
    out[LOG_WEIGHT], out[CENTRE], out[LOG_SCALE] = gaussian[LOG_WEIGHT], centre, log_scale
    out[TAIL], out[SKEW] = tail, tail if kind == densities.LOGISTIC else 0.0
    out[KIND], out[IS_LOG] = kind, is_log


@kernel
def scan_compiled(
    cells: Cells, counts: Floats, hint: Floats, looks: Looks, room: Room, price: float, bar: float
) -> None:
    scan(cells, counts, hint, looks, room, price, bar)


@either
def scan(
    cells: Cells, counts: Floats, hint: Floats, looks: Looks, room: Room, price: float, bar: float
) -> None:
    """Fill `looks.best`. `counts` go with the cells' places, and `hint`
    has rows of weight, mean and sigma. What is clearly short of the merit `bar` is left rough.
    """
    most, extra = min(hint.shape[0], looks.counts.shape[2] - 1), int(cells.support.size > 0)
    _lay_starts(cells, counts, hint, looks.starts)
    found = np.inf
    for family in range(looks.kinds.shape[0]):
        best, kind, is_log = looks.best[family], looks.kinds[family, 0], looks.kinds[family, 1]
        best[MERIT], best[SIZE], handicap = np.inf, 1, looks.handicaps[family]
        for k in range(1, most + 1 if handicap < np.inf else 0):
            if k > best[SIZE] + _LOOK_AHEAD and best[MERIT] < bar:
                break
            if k == hint.shape[0] and kind == densities.GAUSSIAN and not is_log:
                break  # that is the hint itself
            unknowns, theta = looks.counts[family, :, k], looks.thetas[-1, : k + extra]
            if not 2.0 * unknowns[0] <= (cells.total if k > 1 else 1e9):
                continue
            for j in range(k):
                put_like(looks.starts[is_log, k, j], kind, is_log, theta[j])
            copy_rows(looks.background[:extra], theta[k:])
            least = 0.5 * (
                min(unknowns[0], unknowns[1]) * price + handicap - min(bar, found, best[MERIT])
            )
            for model in range(2 if unknowns[1] < unknowns[0] else 1):
                effort = Effort(_TOLERANCE, _EVALUATIONS, least - _MARGIN, True, NONE_PINNED)
                loglik = climb(cells, looks.ties[family, model], theta, room, effort)[0]
                merit = unknowns[model] * price + handicap - 2.0 * loglik
                if merit < best[MERIT]:
                    best[MERIT], best[LOGLIK], best[MODEL], best[SIZE] = merit, loglik, model, k
                    copy_rows(theta, looks.thetas[family])
                if not loglik > least:
                    break
        if kind != densities.GAUSSIAN or is_log:  # plain Gaussians only set a mark for others
            found = min(found, best[MERIT])


@kernel
def _lay_starts(cells: Cells, counts: Floats, hint: Floats, starts: Floats) -> None:
    """Gaussians with the moments, on each scale, of the values under the hint's; then fewer."""
    k = hint.shape[0]
    for is_log in range(2):
        sums, least = starts[is_log, k, :k], math.exp(cells.ranges[1, 0])
        sums[:] = 0.0
        terms, origins = starts[is_log, 0, :, 0], starts[is_log, 0, :, 1]
        for j in range(k):
            origins[j] = math.log(max(hint[j, 1] - cells.zero, least)) if is_log else hint[j, 1]
        for i in range(counts.size):
            x, blur, total = cells.places[i], cells.finest[i], 0.0
            for j in range(k):
                z = min(abs(x - hint[j, 1]) / hint[j, 2], 1e30)
                # A far value goes with the nearest component.
                terms[j] = hint[j, 0] / hint[j, 2] * (exp(-0.5 * z * z) + 1e-100 / (1.0 + z * z))
                total += terms[j]
            if is_log:
                x = max(x - cells.zero, least)
                x, blur = math.log(x), min(blur / x, 1.0)
            for j in range(k):
                share, offset = counts[i] * terms[j] / total, x - origins[j]
                sums[j, 0] += share
                sums[j, 1] += share * offset
                sums[j, 2] += share * (offset * offset + blur * blur)
        for j in range(k):
            count = sums[j, 0] + 1e-6
            mean, span = sums[j, 1] / count, cells.ranges[is_log, 1] - cells.ranges[is_log, 0]
            variance = max(sums[j, 2] / count - mean * mean, 1e-30 * span * span)
            sums[j, 0], sums[j, 1] = math.log(count / cells.total), origins[j] + mean
            sums[j, 2] = 0.5 * math.log(variance)
        for size in range(k - 1, 0, -1):
            copy_rows(starts[is_log, size + 1, : size + 1], starts[is_log, size])
            merge_down(starts[is_log, size, : size + 1], size)
