"""Quick maxima for choosing k, each grown or pruned from those already found.

They serve to tell which few candidates can win. Only those get the whole search.
"""

import math
from collections.abc import Iterator
from itertools import islice

from pcfmix._util.arrays import Floats
from pcfmix.data.screening.survey import Survey
from pcfmix.model.model import FREE, SHARED, Model
from pcfmix.multivariate.solver import moves
from pcfmix.multivariate.solver.climb import Solution
from pcfmix.multivariate.solver.layout import Setting
from pcfmix.multivariate.solver.maximise import (
    Effort,
    fewest_searched,
    finish_found,
    maximise,
    new_search,
    search_budget,
)
from pcfmix.multivariate.solver.search import Search
from pcfmix.multivariate.solver.starts import screened_start

# Chosen by hand.
_FRESH, _TRIAL, _LONGEST, _HOPELESS = 12, 6, 60, 6  # passes
_TOLERANCE = 0.01  # of the noise in a log-likelihood's gain, which is about a nat


class Scout:
    """Remembers the best maximum for each k and setting."""

    def __init__(self, survey: Survey) -> None:
        self._survey = survey
        self._known: dict[tuple[Model, bool, int], Solution] = {}
        self._searches: dict[tuple[Model, bool, float], Search] = {}

    def quickly(self, setting: Setting, k: int, bar: float) -> Solution | None:
        """Race a few starts, and follow the leader for as long as it may reach `bar`."""
        if k == 1:
            return self.keep(setting, k, maximise(self._survey, setting, k))
        survey, search = self._survey, self._search(setting, math.inf)
        known, smaller = self._get(setting, k), self._get(setting, k - 1)
        is_hopeless = smaller is not None and smaller.loglik < bar - 2 * self._price(setting, k)
        starts = [*self._neighbourly_starts(search, k, 1 if is_hopeless else 2)]
        trials = [(search.climb(start, _TRIAL), start) for start in starts]
        if known is None:
            # One from scratch must lead by more than the sample's noise, as it has seen no more.
            handicap = self._noise(setting, k) * search.block.counts.sum() / survey.census.n
            for start in self._fresh_starts(setting, k, 1 if starts else 3):
                trial = search.climb(start, _TRIAL)
                trials.append((trial._replace(score=trial.score - handicap), trial.theta))
        trials.sort(key=lambda pair: -pair[0].score)
        tolerance = _TOLERANCE * max(1.0, survey.census.n / 1e4) ** 0.8
        for trial, start in trials[:2]:
            if trial.collapsed is not None:
                break
            gain = self._gain(search, trial, smaller) if smaller else math.inf
            is_far = is_hopeless and smaller is not None and smaller.loglik + 2 * gain < bar
            most = _HOPELESS if is_far else _LONGEST
            # Where the sample cannot show the gain, a climb on it only undoes what is known.
            is_shown = survey.is_whole or gain > self._noise(setting, k)
            theta = trial.theta if is_shown else start
            effort = Effort(bar, most_passes=most, tolerance=tolerance, warms=is_shown)
            solution = finish_found(survey, setting, theta, effort)
            if solution.collapsed is None:
                return self.keep(setting, k, solution)
        # With no sound start, k may be more than the rows can bear.
        return known or smaller or self.thoroughly(setting, k, bar)

    def thoroughly(self, setting: Setting, k: int, _bar: float) -> Solution | None:
        """As `maximise`, or better where a quick maximum is higher than that finds."""
        survey, known = self._survey, self._get(setting, k)
        is_subtle = self._is_subtle(setting, k)
        bar, solution = known.bar if known else -math.inf, None
        if (
            known and survey.is_whole and setting.model.is_shrunk
        ):  # its search has done much already
            search = self._search(setting, math.inf)
            search.climb(known.theta)
            search.explore(k, search.spent + search_budget(setting.model, k, survey.census.n, 0))
            found = finish_found(survey, setting, (search.best(k) or known).theta, Effort())
            solution = found if found.collapsed is None else None
        elif not is_subtle:
            solution = maximise(survey, setting, k, bar)
        if known and (solution is None or solution.score < known.score - _TOLERANCE):
            own = finish_found(survey, setting, known.theta, Effort(warms=False))
            if own.score > (solution.score if solution else -math.inf):
                solution = own
        if solution is None and is_subtle:
            solution = maximise(survey, setting, k)
        self._known.pop((setting.model, setting.has_flat, k), None)
        return self.keep(setting, k, solution)

    def _neighbourly_starts(self, search: Search, k: int, splits: int) -> Iterator[Floats]:
        setting, model = search.setting, search.model
        if larger := self._get(setting, k + 1):
            for merge in search.merges(larger.theta)[:2]:
                yield moves.replaced(model, larger.theta, merge.pair, merge.page)
        if smaller := self._get(setting, k - 1):
            yield from islice(search.growths(smaller.theta), splits)
        shared = setting._replace(model=model._replace(sigma_kind=SHARED))
        if model.sigma_kind == FREE and (plainer := self._get(shared, k)):
            yield plainer.theta

    def _fresh_starts(self, setting: Setting, k: int, count: int) -> list[Floats]:
        search = self._search(setting, fewest_searched(setting.model, k))
        starts = [search.start(k, number) for number in range(count)]
        if (screened := screened_start(setting, search.block, k)) is not None:
            starts.append(screened)
        if search.block is self._survey.kept:
            return starts
        return [search.climb(start, _FRESH).theta for start in starts]

    def _gain(self, search: Search, trial: Solution, smaller: Solution) -> float:
        """What a climb on the kept rows has gained, scaled to all the rows."""
        if self._survey.is_whole:
            return trial.loglik - smaller.loglik
        before = search.climb(smaller.theta, 1).loglik
        return (trial.loglik - before) * self._survey.census.n / search.block.counts.sum()

    def _is_subtle(self, setting: Setting, k: int) -> bool:
        """Whether component k gains something, but too little for the kept rows to show."""
        known, smaller = self._get(setting, k), self._get(setting, k - 1)
        gain = known.loglik - smaller.loglik if known and smaller else 0.0
        return k > 1 and self._price(setting, k) < gain < self._noise(setting, k)

    def _noise(self, setting: Setting, k: int) -> float:
        """Twice what a maximum of the kept rows loses on all the rows."""
        survey = self._survey
        surplus = 0.0 if survey.is_whole else survey.census.n / survey.kept.counts.sum() - 1
        return setting.unknowns(k) * surplus

    def _price(self, setting: Setting, k: int) -> float:
        """The log-likelihood that BIC charges for component k."""
        added = setting.model.parameter_count(k) - setting.model.parameter_count(k - 1)
        return added * math.log(self._survey.census.n) / 2

    def _search(self, setting: Setting, size: float) -> Search:
        survey = self._survey
        key = setting.model, setting.has_flat, min(1.5 * size, len(survey.kept.values))
        if key not in self._searches:
            self._searches[key] = new_search(setting, survey.kept, size, survey.census.n)
        return self._searches[key]

    def _get(self, setting: Setting, k: int) -> Solution | None:
        return self._known.get((setting.model, setting.has_flat, k))

    def keep(self, setting: Setting, k: int, solution: Solution | None) -> Solution | None:
        known = self._get(setting, k)
        if known and (solution is None or known.score >= solution.score):
            return known
        if solution and len(solution.theta) == k:
            self._known[setting.model, setting.has_flat, k] = solution
        return solution
