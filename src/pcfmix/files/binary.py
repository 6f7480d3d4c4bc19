"""Parquet and NPY files."""

from pathlib import Path
from typing import Any

import numpy as np

from pcfmix.base.arrays import Floats
from pcfmix.base.errors import InputError
from pcfmix.files.table import Table, numbered

_PARQUET = "read_parquet($path, hive_partitioning = false)"
_NUMBER_TYPES = ("INT", "INTEGER", "FLOAT", "DOUBLE", "DECIMAL")


def open_parquet(path: Path) -> Table:
    from pcfmix.files.engine import connect  # NPY files need not wait for DuckDB

    with connect(path) as (engine, source):
        schema = engine.execute(f"DESCRIBE FROM {_PARQUET}", {"path": source}).fetchall()
    names = [row[0] for row in schema]
    kinds = [row[1] for row in schema]
    numeric = [
        position
        for position, kind in enumerate(kinds)
        if kind.partition("(")[0].endswith(_NUMBER_TYPES) and not kind.endswith("]")
    ]

    def load(positions: list[int]) -> list[Floats]:
        for position in positions:
            if position not in numeric:
                raise InputError(f"column {names[position]!r} holds {kinds[position]}, not numbers")
        fields = ", ".join(f"coalesce(#{p + 1}::DOUBLE, 'nan') AS c{p}" for p in positions)
        with connect(path) as (engine, source):
            found = engine.execute(
                f"SELECT {fields} FROM {_PARQUET}", {"path": source}
            ).fetchnumpy()
        return [np.asarray(found[f"c{position}"]) for position in positions]

    return Table(names, numeric, load)


def open_npy(path: Path) -> Table:
    try:
        array = np.lib.format.open_memmap(path, mode="r")
    except (ValueError, EOFError, OverflowError) as error:
        raise InputError(f"{path} is not a whole NPY file of numbers: {error}") from None
    columns: list[Any]
    if array.dtype.names and array.ndim == 1:
        names, columns = list(array.dtype.names), [array[name] for name in array.dtype.names]
    elif array.ndim == 1 or (array.ndim == 2 and len(array) == 1):
        names, columns = numbered(1), [array.reshape(-1)]
    elif array.ndim == 2:
        names, columns = numbered(array.shape[1]), list(array.T)
    else:
        raise InputError(f"{path} must hold a vector or a table, but its shape is {array.shape}")
    numeric = [position for position, column in enumerate(columns) if column.dtype.kind in "fiu"]
    return Table(names, numeric, lambda positions: [columns[position] for position in positions])
