"""The solver's coordinates.

It holds a mixture as `theta`, a (k, 3) array of log-weight, mean and log-sigma.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from pcfmix.base.arrays import Floats, frozen
from pcfmix.data.mixture import Mixture

LOG_WEIGHT, MEAN, LOG_SIGMA = 0, 1, 2


class Frame(NamedTuple):
    """The solver works on (x - origin) / unit. Both steps are exact in floating point.

    Its sigmas include a measurement error of `blur`, so that they stay positive.
    """

    origin: float
    unit: float
    blur: float = 0.0

    def inward(self, x: Any) -> Floats:
        with np.errstate(over="ignore"):
            return frozen((np.asarray(x) - self.origin) / self.unit)

    def outward(self, x: Floats) -> Floats:
        return x * self.unit + self.origin

    def theta(self, parameters: Floats) -> Floats:
        """The inverse of `parameters`, for shape (k, 3)."""
        weights, means, sigmas = parameters.T
        widths = np.hypot(sigmas, self.blur) / self.unit
        return np.column_stack([np.log(weights + 1e-300), self.inward(means), np.log(widths)])

    def parameters(self, theta: Floats) -> Floats:
        """Weights, means and sigmas in the data's units, from any array of shape (..., 3)."""
        with np.errstate(over="ignore", divide="ignore"):
            weights, sigmas = np.exp(theta[..., 0]), np.exp(theta[..., 2]) * self.unit
            if self.blur:
                intrinsic = 1 - (self.blur / sigmas) ** 2
                sigmas = sigmas * np.sqrt(np.where(intrinsic > 1e-12, intrinsic, 0.0))
        return np.stack([weights, self.outward(theta[..., 1]), sigmas], axis=-1)


def frame_of(low: float, high: float, blur: float = 0.0) -> Frame:
    # A difference of numbers within a factor of two is exact. Any other shift could blur
    # a narrow peak, and no other is needed.
    origin = low if high - low <= min(abs(low), abs(high)) else 0.0
    return Frame(float(origin), math.ldexp(1.0, math.frexp(max(high - low, blur))[1]), blur)


def as_theta(mixture: Mixture) -> Floats:
    return np.column_stack([np.log(mixture.weights), mixture.means, np.log(mixture.sigmas)])


def as_mixture(theta: Floats) -> Mixture:
    return Mixture(theta[:, MEAN], np.exp(theta[:, LOG_SIGMA]), np.exp(theta[:, LOG_WEIGHT]))
