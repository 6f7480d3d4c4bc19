"""Arithmetic that vectorises: branch-free exp and log, and a four-lane accumulate."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from pcfmix.base.jit import helper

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


@intrinsic  # type: ignore[untyped-decorator]
def add_powers(_typing: Any, table: Any, row: Any, weight: Any, d: Any) -> Any:
    """table[row] += weight * (1, d, d², d³), as one vector operation on an (m, 4) table.

    numba does not merge neighbouring scalar additions, and this is the pass's inner step.
    """

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        table, row, weight, d = arguments
        vector = ir.VectorType(ir.DoubleType(), 4)
        lane = ir.IntType(32)

        def spread(value: Any) -> Any:
            first = builder.insert_element(ir.Constant(vector, None), value, lane(0))
            return builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(lane, 4), None))

        terms = spread(weight)
        for ones in (1, 2, 3):  # multiply by (1, d, d, d), then (1, 1, d, d), then (1, 1, 1, d)
            keep = ir.Constant(vector, [0.0] * ones + [1.0] * (4 - ones))
            fill = ir.Constant(vector, [1.0] * ones + [0.0] * (4 - ones))
            factor = builder.fadd(builder.fmul(spread(d), keep), fill)
            terms = builder.fmul(terms, factor)
        data = context.make_array(signature.args[0])(context, builder, table).data
        address = builder.gep(builder.bitcast(data, vector.as_pointer()), [row])
        builder.store(builder.fadd(builder.load(address, align=8), terms), address, align=8)
        return context.get_dummy_value()

    return types.void(table, types.intp, types.float64, types.float64), build
