"""Join each value's known error to the evidence."""

import math
from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pcfmix._util.arrays import Bools, Floats
from pcfmix._util.errors import InputError
from pcfmix._util.threads import map_in_order
from pcfmix.data.conditions import Conditions
from pcfmix.data.evidence import Evidence, Setup, errors_of
from pcfmix.data.gate import (
    LARGEST_VALUE,
    OPEN,
    Column,
    Limits,
    as_column,
    is_number_between,
    pieces,
)
from pcfmix.data.points import Points, scaled
from pcfmix.data.precision import as_stored
from pcfmix.data.sketch.condense import condense, group_starts, starts_on_both_scales
from pcfmix.data.sketch.noisy import gather_noisy, in_order
from pcfmix.data.sketch.summarise import EXACT_ROWS, sort_out, summarise

_CELLS, _ERROR_CELLS = 192, 24  # of values, and of errors; chosen by hand
_WIDEST_RATIO = 1e60  # of errors; the fourth power must be finite


class _Masks(NamedTuple):
    """The rows to skip. A mask is None if it would hide nothing, or is not needed."""

    unused: Bools | None
    not_measured: Bools | None
    not_floored: Bools | None = None
    not_capped: Bools | None = None


def with_errors(evidence: Evidence, conditions: Conditions, column: Column | None) -> Evidence:
    if conditions.errors is None:
        return evidence
    if not (conditions.has_own_errors or conditions.are_errors_relative):
        return _with_one_error(evidence, conditions.errors)
    if column is None and conditions.are_errors_relative:
        raise InputError(
            "errors cannot be used with log unless the values themselves are in memory"
        )
    if column is None:
        raise InputError(
            "an error for each value needs the values themselves, in memory; "
            "for other data, errors can be one number"
        )
    given = conditions.errors
    errors = as_column(
        given if conditions.has_own_errors else np.full(column.size, given), name="errors"
    )
    if errors.size != column.size:
        raise InputError(f"errors has {errors.size} entries for {column.size} values")
    guide = evidence.source
    if not (isinstance(guide, Points) and guide.values.size):
        return evidence

    setup = evidence.setup._replace(are_errors_relative=conditions.are_errors_relative)
    evidence = evidence._replace(setup=setup)
    piles = [pile.value for pile in evidence.terms.piles]
    masks, span = _sort_rows(column, errors, setup, piles)
    if conditions.are_errors_relative:
        errors = _as_shares(errors, column, masks.unused)
        masks, span = _sort_rows(column, errors, setup, piles)

    def spread(is_skipped: Bools | None) -> Points:
        points = summarise(Column(errors.values, column.weights, is_skipped)).points
        return condense(points, _ERROR_CELLS)

    usual = spread(masks.unused)
    if usual.values.size == 1:
        return _with_one_error(evidence, float(usual.values[0]))
    # Values whose limit was not given as `censor` are taken to have the usual errors.
    low, high = (
        spread(mask)
        if count and math.isfinite(limit)
        else scaled(usual, count / usual.weights.sum())
        for mask, count, limit in zip(
            masks[2:], evidence.censored_counts, column.censor, strict=True
        )
    )
    # With an error of 0 the likelihood is unbounded, as it is without errors.
    tenth = np.searchsorted(np.cumsum(usual.weights), 0.1 * usual.weights.sum())
    base_error = float(usual.values[tenth]) if span[0] else 0.0
    scale = base_error or float(usual.values[-1])
    if span[1] > _WIDEST_RATIO * scale:
        raise InputError(
            f"one of the errors is {span[1]:g}, over {_WIDEST_RATIO:g} times the others"
        )

    used = replace(column, mask=masks.not_measured)
    if column.size > EXACT_ROWS:
        runs = starts_on_both_scales if conditions.are_errors_relative else group_starts
        source = gather_noisy(used, errors, guide, runs(guide, _CELLS), scale, span)
    else:
        values, weights = used.read(slice(None))
        weights = weights if weights.size else np.ones(values.size)
        fields: list[Floats] = [values, weights, np.zeros(values.size), errors.read(slice(None))[0]]
        source = in_order(*(field[~np.isnan(values)] for field in fields))
    setup = setup._replace(errors=usual, base_error=base_error)
    return evidence._replace(source=source, setup=setup, censored=(low, high))


def _as_shares(errors: Column, column: Column, is_unused: Bools | None) -> Column:
    """Each error over its value, which is the error of the logarithm."""
    values = np.where(False if is_unused is None else is_unused, 1.0, column.read(slice(None))[0])
    if (least := values.min()) <= 0:
        raise InputError(f"errors with log need values above 0, but one is {least:g}")
    return Column(errors.read(slice(None))[0] / values)


def _with_one_error(evidence: Evidence, error: object) -> Evidence:
    error = np.asarray(error).item()
    if not is_number_between(error, math.nextafter(0.0, -1.0), LARGEST_VALUE):
        raise InputError(f"errors must be one number, 0 or more, or one for each value: {error!r}")
    size = float(error)
    low, high = (errors_of(count, size) for count in evidence.censored_counts)
    setup = evidence.setup._replace(errors=errors_of(1, size) if size else None, base_error=size)
    return evidence._replace(setup=setup, censored=(low, high))


def _sort_rows(
    column: Column, errors: Column, setup: Setup, piles: Collection[float]
) -> tuple[_Masks, Limits]:
    """Check the errors of the rows that are used, and find their range."""
    is_censored = setup.censor != OPEN and column.censor != OPEN
    # Pages that are never written take no memory.
    masks = np.zeros((4 if is_censored else 1, column.size), dtype=np.bool_)
    seen = column.within(*as_stored(setup.window, column.values))  # screening may have moved it

    def sort(rows: slice) -> tuple[float, float, bool]:
        (values, weights), sizes = column.read(rows), errors.read(rows)[0]
        is_unused = np.isnan(values)
        if (seen.window, seen.censor) != (OPEN, OPEN):
            _, outside, floored, capped = sort_out(seen, values)
            is_unused |= outside if is_censored else outside | floored | capped
        if weights.size:
            is_unused |= weights == 0
        for value in piles:
            is_unused |= np.abs(values - value) <= 1e-13 * abs(value)
        if is_censored:
            masks[1:, rows] = is_unused | np.array([~floored, ~capped, floored | capped])
        if has_unused := bool(is_unused.any()):
            masks[0, rows] = is_unused
        used = sizes[~is_unused] if has_unused else sizes
        least, most = used.min(initial=np.inf), used.max(initial=0.0)
        if not (least >= 0 and most < np.inf):
            row = int((~is_unused & ~((sizes >= 0) & (sizes < np.inf))).argmax())
            raise InputError(
                "errors must be finite and not negative wherever there is a value, but that of "
                f"value {rows.start + row + 1:,} is {sizes[row]:g}"
            )
        return least, most, has_unused

    tasks = map_in_order(lambda rows: [sort(piece) for piece in pieces(rows)], column.tasks())
    least, most, has_unused = np.concatenate(list(tasks)).T
    unused = masks[0] if has_unused.any() else None
    span = float(least.min()), float(most.max())
    if is_censored:
        not_floored, not_capped, not_measured = masks[1:]
        return _Masks(unused, not_measured, not_floored, not_capped), span
    return _Masks(unused, not_measured=unused), span
