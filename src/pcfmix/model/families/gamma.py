"""The gamma, for positive values. Its centre and scale are its mean and standard deviation."""

from collections.abc import Mapping

import numpy as np
lazy from scipy.special import gammainc, gammaincc, gammaincinv, gammaln, xlogy

from pcfmix._util.arrays import Floats
from pcfmix._util.errors import InputError
from pcfmix.model.families.family import Family
from pcfmix.model.families.gaussian import LOG_TAU

_STIRLING = 1e4  # from this shape on, one term of the series is nearer than a difference of logs


class Gamma(Family):
    name = adjective = "gamma"
    is_symmetric = False

    @property
    def is_positive(self) -> bool:
        return True

    @property
    def derived(self) -> tuple[str, ...]:
        return ("medians",)

    def logpdf(self, u: Floats, *columns: Floats) -> Floats:
        means, shapes = columns[0], _shapes(*columns)
        heights = np.where(
            shapes < _STIRLING,
            shapes * (np.log(shapes) - 1) - gammaln(shapes),
            (np.log(shapes) - LOG_TAU) / 2 - 1 / (12 * shapes),
        )
        ratios = np.minimum(u / means, 1e300)
        logs = heights - np.log(means) + xlogy(shapes - 1, ratios) - shapes * (ratios - 1)
        return np.where(u < 0, -np.inf, logs)

    def tail(self, u: Floats, side: Floats | float, *columns: Floats) -> Floats:
        shapes = _shapes(*columns)
        x = shapes * np.maximum(u / columns[0], 0.0)
        return np.where(np.greater(side, 0), gammainc(shapes, x), gammaincc(shapes, x))

    def ppf(self, q: Floats, *columns: Floats) -> Floats:
        shapes = _shapes(*columns)
        return columns[0] * (gammaincinv(shapes, q) / shapes)

    def draw(self, generator: np.random.Generator, *columns: Floats) -> Floats:
        shapes = _shapes(*columns)
        return columns[0] * (generator.standard_gamma(shapes) / shapes)

    def standard_moments(self, *own: Floats) -> tuple[float, float]:
        return 0.0, 1.0

    def medians(self, centres: Floats, scales: Floats) -> Floats:
        return self.ppf(np.array(0.5), centres, scales)

    def placed(self, given: Mapping[str, Floats]) -> tuple[Floats, Floats]:
        if "means" not in given:
            raise InputError("family 'gamma' is placed by its means")
        return given["means"], given["scales" if "scales" in given else "sigmas"]


def _shapes(means: Floats, sigmas: Floats) -> Floats:
    return (means / sigmas) ** 2
