"""What every engine shares: each pass runs a task on every partition and adds the results."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from pcfmix._util.arrays import EMPTY, Floats, frozen
from pcfmix._util.errors import InputError
from pcfmix._util.threads import on_one_thread
from pcfmix.data.gate import Limits, as_column, as_limits
from pcfmix.data.rows import SEED, ArrayRows, Block, Rows, add_up, array_rows
from pcfmix.data.sketch.accumulator import Accumulator
from pcfmix.data.sketch.sketch import Sketch

# Takes a partition's pieces (at least one, perhaps empty) and its number.
type Task[Sum] = Callable[[Iterable[ArrayRows], int], Sum]
# A frame's column by name; a constant; or a column of labels, if any, with their codes.
type Column = str | float | tuple[str | None, dict[Any, float]]


class Partitioned(Rows):
    """Rows that an engine holds in partitions."""

    @abstractmethod
    def fold[Sum](self, task: Task[Sum]) -> Sum:
        """Run `task` on every partition, and add the results in a tree that keeps their order."""

    def total[Sum](self, work: Callable[[Block], Sum]) -> Sum:
        return self.fold(partial(_total, work))

    def subsample(self, size: int) -> Block:
        reservoir: Reservoir = self.fold(partial(_draw, size))
        return reservoir.block()

    def sketch(self, window: Any, focus: Sequence[tuple[float, float]], censor: Limits) -> Sketch:
        if self.d != 1:
            raise InputError(
                f"a sketch summarises one column, but the data have {self.d}; select one"
            )
        empty = Accumulator(as_limits(window, "window"), tuple(focus), censor=censor)
        return Sketch.holding(self.fold(partial(_accumulate, empty)))


def run_task[Sum](task: Task[Sum], pieces: Iterable[tuple[Any, Any]], number: int) -> Sum:
    """Run a task on a worker, over pairs of (n, d) values and their weights or None."""
    with on_one_thread():  # the engine already has a task on every core
        return task((array_rows(*piece) for piece in pieces), number)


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


def _total[Sum](work: Callable[[Block], Sum], pieces: Iterable[ArrayRows], _: int) -> Sum:
    return add_up(piece.total(work) for piece in pieces)


def _accumulate(empty: Accumulator, pieces: Iterable[ArrayRows], _: int) -> Accumulator:
    return add_up(empty.of(as_column(piece.parts[0], piece.weights)) for piece in pieces)


@dataclass(frozen=True, eq=False)
class Reservoir:
    """A random subsample that partitions draw on their own, in one pass, and merge with `+`.

    It has the `size + 1` rows of highest priority, which is a row's weight over a uniform draw.
    """

    size: int
    values: Floats
    weights: Floats
    priorities: Floats

    def __add__(self, other: Reservoir) -> Reservoir:
        return _highest(
            self.size,
            np.concatenate([self.values, other.values]),
            np.concatenate([self.weights, other.weights]),
            np.concatenate([self.priorities, other.priorities]),
        )

    def block(self) -> Block:
        values, weights = self.values, self.weights
        if weights.size > self.size:
            # A row got in with chance min(weight / bar, 1), so this makes weighted sums unbiased.
            bar = self.priorities.argmin()
            values = np.delete(values, bar, axis=0)
            weights = np.maximum(np.delete(weights, bar) / self.priorities[bar], 1.0)
        return Block(frozen(values), EMPTY if (weights == 1).all() else frozen(weights))


def _draw(size: int, pieces: Iterable[ArrayRows], number: int) -> Reservoir:
    """Sample the partition with this number. A task that is run again draws the same rows."""
    generator = np.random.default_rng([SEED, number])

    def reservoir(block: Block) -> Reservoir:
        weights = block.counts
        return _highest(size, block.values, weights, weights / (1 - generator.random(weights.size)))

    return add_up(reservoir(piece.read(slice(None))) for piece in pieces)


def _highest(size: int, values: Floats, weights: Floats, priorities: Floats) -> Reservoir:
    kept = np.flatnonzero(weights)
    if kept.size > size + 1:
        kept = np.sort(np.argpartition(priorities, -size - 1)[-size - 1 :])
    return Reservoir(size, values[kept], weights[kept], priorities[kept])
