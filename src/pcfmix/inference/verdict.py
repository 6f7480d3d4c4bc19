"""Whether each component is resolved: needed by the data, and distinct from its neighbours."""

import math
from collections.abc import Iterable
from enum import Enum, auto

import numpy as np

from pcfmix.data.model import FREE, LOG_SIGMA, LOG_WEIGHT, MEAN, Model
from pcfmix.estimators.likelihood.maximise import finish
from pcfmix.estimators.likelihood.spikes import FEWEST_VALUES, ONE_VALUE, TOO_FINE, host_of
from pcfmix.inference.landscape import LEVEL, MOST_DEEPENING, Landscape, normal_depth
from pcfmix.inference.neighbours import changes_between, distances
from pcfmix.inference.profile import Trace

_DEPTH = normal_depth(LEVEL)


class Doubt(Enum):
    """Why a component is not resolved."""

    SPARE = auto()  # the data are fitted about as well without it
    CROWDED = auto()  # its intervals overlap a neighbour's
    LONE = auto()  # it accounts for one value
    UNDERSAMPLED = auto()  # it is narrower than the bins


def chance_gain(model: Model, k: int) -> float:
    """The score that a k-th component gains by chance in fewer than 1 sample in 20.

    Measured by the calibration benchmark. More components offer chance more places.
    """
    by_weights = (4.0, 2.5) if model.equal_weights else (7.5, 4.0)
    return by_weights[model.sigma_kind != FREE] + math.log(max(k - 1, 1))


def find_doubts(landscape: Landscape) -> dict[int, Doubt]:
    """The components of the maximum that are not resolved, each with the main reason."""
    surface, best = landscape.surface, landscape.best
    counts = surface.data.weights.sum() * np.exp(best.theta[:, LOG_WEIGHT])
    doubts = {j: Doubt.UNDERSAMPLED for j in np.flatnonzero(best.holds == TOO_FINE).tolist()}
    doubts |= dict.fromkeys(
        np.flatnonzero((best.holds == ONE_VALUE) | (counts < FEWEST_VALUES)).tolist(), Doubt.LONE
    )
    if spare := _spare_components(landscape):
        # The others are judged in the fit without it, where one of them may be spare in turn.
        smaller = finish(surface.data, surface.model, landscape.smaller[0][0], surface.work)
        if len(spare) < len(counts):
            inherited = find_doubts(Landscape(surface, smaller, len(smaller.theta)))
            twins = distances(best.theta, smaller.theta).argmin(axis=0).tolist()
            doubts = {
                j: inherited[twin] for j, twin in enumerate(twins) if twin in inherited
            } | doubts
        return doubts | {j: Doubt.SPARE for j in spare if counts[j] >= FEWEST_VALUES}
    unplaced = set(doubts)
    for j in range(len(counts) - 1):
        pair = {j, j + 1} - unplaced
        if pair and not _are_apart(landscape, j, pair):
            doubts |= dict.fromkeys(pair, Doubt.CROWDED)
    return doubts


def _spare_components(landscape: Landscape) -> set[int]:
    """Those missing from a smaller fit that is about as good, and those that absorb them."""
    surface, best = landscape.surface, landscape.best
    theta = best.theta
    bar = best.score - chance_gain(surface.model, len(theta))
    spare: set[int] = set()
    for smaller, score in landscape.smaller:
        if score > bar:
            changes = changes_between(theta, smaller)
            gone = int(changes.argmax())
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
        ]
        # Two profiles settle most cases. A close one takes them all, as the intervals do.
        if gaps[field] == 0 or room(field, (profiler.trace(*way, _DEPTH) for way in inward)) < 1e-6:
            return False
        if room(field, (profiler.trace(*way, _DEPTH * MOST_DEEPENING) for way in inward)) > 0.3:
            return True
        return (
            room(field, (t for way, t in landscape.traces(LEVEL).items() if way[0] in tested))
            > 1e-6
        )

    return are_apart_in(MEAN) or (
        landscape.surface.model.sigma_kind == FREE and are_apart_in(LOG_SIGMA)
    )
