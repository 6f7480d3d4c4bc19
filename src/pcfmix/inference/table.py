"""Plain-text tables, with each value rounded to its error."""

import math
import textwrap
from collections.abc import Iterable
from typing import Any

from pcfmix.base.arrays import Floats

METHODS = {"likelihood": "maximum likelihood", "moments": "the method of moments"}
_MISLEADING = 0.25  # of the usual half-width


def with_error(value: float, error: float | None) -> str:
    """Two digits of the error, and the value to the same place. None is an unbounded error."""
    if error == 0:
        return f"{value:.6g}"
    if error is None or error == math.inf:
        return f"{value:.4g} ± inf"
    return _to_the_place_of(error, "{} ± {}", value, error)


def lay_out(columns: list[list[str]]) -> list[str]:
    """Lines of left-aligned columns."""
    widths = [max(map(len, column)) for column in columns]
    return ["   ".join(map(str.ljust, row, widths)).rstrip() for row in zip(*columns, strict=True)]


def paragraphs(notes: Iterable[str]) -> list[str]:
    return [textwrap.fill(note, 88, subsequent_indent="  ") for note in notes]


def p_text(p_value: float) -> str:
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.2g}"


def render(fit: dict[str, Any], limits: dict[str, Floats]) -> str:
    """Lay out `Fit.to_dict()`, with the 95% `limits` under each value that ± would misdescribe."""
    k, model = fit["k"], fit["model"]
    columns = [["", *_spaced(map(str, range(1, k + 1)))]]
    for field in ("weights", "means", "sigmas"):
        columns.append([field[:-1]])
        for value, error, (low, high) in zip(
            fit[field], fit["stderr"][field], limits[field], strict=True
        ):
            columns[-1] += [with_error(value, error), _interval(value, error, low, high)]
    columns.append(["PCF", *_spaced(_number(pcf, ".3g") for pcf in fit["pcf"])])
    columns.append(
        ["resolved", *_spaced("yes" if resolved else "no" for resolved in fit["resolved"])]
    )
    rows = list(filter(None, lay_out(columns)))

    count = f"{fit['n']:,}" if isinstance(fit["n"], int) else f"{fit['n']:,.1f}"
    key = "± is one standard error"
    key += "; where that would mislead, the 95% interval is below it." if len(rows) > k + 1 else "."
    summary = f"Log-likelihood {_number(fit['loglik'], '.2f')}, BIC {_number(fit['bic'], '.2f')}"
    if fit["goodness_of_fit"] is not None:
        summary += f", goodness of fit {p_text(fit['goodness_of_fit'])}"
    heading = (
        f"{_counted(k, 'component')} ({_counted(fit['modes'], 'mode')}) from {count} values, "
        f"by {METHODS[fit['method']]}: {model['sigma']} sigma, {model['weights']} weights"
    ) + {"free": "", "ladder": ", means on a ladder"}.get(
        model["means"], f", {model['means']} means"
    )
    if fit["spacing"] is not None:
        rows += ["", f"Spacing {with_error(fit['spacing'], fit['stderr']['spacing'])}"]
    return "\n".join([heading, "", *rows, "", key, f"{summary}.", *paragraphs(fit["notes"])])


def _interval(value: float, error: float | None, low: float, high: float) -> str:
    """The interval, or nothing if value ± 1.96 errors is near enough to it."""
    sides = (value - low, high - value)
    if error is not None and all(
        abs(side - 1.96 * error) <= _MISLEADING * 1.96 * error for side in sides
    ):
        return ""
    finite = [side for side in sides if 0 < side < math.inf] or [abs(value) or 1.0]
    nearest = min(side for side in finite if side > 1e-3 * max(finite))
    return _to_the_place_of(nearest, "[{}, {}]", low, high)


def _to_the_place_of(error: float, pattern: str, *numbers: float) -> str:
    """Fill `pattern` with numbers rounded to the second digit of `error`."""
    place = int(f"{error:.1e}".split("e")[1]) - 1
    size = math.floor(math.log10(max([error, *(abs(x) for x in numbers if math.isfinite(x))])))
    if size < -4 or place > 4:
        unit = 10.0**size
        return f"({_to_the_place_of(error / unit, pattern, *(x / unit for x in numbers))})e{size}"
    return pattern.format(*(f"{round(x, -place):z.{max(-place, 0)}f}" for x in numbers))


def _spaced(cells: Iterable[str]) -> list[str]:
    """Each cell, then a blank for the row of intervals."""
    return [text for cell in cells for text in (cell, "")]


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def _number(value: float | None, form: str) -> str:
    return "out of range" if value is None else format(value, form)
