"""The log-likelihood with its exact gradient and Hessian, in one sweep over the observations.

Derivatives are taken in log-weight, mean / sigma and log-sigma, in that order for each
component. They are those of Σ w·log f - n·Σ weight, whose maximum has weights that sum to
one, so that the weights need no constraint.
"""

import math

import numpy as np

from pcfmix.base.arrays import Floats
from pcfmix.base.jit import helper, summing_helper
from pcfmix.base.simd import exp, log
from pcfmix.data.model import LOG_WEIGHT
from pcfmix.data.observations import Observations
from pcfmix.estimators.likelihood.scoring import raise_bars, score_bins, score_points

BLOCK = 256
_LANES = 16  # blocks are padded to a multiple of this, which spares the loops their scalar ends


def new_scratch(k: int) -> Floats:
    """Five rows of a block for each component, and five for the mixture."""
    return np.zeros((k + 1, 5, BLOCK))


@helper
def evaluate(data: Observations, theta: Floats, scratch: Floats, derivatives: Floats) -> float:
    """Return the log-likelihood of `theta`, whose weights sum to one.

    Unless `derivatives` is empty, its first 3k rows get the lower triangle of minus the
    Hessian, its last row the gradient, and the row before that each component's sums of
    1, He₃(z) and He₄(z) over its share of the data.
    """
    k = theta.shape[0]
    binned = data.lower.size > 0
    if derivatives.size:
        for row in range(3 * k):
            derivatives[row, : row + 3] = 0.0
        derivatives[-1, :] = 0.0
        derivatives[-2, :] = 0.0
    loglik = total = 0.0
    for start in range(0, data.values.size, BLOCK):
        stop = start + BLOCK
        weights = data.weights[start:stop]
        size = (weights.size + _LANES - 1) // _LANES * _LANES
        lower, upper, bars = data.lower[start:stop], data.upper[start:stop], scratch[k, 4]
        if binned:
            bars[:] = -np.inf
            for j in range(k):
                raise_bars(lower, upper, theta[j], bars)
        for j in range(k):
            if binned:
                score_bins(lower, upper, theta[j], bars, scratch[j])
            else:
                score_points(data.values[start:stop], theta[j], scratch[j])
            for row in range(5):
                scratch[j, row, weights.size : size] = 0.0
        _exponentiate(scratch, k, size)
        block_loglik, block_total = _sum_logs(weights, scratch[k], size)
        loglik += block_loglik
        total += block_total
        if derivatives.size:
            _add_derivatives(scratch, k, size, binned, derivatives)
    if derivatives.size:
        for j in range(k):
            expected = total * math.exp(theta[j, LOG_WEIGHT])
            derivatives[-1, 3 * j] -= expected
            derivatives[3 * j, 3 * j] += expected
    return loglik


@helper
def _exponentiate(scratch: Floats, k: int, size: int) -> None:
    """Turn each component's row 0 into exp(term - largest term). Keep the largest and the sum."""
    mixture = scratch[k]
    for i in range(size):
        mixture[0, i] = -np.inf
        mixture[1, i] = 0.0
    for j in range(k):
        terms = scratch[j, 0]
        for i in range(size):
            mixture[0, i] = terms[i] if terms[i] > mixture[0, i] else mixture[0, i]
    for j in range(k):
        terms = scratch[j, 0]
        for i in range(size):
            terms[i] = exp(terms[i] - mixture[0, i])
            mixture[1, i] += terms[i]
    for i in range(size):
        mixture[0, i] += log(mixture[1, i])


@summing_helper
def _sum_logs(weights: Floats, mixture: Floats, size: int) -> tuple[float, float]:
    """Return Σ w·log f and Σ w. Leave √w / sum in row 1 and √w in row 2."""
    mixture[2, weights.size : size] = 0.0
    for i in range(weights.size):
        mixture[2, i] = weights[i]
    loglik = total = 0.0
    for i in range(size):
        loglik += mixture[2, i] * mixture[0, i]
        total += mixture[2, i]
        mixture[2, i] = math.sqrt(mixture[2, i])
        mixture[1, i] = mixture[2, i] / mixture[1, i]
    return loglik, total


@summing_helper
def _add_derivatives(scratch: Floats, k: int, size: int, binned: bool, out: Floats) -> None:
    """Add a block's share: minus the Hessian is Σ w·(score ⊗ score - f″/f)."""
    mixture = scratch[k]
    for j in range(k):
        own = scratch[j]
        # s_p = Σ w·posterior·zᵖ. Rows 0 to 2 become the scores, times √w.
        s0 = s1 = s2 = s3 = s4 = 0.0
        for i in range(size):
            root = mixture[2, i]
            r0 = own[0, i] * mixture[1, i]
            z = own[1, i] if r0 > 0.0 else 0.0
            r1 = r0 * z
            r2 = r0 * own[2, i] if binned else r1 * z
            r3 = r0 * own[3, i] if binned else r2 * z
            r4 = r0 * own[4, i] if binned else r3 * z
            s0 += root * r0
            s1 += root * r1
            s2 += root * r2
            s3 += root * r3
            s4 += root * r4
            own[0, i], own[1, i], own[2, i] = r0, r1, r2 - r0
        mixture[3, j] = s0
        at = 3 * j
        out[-2, at] += s0
        out[-2, at + 1] += s3 - 3.0 * s1
        out[-2, at + 2] += s4 - 6.0 * s2 + 3.0 * s0
        out[-1, at] += s0
        out[-1, at + 1] += s1
        out[-1, at + 2] += s2 - s0
        out[at, at] -= s0
        out[at + 1, at] -= s1
        out[at + 2, at] -= s2 - s0
        out[at + 1, at + 1] -= s2 - s0
        out[at + 2, at + 1] -= s3 - 3.0 * s1
        out[at + 2, at + 2] -= s4 - 4.0 * s2 + s0
        for other in range(j + 1):
            # Values are sorted, so with many components most have no share in a block.
            if min(s0, mixture[3, other]) > 1e-30:
                _add_products(own, scratch[other], size, out, at, 3 * other)


@summing_helper
def _add_products(a: Floats, b: Floats, size: int, out: Floats, row: int, column: int) -> None:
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
            out[row + offset, column + across] += products[across]
