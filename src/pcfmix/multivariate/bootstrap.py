"""How far intervals must be stretched where the likelihood is far from a parabola."""

import numpy as np
lazy from scipy.optimize import linear_sum_assignment

from pcfmix._util.arrays import Floats
from pcfmix.data.rows import SEED, Block
from pcfmix.multivariate.outward import Outward
from pcfmix.multivariate.solver.climb import Runner
from pcfmix.multivariate.solver.layout import Setting
from pcfmix.multivariate.solver.passes import pass_cost
from pcfmix.multivariate.solver.starts import new_start
from pcfmix.results.estimates import LEVEL, normal_depth

# Chosen by hand.
_REFITS, _FEWEST_REFITS = 120, 40
_TOLERANCE, _MOST_PASSES = 0.01, 80
_MOST_WORK = 1.5e8  # the refits times the cost of a pass


def refit_count(setting: Setting, block: Block, k: int) -> int:
    """0 if they would take too long."""
    is_slow = setting.has_intervals or block.extras.size or np.isnan(block.values).any()
    count = _MOST_WORK / pass_cost(setting.model, len(block.values), k) / (1 + 5 * bool(is_slow))
    return min(int(count), _REFITS) * (count >= _FEWEST_REFITS)


def refits(setting: Setting, block: Block, theta: Floats, outward: Outward, count: int) -> Floats:
    """Tables of estimates, with the rows' weights drawn anew each time (Rubin's bootstrap).

    Each is the better of two climbs: from `theta`, and from a fresh start.
    """
    generator, k = np.random.default_rng(SEED), len(theta)
    runner = Runner(float(np.isnan(block.values).any(axis=1).mean()), False)
    shares, tables = runner.responsibilities(setting, block, theta) / block.counts, []
    for number in range(count):
        weights = generator.gamma(block.counts)
        drawn = block.weighted(weights * (block.counts.sum() / weights.sum()))
        found = runner.climb(setting, drawn, theta, _TOLERANCE, _MOST_PASSES)
        if k > 1:
            start = new_start(setting, drawn, runner, k, number, None)
            other = runner.climb(setting, drawn, start, _TOLERANCE, _MOST_PASSES, found.score)
            found = other if other.score > found.score else found
        if found.collapsed is None:
            overlaps = shares @ runner.responsibilities(setting, drawn, found.theta).T
            tables.append(outward.table(found.theta[linear_sum_assignment(-overlaps)[1]]))
    return np.array(tables)


def stretches(table: Floats, errors: Floats, tables: Floats, positive: np.ndarray) -> Floats:
    """The factors on each side that make `normal_limits` hold the middle of the `tables`."""
    with np.errstate(all="ignore"):
        ends = np.moveaxis(
            np.quantile(tables, [(1 - LEVEL) / 2, (1 + LEVEL) / 2], axis=0, method="weibull"), 0, -1
        )
        values, weights = table[..., None], table[:, :1]
        reach = ends - values
        reach[:, positive] = values[:, positive] * np.log(ends[:, positive] / values[:, positive])
        reach[:, 0] = weights * (1 - weights) * np.log((1 / weights - 1) / (1 / ends[:, 0] - 1))
        factors = reach * (-1, 1) / (normal_depth(LEVEL) * errors[..., None])
    return np.where(np.isfinite(factors) & (factors > 1), factors, 1.0)
