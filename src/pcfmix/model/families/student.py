"""Student's t: a bell with heavy tails. The fewer its degrees of freedom, the heavier they are."""

import math
from typing import ClassVar

import numpy as np
lazy from scipy.special import betaln, stdtr, stdtrit

from pcfmix._util.arrays import Floats
from pcfmix.model.families.family import Family, Range, standardised


class StudentT(Family):
    name = adjective = "t"
    own: ClassVar = {"df": Range(0.0, math.inf)}

    def logpdf(self, u: Floats, *columns: Floats) -> Floats:
        centres, scales, df = columns
        height = -betaln(df / 2, 0.5) - 0.5 * np.log(df) - np.log(scales)
        return height - (df + 1) * np.log(np.hypot(1.0, (u - centres) / scales / np.sqrt(df)))

    def tail(self, u: Floats, side: Floats | float, *columns: Floats) -> Floats:
        centres, scales, df = columns
        return stdtr(df, side * standardised(u, centres, scales))

    def ppf(self, q: Floats, *columns: Floats) -> Floats:
        centres, scales, df = columns
        return centres + scales * stdtrit(df, q)

    def draw(self, generator: np.random.Generator, *columns: Floats) -> Floats:
        centres, scales, df = columns
        return centres + scales * generator.standard_t(df)

    def standard_moments(self, *own: Floats) -> tuple[float, Floats]:
        (df,) = own
        with np.errstate(divide="ignore"):
            return 0.0, np.sqrt(df / np.maximum(df - 2, 0.0))
