"""A fit as a plain-text table, with each value rounded to its error."""

import math
import textwrap
from typing import Any

_METHODS = {"likelihood": "maximum likelihood", "moments": "the method of moments"}


def with_error(value: float, error: float | None) -> str:
    """Two digits of the error, and the value to the same place. None is an unbounded error."""
    if error is None:
        return f"{value:.6g} ± inf"
    if error == 0:
        return f"{value:.6g}"
    place = int(f"{error:.1e}".split("e")[1]) - 1
    size = math.floor(math.log10(max(abs(value), error)))
    if size < -4 or place > 4:
        return f"({with_error(value / 10.0**size, error / 10.0**size)})e{size}"
    decimals = max(-place, 0)
    return f"{round(value, -place):z.{decimals}f} ± {round(error, -place):.{decimals}f}"


def render(fit: dict[str, Any]) -> str:
    """Lay out `Fit.to_dict()`."""
    k, model = fit["k"], fit["model"]
    columns = [["", *(str(j + 1) for j in range(k))]]
    for field in ("weights", "means", "sigmas"):
        cells = list(map(with_error, fit[field], fit["stderr"][field]))
        columns.append([field[:-1], *_align_on_sign(cells)])
    columns.append(["PCF", *(_number(pcf, ".3g") for pcf in fit["pcf"])])
    columns.append(["resolved", *("yes" if resolved else "no" for resolved in fit["resolved"])])
    widths = [max(map(len, column)) for column in columns]
    rows = ["   ".join(map(str.ljust, row, widths)).rstrip() for row in zip(*columns, strict=True)]
    count = f"{fit['n']:,}" if isinstance(fit["n"], int) else f"{fit['n']:,.1f}"
    return "\n".join(
        [
            f"{k} component{'s' * (k > 1)} from {count} values, by {_METHODS[fit['method']]} "
            f"({model['sigma']} sigma, {model['weights']} weights)",
            "",
            *rows,
            "",
            f"± is one standard error. Log-likelihood {_number(fit['loglik'], '.2f')}, "
            f"BIC {_number(fit['bic'], '.2f')}.",
            *(textwrap.fill(note, 88, subsequent_indent="  ") for note in fit["notes"]),
        ]
    )


def _align_on_sign(cells: list[str]) -> list[str]:
    places = [len(cell.partition(" ±")[0]) for cell in cells]
    return [" " * (max(places) - place) + cell for cell, place in zip(cells, places, strict=True)]


def _number(value: float | None, form: str) -> str:
    return "out of range" if value is None else format(value, form)
