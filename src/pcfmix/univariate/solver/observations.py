"""What the solver reads: weighted points or bins, moved and scaled to a safe range."""

import math
from typing import NamedTuple

import numpy as np

from pcfmix._util.arrays import EMPTY, Floats, frozen
from pcfmix.data.evidence import Evidence, errors_of
from pcfmix.data.gate import OPEN
from pcfmix.data.histogram import Histogram
from pcfmix.data.points import Points
from pcfmix.data.sketch.condense import condense, group_starts
from pcfmix.data.sketch.noisy import NoisyPoints, condense_noisy
from pcfmix.model.rules import Frame, frame_of

LOWER, UPPER, COUNT, VARIANCE = range(4)  # the rows of `ends`
TERMS = 2  # in `support`, after LOWER and UPPER
_MOST_BINS = 256  # with more steps, rounding counts as an error. All thresholds are chosen by hand.
_NO_ENDS = frozen(np.empty((4, 0)))


class Observations(NamedTuple):
    """Values in order, with positive weights.

    Attributes:
        finest: The least sigma that can be judged near each value.
        total: The sum of the weights and the censored counts.
        lower, upper: For bins, their edges, and `values` holds their centres. Else empty.
        variances: What each value's error adds to a component's variance. May be empty.
        ends: Further bins, as rows of LOWER edge, UPPER edge, COUNT and VARIANCE. The censored
            values come first. Then comes the window, with negative counts, since the chance of
            falling in it divides the likelihood.
        support: The background's LOWER and UPPER limits and number of TERMS. Empty without one.
        least_sigma: The solver's sigma for a component of no width of its own.
        step: The recording step, or 0. A bin's probability is divided by it, to give a density.
    """

    values: Floats
    weights: Floats
    finest: Floats
    total: float
    lower: Floats = EMPTY
    upper: Floats = EMPTY
    variances: Floats = EMPTY
    ends: Floats = _NO_ENDS
    support: Floats = EMPTY
    least_sigma: float = 0.0
    step: float = 0.0


def outward_loglik(loglik: float, evidence: Evidence, frame: Frame) -> float:
    """A density changes with the units, and a bin's probability does not."""
    source, loglik = evidence.source, loglik + evidence.terms.loglik
    if isinstance(source, Histogram):
        widths = np.diff(source.edges) if evidence.setup.is_uneven else np.ones(source.counts.size)
        return loglik - float(source.counts @ np.log(widths))
    return loglik - source.weights.sum() * math.log(frame.unit)


def observe(
    evidence: Evidence, cells: int | None, frame: Frame | None = None, k: int = 1
) -> tuple[Observations, Observations, Frame]:
    """Return the data in full, a summary of about `cells` cells to search on, and their frame.

    Each of `k` components is drawn no more finely than one of eight would be.
    """
    source, setup, bluntness = evidence.source, evidence.setup, max(k / 8, 1.0)
    frame = frame or frame_of(*evidence.extent, setup.base_error)
    if isinstance(source, Histogram):
        full, few = _observe_bins(source, cells, bluntness, frame)
    elif isinstance(source, NoisyPoints):
        usual = setup.base_error or float(source.errors.max())
        full = few = _observe_noisy(source, frame)
        if cells:
            few = _observe_noisy(condense_noisy(source, cells, bluntness, usual), frame)
        if setup.step:
            full, few = (_as_bins(data, setup.step / frame.unit) for data in (full, few))
    else:
        points = _inward(source, frame)
        full = few = observe_points(points)
        if cells and not (setup.step and points.values.size <= 4 * cells):
            few = observe_points(condense(points, cells, bluntness))
        if setup.step:
            full, few = _rounded(full, few, setup.step / frame.unit)
    if setup.window == setup.censor == OPEN and not (
        setup.background or setup.base_error or evidence.spans.size
    ):
        return full, few, frame
    full, few = (
        data._replace(
            total=data.total + sum(evidence.censored_counts) + float(evidence.spans[-1].sum()),
            ends=_ends(evidence, frame, error_cells),
            support=frozen([*frame.inward(setup.support), setup.terms]) if setup.terms else EMPTY,
            least_sigma=frame.base_error / frame.unit,
        )
        for data, error_cells in ((full, None), (few, cells and max(cells // 10, 3)))
    )
    return full, few, frame


def observe_points(points: Points) -> Observations:
    # A component narrower than a well-filled cell would mistake its two points for peaks.
    finest = frozen(np.where(points.weights > 8, 2.5 * points.cell_sigmas, 0.0))
    return Observations(points.values, points.weights, finest, float(points.weights.sum()))


def _inward(points: Points | NoisyPoints, frame: Frame) -> Points:
    cell_sigmas = frozen(points.cell_sigmas / frame.unit)
    return Points(frame.inward(points.values), points.weights, cell_sigmas)


def _variances(errors: Floats, frame: Frame) -> Floats:
    return frozen((errors / frame.unit) ** 2 - (frame.base_error / frame.unit) ** 2)


def _observe_noisy(points: NoisyPoints, frame: Frame) -> Observations:
    data = observe_points(_inward(points, frame))
    return data._replace(variances=_variances(points.errors, frame))


def _as_bins(data: Observations, step: float) -> Observations:
    lower, upper = frozen(data.values - step / 2), frozen(data.values + step / 2)
    return data._replace(lower=lower, upper=upper, step=step)


def _rounded(
    full: Observations, few: Observations, step: float
) -> tuple[Observations, Observations]:
    """Each value is a bin. Under peaks a few steps wide, it is as good and much quicker to take
    rounding for an error of its own.
    """

    def as_errors(data: Observations) -> Observations:
        return data._replace(variances=frozen(np.full(data.values.size, step * step / 12)))

    counts, is_joined = full.weights, np.diff(full.values) < 1.5 * step
    before, after = np.where(is_joined, [counts[:-1], counts[1:]], 0.0)
    beside = (np.append(0.0, before) + np.append(after, 0.0)) / 2
    has_narrow_peak = (counts > 1.25 * beside + 4 * np.sqrt(beside) + 6).any()
    is_full_binned = has_narrow_peak or counts.size <= _MOST_BINS
    is_few_binned = few is full and (has_narrow_peak or counts.size <= 16)
    full, few = (
        data._replace(finest=frozen(np.maximum(data.finest, step / 8)), step=step)
        for data in (full, few)
    )
    full = _as_bins(full, step) if is_full_binned else as_errors(full)
    return full, _as_bins(few, step) if is_few_binned else as_errors(few)


def _observe_bins(
    histogram: Histogram, cells: int | None, bluntness: float, frame: Frame
) -> tuple[Observations, Observations]:
    used = np.flatnonzero(histogram.counts)
    edges, closed = frame.inward(histogram.edges), frame.inward(histogram.closed_edges())
    counts = frozen(histogram.counts[used])

    def bins(firsts: np.ndarray, ends: np.ndarray, counts: Floats) -> Observations:
        centres = (closed[firsts] + closed[ends]) / 2
        finest = (closed[ends] - closed[firsts]) / 8  # any narrower fits inside the bin
        sides = frozen(edges[firsts]), frozen(edges[ends])
        total = float(counts.sum())
        return Observations(frozen(centres), frozen(counts), frozen(finest), total, *sides)

    full = bins(used, used + 1, counts)
    if not cells:
        return full, full
    # A merged bin keeps no moments, so twice as many are needed.
    centres = Points(full.values, counts, frozen(np.zeros(used.size)))
    starts = group_starts(centres, 2 * cells, bluntness)
    few = bins(used[starts[:-1]], used[starts[1:] - 1] + 1, np.add.reduceat(counts, starts[:-1]))
    return full, few


def _ends(evidence: Evidence, frame: Frame, error_cells: int | None) -> Floats:
    setup = evidence.setup
    (low, high), (floor, cap) = frame.inward(setup.window), frame.inward(setup.censor)
    total = evidence.counted
    parts = [(low, floor, evidence.censored[0], 1.0), (cap, high, evidence.censored[1], 1.0)]
    if setup.window != OPEN or setup.background:
        errors = setup.errors or errors_of(1)
        parts.append((low, high, errors, -total / errors.weights.sum()))
    lowers, uppers, counts = evidence.intervals(error_cells and 4 * error_cells)
    usual = np.full(counts.size, _variances(np.array([setup.usual_error]), frame)[0])
    columns = [np.array([frame.inward(lowers), frame.inward(uppers), counts, usual])]
    for lower, upper, errors, factor in parts:
        if error_cells and errors.values.size > 1:
            errors = condense(errors, error_cells)
        counts, variances = factor * errors.weights, _variances(errors.values, frame)
        rows = np.array(np.broadcast_arrays(lower, upper, counts, variances))
        columns.append(rows[:, errors.weights > 0])
    return frozen(np.hstack(columns))
