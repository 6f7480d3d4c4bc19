"""Several columns as a `Problem`, and the ways to treat their far rows."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from pcfmix._util.errors import InputError
from pcfmix.data.rows import Rows
from pcfmix.data.screening.artefacts import FAR
from pcfmix.data.screening.fences import first_codes
from pcfmix.data.screening.survey import Survey, outside, take_survey
from pcfmix.inference.criteria import FEWEST_VALUES, RULED_OUT, SOUND, SUSPECT
from pcfmix.inference.problem import Problem
from pcfmix.inference.treatments import TAILS, Treatment, tail_cost, tail_densities
from pcfmix.model.covariances.structure import FULL
from pcfmix.model.model import FREE, KNOWN, Model, check_size
from pcfmix.multivariate.assessment import maximum_of
from pcfmix.multivariate.by_likelihood import fit_by_likelihood
from pcfmix.multivariate.checks import check_enough_rows
from pcfmix.multivariate.solver.climb import Solution, rounding_gains
from pcfmix.multivariate.solver.layout import HEAD, WEIGHT, Setting
from pcfmix.multivariate.solver.maximise import nested_maximum
from pcfmix.multivariate.solver.scout import Scout
from pcfmix.results.fit import Fit

# These were chosen by hand.
_FEWEST_IN_POPULATION = 5
_NEAR = 10.0  # in BIC, besides a share of a component's price: what a closer look may gain


class TableProblem(Problem[Fit]):
    """If it `is_racing`, its fits are quick ones until `look_closer` settles them."""

    def __init__(self, survey: Survey, has_flat: bool = False, is_racing: bool = False) -> None:
        self.survey, self.has_flat, self.n = survey, has_flat, survey.census.n
        self.cost, self._scout = _cost_outside(survey), Scout(survey) if is_racing else None
        self._fits: dict[tuple[Model, int], Fit] = {}
        self._settled: set[tuple[Model, int]] = set()

    def check(self, model: Model, k: int) -> None:
        check_enough_rows(self.survey, model, k)

    def fit(self, model: Model, k: int, bar: float = -math.inf) -> Fit:
        if (model, k) not in self._fits:
            find: Callable[[Setting, int, float], Solution | None] = partial(
                nested_maximum, self.survey
            )
            if self._scout:
                find = (
                    self._scout.thoroughly if (model, k) in self._settled else self._scout.quickly
                )
            self._fits[model, k] = fit_by_likelihood(
                self.survey, model, k, bar, self.has_flat, find
            )
        return self._fits[model, k]

    def standing(self, fit: Fit, best: Fit | None) -> int:
        """A fit is ruled out if it wins only by sitting on the grid, or by having few rows."""
        if best and 0 < best.bic - fit.bic < 2 * (
            _overfit_correction(fit) - _overfit_correction(best)
        ):
            return RULED_OUT
        return SUSPECT if self.has_lone_outlier(fit) else SOUND

    def has_lone_outlier(self, fit: Fit) -> bool:
        return bool(fit.n * fit.weights.min() < FEWEST_VALUES)

    def look_closer(self, compared: list[Fit]) -> bool:
        """Settle the next fit that may win, by BIC or by ICL. False if there is none left."""
        best = min(compared, key=lambda fit: fit.bic)
        price = best.model.parameter_count(2) - best.model.parameter_count(1)
        reach = best.bic + _NEAR + 0.1 * price * math.log(self.n)
        near = sorted((fit for fit in compared if fit.bic < reach), key=lambda fit: fit.bic)
        if self._settle(best):
            # Its neighbours may do better when they start from it.
            for k in (best.k - 1, best.k + 1):
                if (best.model, k) not in self._settled:
                    self._fits.pop((best.model, k), None)
            return True
        return any(map(self._settle, near)) or self._settle(_least_icl(compared))

    def _settle(self, fit: Fit) -> bool:
        if (key := (fit.model, fit.k)) in self._settled:
            return False
        self._settled.add(key)
        self._fits.pop(key, None)
        return True


def _least_icl(fits: list[Fit]) -> Fit:
    best, *others = sorted(fits, key=lambda fit: fit.bic)
    for fit in others:
        if fit.bic < best.icl and fit.icl < best.icl:  # ICL is dearer, and never below BIC
            best = fit
    return best


def treatments_of(
    rows: Rows, background: str | None, model: Model, k: int | None
) -> list[Treatment]:
    """Far outliers are set aside. If they are many, BIC may prefer another fence: a closer one
    suits heavy tails, and none at all suits a wide component.
    """
    check_size(rows.d, k or 1)
    needed = (k or 0) * model.fewest_rows
    first = take_survey(rows, FAR if background else None, None, needed)

    def prepare(reach: float | None) -> TableProblem:
        survey = first if reach == FAR else take_survey(rows, reach, list(first.codes), needed)
        if reach == TAILS and survey.scattered <= 2 * first.scattered:
            raise InputError("a closer fence sets aside few more rows")
        return TableProblem(survey, background == "flat", is_racing=k is None)

    are_few = first.scattered < _FEWEST_IN_POPULATION
    reaches = [FAR] if are_few and not first.census.outside else [FAR, None, TAILS]
    return [Treatment(partial(prepare, reach), is_last_resort=are_few) for reach in reaches]


def _overfit_correction(fit: Fit) -> float:
    """The log-likelihood that BIC does not charge for: from rounding, and from having few rows.

    The second part is AICc's correction, for each covariance and the rows that it rests on.
    """
    theta, setting = maximum_of(fit).solution.theta, maximum_of(fit).setting
    model, counts = setting.model, fit.n * theta[:, HEAD, WEIGHT]
    by_rounding = float(counts @ rounding_gains(setting, theta))
    if model.sigma_kind == KNOWN:
        return by_rounding
    rows, means = (counts, 1) if model.sigma_kind == FREE else (np.array([fit.n]), len(theta))
    used = means + 1 + (model.d if model.storage == FULL else 1)
    size = model.parameter_count(means)
    return by_rounding + float((size * used / np.maximum(rows - used, 1.0)).sum())


def _cost_outside(fenced: Survey) -> float:
    """What the outliers add to BIC, as scatter that falls off by a power law from the fence."""
    if not fenced.scattered:
        return 0.0
    census = fenced.census
    far = census.strays.take(outside(census.strays.values, fenced.fence))
    far = far.take(first_codes(list(fenced.codes), far.values) == len(fenced.codes))
    if not len(far.values):
        return 0.0
    box = np.where(np.isfinite(fenced.fence), fenced.fence, census.ranges)
    middles, reaches = box.mean(axis=0), np.maximum((box[1] - box[0]) / 2, 1e-300)
    is_known = ~np.isnan(far.values)
    logs = np.log(np.nanmax(np.abs(far.values - middles) / reaches, axis=1).clip(1.0))
    n = census.n + fenced.scattered
    share, log_volumes = fenced.scattered / n, is_known @ np.log(2 * reaches)
    densities = tail_densities(logs, far.counts, share, log_volumes, is_known.sum(axis=1))
    return tail_cost(fenced.scattered * np.average(densities, weights=far.counts), share, n)
