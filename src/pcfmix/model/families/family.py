"""What a component's shape must supply, on the data's own scale or on a log scale.

`parameters` has a row for each component: its weight, centre and scale, and then the family's own
parameters. With `log`, the centre and the scale are those of the logarithm.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from pcfmix._util.arrays import Floats
from pcfmix._util.errors import InputError

_NUDGE = 1e-4  # central differences are then good to about 1e-8
_FAR = 1e150  # scales; its square is finite


class Range(NamedTuple):
    """The values that one of a family's own parameters can take, less the two ends."""

    low: float
    high: float


@dataclass(frozen=True)
class Family(ABC):
    """Methods that a family supplies take a column for each parameter but the weight."""

    log: bool = False

    name: ClassVar[str]
    adjective: ClassVar[str]
    own: ClassVar[Mapping[str, Range]] = {}  # the first is the weight of the tails
    is_symmetric: ClassVar[bool] = True

    @abstractmethod
    def logpdf(self, u: Floats, *columns: Floats) -> Floats: ...

    @abstractmethod
    def tail(self, u: Floats, side: Floats | float, *columns: Floats) -> Floats:
        """The share below `u` where `side` is 1, and above it where that is -1."""

    @abstractmethod
    def ppf(self, q: Floats, *columns: Floats) -> Floats: ...

    @abstractmethod
    def draw(self, generator: np.random.Generator, *columns: Floats) -> Floats:
        """One random value for each entry of the columns."""

    @abstractmethod
    def standard_moments(self, *own: Floats) -> tuple[Floats | float, Floats | float]:
        """The mean and the standard deviation, at centre 0 and scale 1."""

    @property
    def is_plain(self) -> bool:
        """Whether it is the Gaussian on the data's own scale."""
        return False

    @property
    def is_positive(self) -> bool:
        """Whether all its values are above 0."""
        return self.log

    @property
    def title(self) -> str:
        return f"log-{self.adjective}" if self.log else self.adjective

    @property
    def derived(self) -> tuple[str, ...]:
        """What is estimated beside the weights, means and sigmas."""
        medians = ("medians",) if self.log or not self.is_symmetric else ()
        return (*medians, "scales", *self.own)

    def inward(self, x: Floats) -> Floats:
        if not self.log:
            return x
        with np.errstate(divide="ignore"):
            return np.log(np.maximum(x, 0.0))

    def outward(self, u: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return np.exp(u) if self.log else u

    def moments(self, centres: Floats, scales: Floats, *own: Floats) -> tuple[Floats, Floats]:
        """Means and standard deviations. Where there are none: the median, and infinity."""
        if self.log:
            return self.outward(centres), np.full(centres.shape, np.inf)
        mean, deviation = self.standard_moments(*own)
        return centres + mean * scales, deviation * scales

    def medians(self, centres: Floats, scales: Floats) -> Floats:
        return self.outward(centres)

    def estimates(self, parameters: Floats) -> dict[str, Floats]:
        """Each by its name. `parameters` may have further axes in front."""
        weights, centres, scales, *own = np.moveaxis(parameters, -1, 0)
        means, sigmas = self.moments(centres, scales, *own)
        found = {"weights": weights, "means": means, "sigmas": sigmas, "scales": scales}
        return found | {
            "medians": self.medians(centres, scales),
            **dict(zip(self.own, own, strict=True)),
        }

    def placed(self, given: Mapping[str, Floats]) -> tuple[Floats, Floats]:
        """The centres and scales, from the medians or else the means, and scales or else sigmas."""
        mean, deviation = self.standard_moments(*(given[name] for name in self.own))
        if "scales" not in given and (self.log or np.isinf(deviation).any()):
            why = "are set on the log scale" if self.log else "have no variance"
            raise InputError(f"these components {why}, so give scales and not sigmas")
        scales = given["scales"] if "scales" in given else given["sigmas"] / deviation
        if "medians" in given:
            return self.inward(given["medians"]), scales
        if self.log:
            factors = self.moments(0 * scales, scales, *(given[name] for name in self.own))[0]
            return np.log(given["means"] / factors), scales
        return given["means"] - mean * scales, scales

    def log_terms(self, parameters: Floats, x: Floats, errors: Floats | float = 0.0) -> Floats:
        """log(weight × density): (k, x.size). Errors are on the family's scale."""
        with np.errstate(all="ignore"):
            u = self.inward(x)
            logs = np.log(parameters[:, :1]) + self.logpdf(u, *_columns(parameters, errors))
            return np.where(u == -np.inf, u, logs - u) if self.log else logs

    def masses(
        self, parameters: Floats, lower: Floats, upper: Floats, errors: Floats | float = 0.0
    ) -> Floats:
        """Weight × the chance of each bin: (k, bins)."""
        columns, lower, upper = _columns(parameters, errors), self.inward(lower), self.inward(upper)
        side = np.where(lower > columns[0], -1.0, 1.0)  # the nearer tail keeps its digits
        with np.errstate(over="ignore"):
            below, above = (self.tail(end, side, *columns) for end in (lower, upper))
        return parameters[:, :1] * np.abs(above - below)

    def quantiles(self, parameters: Floats, q: Floats, error: float = 0.0) -> Floats:
        """Of each component: (k, q.size)."""
        with np.errstate(over="ignore"):
            return self.outward(self.ppf(q, *_columns(parameters, error)))

    def scores(self, parameters: Floats, x: Floats, error: Floats | float = 0.0) -> list[Floats]:
        """How each log-density moves with each parameter but the weight, up to a factor."""
        found = []
        for field in range(1, parameters.shape[1]):
            up, down = (
                self.log_terms(self._nudged(parameters, field, step), x, error)
                for step in (_NUDGE, -_NUDGE)
            )
            with np.errstate(invalid="ignore"):
                found.append(np.where(np.isfinite(up - down), (up - down) / (2 * _NUDGE), 0.0))
        return found

    def _nudged(self, parameters: Floats, field: int, step: float) -> Floats:
        """The centre moves in scales, and any other parameter stays within its range."""
        moved, values = parameters.copy(), parameters[:, field]
        if field == 1:
            is_bounded = self.is_positive and not self.log
            room = np.minimum(parameters[:, 2], values if is_bounded else np.inf)
        else:
            low, high = (Range(0.0, math.inf), *self.own.values())[field - 2]
            room = np.minimum(values - low, high - values)
        moved[:, field] += step * room
        return moved


def standardised(u: Floats, centres: Floats, scales: Floats) -> Floats:
    return ((u - centres) / scales).clip(-_FAR, _FAR)


def widths(centres: Floats, scales: Floats) -> Floats:
    """The scales, with a sliver of the mixture's own size for any that is 0."""
    if scales.all():
        return scales
    size = max(np.ptp(centres), scales.max()) or abs(centres.flat[0]) or 1.0
    return np.where(scales > 0, scales, max(1e-6 * size, 1e3 * np.spacing(np.abs(centres).max())))


def _columns(parameters: Floats, errors: Floats | float) -> list[Floats]:
    centres, scales, *own = parameters.T[1:, :, None]
    return [centres, widths(centres, np.hypot(scales, errors)), *own]
