"""Problem 1 of the paper: k means and k sigmas from 2k moments, with equal weights.

No closed form is known, so the equations (3.6) are solved by least squares from many starts.
"""

import math
from collections.abc import Iterator

import numpy as np

from pcfmix.base.arrays import Floats, frozen
from pcfmix.base.jit import kernel
from pcfmix.estimators.moments.matching import Candidate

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
