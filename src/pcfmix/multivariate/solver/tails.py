"""What the kernels share of Student's t: a Gaussian whose precision has a random factor u."""

import math

from pcfmix._compiled.jit import helper

LEAST_DF, FIRST_DF, MOST_DF = 1.0, 8.0, 200.0


@helper
def digamma(x: float) -> float:
    shift = 0.0
    while x < 8.0:
        shift, x = shift - 1.0 / x, x + 1.0
    small = 1.0 / (x * x)
    series = small * (1 / 12 - small * (1 / 120 - small * (1 / 252 - small / 240)))
    return shift + math.log(x) - 0.5 / x - series


@helper
def peak_excess(df: float, d: int) -> float:
    """The log of a t's peak over that of a Gaussian with the same scales."""
    return math.lgamma(0.5 * (df + d)) - math.lgamma(0.5 * df) - 0.5 * d * math.log(0.5 * df)


@helper
def slope_offset(df: float, d: int) -> float:
    """A row's DF_SLOPE is this, less its expected u and log(1 + distance² / df)."""
    return digamma(0.5 * (df + d)) - digamma(0.5 * df) + 1.0


@helper
def df_information(df: float, d: int) -> float:
    """Fisher's, on log df, for one labelled row."""
    bend = (slope_offset(df * 0.9999, d) - slope_offset(df * 1.0001, d)) / 0.0004
    return df * bend - 0.5 * df * d * (df + d + 4) / ((df + d) * (df + d + 2))
