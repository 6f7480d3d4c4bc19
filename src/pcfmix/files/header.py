"""Find the row that names the columns, among titles, export details and units."""

import re

from pcfmix.files.cells import Notation, is_dashes, is_number, is_text, is_unit, is_word
from pcfmix.files.lines import SEPARATORS, Row, is_record, split
from pcfmix.files.table import Choice, numbered, same_name

# As in "# Columns: x y".
_LABEL = re.compile(
    r"(col(umn)?s?|fields|names|variables|header|data|format) ?[:=] *", re.IGNORECASE
)


def find_header(
    rows: list[Row], lines: list[str], numeric: list[int], filled: int, choice: Choice
) -> tuple[Row | None, int]:
    """The row of names, if there is one, and the position of the first row of data."""

    def own(row: Row) -> list[str]:
        return [row.cells[at] for at in numeric if at < len(row.cells)]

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
    names = [first[at] for at in numeric if at < len(first)]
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
