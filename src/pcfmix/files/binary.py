"""Parquet and NPY files."""

import glob
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pcfmix.base.errors import InputError
from pcfmix.files.table import Chunk, Chunks, Table, check_width, numbered, quote

_NUMBER_TYPES = ("INT", "INTEGER", "FLOAT", "DOUBLE", "DECIMAL")
_NPY_CHUNK_BYTES = 1 << 26


def open_parquet(path: Path) -> Table:
    import nanoarrow

    from pcfmix.base.duck import Engine, connect

    failure = "it is not a whole Parquet file"

    def relation(engine: Engine) -> Any:
        return engine.read_parquet(glob.escape(str(path.absolute())), hive_partitioning=False)

    with connect(failure) as engine:
        whole = relation(engine)
        names, kinds = whole.columns, list(map(str, whole.types))
        [(size,)] = whole.count("*").fetchall()
    numeric = [
        at
        for at, kind in enumerate(kinds[: check_width(len(kinds))])
        if kind.partition("(")[0].endswith(_NUMBER_TYPES) and not kind.endswith("]")
    ]

    def chunks(positions: list[int], label: int | None) -> Chunks:
        for at in positions:
            if at not in numeric:
                raise InputError(f"column {quote(names[at])} holds {kinds[at]}, not numbers")
        # Single precision is kept, as it would be in an array.
        types = [("FLOAT", "f4") if kinds[at] == "FLOAT" else ("DOUBLE", "f8") for at in positions]
        fields = [
            f"coalesce(#{at + 1}::{kind}, 'nan'::{kind})"
            for at, (kind, _) in zip(positions, types, strict=True)
        ]
        fields += [] if label is None else [f"coalesce(#{label + 1}::VARCHAR, '')"]
        rows = 0
        with connect(failure) as engine:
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
                raise InputError(f"{failure}: {error}") from None

    offered = [at for at in numeric if names[at] != "__index_level_0__"]
    return Table(names, offered, chunks, rows=size)


def open_npy(path: Path) -> Table:
    array = _mapped(path)
    size, count = len(array), len(array.dtype.names or array.T)
    names = list(array.dtype.names or numbered(check_width(count)))

    def column(table: NDArray[Any], at: int) -> NDArray[Any]:
        return table[names[at]] if table.dtype.names else table[:, at]

    numeric = [at for at in range(count) if column(array, at).dtype.kind in "fiub"]
    numeric = [at for at in numeric if column(array, at).ndim == 1]
    step = max(_NPY_CHUNK_BYTES // max(array[:1].nbytes, 8), 1)

    def chunks(positions: list[int], label: int | None) -> Chunks:
        for at in set(positions) - set(numeric):
            raise InputError(f"column {quote(names[at])} does not hold real numbers")
        for start in range(0, size, step):
            part = _mapped(path)[start : start + step]  # a map of its own, whose pages go with it
            columns = [column(part, at) for at in positions]
            if label is not None:
                columns.append(column(part, label).astype(str).astype(object))
            yield Chunk(columns, min((start + step) / size, 1))

    return Table(names, numeric, chunks, rows=size)


def _mapped(path: Path) -> NDArray[Any]:
    """A vector of records, or a table."""
    try:
        array = np.asarray(np.lib.format.open_memmap(path, mode="r"))
    except (ValueError, EOFError, OverflowError, TypeError, SyntaxError, TokenError) as error:
        raise InputError(f"it is not a whole NPY file of numbers: {error}") from None
    if array.ndim == 1 or (array.ndim == 2 and len(array) == 1):
        return array.reshape(-1) if array.dtype.names else array.reshape(-1, 1)
    if array.ndim != 2 or array.dtype.names:
        raise InputError(f"it must hold a vector or a table, but its shape is {array.shape}")
    return array
