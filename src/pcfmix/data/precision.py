"""Limits for values of low precision. In float32, 0.7 is 0.699999988, which is short of 0.7."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pcfmix.data.gate import OPEN, Column, Limits, pieces
from pcfmix.data.points import Points, tally

# Values looked at before a whole pass is paid for, and those of them whose digits are read.
_SAMPLED, _SPELT = 1 << 14, 64  # chosen by hand


def with_limits(column: Column, window: Limits, censor: Limits) -> Column:
    if window == censor == OPEN:
        return column
    return replace(
        column, window=as_stored(window, column.values), censor=as_stored(censor, column.values)
    )


def clipped(points: Points, window: Limits) -> Points:
    """A value at a limit, or a cell's point, can lie just beyond it by rounding."""
    values = points.values
    if not values.size or (window[0] <= values[0] and values[-1] <= window[1]):
        return points
    return tally(values.clip(*window), points.weights, points.cell_sigmas)


def as_stored(limits: Limits, values: NDArray[Any]) -> Limits:
    """The limits as these values hold them, so that a value can be exactly at one.

    Files, sketches and engines widen values to float64, and text rounds them again, so their
    digits are read as well as their type.
    """
    if limits == OPEN or values.dtype.kind != "f" or not values.size:
        return limits
    with np.errstate(over="ignore"):
        low, high = (_stored(limit, values) for limit in limits)
    return (low, high) if low < high else limits


def _stored(limit: float, values: NDArray[Any]) -> float:
    for kind in (np.float16, np.float32):
        rounded = float(kind(limit))
        if values.dtype.type is kind:
            return rounded
        # A round number is itself in any precision, and a limit just off it is meant to be so.
        is_round = rounded == float(str(kind(limit))) or not math.isfinite(rounded)
        if rounded == limit or is_round:
            continue
        sample = values[:: values.size // _SAMPLED + 1]
        sample = sample[~np.isnan(sample)]
        if not sample.size:
            break
        found = _stand_in(limit, kind, sample, values)
        if found is not None:
            return found
    return limit


def _stand_in(limit: float, kind: type, sample: NDArray[Any], values: NDArray[Any]) -> float | None:
    """What the limit became, if some values are at it only since they were once of this kind."""
    rounded = float(kind(limit))
    narrow: NDArray[Any] = sample.astype(kind)
    is_exact = bool((narrow == sample).all())
    is_printed = not is_exact and _were_printed(sample[:: sample.size // _SPELT + 1], kind)
    were_narrow = (is_exact or is_printed) and (sample != np.rint(sample)).any()
    if kind is np.float16:  # counts over 1,024 fit it too, but grow no finer towards zero
        is_floating = were_narrow and (narrow % np.spacing(kind(abs(rounded)))).any()
        if not (is_floating or (were_narrow and rounded in (narrow.min(), narrow.max()))):
            return None
    forms = {rounded}
    if is_printed:
        printed = (_printed(rounded, digits) for digits in range(1, 18))
        # A short form, such as 0.7 for a limit of 0.70000001, is a number in its own right.
        forms = {x for x in printed if kind(x) == rounded and _digits(x) > np.finfo(kind).precision}
    low, high = min([limit, *forms]), max([limit, *forms])

    def near(part: NDArray[Any]) -> set[float]:
        return set(np.unique(part[(part >= low) & (part <= high)]).tolist()) - {limit}

    found = near(sample)
    if not found <= forms:  # the values are finer than this kind
        return None
    if were_narrow and not found:
        parts = (near(values[rows]) & forms for rows in pieces(range(values.size)))
        found = next(filter(None, parts), found)
    return max(found, key=lambda form: abs(form - limit), default=None)


def _were_printed(sample: NDArray[Any], kind: type) -> bool:
    """Whether these are numbers of this kind, printed with more digits than it holds."""
    cells = sample[np.isfinite(sample)].tolist()
    return all(_printed(float(kind(cell)), _digits(cell)) == cell for cell in cells) and any(
        _digits(cell) > np.finfo(kind).precision + 1 for cell in cells
    )


def _printed(value: float, digits: int) -> float:
    return float(f"{value:.{digits}g}")


def _digits(value: float) -> int:
    """The fewest significant digits that give it back."""
    return len(str(value).partition("e")[0].replace(".", "").strip("-0"))
