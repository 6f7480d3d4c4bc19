"""Whether each component is resolved: needed by the data, and distinct from its neighbours."""

import math
from enum import Enum, auto

import numpy as np

from pcfmix.base.arrays import Floats
from pcfmix.data.model import FREE, LOG_SIGMA, LOG_WEIGHT, MEAN, Model
from pcfmix.estimators.likelihood.maximise import Maximum
from pcfmix.estimators.likelihood.spikes import FEWEST_VALUES, ONE_VALUE, TOO_FINE
from pcfmix.inference.intervals import MOST_DEEPENING, normal_depth
from pcfmix.inference.neighbours import changes_between, smaller_fits
from pcfmix.inference.profile import Profiler, Surface

# As deep as a 95% interval ever goes, so that resolved neighbours' intervals never overlap.
SEPARATION_DEPTH = normal_depth(0.95) * MOST_DEEPENING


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
    return (5.5 if model.sigma_kind == FREE else 3.5) + math.log(max(k - 1, 1))


def find_doubts(surface: Surface, best: Maximum) -> dict[int, Doubt]:
    """The components of `best` that are not resolved, each with the main reason."""
    theta = best.theta
    doubts = dict.fromkeys(_spare_components(surface, best), Doubt.SPARE)
    counts = surface.data.weights.sum() * np.exp(theta[:, LOG_WEIGHT])
    for j, hold in enumerate(best.holds.tolist()):
        if hold == ONE_VALUE or (counts[j] < FEWEST_VALUES and j not in doubts):
            doubts[j] = Doubt.LONE
        elif hold == TOO_FINE and j not in doubts:
            doubts[j] = Doubt.UNDERSAMPLED
    unplaced = set(doubts)
    profiler = Profiler(surface, best)
    for j in range(len(theta) - 1):
        pair = {j, j + 1} - unplaced
        if pair and not _are_apart(profiler, j, pair):
            doubts |= dict.fromkeys(pair, Doubt.CROWDED)
    return doubts


def _spare_components(surface: Surface, best: Maximum) -> set[int]:
    """Those missing from a smaller fit that is about as good, and those that absorb them."""
    theta = best.theta
    if surface.model.equal_weights:  # a smaller fit is not a special case of this one
        return set()
    bar = best.score - chance_gain(surface.model, len(theta))
    spare: set[int] = set()
    for smaller, score in smaller_fits(surface, theta, bar):
        if score > bar:
            changes = changes_between(theta, smaller)
            gone = int(changes.argmax())
            distances = np.abs(theta[gone, MEAN] - theta[:, MEAN]) / np.exp(theta[:, LOG_SIGMA])
            distances[gone] = np.inf
            spare |= {gone, int(distances.argmin()), *np.flatnonzero(changes > 0.5).tolist()}
    return spare


def _are_apart(profiler: Profiler, left: int, tested: set[int]) -> bool:
    """Whether a component and the next have disjoint intervals, in mean or in sigma.

    One that is not `tested` has no interval to speak of, and counts as a point.
    """
    theta = profiler.maximum.theta
    fields = (MEAN, LOG_SIGMA) if profiler.surface.model.sigma_kind == FREE else (MEAN,)
    for field in fields:
        gap = theta[left + 1, field] - theta[left, field]
        reach = SEPARATION_DEPTH * sum(profiler.errors[j, field] for j in tested)
        if abs(gap) > 4 * reach:
            return True
        if abs(gap) > 0.3 * reach:
            room = abs(gap)
            for j in tested:
                side = int(math.copysign(1, gap if j == left else -gap))
                room -= abs(
                    profiler.trace(j, field, side, SEPARATION_DEPTH).limit - theta[j, field]
                )
            if room > 0:
                return True
    return False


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
