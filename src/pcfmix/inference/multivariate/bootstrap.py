"""The parametric-bootstrap test of k components against k + 1, for several columns."""

import math

import numpy as np

from pcfmix.base.arrays import EMPTY, frozen
from pcfmix.data.multivariate.mixture import MultivariateMixture
from pcfmix.data.rows import Block
from pcfmix.estimators.multivariate.layout import HEAD, WEIGHT, Setting, new_columns, unpack
from pcfmix.estimators.multivariate.maximise import search_rows
from pcfmix.estimators.multivariate.passes import pass_cost
from pcfmix.estimators.multivariate.search import Search
from pcfmix.inference.multivariate.assessment import MaximumAssessment
from pcfmix.inference.sequential import sequential_p_value

_MOST_ROWS = 2000  # beyond this, what chance gains barely changes
_CHEAP = 1e5  # a pass, in the units of `pass_cost`


def is_cheap(smaller: MaximumAssessment) -> bool:
    """Whether a hundred searches take no more than a few seconds."""
    return pass_cost(smaller.family, _size(smaller), smaller.mixture.k + 1) < _CHEAP


def bootstrap_p_value(smaller: MaximumAssessment, larger: MaximumAssessment) -> float:
    """How often rows from the smaller fit would favour one more component by this much."""
    family, setting, summit = smaller.family, smaller.setting, smaller.summit
    theta, k, size = summit.theta.copy(), len(summit.theta), _size(smaller)
    if k < smaller.mixture.k or len(larger.summit.theta) <= k:
        return 1.0
    theta[:, HEAD, WEIGHT] /= theta[:, HEAD, WEIGHT].sum()
    weights, means, covariances = unpack(family, theta)
    mixture = MultivariateMixture(means, weights=weights, covariances=covariances)
    plain = Setting(family, new_columns(np.zeros(family.d), np.ones(family.d)), setting.sigma)

    def simulated_gain(generator: np.random.Generator) -> float:
        block = Block(frozen(mixture.sample(size, generator)), EMPTY)
        best = search_rows(plain, block, k + 1, size).best(k + 1)
        search = Search(plain, block)
        before = search.climb(theta).score
        if before == -math.inf:  # too few rows to fit: count it against the test
            return math.inf
        return search.climb(best.theta).score - before if best else 0.0

    score = larger.summit.score
    if larger.is_whole:  # it may be a quick fit, and must be searched for as hard as its rivals
        setting, kept = larger.setting, larger.kept
        if best := search_rows(setting, kept, k + 1, larger.n).best(k + 1):
            score = max(score, Search(setting, kept).climb(best.theta).score)
    return sequential_p_value(score - summit.score, simulated_gain)


def _size(smaller: MaximumAssessment) -> int:
    enough = 10 * smaller.family.fewest_rows / smaller.mixture.weights.min()
    return round(min(smaller.n, max(_MOST_ROWS, min(enough, 10 * _MOST_ROWS))))
