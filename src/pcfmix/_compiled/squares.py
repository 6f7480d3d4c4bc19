"""Products and inverses of the corners of square matrices whose rows are whole vectors."""

import math

import numpy as np

from pcfmix._compiled.jit import helper
from pcfmix._compiled.lanes import NARROW, item, narrow, narrow_of, store, total
from pcfmix._util.arrays import Floats


def new_squares(count: int, size: int) -> Floats:
    return np.zeros((count, size, -(-size // NARROW) * NARROW))


@helper
def invert(matrix: Floats, size: int) -> float:
    """A positive definite one in place, by Gauss–Jordan. Returns the log of its determinant."""
    log_determinant = 0.0
    for p in range(size):
        log_determinant += math.log(item(matrix, (p, p)))
        pivot = 1.0 / item(matrix, (p, p))
        for r in range(size):
            factor = -pivot * item(matrix, (r, p))
            for q in range(0, size * (r != p), NARROW):
                store(matrix, (r, q), narrow(matrix, (r, q)) + narrow(matrix, (p, q)) * factor)
            if r != p:
                store(matrix, (r, p), factor)
        for q in range(0, size, NARROW):
            store(matrix, (p, q), narrow(matrix, (p, q)) * pivot)
        store(matrix, (p, p), pivot)
    return log_determinant


@helper
def multiply(left: Floats, right: Floats, size: int, out: Floats) -> None:
    for a in range(size):
        for b in range(0, size, NARROW):
            entries = narrow_of(0.0)
            for c in range(size):
                entries += narrow(right, (c, b)) * item(left, (a, c))
            store(out, (a, b), entries)


@helper
def transform(change: Floats, symmetric: Floats, size: int, work: Floats) -> None:
    """Replace S by change · S · changeᵀ."""
    multiply(change, symmetric, size, work)
    for a in range(size):
        for b in range(a):
            work[a, b], work[b, a] = work[b, a], work[a, b]
    multiply(change, work, size, symmetric)
    for a in range(size):
        for b in range(a):
            store(symmetric, (b, a), item(symmetric, (a, b)))


@helper
def accumulate(matrix: Floats, is_first: bool, sums: Floats) -> None:
    """Add to `sums`, or if it `is_first`, copy there."""
    for at in range(0, sums.size, NARROW):
        entries = narrow(matrix, (0, at))
        store(sums, (0, at), entries if is_first else entries + narrow(sums, (0, at)))


@helper
def dot(one: Floats, other: Floats) -> float:
    """The sum of the products of their entries."""
    products = narrow_of(0.0)
    for at in range(0, one.size, NARROW):
        products += narrow(one, (0, at)) * narrow(other, (0, at))
    return total(products)
