"""What every engine shares: each pass runs a task on every partition and adds the results."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce
from operator import add
from typing import Any

from pcfmix._util.errors import InputError
from pcfmix._util.threads import on_one_thread
from pcfmix.data.gate import Limits, as_column, as_limits
from pcfmix.data.rows import ArrayRows, Block, Rows, Sum, array_rows
from pcfmix.data.sketch.accumulator import Accumulator
from pcfmix.data.sketch.sketch import Sketch
from pcfmix.engines.reservoir import Reservoir, draw_reservoir

# Takes a partition's pieces (at least one, perhaps empty) and its number.
Task = Callable[[Iterable[ArrayRows], int], Sum]


class Partitioned(Rows):
    """Rows that an engine holds in partitions."""

    @abstractmethod
    def fold(self, task: Task[Sum]) -> Sum:
        """Run `task` on every partition, and add the results in a tree that keeps their order."""

    def total(self, work: Callable[[Block], Sum]) -> Sum:
        return self.fold(partial(_total, work))

    def subsample(self, size: int) -> Block:
        reservoir: Reservoir = self.fold(partial(draw_reservoir, size))
        return reservoir.block()

    def sketch(self, window: Any, focus: Sequence[tuple[float, float]], censor: Limits) -> Sketch:
        if self.d != 1:
            raise InputError(
                f"a sketch summarises one column, but the data have {self.d}; select one"
            )
        empty = Accumulator(as_limits(window, "window"), tuple(focus), censor=censor)
        return Sketch.holding(self.fold(partial(_accumulate, empty)))


def run_task(task: Task[Sum], pieces: Iterable[tuple[Any, Any]], number: int) -> Sum:
    """Run a task on a worker, over pairs of (n, d) values and their weights or None."""
    with on_one_thread():  # the engine already has a task on every core
        return task((array_rows(*piece) for piece in pieces), number)


def add_up(results: Iterable[Sum]) -> Sum:
    return reduce(add, results)


def value_columns(columns: Sequence[Any], sample_weight: Any) -> list[int]:
    """The positions of a frame's columns, without the one that `sample_weight` may name."""
    is_named = isinstance(sample_weight, str)
    if is_named and list(columns).count(sample_weight) != 1:
        raise InputError(
            f"sample_weight must name exactly one column, but it is {sample_weight!r} "
            f"and the columns are {list(columns)}"
        )
    places = [i for i, name in enumerate(columns) if not (is_named and name == sample_weight)]
    if not places:
        raise InputError("the data have no column of values")
    return places


def not_numbers(column: Any, kind: Any) -> InputError:
    return InputError(
        f"column {column!r} must hold real numbers, but its type is {kind}; "
        "convert it, or select the other columns"
    )


def _total(work: Callable[[Block], Sum], pieces: Iterable[ArrayRows], _: int) -> Sum:
    return add_up(piece.total(work) for piece in pieces)


def _accumulate(empty: Accumulator, pieces: Iterable[ArrayRows], _: int) -> Accumulator:
    return add_up(empty.of(as_column(piece.parts[0], piece.weights)) for piece in pieces)
