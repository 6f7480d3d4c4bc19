"""Turn rounded values into the intervals that they stand for."""

import numpy as np

from pcfmix.data.histogram import Histogram
from pcfmix.data.points import Points, tally
from pcfmix.data.recording.cutting import take
from pcfmix.data.recording.evidence import Setup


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
