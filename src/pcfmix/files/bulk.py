"""Let DuckDB parse a large block of plain rows. A block with anything odd goes to `rows.py`."""

import glob
import tempfile
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
from numpy.typing import NDArray

from pcfmix._util.atomic import scratch, writing_to
from pcfmix._util.duck import Engine
from pcfmix.data.non_detects import MISSING
from pcfmix.files.cells import Notation
from pcfmix.files.layout import Layout
from pcfmix.files.lines import LONGEST_LINE, SPACES
from pcfmix.files.rows import TOTAL, Wanted

_LAX = ("_", "+-", "(")  # DuckDB would take "1_0", "+-1" and "nan(1)" for numbers
_NEWLINE, _SPACE, _TAB = b"\n \t"


def parse_block(
    engine: Engine, block: str, layout: Layout, wanted: Wanted
) -> tuple[list[NDArray[Any]] | None, int]:
    """The columns, or None unless each line is empty or a row of data; and the number of lines."""
    data = np.frombuffer(block.encode(), np.uint8)
    if layout.separator == SPACES:
        data = _with_single_spaces(data)
    is_end = data == _NEWLINE
    rows = lines = int(np.count_nonzero(is_end))
    is_empty = _starts_a_line(is_end, is_end)
    if is_empty.any() and not (wanted.keep_empty and len(layout.names) == 1):
        data, rows = data[~is_empty], lines - int(np.count_nonzero(is_empty))
    try:
        # DuckDB parses only files, and this one never has to reach the disk.
        with scratch(Path(tempfile.gettempdir())) as path, engine.cursor() as cursor:
            path.touch(0o600, exist_ok=False)
            with writing_to(path) as file:
                file.write(data.data)
            query = _query(layout, wanted, [s for s in _LAX if s[0] in block])
            found = cursor.execute(query, {"path": glob.escape(str(path))}).fetchnumpy()
    except duckdb.Error, OSError:
        return None, lines
    columns = list(found.values())
    is_plain = len(columns[0]) == rows and not any(map(np.ma.is_masked, columns))
    return [np.asarray(column) for column in columns] if is_plain else None, lines


def _starts_a_line(is_marked: NDArray[Any], is_end: NDArray[Any]) -> NDArray[Any]:
    starts = is_marked.copy()
    starts[1:] &= is_end[:-1]
    return starts


def _with_single_spaces(data: NDArray[Any]) -> NDArray[Any]:
    """Aligned columns, with one space between cells and none around them."""
    is_blank = (data == _SPACE) | (data == _TAB)
    is_spare = is_blank & np.append((is_blank | (data == _NEWLINE))[1:], True)
    data = data[~is_spare]
    data[data == _TAB] = _SPACE
    return data[~_starts_a_line(data == _SPACE, data == _NEWLINE)]


def _query(layout: Layout, wanted: Wanted, lax: list[str]) -> str:
    """SQL for the columns, with NULL wherever a row needs a closer look."""
    width, label = len(layout.names), wanted.label
    fields = [_number(position, width, wanted.notation, lax) for position in wanted.numbers]
    if 0 not in wanted.numbers:
        is_odd = f"regexp_matches(c0, '^\\s*(#|\"|{TOTAL}\\s*$)', 'i')"
        # A first cell that starts like a number is spared the slow pattern.
        is_odd = f"CASE WHEN c0 IS NULL OR ascii(c0) BETWEEN 43 AND 57 THEN false ELSE {is_odd} END"
        fields[0] = f"CASE WHEN NOT {is_odd} THEN {fields[0]} END"
    if label is not None:
        fields.append(f"coalesce(c{label}, '')")
        fields[-1] = f"CASE WHEN NOT regexp_matches({fields[-1]}, '^\\s+\"') THEN {fields[-1]} END"
    types = ", ".join(f"c{position}: 'VARCHAR'" for position in range(width))
    return (
        f"SELECT {', '.join(f'{field} AS f{i}' for i, field in enumerate(fields))} "
        f"FROM read_csv($path, auto_detect = false, header = false, columns = {{{types}}}, "
        f"delim = '{layout.separator}', quote = '\"', escape = '\"', strict_mode = true, "
        f"max_line_size = {LONGEST_LINE}, parallel = false, compression = 'none', "
        "allow_quoted_nulls = false, hive_partitioning = false)"
    )


def _number(position: int, width: int, how: Notation, lax: list[str]) -> str:
    cell = f"c{position}"
    # The marks are swapped, so that a point is refused rather than misread.
    number = cell if how.decimal == "." else f"translate({cell}, ',.', '.,')"
    is_in_a_row = f"trim(concat(c0, {cell}, c{width - 1})) <> ''"
    if width == 1:
        is_in_a_row += " OR c0 = ''"
    # IN would become a join, which every cell goes through.
    is_missing = f"list_contains({list(MISSING)}, lower(trim(coalesce({cell}, ''))))"
    is_lax = " OR ".join(f"contains({cell}, '{part}')" for part in lax) or "false"
    return (
        f"coalesce(CASE WHEN NOT ({is_lax}) THEN TRY_CAST({number} AS DOUBLE) END, "
        f"CASE WHEN {is_missing} AND ({is_in_a_row}) THEN 'nan'::DOUBLE END)"
    )
