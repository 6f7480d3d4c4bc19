"""Array types, and the read-only form in which results and kernel inputs are held."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]


def frozen(values: ArrayLike, dtype: type = np.float64) -> NDArray[Any]:
    """Return a read-only, contiguous view, copying only if the dtype or layout differs.

    numba compiles a kernel again for each dtype, layout and write flag, so this is also
    the one form in which data reach a kernel.
    """
    view: NDArray[Any] = np.ascontiguousarray(values, dtype=dtype).view()
    view.setflags(write=False)
    return view


EMPTY: Floats = frozen(np.empty(0))


def strict(numbers: Any) -> Any:
    """A number or an array as strict JSON data, with None for what is not finite."""
    if isinstance(numbers, np.ndarray) and numbers.dtype.kind == "f" and np.isfinite(numbers).all():
        return numbers.tolist()
    if isinstance(numbers, np.ndarray | list | tuple):
        return [strict(number) for number in numbers]
    plain = numbers.item() if isinstance(numbers, np.generic) else numbers
    return plain if plain is not None and math.isfinite(plain) else None


class Immutable:
    """Base of frozen dataclasses: keeps their arrays read-only through pickling too."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        for name, value in state.items():
            kept = frozen(value, value.dtype.type) if isinstance(value, np.ndarray) else value
            object.__setattr__(self, name, kept)


def as_count(total: float) -> float:
    """A sum of weights, as an int if only rounding keeps it from being whole."""
    return round(total) if abs(total - round(total)) <= 1e-13 * total else float(total)


def whole_steps(gaps: Floats, tolerance: float) -> tuple[float, Floats] | None:
    """The usual gap and how many of it each gap is, if they all are nearly whole numbers of it."""
    usual = float(np.sort(gaps)[(gaps.size - 1) // 2])
    steps = np.maximum((gaps / usual).round(), 1)
    return (usual, steps) if (np.abs(gaps / usual - steps) < tolerance).all() else None
