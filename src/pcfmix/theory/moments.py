"""Sections 3 and 4 of the paper: moments, and how they give the power sums of the means."""

import math
from typing import Any

import numpy as np

from pcfmix.base.arrays import Floats
from pcfmix.base.errors import InputError
from pcfmix.base.gate import as_numbers, as_vector, as_whole_number
from pcfmix.data.mixture import Mixture
from pcfmix.estimators.moments.matching import gaussian_moments
from pcfmix.theory.arguments import MOST_MEANS, as_mixture

_HIGHEST_ORDER = 200  # the coefficients stay within float64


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
