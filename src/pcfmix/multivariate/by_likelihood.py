"""The best maximum of the likelihood for several columns, turned into a `Fit`."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pcfmix._util.arrays import EMPTY, as_count
from pcfmix.data.annotations import error_variances
from pcfmix.data.rows import FIRST_ERROR
from pcfmix.data.screening.survey import Survey, named_columns, outside
from pcfmix.data.terms import shares_loglik, tail_power
from pcfmix.inference.diagnose import where
from pcfmix.model.landmarks import sorted_order
from pcfmix.model.mixture import Mixture
from pcfmix.model.model import fill_out
from pcfmix.multivariate.assessment import MaximumAssessment
from pcfmix.multivariate.checks import SingularError, accounts, survey_remarks
from pcfmix.multivariate.fitted import FittedRows, Tail
from pcfmix.multivariate.outward import Outward
from pcfmix.multivariate.solver.climb import Solution
from pcfmix.multivariate.solver.grid import is_at_floor
from pcfmix.multivariate.solver.layout import HEAD, LOG_WIDTH, PRIOR_ROWS, WEIGHT, Setting
from pcfmix.multivariate.solver.passes import unseen_columns
from pcfmix.notes import NOT_CONVERGED, Note, listed
from pcfmix.results.fit import Fit

_MOST_ROUNDED = 4
Find = Callable[[Setting, int, float], Solution | None]  # from a setting, k and a bar


def fit_by_likelihood(
    survey: Survey, setting: Setting, k: int, bar: float, flat: str | None, find: Find
) -> Fit:
    """`flat` is "flat" for a background that was asked for, and "auto" for scatter."""
    beyond = _tail(survey)[1]
    if solution := find(setting, k, bar + _log_volume(survey, setting) - beyond):
        return as_fit(survey, setting, solution, k, flat == "auto")
    if survey.rows.classes:
        raise SingularError("a component collapses on too few rows; try a smaller k, or no shape")
    raise SingularError(
        "even one component's covariance is singular: among the observed cells, some columns are "
        "collinear or have too few values; drop them, or try another shape"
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
    outward, n = Outward.of(setting, survey), as_count(survey.census.n)
    model, d, weights = outward.model, setting.model.d, solution.theta[:, HEAD, WEIGHT]
    background = float(1 - weights.sum()) if setting.has_flat else 0.0
    found = outward.components(solution.theta)
    shares, origins = fill_out(found.weights[:, None], k)
    order = np.arange(k) if survey.rows.classes else sorted_order(found.moments()[0][origins])
    found = replace(found.take(origins[order]), weights=shares[order, 0])
    if model.known_sigma:
        found = replace(found, scatters=np.tile(model.known_sigma**2 * np.eye(d), (k, 1, 1)))
    mixture = Mixture.of(found)

    counts, (tail, beyond) = accounts(survey, background, is_scatter), _tail(survey)
    remarks, log_widths = survey_remarks(survey, counts), EMPTY
    if background:
        log_widths = setting.columns[LOG_WIDTH, :d] + np.log(setting.units)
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
    errors = error_variances(survey.pilot)
    usual_errors = (
        survey.pilot.counts @ errors / survey.pilot.counts.sum() if errors.size else EMPTY
    )
    maximum = setting, survey.kept, survey.is_whole, solution, origins[order], outward
    loglik = solution.loglik + solution.penalty - _log_volume(survey, setting) + beyond
    count = setting.model.parameter_count(k) + (background > 0) + (tail.share > 0)
    return Fit(
        mixture=mixture,
        model=model,
        loglik=survey.repeats * loglik,
        parameter_count=count + 2 * solution.penalty / math.log(n + survey.census.outside)
        if model.is_shrunk
        else count,
        data=FittedRows(
            survey.shown,
            log_widths,
            background,
            tail,
            survey.recording,
            survey.squares,
            solution.theta.item(0, HEAD, PRIOR_ROWS),
            usual_errors,
        ),
        assessment=MaximumAssessment(model, mixture, n, *maximum, len(survey.rows.classes)),
        remarks=(*remarks,),
        converged=solution.converged,
        **counts,
        names=survey.rows.names,
    )


def _log_volume(survey: Survey, setting: Setting) -> float:
    """How much higher the log-likelihood is in working units than in the data's."""
    return (
        float((survey.census.n - survey.census.gaps) @ np.log(setting.units)) + survey.log_stretch
    )


def _rounding_remarks(survey: Survey) -> list[Note]:
    steps = survey.recording.fitted.steps
    if not (is_rounded := steps > 0).any():
        return []
    sizes = listed(dict.fromkeys(f"{step:.4g}" for step in steps[is_rounded][:_MOST_ROUNDED]))
    logs = ", before logarithms were taken" * bool(survey.recording.growths.any())
    where = named_columns(survey, is_rounded)
    text = f"The fit allows for rounding in {where}: steps of {sizes}{logs}."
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
    if is_held.any() and not setting.has_ridge and survey.kept.extras.shape[1] <= FIRST_ERROR:
        names = listed(survey.name(int(column)) for column in np.flatnonzero(is_held))
        text = (
            f"A component is narrower than the recording step can show in column {names}. Its "
            "sigma there is held at a floor, and is only an upper limit. If the column is a flag "
            "or a category, it may have decided the components: try without it."
        )
        cautions.append(Note("at_floor", text))
    return cautions
