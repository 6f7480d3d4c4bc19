"""What the likelihood around a fit of one column shows of each component, for `diagnose`."""

import math
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pcfmix._util.arrays import Floats
from pcfmix.inference.criteria import chance_gain
from pcfmix.inference.diagnose import Doubt, diagnose, where
from pcfmix.model.model import FREE
from pcfmix.model.rules import LOG_SIGMA, LOG_WEIGHT, MEAN, distances
from pcfmix.results.estimates import LEVEL, normal_depth
from pcfmix.univariate.neighbours import absorbing, lacks_a_place, missing_from
from pcfmix.univariate.profile import MOST_DEEPENING, Landscape, Trace
from pcfmix.univariate.solver.maximise import Maximum, finish
from pcfmix.univariate.solver.newton import Iterate
from pcfmix.univariate.solver.spikes import ONE_VALUE, TOO_FINE, UNSEEN

_DEPTH = normal_depth(LEVEL)
_OPEN_WEIGHT = 10.0  # a relative standard error; chosen by hand
# Chance has only one place to try: χ² at 5%, for a weight and a sigma, or for a weight alone.
_CHANCE_IN_PLACE = (3.0, 1.92)


@dataclass
class Components:
    """The `Subject` of a landscape's maximum."""

    landscape: Landscape

    @property
    def counts(self) -> Floats:
        return self.landscape.best.counts

    def signs(self) -> Mapping[Doubt, Iterable[int]]:
        if self.landscape.core:
            return {Doubt.SPARE: self.landscape.lost}
        data, best = self.landscape.surface.data, self.landscape.best
        errors = self.landscape.profiler.errors
        is_unseen = best.counts < UNSEEN * best.population * np.exp(best.theta[:, LOG_WEIGHT])
        if data.ends.size:  # beyond a censoring limit, only the count is known
            is_unseen |= errors[:, MEAN] > np.ptp(data.values)
        is_open = np.isinf(errors[:, MEAN]) | (errors[:, LOG_WEIGHT] > _OPEN_WEIGHT)
        return {
            Doubt.EMPTY: self._empty,
            Doubt.SPARE: self._spare,
            Doubt.UNSEEN: where(is_unseen),
            Doubt.LONE: where(best.active_bounds == ONE_VALUE),
            Doubt.UNDERSAMPLED: where(best.active_bounds == TOO_FINE),
            Doubt.OPEN: where(is_open) if data.step or data.lower.size else (),
        }

    def compare(self, points: Set[int]) -> Mapping[int, Doubt]:
        """Beside a spare component, the others are judged in the fit without it."""
        landscape, k, doubts = self.landscape, self.counts.size, dict[int, Doubt]()
        if landscape.core:
            return self._inherited(landscape.core)
        if self._spare:
            smaller = finish(landscape.surface.data, self._smaller[0], landscape.surface.work)
            return self._inherited(smaller) if len(self._spare) < k else {}
        for j in range(k - 1):
            pair = {j, j + 1}.difference(points)
            if pair and not self._empty & {j, j + 1} and not _are_apart(landscape, j, pair):
                doubts |= dict.fromkeys(pair, Doubt.CROWDED)
        return doubts

    @cached_property
    def _empty(self) -> set[int]:
        return _empty_places(self.landscape)

    @cached_property
    def _smaller(self) -> list[Iterate]:
        best = self.landscape.best.iterate
        return [fit for fit in self.landscape.smaller if not lacks_a_place(best, fit)]

    @cached_property
    def _spare(self) -> set[int]:
        return _spare_components(self.landscape.best, self._smaller) - self._empty

    def _inherited(self, smaller: Maximum) -> dict[int, Doubt]:
        """For each component, the doubt on its twin in a smaller fit."""
        if smaller.score == -math.inf:
            return {}
        surface, theta = self.landscape.surface, self.landscape.best.theta
        doubts = diagnose(Components(Landscape(surface, smaller, len(smaller.theta))))
        twins = distances(theta, smaller.theta).argmin(axis=0).tolist()
        return {j: doubts[twin] for j, twin in enumerate(twins) if twin in doubts}


def _empty_places(landscape: Landscape) -> set[int]:
    """Components whose place was given, and without which the fit is about as good."""
    best = landscape.best.iterate
    bar = best.score - _CHANCE_IN_PLACE[best.rules.sigma_kind != FREE]
    fits = (fit for fit in landscape.smaller if fit.score > bar and lacks_a_place(best, fit))
    return {missing_from(best, fit) for fit in fits}


def _spare_components(best: Maximum, smaller_fits: list[Iterate]) -> set[int]:
    """Those missing from a smaller fit that is about as good, and those that absorb them."""
    theta = best.theta
    bar = best.score - chance_gain(best.rules, len(theta))
    spare: set[int] = set()
    for smaller in smaller_fits:
        if smaller.score > bar:
            spare |= absorbing(theta, smaller.theta, missing_from(best.iterate, smaller))
    return spare


def _are_apart(landscape: Landscape, left: int, tested: set[int]) -> bool:
    """Whether a component and the next have disjoint intervals, in mean or in sigma.

    One that is not `tested` has no interval to speak of, and counts as a point.
    """
    profiler, theta = landscape.profiler, landscape.best.theta
    gaps = theta[left + 1] - theta[left]

    def room(field: int, traces: Iterable[Trace]) -> float:
        """The share of the pair's gap that the traces leave. The two may trade roles on one."""
        pairs = np.concatenate([np.array(t.points)[:, left : left + 2, field] for t in traces])
        return (pairs.max(axis=1).min() - pairs.min(axis=1).max()) / abs(gaps[field])

    def are_apart_in(field: int) -> bool:
        reach = _DEPTH * sum(profiler.errors[j, field] for j in tested)
        if abs(gaps[field]) > 5 * reach:  # no profile strays so far from its parabola
            return True
        inward = [
            (j, field, int(math.copysign(1, gaps[field] * (1 if j == left else -1))))
            for j in tested
            if landscape.best.slots[3 * j + field] >= 0
        ]
        # Two profiles settle most cases. A close one takes them all, as the intervals do.
        if (
            not (inward and gaps[field])
            or room(field, (profiler.trace(*way, _DEPTH) for way in inward)) < 1e-6
        ):
            return False
        if room(field, (profiler.trace(*way, _DEPTH * MOST_DEEPENING) for way in inward)) > 0.3:
            return True
        return (
            room(field, (t for way, t in landscape.traces(LEVEL).items() if way[0] in tested))
            > 1e-6
        )

    return are_apart_in(MEAN) or (
        landscape.best.rules.sigma_kind == FREE and are_apart_in(LOG_SIGMA)
    )
