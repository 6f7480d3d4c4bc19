"""Step 1 of the paper's algorithm: from values to estimates of the power sums of the means.

Equation (3.3) averages the powers of the values, and (4.5) combines those averages with
the coefficients of the Hermite polynomial He_m. Together they say

    P̂_m = k · mean He_m(x),

and this module evaluates that by the Hermite recurrence, which loses fewer digits.
"""

import math
from typing import NamedTuple

import numpy as np

from pcfmix._compiled.jit import either, kernel, summing_helper
from pcfmix._util.arrays import Floats

_BLOCK = 512  # values at once; chosen by hand


class Basis(NamedTuple):
    """Polynomials in u = (x - centre) / spread whose mean under N(mu, sigma²) is u(mu)ᵐ.

    Centring is Remark 2 of the paper, and float64 needs it. Dividing by the data's spread
    rather than by sigma only keeps high powers in range.
    """

    centre: float
    spread: float
    sigma: float


def hermite_sums(values: Floats, weights: Floats, basis: Basis, order: int) -> Floats:
    """Σ w·He_m for m = 0..order. Empty `weights` mean 1 each, and NaN values are skipped."""
    sums = np.empty(order + 1)
    fill_hermite_sums(values, weights, basis, new_rows(), sums)
    return sums


def new_rows() -> Floats:
    """The workspace that the sums are worked out in."""
    return np.empty((3, _BLOCK))


@kernel
def fill_hermite_sums(
    values: Floats, weights: Floats, basis: Basis, rows: Floats, sums: Floats
) -> None:
    variance = (basis.sigma / basis.spread) ** 2
    per_spread = 1.0 / basis.spread
    u, previous, current = rows[0], rows[1], rows[2]
    for m in range(sums.size):
        sums[m] = 0.0
    for start in range(0, values.size, _BLOCK):
        block, block_weights = values[start : start + _BLOCK], weights[start : start + _BLOCK]
        for i in range(block.size):
            weight = block_weights[i] if weights.size else 1.0
            counts = (block[i] == block[i]) & (weight > 0.0)
            u[i] = (block[i] - basis.centre) * per_spread if counts else 0.0
            previous[i] = 0.0
            current[i] = weight if counts else 0.0
        for m in range(sums.size):
            sums[m] += _sum_and_advance(u, previous, current, m * variance, block.size)


@summing_helper
def _sum_and_advance(
    u: Floats, previous: Floats, current: Floats, factor: float, size: int
) -> float:
    """Return Σ He_m, and step on: He_{m+1} = u·He_m - m·variance·He_{m-1}."""
    total = 0.0
    for i in range(size):
        value = current[i]
        total += value
        current[i] = u[i] * value - factor * previous[i]
        previous[i] = value
    return total


def standard_basis(values: Floats, weights: Floats, sigma: float) -> Basis:
    """The basis for increasing values: centred on their mean, and scaled by their deviation."""
    return find_basis(values, weights, sigma, new_rows(), np.empty(3))


@either
def find_basis(values: Floats, weights: Floats, sigma: float, rows: Floats, sums: Floats) -> Basis:
    """`standard_basis`, in the workspace given."""
    span = float(values[-1] - values[0])
    fill_hermite_sums(values, weights, Basis(float(values[0]), span, 0.0), rows, sums[:2])
    centre = float(values[0] + span * (sums[1] / sums[0]))
    fill_hermite_sums(values, weights, Basis(centre, span, 0.0), rows, sums[:3])
    return Basis(centre, max(span * math.sqrt(sums[2] / sums[0]), sigma), sigma)
