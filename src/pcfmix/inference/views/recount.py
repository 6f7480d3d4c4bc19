"""Count a fit's values in other bins than those of its summary."""

import math

import numpy as np

from pcfmix.base.arrays import Floats
from pcfmix.base.gate import Limits
from pcfmix.data.histogram import Histogram
from pcfmix.data.points import Points
from pcfmix.data.recording.evidence import Evidence

_BANDWIDTH = 3.0  # blurs: a little under a cell's width. With less, the cells show as ripples.
_TO_CELL_END = math.sqrt(3) - 1  # blurs, from the outer point of an even cell
_NEIGHBOURS = 32


def count_below(evidence: Evidence, edges: Floats) -> Floats:
    """How many values lie below each edge. The last edge takes in a value that is on it.

    A histogram's edges must be among its own.
    """
    source, floored = evidence.source, evidence.censored_counts[0]
    if isinstance(source, Histogram):
        return floored + np.append(0.0, source.counts.cumsum())[source.edges.searchsorted(edges)]
    is_exact = source.blurs == 0
    places = np.append(edges[:-1], np.nextafter(edges[-1], np.inf))
    below = np.append(0.0, source.weights[is_exact].cumsum())
    below = below[source.values[is_exact].searchsorted(places)]
    if not is_exact.all():
        cells = Points(*(field[~is_exact] for field in source[:3]))
        spread = np.maximum.accumulate(_spread_below(cells, edges, evidence.setup.exact_range))
        is_counted = evidence.n > 1e4  # and so a fraction of a value is only noise
        below += (np.rint(spread) if is_counted else spread).clip(0, cells.weights.sum())
    return floored + below


def _spread_below(cells: Points, edges: Floats, limits: Limits) -> Floats:
    """A cell's points sum smooth functions rightly, so each edge is made a smooth step.

    The kernel is of the fourth order, which widens no peak, and is reflected at the ends.
    """
    from scipy.special import ndtr  # slow to import

    values, weights, blurs = cells
    totals = np.append(0.0, weights.cumsum())
    low = max(limits[0], values[0] - _TO_CELL_END * blurs[0])
    high = min(limits[1], values[-1] + _TO_CELL_END * blurs[-1])

    def smoothly_below(edge: float, width: float) -> float:
        first, end = values.searchsorted([edge - 7 * width, edge + 7 * width])
        z = (edge - values[first:end]) / width
        steps = ndtr(z) + z * np.exp(-z * z / 2) / math.sqrt(8 * math.pi)
        return totals[first] + weights[first:end] @ steps

    below = _side_by_side(cells, totals, edges)
    below[edges <= low], below[edges >= high] = 0.0, totals[-1]
    for i, at in enumerate(values.searchsorted(edges).tolist()):
        edge, near = edges[i], slice(max(at - _NEIGHBOURS, 0), at + _NEIGHBOURS)
        shares = weights[near] * (np.abs(values[near] - edge) < 3 * blurs[near])
        if not (low < edge < high and shares.any()):
            continue
        width = _BANDWIDTH * (shares @ blurs[near]) / shares.sum()
        reach = slice(*values.searchsorted([edge - 5 * width, edge + 5 * width]))
        is_fine = blurs[reach] < width / 10  # a narrow peak, which the kernel would smear
        if weights[reach] @ is_fine < 0.1 * weights[reach].sum():
            mirrored = sum(smoothly_below(2 * end - edge, width) for end in (low, high))
            below[i] = smoothly_below(edge, width) + totals[-1] - mirrored
    return below


def _side_by_side(cells: Points, totals: Floats, edges: Floats) -> Floats:
    """Rougher: each point is spread evenly over its half of a cell, up to the next point's."""
    values, _, blurs = cells
    gaps = np.diff(values) / (blurs[:-1] + blurs[1:])
    reaches = np.minimum(np.concatenate([[_TO_CELL_END], gaps, [_TO_CELL_END]]), 2.0)
    knots = np.column_stack([values - reaches[:-1] * blurs, values + reaches[1:] * blurs]).ravel()
    return np.interp(edges, np.maximum.accumulate(knots), totals.repeat(2)[1:-1])
