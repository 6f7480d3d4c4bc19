"""Limits for values of low precision. In float32, 0.7 is 0.699999988, which is short of 0.7."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pcfmix.data.gate import OPEN, Column, Limits, pieces
from pcfmix.data.points import Points, tally

_SAMPLED = 1 << 14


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

    Files, sketches and engines widen values to float64, so their digits are read as well as
    their type.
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
        if rounded != limit and not is_round and _stands_for(limit, rounded, kind, values):
            return rounded
    return limit


def _stands_for(limit: float, rounded: float, kind: type, values: NDArray[Any]) -> bool:
    """Whether some values are `rounded`, and only since they were once of this kind."""
    sample = values[:: values.size // _SAMPLED + 1]
    sample = sample[~np.isnan(sample)]
    if not sample.size or ((sample > min(limit, rounded)) & (sample < max(limit, rounded))).any():
        return False
    were_narrow = (sample.astype(kind) == sample).all() and (sample != np.rint(sample)).any()
    if kind is np.float16:  # counts over 1,024 fit it too, but grow no finer towards zero
        is_floating = (sample % np.spacing(kind(abs(rounded)))).any()
        were_narrow &= is_floating or rounded in (sample.min(), sample.max())
        if not were_narrow:
            return False
    parts = (values[rows] for rows in pieces(range(values.size))) if were_narrow else [sample]
    return any((part == rounded).any() for part in parts)
