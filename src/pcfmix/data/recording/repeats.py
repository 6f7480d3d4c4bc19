"""Rows that are copies of one another, as in resampled data or under survey weights."""

import math

from pcfmix.base.arrays import Floats
from pcfmix.base.jit import kernel

_LEAST = 1.6  # below it, ties may be chance on a grid too fine to be found
_RAGGED = 0.9  # the mean |log| of the ratio of neighbouring gaps: 0 on a grid, 1.39 at random
_HEAVIEST = 8.0  # times the mean weight, so that one pile-up does not count as copies of all
_FEWEST = 20


@kernel
def repetition(values: Floats, weights: Floats) -> float:
    """The factor by which copies inflate a chance gain in log-likelihood: Kish's Σw² / Σw.

    It is 1 if the values are evenly spaced, since heavy weights are then counts of a bin.
    """
    size = values.size
    if size < _FEWEST:
        return 1.0
    cap = total = squares = ragged = 0.0
    for i in range(size):
        cap += _HEAVIEST * weights[i] / size
    for i in range(size):
        total += min(weights[i], cap)
        squares += min(weights[i], cap) ** 2
    if squares < _LEAST * total:
        return 1.0
    for i in range(2, size):
        before, after = values[i - 1] - values[i - 2], values[i] - values[i - 1]
        ragged += abs(math.log((after + 1e-300) / (before + 1e-300))) / (size - 2)
    return squares / total if ragged > _RAGGED else 1.0
