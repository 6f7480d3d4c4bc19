"""Non-detects as laboratories write them, such as "<0.5": values that are only a limit."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from pcfmix._util.errors import InputError

MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "null", "none", "\\n")
_BOUND = re.compile(r"\s*(?:(<=?|=<|≤|≦|＜)|>=?|=>|≥|≧|＞)\s*(\S.*)", re.DOTALL)

# These are chosen by hand.
_MOST_HIDDEN, _MOST_LOOSE = 2, 0.01  # measurements for each non-detect; a share of the rows

Sides = NDArray[np.int8]  # -1 for "this or below", 1 for "this or above", and 0 for a measurement


@dataclass(frozen=True)
class Bounded:
    """Values of any shape, some of which are only limits.

    On their way through a reader they are one complex array, whose imaginary parts are the sides.
    """

    values: NDArray[Any]
    sides: Sides

    @classmethod
    def of(cls, cells: NDArray[Any]) -> Self:
        return cls(np.ascontiguousarray(cells.real), cells.imag.astype(np.int8))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    @property
    def cells(self) -> NDArray[np.complex128]:
        return self.values + 1j * self.sides


def as_bound(cell: str, parse: Callable[[str], float | None]) -> complex | None:
    """The limit and its side, if the cell is a non-detect whose number `parse` can read."""
    if (match := _BOUND.fullmatch(cell)) and math.isfinite(limit := _or_nan(parse(match[2]))):
        return complex(limit, -1 if match[1] else 1)
    return None


def without_sign(cell: str) -> str:
    """The number of a non-detect, or any other cell as it is."""
    return match[2] if (match := _BOUND.fullmatch(cell)) else cell


def _or_nan(number: float | None) -> float:
    return math.nan if number is None else number


def _plain(cell: str) -> float | None:
    try:
        return None if "_" in cell else float(cell.replace("−", "-"))
    except ValueError:
        return math.nan if cell.strip().lower() in MISSING else None


def from_text(data: Any, name: str) -> Bounded | None:
    """Read a column or table of text and numbers. None unless some cell is a non-detect."""
    cells = np.asarray(data, dtype=object)
    flat = cells.ravel().tolist()
    if not any(isinstance(cell, str) and _BOUND.fullmatch(cell) for cell in flat):
        return None

    @cache
    def read_word(text: str) -> complex:
        if (found := as_bound(text, _plain) or _plain(text)) is None:
            raise InputError(
                f"{name} holds {text[:60]!r}, which is no number, nor a limit like '<0.5'"
            )
        return found

    def read(cell: object) -> complex:
        text = str(cell)
        if text[:1].isdigit() and (number := _plain(text)) is not None:
            return number
        return read_word(text)

    return Bounded.of(np.fromiter(map(read, flat), complex, cells.size).reshape(cells.shape))


def at_limits(data: Bounded, low: NDArray[Any] | None, high: NDArray[Any] | None) -> Bounded:
    """With each value that is at or beyond a limit of its own known only to be so."""
    values, sides = data.values.astype(np.float64), data.sides.copy()
    for limits, side in ((low, -1), (high, 1)):
        if limits is None:
            continue
        if limits.shape != values.shape:
            raise InputError(f"censor has {limits.size} limits for {values.size} values")
        kind = data.values.dtype if data.values.dtype.kind == "f" else np.float64
        is_beyond = (side * data.values >= side * limits.astype(kind)) & np.isfinite(limits)
        values[is_beyond], sides[is_beyond] = limits[is_beyond], side
    if low is not None and high is not None and (low >= high).any():
        row = int((low >= high).argmax()) + 1
        raise InputError(
            f"censor must have each low limit below its high one, unlike in row {row:,}"
        )
    return Bounded(values, sides)


def with_one_limit(table: Bounded, names: Any) -> tuple[NDArray[Any], NDArray[np.float64]]:
    """The cells and the limits (2, d) of a table whose columns have one limit on each side.

    The innermost holds for all that lie beyond it. If it would hide many more measurements than
    there are non-detects, as that of one diluted sample does, its few cells are missing instead.
    """
    values = table.values.astype(np.float64)
    limits = np.array([[-np.inf], [np.inf]]).repeat(values.shape[-1], axis=1)
    for a, (end, side) in product(range(values.shape[-1]), enumerate((-1, 1))):
        outward, is_bound = side * values[:, a], table.sides[:, a] == side
        if not (own := np.sort(outward[is_bound])).size:
            continue
        measured = np.sort(outward[(table.sides[:, a] == 0) & ~np.isnan(outward)])
        hidden = measured.size - measured.searchsorted(own, side="right")
        is_sound = hidden <= _MOST_HIDDEN * (own.size - own.searchsorted(own))
        limit = own[is_sound].min(initial=np.inf)
        if (is_loose := is_bound & (outward < limit)).sum() > max(_MOST_LOOSE * len(values), 1):
            raise InputError(
                f"column {a + 1 if names is None else repr(names[a])} has non-detects at "
                f"{side * own[0]:g} and {hidden[0]:,} measurements beyond that. With several "
                "columns each has one limit on each side: fit this one alone, or blank those cells"
            )
        values[is_loose, a], limits[end, a] = np.nan, side * limit
    return values, limits
