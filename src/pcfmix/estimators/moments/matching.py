"""Candidate solutions of moment equations, and how to choose among them.

Everything here is in the units of a `Basis`, in which the data have mean 0 and variance 1.
Moments are compared as the means of He_r(u) / √r!. For nearly Gaussian data, which is when
the equations are hard, those have independent errors of one size, 1/√n.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pcfmix.base.arrays import Floats
from pcfmix.data.mixture import Mixture
from pcfmix.estimators.moments.power_sums import Basis

_EXACT = 1e-10  # of the largest moment: an equation holds to within rounding
_BEYOND_CHANCE = 9.0  # three standard errors, squared


def gaussian_moments(means: Floats, variances: Floats | float, order: int) -> Floats:
    """E xʳ for r = 0..order under each N(mean, variance): shape (order + 1, means).

    With a variance less 1 it gives E He_r(x), so the variance may be negative.
    """
    table = np.zeros((order + 2, means.size))  # the spare last row stands for r = -1
    table[0] = 1.0
    for r in range(order):
        table[r + 1] = means * table[r] + r * variances * table[r - 1]
    return table[:-1]


def hermite_norms(order: int) -> Floats:
    """√r! for r = 0..order."""
    return np.sqrt(np.maximum(np.arange(order + 1.0), 1.0).cumprod())


def hermite_table(means: Floats, variances: Floats | float, order: int) -> Floats:
    """E He_r(u) / √r! for r = 0..order under each N(mean, variance)."""
    return gaussian_moments(means, variances - 1.0, order) / hermite_norms(order)[:, None]


def hermite_means(sums: Floats, variance: float) -> Floats:
    """The data's means of He_r(u) / √r!, from sums in a basis that removes this variance."""
    order = sums.size - 1
    norms = hermite_norms(order)
    # Adding a blur multiplies the generating functions, so it convolves moments over r!.
    blur = gaussian_moments(np.zeros(1), variance - 1.0, order)[:, 0]
    return np.convolve(sums / sums[0] / norms**2, blur / norms**2)[: order + 1] * norms


class Candidate(NamedTuple):
    weights: Floats
    means: Floats
    variances: Floats

    def misfit(self, target: Floats) -> Floats:
        """Its own Hermite means, less the data's."""
        return hermite_table(self.means, self.variances, target.size - 1) @ self.weights - target

    def is_exact(self, target: Floats) -> bool:
        """Whether it has every moment but the last, which is kept for choosing."""
        return bool(np.abs(self.misfit(target)[:-1]).max() <= _EXACT * np.abs(target).max())

    def is_admissible(self) -> bool:
        return bool(self.weights.min() > 0 and self.variances.min() > 0 and np.isfinite(self).all())

    def in_units(self, basis: Basis) -> Mixture:
        sigmas = basis.spread * np.sqrt(self.variances)
        return Mixture(basis.centre + basis.spread * self.means, sigmas, self.weights)


def ranked(candidates: Sequence[Candidate], target: Floats, n: float) -> list[Candidate]:
    """Best first, by the distance from all of the data's moments, the spare one included.

    Noise can turn the right solution complex and leave a distant one real, so a near
    solution can win too, but only by a clear margin.
    """

    def cost(candidate: Candidate) -> float:
        handicap = 0.0 if candidate.is_exact(target) else _BEYOND_CHANCE
        return n * float(np.square(candidate.misfit(target)).sum()) + handicap

    with np.errstate(over="ignore"):
        return sorted(candidates, key=cost)
