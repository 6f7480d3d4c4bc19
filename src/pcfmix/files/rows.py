"""Read rows one at a time. Each is data, is skipped and reported, or is refused by its line.

The counts and shares by which it judges were chosen by hand.
"""

import re
from array import array
from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pcfmix._util.errors import InputError
from pcfmix.data.non_detects import as_bound
from pcfmix.files.cells import Notation, is_number, is_text, is_word
from pcfmix.files.layout import Layout
from pcfmix.files.lines import SPACES, Row, split
from pcfmix.files.table import counted, quote

TOTAL = (
    r"((grand |sub-?)?totals?|sum|summe|gesamt|(mean|median|average)( [a-z ]+)?|mittelwert|moyenne)"
    r"\s*:?"
)
_TOTAL = re.compile(TOTAL, re.IGNORECASE)
# These may be names or categories too.
_STATISTIC = re.compile(
    r"(min(imum)?|max(imum)?|avg|s\.?d\.?|std?\.? ?dev\.?|std|sem?|variance|count|n"
    r"|cv ?%?|range|standard (deviation|error)|standardabweichung)\s*:?",
    re.IGNORECASE,
)
_NO_HEADER = ", or if the line above is no header, pass --no-header and give columns by number"


class Wanted(NamedTuple):
    """What to take from each row."""

    numbers: list[int]  # positions
    label: int | None
    notation: Notation
    keep_empty: bool


class RowReader:
    """Holds what the first rows showed about the table, and a record of what was skipped."""

    def __init__(self, layout: Layout, keep_empty: bool) -> None:
        self._layout, self._keep_empty = layout, keep_empty
        self._width = len(layout.names)
        self._first_line = layout.sample[0].line if layout.sample else 0
        rows = [row.cells for row in layout.sample]
        self._firsts = Counter(cell for cells in rows for cell in cells[:2])
        # A row may stop before a last column of notes, or anywhere if that is the file's habit.
        self._fewest = self._width
        if layout.separator != SPACES:
            needed = max(layout.numeric, default=0) + 1
            short = [cells for cells in rows if len(cells) < needed and any(map(is_number, cells))]
            self._fewest = 1 if len(short) >= max(3, len(rows) / 50) else needed
        self._comments, self._footer = 0, list[Row]()
        for row in layout.sample[: self._footer_start(layout.sample)]:
            self._check_not_header(row)

    def read(self, rows: Iterable[Row], wanted: Wanted, is_last: bool) -> list[NDArray[Any]]:
        at, label, how = wanted.numbers, wanted.label, wanted.notation
        if is_last:
            rows = list(rows)
            start = self._footer_start(rows)
            rows, self._footer = rows[:start], [row for row in rows[start:] if any(row.cells)]
            self._check_footer()
        numbers, labels, sides = array("d"), list[str](), dict[int, float]()
        for row in rows:
            if self._is_data(row):
                cells = row.cells + [""] * (self._width - len(row.cells))
                for position in at:
                    number = how.parse(cells[position])
                    if number is None:
                        if (bound := as_bound(cells[position], how.parse)) is None:
                            raise self._not_a_number(row, position, how)
                        number, sides[len(numbers)] = bound.real, bound.imag
                    numbers.append(number)
                if label is not None:
                    labels.append(cells[label])
        columns = list(np.frombuffer(numbers).reshape(-1, len(at)).T.copy())
        for place, side in sides.items():  # see `Bounded`
            row_at, column = divmod(place, len(at))
            columns[column] = columns[column].astype(complex, copy=False)
            columns[column][row_at] += 1j * side
        return columns if label is None else [*columns, np.array(labels, dtype=object)]

    def remarks(self) -> list[str]:
        remarks = [f"skipped {counted(self._comments, 'comment line')}"] if self._comments else []
        if self._footer:
            shown = (self._closing_rows() or self._footer)[0]
            first = quote(" ".join(filter(None, shown.cells)))
            where = f"from line {self._footer[0].line:,}"
            remarks += [f"skipped {counted(len(self._footer), 'footer line')} {where}, {first}"]
        return remarks

    def _is_data(self, row: Row) -> bool:
        cells = row.cells
        if not any(cells):
            is_kept = self._keep_empty and (len(cells) > 1 or self._width == 1)
            return is_kept or self._is_empty_value(cells)
        if cells[0].startswith("#") and self._is_comment(cells):
            self._comments += 1
            return False
        if cells[0][:1].isalpha() and self._is_total(cells[0]):
            raise InputError(f"line {row.line:,} is a {cells[0]!r} row within the data; remove it")
        if len(cells) != self._width and (len(cells) < self._fewest or any(cells[self._width :])):
            advice = _NO_HEADER if row.line == self._first_line else ""
            raise InputError(
                f"line {row.line:,} has {counted(len(cells), 'cell')}, not {self._width}; "
                f"check its separators and quotes{advice}"
            )
        if row.last_line > row.line and any(map(self._holds_a_row, cells)):
            raise InputError(f"line {row.line:,} opens a quote that runs over later rows")
        return True

    def _is_comment(self, cells: list[str]) -> bool:
        """Not so #ff0000 in a column of text, nor a spreadsheet's #N/A, #DIV/0! or ####."""
        if cells[0] == "#" or cells[0].startswith(("# ", "##")):
            return cells[0].strip("#") != "" or len(cells[0]) < 3 or 0 not in self._layout.numeric
        is_error = cells[0].endswith(("!", "?")) or not is_text(cells[0])
        return not is_error and (0 in self._layout.numeric or len(cells) < self._width)

    def _is_empty_value(self, cells: list[str]) -> bool:
        """Two quotes on a line of their own, which is how pandas writes NaN in a lone column."""
        return cells == [""] and self._width == 1

    def _is_total(self, cell: str) -> bool:
        """A label that many rows share is a category."""
        is_category = self._firsts[cell] >= max(3, len(self._layout.sample) / 5)
        return not is_category and _TOTAL.fullmatch(cell) is not None

    def _holds_a_row(self, cell: str) -> bool:
        rows = split(cell.split("\n")[1:], self._layout.separator)
        return any(len(r.cells) >= self._fewest and any(map(is_number, self._own(r))) for r in rows)

    def _own(self, row: Row) -> list[str]:
        return row.at(self._layout.numeric)

    def _footer_start(self, rows: list[Row]) -> int:
        """Where the closing rows of totals, statistics and notes begin."""
        start, statistics, has_total = len(rows), list[Row](), False
        repeats = Counter(cell for row in rows for cell in row.cells[:2]) | self._firsts
        for row in reversed(rows):
            filled = list(filter(None, row.cells))
            if len(filled) > 2 and filled[0].isdecimal() and is_word(filled[1]):
                filled = filled[1:]  # ImageJ numbers its summary rows too
            if filled and _STATISTIC.fullmatch(filled[0]) and repeats[filled[0]] < 2:
                statistics.append(row)
            elif filled and self._is_total(filled[0]):
                has_total = True
            elif self._is_empty_value(row.cells) or (filled and not self._is_note(row, filled)):
                break
            start -= 1
        # One last row called "Max" or "SE" is data, if it is set in like the others.
        if statistics and statistics == rows[start : start + 1] and not has_total:
            return start if any(map(is_text, self._own(rows[start]))) else start + 1
        return start

    def _closing_rows(self) -> list[Row]:
        """The footer without its comments."""
        return [row for row in self._footer if not row.cells[0].startswith("#")]

    def _check_footer(self) -> None:
        """A lone "N" or "SE" that opens the footer, in a column of names, may be the last name."""
        rows = self._closing_rows()
        found = [
            (row, at) for row in rows for at, c in enumerate(row.cells) if _STATISTIC.fullmatch(c)
        ]
        if len(found) != 1:
            return
        [(row, at)] = found
        is_name = at not in self._layout.numeric and len(row.cells[at]) <= 3
        if is_name and row is rows[0] and len(row.cells) == self._width:
            raise InputError(
                f"line {row.line:,}, {quote(row.cells[at])}, may be data or a closing statistic; "
                "remove it, or remove the empty and closing rows around it"
            )

    def _is_note(self, row: Row, filled: list[str]) -> bool:
        if not is_word(filled[0]) and not filled[0].startswith("# "):
            return False
        if filled[0].endswith(":") and not any(map(is_number, self._own(row))):
            return True
        if self._width == 1:
            return not is_number(filled[0].split()[-1]) or ":" in filled[0] or len(filled) > 1
        # Words where a number belongs, or too few cells to be a row of missing values.
        if 0 in self._layout.numeric:
            if len(row.cells) == self._width and any(is_text(c) and not is_word(c) for c in filled):
                return False  # a spoilt value, which is refused by its line
            return not any(map(is_number, self._own(row))) or len(row.cells) != self._width
        is_misfit = not self._fewest <= len(row.cells) <= self._width
        is_sentence = len(filled) == 1 and (":" in filled[0] or filled[0].count(" ") > 1)
        return is_sentence or (is_misfit and not any(map(is_number, filled)))

    def _check_not_header(self, row: Row) -> None:
        own = self._own(row)
        is_names = len(own) == len(self._layout.numeric) > 1 and all(map(is_word, own))
        is_repeat = row.cells == self._layout.names and any(map(is_word, own))
        if (is_names and not row.cells[0].startswith("#")) or is_repeat:
            raise InputError(
                f"line {row.line:,}, {quote(self._layout.separator.join(row.cells))}, holds names "
                "where numbers belong; if another table starts there, give each its own file"
            )

    def _not_a_number(self, row: Row, position: int, how: Notation) -> InputError:
        self._check_not_header(row)
        cell = row.cells[position]
        found = (
            f"line {row.line:,} has {quote(cell)} in column {quote(self._layout.names[position])}"
        )
        if is_number(cell):
            return InputError(
                f"{found}, but the decimal mark was taken to be {how.decimal!r}; "
                "correct the cell, or name the mark with --decimal"
            )
        return InputError(
            f"{found}, which is not a number; correct it, write a non-detect with its limit, as in "
            "<0.5, or empty it if it is missing"
        )
