"""Delimited text: `layout` decides which cells are the data, and DuckDB parses them."""

import gzip
import zlib
from itertools import islice
from pathlib import Path

import numpy as np

from pcfmix.base.arrays import Floats
from pcfmix.base.errors import InputError
from pcfmix.files.engine import connect
from pcfmix.files.layout import MISSING, SPACES, Layout, find_layout
from pcfmix.files.table import Table

_HEAD_LINES = 500
_LONGEST_LINE = 1 << 20
# Labels of summary rows. The second kind may be categories, unless they end the file.
_TOTAL = r"\s*((grand |sub)?totals?|sum|mean|average)\s*:?\s*"
_FOOTER = r"\s*(median|min(imum)?|max(imum)?|s\.?d\.?|st\.? ?dev|std|sem?|variance|count|n)\s*:?\s*"


def open_text(path: Path, wanted: str | None, decimal: str | None) -> Table:
    opener = gzip.open if _is_zipped(path) else open
    try:
        with opener(path, "rt", encoding="utf-8-sig") as file:
            lines = list(islice(iter(lambda: file.readline(_LONGEST_LINE), ""), _HEAD_LINES))
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as 'CSV UTF-8'") from None
    except (EOFError, zlib.error):
        raise InputError(f"{path} is cut short or damaged") from None
    if not any(line.strip() for line in lines):
        raise InputError(f"{path} is empty")
    if max(map(len, lines)) == _LONGEST_LINE:
        raise InputError(f"{path} has a line of over {_LONGEST_LINE:,} characters")
    layout = find_layout(lines, wanted, decimal)
    return Table(layout.names, layout.numeric, lambda at: _load(path, layout, at), layout.remark)


def _is_zipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def _load(path: Path, layout: Layout, positions: list[int]) -> list[Floats]:
    """Read columns as text and convert each cell, so that none is dropped or misread unseen."""
    rows, width = _rows_query(path, layout), len(layout.names)
    is_summary = f"regexp_full_match(lower(c0), '{_TOTAL}')"
    footer = f"coalesce(regexp_full_match(lower(c0), '{_FOOTER}'), false) AS footer"
    numbers = [
        f"CASE WHEN {is_summary} OR ragged THEN NULL ELSE {_number(p, layout)} END AS n{p}"
        for p in positions
    ]
    with connect(path) as (engine, source):
        arguments = {"path": source}
        found = engine.execute(
            f"SELECT {footer}, {', '.join(numbers)} FROM ({rows})", arguments
        ).fetchnumpy()
        labelled = np.flatnonzero(found["footer"])
        if 0 < labelled.size <= 10 and labelled[0] == len(found["footer"]) - labelled.size > 10:
            raise InputError("the file ends in rows of statistics, such as SD or N; remove them")
        for position in positions:
            bad = np.flatnonzero(np.ma.getmaskarray(found[f"n{position}"]))
            if not bad.size:
                continue
            look = f"SELECT c0, c{position}, {is_summary}, ragged FROM ({rows})"
            [(label, cell, summary, ragged)] = engine.execute(
                f"{look} LIMIT 1 OFFSET {bad[0]}", arguments
            ).fetchall()
            place = f"data row {bad[0] + 1:,} (the data start on line {layout.skip + 1})"
            if summary:
                raise InputError(f"{place} is a {label.strip()!r} row, not data; remove it")
            if ragged:
                raise InputError(
                    f"{place} does not split into {width} cells; check its separators and quotes"
                )
            raise InputError(
                f"{place} has {cell[:60]!r} in column {layout.names[position]!r}, which is not a "
                f"number with a decimal {'comma' if layout.decimal == ',' else 'point'}; "
                "correct it, or leave it empty if it is missing"
            )
    return [np.asarray(found[f"n{position}"]) for position in positions]


def _rows_query(path: Path, layout: Layout) -> str:
    """SQL for the rows that are not blank, as text columns c0, c1, … and a flag `ragged`.

    A row is ragged if its cells may have slipped into the wrong columns.
    """
    names = [f"c{position}" for position in range(len(layout.names))]
    by_spaces = layout.separator == SPACES
    columns = ", ".join(
        f"{name}: 'VARCHAR'" for name in (["line"] if by_spaces else [*names, "extra"])
    )
    quote = "" if by_spaces else '"'
    source = (
        f"read_csv($path, auto_detect = false, header = false, skip = {layout.skip}, "
        f"delim = '{chr(31) if by_spaces else layout.separator}', quote = '{quote}', "
        f"escape = '{quote}', columns = {{{columns}}}, null_padding = true, parallel = false, "
        "strict_mode = false, "  # for mixed line ends
        f"compression = '{'gzip' if _is_zipped(path) else 'none'}', hive_partitioning = false)"
    )
    if by_spaces:
        cells = ", ".join(f"trim(parts[{i + 1}], '\"') AS {name}" for i, name in enumerate(names))
        parts = f"""SELECT regexp_extract_all(line, '"[^"]*"|\\S+') AS parts FROM {source}"""
        ragged = f"len(parts) <> {len(names)} AS ragged"
        return f"SELECT {cells}, {ragged} FROM ({parts}) WHERE len(parts) > 0"
    whole = f"concat({', '.join(names)}, extra)"
    # DuckDB lets a quote that is never closed swallow the rows after it, without an error.
    swallowed = f"\\n([^\\n{layout.separator}]*[{layout.separator}]){{{len(names) - 1}}}"
    return (
        f"SELECT *, trim(concat(extra)) <> '' OR regexp_matches({whole}, '{swallowed}') AS ragged "
        f"FROM {source} WHERE trim({whole}) <> ''"
    )


def _number(position: int, layout: Layout) -> str:
    """SQL for a cell as a number: NaN if it is missing, and NULL if it is something else."""
    cell = f"c{position}"
    if layout.decimal == ",":  # swapped, so that a point is refused rather than misread
        cell = f"translate({cell}, ',.', '.,')"
    tidy = f"lower(trim({cell}, ' \t\u00a0'))"
    return (
        f"coalesce(TRY_CAST(replace({cell}, '_', '?') AS DOUBLE), "
        f"CASE WHEN coalesce({tidy}, '') IN {MISSING} THEN 'nan'::DOUBLE "
        f"ELSE TRY_CAST(translate({tidy}, '−_', '-?') AS DOUBLE) END)"
    )
