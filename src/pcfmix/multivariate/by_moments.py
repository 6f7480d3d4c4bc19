"""`method="moments"` for several columns (the paper's §2.3): solve along a direction, and lift.

For spherical components, the rest of a row is independent of t = u·x within each one. So

    E[x⊥ He_r(t)] = Σ_j w_j μ⊥_j (u·μ_j)^r,        r = 0..k-1,

is a Vandermonde system for the other coordinates, and nothing has to be matched. Its inverse
has the PCFs as denominators, which is why the direction is chosen by them.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from pcfmix._util.arrays import Floats, Ints, as_count, frozen
from pcfmix._util.errors import InputError
from pcfmix.data.conditions import Conditions
from pcfmix.data.rows import Block, Rows
from pcfmix.data.screening.survey import (
    Survey,
    complete_rows,
    mean_and_covariance,
    raw_moments,
)
from pcfmix.data.screening.table import Screening
from pcfmix.inference.diagnose import Doubt, NormalAssessment, where
from pcfmix.model.landmarks import sorted_order
from pcfmix.model.mixture import Mixture
from pcfmix.model.model import KNOWN, SHARED, Model
from pcfmix.moments.matching import gaussian_moments
from pcfmix.moments.methods import Method, MomentEquations, MomentSolution, choose_method
from pcfmix.moments.power_sums import Basis, hermite_sums
from pcfmix.multivariate.checks import accounts, check_enough_rows, survey_remarks
from pcfmix.multivariate.fitted import FittedRows
from pcfmix.multivariate.solver.layout import HEAD, LOGLIK, pack
from pcfmix.multivariate.solver.maximise import check_known_sigma, new_setting
from pcfmix.multivariate.solver.passes import Pass
from pcfmix.notes import Note
from pcfmix.results.estimates import LEVEL, NEAR_A_TIE, normal_depth
from pcfmix.results.fit import Fit

# Chosen by hand.
_SCANNED, _CONSIDERED = 24, 2000  # directions: tried on the data, and on the estimated means
_REACH = 12.0  # standard deviations of the data, within which a mean is sought
_NUDGE = 1e-6  # for slopes by differences
_MOST_CELLS = 1 << 23


class Estimate(NamedTuple):
    direction: Floats
    sums: Floats  # Σ w·He_r(t)·(1, x), of shape (order + 1, 1 + d)
    line: MomentSolution  # in the order of the means along the direction
    means: Floats  # (k, d)


@dataclass(frozen=True)
class Projector:
    """`prepare` gives a block's complete rows about their mean, whose covariance is given.

    `sigma` is the components' common one, or 0 if `method` is to find their sigmas.
    """

    rows: Rows
    prepare: Callable[[Block], Block]
    covariance: Floats
    sigma: float
    method: Method
    k: int

    def best(self) -> Estimate:
        """Scan directions for the largest least PCF, then aim by the means that it gives."""
        directions = self.directions(_SCANNED)
        bases = [self.basis(direction) for direction in directions]
        work = partial(_line_sums, self.prepare, directions, bases, self.method.order)
        merits = [self._merit_of(*one) for one in zip(self.rows.total(work), bases, strict=True)]
        first = self.along(directions[merits.index(max(merits))])
        if self.k <= 2:
            return first
        directions = self.directions(_CONSIDERED)
        aimed = directions[_least_log_pcf(directions @ first.means.T).argmax()]
        try:
            return max(first, self.along(aimed), key=lambda estimate: _merit(estimate.line))
        except InputError:
            return first

    def directions(self, count: int, seed: int = 1894) -> Floats:
        """The first principal axis, then random ones in the span of the first k - 1."""
        axes = np.linalg.eigh(self.covariance)[1].T[::-1][: max(self.k - 1, 1)]
        axes = axes * np.sign(axes[np.arange(len(axes)), np.abs(axes).argmax(axis=1)])[:, None]
        blends = np.random.default_rng(seed).standard_normal((count - 1, len(axes)))
        blends /= np.linalg.norm(blends, axis=1, keepdims=True)
        return np.vstack([axes[0], blends @ axes]) if len(axes) > 1 else axes

    def along(self, direction: Floats) -> Estimate:
        work = partial(
            _cross_sums, self.prepare, direction, self.basis(direction), self.method.order
        )
        return self.solve(direction, self.rows.total(work))

    def solve(self, direction: Floats, sums: Floats) -> Estimate:
        basis, k = self.basis(direction), self.k
        line = self._solve_line(np.ascontiguousarray(sums[:, 0]), basis)
        weights, places, sigmas = line.mixture.parameters.T
        variances = (sigmas**2 - self.sigma**2) / basis.spread**2
        system = gaussian_moments(places / basis.spread, variances, k - 1) * weights
        means = np.linalg.lstsq(system, sums[:k, 1:] / sums[0, 0], rcond=1e-13)[0]
        means += np.outer(places - means @ direction, direction)
        return Estimate(direction, sums, line, means)

    def basis(self, direction: Floats) -> Basis:
        spread = float(np.sqrt(direction @ self.covariance @ direction))
        return Basis(0.0, max(spread, self.sigma), self.sigma)

    def _solve_line(self, sums: Floats, basis: Basis) -> MomentSolution:
        reach = _REACH * basis.spread
        return self.method.solve(MomentEquations(sums, basis, self.k, (-reach, reach)))

    def _merit_of(self, sums: Floats, basis: Basis) -> tuple[int, float]:
        try:
            return _merit(self._solve_line(sums, basis))
        except InputError:
            return -self.k - 1, 0.0


def _merit(line: MomentSolution) -> tuple[int, float]:
    """Fewest doubts, then the least PCF. Weighting it keeps a stray root from looking good."""
    with np.errstate(divide="ignore"):
        logs = np.log(line.mixture.pcf) + np.log(line.mixture.weights)
    return -sum(map(bool, line.doubts)), float(logs.min())


def _least_log_pcf(places: Floats) -> Floats:
    gaps = np.abs(places[:, :, None] - places[:, None]) + np.eye(places.shape[1])
    return np.log(gaps + 1e-300).sum(axis=2).min(axis=1)


def _hermite_rows(places: Floats, basis: Basis, order: int) -> Floats:
    """He_r of each place, for r = 0..order. It is a Gaussian's moment, with a negative variance."""
    return gaussian_moments(places / basis.spread, -((basis.sigma / basis.spread) ** 2), order)


def _line_sums(
    prepare: Callable[[Block], Block],
    directions: Floats,
    bases: list[Basis],
    order: int,
    block: Block,
) -> Floats:
    values, weights, _ = prepare(block)
    lines = zip(directions @ values.T, bases, strict=True)
    return np.array([hermite_sums(frozen(t), frozen(weights), basis, order) for t, basis in lines])


def _cross_sums(
    prepare: Callable[[Block], Block], direction: Floats, basis: Basis, order: int, block: Block
) -> Floats:
    values, weights, _ = prepare(block)
    table = _hermite_rows(values @ direction, basis, order) * weights
    return np.column_stack([table.sum(axis=1), table @ values])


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
    if rows.limits is not None:
        raise InputError("non-detects such as '<0.5' cannot be used with method 'moments'")
    survey = Screening(rows, Conditions(), lambda _: ()).survey()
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
    find_errors = partial(_projection_errors, detached, estimate, survey.kept, noise, unit, order)
    unsolved = tuple(line.doubts[j] for j in order)
    least = float(line.mixture.pcf.min()) / float(line.mixture.sigmas.max()) ** (k - 1)
    remarks = survey_remarks(survey, accounts(survey), uses_gaps=False)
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


def _projection_errors(
    projector: Projector, estimate: Estimate, kept: Block, noise: Floats, unit: float, order: Ints
) -> Floats:
    """Errors laid out like `Model.table`, times `unit`, with the components in this `order`.

    `noise` (d, m) holds the axes from which a shared sigma was estimated, if it was.
    """
    k, d = estimate.means.shape
    n, direction = estimate.sums[0, 0], estimate.direction
    values, weights, _ = projector.prepare(kept.thinned(_MOST_CELLS // ((k + 2) * (d + 2))))
    shares, basis = weights / weights.sum(), projector.basis(direction)
    table = _hermite_rows(values @ direction, basis, projector.method.order).T
    variances = ((values @ noise) ** 2).sum(axis=1) / max(noise.shape[1], 1)
    if noise.size:  # He_r changes by -r(r - 1)/2 He_{r-2} for each unit of variance removed
        ranks = np.arange(projector.method.order + 1.0)[:, None]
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
        slopes = [slope(unit_change(r, 0)) for r in range(projector.method.order + 1)]
        influence = np.tensordot(table, slopes, 1)
        # The system is linear, and the same for each coordinate across the direction.
        across = values - np.outer(values @ direction, direction)
        a = int(np.abs(direction).argmin())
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
