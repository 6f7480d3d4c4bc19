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
_GROUPED = re.compile(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")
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
    if start + 1 < len(rows) and _is_numeric_header(
        rows[start].cells, rows[start + 1].cells, wanted
    ):
        start += 1
        header: _Row | None = rows[start - 1]
    else:
        filled = (
            max(position for cells in records for position, cell in enumerate(cells) if cell) + 1
        )
        for row in rows[:start]:
            # R quotes its header, and leaves out the name of the column of row names.
            if len(row.cells) == filled - 1 and lines[row.first_line].startswith('"'):
                row.cells.insert(0, "")
        fitting = [
            row for row in rows[:start] if len(row.cells) >= filled and not any(row.cells[width:])
        ]
        header = _find_header(fitting, numeric, wanted)
    names = numbered(width)
    if header is not None:
        cells = [header.cells[0].lstrip("# "), *header.cells[1:]]
        names = [cell or number for cell, number in zip(cells + [""] * width, names, strict=False)]
    passed = rows.index(header) if header else start
    remarks = ["no header"] * (header is None)
    remarks += [f"{passed} title line{'s' * (passed > 1)} skipped"] * (passed > 0)
    chosen = [at for at in numeric if wanted and same_name(names[at], wanted)] or numeric
    decimal = decimal or _choose_decimal(records[-len(rows[start:]) :], chosen, separator)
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


def _is_numeric_header(cells: list[str], following: list[str], wanted: str | None) -> bool:
    """A header of numbers, told by an unnamed index (",0") or by the user naming one ("2020")."""
    is_named = wanted in cells and wanted not in numbered(len(cells)) and _is_number(wanted or "")
    return is_named or (cells[:2] == ["", "0"] and following[0] != "")


def _find_header(rows: list[_Row], numeric: list[int], wanted: str | None) -> _Row | None:
    """The row above the data that names every numeric column (an index may go unnamed)."""

    def names_all(row: _Row) -> bool:
        return all(row.cells[position] or position == 0 for position in numeric)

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


def _choose_decimal(records: list[list[str]], positions: list[int], separator: str) -> str:
    numbers = [cells[at] for cells in records for at in positions if _is_number(cells[at])]
    marked = [cell for cell in numbers if "," in cell or "." in cell]
    has_comma = any("," in cell for cell in marked)
    if marked and all(map(_GROUPED.fullmatch, marked)):
        # "1.133" beside "806" is a thousand, and beside "2" is not. Semicolons imply commas.
        leading = max(int(cell.lstrip("+-−")[:-4]) for cell in marked)
        is_beside_hundreds = any(c.isdecimal() and 10 * leading < int(c) < 1000 for c in numbers)
        if is_beside_hundreds or (has_comma and separator != ";"):
            raise InputError(
                f"{marked[0]!r} may have a decimal mark or a thousands separator; "
                f"pass --decimal {marked[0][-4]} or save the file without thousands separators"
            )
    return "," if has_comma else "."
