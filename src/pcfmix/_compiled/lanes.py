"""Explicit vectors for kernels whose sums must stay in registers, which numba will not arrange.

A vector takes +, - and * with another or with a number. LLVM maps it to whatever registers the
CPU has. Indices are tuples into C-contiguous float64 arrays, and nothing checks them.
"""

import math
import operator
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from pcfmix._compiled.simd import LANE, spread
from pcfmix._util.arrays import Floats

NARROW = 8 if binding.get_host_cpu_features().get("avx512f") else 4  # one register
WIDE = 4 * NARROW  # four, so that a chain of additions does not wait on itself


class _Vector(types.Type):  # type: ignore[misc]
    def __init__(self, count: int) -> None:
        self.count = count
        super().__init__(f"Vector{count}")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _Vector) -> None:
        super().__init__(manager, kind, ir.VectorType(ir.DoubleType(), kind.count))


def aligned(*shape: int) -> Floats:
    """Zeros that start on a cache line, so that no vector straddles two."""
    size = math.prod(shape)
    room = np.zeros(size + 8)
    start = -room.ctypes.data % 64 // 8
    return room[start : start + size].reshape(shape)


def _address(context: Any, builder: Any, signature: Any, arguments: Any, of: Any) -> Any:
    kind, index_kinds = signature.args[:2]
    array = context.make_array(kind)(context, builder, arguments[0])
    offset = context.get_constant(types.intp, 0)
    for axis, index_kind in enumerate(index_kinds):
        index = builder.extract_value(arguments[1], axis)
        offset = builder.mul(offset, builder.extract_value(array.shape, axis))
        offset = builder.add(offset, context.cast(builder, index, index_kind, types.intp))
    pointer = builder.gep(array.data, [offset])
    return builder.bitcast(pointer, of.as_pointer())


def _loader(result: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        of = context.get_value_type(result)
        return builder.load(_address(context, builder, signature, arguments, of), align=8)

    return intrinsic(lambda _typing, array, index: (result(array, index), build))


def _filler(count: int) -> Any:
    def build(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return spread(builder, arguments[0], count)

    return intrinsic(lambda _typing, value: (_Vector(count)(types.float64), build))


# `item` is plain indexing without numba's test for a negative index.
item, narrow, wide = _loader(types.float64), _loader(_Vector(NARROW)), _loader(_Vector(WIDE))
narrow_of, wide_of = _filler(NARROW), _filler(WIDE)


@intrinsic  # type: ignore[untyped-decorator]
def store(_typing: Any, array: Any, index: Any, value: Any) -> Any:
    """Write a vector or a float, from `index` on."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments, arguments[2].type)
        builder.store(arguments[2], address, align=8)
        return context.get_dummy_value()

    return types.void(array, index, value), build


@intrinsic  # type: ignore[untyped-decorator]
def transpose(_typing: Any, source: Any, index: Any, target: Any, target_index: Any) -> Any:
    """Copy the square of NARROW by NARROW cells at `index`, turned over, to `target_index`."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def rows(side: int) -> list[Any]:
            pair = slice(2 * side, 2 * side + 2)
            part = types.void(*signature.args[pair])
            first = _address(context, builder, part, arguments[pair], ir.DoubleType())
            array = context.make_array(part.args[0])(context, builder, arguments[2 * side])
            length = builder.extract_value(array.shape, 1)
            starts = (builder.gep(first, [builder.mul(length, length.type(i))]) for i in lanes)
            return [builder.bitcast(start, vector.as_pointer()) for start in starts]

        lanes, vector = range(NARROW), ir.VectorType(ir.DoubleType(), NARROW)
        square, half = [builder.load(row, align=8) for row in rows(0)], NARROW // 2
        for _ in range(NARROW.bit_length() - 1):  # each round interleaves the two halves
            picks = ([start + i // 2 + i % 2 * NARROW for i in lanes] for start in (0, half))
            masks = [ir.Constant(ir.VectorType(LANE, NARROW), pick) for pick in picks]
            square = [
                builder.shuffle_vector(square[i], square[i + half], mask)
                for i in range(half)
                for mask in masks
            ]
        for column, row in zip(square, rows(1), strict=True):
            builder.store(column, row, align=8)
        return context.get_dummy_value()

    return types.void(source, index, target, target_index), build


@intrinsic  # type: ignore[untyped-decorator]
def total(_typing: Any, vector: Any) -> Any:
    """The sum of the lanes."""

    def build(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        rest, count = arguments[0], vector.count
        while count := count // 2:
            halves = (
                ir.Constant(ir.VectorType(LANE, count), list(range(first, first + count)))
                for first in (0, count)
            )
            rest = builder.fadd(*[builder.shuffle_vector(rest, rest, half) for half in halves])
        return builder.extract_element(rest, LANE(0))

    return types.float64(vector), build


@intrinsic  # type: ignore[untyped-decorator]
def bits_above(_typing: Any, vector: Any, limit: Any) -> Any:
    """An integer with a bit set for each lane that exceeds the same lane of `limit`."""

    def build(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered(">", *arguments), ir.IntType(vector.count))
        return builder.zext(bits, ir.IntType(64))

    return types.int64(vector, limit), build


@intrinsic  # type: ignore[untyped-decorator]
def lowest_bit(_typing: Any, bits: Any) -> Any:
    """The place of the lowest bit that is set."""

    def build(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(1))

    return types.int64(types.int64), build


def _define(operation: Any, instruction: str) -> None:
    def result(left: Any, right: Any) -> Any:
        is_valid = isinstance(left, _Vector) and right in (left, types.float64)
        return left if is_valid else None

    def build(_context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        right = spread(builder, arguments[1], signature.return_type.count)
        return getattr(builder, instruction)(arguments[0], right, flags=("contract",))

    type_callable(operation)(lambda _context: result)
    for right in (_Vector, types.Float):
        lower_builtin(operation, _Vector, right)(build)


_define(operator.add, "fadd")
_define(operator.iadd, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
