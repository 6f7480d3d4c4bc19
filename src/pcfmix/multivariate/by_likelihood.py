"""The best maximum of the likelihood for several columns, turned into a `Fit`."""

from collections.abc import Callable

import numpy as np

from pcfmix._util.arrays import EMPTY, as_count
from pcfmix.data.screening.survey import Survey, outside
from pcfmix.data.terms import shares_loglik, tail_power
from pcfmix.inference.diagnose import where
from pcfmix.model.landmarks import sorted_order
from pcfmix.model.mixture import Mixture
from pcfmix.model.model import Model, fill_out
from pcfmix.multivariate.assessment import MaximumAssessment
from pcfmix.multivariate.checks import SingularError, accounts, named_columns, survey_remarks
from pcfmix.multivariate.fitted import FittedRows, Tail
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
    flat: str | None,
    find: Callable[[Setting, int, float], Solution | None],
) -> Fit:
    """`flat` is "flat" for a background that was asked for, and "auto" for scatter."""
    setting, (_, beyond) = new_setting(survey, model, bool(flat)), _tail(survey)
    if solution := find(setting, k, bar + _log_volume(survey, setting) - beyond):
        return as_fit(survey, setting, solution, k, flat == "auto")
    raise SingularError(
        "even one component's covariance is singular: among the observed cells, some "
        "columns are collinear or have too few values; drop them, or use shape='diag'"
    )


def _tail(survey: Survey) -> tuple[Tail, float]:
    """The term for the rows beyond the fence, and what it adds to the log-likelihood."""
    census = survey.census
    if not census.outside:
        return Tail(), 0.0
    far = census.strays.take(outside(census.strays.values, survey.fence))
    box = np.where(
        np.isfinite(survey.fence), survey.fence, census.ranges + np.array([[-1.0], [1.0]])
    )
    tail, loglik = Tail(box, 1.0, census.outside / (census.n + census.outside)), 0.0
    if len(far.values):
        tail = tail._replace(power=tail_power(tail.distances(far.values).clip(0.0), far.counts))
        loglik = census.outside * float(np.average(tail.logpdf(far.values), weights=far.counts))
    return tail, loglik + shares_loglik(census.n, census.outside)


def as_fit(
    survey: Survey, setting: Setting, solution: Solution, k: int, is_scatter: bool = False
) -> Fit:
    model, n = setting.model, as_count(survey.census.n)
    weights, means, covariances = unpack(model, solution.theta)
    background = float(1 - weights.sum()) if setting.has_flat else 0.0
    shares, origins = fill_out(weights[:, None], k)
    means = setting.outward(means)[origins]
    order = sorted_order(means)
    covariances = covariances * setting.units * setting.units[:, None]
    covariances -= np.diag(survey.recording.added_variances)
    if model.known_sigma:
        covariances[:] = model.known_sigma**2 * np.eye(model.d)
    mixture = Mixture(means, weights=shares[:, 0], covariances=covariances[origins])

    counts, (tail, beyond) = accounts(survey, background, is_scatter), _tail(survey)
    remarks, log_widths = survey_remarks(survey, counts), EMPTY
    if background:
        log_widths = setting.columns[LOG_WIDTH, : model.d] + np.log(setting.units)
    remarks += _rounding_remarks(survey) + _cautions(survey, setting, solution, k)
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
        loglik=survey.repeats * (solution.loglik - _log_volume(survey, setting) + beyond),
        parameter_count=model.parameter_count(k) + (background > 0) + (tail.share > 0),
        data=FittedRows(
            survey.kept, log_widths, background, tail, survey.recording, survey.squares
        ),
        assessment=MaximumAssessment(model, mixture, n, *found),
        remarks=(*remarks,),
        converged=solution.converged,
        **counts,
        names=survey.rows.names,
    )


def _log_volume(survey: Survey, setting: Setting) -> float:
    """How much higher the log-likelihood is in working units than in the data's."""
    return float((survey.census.n - survey.census.gaps) @ np.log(setting.units))


def _rounding_remarks(survey: Survey) -> list[Note]:
    if not (is_rounded := survey.recording.steps > 0).any():
        return []
    steps = listed(
        dict.fromkeys(f"{step:.4g}" for step in survey.recording.steps[is_rounded][:_MOST_ROUNDED])
    )
    text = f"The fit allows for rounding in {named_columns(survey, is_rounded)}: steps of {steps}."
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
