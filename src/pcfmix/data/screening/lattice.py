"""The lattice that values lie on, and the intervals that they stand for."""

import math
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from pcfmix._util.arrays import EMPTY, Floats, frozen, whole_steps
from pcfmix.data.evidence import Setup
from pcfmix.data.gate import Limits
from pcfmix.data.histogram import Histogram
from pcfmix.data.points import Points, take, tally
from pcfmix.data.screening.steps import UNEVEN, even_step, find_step

_BASES = math.e, 10.0, 2.0
_COMMONEST = 12  # values that a logged lattice is judged by; chosen by hand, as are the thresholds


class Lattice(NamedTuple):
    """Even, with a `step` through `origin`; or uneven, with `edges`; or none.

    `zero` is the value that stands for a count of none.
    """

    step: float = 0.0
    origin: float = 0.0
    edges: Floats = EMPTY
    zero: float = 0.0
    is_geometric: bool = False

    @property
    def exists(self) -> bool:
        return bool(self.step or self.edges.size)

    def places(self, x: Floats) -> Floats:
        """Whole numbers for values on it, which differ by 1 for neighbours. Otherwise NaN."""
        if self.edges.size:
            is_inside = (x > self.edges[0]) & (x < self.edges[-1])
            return np.where(is_inside, self.edges.searchsorted(x), np.nan)
        if not self.step:
            return np.full(x.size, np.nan)
        with np.errstate(over="ignore", invalid="ignore"):
            places = (x - self.origin) / self.step
            return np.where(np.abs(places - np.rint(places)) < 0.1, np.rint(places), np.nan)

    def cell(self, value: float) -> Limits:
        """The interval that a value stands for."""
        if 0 < (at := int(self.edges.searchsorted(value))) < self.edges.size:
            return float(self.edges[at - 1]), float(self.edges[at])
        return value - self.step / 2, value + self.step / 2

    def unit(self, value: float) -> float:
        """What turns the chance of a value into a density: the width of its step, or else 1."""
        low, high = self.cell(value)
        return self.step or high - low or 1.0


def through_commonest(step: float, points: Points) -> Lattice:
    return Lattice(step, float(points.values[points.weights.argmax()]))


def find_lattice(points: Points) -> Lattice:
    """`points` count rows. An extreme may have been put in for a limit, so it has no say."""
    if points.values.size < 3 or points.cell_sigmas.any():
        return Lattice()
    inner = take(points, slice(1, -1)) if points.values.size > 8 else points
    if series := _series(points):
        return series
    step = whole if (whole := find_step(points)) == UNEVEN else find_step(inner) or whole
    if step > 0:
        return through_commonest(step, inner)
    if logged := _logged(inner, points.values):
        return logged
    return Lattice(edges=_midway(points.values), zero=math.nan) if step == UNEVEN else Lattice()


def _series(points: Points) -> Lattice | None:
    """Of dilutions, such as 10, 20, 40."""
    values = points.values[int(points.values[0] == 0) :]
    if not (3 < values.size < min(points.weights.sum() / 2, 100) and values[0] > 0):
        return None
    usual, _ = whole_steps(np.diff(logs := np.log(values)), 0.06) or (0.0, EMPTY)
    if usual <= 0.3:
        return None
    edges = np.exp(_edges_around(logs, logs[0], usual))
    return Lattice(edges=frozen(edges), zero=math.nan, is_geometric=True)


def logged_steps(points: Points) -> Iterator[tuple[float, float, float]]:
    """The base, step and origin of each even lattice that the values may be the logarithms of."""
    tied = np.flatnonzero(points.weights >= 2)
    if tied.size < 4 or points.weights.max() < 4:
        return
    commonest = np.sort(tied[np.argsort(-points.weights[tied], kind="stable")[:_COMMONEST]])
    for some, base in product((commonest, tied[:_COMMONEST]), _BASES):  # the lowest are neighbours
        common = take(points, some)
        if np.abs(common.values).max() < 100:
            plain = frozen(base**common.values)
            step = even_step(plain, common.weights, 0.0)
            if step and np.count_nonzero(np.diff(plain) < 1.5 * step) >= 2:
                yield base, step, plain[0]


def _logged(points: Points, values: Floats) -> Lattice | None:
    """The logarithms of an even lattice, such as log(1 + count), with a cell for all `values`."""
    for base, step, origin in logged_steps(points):
        # Where the steps are too fine to matter, they may be lost in rounding.
        edges = _edges_around(base ** values.clip(-100, 100), origin, step)
        least = base ** max(values[0], -100)
        edges = np.unique(np.log(edges.clip(least / 2.001)) / math.log(base))
        zero = values[0] if least < 1.5 * step or values[0] == 0 else math.nan
        if edges[0] < values[0] and values[-1] < edges[-1]:
            return Lattice(edges=frozen(edges), zero=float(zero))
    return None


def _edges_around(x: Floats, origin: float, step: float) -> Floats:
    """Of the occupied cells of an even lattice."""
    return origin + step * np.unique(np.rint((x - origin) / step) + np.array([[-0.5], [0.5]]))


def _midway(values: Floats) -> Floats:
    """Each value's bin reaches halfway to the next, unless there is a stretch with no values."""
    gaps = np.diff(values)
    beside = np.maximum(np.append(0.0, gaps[:-1]), np.append(gaps[1:], 0.0))
    own = np.minimum(np.append(gaps[0], gaps), np.append(gaps, gaps[-1]))
    holes = np.flatnonzero(gaps > 2.5 * beside)
    tops = np.append(values[:-1] + gaps / 2, values[-1] + min(gaps[-2:]) / 2)
    tops[holes] = values[holes] + np.minimum(own[holes], beside[holes]) / 2
    bottoms = values[holes + 1] - np.minimum(own[holes + 1], beside[holes]) / 2
    return frozen(np.append(values[0] - min(gaps[:2]) / 2, np.insert(tops, holes + 1, bottoms)))


def in_uneven_bins(points: Points, setup: Setup, lattice: Lattice) -> tuple[Histogram, Setup]:
    """A limit that is near an end of the values moves to the edge of that end's bin."""
    edges, values = lattice.edges, points.values
    if values.size:
        first, last = edges.searchsorted(values[[0, -1]]).clip(1, edges.size - 1)
        edges = edges[first - 1 : last + 1]
    ends, reach = edges[[0, -1]], np.diff(edges)[[0, -1]]

    def at_ends(limits: Limits) -> Limits:
        low, high = np.where(np.abs(limits - ends) < reach, ends, limits).tolist()
        return low, high

    bins = np.bincount(
        (edges.searchsorted(values) - 1).clip(0, edges.size - 2), points.weights, edges.size - 1
    )
    setup = setup._replace(window=at_ends(setup.window), censor=at_ends(setup.censor))
    setup = setup._replace(edges=edges, is_uneven=True, is_geometric=lattice.is_geometric)
    return Histogram.of_counts(edges, bins), setup


def on_grid(
    points: Points, setup: Setup, lattice: Lattice, snap: bool
) -> tuple[Points, Setup, float]:
    """Move every limit to the edge of a step, and with `snap` any odd value onto the grid.

    Also returns the count that is lost in steps which the window cuts through.
    """
    step, origin = lattice.step, lattice.origin
    setup, places = setup._replace(step=step, on_grid=origin), (points.values - origin) / step
    if snap and (np.abs(places - np.rint(places)) > 0.1).any():
        points = tally(origin + step * np.rint(places), points.weights)
    window, lost = [setup.edge_below(setup.window[0]), setup.edge_above(setup.window[1])], 0.0
    for side, inward in ((0, 1), (1, -1)):
        if inward * window[side] < inward * setup.window[side]:
            steps = np.floor(inward * (points.values - window[side]) / step)
            counts = [float(points.weights[steps == i].sum()) for i in range(4)]
            if _is_cut_through(*counts):
                window[side] += inward * step
                points, lost = take(points, steps != 0), lost + counts[0]
    censor = setup.edge_above(setup.censor[0]), setup.edge_below(setup.censor[1])
    return points, setup._replace(window=(window[0], window[1]), censor=censor), lost


def _is_cut_through(there: float, first: float, second: float, third: float) -> bool:
    """Values may have been cut off before rounding, or the limit itself left out.

    Only where the next counts change slowly can a short one be told from a peak's flank.
    """
    if there == 0:
        return first >= 8 and first > 0.2 * second
    if not 0 < max(first, second, third) < 1.5 * min(first, second, third):
        return False
    expected = min(first, first * first / second)
    return there < 0.7 * expected - 3 * expected**0.5
