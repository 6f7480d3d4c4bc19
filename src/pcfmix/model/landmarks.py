"""A mixture's terms, its modes, and the thresholds that sort values into its components."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from pcfmix._util.arrays import Bools, Floats, Immutable, Ints


def widths(means: Floats, sigmas: Floats) -> Floats:
    """The sigmas, with a sliver of the mixture's own scale for any that is 0."""
    if sigmas.all():
        return sigmas
    scale = max(np.ptp(means), sigmas.max()) or abs(means[0]) or 1.0
    return np.where(sigmas > 0, sigmas, max(1e-6 * scale, 1e3 * np.spacing(np.abs(means).max())))


def standardise(means: Floats, sigmas: Floats, x: Floats) -> Floats:
    """(x - mean) / sigma."""
    column = (-1,) + (1,) * x.ndim
    return (x - means.reshape(column)) / widths(means, sigmas).reshape(column)


def log_terms(weights: Floats, means: Floats, sigmas: Floats, x: Floats) -> Floats:
    """log(weight × density)."""
    with np.errstate(divide="ignore", over="ignore"):
        heights = np.log(weights) - np.log(widths(means, sigmas)) - 0.5 * math.log(2 * math.pi)
        return (heights - 0.5 * standardise(means, sigmas, x).T ** 2).T


@dataclass(frozen=True, eq=False)
class Thresholds(Immutable):
    """The rule that gives each value to its most probable component. It acts as `values`.

    `components[i]` gets the values between `values[i - 1]` and `values[i]`, so it has one more
    entry. `error_rates[j]` is the share of component j that the rule gives to others, and
    `error_rate` is the share of all values that it gets wrong.
    """

    values: Floats
    components: Ints
    error_rates: Floats
    error_rate: float

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        return np.array(self.values, dtype=dtype, copy=copy)

    def __len__(self) -> int:
        return len(self.values)

    def __iter__(self) -> Iterator[float]:
        return iter(self.values.tolist())

    def __getitem__(self, index: Any) -> Any:
        return self.values[index]


def find_modes(weights: Floats, means: Floats, sigmas: Floats) -> Floats:
    """A mode lies within one sigma of some mean, since only there is any term concave."""
    sigmas = widths(means, sigmas)

    def is_rising(x: Floats) -> Bools:
        terms = log_terms(weights, means, sigmas, x)
        slopes = -standardise(means, sigmas, x) * (sigmas.min() / sigmas)[:, None]
        return (np.exp(terms - terms.max(axis=0)) * slopes).sum(axis=0) > 0

    grid = np.unique(means[:, None] + sigmas[:, None] * np.linspace(-1.01, 1.01, 102))
    rising = is_rising(grid)
    turns = np.flatnonzero(rising[:-1] & ~rising[1:])
    low, high = grid[turns], grid[turns + 1]
    for _ in range(50):
        middle = (low + high) / 2
        rising = is_rising(middle)
        low, high = np.where(rising, middle, low), np.where(rising, high, middle)
    return high


def find_thresholds(weights: Floats, means: Floats, sigmas: Floats) -> Thresholds:
    from scipy.special import ndtr  # slow to import

    sigmas = widths(means, sigmas)
    # Two terms are equal at the roots of a quadratic in the first one's z.
    i, j = np.triu_indices(means.size, 1)
    ratio, gap = sigmas[i] / sigmas[j], (means[j] - means[i]) / sigmas[j]
    with np.errstate(divide="ignore", invalid="ignore"):
        a, b = ratio**2 - 1, ratio * gap
        c = gap**2 + 2 * np.log(weights[i] / weights[j] / ratio)
        stable = b + np.sqrt(b * b - a * c)
        crossings = means[i] + sigmas[i] * np.array([c / stable, stable / a])
    crossings = np.unique(crossings[np.isfinite(crossings)])
    # Beyond 1e6 sigmas lie only crossings that rounding in nearly equal sigmas has made.
    reach = 1e6 * sigmas.max()
    crossings = crossings[(crossings > means[0] - reach) & (crossings < means[-1] + reach)]
    ends = crossings if crossings.size else means[:1]
    fence = np.concatenate([[ends[0] - sigmas.max()], crossings, [ends[-1] + sigmas.max()]])
    winners = log_terms(weights, means, sigmas, (fence[:-1] + fence[1:]) / 2).argmax(axis=0)
    changes = np.flatnonzero(np.diff(winners))
    values, components = crossings[changes], winners[np.append(changes, -1)]

    z = standardise(means, sigmas, np.concatenate([[-np.inf], values, [np.inf]]))
    low, high = z[:, :-1], z[:, 1:]
    masses = np.where(low > 0, ndtr(-low) - ndtr(-high), ndtr(high) - ndtr(low))
    rates = (masses * (components != np.arange(means.size)[:, None])).sum(axis=1)
    for array in (values, components, rates):
        array.setflags(write=False)
    return Thresholds(values, components, rates, float(weights @ rates))
