"""Turn rounded values into the intervals that they stand for, the ends of a short scale too."""

import math

import numpy as np

from pcfmix._util.arrays import Floats
from pcfmix.data.evidence import Evidence, Setup, errors_of
from pcfmix.data.gate import OPEN, Limits
from pcfmix.data.histogram import Histogram
from pcfmix.data.points import Points, take, tally

# These, and the thresholds on counts below, are chosen by hand.
_FEWEST_STEPS, _MOST_STEPS = 4, 11  # of a short scale
_FEWEST_MISSED = 4.0  # values that a step beyond the end would hold


def on_grid(points: Points, setup: Setup, step: float, snap: bool) -> tuple[Points, Setup, float]:
    """Move every limit to the edge of a step, and with `snap` any odd value onto the grid.

    Also returns the count that is lost in steps which the window cuts through.
    """
    origin = float(points.values[points.weights.argmax()])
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


def in_uneven_bins(points: Points, setup: Setup) -> tuple[Histogram, Setup]:
    """Each value's bin reaches halfway to the next, unless there is a stretch with no values."""
    values, gaps = points.values, np.diff(points.values)
    beside = np.maximum(np.append(0.0, gaps[:-1]), np.append(gaps[1:], 0.0))
    own = np.minimum(np.append(gaps[0], gaps), np.append(gaps, gaps[-1]))
    holes = np.flatnonzero(gaps > 2.5 * beside)
    tops = np.append(values[:-1] + gaps / 2, values[-1] + min(gaps[-2:]) / 2)
    tops[holes] = values[holes] + np.minimum(own[holes], beside[holes]) / 2
    bottoms = values[holes + 1] - np.minimum(own[holes + 1], beside[holes]) / 2
    edges = np.append(values[0] - min(gaps[:2]) / 2, np.insert(tops, holes + 1, bottoms))
    ends, reach = edges[[0, -1]], 2 * np.abs(edges[[0, -1]] - values[[0, -1]])

    def at_ends(limits: tuple[float, float]) -> tuple[float, float]:
        low, high = np.where(np.abs(limits - ends) < reach, ends, limits).tolist()
        return low, high

    setup = setup._replace(window=at_ends(setup.window), censor=at_ends(setup.censor))
    histogram = Histogram(edges, np.insert(points.weights, holes + 1, 0.0))
    return histogram, setup._replace(edges=histogram.edges, is_uneven=True)


def scale_limits(values: Floats, counts: Floats, setup: Setup) -> Limits:
    """The inner edge of each end step at which a short scale is clipped.

    Counts of events stop short too, at zero. But they do so at one end only, and with no excess.
    """
    if values.size < _FEWEST_STEPS or values[-1] - values[0] > (_MOST_STEPS - 0.5) * setup.step:
        return OPEN
    places = np.rint((values - values[0]) / setup.step).astype(np.int64)
    counts = np.bincount(places, counts).astype(np.float64)
    if counts.size < _FEWEST_STEPS:
        return OPEN
    ends, is_closed = (counts, counts[::-1]), np.isfinite(setup.window)
    is_sharp = [
        end[:_FEWEST_STEPS].all() and end[0] * min(end[0] / end[1], 1.0) / 2 >= _FEWEST_MISSED
        for end in ends
    ]
    low, high = (
        is_sharp[side]
        and not is_closed[side]
        and (is_sharp[1 - side] or is_closed[1 - side] or _has_excess(ends[side]))
        for side in (0, 1)
    )
    return (
        float(values[0]) + setup.step / 2 if low else -math.inf,
        float(values[-1]) - setup.step / 2 if high else math.inf,
    )


def _has_excess(counts: Floats) -> bool:
    """Whether the first count is above that of the Gaussian through the next few, by a fair part
    of the tail that lies beyond, or could be but for noise.
    """
    places = np.flatnonzero(counts[:7])[1:]
    roots = np.sqrt(counts[places])
    curve, covariance = np.polyfit(places, np.log(counts[places]), 2, w=roots, cov="unscaled")
    noise = math.sqrt(covariance[-1, -1] + 1 / counts[0])
    logs = np.polyval(curve, -np.arange(3))
    return bool(math.log(counts[0]) + 2 * noise > 0.75 * logs[0] + 0.25 * np.logaddexp.reduce(logs))


def with_ends_censored(evidence: Evidence) -> Evidence:
    """Only count the values in the step just beyond each censoring limit of the set-up."""
    points, setup = evidence.source, evidence.setup
    if not (isinstance(points, Points) and setup.step):
        return evidence
    middles = setup.censor[0] - setup.step / 2, setup.censor[1] + setup.step / 2
    is_low, is_high = (np.abs(points.values - middle) < setup.step / 2 for middle in middles)
    low, high = (
        errors_of(count + points.weights[is_end].sum())
        for count, is_end in zip(evidence.censored_counts, (is_low, is_high), strict=True)
    )
    return evidence._replace(source=take(points, ~(is_low | is_high)), censored=(low, high))
