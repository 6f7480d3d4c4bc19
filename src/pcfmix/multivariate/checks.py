"""Refuse tables from which a model cannot be estimated, and say what was left out."""

import numpy as np

from pcfmix._util.arrays import as_count
from pcfmix._util.errors import InputError
from pcfmix.data.screening.survey import Survey, leftovers
from pcfmix.model.covariances.structure import FULL, SPHERICAL
from pcfmix.model.model import FREE, KNOWN, SHARED, Model, check_size
from pcfmix.notes import Note, listed

_MOST_NAMED = 8


class SingularError(InputError):
    """No covariance of the asked shape has full rank."""


def check_enough_rows(survey: Survey, model: Model, k: int) -> None:
    """Refuse data from which k components cannot be estimated."""
    n, d, distinct = survey.census.n, model.d, len(survey.kept.values)
    check_size(d, k)
    low, high = survey.census.ranges
    if np.isnan(low).any():
        raise InputError(f"every value is missing in {named_columns(survey, np.isnan(low))}")
    if n < max(k, 2):
        hint = "; weights are frequencies, not shares" if n < distinct else ""
        raise InputError(f"too few rows: n = {n:g} is not enough for k = {k}{hint}")
    if (low == high).all():
        raise SingularError("the data are constant: every row is the same")
    if (low == high).any() and model.storage != SPHERICAL:
        raise SingularError(
            f"the data are constant in {named_columns(survey, low == high)}; drop that"
        )
    if model.storage == FULL and min(n, distinct) <= d:
        raise SingularError(
            f"{min(n, distinct):g} distinct rows have rank at most {min(n, distinct) - 1:g}, and a "
            f"full covariance of {d} columns needs rank {d}; use fewer columns, or shape='diag'"
        )
    if model.storage == FULL:
        _check_rank(survey)
    shared = k + (d if model.storage == FULL else 1)
    needed = {FREE: k * model.fewest_rows, SHARED: shared, KNOWN: k}[model.sigma_kind]
    if min(n, distinct) < needed:
        raise SingularError(
            f"the data have only {min(n, distinct):g} distinct rows, and k = {k} needs at least "
            f"{needed} with this model; try a smaller k, sigma='shared' or shape='diag'"
        )


def _check_rank(survey: Survey) -> None:
    covariance = survey.covariance
    if covariance is None or (is_new := leftovers(covariance) > 0).all():
        return
    first = int(is_new.argmin())
    slopes = np.linalg.solve(covariance[:first, :first], covariance[:first, first])
    involved = np.append(np.abs(slopes) > 1e-5 * np.abs(slopes).max(initial=0.0), True)
    raise SingularError(
        f"the data have rank {is_new.sum()}, not {is_new.size}, because of an exact linear "
        f"relation (collinearity) in {named_columns(survey, involved)}; drop "
        f"{named_columns(survey, ~is_new)}, or use shape='diag'"
    )


def named_columns(survey: Survey, which: np.ndarray) -> str:
    names = [survey.name(int(column)) for column in np.flatnonzero(which)]
    if len(names) > _MOST_NAMED:
        names[_MOST_NAMED:] = [f"{len(names) - _MOST_NAMED} more"]
    return f"{'columns' if len(names) > 1 else 'column'} {listed(names)}"


def set_aside(survey: Survey) -> dict[str, float]:
    counts = {"missing": survey.census.empty, "ties": survey.tied, "outliers": survey.scattered}
    return {reason: as_count(count) for reason, count in counts.items() if count}


def survey_remarks(survey: Survey, uses_gaps: bool = True) -> list[Note]:
    census = survey.census
    fate = "every observed cell is used" if uses_gaps else "the moments leave such rows out"
    remarks = [
        ("missing", census.empty, "with no values left out."),
        ("incomplete", census.incomplete, f"with some cells missing: {fate}."),
    ]
    for (column, value), count in survey.codes.items():
        place = f"tied at {value:g} in column {survey.name(column)}"
        remarks.append(("ties", count, f"{place}, far from the rest, set aside."))
    far = "set aside as outliers, far from the rest in some column."
    return [
        Note(code, f"{as_count(n):,} {'row' if n == 1 else 'rows'} {words}")
        for code, n, words in [*remarks, ("outliers", survey.scattered, far)]
        if n
    ]
