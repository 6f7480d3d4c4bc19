"""The memory that the solver's kernels work in."""

from typing import NamedTuple

import numpy as np

from pcfmix._util.arrays import Floats, Ints
from pcfmix.univariate.solver.blocks import new_scratch

MOST_STARTS = 7


class Work(NamedTuple):
    """For up to r rows: components and a background. After a climb, index 0 describes its end."""

    scratch: Floats
    derivatives: Floats  # (2, 3r + 2, 3r): see `evaluate`
    active_bounds: Ints  # (2, r): see `spikes`
    thetas: Floats  # (2, r, 3): the current point and the trial
    counts: Floats  # (r + 1,): the values that each row is expected to give; then the population
    matrices: Floats  # (2, 3r, 3r): the restricted system and its factor
    vectors: Floats  # (3, 3r): its gradient, scale and step
    slots: Ints  # (3r,)
    spent: Ints  # (1,): a running count of arithmetic, for budgets that must not depend on a clock
    results: Floats  # (MOST_STARTS, 4): see `climb_each`


def new_work(k: int) -> Work:
    rows = k + 1
    size = 3 * rows
    return Work(
        new_scratch(rows),
        np.zeros((2, size + 2, size)),
        np.zeros((2, rows), dtype=np.int64),
        np.empty((2, rows, 3)),
        np.zeros(rows + 1),
        np.empty((2, size, size)),
        np.empty((3, size)),
        np.empty(size, dtype=np.int64),
        np.zeros(1, dtype=np.int64),
        np.zeros((MOST_STARTS, 4)),
    )
