"""What a sketch holds: values not yet summarised, summaries not yet merged, and counts.

Both steps wait until enough has come. That pays for their fixed costs, and it shows a faint
peak or a tie that no small chunk would.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import numpy as np

from pcfmix._util.arrays import EMPTY, Floats
from pcfmix._util.errors import InputError
from pcfmix.data.copies import repetition
from pcfmix.data.gate import OPEN, Column, Limits, check_magnitude
from pcfmix.data.points import NO_SPANS, Points, pool, take
from pcfmix.data.precision import clipped, with_limits
from pcfmix.data.sketch.condense import condense
from pcfmix.data.sketch.summarise import EXACT_ROWS, present, summarise
from pcfmix.data.sketch.weighing import (
    are_sampling_weights,
    column_repeats,
    pooled_spans,
    squared,
    without_non_detects,
)

_COUNTS = ("n", "missing", "outside", "floored", "capped")
# These sizes are chosen by hand.
# A fit can read its values again where it needs finer bins, and a sketch cannot. The last few
# values are too few to show a faint peak, so they get the finest.
_DETAIL, _LAST_DETAIL = 4, 16
_MOST_HELD = 1 << 19  # raw values
_MOST_UNMERGED = 1 << 18  # points
_MOST_MERGED = 1 << 16  # more than a finished sketch has, as later data may show where peaks are
_SHORT = 1 << 12  # shorter runs of values are joined at once, so that they are never many
_POINTS_PER_CELL = (5, 7, 10, 16, 32, 128, 1024)  # guesses, tried until one is enough
_MOST_PARTS = 512
_TIES = 256  # the heaviest exact values, which are never merged
_ENDS = 64  # nor are this many points at each end


@dataclass(frozen=True, eq=False)
class Accumulator:
    """Immutable, so sums share their parts. Each (low, high) in `focus` gets fine bins.

    One that is read for a single fit may know its `censor`, and then only counts the values there.
    """

    window: Limits = OPEN
    focus: tuple[Limits, ...] = ()
    held: tuple[Column, ...] = ()
    parts: tuple[Points, ...] = ()
    n: float = 0.0
    missing: float = 0.0
    outside: float = 0.0
    censor: Limits = OPEN
    floored: float = 0.0
    capped: float = 0.0
    spans: Floats = field(default_factory=lambda: NO_SPANS)  # of non-detects, which `n` leaves out
    squares: Accumulator | None = None  # if there are sampling weights, the same with their squares
    surplus: float = 0.0  # n × (`repetition` - 1), over the parts that are not exact

    def of(self, column: Column) -> Accumulator:
        """An accumulator like this one that holds the column alone, and no view of it."""
        column, spans, outside = without_non_detects(with_limits(column, self.window, self.censor))
        found = self._of(column)
        squares = self._of(squared(column)) if are_sampling_weights(column.weights) else None
        return replace(found, spans=spans, squares=squares, outside=found.outside + outside)

    def _of(self, column: Column) -> Accumulator:
        surplus = 0.0
        held: tuple[Column, ...] = ()
        parts: tuple[Points, ...] = ()
        if column.size >= _MOST_HELD:
            points, *counts = summarise(column, self.focus, detail=_DETAIL)
            parts, n, surplus = (points,), float(points.weights.sum()), _surplus(column, points)
        else:
            values, weights, counts = present(column, *column.read(slice(None)))
            check_magnitude(max(-values.min(initial=0.0), values.max(initial=0.0)))
            n = float(values.size if weights is None else weights.sum())
            held = (Column(values.copy(), weights),) if n else ()  # `present` copied the weights
        totals: dict[str, Any] = dict(zip(_COUNTS, [n, *counts], strict=True))
        return Accumulator(
            self.window, self.focus, held, parts, censor=self.censor, surplus=surplus, **totals
        )

    def __add__(self, other: Accumulator) -> Accumulator:
        if self.window != other.window:
            raise InputError(
                f"sketches with different windows cannot be merged: {self.window} and "
                f"{other.window}"
            )
        held, parts = self.held + other.held, self.parts + other.parts
        surplus, spans, squares = self.surplus + other.surplus, self.spans, None
        if other.spans.size:
            spans = pooled_spans(spans, other.spans)
        if self.squares or other.squares:  # a whole weight is so many rows of weight 1
            squares = (self.squares or self) + (other.squares or other)
        if len(held) > 1 and held[-2].size + held[-1].size <= _SHORT:
            held = (*held[:-2], _joined(held[-2:]))
        if sum(column.size for column in held) >= _MOST_HELD or len(held) > _MOST_PARTS:
            points, more = self._summary(held, _DETAIL)
            held, parts, surplus = (), (*parts, points), surplus + more
        least = _MOST_UNMERGED // _MOST_PARTS  # what a part counts for, however few its points
        if sum(max(part.values.size, least) for part in parts) > _MOST_UNMERGED:
            parts = (_merged(parts, self.focus, _MOST_MERGED),)
        counts = {name: getattr(self, name) + getattr(other, name) for name in _COUNTS}
        return replace(
            self, held=held, parts=parts, spans=spans, squares=squares, surplus=surplus, **counts
        )

    def settled(self) -> Accumulator:
        """The same data as one small set of points."""
        parts, surplus = self.parts, self.surplus
        if self.held:
            points, more = self._summary(self.held, _LAST_DETAIL)
            parts, surplus = (*parts, points), surplus + more
        points = clipped(_merged(parts, self.focus, EXACT_ROWS), self.window)
        squares = self.squares and self.squares.settled()
        return replace(self, held=(), parts=(points,), squares=squares, surplus=surplus)

    def _summary(self, held: tuple[Column, ...], detail: int) -> tuple[Points, float]:
        points = summarise(column := _joined(held), self.focus, detail=detail).points
        return points, _surplus(column, points)


def _surplus(column: Column, points: Points) -> float:
    if are_sampling_weights(column.weights):
        return 0.0
    is_summary = points.cell_sigmas.any()
    repeats = column_repeats(column) if is_summary else repetition(points.values, points.weights)
    return float(points.weights.sum()) * (repeats - 1)


def _joined(columns: tuple[Column, ...]) -> Column:
    values = np.concatenate([column.values for column in columns])
    if all(column.weights is None for column in columns):
        return Column(values)
    weights = [np.ones(c.size) if c.weights is None else c.weights for c in columns]
    return Column(values, np.concatenate(weights))


def _merged(parts: tuple[Points, ...], focus: tuple[Limits, ...], most: int) -> Points:
    """Pool the points. If there are over `most`, condense all but the ties and the ends."""
    points = parts[0] if len(parts) == 1 else pool([Points(EMPTY, EMPTY, EMPTY), *parts])
    if points.values.size <= most:
        return points
    counts = np.where(points.cell_sigmas == 0, points.weights, 0.0)
    is_kept = counts > np.partition(counts, -_TIES - 1)[-_TIES - 1]
    is_kept[:_ENDS] = is_kept[-_ENDS:] = True
    kept, rest = take(points, is_kept), take(points, ~is_kept)
    # Each stretch in or out of focus gets cells of its own, however little weight it has.
    cuts = np.unique([0, *np.searchsorted(rest.values, np.ravel(focus)), rest.values.size])
    stretches = [take(rest, slice(*ends)) for ends in pairwise(cuts)]
    for guess in _POINTS_PER_CELL:
        cells = max(most // (guess * len(stretches)), 1)
        fewer = [kept, *(condense(stretch, cells) for stretch in stretches)]
        if sum(part.values.size for part in fewer) <= most:
            break
    return pool(fewer)
