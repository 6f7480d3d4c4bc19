"""Refits to reweighted rows, for where the likelihood is far from a parabola."""

import numpy as np
lazy from scipy.optimize import linear_sum_assignment

from pcfmix._util.arrays import Floats
from pcfmix.data.rows import SEED, Block
from pcfmix.multivariate.outward import Outward
from pcfmix.multivariate.solver.layout import Setting
from pcfmix.multivariate.solver.passes import pass_cost
from pcfmix.multivariate.solver.runner import Runner
from pcfmix.multivariate.solver.starts import new_start
from pcfmix.results.estimates import LEVEL

_FRESH = 3  # one refit in so many also tries a fresh start
# Chosen by hand.
_REFITS, _FEWEST_REFITS = 120, 40
_TOLERANCE, _MOST_PASSES = 0.01, 80
_MOST_WORK = 2e7  # the refits times the cost of a pass


def refit_count(setting: Setting, block: Block, k: int) -> int:
    """0 if they would take too long."""
    count = (
        _MOST_WORK
        / pass_cost(setting.model, len(block.values), k)
        / Runner(setting, block).slowness
    )
    return min(int(count), _REFITS) * (count >= _FEWEST_REFITS)


def refits(setting: Setting, block: Block, theta: Floats, outward: Outward, count: int) -> Floats:
    """Tables of estimates, with the rows' weights drawn anew each time (Rubin's bootstrap)."""
    generator, k = np.random.default_rng(SEED), len(theta)
    runner = Runner(setting, block)
    shares, tables = runner.responsibilities(setting, block, theta) / block.counts, []
    for number in range(count):
        weights = generator.gamma(block.counts)
        drawn = block.weighted(weights * (block.counts.sum() / weights.sum()))
        found = runner.climb(setting, drawn, theta, _TOLERANCE, _MOST_PASSES)
        if number % _FRESH == 0:
            start = new_start(setting, drawn, runner, k, number // _FRESH, None)
            other = runner.climb(setting, drawn, start, _TOLERANCE, _MOST_PASSES, found.bar)
            found = other if other.score > found.score else found
        if found.collapsed is None:
            overlaps = shares @ runner.responsibilities(setting, drawn, found.theta).T
            tables.append(outward.table(found.theta[linear_sum_assignment(-overlaps)[1]]))
    return np.array(tables)


def middle(tables: Floats) -> Floats:
    """The limits that hold 95% of them."""
    with np.errstate(invalid="ignore"):
        ends = np.quantile(tables, [(1 - LEVEL) / 2, (1 + LEVEL) / 2], axis=0, method="weibull")
    return np.moveaxis(ends, 0, -1)
