"""A mixture's terms, its modes, and the thresholds that sort values into its components."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
lazy from scipy.special import ndtr

from pcfmix._util.arrays import Bools, Floats, Immutable, Ints
from pcfmix.model.families.family import Family, standardised, widths
from pcfmix.model.gaussians import Gaussians, shares

_NORMAL_GRID = np.linspace(-7.0, 7.0, 281)  # each component is searched at these of its quantiles
_HALVINGS = 50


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


def find_modes(parameters: Floats, family: Family) -> Floats:
    if family.is_plain:
        return _gaussian_modes(*parameters.T)

    def heights(x: Floats) -> Floats:
        return np.logaddexp.reduce(family.log_terms(parameters, x), axis=0)

    grid = spanning_grid(parameters, family)
    logs = heights(grid)
    # A gamma may fall from 0 on. A heavy tail of the logs rises there too, but holds nothing.
    rising = np.append(not family.log, np.diff(logs) > 0)
    turns = np.flatnonzero(rising[:-1] & ~rising[1:])
    low, high = grid[np.maximum(turns - 1, 0)], grid[turns + 1]
    for _ in range(6):
        finer = np.linspace(low, high, 33)
        top = heights(finer.ravel()).reshape(finer.shape).argmax(axis=0)
        low, high = (finer[(top + side).clip(0, 32), np.arange(top.size)] for side in (-1, 1))
    return np.where(turns == 0, 0.0 if family.is_positive else low, (low + high) / 2)


def spanning_grid(parameters: Floats, family: Family) -> Floats:
    """Increasing places that lie close together wherever any component has mass."""
    grid = np.unique(family.quantiles(parameters, ndtr(_NORMAL_GRID)))
    grid = grid[np.isfinite(grid) & ((grid > 0) | (not family.is_positive))]
    gaps = np.diff(grid)  # places that differ by rounding would show chance turns
    is_apart = gaps > 1e-3 * np.minimum(np.append(gaps[1:], 0.0), np.append(0.0, gaps[:-1]))
    return grid[np.append(True, is_apart)]


def _gaussian_modes(weights: Floats, means: Floats, sigmas: Floats) -> Floats:
    """A mode lies within one sigma of some mean, since only there is any term concave."""
    sigmas = widths(means, sigmas)
    with np.errstate(divide="ignore"):
        heights, factors = np.log(weights / sigmas)[:, None], (sigmas.min() / sigmas)[:, None]

    def is_rising(x: Floats) -> Bools:
        z = standardised(x, means[:, None], sigmas[:, None])
        terms = heights - 0.5 * z * z
        return (np.exp(terms - terms.max(axis=0)) * z * factors).sum(axis=0) < 0

    grid = np.unique(means[:, None] + sigmas[:, None] * np.linspace(-1.01, 1.01, 102))
    rising = is_rising(grid)
    turns = np.flatnonzero(rising[:-1] & ~rising[1:])
    return bisected(is_rising, grid[turns], grid[turns + 1])


def bisected(is_short: Callable[[Floats], Bools], low: Floats, high: Floats) -> Floats:
    """The places, one between each `low` and `high`, from which `is_short` no longer holds."""
    for _ in range(_HALVINGS):
        middle = low / 2 + high / 2
        is_low = is_short(middle)
        low, high = np.where(is_low, middle, low), np.where(is_low, high, middle)
    return high


def modes_of_columns(gaussians: Gaussians, units: Floats, df: float, tilt: Floats) -> Floats:
    """The local maxima that are reached from the means, by a fixed-point iteration: (modes, d).

    The components are t if `df` is finite, and their density is divided by exp(tilt · x).
    """
    roots, means = gaussians.matrices * units, gaussians.means
    precisions = roots.swapaxes(1, 2) @ roots
    centres = places = (means - means[0]) / units
    pulls = np.einsum("jab,jb->ja", precisions, centres)
    for _ in range(500):
        white = (places - centres[:, None]) @ roots.swapaxes(1, 2)
        squares = (white**2).sum(axis=2)
        spreads = squares if df == np.inf else (df + units.size) * np.log1p(squares / df)
        nearness = (1 + units.size / df) / (1 + squares / df)
        pulled = (shares(gaussians.heights[:, None] - 0.5 * spreads) * nearness).T
        blends = np.tensordot(pulled, precisions, 1)
        last, places = (
            places,
            np.linalg.solve(blends, (pulled @ pulls - tilt * units)[..., None])[..., 0],
        )
        if np.abs(places - last).max() < 1e-7:
            break
    is_near = np.abs(places - places[:, None]).max(axis=2) < 0.1
    found = places[~np.tril(is_near, -1).any(axis=1)] * units + means[0]
    return found[sorted_order(found)]


def sorted_order(means: Floats) -> Ints:
    """By the first column, and by later ones where it ties."""
    return np.lexsort(means.T[::-1])


def find_thresholds(parameters: Floats, family: Family) -> Thresholds:
    def winners(x: Floats) -> Ints:
        return family.log_terms(parameters, x).argmax(axis=0)

    if family.is_plain:
        crossings, between = _gaussian_crossings(*parameters.T)
        leaders = winners(between)
    else:
        leaders = winners(grid := spanning_grid(parameters, family))
        crossings = bisected(lambda x: winners(x) == leaders[:-1], grid[:-1], grid[1:])
    changes = np.flatnonzero(np.diff(leaders))
    values, components = crossings[changes], leaders[np.append(changes, -1)]

    edges, weights = np.concatenate([[-np.inf], values, [np.inf]]), parameters[:, 0]
    whole = np.column_stack([np.ones(weights.size), parameters[:, 1:]])
    masses = family.masses(whole, edges[:-1], edges[1:])
    rates = (masses * (components != np.arange(weights.size)[:, None])).sum(axis=1)
    for array in (values, components, rates):
        array.setflags(write=False)
    return Thresholds(values, components, rates, float(weights @ rates))


def _gaussian_crossings(weights: Floats, means: Floats, sigmas: Floats) -> tuple[Floats, Floats]:
    """Where any two terms are equal, and a place before, between and after those."""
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
    return crossings, (fence[:-1] + fence[1:]) / 2
