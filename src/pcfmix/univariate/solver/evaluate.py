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
from pcfmix.univariate.solver.blocks import BLOCK, FEW, LARGEST, SHARE, prepare_blocks, score_block
from pcfmix.univariate.solver.observations import Observations

LEAST_SEEN = 0.02  # of a component; with less of it in the window, the window's penalty applies


class Value(NamedTuple):
    loglik: float  # less the window's penalty
    window_penalty: float
    population: float  # the peaks' count, in the window or not


@helper
def evaluate(data: Observations, theta: Floats, scratch: Floats, derivatives: Floats) -> Value:
    """The log-likelihood of `theta`, whose weights sum to one. A background is its last row.

    Unless `derivatives` is empty, its first rows get the lower triangle of minus the
    Hessian, its last row the gradient, and the row before that each component's sums of
    1, He₃(z) and He₄(z) over its share of the data.
    """
    rows, ends = theta.shape[0], data.ends
    k = rows - (data.support.size > 0)
    if derivatives.size:
        for row in range(3 * rows):
            derivatives[row, : row + 3] = 0.0
        derivatives[-1, :] = 0.0
        derivatives[-2, :] = 0.0
    censored = 0
    while censored < ends.shape[1] and ends[2, censored] > 0.0:
        censored += 1
    loglik = by_window = window_penalty = 0.0
    lower, upper = data.lower if data.lower.size else data.values, data.upper
    weights, variances = data.weights, data.variances
    length = prepare_blocks(theta, k, weights.size, scratch)
    for part in range(3 if ends.size else 1):
        if part > 0:
            length = BLOCK
            cut = slice(0, censored) if part == 1 else slice(censored, ends.shape[1])
            lower, upper, weights, variances = (
                ends[0][cut],
                ends[1][cut],
                ends[2][cut],
                ends[3][cut],
            )
        for start in range(0, weights.size, length):
            block, is_sparse = slice(start, start + length), part == 0 and k > FEW
            size = score_block(
                lower[block],
                upper[block],
                variances[block],
                data.support,
                theta,
                is_sparse,
                scratch,
            )
            for j in range(k if part == 2 and start == 0 else 0):
                middle = weights[block].size // 2
                window_penalty += _penalise_unseen(
                    data, scratch[j], middle, theta[j], j, derivatives
                )
            _exponentiate(scratch, rows, size)
            added = _sum_logs(weights[block], scratch[rows], size)
            loglik += -added if part == 2 else added
            by_window += added if part == 2 else 0.0
            if derivatives.size:
                has_moments = upper.size > 0 or variances.size > 0
                sign = -1.0 if part == 2 else 1.0
                _add_derivatives(scratch, k, rows, size, has_moments, sign, derivatives)
    if data.step > 0.0 and data.lower.size:
        exact = data.total
        for i in range(censored):
            exact -= ends[2, i]
        loglik -= exact * math.log(data.step)
    for j in range(k if derivatives.size else 0):
        expected = data.total * math.exp(theta[j, LOG_WEIGHT])
        if censored == ends.shape[1]:  # subtract n·Σ weight
            derivatives[-1, 3 * j] -= expected
            derivatives[3 * j, 3 * j] += expected
        else:  # the weights' sum has cancelled, so subtract a square that is flat at one
            for other in range(j + 1):
                derivatives[3 * j, 3 * other] += expected * math.exp(theta[other, LOG_WEIGHT])
    return Value(
        loglik - window_penalty, window_penalty, data.total * math.exp(-by_window / data.total)
    )


@helper
def _penalise_unseen(
    data: Observations, scores: Floats, i: int, component: Floats, j: int, out: Floats
) -> float:
    """Charge for a component that is nearly all outside the window, whose scores are given.

    A Gaussian far outside looks exponential inside, and would run off with all the weight.
    """
    slack = max(math.log(LEAST_SEEN) + component[LOG_WEIGHT] - scores[0, i], 0.0)
    # Nor may it grow flat, where its place and width would trade off without end.
    widest = 2.0 * (data.values[-1] - data.values[0] + data.least_sigma)
    excess = max(component[LOG_SIGMA] - math.log(widest), 0.0)
    if out.size and excess > 0.0:
        out[-1, 3 * j + LOG_SIGMA] -= excess
        out[3 * j + LOG_SIGMA, 3 * j + LOG_SIGMA] += 1.0
    if out.size and slack > 0.0:
        z1, z2, z3, z4 = scores[1, i], scores[2, i], scores[3, i], scores[4, i]
        at, wider = 3 * j + 1, z2 - 1.0
        out[-1, at] += slack * z1
        out[-1, at + 1] += slack * wider
        out[at, at] += z1 * z1 - slack * (wider - z1 * z1)
        out[at + 1, at] += z1 * wider - slack * (z3 - 3.0 * z1 - z1 * wider)
        out[at + 1, at + 1] += wider * wider - slack * (z4 - 4.0 * z2 + 1.0 - wider * wider)
    return 0.5 * (slack * slack + excess * excess)


@helper
def _exponentiate(scratch: Floats, k: int, size: int) -> None:
    """Turn each component's row 0 into exp(term - largest term).

    The mixture's row 0 gets the log of its density, and its row 1 the sum.
    """
    mixture = scratch[k]
    for i in range(size):
        mixture[1, i] = 0.0
    for j in range(k):
        terms = scratch[j, 0]
        for i in range(size if scratch[-1, SHARE, j] else 0):
            terms[i] = exp(terms[i] - mixture[LARGEST, i])
            mixture[1, i] += terms[i]
    for i in range(size):
        mixture[0, i] += log(mixture[1, i])


@summing_helper
def _sum_logs(weights: Floats, mixture: Floats, size: int) -> float:
    """Return Σ w·log f, for w without its sign. Leave √w / sum in row 1 and √w in row 2."""
    mixture[2, weights.size : size] = 0.0
    for i in range(weights.size):
        mixture[2, i] = abs(weights[i])
    loglik = 0.0
    for i in range(size):
        loglik += mixture[2, i] * mixture[0, i]
        mixture[2, i] = math.sqrt(mixture[2, i])
        mixture[1, i] = mixture[2, i] / mixture[1, i]
    return loglik


@summing_helper
def _add_derivatives(
    scratch: Floats, k: int, rows: int, size: int, has_moments: bool, sign: float, out: Floats
) -> None:
    """Add a block's share: minus the Hessian is Σ w·(score ⊗ score - f″/f)."""
    mixture, shares = scratch[rows], scratch[-1, SHARE]
    for j in range(rows):
        if not shares[j]:
            continue
        own, is_read = scratch[j], has_moments or j == k
        # s_p = Σ w·posterior·zᵖ. Rows 0 to 2 become the scores, times √w.
        s0 = s1 = s2 = s3 = s4 = 0.0
        for i in range(size):
            root = sign * mixture[2, i]
            r0 = own[0, i] * mixture[1, i]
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
            out[-2, at] += s0
        out[-2, at + 1] += s3 - 3.0 * s1
        out[-2, at + 2] += s4 - 6.0 * s2 + 3.0 * s0
        out[-1, at] += s0
        out[-1, at + 1] += s1
        out[-1, at + 2] += s2 - s0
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
