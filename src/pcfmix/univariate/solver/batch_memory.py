"""A batch's workspace, and the arrays that its maxima are left in."""

from typing import NamedTuple

import numpy as np

from pcfmix._util.arrays import Bools, Floats, Ints
from pcfmix.univariate.solver.moves import FIELDS
from pcfmix.univariate.solver.search import Maxima, Starts, new_maxima, new_queue
from pcfmix.univariate.solver.starts import RootRoom, new_cluster_table, new_root_room
from pcfmix.univariate.solver.work import Work, new_work

MOST_K = 12  # by hand: with more, a fit takes far longer than the interpreter does to steer it
START, END = range(2)  # of a climb, in `Room.thetas`


class Ends(NamedTuple):
    """A maximum for each sample, with its components in no order. See `Maximum`."""

    sizes: Ints  # 0 where there is none
    models: Ints
    starts: Floats  # from which `finish` reaches it
    thetas: Floats
    logliks: Floats
    converged: Bools
    active_bounds: Ints
    information: Floats
    scales: Floats


class Room(NamedTuple):
    """The workspace, which serves one sample after another."""

    work: Work
    queue: Starts
    maxima: tuple[Maxima, Maxima]  # for each model of the sigmas
    is_open: Bools  # whether each may yet win
    roots: RootRoom
    bank: Floats  # flat
    clusters: Floats
    scouted: Floats  # the largest k scouted, then the log-likelihood seen with each
    thetas: Floats  # (2, k + 1, 3)
    end: Ends  # of one sample: its latest candidate


def new_ends(samples: int, k: int) -> Ends:
    return Ends(
        np.zeros(samples, dtype=np.int64),
        np.zeros(samples, dtype=np.int64),
        np.empty((samples, k, 3)),
        np.empty((samples, k, 3)),
        np.zeros(samples),
        np.zeros(samples, dtype=np.bool_),
        np.empty((samples, k), dtype=np.int64),
        np.zeros((samples, 3 * k, 3 * k)),
        np.empty((samples, 3 * k)),
    )


def new_room(k: int, points: int) -> Room:
    """For up to k components, and summaries of up to so many points."""
    return Room(
        new_work(k + 1),
        new_queue(k),
        (new_maxima(k), new_maxima(k)),
        np.empty(2, dtype=np.bool_),
        new_root_room(),
        np.empty(2 * FIELDS * points),
        new_cluster_table(k, points),
        np.empty(k + 2),
        np.empty((2, k + 1, 3)),
        new_ends(1, k),
    )
