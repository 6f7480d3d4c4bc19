"""The sketch: a small, mergeable summary from which a fit follows, and its file format."""

from __future__ import annotations

from os import PathLike
from threading import Lock
from typing import Any

import numpy as np

from pcfmix._util.archive import damaged, read_archive, write_archive
from pcfmix._util.arrays import Floats, as_count, frozen
from pcfmix.data.gate import LARGEST_VALUE, Limits, as_column, as_limits
from pcfmix.data.points import Points
from pcfmix.data.sketch.accumulator import Accumulator

_KIND, _VERSION = "sketch", 1
_MOST_BYTES = 1 << 20  # 16,384 points take 0.4 MB
_LARGEST_TOTAL = 1e40


def write_sketch(path: str | PathLike[str], settled: Accumulator, force: bool) -> None:
    arrays = {
        "points": np.stack(settled.parts[0]),
        "window": np.array(settled.window),
        "left_out": np.array([settled.missing, settled.outside]),
    }
    write_archive(path, _KIND, _VERSION, arrays, force)


def read_sketch(path: str | PathLike[str]) -> Accumulator:
    arrays = read_archive(path, _KIND, _VERSION, _MOST_BYTES)
    is_complete = arrays.keys() == {"points", "window", "left_out"}
    if not (is_complete and _is_sound(**arrays)):
        raise damaged(path, _KIND)
    points = Points(*map(frozen, arrays["points"]))
    (low, high), (missing, outside) = arrays["window"].tolist(), arrays["left_out"].tolist()
    n = float(points.weights.sum())
    return Accumulator((low, high), parts=(points,), n=n, missing=missing, outside=outside)


def _is_sound(points: Floats, window: Floats, left_out: Floats) -> bool:
    if any(array.dtype.str[1:] != "f8" for array in (points, window, left_out)):
        return False
    if points.shape[:-1] != (3,) or not window.shape == left_out.shape == (2,):
        return False
    values, weights, cell_sigmas = points
    checks = (
        np.abs(points) <= LARGEST_VALUE,
        values[1:] > values[:-1],
        (values >= window[0]) & (values <= window[1]),
        (weights > 0) & (weights <= _LARGEST_TOTAL),
        cell_sigmas >= 0,
        window[0] < window[1],
        (left_out >= 0) & (left_out <= _LARGEST_TOTAL),
    )
    return all(check.all() for check in checks)


class Sketch:
    """A summary of one column of values, of a size that does not grow with their number.

    Feed it with `update`, add sketches with `+`, and pass it to `fit` in place of the values.
    Up to 16,384 distinct values are kept exactly, so share a sketch only as you would the data.
    With a `window` (low, high), either side of which may be None, values beyond are only counted.
    """

    def __init__(self, window: tuple[float | None, float | None] | None = None) -> None:
        self._contents = Accumulator(as_limits(window, "window"))
        self._settled: Accumulator | None = None
        self._lock = Lock()

    @classmethod
    def holding(cls, contents: Accumulator) -> Sketch:
        sketch = cls()
        sketch._contents = contents
        return sketch

    @property
    def points(self) -> Points:
        """The weighted points that stand for the values."""
        return self._settle().parts[0]

    @property
    def n(self) -> float:
        """The number of values summarised, or the sum of their weights. An int when whole."""
        return as_count(self._contents.n)

    @property
    def missing(self) -> float:
        """The number of NaN values that were left out."""
        return as_count(self._contents.missing)

    @property
    def outside(self) -> float:
        """The number of values that were left out for lying outside the window."""
        return as_count(self._contents.outside)

    @property
    def censored(self) -> tuple[float, float]:
        """Values that were only counted, at each end. Only a sketch read for one fit has any."""
        return self._contents.floored, self._contents.capped

    @property
    def window(self) -> Limits:
        """(low, high), with an infinity for an open side."""
        return self._contents.window

    def update(self, chunk: Any, sample_weight: Any = None) -> Sketch:
        """Add values and return this sketch. A chunk that is refused leaves it unchanged."""
        added = self._contents.of(as_column(chunk, sample_weight))
        with self._lock:
            self._contents, self._settled = self._contents + added, None
        return self

    def __add__(self, other: Sketch) -> Sketch:
        if not isinstance(other, Sketch):
            return NotImplemented
        return Sketch.holding(self._contents + other._contents)

    def __radd__(self, other: int) -> Sketch:
        """Let `sum(sketches)` start from 0."""
        is_start = isinstance(other, int) and other == 0
        return Sketch.holding(self._contents) if is_start else NotImplemented

    def __repr__(self) -> str:
        return f"Sketch(n={self.n})"

    def save(self, path: str | PathLike[str], *, force: bool = False) -> None:
        """Write the sketch, whole or not at all. Only `force` replaces another kind of file."""
        write_sketch(path, self._settle(), force)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Sketch:
        """Read a sketch that `save` wrote."""
        return cls.holding(read_sketch(path))

    def __reduce__(self) -> tuple[Any, ...]:
        return self.holding, (self._settle(),)

    def _settle(self) -> Accumulator:
        # Kept apart from the contents, so that looking at a sketch changes no later result.
        with self._lock:
            self._settled = self._settled or self._contents.settled()
            return self._settled
