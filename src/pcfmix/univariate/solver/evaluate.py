"""The log-likelihood with its exact gradient and Hessian, in one sweep over the observations.

Derivatives are taken in log-weight, mean / sigma and log-sigma, in that order for each
component, and then in the background's three terms. They are those of a function whose maximum
has weights that sum to one, so that the weights need no constraint.
"""

import math
from typing import NamedTuple

from pcfmix._compiled.jit import helper, summing_helper
from pcfmix._compiled.simd import exp, log
from pcfmix._util.arrays import Floats
from pcfmix.model.rules import LOG_SIGMA, LOG_WEIGHT
from pcfmix.univariate.solver import blocks
from pcfmix.univariate.solver.blocks import BLOCK, FEW, LARGEST, NOTES, SHARE, Block
from pcfmix.univariate.solver.observations import COUNT, LOWER, UPPER, VARIANCE, Observations
from pcfmix.univariate.solver.scoring import TERM

LEAST_SEEN = 0.02  # a component with less in the window pays the window's penalty; chosen by hand
HERMITE_SUMS, GRADIENT = -2, -1  # the rows of `derivatives` after the Hessian's
_VALUES, _CENSORED, _WINDOW = range(3)  # the parts of the observations
_LOG_DENSITY, _SUM, _ROOT_WEIGHT = LARGEST, 1, 2  # rows of the mixture's page of the scratch


class Value(NamedTuple):
    loglik: float  # less the window's penalty
    window_penalty: float
    population: float  # the peaks' count, in the window or not


@helper
def evaluate(data: Observations, theta: Floats, scratch: Floats, derivatives: Floats) -> Value:
    """The log-likelihood of `theta`, whose weights sum to one. A background is its last row.

    Unless `derivatives` is empty, its first rows get the lower triangle of minus the Hessian.
    Row GRADIENT gets the gradient, and row HERMITE_SUMS each component's sums of 1, He₃(z) and
    He₄(z), weighted by its responsibilities.
    """
    rows, ends = theta.shape[0], data.ends
    k = rows - 1 if data.support.size else rows
    if derivatives.size:
        for row in range(3 * rows):
            derivatives[row, : row + 3] = 0.0
        derivatives[GRADIENT, :] = 0.0
        derivatives[HERMITE_SUMS, :] = 0.0
    censored = 0
    while censored < ends.shape[1] and ends[COUNT, censored] > 0.0:
        censored += 1
    loglik = by_window = penalty = 0.0
    lower, upper = data.lower if data.lower.size else data.values, data.upper
    weights, variances = data.weights, data.variances
    length = blocks.prepare_blocks(theta, k, weights.size, scratch)
    for part in (_VALUES, _CENSORED, _WINDOW):
        if part != _VALUES:
            if not ends.size:
                break
            cut = slice(0, censored) if part == _CENSORED else slice(censored, ends.shape[1])
            lower, upper, length = ends[LOWER][cut], ends[UPPER][cut], BLOCK
            weights, variances = ends[COUNT][cut], ends[VARIANCE][cut]
        sign, is_sparse = -1.0 if part == _WINDOW else 1.0, part == _VALUES and k > FEW
        for start in range(0, weights.size, length):
            span = slice(start, start + length)
            block = Block(lower[span], upper[span], variances[span])
            size = blocks.score_block(block, data.support, theta, is_sparse, scratch)
            if part == _WINDOW and start == 0:
                middle = weights[span].size // 2
                for j in range(k):
                    penalty += _penalise_unseen(data, scratch[j], middle, theta[j], j, derivatives)
            _exponentiate(scratch, rows, size)
            added = _sum_logs(weights[span], scratch[rows], size)
            loglik += sign * added
            if part == _WINDOW:
                by_window += added
            if derivatives.size:
                has_moments = upper.size > 0 or variances.size > 0
                _add_derivatives(scratch, k, rows, size, has_moments, sign, derivatives)
    if data.step > 0.0 and data.lower.size:
        exact = data.total
        for i in range(censored):
            exact -= ends[COUNT, i]
        loglik -= exact * math.log(data.step)
    if derivatives.size:
        for j in range(k):
            expected = data.total * math.exp(theta[j, LOG_WEIGHT])
            if censored == ends.shape[1]:  # subtract n·Σ weight
                derivatives[GRADIENT, 3 * j] -= expected
                derivatives[3 * j, 3 * j] += expected
            else:  # the weights' sum has cancelled, so subtract a square that is flat at one
                for other in range(j + 1):
                    derivatives[3 * j, 3 * other] += expected * math.exp(theta[other, LOG_WEIGHT])
    return Value(loglik - penalty, penalty, data.total * math.exp(-by_window / data.total))


@helper
def _penalise_unseen(
    data: Observations, scores: Floats, i: int, component: Floats, j: int, out: Floats
) -> float:
    """Charge for a component that is nearly all outside the window, whose scores are given.

    A Gaussian far outside looks exponential inside, and would run off with all the weight.
    """
    slack = max(math.log(LEAST_SEEN) + component[LOG_WEIGHT] - scores[TERM, i], 0.0)
    # Nor may it grow flat, where its place and width would trade off without end.
    widest = 2.0 * (data.values[-1] - data.values[0] + data.least_sigma)
    excess = max(component[LOG_SIGMA] - math.log(widest), 0.0)
    if out.size and excess > 0.0:
        out[GRADIENT, 3 * j + LOG_SIGMA] -= excess
        out[3 * j + LOG_SIGMA, 3 * j + LOG_SIGMA] += 1.0
    if out.size and slack > 0.0:
        z1, z2, z3, z4 = scores[1, i], scores[2, i], scores[3, i], scores[4, i]
        at, wider = 3 * j + 1, z2 - 1.0
        out[GRADIENT, at] += slack * z1
        out[GRADIENT, at + 1] += slack * wider
        out[at, at] += z1 * z1 - slack * (wider - z1 * z1)
        out[at + 1, at] += z1 * wider - slack * (z3 - 3.0 * z1 - z1 * wider)
        out[at + 1, at + 1] += wider * wider - slack * (z4 - 4.0 * z2 + 1.0 - wider * wider)
    return 0.5 * (slack * slack + excess * excess)


@helper
def _exponentiate(scratch: Floats, k: int, size: int) -> None:
    """Turn each component's TERM into exp(term - largest term), and sum them for the mixture."""
    mixture = scratch[k]
    for i in range(size):
        mixture[_SUM, i] = 0.0
    for j in range(k):
        terms = scratch[j, TERM]
        if scratch[NOTES, SHARE, j]:
            for i in range(size):
                terms[i] = exp(terms[i] - mixture[LARGEST, i])
                mixture[_SUM, i] += terms[i]
    for i in range(size):
        mixture[_LOG_DENSITY, i] += log(mixture[_SUM, i])


@summing_helper
def _sum_logs(weights: Floats, mixture: Floats, size: int) -> float:
    """Return Σ w·log f, for w without its sign. Leave √w in its row, and √w / sum in the sum's."""
    mixture[_ROOT_WEIGHT, weights.size : size] = 0.0
    for i in range(weights.size):
        mixture[_ROOT_WEIGHT, i] = abs(weights[i])
    loglik = 0.0
    for i in range(size):
        loglik += mixture[_ROOT_WEIGHT, i] * mixture[_LOG_DENSITY, i]
        mixture[_ROOT_WEIGHT, i] = math.sqrt(mixture[_ROOT_WEIGHT, i])
        mixture[_SUM, i] = mixture[_ROOT_WEIGHT, i] / mixture[_SUM, i]
    return loglik


@summing_helper
def _add_derivatives(
    scratch: Floats, k: int, rows: int, size: int, has_moments: bool, sign: float, out: Floats
) -> None:
    """Add a block's share: minus the Hessian is Σ w·(score ⊗ score - f″/f)."""
    mixture, shares = scratch[rows], scratch[NOTES, SHARE]
    for j in range(rows):
        if not shares[j]:
            continue
        own, is_read = scratch[j], has_moments or j == k
        # s_p = Σ w·responsibility·zᵖ. Rows 0 to 2 become the scores, times √w.
        s0 = s1 = s2 = s3 = s4 = 0.0
        for i in range(size):
            root = sign * mixture[_ROOT_WEIGHT, i]
            r0 = own[TERM, i] * mixture[_SUM, i]
            z = own[1, i] if r0 > 0.0 else 0.0
            r1 = r0 * z
            r2 = r0 * own[2, i] if is_read else r1 * z
            r3 = r0 * own[3, i] if is_read else r2 * z
            r4 = r0 * own[4, i] if is_read else r3 * z
            s0 += root * r0
            s1 += root * r1
            s2 += root * r2
            s3 += root * r3
            s4 += root * r4
            own[0, i], own[1, i], own[2, i] = r0, r1, r2 - r0
        shares[j] = abs(s0)
        at = 3 * j
        if sign > 0.0:
            out[HERMITE_SUMS, at] += s0
        out[HERMITE_SUMS, at + 1] += s3 - 3.0 * s1
        out[HERMITE_SUMS, at + 2] += s4 - 6.0 * s2 + 3.0 * s0
        out[GRADIENT, at] += s0
        out[GRADIENT, at + 1] += s1
        out[GRADIENT, at + 2] += s2 - s0
        out[at, at] -= s0
        out[at + 1, at] -= s1
        out[at + 2, at] -= s2 - s0
        # A Gaussian's log-density is curved in its parameters, and the background's is not.
        out[at + 1, at + 1] -= s2 - (s0 if j < k else 0.0)
        out[at + 2, at + 1] -= s3 - (3.0 if j < k else 1.0) * s1
        out[at + 2, at + 2] -= s4 - (4.0 if j < k else 2.0) * s2 + s0
        for other in range(j + 1):
            if min(shares[j], shares[other]) > 1e-30:
                _add_products(own, scratch[other], size, sign, out, at, 3 * other)


@summing_helper
def _add_products(
    a: Floats, b: Floats, size: int, sign: float, out: Floats, row: int, column: int
) -> None:
    """Add the nine dot products of two components' scores, reading each score once."""
    p00 = p01 = p02 = p10 = p11 = p12 = p20 = p21 = p22 = 0.0
    for i in range(size):
        p00 += a[0, i] * b[0, i]
        p01 += a[0, i] * b[1, i]
        p02 += a[0, i] * b[2, i]
        p10 += a[1, i] * b[0, i]
        p11 += a[1, i] * b[1, i]
        p12 += a[1, i] * b[2, i]
        p20 += a[2, i] * b[0, i]
        p21 += a[2, i] * b[1, i]
        p22 += a[2, i] * b[2, i]
    for offset, products in enumerate(((p00, p01, p02), (p10, p11, p12), (p20, p21, p22))):
        for across in range(3):
            out[row + offset, column + across] += sign * products[across]
