"""The sketch: a small, mergeable summary from which a fit of the whole sample follows."""

from __future__ import annotations

from os import PathLike
from typing import Any

from pcfmix.base.arrays import EMPTY
from pcfmix.base.gate import as_column
from pcfmix.data.condense import condense
from pcfmix.data.points import Points, pool
from pcfmix.data.sketch_file import read_sketch, write_sketch
from pcfmix.data.summarise import EXACT_ROWS, summarise

_CELLS = 1024


class Sketch:
    """A summary of one column of values, of a size that does not grow with their number.

    Feed it with `update`, add sketches with `+`, and pass it to `fit` in place of the values.
    Up to 16,384 distinct values, fed that many at a time, are kept exactly.
    """

    def __init__(self) -> None:
        self._parts = [Points(EMPTY, EMPTY, EMPTY)]
        self._unpooled = 0
        self._missing = 0.0

    @property
    def points(self) -> Points:
        """The weighted points that stand for the values."""
        return pool(self._parts)

    @property
    def n(self) -> float:
        """The number of values, or the sum of their weights. An int when it is whole."""
        return as_count(sum(part.weights.sum() for part in self._parts))

    @property
    def missing(self) -> float:
        """The number of NaN values that were left out."""
        return as_count(self._missing)

    def update(self, chunk: Any, sample_weight: Any = None) -> Sketch:
        """Add values and return this sketch. A chunk that is refused leaves it unchanged."""
        return self._add(*summarise(as_column(chunk, sample_weight))[:2])

    def __add__(self, other: Sketch) -> Sketch:
        if not isinstance(other, Sketch):
            return NotImplemented
        return Sketch()._add(pool(self._parts + other._parts), self._missing + other._missing)

    def __radd__(self, other: int) -> Sketch:
        """Let `sum(sketches)` start from 0."""
        return self + Sketch() if other == 0 else NotImplemented

    def __repr__(self) -> str:
        return f"Sketch(n={self.n})"

    def save(self, path: str | PathLike[str]) -> None:
        """Write the sketch to `path`, which holds either the old file or the whole new one."""
        write_sketch(path, self.points, self._missing)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Sketch:
        """Read a sketch that `save` wrote."""
        loaded = cls()
        points, loaded._missing = read_sketch(path)
        loaded._parts = [points]
        return loaded

    def _add(self, points: Points, missing: float) -> Sketch:
        self._missing += missing
        if points.values.size:
            self._parts.append(points)
            self._unpooled += points.values.size
        # Pooling sorts everything, so it waits until enough has come to pay for that.
        if self._unpooled > EXACT_ROWS:
            pooled = self.points
            is_large = pooled.values.size > EXACT_ROWS
            self._parts = [condense(pooled, _CELLS) if is_large else pooled]
            self._unpooled = 0
        return self


def sketch(data: Any, sample_weight: Any = None) -> Sketch:
    """Summarise values in one threaded pass. `sample_weight` holds their frequencies."""
    return Sketch().update(data, sample_weight)


def as_count(total: float) -> float:
    """A sum of weights, as an int if only rounding keeps it from being whole."""
    return round(total) if abs(total - round(total)) <= 1e-13 * total else float(total)
