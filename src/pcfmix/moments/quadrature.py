"""Free weights: the Gauss quadrature rule that has 2k deconvolved, and denoised, moments.

Noise can leave moments that no distribution has. Following Wu and Yang, they are then replaced
by the nearest that one has, on the range of the data.
"""

import math

import numpy as np
lazy from scipy.optimize import nnls

from pcfmix._compiled.jit import helper, kernel
from pcfmix._util.arrays import Floats
from pcfmix.moments.matching import gaussian_moments, hermite_means, hermite_norms, hermite_table

_TABLE, RULE = range(2)  # the pages of the workspace
NODES, WEIGHTS = -2, -1  # rows of the RULE, below its Jacobi matrix
# Limits on iterations, and the size of the first grid. All are chosen by hand.
_MOST_SWEEPS = 40
_MOST_EXCHANGES = 60
_FIRST_ATOMS = 65


def gauss_rule(
    moments: Floats, most_variance: float, halvings: int = 24
) -> tuple[Floats, Floats, float] | None:
    """Return k nodes, their weights, and the variance of the Gaussian noise that was removed.

    `moments` are the data's plain moments 0..2k. The noise is the largest, up to
    `most_variance`, that leaves the moments of some distribution; there, just k points remain
    (Lindsay's estimator). It is found by bisection. Returns None if none leaves valid moments.
    """
    k = moments.size // 2
    room = new_rule_room(k)
    variance = fill_gauss_rule(moments, most_variance, halvings, room)
    if variance < 0.0:
        return None
    nodes, weights = room[RULE, NODES, :k], room[RULE, WEIGHTS, :k]
    order = np.argsort(nodes)
    return nodes[order], weights[order], variance


def new_rule_room(k: int) -> Floats:
    """A workspace for rules of up to k nodes."""
    return np.empty((2, k + 2, 2 * k + 1))


@kernel
def fill_gauss_rule(moments: Floats, most_variance: float, halvings: int, room: Floats) -> float:
    """Leave the NODES and WEIGHTS in `room[RULE]`, in no order.

    Returns the noise's variance, or -1 if there is no rule.
    """
    k, table, jacobi = moments.size // 2, room[_TABLE], room[RULE]
    low, high = 0.0, most_variance
    for _ in range(halvings):
        middle = 0.5 * (low + high)
        if _fill_jacobi(moments, middle, table, jacobi):
            low = middle
        else:
            high = middle
    if low == 0.0 < most_variance or not _fill_jacobi(moments, low, table, jacobi):
        return -1.0
    # The eigenvalues are the roots of the k-th orthogonal polynomial.
    _diagonalise(jacobi, k, jacobi[WEIGHTS])
    for j in range(k):
        jacobi[NODES, j], jacobi[WEIGHTS, j] = jacobi[j, j], jacobi[WEIGHTS, j] * jacobi[WEIGHTS, j]
    return low


@helper
def _diagonalise(matrix: Floats, k: int, firsts: Floats) -> None:
    """Rotate a symmetric matrix until it is diagonal. `firsts` gets each eigenvector's start."""
    for j in range(k):
        firsts[j] = 1.0 if j == 0 else 0.0
    for _ in range(_MOST_SWEEPS):
        is_done = True
        for p in range(k):
            for q in range(p):
                off, gap = matrix[p, q], matrix[p, p] - matrix[q, q]
                if not abs(off) > 1e-17 * abs(gap):
                    continue
                is_done = False
                lean = 0.5 * gap / off
                tan = math.copysign(1.0, lean) / (abs(lean) + math.sqrt(lean * lean + 1.0))
                cos = 1.0 / math.sqrt(tan * tan + 1.0)
                for i in range(k):
                    a, b = matrix[i, p], matrix[i, q]
                    if i != p and i != q:
                        matrix[i, p] = matrix[p, i] = cos * (a + tan * b)
                        matrix[i, q] = matrix[q, i] = cos * (b - tan * a)
                matrix[p, p] += tan * off
                matrix[q, q] -= tan * off
                matrix[p, q] = matrix[q, p] = 0.0
                a, b = firsts[p], firsts[q]
                firsts[p], firsts[q] = cos * (a + tan * b), cos * (b - tan * a)
        if is_done:
            break


@helper
def _fill_jacobi(moments: Floats, variance: float, table: Floats, jacobi: Floats) -> bool:
    """Chebyshev's algorithm on the moments less a Gaussian noise. False if they are not valid."""
    k, top = moments.size // 2, moments.size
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
        for m in range(n + 1, k):
            jacobi[m, n] = jacobi[n, m] = math.sqrt(beta) if m == n + 1 else 0.0
    return True


def denoised_points(
    sums: Floats, variance: float, limits: tuple[float, float]
) -> tuple[Floats, Floats, bool]:
    """Return at most k means, their weights, and whether the moments had to be moved."""
    # Moment 2k moves no node, and any value that is large enough is valid.
    if rule := gauss_rule(np.append(sums / sums[0], np.inf), 0.0, 0):
        nodes, weights, _ = rule
        if limits[0] <= nodes[0] and nodes[-1] <= limits[1]:
            return nodes, weights, False
    return *_nearest_distribution(hermite_means(sums, variance), variance, limits), True


def _nearest_distribution(
    target: Floats, variance: float, limits: tuple[float, float]
) -> tuple[Floats, Floats]:
    """Project onto the convex hull of the moment curve, by exchanging atoms.

    The gain from mass at a point is a polynomial in that point. Each round adds its peaks to
    the atoms, and solves for their weights. At the optimum all the mass is on the peaks, of
    which there are at most k; so they are the Gauss rule of the projected moments.
    """
    order = target.size - 1
    atoms, peaks = np.linspace(*limits, _FIRST_ATOMS), np.empty(0)
    distance = np.inf
    for _ in range(_MOST_EXCHANGES):
        atoms = np.append(atoms, peaks)
        misfits = hermite_table(atoms, variance, order) - target[:, None]
        weights = _least_norm_weights(misfits)
        shortfall = -misfits @ weights
        atoms, weights = atoms[weights > 0], weights[weights > 0]
        peaks = _peaks(shortfall, variance, limits)
        previous, distance = distance, np.hypot.reduce(shortfall)
        if distance >= previous * (1 - 1e-12):
            break
    nearest = np.unique(np.abs(atoms[:, None] - peaks).argmin(axis=1), return_inverse=True)[1]
    totals = np.bincount(nearest, weights).astype(np.float64)
    return np.bincount(nearest, weights * atoms) / totals, totals


def _least_norm_weights(columns: Floats) -> Floats:
    """The convex combination of the columns that is nearest 0. Their first row is ignored."""
    # Asking only roughly for a sum of 1 shrinks all the weights by one factor.
    nearest = max(np.abs(columns).max(axis=0).min(), 1.0)
    system = np.vstack([np.ones(columns.shape[1]), columns[1:] / nearest])
    sizes = np.abs(system).max(axis=0)
    wanted = np.eye(len(system))[0]
    weights = nnls(system / sizes, wanted, maxiter=100 * sizes.size)[0] / sizes
    return weights / weights.sum()


def _peaks(shortfall: Floats, variance: float, limits: tuple[float, float]) -> Floats:
    """The local maxima, within the limits, of shortfall · (the moments of an atom there)."""
    order = shortfall.size - 1
    norms = hermite_norms(order)
    # Its Taylor coefficients at 0: the j-th derivative of row r is r!/(r - j)! times row r - j.
    at_zero = gaussian_moments(np.zeros(1), variance - 1.0, order)[:, 0] / norms**2
    gain = np.convolve((shortfall * norms)[::-1], at_zero)[: order + 1] / norms[::-1] ** 2
    turns = np.roots(np.polyder(gain))
    turns = np.sort(turns.real[(turns.imag == 0) & (limits[0] < turns) & (turns < limits[1])])
    places = np.concatenate([limits[:1], turns, limits[1:]])
    heights = np.concatenate([[-np.inf], np.polyval(gain, places), [-np.inf]])
    return places[(heights[1:-1] > heights[:-2]) & (heights[1:-1] >= heights[2:])]
