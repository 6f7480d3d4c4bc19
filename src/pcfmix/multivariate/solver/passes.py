"""A pass as a function of `theta`, over rows in hand or over any `Rows`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pcfmix._compiled.lanes import WIDE
from pcfmix._util.arrays import EMPTY, Floats, frozen
from pcfmix.data.rows import Block
from pcfmix.model.covariances.structure import FULL, SPHERICAL
from pcfmix.model.model import FREE, Model
from pcfmix.multivariate.solver.gaps import new_gap_room, sweep_gaps
from pcfmix.multivariate.solver.layout import Setting, pack, unpack
from pcfmix.multivariate.solver.patterns import (
    MOST_PATTERN_COLUMNS,
    PatternRoom,
    new_pattern_room,
    sweep_patterns,
)
from pcfmix.multivariate.solver.sweep import new_room, sweep

NEGLIGIBLE = 1e-12  # a responsibility; leaving these out moves no estimate by 1e-9 sigmas
_NO_SHARES = np.empty((0, 0))
_LONGEST_CALL = 1e9  # multiplications, so that Ctrl-C never waits


class Sweeper:
    """Makes passes in one setting, and keeps its working memory. It is not for two threads."""

    def __init__(self, setting: Setting, has_gaps: bool, negligible: float = NEGLIGIBLE) -> None:
        self.setting, self.has_gaps = setting, has_gaps
        self._facts = setting.form, setting.columns, negligible
        self._k = 0
        self._gap_room: tuple[Any, ...] = ()
        self._pattern_room: PatternRoom | None = None

    def __call__(self, block: Block, theta: Floats, shares: Floats = _NO_SHARES) -> Floats:
        """The statistics of a block at `theta`."""
        if len(theta) > self._k:
            self._k, self._room = len(theta), new_room(theta)
            self._gap_room = new_gap_room(theta) if self.has_gaps else ()
            d, columns = self.setting.model.d, self.setting.columns
            if self.has_gaps and d <= MOST_PATTERN_COLUMNS:
                self._pattern_room = new_pattern_room(theta, d, columns)
            work = theta.size * (theta.shape[2] if self.has_gaps else 1)
            self._most_rows = WIDE * (1 + int(_LONGEST_CALL / work / WIDE))
        values, weights = block
        if len(values) > self._most_rows:
            starts = range(0, len(values), self._most_rows)
            parts = (slice(start, start + self._most_rows) for start in starts)
            return sum((self._part(block, part, theta, shares) for part in parts), np.zeros(()))
        stats = np.empty(theta.shape)
        sweep(values, weights, theta, *self._facts, *self._room, stats, shares)
        if self.has_gaps:
            self._add_gaps(block, theta, stats, shares)
        return stats

    def _part(self, block: Block, rows: slice, theta: Floats, shares: Floats) -> Floats:
        own = np.ascontiguousarray(shares[:, rows])
        stats = self(Block(block.values[rows], block.weights[rows]), theta, own)
        shares[:, rows] = own
        return stats

    def _add_gaps(self, block: Block, theta: Floats, stats: Floats, shares: Floats) -> None:
        given: Any = (*block, theta, *self._facts)
        if self._pattern_room is None:
            rows = np.arange(len(block.values))
        else:
            rows = np.empty(3 * len(block.values), dtype=np.int64)
            room: Any = (*self._room, self._pattern_room, rows, stats, shares)
            rows = rows[: sweep_patterns(*given, *room)]
        if rows.size:
            room = (*self._gap_room, rows, stats, shares)
            sweep_gaps(*given, *room)

    def responsibilities(self, block: Block, theta: Floats) -> Floats:
        """Each responsibility times its row's weight: (k, rows)."""
        shares = np.zeros((len(theta), len(block.values)))
        self(block, theta, shares)
        return shares


@dataclass(frozen=True)
class Pass:
    """The work that `Rows.total` spreads over threads or machines."""

    setting: Setting
    has_gaps: bool
    theta: Floats

    def __call__(self, block: Block) -> Floats:
        # Unpickled arrays may be read-only, which would compile the kernels again.
        setting = self.setting._replace(columns=np.array(self.setting.columns))
        weights = frozen(block.weights) if block.weights.size else EMPTY
        return Sweeper(setting, self.has_gaps)(
            Block(frozen(block.values), weights), np.array(self.theta)
        )


def pass_cost(model: Model, rows: int, k: int) -> float:
    """About the nanoseconds that a pass and its step take, from their counts of instructions.

    The search counts its work by this and not by a clock, so every machine gives one answer.
    """
    d = model.d
    if model.storage != FULL:
        return 5e3 + rows * (2 + 0.5 * d + k * (0.6 + 0.08 * d)) + 40 * k * d
    each = 0.7 + 0.1 * d + 0.01 * d * d
    return 5e3 + rows * (2 + d + 0.04 * d * d + k * each) + k * (150 + 12 * d * d + 0.05 * d**3)


def unseen_columns(setting: Setting, block: Block, theta: Floats, n: float) -> np.ndarray:
    """Where, (k, d), a component has too few observed cells. `block` stands for `n` rows."""
    model, is_known = setting.model, ~np.isnan(block.values)
    if is_known.all():
        return np.zeros((len(theta), model.d), dtype=bool)
    shares = Sweeper(setting, True).responsibilities(block, theta) * (n / block.counts.sum())
    fewest = 1 if model.storage == SPHERICAL else model.fewest_rows
    seen = shares @ is_known
    # Cells seen only in rows that more likely belong to a neighbour are that neighbour's.
    is_own = shares > 0.9 * shares.sum(axis=0)
    is_few = (shares * is_own) @ is_known < fewest + 2
    return is_few & (seen < 0.1 * (shares * is_own).sum(axis=1, keepdims=True))


def made_neutral(setting: Setting, theta: Floats, is_unseen: np.ndarray) -> Floats:
    """Give them the whole column's centre and spread, lest they collapse on a neighbour's rows."""
    model = setting.model
    weights, means, covariances = unpack(model, theta)
    if model.sigma_kind == FREE and model.storage != SPHERICAL:
        is_open = is_unseen[:, None] | is_unseen[:, :, None]
        covariances = np.where(is_open, np.eye(model.d), covariances)
    return pack(model, weights, np.where(is_unseen, 0.0, means), covariances)
