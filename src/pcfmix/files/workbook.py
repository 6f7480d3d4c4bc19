"""Excel and OpenDocument. A sheet is read as the CSV it would be saved as: rows become lines."""

import csv
import io
import zipfile
from functools import partial
from pathlib import Path

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from pcfmix._util.errors import InputError
from pcfmix._util.threads import interruptibly
from pcfmix.files.table import Choice, Table, matching, quote
from pcfmix.files.text import open_text

_MOST_CELLS, _MOST_BYTES = 50_000_000, 2_000_000_000  # chosen by hand, to bound memory


def open_workbook(path: Path, choice: Choice) -> Table:
    """The chosen sheet, or else the first visible one with numbers and the chosen columns."""
    failures = []
    try:
        _check_unpacked_size(path)
        with interruptibly(partial(CalamineWorkbook.from_path, path)) as book:
            names = book.sheet_names
            listed = ", ".join(map(quote, names))
            for name in _sheets_to_try(book, choice.sheet):
                load = partial(book.get_sheet_by_name, name, load_merged_cells=False)
                try:
                    table = _open_sheet(interruptibly(load), choice)
                except InputError as error:
                    failures.append(f"sheet {quote(name)}: {error}")
                    continue
                if len(names) > 1:
                    table.remarks.insert(0, f"sheet {quote(name)} of {listed}")
                return table
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(f"it is not a workbook that can be read: {error}") from None
    raise InputError("; ".join(failures[:5]) or f"there is no such sheet; the sheets are {listed}")


def _sheets_to_try(book: CalamineWorkbook, asked: str | None) -> list[str]:
    if asked is None:
        return [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
    names = [book.sheet_names[at] for at in matching(book.sheet_names, asked)]
    if len(names) > 1:
        raise InputError(f"--sheet could mean {' or '.join(map(quote, names))}; spell it exactly")
    return names


def _check_unpacked_size(path: Path) -> None:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
        if size > _MOST_BYTES:
            raise InputError(
                f"it unpacks to {size:,} bytes, and the limit is {_MOST_BYTES:,}; save it as CSV"
            )


def _open_sheet(sheet: CalamineSheet, choice: Choice) -> Table:
    if sheet.height * sheet.width > _MOST_CELLS:
        raise InputError(f"it spans more than the limit of {_MOST_CELLS:,} cells")
    text = io.StringIO()
    rows = sheet.iter_rows(preserve_errors=True)  # from the sheet's first row, even if empty
    margin = [""] * (sheet.start[1] if sheet.start else 0)  # they begin at the first used column
    csv.writer(text, lineterminator="\n").writerows([*margin, *map(_cell_text, r)] for r in rows)
    text.seek(0)
    table = open_text(text, choice, lambda: None, ",")
    for name in choice.names():
        table.find(name)
    return table


def _cell_text(cell: object) -> str:
    if not isinstance(cell, float):
        return " ".join(str(cell).split())
    text = repr(cell).removesuffix(".0")
    if text[-4:-3] == "." and "e" not in text:
        return f"{text}0"  # 1.133 is never a thousand here
    return text
