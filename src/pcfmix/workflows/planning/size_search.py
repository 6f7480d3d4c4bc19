"""Find by simulation the sample size at which a goal is met often enough."""

import math
from collections.abc import Callable
from statistics import NormalDist

import numpy as np

from pcfmix.base.arrays import Floats
from pcfmix.inference.likelihood.sample_size import LARGEST_N
from pcfmix.workflows.planning.trials import Trials

_BATCH = 10


def find_size(
    trials: Trials,
    misses: Callable[[int], Floats],
    confidence: float,
    guess: float,
    steepness: float,
) -> tuple[float, Floats]:
    """The n at which `misses(n)` is all zero with this probability, and its sum over the runs.

    The failure rate is modelled as that of a normal error whose margin grows as a power of n:
    about `steepness`, which is 1/2 in large samples. Each batch runs at the current best n.
    """
    from scipy.special import log_ndtr  # slow to import

    fewest = 4 * trials.k
    centre = math.log(min(max(guess, fewest), LARGEST_N))
    sizes = centre + np.linspace(-9, 9, 601)[:, None]
    powers = steepness * np.exp(np.linspace(-1.2, 1.2, 13))
    belief = -np.log1p((sizes - centre) ** 2) - 0.5 * (np.log(powers / steepness) / 0.45) ** 2
    margin = NormalDist().inv_cdf((1 + confidence) / 2)
    best, total = centre, np.zeros(())
    while trials.has_budget:
        n = round(min(max(math.exp(best), fewest), LARGEST_N))
        runs = range(_BATCH + trials.runs // 8)
        outcomes = np.array([misses(n) for _ in runs if not trials.is_spent])
        total = total + outcomes.sum(axis=0)
        failures = np.count_nonzero(outcomes.reshape(len(outcomes), -1).any(axis=1))
        log_failure = math.log(2) + log_ndtr(-margin * np.exp(powers * (math.log(n) - sizes)))
        # A floor under both outcomes keeps one freak run from deciding the answer.
        failure = np.exp(log_failure).clip((1 - confidence) / 50, 0.98)
        belief = (
            belief + failures * np.log(failure) + (len(outcomes) - failures) * np.log1p(-failure)
        )
        below = np.exp(belief - belief.max()).sum(axis=1).cumsum()
        best = float(sizes[np.searchsorted(below, below[-1] / 2), 0])
    return max(math.exp(best), fewest), total
