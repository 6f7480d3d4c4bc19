"""A Parquet file, or a folder of them as Spark and Dask write it."""

import glob
import re
from itertools import groupby
from pathlib import Path
from typing import Any

import nanoarrow
import numpy as np

from pcfmix._util.duck import Engine, connect
from pcfmix._util.errors import InputError
from pcfmix.files.table import Chunk, Chunks, Table, check_width, quote

_NUMBER_TYPES = ("INT", "INTEGER", "FLOAT", "DOUBLE", "DECIMAL")
_INDEXES = ("__index_level_0__", "__null_dask_index__")  # as pandas and Dask write them
_TABLE_LOGS = ("_delta_log", ".hoodie")
_FAILURE = "it is not a whole Parquet file"


def open_parquet(path: Path) -> Table:
    parts = _parts_in(path) if path.is_dir() else [path]
    sources = [glob.escape(str(part.absolute())) for part in parts]
    # A folder such as site=north gives a column to the rows within it.
    keys = {
        key
        for part in parts
        for key in re.findall("([^/]+)=[^/]*/", part.relative_to(path).as_posix())
    }

    def relation(engine: Engine) -> Any:
        return engine.read_parquet(
            sources, hive_partitioning=bool(keys), union_by_name=len(parts) > 1
        )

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
            if at not in numeric and kinds[at] != "BOOLEAN":
                raise InputError(f"column {quote(names[at])} holds {kinds[at]}, not numbers")
        # Single precision is kept, as it would be in an array.
        types = [("FLOAT", "f4") if kinds[at] == "FLOAT" else ("DOUBLE", "f8") for at in positions]
        fields = [
            f"coalesce(#{at + 1}::{kind}, 'nan'::{kind})"
            for at, (kind, _) in zip(positions, types, strict=True)
        ]
        fields += [] if label is None else [f"coalesce(#{label + 1}::VARCHAR, '')"]
        rows = 0
        with connect(_FAILURE) as engine:
            query = relation(engine).select(", ".join(f"{f} AS f{i}" for i, f in enumerate(fields)))
            if label is not None:  # every row will be held, and DuckDB makes text the quickest
                yield Chunk(list(query.fetchnumpy().values()), 1.0)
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
    remarks = [f"{len(parts):,} Parquet files"] * (len(parts) > 1)
    return Table(names, offered, chunks, remarks, rows=size)


def _parts_in(folder: Path) -> list[Path]:
    """In order, with part.9 before part.10. Writers mark their other files with _ or a dot."""
    if any((folder / log).exists() for log in _TABLE_LOGS):
        raise InputError("it is a versioned table, whose files hold old rows too; export it first")
    found = (part.relative_to(folder) for part in folder.rglob("*") if part.is_file())
    parts = [folder / part for part in found if not any(map(_is_hidden, part.parts))]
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


def _is_hidden(name: str) -> bool:
    return name.startswith(("_", ".")) and "=" not in name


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
        if not nested:
            names.append(name)
        nested += children - bool(nested)
    return names
