"""Where `fit` and `select` hand over data with several columns."""

import math
from dataclasses import dataclass
from typing import Any

from pcfmix.base.errors import InputError
from pcfmix.data.family import as_family
from pcfmix.data.model import Model
from pcfmix.data.rows import Rows, as_rows
from pcfmix.data.survey import Survey, survey
from pcfmix.engines import distributed_rows, is_distributed
from pcfmix.inference.result import Fit
from pcfmix.workflows.multivariate.by_likelihood import fit_by_likelihood
from pcfmix.workflows.multivariate.by_moments import fit_by_moments, moment_family
from pcfmix.workflows.multivariate.checks import check_enough_rows


@dataclass(frozen=True)
class Table:
    """Surveyed rows, ready for any model of one shape."""

    survey: Survey
    shape: str | None
    has_flat: bool

    @property
    def n(self) -> float:
        return self.survey.census.n

    def parameter_count(self, model: Model, k: int) -> int:
        return as_family(self.survey.rows.d, model, self.shape).parameter_count(k)

    def check(self, model: Model, k: int) -> None:
        check_enough_rows(self.survey, as_family(self.survey.rows.d, model, self.shape), k)

    def fit(self, model: Model, k: int, bar: float = -math.inf) -> tuple[Fit, list[str]]:
        family = as_family(self.survey.rows.d, model, self.shape)
        return fit_by_likelihood(self.survey, model, family, k, bar, self.has_flat)


def open_table(data: Any, sample_weight: Any, model: Model, shape: Any, background: Any) -> Table:
    if background is not None and not (isinstance(background, str) and background in _BACKGROUNDS):
        raise InputError(
            f"for several columns, background must be 'auto', 'flat' or None, not {background!r}"
        )
    rows = _rows(data, sample_weight)
    as_family(rows.d, model, shape)
    return Table(survey(rows, background is not None), shape, background == "flat")


_BACKGROUNDS = ("auto", "flat")


def fit_table_by_moments(data: Any, sample_weight: Any, model: Model, shape: Any, k: int) -> Fit:
    rows = _rows(data, sample_weight)
    as_family(rows.d, model, shape)
    family, surveyed = moment_family(rows.d, model, shape, k), survey(rows, False)
    check_enough_rows(surveyed, family, k)
    return fit_by_moments(surveyed, model, family, k)


def _rows(data: Any, sample_weight: Any) -> Rows:
    return (distributed_rows if is_distributed(data) else as_rows)(data, sample_weight)
