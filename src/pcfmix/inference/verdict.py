"""Whether each component is resolved: needed by the data, and distinct from its neighbours."""

import math
from enum import Enum, auto

import numpy as np

from pcfmix.base.arrays import Floats
from pcfmix.data.model import FREE, LOG_SIGMA, LOG_WEIGHT, MEAN, Model
from pcfmix.estimators.likelihood.maximise import finish
from pcfmix.estimators.likelihood.spikes import FEWEST_VALUES, ONE_VALUE, TOO_FINE
from pcfmix.inference.landscape import LEVEL, MOST_DEEPENING, Landscape, normal_depth
from pcfmix.inference.neighbours import changes_between, distances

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
    return (6.5 if model.sigma_kind == FREE else 4.0) + math.log(max(k - 1, 1))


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
        return doubts | dict.fromkeys(spare, Doubt.SPARE)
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
    if surface.model.equal_weights:  # a smaller fit is not a special case of this one
        return set()
    bar = best.score - chance_gain(surface.model, len(theta))
    spare: set[int] = set()
    for smaller, score in landscape.smaller:
        if score > bar:
            changes = changes_between(theta, smaller)
            gone = int(changes.argmax())
            z = (theta[gone, MEAN] - theta[:, MEAN]) / np.exp(theta[:, LOG_SIGMA])
            heights = theta[:, LOG_WEIGHT] - theta[:, LOG_SIGMA] - z * z / 2
            heights[gone] = -np.inf
            spare |= {gone, int(heights.argmax()), *np.flatnonzero(changes > 0.5).tolist()}
    return spare


def _are_apart(landscape: Landscape, left: int, tested: set[int]) -> bool:
    """Whether a component and the next have disjoint intervals, in mean or in sigma.

    One that is not `tested` has no interval to speak of, and counts as a point.
    """
    profiler, theta = landscape.profiler, landscape.best.theta

    def are_disjoint(field: int, deepening: Floats) -> bool:
        gap = theta[left + 1, field] - theta[left, field]
        reach = sum(_DEPTH * deepening[j] * profiler.errors[j, field] for j in tested)
        if abs(gap) > 4 * reach:  # no profile strays so far from its parabola
            return True
        # Measured across the pair, since the two may trade roles along a profile.
        top_of_lower, bottom_of_upper = sorted(theta[left : left + 2, field])
        for j in tested:
            side = int(math.copysign(1, gap if j == left else -gap))
            trace = profiler.trace(j, field, side, _DEPTH * deepening[j])
            pairs = np.array(trace.points)[:, left : left + 2, field]
            top_of_lower = max(top_of_lower, pairs.min(axis=1).max())
            bottom_of_upper = min(bottom_of_upper, pairs.max(axis=1).min())
        return bool(bottom_of_upper - top_of_lower > 1e-6 * abs(gap))

    # The true depth takes every profile to find, so try its two extremes first.
    least, most = np.ones(len(theta)), np.full(len(theta), MOST_DEEPENING)
    fields = (MEAN, LOG_SIGMA) if landscape.surface.model.sigma_kind == FREE else (MEAN,)
    return any(
        are_disjoint(field, most)
        or (are_disjoint(field, least) and are_disjoint(field, landscape.deepening))
        for field in fields
    )


def overlapping(means: Floats, sigmas: Floats, errors: Floats, depth: float) -> list[int]:
    """The components within `depth` standard errors of a neighbour, in both mean and sigma."""
    found = set()
    for j in range(means.size):
        for other in {max(j - 1, 0), min(j + 1, means.size - 1)} - {j}:
            # However loosely a neighbour is placed, it stays among the values it accounts for.
            reach = depth * errors[j, 1] + min(depth * errors[other, 1], 2 * sigmas[other])
            apart = abs(means[j] - means[other]) > reach
            if not (apart or abs(sigmas[j] - sigmas[other]) > depth * errors[[j, other], 2].sum()):
                found.add(j)
    return sorted(found)
