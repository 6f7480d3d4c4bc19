"""What a fit of one column is fitted to: a summary of the values, and how they were recorded."""

import math
from typing import NamedTuple

import numpy as np

from pcfmix._util.arrays import EMPTY, Floats, frozen
from pcfmix._util.errors import InputError
from pcfmix.data.gate import OPEN, Limits
from pcfmix.data.histogram import Histogram
from pcfmix.data.points import NO_SPANS, Points, take
from pcfmix.data.sketch.condense import fewer_spans
from pcfmix.data.sketch.noisy import NoisyPoints
from pcfmix.data.terms import Terms

Source = Points | NoisyPoints | Histogram
BACKGROUND_TERMS = {"flat": 1, "smooth": 3}


_MOST_SPANS = 4096  # on a side; chosen by hand


def errors_of(count: float, error: float = 0.0) -> Points:
    """The errors of so many values that all have the same one."""
    return Points(frozen([error]), frozen([count]), frozen([0.0]))


class Setup(NamedTuple):
    """How values come to be recorded, in the data's units. More data would share it.

    A background has the density exp(c₀ + c₁t + c₂(t² - 1)) / (width of `support`), beside peaks
    whose weights sum to one. t runs from -√3 to √3 over the support. A flat one has c₀ alone.
    """

    window: Limits = OPEN  # no value is seen outside
    censor: Limits = OPEN  # values beyond are only counted
    step: float = 0.0  # values are rounded to `on_grid` plus multiples of this
    on_grid: float = 0.0
    edges: Floats = EMPTY  # values are counted in these bins
    errors: Points | None = None  # the spread of the values' own errors
    base_error: float = 0.0  # a small one of those errors; see `Frame`
    background: str | None = None
    support: Limits = OPEN
    are_errors_relative: bool = False  # as shares of the values, for a fit on a log scale
    is_geometric: bool = False  # the bins are the steps of a series such as 10, 20, 40
    is_uneven: bool = False  # the bins are recording steps, so `loglik` is that of a density

    @property
    def terms(self) -> int:
        """The number of the background's parameters."""
        return BACKGROUND_TERMS[self.background] if self.background else 0

    @property
    def usual_error(self) -> float:
        """The root mean square of the errors."""
        if not self.errors:
            return 0.0
        values, weights, _ = self.errors
        return float(np.hypot.reduce(values * np.sqrt(weights / weights.sum())))

    @property
    def is_binned(self) -> bool:
        return bool(self.step or self.edges.size)

    @property
    def is_plain(self) -> bool:
        is_whole = self.window == self.censor == OPEN
        return is_whole and not (self.is_binned or self.background or self.errors)

    @property
    def exact_range(self) -> Limits:
        """Where values are both seen and not censored."""
        return max(self.window[0], self.censor[0]), min(self.window[1], self.censor[1])

    def with_ends(self, inner: Floats) -> Floats:
        """Edges of bins that cover the window: a censored one at each end, perhaps empty."""
        low, high = self.exact_range
        return np.concatenate([[self.window[0], low], inner, [high, self.window[1]]])

    def edge_below(self, value: float) -> float:
        """The lower edge of the first recording step whose value is not below `value`."""
        if not (self.step and math.isfinite(value)):
            return value
        return self.on_grid + self.step * (np.ceil((value - self.on_grid) / self.step - 0.02) - 0.5)

    def edge_above(self, value: float) -> float:
        return -self._replace(on_grid=-self.on_grid).edge_below(-value)


class Evidence(NamedTuple):
    """What the components are fitted to, and its count `n`.

    Attributes:
        censored: The errors of the values beyond each limit of the set-up.
        spans: Rows of lower edge, upper edge and count, for values known only to lie between.
        repeats: How many of the user's rows each count stands for, if they are copies.
        squares: For sampling weights, the values with the squares of their weights.
    """

    source: Source
    n: float
    setup: Setup = Setup()
    censored: tuple[Points, Points] = (errors_of(0), errors_of(0))
    spans: Floats = NO_SPANS
    terms: Terms = Terms()
    repeats: float = 1.0
    squares: Points | None = None

    @property
    def total(self) -> float:
        """`n`, with the values that the terms account for."""
        return self.n + self.terms.tied + self.terms.tails.size

    @property
    def counted(self) -> float:
        """The count of what it holds. A stored fit has left a few of `n` out."""
        return float(self.places[1].sum() + sum(self.censored_counts) + self.spans[-1].sum())

    @property
    def parameter_count(self) -> int:
        """Of all but the components."""
        return self.setup.terms + self.terms.parameter_count

    def intervals(self, cells: int | None = None) -> Floats:
        """The spans within the window. Many limits on one side are summarised in about `cells`."""
        if not self.spans.size:
            return self.spans
        found = fewer_spans(self.spans, cells or _MOST_SPANS)
        found[:2] = found[:2].clip(*self.setup.window)
        return found

    @property
    def censored_counts(self) -> tuple[float, float]:
        low, high = (float(side.weights.sum()) for side in self.censored)
        return low, high

    @property
    def places(self) -> tuple[Floats, Floats]:
        """Increasing values, or the centres of occupied bins, and their counts."""
        if not isinstance(self.source, Histogram):
            return self.source.values, self.source.weights
        edges, used = self.source.closed_edges(), self.source.counts > 0
        return ((edges[:-1] + edges[1:]) / 2)[used], self.source.counts[used]

    @property
    def has_logarithms(self) -> bool:
        """Whether every value or bin, the censored ones too, reaches above 0."""
        source, setup = self.source, self.setup
        if isinstance(source, Histogram):
            least = source.edges[np.flatnonzero(source.counts)[0] + 1]
        else:
            least = source.values[0] + setup.step / 4
        least = min(least, self.spans[1].min(initial=least))
        return bool(least > 0 and (setup.censor[0] > 0 or not self.censored_counts[0]))

    @property
    def extent(self) -> Limits:
        """The range of the source, with the whole of each end bin."""
        if not isinstance(self.source, Histogram):
            low, high = self.source.values[[0, -1]].tolist()
            return low - self.setup.step / 2, high + self.setup.step / 2
        edges, used = self.source.closed_edges(), np.flatnonzero(self.source.counts)
        return float(edges[used[0]]), float(edges[used[-1] + 1])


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
            if (
                0 <= outer < weights.size
                and source.cell_sigmas[inner]
                and source.cell_sigmas[outer]
            ):
                # The two cells' values meet about midway, which need not be at the limit.
                gap = source.values[outer] - source.values[inner]
                share = (limit - source.values[inner]) / gap - 0.5
                moved = np.trunc(share * weights[outer if share > 0 else inner])
                weights[inner], weights[outer] = weights[inner] + moved, weights[outer] - moved
    kept = take(source._replace(weights=weights), slice(first, end))
    return kept, float(weights[:first].sum()), float(weights[end:].sum())


def _cut_bins(histogram: Histogram, low: float, high: float) -> tuple[Histogram, float, float]:
    edges, counts = histogram.edges, histogram.counts
    slack = 1e-6 * np.diff(edges).min()  # for edges that were rounded when saved
    first, last = edges.searchsorted(low - slack), edges.searchsorted(high + slack, "right") - 1
    if first >= last:
        raise InputError(f"no whole bin of the histogram lies between {low:g} and {high:g}")
    kept = Histogram.of_counts(edges[first : last + 1], counts[first:last])
    return kept, float(counts[:first].sum()), float(counts[last:].sum())


def as_points(source: Points | NoisyPoints) -> Points:
    """Without any errors."""
    return Points(source.values, source.weights, source.cell_sigmas)
