"""Signs in a sample of how it was recorded: a grid, a pile-up, far values, a sharp edge.

The thresholds are rules of thumb, chosen by hand. None has a stated false-alarm rate.
"""

import math

import numpy as np

from pcfmix._compiled.jit import either, helper, kernel
from pcfmix._util.arrays import Floats
from pcfmix.data.points import Points, count_below

FAR = 25.0  # robust sigmas
_TAIL, _OUT = 2.5, 4.0  # robust sigmas: where a tail starts, and where a Gaussian's has ended
_MOST_OUT = 60.0  # values; a power law with more than these would have crossed the fences
_QUARTILES_APART = 1.349  # sigmas, in a Gaussian
_FEWEST_BESIDE_A_PILE = 8  # distinct values
_LARGEST_COUNTS = 4
UNEVEN = -1.0  # in place of a step that changes along the scale, as with significant figures


@kernel
def inspect(points: Points) -> tuple[int, float, float, float]:
    """Return the index of a pile-up or -1, the recording step, 0 or UNEVEN, and two limits.

    Values beyond the limits may be scatter. They are the fences, or closer if the tails are heavy.
    """
    values, weights, cell_sigmas = points
    low, high = fences(values, weights)
    # A far value, such as a sentinel, need not be on the grid.
    first, end = count_below(values, low), count_below(values, high)
    step = _find_step(values[first:end], weights[first:end], cell_sigmas[first:end])
    if has_heavy_tails(values, weights, low, high):
        inward = (high - low) / 2 * (1 - _OUT / FAR)
        low, high = low + inward, high - inward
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


@kernel
def has_heavy_tails(values: Floats, weights: Floats, low: float, high: float) -> bool:
    """Whether both tails thin out as slowly as a power law, though the sample is too small to be
    sure of reaching its fences, `low` and `high`.
    """
    centre, sigma = (low + high) / 2, (high - low) / 2 / FAR
    farthest = max(centre - values[0], values[values.size - 1] - centre) if values.size else 0.0
    if not farthest > _OUT * sigma:
        return False
    total = below = above = out = last = 0.0
    for i in range(values.size):
        offset = values[i] - centre
        total += weights[i]
        if offset < -_TAIL * sigma:
            below += weights[i]
        if offset > _TAIL * sigma:
            above += weights[i]
        if abs(offset) > _OUT * sigma:
            out += weights[i]
        if abs(offset) > farthest / 1.5:
            last += weights[i]
    tails = below + above
    is_spread = last <= max(0.6 * tails, 4.0)  # and so no pair of outlying groups
    is_slow = max(0.3 * tails, 2.0) <= out <= _MOST_OUT
    return min(below, above) > 0.0 and 3.0 <= tails <= 0.25 * total and is_spread and is_slow


@helper
def _find_step(values: Floats, weights: Floats, cell_sigmas: Floats) -> float:
    """A grid matters, and is no accident, only if it has made several ties."""
    tied, repeats, total, most = 0, 0.0, 0.0, 0.0
    for i in range(values.size):
        if cell_sigmas[i] > 0.0:
            return 0.0
        tied += weights[i] >= 2.0
        repeats += max(weights[i] - 1.0, 0.0)
        total, most = total + weights[i], max(most, weights[i])
    if tied < 3 or not (repeats > 0.25 * total or (most >= 8.0 and repeats > 0.02 * total)):
        return 0.0
    # Where nearly all values are common ones, the rare ones may be slips, and have no say.
    rare, common, few = max(2.0, 0.01 * most), 0, 0.0
    for weight in weights:
        if weight >= rare:
            common += 1
        else:
            few += weight
    least = rare if common >= 3 and few <= 0.02 * total else 0.0
    step = _even_step(values, weights, least)
    smooth = sparse = 0.0
    before = last = -1
    for i in range(values.size):
        if weights[i] >= least:
            if before >= 0:
                below, above = values[last] - values[before], values[i] - values[last]
                if max(below, above) < 1.3 * min(below, above):
                    smooth += weights[last]
                    if min(below, above) > 1.5 * step:
                        sparse += weights[last]
            before, last = last, i
    is_uneven = total > 5 * values.size > 25 and smooth > 0.6 * total and sparse > 0.1 * total
    return UNEVEN if is_uneven else step


@helper
def _even_step(values: Floats, weights: Floats, least: float) -> float:
    """The step of the values that have at least this weight, or 0 if they are on no grid."""
    count, step, first, last = 0, np.inf, 0.0, 0.0
    for i in range(values.size):
        if weights[i] >= least:
            step = min(step, values[i] - last) if count else step
            count, first, last = count + 1, first if count else values[i], values[i]
    if last - first > 1e9 * step:
        return 0.0
    steps, last = 0.0, first
    for i in range(values.size):
        if weights[i] >= least and values[i] > first:
            steps += np.rint((values[i] - last) / step)
            step, last = (values[i] - first) / steps, values[i]
    # Steps such as a third are seldom saved exactly, but a few values could fit any loose grid.
    slack = 0.02 if count > 7 or least > 0.0 else 1e-4
    for i in range(values.size):
        place = (values[i] - first) / step
        if weights[i] >= least and abs(place - np.rint(place)) > slack:
            return 0.0
    return step


@helper
def _find_pile(points: Points, step: float) -> int:
    """One value whose count is out of all line: more easily at an extreme, as at a limit."""
    values, weights, cell_sigmas = points
    last = values.size - 1
    total, heaviest, most = 0.0, 0, 0.0
    for i in range(last + 1):
        total += weights[i]
        if cell_sigmas[i] == 0.0 and weights[i] > most:
            heaviest, most = i, weights[i]
    if last < _FEWEST_BESIDE_A_PILE:  # then only a limit that holds all but a few odd values
        is_alone = step == 0.0 and most >= 20.0 and 0.0 < total - most <= 2.0 * last
        return heaviest if is_alone and (heaviest == 0 or heaviest == last) else -1
    if most < 4.0:
        return -1
    usual = _usual_count(weights, cell_sigmas, most)
    for end, inward in ((0, 1), (last, -1)):
        beyond = 0.0
        for at in range(end, end + inward * (last - 3), inward):
            is_exact = cell_sigmas[at] == 0.0 and weights[at] >= max(1e-5 * total, 4.0)
            is_candidate = is_exact and is_at_limit(weights[at], beyond)
            if is_candidate and _stands_out(points, at, inward, step, usual, total):
                return at
            beyond += weights[at]
            if not is_at_limit(most, beyond):
                break
    if most <= max(4.0 * (usual + math.sqrt(usual)), 1e-3 * total):
        return -1
    if step == 0.0:
        return heaviest
    if not 1 < heaviest < last - 1:
        return -1
    # A real peak, narrower than the step, spills into the next values.
    near = weights[heaviest - 1] + weights[heaviest + 1]
    far = weights[heaviest - 2] + weights[heaviest + 2]
    return heaviest if near <= min(1.5 * far + 4.0 * math.sqrt(far) + 2.0, 0.7 * most) else -1


@either
def is_at_limit(count: float, beyond: float) -> bool:
    """Whether a pile-up is the extreme, but for a few strays such as a sentinel."""
    return beyond <= max(min(count / 20.0, 3.0), count / 200.0)


@either
def is_cut_off(rest: Floats, value: float) -> bool:
    """Whether a pile-up beyond the increasing `rest` is their limit, and no far sentinel."""
    return bool(max(rest[0] - value, value - rest[-1]) < (rest[-1] - rest[0]) / 2)


@helper
def _usual_count(weights: Floats, cell_sigmas: Floats, most: float) -> float:
    """The largest count but for a few, which may be piles themselves."""
    usual, larger = most, 0
    while larger < _LARGEST_COUNTS and usual > 1.0:
        next_largest = 1.0
        for i in range(weights.size):
            if cell_sigmas[i] == 0.0:
                larger += weights[i] == usual
                next_largest = weights[i] if next_largest < weights[i] < usual else next_largest
        usual = next_largest if larger <= _LARGEST_COUNTS else usual
    return usual


@helper
def _stands_out(
    points: Points, at: int, inward: int, step: float, usual: float, total: float
) -> bool:
    values, weights, _ = points
    count, first, second = weights[at], weights[at + inward], weights[at + 2 * inward]
    beside = max(first, second, weights[at + 3 * inward])
    if step == 0.0:
        # Where ties are rare, they are rarest in a tail.
        return count > 3.0 * usual or (usual <= 3.0 and count >= 2.0 * beside)
    unit = step if step > 0.0 else abs(values[at + 2 * inward] - values[at + inward])
    if abs(values[at + inward] - values[at]) > 2.5 * unit and count >= max(8.0, 0.005 * total):
        return True
    # No Gaussian's counts rise faster towards it than they have been rising.
    expected = max(beside, first * first / second)
    return count > 1.25 * expected + 4.0 * math.sqrt(expected) + 2.0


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
    # On a coarse grid, all those values may be in the last step of an ordinary tail.
    is_tail = (weights[[1, -2]] > count) & (weights[[0, -1]] < 0.4 * weights[[1, -2]])
    low, high = ((outer <= 1.7 * inner) & ~is_tail).tolist()
    return low, high
