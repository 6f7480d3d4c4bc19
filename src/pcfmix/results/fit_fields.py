"""What is shown of a fit, in one or several dimensions, apart from how it is laid out."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from pcfmix._util.arrays import Floats
from pcfmix.model.model import Model
from pcfmix.results.display import (
    METHODS,
    Cell,
    Heading,
    Table,
    View,
    count_text,
    interval_text,
    p_text,
    share_text,
    with_error,
)
from pcfmix.results.estimates import Common
from pcfmix.results.peaks import Peaks
from pcfmix.results.record import FitRecord

# These limits are chosen by hand.
_MISLEADING = 0.25  # of the usual half-width
_MOST_SHOWN, _IN_SUMMARY = 6, 3  # columns
_Rows = list[list[str | Cell]]


class FitFields(NamedTuple):
    heading: str
    estimates: View  # the table, and its key
    summary: str
    notes: tuple[str, ...]

    def view(self) -> View:
        return [Heading(self.heading), *self.estimates, self.summary, *self.notes]


def fit_fields(
    record: FitRecord,
    fit: dict[str, Any],
    limits: Mapping[str, Floats],
    peaks: Peaks | None,
    parts: list[tuple[str, float]],
    every_interval: bool = False,
) -> FitFields:
    """From `Fit.to_dict()` and the 95% `limits`, which are shown where ± would mislead."""

    def cell(field: str, *at: int) -> Cell:
        value, error = fit[field], fit["stderr"][field]
        for index in at:
            value, error = value[index], error[index]
        low, high = limits[field][at].tolist()
        if value is None:  # the sigma of a shape that has no variance
            return Cell("inf")
        is_shown = low < high if every_interval else _misleads(value, error, low, high)
        return Cell(with_error(value, error), interval_text(value, low, high) if is_shown else "")

    model = record.model
    estimates, rows = (_of_columns if model.shape else _of_one_column)(record, fit, cell)
    if peaks and 1 < peaks.count < fit["k"]:
        estimates.insert(0, peaks.table())
    if record.common:
        estimates += [*map(common_text, record.common.values()), ""]
    estimates.append(_key(rows, model, every_interval))
    if parts:
        parts = [
            (f"component {j}", s) for j, s in enumerate(fit["shares"]["components"], 1)
        ] + parts
        estimates.append(Table(["", "share of all rows"], [[t, share_text(s)] for t, s in parts]))
    return FitFields(
        _heading(record, fit["modes"], peaks), estimates, _summary(fit), tuple(fit["notes"])
    )


def _of_one_column(
    record: FitRecord, fit: dict[str, Any], cell: Callable[..., Cell]
) -> tuple[list[str | Table], _Rows]:
    model = record.model
    apart = [name for name in model.standard.derived if name != "medians"]  # to keep lines short
    shown = [name for name in model.names[1:] if name not in apart]
    rows: _Rows = [
        [
            str(j + 1),
            cell("weights", j),
            *(cell(field, j) for field in shown),
            _number(pcf, ".3g"),
            fit["verdicts"][j],
        ]
        for j, pcf in enumerate(fit["pcf"])
    ]
    header = ["", "weight", *(field.removesuffix("s") for field in shown), "PCF", "resolved"]
    if not apart:
        return [Table(header, rows)], rows
    own: _Rows = [[str(j + 1), *(cell(field, j) for field in apart)] for j in range(fit["k"])]
    of_log = " of the log" * model.standard.log
    return [Table(header, rows), Table(["", f"scale{of_log}", *apart[1:]], own)], rows + own


def _of_columns(
    record: FitRecord, fit: dict[str, Any], cell: Callable[..., Cell]
) -> tuple[list[str | Table], _Rows]:
    """A line for each column of each component, or with many columns, one for each component."""
    model, mixture = record.model, record.mixture
    names = record.names or [str(a + 1) for a in range(model.d)]
    place = "medians" if model.standard.log else "means"
    shown = place, "sigmas" if np.isfinite(mixture.sigmas).all() else "scales"
    rows: _Rows = []
    if model.d > _MOST_SHOWN:
        telling = mixture.elliptical.telling_columns(_IN_SUMMARY)
        titles = [
            f"{place[:-1]} of {names[a] if record.names else f'column {a + 1}'}" for a in telling
        ]
        header = ["", "weight", *titles, "resolved"]
        for j, verdict in enumerate(fit["verdicts"]):
            rows.append(
                [str(j + 1), cell("weights", j), *(cell(place, j, a) for a in telling), verdict]
            )
    else:
        header = ["", "weight", "column", *(field[:-1] for field in shown), "PCF", "resolved"]
        for j, pcf in enumerate(fit["variance_aware_pcf"]):
            before: list[str | Cell] = [str(j + 1), cell("weights", j)]
            after = [_number(pcf, ".3g"), fit["verdicts"][j]]
            for a, name in enumerate(names):
                rows.append([*before, name, *(cell(field, j, a) for field in shown), *after])
                before, after = ["", ""], ["", ""]
    own = [f"df {with_error(fit['df'][0], fit['stderr']['df'][0])}", ""] if "df" in fit else []
    return [Table(header, rows), *own], rows


def common_text(common: Common) -> str:
    each = map(
        with_error, np.ravel(common.value).tolist(), np.ravel(common.stderr).tolist(), strict=True
    )
    return f"{common.label} {' to '.join(each)}"


def _heading(fit: FitRecord, modes: int, peaks: Peaks | None) -> str:
    words, d = fit.model.words, fit.model.d
    data = f"{count_text(fit.n, 'row')} of {d} columns"
    if d == 1:
        data = count_text(fit.n, "value" if fit.model.shape else fit.data.noun)
    parts = [
        f"{words[part]} {part}" for part in ("shape", "sigma", "tails", "weights") if part in words
    ]
    if (means := words["means"]) != "free":
        parts.append("means on a ladder" if means == "ladder" else f"{means} means")
    found = count_text(fit.mixture.k, f"{words.get('family', '')} component".strip())
    found = (
        f"{count_text(peaks.count, 'peak')}, {found}"
        if peaks
        else f"{found} ({count_text(modes, 'mode')})"
    )
    return f"{found} from {data}, by {METHODS[fit.method]}: {', '.join(parts)}"


def _key(rows: list[list[str | Cell]], model: Model, every_interval: bool) -> str:
    key = "± is one standard error"
    if every_interval:
        key += ", and the 95% interval is below it"
    elif any(isinstance(cell, Cell) and cell.interval for row in rows for cell in row):
        key += "; where that would mislead, the 95% interval is below it"
    if model.d > _MOST_SHOWN:
        key += f". These {_IN_SUMMARY} of the {model.d} columns part the components most"
    elif model.shape:
        key += ". The PCF is the variance-aware one"
    return f"{key}."


def _summary(fit: dict[str, Any]) -> str:
    summary = f"Log-likelihood {_number(fit['loglik'], '.2f')}, BIC {_number(fit['bic'], '.2f')}"
    if fit["goodness_of_fit"] is not None:
        summary += f", goodness of fit {p_text(fit['goodness_of_fit'])}"
    return f"{summary}."


def _misleads(value: float, error: float | None, low: float, high: float) -> bool:
    """Whether value ± 1.96 errors is far from the interval."""
    usual = math.nan if error is None else 1.96 * error
    return not all(abs(side - usual) <= _MISLEADING * usual for side in (value - low, high - value))


def _number(value: float | None, form: str) -> str:
    return "out of range" if value is None else format(value, form)
