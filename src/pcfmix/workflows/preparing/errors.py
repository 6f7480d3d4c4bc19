"""Join each value's known error to the evidence."""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from pcfmix.base.arrays import Bools, Floats
from pcfmix.base.errors import InputError
from pcfmix.base.gate import LARGEST_VALUE, OPEN, Column, as_column, is_number_between
from pcfmix.data.points import Points
from pcfmix.data.recording.evidence import Evidence, errors_of
from pcfmix.data.summary.condense import condense
from pcfmix.data.summary.noisy import gather_noisy, in_order
from pcfmix.data.summary.summarise import EXACT_ROWS, sort_out, summarise
from pcfmix.workflows.preparing.conditions import Conditions

_CELLS, _ERROR_CELLS = 256, 24
_CHUNK = 2 * EXACT_ROWS


def with_errors(
    evidence: Evidence, conditions: Conditions, column: Column | None, piles: Iterable[float]
) -> Evidence:
    """`piles` are the values that the evidence has set aside."""
    if np.ndim(conditions.errors) == 0:
        return _with_one_error(evidence, conditions.errors)
    if column is None:
        raise InputError(
            "an error for each value needs the values themselves, in memory; "
            "for other data, errors can be one number"
        )
    errors = as_column(conditions.errors, name="errors")
    if errors.size != column.size:
        raise InputError(f"errors has {errors.size} entries for {column.size} values")
    guide = evidence.source
    if not (isinstance(guide, Points) and guide.values.size):
        return evidence

    setup = evidence.setup
    missing, outside, floored, capped = sort_out(column, column.values)
    if setup.window != column.window:  # screening has moved it
        outside |= sort_out(column.within(*setup.window), column.values)[1]
    if setup.censor == OPEN:
        outside |= floored | capped
    is_unused = missing | outside
    for mask in (column.mask, None if column.weights is None else column.weights == 0):
        is_unused |= False if mask is None else mask
    for value in piles:
        is_unused |= np.abs(column.values - np.float64(value)) <= 1e-13 * abs(value)
    _check(errors, ~is_unused)

    def spread(is_skipped: Bools) -> Points:
        skipped = is_skipped if is_skipped.any() else None
        points = summarise(Column(errors.values, column.weights, skipped)).points
        return condense(points, _ERROR_CELLS)

    usual = spread(is_unused)
    if usual.values.size == 1:
        return _with_one_error(evidence, float(usual.values[0]))
    low, high = (
        spread(is_unused | ~side) if side.any() else errors_of(0) for side in (floored, capped)
    )
    # With an error of 0 the likelihood is unbounded, as it is without errors.
    tenth = np.searchsorted(np.cumsum(usual.weights), 0.1 * usual.weights.sum())
    has_zero = (errors.values[~is_unused] == 0).any()
    blur = 0.0 if has_zero else float(usual.values[tenth])

    used = replace(column, mask=is_unused | floored | capped)
    parts = (slice(start, start + _CHUNK) for start in range(0, used.size, _CHUNK))
    chunks = ((*used.read(part), errors.read(part)[0]) for part in parts)
    if column.size > EXACT_ROWS:
        source = gather_noisy(chunks, guide, _CELLS, blur or float(usual.values[-1]))
    else:
        values, weights, own = next(chunks)
        weights = weights if weights.size else np.ones(values.size)
        fields: list[Floats] = [values, weights, np.zeros(values.size), own]
        source = in_order(*(field[~np.isnan(values)] for field in fields))
    setup = setup._replace(errors=usual, blur=blur)
    return Evidence(source, evidence.n, setup, (low, high))


def _with_one_error(evidence: Evidence, error: object) -> Evidence:
    error = np.asarray(error).item()
    if not is_number_between(error, math.nextafter(0.0, -1.0), LARGEST_VALUE):
        raise InputError(f"errors must be one number, 0 or more, or one for each value: {error!r}")
    size = float(error)
    low, high = (errors_of(count, size) for count in evidence.censored_counts)
    setup = evidence.setup._replace(errors=errors_of(1, size) if size else None, blur=size)
    return Evidence(evidence.source, evidence.n, setup, (low, high))


def _check(errors: Column, is_used: Bools) -> None:
    is_bad = ~((errors.values >= 0) & (errors.values < np.inf))
    is_bad = is_used & (is_bad if errors.mask is None else is_bad | errors.mask)
    if is_bad.any():
        row = int(is_bad.argmax())
        raise InputError(
            f"errors must be finite and not negative wherever there is a value, but that of "
            f"value {row + 1:,} is {errors.read(slice(row, row + 1))[0][0]:g}"
        )
