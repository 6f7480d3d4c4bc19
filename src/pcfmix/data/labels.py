"""Number labels, and put rows side by side by their number, in time linear in the rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pcfmix.base.arrays import Ints, frozen
from pcfmix.base.gate import pieces
from pcfmix.base.jit import kernel

Codes = NDArray[np.int32]
_Words = NDArray[np.uint64]

_CHUNK = 1 << 16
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
