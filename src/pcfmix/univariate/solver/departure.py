"""A quick sign that a Gaussian fit may stand for another family. It spares clean data the rest."""

import math

from pcfmix._compiled.jit import helper, kernel
from pcfmix._compiled.simd import exp
from pcfmix._util.arrays import Floats

# Chosen by hand. Another family must gain about 3 nats, and a false sign costs only time.
_BY_CHANCE, _BY_EACH = 1.0, 1.2  # nats
_FEW = 15.0  # values in a peak: with fewer, even an empty valley is seldom significant
_SHALLOW = 0.6  # of the lower of two neighbouring peaks


@kernel
def may_be_another_family(values: Floats, counts: Floats, parameters: Floats, step: float) -> bool:
    """Whether components share a peak, or the values under them are skewed or heavy-tailed.

    `parameters` are rows of weight, mean and sigma, in order of mean.
    """
    k, gain, n = parameters.shape[0], 0.0, 0.0
    for i in range(counts.size):
        n += counts[i]
    if shallow_dips(parameters, n):
        return True
    for j in range(k):
        count = third = fourth = 0.0
        height, width = (
            parameters[j, 0] / parameters[j, 2],
            math.hypot(parameters[j, 2], step / 12**0.5),
        )
        for i in range(values.size):
            z = (values[i] - parameters[j, 1]) / parameters[j, 2]
            if abs(z) < 20.0:
                share = counts[i] * height * exp(-0.5 * z * z) / _density(parameters, values[i])
                z *= parameters[j, 2] / width
                count += share
                third += share * z * (z * z - 3.0)
                fourth += share * ((z * z - 6.0) * z * z + 3.0)
        gain += (third * third / 12.0 + fourth * fourth / 48.0) / (count + 1e-9)
    return gain > _BY_CHANCE + _BY_EACH * k


@kernel
def shallow_dips(parameters: Floats, n: float) -> int:
    """How many neighbours have next to no dip between them, or one that n values would not show."""
    count = 0
    for j in range(parameters.shape[0] - 1):
        low, high = parameters[j, 1], parameters[j + 1, 1]
        least = top = min(_density(parameters, low), _density(parameters, high))
        for part in range(1, 8):
            least = min(least, _density(parameters, low + (high - low) * part / 8))
        fewer = n * min(parameters[j, 0], parameters[j + 1, 0])
        count += least > _SHALLOW * top or fewer * (1.0 - least / top) ** 2 < _FEW
    return count


@helper
def _density(parameters: Floats, x: float) -> float:
    total = 0.0
    for j in range(parameters.shape[0]):
        z = (x - parameters[j, 1]) / parameters[j, 2]
        if abs(z) < 21.0:
            total += parameters[j, 0] / parameters[j, 2] * exp(-0.5 * z * z)
    return total
