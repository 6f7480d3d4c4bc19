"""Decide from a text file's first lines how it is cut into cells, and where the data start."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass

from pcfmix._util.errors import InputError
from pcfmix.files.cells import is_number, is_quantity, is_text, is_unit
from pcfmix.files.header import find_header
from pcfmix.files.lines import SEPARATORS, SPACES, Row, is_record, split
from pcfmix.files.table import Choice, check_width, counted, numbered, quote


@dataclass(frozen=True)
class Layout:
    separator: str
    names: list[str]
    numeric: list[int]
    offered: list[int]  # the columns that the user may have meant
    skip: int  # lines before the data
    sample: list[Row]  # the first rows after those
    remarks: list[str]
    is_one_row: bool  # of values, in place of a column


def find_layout(lines: list[str], choice: Choice, known: str | None) -> Layout:
    """`known` is the separator, if there is no need to find it."""
    separator, rows = _choose_separator(lines, choice.decimal, known)
    records = [row.cells for row in rows if is_record(row.cells)]
    if not records:
        seen = [line.strip() for line in lines if line.strip()]
        if not seen:  # but for odd blanks, such as a form feed
            raise InputError("it is empty")
        raise InputError(
            f"there are no numbers in the {counted(len(lines), 'line')} at the top, "
            f"such as {quote(seen[len(seen) // 2])}"
        )
    widths = Counter(map(len, records))
    width = check_width(max(widths, key=lambda width: (widths[width], width)))
    columns = list(zip(*(cells for cells in records if len(cells) == width), strict=True))
    numeric = [
        at
        for at, cells in enumerate(columns)
        if sum(map(is_number, cells)) > sum(map(is_text, cells))
    ]
    filled = max(at for at, cells in enumerate(columns) if any(cells)) + 1
    header, start = find_header(rows, lines, numeric, filled, choice)

    cells = header.cells if header else []
    width = max(width, len(cells))
    names = [cell or n for cell, n in zip(cells + [""] * width, numbered(width), strict=False)]
    skip = rows[start].line - 1 if header is None else rows[start - 1].last_line
    sample = rows[start:]
    others = set(range(width)).difference(numeric)
    offered = sorted([*numeric, *(at for at in others if _holds_quantities(sample, at))])
    is_unnamed = cells[:1] == [""] and any(row.cells[0] for row in sample)
    if is_unnamed and len(offered) > 1:  # the index that pandas and R write
        names[0], offered = "(index)", [at for at in offered if at]
    remarks = ["no header"] * (header is None)
    if header and not any(is_text(cells[at]) for at in numeric if at < len(cells)):
        remarks += [f"line {header.line} was taken as names; if it is data, pass --no-header"]
    if passed := [row for row in rows[:start] if row is not header]:
        nearest = quote(lines[passed[-1].line - 1].strip())
        remarks += [f"skipped {counted(len(passed), 'line')} above the data, ending in {nearest}"]
    is_one_row = header is None and len(sample) == 1 and len(numeric) == filled > 2
    return Layout(separator, names, numeric, offered, skip, sample, remarks, is_one_row)


def _holds_quantities(rows: list[Row], at: int) -> bool:
    return 2 * sum(is_quantity(row.cells[at]) for row in rows if at < len(row.cells)) > len(rows)


def _choose_separator(
    lines: list[str], decimal: str | None, known: str | None
) -> tuple[str, list[Row]]:
    """The first separator that cuts most rows into several cells with a number among them."""

    def cut_by(separator: str) -> list[Row]:
        return [row for row in split(lines, separator) if any(row.cells)]

    filled = [line.strip(' \t\n"') for line in lines if line.strip(' \t\n",;')]
    if not filled:
        raise InputError("it is empty")
    whole = list(map(is_number, filled))
    above = filled[whole.index(True) - 1] if any(whole) and not whole[0] else None
    for separator in () if known else SEPARATORS:
        most = max(len(line.split(None if separator == SPACES else separator)) for line in lines)
        if check_width(most) == 1 or (separator == decimal and 2 * sum(whole) >= len(whole)):
            continue
        with suppress(InputError):  # the wrong separator can make a cell too long
            rows = cut_by(separator)
            cut = sum(len(row.cells) > 1 and is_record(row.cells) for row in rows)
            # "171,13" or "1 500" under a header of one name is one number.
            is_one_number = (
                above is not None and _is_one_name(above, separator) and sum(whole) >= cut
            )
            if not is_one_number and 2 * cut >= max(sum(_may_be_data(r.cells) for r in rows), 1):
                return separator, rows
    return known or "\t", cut_by(known or "\t")


def _is_one_name(line: str, separator: str) -> bool:
    """Such as "Length", or "Length, mm"."""
    name, _, unit = line.partition(", ")
    return separator not in line or (separator == "," and "," not in name and is_unit(unit))


def _may_be_data(cells: list[str]) -> bool:
    return any(map(str.isdigit, "".join(cells))) and not cells[0].startswith("#")
