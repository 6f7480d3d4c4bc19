"""Find pile-ups and a recording step, and write them into the evidence."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pcfmix._util.arrays import Floats, as_count, frozen
from pcfmix._util.errors import InputError
from pcfmix.data.conditions import Conditions
from pcfmix.data.evidence import BACKGROUND_TERMS, Evidence, Setup
from pcfmix.data.gate import OPEN, Limits, as_numbers
from pcfmix.data.histogram import Histogram
from pcfmix.data.points import Points, take
from pcfmix.data.screening.artefacts import (
    UNEVEN,
    fences,
    has_heavy_tails,
    inspect,
    is_at_limit,
    is_cut_off,
)
from pcfmix.data.screening.steps import in_uneven_bins, on_grid, scale_limits, with_ends_censored
from pcfmix.notes import Note, counted

_MOST_PILES = 6  # chosen by hand


class Screened(NamedTuple):
    evidence: Evidence
    piles: dict[float, float]  # the count set aside at each value
    outside: float  # the count lost as the window moved in
    fences: Limits
    remarks: list[Note]


def screen(evidence: Evidence, conditions: Conditions) -> Screened:
    points, setup = evidence.source, evidence.setup
    if not isinstance(points, Points) or points.values.size < 2:
        if conditions.step and isinstance(points, Histogram):
            raise InputError("a Histogram has its own bins, so it takes no step")
        values, counts = map(frozen, evidence.places)
        return Screened(evidence, {}, 0, _fences(values, counts, conditions), [])

    piles: dict[float, float] = {}
    remarks = []
    outside, is_gridded = 0.0, conditions.step != 0
    pile, step, *far = inspect(points)
    while conditions.finds_ties and pile >= 0 and len(piles) < _MOST_PILES:
        value = float(points.values[pile])
        # Rows with errors of their own are taken out by value, so all of them go.
        is_shared = bool(step) and is_gridded and not conditions.has_own_errors
        points, piles[value] = _without_pile(points, pile, is_shared)
        points, cut_setup, strays = _cut_off(points, setup, value, piles[value], max(step, 0.0))
        tied = f"{counted(piles[value], 'value')} tied at {value:g}"
        fate = "" if cut_setup is setup else ", and the rest fitted as cut off there"
        share = f"{100 * piles[value] / evidence.n:.3g}%"
        remarks.append(Note("ties", f"{tied} ({share}). This pile-up was set aside{fate}."))
        setup, outside = cut_setup, outside + strays
        pile, step, *far = inspect(points)

    step = conditions.step or (step if is_gridded and _matters(step, conditions.errors) else 0.0)
    source: Points | Histogram = points
    if step == UNEVEN:
        source, setup = in_uneven_bins(points, setup)
        how = "rounded in uneven steps"
    elif step:
        is_snapped = not conditions.step and not conditions.has_own_errors
        source, setup, on_limit = on_grid(points, setup, step, is_snapped)
        outside += on_limit
        how = f"recorded in steps of {step:.4g}"
    if step:
        remarks.append(Note("step", f"The values are {how}, and fitted as intervals."))
    if piles or step:
        evidence = evidence._replace(source=source, setup=setup)
        n = as_count(evidence.places[1].sum() + sum(evidence.censored_counts))
        evidence = evidence._replace(n=n)
    limits = OPEN
    if points.values.size and (points.values[0] < far[0] or points.values[-1] > far[1]):
        limits = _fences(points.values, points.weights, conditions)
    if step > 0 and (ends := _scale_ends(evidence, limits, conditions)) != OPEN:
        evidence = with_ends_censored(evidence._replace(setup=setup._replace(censor=ends)))
        sides = f"{ends[0] - step / 2:g} or below", f"{ends[1] + step / 2:g} or above"
        taken = " and as ".join(
            side for side, end in zip(sides, ends, strict=True) if math.isfinite(end)
        )
        count = counted(sum(evidence.censored_counts), "value")
        remarks.append(Note("scale_ends", f"{count} at an end of the scale, and taken as {taken}."))
    return Screened(evidence, piles, outside, limits, remarks)


def _fences(values: Floats, counts: Floats, conditions: Conditions) -> Limits:
    """The fences, if there may be scatter and it is to be treated."""
    is_wanted = conditions.background == "auto" or (
        conditions.background and not np.isfinite(conditions.window).all()
    )
    if not (is_wanted and values.size):
        return OPEN
    low, high = fences(values, counts)
    is_crossed = values[0] < low or values[-1] > high
    return (low, high) if is_crossed or has_heavy_tails(values, counts, low, high) else OPEN


def _scale_ends(evidence: Evidence, limits: Limits, conditions: Conditions) -> Limits:
    """Where a short scale is clipped, unless the options say how its ends came about."""
    is_open = conditions.window == conditions.censor == OPEN and not conditions.has_own_errors
    if not (conditions.finds_ties and is_open) or conditions.background in BACKGROUND_TERMS:
        return OPEN
    values, counts = evidence.places
    near = slice(*values.searchsorted(limits))
    return scale_limits(values[near], counts[near], evidence.setup)


def _matters(step: float, errors: ArrayLike | None) -> bool:
    """Beside errors that are several steps wide, rounding is already a part of them."""
    if errors is None or not step:
        return True
    sizes = as_numbers(errors, "errors").ravel()
    sizes = sizes[:: sizes.size // 1000 + 1]
    return step > 0 and bool((sizes < step).mean() > 0.1)


def _without_pile(points: Points, pile: int, is_shared: bool) -> tuple[Points, float]:
    """Take a tied value out as a point mass. Within a grid, some of its count belongs there."""
    values, weights = points.values, points.weights
    if is_shared and 1 < pile < values.size - 2:
        gaps = np.diff(values[pile - 2 : pile + 3])
        beside = weights[[pile - 1, pile + 1]]
        if gaps.max() < 2.5 * gaps.min() and (usual := round(beside.min())):
            rest = frozen(np.where(values == values[pile], usual, weights))
            return points._replace(weights=rest), float(weights[pile] - usual)
    return take(points, np.arange(values.size) != pile), float(weights[pile])


def _cut_off(
    rest: Points, setup: Setup, value: float, count: float, step: float
) -> tuple[Points, Setup, float]:
    """If a pile-up was at a limit, close the window there. Also return the count beyond."""
    for side, is_beyond in enumerate((rest.values <= value, rest.values >= value)):
        strays = float(rest.weights[is_beyond].sum())
        if is_beyond.all() or math.isfinite(setup.censor[side]) or not is_at_limit(count, strays):
            continue
        inside = take(rest, ~is_beyond)
        if is_cut_off(inside.values, value):
            limit = value + 0.6 * step * (-1 if side else 1)
            window = (setup.window[0], limit) if side else (limit, setup.window[1])
            return inside, setup._replace(window=window), strays
    return rest, setup, 0.0
