"""A fit's data in bins for display, beside the counts that the fit expects in them."""

import math
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.special import ndtr

from pcfmix._util.arrays import EMPTY, Floats
from pcfmix._util.errors import InputError
from pcfmix.data.evidence import Evidence, as_points
from pcfmix.data.gate import OPEN, Limits, as_vector, as_whole_number
from pcfmix.data.histogram import Histogram
from pcfmix.data.points import Points, take, tally
from pcfmix.data.sketch.noisy import NoisyPoints
from pcfmix.model.families.family import Family
from pcfmix.model.families.gaussian import GAUSSIAN
from pcfmix.model.prediction import Prediction

_MOST_UNASKED, _MOST_BINS = 200, 10_000
_FEWEST_UNASKED = 10
_BANDWIDTH = (
    3.0  # cell sigmas: a little under a cell's width. With less, the cells show as ripples.
)
_TO_CELL_END = math.sqrt(3) - 1  # cell sigmas, from the outer point of an even cell
_NEIGHBOURS = 32


class Bars(NamedTuple):
    """The first and last edge are infinite where values are censored or a bin is open.

    `expected` has a row for each component, and last the background. `hidden` counts the values
    beyond the edges. Widths are on the `scale` of the fit's family, which may be a log scale.
    """

    edges: Floats
    counts: Floats
    expected: Floats
    hidden: float
    scale: Family = GAUSSIAN
    repeats: float = 1.0  # see `Evidence`

    @property
    def width(self) -> float:
        """Of a usual bin. Heights are counts for this width, so that areas are right."""
        widths = np.diff(self.scale.inward(self.edges))
        return float(np.quantile(widths[np.isfinite(widths)], 0.5, method="higher"))

    @property
    def scales(self) -> Floats:
        """From each bin's count to its height. An open bin shows its count."""
        widths = np.diff(self.scale.inward(self.edges))
        return np.where(np.isfinite(widths), self.width / widths, 1.0)

    @property
    def closed_edges(self) -> Floats:
        """The edges, with each open bin given the usual width."""
        reach = self.scale.inward(self.edges[[1, -2]]) + np.array([-1, 1]) * self.width
        low, high = self.scale.outward(reach).tolist()
        return np.nan_to_num(self.edges, neginf=low, posinf=high)

    def edge_text(self, edge: float) -> str:
        """An edge, to as many digits as tell it from the next."""
        size = 1.0 if self.scale.log else abs(edge)
        return f"{edge:.{int(np.log10(size / self.width + 1)) + 3}g}"

    @property
    def residuals(self) -> Floats:
        """Signed roots of the Poisson deviance, which are near normal even for small counts."""
        expected = np.maximum(self.expected.sum(axis=0), 1e-300)
        logs = np.log(np.where(self.counts > 0, self.counts, 1.0)) - np.log(expected)
        gaps = self.counts - expected
        return np.sign(gaps) * np.sqrt(
            2 * np.maximum(self.counts * logs - gaps, 0.0) / self.repeats
        )


def as_bars(
    evidence: Evidence,
    prediction: Prediction,
    bins: Any = None,
    limits: Limits = OPEN,
    most: int | None = None,
) -> Bars:
    """`bins` is a number of bins, or their edges. Either gives way to how values were recorded."""
    source, setup, family = evidence.source, evidence.setup, prediction.family
    most = most or (_MOST_UNASKED if bins is None else _MOST_BINS)
    if np.ndim(bins) == 1:
        edges = _snapped(evidence, _given_edges(bins).clip(*limits))
    else:
        low, high = np.where(np.isfinite(limits), limits, _span(evidence, prediction)).tolist()
        low, high = max(low, setup.exact_range[0]), min(high, setup.exact_range[1])
        spaced = _log_edges if family.log else _even_edges
        edges = spaced(evidence, prediction, low, high, bins, most) if low < high else EMPTY
    edges = edges[edges > 0] if family.log else edges
    if edges.size < 2:
        first, last = evidence.extent
        raise InputError(f"there is nothing to draw there: values run from {first:g} to {last:g}")

    ends = setup.censor
    if isinstance(source, Histogram):
        inner = source.edges[[1, -2]]
        ends = tuple(np.where(np.isinf(source.edges[[0, -1]]), inner, ends))
    if family.log and evidence.extent[0] <= 0 and not np.isfinite(limits[0]):
        ends = edges[0], ends[1]  # the bin that holds 0 has no lower edge on this scale
    # A stored fit has counted some values that are in none of its bins.
    total = min(evidence.places[1].sum() + sum(evidence.censored_counts), evidence.n)
    below = np.concatenate([[0.0], _counts_below(evidence, edges), [total]])
    is_kept = np.ones(below.size, dtype=bool)
    is_kept[[0, -1]] = edges[0] <= ends[0] and below[1] > 0, edges[-1] >= ends[1]
    is_kept[-1] &= below[-2] < total * (1 - 1e-12)
    edges, counts = np.concatenate([[-np.inf], edges, [np.inf]])[is_kept], np.diff(below[is_kept])
    n, counts = evidence.n * evidence.repeats, np.maximum(counts, 0.0) * evidence.repeats
    return Bars(
        edges, counts, n * prediction.bins(edges), round(n - counts.sum()), family, evidence.repeats
    )


def _given_edges(bins: Any) -> Floats:
    edges = as_vector(bins, "bins")
    if not (1 < edges.size <= _MOST_BINS and np.isfinite(edges).all() and all(np.diff(edges) > 0)):
        raise InputError(f"bins must be a number, or 2 to {_MOST_BINS:,} finite, increasing edges")
    return edges


def seen_sigmas(prediction: Prediction) -> Floats:
    """The components' scales as they are seen, with a typical error."""
    errors = prediction.errors
    return np.hypot(prediction.parameters[:, 2], errors.values @ errors.weights)


def _span(evidence: Evidence, prediction: Prediction) -> Limits:
    """The range of the values, less any thin, far tail that would squeeze the peaks."""
    setup, family, (values, counts) = evidence.setup, prediction.family, evidence.places
    (low, high), values = family.inward(np.array(evidence.extent)), family.inward(values)
    is_seen = np.isfinite(values)
    values, counts = values[is_seen], counts[is_seen]
    low = low if low > -math.inf else values[0] - math.log(2)
    weights, means, _ = prediction.parameters.T[:3]
    is_filled = (weights * evidence.n > 1.5) | (weights == weights.max())
    reach = 4 * seen_sigmas(prediction)
    first, last = (means - reach)[is_filled].min(), (means + reach)[is_filled].max()
    share = 0.005 if not setup.background else 0.0 if np.isfinite(setup.window).all() else 0.1
    tails = values[np.searchsorted(counts.cumsum()[:-1] / counts.sum(), [share, 1 - share])]
    first, last = min(first, tails[0]), max(last, tails[1])
    room = last - first
    if not isinstance(evidence.source, Histogram) and family.is_symmetric:
        # Few values stop short of the peaks' feet.
        low = min(low, max((means - reach / 2)[is_filled].min(), low - (high - low) / 4))
        high = max(high, min((means + reach / 2)[is_filled].max(), high + (high - low) / 4))
    low = low if low > first - room else first - 0.2 * room
    high = high if high < last + room else last + 0.2 * room
    floor, cap = setup.exact_range  # a near limit is shown, and so is one with values beyond it
    floored, capped = evidence.censored_counts
    near, (least, most) = 0.15 * (high - low), family.inward(np.array(setup.exact_range))
    return (
        floor
        if (floored and least > -math.inf) or low - least < near
        else float(family.outward(low)),
        cap if capped or most - high < near else float(family.outward(high)),
    )


def _bin_count(
    evidence: Evidence, prediction: Prediction, span: float, bins: Any, most: int
) -> int:
    if bins is not None:
        if (count := as_whole_number(bins, "bins", 1)) > _MOST_BINS:
            raise InputError(f"bins can be at most {_MOST_BINS:,}, not {bins}")
        return count
    # Scott's rule for the component that needs the finest bins.
    counts = np.maximum(prediction.parameters[:, 0] * evidence.n, 1.0)
    widths = seen_sigmas(prediction) * np.minimum(3.0 / np.cbrt(counts), 1.0)
    width = widths[counts >= min(10, counts.max())].min()
    wanted = min(span / max(width, 1e-300), 5 * math.sqrt(evidence.n))
    return round(min(max(wanted, _FEWEST_UNASKED, 2 * np.cbrt(evidence.n)), most))


def _log_edges(
    evidence: Evidence, prediction: Prediction, low: float, high: float, bins: Any, most: int
) -> Floats:
    if low <= 0:
        raise InputError(f"a fit with log is drawn on a log axis, which cannot reach {low:g}")
    count = _bin_count(evidence, prediction, math.log(high) - math.log(low), bins, most)
    return _snapped(evidence, np.geomspace(low, high, count + 1))


def _even_edges(
    evidence: Evidence, prediction: Prediction, low: float, high: float, bins: Any, most: int
) -> Floats:
    count = _bin_count(evidence, prediction, high - low, bins, most)
    if isinstance(evidence.source, Histogram):
        own = evidence.source.edges[np.isfinite(evidence.source.edges)]
        first = max(int(np.searchsorted(own, low, "right")) - 1, 0)
        own = own[first : np.searchsorted(own, high) + 1]
        # Its own bins are kept, unless they are too many to see, or mostly noise.
        fitting = count if bins else min(most, max(2 * count, 60))
        return np.unique(np.append(own[:: max(math.ceil((own.size - 1) / fitting), 1)], own[-1]))
    step, on_grid = _grid(evidence)
    if not step:
        if bins is not None:
            return np.linspace(low, high, count + 1)
        return _round_edges(low, high, count, most, evidence.setup.exact_range)
    first, last = (
        math.ceil((low - on_grid) / step - 0.01),
        math.floor((high - on_grid) / step + 0.01),
    )
    steps = last - first + 1
    each = max(round(steps / count), math.ceil(steps / most), 1)
    if bins is None:  # people heap values on round numbers, so each bin should hold as many
        each = round(_nearest(max(steps / count, 1), (1, 2, 4, 5, 10, 20), steps / most))
    marks = first + each * np.arange(math.ceil(steps / each) + 1.0)
    if high >= evidence.setup.exact_range[1] and low > evidence.setup.exact_range[0]:
        marks -= marks[-1] - last - 1  # whole bins end at the limit
    return _snapped(evidence, on_grid + step * (marks - 0.5))


def _round_edges(low: float, high: float, count: int, most: int, limits: Limits) -> Floats:
    """Bins of a round width, which start at a limit of recording if the range does."""
    width = _nearest((high - low) / count, (1, 2, 2.5, 4, 5, 10, 20), (high - low) / (most - 2))
    start = low if low == limits[0] else high if high == limits[1] else 0.0
    first, last = math.floor((low - start) / width), math.ceil((high - start) / width)
    edges = np.unique((start + width * np.arange(first, last + 1.0)).clip(*limits))
    if edges.size > 2 and edges[-1] - edges[-2] < width / 3:  # a sliver would be mostly noise
        edges = np.delete(edges, -2)
    return edges


def _nearest(wanted: float, digits: tuple[float, ...], least: float) -> float:
    """The nearest round number that is not below `least`."""
    choices = 10.0 ** math.floor(math.log10(wanted)) * np.array(digits)
    choices = choices[choices >= min(least, choices[-1])]
    return float(choices[np.abs(np.log(choices / wanted)).argmin()])


def _grid(evidence: Evidence) -> tuple[float, float]:
    """The step of the values and one value on it, even if the fit took them as exact."""
    source, setup = evidence.source, evidence.setup
    if setup.step or isinstance(source, Histogram) or source.cell_sigmas.any():
        return setup.step, setup.on_grid
    values = np.unique(source.values)
    gaps = np.diff(values)
    if not 4 < values.size < 0.9 * evidence.n:
        return 0.0, 0.0
    steps = np.rint(gaps / gaps.min())
    step = float(gaps.sum() / steps.sum())
    return (step if np.abs(gaps / step - steps).max() < 0.05 else 0.0), float(values[0])


def _snapped(evidence: Evidence, edges: Floats) -> Floats:
    """Move edges to the nearest that split no bin or step, within the limits of recording."""
    step, on_grid = _grid(evidence)
    low, high = evidence.setup.exact_range
    if isinstance(evidence.source, Histogram):
        own = evidence.source.edges[np.isfinite(evidence.source.edges)]
        edges = own[np.searchsorted((own[:-1] + own[1:]) / 2, edges)]
    elif step:
        edges = on_grid + step * (np.ceil((edges - on_grid) / step - 1e-6) - 0.5)
        edges = np.where(
            edges < low + step / 4, low, np.where(edges > high - step / 4, high, edges)
        )
    return np.unique(edges.clip(low, high))


def _counts_below(evidence: Evidence, edges: Floats) -> Floats:
    """How many values lie below each edge. The last edge takes in a value that is on it.

    A histogram's edges must be among its own.
    """
    source, floored = evidence.source, evidence.censored_counts[0]
    if isinstance(source, Histogram):
        return floored + np.append(0.0, source.counts.cumsum())[source.edges.searchsorted(edges)]
    is_exact = source.cell_sigmas == 0
    places = np.append(edges[:-1], np.nextafter(edges[-1], np.inf))
    below = np.append(0.0, source.weights[is_exact].cumsum())
    below = below[source.values[is_exact].searchsorted(places)]
    if not is_exact.all():
        cells = take(as_points(source), ~is_exact)
        spread = np.maximum.accumulate(_spread_below(cells, edges, evidence.setup.exact_range))
        is_counted = evidence.n > 1e4  # and so a fraction of a value is only noise
        below += (np.rint(spread) if is_counted else spread).clip(0, cells.weights.sum())
    return floored + below


def _spread_below(cells: Points, edges: Floats, limits: Limits) -> Floats:
    """A cell's points sum smooth functions rightly, so each edge is made a smooth step.

    The kernel is of the fourth order, which widens no peak, and is reflected at the ends.
    """
    values, weights, cell_sigmas = cells
    totals = np.append(0.0, weights.cumsum())
    low = max(limits[0], values[0] - _TO_CELL_END * cell_sigmas[0])
    high = min(limits[1], values[-1] + _TO_CELL_END * cell_sigmas[-1])

    def smoothly_below(edge: float, width: float) -> float:
        first, end = values.searchsorted([edge - 7 * width, edge + 7 * width])
        z = (edge - values[first:end]) / width
        steps = ndtr(z) + z * np.exp(-z * z / 2) / math.sqrt(8 * math.pi)
        return totals[first] + weights[first:end] @ steps

    below = np.interp(edges, _side_by_side(cells), totals.repeat(2)[1:-1])
    below[edges <= low], below[edges >= high] = 0.0, totals[-1]
    for i, at in enumerate(values.searchsorted(edges).tolist()):
        edge, near = edges[i], slice(max(at - _NEIGHBOURS, 0), at + _NEIGHBOURS)
        shares = weights[near] * (np.abs(values[near] - edge) < 3 * cell_sigmas[near])
        if not (low < edge < high and shares.any()):
            continue
        width = _BANDWIDTH * (shares @ cell_sigmas[near]) / shares.sum()
        reach = slice(*values.searchsorted([edge - 5 * width, edge + 5 * width]))
        is_fine = cell_sigmas[reach] < width / 10  # a narrow peak, which the kernel would smear
        if weights[reach] @ is_fine < 0.1 * weights[reach].sum():
            mirrored = sum(smoothly_below(2 * end - edge, width) for end in (low, high))
            below[i] = smoothly_below(edge, width) + totals[-1] - mirrored
    return below


def cumulative(evidence: Evidence) -> tuple[Floats, Floats]:
    """Places and the counts below them, between which a line shares out each bin, step or cell."""
    source, (step, _) = evidence.source, _grid(evidence)
    if isinstance(source, Histogram):
        is_closed = np.isfinite(source.edges)
        return source.edges[is_closed], np.append(0.0, source.counts.cumsum())[is_closed]
    points = tally(*as_points(source)) if isinstance(source, NoisyPoints) else source
    totals = np.append(0.0, points.weights.cumsum()).repeat(2)[1:-1]
    if not step:
        return _side_by_side(points), totals
    knots = (points.values[:, None] + (-step / 2, step / 2)).ravel()
    return np.maximum.accumulate(knots).clip(*evidence.setup.exact_range), totals


def _side_by_side(cells: Points) -> Floats:
    """The two ends of each point, if it is spread over its half of a cell, up to the next one's."""
    values, _, cell_sigmas = cells
    with np.errstate(divide="ignore", over="ignore"):
        gaps = np.diff(values) / (cell_sigmas[:-1] + cell_sigmas[1:])
    reaches = np.minimum(np.concatenate([[_TO_CELL_END], gaps, [_TO_CELL_END]]), 2.0)
    knots = np.column_stack(
        [values - reaches[:-1] * cell_sigmas, values + reaches[1:] * cell_sigmas]
    )
    return np.maximum.accumulate(knots.ravel())
