"""Save columns as CSV or Parquet."""

import glob
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pcfmix._util.atomic import drafting, target_of
from pcfmix._util.errors import InputError
lazy from pcfmix._util.duck import connect, quoted

_FORMATS = {
    ".csv": "csv",
    ".tsv": "csv, DELIMITER '\t'",
    ".parquet": "parquet",
    ".pq": "parquet",
}
# The columns that mark a table as ours: of `--assign`, and of a batch.
_RESULT_COLUMNS = ({"component", "posterior_1"}, {"group", "ok", "reason", "loglik", "component"})
_LONGEST_HEADER = 1 << 22  # bytes; chosen by hand
# A spreadsheet runs a cell that starts like this, unless it is a plain number.
_FORMULA = r"^(\s*[-=+@]|[\t\r])"
_NUMBER = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"


def check_table_name(path: str | PathLike[str], force: bool) -> None:
    """Refuse, before the work, a name that a table cannot have."""
    _format_of(path)
    target_of(path, is_result_table, force)


def _format_of(path: str | PathLike[str]) -> str:
    suffix = Path(path).suffix.lower()
    if suffix not in _FORMATS:
        raise InputError(f"a table's name must end in .csv, .tsv or .parquet, unlike {path}")
    return _FORMATS[suffix]


def is_result_table(path: Path) -> bool:
    with path.open("rb") as file:
        header = file.readline(_LONGEST_HEADER).decode("latin-1")
    names = {name.strip('"') for name in re.split(r"[,;\t\r\n]", header)}
    if header.startswith("PAR1"):
        names = set()
        with suppress(InputError), connect("it is damaged") as engine:
            names = set(engine.read_parquet(glob.escape(str(path))).columns)
    return any(map(names.issuperset, _RESULT_COLUMNS))


def write_table(path: str | PathLike[str], columns: Mapping[str, Any], force: bool = False) -> None:
    """Write columns of one length, whole or not at all, in the format that the name ends in.

    NaN, None and masked entries are left empty. In CSV, a name or text that a spreadsheet
    would run as a formula gets a leading apostrophe.
    """
    form = _format_of(path)
    arrays = {f"c{at}": _as_array(column) for at, column in enumerate(columns.values())}
    if len({array.shape for array in arrays.values()}) != 1 or arrays["c0"].ndim != 1:
        raise InputError("a table needs one or more columns, all of one length")
    text = "{0}::VARCHAR" if form == "parquet" else _inert("{0}::VARCHAR")
    with drafting(path, is_result_table, force) as draft, connect(f"cannot write {path}") as engine:
        query = f"SELECT {text.format('name')} FROM unnest($names) AS names(name)"
        names = engine.execute(query, {"names": list(map(str, columns))}).fetchall()
        fields = []
        for (key, array), (name,) in zip(arrays.items(), names, strict=True):
            field = text.format(key) if array.dtype == object else key
            fields.append(f"{field} AS {quoted(name or ' ')}")
        engine.register("arrays", arrays)
        copy = f"COPY (SELECT {', '.join(fields)} FROM arrays) TO $target"
        engine.execute(f"{copy} (FORMAT {form}, USE_TMP_FILE false)", {"target": str(draft)})


def as_lines(chunks: Iterable[NDArray[np.float64]]) -> Iterator[bytes]:
    """Each chunk of numbers as text, one to a line, with the digits that give them back."""
    with connect("cannot write the values") as engine:
        engine.execute("SET threads = 1")  # which keeps their order
        for chunk in chunks:
            engine.register("chunk", {"x": chunk})
            [(text,)] = engine.execute("SELECT string_agg(x, chr(10)) FROM chunk").fetchall()
            yield f"{text}\n".encode()


def _as_array(column: Any) -> NDArray[Any]:
    """Numbers, or else objects that are all text or None."""
    array = np.asanyarray(column)
    if array.dtype.kind in "fiub":
        # DuckDB takes only this machine's byte order, and neither half nor extended precision.
        size = min(max(array.itemsize, 4), 8) if array.dtype.kind == "f" else array.itemsize
        return array.astype(f"{array.dtype.kind}{size}", order="C", copy=False)
    cells = array.tolist() if array.dtype.kind in "OUT" else array.astype(str).tolist()
    return np.array([None if c is None or c != c else str(c) for c in cells], dtype=object)


def _inert(cell: str) -> str:
    return (
        f"CASE WHEN regexp_matches({cell}, '{_FORMULA}') "
        f"AND NOT regexp_full_match({cell}, '{_NUMBER}') THEN '''' || {cell} ELSE {cell} END"
    )
