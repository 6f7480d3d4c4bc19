"""`method="moments"` for several columns: the projection estimator, turned into a `Fit`."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from pcfmix._util.arrays import Floats, Ints, as_count
from pcfmix._util.errors import InputError
from pcfmix.data.rows import Block, Rows
from pcfmix.data.screening.survey import (
    Survey,
    complete_rows,
    mean_and_covariance,
    raw_moments,
    take_survey,
)
from pcfmix.inference.diagnose import Doubt, NormalAssessment, where
from pcfmix.model.landmarks import sorted_order
from pcfmix.model.mixture import Mixture
from pcfmix.model.model import KNOWN, SHARED, Model
from pcfmix.moments.methods import choose_method
from pcfmix.multivariate.checks import check_enough_rows, survey_remarks
from pcfmix.multivariate.fitted import FittedRows
from pcfmix.multivariate.solver.layout import HEAD, LOGLIK, pack
from pcfmix.multivariate.solver.maximise import check_known_sigma, new_setting
from pcfmix.multivariate.solver.passes import Pass
from pcfmix.multivariate.solver.projection import Estimate, Projector, hermite_rows
from pcfmix.notes import Note
from pcfmix.results.estimates import LEVEL, NEAR_A_TIE, normal_depth
from pcfmix.results.fit import Fit

_NUDGE = 1e-6
_MOST_CELLS = 1 << 23


@dataclass(eq=False)
class ProjectionAssessment(NormalAssessment):
    """`unsolved` has the moment estimator's own reason to doubt each component, or ""."""

    find_errors: Callable[[], Floats]
    unsolved: tuple[str, ...]

    # The direction was chosen to part the means, which exaggerates the gaps.
    gap_depth = 2 * NEAR_A_TIE * normal_depth(LEVEL)

    @cached_property
    def errors(self) -> Floats:  # type: ignore[override]
        return self.find_errors()

    def signs(self) -> Mapping[Doubt, Iterable[int]]:
        is_faint = ~(self.mixture.weights > NEAR_A_TIE * normal_depth(LEVEL) * self.errors[:, 0])
        return {Doubt.UNSOLVED: where(np.array(self.unsolved) != ""), Doubt.FAINT: where(is_faint)}

    def reason(self, j: int, doubt: Doubt) -> str:
        return self.unsolved[j] or super().reason(j, doubt)


def check_projection(model: Model, k: int) -> None:
    """Refuse a model for which the projection has no estimator."""
    choose_method(_line_model(model, k), k)


def _line_model(model: Model, k: int) -> Model:
    """The means span k - 1 directions. Any that are left show a shared sigma on their own."""
    kind = model.sigma_kind
    if model.d >= k and (kind == SHARED or k == 1):
        kind = KNOWN
    return Model(kind, model.known_sigma, model.equal_weights)


def new_projector(survey: Survey, model: Model, k: int) -> tuple[Projector, Floats, float, Floats]:
    """A projector for the complete rows; its origin and unit; and the axes that gave its sigma."""
    d, unit = survey.rows.d, float(survey.units.max())
    check_known_sigma(model, model.known_sigma / unit)
    units = np.full(d, unit)
    moments = survey.rows.total(partial(raw_moments, survey.centres, units, survey.fence))
    if moments[0, 0] < k + 1:
        raise InputError(f"method 'moments' needs complete rows, and there are {moments[0, 0]:g}")
    mean, covariance = mean_and_covariance(moments)
    origin, line = survey.centres + unit * mean, _line_model(model, k)
    sigma, noise = model.known_sigma / unit, np.zeros((d, 0))
    if line.sigma_kind != model.sigma_kind:
        variances, axes = np.linalg.eigh(covariance)
        if not variances[: d - k + 1].mean() > 1e-14 * variances[-1]:
            raise InputError(f"the data have rank below {k}, which leaves no width for a component")
        sigma, noise = math.sqrt(variances[: d - k + 1].mean()), axes[:, : d - k + 1]
    prepare = partial(complete_rows, origin, units, survey.fence)
    projector = Projector(survey.rows, prepare, covariance, sigma, choose_method(line, k), k)
    return projector, origin, unit, noise


def fit_by_moments(rows: Rows, model: Model, k: int) -> Fit:
    check_projection(model, k)
    survey = take_survey(rows)
    check_enough_rows(survey, model, k)
    projector, origin, unit, noise = new_projector(survey, model, k)
    estimate = projector.best()
    line, means = estimate.line, origin + unit * estimate.means
    order, n = sorted_order(means), as_count(estimate.sums[0, 0])
    sigmas = model.known_sigma or unit * line.mixture.sigmas
    mixture = Mixture(means, sigmas, line.mixture.weights)

    setting = new_setting(survey, model)
    weights = np.maximum(mixture.weights, 1e-300)
    theta = pack(model, weights, setting.inward(mixture.means), mixture.covariances / unit**2)
    loglik = survey.rows.total(Pass(setting, False, theta))[0, HEAD, LOGLIK]
    # The fit must not hold on to the data.
    detached = replace(projector, rows=None)  # type: ignore[arg-type]
    find_errors = partial(projection_errors, detached, estimate, survey.kept, noise, unit, order)
    unsolved = tuple(line.doubts[j] for j in order)
    least = float(line.mixture.pcf.min()) / float(line.mixture.sigmas.max()) ** (k - 1)
    remarks = survey_remarks(survey, uses_gaps=False)
    if k > 1:
        text = f"Solved along the direction with the largest least PCF, {least:.3g} in sigmas."
        remarks.append(Note("projection", text))
    missing = as_count(survey.census.empty + survey.census.incomplete)
    return Fit(
        mixture=mixture,
        model=model,
        n=n,
        loglik=float(loglik) - n * model.d * math.log(unit),
        parameter_count=model.parameter_count(k),
        data=FittedRows(survey.kept),
        assessment=ProjectionAssessment(model, mixture, n, find_errors, unsolved),
        remarks=(*remarks,),
        method="moments",
        counts_set_aside=(("missing", missing),) if missing else (),
        names=survey.rows.names,
    )


def projection_errors(
    projector: Projector, estimate: Estimate, kept: Block, noise: Floats, unit: float, order: Ints
) -> Floats:
    """Errors laid out like `Model.table`, times `unit`, with the components in this `order`.

    `noise` (d, m) holds the axes from which a shared sigma was estimated, if it was.
    """
    k, d = estimate.means.shape
    n, direction = estimate.sums[0, 0], estimate.direction
    values, weights = projector.prepare(kept.thinned(_MOST_CELLS // ((k + 2) * (d + 2))))
    shares, basis = weights / weights.sum(), projector.basis(direction)
    table = hermite_rows(values @ direction, basis, projector.order).T
    variances = ((values @ noise) ** 2).sum(axis=1) / max(noise.shape[1], 1)
    if noise.size:  # He_r changes by -r(r - 1)/2 He_{r-2} for each unit of variance removed
        ranks = np.arange(projector.order + 1.0)[:, None]
        drift = -ranks * (ranks - 1) / 2 * np.roll(estimate.sums, 2, axis=0) / basis.spread**2

    def outputs(sums: Floats, solver: Projector = projector) -> Floats:
        found = solver.solve(direction, sums)
        line = found.line.mixture
        return np.column_stack([line.weights, found.means, line.sigmas[:, None].repeat(d, 1)])

    centre = outputs(estimate.sums)

    def slope(change: Floats) -> Floats:
        return (outputs(estimate.sums + _NUDGE * change) - centre) / _NUDGE

    def unit_change(r: int, column: int) -> Floats:
        change = np.zeros_like(estimate.sums)
        change[r, column] = n
        return change

    try:
        slopes = [slope(unit_change(r, 0)) for r in range(projector.order + 1)]
        influence = np.tensordot(table, slopes, 1)
        # The system is linear, and the same for each coordinate across the direction.
        across, a = (
            values - np.outer(values @ direction, direction),
            int(np.abs(direction).argmin()),
        )
        for r in range(k):
            response = slope(unit_change(r, 1 + a))[:, 1 + a] / (1 - direction[a] ** 2)
            influence[:, :, 1 : 1 + d] += (table[:, r, None] * across)[:, None] * response[:, None]
        if noise.size:
            nudged = replace(projector, sigma=float(np.sqrt(projector.sigma**2 + _NUDGE)))
            moved = (outputs(estimate.sums + _NUDGE * drift, nudged) - centre) / _NUDGE
            influence += variances[:, None, None] * moved
    except InputError:  # the equations are on the edge of having no solution
        return np.full(centre.shape, np.inf)
    influence -= np.tensordot(shares, influence, 1)
    errors = np.sqrt(np.tensordot(shares, influence**2, 1) / n)
    errors[:, 1:] *= unit
    return errors[order]
