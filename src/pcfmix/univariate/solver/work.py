"""The solver's workspace. Kernels allocate nothing, so their callers pass this in."""

from typing import NamedTuple

import numpy as np

from pcfmix._util.arrays import Floats, Ints
from pcfmix.univariate.solver.blocks import new_scratch

MOST_STARTS = 7  # for one move of the search, which says how they are shared out
CURRENT, TRIAL = range(2)  # the point that a climb has reached, and the one that it is trying
LOGLIK, SCORE, CONVERGED, UNKNOWNS = range(4)  # the columns of `results`
POPULATION = -1  # the last of `counts`


class Work(NamedTuple):
    """For up to r rows: components and a background. After a climb, CURRENT describes its end."""

    scratch: Floats  # see `blocks`
    derivatives: Floats  # (2, 3r + 2, 3r): see `evaluate`
    active_bounds: Ints  # (2, r): see `spikes`
    thetas: Floats  # (2, r, 3)
    counts: Floats  # (r + 1,): the values that each row is expected to give; then the POPULATION
    system: Floats  # (3r, 3r): minus the Hessian in the model's scaled unknowns; see `restrict`
    factor: Floats  # (3r, 3r): its Cholesky factor
    gradient: Floats  # (3r,)
    scale: Floats  # (3r,)
    step: Floats  # (3r,)
    slots: Ints  # (3r,): the unknown that each parameter follows, or -1
    spent: Ints  # (1,): a running count of arithmetic, for budgets that must not depend on a clock
    results: Floats  # (MOST_STARTS, 4): see `climb_each`


def new_work(k: int) -> Work:
    rows = k + 1
    size = 3 * rows
    return Work(
        scratch=new_scratch(rows),
        derivatives=np.zeros((2, size + 2, size)),
        active_bounds=np.zeros((2, rows), dtype=np.int64),
        thetas=np.empty((2, rows, 3)),
        counts=np.zeros(rows + 1),
        system=np.empty((size, size)),
        factor=np.empty((size, size)),
        gradient=np.empty(size),
        scale=np.empty(size),
        step=np.empty(size),
        slots=np.empty(size, dtype=np.int64),
        spent=np.zeros(1, dtype=np.int64),
        results=np.zeros((MOST_STARTS, 4)),
    )
