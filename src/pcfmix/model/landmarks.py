"""A mixture's terms, its modes, and the thresholds that sort values into its components."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from pcfmix._util.arrays import Bools, Floats, Immutable, Ints
from pcfmix.model.families.family import Family
from pcfmix.model.families.gaussian import GAUSSIAN
from pcfmix.model.gaussians import Gaussians, shares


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


def log_terms(
    weights: Floats, means: Floats, scales: Floats, x: Floats, family: Family = GAUSSIAN
) -> Floats:
    """log(weight × density)."""
    with np.errstate(divide="ignore", over="ignore"):
        heights = np.log(weights) - np.log(widths(means, scales))
        return (heights + family.logpdf(standardise(means, scales, x)).T).T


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


def find_modes(weights: Floats, means: Floats, sigmas: Floats, family: Family) -> Floats:
    """A mode lies within one scale of some mean, since only there is any term concave."""
    sigmas = widths(means, sigmas)

    def is_rising(x: Floats) -> Bools:
        terms = log_terms(weights, means, sigmas, x, family)
        slopes = family.slope(standardise(means, sigmas, x)) * (sigmas.min() / sigmas)[:, None]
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


def modes_of_columns(gaussians: Gaussians, units: Floats) -> Floats:
    """The local maxima that are reached from the means, by a fixed-point iteration: (modes, d)."""
    roots, means = gaussians.matrices * units, gaussians.means
    precisions = roots.swapaxes(1, 2) @ roots
    centres = places = (means - means[0]) / units
    pulls = np.einsum("jab,jb->ja", precisions, centres)
    for _ in range(500):
        white = (places - centres[:, None]) @ roots.swapaxes(1, 2)
        pulled = shares(gaussians.heights[:, None] - 0.5 * (white**2).sum(axis=2)).T
        blends = np.tensordot(pulled, precisions, 1)
        last, places = places, np.linalg.solve(blends, (pulled @ pulls)[..., None])[..., 0]
        if np.abs(places - last).max() < 1e-7:
            break
    is_near = np.abs(places - places[:, None]).max(axis=2) < 0.1
    found = places[~np.tril(is_near, -1).any(axis=1)] * units + means[0]
    return found[sorted_order(found)]


def sorted_order(means: Floats) -> Ints:
    """By the first column, and by later ones where it ties."""
    return np.lexsort(means.T[::-1])


def find_thresholds(weights: Floats, means: Floats, sigmas: Floats) -> Thresholds:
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
    masses = GAUSSIAN.mass(z[:, :-1], z[:, 1:])
    rates = (masses * (components != np.arange(means.size)[:, None])).sum(axis=1)
    for array in (values, components, rates):
        array.setflags(write=False)
    return Thresholds(values, components, rates, float(weights @ rates))
