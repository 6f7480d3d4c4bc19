"""Cut a summary down to the values between two limits."""

from typing import TypeVar

import numpy as np

from pcfmix.base.arrays import frozen
from pcfmix.base.errors import InputError
from pcfmix.data.histogram import Histogram
from pcfmix.data.points import Points
from pcfmix.data.recording.evidence import Source
from pcfmix.data.summary.noisy import NoisyPoints

Kind = TypeVar("Kind", bound=Points | NoisyPoints)


def cut(source: Source, low: float, high: float) -> tuple[Source, float, float]:
    """Return what lies from `low` to `high`, and the counts below and above.

    A bin that straddles a limit is left out, since its count cannot be shared.
    """
    if isinstance(source, Histogram):
        return _cut_bins(source, low, high)
    first, end = source.values.searchsorted(low), source.values.searchsorted(high, "right")
    weights = source.weights.copy()
    if isinstance(source, Points) and first < end:
        for inner, outer, limit in ((first, first - 1, low), (end - 1, end, high)):
            if 0 <= outer < weights.size and source.blurs[inner] and source.blurs[outer]:
                # The two cells' values meet about midway, which need not be at the limit.
                gap = source.values[outer] - source.values[inner]
                share = (limit - source.values[inner]) / gap - 0.5
                moved = np.trunc(share * weights[outer if share > 0 else inner])
                weights[inner], weights[outer] = weights[inner] + moved, weights[outer] - moved
    kept = take(source._replace(weights=weights), slice(first, end))
    return kept, float(weights[:first].sum()), float(weights[end:].sum())


def take(points: Kind, rows: slice | np.ndarray) -> Kind:
    return type(points)(*(frozen(field[rows]) for field in points))


def _cut_bins(histogram: Histogram, low: float, high: float) -> tuple[Histogram, float, float]:
    edges, counts = histogram.edges, histogram.counts
    slack = 1e-6 * np.diff(edges).min()  # for edges that were rounded when saved
    first, last = edges.searchsorted(low - slack), edges.searchsorted(high + slack, "right") - 1
    if first >= last:
        raise InputError(f"no whole bin of the histogram lies between {low:g} and {high:g}")
    kept = Histogram(edges[first : last + 1], counts[first:last])
    return kept, float(counts[:first].sum()), float(counts[last:].sum())
