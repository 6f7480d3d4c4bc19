"""Unknown sigmas: candidate solutions of the moment equations, and how to choose among them.

Everything is in the units of a `Basis`, in which the data have mean 0 and variance 1. Moments are
compared as the means of He_r(u) / √r!, which for nearly Gaussian data have independent errors of
1/√n. Two free components solve Pearson's nonic, in Hardt and Price's variables: alpha = -mu_1 mu_2,
beta = mu_1 + mu_2, and gamma is the slope of the variances against the means. Problem 1 of the
paper has no known closed form, so equations (3.6) are solved by least squares from many starts.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
lazy from scipy.optimize import leastsq

from pcfmix._compiled.jit import kernel
from pcfmix._util.arrays import Floats, frozen
from pcfmix.model.mixture import Mixture
from pcfmix.moments.estimate import SEED, aberth_roots
from pcfmix.moments.power_sums import Basis

_BEYOND_CHANCE = 9.0  # three standard errors, squared
# The rest are chosen by hand.
_EXACT = 1e-10  # of the largest moment: an equation holds to within rounding
_RANDOM_STARTS = 8  # times k
_MOST_EVALUATIONS = 300
_LEAST_VARIANCE = 1e-12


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
    # Adding noise multiplies the generating functions, so it convolves moments over r!.
    noise = gaussian_moments(np.zeros(1), variance - 1.0, order)[:, 0]
    return np.convolve(sums / sums[0] / norms**2, noise / norms**2)[: order + 1] * norms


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


def nonic_candidates(target: Floats) -> list[Candidate]:
    """The admissible mixture at each root, or at its real part. `target` has orders 0..6."""
    # Sheppard's correction leaves a variance slightly below 1.
    excess, x3, x4, x5, _ = _cumulants(target)
    numerator = np.array([2 * x3, x5, -3 * x3 * x4, 2 * x3**3])
    denominator = np.array([-2.0, 0.0, -3 * x4, 4 * x3**2])
    nonic = np.convolve(np.convolve(denominator, denominator), [2.0, 0.0, x4, -(x3**2)])
    nonic[3:] += 6 * np.convolve(numerator, numerator)
    candidates = []
    with np.errstate(all="ignore"):  # what is not finite is not admissible
        for alpha in np.unique(aberth_roots(nonic / nonic[0]).real):
            gamma = np.polyval(numerator, alpha) / (alpha * np.polyval(denominator, alpha))
            weights, means = _two_points(alpha, x3 / alpha - 3 * gamma)
            candidates.append(Candidate(weights, means, 1 + excess - alpha + gamma * means))
    return [one for one in candidates if one.is_admissible()]


def concentric_candidates(target: Floats) -> list[Candidate]:
    """The mixture with equal means that has the even moments, if there is one.

    With equal means the odd moments vanish, and the nonic says nothing.
    """
    excess, _, x4, _, x6 = _cumulants(target)
    with np.errstate(all="ignore"):
        # The variances, as a random variable, have variance x4 / 3 and third moment x6 / 15.
        weights, shifts = _two_points(x4 / 3, x6 / (5 * x4))
    candidate = Candidate(weights, np.zeros(2), 1 + excess + shifts)
    return [candidate] if candidate.is_admissible() else []


def _cumulants(target: Floats) -> Floats:
    """The variance less 1, and cumulants 3 to 6, of centred data."""
    h2, h3, h4, h5, h6 = (target * hermite_norms(6))[2:]
    sixth = h6 - 15 * h4 * h2 - 10 * h3**2 + 30 * h2**3
    return np.array([h2, h3, h4 - 3 * h2**2, h5 - 10 * h3 * h2, sixth])


def _two_points(variance: float, total: float) -> tuple[Floats, Floats]:
    """The weights and places of two points with mean 0, this variance, and this sum."""
    far = (total + np.copysign(np.sqrt(total * total + 4 * variance), total)) / 2
    places = np.sort([far, -variance / far])
    return np.array([places[1], -places[0]]) / (places[1] - places[0]), places


def system_candidates(target: Floats, shared: Candidate) -> list[Candidate]:
    """The ends of the search. `target` has orders 0..2k+1, and `shared` is Lindsay's solution."""
    candidates: list[Candidate] = []
    for start in _starts(shared):
        candidates.append(_descend(start, target[:-1]))
        # A second solution, if there is one, is worth only a few more tries.
        if sum(one.is_exact(target) for one in candidates) >= 3:
            break
    return [one for one in candidates if one.is_admissible()]


def _starts(shared: Candidate) -> Iterator[Floats]:
    k, sigmas = shared.means.size, np.sqrt(shared.variances)
    yield np.append(shared.means, sigmas)
    # Equal slices of Lindsay's distribution, for when its weights are far from equal.
    middles = np.cumsum(shared.weights) - shared.weights / 2
    slices = np.interp((np.arange(k) + 0.5) / k, middles, shared.means)
    generator = np.random.default_rng(SEED)
    for attempt in range(_RANDOM_STARTS * k):
        shake = (0.1, 0.4, 1.0)[attempt % 3] * generator.standard_normal((2, k))
        yield np.append(slices + shake[0] * sigmas, sigmas * np.exp(shake[1] / 2))


def _descend(start: Floats, target: Floats) -> Candidate:
    k = start.size // 2
    weights, target = np.full(k, 1 / k), frozen(target)

    def candidate(unknowns: Floats) -> Candidate:
        return Candidate(weights, unknowns[:k], unknowns[k:] ** 2 + _LEAST_VARIANCE)

    def equations(unknowns: Floats) -> Floats:
        out = np.zeros((2 * k, 2 * k + 1))
        _add_equations(unknowns.copy(), target, out)
        return out

    with np.errstate(all="ignore"):  # a wild step is rejected by its size
        end = leastsq(
            lambda unknowns: equations(unknowns)[:, -1].copy(),
            start,
            Dfun=lambda unknowns: equations(unknowns)[:, :-1].copy(),
            full_output=True,  # or it warns of stopping short, which `is_exact` judges
            ftol=1e-9,
            xtol=1e-14,
            maxfev=_MOST_EVALUATIONS,
        )[0]
        return candidate(end)


@kernel
def _add_equations(unknowns: Floats, target: Floats, out: Floats) -> None:
    """A row for each order from 1: the slopes in the means and the sigmas, and then the misfit."""
    k = unknowns.size // 2
    for j in range(k):
        mean, sigma = unknowns[j], unknowns[k + j]
        excess = sigma * sigma + _LEAST_VARIANCE - 1.0
        before, last = 0.0, 1.0 / k  # weight times E He_r(u) / √r!, at the two orders below
        for row in range(2 * k):
            root, lower_root = math.sqrt(row + 1.0), math.sqrt(row)
            out[row, j] = root * last
            # The heat equation: the slope in sigma is sigma times the second slope in the mean.
            out[row, k + j] = root * lower_root * before * sigma
            before, last = last, (mean * last + lower_root * excess * before) / root
            out[row, 2 * k] += last - target[row + 1] / k
