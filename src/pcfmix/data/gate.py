"""The one input gate: checks users' arrays and frames, and hands them on as float64 chunks."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pcfmix._util.arrays import EMPTY, Floats, frozen
from pcfmix._util.errors import InputError, TextError
from pcfmix._util.threads import map_in_order
from pcfmix.data.non_detects import Bounded, Sides, from_text

LARGEST_VALUE = 1e300  # so that the difference of any two values is finite
LARGEST_COUNT = 1e18  # chosen by hand; a 64-bit integer holds it

Limits = tuple[float, float]
OPEN: Limits = (-math.inf, math.inf)

# These lengths were chosen by hand.
# A short copy is still in cache when its kernel reads it, and takes no fresh pages.
_READY_CHUNK, _COPIED_CHUNK = 1 << 19, 1 << 15
_CONVERTED_CHUNK = 1 << 18
_SHORTEST_TASK = 750_000  # a shorter one does not pay for waking a thread
_LONGEST_TASK = 1 << 21


def is_frame(data: Any) -> bool:
    return hasattr(type(data), "columns")


def column_names(frame: Any) -> list[Any]:
    if hasattr(type(frame), "collect_schema") and not hasattr(frame, "get_columns"):
        raise InputError("a lazy frame holds no values yet; collect it first")
    return list(frame.column_names if _is_arrow(frame) else frame.columns)


def columns_of(frame: Any) -> list[Any]:
    if hasattr(frame, "iloc"):
        return [column for _, column in frame.items()]
    return frame.columns if _is_arrow(frame) else [frame[name] for name in column_names(frame)]


def with_columns(frame: Any, positions: list[int]) -> Any:
    if hasattr(frame, "iloc"):
        return frame.iloc[:, positions]
    return frame.select(positions) if _is_arrow(frame) else frame[:, positions]


def _is_arrow(frame: Any) -> bool:
    return hasattr(type(frame), "column_names")


def as_numbers(data: Any, name: str) -> NDArray[Any]:
    """Return `data` as a real array of any shape, uncopied where it already is one."""
    if is_frame(data) and not hasattr(data, "iloc") and column_names(data):
        # Converted whole, a frame would turn its dates into numbers to match the other columns.
        columns = numeric_columns(data)
        return columns[0][:, None] if len(columns) == 1 else np.column_stack(columns)
    if is_too_wide(data):
        raise InputError(f"{name} has the type {data.dtype}, which NumPy lacks; cast it to Float64")
    try:
        if isinstance(data, list | tuple | range) and len(data) > _CONVERTED_CHUNK:
            return _converted_in_pieces(data, name)
        array = np.asarray(data)
        if array.dtype.kind == "O":
            # pandas' own missing value converts only through its own method.
            ordinary = data.to_numpy(na_value=np.nan) if hasattr(data, "iloc") else array
            if ordinary.ndim and len(ordinary) > _CONVERTED_CHUNK:
                return _converted_in_pieces(ordinary, name)
            if any(isinstance(cell, str | bytes) for cell in ordinary.flat):
                raise TextError(f"{name} must be an array of numbers: it holds text")
            array = ordinary.astype(np.float64)
    except InputError:
        raise
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} must be an array of numbers: {error}") from None
    if array.dtype.kind not in "fiub":
        if array.dtype.kind in "UST":
            raise TextError(f"{name} must hold real numbers, but it holds text")
        raise InputError(f"{name} must hold real numbers, but it holds {array.dtype} values")
    return array


def numeric_columns(frame: Any) -> list[NDArray[Any]]:
    pairs = zip(column_names(frame), columns_of(frame), strict=True)
    return [as_numbers(column, f"column {name!r}") for name, column in pairs]


def is_too_wide(data: Any) -> bool:
    """Whether it is a Polars series of 128-bit integers, whose conversion would panic."""
    return hasattr(type(data), "to_physical") and "Int128" in str(data.dtype)


def _converted_in_pieces(data: Any, name: str) -> NDArray[Any]:
    """NumPy does not look for Ctrl-C while it converts Python objects."""
    every = pieces(range(len(data)), _CONVERTED_CHUNK)
    return np.concatenate([as_numbers(data[piece], name) for piece in every])


def as_vector(data: Any, name: str) -> Floats:
    """Return a private, read-only float64 copy of a short one-dimensional argument."""
    array = as_numbers(data, name)
    if array.ndim > 1:
        raise InputError(f"{name} must be one-dimensional, but its shape is {array.shape}")
    return frozen(np.array(array, dtype=np.float64, ndmin=1))


def as_whole_number(value: Any, name: str, least: int) -> int:
    """Return `value` as an int, refusing booleans, fractions and anything below `least`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number, {least} or more, not {value!r}")
    return int(value)


def is_number_between(value: Any, low: float, high: float) -> bool:
    """Whether `value` is a real number strictly between the limits."""
    return isinstance(value, Real) and not isinstance(value, bool) and low < float(value) < high


def as_limits(value: Any, name: str) -> Limits:
    """Check a pair (low, high), and make each open side, or a missing pair, infinite."""
    if value is None:
        return OPEN
    try:
        sides = [OPEN[i] if side is None else side for i, side in enumerate(value)]
    except TypeError, IndexError:
        sides = []
    if len(sides) != 2 or not all(
        is_number_between(side, -LARGEST_VALUE, LARGEST_VALUE) or side in OPEN for side in sides
    ):
        raise InputError(f"{name} must be (low, high), each a number or None, not {value!r}")
    if not sides[0] < sides[1]:
        raise InputError(f"{name} must have its low limit below its high one, not {value!r}")
    return float(sides[0]), float(sides[1])


def tasks_for(size: int) -> list[range]:
    """Split rows for threads. The split depends on the size alone."""
    count = max(min(size // _SHORTEST_TASK, 8), math.ceil(size / _LONGEST_TASK), 1)
    return [range(i * size // count, (i + 1) * size // count) for i in range(count)]


def pieces(rows: range, length: int = _COPIED_CHUNK) -> Iterator[slice]:
    """A task's rows, by default so few at a time that they stay in cache."""
    return (slice(start, min(start + length, rows.stop)) for start in rows[::length])


def extremes(values: NDArray[Any]) -> Limits:
    """The least and the largest of some values, both NaN if any is. It reads them once."""

    def ends(rows: range) -> list[tuple[Any, Any]]:
        return [(values[piece].min(), values[piece].max()) for piece in pieces(rows, 1 << 16)]

    found = np.concatenate(list(map_in_order(ends, tasks_for(len(values)))))
    return float(found.min()), float(found.max())


def check_frequencies(weights: NDArray[Any], name: str) -> None:
    """Refuse anything that cannot be a count."""
    if weights.size == 0:
        return
    least, most = extremes(weights)
    if not (least >= 0 and most <= LARGEST_COUNT):
        raise InputError(
            f"{name} must be numbers from 0 to {LARGEST_COUNT:g}, "
            f"but one is {most if least >= 0 else least:g}"
        )


def check_magnitude(extreme: float) -> None:
    """Refuse data whose most extreme value is infinite, or too large to compute with."""
    if math.isinf(extreme):
        raise InputError("the data hold an infinite value; remove it, or mark it missing with NaN")
    if abs(extreme) > LARGEST_VALUE:
        raise InputError(f"the data hold {extreme:g}, beyond the limit of ±{LARGEST_VALUE:g}")


@dataclass(frozen=True)
class Column:
    """A user's values and frequencies, in their own dtype and layout. NaN means missing.

    Values outside `window`, or at or beyond `censor`, are only to be counted.
    """

    values: NDArray[Any]
    weights: NDArray[Any] | None = None
    mask: NDArray[np.bool_] | None = None
    window: Limits = OPEN
    censor: Limits = OPEN
    sides: Sides | None = None  # of values that are only limits

    def within(self, low: float, high: float) -> Column:
        return replace(self, window=(low, high))

    @property
    def size(self) -> int:
        return self.values.size

    def read(
        self, rows: slice | NDArray[np.int64], dtype: type = np.float64
    ) -> tuple[Floats, Floats]:
        """Return some rows as kernels take them: values, and weights (empty if all are 1)."""
        values = self.values[rows]
        if self.mask is not None:
            values = np.where(self.mask[rows], np.nan, values)
        return frozen(values, dtype), EMPTY if self.weights is None else frozen(self.weights[rows])

    def part(self, rows: slice) -> Column:
        """Some of the rows, uncopied."""
        fields = {
            "values": self.values,
            "weights": self.weights,
            "mask": self.mask,
            "sides": self.sides,
        }
        parts: dict[str, Any] = {name: a[rows] for name, a in fields.items() if a is not None}
        return replace(self, **parts)

    def tasks(self) -> list[range]:
        return tasks_for(self.size)

    def chunks(self, rows: range, as_stored: bool = False) -> Iterator[tuple[Floats, Floats]]:
        """Read a task's rows a little at a time, so that no large input is copied whole.

        With `as_stored`, float32 values stay so.
        """
        dtype = np.float32 if as_stored and self.values.dtype == np.float32 else np.float64
        is_ready = self.values.dtype == dtype and self.values.flags.c_contiguous
        length = _READY_CHUNK if is_ready and self.weights is self.mask is None else _COPIED_CHUNK
        return (self.read(piece, dtype) for piece in pieces(rows, length))


def _as_flat(data: Any, name: str) -> NDArray[Any]:
    array = as_numbers(data, name)
    if array.ndim == 2 and array.shape[1] == 1:
        return array[:, 0]
    if array.ndim != 1:
        several = ", or (n, d) for `fit`" if name == "data" else ""
        raise InputError(f"{name} must have shape (n,) or (n, 1){several}, not {array.shape}")
    return array


def with_non_detects(data: Any, name: str) -> Any:
    """A `Bounded` if the data hold text such as "<0.5". Otherwise the data, or their numbers."""
    if isinstance(data, Bounded) or getattr(getattr(data, "dtype", None), "kind", "O") in "fiub":
        return data
    try:
        numbers = as_numbers(data, name)
    except TextError:
        if bounded := from_text(data, name):
            return bounded
        raise
    return data if isinstance(data, np.ndarray) else numbers


def as_column(data: Any, sample_weight: Any = None, name: str = "data") -> Column:
    """Check the shape and type of values and their frequencies."""
    if name == "data" and isinstance(data := with_non_detects(data, name), Bounded):
        return replace(as_column(data.values, sample_weight), sides=data.sides.reshape(-1))
    values = _as_flat(data, name)
    mask = data.mask.reshape(-1) if _has_masked_cells(data) else None
    if sample_weight is None:
        return Column(values, None, mask)
    weights = _as_flat(sample_weight, "sample_weight")
    if weights.size != values.size:
        raise InputError(f"sample_weight has {weights.size} entries for {values.size} values")
    if _has_masked_cells(sample_weight):
        raise InputError("sample_weight has masked entries; give those rows a weight of 0")
    check_frequencies(weights, "sample_weight")
    return Column(values, weights, mask)


def _has_masked_cells(data: Any) -> bool:
    return isinstance(data, np.ndarray) and hasattr(data, "mask") and bool(data.mask.any())
