"""Refuse tables from which a model cannot be estimated, and say what was left out."""

from typing import Any

import numpy as np

from pcfmix._util.arrays import as_count
from pcfmix._util.errors import InputError
from pcfmix.data.rows import FIRST_ERROR
from pcfmix.data.screening.survey import Survey, named_columns
from pcfmix.data.terms import FEWEST_IN_BACKGROUND
from pcfmix.model.covariances.structure import FULL, SPHERICAL
from pcfmix.model.model import FREE, KNOWN, SHARED, Model, check_size
from pcfmix.notes import Note, listed

_OR = "or use shape='shrunk'"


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
        raise InputError(f"too few rows: n = {n:g} is not enough for k = {k}")
    if (low == high).all():
        raise SingularError("the data are constant: every row is the same")
    if k < len(survey.rows.classes):
        raise InputError(f"the labels name {len(survey.rows.classes)} components, and k is {k}")
    is_bare = not model.is_shrunk and survey.kept.extras.shape[1] <= FIRST_ERROR
    if (low == high).any() and model.storage != SPHERICAL and is_bare:
        raise SingularError(
            f"the data are constant in {named_columns(survey, low == high)}; drop that, {_OR}"
        )
    if model.storage == FULL and is_bare and min(n, distinct) <= d:
        raise SingularError(
            f"{min(n, distinct):g} distinct rows have rank at most {min(n, distinct) - 1:g}, and a "
            f"full covariance of {d} columns needs rank {d}; use fewer columns, {_OR}"
        )
    if model.storage == FULL and is_bare:
        _check_rank(survey)
    shared = k + (d if model.storage == FULL else 1)
    needed = {FREE: max(k * model.fewest_rows, k + 1), SHARED: shared, KNOWN: k}[model.sigma_kind]
    if min(n, distinct) < needed:
        advice = ", or shape='shrunk'" * (not model.is_shrunk)
        raise SingularError(
            f"the data have only {min(n, distinct):g} distinct rows, and k = {k} needs at least "
            f"{needed} with this model; try a smaller k{advice}"
        )


def _check_rank(survey: Survey) -> None:
    covariance = survey.covariance
    if covariance is None or (is_new := survey.leftovers > 0).all():
        return
    first = int(is_new.argmin())
    slopes = np.linalg.solve(covariance[:first, :first], covariance[:first, first])
    involved = np.append(np.abs(slopes) > 1e-5 * np.abs(slopes).max(initial=0.0), True)
    raise SingularError(
        f"the data have rank {is_new.sum()}, not {is_new.size}, because of an exact linear "
        f"relation (collinearity) in {named_columns(survey, involved)}; drop "
        f"{named_columns(survey, ~is_new)}, {_OR}"
    )


def accounts(survey: Survey, background: float = 0.0, is_scatter: bool = False) -> dict[str, Any]:
    """The fields of a `Fit` that count rows. `background` is a share of those inside the fence."""
    census, repeats = survey.census, survey.repeats
    under, outliers = background * census.n, census.outside
    if is_scatter and (outliers or under < FEWEST_IN_BACKGROUND):
        under, outliers = 0.0, outliers + round(under * repeats) / repeats
    counts = {"missing": census.empty, "outliers": outliers}
    return {
        "n": as_count((census.n + census.outside) * repeats),
        "n_aside": outliers * repeats,
        "repeats": repeats,
        "background": under / (census.n + census.outside),
        "counts_set_aside": tuple((why, as_count(n * repeats)) for why, n in counts.items() if n),
    }


def survey_remarks(survey: Survey, counts: dict[str, Any], uses_gaps: bool = True) -> list[Note]:
    """`counts` are from `accounts`."""
    census, repeats = survey.census, survey.repeats
    fate = "every observed cell is used" if uses_gaps else "the moments leave such rows out"
    share = f"({100 * counts['n_aside'] / counts['n']:.3g}%)"
    remarks = [
        ("missing", census.empty * repeats, "with no values left out."),
        ("incomplete", census.incomplete * repeats, f"with some cells missing: {fate}."),
        ("outliers", counts["n_aside"], f"{share} taken for outliers, far from every component."),
    ]
    notes = [
        Note(code, f"{max(round(n), 1):,} {'row' if n < 1.5 else 'rows'} {words}")
        for code, n, words in remarks
        if n
    ]
    if counts["background"]:
        notes.append(
            Note("background", f"A flat background holds {counts['background']:.2%} of the rows.")
        )
    if classes := survey.rows.classes:
        each = listed(f"{j} for {name!r}" for j, name in enumerate(classes, 1))
        notes.append(Note("labels", f"Labelled rows are kept in their components: {each}."))
    return [*survey.remarks, *notes]
