"""What is shown of a fit, in one or several dimensions, apart from how it is laid out."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from pcfmix._util.arrays import Floats
from pcfmix.results.display import (
    METHODS,
    Cell,
    Heading,
    Table,
    View,
    count_text,
    interval_text,
    p_text,
    with_error,
)

_MISLEADING = 0.25  # of the usual half-width
_MOST_SHOWN = 12  # columns


class FitFields(NamedTuple):
    heading: str
    estimates: View  # the table, and its key
    summary: str
    notes: tuple[str, ...]

    def view(self) -> View:
        return [Heading(self.heading), *self.estimates, self.summary, *self.notes]


def fit_fields(
    fit: dict[str, Any], limits: Mapping[str, Floats], every_interval: bool = False
) -> FitFields:
    """From `Fit.to_dict()` and the 95% `limits`, which are shown where ± would mislead."""

    def cell(field: str, *at: int) -> Cell:
        value, error = fit[field], fit["stderr"][field]
        for index in at:
            value, error = value[index], error[index]
        low, high = limits[field][at].tolist()
        is_shown = low < high if every_interval else _misleads(value, error, low, high)
        return Cell(with_error(value, error), interval_text(value, low, high) if is_shown else "")

    d = fit.get("d", 0)  # a table may have a single column, which is not the same as plain values
    names = (fit.get("columns") or [str(a + 1) for a in range(d)])[:_MOST_SHOWN]
    rows: list[list[str | Cell]] = []
    for j, pcf in enumerate(fit["variance_aware_pcf" if d else "pcf"]):
        before: list[str | Cell] = [str(j + 1), cell("weights", j)]
        after = [_number(pcf, ".3g"), "yes" if fit["resolved"][j] else "no"]
        if not d:
            rows.append([*before, cell("means", j), cell("sigmas", j), *after])
            continue
        for a, name in enumerate(names):
            rows.append([*before, name, cell("means", j, a), cell("sigmas", j, a), *after])
            before, after = ["", ""], ["", ""]

    header = ["", "weight", *["column"] * (d > 0), "mean", "sigma", "PCF", "resolved"]
    estimates: list[str | Table] = [Table(header, rows)]
    if fit.get("spacing") is not None:
        estimates += [f"Spacing {with_error(fit['spacing'], fit['stderr']['spacing'])}", ""]
    estimates.append(_key(rows, d, every_interval))
    return FitFields(_heading(fit, d), estimates, _summary(fit), tuple(fit["notes"]))


def _heading(fit: dict[str, Any], d: int) -> str:
    model = fit["model"]
    data = count_text(fit["n"], "value") if d <= 1 else f"{count_text(fit['n'], 'row')} of {d}"
    parts = [f"{model[part]} {part}" for part in ("shape", "sigma", "weights") if part in model]
    if (means := model.get("means", "free")) != "free":
        parts.append("means on a ladder" if means == "ladder" else f"{means} means")
    return (
        f"{count_text(fit['k'], 'component')} ({count_text(fit['modes'], 'mode')}) from "
        f"{data}{' columns' * (d > 1)}, by {METHODS[fit['method']]}: {', '.join(parts)}"
    )


def _key(rows: list[list[str | Cell]], d: int, every_interval: bool) -> str:
    key = "± is one standard error"
    if every_interval:
        key += ", and the 95% interval is below it"
    elif any(isinstance(cell, Cell) and cell.interval for row in rows for cell in row):
        key += "; where that would mislead, the 95% interval is below it"
    key += ". The PCF is the variance-aware one" * (d > 0)
    return key + f". Only the first {_MOST_SHOWN} columns are shown" * (d > _MOST_SHOWN) + "."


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
