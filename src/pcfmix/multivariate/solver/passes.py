"""A pass as a function of `theta`, over rows in hand or over any `Rows`."""

from dataclasses import dataclass

import numpy as np

from pcfmix._compiled.lanes import WIDE
from pcfmix._util.arrays import Floats, frozen
from pcfmix.data.rows import FIRST_ERROR, LABEL, Block
from pcfmix.model.covariances.eigen import Constrained
from pcfmix.model.covariances.structure import FULL, SPHERICAL
from pcfmix.model.model import FREE, Model
from pcfmix.multivariate.solver.by_row import Room, exact_rows_only, new_room, sweep_by_row
from pcfmix.multivariate.solver.gaps import (
    MOST_PATTERN_COLUMNS,
    PatternWorkspace,
    new_pattern_workspace,
    new_row_workspace,
    sweep_patterns,
    sweep_singly,
)
from pcfmix.multivariate.solver.layout import Setting, like, pack, unpack
from pcfmix.multivariate.solver.sweep import new_workspace, sweep

NEGLIGIBLE = 1e-12  # a responsibility; leaving these out moves no estimate by 1e-9 sigmas
_UNWANTED = np.empty((0, 0))
_LONGEST_CALL = 1e9  # multiplications, so that Ctrl-C never waits; chosen by hand


class Sweeper:
    """Makes passes in one setting, and keeps its working memory. It is not for two threads."""

    def __init__(self, setting: Setting, has_gaps: bool, negligible: float = NEGLIGIBLE) -> None:
        self.setting, self.has_gaps = setting, has_gaps and not setting.has_tails
        self._is_by_row = setting.has_intervals or (has_gaps and setting.has_tails)
        columns = exact_rows_only(setting.columns) if self._is_by_row else setting.columns
        self._facts = setting.form, columns, negligible
        self._k = 0
        self._by_pattern: PatternWorkspace | None = None
        self._room: Room | None = None

    def __call__(self, block: Block, theta: Floats, responsibilities: Floats = _UNWANTED) -> Floats:
        """The statistics of a block at `theta`."""
        values, weights, extras = block
        is_by_row = self._is_by_row or extras.size
        if len(theta) > self._k:
            self._k, self._tiles, self._room = len(theta), new_workspace(theta), None
            if self.has_gaps:
                self._by_row = new_row_workspace(theta)
            d, columns = self.setting.model.d, self._facts[1]
            if self.has_gaps and d <= MOST_PATTERN_COLUMNS:
                self._by_pattern = new_pattern_workspace(theta, d, columns)
            work = theta.size * (theta.shape[2] if self.has_gaps or is_by_row else 1)
            self._most_rows = WIDE * (1 + int(_LONGEST_CALL / work / WIDE))
        if len(values) > self._most_rows:
            starts = range(0, len(values), self._most_rows)
            parts = (slice(start, start + self._most_rows) for start in starts)
            return sum(
                (self._part(block, part, theta, responsibilities) for part in parts), np.zeros(())
            )
        stats, plain = np.empty(theta.shape), block
        if extras.size:
            is_plain = np.isnan(extras[:, LABEL]) & (extras.shape[1] == FIRST_ERROR)
            plain = block.weighted(block.counts * is_plain)
        sweep(values, plain.weights, theta, *self._facts, *self._tiles, stats, responsibilities)
        if self.has_gaps:
            self._add_gaps(plain, theta, stats, responsibilities)
        if is_by_row:
            setting = self.setting
            self._room = self._room or new_room(self._k, setting.model.d, setting.has_tails)
            facts = self._facts[0], setting.columns, self._room
            sweep_by_row(values, weights, extras, theta, *facts, stats, responsibilities, _UNWANTED)
        return stats

    def _part(self, block: Block, rows: slice, theta: Floats, responsibilities: Floats) -> Floats:
        own = np.ascontiguousarray(responsibilities[:, rows])
        stats = self(block.take(rows), theta, own)
        responsibilities[:, rows] = own
        return stats

    def _add_gaps(
        self, block: Block, theta: Floats, stats: Floats, responsibilities: Floats
    ) -> None:
        given = block.values, block.weights, theta, *self._facts
        if self._by_pattern is None:
            rows = np.arange(len(block.values))
        else:
            rows = np.empty(3 * len(block.values), dtype=np.int64)
            workspace = *self._tiles, self._by_pattern
            rows = rows[: sweep_patterns(*given, *workspace, rows, stats, responsibilities)]
        if rows.size:
            sweep_singly(*given, *self._by_row, rows, stats, responsibilities)

    def responsibilities(self, block: Block, theta: Floats) -> Floats:
        """Each responsibility times its row's weight: (k, rows)."""
        responsibilities = np.zeros((len(theta), len(block.values)))
        self(block, theta, responsibilities)
        return responsibilities


@dataclass(frozen=True)
class Pass:
    """The work that `Rows.total` spreads over threads or machines."""

    setting: Setting
    has_gaps: bool
    theta: Floats

    def __call__(self, block: Block) -> Floats:
        # Unpickled arrays may be read-only, which would compile the kernels again.
        setting = self.setting._replace(columns=np.array(self.setting.columns))
        return Sweeper(setting, self.has_gaps)(Block(*map(frozen, block)), np.array(self.theta))


def pass_cost(model: Model, rows: int, k: int) -> float:
    """About the nanoseconds that a pass and its step take, from their counts of instructions.

    The search counts its work by this and not by a clock, so every machine gives one answer.
    """
    d = model.d
    if model.storage != FULL:
        return 5e3 + rows * (2 + 0.5 * d + k * (0.6 + 0.08 * d)) + 40 * k * d
    each = 0.7 + 0.1 * d + 0.01 * d * d
    step = 150 + 12 * d * d + 0.05 * d**3
    is_dear = model.is_shrunk or isinstance(model.covariance, Constrained)
    return 5e3 + rows * (2 + d + 0.04 * d * d + k * each) + (k + is_dear * (k + 2)) * step


def unseen_columns(setting: Setting, block: Block, theta: Floats, n: float) -> np.ndarray:
    """Where, (k, d), a component has too few observed cells. `block` stands for `n` rows."""
    model, is_known = setting.model, ~np.isnan(block.values)
    if is_known.all():
        return np.zeros((len(theta), model.d), dtype=bool)
    responsibilities = Sweeper(setting, True).responsibilities(block, theta)
    responsibilities *= n / block.counts.sum()
    fewest = 1 if model.storage == SPHERICAL else model.fewest_rows
    seen = responsibilities @ is_known
    # Cells seen only in rows that more likely belong to a neighbour are that neighbour's.
    is_own = responsibilities > 0.9 * responsibilities.sum(axis=0)
    own = responsibilities * is_own
    return (own @ is_known < fewest + 2) & (seen < 0.1 * own.sum(axis=1, keepdims=True))


def made_neutral(setting: Setting, theta: Floats, is_unseen: np.ndarray) -> Floats:
    """Give unseen columns the data's centre and spread, lest they collapse on others' rows."""
    model = setting.model
    weights, means, covariances = unpack(model, theta)
    if model.sigma_kind == FREE and model.storage != SPHERICAL:
        is_open = is_unseen[:, None] | is_unseen[:, :, None]
        covariances = np.where(is_open, np.eye(model.d), covariances)
    return like(theta, pack(model, weights, np.where(is_unseen, 0.0, means), covariances))
