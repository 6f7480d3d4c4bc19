"""`plan` for several columns, by large-sample theory."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import NormalDist
from typing import Self

import numpy as np

from pcfmix._util.arrays import Floats
from pcfmix._util.errors import InputError
from pcfmix.data.conditions import Conditions
from pcfmix.data.evidence import Setup
from pcfmix.data.rows import array_rows
from pcfmix.data.screening.survey import take_survey
from pcfmix.data.screening.table import Screening
from pcfmix.inference.diagnose import NormalAssessment
from pcfmix.inference.planning import (
    BEYOND_REACH,
    NOISY_GAP,
    THEORY,
    Goal,
    Pilot,
    assumption_of,
    make_plan,
    weights_mismatch,
    worst_error,
)
from pcfmix.inference.problem import fit_one
from pcfmix.model.covariances.eigen import Constrained
from pcfmix.model.covariances.structure import FULL, SPHERICAL
from pcfmix.model.mixture import Mixture
from pcfmix.model.model import FREE, Model
from pcfmix.multivariate import need
from pcfmix.multivariate.by_moments import check_projection, fit_by_moments
from pcfmix.multivariate.fitted import FittedRows
from pcfmix.multivariate.information import Information
from pcfmix.multivariate.outward import Outward, theta_of
from pcfmix.multivariate.problem import TableProblem
from pcfmix.notes import Note
from pcfmix.results.estimates import LEVEL, normal_depth
from pcfmix.results.fit import Fit
from pcfmix.results.plan import Answer, Plan
from pcfmix.results.record import needs_data

_MOST_CORRELATED = 600  # parameters; for more, Bonferroni's bound is used
_SIMULATED_CELLS = 1 << 21
_UNRESOLVED = Note(
    "unresolved", "Smaller samples would not resolve every component, and theory fails for those."
)


@dataclass(frozen=True)
class TableStudy:
    mixture: Mixture
    model: Model
    method: str
    confidence: float
    of: str

    def afresh(self) -> Self:
        return replace(self)

    def answer(self, precision: float | None, n: int | None) -> Answer:
        """The precision at `n`, the size for `precision`, or the size that resolves everything."""
        fewest = 2 * self.mixture.k * (1 + self.model.fewest_rows)
        if n is not None and n < fewest:
            raise InputError(f"n must be at least {fewest} for this model, not {n}")
        resolving = float(self._resolving_sizes.max())
        component = f"component {self._resolving_sizes.argmax() + 1}"
        if resolving == math.inf:
            return Answer(math.inf, component, THEORY, (BEYOND_REACH,))
        if precision is None and n is None:
            return Answer(resolving, component, THEORY)
        value = self.rough_answer(precision, n)
        if n is None and value < resolving:
            return Answer(resolving, component, THEORY, (_UNRESOLVED,))
        j, at = divmod(int(self._targeted(self._errors[0]).argmax()), self._errors[0].shape[1])
        field, column = divmod(at - 1, self.model.d)
        limiting = f"{('mean', 'sigma')[field]} {j + 1} in column {column + 1}"
        note = f"Resolving every component takes about {resolving:.2g} rows, so expect worse."
        notes = (Note("unresolved", note),) if n is not None and n < resolving else ()
        return Answer(value, limiting if at else f"weight {j + 1}", THEORY, notes)

    def rough_answer(self, precision: float | None, n: int | None) -> float:
        if precision is None and n is None:
            return float(self._resolving_sizes.max())
        errors, axes = self._errors
        targeted = self._targeted(errors)
        largest, count = float(targeted.max()), np.count_nonzero(targeted)
        if axes is None or count > _MOST_CORRELATED or largest == math.inf:
            error = -largest * NormalDist().inv_cdf((1 - self.confidence) / 2 / count)
        else:
            moves = axes[:, targeted > 0] / largest
            error = largest * worst_error(moves.T @ moves, self.confidence)
        return error / math.sqrt(n or 1) if precision is None else (error / precision) ** 2

    def at_the_limits_of(self, pilot: Fit) -> list[TableStudy] | None:
        """Studies of a harder and an easier mixture that the pilot allows."""
        if (extremes := pilot.assessment.extremes()) is None:
            return None
        errors, own = pilot.assessment.errors, self.mixture.elliptical
        # The need goes as a variance over a weight, so either's error serves as a sigma's.
        named = pilot.model.named(errors)
        by_sigma = (named.get("scales", named["sigmas"]) / own.scales).max(axis=1)
        doubts = np.hypot(by_sigma, errors[:, 0] / pilot.weights / 2)
        stretch = math.exp(2 * normal_depth(LEVEL) * min(doubts.max(), 1.0))
        return [
            replace(
                self,
                mixture=Mixture.of(replace(own, centres=means, scatters=own.scatters * factor)),
                model=self.model._replace(known_sigma=self.model.known_sigma * factor**0.5),
            )
            for means, factor in zip(extremes, (stretch, 1 / stretch), strict=True)
        ]

    def _targeted(self, errors: Floats) -> Floats:
        d, at = self.model.d, np.arange(errors.shape[1])
        is_aimed = at <= 2 * d if self.of == "all" else (at > 0) & (at <= d)
        return np.where(is_aimed, errors, 0.0)

    @cached_property
    def _outward(self) -> Outward:
        own, model = self.mixture.elliptical, self.model
        units = own.scales.max(axis=0)
        if model.storage != SPHERICAL and not model.covariance.is_unit_free:
            units = np.full(units.size, units.max())
        return Outward(model._replace(logged=own.logged), model, own.centres[0], units)

    @cached_property
    def _theta(self) -> Floats:
        own, (_, _, origins, units, *_) = self.mixture.elliptical, self._outward
        centres, scatters = (own.centres - origins) / units, own.scatters / np.outer(units, units)
        return theta_of(self.model, replace(own, centres=centres, scatters=scatters))

    @cached_property
    def _errors(self) -> tuple[Floats, Floats | None]:
        """√n times the standard errors, and the axes of their ellipsoid if those are known."""
        if self.method == "moments":
            fit = self._simulated_fit
            return fit.assessment.errors * math.sqrt(fit.n), None
        information = Information(
            *need.ideal_sample(self.model, self._theta), 1.0, False, self._outward
        )
        units = self._outward.table_units
        axes = information.axes[0] * units if information.is_affordable else None
        return information.errors() * units, axes

    @cached_property
    def _simulated_fit(self) -> Fit:
        rows = array_rows(self.mixture.sample(_SIMULATED_CELLS // self.model.d, 0))
        return fit_by_moments(rows, self.model, self.mixture.k)

    @cached_property
    def _resolving_sizes(self) -> Floats:
        sizes = need.resolving_sizes(self.model, self._theta, self.confidence)
        if self.method == "likelihood":
            return sizes
        fit = self._simulated_fit
        assert isinstance(fit.assessment, NormalAssessment)
        return np.maximum(sizes, NOISY_GAP * fit.n * fit.assessment.shortfalls() ** 2)


def plan_table(truth: Mixture, pilot: Fit | None, model: Model, method: str, goal: Goal) -> Plan:
    model = need.unshrunk(model)
    if method == "moments":
        check_projection(model, truth.k)
    if pilot and _mismatch(truth, model):
        if not (pilot.has_data and isinstance(pilot.data, FittedRows)):
            raise needs_data("a plan under a model that the pilot was not fitted with")
        rows = array_rows(pilot.data.kept.values, pilot.data.kept.counts)
        screening = Screening(rows, Conditions(has_frequencies=True), lambda _: ())
        survey = screening.survey(pilot.log_columns) if pilot.log else take_survey(rows)
        pilot = fit_one(TableProblem(survey), model, pilot.k).best()
        truth = pilot.mixture
    if complaint := _mismatch(truth, model):
        raise InputError(complaint)
    study = TableStudy(truth, model, method, goal.confidence, goal.of)
    edge = Pilot(pilot.n, study.at_the_limits_of(pilot)) if pilot else None
    return make_plan(goal, study, assumption_of(model, method, Setup()), edge)


def _mismatch(mixture: Mixture, model: Model) -> str:
    """Why the model cannot express the mixture, or "" if it can."""
    if complaint := weights_mismatch(mixture, model):
        return complaint
    sigmas, scatters = mixture.scales, mixture.elliptical.scatters
    scaled = scatters / sigmas[0] / sigmas[0, :, None]
    shape = f"shape is {model.shape!r}, but the mixture's"
    faults = {
        "sigma is shared or known, but the mixture's covariances differ": model.sigma_kind != FREE
        and np.ptp(scaled, axis=0).max() > 1e-6,
        f"sigma is {model.known_sigma:g}, but the mixture's sigmas are not": model.known_sigma
        and np.abs(sigmas / model.known_sigma - 1).max() > 1e-6,
        f"{shape} columns are correlated": model.storage != FULL
        and np.abs(np.triu(scaled, 1)).max() > 1e-6,
        f"{shape} sigmas differ between columns": model.storage == SPHERICAL
        and np.abs(sigmas / sigmas[:, :1] - 1).max() > 1e-6,
    }
    if isinstance(model.covariance, Constrained):
        gaps = model.covariance.m_step(scatters, mixture.weights) - scatters
        faults[f"{shape} covariances are not"] = (
            np.abs(gaps / sigmas[0] / sigmas[0, :, None]).max() > 1e-4
        )
    return next((fault for fault, applies in faults.items() if applies), "")
