"""Student's t: a bell with heavy tails. The fewer its degrees of freedom, the heavier they are."""

import math
from typing import ClassVar

import numpy as np
lazy from scipy.special import stdtr

from pcfmix._util.arrays import Floats
from pcfmix.model.families.family import Family, ShapeParameter
from pcfmix.notes import Note


class StudentT(Family):
    name = "t"
    # Chosen by hand. At the upper limit it is all but a Gaussian.
    parameters: ClassVar = {"df": ShapeParameter("Degrees of freedom", 6.0, low=0.5, high=1000.0)}

    def logpdf(self, z: Floats) -> Floats:
        (df,) = self.values
        height = math.lgamma((df + 1) / 2) - math.lgamma(df / 2) - 0.5 * math.log(math.pi * df)
        return height - (df + 1) * np.log(np.hypot(1.0, z / math.sqrt(df)))

    def slope(self, z: Floats) -> Floats:
        (df,) = self.values
        return -(df + 1) * z / (df + z * z)

    def cdf(self, z: Floats) -> Floats:
        return stdtr(*self.values, z)

    def draw(self, generator: np.random.Generator, out: Floats) -> None:
        out[:] = generator.standard_t(self.values[0], out.shape)

    @property
    def deviation(self) -> float:
        (df,) = self.values
        return math.sqrt(df / (df - 2)) if df > 2 else math.inf

    def notes(self) -> list[Note]:
        if self.deviation == math.inf:
            text = "The tails are so heavy that no sigma exists. Read each width from its scale."
            return [Note("no_sigma", text)]
        if math.isclose(self.values[0], self.parameters["df"].high):
            return [
                Note(
                    "light_tails",
                    "The tails are no heavier than a Gaussian's, so Gaussians will do.",
                )
            ]
        return []
