"""Components over several columns: Gaussian or t, with some columns perhaps on a log scale."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any, Self

import numpy as np

from pcfmix._util.arrays import Floats, Immutable
from pcfmix._util.errors import InputError
from pcfmix.data.gate import check_magnitude
from pcfmix.model.families import FAMILIES
from pcfmix.model.families.family import Family
from pcfmix.model.gaussians import Gaussians, shares, whiteners_of
from pcfmix.model.landmarks import modes_of_columns
from pcfmix.model.model import Model


@dataclass(frozen=True, eq=False)
class Elliptical(Immutable):
    """`centres` (k, d) and `scatters` (k, d, d) are on the family's scale, where the `logged`
    columns are logarithms. For Gaussians, whose `df` is infinite, they are means and covariances.
    """

    weights: Floats
    centres: Floats
    scatters: Floats
    df: float = math.inf
    logged: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        self.__setstate__(dict(vars(self)))

    @property
    def family(self) -> Family:
        return FAMILIES["gaussian" if self.df == math.inf else "t"](bool(self.logged))

    @property
    def scales(self) -> Floats:
        return np.sqrt(self.scatters.diagonal(axis1=1, axis2=2))

    @cached_property
    def is_logged(self) -> np.ndarray:
        return np.array([a in self.logged for a in range(self.centres.shape[1])])

    @cached_property
    def gaussians(self) -> Gaussians:
        """Those with these centres and scatters."""
        is_diagonal = np.count_nonzero(self.scatters) == self.centres.size
        roots = 1 / self.scales[:, None] if is_diagonal else whiteners_of(self.scatters)
        return Gaussians(self.weights, self.centres, roots, _check_cells)

    def inward(self, values: Floats) -> Floats:
        """To the family's scale. A value that has no logarithm goes with the least that has."""
        if not self.logged:
            return values
        return np.where(self.is_logged, np.log(np.maximum(values, 1e-300)), values)

    def outward(self, places: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return np.where(self.is_logged, np.exp(places), places) if self.logged else places

    def take(self, components: Any) -> Self:
        parts = {
            name: getattr(self, name)[components] for name in ("weights", "centres", "scatters")
        }
        return replace(self, **parts)

    def marginal(self, columns: Sequence[int]) -> Self:
        kept, logged = list(columns), tuple(np.flatnonzero(self.is_logged[list(columns)]).tolist())
        scatters = self.scatters[:, kept][:, :, kept]
        return replace(self, centres=self.centres[:, kept], scatters=scatters, logged=logged)

    def parameters(self, column: int) -> Floats:
        """Of one column's margin, as a `Family` takes them."""
        own = [np.full(self.weights.size, self.df)] * (self.df < math.inf)
        return np.column_stack(
            [self.weights, self.centres[:, column], self.scales[:, column], *own]
        )

    def telling_columns(self, count: int) -> list[int]:
        """Those in which the centres differ most, for their scales. They keep their order."""
        offsets = self.centres - self.weights @ self.centres
        spreads = self.weights @ offsets**2 / (self.weights @ self.scales**2)
        return sorted(np.argsort(-spreads, kind="stable")[:count].tolist())

    def moments(self) -> tuple[Floats, Floats]:
        """Means and covariances. Where there are none: the median, and infinity."""
        means, is_logged = self.outward(self.centres), self.is_logged
        if self.df < math.inf:
            is_open = is_logged | (self.df <= 2)
            widened = self.scatters * (self.df / (self.df - 2) if self.df > 2 else 1.0)
            return means, np.where(is_open | is_open[:, None], np.inf, widened)
        if not self.logged:
            return means, self.scatters
        with np.errstate(over="ignore", invalid="ignore"):
            means = np.where(is_logged, means * np.exp(self.scales**2 / 2), means)
            factors = np.where(is_logged, means, 1.0)
            relative = np.where(
                is_logged & is_logged[:, None], np.expm1(self.scatters), self.scatters
            )
            return means, relative * factors[:, None] * factors[:, :, None]

    def derived(self) -> dict[str, Floats]:
        own = {"df": np.full(self.weights.size, self.df)} if self.df < math.inf else {}
        return {"medians": self.outward(self.centres), "scales": self.scales, **own}

    def table(self, model: Model) -> Floats:
        table, derived = (
            model.table(self.weights, *self.moments()),
            model.derived and self.derived(),
        )
        return (
            np.column_stack([table, *(derived[name] for name in model.derived)])
            if derived
            else table
        )

    def log_terms(self, values: Floats) -> Floats:
        """log(weight × density) of rows, whose NaN cells are integrated out: (k, rows)."""
        places = self.inward(values)
        terms, squares = self.gaussians.heights_and_squares(places)
        if (df := self.df) < math.inf:
            sizes, counts = np.arange(values.shape[1] + 1), (values == values).sum(axis=1)
            peaks = np.array([math.lgamma((df + m) / 2) - m / 2 * math.log(df / 2) for m in sizes])
            terms += peaks[counts] - peaks[0]
            squares = (df + counts) * np.log1p(squares / df)
        return terms - 0.5 * squares - np.nansum(places[:, self.is_logged], axis=1)

    def filled(self, values: Floats, posteriors: Floats) -> Floats:
        """With each NaN cell's mean, given its row. A log-t has none, and gives its median."""
        means = np.zeros(values.shape)
        for j, share in enumerate(posteriors.T):
            centres, variances = self.gaussians.completed(j, self.inward(values))
            lift = variances / 2 * (self.is_logged & (self.df == math.inf))
            means += share[:, None] * self.outward(centres + lift)
        return np.where(np.isnan(values), means, values)

    def given(self, row: Floats) -> Self:
        """Over the columns in which `row` is NaN."""
        rest, seen = np.flatnonzero(np.isnan(row)), np.flatnonzero(row == row)
        across = self.scatters[:, seen][:, :, rest]
        slopes = np.linalg.solve(self.scatters[:, seen][:, :, seen], across)
        offsets, others = (
            self.inward(row)[seen] - self.centres[:, seen],
            self.marginal(rest.tolist()),
        )
        squares = self.gaussians.heights_and_squares(self.inward(row[None]))[1][:, :, None]
        widening = (1 + squares / self.df) / (1 + seen.size / self.df)
        return replace(
            others,
            weights=shares(self.log_terms(row[None]))[:, 0],
            centres=others.centres + np.einsum("js,jsr->jr", offsets, slopes),
            scatters=(others.scatters - across.swapaxes(1, 2) @ slopes) * widening,
            df=self.df + seen.size,
        )

    def modes(self, is_on_own_scale: bool = False) -> Floats:
        """Of the values' density, or of that on the family's scale, as it must be for a log-t."""
        tilt = self.is_logged * float(self.df == math.inf and not is_on_own_scale)
        return self.outward(
            modes_of_columns(self.gaussians, self.scales.min(axis=0), self.df, tilt)
        )

    def from_gaussian(self, rows: Floats, labels: Any, generator: np.random.Generator) -> Floats:
        """Draws from these components, given draws from their `gaussians`."""
        if self.df < math.inf:
            centres = self.centres[labels]
            widths = np.sqrt(self.df / generator.chisquare(self.df, len(rows)))
            rows = centres + (rows - centres) * widths[:, None]
        return self.outward(rows)


def position_of(column: Any, names: Sequence[str] | None, d: int) -> int:
    if isinstance(column, str) and names and column in names:
        return names.index(column)
    if isinstance(column, Integral) and not isinstance(column, bool) and 0 <= int(column) < d:
        return int(column)
    raise InputError(f"a column must be a name, or a position from 0 to {d - 1}, not {column!r}")


def _check_cells(values: Floats) -> None:
    check_magnitude(float(np.fmax.reduce(np.abs(values), axis=None, initial=0.0)))
