"""Excel and OpenDocument. A sheet is read as the CSV it would be saved as: rows become lines."""

import csv
import io
from pathlib import Path

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from pcfmix.base.errors import InputError
from pcfmix.files.table import Choice, Table, quote, same_name
from pcfmix.files.text import open_text

_MOST_CELLS = 50_000_000


def open_workbook(path: Path, choice: Choice) -> Table:
    """The chosen sheet, or else the first with numbers and the chosen columns."""
    failures = []
    try:
        with CalamineWorkbook.from_path(path) as book:
            names = book.sheet_names
            listed = ", ".join(map(quote, names))
            for name in names:
                if choice.sheet is not None and not same_name(name, choice.sheet):
                    continue
                sheet = book.get_sheet_by_name(name, load_merged_cells=False)
                try:
                    table = _open_sheet(sheet, choice)
                except InputError as error:
                    failures.append(f"sheet {quote(name)}: {error}")
                    continue
                table.remarks[:0] = [f"sheet {quote(name)} of {listed}"] * (len(names) > 1)
                return table
    except CalamineError as error:
        raise InputError(f"it is not a workbook that can be read: {error}") from None
    raise InputError("; ".join(failures[:5]) or f"there is no such sheet; the sheets are {listed}")


def _open_sheet(sheet: CalamineSheet, choice: Choice) -> Table:
    if sheet.height * sheet.width > _MOST_CELLS:
        raise InputError(f"it spans more than the limit of {_MOST_CELLS:,} cells")
    text = io.StringIO()
    text.write("\n" * (sheet.start or (0, 0))[0])
    rows = sheet.to_python(preserve_errors=True)
    csv.writer(text, lineterminator="\n").writerows(map(_cell_text, row) for row in rows)
    text.seek(0)
    table = open_text(text, choice, lambda: None, ",")
    for name in choice.names():
        table.find(name)
    return table


def _cell_text(cell: object) -> str:
    if not isinstance(cell, float):
        return " ".join(str(cell).split())
    text = repr(cell).removesuffix(".0")
    return text + "0" * (text[-4:-3] == "." and "e" not in text)  # 1.133 is never a thousand here
