"""Where `fit` and `select` hand over data with several columns."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from pcfmix._util.errors import InputError
from pcfmix.data.rows import Rows, as_rows
from pcfmix.data.screening.artefacts import FAR
from pcfmix.data.screening.fences import first_codes
from pcfmix.data.screening.survey import Survey, outside, take_survey
from pcfmix.engines import distributed_rows, is_distributed
from pcfmix.inference.contest import Candidates
from pcfmix.inference.treatments import TAILS, tail_cost, tail_densities
from pcfmix.model.model import FREE, KNOWN, MOST_COMPONENTS, Model
from pcfmix.model.old_family import FULL, Family, as_family, check_size
from pcfmix.multivariate.by_likelihood import fit_by_likelihood
from pcfmix.multivariate.checks import check_enough_rows
from pcfmix.multivariate.solver.climb import rounding_gains
from pcfmix.multivariate.solver.layout import HEAD, WEIGHT
from pcfmix.multivariate.solver.scout import Scout
from pcfmix.results.fit import Fit
from pcfmix.univariate.solver.spikes import FEWEST_VALUES

Extra = TypeVar("Extra")
_FEWEST_IN_POPULATION = 5
_MOST_ROUNDS = 4 * MOST_COMPONENTS  # each settles a candidate
_NEAR = 10.0  # in BIC, besides a share of a component's price: what a closer look may gain


@dataclass(frozen=True)
class Table:
    """The `Fitter` of surveyed rows, for any model of one shape."""

    survey: Survey
    shape: str | None
    has_flat: bool

    @property
    def n(self) -> float:
        return self.survey.census.n

    @property
    def value_count(self) -> float:
        return self.n * self.survey.rows.d

    @property
    def repeats(self) -> float:
        return 1.0

    def parameter_count(self, model: Model, k: int) -> int:
        return self._family(model).parameter_count(k)

    def check(self, model: Model, k: int) -> None:
        check_enough_rows(self.survey, self._family(model), k)

    def fit(self, model: Model, k: int, bar: float = -math.inf) -> tuple[Fit, list[str]]:
        return fit_by_likelihood(self.survey, model, self._family(model), k, bar, self.has_flat)

    def is_ruled_out(self, fit: Fit, best: Fit) -> bool:
        """Whether the fit wins only by sitting on the recording grid, or by having few rows."""
        return 0 < best.bic - fit.bic < 2 * (_overfit_correction(fit) - _overfit_correction(best))

    def is_suspect(self, fit: Fit) -> bool:
        return bool(fit.n * fit.weights.min() < FEWEST_VALUES)

    def _family(self, model: Model) -> Family:
        return as_family(self.survey.rows.d, model, self.shape)


@dataclass(frozen=True)
class Race(Table):
    """A table whose fits are quick ones, until `look_closer` settles them."""

    scout: Scout
    _fits: dict[tuple[Model, int], tuple[Fit, list[str]]] = field(default_factory=dict)
    _settled: set[tuple[Model, int]] = field(default_factory=set)

    def fit(self, model: Model, k: int, bar: float = -math.inf) -> tuple[Fit, list[str]]:
        if (model, k) not in self._fits:
            find = self.scout.thoroughly if (model, k) in self._settled else self.scout.quickly
            self._fits[model, k] = fit_by_likelihood(
                self.survey, model, self._family(model), k, bar, self.has_flat, find
            )
        return self._fits[model, k]

    def look_closer(self, best: Fit, compared: list[Fit]) -> bool:
        """Mark the next fit that may win, by BIC or by ICL. False if there is none left."""
        price = self.parameter_count(best.model, 2) - self.parameter_count(best.model, 1)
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


def open_rows(data: Any, sample_weight: Any, model: Model) -> Rows:
    rows = (distributed_rows if is_distributed(data) else as_rows)(data, sample_weight)
    as_family(rows.d, model, None)
    return rows


def best_table(
    rows: Rows, shape: Any, background: str | None, sweep: Callable[[Table], tuple[Fit, Candidates]]
) -> tuple[Fit, Candidates]:
    """Choose k. `sweep` returns the best fit by BIC, and all that it compared.

    It runs on quick fits first, and again whenever one that may win has had the whole search.
    """

    def solve(table: Table) -> tuple[Fit, Candidates]:
        race = Race(table.survey, table.shape, table.has_flat, Scout(table.survey))
        best, compared = sweep(race)
        for _ in range(_MOST_ROUNDS):
            if not race.look_closer(best, compared.admitted):
                break
            best, compared = sweep(race)
        return best, compared

    return _best_fence(rows, shape, background, solve)


def _best_fence(
    rows: Rows,
    shape: Any,
    background: str | None,
    solve: Callable[[Table], tuple[Fit, Extra]],
    needed: int = 0,
) -> tuple[Fit, Extra]:
    """Run `solve` with far outliers set aside. If they are many, BIC may prefer another fence.

    A closer one suits heavy tails, and none at all suits a wide component.
    """
    first = take_survey(rows, FAR if background else None, None, needed)
    results: list[tuple[bool, float, int, tuple[Fit, Extra]]] = []
    failures = []
    for reach in (FAR, None, TAILS):
        try:
            survey = first if reach == FAR else take_survey(rows, reach, list(first.codes), needed)
            if reach != TAILS or survey.scattered > 2 * first.scattered:
                result = solve(table := Table(survey, shape, background == "flat"))
                score = result[0].bic + _cost_outside(survey)
                results.append((table.is_suspect(result[0]), score, len(results), result))
        except InputError as error:  # too little may be left, or one value may dwarf the rest
            failures.append(error)
        if (results or not first.census.outside) and (first.scattered < _FEWEST_IN_POPULATION):
            break
    if not results:
        raise failures[0]
    return min(results)[-1]


def fit_table(
    rows: Rows, model: Model, shape: Any, background: str | None, k: int
) -> tuple[Fit, list[str]]:
    def solve(table: Table) -> tuple[Fit, list[str]]:
        table.check(model, k)
        return table.fit(model, k)

    check_size(rows.d, k)
    needed = k * as_family(rows.d, model, shape).fewest_rows
    return _best_fence(rows, shape, background, solve, needed)


def _overfit_correction(fit: Any) -> float:
    """The log-likelihood that BIC does not charge for: from rounding, and from having few rows.

    The second part is AICc's correction, for each covariance and the rows that it rests on.
    """
    theta, setting = fit.assessment.solution.theta, fit.assessment.setting
    family, counts = setting.family, fit.n * theta[:, HEAD, WEIGHT]
    by_rounding = float(counts @ rounding_gains(setting, theta))
    if family.sigma_kind == KNOWN:
        return by_rounding
    rows, means = (counts, 1) if family.sigma_kind == FREE else (np.array([fit.n]), len(theta))
    used = means + 1 + (family.d if family.shape == FULL else 1)
    size = family.parameter_count(means)
    return by_rounding + float((size * used / np.maximum(rows - used, 1.0)).sum())


def _cost_outside(fenced: Survey) -> float:
    """What the outliers add to BIC, as scatter that falls off by a power law from the fence."""
    census = fenced.census
    far = census.strays.take(outside(census.strays.values, fenced.fence))
    far = far.take(first_codes(list(fenced.codes), far.values) == len(fenced.codes))
    if not (len(far.values) and fenced.scattered):
        return 0.0
    box = np.where(np.isfinite(fenced.fence), fenced.fence, census.ranges)
    middles, reaches = box.mean(axis=0), np.maximum((box[1] - box[0]) / 2, 1e-300)
    is_known = ~np.isnan(far.values)
    logs = np.log(np.nanmax(np.abs(far.values - middles) / reaches, axis=1).clip(1.0))
    n = census.n + fenced.scattered
    share, log_volumes = fenced.scattered / n, is_known @ np.log(2 * reaches)
    densities = tail_densities(logs, far.counts, share, log_volumes, is_known.sum(axis=1))
    return tail_cost(fenced.scattered * np.average(densities, weights=far.counts), share, n)
