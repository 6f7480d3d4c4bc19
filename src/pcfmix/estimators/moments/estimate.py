"""The paper's algorithm from end to end, for equal weights and a known sigma.

values ─(3.3), (4.5)─► power sums ─(5.3)─► polynomial (5.1) ─Aberth─► means
"""

import math

import numpy as np

from pcfmix.base.arrays import Floats, frozen
from pcfmix.base.errors import InputError
from pcfmix.base.gate import Column
from pcfmix.base.threads import map_in_order
from pcfmix.data.points import Points
from pcfmix.estimators.moments.polynomial import Complexes, aberth_roots, parameter_polynomial
from pcfmix.estimators.moments.power_sums import Basis, hermite_sums

MOST_ROOTS = 30  # float64 loses the roots of equally spaced means at about 36
_SEED = 1894


def roots_from_sums(sums: Floats, basis: Basis) -> Complexes:
    """The estimated means, in the data's units, from Σ He_m for m = 0..k."""
    k = sums.size - 1
    power_sums = k * sums[1:] / sums[0]  # (4.5)
    return basis.centre + basis.spread * aberth_roots(parameter_polynomial(power_sums))


def column_sums(column: Column, basis: Basis, order: int) -> Floats:
    """Σ He_m over the raw values, on all cores."""

    def add_up(rows: range) -> Floats:
        return np.sum([hermite_sums(*chunk, basis, order) for chunk in column.chunks(rows)], axis=0)

    return np.sum(list(map_in_order(add_up, column.tasks())), axis=0)


def block_count(log_delta: float) -> int:
    """If each block is right 3 times in 4, the median of this many fails with chance delta.

    This is the median that (3.5) needs, with the count from Hoeffding's inequality.
    """
    return math.ceil(-8 * log_delta)


def block_sums(column: Column, basis: Basis, order: int, blocks: int) -> Floats:
    """Σ He_m within each of `blocks` seeded random blocks: shape (blocks, order + 1)."""

    def add_up(rows: range) -> Floats:
        generator = np.random.default_rng([_SEED, rows.start])
        sums = np.zeros((blocks, order + 1))
        for values, weights in column.chunks(rows):
            if (weights % 1).any():
                raise InputError("with confidence, sample_weight must hold whole numbers")
            shuffled = values if weights.size else generator.permutation(values[values == values])
            undealt = weights.astype(np.int64)
            for dealt, block in enumerate(generator.permutation(blocks)):
                if weights.size:  # each repeat of a row goes to a block of its own choosing
                    share = generator.binomial(undealt, 1 / (blocks - dealt))
                    undealt -= share
                    hand = values, frozen(share)
                else:
                    hand = frozen(shuffled[dealt::blocks]), weights
                sums[block] += hermite_sums(*hand, basis, order)
        return sums

    return np.sum(list(map_in_order(add_up, column.tasks())), axis=0)


def sheppard_corrected(sums: Floats, width: float) -> Floats:
    """Undo the grouping of values into bins of this `width`, in the units of the basis.

    Grouping multiplies the moments' generating function by sinh(wt/2) / (wt/2); this divides.
    """
    corrected = sums.copy()
    for m in range(2, sums.size):
        for j in range(2, m + 1, 2):
            corrected[m] -= math.comb(m, j) * (width / 2) ** j / (j + 1) * corrected[m - j]
    return corrected


def sums_lost_in_cells(points: Points, basis: Basis, order: int) -> Floats:
    """Estimate Σ He_m over the raw values, less the same over a sketch's points.

    Two points miss only a cell's fourth moment: 0.8 blur⁴ if its values are spread evenly.
    The fourth derivative of He_m is m!/(m - 4)! He_{m-4}.
    """
    lost = np.zeros(order + 1)
    if order >= 4:
        weights = frozen(0.8 * points.weights * (points.blurs / basis.spread) ** 4)
        lower = hermite_sums(points.values, weights, basis, order - 4)
        lost[4:] = [math.comb(m + 4, 4) * total for m, total in enumerate(lower)]
    return lost
