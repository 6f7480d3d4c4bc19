"""What the solver reads: weighted points or bins, moved and scaled to a safe range."""

import math
from typing import NamedTuple

import numpy as np

from pcfmix.base.arrays import EMPTY, Floats, frozen
from pcfmix.base.jit import helper
from pcfmix.data.condense import condense, group_starts
from pcfmix.data.histogram import Histogram
from pcfmix.data.points import Points


class Observations(NamedTuple):
    """Increasing values with positive weights.

    `finest` is the least sigma that can be judged near each value. For bins, `lower` and
    `upper` hold the edges and `values` the centres. For points those two are empty.
    """

    values: Floats
    weights: Floats
    finest: Floats
    lower: Floats
    upper: Floats

    def in_units_of(self, frame: "Frame") -> "Observations":
        """The same observations, taken back out of `frame`."""
        values, lower, upper = (
            frozen(frame.outward(x)) for x in (self.values, self.lower, self.upper)
        )
        return Observations(values, self.weights, frozen(self.finest * frame.unit), lower, upper)


class Frame(NamedTuple):
    """The solver works on (x - origin) / unit. Both steps are exact in floating point."""

    origin: float
    unit: float

    def inward(self, x: Floats) -> Floats:
        return frozen((x - self.origin) / self.unit)

    def outward(self, x: Floats) -> Floats:
        return x * self.unit + self.origin

    def parameters(self, theta: Floats) -> Floats:
        """Weights, means and sigmas in the data's units, from any array of shape (..., 3)."""
        with np.errstate(over="ignore"):
            weights, sigmas = np.exp(theta[..., 0]), np.exp(theta[..., 2]) * self.unit
        return np.stack([weights, self.outward(theta[..., 1]), sigmas], axis=-1)


def frame_of(low: float, high: float) -> Frame:
    # A difference of numbers within a factor of two is exact. Any other shift could blur
    # a narrow peak, and no other is needed.
    origin = low if high - low <= min(abs(low), abs(high)) else 0.0
    return Frame(float(origin), math.ldexp(1.0, math.frexp(high - low)[1]))


def outward_loglik(loglik: float, source: Points | Histogram, n: float, frame: Frame) -> float:
    """A density changes with the units, and a bin's probability does not."""
    return loglik - n * math.log(frame.unit) if isinstance(source, Points) else loglik


@helper
def count_below(values: Floats, limit: float) -> int:
    """How many of the increasing `values` lie below `limit`."""
    low, high = 0, values.size
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if values[middle] < limit else (low, middle)
    return low


def observe(source: Points | Histogram, cells: int) -> tuple[Observations, Observations, Frame]:
    """Return the data in full, a summary of about `cells` cells to search on, and their frame."""
    if isinstance(source, Histogram):
        return _observe_bins(source, cells)
    frame = frame_of(source.values[0], source.values[-1])
    points = Points(frame.inward(source.values), source.weights, frozen(source.blurs / frame.unit))
    return observe_points(points), observe_points(condense(points, cells)), frame


def observe_points(points: Points) -> Observations:
    # A component narrower than a well-filled cell would mistake its two points for peaks.
    finest = frozen((points.weights > 8) * (2.5 * points.blurs))
    return Observations(points.values, points.weights, finest, EMPTY, EMPTY)


def _observe_bins(histogram: Histogram, cells: int) -> tuple[Observations, Observations, Frame]:
    used = np.flatnonzero(histogram.counts)
    closed = histogram.closed_edges()
    frame = frame_of(closed[used[0]], closed[used[-1] + 1])
    edges, closed = frame.inward(histogram.edges), frame.inward(closed)
    counts = frozen(histogram.counts[used])

    def bins(firsts: np.ndarray, ends: np.ndarray, counts: Floats) -> Observations:
        centres = (closed[firsts] + closed[ends]) / 2
        finest = (closed[ends] - closed[firsts]) / 8  # any narrower fits inside the bin
        return Observations(*map(frozen, (centres, counts, finest, edges[firsts], edges[ends])))

    full = bins(used, used + 1, counts)
    # A merged bin keeps no moments, so twice as many are needed.
    starts = group_starts(Points(full.values, counts, frozen(np.zeros(used.size))), 2 * cells)
    few = bins(used[starts[:-1]], used[starts[1:] - 1] + 1, np.add.reduceat(counts, starts[:-1]))
    return full, few, frame
