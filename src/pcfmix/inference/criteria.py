"""How much a component must gain: rules that every solver, and the compiled batch, share."""

import math

from pcfmix._compiled.jit import either
from pcfmix.model.model import FREE, Model
from pcfmix.model.rules import Rules

# How a fit stands as an answer to how many groups there are. A suspect one must gain a lot.
SOUND, SUSPECT, RULED_OUT = range(3)
FEWEST_VALUES = 1.9  # a component that accounts for fewer is no population
ALWAYS_TRIED = 9  # components, as in mclust
_LOOK_AHEAD = 3  # chosen by hand: overlapping peaks gain little until the last is in place
OUTLIER_GAIN = 40.0  # of BIC; chosen by hand, as about what one gross outlier gives


@either
def last_k(best_k: int, always_tried: int) -> int:
    """The largest k to try, given the best so far."""
    return max(always_tried, best_k + _LOOK_AHEAD)


@either
def is_overfitted(parameter_count: float, n: float) -> bool:
    """With a parameter for every other value, a likelihood measures nothing but chance."""
    return 2 * parameter_count > n


@either
def is_slight_gain(merit: float, best_merit: float) -> bool:
    """Whether a fit would win, but by too little for a suspect one."""
    return best_merit - OUTLIER_GAIN < merit < best_merit


def chance_gain(model: Model | Rules, k: int) -> float:
    """The score that a k-th component of one column gains by chance in under 1 sample in 20.

    Measured by the calibration benchmark. More components offer chance more places.
    """
    if_free, otherwise = (4.0, 2.5) if model.equal_weights else (7.5, 4.0)
    own = model.own_kinds.count(FREE) if isinstance(model, Model) else 0
    return (if_free + own if model.sigma_kind == FREE else otherwise) + math.log(max(k - 1, 1))
