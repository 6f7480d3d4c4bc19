"""Decide from a text file's first lines which cells are the data."""

import csv
import re
from collections import Counter
from dataclasses import dataclass

from pcfmix.base.errors import InputError
from pcfmix.files.table import numbered, same_name

MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none")
SPACES = " "  # as a separator: any run of blanks

_SEPARATORS = ("\t", ";", "|", ",", SPACES)  # a comma or space may also occur within a cell
_NUMBER = re.compile(r"[-+−]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|inf|infinity)", re.IGNORECASE)
_GROUPED = re.compile(r"[-+−]?[1-9]\d{0,2},\d{3}")
# Text that is more likely a spoilt value than a name: "<0.1", "about 3.6", "#DIV/0!", "?", "n.d."
_SPOILT_VALUE = re.compile(r"^\W{0,2}\d|\d[.,]\d|^#\S+[!?]$|^\W+$|^n[./]?d\.?$", re.IGNORECASE)


@dataclass(frozen=True)
class Layout:
    separator: str
    decimal: str
    skip: int  # lines before the data
    names: list[str]
    numeric: list[int]
    remark: str


@dataclass(frozen=True)
class _Row:
    cells: list[str]
    first_line: int
    end_line: int


def find_layout(lines: list[str], wanted: str | None, decimal: str | None) -> Layout:
    """`wanted` is the column that the user asked for, which helps to spot the header."""
    separator, rows = _choose_separator(lines, decimal)
    width = _usual_width(rows)
    if not width:
        raise InputError("no column of numbers was found in the file's first lines")
    records = [
        row.cells for row in rows if len(row.cells) == width and any(map(_is_number, row.cells))
    ]
    numeric = [
        position
        for position, cells in enumerate(zip(*records, strict=True))
        if sum(map(_is_number, cells)) > sum(map(_is_text, cells))
    ]
    start = next((i for i, row in enumerate(rows) if _is_data(row.cells, numeric, width)), 0)
    header = _find_header(rows[:start], numeric, wanted)
    names = numbered(width)
    if header is not None:
        cells = [header.cells[0].lstrip("# "), *header.cells[1:]]
        names = [cell or number for cell, number in zip(cells + [""] * width, names, strict=False)]
    passed = rows.index(header) if header else start
    remarks = ["no header"] * (header is None)
    remarks += [f"{passed} title line{'s' * (passed > 1)} skipped"] * (passed > 0)
    decimal = decimal or _choose_decimal(rows[start:], numeric, separator)
    remarks += ["decimal commas"] * (decimal == ",")
    skip = header.end_line if header else rows[start].first_line
    return Layout(separator, decimal, skip, names, numeric, ", ".join(remarks))


def _split(lines: list[str], separator: str) -> list[_Row]:
    """The rows that are not blank."""
    if separator == SPACES:
        lines = [" ".join(line.lstrip("#").split()) for line in lines]
    reader = csv.reader(lines, delimiter=separator)
    rows, first_line = [], 0
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                rows.append(_Row([cell.strip() for cell in cells], first_line, reader.line_num))
            first_line = reader.line_num
    except csv.Error as error:
        raise InputError(f"line {reader.line_num} cannot be read: {error}") from None
    return rows


def _choose_separator(lines: list[str], decimal: str | None) -> tuple[str, list[_Row]]:
    """The first separator that cuts most rows into several cells with a number among them."""
    single = _split(lines, "\t")
    numbers = [len(row.cells) == 1 and _is_number(row.cells[0]) for row in single]
    for separator in _SEPARATORS:
        if separator == decimal:
            continue
        rows = _split(lines, separator)
        cut = [len(row.cells) > 1 and any(map(_is_number, row.cells)) for row in rows]
        if 2 * sum(cut) < sum(any(map(str.isdigit, "".join(row.cells))) for row in rows):
            continue
        # "171,13" under a header of one name is one number.
        if separator == "," and sum(numbers) >= sum(cut) and any(numbers) and decimal is None:
            above = numbers.index(True) - 1
            if above >= 0 and "," not in single[above].cells[0]:
                break
        if any(cut):
            return separator, rows
    return "\t", single


def _usual_width(rows: list[_Row]) -> int:
    widths = Counter(len(row.cells) for row in rows if any(map(_is_number, row.cells)))
    return max(widths, key=lambda width: (widths[width], width), default=0)


def _is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def _is_text(cell: str) -> bool:
    return cell.casefold() not in MISSING and not _is_number(cell)


def _is_data(cells: list[str], numeric: list[int], width: int) -> bool:
    own = [cells[position] for position in numeric] if len(cells) >= width else []
    return any(map(_is_number, own)) and not (any(map(_is_text, own)) or cells[0].startswith("#"))


def _find_header(rows: list[_Row], numeric: list[int], wanted: str | None) -> _Row | None:
    """The row above the data that names every numeric column (an index may go unnamed)."""

    def names_all(row: _Row) -> bool:
        return len(row.cells) > max(numeric, default=0) and all(
            row.cells[position] or position == 0 for position in numeric
        )

    def rank(row: _Row) -> tuple[bool, int, int]:
        words = [
            cell
            for position, cell in enumerate(row.cells)
            if position in numeric and _is_text(cell) and not _SPOILT_VALUE.search(cell)
        ]
        is_wanted = wanted is not None and any(same_name(cell, wanted) for cell in row.cells)
        return is_wanted, len(words), row.end_line if words else -row.end_line

    named = [row for row in rows if names_all(row) and any(map(_is_text, row.cells))]
    return max(named, key=rank, default=None)


def _choose_decimal(rows: list[_Row], numeric: list[int], separator: str) -> str:
    cells = [
        row.cells[position] for row in rows for position in numeric if position < len(row.cells)
    ]
    with_comma = [cell for cell in cells if "," in cell and _is_number(cell)]
    if not with_comma:
        return "."
    if separator != ";" and all(map(_GROUPED.fullmatch, with_comma)):
        raise InputError(
            f"{with_comma[0]!r} may have a decimal comma or a thousands separator; "
            "pass --decimal , or save the file without thousands separators"
        )
    return ","
