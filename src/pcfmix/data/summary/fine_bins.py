"""Merge the bins of a histogram that is far finer than anything in it."""

import numpy as np

from pcfmix.base.arrays import frozen
from pcfmix.data.histogram import Histogram
from pcfmix.data.points import Points
from pcfmix.data.summary.condense import MOST_RUNS, group_starts

MOST_OCCUPIED = 1 << 14


def with_fewer_bins(histogram: Histogram) -> Histogram:
    """The same histogram, unless it has too many occupied bins. Narrow peaks keep theirs."""
    used = np.flatnonzero(histogram.counts)
    if used.size <= MOST_OCCUPIED:
        return histogram
    closed = histogram.closed_edges()
    fields = (closed[used] + closed[used + 1]) / 2, histogram.counts[used], np.zeros(used.size)
    starts = group_starts(Points(*map(frozen, fields)), MOST_OCCUPIED // MOST_RUNS)
    size = histogram.counts.size
    # An end bin may be open, so it stays apart. So does an empty stretch between two runs.
    kept = np.unique(np.r_[0, 1, used[starts[:-1]], used[starts[1:] - 1] + 1, size - 1, size])
    return Histogram(histogram.edges[kept], np.add.reduceat(histogram.counts, kept[:-1]))
