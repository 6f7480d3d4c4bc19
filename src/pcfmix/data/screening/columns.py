"""What a table's columns are as wholes: redundant, identifiers, or logged counts."""

import math
import re
from dataclasses import replace

import numpy as np

from pcfmix._util.arrays import Ints
from pcfmix.data.points import tally
from pcfmix.data.screening.lattice import logged_steps
from pcfmix.data.screening.survey import Redundancy, Survey, named_columns
from pcfmix.notes import Note

# Chosen by hand.
_FEWEST_NUMBERED, _MOST_LOOKED_AT = 20, 512  # rows
_IDENTIFIER = re.compile(r"(^|[\W_])(id|index|row|no|number)$|^unnamed", re.IGNORECASE)
_COARSE_CELL = 0.15  # of its column's sigma: a step among the lowest values that matters
_MOST_LOGGED = 8  # columns; the cost of a row grows with the cube of their number


def redundant_columns(survey: Survey) -> tuple[Ints, Redundancy, list[Note]] | None:
    """If some columns are constant, or follow from earlier ones: the others, and how they do."""
    (low, high), d = survey.census.ranges, survey.rows.d
    is_constant, covariance = low == high, survey.covariance
    is_used = ~is_constant
    if is_constant.all() or np.isnan(low).any():
        return None
    slopes, offsets = np.eye(d), np.where(is_constant, low, 0.0)
    if covariance is not None and not (is_new := survey.leftovers > 0)[is_used].all():
        rows = survey.kept.values[~np.isnan(survey.kept.values).any(axis=1)]
        if len(rows) > is_used.sum() + 1:  # with fewer, any columns are collinear
            is_used &= is_new | (np.ptp(rows, axis=0) == 0)
            is_sum, units = ~is_used & ~is_constant, survey.units
            found = np.linalg.solve(covariance[is_new][:, is_new], covariance[is_new][:, is_sum]).T
            slopes[np.ix_(is_sum, is_new)] = (
                found * (np.abs(found) > 1e-7) * units[is_sum, None] / units[is_new]
            )
            offsets[is_sum] = (
                rows[:, is_sum] - rows[:, is_used] @ slopes[is_sum][:, is_used].T
            ).mean(axis=0)
    if is_used.all():
        return None
    kinds = {
        "constant": (is_constant, "the values are all the same"),
        "collinear": (~is_used & ~is_constant, "the values follow exactly from earlier columns"),
    }
    notes = [
        Note(
            code,
            f"In {named_columns(survey, which)}, {why}, so they add nothing to the likelihood.",
        )
        for code, (which, why) in kinds.items()
        if which.any()
    ]
    units = np.where(is_constant, np.where(low, np.abs(low), 1.0).clip(1e-100, 1e100), survey.units)
    return np.flatnonzero(is_used), Redundancy(offsets, slopes[:, is_used], units), notes


def identifier_notes(survey: Survey) -> list[Note]:
    """Whole numbers that never repeat, and that fill their range, rise, or are named so."""
    values, names = survey.pilot.values[:_MOST_LOOKED_AT], survey.rows.names
    is_one = (values == np.rint(values)).all(axis=0)
    if len(values) < _FEWEST_NUMBERED or not is_one.any():
        return []
    is_one[is_one] = np.diff(np.sort(survey.kept.values[:, is_one], axis=0), axis=0).all(axis=0)
    if not is_one.any():
        return []
    is_sign = np.ptp(survey.census.ranges, axis=0) < 1.5 * survey.census.rows
    is_sign |= (np.diff(survey.rows.subsample(_MOST_LOOKED_AT).values, axis=0) > 0).all(axis=0)
    is_sign |= [bool(names and _IDENTIFIER.search(names[a])) for a in survey.recording.used]
    if not (is_one := is_one & is_sign).any():
        return []
    text = (
        f"The values in {named_columns(survey, is_one)} look like row numbers or IDs. They were "
        "fitted as measurements, and may have decided the components: try without them."
    )
    return [Note("identifier", text)]


def with_logged_lattices(survey: Survey) -> Survey:
    """With the cells of logged counts taken as intervals, where their steps are coarse."""
    ordered, d = np.sort(survey.pilot.values.T, axis=1), survey.rows.d
    steps, growths = np.zeros((2, d))
    is_tied = (np.diff(ordered, axis=1) == 0).mean(axis=1) > 0.1 if ordered.shape[1] > 1 else False
    for a in np.flatnonzero(is_tied & (survey.steps == 0)):
        values = ordered[a, ordered[a] == ordered[a]]
        for base, step, _ in logged_steps(tally(values)):
            width = step / base ** values[values.size // 50] / math.log(base)
            if width > _COARSE_CELL * survey.units[a] and np.count_nonzero(steps) < _MOST_LOGGED:
                steps[a], growths[a] = step, math.log(base)
            break
    if not steps.any():
        return survey
    return replace(survey, recording=survey.recording.with_steps(steps, steps > 0, growths))
