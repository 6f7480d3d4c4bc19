"""Sections 3 to 6 of the paper: from moments to power sums, the polynomial and its roots.

Coefficients run from the highest power down, as in `numpy.polyval`.
"""

import math
from numbers import Complex
from typing import Any

import numpy as np

from pcfmix._util.arrays import Floats
from pcfmix._util.errors import InputError
from pcfmix.data.gate import as_numbers, as_vector, as_whole_number
from pcfmix.model.mixture import Mixture
from pcfmix.moments import estimate
from pcfmix.moments.matching import gaussian_moments
from pcfmix.theory.arguments import MOST_MEANS, as_mixture, as_positive, from_log

_HIGHEST_ORDER = 200  # the coefficients stay within float64
_HIGHEST_DEGREE = 200  # chosen by hand


def moment_coefficients(m: int) -> list[int]:
    """Lemma 1: c[j] = C(m, 2j) (2j - 1)!!, so that E xᵐ = Σ c[j] mu^(m-2j) under N(mu, 1)."""
    m = _as_order(m, 0)
    return [math.comb(m, 2 * j) * math.prod(range(1, 2 * j, 2)) for j in range(m // 2 + 1)]


def power_sum_coefficients(m: int) -> list[int]:
    """Lemma 2: P_m = k Σ c[j] M_(m-2j). They are the coefficients of the Hermite polynomial."""
    return [(-1) ** j * c for j, c in enumerate(moment_coefficients(m))]


def mixture_moments(mixture: Any, order: int) -> Floats:
    """Equation (3.2), for any weights and sigmas: the moments M_1..M_order about zero."""
    return _moments(as_mixture(mixture, MOST_MEANS), _as_order(order, 1))


def moment_variances(mixture: Any, order: int) -> Floats:
    """n times the variance of the sample moments 1..order, which is M_2m - M_m²."""
    moments = _moments(as_mixture(mixture, MOST_MEANS), 2 * _as_order(order, 1))
    return moments[1::2] - moments[:order] ** 2


def power_sums(moments: Any, k: int) -> Floats:
    """Equations (4.4) and (4.5): P_1, P_2, … from the moments M_1, M_2, … with sigma 1."""
    _as_order(as_numbers(moments, "moments").size, 0)
    known = np.append(1.0, as_vector(moments, "moments"))
    if as_whole_number(k, "k", 1) > MOST_MEANS:
        raise InputError(f"k can be at most {MOST_MEANS}")
    with np.errstate(over="ignore", invalid="ignore"):
        sums = [
            k * np.array(power_sum_coefficients(m), dtype=float) @ known[m::-2]
            for m in range(1, known.size)
        ]
    if not np.isfinite(sums).all():
        raise InputError("moments must be finite, and small enough for their sums to be")
    return np.array(sums)


def _as_order(order: int, least: int) -> int:
    if as_whole_number(order, "the order", least) > _HIGHEST_ORDER:
        raise InputError(f"the order can be at most {_HIGHEST_ORDER}, not {order}")
    return int(order)


def _moments(mixture: Mixture, order: int) -> Floats:
    with np.errstate(over="ignore", invalid="ignore"):
        moments = gaussian_moments(mixture.means, mixture.sigmas**2, order)[1:] @ mixture.weights
    if not np.isfinite(moments).all():
        raise InputError(f"moment {order} of this mixture is beyond float64; use larger units")
    return moments


def parameter_polynomial(power_sums: Any) -> Floats:
    """Equations (5.1) to (5.3): the monic polynomial whose roots have the power sums P_1..P_k."""
    coefficients = estimate.parameter_polynomial(_as_terms(power_sums, "power_sums"))
    return _as_terms(coefficients, "the coefficients from these power sums")


def polynomial_roots(coefficients: Any) -> estimate.Complexes:
    """The roots of a real polynomial by Aberth's method, as the estimator finds them."""
    terms = _as_terms(coefficients, "coefficients")
    if terms.size < 2 or terms[0] == 0:
        raise InputError("coefficients must be two or more numbers, the first of them not 0")
    # Scaled by a power of two to roots of size about 1, so that no power of one overflows.
    degrees = np.arange(terms.size)
    fractions, exponents = np.frexp(terms)
    exponents = exponents - exponents[0]
    shift = int(max((exponents[n] / n for n in np.flatnonzero(terms)[1:]), default=0))
    roots = estimate.aberth_roots(np.ldexp(fractions / fractions[0], exponents - shift * degrees))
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
