"""A planned study, answered by large-sample theory where that holds and by simulation elsewhere."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pcfmix import theory
from pcfmix._util.arrays import Floats
from pcfmix._util.errors import InputError
from pcfmix.data.evidence import Setup
from pcfmix.model.mixture import Mixture
from pcfmix.model.model import KNOWN, Model, model_options
from pcfmix.model.rules import Frame, as_mixture, rules_for
from pcfmix.univariate.by_moments import shortfalls
from pcfmix.univariate.simulator import (
    LARGEST_N,
    Simulator,
    expected_covariance,
    is_parabolic,
    resolving_sizes,
    worst_error,
)
from pcfmix.univariate.solver.newton import Iterate
from pcfmix.univariate.trials import FEWEST_RUNS, Trials, find_size

_FIELDS = ("weight", "mean", "sigma")
_THEORY, _SIMULATION = "large-sample theory", "simulation"
_MOST_SIMULATED = 12  # components
_FEW_RUNS = 200
_NOT_SIMULATED = (
    f"Simulation is limited to {_MOST_SIMULATED} components and {LARGEST_N:.0e} values, and "
    "theory is only a rough guide here."
)
_TOO_COSTLY = (
    f"Fewer than {FEWEST_RUNS} samples could be simulated within the limit on work, and theory is "
    "only a rough guide here."
)


class Answer(NamedTuple):
    value: float  # a sample size, or a precision
    limiting: str
    basis: str
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Study:
    mixture: Mixture
    model: Model
    method: str
    confidence: float
    of: str
    setup: Setup
    background_terms: tuple[float, ...]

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
            note = "Components coincide, or the goal is beyond any sample that can be counted."
            return Answer(rough, limiting, _THEORY, (note,))
        size = n or rough
        if size <= LARGEST_N and not is_resolving and self._theory_holds(size):
            return Answer(rough, limiting, _THEORY)
        if size > LARGEST_N or k > _MOST_SIMULATED:
            return Answer(rough, limiting, _THEORY, (_NOT_SIMULATED,))

        trials = self._trials
        if n is not None:
            errors = []
            while trials.has_budget:
                errors.append(self._errors(n))
            worst = np.max(errors, axis=(1, 2))
            value = float(np.quantile(worst, self.confidence, method="higher"))
            blame = (np.array(errors) >= value).sum(axis=0)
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
            return Answer(rough, limiting, _THEORY, (_TOO_COSTLY,))
        is_rough = trials.runs < _FEW_RUNS or (
            n is not None and trials.runs * (1 - self.confidence) < 5
        )
        notes = [f"It rests on only {trials.runs} simulated samples, so it is rough."]
        limiting = self._name(blame) if blame.any() else limiting
        return Answer(value, limiting, _SIMULATION, tuple(notes * is_rough))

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
        truth = Iterate(
            frame.theta(self.mixture.parameters), np.array(self.background_terms), rules
        )
        return Simulator(truth, self.setup, frame)

    @cached_property
    def _trials(self) -> Trials:
        return Trials(self._simulator, self.method)

    def _errors(self, n: int) -> Floats:
        return self._targeted(self._trials.errors(n))

    @cached_property
    def _resolving_sizes(self) -> Floats:
        if self.method == "likelihood":
            return resolving_sizes(self._simulator, self.confidence)
        mixture, model = as_mixture(self._simulator.truth.theta), self.model
        errors = np.sqrt(np.diag(self._covariance)).reshape(-1, 3)
        # The estimated gap is noisy too, which costs about half as much again.
        return np.maximum(
            1.5 * np.maximum(*shortfalls(mixture, errors, model)) ** 2, 4.0 * mixture.k
        )

    @cached_property
    def _covariance(self) -> Floats:
        """n times the estimator's covariance, for the standard mixture."""
        truth = self._simulator.truth
        if not self.setup.is_plain or self.model.is_labelled:
            return expected_covariance(self._simulator)
        options = model_options(Model(*truth.rules[:3]))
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
