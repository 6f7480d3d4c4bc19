"""Several columns as a `Problem`."""

import math
from functools import partial

import numpy as np

from pcfmix._util.errors import InputError
from pcfmix.data.screening.survey import Survey
from pcfmix.inference.criteria import FEWEST_VALUES, RULED_OUT, SOUND, SUSPECT
from pcfmix.inference.problem import Problem
from pcfmix.model.covariances.structure import FULL
from pcfmix.model.model import FREE, KNOWN, Model
from pcfmix.multivariate.assessment import maximum_of
from pcfmix.multivariate.by_likelihood import Find, fit_by_likelihood
from pcfmix.multivariate.checks import check_enough_rows
from pcfmix.multivariate.outward import start_like
from pcfmix.multivariate.solver.climb import Solution, rounding_gains
from pcfmix.multivariate.solver.layout import HEAD, WEIGHT, Setting
from pcfmix.multivariate.solver.maximise import Effort, finish_found, nested_maximum
from pcfmix.multivariate.solver.scout import Scout
from pcfmix.results.fit import Fit

# These were chosen by hand.
_NEAR = 10.0  # in BIC, besides a share of a component's price: what a closer look may gain
_LOOK_AHEAD = 2
_TRIAL_PASSES, _TRIAL_GAIN = 40, 0.1


class TableProblem(Problem[Fit]):
    """If it `is_racing`, its fits are quick ones until `look_closer` settles them."""

    def __init__(self, survey: Survey, flat: str | None = None, is_racing: bool = False) -> None:
        self.survey, self.flat, self.n = survey, flat, survey.census.n
        self._scout = Scout(survey) if is_racing and not survey.rows.classes else None
        self._fits: dict[tuple[Model, int], Fit] = {}
        self._settled: set[tuple[Model, int]] = set()

    def check(self, model: Model, k: int) -> None:
        check_enough_rows(self.survey, self._fitted(model), k)

    def _fitted(self, model: Model) -> Model:
        return model._replace(d=self.survey.rows.d, logged=())

    def price(self, model: Model, k: int) -> float:
        return super().price(self._fitted(model), k)

    def fit(self, model: Model, k: int, bar: float = -math.inf) -> Fit:
        key = self._fitted(model), k
        if key not in self._fits:
            find: Find = partial(nested_maximum, self.survey)
            if self._scout:
                find = self._scout.thoroughly if key in self._settled else self._scout.quickly
            self._fits[key] = fit_by_likelihood(self.survey, *key, bar, self.flat, find)
        return self._fits[key]

    def trial(self, model: Model, like: Fit, bar: float = -math.inf) -> Fit | None:
        """The nearest maximum to another problem's fit. A choice of k will start from it."""
        survey = self.survey

        def find(setting: Setting, _k: int, bar: float) -> Solution | None:
            start = start_like(like.mixture, survey, setting)
            solution = finish_found(survey, setting, start, Effort(bar, _TRIAL_PASSES, _TRIAL_GAIN))
            if solution.collapsed is not None:
                return None
            return self._scout.keep(setting, like.k, solution) if self._scout else solution

        try:
            self.check(model, like.k)
            return fit_by_likelihood(survey, self._fitted(model), like.k, bar, self.flat, find)
        except InputError, np.linalg.LinAlgError:
            return None

    def last_k(self, best: Fit | None) -> int:
        """A shrunk component costs so little that any split pays at once, or nearly."""
        return best.k + _LOOK_AHEAD if best and best.model.is_shrunk else super().last_k(best)

    def standing(self, fit: Fit, best: Fit | None) -> int:
        """A fit is ruled out if it wins only by sitting on the grid, or by having few rows."""
        if best and 0 < best.effective_bic - fit.effective_bic < 2 * (
            _overfit_correction(fit) - _overfit_correction(best)
        ):
            return RULED_OUT
        return SUSPECT if self.has_lone_outlier(fit) else SOUND

    def has_lone_outlier(self, fit: Fit) -> bool:
        return bool(fit.used * fit.weights.min() < FEWEST_VALUES)

    def look_closer(self, compared: list[Fit], criterion: str) -> bool:
        """Settle the next fit that may win, by BIC or by ICL. False if there is none left."""
        if not self._scout:
            return False
        best = min(compared, key=_merit)
        price = best.model.parameter_count(2) - best.model.parameter_count(1)
        reach = _merit(best) + _NEAR + 0.1 * price * math.log(self.n)
        near = sorted((fit for fit in compared if _merit(fit) < reach), key=_merit)
        if self._settle(best):
            # Its neighbours may do better when they start from it.
            for k in (best.k - 1, best.k + 1):
                if (key := (self._fitted(best.model), k)) not in self._settled:
                    self._fits.pop(key, None)
            return True
        return any(map(self._settle, near)) or (
            criterion == "icl" and self._settle(_least_icl(compared))
        )

    def _settle(self, fit: Fit) -> bool:
        if (key := (self._fitted(fit.model), fit.k)) in self._settled:
            return False
        self._settled.add(key)
        self._fits.pop(key, None)
        return True


def _merit(fit: Fit) -> float:
    return fit.effective_bic


def _least_icl(fits: list[Fit]) -> Fit:
    best, *others = sorted(fits, key=_merit)
    for fit in others:  # ICL is dearer, and never below BIC
        if _merit(fit) < best.merit("icl") and fit.merit("icl") < best.merit("icl"):
            best = fit
    return best


def _overfit_correction(fit: Fit) -> float:
    """The log-likelihood that BIC does not charge for: from rounding, and from having few rows.

    The second part is AICc's correction, for each covariance and the rows that it rests on.
    """
    theta, setting = maximum_of(fit).solution.theta, maximum_of(fit).setting
    model, counts = setting.model, fit.used * theta[:, HEAD, WEIGHT]
    by_rounding = float(counts @ rounding_gains(setting, theta))
    if model.sigma_kind == KNOWN or model.is_shrunk:
        return by_rounding
    rows, means = (counts, 1) if model.sigma_kind == FREE else (np.array([fit.used]), len(theta))
    used = means + 1 + (model.d if model.storage == FULL else 1)
    size = (model.parameter_count(len(theta)) + 1) / rows.size - 1
    return by_rounding + float((size * used / np.maximum(rows - used, 1.0)).sum())
