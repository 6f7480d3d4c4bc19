"""The Gaussian. Its fits, and its densities at many rows, also have compiled kernels."""

import math

import numpy as np
lazy from scipy.special import ndtr

from pcfmix._util.arrays import Floats
from pcfmix.model.families.family import Family

LOG_TAU = math.log(math.tau)
LOG_DENSITY, POSTERIOR, LABEL = range(3)  # what the kernel for rows can be asked for
FAR = 1e6  # below the highest peak; there, rounding reaches 1e-10 of a log-density


class Gaussian(Family):
    name, deviation = "gaussian", 1.0

    def logpdf(self, z: Floats) -> Floats:
        return -0.5 * (z * z + LOG_TAU)

    def slope(self, z: Floats) -> Floats:
        return -z

    def cdf(self, z: Floats) -> Floats:
        return ndtr(z)

    def draw(self, generator: np.random.Generator, out: Floats) -> None:
        generator.standard_normal(out=out)


GAUSSIAN = Gaussian()
