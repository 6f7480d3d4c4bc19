"""Spark DataFrames, read through Arrow. The workers need pcfmix installed."""

import pickle
import uuid
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark import InheritableThread, TaskContext
from pyspark.sql import functions, types

from pcfmix._util.arrays import Floats
from pcfmix._util.errors import InputError
from pcfmix._util.threads import interruptibly
from pcfmix.data.rows import add_up
from pcfmix.engines.partitioned import (
    Column,
    Partitioned,
    Task,
    not_numbers,
    run_task,
    value_columns,
)

# Both chosen by hand.
_FAN_IN = 256  # every level of the tree is a shuffle, so there is one, and it is wide
_PIECE_CELLS = 1 << 21  # Arrow's batches are joined up to this size
_RESULTS = "branch long, number long, result binary"
_NUMBERS = (types.NumericType, types.BooleanType, types.NullType)


class SparkRows(Partitioned):
    def __init__(self, frame: Any, sample_weight: Any) -> None:
        if not isinstance(sample_weight, str | None):
            raise InputError(
                "a Spark DataFrame has no row order, so sample_weight must name one of its columns"
            )
        if frame.isStreaming:
            raise InputError("a streaming DataFrame has no end; sketch each batch and add them")
        for field in frame.schema.fields:
            if not isinstance(field.dataType, _NUMBERS):
                raise not_numbers(field.name, field.dataType.simpleString())
        places = value_columns(frame.columns, sample_weight)
        self.d, self.names = len(places), tuple(frame.columns[i] for i in places)
        if sample_weight is not None:
            places.append(frame.columns.index(sample_weight))
        plain = _numbered(frame)
        self._frame = plain.select(*(functions.col(f"c{i}").cast("double") for i in places))
        self._width = len(places)

    def fold[Sum](self, task: Task[Sum]) -> Sum:
        run = partial(_run, task, self.d, self._width)
        leaves = self._frame.mapInArrow(run, _RESULTS)
        branches = leaves.repartition("branch").sortWithinPartitions("number")
        found = sorted(_collect(branches.mapInArrow(_merge, _RESULTS)))
        if not found:  # Spark starts no task for a frame with no rows
            return run_task(task, _pieces([], self.d, self._width), 0)
        total = _add_pickled(row.result for row in found)
        if isinstance(total, InputError):
            raise total
        return total


def distinct(frame: Any, name: str, most: int) -> list[Any]:
    plain, at = _numbered(frame), frame.columns.index(name)
    return [row[0] for row in _collect(plain.select(f"c{at}").dropna().distinct().limit(most))]


def widened(frame: Any, columns: list[Column]) -> Any:
    def cells(column: Column) -> Any:
        if isinstance(column, tuple):
            name, codes = column
            found = functions.lit(None).cast("double")
            for label, code in codes.items():
                found = functions.when(cells(str(name)) == label, code).otherwise(found)
            return found
        if isinstance(column, float):
            return functions.lit(column)
        return functions.col(f"c{frame.columns.index(column)}")

    return _numbered(_numbered(frame).select(*map(cells, columns)))


def _numbered(frame: Any) -> Any:
    """With its columns named by position, since Spark would parse a name with a dot in it."""
    return frame.toDF(*(f"c{i}" for i in range(len(frame.columns))))


def _collect(frame: Any) -> list[Any]:
    """From another thread, since a call to Java that Ctrl-C breaks into fails in odd ways."""
    if ".connect." in type(frame).__module__:  # it calls no Java, and has no context
        return frame.collect()
    context = frame.sparkSession.sparkContext
    context.addJobTag(tag := f"pcfmix-{uuid.uuid4().hex}")
    try:
        return interruptibly(frame.collect, InheritableThread)  # with the tag and the job group
    except KeyboardInterrupt:
        context.cancelJobsWithTag(tag)
        raise
    finally:
        context.removeJobTag(tag)


def _run[Sum](task: Task[Sum], d: int, width: int, batches: Iterable[Any]) -> Iterator[Any]:
    number = TaskContext.get().partitionId()
    try:
        result: Sum | InputError = run_task(task, _pieces(batches, d, width), number)
    except InputError as error:  # if raised, Spark would retry it and bury it in a Java trace
        result = error
        for _ in batches:
            pass
    yield _as_batch(number // _FAN_IN, number, result)


def _merge(batches: Iterable[Any]) -> Iterator[Any]:
    rows = (row for batch in batches for row in batch.to_pylist())
    for branch, members in groupby(rows, key=lambda row: row["branch"]):
        yield _as_batch(branch, 0, _add_pickled(row["result"] for row in members))


def _as_batch(branch: int, number: int, result: Any) -> Any:
    return pa.record_batch(
        {"branch": [branch], "number": [number], "result": [pickle.dumps(result)]}
    )


def _add_pickled(results: Iterable[bytes]) -> Any:
    """The sum of our own tasks' results, or the first refusal among them."""

    def opened(pickled: bytes) -> Any:
        if isinstance(result := pickle.loads(pickled), InputError):
            raise result
        return result

    try:
        return add_up(map(opened, results))
    except InputError as error:
        return error


def _pieces(batches: Iterable[Any], d: int, width: int) -> Iterator[tuple[Floats, Floats | None]]:
    """A partition's values and weights, in pieces of bounded size. Nulls become NaN."""

    def joined(held: list[Floats]) -> tuple[Floats, Floats | None]:
        table = np.concatenate([np.empty((0, width)), *held])
        return table[:, :d], table[:, d] if width > d else None

    held, cells = [], 0
    for batch in batches:
        held.append(np.column_stack([c.to_numpy(zero_copy_only=False) for c in batch.columns]))
        cells += held[-1].size
        if cells >= _PIECE_CELLS:
            yield joined(held)
            held, cells = [], 0
    yield joined(held)
