"""The paper's algorithm, for equal weights and a known sigma: the polynomial and its roots.

values ─(3.3), (4.5)─► power sums ─(5.3)─► polynomial (5.1) ─Aberth─► means
"""

import math

import numpy as np
from numpy.typing import NDArray

from pcfmix._compiled.jit import kernel
from pcfmix._util.arrays import Floats, frozen
from pcfmix._util.errors import InputError
from pcfmix._util.threads import map_in_order
from pcfmix.data.gate import Column
from pcfmix.data.points import Points
from pcfmix.moments.power_sums import Basis, hermite_sums

Complexes = NDArray[np.complex128]

_MOST_SWEEPS = 200  # of Aberth's method; chosen by hand
MOST_ROOTS = 30  # float64 loses the roots of equally spaced means at about 36
SEED = 1894  # arbitrary


def parameter_polynomial(power_sums: Floats) -> Floats:
    """The coefficients of the polynomial whose roots have power sums P_1..P_k, highest first.

    Newton's identities (5.3) give ê_n, and the polynomial is Σ (-1)ⁿ ê_n x^(k-n), as in (5.1).
    Section 6 of the paper prints Σ ê_n xⁿ, whose roots would be -1/mu.
    """
    sums = power_sums.tolist()
    coefficients = [1.0]  # (-1)ⁿ ê_n, which absorbs the alternating signs of (5.3)
    for n in range(1, len(sums) + 1):
        coefficients.append(-sum(coefficients[n - j] * sums[j - 1] for j in range(1, n + 1)) / n)
    return np.array(coefficients)


def aberth_roots(coefficients: Floats) -> Complexes:
    """All roots of a real, monic polynomial, by Aberth's method, sorted by real part.

    Real roots have an imaginary part of exactly 0, and the others are exact conjugate pairs.
    """
    roots = np.empty(coefficients.size - 1, dtype=np.complex128)
    _iterate(coefficients, roots)
    # A real root is the one nearest its own mirror image.
    partners = np.abs(roots[:, None] - roots.conj()).argmin(axis=1)
    return np.sort((roots + roots[partners].conj()) / 2)


@kernel
def _iterate(coefficients: Floats, roots: Complexes) -> None:
    degree = roots.size
    radius = 1e-300
    for n in range(1, degree + 1):
        radius = max(radius, abs(coefficients[n]) ** (1.0 / n))
    for j in range(degree):
        angle = 2.0 * math.pi * j / degree + 0.7  # off the real axis, which would trap them
        roots[j] = complex(radius * math.cos(angle), radius * math.sin(angle))
    for _ in range(_MOST_SWEEPS):
        settled = True
        for j in range(degree):
            z = roots[j]
            value, slope, magnitude = 1.0 + 0.0j, 0.0j, 1.0
            for n in range(1, degree + 1):
                slope = slope * z + value
                value = value * z + coefficients[n]
                magnitude = magnitude * abs(z) + abs(coefficients[n])
            repulsion = 0.0j
            for other in range(degree):
                if roots[other] != z:
                    repulsion += 1.0 / (z - roots[other])
            divisor = slope - value * repulsion
            if divisor != 0.0:
                roots[j] = z - value / divisor
            # Settled once the value is down to the rounding error of computing it.
            settled &= abs(value) <= 4e-16 * degree * magnitude
        if settled:
            break


def roots_from_sums(sums: Floats, basis: Basis) -> Complexes:
    """The estimated means, in the data's units, from Σ He_m for m = 0..k."""
    k = sums.size - 1
    power_sums = k * sums[1:] / sums[0]  # (4.5)
    return basis.centre + basis.spread * aberth_roots(parameter_polynomial(power_sums))


def column_sums(column: Column, basis: Basis, order: int) -> Floats:
    """Σ He_m over the raw values, on all cores."""

    def add_up(rows: range) -> Floats:
        return np.sum([hermite_sums(*chunk, basis, order) for chunk in column.chunks(rows)], axis=0)

    return np.sum(list(map_in_order(add_up, column.tasks())), axis=0)


def block_count(log_delta: float) -> int:
    """If each block is right 3 times in 4, the median of this many fails with chance delta.

    This is the median that (3.5) needs, with the count from Hoeffding's inequality.
    """
    return math.ceil(-8 * log_delta)


def block_sums(column: Column, basis: Basis, order: int, blocks: int) -> Floats:
    """Σ He_m within each of `blocks` seeded random blocks: shape (blocks, order + 1)."""

    def add_up(rows: range) -> Floats:
        generator = np.random.default_rng([SEED, rows.start])
        sums = np.zeros((blocks, order + 1))
        for values, weights in column.chunks(rows):
            if (weights % 1).any():
                raise InputError("with confidence, sample_weight must hold whole numbers")
            shuffled = values if weights.size else generator.permutation(values[values == values])
            undealt = weights.astype(np.int64)
            for dealt, block in enumerate(generator.permutation(blocks)):
                if weights.size:  # each repeat of a row goes to a block of its own choosing
                    share = generator.binomial(undealt, 1 / (blocks - dealt))
                    undealt -= share
                    hand = values, frozen(share)
                else:
                    hand = frozen(shuffled[dealt::blocks]), weights
                sums[block] += hermite_sums(*hand, basis, order)
        return sums

    return np.sum(list(map_in_order(add_up, column.tasks())), axis=0)


def sheppard_corrected(sums: Floats, width: float) -> Floats:
    """Undo the grouping of values into bins of this `width`, in the units of the basis.

    Grouping multiplies the moments' generating function by sinh(wt/2) / (wt/2); this divides.
    """
    corrected = sums.copy()
    for m in range(2, sums.size):
        for j in range(2, m + 1, 2):
            corrected[m] -= math.comb(m, j) * (width / 2) ** j / (j + 1) * corrected[m - j]
    return corrected


def sums_lost_in_cells(points: Points, basis: Basis, order: int) -> Floats:
    """Estimate Σ He_m over the raw values, less the same over a sketch's points.

    Two points miss only a cell's fourth moment: 0.8 sigma⁴ if its values are spread evenly.
    The fourth derivative of He_m is m!/(m - 4)! He_{m-4}.
    """
    lost = np.zeros(order + 1)
    if order >= 4:
        weights = frozen(0.8 * points.weights * (points.cell_sigmas / basis.spread) ** 4)
        lower = hermite_sums(points.values, weights, basis, order - 4)
        lost[4:] = [math.comb(m + 4, 4) * total for m, total in enumerate(lower)]
    return lost
