"""Number groups' labels of any type, and put rows side by side by them, in linear time."""

import heapq
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pcfmix._compiled.jit import kernel
from pcfmix._util.arrays import Ints, frozen
from pcfmix._util.errors import InputError
from pcfmix._util.threads import interruptibly
from pcfmix.data.gate import is_too_wide, pieces

Codes = NDArray[np.int32]
_Words = NDArray[np.uint64]

_CHUNK, _AT_ONCE = 1 << 16, 1 << 17  # rows between two looks for Ctrl-C; chosen by hand
# Fibonacci hashing multiplies by 2⁶⁴ over the golden ratio, and keeps the upper bits.
_GOLDEN, _HALF = np.uint64(0x9E3779B97F4A7C15), np.uint64(32)


class Numbering:
    """Numbers labels of one fixed-width dtype by their bytes, in order of first appearance."""

    def __init__(self, dtype: np.dtype[Any]) -> None:
        self._dtype, self._count = dtype, 0
        self._keys = np.empty((0, max(-(-dtype.itemsize // 8), 1)), np.uint64)
        self._table = np.empty(0, np.int32)

    def __len__(self) -> int:
        return self._count

    def distinct(self) -> NDArray[Any]:
        return np.ndarray(self._count, self._dtype, self._keys, strides=self._keys.strides[:1])

    def codes(self, labels: NDArray[Any]) -> Codes:
        if self._count + labels.size > len(self._keys):
            self._grow(self._count + labels.size)
        cells = np.ascontiguousarray(labels).view(np.uint8).reshape(labels.size, -1)
        if cells.shape[1] != 8 * self._keys.shape[1]:
            cells, short = np.zeros((labels.size, 8 * self._keys.shape[1]), np.uint8), cells
            cells[:, : short.shape[1]] = short
        return self._number(np.require(cells.view(np.uint64), requirements="A"))

    def _number(self, words: _Words) -> Codes:
        codes = np.empty(len(words), np.int32)
        self._count = _look_up(
            frozen(words, np.uint64), self._table, self._keys, self._count, codes
        )
        return codes

    def _grow(self, least: int) -> None:
        """The table is never over half full, so every probe of it ends."""
        known, room = self._keys[: self._count], 1 << least.bit_length()
        self._keys, self._count = np.empty((room, known.shape[1]), np.uint64), 0
        self._table = np.zeros(2 * room, np.int32)
        for rows in pieces(range(len(known))):
            self._number(known[rows])


def side_by_side(
    codes: Codes, groups: Ints, arrays: Sequence[NDArray[Any]]
) -> tuple[Ints, list[NDArray[Any]]]:
    """Sort each array's rows by `groups[codes]`, stably, and drop those for which that is -1.

    Returns each group's first row and then the end, and the sorted copies.
    """
    cursors, places = np.zeros(groups.max(initial=-1) + 2, np.int64), np.empty(_CHUNK, np.int64)
    for rows in pieces(range(codes.size), _CHUNK):  # from zero, the cursors count the groups
        _place(codes[rows], groups, cursors, places)
    bounds = np.append(0, cursors[:-1].cumsum())
    cursors, copies = bounds.copy(), [np.empty(array.shape, array.dtype) for array in arrays]
    for rows in pieces(range(codes.size), _CHUNK):
        _place(codes[rows], groups, cursors, places)
        for copy, array in zip(copies, arrays, strict=True):
            copy[places[: rows.stop - rows.start]] = array[rows]
    return bounds, [copy[: bounds[-1]] for copy in copies]


@kernel
def _look_up(words: _Words, table: Codes, keys: _Words, count: int, codes: Codes) -> int:
    """A hash table with linear probing, whose entries are a code plus one. Returns the count."""
    mask, width = table.size - 1, words.shape[1]
    for row in range(words.shape[0]):
        mixed = _GOLDEN
        for i in range(width):
            mixed ^= words[row, i]
            mixed = (mixed ^ (mixed >> _HALF)) * _GOLDEN
        slot = np.int64(mixed >> _HALF) & mask
        while table[slot]:
            is_same = True
            for i in range(width):
                is_same &= keys[table[slot] - 1, i] == words[row, i]
            if is_same:
                break
            slot = (slot + 1) & mask
        if not table[slot]:
            for i in range(width):
                keys[count, i] = words[row, i]
            count += 1
            table[slot] = count
        codes[row] = table[slot] - 1
    return count


@kernel
def _place(codes: Codes, groups: Ints, cursors: Ints, places: Ints) -> None:
    for row in range(codes.size):
        group = groups[codes[row]]
        places[row] = cursors[group]
        cursors[group] += 1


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
        is_there = found == found
        sort = partial(np.unique, found[is_there], return_inverse=True)
        labels, places[is_there] = sort() if len(found) <= _AT_ONCE else interruptibly(sort)
        return labels, codes, places
    cells = found.tolist()
    order = [code for code, label in enumerate(cells) if not _is_missing(label)]
    with suppress(TypeError):  # labels of mixed types stay in order of appearance
        key = cells.__getitem__  # one long sort would not see an interrupt
        runs = [sorted(order[some], key=key) for some in pieces(range(len(order)), _AT_ONCE)]
        order = list(heapq.merge(*runs, key=key))
    places[order] = np.arange(len(order))
    return as_labels([cells[code] for code in order]), codes, places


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
