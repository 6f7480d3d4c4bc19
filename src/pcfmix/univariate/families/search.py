"""The search among a family's maxima. Gaussians, which are found quickly, show where to start."""

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress

import numpy as np

from pcfmix._util.arrays import Floats
from pcfmix._util.errors import InputError
from pcfmix.model.model import FREE, SHARED, Model
from pcfmix.model.rules import Rules, changes_between
from pcfmix.univariate.families.cells import Reading
from pcfmix.univariate.families.surface import FINISH, SEARCH, STAY, End, Surface, as_gaussians
from pcfmix.univariate.solver.families.densities import (
    CENTRE,
    GAMMA,
    KIND,
    LOG_SCALE,
    LOG_WEIGHT,
    SKEW,
    TAIL,
)
from pcfmix.univariate.solver.maximise import maximise, scout, summary_cells
from pcfmix.univariate.solver.moves import merge_down
from pcfmix.univariate.solver.newton import Effort
from pcfmix.univariate.solver.search import CLEAR_GAIN, SAME_SCORE, Maxima
from pcfmix.univariate.solver.starts import MANY

# These are chosen by hand, and checked by the populations benchmark.
_HASTY = SEARCH._replace(evaluations=14)
_ROUGH_FINISH = FINISH._replace(tolerance=0.03, rough_start=True)
_SPARE_GAUSSIANS = 3  # a family's component may take several
_MOST_SPLITS, _MOST_FINISHED, _CLOSE = 4, 3, 1.0
_NO_GAIN, _HOPELESS = 1e-4, 2.0
_RUGGED = 5000  # values: more have few maxima of like height, so a smaller fit need not be the best


def merged(gaussians: Floats, k: int) -> Floats:
    """Rows of log-weight, mean and log-sigma, with the likest pairs made one until k are left."""
    merge_down(gaussians := gaussians.copy(), k)
    return gaussians[:k]


def halves_of(component: Floats) -> Floats:
    halves = np.array([component, component])
    shifts = np.array([-0.6, 0.6]) * min(math.exp(as_gaussians(halves)[0, LOG_SCALE]), 2.0)
    halves[:, LOG_WEIGHT] -= math.log(2)
    halves[:, CENTRE] += shifts
    halves[:, LOG_SCALE] += (component[KIND] == GAMMA) * shifts - 0.25
    halves[:, SKEW] = halves[:, SKEW].clip(-1.0, 1.0)
    return halves


class Search:
    """For one model. `simpler` is the search of a model that this one contains."""

    def __init__(self, reading: Reading, model: Model, simpler: Search | None = None) -> None:
        self.reading, self.model, self._simpler = reading, model, simpler
        self.full = Surface(reading.full, model, reading.frame)
        self._summaries: dict[int, Surface] = {}
        self._scouted: Maxima | None = None
        self._glimpses: dict[int, list[End]] = {}
        self._efforts: dict[int, Effort] = {}
        self._scores: dict[int, float] = {}
        self._rough: dict[int, list[End]] = {}
        self._best: dict[int, End] = {}

    def summary(self, k: int) -> Surface:
        cells = summary_cells(MANY * math.ceil(k / MANY), self.reading.evidence.n) * 3 // 4
        if cells not in self._summaries:
            view = self.reading.summary(cells)
            self._summaries[cells] = Surface(view, self.model, self.reading.frame)
        return self._summaries[cells]

    def glimpse(self, k: int, most: int) -> list[End]:
        """A few hasty climbs on the summary for `most` components, best first."""
        if k not in self._glimpses:
            surface = self.summary(most)
            if self._simpler:
                starts = [end.theta for end in self._simpler.glimpse(k, most)[:1]]
            else:
                found = (self._gaussians(size, most) for size in (k, k + 1)[: 1 + (k > 1)])
                starts = [surface.start(merged(each, k)) for each in found if len(each) >= k]
                if k > 1 and (smaller := self.glimpse(k - 1, most)):
                    starts += list(self._splits(smaller[0]))[:1]
            self._glimpses[k] = _ranked(surface, starts, _HASTY if k > 1 else SEARCH)
        return self._glimpses[k]

    def rough_score(self, k: int, most: int) -> float:
        """Of the best glimpse, on all the data, since flexible components can overfit a summary."""
        if k not in self._scores:
            self._scores[k] = -math.inf
            for end in self.glimpse(k, most)[:1]:
                exact = self.full.climb(end.theta, STAY, is_scored=False).loglik
                self._scores[k] = exact + end.score - end.loglik
        return self._scores[k]

    def give_up(self, k: int, bar: float) -> None:
        """If a glimpse was far below this log-likelihood, look for no other maximum with k."""
        if (
            k not in self._rough
            and k in self._scores
            and -math.inf < self._scores[k] < bar - _HOPELESS
        ):
            self._rough[k] = self._glimpses[k][:1]
            self._efforts[k] = _ROUGH_FINISH

    def best(self, k: int) -> End:
        """It has fewer components, if k distinct ones do no better."""
        if k not in self._best:
            best, rough = End(np.empty(0)), self.rough(k)
            for end in rough[:_MOST_FINISHED]:
                if best.score == -math.inf or end.score > rough[0].score - _CLOSE:
                    effort = self._efforts.get(k, FINISH)
                    if k > 1 and self.full.view is not self.summary(k).view:
                        drift = effort._replace(tolerance=max(effort.tolerance, 1e-4))
                        end = self.summary(k).climb(end.theta, drift, is_scored=False)
                    found = self.full.climb(end.theta, effort)
                    best = found if found.score > best.score + _NO_GAIN else best
            if k > 1 and not self.model.equal_weights and not self._gains_clearly(k, best):
                smaller = self.best(k - 1)
                if not best.score > max(smaller.score, smaller.loglik) + _NO_GAIN:
                    best = smaller
            if best.score == -math.inf:
                raise InputError("these data have no fit under this model, apart from spikes")
            self._best[k] = best
        return self._best[k]

    def rough(self, k: int) -> list[End]:
        """Distinct maxima on the summary, best first."""
        if k not in self._rough:
            surface = self.summary(k)
            found = _ranked(surface, self._starts(k), SEARCH)
            if found and (k > 1 or self.model.standard.own):
                found = _ranked(surface, self._variations(found[0]), SEARCH, found)
            self._rough[k] = found
        return self._rough[k]

    def without_each(self, end: End) -> list[End]:
        """The maxima on the summary that are left when each component in turn is taken out."""
        surface, k = self.summary(len(end.components)), len(end.components)
        effort = SEARCH._replace(bar=surface.climb(end.theta, _HASTY).loglik - 2 * CLEAR_GAIN)
        return [surface.climb(np.delete(end.theta, j, axis=0), effort) for j in range(k)]

    @property
    def _is_rugged(self) -> bool:
        return self.reading.evidence.n < _RUGGED

    def _parents(self, k: int) -> list[End]:
        """Maxima with one component fewer."""
        is_known = k - 1 in self._rough or (self._is_rugged and k <= MANY)
        return self.rough(k - 1) if is_known else self.glimpse(k - 1, k)

    def _gains_clearly(self, k: int, best: End) -> bool:
        lower = max((end.loglik for end in self._parents(k)), default=-math.inf)
        return best.score > -math.inf and self.rough(k)[0].score > lower + CLEAR_GAIN

    def _gaussians(self, size: int, most: int) -> Floats:
        """The best that a scout finds with so many, or none."""
        most = min(most + _SPARE_GAUSSIANS, (places := self.summary(most).places).values.size - 1)
        if self._scouted is None or len(self._scouted.scores) < min(size, most) + 2:
            self._scouted = scout(places, self._rules, max(most, 1))
        iterates = self._scouted.iterates(size, self._rules) if size <= most else ()
        return next((iterate.theta for iterate in iterates), np.empty((0, 3)))

    @property
    def _rules(self) -> Rules:
        is_free = self.model.sigma_kind == FREE or not self.model.standard.log
        return Rules(FREE if is_free or self.model.standard.own else SHARED, 0.0, False)

    def _starts(self, k: int) -> Iterator[Floats]:
        surface = self.summary(k)
        places = surface.places
        yield from (end.theta for end in self._glimpses.get(k, ())[:2])
        if self._simpler:
            yield from (end.theta for end in self._simpler.rough(k)[:_MOST_FINISHED])
        else:
            # Equal slices, by their quartiles, which no far value can sway.
            below = (places.weights.cumsum() - places.weights / 2) / places.weights.sum()
            marks = np.interp((np.arange(k)[:, None] + (0.25, 0.5, 0.75)) / k, below, places.values)
            widths = np.maximum(marks[:, 2] - marks[:, 0], 1e-3 * np.ptp(marks) + 1e-12) / 1.3
            yield surface.start(np.column_stack([np.zeros(k), marks[:, 1], np.log(widths)]))
        if k == 1:
            return
        if not self._simpler:
            theta = self._gaussians(k, k)
            # Gaussians only point the way for tails of any other weight, so a scout may do.
            if places.values.size > k and (self._is_rugged or not self.model.standard.own):
                with suppress(InputError):
                    theta = maximise(places, places, self._rules, k).theta
            if len(theta) == k:
                yield surface.start(theta)
            for size in range(k + 1, k + 1 + _SPARE_GAUSSIANS, 1 if self._is_rugged else 2):
                if len(theta := self._gaussians(size, k)) > k:
                    yield surface.start(merged(theta, k))
                    heights = 2 * theta[:, LOG_WEIGHT] - theta[:, LOG_SCALE]
                    if self.model.standard.own:  # heavy tails take the place of the broad ones
                        yield surface.start(theta[np.argsort(-heights)[:k]])
        for smaller in self._parents(k)[: int(not self._simpler or self._is_rugged)]:
            yield from self._splits(smaller)
            yield from self._insertions(smaller, k)

    def _splits(self, parent: End) -> Iterator[Floats]:
        """Of the heaviest components, in turn."""
        for j in np.argsort(-parent.components[:, LOG_WEIGHT], kind="stable")[:_MOST_SPLITS]:
            yield np.vstack([halves_of(parent.theta[j]), np.delete(parent.theta, j, axis=0)])

    def _insertions(self, parent: End, k: int) -> Iterator[Floats]:
        """The Gaussians of a larger fit that are least like the parent's components."""
        if len(larger := self._gaussians(k + 1, k)):
            novelty = changes_between(
                larger * (0, 1, 1), as_gaussians(parent.components) * (0, 1, 1)
            )
            for row in self.summary(k).start(larger[np.argsort(-novelty, kind="stable")[:2]]):
                row[TAIL] = parent.theta[0, TAIL]
                yield np.insert(parent.theta, 1, row, axis=0)

    def _variations(self, end: End) -> Iterator[Floats]:
        """Other tails and skews, whose maxima lie apart."""
        own, k = len(self.model.standard.own), len(end.components)
        fresh = self.summary(k).start(as_gaussians(end.components))
        if own and (np.abs(fresh[:, TAIL] - end.components[:, TAIL]) > 1).any():
            yield fresh
        for j in range(
            k if own > 1 and k <= MANY and (self._is_rugged or not self._simpler) else 0
        ):
            theta = end.theta.copy()
            theta[:k, SKEW] = theta[:k, SKEW].clip(-2.0, 2.0)
            theta[j, SKEW] = -math.copysign(0.7, theta[j, SKEW])
            theta[:k, TAIL] = np.maximum(theta[:k, TAIL], fresh[:, TAIL] - 0.5)
            yield theta


def _ranked(
    surface: Surface, starts: Iterable[Floats], effort: Effort, found: Iterable[End] = ()
) -> list[End]:
    ends = list(found)
    for start in starts:
        end = surface.climb(start, effort._replace(bar=ends[0].score) if ends else effort)
        if end.score > -math.inf:
            ends = [other for other in ends if not 0 < end.score - other.score < SAME_SCORE]
            if all(abs(end.score - other.score) >= SAME_SCORE for other in ends):
                ends = sorted([*ends, end], key=lambda end: -end.score)
    return ends
