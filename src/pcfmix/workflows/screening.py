"""Find a recording step and pile-ups, and write them into the evidence."""

import math
from typing import NamedTuple

import numpy as np

from pcfmix.base.arrays import frozen
from pcfmix.base.errors import InputError
from pcfmix.base.gate import OPEN, Limits
from pcfmix.data.artefacts import fences, inspect
from pcfmix.data.cutting import take
from pcfmix.data.evidence import Evidence, Setup
from pcfmix.data.histogram import Histogram
from pcfmix.data.points import Points
from pcfmix.data.sketch import as_count
from pcfmix.workflows.conditions import Conditions

_MOST_PILES = 6


class Screened(NamedTuple):
    evidence: Evidence
    piles: dict[float, float]  # the count set aside at each value
    on_limit: float  # the count in a step that the window cuts through
    fences: Limits
    remarks: list[str]


def counted(count: float, noun: str) -> str:
    """Such as "3 values were"."""
    return f"{as_count(count):,} {noun}{' was' if count == 1 else 's were'}"


def screen(evidence: Evidence, conditions: Conditions) -> Screened:
    points, setup = evidence.source, evidence.setup
    if not isinstance(points, Points) or points.values.size < 2:
        if conditions.step and isinstance(points, Histogram):
            raise InputError("a Histogram has its own bins, so it takes no step")
        values, counts = map(frozen, evidence.places)
        return Screened(evidence, {}, 0, _needed(fences(values, counts), values, conditions), [])

    piles: dict[float, float] = {}
    remarks = []
    # Errors that are given include the rounding, unless a step is given too.
    is_gridded = conditions.errors is None and conditions.step != 0
    pile, step, *far = inspect(points)
    while conditions.finds_ties and pile >= 0 and len(piles) < _MOST_PILES:
        value = float(points.values[pile])
        points, setup, piles[value], remark = _without_pile(points, setup, pile, step * is_gridded)
        remarks.append(remark.format(share=f"{100 * piles[value] / evidence.n:.3g}%"))
        pile, step, *far = inspect(points)

    on_limit = 0.0
    step = conditions.step or step * is_gridded
    if step and (conditions.errors is None or np.ndim(conditions.errors) == 0):
        points, setup, on_limit = _on_grid(points, setup, step)
        remarks.append(f"The values are recorded in steps of {step:.4g}, and fitted as intervals.")
    if piles or step:
        n = as_count(points.weights.sum() + sum(evidence.censored_counts))
        evidence = Evidence(points, n, setup, evidence.censored)
    limits = _needed((far[0], far[1]), points.values, conditions)
    return Screened(evidence, piles, on_limit, limits, remarks)


def _needed(limits: Limits, values: np.ndarray, conditions: Conditions) -> Limits:
    is_wanted = conditions.background == "auto" or (
        conditions.background and not np.isfinite(conditions.window).all()
    )
    is_crossed = values.size and (values[0] < limits[0] or values[-1] > limits[1])
    return limits if is_wanted and is_crossed else OPEN


def _without_pile(
    points: Points, setup: Setup, pile: int, step: float
) -> tuple[Points, Setup, float, str]:
    """Take a tied value out as a point mass. At an extreme, the rest are cut off there."""
    values, weights = points.values, points.weights
    value, count = float(values[pile]), float(weights[pile])
    rest, remark = take(points, np.arange(values.size) != pile), ""
    if 0 < pile < values.size - 1:
        beside = weights[[pile - 1, pile + 1]][
            np.abs(values[[pile - 1, pile + 1]] - value) < 1.5 * step
        ]
        if usual := round(beside.sum() / 2):  # on a grid, some values belong there
            rest = points._replace(weights=frozen(np.where(values == value, usual, weights)))
            count -= usual
    elif np.abs(rest.values - value).min() < np.ptp(rest.values) / 2:  # not a far sentinel
        side = int(pile > 0)
        if math.isinf(setup.censor[side]):
            limit = value + 0.6 * step * (-1 if side else 1)
            window = (setup.window[0], limit) if side else (limit, setup.window[1])
            setup, remark = setup._replace(window=window), ", and the rest fitted as cut off there"
    tied = f"{counted(count, 'value')} tied at {value:g}"
    return rest, setup, count, f"{tied} ({{share}}). This pile-up was set aside{remark}."


def _on_grid(points: Points, setup: Setup, step: float) -> tuple[Points, Setup, float]:
    """Move every limit to the edge of a step."""
    heaviest = float(points.values[points.weights.argmax()])
    setup = setup._replace(step=step, on_grid=heaviest)
    window, on_limit = [setup.edge_below(setup.window[0]), setup.edge_above(setup.window[1])], 0.0
    for side, inward in ((0, 1), (1, -1)):
        # Values may have been cut off before rounding, or the limit itself left out.
        distances = np.abs(points.values - setup.window[side]) / step
        there, beside = (points.weights[np.abs(distances - d) < 0.5].sum() for d in (0, 1))
        if abs(window[side] - setup.window[side]) < 0.99 * step and (
            there < 0.7 * beside - 2 * math.sqrt(beside)
            and window[side] * inward < setup.window[side] * inward
        ):
            window[side] += inward * step
            points, on_limit = take(points, distances >= 0.5), on_limit + float(there)
    censor = setup.edge_above(setup.censor[0]), setup.edge_below(setup.censor[1])
    return points, setup._replace(window=(window[0], window[1]), censor=censor), on_limit
