"""Two components with nothing known: Pearson's polynomial of degree nine.

It is written in Hardt and Price's variables. For centred means, alpha = -mu_1 mu_2,
beta = mu_1 + mu_2, and gamma is the slope of the variances against the means.
"""

import numpy as np

from pcfmix.base.arrays import Floats
from pcfmix.estimators.moments.matching import Candidate, hermite_norms
from pcfmix.estimators.moments.polynomial import aberth_roots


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
