"""Layout: a result says what to show, as a `View`, and this sets it as text or as HTML."""

import math
import textwrap
from abc import ABC, abstractmethod
from collections.abc import Sequence
from html import escape
from typing import Any, NamedTuple

_LINE = 88  # characters
METHODS = {
    "likelihood": "maximum likelihood",
    "moments": "the method of moments",
    "least squares": "least squares",
}


class Cell(NamedTuple):
    text: str
    interval: str = ""  # shown under the text


class Heading(str):
    """A paragraph that is kept on one line of text."""


class Table(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[str | Cell]]


View = Sequence[str | Table]  # paragraphs and tables; "" is a gap


class Displayed(ABC):
    """Gives a result its printed form and its notebook form, from one `view`."""

    @abstractmethod
    def view(self) -> View:
        """The paragraphs and tables to show."""

    @abstractmethod
    def to_dict(self) -> dict[str, Any]:
        """The same as plain data, for JSON."""

    def __repr__(self) -> str:
        return as_text(self.view())

    def _repr_html_(self) -> str:
        return f'<div class="pcfmix">{as_html(self.view())}</div>'


def printable(text: str) -> str:
    """Users' text may hold control codes. They are spelt out, so that nothing obeys them."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def as_text(view: View) -> str:
    lines: list[str] = []
    for block in view:
        if isinstance(block, str):
            text = printable(block)
            is_whole = isinstance(block, Heading)
            lines.append(text if is_whole else textwrap.fill(text, _LINE, subsequent_indent="  "))
        else:
            if lines and lines[-1]:
                lines.append("")
            lines += [*_text_table(block), ""]
    return "\n".join(lines).rstrip()


def as_html(view: View) -> str:
    """Styles are inline, since notebooks drop style sheets."""
    return "\n".join(
        f"<p>{html_text(block)}</p>" if isinstance(block, str) else _html_table(block)
        for block in view
        if block
    )


def html_text(text: str) -> str:
    # A notebook would take text between dollar signs for mathematics, if it were one node.
    return escape(printable(text)).replace("$", "<span>$</span>").replace("± ", "±&nbsp;")


def _cells(row: Sequence[str | Cell]) -> list[Cell]:
    return [Cell(cell) if isinstance(cell, str) else cell for cell in row]


def _text_table(table: Table) -> list[str]:
    lines = [
        list(map(printable, line))
        for row in (table.header, *table.rows)
        for line in zip(*_cells(row), strict=True)
        if any(line)
    ]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return ["   ".join(map(str.ljust, line, widths, strict=True)).rstrip() for line in lines]


def _html_table(table: Table) -> str:
    def line(row: Sequence[str | Cell], tag: str) -> str:
        cells = (
            f'<{tag} style="text-align:left;vertical-align:top;white-space:nowrap">'
            + html_text(text)
            + (f"<br><small>{html_text(interval)}</small>" if interval else "")
            + f"</{tag}>"
            for text, interval in _cells(row)
        )
        return f"<tr>{''.join(cells)}</tr>"

    body = "\n".join(line(row, "td") for row in table.rows)
    return (
        f'<div style="overflow-x:auto"><table>\n<thead>{line(table.header, "th")}</thead>\n'
        f"<tbody>\n{body}\n</tbody></table></div>"
    )


def with_error(value: float, error: float | None) -> str:
    """Two digits of the error, and the value to the same place. None is an unbounded error."""
    if error == 0 or value == math.inf:
        return f"{value:.6g}"
    if error is None or error == math.inf:
        return f"{value:.4g} ± inf"
    return _to_the_place_of(error, "{} ± {}", value, error)


def p_text(p_value: float) -> str:
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.2g}"


def interval_text(value: float, low: float, high: float) -> str:
    """The limits, to two digits of the distance to the nearer one."""
    finite = [side for side in (value - low, high - value) if 0 < side < math.inf]
    finite = finite or [abs(value) or 1.0]
    nearest = min(side for side in finite if side > 1e-3 * max(finite))
    return _to_the_place_of(nearest, "[{}, {}]", low, high)


def component_mark(j: int, is_resolved: bool) -> str:
    """A component's number in a picture."""
    return f"{j + 1}{'' if is_resolved else '?'}"


def share_text(share: float) -> str:
    return f"{100 * round(share, 9):.3g}%"


def count_text(count: float, noun: str) -> str:
    """Such as "1,500 values"."""
    number = f"{count:,.0f}" if count == round(count) else f"{count:,.1f}"
    return f"{number} {noun}{'' if count == 1 else 's'}"


def _to_the_place_of(error: float, pattern: str, *numbers: float) -> str:
    """Fill `pattern` with numbers rounded to the second digit of `error`."""
    place = int(f"{error:.1e}".split("e")[1]) - 1
    size = math.floor(math.log10(max([error, *(abs(x) for x in numbers if math.isfinite(x))])))
    if size < -4 or place > 4:
        size = max(size, -323)  # a lower power would be 0
        unit = 10.0**size
        return f"({_to_the_place_of(error / unit, pattern, *(x / unit for x in numbers))})e{size}"
    return pattern.format(*(f"{round(x, -place):z.{max(-place, 0)}f}" for x in numbers))
