"""A short scale, such as 1 to 7, whose end steps also stand for everything beyond them."""

import math

import numpy as np

from pcfmix.base.arrays import Floats
from pcfmix.base.gate import OPEN, Limits
from pcfmix.data.points import Points
from pcfmix.data.recording.cutting import take
from pcfmix.data.recording.evidence import Evidence, Setup, errors_of

_FEWEST_STEPS, _MOST_STEPS = 4, 11
_FEWEST_MISSED = 4.0  # values that a step beyond the end would hold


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
