"""The exact asymptotic covariance of the paper's estimator."""

import numpy as np

from pcfmix.base.arrays import Floats
from pcfmix.estimators.moments.matching import hermite_norms


def moment_covariance(means: Floats) -> Floats:
    """n times the covariance of the estimated means, for equal weights and sigma 1.

    Let L_m be the Lagrange polynomial that is 1 at mean m and 0 at the others, and Q_m its
    antiderivative. To first order, root m moves by k times the sample's error in the mean of
    Q_m, with He_r in place of each power. Expanding that in He_s(x - mu_j) on each component j
    gives orthogonal terms, so the covariance is a sum of squares. L_m has the Pair Correlation
    Factor (1.3) for its denominator, which is how that factor governs the error.

    The row and column of a mean that coincides with another are not finite.
    """
    k = means.size

    with np.errstate(invalid="ignore", over="ignore"):
        terms = (influence_table(means) * hermite_norms(k)).reshape(k, -1)
        return k * np.einsum("ms,ls->ml", terms, terms)


def influence_table(means: Floats) -> Floats:
    """table[m, j, s] is the coefficient of tˢ in Q_m(mu_j + t): shape (k, k, k + 1).

    The constant in Q_m makes it average to 0 over the means.
    """
    k = means.size
    gaps = means[:, None] - means
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        # lagrange[m, j, p] is the coefficient of tᵖ in L_m(mu_j + t).
        lagrange = np.zeros((k, k, k))
        lagrange[..., 0] = 1.0
        for i in range(k):
            others = np.arange(k) != i
            product = lagrange[others] * gaps[:, i, None]
            product[..., 1:] += lagrange[others, :, :-1]
            lagrange[others] = product / gaps[others, i, None, None]
        orders = np.arange(1, k + 1)
        taylor = lagrange / orders
        rises = (taylor[:, :-1] * np.diff(means)[:, None] ** orders).sum(axis=2)
        heights = np.hstack([np.zeros((k, 1)), rises.cumsum(axis=1)])
        return np.dstack([heights - heights.mean(axis=1, keepdims=True), taylor])
