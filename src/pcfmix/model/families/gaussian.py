"""The Gaussian. Its fits, and its densities at many rows, also have compiled kernels."""

import math
from collections.abc import Mapping

import numpy as np
lazy from scipy.special import ndtr, ndtri

from pcfmix._util.arrays import Floats
from pcfmix.model.families.family import Family, standardised, widths

LOG_TAU = math.log(math.tau)
LOG_DENSITY, POSTERIOR, LABEL = range(3)  # what the kernel for rows can be asked for
FAR = 1e6  # below the highest peak; there, rounding reaches 1e-10 of a log-density


class Gaussian(Family):
    name, adjective = "gaussian", "Gaussian"

    @property
    def is_plain(self) -> bool:
        return not self.log

    @property
    def title(self) -> str:
        return "log-normal" if self.log else self.adjective

    @property
    def derived(self) -> tuple[str, ...]:
        return super().derived if self.log else ()

    def logpdf(self, u: Floats, *columns: Floats) -> Floats:
        centres, scales = columns
        return standard_logpdf((u - centres) / scales) - np.log(scales)

    def tail(self, u: Floats, side: Floats | float, *columns: Floats) -> Floats:
        return ndtr(side * standardised(u, *columns))

    def ppf(self, q: Floats, *columns: Floats) -> Floats:
        return columns[0] + columns[1] * ndtri(q)

    def draw(self, generator: np.random.Generator, *columns: Floats) -> Floats:
        return columns[0] + columns[1] * generator.standard_normal(columns[0].shape)

    def standard_moments(self, *own: Floats) -> tuple[float, float]:
        return 0.0, 1.0

    def moments(self, centres: Floats, scales: Floats, *own: Floats) -> tuple[Floats, Floats]:
        if not self.log:
            return centres, scales
        with np.errstate(over="ignore"):
            means = np.exp(centres + scales**2 / 2)
            return means, means * np.sqrt(np.expm1(scales**2))

    def placed(self, given: Mapping[str, Floats]) -> tuple[Floats, Floats]:
        if not self.log:
            return super().placed(given)
        place = given["medians" if "medians" in given else "means"]
        if "scales" in given:
            scales = given["scales"]
        else:
            ratios = (given["sigmas"] / place) ** 2
            if "medians" in given:  # to the squared CV, c: ratio = c (1 + c)
                ratios = ratios / (0.5 + np.sqrt(0.25 + ratios))
            scales = np.sqrt(np.log1p(ratios))
        return np.log(place) - ("medians" not in given) * scales**2 / 2, scales

    def scores(self, parameters: Floats, x: Floats, error: Floats | float = 0.0) -> list[Floats]:
        centres, scales = parameters.T[1:, :, None]
        blurred = widths(centres, np.hypot(scales, error))
        z = ((self.inward(x) - centres) / blurred).clip(-1e70, 1e70)
        return [z, z * z - 1]


def standard_logpdf(z: Floats) -> Floats:
    return -0.5 * (z * z + LOG_TAU)


GAUSSIAN = Gaussian()
