"""The sketch: a small, mergeable summary from which a fit follows, and its file format."""

from __future__ import annotations

from dataclasses import replace
from os import PathLike
from threading import Lock
from typing import Any

import numpy as np

from pcfmix._util.archive import damaged, read_archive, write_archive
from pcfmix._util.arrays import Floats, as_count, frozen
from pcfmix.data.gate import LARGEST_VALUE, Limits, as_column, as_limits
from pcfmix.data.points import NO_SPANS, Points
from pcfmix.data.sketch.accumulator import Accumulator
from pcfmix.data.sketch.condense import fewer_spans

_KIND, _VERSION = "sketch", 2
_MOST_BYTES = 1 << 22  # 16,384 points take 0.4 MB, and so may their squares and each side's limits
_MOST_SPANS = 1 << 14
_MEMBERS = {"points", "window", "left_out", "spans", "squares", "surplus"}
_LARGEST_TOTAL = 1e50  # a file with a larger weight or count is damaged; chosen by hand


class Sketch:
    """A summary of one column of values, of a size that does not grow with their number.

    Feed it with `update`, add sketches with `+`, and pass it to `fit` in place of the values.
    Up to 16,384 distinct values are kept exactly, so share a sketch only as you would the data.

    Parameters
    ----------
    window : (float or None, float or None), optional
        Values beyond (low, high) are only counted. None leaves a side open.

    Attributes
    ----------
    n, missing, outside : int or float
        The total weight of the values summarised, of NaNs, and of values beyond the window.
    window : (float, float)
        With an infinity for an open side.
    points : Points
        The weighted points that stand for the values.
    censored : (float, float)
        The values that were only counted, at each end. Only a sketch read for one fit has any.

    Examples
    --------
    >>> import pcfmix as pm
    >>> first = pm.Sketch(window=(0, None)).update([1.5, 2.5, -1.0, float("nan")])
    >>> both = first + pm.Sketch(window=(0, None)).update([2.5], sample_weight=[3])
    >>> both.n, both.missing, both.outside
    (5, 1, 1)
    >>> both.points.weights
    array([1., 4.])
    """

    def __init__(self, window: tuple[float | None, float | None] | None = None) -> None:
        self._contents = Accumulator(as_limits(window, "window"))
        self._settled: Accumulator | None = None
        self._lock = Lock()

    @classmethod
    def holding(cls, contents: Accumulator) -> Sketch:
        """Wrap an accumulator. This is for the package's own readers."""
        sketch = cls()
        sketch._contents = contents
        return sketch

    @property
    def points(self) -> Points:
        """The weighted points that stand for the values."""
        return self._settle().parts[0]

    @property
    def contents(self) -> Accumulator:
        """All that it holds. This is for the package's own readers."""
        return self._settle()

    @property
    def n(self) -> float:
        """The number of values summarised, or the sum of their weights. An int when whole."""
        return as_count(self._contents.n + self._contents.spans[-1].sum())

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
        """Add values. A chunk that is refused leaves it unchanged.

        Parameters
        ----------
        chunk : array_like of shape (n,)
            The values. NaN and masked ones are counted as missing. Text such as "<0.5" is a limit.
        sample_weight : array_like of shape (n,), optional
            How many times each value occurs, or if not whole numbers, sampling weights.

        Returns
        -------
        Sketch
            This one, so that calls can be chained.
        """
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
        """Write the sketch to a file, whole or not at all.

        Parameters
        ----------
        path : str or path-like
            Where to write. An earlier sketch there is replaced.
        force : bool, default False
            Whether to replace any other kind of file too.
        """
        settled = self._settle()
        arrays = {
            "points": np.stack(settled.parts[0]),
            "window": np.array(settled.window),
            "left_out": np.array([settled.missing, settled.outside]),
            "spans": fewer_spans(settled.spans, _MOST_SPANS // 2),
            "squares": np.stack(settled.squares.parts[0]) if settled.squares else np.empty((3, 0)),
            "surplus": np.array(settled.surplus),
        }
        write_archive(path, _KIND, _VERSION, arrays, force)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Sketch:
        """Read a sketch from a file.

        Parameters
        ----------
        path : str or path-like
            A file that `save` wrote.

        Returns
        -------
        Sketch
            It can be fitted, updated and added to others, like the one that was saved.
        """
        arrays = read_archive(path, _KIND, _VERSION, _MOST_BYTES)
        if arrays.keys() == {"points", "window", "left_out"}:  # version 1, of frequencies
            arrays |= {"spans": NO_SPANS, "squares": np.empty((3, 0)), "surplus": np.array(0.0)}
        if not (arrays.keys() == _MEMBERS and _is_sound(**arrays)):
            raise damaged(path, _KIND)
        (low, high), (missing, outside) = arrays["window"].tolist(), arrays["left_out"].tolist()
        points, squares = (
            Accumulator((low, high), parts=(Points(*map(frozen, rows)),), n=float(rows[1].sum()))
            for rows in (arrays["points"], arrays["squares"])
        )
        return cls.holding(
            replace(
                points,
                missing=missing,
                outside=outside,
                spans=frozen(arrays["spans"]),
                squares=squares if squares.n else None,
                surplus=float(arrays["surplus"]),
            )
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return self.holding, (self._settle(),)

    def _settle(self) -> Accumulator:
        # Kept apart from the contents, so that looking at a sketch changes no later result.
        with self._lock:
            self._settled = self._settled or self._contents.settled()
            return self._settled


def _is_sound(
    points: Floats,
    window: Floats,
    left_out: Floats,
    spans: Floats,
    squares: Floats,
    surplus: Floats,
) -> bool:
    if any(
        array.dtype.str[1:] != "f8" for array in (points, window, left_out, spans, squares, surplus)
    ):
        return False
    if any(rows.shape[:-1] != (3,) for rows in (points, spans, squares)):
        return False
    if not window.shape == left_out.shape == (2,) or surplus.shape:
        return False
    checks = [
        window[0] < window[1],
        *((counts >= 0) & (counts <= _LARGEST_TOTAL) for counts in (left_out, surplus, spans[2])),
        (spans[0] < spans[1]) & (np.abs(spans[:2]).min(axis=0) <= LARGEST_VALUE),
        np.isinf(spans[:2]).any(axis=0),
    ]
    for rows in (points, squares):
        values, weights, cell_sigmas = rows
        checks += [
            np.abs(rows) <= LARGEST_VALUE,
            values[1:] > values[:-1],
            (values >= window[0]) & (values <= window[1]),
            (weights > 0) & (weights <= _LARGEST_TOTAL),
            cell_sigmas >= 0,
        ]
    return all(check.all() for check in checks)
