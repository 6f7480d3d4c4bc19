"""Quick maxima for choosing k, each grown or pruned from those already found.

They serve to tell which few candidates can win. Only those get the whole search.
"""

import math
from collections.abc import Iterator
from itertools import islice

from pcfmix.base.arrays import Floats
from pcfmix.data.family import Family
from pcfmix.data.model import FREE, SHARED
from pcfmix.data.multivariate.survey import Survey
from pcfmix.estimators.multivariate import moves
from pcfmix.estimators.multivariate.climb import Summit
from pcfmix.estimators.multivariate.layout import Setting
from pcfmix.estimators.multivariate.maximise import (
    fewest_searched,
    finish_found,
    maximise,
    new_search,
)
from pcfmix.estimators.multivariate.search import Search
from pcfmix.estimators.multivariate.starts import telling_start

_FRESH, _HEAT, _LONGEST, _HOPELESS = 12, 6, 60, 10  # passes
_TOLERANCE = 0.01  # of the noise in a log-likelihood's gain, which is about a nat


class Scout:
    """Remembers the best maximum for each k and setting."""

    def __init__(self, survey: Survey) -> None:
        self._survey = survey
        self._known: dict[tuple[Family, bool, int], Summit] = {}
        self._searches: dict[tuple[Family, bool, float], Search] = {}

    def quickly(self, setting: Setting, k: int, bar: float) -> Summit | None:
        """Race a few starts, and follow the leader for as long as it may reach `bar`."""
        if k == 1:
            return self._keep(setting, k, maximise(self._survey, setting, k))
        survey, search = self._survey, self._search(setting, math.inf)
        known, smaller = self._get(setting, k), self._get(setting, k - 1)
        is_hopeless = smaller is not None and smaller.loglik < bar - 2 * self._price(setting, k)
        starts = [*self._neighbourly_starts(search, k, 1 if is_hopeless else 2)]
        if known is None:
            starts += self._fresh_starts(setting, k, 1 if starts else 3)
        heats = [search.climb(start, _HEAT) for start in starts]
        tolerance = _TOLERANCE * max(1.0, survey.census.n / 1e4) ** 0.8
        for heat in sorted(heats, key=lambda one: -one.score)[:2]:
            if heat.culprit is not None:
                break
            far = is_hopeless and heat.loglik < self._on_kept(search, smaller, bar)
            most = _HOPELESS if far else _LONGEST
            summit = finish_found(survey, setting, heat.theta, bar, most, tolerance)
            if summit.culprit is None:
                return self._keep(setting, k, summit)
        # With no sound start, k may be more than the rows can bear.
        return known or smaller or self.thoroughly(setting, k, bar)

    def thoroughly(self, setting: Setting, k: int, _bar: float) -> Summit | None:
        """As `maximise`, or better where a quick maximum is higher than that finds."""
        known = self._get(setting, k)
        summit = maximise(self._survey, setting, k, known.score if known else -math.inf)
        if known and (summit is None or summit.score < known.score - _TOLERANCE):
            finished = finish_found(self._survey, setting, known.theta)
            if summit is None or finished.score > summit.score:
                summit = finished
            if summit.culprit is not None:
                summit = None
        self._known.pop((setting.family, setting.has_flat, k), None)
        return self._keep(setting, k, summit)

    def _neighbourly_starts(self, search: Search, k: int, splits: int) -> Iterator[Floats]:
        setting, family = search.setting, search.family
        if larger := self._get(setting, k + 1):
            for merge in search.merges(larger.theta)[:2]:
                yield moves.replaced(family, larger.theta, merge.pair, merge.page)
        if smaller := self._get(setting, k - 1):
            yield from islice(search.growths(smaller.theta), splits)
        shared = setting._replace(family=family._replace(sigma_kind=SHARED))
        if family.sigma_kind == FREE and (plainer := self._get(shared, k)):
            yield plainer.theta

    def _fresh_starts(self, setting: Setting, k: int, count: int) -> list[Floats]:
        search = self._search(setting, fewest_searched(setting.family, k))
        starts = [search.start(k, number) for number in range(count)]
        if (telling := telling_start(setting, search.block, k)) is not None:
            starts.append(telling)
        if search.block is self._survey.kept:
            return starts
        return [search.climb(start, _FRESH).theta for start in starts]

    def _on_kept(self, search: Search, smaller: Summit | None, bar: float) -> float:
        """Roughly what a climb on the kept rows must reach, to be on its way to `bar`."""
        assert smaller is not None
        share = search.block.counts.sum() / self._survey.census.n
        before = smaller.loglik if self._survey.is_whole else search.climb(smaller.theta, 1).loglik
        return before + share * (bar - smaller.loglik) / 2

    def _price(self, setting: Setting, k: int) -> float:
        """The log-likelihood that BIC charges for component k."""
        added = setting.family.parameter_count(k) - setting.family.parameter_count(k - 1)
        return added * math.log(self._survey.census.n) / 2

    def _search(self, setting: Setting, size: float) -> Search:
        survey = self._survey
        key = setting.family, setting.has_flat, min(1.5 * size, len(survey.kept.values))
        if key not in self._searches:
            self._searches[key] = new_search(setting, survey.kept, size, survey.census.n)
        return self._searches[key]

    def _get(self, setting: Setting, k: int) -> Summit | None:
        return self._known.get((setting.family, setting.has_flat, k))

    def _keep(self, setting: Setting, k: int, summit: Summit | None) -> Summit | None:
        known = self._get(setting, k)
        if known and (summit is None or known.score >= summit.score):
            return known
        if summit and len(summit.theta) == k:
            self._known[setting.family, setting.has_flat, k] = summit
        return summit
