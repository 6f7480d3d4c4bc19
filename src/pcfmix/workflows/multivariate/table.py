"""Where `fit` and `select` hand over data with several columns."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from pcfmix.base.errors import InputError
from pcfmix.data.artefacts import FAR
from pcfmix.data.census import outside
from pcfmix.data.family import Family, as_family
from pcfmix.data.model import Model
from pcfmix.data.rows import Rows, as_rows
from pcfmix.data.survey import Survey, take_survey
from pcfmix.engines import distributed_rows, is_distributed
from pcfmix.estimators.likelihood.spikes import FEWEST_VALUES
from pcfmix.estimators.multivariate.climb import grid_inflation
from pcfmix.estimators.multivariate.layout import HEAD, WEIGHT
from pcfmix.inference.result import Fit
from pcfmix.workflows.multivariate.by_likelihood import fit_by_likelihood
from pcfmix.workflows.multivariate.checks import check_enough_rows

Extra = TypeVar("Extra")
_FEWEST_IN_POPULATION = 5
_STEEPEST = 2.0
_TAILS = 6.0  # robust sigmas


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

    def parameter_count(self, model: Model, k: int) -> int:
        return self._family(model).parameter_count(k)

    def check(self, model: Model, k: int) -> None:
        check_enough_rows(self.survey, self._family(model), k)

    def fit(self, model: Model, k: int, bar: float = -math.inf) -> tuple[Fit, list[str]]:
        return fit_by_likelihood(self.survey, model, self._family(model), k, bar, self.has_flat)

    def is_ruled_out(self, fit: Fit, best: Fit) -> bool:
        """Whether the fit wins only by sitting on the recording grid."""
        return 0 < best.bic - fit.bic < 2 * (_inflation(fit) - _inflation(best))

    def is_suspect(self, fit: Fit) -> bool:
        return bool(fit.n * fit.weights.min() < FEWEST_VALUES)

    def _family(self, model: Model) -> Family:
        return as_family(self.survey.rows.d, model, self.shape)


def open_rows(data: Any, sample_weight: Any, model: Model) -> Rows:
    rows = (distributed_rows if is_distributed(data) else as_rows)(data, sample_weight)
    as_family(rows.d, model, None)
    return rows


def best_table(
    rows: Rows, shape: Any, background: str | None, solve: Callable[[Table], tuple[Fit, Extra]]
) -> tuple[Fit, Extra]:
    """Run `solve` with far outliers set aside. If they are many, BIC may prefer another fence.

    A closer one suits heavy tails, and none at all suits a wide component.
    """
    first = take_survey(rows, FAR if background else None)
    results: list[tuple[bool, float, int, tuple[Fit, Extra]]] = []
    failures = []
    for reach in (FAR, None, _TAILS):
        try:
            survey = first if reach == FAR else take_survey(rows, reach)
            if reach != _TAILS or survey.census.outside > 2 * first.census.outside:
                result = solve(table := Table(survey, shape, background == "flat"))
                score = result[0].bic + _cost_outside(survey)
                results.append((table.is_suspect(result[0]), score, len(results), result))
        except InputError as error:  # too little may be left, or one value may dwarf the rest
            failures.append(error)
        if not first.census.outside or (results and first.census.outside < _FEWEST_IN_POPULATION):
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

    return best_table(rows, shape, background, solve)


def _inflation(fit: Any) -> float:
    theta = fit.assessment.summit.theta
    return fit.n * float(theta[:, HEAD, WEIGHT] @ grid_inflation(fit.assessment.setting, theta))


def _cost_outside(fenced: Survey) -> float:
    """What the outliers add to BIC, as scatter that falls off by a power law from the fence."""
    census = fenced.census
    far = census.strays.take(outside(census.strays.values, fenced.fence))
    if not len(far.values):
        return 0.0
    box = np.where(np.isfinite(fenced.fence), fenced.fence, census.ranges)
    middles, reaches = box.mean(axis=0), np.maximum((box[1] - box[0]) / 2, 1e-300)
    is_known = ~np.isnan(far.values)
    logs = np.log(np.nanmax(np.abs(far.values - middles) / reaches, axis=1).clip(1.0))
    power, d = min(1 / np.average(logs + 1e-9, weights=far.counts), _STEEPEST), is_known.sum(axis=1)
    n = census.n + census.outside
    share = census.outside / n
    densities = np.log(share * power / d) - is_known @ np.log(2 * reaches) - (d + power) * logs
    loglik = census.outside * np.average(densities, weights=far.counts)
    return float(math.log(n) - 2 * (loglik + census.n * math.log1p(-share)))
