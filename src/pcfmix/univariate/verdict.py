"""Whether each component is resolved: needed by the data, and distinct from its neighbours."""

import math
from collections.abc import Iterable
from enum import Enum, auto

import numpy as np

from pcfmix.model.model import FREE
from pcfmix.model.rules import LOG_SIGMA, LOG_WEIGHT, MEAN
from pcfmix.univariate.neighbours import (
    chance_gain,
    changes_between,
    distances,
    lacks_a_place,
    missing_from,
)
from pcfmix.univariate.profile import LEVEL, MOST_DEEPENING, Landscape, Trace, normal_depth
from pcfmix.univariate.solver.maximise import Maximum, finish
from pcfmix.univariate.solver.newton import Iterate
from pcfmix.univariate.solver.spikes import FEWEST_VALUES, ONE_VALUE, TOO_FINE, UNSEEN, host_of

_DEPTH = normal_depth(LEVEL)
_OPEN_WEIGHT = 10.0  # a relative standard error
# Chance has only one place to try: χ² at 5%, for a weight and a sigma, or for a weight alone.
_CHANCE_IN_PLACE = (3.0, 1.92)


class Doubt(Enum):
    """Why a component is not resolved."""

    SPARE = auto()  # the data are fitted about as well without it
    CROWDED = auto()  # its intervals overlap a neighbour's
    LONE = auto()  # it accounts for one value
    UNDERSAMPLED = auto()  # it is narrower than the bins
    EMPTY = auto()  # its place was given, and the data show nothing there
    OPEN = auto()  # the bins are too few to determine it
    UNSEEN = auto()  # nearly all of it is outside the range that was measured


def find_doubts(landscape: Landscape) -> dict[int, Doubt]:
    """The components of the maximum that are not resolved, each with the main reason."""
    surface, best = landscape.surface, landscape.best
    if core := landscape.core:
        return _inherited(landscape, core) | dict.fromkeys(landscape.lost, Doubt.SPARE)
    counts = best.counts
    doubts = {
        j: Doubt.UNDERSAMPLED for j in np.flatnonzero(best.active_bounds == TOO_FINE).tolist()
    }
    doubts |= dict.fromkeys(
        np.flatnonzero((best.active_bounds == ONE_VALUE) | (counts < FEWEST_VALUES)).tolist(),
        Doubt.LONE,
    )
    is_unseen = counts < UNSEEN * best.population * np.exp(best.theta[:, LOG_WEIGHT])
    if surface.data.ends.size:  # beyond a censoring limit, only the count is known
        is_unseen |= landscape.profiler.errors[:, MEAN] > np.ptp(surface.data.values)
    doubts |= dict.fromkeys(np.flatnonzero(is_unseen).tolist(), Doubt.UNSEEN)
    is_open = np.isinf(landscape.profiler.errors[:, MEAN])
    is_open |= landscape.profiler.errors[:, LOG_WEIGHT] > _OPEN_WEIGHT
    if surface.data.step or surface.data.lower.size:
        doubts = dict.fromkeys(np.flatnonzero(is_open).tolist(), Doubt.OPEN) | doubts
    empty = _empty_places(landscape)
    doubts |= dict.fromkeys(empty, Doubt.EMPTY)
    fits = [fit for fit in landscape.smaller if not lacks_a_place(best.iterate, fit)]
    if spare := _spare_components(best, fits) - empty:
        # The others are judged in the fit without it, where one of them may be spare in turn.
        smaller = finish(surface.data, fits[0], surface.work)
        if len(spare) < len(counts) and smaller.score > -math.inf:
            doubts = _inherited(landscape, smaller) | doubts
        return doubts | {j: Doubt.SPARE for j in spare if counts[j] >= FEWEST_VALUES}
    unplaced = set(doubts)
    for j in range(len(counts) - 1):
        pair = {j, j + 1} - unplaced
        if pair and not empty & {j, j + 1} and not _are_apart(landscape, j, pair):
            doubts |= dict.fromkeys(pair, Doubt.CROWDED)
    return doubts


def _inherited(landscape: Landscape, smaller: Maximum) -> dict[int, Doubt]:
    """For each component, the doubt on its twin in a smaller fit."""
    doubts = find_doubts(Landscape(landscape.surface, smaller, len(smaller.theta)))
    twins = distances(landscape.best.theta, smaller.theta).argmin(axis=0).tolist()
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
            changes, gone = (
                changes_between(theta, smaller.theta),
                missing_from(best.iterate, smaller),
            )
            spare |= {gone, host_of(theta, gone), *np.flatnonzero(changes > 0.5).tolist()}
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
