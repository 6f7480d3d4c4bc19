"""Several columns as a `Problem`."""

import math
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, partial

import numpy as np

from pcfmix._util.errors import InputError
from pcfmix.data.screening.survey import Survey
from pcfmix.inference.contest import Key
from pcfmix.inference.criteria import FEWEST_VALUES, RULED_OUT, SOUND, SUSPECT
from pcfmix.inference.problem import Problem
from pcfmix.model.covariances import MCLUST
from pcfmix.model.covariances.eigen import Constrained
from pcfmix.model.covariances.structure import FULL
from pcfmix.model.mixture import Mixture
from pcfmix.model.model import FREE, KNOWN, Model
from pcfmix.multivariate.assessment import maximum_of
from pcfmix.multivariate.by_likelihood import fit_by_likelihood
from pcfmix.multivariate.checks import SingularError, check_enough_rows
from pcfmix.multivariate.follower import Follower, without_sparsest
from pcfmix.multivariate.solver.climb import Solution
from pcfmix.multivariate.solver.grid import rounding_gains
from pcfmix.multivariate.solver.layout import HEAD, WEIGHT, Setting
from pcfmix.multivariate.solver.maximise import Effort, nested_maximum, new_setting
from pcfmix.multivariate.solver.scout import Scout
from pcfmix.results.fit import Fit

# These were chosen by hand.
_NEAR = 10.0  # in BIC, besides a share of a component's price: what a closer look may gain
_FAR_BEHIND = 60.0  # in BIC: a change of terms will not make such a fit the best
_LOOK_AHEAD = 2
_BRIEF, _FEWEST_PASSES = Effort(most_passes=30, tolerance=0.1), 3


class TableProblem(Problem[Fit]):
    """If it `is_racing`, its fits are quick ones until `look_closer` settles them, which it does
    not while it `is_rough`. With `leads`, it only climbs from those fits of a like problem.
    """

    def __init__(
        self,
        survey: Survey,
        flat: str | None = None,
        is_racing: bool = False,
        leads: Sequence[Fit] = (),
    ) -> None:
        self.survey, self.flat, self.n, self.is_rough = survey, flat, survey.census.n, False
        self._scout = Scout(survey) if is_racing and not survey.rows.classes else None
        self._leads = {
            (self._fitted(fit.model), fit.k): fit
            for fit in leads
            if len(maximum_of(fit).solution.theta) == fit.k
        }
        self.is_sweep = False  # whether many shapes compete, which then start from one another
        self._setting = cache(partial(new_setting, survey, has_flat=bool(flat)))
        self._fits: dict[Key, Fit] = {}
        self._settled, self._collapsed, self._follower = set[Key](), set[Key](), Follower(survey)

    def check(self, model: Model, k: int) -> None:
        if (key := (self._fitted(model), k)) not in self._fits:
            check_enough_rows(self.survey, *key)

    def _fitted(self, model: Model) -> Model:
        return model._replace(d=self.survey.rows.d, logged=())

    def price(self, model: Model, k: int) -> float:
        return super().price(self._fitted(model), k)

    def fit(self, model: Model, k: int, bar: float = -math.inf) -> Fit:
        if (key := (self._fitted(model), k)) in self._collapsed:
            raise SingularError("a component collapses")
        if key not in self._fits:
            self._fits[key] = fit_by_likelihood(
                self.survey, self._setting(key[0]), k, bar, self.flat, self._find
            )
        return self._fits[key]

    def trial(self, model: Model, like: Mixture) -> Fit | None:
        """The nearest maximum to another problem's components. A choice of k will start from it."""

        def find(setting: Setting, _k: int, _bar: float) -> Solution | None:
            return self._follow([like], setting, _BRIEF)

        with suppress(InputError):
            self.check(model, like.k)
            return fit_by_likelihood(
                self.survey, self._setting(self._fitted(model)), like.k, -math.inf, self.flat, find
            )
        return None

    def _find(self, setting: Setting, k: int, bar: float) -> Solution | None:
        key, scout = (setting.model, k), self._scout
        is_settled = not scout or key in self._settled
        if key in self._leads and (solution := self._after_lead(setting, k, bar, is_settled)):
            return solution
        if not scout:
            return self._searched(setting, k, bar)
        if is_settled:
            return scout.thoroughly(setting, k, bar)
        if self.is_sweep and not setting.model.is_shrunk:
            return self._after_rivals(setting, k, bar)
        return scout.quickly(setting, k, bar)

    def _searched(self, setting: Setting, k: int, bar: float) -> Solution | None:
        """A tied shape also starts from freer ones, which are quicker to search."""
        model, likes = setting.model, []
        if isinstance(model.covariance, Constrained) and k > 1 and not self.survey.rows.classes:
            for shape in ("shrunk", "full") if model.storage == FULL else ("diag",):
                with suppress(InputError):
                    self.check(freer := model._replace(shape=shape), k)
                    likes.append(self.fit(freer, k).mixture)
        found = nested_maximum(self.survey, setting, k, bar), self._follow(likes, setting, Effort())
        return max(filter(None, found), key=lambda one: (len(one.theta), one.score), default=None)

    def _after_lead(
        self, setting: Setting, k: int, bar: float, is_settled: bool
    ) -> Solution | None:
        lead, effort = self._leads[setting.model, k], Effort() if is_settled else _BRIEF
        if not is_settled and _merit(lead) > min(map(_merit, self._leads.values())) + _FAR_BEHIND:
            effort = effort._replace(most_passes=_FEWEST_PASSES)
        likes = [lead.mixture]
        if self.flat == "auto" and (larger := self._leads.get((setting.model, k + 1))):
            likes.append(without_sparsest(larger.mixture))
        return self._follow(likes, setting, effort._replace(bar=bar))

    def _after_rivals(self, setting: Setting, k: int, bar: float) -> Solution | None:
        """From the shrunk fit, and from the best shape so far. Both may collapse."""
        guide = self.fit(setting.model._replace(shape="shrunk", sigma_kind=FREE), k)
        rivals = [fit for fit in self._fits.values() if fit.k == k and fit is not guide]
        likes = [fit.mixture for fit in (guide, *sorted(rivals, key=_merit)[:1])]
        if not (solution := self._follow(likes, setting, _BRIEF._replace(bar=bar))):
            self._collapsed.add((setting.model, k))
        return solution

    def _follow(self, likes: list[Mixture], setting: Setting, effort: Effort) -> Solution | None:
        if (best := self._follower.climb(likes, setting, effort)) and self._scout:
            self._scout.keep(setting, len(best.theta), best)
        return best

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
        if not self._scout or self.is_rough:
            return False
        best = min(compared, key=_merit)
        price = best.model.parameter_count(2) - best.model.parameter_count(1)
        reach = _merit(best) + _NEAR + 0.1 * price * math.log(self.n)
        near = sorted((fit for fit in compared if _merit(fit) < reach), key=_merit)
        if self._leads or self.is_sweep:
            return self._settle(best)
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
    if model.sigma_kind == KNOWN or model.shape in MCLUST:  # those are chosen as mclust would
        return by_rounding
    if model.is_shrunk:  # its prior has charged for the covariances
        used = len(theta) + 2
        return by_rounding + (model.parameter_count(len(theta)) + model.d) * used / max(
            fit.used - used, 1.0
        )
    rows, means = (counts, 1) if model.sigma_kind == FREE else (np.array([fit.used]), len(theta))
    used = means + 1 + (model.d if model.storage == FULL else 1)
    size = (model.parameter_count(len(theta)) + 1) / rows.size - 1
    return by_rounding + float((size * used / np.maximum(rows - used, 1.0)).sum())
