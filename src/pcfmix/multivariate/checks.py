"""Refuse tables from which a model cannot be estimated, and say what was left out."""

import numpy as np

from pcfmix._util.errors import InputError
from pcfmix.data.screening.survey import Survey, leftovers
from pcfmix.data.sketch.sketch import as_count
from pcfmix.model.model import FREE, KNOWN
from pcfmix.model.old_family import FULL, SPHERICAL, Family, check_size
from pcfmix.results.notes import OnData, listed

_MOST_NAMED = 8


class SingularError(InputError):
    """No covariance of the asked shape has full rank."""


def check_enough_rows(survey: Survey, family: Family, k: int) -> None:
    """Refuse data from which k components cannot be estimated."""
    n, d, distinct = survey.census.n, family.d, len(survey.kept.values)
    check_size(d, k)
    low, high = survey.census.ranges
    if np.isnan(low).any():
        raise InputError(f"every value is missing in {named_columns(survey, np.isnan(low))}")
    if n < max(k, 2):
        hint = "; weights are frequencies, not shares" if n < distinct else ""
        raise InputError(f"too few rows: n = {n:g} is not enough for k = {k}{hint}")
    if (low == high).all():
        raise SingularError("the data are constant: every row is the same")
    if (low == high).any() and family.shape != SPHERICAL:
        raise SingularError(
            f"the data are constant in {named_columns(survey, low == high)}; drop that"
        )
    if family.shape == FULL and min(n, distinct) <= d:
        raise SingularError(
            f"{min(n, distinct):g} distinct rows have rank at most {min(n, distinct) - 1:g}, and a "
            f"full covariance of {d} columns needs rank {d}; use fewer columns, or shape='diag'"
        )
    if family.shape == FULL:
        _check_rank(survey)
    pooled = (d if family.shape == FULL else 1) * (family.sigma_kind != KNOWN)
    needed = k * family.fewest_rows if family.sigma_kind == FREE else k + pooled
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
    more = [f"{len(names) - _MOST_NAMED} more"] * (len(names) > _MOST_NAMED)
    return f"column{'s' * (len(names) > 1)} {listed(names[:_MOST_NAMED] + more)}"


def set_aside(survey: Survey) -> dict[str, float]:
    counts = {"missing": survey.census.empty, "ties": survey.tied, "outliers": survey.scattered}
    return {reason: as_count(count) for reason, count in counts.items() if count}


def survey_remarks(survey: Survey, uses_gaps: bool = True) -> list[str]:
    census = survey.census
    fate = "every observed cell is used" if uses_gaps else "the moments leave such rows out"
    remarks = (
        (census.empty, "with no values left out."),
        (census.incomplete, f"with some cells missing: {fate}."),
        *(
            (n, f"tied at {value:g} in column {survey.name(column)}, far from the rest, set aside.")
            for (column, value), n in survey.codes.items()
        ),
        (survey.scattered, "set aside as outliers, far from the rest in some column."),
    )
    return [OnData(f"{as_count(n):,} row{'s' * (n != 1)} {words}") for n, words in remarks if n]
