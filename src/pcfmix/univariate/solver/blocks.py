"""Score a block of observations with the components that can matter there.

Values are in order, so among many components only a few reach any one block. Leaving the others
out changes no digit, and makes the Hessian banded.
"""

import math
from typing import NamedTuple

import numpy as np

from pcfmix._compiled.jit import helper
from pcfmix._util.arrays import Floats
from pcfmix.model.rules import LOG_SIGMA, LOG_WEIGHT, MEAN
from pcfmix.univariate.solver import scoring
from pcfmix.univariate.solver.scoring import TERM

BLOCK, _SHORT_BLOCK = 256, 64  # these sizes are chosen by hand, and bear only on speed
LANES = 16  # blocks are padded to a multiple of this, which spares the loops their scalar ends
FEW = 6  # so many components are all scored, unasked
# In the log of a term: what is tried first (by hand), what is lost in rounding (exp(-35) is 6e-16),
# and the most that a value's own error can add (its variance is cut by 1e12 at most).
_LIKELY, _NEGLIGIBLE, _BY_ERRORS = 12.0, 35.0, 14.0
NOTES = -1  # the last page of the scratch
SHARE, _CEILING, _VARIANCE = range(3)  # its rows, each with an entry for every component
LARGEST, _BARS = 0, 4  # rows of the mixture's page


class Block(NamedTuple):
    """Bins, or points at `lower` if `upper` is empty. `variances` may be empty too."""

    lower: Floats
    upper: Floats
    variances: Floats


def new_scratch(rows: int) -> Floats:
    """A page of five rows for each component, one for the mixture, and one of notes."""
    return np.zeros((rows + 2, 5, BLOCK))


@helper
def prepare_blocks(theta: Floats, k: int, count: int, scratch: Floats) -> int:
    """Note each component's variance, and return the length of a block."""
    if k > FEW:
        for j in range(k):
            scratch[NOTES, _VARIANCE, j] = math.exp(2.0 * theta[j, LOG_SIGMA])
    return _SHORT_BLOCK if k > 2 * FEW and count < _SHORT_BLOCK * k else BLOCK


@helper
def score_block(
    block: Block, support: Floats, theta: Floats, is_sparse: bool, scratch: Floats
) -> int:
    """Fill each component's page of the scratch. Return the block's padded size.

    A component that was left out has a SHARE of 0. The mixture's page gets the LARGEST terms.
    """
    lower, upper, variances = block
    rows, count = theta.shape[0], lower.size
    k, size = rows - 1 if support.size else rows, (count + LANES - 1) // LANES * LANES
    shares, ceilings = scratch[NOTES, SHARE], scratch[NOTES, _CEILING]
    largest, bars = scratch[rows, LARGEST], scratch[rows, _BARS]
    for j in range(rows):
        shares[j], ceilings[j] = 0.0, np.inf
    bar = -np.inf
    if is_sparse:
        bar = _find_ceilings(block, theta[:k], scratch[NOTES]) - _LIKELY
    for i in range(size):
        largest[i] = bars[i] = -np.inf
    if upper.size and not variances.size:
        for j in range(k):
            if not ceilings[j] < bar:
                scoring.raise_bars(lower, upper, theta[j], bars)
    for _ in range(2):  # the likely components, then any that can matter beside them
        for j in range(rows):
            if shares[j] or ceilings[j] < bar:
                continue
            out, shares[j] = scratch[j], 1.0
            if j == k:
                scoring.score_background(lower, upper, support, theta[j], out)
            elif upper.size:
                scoring.score_bins(lower, upper, variances, theta[j], bars, out)
            elif variances.size:
                scoring.score_noisy_points(lower, variances, theta[j], out)
            else:
                scoring.score_points(lower, theta[j], out)
            for row in range(5):
                out[row, count:size] = 0.0
            for i in range(size):
                largest[i] = out[TERM, i] if out[TERM, i] > largest[i] else largest[i]
        if not is_sparse:
            break
        bar = np.inf
        for i in range(count):
            bar = min(bar, largest[i] - _NEGLIGIBLE)
    return size


@helper
def _find_ceilings(block: Block, theta: Floats, notes: Floats) -> float:
    """Bound each component's term over the block, and return the highest bound."""
    lower, upper, variances = block
    low, high = lower[0], upper[-1] if upper.size else lower[-1]
    largest_variance, highest = 0.0, -np.inf
    for variance in variances:
        largest_variance = max(largest_variance, variance)
    for j in range(theta.shape[0]):
        gap = max(low - theta[j, MEAN], theta[j, MEAN] - high, 0.0)
        ceiling = theta[j, LOG_WEIGHT] - 0.5 * gap * gap / (notes[_VARIANCE, j] + largest_variance)
        if not upper.size:
            ceiling += (_BY_ERRORS if variances.size else 0.0) - theta[j, LOG_SIGMA]
        notes[_CEILING, j], highest = ceiling, max(highest, ceiling)
    return highest
