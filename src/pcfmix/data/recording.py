"""How the cells and rows of a table were recorded, and the table as the solver is to read it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from pcfmix._util.arrays import Bools, Floats, Ints, frozen
from pcfmix.data.rows import Block, Rows

Code = tuple[int, float]  # a column, and a value that stands for "unknown" or the like


class Recording(NamedTuple):
    """A cell at or beyond one of its column's `limits` (2, d) is censored there. A column with
    `heaps` (2, d) is rounded to that step, through that origin. Weights are multiplied by `scale`.

    The `logged` columns are then replaced by their logarithms, and all but the `used` are dropped.
    Rounding to `steps` (d,) is allowed for by intervals where it `is_coarse`, and elsewhere by
    Sheppard's correction. With `growths` above 0, the steps are those of exp(growth · x).
    """

    limits: Floats
    heaps: Floats
    steps: Floats
    is_coarse: Bools
    growths: Floats
    used: Ints
    logged: tuple[int, ...] = ()
    codes: tuple[Code, ...] = ()
    scale: float = 1.0

    @classmethod
    def none(cls, d: int) -> Self:
        limits, zeros = np.repeat([[-np.inf], [np.inf]], d, axis=1), np.zeros(d)
        return cls(limits, np.zeros((2, d)), zeros, zeros > 0, zeros, np.arange(d))

    @property
    def has_intervals(self) -> bool:
        return bool(self.is_coarse.any() or np.isfinite(self.limits).any())

    @property
    def added_variances(self) -> Floats:
        """What Sheppard's correction takes away."""
        return np.where(self.is_coarse, 0.0, self.steps**2 / 12)

    @property
    def fitted(self) -> Recording:
        """That of the columns as `apply` leaves them."""
        if not self._changes_columns:
            return self
        used, limits = self.used, np.where(np.isfinite(self.limits), self.limits, np.nan)
        limits = self.on_own_scale(limits)
        return Recording.none(used.size)._replace(
            limits=np.where(limits == limits, limits, [[-np.inf], [np.inf]]),
            steps=self.steps[used],
            is_coarse=self.is_coarse[used],
            growths=self.growths[used],
        )

    def with_steps(self, steps: Floats, is_coarse: Bools, growths: Floats) -> Recording:
        """From those of the columns that are used."""
        every = np.zeros((3, self.steps.size))
        every[:, self.used] = steps, is_coarse, growths
        return self._replace(steps=every[0], is_coarse=every[1] > 0, growths=every[2])

    @property
    def _changes_cells(self) -> bool:
        return bool(self.codes or np.isfinite(self.limits).any() or self.heaps.any())

    @property
    def _changes_columns(self) -> bool:
        return bool(self.logged) or self.used.size < self.steps.size

    def without_codes(self, values: Floats) -> Floats:
        """A copy, with NaN for each."""
        values = values.copy()
        for column, code in self.codes:
            values[values[:, column] == code, column] = np.nan
        return values

    def on_own_scale(self, values: Floats) -> Floats:
        if logged := list(self.logged):
            values = values.copy()
            values[:, logged] = np.log(np.maximum(values[:, logged], 1e-300))
        return values[:, self.used] if self.used.size < self.steps.size else values

    def log_stretches(self, values: Floats) -> Floats:
        """What the logarithms add to the log-density of each row that `apply` has left."""
        if not self.logged:
            return np.zeros(len(values))
        low, high = self.fitted.limits
        return np.where((values > low) & (values < high), values, 0.0) @ np.isin(
            self.used, self.logged
        )

    def apply(self, block: Block) -> Block:
        values = block.values
        if self._changes_cells:
            values = self.without_codes(values)
            for column in np.flatnonzero(self.heaps[0]):
                step, origin = self.heaps[:, column]
                values[:, column] = origin + step * np.rint((values[:, column] - origin) / step)
            values.clip(*self.limits, out=values)
        block = block._replace(values=frozen(self.on_own_scale(values)))
        return block if self.scale == 1 else block.weighted(block.counts * self.scale)

    def of(self, rows: Rows) -> Rows:
        if not (self._changes_cells or self._changes_columns) and self.scale == 1:
            return rows
        return Mapped(rows, self.apply, self.used.size, rows.names, classes=rows.classes)


@dataclass(frozen=True, eq=False)
class Mapped(Rows):
    """Other rows, with each block changed as it is read."""

    rows: Rows
    change: Callable[[Block], Block]
    d: int
    names: tuple[str, ...] | None
    limits: Floats | None = None
    classes: tuple[str, ...] = ()

    def subsample(self, size: int) -> Block:
        return self.change(self.rows.subsample(size))

    def total[Sum](self, work: Callable[[Block], Sum]) -> Sum:
        return self.rows.total(partial(_applied, self.change, work))


def _applied[Sum](
    change: Callable[[Block], Block], work: Callable[[Block], Sum], block: Block
) -> Sum:
    return work(change(block))
