"""A maximum that is no less likely than the one with a component fewer."""

import math
from itertools import islice

from pcfmix.data.multivariate.survey import Survey
from pcfmix.estimators.likelihood.search import CLEAR_GAIN
from pcfmix.estimators.multivariate import moves
from pcfmix.estimators.multivariate.climb import Summit
from pcfmix.estimators.multivariate.layout import Setting
from pcfmix.estimators.multivariate.maximise import finish_found, maximise
from pcfmix.estimators.multivariate.search import Search

_PER_PARAMETER = 3.0  # nats that a clear gain needs for each of a component's, beside CLEAR_GAIN
_BEYOND_REFIT = 10.0  # times a clear gain: no refit wins back so much of a merge's loss
_GROWTHS = 4


def nested_maximum(
    survey: Survey, setting: Setting, k: int, bar: float = -math.inf
) -> Summit | None:
    """As `maximise`. Unless the k-th component gains clearly, k - 1 is fitted too."""
    summit = maximise(survey, setting, k, bar)
    if summit is None or k <= 2 or setting.family.equal_weights or not survey.is_whole:
        return summit
    search = Search(setting, survey.kept)
    if len(summit.theta) == k and _gains_clearly(search, summit):
        return summit
    smaller = nested_maximum(survey, setting, k - 1)
    if smaller is None or summit.loglik >= smaller.loglik:
        return summit
    starts = islice(search.growths(smaller.theta), _GROWTHS)
    grown = (finish_found(survey, setting, start) for start in starts)
    likelier = (one for one in grown if one.culprit is None and one.loglik >= smaller.loglik)
    return max(likelier, key=lambda one: one.score, default=smaller)


def _gains_clearly(search: Search, summit: Summit) -> bool:
    family = search.family
    clear = CLEAR_GAIN + _PER_PARAMETER * (family.parameter_count(2) - family.parameter_count(1))
    merges = search.merges(summit.theta)
    if not merges or merges[0].loss > _BEYOND_REFIT * clear:
        return True
    start = moves.replaced(family, summit.theta, merges[0].pair, merges[0].page)
    return summit.score - search.climb(start).loglik > clear
