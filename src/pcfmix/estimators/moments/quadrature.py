"""Means and weights from 2k deconvolved moments: the Gauss quadrature rule that has them."""

import numpy as np

from pcfmix.base.arrays import Floats
from pcfmix.base.jit import helper, kernel


def gauss_rule(
    moments: Floats, most_variance: float, halvings: int = 24
) -> tuple[Floats, Floats, float] | None:
    """Return k nodes, their weights, and the variance of the Gaussian blur that was removed.

    `moments` are the data's plain moments 0..2k. The blur is the largest, up to
    `most_variance`, that leaves the moments of some distribution; there, just k points remain
    (Lindsay's estimator). It is found by bisection. Returns None if no blur leaves valid moments.
    """
    k = moments.size // 2
    jacobi = np.zeros((k, k))
    variance = _deconvolve(moments, most_variance, halvings, np.empty((k + 2, 2 * k + 1)), jacobi)
    if variance < 0.0 or variance == 0.0 < most_variance:
        return None
    # The eigenvalues are the roots of the k-th orthogonal polynomial.
    nodes, vectors = np.linalg.eigh(jacobi)
    return nodes, vectors[0] ** 2, variance


def points_with_moments(moments: Floats) -> tuple[Floats, Floats] | None:
    """The k nodes and weights that have the moments 0..2k-1, or None if there are none."""
    # Moment 2k moves no node, and any value that is large enough is valid.
    rule = gauss_rule(np.append(moments, np.inf), 0.0, 0)
    return rule and rule[:2]


@kernel
def _deconvolve(
    moments: Floats, most_variance: float, halvings: int, table: Floats, jacobi: Floats
) -> float:
    low, high = 0.0, most_variance
    for _ in range(halvings):
        middle = 0.5 * (low + high)
        if _fill_jacobi(moments, middle, table, jacobi):
            low = middle
        else:
            high = middle
    return low if _fill_jacobi(moments, low, table, jacobi) else -1.0


@helper
def _fill_jacobi(moments: Floats, variance: float, table: Floats, jacobi: Floats) -> bool:
    """Chebyshev's algorithm on the moments less a Gaussian blur. False if they are not valid."""
    k, top = jacobi.shape[0], moments.size
    for m in range(top):
        # Equation (4.5), for any variance.
        table[0, m], table[1, m], term = 0.0, 0.0, 1.0
        for power in range(m, -1, -2):
            table[1, m] += term * moments[power]
            term *= -variance * power * (power - 1) / (m - power + 2)
    # table[n + 1, m] is the mean of xᵐ times the n-th orthogonal polynomial.
    ratio = beta = 0.0
    for n in range(k):
        alpha = table[n + 1, n + 1] / table[n + 1, n] - ratio
        ratio += alpha
        for m in range(n + 1, top - n - 1):
            table[n + 2, m] = table[n + 1, m + 1] - alpha * table[n + 1, m] - beta * table[n, m]
        beta = table[n + 2, n + 1] / table[n + 1, n]
        if not beta > 0.0:
            return False
        jacobi[n, n] = alpha
        if n + 1 < k:
            jacobi[n + 1, n] = np.sqrt(beta)
    return True
