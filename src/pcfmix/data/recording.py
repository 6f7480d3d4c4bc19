"""How the cells and rows of a table were recorded, and the table as the solver is to read it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from pcfmix._util.arrays import Floats, frozen
from pcfmix.data.rows import Block, Rows

Code = tuple[int, float]  # a column, and a value that stands for "unknown" or the like


class Recording(NamedTuple):
    """A cell at or beyond one of its column's `limits` (2, d) is censored there.

    Rounding to `steps` (d,) is allowed for by intervals where it `is_coarse`, and elsewhere by
    Sheppard's correction. Each weight is multiplied by `scale`.
    """

    limits: Floats
    steps: Floats
    is_coarse: np.ndarray
    codes: tuple[Code, ...] = ()
    scale: float = 1.0

    @classmethod
    def none(cls, d: int) -> Self:
        return cls(np.repeat([[-np.inf], [np.inf]], d, axis=1), np.zeros(d), np.zeros(d, np.bool_))

    @property
    def has_intervals(self) -> bool:
        return bool(self.is_coarse.any() or np.isfinite(self.limits).any())

    @property
    def added_variances(self) -> Floats:
        """What Sheppard's correction takes away."""
        return np.where(self.is_coarse, 0.0, self.steps**2 / 12)

    def apply(self, block: Block) -> Block:
        values, weights = block
        if self.codes or np.isfinite(self.limits).any():
            values = values.copy()
            for column, code in self.codes:
                values[values[:, column] == code, column] = np.nan
            values = frozen(values.clip(*self.limits, out=values))
        return Block(values, weights if self.scale == 1 else frozen(block.counts * self.scale))

    def of(self, rows: Rows) -> Rows:
        is_same = not (self.codes or np.isfinite(self.limits).any()) and self.scale == 1
        return rows if is_same else _Recorded(rows, self, rows.d, rows.names)


@dataclass(frozen=True, eq=False)
class _Recorded(Rows):
    rows: Rows
    recording: Recording
    d: int
    names: tuple[str, ...] | None

    def subsample(self, size: int) -> Block:
        return self.recording.apply(self.rows.subsample(size))

    def total[Sum](self, work: Callable[[Block], Sum]) -> Sum:
        return self.rows.total(partial(_applied, self.recording, work))


def _applied[Sum](recording: Recording, work: Callable[[Block], Sum], block: Block) -> Sum:
    return work(recording.apply(block))
