"""Dask arrays, series and frames, on whichever scheduler is in use."""

import math
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np

from pcfmix._util.errors import InputError
from pcfmix.data.annotations import as_errors, coded_labels
from pcfmix.data.gate import as_numbers
from pcfmix.data.rows import add_up
from pcfmix.engines.partitioned import (
    Column,
    Partitioned,
    Task,
    not_numbers,
    run_task,
    value_columns,
)

_FAN_IN = 16  # results that one task adds; chosen by hand


class DaskRows(Partitioned):
    def __init__(self, data: Any, sample_weight: Any) -> None:
        if isinstance(data, da.Array):
            self.names, table = None, _as_table(data, "data")
            self.d = table.shape[1]
        else:
            table = data.to_frame() if data.ndim == 1 else data
            places = value_columns(table.columns, sample_weight)
            self.d, self.names = len(places), tuple(str(table.columns[i]) for i in places)
            for name, dtype in table.dtypes.items():
                _check_type(name, dtype)
        # Each partition is a table, with its weights as one more column, beside it, or absent.
        self._weight_column: int | None = None
        self._weights: list[Any] | None = None
        if self.names and isinstance(sample_weight, str):
            self._weight_column = list(table.columns).index(sample_weight)
        elif self.names and hasattr(sample_weight, "map_partitions"):
            table, self._weight_column = _joined(table, sample_weight), self.d
        elif sample_weight is not None:
            self._weights = _partitions(_matching(table, sample_weight))
        self._tables = _partitions(table)

    def fold[Sum](self, task: Task[Sum]) -> Sum:
        run = dask.delayed(partial(_run, task, self._weight_column), pure=False)
        weights = self._weights or [None] * len(self._tables)
        level = [run(*pair, i) for i, pair in enumerate(zip(self._tables, weights, strict=True))]
        while len(level) > 1:
            starts = range(0, len(level), _FAN_IN)
            level = [dask.delayed(add_up)(level[i : i + _FAN_IN]) for i in starts]
        return level[0].compute()


def _run[Sum](
    task: Task[Sum], weight_column: int | None, table: Any, weights: Any, number: int
) -> Sum:
    if weight_column is not None:
        weights = table.iloc[:, weight_column]
        table = table.iloc[:, np.arange(table.shape[1]) != weight_column]
    return run_task(task, [(table, weights)], number)


def _partitions(collection: Any) -> list[Any]:
    delayed = collection.to_delayed()
    return delayed.ravel().tolist() if isinstance(collection, da.Array) else delayed


def _check_type(name: Any, dtype: Any) -> None:
    """Columns of objects, such as decimals, and categories are checked as they are read."""
    if dtype.kind not in "fiubO" or str(dtype).startswith("string"):
        raise not_numbers(name, dtype)


def _as_table(array: Any, name: str) -> Any:
    """The array with shape (n, d), in chunks of whole rows."""
    as_numbers(np.empty(0, array.dtype), name)
    if array.ndim not in (1, 2) or not math.prod(array.shape[1:]) >= 1:
        raise InputError(f"{name} must have shape (n,) or (n, d) with d known, not {array.shape}")
    return array[:, None] if array.ndim == 1 else array.rechunk({1: -1})


def _joined(frame: Any, weights: Any) -> Any:
    """Pair rows with their weights within one graph, so that a shuffle moves both alike."""
    if weights.ndim != 1:
        raise InputError("sample_weight must be a series or the name of a column, not a frame")
    _check_type("sample_weight", weights.dtype)
    _check_partitions(frame, weights)
    meta = _beside(frame._meta, weights._meta)
    return frame.map_partitions(
        _beside, weights, meta=meta, align_dataframes=False, enforce_metadata=False
    )


def _beside(table: Any, weights: Any) -> Any:
    if len(table) != len(weights):
        raise InputError(
            f"sample_weight must be partitioned as the data are, but one partition has "
            f"{len(weights)} entries for {len(table)} rows"
        )
    joined = table.copy(deep=False)
    joined.insert(table.shape[1], "weight", weights.array, allow_duplicates=True)
    return joined


def _matching(table: Any, weights: Any) -> Any:
    """The weights, cut where the table is."""
    if isinstance(weights, str):
        raise InputError(f"sample_weight is {weights!r}, but an array has no named columns")
    if hasattr(weights, "to_dask_array"):
        weights = weights.to_dask_array(lengths=True)
    if not isinstance(weights, da.Array):
        weights = da.from_array(as_numbers(weights, "sample_weight"))
    weights = _as_table(weights, "sample_weight")
    if math.isnan(weights.shape[0]):  # as after a filter; each pair is checked as it is read
        _check_partitions(table, weights)
        return weights
    if isinstance(table, da.Array):
        sizes = (
            table.copy().compute_chunk_sizes() if math.isnan(table.shape[0]) else table
        ).chunks[0]
    else:
        sizes = tuple(table.map_partitions(len).compute())
    if sum(sizes) != weights.shape[0]:
        raise InputError(f"sample_weight has {weights.shape[0]} entries for {sum(sizes)} values")
    return weights.rechunk({0: sizes})


def _check_partitions(table: Any, weights: Any) -> None:
    if table.npartitions != weights.npartitions:
        raise InputError(
            "sample_weight must be partitioned as the data are, but it has "
            f"{weights.npartitions} partitions and they have {table.npartitions}"
        )


def distinct(frame: Any, name: str, most: int) -> list[Any]:
    return (
        frame[name].dropna().unique().head(most, npartitions=-1, compute=False).compute().tolist()
    )


def widened(frame: Any, columns: list[Column]) -> Any:
    return frame.map_partitions(partial(_widened, columns), meta=_widened(columns, frame._meta))


def _widened(columns: list[Column], table: Any) -> Any:
    wide = table.iloc[:, :0].copy()
    for at, column in enumerate(columns):
        if isinstance(column, tuple):
            name, codes = column
            cells = np.nan if name is None else table[name].astype(object).map(codes).astype(float)
        else:
            cells = column if isinstance(column, float) else table[column]
        wide[f"c{at}"] = cells
    return wide


def widened_array(
    data: Any, errors: Any, labels: Any, k: int | None
) -> tuple[Any, int, tuple[str, ...]]:
    """The array with a label's code and any errors after its d columns; d; and the classes."""
    table = _as_table(data if isinstance(data, da.Array) else data.to_dask_array(True), "data")
    table = table.copy().compute_chunk_sizes() if math.isnan(table.shape[0]) else table
    (n, d), classes = table.shape, tuple[str, ...]()
    parts = [table, da.full((n, 1), np.nan, chunks=(table.chunks[0], 1))]
    if labels is not None:  # one number for each row, which memory can hold
        classes, codes = coded_labels(labels.compute() if hasattr(labels, "compute") else labels, k)
        if codes.size != n:
            raise InputError(f"labels has {codes.size:,} entries for {n:,} rows")
        parts[1] = da.from_array(codes[:, None])
    if isinstance(errors, da.Array) and errors.shape in ((n, d), (n, d, d)):
        parts.append(errors.reshape(n, -1))
    elif errors is not None:
        parts.append(da.from_array(as_errors(errors, n, d), name=False))
    return da.hstack([part.rechunk((table.chunks[0], -1)) for part in parts]), d, classes
