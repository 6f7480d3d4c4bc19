"""Decide from a text file's first lines how it is cut into cells, and where the data start.

The counts and shares by which it judges were chosen by hand.
"""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass

from pcfmix._util.errors import InputError
from pcfmix.files.cells import (
    Notation,
    is_dashes,
    is_number,
    is_quantity,
    is_text,
    is_unit,
    is_word,
)
from pcfmix.files.lines import SEPARATORS, SPACES, Row, is_record, split
from pcfmix.files.table import Choice, check_width, counted, numbered, quote, same_name

# As in "# Columns: x y".
_LABEL = re.compile(
    r"(col(umn)?s?|fields|names|variables|header|data|format) ?[:=] *", re.IGNORECASE
)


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
    header, start = _find_header(rows, lines, numeric, filled, choice)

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
    remarks = ["no header"] if header is None else []
    if header and not any(map(is_text, header.at(numeric))):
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
    if known:
        return known, cut_by(known)
    whole = list(map(is_number, filled))
    above = filled[whole.index(True) - 1] if any(whole) and not whole[0] else None
    for separator in SEPARATORS:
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
    return "\t", cut_by("\t")


def _is_one_name(line: str, separator: str) -> bool:
    """Such as "Length", or "Length, mm"."""
    name, _, unit = line.partition(", ")
    return separator not in line or (separator == "," and "," not in name and is_unit(unit))


def _may_be_data(cells: list[str]) -> bool:
    return any(map(str.isdigit, "".join(cells))) and not cells[0].startswith("#")


def _find_header(
    rows: list[Row], lines: list[str], numeric: list[int], filled: int, choice: Choice
) -> tuple[Row | None, int]:
    """Any row of names among the titles, details and units, and where the data start."""

    def own(row: Row) -> list[str]:
        return row.at(numeric)

    def is_data(row: Row) -> bool:
        if len(row.cells) <= max(numeric, default=0) or row.cells[0].endswith((":", "=")):
            return False
        is_numbers = any(map(is_number, own(row))) and not any(map(is_text, own(row)))
        return is_numbers and is_record(row.cells)

    def is_wanted(row: Row) -> bool:
        return any(same_name(cell, name) for name in choice.names() for cell in own(row))

    start = next((at for at, row in enumerate(rows) if is_data(row)), 0)
    # "Samples,4" may be a detail of the export. A row that names the column settles it.
    for at, row in enumerate(rows[start:30], start):
        if is_wanted(row) and all(map(is_word, own(row))) and not any(map(is_wanted, rows[:at])):
            start = at + 1
        if is_number(row.cells[0]):
            break
    above = [_as_header(row, lines[row.line - 1], filled) for row in rows[:start]]
    fitting = [
        at
        for at, row in enumerate(above)
        if len(row.cells) >= filled
        and all(row.cells[position] or position == 0 for position in numeric)
        and (any(map(is_word, row.cells)) or all(map(is_text, row.cells)))
    ]

    def rank(at: int) -> tuple[bool, bool, int, int]:
        cells = own(above[at])
        words = set(filter(is_word, cells)) if not any(map(is_number, cells)) else set()
        return is_wanted(above[at]), not all(map(is_unit, cells)), len(words), at if words else -at

    if choice.header is False:
        return None, start
    if not fitting:
        is_names = _is_header_of_numbers(rows[start:], numeric, choice)
        return (rows[start], start + 1) if is_names else (None, start)
    header = max(fitting, key=rank)
    rows[header] = above[header]
    # Any other row below the header is left to be read as data, or refused.
    start = header + 1
    for row in rows[start:]:
        if any(map(is_number, own(row))) or not any(is_unit(c) or is_dashes(c) for c in own(row)):
            break
        start += 1
    return rows[header], start


def _as_header(row: Row, line: str, filled: int) -> Row:
    first, *rest = row.cells
    cells = [first.lstrip("# ") if is_word(first) and first != "#" else first, *rest]
    if cells[0] == "#" and line.split()[0] == "#" and len(cells) > filled:
        cells = cells[1:]
    if line.lstrip().startswith("#") and (label := _LABEL.match(cells[0])):
        cells = [*filter(None, [cells[0][label.end() :]]), *cells[1:]]
        # A comment may part its names in another way than the data are parted.
        if len(cells) != filled:
            listed = line.lstrip("# \t")[label.end() :]
            cuts = (cut.cells for separator in SEPARATORS for cut in split([listed], separator))
            cells = next((cut for cut in cuts if len(cut) == filled), cells)
    if len(cells) > 1 and all(cell.endswith((",", ";")) for cell in cells[:-1]):  # as in "x, y"
        cells = [cell.rstrip(",;") for cell in cells]
    # R leaves out the name of the column of row names.
    if len(cells) == filled - 1 and (line.startswith(('"', "  ")) or "\t" in line):
        cells = ["", *cells]
    return row._replace(cells=cells)


def _is_header_of_numbers(rows: list[Row], numeric: list[int], choice: Choice) -> bool:
    """Years, or the 0, 1, 2 that pandas writes, above values that are nothing like them."""
    first, *rest = (row.cells for row in rows)
    if choice.header or (first[:2] == ["", "0"] and rest and rest[0][0]):
        return True
    if any(name in first and name not in numbered(len(first)) for name in choice.names()):
        return True
    names = rows[0].at(numeric)
    if len(rest) < 3 or not all(name.isdecimal() for name in names) or len(names) < len(numeric):
        return False
    from_zero = [str(n) for n in range(len(names))]
    is_count = names == from_zero or (len(names) > 1 and names == numbered(len(names)))
    for at, name in zip(numeric, map(int, names), strict=True):
        below = [cells[at] for cells in rest if at < len(cells) and is_number(cells[at])]
        sizes = [Notation("," if "," in cell else ".", True).parse(cell) or 0.0 for cell in below]
        low, high = min(sizes, default=name), max(sizes, default=name)
        is_far = not low - 3 * (high - low) <= name <= high + 3 * (high - low)
        is_only_whole = not any(cell.lstrip("-").isdecimal() for cell in below)
        if is_far + is_only_whole + (1900 <= name <= 2100) + (is_count and is_only_whole) < 2:
            return False
    return True
