"""Binned data."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from pcfmix._util.arrays import Floats, Immutable
from pcfmix._util.errors import InputError
from pcfmix.data.gate import as_numbers, as_vector, check_frequencies, check_magnitude

MOST_BINS = 1 << 22  # chosen by hand, to bound memory


@dataclass(frozen=True, eq=False, init=False)
class Histogram(Immutable):
    """Binned values, which `fit`, `select` and `fit_many` take in place of the values.

    `counts[i]` values lie between `edges[i]` and `edges[i + 1]`, and none lie outside.

    Parameters
    ----------
    edges : array_like, shape (m + 1,)
        Increasing edges. Bins may differ in width, and the first and last edge may be infinite.
    counts : array_like, shape (m,)
        The number of values in each bin, not a density. They need not be whole.

    Attributes
    ----------
    edges, counts : ndarray
        Read-only float64 copies of the arguments.
    n : int or float
        The sum of the counts.

    Examples
    --------
    >>> import pcfmix as pm
    >>> bins = pm.Histogram([0, 1, 2, 3, 4, 5], [6, 24, 40, 24, 6])
    >>> bins.n
    100
    >>> pm.fit(bins, 1).means.round(2)
    array([2.5])
    """

    edges: Floats
    counts: Floats

    def __init__(self, edges: Any, counts: Any) -> None:
        edges, counts = as_numbers(edges, "edges"), as_numbers(counts, "counts")
        if (bins := max(counts.size, edges.size - 1)) > MOST_BINS:
            raise InputError(
                f"a Histogram can have at most {MOST_BINS:,} bins, not {bins:,}; merge them, "
                "or fit their centres with the counts as sample_weight"
            )
        edges, counts = as_vector(edges, "edges"), as_vector(counts, "counts")
        if edges.size != counts.size + 1:
            swapped = counts.size == edges.size + 1
            raise InputError(
                f"{counts.size} counts need {counts.size + 1} edges, not {edges.size}"
                + ("; the order is Histogram(edges, counts)" if swapped else "")
            )
        out_of_order = np.flatnonzero(~(edges[1:] > edges[:-1]))
        if out_of_order.size:
            before, after = edges[out_of_order[0] :][:2]
            raise InputError(f"edges must increase, but {before:g} is followed by {after:g}")
        check_magnitude(np.abs(edges[np.isfinite(edges)]).max(initial=0.0))
        check_frequencies(counts, "counts")
        if (counts % 1).any() and abs(counts[counts > 0] @ np.diff(edges)[counts > 0] - 1) < 1e-6:
            raise InputError("these are densities, not counts: errors need the number in each bin")
        self.__setstate__({"edges": edges, "counts": counts})

    @classmethod
    def of_counts(cls, edges: Floats, counts: Floats) -> Self:
        """Without the checks. This is for the package's own bins."""
        histogram = cls.__new__(cls)
        histogram.__setstate__({"edges": edges, "counts": counts.astype(np.float64)})
        return histogram

    @property
    def n(self) -> float:
        """The sum of the counts."""
        total = float(self.counts.sum())
        return int(total) if total.is_integer() else total

    def closed_edges(self) -> Floats:
        """The edges, with each open end bin as wide as its neighbour."""
        edges = self.edges.copy()
        finite = edges[np.isfinite(edges)]
        if finite.size < 2:
            raise InputError("the histogram needs at least one bin with two finite edges")
        if np.isinf(edges[0]):
            edges[0] = finite[0] - (finite[1] - finite[0])
        if np.isinf(edges[-1]):
            edges[-1] = finite[-1] + (finite[-1] - finite[-2])
        return edges
