"""What the planner needs for any family: theory from a noiseless sample, and simulated studies."""

import math
from functools import cached_property
from itertools import pairwise
from statistics import NormalDist

import numpy as np

from pcfmix._util.arrays import Floats
from pcfmix._util.errors import InputError
from pcfmix.data.evidence import Setup
from pcfmix.inference.criteria import chance_gain
from pcfmix.inference.diagnose import scaled_eigh
from pcfmix.inference.problem import fit_one
from pcfmix.model.mixture import Mixture
from pcfmix.model.model import Model
from pcfmix.model.prediction import Prediction
from pcfmix.results.fit import Fit
from pcfmix.univariate.dips import SIGNIFICANT, Dips
from pcfmix.univariate.families.assessment import Curvature
from pcfmix.univariate.families.cells import Reading
from pcfmix.univariate.families.rivals import Challenge, Rivals, contested
from pcfmix.univariate.families.surface import (
    FINISH,
    STAY,
    Surface,
    as_gaussians,
    as_theta,
    background_row,
)
from pcfmix.univariate.family_problem import FamilyProblem
from pcfmix.univariate.fitted import DOUBTFUL_FIT
from pcfmix.univariate.neighbours import absorbing
from pcfmix.univariate.recorder import Recorder
from pcfmix.univariate.sample import Sample
from pcfmix.univariate.simulator import expected_loss_needed

# These are chosen by hand.
_NOISELESS = 1e7  # values
_FEWEST_TESTED = 14  # values for each component, with which the goodness of fit can be tested
_DETAIL = 15.0
_RUNS, _COSTLY_K = 100, 3  # with more components, fewer runs
_DIP_NOISE = 0.8  # of a dip's depth, which is the best of several; see the planning benchmark


class FamilyTrials:
    """As `Trials`, in the data's units."""

    def __init__(self, mixture: Mixture, model: Model, setup: Setup, background: Floats) -> None:
        self.mixture, self.model, self.setup, self.background = mixture, model, setup, background
        self._recorder = Recorder(mixture.parameters, background, setup, mixture.standard, _DETAIL)
        self.k, self.runs, self._generator = mixture.k, 0, np.random.default_rng(0)

    @property
    def is_spent(self) -> bool:
        return self.runs * max(self.k / _COSTLY_K, 1) ** 2 >= _RUNS

    @property
    def has_budget(self) -> bool:
        return not self.is_spent

    def errors(self, n: int) -> Floats:
        """One run's absolute error in each weight, mean and sigma: (k, 3)."""
        if (fit := self._fit(n)) is None:
            return np.full((self.k, 3), np.inf)
        truth = self.mixture
        with np.errstate(invalid="ignore"):
            gaps = [fit.weights - truth.weights, fit.means - truth.means, fit.sigmas - truth.sigmas]
        return np.nan_to_num(np.abs(gaps).T, nan=np.inf, posinf=np.inf)

    def unresolved(self, n: int) -> Floats:
        doubted = fit.assessment.unresolved if (fit := self._fit(n)) else range(self.k)
        return np.array([float(j in doubted) for j in range(self.k)])

    @cached_property
    def covariance(self) -> Floats:
        """n times that of each weight, mean and sigma."""
        surface, theta = self._noiseless
        curvature = Curvature(surface, surface.climb(theta, STAY, is_scored=False))
        slopes = curvature.slopes(curvature.moves).reshape(-1, self.k, len(self.model.names))[
            ..., :3
        ]
        slopes = slopes.reshape(len(slopes), -1)
        is_open = np.isinf(curvature.errors[:, :3]).ravel()
        curvatures, axes = scaled_eigh(curvature.information, 1e-9)
        roots = (
            axes.T @ np.where(is_open, 0.0, slopes) / np.sqrt(np.abs(curvatures) + 1e-300)[:, None]
        )
        return _NOISELESS * roots.T @ roots + np.diag(np.where(is_open, np.inf, 0.0))

    def resolving_sizes(self, confidence: float) -> Floats:
        """As for Gaussians: where the loss from leaving a component out clears the chance gain."""
        (surface, theta), sizes = self._noiseless, 5 / self.mixture.weights
        top, gaussians = (
            surface.climb(theta, STAY, is_scored=False).loglik,
            as_gaussians(theta[: self.k]),
        )
        needed = expected_loss_needed(chance_gain(self.model, self.k), confidence)
        for j in range(self.k if self.k > 1 else 0):
            smaller = surface.climb(
                np.delete(theta, j, axis=0), FINISH._replace(rough_start=True), False
            )
            if smaller.loglik > -math.inf:
                loss = top - smaller.loglik
                doubted = list(absorbing(gaussians, as_gaussians(smaller.components)))
                sizes[doubted] = np.maximum(
                    sizes[doubted], _NOISELESS * needed / loss if loss > 0.01 else np.inf
                )
        return sizes

    def proving_sizes(self, confidence: float) -> Floats:
        """Roughly the n at which no single population of another shape can pass for each component
        and its neighbours: by a significant dip, or else by beating every rival.
        """
        parameters, sizes = self.mixture.parameters, np.zeros(self.k)
        order = np.argsort(parameters[:, 1]).tolist()
        by_dip = dict(zip(pairwise(order), self._dip_sizes(order, confidence), strict=True))
        rivals, rest = None, confidence / (1 - DOUBTFUL_FIT)  # so many fits are doubtful by chance
        if not self.model.is_flexible and rest < 1:
            reading = Reading(self._recorder.expected(_NOISELESS))
            rivals = Rivals(reading, self.model, parameters, self.background)
        for part in contested(order, parameters):
            size = min(by_dip[pair] for pair in pairwise(part))
            if rivals and size > 10 * self.k:  # an earlier dip leaves them nothing to decide
                needs = (_size_to_beat(each, rest) for each in rivals.challenges(part))
                size = min(size, max(_FEWEST_TESTED * self.k, *needs))
            sizes[part] = np.maximum(sizes[part], size)
        return sizes

    def _dip_sizes(self, order: list[int], confidence: float) -> list[float]:
        family, parameters = self.mixture.standard, self.mixture.parameters
        prediction = Prediction(parameters.copy(), self.background, self.setup, family)
        edges = prediction.panels(self.setup.base_error, _DETAIL).clip(*self.setup.exact_range)
        totals = np.append(0.0, prediction.bins(edges).sum(axis=0).cumsum())
        parameters[:, 2] = np.hypot(
            parameters[:, 2], prediction.errors.values @ prediction.errors.weights
        )
        dips = Dips(parameters, family, edges, totals)
        needed = SIGNIFICANT + _DIP_NOISE * NormalDist().inv_cdf(confidence)
        return [(needed / depth) ** 2 if depth > 1e-4 else math.inf for depth in dips.depths(order)]

    @cached_property
    def _noiseless(self) -> tuple[Surface, Floats]:
        reading = Reading(self._recorder.expected(_NOISELESS))
        theta = as_theta(self.mixture.parameters, self.mixture.standard, reading.frame)
        if self.setup.background:
            theta = np.vstack([theta, background_row(self.background)])
        return Surface(reading.full, self.model, reading.frame), theta

    def _fit(self, n: int) -> Fit | None:
        self.runs += 1
        try:
            return fit_one(
                FamilyProblem(Sample(self._recorder.draw(n, self._generator))), self.model, self.k
            ).best()
        except InputError:
            return None


def _size_to_beat(rival: Challenge, confidence: float) -> float:
    """Each parameter that the rival lacks also gives the split half a nat by chance."""
    if rival.loss < 0.01:
        return math.inf
    n = _NOISELESS
    for _ in range(4):
        bar = max(rival.lead_needed(max(n, 2.0)) - rival.saving / 2, 0.5)
        n = _NOISELESS * expected_loss_needed(bar, confidence) / rival.loss
    return n
