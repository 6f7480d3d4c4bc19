"""Climbs on rows in hand: their working memory, their cost, and their scores as rivals."""

import math
from functools import partial

import numpy as np

from pcfmix._util.arrays import Floats
from pcfmix.data.rows import FIRST_ERROR, Block
from pcfmix.model.families.student import StudentT
from pcfmix.model.model import FREE, Model
from pcfmix.multivariate.solver.climb import Climber, Solution
from pcfmix.multivariate.solver.grid import flag_columns
from pcfmix.multivariate.solver.layout import (
    CAP,
    CENSOR,
    COARSE,
    DF,
    HEAD,
    LOGLIK,
    MATRIX,
    WEIGHT,
    Setting,
)
from pcfmix.multivariate.solver.passes import Sweeper, pass_cost

# Chosen by hand.
_MEMORY = 10  # L-BFGS pairs
CALL = 2.5e4  # what a few NumPy calls cost, in the units of `pass_cost`
_STUDENT, _TAIL_DF, _TAIL_NARROWING = StudentT(), 10.0, 1.09
_NEGLIGIBLE = 1e-6  # a responsibility, in a search
_GAP_CHARGE = 5.0  # a row with gaps costs more still, but a fair charge would starve the search


class Runner:
    """Keeps working memory between climbs. `spent` is in the units of `pass_cost`.

    If `is_sample`, the rows stand for many more, and scores are meant to hold for those.
    """

    def __init__(self, setting: Setting, block: Block, is_sample: bool = False) -> None:
        is_gap = np.isnan(block.values)
        self.has_gaps, self.is_sample = bool(is_gap.any()), is_sample
        low, high = setting.columns[CENSOR : CAP + 1, : setting.model.d]
        is_slow = (is_gap | (block.values <= low) | (block.values >= high)).any(axis=1)
        is_all = setting.columns[COARSE].any() or block.extras.shape[1] > FIRST_ERROR
        self._is_fine = not (is_all or flag_columns(setting).any())  # enough to show its tails
        self.slowness = 1 + _GAP_CHARGE * (1.0 if is_all else float(is_slow.mean()))
        self.spent = 0.0
        self._tools: dict[tuple[Model, bool, bool], tuple[Sweeper, dict[int, Climber]]] = {}

    def climb(
        self,
        setting: Setting,
        block: Block,
        theta: Floats,
        tolerance: float,
        most_passes: int,
        bar: float = -math.inf,
    ) -> Solution:
        sweeper, climbers = self._tools_for(setting)
        k = len(theta)
        if k not in climbers:
            climbers[k] = Climber(setting, k, _MEMORY)
        # A sample's own noise is half a nat for each unknown, so its last digits mean nothing.
        if self.is_sample:
            tolerance = max(tolerance, 3e-4 * setting.unknowns(k))
        solution = climbers[k].climb(partial(sweeper, block), theta, tolerance, most_passes, bar)
        solution = self.with_tail_gain(setting, block, solution)
        cost = pass_cost(setting.model, len(block.values), k)
        self.spent += CALL + solution.passes * cost * self.slowness
        if self.is_sample and setting.model.sigma_kind == FREE and not setting.model.is_shrunk:
            optimism = _sample_optimism(setting, block, solution.theta)
            return solution._replace(score=solution.score - optimism)
        return solution

    def with_tail_gain(self, setting: Setting, block: Block, solution: Solution) -> Solution:
        """Score a shrunk fit as if its components had heavy tails, where that is the likelier.

        Otherwise the few rows in real populations' tails decide which maximum is the best.
        """
        model, theta = setting.model, solution.theta.copy()
        is_wanted = model.is_shrunk and setting.refits_prior and not setting.has_tails
        if not (is_wanted and self._is_fine) or solution.collapsed is not None:
            return solution
        theta[:, HEAD, DF], theta[:, MATRIX:] = _TAIL_DF, theta[:, MATRIX:] * _TAIL_NARROWING
        sweeper = self._tools_for(setting._replace(model=model._replace(standard=_STUDENT)))[0]
        gain = sweeper(block, theta).item(0, HEAD, LOGLIK) - solution.loglik - solution.penalty
        return solution._replace(score=solution.score + max(gain, 0.0))

    def responsibilities(self, setting: Setting, block: Block, theta: Floats) -> Floats:
        self.spent += pass_cost(setting.model, len(block.values), len(theta))
        return self._tools_for(setting)[0].responsibilities(block, theta)

    def _tools_for(self, setting: Setting) -> tuple[Sweeper, dict[int, Climber]]:
        key = (setting.model, setting.has_flat, setting.refits_prior)
        if key not in self._tools:
            self._tools[key] = Sweeper(setting, self.has_gaps, _NEGLIGIBLE), {}
        return self._tools[key]


def _sample_optimism(setting: Setting, block: Block, theta: Floats) -> float:
    """What small components gain on a sample, and would not gain on the rest of the rows."""
    size = setting.model.d + 1 + setting.model.covariance_size
    counts = theta[:, HEAD, WEIGHT] * block.counts.sum()
    return float((0.6 * size + 6) * (1 / (1 + counts / (2 * size + 30))).sum())
