"""Data with several columns. Every pass over them goes through `Rows`, wherever they are kept."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pcfmix._util.arrays import EMPTY, Floats, Ints, frozen
from pcfmix._util.errors import InputError, TextError
from pcfmix._util.threads import map_in_order
from pcfmix.data.gate import (
    as_column,
    as_numbers,
    column_names,
    is_frame,
    numeric_columns,
    with_non_detects,
)
from pcfmix.data.non_detects import Bounded, from_text, with_one_limit

# All chosen by hand. The split into blocks and tasks decides the last digits of a sum.
_BLOCK_CELLS = 1 << 18  # once converted, a block is still in cache when its kernel reads it
_BLOCK_ROWS = 1 << 16
_FEWEST_TASK_CELLS = 1 << 18
_MOST_TASKS = 64
SEED = 1894  # any fixed number
LABEL, FIRST_ERROR = 0, 1  # columns of `Block.extras`
NO_EXTRAS = frozen(np.empty((0, 0)))


def add_up[Sum](results: Iterable[Sum]) -> Sum:
    return reduce(add, results)


class Block(NamedTuple):
    """Rows as kernels take them: read-only, contiguous float64, with NaN for a missing cell."""

    values: Floats  # (rows, d)
    weights: Floats  # (rows,) frequencies, or empty if all are 1
    # Each row's known component or NaN, and then any errors: d variances, or a d × d covariance.
    extras: Floats = NO_EXTRAS

    @property
    def counts(self) -> Floats:
        """The weights, written out."""
        return self.weights if self.weights.size else np.ones(len(self.values))

    def take(self, rows: Any) -> Block:
        weights = frozen(self.weights[rows]) if self.weights.size else EMPTY
        extras = frozen(self.extras[rows]) if self.extras.size else NO_EXTRAS
        return Block(frozen(self.values[rows]), weights, extras)

    def weighted(self, weights: Floats) -> Block:
        return Block(self.values, frozen(weights), self.extras)

    @property
    def cells(self) -> Floats:
        """The values, with any extras beside them."""
        return np.hstack([self.values, self.extras]) if self.extras.size else self.values

    def parted(self, d: int) -> Block:
        """From a block whose values are `cells`."""
        if d == self.values.shape[1]:
            return self
        return Block(frozen(self.values[:, :d]), self.weights, frozen(self.values[:, d:]))

    def thinned(self, size: int) -> Block:
        """As `Rows.subsample`."""
        weights, cells = self.weights if self.weights.size else None, self.cells
        few = ArrayRows((cells,), weights, cells.shape[1], None).subsample(size)
        return few.parted(self.values.shape[1])


def no_rows(d: int) -> Block:
    return Block(frozen(np.empty((0, d))), EMPTY)


class Rows(ABC):
    """A table of `d` columns that can be read many times. `names` is None if it has none."""

    d: int
    names: tuple[str, ...] | None
    limits: Floats | None = None  # (2, d), if some cells were given as non-detects
    classes: tuple[str, ...] = ()  # the label of each of the first components, if rows have labels

    @abstractmethod
    def subsample(self, size: int) -> Block:
        """Every row with its weight, if there are at most `size` rows.

        Otherwise about `size` of them, drawn from the whole table and the same on every call.
        Their weights then matter only in proportion.
        """

    @abstractmethod
    def total[Sum](self, work: Callable[[Block], Sum]) -> Sum:
        """Apply `work` to every row, a block at a time, and add the results with `+`.

        `work` and its results can be pickled. It takes a block of any size, even an empty one.
        """


@dataclass(frozen=True, eq=False)
class ArrayRows(Rows):
    """Rows in memory, in the user's own dtype and layout. Passes run on all cores.

    `parts` hold the columns side by side: one (n, d) array, or an (n, 1) array for each.
    """

    parts: tuple[NDArray[Any], ...]
    weights: NDArray[Any] | None
    d: int
    names: tuple[str, ...] | None
    limits: Floats | None = None

    @property
    def size(self) -> int:
        return len(self.parts[0])

    def read(self, rows: slice | Ints) -> Block:
        cells = [_unmasked(part[rows]) for part in self.parts]
        values = cells[0] if len(cells) == 1 else np.concatenate(cells, axis=1, dtype=np.float64)
        return Block(frozen(values), EMPTY if self.weights is None else frozen(self.weights[rows]))

    def slices(self, rows: range) -> Iterator[slice]:
        """Cut a range into blocks, so that no large input is copied whole."""
        step = max(min(_BLOCK_CELLS // self.d, _BLOCK_ROWS) // 256, 1) * 256
        for start in range(rows.start, max(rows.stop, 1), step):
            yield slice(start, min(start + step, rows.stop))

    def tasks(self) -> list[range]:
        """Split the rows for threads. The split depends on the shape alone."""
        most = max(min(self.size * self.d // _FEWEST_TASK_CELLS, self.size, _MOST_TASKS), 1)
        count = 1 << (most.bit_length() - 1)
        return [range(i * self.size // count, (i + 1) * self.size // count) for i in range(count)]

    def total[Sum](self, work: Callable[[Block], Sum]) -> Sum:
        def subtotal(rows: range) -> Sum:
            return add_up(work(self.read(part)) for part in self.slices(rows))

        return add_up(map_in_order(subtotal, self.tasks()))

    def subsample(self, size: int) -> Block:
        if self.size <= size:
            return self.read(slice(None))
        # One row from each of `size` equal stretches, so that sorted data are covered evenly.
        places = (np.arange(size) + np.random.default_rng(SEED).random(size)) / size
        rows, counts = np.unique(self._rows_at(places), return_counts=True)
        return Block(self.read(rows).values, frozen(counts) if counts.max() > 1 else EMPTY)

    def _rows_at(self, places: Floats) -> Ints:
        """The rows at these increasing shares of the total weight."""
        if self.weights is None:
            edges = np.arange(places.size + 1) * self.size // places.size
            jitter = places * places.size % 1
            return edges[:-1] + (jitter * np.diff(edges)).astype(np.int64)
        targets = places * self.weights.sum(dtype=np.float64)
        rows, below = np.zeros(places.size, dtype=np.int64), 0.0
        for part in self.slices(range(self.size)):
            ends = below + np.cumsum(self.weights[part], dtype=np.float64)
            here = slice(*np.searchsorted(targets, [below, ends[-1]]))
            rows[here] = part.start + np.searchsorted(ends, targets[here], side="right")
            below = ends[-1]
        return rows


def as_rows(data: Any, sample_weight: Any = None) -> Rows:
    """Check an (n, d) array or a frame, and its frequencies. `Rows` pass through."""
    if not isinstance(data, Rows):
        return array_rows(data, sample_weight)
    if sample_weight is not None:
        raise InputError("these rows carry their own weights, so they take no sample_weight")
    return data


def array_rows(data: Any, sample_weight: Any = None, names: Any = None) -> ArrayRows:
    """Rows over an array or a frame, uncopied. `names` override a frame's."""
    if is_frame(data) and column_names(data):
        # Column by column, since a frame that is converted whole is often copied whole.
        names = column_names(data) if names is None else names
        try:
            parts = tuple(column[:, None] for column in numeric_columns(data))
        except TextError:
            if not (bounded := from_text(data, "data")):
                raise
            return array_rows(bounded, sample_weight, names)
    elif isinstance(data := with_non_detects(data, "data"), Bounded):
        values, limits = with_one_limit(data, names)
        return replace(array_rows(values, sample_weight, names), limits=limits)
    else:
        array = as_numbers(data, "data")
        parts = (data if hasattr(data, "filled") and data.dtype != object else array,)
    if parts[0].ndim != 2 or parts[0].shape[1] == 0:
        raise InputError(f"data must have shape (n,) or (n, d), not {parts[0].shape}")
    weights = as_column(np.asarray(parts[0])[:, 0], sample_weight).weights
    d = sum(part.shape[1] for part in parts)
    return ArrayRows(parts, weights, d, None if names is None else tuple(map(str, names)))


def _unmasked(cells: NDArray[Any]) -> NDArray[Any]:
    is_masked = hasattr(cells, "mask")  # naming the class would import numpy.ma, which is slow
    return np.ma.filled(cells.astype(np.float64), np.nan) if is_masked else cells
