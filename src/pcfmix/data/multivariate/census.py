"""Sums over a table that do not depend on any mixture: counts, ranges and moments."""

from dataclasses import dataclass

import numpy as np

from pcfmix.base.arrays import Floats, Ints, frozen
from pcfmix.base.jit import kernel
from pcfmix.data.rows import Block

_MOST_STRAYS = 4096


@dataclass(frozen=True)
class Census:
    """Total weights of the rows used, of those among them with gaps, and of those left out.

    In the rows used, each column has `gaps` missing cells and lies within `ranges` (2, d).
    `strays` are the first few thousand rows outside the usual range, used or not.
    """

    rows: int
    n: float
    incomplete: float
    empty: float
    outside: float
    gaps: Floats
    ranges: Floats
    extreme: float
    strays: Block

    def __add__(self, other: "Census") -> "Census":
        low, high = zip(self.ranges, other.ranges, strict=True)
        strays = (np.concatenate(two) for two in zip(self.strays, other.strays, strict=True))
        return Census(
            self.rows + other.rows,
            self.n + other.n,
            self.incomplete + other.incomplete,
            self.empty + other.empty,
            self.outside + other.outside,
            self.gaps + other.gaps,
            np.array([np.minimum(*low), np.maximum(*high)]),
            max(self.extreme, other.extreme),
            Block(*(frozen(part[:_MOST_STRAYS]) for part in strays)),
        )


def take_census(usual: Floats, fence: Floats, block: Block) -> Census:
    """`usual` (2, d) is a range that some rows are known to span, inside the `fence` (2, d)."""
    found = np.empty(len(block.values), dtype=np.int64)
    d = block.values.shape[1]
    lacks = np.zeros(d + 1)
    count = _find_unusual(frozen(block.values), frozen(block.weights), frozen(usual), found, lacks)
    total = float(block.weights.sum()) if block.weights.size else len(block.values)
    unusual = block.take(found[:count])
    total -= unusual.counts.sum()
    values, weights = unusual.take(unusual.counts > 0).values, unusual.counts[unusual.counts > 0]
    gaps, is_outside = np.isnan(values), outside(values, fence)
    is_empty = gaps.all(axis=1)
    is_used = ~(is_outside | is_empty)
    known = np.concatenate([values[is_used], usual])
    strays = np.flatnonzero(outside(values, usual))[:_MOST_STRAYS]
    return Census(
        rows=len(block.values),
        n=float(total + weights @ is_used),
        incomplete=float(lacks[d] + weights @ (is_used & gaps.any(axis=1))),
        empty=float(weights @ is_empty),
        outside=float(weights @ is_outside),
        gaps=lacks[:d] + (weights * is_used) @ gaps,
        ranges=ranges_of(known),
        extreme=float(np.fmax.reduce(np.abs(values), axis=None, initial=0.0)),
        strays=Block(values[strays], weights[strays]),
    )


def ranges_of(values: Floats) -> Floats:
    """The least and greatest of each column, (2, d). NaN for a column with no values."""
    columns = np.ascontiguousarray(values.T)  # NumPy is slow to reduce across short rows
    return np.array([side.reduce(columns, axis=1, initial=np.nan) for side in (np.fmin, np.fmax)])


def outside(values: Floats, box: Floats) -> np.ndarray:
    return ((values < box[0]) | (values > box[1])).any(axis=1)


@kernel
def _find_unusual(
    values: Floats, weights: Floats, usual: Floats, found: Ints, lacks: Floats
) -> int:
    """List the rows that are empty, or have a cell outside the usual range.

    Over the others, `lacks` adds up the weight missing in each column, and last that with any gap.
    """
    count, d = 0, values.shape[1]
    for i in range(values.shape[0]):
        inside = gaps = 0
        for a in range(d):
            inside += (values[i, a] >= usual[0, a]) & (values[i, a] <= usual[1, a])
            gaps += values[i, a] != values[i, a]
        if not inside or inside + gaps < d:
            found[count] = i
            count += 1
        elif gaps:
            weight = weights[i] if weights.size else 1.0
            lacks[d] += weight
            for a in range(d):
                lacks[a] += weight * (values[i, a] != values[i, a])
    return count


def complete_rows(centres: Floats, units: Floats, fence: Floats, block: Block) -> Block:
    """The complete rows inside the fence that have weight, in working units."""
    is_inside = (block.values >= fence[0]) & (block.values <= fence[1])
    if not (is_inside.all() and block.counts.all()):
        block = block.take(is_inside.all(axis=1) & (block.counts > 0))
    return Block((block.values - centres) / units, block.counts)


def raw_moments(centres: Floats, units: Floats, fence: Floats, block: Block) -> Floats:
    """Σ w·zzᵀ over `complete_rows`, for z = (1, row)."""
    values, weights = complete_rows(centres, units, fence, block)
    z = np.vstack([np.ones(len(values)), values.T]) * np.sqrt(weights)
    return z @ z.T


def mean_and_covariance(moments: Floats) -> tuple[Floats, Floats]:
    """From `raw_moments`."""
    mean = moments[0, 1:] / moments[0, 0]
    return mean, moments[1:, 1:] / moments[0, 0] - np.outer(mean, mean)
