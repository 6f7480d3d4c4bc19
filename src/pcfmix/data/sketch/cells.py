"""The pass itself: one read of the values into a count and three moments for each bin."""

import math
from typing import Any, NamedTuple

import numpy as np

from pcfmix._compiled.jit import ZERO, kernel, summing_helper
from pcfmix._compiled.lanes import aligned
from pcfmix._compiled.simd import SEVERAL, add_powers, add_several
from pcfmix._util.arrays import Floats
from pcfmix._util.threads import map_in_order
from pcfmix.data.gate import LARGEST_VALUE, OPEN, Column, Limits, check_magnitude
from pcfmix.data.points import Points, write_cell, write_point, written_points
from pcfmix.data.sketch.grid import FIRST_FILLED, MISSING, Grid, bin_count, divert, locate, tail_bin

_BLOCK = 512  # values located at once; chosen by hand


class Cells(NamedTuple):
    """For each bin, sums[bin, p] = Σ w·dᵖ, with d = (value - anchors[bin]) / unit.

    The anchor is the first value that fell in the bin (NaN while it is empty). So a bin of
    tied values has exact zeros for moments, and a narrow peak loses no digits.
    The rows before `FIRST_FILLED` only count.
    """

    anchors: Floats
    sums: Floats
    unit: float


class _Cuts(NamedTuple):
    is_cut: bool
    window: Limits
    censor: Limits  # see `closed_sides`


def fill_cells(column: Column, grid: Grid, unit: float) -> Cells:
    """Read the whole column once, on all cores."""
    is_cut = (column.window, column.censor) != (OPEN, OPEN)
    cuts = _Cuts(is_cut, column.window, closed_sides(column.censor))

    def fill(rows: range) -> Cells:
        cells = _empty_cells(bin_count(grid), unit)
        bins = np.empty(_BLOCK, dtype=np.int32)
        for values, weights in column.chunks(rows, as_stored=True):
            room = bins, np.empty(_BLOCK, values.dtype)
            check_magnitude(_add_values(cells, grid, values, weights, room, cuts))
        return cells

    parts = map_in_order(fill, column.tasks())
    total = next(parts)
    for part in parts:
        _add_cells(total, part)
    return total


def closed_sides(censor: Limits) -> Limits:
    """NaN for each open side, which not even an infinite value is at or beyond."""
    low, high = (side if math.isfinite(side) else math.nan for side in censor)
    return low, high


def to_points(cells: Cells, counts_rows: bool) -> Points:
    """`counts_rows` says that every value had a weight of 1."""
    out = np.empty((3, 2 * cells.anchors.size))
    return written_points(out, _write_cells(cells, counts_rows, out))


def _empty_cells(count: int, unit: float) -> Cells:
    anchors = np.full(count, np.nan)
    anchors[MISSING:FIRST_FILLED] = 0.0
    return Cells(anchors, aligned(count, 4), unit)


@kernel
def _add_values(
    cells: Cells, grid: Grid, values: Floats, weights: Floats, room: tuple[Any, Floats], cuts: _Cuts
) -> float:
    """Add values to their cells. Stops at a value that is too large and returns it, or else 0."""
    anchors, sums = cells.anchors, cells.sums
    per_unit, (bins, rest) = 1.0 / cells.unit, room
    missing = 0.0
    for start in range(0, values.size, _BLOCK):
        block = values[start : start + _BLOCK]
        block_weights = weights[start : start + _BLOCK]
        locate(grid, block, bins)
        if cuts.is_cut or sums[MISSING, 0] > missing:  # one NaN foretells more
            divert(cuts.window, cuts.censor, block, bins, rest)
            block = rest[: block.size]
        missing = sums[MISSING, 0]
        is_sorted = bins[0] == bins[block.size - 1] and not weights.size
        if is_sorted and _add_to_one(sums, anchors[bins[0]], bins, block, per_unit):
            continue
        for first in range(0, block.size, SEVERAL):
            is_usual = first + SEVERAL <= block.size and not weights.size
            if is_usual and add_several(sums, anchors, bins, block, first, per_unit):
                continue
            for i in range(first, min(first + SEVERAL, block.size)):
                at = np.uint32(i)
                value, cell = np.float64(block[at]), np.uint32(bins[at])
                weight = block_weights[at] if weights.size else 1.0
                offset = value - anchors[cell]
                if offset == offset:
                    add_powers(sums, cell, weight, offset * per_unit)
                elif value != value:
                    sums[MISSING, 0] += weight
                elif weight > 0.0:
                    if abs(value) > LARGEST_VALUE:
                        return float(value)
                    if cell == 0:
                        cell = np.uint32(tail_bin(grid, value))
                    if sums[cell, 0] == 0.0:
                        anchors[cell] = value
                    add_powers(sums, cell, weight, (value - anchors[cell]) * per_unit)
    return 0.0


@summing_helper
def _add_to_one(
    sums: Floats, anchor: float, bins: np.ndarray, block: Floats, per_unit: float
) -> bool:
    """Add the values if all have the same bin. One by one, each would wait for the last."""
    cell, others = bins[0], 0
    first = second = third = 0.0
    for i in range(block.size):
        d = (block[i] - anchor) * per_unit
        first, second, third = first + d, second + d * d, third + d * d * d
        others |= bins[i] ^ cell
    if others or anchor != anchor:
        return False
    sums[cell, 0] += block.size
    sums[cell, 1] += first
    sums[cell, 2] += second
    sums[cell, 3] += third
    return True


@kernel
def _add_cells(total: Cells, part: Cells) -> None:
    """Add cells on the same grid, moving the part's moments to the total's anchors."""
    for cell in range(FIRST_FILLED):
        total.sums[cell, 0] += part.sums[cell, 0]
    for cell in range(FIRST_FILLED, part.anchors.size):
        s, t = part.sums[cell], total.sums[cell]
        if s[0] == 0.0:
            continue
        if t[0] == 0.0:
            total.anchors[cell] = part.anchors[cell]
        d = (part.anchors[cell] - total.anchors[cell]) / total.unit
        t[0] += s[0]
        t[1] += s[1] + d * s[0]
        t[2] += s[2] + d * (2.0 * s[1] + d * s[0])
        t[3] += s[3] + d * (3.0 * s[2] + d * (3.0 * s[1] + d * s[0]))


@kernel
def _write_cells(cells: Cells, counts_rows: bool, out: Floats) -> int:
    count = ZERO
    for cell in range(FIRST_FILLED, cells.anchors.size):
        s = cells.sums[cell]
        if counts_rows and s[0] == 2.0 and s[1] != 0.0:  # the anchor and one other value
            anchor = cells.anchors[cell]
            other = anchor + s[1] * cells.unit
            for value in (min(anchor, other), max(anchor, other)):
                count = write_point(out, count, value, np.float64(1.0), np.float64(0.0))
        elif s[0] > 0.0:
            sums = (s[0], s[1], s[2], s[3])
            count = write_cell(out, count, cells.anchors[cell], cells.unit, sums, np.float64(0.0))
    return count
