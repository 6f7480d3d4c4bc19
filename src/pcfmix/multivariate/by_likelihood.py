"""The best maximum of the likelihood for several columns, turned into a `Fit`."""

from collections.abc import Callable

import numpy as np

from pcfmix._util.arrays import EMPTY, as_count
from pcfmix.data.screening.survey import Survey
from pcfmix.inference.diagnose import where
from pcfmix.model.landmarks import sorted_order
from pcfmix.model.mixture import Mixture
from pcfmix.model.model import FREE, Model, fill_out
from pcfmix.multivariate.assessment import MaximumAssessment
from pcfmix.multivariate.checks import SingularError, named_columns, set_aside, survey_remarks
from pcfmix.multivariate.fitted import FittedRows
from pcfmix.multivariate.solver.climb import Solution, is_at_floor
from pcfmix.multivariate.solver.layout import LOG_WIDTH, Setting, unpack
from pcfmix.multivariate.solver.maximise import new_setting
from pcfmix.multivariate.solver.passes import unseen_columns
from pcfmix.notes import NOT_CONVERGED, Note, listed
from pcfmix.results.fit import Fit

_MOST_ROUNDED = 4


def fit_by_likelihood(
    survey: Survey,
    model: Model,
    k: int,
    bar: float,
    has_flat: bool,
    find: Callable[[Setting, int, float], Solution | None],
) -> Fit:
    """`has_flat` asks for a background, which is otherwise tried only if there are outliers."""
    fits = []
    for flat in (True,) if has_flat else (False, True) if survey.scattered else (False,):
        setting = new_setting(survey, model, flat)
        if solution := find(setting, k, bar + _log_volume(survey, setting)):
            fits.append(as_fit(survey, setting, solution, k))
    if not fits:
        raise SingularError(
            "even one component's covariance is singular: among the observed cells, some "
            "columns are collinear or have too few values; drop them, or use shape='diag'"
        )
    return min(fits, key=lambda fit: fit.bic)


def as_fit(survey: Survey, setting: Setting, solution: Solution, k: int) -> Fit:
    model, n = setting.model, as_count(survey.census.n)
    weights, means, covariances = unpack(model, solution.theta)
    background = float(1 - weights.sum()) if setting.has_flat else 0.0
    shares, origins = fill_out(weights[:, None], k)
    means = setting.outward(means)[origins]
    order = sorted_order(means)
    covariances = covariances * setting.units * setting.units[:, None]
    if model.known_sigma:
        covariances[:] = model.known_sigma**2 * np.eye(model.d)
    mixture = Mixture(means, weights=shares[:, 0], covariances=covariances[origins])

    remarks, left_out, log_widths = survey_remarks(survey), set_aside(survey), EMPTY
    if background:
        text = f"A flat background holds {background:.2%} of the rows used."
        remarks.append(Note("background", text))
        log_widths = setting.columns[LOG_WIDTH, : model.d] + np.log(setting.units)
    remarks += _rounding_remarks(survey, model, mixture) + _cautions(survey, setting, solution, k)
    if survey.has_gaps:
        is_unseen = unseen_columns(setting, survey.kept, solution.theta, n)[origins[order]]
        for j in where(is_unseen.any(axis=1)):
            text = (
                f"Component {j + 1} has next to no observed cells in "
                f"{named_columns(survey, is_unseen[j])}, so its estimates there are placeholders, "
                "with infinite errors."
            )
            remarks.append(Note("unseen_cells", text))
    found = setting, survey.kept, survey.is_whole, solution, origins[order]
    return Fit(
        mixture=mixture,
        model=model,
        n=n,
        loglik=solution.loglik - _log_volume(survey, setting),
        parameter_count=model.parameter_count(k) + (background > 0),
        data=FittedRows(
            survey.kept, log_widths, survey.fence if left_out.keys() - {"missing"} else None
        ),
        assessment=MaximumAssessment(model, mixture, n, *found),
        remarks=(*remarks,),
        converged=solution.converged,
        counts_set_aside=tuple(left_out.items()),
        background=background,
        names=survey.rows.names,
    )


def _log_volume(survey: Survey, setting: Setting) -> float:
    """How much higher the log-likelihood is in working units than in the data's."""
    return float((survey.census.n - survey.census.gaps) @ np.log(setting.units))


def _rounding_remarks(survey: Survey, model: Model, mixture: Mixture) -> list[Note]:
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
    others = ", and by less in others" if np.count_nonzero(biases) > len(worst) else ""
    text = (
        f"Rounding makes sigmas too large, by up to {listed(each)}{others}. "
        "Subtract step² / 12 from a variance to correct it."
    )
    return [Note("rounding", text)]


def _cautions(survey: Survey, setting: Setting, solution: Solution, k: int) -> list[Note]:
    cautions = []
    if not solution.converged:
        cautions.append(NOT_CONVERGED)
    if len(solution.theta) < k:
        text = (
            f"Only {len(solution.theta)} of the {k} components are distinct: any more collapse on "
            "a few rows or on tied values. sigma='shared' prevents that."
        )
        cautions.append(Note("collapsed", text))
    is_held = is_at_floor(setting, solution.theta).any(axis=0)
    if is_held.any() and not setting.has_ridge:
        names = listed(survey.name(int(column)) for column in np.flatnonzero(is_held))
        text = (
            f"A component is narrower than the recording step can show in column {names}. Its "
            "sigma there is held at a floor, and is only an upper limit. If the column is a flag "
            "or a category, it may have decided the components: try without it."
        )
        cautions.append(Note("at_floor", text))
    return cautions
