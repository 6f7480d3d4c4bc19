"""The best maximum of the likelihood for several columns, turned into a `Fit`."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from pcfmix._util.errors import InputError
from pcfmix.data.screening.survey import Survey
from pcfmix.data.sketch.sketch import as_count
from pcfmix.model.model import FREE, Model, fill_out
from pcfmix.model.old_family import Family
from pcfmix.model.old_mixture import MultivariateMixture, sorted_order
from pcfmix.multivariate.assessment import MaximumAssessment
from pcfmix.multivariate.checks import SingularError, named_columns, set_aside, survey_remarks
from pcfmix.multivariate.estimates import MultivariateErrors
from pcfmix.multivariate.result import MultivariateFit
from pcfmix.multivariate.solver.climb import Solution, held_narrow
from pcfmix.multivariate.solver.layout import Setting, unpack
from pcfmix.multivariate.solver.maximise import nested_maximum, new_setting
from pcfmix.multivariate.solver.passes import unseen_columns
from pcfmix.results.notes import NOT_CONVERGED, OnData, listed

_MOST_ROUNDED = 4


def fit_by_likelihood(
    survey: Survey,
    model: Model,
    family: Family,
    k: int,
    bar: float = -math.inf,
    has_flat: bool = False,
    find: Callable[[Setting, int, float], Solution | None] | None = None,
) -> tuple[MultivariateFit, list[str]]:
    """Return the fit, and those of its notes that deserve a warning.

    A fit far below the log-likelihood `bar` is not taken to its last digits. `has_flat` asks
    for a background, which is otherwise tried only if there are outliers. `find` replaces the
    whole search.
    """
    fits, find = [], find or partial(nested_maximum, survey)
    for flat in (True,) if has_flat else (False, True) if survey.scattered else (False,):
        setting = new_setting(survey, family, model.known_sigma, flat)
        check_known_sigma(model, setting.sigma)
        solution = find(setting, k, bar + _log_volume(survey, setting))
        if solution is not None:
            fits.append(as_fit(survey, model, setting, solution, k))
    if not fits:
        raise SingularError(
            "even one component's covariance is singular: among the observed cells, some "
            "columns are collinear or have too few values; drop them, or use shape='diag'"
        )
    return min(fits, key=lambda found: found[0].bic)


def check_known_sigma(model: Model, in_units: float) -> None:
    if model.known_sigma and not 1e-12 < in_units < 1e12:
        raise InputError(
            f"sigma = {model.known_sigma:g} is out of all proportion to the data; "
            "give it in the data's units"
        )


def as_fit(
    survey: Survey, model: Model, setting: Setting, solution: Solution, k: int
) -> tuple[MultivariateFit, list[str]]:
    family, n = setting.family, as_count(survey.census.n)
    weights, means, covariances = unpack(family, solution.theta)
    background = float(1 - weights.sum()) if setting.has_flat else 0.0
    shares, origins = fill_out(weights[:, None], k)
    means = setting.outward(means)[origins]
    order = sorted_order(means)
    covariances = covariances * setting.units * setting.units[:, None]
    if model.known_sigma:
        covariances[:] = model.known_sigma**2 * np.eye(family.d)
    mixture = MultivariateMixture(means, weights=shares[:, 0], covariances=covariances[origins])

    remarks = survey_remarks(survey)
    if background:
        remarks.append(OnData(f"A flat background holds {background:.2%} of the rows used."))
    remarks += map(OnData, _rounding_remarks(survey, model, mixture))
    cautions = _cautions(survey, setting, solution, k)
    if survey.has_gaps:
        is_unseen = unseen_columns(setting, survey.kept, solution.theta, n)[origins[order]]
        cautions += [
            f"Component {j + 1} has next to no observed cells in {named_columns(survey, which)}, "
            "so its estimates there are placeholders, with infinite errors."
            for j, which in enumerate(is_unseen)
            if which.any()
        ]
    assessment = MaximumAssessment(
        family, mixture, n, setting, survey.kept, survey.is_whole, solution, origins[order]
    )
    fit = MultivariateFit(
        mixture=mixture,
        stderr=MultivariateErrors(assessment),
        n=n,
        loglik=solution.loglik - _log_volume(survey, setting),
        converged=solution.converged,
        method="likelihood",
        model=model,
        remarks=(*remarks, *cautions),
        assessment=assessment,
        names=survey.rows.names,
        kept=survey.kept,
        counts_set_aside=tuple(set_aside(survey).items()),
        background=background,
    )
    return fit, cautions


def _log_volume(survey: Survey, setting: Setting) -> float:
    """How much higher the log-likelihood is in working units than in the data's."""
    return float((survey.census.n - survey.census.gaps) @ np.log(setting.units))


def _rounding_remarks(survey: Survey, model: Model, mixture: MultivariateMixture) -> list[str]:
    """Rounding adds step² / 12 to a variance. Say so where that is half a standard error."""
    if not survey.steps.any() or model.known_sigma:
        return []
    added = (survey.steps / mixture.sigmas) ** 2 / 12
    counts = survey.census.n * (mixture.weights[:, None] if model.sigma_kind == FREE else 1.0)
    # A flag is not a rounded measurement, and a sigma at its floor has a caution of its own.
    matters = (added * np.sqrt(2 * counts) > 1) & (added < 0.9)
    matters &= np.ptp(survey.census.ranges, axis=0) > 1.5 * survey.steps
    biases = ((1 - added * matters) ** -0.5 - 1).max(axis=0)
    if not (worst := [int(a) for a in np.argsort(-biases)[:_MOST_ROUNDED] if biases[a]]):
        return []
    each = (
        f"{biases[a]:.1%} in column {survey.name(a)} (steps of {survey.steps[a]:.4g})"
        for a in sorted(worst)
    )
    others = ", and by less in others" * bool(np.count_nonzero(biases) > len(worst))
    return [
        f"Rounding makes sigmas too large, by up to {listed(each)}{others}. "
        "Subtract step² / 12 from a variance to correct it."
    ]


def _cautions(survey: Survey, setting: Setting, solution: Solution, k: int) -> list[str]:
    cautions = []
    if not solution.converged:
        cautions.append(NOT_CONVERGED)
    if len(solution.theta) < k:
        cautions.append(
            f"Only {len(solution.theta)} of the {k} components are distinct: any more collapse on "
            "a few rows or on tied values. sigma='shared' prevents that."
        )
    is_held = held_narrow(setting, solution.theta).any(axis=0)
    if is_held.any() and not setting.has_ridge:
        names = listed(survey.name(int(column)) for column in np.flatnonzero(is_held))
        cautions.append(
            f"A component is narrower than the recording step can show in column {names}. Its "
            "sigma there is held at a floor, and is only an upper limit. If the column is a flag "
            "or a category, it may have decided the components: try without it."
        )
    return cautions
