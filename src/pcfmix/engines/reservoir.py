"""A random subsample that partitions draw on their own, in one pass, and that merges with `+`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np

from pcfmix._util.arrays import EMPTY, Floats, frozen
from pcfmix.data.rows import ArrayRows, Block

_SEED = 1894


@dataclass(frozen=True, eq=False)
class Reservoir:
    """The `size + 1` rows of highest priority, which is a row's weight over a uniform draw."""

    size: int
    values: Floats
    weights: Floats
    priorities: Floats

    def __add__(self, other: Reservoir) -> Reservoir:
        return _highest(
            self.size,
            np.concatenate([self.values, other.values]),
            np.concatenate([self.weights, other.weights]),
            np.concatenate([self.priorities, other.priorities]),
        )

    def block(self) -> Block:
        values, weights = self.values, self.weights
        if weights.size > self.size:
            # A row got in with chance min(weight / bar, 1), so this makes weighted sums unbiased.
            bar = self.priorities.argmin()
            values = np.delete(values, bar, axis=0)
            weights = np.maximum(np.delete(weights, bar) / self.priorities[bar], 1.0)
        return Block(frozen(values), EMPTY if (weights == 1).all() else frozen(weights))


def draw_reservoir(size: int, pieces: Iterable[ArrayRows], number: int) -> Reservoir:
    """Sample the partition with this number. A task that is run again draws the same rows."""
    generator = np.random.default_rng([_SEED, number])

    def reservoirs() -> Iterator[Reservoir]:
        for piece in pieces:
            values, weights = piece.read(slice(None))
            weights = weights if weights.size else np.ones(len(values))
            yield _highest(size, values, weights, weights / (1 - generator.random(weights.size)))

    return reduce(add, reservoirs())


def _highest(size: int, values: Floats, weights: Floats, priorities: Floats) -> Reservoir:
    kept = np.flatnonzero(weights)
    if kept.size > size + 1:
        kept = np.sort(np.argpartition(priorities, -size - 1)[-size - 1 :])
    return Reservoir(size, values[kept], weights[kept], priorities[kept])
