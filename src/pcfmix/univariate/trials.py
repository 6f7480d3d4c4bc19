"""Simulated studies for the planner: draw a sample, run the real estimator, and see how it did."""

import math
from collections.abc import Callable
from statistics import NormalDist
from typing import Protocol

import numpy as np
lazy from scipy.special import log_ndtr

from pcfmix._util.arrays import Floats
from pcfmix._util.errors import InputError
from pcfmix.data.conditions import Conditions
from pcfmix.inference.diagnose import diagnose
from pcfmix.inference.planning import LARGEST_N
from pcfmix.model.model import FREE, KNOWN, fill_out
from pcfmix.model.rules import Frame
from pcfmix.results.fit import Fit
from pcfmix.univariate.by_moments import fit_by_moments
from pcfmix.univariate.profile import Landscape
from pcfmix.univariate.sample import as_sample
from pcfmix.univariate.simulator import DRAWING_DETAIL, Simulator
from pcfmix.univariate.solver.maximise import Maximum, maximise, summary_cells
from pcfmix.univariate.solver.newton import Surface
from pcfmix.univariate.solver.observations import Observations
from pcfmix.univariate.solver.work import new_work
from pcfmix.univariate.verdict import Components

# Work is counted, not timed, so that a plan is the same on every machine. A unit is about a
# third of a nanosecond.
_BUDGET, _MOST_WORK = 1.7e9, 6e9
_PER_BIN = 200  # of a pilot's histogram, for each component in each draw
_PER_FIT, _PER_VERDICT = 1.3e6, 1.0e6
_WANTED_RUNS, FEWEST_RUNS = 40, 20
_SUMMARISED_UP_TO = 1e5  # larger samples have no chance bumps that matter, and would show the cells
_BATCH = 10


class Trials:
    """Runs of one estimator on samples from one mixture, within a budget of work."""

    def __init__(self, simulator: Simulator, method: str) -> None:
        self._simulator, self._method = simulator, method
        truth, frame = simulator.truth, simulator.frame
        self._fine = Simulator(truth, simulator.setup, frame, DRAWING_DETAIL)
        self.runs = 0
        self._rules, self.k = truth.rules, len(truth.theta)
        self._scaled = Frame(0.0, 1.0, frame.base_error / frame.unit)
        self._truth = self._scaled.parameters(truth.theta)
        self._generator = np.random.default_rng(0)
        self._work = new_work(self.k + 1)

    @property
    def has_budget(self) -> bool:
        """Whether to start another batch of runs. Few runs may overdraw the budget."""
        return not self.is_spent and (self.runs < _WANTED_RUNS or self._work.spent[0] < _BUDGET)

    @property
    def is_spent(self) -> bool:
        """Whether the bound on work is reached, or clearly would be before the fewest runs."""
        return bool(self._work.spent[0] > _MOST_WORK * min((self.runs + 2) / (FEWEST_RUNS + 2), 1))

    def errors(self, n: int) -> Floats:
        """One run's absolute error in each weight, mean and sigma, in the frame's unit: (k, 3)."""
        data = self._draw(n)
        if self._method == "moments":
            found = self._fit_moments(data)
            values = self._truth + np.inf if found is None else found.mixture.parameters
        else:
            values = self._truth + np.inf
            if best := self._maximise(data):
                values = fill_out(self._scaled.parameters(best.theta), self.k)[0]
        return np.abs(values - self._truth)

    def unresolved(self, n: int) -> Floats:
        """1 for each component that one run leaves unresolved, and 0 for the others."""
        data = self._draw(n)
        if self._method == "moments":
            found = self._fit_moments(data)
            return np.ones(self.k) if found is None else (~found.resolved).astype(np.float64)
        best = self._maximise(data)
        if best is None or len(best.theta) < self.k:
            return np.ones(self.k)
        self._work.spent[0] += int(_PER_VERDICT * self.k / 2)
        doubts = diagnose(Components(Landscape(Surface(data, self._work), best, self.k)))
        return np.array([float(j in doubts) for j in range(self.k)])

    def _maximise(self, data: Observations) -> Maximum | None:
        if data.values.size <= self.k:  # nearly all were censored, or fell in a few bins
            return None
        try:
            return maximise(data, data, self._rules, self.k, self._work)
        except InputError:
            return None

    def _fit_moments(self, data: Observations) -> Fit | None:
        """The moment estimate, or None where the equations have no solution."""
        if self._rules.sigma_kind == FREE and self._rules.equal_weights:
            cost = 0.6 * self.k**3  # a search from many starts
        elif self._rules.sigma_kind == KNOWN and not self._rules.equal_weights:
            cost = 0.6 * self.k  # a projection
        else:
            cost = 0.15 * self.k
        self._work.spent[0] += int(_PER_FIT * cost)
        try:
            sample = as_sample(data.values, data.weights, Conditions())
            return fit_by_moments(sample, self._rules.model, self.k, None)
        except InputError:
            return None

    def _draw(self, n: int) -> Observations:
        self.runs += 1
        self._work.spent[0] += int(_PER_FIT) + _PER_BIN * self.k * self._simulator.setup.edges.size
        if n > _SUMMARISED_UP_TO:
            return self._simulator.draw(n, self._generator, None)
        return self._fine.draw(n, self._generator, summary_cells(self.k))


class Budgeted(Protocol):
    k: int
    runs: int

    @property
    def has_budget(self) -> bool: ...
    @property
    def is_spent(self) -> bool: ...
    def errors(self, n: int) -> Floats: ...
    def unresolved(self, n: int) -> Floats: ...


def find_size(
    trials: Budgeted,
    misses: Callable[[int], Floats],
    confidence: float,
    guess: float,
    steepness: float,
) -> tuple[float, Floats]:
    """The n at which `misses(n)` is all zero with this probability, and its sum over the runs.

    The failure rate is modelled as that of a normal error whose margin grows as a power of n:
    about `steepness`, which is 1/2 in large samples. Each batch runs at the current best n.
    """
    fewest = 4 * trials.k
    centre = math.log(min(max(guess, fewest), LARGEST_N))
    sizes = centre + np.linspace(-9, 9, 601)[:, None]
    powers = steepness * np.exp(np.linspace(-1.2, 1.2, 13))
    belief = -np.log1p((sizes - centre) ** 2) - 0.5 * (np.log(powers / steepness) / 0.45) ** 2
    margin = NormalDist().inv_cdf((1 + confidence) / 2)
    best, total = centre, np.zeros(())
    while trials.has_budget:
        n = round(min(max(math.exp(best), fewest), LARGEST_N))
        runs = range(_BATCH + trials.runs // 8)
        outcomes = np.array([misses(n) for _ in runs if not trials.is_spent])
        total = total + outcomes.sum(axis=0)
        failures = np.count_nonzero(outcomes.reshape(len(outcomes), -1).any(axis=1))
        log_failure = math.log(2) + log_ndtr(-margin * np.exp(powers * (math.log(n) - sizes)))
        # A floor under both outcomes keeps one freak run from deciding the answer.
        failure = np.exp(log_failure).clip((1 - confidence) / 50, 0.98)
        belief = (
            belief + failures * np.log(failure) + (len(outcomes) - failures) * np.log1p(-failure)
        )
        below = np.exp(belief - belief.max()).sum(axis=1).cumsum()
        best = float(sizes[np.searchsorted(below, below[-1] / 2), 0])
    return max(math.exp(best), fewest), total
