"""Johnson's SU, a Gaussian that is warped to have skew and heavy tails.

With Z standard normal, a value is centre + scale · (sinh(τZ) + a (cosh(τZ) - 1)) / τ, for a `tail`
τ and a `skew` a. This form has the Gaussian at τ = 0 and the shifted log-normals at a = ±1, which
in Johnson's own parameters (δ = 1/τ, γ = -δ atanh a) are at infinity.
"""

import math
from typing import ClassVar

import numpy as np
lazy from scipy.special import ndtr, ndtri

from pcfmix._util.arrays import Floats
from pcfmix.model.families.family import Family, Range, standardised
from pcfmix.model.families.gaussian import standard_logpdf

_NORMALS = np.linspace(-6.0, 6.0, 49)
_CHANCES = np.exp(standard_logpdf(_NORMALS)) / 4
_MOST_IN_TAIL = 0.1  # of the variance, beyond the last 3 values in 10 million; chosen by hand


class Skewed(Family):
    name = adjective = "skewed"
    own: ClassVar = {"tail": Range(0.0, math.inf), "skew": Range(-1.0, 1.0)}
    is_symmetric = False

    def logpdf(self, u: Floats, *columns: Floats) -> Floats:
        normal, slope = _unwarped(u, *columns)
        return standard_logpdf(normal) - np.log(slope) - np.log(columns[1])

    def tail(self, u: Floats, side: Floats | float, *columns: Floats) -> Floats:
        return ndtr(side * _unwarped(u, *columns)[0])

    def ppf(self, q: Floats, *columns: Floats) -> Floats:
        return _warped(ndtri(q), *columns)

    def draw(self, generator: np.random.Generator, *columns: Floats) -> Floats:
        return _warped(generator.standard_normal(columns[0].shape), *columns)

    def standard_moments(self, *own: Floats) -> tuple[Floats, Floats]:
        tail, skew = own
        with np.errstate(over="ignore", invalid="ignore"):
            variance = np.expm1(2 * tail**2) + (skew * np.expm1(tail**2)) ** 2
            return skew * np.expm1(tail**2 / 2) / tail, np.sqrt(variance / 2) / tail

    def moments(self, centres: Floats, scales: Floats, *own: Floats) -> tuple[Floats, Floats]:
        """With `log`, nearly always only the far tail keeps them from existing. So the outermost
        billionth is left out, unless the variance would still depend on where that cut is made.
        """
        if not self.log:
            return super().moments(centres, scales, *own)
        with np.errstate(over="ignore", invalid="ignore"):
            excess = np.expm1(
                _warped(_NORMALS, np.zeros(1), *(c[..., None] for c in (scales, *own)))
            )
            means = excess @ _CHANCES
            squares = (excess - means[..., None]) ** 2 * _CHANCES
            variances = squares.sum(axis=-1)
            is_settled = squares[..., _NORMALS > 5].sum(axis=-1) < _MOST_IN_TAIL * variances
            medians = self.outward(centres)
            sigmas = np.where(is_settled, medians * np.sqrt(variances), np.inf)
            return np.where(is_settled, medians * (1 + means), medians), sigmas


def _warped(normal: Floats, centres: Floats, scales: Floats, tail: Floats, skew: Floats) -> Floats:
    rising, falling = np.expm1(tail * normal), np.expm1(-tail * normal)
    return centres + scales * ((1 + skew) * rising - (1 - skew) * falling) / (2 * tail)


def _unwarped(
    u: Floats, centres: Floats, scales: Floats, tail: Floats, skew: Floats
) -> tuple[Floats, Floats]:
    """Z, and the slope of the warp there."""
    y, rest = tail * standardised(u, centres, scales) + skew, np.sqrt((1 - skew) * (1 + skew))
    return (np.arcsinh(y / rest) - np.arctanh(skew)) / tail, np.hypot(y, rest)
