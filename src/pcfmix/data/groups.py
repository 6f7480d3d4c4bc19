"""Whatever `fit_many` is given, as a private copy with each group's values side by side."""

import copy
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pcfmix._util.arrays import EMPTY, Ints
from pcfmix._util.errors import InputError
from pcfmix.data.gate import (
    as_numbers,
    column_names,
    columns_of,
    is_frame,
    is_too_wide,
    pieces,
    with_columns,
    with_non_detects,
)
from pcfmix.data.histogram import Histogram
from pcfmix.data.labels import as_labels, factorised, side_by_side
from pcfmix.data.non_detects import Bounded, at_limits
from pcfmix.data.rows import ArrayRows
from pcfmix.data.sketch.sketch import Sketch
from pcfmix.notes import counted

# Chosen by hand: two bounds on memory, and the cells between two looks for Ctrl-C.
MOST_GROUPS, _MOST_VALUES = 10_000_000, 2_000_000_000
_CELLS_AT_ONCE = 1 << 20
ROW_LIMITS = "the low side of censor", "the high side of censor"  # as extras


@dataclass(frozen=True)
class Groups:
    labels: NDArray[Any]
    values: NDArray[Any]  # (total,) or (total, d), in the user's dtype
    bounds: Ints  # group i has the values from bounds[i] up to bounds[i + 1]
    extras: Mapping[str, NDArray[Any]] = field(default_factory=dict)  # options with one for each
    others: Mapping[int, Histogram | Sketch | str] = field(default_factory=dict)  # text: a fault
    names: tuple[str, ...] | None = None
    notes: tuple[str, ...] = ()
    name: str | None = None  # of a single column
    classes: tuple[str, ...] = ()  # the labels that an extra of codes stands for

    @property
    def count(self) -> int:
        return len(self.labels)

    @property
    def d(self) -> int:
        return self.values.shape[1] if self.values.ndim > 1 else 1

    def part(self, at: int) -> tuple[Any, dict[str, Any]]:
        """One group's data, and the options that go with them."""
        if isinstance(other := self.others.get(at), str):
            raise InputError(other)
        if other is not None:
            return other, {}
        rows = slice(self.bounds[at], self.bounds[at + 1])
        extras = {name: extra[rows] for name, extra in self.extras.items()}
        sides = extras.pop("sides", None)
        return self.values[rows] if sides is None else Bounded(self.values[rows], sides), extras


def as_groups(data: Any, groups: Any, extras: Mapping[str, Any]) -> Groups:
    """`extras` are the options that have an entry for each value, laid out as the data are."""
    if groups is not None:
        found = _by_label(data, groups, extras)
    elif isinstance(data, Mapping):
        _check_count(len(data))
        in_order = {
            name: [extra.get(label) for label in data] if isinstance(extra, Mapping) else extra
            for name, extra in extras.items()
        }
        found = _from_list(list(data.values()), as_labels(list(data)), in_order)
    elif isinstance(data, Iterator):
        found = as_groups(list(islice(data, MOST_GROUPS + 1)), None, extras)
    elif isinstance(data, list | tuple) or _holds_arrays(data):
        found = _from_list(list(data), _index_of(data), extras)
    else:
        found = _from_matrix(data, extras)
    _check_count(found.count)
    found = _with_sides(found)
    if found.d > 1:
        return found
    name = found.names[0] if found.names else getattr(data, "name", None)
    name = name if isinstance(name, str) and name else None
    return replace(found, values=found.values.reshape(-1), names=None, name=name)


def _with_sides(found: Groups) -> Groups:
    """With non-detects, and values that are at limits of their own, marked in one more extra."""
    extras = dict(found.extras)
    limits = [extras.pop(name, None) for name in ROW_LIMITS]
    if found.values.dtype.kind != "c" and len(extras) == len(found.extras):
        return found
    if found.d > 1 and len(extras) < len(found.extras):
        raise InputError("censor cannot be used with several columns")
    cells = found.values if found.d > 1 else found.values.reshape(-1)
    bounded = at_limits(Bounded.of(cells), *limits)
    return replace(found, values=bounded.values, extras=extras | {"sides": bounded.sides})


def _check_count(count: int) -> None:
    if not count:
        raise InputError("there are no groups to fit")
    if count > MOST_GROUPS:
        raise InputError(f"one call fits at most {MOST_GROUPS:,} groups, not {count:,}")


def _check_values(count: int) -> None:
    if count > _MOST_VALUES:
        raise InputError(
            f"one call copies at most {_MOST_VALUES:,} values, not {count:,}; "
            "fit the groups in several calls, or sketch each one"
        )


def _joined(arrays: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """Like `np.concatenate`, in steps between which an interrupt is seen."""
    arrays = arrays or [EMPTY]
    _check_values(sum(array.size for array in arrays))
    dtype, rest = np.result_type(*{array.dtype for array in arrays}), arrays[0].shape[1:]
    joined, first = np.empty((sum(map(len, arrays)), *rest), dtype), 0
    length = max(_CELLS_AT_ONCE // max(math.prod(rest), 1), 1)
    for array in arrays:
        for rows in pieces(range(len(array)), length):
            joined[first + rows.start : first + rows.stop] = array[rows]
        first += len(array)
    return joined


def _holds_arrays(data: Any) -> bool:
    return getattr(data, "ndim", 0) == 1 and len(data) > 0 and np.ndim(next(iter(data))) > 0


def _numbers(data: Any, name: str) -> NDArray[Any]:
    if isinstance(data, np.ma.MaskedArray) and data.mask.any():
        return np.where(data.mask, np.nan, as_numbers(data, name))
    if name in ("data", "a group") and isinstance(found := with_non_detects(data, name), Bounded):
        return found.cells
    return as_numbers(data, name)


def _column_names(data: Any) -> tuple[str, ...] | None:
    return tuple(map(str, column_names(data))) if is_frame(data) else None


def _index_of(data: Any) -> NDArray[Any]:
    _check_count(len(data))
    return as_labels(data.index) if hasattr(data, "iloc") else np.arange(len(data))


def _from_matrix(data: Any, extras: Mapping[str, Any]) -> Groups:
    labels = None
    if is_frame(data) and len(column_names(data)) > 1 and len(data):
        first, rest = _apart(data, 0)
        if not is_too_wide(first) and isinstance(np.asarray(first)[0], str):
            labels, data = as_labels(first), rest
    matrix = _numbers(data, "data")
    if matrix.ndim not in (2, 3) or matrix.shape[2:] == (0,):
        raise InputError(
            f"data must have a row for each group, but its shape is {matrix.shape}; "
            "for one column of values, give their labels as `groups`"
        )
    labels = _index_of(data) if labels is None else labels
    _check_values(matrix.size)
    spread = {}
    for name, extra in extras.items():
        numbers = _numbers(extra, name)
        own = numbers.shape[2:] if name == "errors" and matrix.ndim == 3 else ()
        if numbers.shape not in (matrix.shape[:2] + own, matrix.shape[1:2]):
            raise InputError(f"{name} has shape {numbers.shape}, and the data {matrix.shape}")
        spread[name] = _joined([np.broadcast_to(numbers, matrix.shape[:2] + own)]).reshape(-1, *own)
    count, length, *rest = matrix.shape
    values = _joined([matrix]).reshape(count * length, *rest)
    return Groups(labels, values, np.arange(count + 1) * length, spread)


def _apart(frame: Any, at: int) -> tuple[Any, Any]:
    """One column of a frame, and the frame of the others."""
    others = [other for other in range(len(column_names(frame))) if other != at]
    return columns_of(with_columns(frame, [at]))[0], with_columns(frame, others)


def _from_list(items: list[Any], labels: NDArray[Any], extras: Mapping[str, Any]) -> Groups:
    if items and all(np.isscalar(item) for item in items):
        raise InputError("data is one list of values; give their labels as `groups`")
    arrays: dict[int, NDArray[Any]] = {}
    others: dict[int, Histogram | Sketch | str] = {}
    for at, item in enumerate(items):
        if isinstance(item, Histogram | Sketch):
            others[at] = copy.deepcopy(item)
            continue
        try:
            array = _numbers(item, "a group")
        except InputError as error:
            others[at] = str(error)
            continue
        if array.ndim not in (1, 2):
            others[at] = f"a group must have shape (n,) or (n, d), not {array.shape}"
        elif array.size:
            arrays[at] = array.reshape(len(array), -1)
    widths = {array.shape[1] for array in arrays.values()}
    headers = {_column_names(items[at]) for at in arrays} - {None} if widths != {1} else set()
    if len(widths) > 1 or len(headers) > 1:
        raise InputError("every group must have the same columns, in the same order")
    sizes = np.zeros(len(items) + 1, dtype=np.int64)
    sizes[1:][list(arrays)] = [len(array) for array in arrays.values()]
    joined = {}
    for name, extra in extras.items():
        each = list(extra) if isinstance(extra, Iterable) else []
        axes = 1 if name == "errors" and widths != {1} else None  # a row has several errors
        if len(each) != len(items) or any(
            np.shape(each[at])[:axes] != (sizes[at + 1],) for at in arrays
        ):
            raise InputError(f"{name} must hold an array for each group, as long as the group")
        if any(not isinstance(other, str) for other in others.values()):
            raise InputError(f"histograms and sketches take no {name} for each value")
        joined[name] = _joined([_numbers(each[at], name) for at in arrays])
    values = _joined(list(arrays.values()))
    return Groups(labels, values, sizes.cumsum(), joined, others, next(iter(headers), None))


def _by_label(data: Any, groups: Any, extras: Mapping[str, Any]) -> Groups:
    if isinstance(groups, str):
        if not is_frame(data) or groups not in column_names(data):
            raise InputError(f"groups must hold a label for each value; no column is {groups!r}")
        if column_names(data).count(groups) > 1:
            raise InputError(f"several columns are named {groups!r}")
        groups, data = _apart(data, column_names(data).index(groups))
    if isinstance(data, ArrayRows):  # as the command line names its columns
        names, values = data.names, data.read(slice(None)).values
    else:
        names, values = _column_names(data), _numbers(data, "data")
    _check_values(values.size)
    if hasattr(groups, "__array__") and hasattr(groups, "shape"):  # read a chunk at a time
        given = groups
    else:
        given = as_labels(groups)
    if values.ndim not in (1, 2) or given.shape != values.shape[:1] or values.shape[1:] == (0,):
        raise InputError(
            f"groups must hold one label for each value or row, but its shape is {given.shape}, "
            f"and the data's is {values.shape}"
        )
    each = {name: _numbers(extra, name) for name, extra in extras.items()}
    for name, numbers in each.items():
        if numbers.shape[: 1 if name == "errors" and values.ndim > 1 else None] != given.shape:
            raise InputError(f"{name} has shape {numbers.shape} for {len(values)} values")
    labels, codes, places = factorised(given, MOST_GROUPS)
    _check_count(len(labels))
    bounds, (kept, *in_order) = side_by_side(codes, places, [values, *each.values()])
    lost = len(values) - len(kept)
    notes = (f"{counted(lost, 'value')} left out, for want of a label.",) if lost else ()
    return Groups(labels, kept, bounds, dict(zip(each, in_order, strict=True)), {}, names, notes)
