"""Let DuckDB parse a large block of plain rows. A block with anything odd goes to `rows.py`."""

import glob
import tempfile
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
from numpy.typing import NDArray

from pcfmix.base.atomic import scratch
from pcfmix.base.duck import Engine
from pcfmix.files.cells import MISSING, Notation
from pcfmix.files.layout import Layout
from pcfmix.files.lines import LONGEST_LINE, SPACES
from pcfmix.files.rows import TOTAL

_LAX = ("_", "+-", "(")  # DuckDB would take "1_0", "+-1" and "nan(1)" for numbers


def parse_block(
    engine: Engine, block: str, layout: Layout, at: list[int], label: int | None, how: Notation
) -> tuple[list[NDArray[Any]] | None, int]:
    """The columns, or None unless each line is one row of data; and the number of lines."""
    data = block.encode()
    lines = int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))
    is_aligned = layout.separator == SPACES and (
        block[0] == " " or any(blanks in block for blanks in ("  ", "\n ", " \n", "\t"))
    )
    if is_aligned:
        return None, lines
    try:
        # DuckDB parses only files, and this one never has to reach the disk.
        with scratch(Path(tempfile.gettempdir())) as path, engine.cursor() as cursor:
            path.touch(0o600, exist_ok=False)
            with path.open("r+b") as file:
                file.write(data)
            query = _query(layout, at, label, how, [s for s in _LAX if s[0] in block])
            found = cursor.execute(query, {"path": glob.escape(str(path))}).fetchnumpy()
    except (duckdb.Error, OSError):
        return None, lines
    columns = list(found.values())
    is_plain = len(columns[0]) == lines and not any(map(np.ma.is_masked, columns))
    return [np.asarray(column) for column in columns] if is_plain else None, lines


def _query(layout: Layout, at: list[int], label: int | None, how: Notation, lax: list[str]) -> str:
    """SQL for the columns, with NULL wherever a row needs a closer look."""
    width = len(layout.names)
    fields = [_number(position, width, how, lax) for position in at]
    if 0 not in at:
        is_odd = f"regexp_matches(c0, '^\\s*(#|\"|{TOTAL}\\s*$)', 'i')"
        fields[0] = f"CASE WHEN c0 IS NULL OR NOT {is_odd} THEN {fields[0]} END"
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
    is_in_a_row = f"trim(concat(c0, {cell}, c{width - 1})) <> ''" + " OR c0 = ''" * (width == 1)
    is_lax = " OR ".join(f"contains({cell}, '{part}')" for part in lax) or "false"
    return (
        f"coalesce(CASE WHEN NOT ({is_lax}) THEN TRY_CAST({number} AS DOUBLE) END, "
        f"CASE WHEN lower(trim(coalesce({cell}, ''))) IN {MISSING} AND ({is_in_a_row}) "
        "THEN 'nan'::DOUBLE END)"
    )
