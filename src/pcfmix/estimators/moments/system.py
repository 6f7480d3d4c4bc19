"""Problem 1 of the paper: k means and k sigmas from 2k moments, with equal weights.

No closed form is known, so the equations (3.6) are solved by least squares from many starts.
"""

from collections.abc import Iterator

import numpy as np

from pcfmix.base.arrays import Floats
from pcfmix.estimators.moments.matching import Candidate, hermite_table

_SEED = 1894
_RANDOM_STARTS = 8  # times k
_MOST_EVALUATIONS = 300
_LEAST_VARIANCE = 1e-12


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
    generator = np.random.default_rng(_SEED)
    for attempt in range(_RANDOM_STARTS * k):
        shake = (0.1, 0.4, 1.0)[attempt % 3] * generator.standard_normal((2, k))
        yield np.append(slices + shake[0] * sigmas, sigmas * np.exp(shake[1] / 2))


def _descend(start: Floats, target: Floats) -> Candidate:
    from scipy.optimize import leastsq  # slow to import

    k = start.size // 2
    orders = np.arange(1.0, 2 * k + 1)[:, None]
    weights = np.full(k, 1 / k)

    def candidate(unknowns: Floats) -> Candidate:
        return Candidate(weights, unknowns[:k], unknowns[k:] ** 2 + _LEAST_VARIANCE)

    def slopes(unknowns: Floats) -> Floats:
        by_mean = np.sqrt(orders) * hermite_table(*candidate(unknowns)[1:], 2 * k - 1) / k
        # The heat equation: the slope in sigma is sigma times the second derivative in the mean.
        curvature = np.sqrt(orders) * np.vstack([np.zeros(k), by_mean[:-1]])
        return np.hstack([by_mean, curvature * unknowns[k:]])

    with np.errstate(all="ignore"):  # a wild step is rejected by its size
        end = leastsq(
            lambda unknowns: candidate(unknowns).misfit(target)[1:],
            start,
            Dfun=slopes,
            full_output=True,  # or it warns of stopping short, which `is_exact` judges
            ftol=1e-9,
            xtol=1e-14,
            maxfev=_MOST_EVALUATIONS,
        )[0]
        return candidate(end)
