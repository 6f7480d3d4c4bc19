"""Groups' labels of any type, in an array or a list or a series, as numbers."""

import heapq
from collections import defaultdict
from contextlib import suppress
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pcfmix.base.arrays import Ints
from pcfmix.base.errors import InputError
from pcfmix.base.gate import is_too_wide, pieces
from pcfmix.data.labels import Codes, Numbering
from pcfmix.workflows.many.running import run_blocks

_AT_ONCE = 1 << 17


def as_labels(labels: Any) -> NDArray[Any]:
    """A copy. A list's entries keep their own types unless all are numbers of one type."""
    if isinstance(labels, list | tuple) and {*map(type, labels)} not in ({int}, {float}):
        return np.fromiter(labels, object, len(labels))
    return np.array(labels)


def factorised(given: Any, most: int) -> tuple[NDArray[Any], Codes, Ints]:
    """The distinct labels in order, a code for each entry, and each code's place among the
    labels, which is -1 if it stands for a missing one.
    """
    is_plain = isinstance(given.dtype, np.dtype) or _is_polars_number(given)
    given = np.asarray(given) if is_plain else given
    is_fixed = is_plain and not given.dtype.hasobject and given.dtype.kind != "T"
    numbering = Numbering(given.dtype) if is_fixed else _ObjectNumbering()
    codes = np.empty(len(given), np.int32)
    for rows in pieces(range(codes.size), _AT_ONCE):
        codes[rows] = numbering.codes(getattr(given, "iloc", given)[rows])
        if len(numbering) > most + 1:  # one may be the missing label
            raise InputError(f"one call fits at most {most:,} groups, and there are more labels")
    found = numbering.distinct()
    places = np.full(len(found), -1)
    if is_fixed:  # different bytes can be equal labels, such as 0.0 and -0.0
        labels, places[found == found] = _unique(found[found == found])
        return labels, codes, places
    cells = found.tolist()
    order = [code for code, label in enumerate(cells) if not _is_missing(label)]
    with suppress(TypeError):  # labels of mixed types stay in order of appearance
        key = cells.__getitem__  # one long sort would not see an interrupt
        runs = [sorted(order[some], key=key) for some in pieces(range(len(order)), _AT_ONCE)]
        order = list(heapq.merge(*runs, key=key))
    places[order] = np.arange(len(order))
    return as_labels([cells[code] for code in order]), codes, places


def _unique(labels: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """A long sort runs on another thread, so that this one sees an interrupt."""

    def sort(*_: Any) -> tuple[NDArray[Any], NDArray[Any]]:
        return np.unique(labels, return_inverse=True)

    return sort() if labels.size <= _AT_ONCE else run_blocks(sort, [range(1)], False)[0]


class _ObjectNumbering:
    """Like `Numbering`, by Python's equality."""

    def __init__(self) -> None:
        self._codes: dict[Any, int] = defaultdict(count().__next__)

    def __len__(self) -> int:
        return len(self._codes)

    def distinct(self) -> NDArray[Any]:
        return np.fromiter(self._codes, object, len(self))

    def codes(self, labels: Any) -> Codes:
        local: Any = slice(None)
        try:
            # pandas and Polars number text and categories without making an object of each.
            if hasattr(labels, "factorize"):
                local, labels = labels.factorize(use_na_sentinel=False)
            elif hasattr(labels, "replace_strict") and not labels.dtype.is_nested():
                distinct = labels.unique(maintain_order=True)
                local = labels.replace_strict(distinct, np.arange(len(distinct))).to_numpy()
                labels = distinct
            is_polars = hasattr(labels, "replace_strict")
            cells = labels.to_list() if is_polars else np.asarray(labels, object).tolist()
            return np.fromiter(map(self._codes.__getitem__, cells), np.int32, len(cells))[local]
        except TypeError as error:
            raise InputError(f"groups must hold labels, such as numbers or text: {error}") from None


def _is_polars_number(given: Any) -> bool:
    """With a null among them, integers would be converted to floats, and large ones merged."""
    if not hasattr(given, "replace_strict") or is_too_wide(given):
        return False
    return given.dtype.is_temporal() or (given.dtype.is_numeric() and not given.has_nulls())


def _is_missing(label: Any) -> bool:
    # pandas' missing value compares to itself as itself, which is neither true nor false.
    same = label == label
    return label is None or not (isinstance(same, bool | np.bool_) and same)
