"""Arithmetic that vectorises: branch-free exp and log, and a four-lane accumulate."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from pcfmix._compiled.jit import helper

SEVERAL = 8  # values that `add_several` takes at once; chosen by hand
LANE = ir.IntType(32)  # the type of an index into a vector

_LN2 = math.log(2.0)
_LN2_HIGH = 0.6931471803691238  # its last 21 bits are zero, so that n * high is exact
_LN2_LOW = 1.9082149292705877e-10
_ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest integer in the low bits
_EXP_SERIES = tuple(1.0 / math.factorial(power) for power in range(13, -1, -1))
_ATANH_SERIES = tuple(2.0 / power for power in range(21, 0, -2))
_SQRT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))


@helper
def exp(x: float) -> float:
    """exp(x) for x < 709. Zero below -300, so that products never turn subnormal."""
    rounded = x * (1.0 / _LN2) + _ROUNDER
    n = rounded - _ROUNDER
    rest = x - n * _LN2_HIGH - n * _LN2_LOW
    series = 0.0
    for coefficient in _EXP_SERIES:
        series = series * rest + coefficient
    power = np.int64((np.float64(rounded).view(np.int64) + 1023) << 52).view(np.float64)
    return 0.0 if x < -300.0 else series * power


@helper
def log(x: float) -> float:
    """log(x) for a positive, normal x."""
    bits = np.float64(x).view(np.int64)
    exponent = (bits - _SQRT_HALF_BITS) >> 52
    mantissa = np.int64(bits - (exponent << 52)).view(np.float64)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    series = 0.0
    for coefficient in _ATANH_SERIES:
        series = series * (ratio * ratio) + coefficient
    return series * ratio + np.int32(exponent) * _LN2


def spread(builder: Any, value: Any, count: int) -> Any:
    """Emit a vector with `value` in every lane, unless it is a vector already."""
    if isinstance(value.type, ir.VectorType):
        return value
    empty = ir.Constant(ir.VectorType(value.type, count), None)
    first = builder.insert_element(empty, value, LANE(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(LANE, count), None))


def _add_to_row(builder: Any, table: Any, row: Any, weight: Any, d: Any) -> None:
    vector = ir.VectorType(ir.DoubleType(), 4)

    def or_ones(values: Any, lanes: list[int]) -> Any:
        picks = ir.Constant(ir.VectorType(LANE, 4), [i if i in lanes else i + 4 for i in range(4)])
        return builder.shuffle_vector(values, ir.Constant(vector, [1.0] * 4), picks)

    # (1, d, 1, d) times (1, 1, d², d²)
    each = spread(builder, d, 4)
    odd = builder.fmul(spread(builder, weight, 4), or_ones(each, [1, 3]))
    terms = builder.fmul(odd, or_ones(builder.fmul(each, each), [2, 3]), flags=["contract"])
    address = builder.gep(builder.bitcast(table, vector.as_pointer()), [row])
    total = builder.fadd(builder.load(address, align=8), terms, flags=["contract"])
    builder.store(total, address, align=8)


@intrinsic  # type: ignore[untyped-decorator]
def add_powers(_typing: Any, table: Any, row: Any, weight: Any, d: Any) -> Any:
    """table[row] += weight * (1, d, d², d³), as one vector operation on an (m, 4) table.

    numba does not merge neighbouring scalar additions, and this is the pass's inner step.
    """

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        _add_to_row(builder, data, *arguments[1:])
        return context.get_dummy_value()

    return types.void(table, types.intp, types.float64, types.float64), build


@intrinsic  # type: ignore[untyped-decorator]
def add_several(
    _typing: Any, table: Any, anchors: Any, rows: Any, values: Any, first: Any, scale: Any
) -> Any:
    """`add_powers` for SEVERAL values from `first` on, with d = (value - its row's anchor) * scale.

    If any d is NaN it adds none, and returns False. All are read before any is written, so that
    no read waits for a write's address.
    """

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        table, anchors, rows, values = (
            context.make_array(kind)(context, builder, array).data
            for kind, array in zip(signature.args[:4], arguments[:4], strict=True)
        )
        first, scale = arguments[4:]
        pairs, is_sound = [], ir.IntType(1)(1)
        for offset in range(SEVERAL):
            at = builder.add(first, first.type(offset))
            row = builder.zext(builder.load(builder.gep(rows, [at])), first.type)
            value = builder.load(builder.gep(values, [at]))
            value = context.cast(builder, value, signature.args[3].dtype, types.float64)
            d = builder.fmul(builder.fsub(value, builder.load(builder.gep(anchors, [row]))), scale)
            pairs.append((row, d))
            if offset % 2:
                is_sound = builder.and_(is_sound, builder.fcmp_ordered("ord", d, pairs[-2][1]))
        with builder.if_then(is_sound, likely=True):
            for row, d in pairs:
                _add_to_row(builder, table, row, ir.DoubleType()(1.0), d)
        return is_sound

    return types.boolean(table, anchors, rows, values, types.intp, types.float64), build
