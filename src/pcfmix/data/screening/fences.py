"""Where each column's far outliers begin: many robust sigmas out, if they are few and scattered."""

import numpy as np

from pcfmix._util.arrays import Floats
from pcfmix.data.recording import Code
from pcfmix.data.rows import Block
from pcfmix.data.screening.steps import FAR

_SIGMAS_PER_MAD = 1.4826  # 1 / Φ⁻¹(3/4)
# These, and the thresholds on groups below, are chosen by hand.
_MOST_SCATTER = 0.2  # more than this share of a column is a population, however wide
_FEWEST_IN_GROUP = 5
_MOST_WIDENINGS = 64
_MOST_CODES = 3  # side by side, such as 997, 998 and 999
LOW, HIGH = range(2)  # the rows of a fence, or of any other box


def beyond(values: Floats, box: Floats) -> np.ndarray:
    """Which cells lie outside the box. A NaN does not."""
    return (values < box[LOW]) | (values > box[HIGH])


def centres_and_spreads(block: Block) -> tuple[Floats, Floats]:
    """Each column's median, and a robust sigma that is 0 only if the column is constant."""
    columns = np.ascontiguousarray(block.values.T)
    centres = _medians(columns, block.weights)
    with np.errstate(invalid="ignore", over="ignore"):
        distances = np.abs(columns - centres[:, None])
    distances[distances == 0] = np.nan
    return centres, _SIGMAS_PER_MAD * np.nan_to_num(_medians(distances, block.weights))


def first_fence(centres: Floats, reaches: Floats) -> Floats:
    """Low and high limits, (2, d). A column that seems constant has none."""
    with np.errstate(over="ignore", invalid="ignore"):
        limits = centres + reaches * np.array([[-1.0], [1.0]])
    return np.where(reaches > 0, limits, [[-np.inf], [np.inf]])


def far_codes(fence: Floats, centres: Floats, far: Block) -> list[Code]:
    """Values beyond the fence that many rows share exactly, with few other values near them."""
    codes: list[Code] = []
    is_far = np.isfinite(far.values) & beyond(far.values, fence)
    for a in np.flatnonzero(is_far.any(axis=0)).tolist():
        values, places = np.unique(far.values[is_far[:, a], a], return_inverse=True)
        counts = np.bincount(places, far.counts[is_far[:, a]])
        below, reach = np.append(0.0, counts.cumsum()), 0.1 * np.abs(values - centres[a])
        first, end = values.searchsorted(values - reach), values.searchsorted(values + reach)
        is_alone = (end - first <= _MOST_CODES) | (counts > 0.8 * (below[end] - below[first]))
        # One row with a large weight is as likely to be a measurement.
        is_shared = (counts >= _FEWEST_IN_GROUP) & (np.bincount(places) > 1)
        codes += [(a, value) for value in values[is_alone & is_shared].tolist()]
    return codes


def widened(fence: Floats, centres: Floats, far: Block, n: float) -> Floats:
    """Move the fence past every population among the `far` rows, which are some of `n`."""
    for column, code in far_codes(fence, centres, far):
        far = far.take(far.values[:, column] != code)
    fence = fence.copy()
    for a in np.flatnonzero(beyond(far.values, fence).any(axis=0)):
        for _ in range(_MOST_WIDENINGS):
            values = far.values[:, a]
            is_far = np.isfinite(values) & beyond(values, fence[:, a])
            offsets, counts = values[is_far] - centres[a], far.counts[is_far]
            members = _population(offsets, counts, fence[:, a] - centres[a], n)
            if not members.any():
                break
            group = Block(offsets[members, None], counts[members])
            middle, spread = (float(one[0]) for one in centres_and_spreads(group))
            reach = max(FAR * spread, 0.05 * abs(middle))
            fence[LOW, a] = min(fence[LOW, a], centres[a] + middle - reach)
            fence[HIGH, a] = max(fence[HIGH, a], centres[a] + middle + reach)
    return fence


def _population(offsets: Floats, counts: Floats, limits: Floats, n: float) -> np.ndarray:
    """Which far values form one: all if they are many, or else a tight and isolated group."""
    if counts.sum() > max(_MOST_SCATTER * n, _FEWEST_IN_GROUP) or not offsets.size:
        return np.ones(offsets.size, dtype=bool)
    order = np.argsort(offsets)
    ordered, below = offsets[order], np.append(0.0, counts[order].cumsum())

    def within(share: float) -> Floats:
        reach = share * np.abs(offsets)
        first = np.searchsorted(ordered, offsets - reach)
        return below[np.searchsorted(ordered, offsets + reach, side="right")] - below[first]

    # Even scatter puts a third of the wider count in the narrower range, or half at its edge.
    near, around = within(0.1), within(0.3)
    is_group = (near >= _FEWEST_IN_GROUP) & (near > 0.8 * around)
    is_group &= (2 * near - around > 4 * np.sqrt(around)) | (near > 0.3 * counts.sum())
    # What lies inside the fence has not been counted.
    is_group &= (0.7 * offsets < limits[LOW]) | (0.7 * offsets > limits[HIGH])
    heart = offsets[np.where(is_group, near, 0.0).argmax()]
    return (np.abs(offsets - heart) <= 0.1 * abs(heart)) & is_group.any()


def _medians(columns: Floats, weights: Floats) -> Floats:
    """The lower median of each row of `columns`, without its NaNs."""
    each = np.arange(len(columns))
    if not weights.size:
        known = np.count_nonzero(columns == columns, axis=1)
        return np.sort(columns, axis=1)[each, (known - 1) // 2]
    order = np.argsort(columns, axis=1)
    ordered = np.take_along_axis(columns, order, axis=1)
    below = np.cumsum(weights[order] * (ordered == ordered), axis=1)
    return ordered[each, (below >= below[:, -1:] / 2).argmax(axis=1)]
