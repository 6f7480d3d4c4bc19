"""Sections 5 and 6 of the paper: the parameter polynomial, and how far its roots can move.

Coefficients run from the highest power down, as in `numpy.polyval`.
"""

import math
from numbers import Complex
from typing import Any

import numpy as np

from pcfmix.base.arrays import Floats
from pcfmix.base.errors import InputError
from pcfmix.base.gate import as_numbers, as_vector
from pcfmix.estimators.moments import polynomial
from pcfmix.theory.arguments import as_positive, from_log

_HIGHEST_DEGREE = 200


def parameter_polynomial(power_sums: Any) -> Floats:
    """Equations (5.1) to (5.3): the monic polynomial whose roots have the power sums P_1..P_k."""
    coefficients = polynomial.parameter_polynomial(_as_terms(power_sums, "power_sums"))
    return _as_terms(coefficients, "the coefficients from these power sums")


def polynomial_roots(coefficients: Any) -> polynomial.Complexes:
    """The roots of a real polynomial by Aberth's method, as the estimator finds them."""
    terms = _as_terms(coefficients, "coefficients")
    if terms.size < 2 or terms[0] == 0:
        raise InputError("coefficients must be two or more numbers, the first of them not 0")
    # Scaled by a power of two to roots of size about 1, so that no power of one overflows.
    degrees = np.arange(terms.size)
    fractions, exponents = np.frexp(terms)
    exponents = exponents - exponents[0]
    shift = int(max((exponents[n] / n for n in np.flatnonzero(terms)[1:]), default=0))
    roots = polynomial.aberth_roots(np.ldexp(fractions / fractions[0], exponents - shift * degrees))
    with np.errstate(over="ignore"):
        return np.ldexp(roots.view(np.float64), shift).view(np.complex128)


def bombieri_norm(coefficients: Any) -> float:
    """Equation (6.1): the root of Σ a_i² / C(k, i), for k + 1 real coefficients."""
    terms = _as_terms(coefficients, "coefficients").tolist()
    return math.hypot(*(a / math.sqrt(math.comb(len(terms) - 1, i)) for i, a in enumerate(terms)))


def beauzamy_bound(coefficients: Any, perturbed: Any, root: complex) -> float:
    """Equation (6.2): some root of `perturbed` lies within this distance of `root`."""
    terms, others = _as_terms(coefficients, "coefficients"), _as_terms(perturbed, "perturbed")
    if terms.size != others.size:
        raise InputError(f"the degrees differ: {terms.size - 1} and {others.size - 1}")
    distance = 2 * bombieri_norm(others / 2 - terms / 2)
    sensitivity = _log_sensitivity(others, root)[0]
    return from_log(sensitivity + math.log(distance), False) if distance else 0.0


def beauzamy_radius(coefficients: Any, root: complex, epsilon: float) -> float:
    """Equation (6.3), corrected: how far `root` can move if the Bombieri distance is `epsilon`.

    The radius is 2k (1 + |x|²)^(k/2) ε / |P'(x)|, provided that ε is at most
    |P'(x)| / (2k (1 + |x|²)^((k-1)/2)); it is inf otherwise. The paper omits both factors
    of 2, and its version has counterexamples.
    """
    sensitivity, reach = _log_sensitivity(_as_terms(coefficients, "coefficients"), root)
    radius = from_log(sensitivity + math.log(2 * as_positive(epsilon, "epsilon")), False)
    return radius if radius <= reach else math.inf


def _log_sensitivity(terms: Floats, root: Any) -> tuple[float, float]:
    """The logarithm of k (1 + |x|²)^(k/2) / |P'(x)|; and √(1 + |x|²)."""
    if not (isinstance(root, Complex) and math.isfinite(abs(complex(root)))):
        raise InputError(f"root must be a finite number, not {root!r}")
    k, x = terms.size - 1, complex(root)
    reach = math.hypot(1.0, abs(x))
    # P'(x) / (k reach^(k-1)), in which no power exceeds 1.
    slope = abs(
        sum(
            a * ((k - i) / k) * (x / reach) ** (k - 1 - i) * reach**-i
            for i, a in enumerate(terms[:-1].tolist())
        )
    )
    return (math.log(reach) - math.log(slope) if slope else math.inf), reach


def _as_terms(values: Any, name: str) -> Floats:
    terms = as_numbers(values, name)
    if not (0 < terms.size <= _HIGHEST_DEGREE + 1 and np.isfinite(terms).all()):
        raise InputError(f"{name} must be finite numbers, for a degree up to {_HIGHEST_DEGREE}")
    return as_vector(terms, name)
