"""Layout. A result says what to show, as a `View`, and this sets it as text or as HTML."""

import textwrap
from collections.abc import Sequence
from html import escape
from typing import NamedTuple

_LINE = 88  # characters


class Cell(NamedTuple):
    text: str
    interval: str = ""  # shown under the text


class Heading(str):
    """A paragraph that is kept on one line of text."""


class Table(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[str | Cell]]


View = Sequence[str | Table]  # paragraphs and tables; "" is a gap


class Displayed:
    """Gives a result its printed form and its notebook form, from one `view`."""

    def view(self) -> View:
        raise NotImplementedError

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
            lines += [*[""] * bool(lines and lines[-1]), *_text_table(block), ""]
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
    return ["   ".join(map(str.ljust, line, widths)).rstrip() for line in lines]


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
