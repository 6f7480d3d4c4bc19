"""The rules for choosing k that one selection and a compiled batch share.

`parameters` are rows of weight, mean and sigma, in the same units as the other arguments.
"""

import math

import numpy as np

from pcfmix.base.arrays import Floats
from pcfmix.base.jit import either
from pcfmix.estimators.likelihood.spikes import FEWEST_VALUES, ONE_STEP, UNSEEN

_ALWAYS_TRIED, _LOOK_AHEAD = 9, 3
_OUTLIER_GAIN = 40.0  # of BIC
_FEW, _RARE, _NARROW = 10.0, 0.02, 0.02  # values, of all values, and of the mixture's deviation


@either
def last_k(best_k: int) -> int:
    """The largest k to try, given the best so far."""
    return max(_ALWAYS_TRIED, best_k + _LOOK_AHEAD)


@either
def is_overfitted(parameter_count: float, n: float) -> bool:
    """With a parameter for every other value, a likelihood measures nothing but luck."""
    return 2 * parameter_count > n


@either
def is_slight_gain(merit: float, best_merit: float, repeats: float) -> bool:
    """Whether a suspect fit would win, but by less than a gross outlier gives."""
    return best_merit - _OUTLIER_GAIN * repeats < merit < best_merit


@either
def has_lone_component(parameters: Floats, n: float) -> bool:
    """A component on one value is no group."""
    found = False
    for j in range(parameters.shape[0]):
        found |= n * parameters[j, 0] < FEWEST_VALUES
    return found


@either
def has_chance_bump(parameters: Floats, n: float) -> bool:
    """Whether a very narrow component holds few values. Chance or heaping often makes one."""
    mean = variance = 0.0
    for j in range(parameters.shape[0]):
        mean += parameters[j, 0] * parameters[j, 1]
    unit = parameters[0, 2]  # squares in the data's units could overflow
    for j in range(parameters.shape[0]):
        unit = max(unit, parameters[j, 2], abs(parameters[j, 1] - mean))
    for j in range(parameters.shape[0]):
        variance += (
            parameters[j, 0] * (math.hypot(parameters[j, 1] - mean, parameters[j, 2]) / unit) ** 2
        )
    found = False
    for j in range(parameters.shape[0]):
        is_few = parameters[j, 0] < max(_FEW / n, _RARE)
        found |= is_few and parameters[j, 2] < _NARROW * unit * math.sqrt(variance)
    return found


@either
def has_unseen_component(parameters: Floats, low: float, high: float, blur: float) -> bool:
    """Whether one of several components is nearly all outside the window."""
    found = False
    for j in range(parameters.shape[0]):
        mean, width = parameters[j, 1], math.sqrt(2.0) * math.hypot(parameters[j, 2], blur)
        found |= math.erf((high - mean) / width) - math.erf((low - mean) / width) < 2.0 * UNSEEN
    return found and parameters.shape[0] > 1


@either
def has_heap(parameters: Floats, step: float) -> bool:
    """Whether a component sits on a single step of a grid, right beside another."""
    found = False
    for j in range(parameters.shape[0]):
        for other in range(parameters.shape[0] if parameters[j, 2] < ONE_STEP * step else 0):
            reach = 2.5 * step + parameters[other, 2]
            found |= other != j and abs(parameters[j, 1] - parameters[other, 1]) < reach
    return found


@either
def is_a_comb(parameters: Floats, values: Floats) -> bool:
    """Whether a shared sigma has shrunk until most of the weight sits on single, tied values."""
    share = 0.0
    for j in range(parameters.shape[0]):
        mean, reach = parameters[j, 1], 2.0 * parameters[j, 2]
        if np.searchsorted(values, mean + reach) - np.searchsorted(values, mean - reach) < 2:
            share += parameters[j, 0]
    return share > 0.5
