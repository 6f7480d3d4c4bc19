"""Read groups of rows for a joint fit. Outliers are judged on all the groups pooled."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pcfmix._util.arrays import Floats, as_count
from pcfmix._util.errors import InputError
from pcfmix.data.conditions import Conditions
from pcfmix.data.gate import check_magnitude
from pcfmix.data.rows import ArrayRows, Block, array_rows
from pcfmix.data.screening.survey import outside
from pcfmix.data.screening.table import Screening
from pcfmix.joint.result import Group
from pcfmix.joint.solver.columns import ColumnsSurface
from pcfmix.model.model import Model
from pcfmix.multivariate.checks import accounts, check_enough_rows, survey_remarks
from pcfmix.multivariate.solver.maximise import new_setting
from pcfmix.notes import Note
from pcfmix.univariate.treatments import piles_in

_MOST_UNKNOWNS = 600  # chosen by hand, since each step solves for all of them


def read_rows(data: Any, extras: Mapping[str, Any]) -> ArrayRows:
    if not np.size(data):
        raise InputError("the data are empty: no rows")
    rows = array_rows(data, extras.get("sample_weight"))
    block = rows.read(slice(None))
    sizes = np.abs(block.values[block.counts > 0])
    if np.isnan(sizes).all():
        raise InputError("the data are empty: only missing values and zero weights")
    check_magnitude(float(np.nanmax(sizes)))
    return rows


class RowGroups:
    """`groups` has one for each table, which is empty if all of it was set aside."""

    base_error = 0.0

    def __init__(
        self, tables: Sequence[ArrayRows], names: tuple[str, ...] | None, conditions: Conditions
    ):
        blocks = [table.read(slice(None)) for table in tables]
        if any(table.limits is not None for table in tables):
            raise InputError(
                "a joint fit of several columns cannot take non-detects such as '<0.5'"
            )
        values = np.concatenate([block.values for block in blocks])
        has_counts = any(block.weights.size for block in blocks)
        counts = np.concatenate([block.counts for block in blocks]) if has_counts else None
        self._survey = Screening(array_rows(values, counts, names), conditions, piles_in).survey()
        self.groups = [self._used(block) for block in blocks]
        self._blocks = [data for data, n, _ in self.groups if n and isinstance(data, Block)]
        self.remarks, self.names = (
            survey_remarks(self._survey, accounts(self._survey)),
            self._survey.rows.names,
        )

    def check(self, model: Model, k: int) -> None:
        check_enough_rows(self._survey, model, k)
        if (count := k * (model.d + model.covariance_size)) > _MOST_UNKNOWNS:
            raise InputError(
                f"in a joint fit the means and covariances can have {_MOST_UNKNOWNS} entries, and "
                f"these have {count:,}; use fewer columns, or shape='diag'"
            )

    def surface(self, model: Model, k: int) -> ColumnsSurface:
        return ColumnsSurface(self._blocks, self._survey, new_setting(self._survey, model))

    def log_volumes(self, model: Model) -> Floats:
        """How much higher each group's log-likelihood is in working units than in the data's."""
        seen = np.array([block.counts @ ~np.isnan(block.values) for block in self._blocks])
        return seen @ np.log(new_setting(self._survey, model).units)

    def sharpen(self) -> bool:
        return False

    def cautions(self, counts: Floats, estimates: Floats) -> list[Note]:
        return []

    def _used(self, block: Block) -> Group:
        block = self._survey.recording.apply(block)
        masks = {
            "missing": np.isnan(block.values).all(axis=1),
            "outliers": outside(block.values, self._survey.fence),
        }
        repeats = self._survey.repeats
        counts = {why: as_count(repeats * block.counts[mask].sum()) for why, mask in masks.items()}
        used = block.take(~(masks["missing"] | masks["outliers"]) & (block.counts > 0))
        n = as_count(used.counts.sum())
        fields = {
            "n": as_count(n * repeats + counts["outliers"]),
            "n_aside": counts["outliers"],
            "repeats": repeats,
        }
        return Group(
            used, n, fields | {"counts_set_aside": tuple(p for p in counts.items() if p[1])}
        )
