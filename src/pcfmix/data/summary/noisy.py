"""Values that each have a known error, reduced to weighted points that keep both."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from pcfmix.base.arrays import Floats, frozen
from pcfmix.base.jit import ZERO, helper, kernel
from pcfmix.data.points import Points, tally, write_cell
from pcfmix.data.summary.condense import group_starts

_OCTAVES = 24  # of variance, on each side of the usual one
_ONE = 1023 << 52  # the bits of 1.0

Chunk = tuple[Floats, Floats, Floats]  # values, weights (empty if all are 1), errors


class NoisyPoints(NamedTuple):
    """Like `Points`, but a value may recur with another error."""

    values: Floats
    weights: Floats
    blurs: Floats
    errors: Floats


def in_order(values: Floats, weights: Floats, blurs: Floats, errors: Floats) -> NoisyPoints:
    order = np.argsort(values)
    return NoisyPoints(*(frozen(field[order]) for field in (values, weights, blurs, errors)))


def condense_noisy(points: NoisyPoints, cells: int, usual: float) -> NoisyPoints:
    chunk = points.values, points.weights, points.errors
    few = gather_noisy([chunk], tally(*points[:3]), cells, usual)
    return few if few.values.size < points.values.size else points


def gather_noisy(chunks: Iterable[Chunk], guide: Points, cells: int, usual: float) -> NoisyPoints:
    """Sort values into cells by place, as `guide` would be condensed, and by size of error.

    Each cell becomes up to four points with its three moments of the value, and its mean,
    variance and covariance of the squared error. NaN values are skipped.
    """
    starts = group_starts(guide, cells)[1:-1]
    borders = np.full(1 << int(starts.size).bit_length(), np.inf)
    borders[: starts.size] = (guide.values[starts - 1] + guide.values[starts]) / 2
    # Finer cells get finer classes of error: from one for each doubling, to sixteen.
    shift = 53 - min(max(round(1.4 * math.log2(cells / 32)), 0), 4)
    table = np.zeros((starts.size + 1, ((2 * _OCTAVES) << 52) >> shift, 8))
    unit = float(guide.values[-1] - guide.values[0]) or 1.0
    for values, weights, errors in chunks:
        _add_values(table, borders, values, weights, errors, unit, usual, shift)
    rows = table[table[..., 0] > 0]
    out = np.empty((4, 4 * len(rows)))
    values, weights, blurs, squares = out[:, : _write_cells(rows, unit, np.empty((3, 2)), out)]
    return in_order(values, weights, blurs, np.sqrt(squares) * usual)


@kernel
def _add_values(
    table: Floats,
    borders: Floats,
    values: Floats,
    weights: Floats,
    errors: Floats,
    unit: float,
    usual: float,
    shift: int,
) -> None:
    """A row holds Σ w·(1, d, d², d³, u, u², u·d) and its first value, from which d is taken."""
    per_unit, per_usual = 1.0 / unit, 1.0 / usual
    for i in range(values.size):
        value, weight = values[i], weights[i] if weights.size else 1.0
        if value != value or weight == 0.0:
            continue
        group, half = ZERO, borders.size >> 1
        while half:
            group += half * (borders[np.uint64(group + half - 1)] < value)
            half >>= 1
        u = (errors[i] * per_usual) ** 2
        kind = (np.float64(u).view(np.int64) - _ONE + (_OCTAVES << 52)) >> shift
        _add(table[group, min(max(int(kind), 0), table.shape[1] - 1)], value, weight, u, per_unit)


@helper
def _add(row: Floats, value: float, weight: float, u: float, per_unit: float) -> None:
    if row[0] == 0.0:
        row[7] = value
    d = (value - row[7]) * per_unit
    row[0] += weight
    row[1] += weight * d
    row[2] += weight * d * d
    row[3] += weight * d * d * d
    row[4] += weight * u
    row[5] += weight * u * u
    row[6] += weight * u * d


@kernel
def _write_cells(rows: Floats, unit: float, pair: Floats, out: Floats) -> int:
    count = ZERO
    for row in rows:
        sums = (row[0], row[1], row[2], row[3])
        mean, u = row[1] / row[0], row[4] / row[0]
        variance, covariance = row[2] / row[0] - mean * mean, row[6] / row[0] - mean * u
        slope = covariance / variance if variance > 0.0 else 0.0
        rest = math.sqrt(max(row[5] / row[0] - u * u - slope * covariance, 0.0))
        copies = 2 if rest > 1e-6 * u else 1
        for node in range(write_cell(pair, ZERO, row[7], unit, sums, np.float64(0.0))):
            centre = u + slope * ((pair[0, node] - row[7]) / unit - mean)
            for copy in range(copies):
                out[0, count], out[1, count] = pair[0, node], pair[1, node] / copies
                out[2, count] = pair[2, node]
                out[3, count] = max(centre + rest * (2 * copy + 1 - copies), 0.01 * u)
                count += 1
    return count
