"""Fits that may have the best BIC, and yet are no answer to how many groups there are.

`parameters` are rows of weight, mean and sigma, in the same units as the other arguments.
"""

import math
from typing import NamedTuple

import numpy as np

from pcfmix._compiled.jit import either
from pcfmix._util.arrays import Floats
from pcfmix.data.gate import Limits
from pcfmix.inference.criteria import FEWEST_VALUES, RULED_OUT, SOUND, SUSPECT
from pcfmix.univariate.solver.spikes import ONE_STEP, UNSEEN

# Chosen by hand.
_FEW, _RARE, _NARROW = 10.0, 0.02, 0.02  # values, of all values, and of the mixture's deviation
_COMB = 0.1  # of all values; fewer may be outliers


class Circumstances(NamedTuple):
    """What is known of the data and the model, beside the estimates."""

    n: float
    window: Limits
    step: float
    base_error: float
    spare_cells: float  # the bins or steps that the data could show apart, less the parameters
    values: Floats  # the distinct ones, if they have a shared sigma and no errors; or else empty
    has_errors: bool
    has_background: bool
    is_labelled: bool


@either
def standing(parameters: Floats, given: Circumstances) -> int:
    """SOUND, SUSPECT or RULED_OUT, for one fit and for each in a batch."""
    k, low, high = parameters.shape[0], given.window[0], given.window[1]
    narrowest, lightest = np.inf, np.inf
    for j in range(k):
        narrowest, lightest = min(narrowest, parameters[j, 2]), min(lightest, parameters[j, 0])
    # The tails of peaks outside the window are background.
    is_outside = parameters[0, 1] < low - narrowest or parameters[k - 1, 1] > high + narrowest
    if k > 1 and (given.spare_cells < 1 or (given.has_background and is_outside)):
        return RULED_OUT
    if not given.has_errors and _has_heap(parameters, given.step):
        return RULED_OUT
    if given.values.size and _is_a_comb(parameters, given.values):
        return RULED_OUT
    is_bump = not given.has_errors and _has_chance_bump(parameters, given.n)
    if not given.is_labelled and (is_bump or given.n * lightest < FEWEST_VALUES):
        return SUSPECT
    return SUSPECT if _has_unseen_component(parameters, low, high, given.base_error) else SOUND


@either
def step_count(values: Floats, step: float) -> float:
    """How many steps the values could show apart, with those beyond their ends."""
    return (values[-1] - values[0]) / step + 3.5 if step else np.inf


@either
def _has_chance_bump(parameters: Floats, n: float) -> bool:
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
def _has_unseen_component(parameters: Floats, low: float, high: float, base_error: float) -> bool:
    """Whether one of several components is nearly all outside the window."""
    found = False
    for j in range(parameters.shape[0]):
        mean, width = parameters[j, 1], math.sqrt(2.0) * math.hypot(parameters[j, 2], base_error)
        found |= math.erf((high - mean) / width) - math.erf((low - mean) / width) < 2.0 * UNSEEN
    return found and parameters.shape[0] > 1


@either
def _has_heap(parameters: Floats, step: float) -> bool:
    """Whether a component sits on a single step of a grid, right beside another."""
    found = False
    for j in range(parameters.shape[0]):
        if parameters[j, 2] < ONE_STEP * step:
            for other in range(parameters.shape[0]):
                reach = 2.5 * step + parameters[other, 2]
                found |= other != j and abs(parameters[j, 1] - parameters[other, 1]) < reach
    return found


@either
def _is_a_comb(parameters: Floats, values: Floats) -> bool:
    """Whether a shared sigma has shrunk until most of the weight, or most components, sit on
    single, tied values.
    """
    share = teeth = 0.0
    for j in range(parameters.shape[0]):
        mean, reach = parameters[j, 1], 2.0 * parameters[j, 2]
        if np.searchsorted(values, mean + reach) - np.searchsorted(values, mean - reach) < 2:
            share, teeth = share + parameters[j, 0], teeth + 1
    return share > 0.5 or (share > _COMB and 2 * teeth > parameters.shape[0])
