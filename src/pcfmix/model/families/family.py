"""What a component's shape must supply. To add one, subclass `Family` and list it in `FAMILIES`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from typing import ClassVar, NamedTuple

import numpy as np

from pcfmix._util.arrays import Floats
from pcfmix.notes import Note

_NUDGE = 1e-4  # of a log: central differences are then good to about 1e-8


class ShapeParameter(NamedTuple):
    """A positive parameter that all the components share. It is estimated on a log scale."""

    label: str
    start: float
    low: float
    high: float


class Family(ABC):
    """A symmetric shape at centre 0 and scale 1. `values` are those of its `parameters`."""

    name: ClassVar[str]
    parameters: ClassVar[Mapping[str, ShapeParameter]] = {}

    def __init__(self, *values: float) -> None:
        self.values, self.by_name = values, dict(zip(self.parameters, values, strict=True))

    @abstractmethod
    def logpdf(self, z: Floats) -> Floats: ...

    @abstractmethod
    def slope(self, z: Floats) -> Floats:
        """The derivative of `logpdf`."""

    @abstractmethod
    def cdf(self, z: Floats) -> Floats: ...

    @abstractmethod
    def draw(self, generator: np.random.Generator, out: Floats) -> None:
        """Fill `out` with random values."""

    @property
    @abstractmethod
    def deviation(self) -> float:
        """The standard deviation, which may be infinite."""

    def notes(self) -> list[Note]:
        """On what its fitted values mean."""
        return []

    def mass(self, lower: Floats, upper: Floats) -> Floats:
        side = np.where(lower > 0, -1.0, 1.0)  # the nearer tail keeps its digits
        return np.abs(self.cdf(side * upper) - self.cdf(side * lower))

    def scores(self, z: Floats) -> list[Floats]:
        """How a log-density moves with the centre / scale, the log-scale, and each log-value."""
        slope = self.slope(z)
        return [-slope, -slope * z - 1, *self._by_values(lambda family: family.logpdf(z))]

    def mass_slopes(self, lower: Floats, upper: Floats) -> list[Floats]:
        """How `mass` moves with the same. The limits are finite."""
        low, high = np.exp(self.logpdf(lower)), np.exp(self.logpdf(upper))
        by_values = self._by_values(lambda family: family.mass(lower, upper))
        return [low - high, lower * low - upper * high, *by_values]

    def _by_values(self, function: Callable[[Family], Floats]) -> Iterator[Floats]:
        for factors in np.exp(_NUDGE * np.eye(len(self.values))):
            up, down = (function(type(self)(*self.values * f)) for f in (factors, 1 / factors))
            yield (up - down) / (2 * _NUDGE)
