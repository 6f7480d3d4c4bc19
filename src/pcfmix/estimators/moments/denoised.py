"""Free weights and a known sigma: Wu and Yang's denoised method of moments.

Noise can leave 2k - 1 deconvolved moments that no distribution has. They are then replaced
by the nearest that one has, on the range of the data.
"""

import numpy as np

from pcfmix.base.arrays import Floats
from pcfmix.estimators.moments.matching import (
    gaussian_moments,
    hermite_means,
    hermite_norms,
    hermite_table,
)
from pcfmix.estimators.moments.quadrature import points_with_moments

_MOST_EXCHANGES = 60
_FIRST_ATOMS = 65


def denoised_points(
    sums: Floats, variance: float, limits: tuple[float, float]
) -> tuple[Floats, Floats, bool]:
    """Return at most k means, their weights, and whether the moments had to be moved."""
    rule = points_with_moments(sums / sums[0])
    if rule and limits[0] <= rule[0][0] and rule[0][-1] <= limits[1]:
        return *rule, False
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
    from scipy.optimize import nnls  # slow to import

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
