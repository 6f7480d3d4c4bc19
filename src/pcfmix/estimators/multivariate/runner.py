"""Climbs on rows in hand, with their work counted."""

import math
from functools import partial

from pcfmix.base.arrays import Floats
from pcfmix.data.model import FREE
from pcfmix.data.rows import Block
from pcfmix.estimators.multivariate.climb import Climber, Summit
from pcfmix.estimators.multivariate.layout import HEAD, WEIGHT, Setting
from pcfmix.estimators.multivariate.passes import Sweeper, pass_cost

CALL = 2.5e4  # what a few NumPy calls cost, in the units of `pass_cost`
_NEGLIGIBLE = 1e-6
_MEMORY = 10
_GAP_CHARGE = 5.0  # a row with gaps costs more still, but a fair charge would starve the search


class Runner:
    """Keeps working memory between climbs. `spent` is in the units of `pass_cost`.

    If `is_sample`, the rows stand for many more, and scores are meant to hold for those.
    """

    def __init__(self, incomplete: float, is_sample: bool) -> None:
        """`incomplete` is the share of rows that have missing cells."""
        self.has_gaps, self.is_sample = incomplete > 0, is_sample
        self._slowness = 1 + _GAP_CHARGE * incomplete
        self.spent = 0.0
        self._tools: dict[tuple[object, ...], tuple[Sweeper, dict[int, Climber]]] = {}

    def climb(
        self,
        setting: Setting,
        block: Block,
        theta: Floats,
        tolerance: float,
        most_passes: int,
        bar: float = -math.inf,
    ) -> Summit:
        sweeper, climbers = self._tools_for(setting)
        k = len(theta)
        if k not in climbers:
            climbers[k] = Climber(setting, k, _MEMORY)
        # A sample's own noise is half a nat for each unknown, so its last digits mean nothing.
        tolerance = max(tolerance, 3e-4 * setting.unknowns(k) * self.is_sample)
        summit = climbers[k].climb(partial(sweeper, block), theta, tolerance, most_passes, bar)
        cost = pass_cost(setting.family, len(block.values), k)
        self.spent += CALL + summit.passes * cost * self._slowness
        if self.is_sample and setting.family.sigma_kind == FREE:
            return summit._replace(score=summit.score - _luck(setting, block, summit.theta))
        return summit

    def shares(self, setting: Setting, block: Block, theta: Floats) -> Floats:
        self.spent += pass_cost(setting.family, len(block.values), len(theta))
        return self._tools_for(setting)[0].shares(block, theta)

    def _tools_for(self, setting: Setting) -> tuple[Sweeper, dict[int, Climber]]:
        key = (setting.family, setting.has_flat)
        if key not in self._tools:
            self._tools[key] = Sweeper(setting, self.has_gaps, _NEGLIGIBLE), {}
        return self._tools[key]


def _luck(setting: Setting, block: Block, theta: Floats) -> float:
    """What small components gain on a sample, and would not gain on the rest of the rows."""
    size = setting.family.d + 1 + setting.family.covariance_size
    counts = theta[:, HEAD, WEIGHT] * block.counts.sum()
    return float((0.6 * size + 6) * (1 / (1 + counts / (2 * size + 30))).sum())
