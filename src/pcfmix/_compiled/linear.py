"""Small dense linear algebra for kernels, where calling LAPACK would cost more than the work."""

import math

import numpy as np

from pcfmix._compiled.jit import either, summing_helper
from pcfmix._util.arrays import Floats


@summing_helper
def cholesky(matrix: Floats, ridge: float, size: int, factor: Floats) -> bool:
    """Factor the lower triangle of matrix + ridge·I. False if that is not positive definite.

    The factor's diagonal is stored as reciprocals. A row's leading zeros cost next to nothing.
    """
    for row in range(size):
        first = 0
        while first < row and matrix[row, first] == 0.0:
            factor[row, first] = 0.0
            first += 1
        for column in range(first, row + 1):
            rest = matrix[row, column]
            for i in range(np.uint64(first), np.uint64(column)):  # unsigned, so that it vectorises
                rest -= factor[row, i] * factor[column, i]
            if column < row:
                factor[row, column] = rest * factor[column, column]
            elif rest + ridge > 0.0:
                factor[row, row] = 1.0 / math.sqrt(rest + ridge)
            else:
                return False
    return True


@summing_helper
def solve(factor: Floats, size: int, right: Floats, out: Floats) -> None:
    """Solve with a factor from `cholesky`."""
    for row in range(size):
        rest = right[row]
        for i in range(row):
            rest -= factor[row, i] * out[i]
        out[row] = rest * factor[row, row]
    for row in range(size - 1, -1, -1):
        value = out[row] * factor[row, row]
        out[row] = value
        for i in range(row):
            out[i] -= factor[row, i] * value


@either
def copy_rows(source: Floats, target: Floats) -> None:
    """Copy a matrix into the first rows of another."""
    for row in range(source.shape[0]):
        for column in range(source.shape[1]):
            target[row, column] = source[row, column]
