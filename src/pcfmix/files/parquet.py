"""A Parquet file, or a folder of them as Spark and Dask write it."""

import glob
import re
from itertools import groupby
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import nanoarrow
import numpy as np

from pcfmix._util.duck import Engine, connect, literal, quoted
from pcfmix._util.errors import InputError
from pcfmix.data.non_detects import from_text
from pcfmix.files.table import Chunk, Chunks, Table, check_width, files_in, quote

_NUMBER_TYPES = ("INT", "INTEGER", "FLOAT", "DOUBLE", "DECIMAL")
_INDEXES = ("__index_level_0__", "__null_dask_index__")  # as pandas and Dask write them
_TABLE_LOGS = ("_delta_log", ".hoodie")
_NO_VALUE = ("__HIVE_DEFAULT_PARTITION__", "NULL")  # in a folder's name, by Spark and DuckDB
_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,17}")  # 18 digits fit in 64 bits
_FILE = "pcfmix_file"  # the column in which DuckDB names each row's file
_FAILURE = "it is not a whole Parquet file"


def open_parquet(path: Path) -> Table:
    parts = _parts_in(path) if path.is_dir() else [path]
    sources = [glob.escape(str(part.absolute())) for part in parts]
    keys = _folder_columns(path, parts)

    def relation(engine: Engine) -> Any:
        # DuckDB's own partitioning would take columns from the folders above `path` too.
        call = f"{literal(sources)}, hive_partitioning = false, union_by_name = {len(parts) > 1}"
        if not keys:
            return engine.sql(f"FROM read_parquet({call})")
        rows = engine.sql(f"FROM read_parquet({call}, filename = '{_FILE}')")
        fields = {name: f"#{at + 1}" for at, name in enumerate(rows.columns) if name != _FILE}
        return rows.select(", ".join(f"{f} AS {quoted(n)}" for n, f in (fields | keys).items()))

    with connect(_FAILURE) as engine:
        whole = relation(engine)
        names, kinds = _true_names(engine, sources, whole.columns), list(map(str, whole.types))
        [(size,)] = whole.count("*").fetchall()
    numeric = [
        at
        for at, kind in enumerate(kinds[: check_width(len(kinds))])
        if kind.partition("(")[0].endswith(_NUMBER_TYPES) and not kind.endswith("]")
    ]

    def chunks(positions: list[int], label: int | None) -> Chunks:
        for at in positions:
            if at not in numeric and kinds[at] not in ("BOOLEAN", "VARCHAR"):
                raise InputError(f"column {quote(names[at])} holds {kinds[at]}, not numbers")
        # Single precision is kept, as it would be in an array.
        types = [("FLOAT", "f4") if kinds[at] == "FLOAT" else ("DOUBLE", "f8") for at in positions]
        fields = [
            f"coalesce(#{at + 1}::{kind}, 'nan'::{kind})"
            for at, (kind, _) in zip(positions, types, strict=True)
        ]
        texts = [i for i, at in enumerate(positions) if kinds[at] == "VARCHAR"]
        for i in texts:
            fields[i] = f"coalesce(#{positions[i] + 1}, '')"
        if label is not None:
            fields.append(f"coalesce(#{label + 1}::VARCHAR, '')")
        rows = 0
        with connect(_FAILURE) as engine:
            query = relation(engine).select(", ".join(f"{f} AS f{i}" for i, f in enumerate(fields)))
            if label is not None or texts:  # DuckDB makes text the quickest when it is all held
                columns = list(query.fetchnumpy().values())
                for i in texts:
                    name = f"column {quote(names[positions[i]])}"
                    if not (bounded := from_text(columns[i], name)):
                        raise InputError(f"{name} holds VARCHAR, not numbers")
                    columns[i] = bounded.cells
                yield Chunk(columns, 1.0)
                return
            try:
                for batch in nanoarrow.ArrayStream(query).iter_chunks():
                    columns = [
                        np.frombuffer(batch.child(i).buffer(1), dtype)[: len(batch)]
                        for i, (_, dtype) in enumerate(types)
                    ]
                    rows += len(batch)
                    yield Chunk(columns, rows / max(size, 1))
            except RuntimeError as error:  # how nanoarrow passes on DuckDB's errors
                raise InputError(f"{_FAILURE}: {error}") from None

    offered = [at for at in numeric if names[at] not in (*_INDEXES, *keys)]
    remarks = [f"{len(parts):,} Parquet files"] if len(parts) > 1 else []
    return Table(names, offered, chunks, remarks, rows=size)


def _parts_in(folder: Path) -> list[Path]:
    """In order, with part.9 before part.10."""
    if any((folder / log).exists() for log in _TABLE_LOGS):
        raise InputError("it is a versioned table, whose files hold old rows too; export it first")
    parts = files_in(folder)
    if not parts:
        raise InputError("it is a folder with no Parquet file in it")
    for part in parts:
        with part.open("rb") as file:
            if file.read(4) != b"PAR1":
                raise InputError(
                    f"a folder must hold only Parquet files, unlike {quote(part.name)}; "
                    "name the files themselves"
                )
    return sorted(parts, key=lambda part: re.sub(r"\d+", lambda n: n[0].zfill(30), str(part)))


def _folder_columns(folder: Path, parts: list[Path]) -> dict[str, str]:
    """SQL for each column that a subfolder such as site=north gives to the rows within it."""
    pairs = [
        dict(re.findall("([^/=]+)=([^/]*)/", part.relative_to(folder).as_posix())) for part in parts
    ]
    if any(found.keys() != pairs[0].keys() for found in pairs):
        raise InputError("its files do not all lie in subfolders that name the same columns")
    columns = {}
    for key in sorted(pairs[0]):
        cells = {found[key] for found in pairs}.difference(_NO_VALUE)
        kind = "BIGINT" if all(map(_WHOLE_NUMBER.fullmatch, cells)) else "VARCHAR"
        innermost = rf".*[/\\]{re.escape(key)}=([^/\\]*)[/\\]"
        cell = f"regexp_extract({_FILE}, {literal(innermost)}, 1)"
        is_there = f"NOT list_contains({literal(_NO_VALUE)}, {cell})"
        columns[unquote(key)] = f"CASE WHEN {is_there} THEN url_decode({cell})::{kind} END"
    return columns


def _true_names(engine: Engine, sources: list[str], given: list[str]) -> list[str]:
    """DuckDB ignores letter case, so beside a column t it calls T by the name T_1."""
    if not any(re.search(r"_\d+$", name) for name in given):
        return given
    query = "SELECT file_name, name, coalesce(num_children, 0) FROM parquet_schema($sources)"
    nodes = engine.execute(query, {"sources": sources}).fetchall()
    first, *others = (_top_level(list(tree)) for _, tree in groupby(nodes, lambda node: node[0]))
    if any(len({*map(str.lower, names)}) < len(names) for names in (first, *others)):
        if any(names != first for names in others):
            raise InputError("its files differ in their columns, some of which are named alike")
        return [*first, *given[len(first) :]]
    return given


def _top_level(tree: list[Any]) -> list[str]:
    """A schema lists its root, and then each column followed by what is nested in it."""
    names, nested = [], 0
    for _, name, children in tree[1:]:
        if nested:
            nested -= 1
        else:
            names.append(name)
        nested += children
    return names
