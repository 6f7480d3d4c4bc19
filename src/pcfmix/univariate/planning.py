"""A planned study, answered by large-sample theory where that holds and by simulation elsewhere."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from pcfmix import theory
from pcfmix._util.arrays import EMPTY, Floats
from pcfmix._util.errors import InputError
from pcfmix.data.conditions import Conditions
from pcfmix.data.evidence import Setup
from pcfmix.data.gate import OPEN, as_vector
from pcfmix.data.points import tally
from pcfmix.inference.planning import (
    BEYOND_REACH,
    LARGEST_N,
    NOISY_GAP,
    SIMULATION,
    THEORY,
    Goal,
    Pilot,
    assumption_of,
    make_plan,
    weights_mismatch,
    worst_error,
)
from pcfmix.model.mixture import Mixture
from pcfmix.model.model import FREE, KNOWN, SHARED, Model, Request
from pcfmix.model.rules import Frame, as_mixture, rules_for
from pcfmix.moments.estimate import MOST_ROOTS
from pcfmix.moments.methods import choose_method
from pcfmix.notes import Note
from pcfmix.results.fit import Fit
from pcfmix.results.plan import Answer, Plan
from pcfmix.results.record import needs_data
from pcfmix.univariate.by_moments import check_unwindowed, shortfalls
from pcfmix.univariate.family_problem import FamilyProblem
from pcfmix.univariate.family_trials import FamilyTrials
from pcfmix.univariate.fitted import values_of
from pcfmix.univariate.problem import ColumnProblem
from pcfmix.univariate.sample import Sample
from pcfmix.univariate.simulator import (
    Simulator,
    expected_covariance,
    is_parabolic,
    resolving_sizes,
)
from pcfmix.univariate.solver.newton import Iterate
from pcfmix.univariate.stored import anonymous_setup
from pcfmix.univariate.trials import FEWEST_RUNS, Budgeted, Trials, find_size

_FIELDS = ("weight", "mean", "sigma")
_ALIKE = 1.05  # two sizes within this ratio are as one
_MOST_SIMULATED = 12  # components
_FEW_RUNS = 200  # chosen by hand, as is the limit above
_MOST_EXTREMES, _FEW_EXTREMES, _MANY_COMPONENTS = 8, 3, 16  # each costs k³
_NOT_SIMULATED = Note(
    "not_simulated",
    f"Simulation is limited to {_MOST_SIMULATED} components and {LARGEST_N:.0e} values, and "
    "theory is only a rough guide here.",
)
_TOO_COSTLY = Note(
    "not_simulated",
    f"Fewer than {FEWEST_RUNS} samples could be simulated within the limit on work, and theory is "
    "only a rough guide here.",
)


def plan_column(
    truth: Mixture, pilot: Fit | None, request: Request, goal: Goal, refits: bool
) -> Plan:
    """If it `refits`, a pilot whose estimates break the model is fitted again under it."""
    model, method, setup = request.model, request.method, planned_setup(pilot, request.conditions)
    if len(model.own_kinds) > 1 and model.sigma_kind == FREE:
        model = model._replace(has_own_tails=bool(np.ptp(truth.forms[:, 2])))
    if method == "moments":
        choose_method(model, truth.k)
        check_unwindowed(setup)
        setup = Setup()
    if pilot and refits and _mismatch(truth, model):
        if not pilot.has_data:
            raise needs_data("a plan under a model that the pilot was not fitted with")
        problem = ColumnProblem if model.standard.is_plain else FamilyProblem
        pilot = problem(Sample(values_of(pilot).evidence)).fit(model, pilot.k)
        truth, model = pilot.mixture, pilot.model
    if complaint := _mismatch(truth, model):
        raise InputError(complaint)
    if goal.of == "means" and model.means and None not in model.means:
        raise InputError("every mean is given, so plan for the rest with of='all'")
    background = values_of(pilot).background_terms if pilot else np.zeros(3)
    kind = ColumnStudy if model.standard.is_plain else FamilyStudy
    study = kind(truth, model, method, goal.confidence, goal.of, setup, background)
    edge = Pilot(pilot.n, _at_the_limits(study, pilot)) if pilot else None
    result = make_plan(goal, study, assumption_of(model, method, setup), edge)
    if result.goal == "resolve" and not model.is_asserted and truth.k > 1:
        result = _with_shape_unknown(result, FamilyTrials(truth, model, setup, background))
    is_the_papers_case = model.sigma_kind == KNOWN and model.equal_weights and truth.k <= MOST_ROOTS
    is_the_papers_case &= setup.is_plain and not model.is_labelled and model.standard.is_plain
    if goal.precision is None or not is_the_papers_case or result.n == math.inf:
        return result
    bound = truth.means, goal.precision, 1 - goal.confidence
    return replace(
        result,
        corollary1_n=theory.corollary1_samples(*bound, sigma=model.known_sigma),
        certified_n=theory.certified_samples(*bound, sigma=model.known_sigma),
    )


def _with_shape_unknown(plan: Plan, trials: FamilyTrials) -> Plan:
    """The verdict also asks that no one population of another shape would do."""
    if plan.n == math.inf:
        return plan
    sizes = trials.proving_sizes(plan.confidence)
    # Where the two needs are alike, their failures add.
    factor = (1 + (float(sizes.max()) / plan.n) ** 4) ** 0.25
    if factor < _ALIKE:
        return plan
    if sizes.max() > plan.n:
        plan = replace(plan, limiting=f"component {sizes.argmax() + 1}", basis=THEORY)
    span = plan.range and (plan.range[0] * factor, plan.range[1] * factor)
    n = math.ceil(plan.n * factor) if plan.n * factor < LARGEST_N * 1e3 else math.inf
    return replace(plan, n=n, range=span, asserted_n=plan.n, family=trials.model.standard.title)


@dataclass(frozen=True)
class ColumnStudy:
    mixture: Mixture
    model: Model
    method: str
    confidence: float
    of: str
    setup: Setup
    background_terms: Floats

    def afresh(self) -> Self:
        return replace(self)

    def answer(self, precision: float | None, n: int | None) -> Answer:
        """The precision at `n`, the size for `precision`, or the size that resolves everything."""
        k = self.mixture.k
        if n is not None and n < 4 * k:
            raise InputError(f"n must be at least {4 * k} for {k} components, not {n}")
        rough = self.rough_answer(precision, n)
        is_resolving = precision is None and n is None
        if is_resolving:
            limiting = self._name(self._resolving_sizes)
        else:
            limiting = self._name(self._targeted(np.sqrt(np.diag(self._covariance))))
        if rough == math.inf:
            return Answer(rough, limiting, THEORY, (BEYOND_REACH,))
        size = n or rough
        if size <= LARGEST_N and not is_resolving and self._theory_holds(size):
            return Answer(rough, limiting, THEORY)
        if size > LARGEST_N or k > _MOST_SIMULATED:
            return Answer(rough, limiting, THEORY, (_NOT_SIMULATED,))

        trials = self._trials
        if n is not None:
            errors = []
            while trials.has_budget:
                errors.append(self._errors(n))
            worst = np.max(errors, axis=(1, 2))
            value = float(np.quantile(worst, self.confidence, method="higher"))
            blame = (np.array(errors) >= value).sum(axis=0, dtype=np.float64)
        elif precision is not None:
            value, blame = find_size(
                trials,
                lambda n: (self._errors(n) > precision).astype(np.float64),
                self.confidence,
                rough,
                0.5,
            )
        else:
            value, blame = find_size(trials, trials.unresolved, self.confidence, rough, 1.2)
        if trials.runs < FEWEST_RUNS:
            return Answer(rough, limiting, THEORY, (_TOO_COSTLY,))
        is_rough = trials.runs < _FEW_RUNS or (
            n is not None and trials.runs * (1 - self.confidence) < 5
        )
        note = Note(
            "few_runs", f"It rests on only {trials.runs} simulated samples, so it is rough."
        )
        limiting = self._name(blame) if blame.any() else limiting
        return Answer(value, limiting, SIMULATION, (note,) if is_rough else ())

    def rough_answer(self, precision: float | None, n: int | None) -> float:
        """What large-sample theory says, whether or not it holds."""
        if precision is None and n is None:
            return float(self._resolving_sizes.max())
        # The covariance is in sigmas. Only ratios of units multiply it, so nothing overflows.
        units = self._targeted(np.diag(self._covariance) > 0).ravel()
        targets, largest = np.flatnonzero(units), units.max()
        ratios = units[targets] / largest
        if not np.isfinite(covariance := self._covariance[np.ix_(targets, targets)]).all():
            return math.inf
        error = float(largest) * worst_error(covariance * ratios * ratios[:, None], self.confidence)
        if precision is None:
            return error / math.sqrt(n or 1)
        return max((error / precision) * (error / precision), 4.0 * self.mixture.k)

    def _targeted(self, errors: np.ndarray) -> Floats:
        """Errors of the standard mixture as (k, 3) in the data's units, and 0 outside the goal."""
        is_goal = [self.of == "all", True, self.of == "all"]
        return np.where(is_goal, errors.reshape(-1, 3) * (1.0, self._unit, self._unit), 0.0)

    @cached_property
    def _unit(self) -> float:
        return math.hypot(self.mixture.sigmas.max(), self.setup.base_error)

    @cached_property
    def _simulator(self) -> Simulator:
        """Simulation runs on the standard mixture: moved to zero, and with a sigma of one."""
        frame = Frame(float(self.mixture.means[0]), self._unit, self.setup.base_error)
        rules = rules_for(self.model, self.mixture.k, frame)
        truth = Iterate(frame.theta(self.mixture.parameters), self.background_terms.copy(), rules)
        return Simulator(truth, self.setup, frame)

    @cached_property
    def _trials(self) -> Budgeted:
        return Trials(self._simulator, self.method)

    def _errors(self, n: int) -> Floats:
        return self._targeted(self._trials.errors(n))

    @cached_property
    def _resolving_sizes(self) -> Floats:
        if self.method == "likelihood":
            return resolving_sizes(self._simulator, self.confidence)
        mixture, model = as_mixture(self._simulator.truth.theta), self.model
        errors = np.sqrt(np.diag(self._covariance)).reshape(-1, 3)
        return np.maximum(
            NOISY_GAP * np.maximum(*shortfalls(mixture, errors, model)) ** 2, 4.0 * mixture.k
        )

    @cached_property
    def _covariance(self) -> Floats:
        """n times the estimator's covariance, for the standard mixture."""
        truth = self._simulator.truth
        if not self.setup.is_plain or self.model.is_labelled:
            return expected_covariance(self._simulator)
        options = truth.rules.model.options
        return theory.parameter_covariance(
            as_mixture(truth.theta),
            method=self.method,
            sigma=options["sigma"],
            weights=options["weights"],
        )

    def _theory_holds(self, n: float) -> bool:
        if self.method == "likelihood":
            return is_parabolic(self._simulator, n)
        # High powers make averages slow to turn normal.
        error = self._unit * math.sqrt(np.diag(self._covariance).max() / n)
        is_uniform = self.model.sigma_kind == KNOWN and self.model.equal_weights
        return is_uniform and 40 * error < self.mixture.min_gap and n > 10.0**self.mixture.k

    def _name(self, blame: Floats) -> str:
        """The component, or the parameter, with the most blame."""
        if blame.ndim == 1:
            return f"component {blame.argmax() + 1}"
        j, field = divmod(int(np.nan_to_num(blame).argmax()), 3)
        return f"{_FIELDS[field]} {j + 1}"


class FamilyStudy(ColumnStudy):
    """Of any family but the plain Gaussian. Its covariance is in the data's units."""

    @cached_property
    def _unit(self) -> float:
        return 1.0

    @cached_property
    def _trials(self) -> FamilyTrials:
        return FamilyTrials(self.mixture, self.model, self.setup, self.background_terms)

    @cached_property
    def _resolving_sizes(self) -> Floats:
        return self._trials.resolving_sizes(self.confidence)

    @cached_property
    def _covariance(self) -> Floats:
        return self._trials.covariance

    def _theory_holds(self, n: float) -> bool:
        """Well past the size that resolves it. A tail's weight takes more values than a mean."""
        fewest = 200 if self.model.standard.own and self.of == "all" else 50
        return n > max(
            5 * float(self._resolving_sizes.max()), fewest / float(self.mixture.weights.min())
        )


def planned_setup(pilot: Fit | None, conditions: Conditions) -> Setup:
    """A pilot's way of recording, with the changes that were asked for."""
    setup = Setup()
    if pilot:  # as it is stored, so that a plan holds no values, and is the same from a saved fit
        evidence = values_of(pilot).evidence
        setup = anonymous_setup(evidence) if pilot.has_data else evidence.setup
    if conditions.step:
        setup = setup._replace(step=conditions.step, edges=EMPTY)
    if conditions.window != OPEN:
        low, high = conditions.window
        setup = setup._replace(window=(setup.edge_below(low), setup.edge_above(high)), edges=EMPTY)
    if conditions.censor != OPEN:
        low, high = conditions.censor
        setup = setup._replace(censor=(setup.edge_above(low), setup.edge_below(high)), edges=EMPTY)
    if conditions.errors is not None:
        errors = as_vector(conditions.errors, "errors")
        if not (errors.size and (errors > 0).all() and np.isfinite(errors).all()):
            raise InputError("errors must be one or more positive numbers")
        spread, base_error = tally(errors), float(np.quantile(errors, 0.1, method="lower"))
        setup = setup._replace(errors=spread, base_error=base_error)
        if spread.values.size > 1:
            setup = setup._replace(edges=EMPTY)
    return setup


def _at_the_limits(study: ColumnStudy, pilot: Fit) -> list[ColumnStudy] | None:
    """Studies of mixtures on the edge of the pilot's region. None if it has a spare component."""
    extremes = pilot.assessment.extremes()
    if extremes is None:
        return None
    # The mixtures that crowd or part the components most matter most, and a few are enough.
    mixtures = sorted(
        (Mixture.from_parameters(extreme, pilot.model.standard) for extreme in extremes),
        key=lambda m: (
            np.diff(np.sort(m.forms[:, 0])).min(initial=np.inf)
            / math.hypot(m.scales.max(), study.setup.base_error)
        ),
    )
    most = _MOST_EXTREMES if pilot.k <= _MANY_COMPONENTS else _FEW_EXTREMES
    if len(mixtures) > 2 * most:
        mixtures = mixtures[:most] + mixtures[-most:]
    return [replace(study, mixture=mixture) for mixture in mixtures]


def _mismatch(mixture: Mixture, model: Model) -> str:
    """Why the model cannot express the mixture, or "" if it can."""
    if complaint := weights_mismatch(mixture, model):
        return complaint
    for kind, values, name in zip(
        model.own_kinds, mixture.forms.T[2:], model.standard.own, strict=True
    ):
        if kind == SHARED and np.ptp(values) > 1e-6 * np.abs(values).max():
            return f"the fit would take one {name} for all, but the mixture's differ"
    widest, parameters = mixture.scales.max(), mixture.parameters[:, :3]
    given = model.given(mixture.k)
    if model.sigma_kind == SHARED:
        given[:, 2] = widest
    is_wrong = np.abs(given - parameters) > 1e-6 * np.array([1.0, widest, widest])
    if model.is_ladder:
        is_wrong[:, 1] |= np.abs(np.diff(mixture.means, 2)).sum() > 1e-6 * np.ptp(mixture.means)
    for name, values, wrong in zip(
        ("weights", "means", "sigma"), parameters.T, is_wrong.T, strict=True
    ):
        if wrong.any():
            shown = ", ".join(f"{value:g}" for value in values)
            return (
                f"{name} is {model.options[name]!r}, but the mixture's "
                f"{name.removesuffix('s')}s are {shown}"
            )
    return ""
