"""The best maximum of the likelihood for several columns, turned into a `Fit`."""

import math

import numpy as np

from pcfmix.base.errors import InputError
from pcfmix.data.family import Family
from pcfmix.data.model import Model, fill_out
from pcfmix.data.multivariate_mixture import MultivariateMixture, sorted_order
from pcfmix.data.sketch import as_count
from pcfmix.data.survey import Survey
from pcfmix.estimators.multivariate.climb import Summit, held_narrow
from pcfmix.estimators.multivariate.layout import Setting, unpack
from pcfmix.estimators.multivariate.maximise import maximise, new_setting
from pcfmix.inference.multivariate.assessment import MaximumAssessment
from pcfmix.inference.multivariate.estimates import MultivariateErrors
from pcfmix.inference.multivariate.result import MultivariateFit
from pcfmix.inference.sentences import listed
from pcfmix.workflows.multivariate.checks import SingularError, set_aside, survey_remarks


def fit_by_likelihood(
    survey: Survey,
    model: Model,
    family: Family,
    k: int,
    bar: float = -math.inf,
    has_flat: bool = False,
) -> tuple[MultivariateFit, list[str]]:
    """Return the fit, and those of its notes that deserve a warning.

    A fit far below the log-likelihood `bar` is not taken to its last digits. `has_flat` asks
    for a background, which is otherwise tried only if there are outliers.
    """
    fits = []
    for flat in (True,) if has_flat else (False, True) if survey.census.outside else (False,):
        setting = new_setting(survey, family, model.known_sigma, flat)
        check_known_sigma(model, setting.sigma)
        summit = maximise(survey, setting, k, bar + _log_volume(survey, setting))
        if summit is not None:
            fits.append(as_fit(survey, model, setting, summit, k))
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
    survey: Survey, model: Model, setting: Setting, summit: Summit, k: int
) -> tuple[MultivariateFit, list[str]]:
    family, n = setting.family, as_count(survey.census.n)
    weights, means, covariances = unpack(family, summit.theta)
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
        remarks.append(f"A flat background holds {background:.2%} of the rows used.")
    cautions = _cautions(survey, setting, summit, k)
    assessment = MaximumAssessment(
        family, mixture, n, setting, survey.kept, survey.is_whole, summit, origins[order]
    )
    fit = MultivariateFit(
        mixture=mixture,
        stderr=MultivariateErrors(assessment),
        n=n,
        loglik=summit.loglik - _log_volume(survey, setting),
        converged=summit.converged,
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


def _cautions(survey: Survey, setting: Setting, summit: Summit, k: int) -> list[str]:
    cautions = []
    if not summit.converged:
        cautions.append("The fit did not converge: the likelihood is still rising slowly.")
    if len(summit.theta) < k:
        cautions.append(
            f"Only {len(summit.theta)} of the {k} components are distinct: any more collapse on "
            "a few rows or on tied values. sigma='shared' prevents that."
        )
    is_held = held_narrow(setting, summit.theta).any(axis=0)
    if is_held.any() and not setting.has_ridge:
        names = listed(survey.name(int(column)) for column in np.flatnonzero(is_held))
        cautions.append(
            f"A component is narrower than the recording step can show in column {names}. Its "
            "sigma there is held at a floor, and is only an upper limit."
        )
    return cautions
