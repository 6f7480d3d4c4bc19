"""Values that each have a known error, reduced to weighted points that keep both."""

import math
from typing import NamedTuple

import numpy as np

from pcfmix._compiled.jit import ZERO, helper, kernel
from pcfmix._util.arrays import Floats, Ints, frozen
from pcfmix._util.threads import map_in_order
from pcfmix.data.gate import Column, Limits, pieces
from pcfmix.data.points import CELL_SIGMA, VALUE, WEIGHT, Points, tally, write_cell
from pcfmix.data.sketch.condense import group_starts

# A cell's row: Σ w·(1, d, d², d³, u, u², u·d), for an offset d and a squared error u. Once they
# are summed, its anchor and the largest cell sigma to report are added.
_W, _D, _D2, _D3, _U, _U2, _UD, _ANCHOR, _WIDEST = range(9)
_SUMS = _UD + 1
_SQUARED_ERROR = 3  # the row of written points after CELL_SIGMA
# These are chosen by hand.
_OCTAVES = 24  # of variance, on each side of the usual one
_SLOTS = 1 << 13
_SEARCH_REACH = 0.7  # of an error: no component is narrower, so no cell need be much narrower


class NoisyPoints(NamedTuple):
    """Like `Points`, but a value may recur with another error."""

    values: Floats
    weights: Floats
    cell_sigmas: Floats
    errors: Floats


def in_order(values: Floats, weights: Floats, cell_sigmas: Floats, errors: Floats) -> NoisyPoints:
    order = np.argsort(values)
    return NoisyPoints(*(frozen(field[order]) for field in (values, weights, cell_sigmas, errors)))


class _Layout(NamedTuple):
    """Cells by place, and by class of error. A class is the leading bits of u."""

    borders: Floats  # between places
    slots: Ints  # how many borders lie below each of many equal steps, to shorten the search
    start: float
    per_slot: float
    anchors: Floats  # a value in each place, from which d is taken
    homes: Ints  # (places, classes): the place that each cell is merged into
    per_unit: float
    per_usual: float
    shift: int
    first_class: int


def condense_noisy(points: NoisyPoints, cells: int, bluntness: float, usual: float) -> NoisyPoints:
    """Fewer points, to search on. See `group_starts` for `cells` and `bluntness`."""
    values, errors = Column(points.values, points.weights), Column(points.errors)
    span = float(points.errors.min()), float(points.errors.max())
    guide = tally(points.values, points.weights, points.cell_sigmas)
    starts = group_starts(guide, cells, bluntness)
    few = gather_noisy(values, errors, guide, starts, usual, span, _SEARCH_REACH)
    return few if few.values.size < points.values.size else points


def gather_noisy(
    column: Column,
    errors: Column,
    guide: Points,
    starts: Ints,
    usual: float,
    span: Limits,
    reach: float = 0.0,
) -> NoisyPoints:
    """Sort values into cells by place, as `starts` splits `guide`, and by size of error.

    Each cell becomes up to four points with its three moments of the value, and its mean,
    variance and covariance of the squared error. NaN values are skipped. `span` is the range
    of the errors. Places are merged until they span `reach` times their error.
    """
    layout = _layout(guide, starts[:-1], usual, span, reach)

    def fill(rows: range) -> Floats:
        table = np.zeros((*layout.homes.shape, _SUMS))
        for piece in pieces(rows):
            _add_values(table, layout, *column.read(piece), errors.read(piece)[0])
        return table

    table = np.asarray(sum(map_in_order(fill, column.tasks())))
    places, classes = table[..., _W].nonzero()
    # A merged cell is wide only because its errors are, and hides no narrow component.
    widths = np.diff(layout.borders, prepend=guide.values[0], append=guide.values[-1])
    rows = np.column_stack([table[places, classes], layout.anchors[places], widths[places] / 2])
    out = np.empty((4, 4 * len(rows)))
    count = _write_cells(rows, 1 / layout.per_unit, np.empty((3, 2)), out)
    values, weights, cell_sigmas, squares = out[:, :count]
    return in_order(values, weights, cell_sigmas, np.sqrt(squares) * usual)


def _layout(guide: Points, starts: Ints, usual: float, span: Limits, reach: float) -> _Layout:
    anchors = guide.values[starts]
    borders = (guide.values[starts[1:] - 1] + anchors[1:]) / 2
    start, end = anchors[[anchors.size // 16, -1 - anchors.size // 16]].tolist()
    step = max((end - start) / _SLOTS, 1e-300)
    slots = np.searchsorted(borders, start + step * np.arange(_SLOTS + 1))
    slots[[0, -1]] = 0, borders.size

    # A class's width biases the estimates by its fourth power, and their errors fall as √n.
    bits = math.ceil(math.log2(max(guide.weights.sum(), 1.0)) / 8 - 0.9)
    if reach:  # a search can do with half as many classes
        bits -= 1
    shift = 52 - min(max(bits, -1), 4)
    ratios = np.clip(span, usual * 2 ** (-_OCTAVES / 2), usual * 2 ** (_OCTAVES / 2)) / usual
    first, last = (np.square(ratios).view(np.int64) >> shift).tolist()
    is_new = np.ones((anchors.size, last + 1 - first), dtype=np.bool_)
    if reach:
        least = usual * np.sqrt((np.arange(first + 1, last + 1) << shift).view(np.float64))
        with np.errstate(all="ignore"):  # with no error, the steps are NaN and nothing is merged
            steps = np.floor((anchors - start)[:, None] / (reach * np.append(span[0], least)))
            is_new[1:] = np.diff(steps, axis=0) != 0
    homes = np.maximum.accumulate(np.where(is_new, np.arange(anchors.size)[:, None], 0))
    unit = float(guide.values[-1] - guide.values[0]) or 1.0
    return _Layout(
        borders, slots, start, 1 / step, anchors, homes, 1 / unit, 1 / usual, shift, first
    )


@kernel
def _add_values(
    table: Floats, layout: _Layout, values: Floats, weights: Floats, errors: Floats
) -> None:
    last_class = table.shape[1] - 1
    for i in range(values.size):
        value, weight = values[i], weights[i] if weights.size else 1.0
        if value != value or weight == 0.0:
            continue
        u = (errors[i] * layout.per_usual) ** 2
        bits = (np.float64(u).view(np.int64) >> layout.shift) - layout.first_class
        kind = np.uint64(min(max(int(bits), 0), last_class))
        place = np.uint64(layout.homes[_place_of(layout, value), kind])
        d = (value - layout.anchors[place]) * layout.per_unit
        row = table[place, kind]
        row[_W] += weight
        row[_D] += weight * d
        row[_D2] += weight * d * d
        row[_D3] += weight * d * d * d
        row[_U] += weight * u
        row[_U2] += weight * u * u
        row[_UD] += weight * u * d


@helper
def _place_of(layout: _Layout, value: float) -> np.uint64:
    slot = np.uint32(min(max((value - layout.start) * layout.per_slot, 0.0), _SLOTS - 1.0))
    low, high = layout.slots[slot], layout.slots[slot + np.uint32(1)]
    while low < high:
        middle = (low + high) >> 1
        is_above = layout.borders[np.uint64(middle)] < value
        low, high = (middle + 1, high) if is_above else (low, middle)
    return np.uint64(low)


@kernel
def _write_cells(rows: Floats, unit: float, pair: Floats, out: Floats) -> int:
    """Write up to four points for each cell's row, and return their number."""
    count = ZERO
    for row in rows:
        mean, u = row[_D] / row[_W], row[_U] / row[_W]
        variance, covariance = row[_D2] / row[_W] - mean * mean, row[_UD] / row[_W] - mean * u
        is_tied = not variance > 1e-10 * mean * mean  # but for rounding
        sums = (row[_W], row[_D], 0.0 if is_tied else row[_D2], row[_D3])
        slope = 0.0 if is_tied else covariance / variance
        rest = math.sqrt(max(row[_U2] / row[_W] - u * u - slope * covariance, 0.0))
        copies = 2 if rest > 1e-6 * u else 1
        for node in range(write_cell(pair, ZERO, row[_ANCHOR], unit, sums, np.float64(0.0))):
            centre = u + slope * ((pair[VALUE, node] - row[_ANCHOR]) / unit - mean)
            for copy in range(copies):
                out[VALUE, count] = pair[VALUE, node]
                out[WEIGHT, count] = pair[WEIGHT, node] / copies
                out[CELL_SIGMA, count] = min(pair[CELL_SIGMA, node], row[_WIDEST])
                out[_SQUARED_ERROR, count] = max(centre + rest * (2 * copy + 1 - copies), 0.01 * u)
                count += 1
    return count
