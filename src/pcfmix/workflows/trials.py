"""Simulated studies for the planner: draw a sample, run the real estimator, and see how it did."""

import warnings

import numpy as np

from pcfmix.base.arrays import Floats
from pcfmix.base.errors import FitWarning, InputError
from pcfmix.data.mixture import Mixture
from pcfmix.data.model import FREE, Model, fill_out, model_options
from pcfmix.data.observations import Frame, Observations
from pcfmix.data.simulation import DRAWING_DETAIL, Lattice
from pcfmix.estimators.likelihood.maximise import maximise, summary_cells
from pcfmix.estimators.likelihood.newton import new_work
from pcfmix.inference.landscape import Landscape
from pcfmix.inference.profile import Surface
from pcfmix.inference.result import Fit
from pcfmix.inference.verdict import find_doubts
from pcfmix.workflows.fit import fit

# Work is counted, not timed, so that a plan is the same on every machine. A unit is about a
# third of a nanosecond.
_BUDGET = 1.7e9
_PER_FIT, _PER_VERDICT = 1.3e6, 1.0e6
_FEWEST_RUNS = 40
_SUMMARISED_UP_TO = 1e5  # larger samples have no chance bumps that matter, and would show the cells


class Trials:
    """Runs of one estimator on samples from one mixture, within a budget of work."""

    def __init__(self, mixture: Mixture, model: Model, method: str) -> None:
        self.lattice, self.model, self.method = Lattice(mixture), model, method
        self._fine = Lattice(mixture, DRAWING_DETAIL)
        self.runs = 0
        self._k = mixture.k
        self._truth = mixture.parameters
        self._generator = np.random.default_rng(0)
        self._work = new_work(mixture.k + 1)

    @property
    def has_budget(self) -> bool:
        return self.runs < _FEWEST_RUNS or self._work.spent[0] < _BUDGET

    def errors(self, n: int) -> Floats:
        """The absolute error of each weight, mean and sigma in one run: shape (k, 3)."""
        data = self._draw(n)
        if self.method == "moments":
            found = self._fit_moments(data)
            values = self._truth + np.inf if found is None else found.mixture.parameters
        else:
            values = Frame(0.0, 1.0).parameters(
                maximise(data, data, self.model, self._k, self._work).theta
            )
            values = fill_out(values, self._k)[0]
        return np.abs(values - self._truth)

    def unresolved(self, n: int) -> Floats:
        """1 for each component that one run leaves unresolved, and 0 for the others."""
        data = self._draw(n)
        if self.method == "moments":
            found = self._fit_moments(data)
            return np.ones(self._k) if found is None else (~found.resolved).astype(np.float64)
        best = maximise(data, data, self.model, self._k, self._work)
        if len(best.theta) < self._k:
            return np.ones(self._k)
        self._work.spent[0] += int(_PER_VERDICT * self._k / 2)
        doubts = find_doubts(Landscape(Surface(data, self.model, self._work), best, self._k))
        return np.array([float(j in doubts) for j in range(self._k)])

    def _fit_moments(self, data: Observations) -> Fit | None:
        """The moment estimate, or None where the equations have no solution."""
        is_iterative = self.model.sigma_kind == FREE and self.model.equal_weights
        self._work.spent[0] += int(_PER_FIT * self._k * (self._k**2 if is_iterative else 0.15))
        try:
            with warnings.catch_warnings(action="ignore", category=FitWarning):
                options = model_options(self.model)
                return fit(
                    data.values, self._k, method="moments", sample_weight=data.weights, **options
                )
        except InputError:
            return None

    def _draw(self, n: int) -> Observations:
        self.runs += 1
        self._work.spent[0] += int(_PER_FIT)
        if n > _SUMMARISED_UP_TO:
            return self.lattice.draw(n, self._generator, None)
        return self._fine.draw(n, self._generator, summary_cells(self._k))
