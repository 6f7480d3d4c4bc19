"""Signs in a sample of how it was recorded: a grid, a pile-up, far values, a sharp edge."""

import math

import numpy as np

from pcfmix.base.arrays import Floats
from pcfmix.base.jit import helper, kernel
from pcfmix.data.observations import count_below
from pcfmix.data.points import Points

FAR = 25.0  # robust sigmas
_QUARTILES_APART = 1.349  # sigmas
_FEWEST_BESIDE_A_PILE = 8  # distinct values
_MOST_PILES = 4


@kernel
def inspect(points: Points) -> tuple[int, float, float, float]:
    """Return the index of a pile-up or -1, the recording step or 0, and the two fences."""
    values, weights, blurs = points
    low, high = fences(values, weights)
    # A far value, such as a sentinel, need not be on the grid.
    first, end = count_below(values, low), count_below(values, high)
    step = _find_step(values[first:end], weights[first:end], blurs[first:end])
    return _find_pile(points, step), step, low, high


@kernel
def fences(values: Floats, weights: Floats) -> tuple[float, float]:
    """Beyond these, values are far from the bulk. Infinite if the bulk has no width."""
    total = below = first = median = third = 0.0
    for weight in weights:
        total += weight
    for i in range(values.size):
        first = values[i] if below < 0.25 * total else first
        median = values[i] if below < 0.5 * total else median
        third = values[i] if below <= 0.75 * total else third
        below += weights[i]
    reach = FAR / _QUARTILES_APART * (third - first) if third > first else np.inf
    return median - reach, median + reach


@helper
def _find_step(values: Floats, weights: Floats, blurs: Floats) -> float:
    """A grid matters, and is no accident, only if it has made several ties."""
    tied, repeats, total, most, least = 0, 0.0, 0.0, 0.0, np.inf
    for i in range(values.size):
        if blurs[i] > 0.0:
            return 0.0
        tied += weights[i] >= 2.0
        repeats += max(weights[i] - 1.0, 0.0)
        total, most = total + weights[i], max(most, weights[i])
        least = min(least, values[i] - values[i - 1]) if i else least
    is_coarse = repeats > 0.25 * total or (most >= 8.0 and repeats > 0.02 * total)
    if tied < 3 or not is_coarse or values[-1] - values[0] > 1e9 * least:
        return 0.0
    # Steps such as a third are seldom saved exactly, but a few values could fit any loose grid.
    slack = 0.02 if values.size > 7 else 1e-4
    step, steps = least, 0.0
    for i in range(1, values.size):
        steps += np.rint((values[i] - values[i - 1]) / step)
        step = (values[i] - values[0]) / steps
    for value in values:
        place = (value - values[0]) / step
        if abs(place - np.rint(place)) > slack:
            return 0.0
    return step


@helper
def _find_pile(points: Points, step: float) -> int:
    """One value whose count is out of all line: more easily at an extreme, as at a limit."""
    values, weights, blurs = points
    last = values.size - 1
    total, heaviest, most = 0.0, 0, 0.0
    for i in range(last + 1):
        total += weights[i]
        if blurs[i] == 0.0 and weights[i] > most:
            heaviest, most = i, weights[i]
    if last < _FEWEST_BESIDE_A_PILE:  # then only a limit that holds all but a few odd values
        is_alone = step == 0.0 and most >= 20.0 and 0.0 < total - most <= 2.0 * last
        return heaviest if is_alone and (heaviest == 0 or heaviest == last) else -1
    if most < 4.0:
        return -1
    # The usual count is the largest but for a few, which may be piles themselves.
    usual, larger = most, 0
    while larger < _MOST_PILES and usual > 1.0:
        next_largest = 1.0
        for i in range(last + 1):
            if blurs[i] == 0.0:
                larger += weights[i] == usual
                next_largest = weights[i] if next_largest < weights[i] < usual else next_largest
        usual = next_largest if larger <= _MOST_PILES else usual
    for end, inward in ((0, 1), (last, -1)):
        count = weights[end] if blurs[end] == 0.0 else 0.0
        beside = max(weights[end + inward], weights[end + 2 * inward], weights[end + 3 * inward])
        if count > max(3.0 * usual, 1.5 * beside * (blurs[end + inward] == 0.0), 1e-5 * total):
            return end
        # Where ties are rare, they are rarest in a tail.
        if step == 0.0 and usual <= 3.0 and count >= max(4.0, 2.0 * beside, 1e-5 * total):
            return end
        if step > 0.0 and count > 1.5 * beside + 4.0 * math.sqrt(beside) + 2.0:
            return end
    if most <= max(4.0 * (usual + math.sqrt(usual)), 1e-3 * total):
        return -1
    # A real peak, narrower than the step, spills into the next values.
    near = far = 0.0
    for i in range(max(heaviest - 2, 0), min(heaviest + 2, last) + 1):
        steps = np.rint(abs(values[i] - values[heaviest]) / step) if step > 0.0 else 0.0
        near, far = near + weights[i] * (steps == 1.0), far + weights[i] * (steps == 2.0)
    return heaviest if near <= 1.5 * far + 4.0 * math.sqrt(far) + 2.0 else -1


def sharp_edges(values: Floats, weights: Floats) -> tuple[bool, bool]:
    """Whether the lowest values, and the highest, lie about as close as the next ones do.

    In a Gaussian's tail they spread over four times as far.
    """
    total = weights.sum()
    count = max(40.0, 0.01 * total)
    if total < 5 * count:
        return False, False
    marks = np.array([0.0, count, 2 * count])
    places = np.interp([marks, total - marks], np.cumsum(weights) - weights / 2, values)
    outer, inner = np.abs(np.diff(places)).T
    low, high = (outer < 1.7 * inner).tolist()
    return low, high
