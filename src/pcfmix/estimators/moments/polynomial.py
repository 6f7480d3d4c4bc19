"""Steps 2 and 3 of the paper's algorithm: the parameter polynomial, and its roots."""

import math

import numpy as np
from numpy.typing import NDArray

from pcfmix.base.arrays import Floats
from pcfmix.base.jit import kernel

Complexes = NDArray[np.complex128]

_MOST_SWEEPS = 200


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
