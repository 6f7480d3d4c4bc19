"""Count a column's values exactly, in one pass, if few of them are distinct."""

import numpy as np

from pcfmix.base.arrays import Floats
from pcfmix.base.gate import Column
from pcfmix.base.jit import kernel
from pcfmix.base.threads import map_in_order
from pcfmix.data.points import Points, pool, tally

MOST_DISTINCT = 1 << 14

_BITS = 15  # so that the hash table is at most half full
_SHIFT, _HALF, _LAST = np.uint64(64 - _BITS), np.uint64(32), np.uint64((1 << _BITS) - 1)
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def count_distinct(column: Column) -> tuple[Points, float] | None:
    """Each value with its weight, and the count of missing ones, or None if they are too many.

    Infinite values, and those outside the column's limits, are counted like any other.
    """
    # Most columns show in their first rows that they are continuous.
    tasks = column.tasks()
    if len(tasks) > 1 and _count(column, range(2 * MOST_DISTINCT)) is None:
        return None
    points, missing = tally(np.empty(0)), 0.0
    for counted in map_in_order(lambda rows: _count(column, rows), tasks):
        if counted is None:
            return None
        points, missing = pool([points, counted[0]]), missing + counted[1]
        if points.values.size > MOST_DISTINCT:
            return None
    return points, missing


def _count(column: Column, rows: range) -> tuple[Points, float] | None:
    table, totals = np.zeros((1 << _BITS, 2)), np.zeros(2)
    for values, weights in column.chunks(rows):
        if not _add_to_table(values, weights, table, totals):
            return None
    values, weights = table[table[:, 1] > 0].T
    return tally(values, weights), float(totals[1])


@kernel
def _add_to_table(values: Floats, weights: Floats, table: Floats, totals: Floats) -> bool:
    """Each row of `table` is a value and its weight. `totals` counts distinct and missing ones."""
    for i in range(values.size):
        value = values[i] + 0.0  # turns -0 into 0
        weight = weights[i] if weights.size else 1.0
        if value != value:
            totals[1] += weight
        elif weight > 0.0:
            bits = np.float64(value).view(np.uint64)
            slot = ((bits ^ (bits >> _HALF)) * _GOLDEN) >> _SHIFT
            while table[slot, 0] != value and table[slot, 1] > 0.0:
                slot = (slot + np.uint64(1)) & _LAST
            if table[slot, 1] == 0.0:
                table[slot, 0] = value
                totals[0] += 1.0
                if totals[0] > MOST_DISTINCT:
                    return False
            table[slot, 1] += weight
    return True
