"""Score a block of observations with the components that can matter there.

Values are in order, so among many components only a few reach any one block. Leaving the others
out changes no digit, and makes the Hessian banded.
"""

import math

import numpy as np

from pcfmix._compiled.jit import helper
from pcfmix._util.arrays import Floats
from pcfmix.model.rules import LOG_SIGMA, LOG_WEIGHT, MEAN
from pcfmix.univariate.solver.scoring import (
    raise_bars,
    score_background,
    score_bins,
    score_noisy_points,
    score_points,
)

BLOCK, _SHORT_BLOCK = 256, 64
LANES = 16  # blocks are padded to a multiple of this, which spares the loops their scalar ends
FEW = 6  # so many components are all scored, unasked
# In the log of a term: what is tried first, what is lost in rounding, and the most that an error
# of its own can add to a value's.
_LIKELY, _NEGLIGIBLE, _BY_ERRORS = 12.0, 35.0, 14.0
# The rows of the last page of the scratch, each with an entry for every component.
SHARE, _CEILING, _VARIANCE = range(3)
LARGEST, _BARS = 0, 4  # rows of the mixture's page


def new_scratch(rows: int) -> Floats:
    """A page of five rows for each component, one for the mixture, and one of notes."""
    return np.zeros((rows + 2, 5, BLOCK))


@helper
def prepare_blocks(theta: Floats, k: int, count: int, scratch: Floats) -> int:
    """Note each component's variance, and return the length of a block."""
    for j in range(k if k > FEW else 0):
        scratch[-1, _VARIANCE, j] = math.exp(2.0 * theta[j, LOG_SIGMA])
    return _SHORT_BLOCK if k > 2 * FEW and count < _SHORT_BLOCK * k else BLOCK


@helper
def score_block(
    lower: Floats,
    upper: Floats,
    variances: Floats,
    support: Floats,
    theta: Floats,
    is_sparse: bool,
    scratch: Floats,
) -> int:
    """Score bins, or points at `lower` if `upper` is empty. Return the block's padded size.

    A component that was left out has a SHARE of 0. The mixture's page gets the LARGEST terms.
    """
    rows, count = theta.shape[0], lower.size
    k, size = rows - (support.size > 0), (count + LANES - 1) // LANES * LANES
    shares, ceilings = scratch[-1, SHARE], scratch[-1, _CEILING]
    largest, bars = scratch[rows, LARGEST], scratch[rows, _BARS]
    for j in range(rows):
        shares[j], ceilings[j] = 0.0, np.inf
    bar = -np.inf
    if is_sparse:
        bar = _find_ceilings(lower, upper, variances, theta[:k], scratch[-1]) - _LIKELY
    for i in range(size):
        largest[i] = bars[i] = -np.inf
    for j in range(k if upper.size and not variances.size else 0):
        if not ceilings[j] < bar:
            raise_bars(lower, upper, theta[j], bars)
    for _ in range(2 if is_sparse else 1):
        for j in range(rows):
            if shares[j] or ceilings[j] < bar:
                continue
            out, shares[j] = scratch[j], 1.0
            if j == k:
                score_background(lower, upper, support, theta[j], out)
            elif upper.size:
                score_bins(lower, upper, variances, theta[j], bars, out)
            elif variances.size:
                score_noisy_points(lower, variances, theta[j], out)
            else:
                score_points(lower, theta[j], out)
            for row in range(5):
                out[row, count:size] = 0.0
            for i in range(size):
                largest[i] = out[0, i] if out[0, i] > largest[i] else largest[i]
        bar = np.inf
        for i in range(count if is_sparse else 0):
            bar = min(bar, largest[i] - _NEGLIGIBLE)
    return size


@helper
def _find_ceilings(
    lower: Floats, upper: Floats, variances: Floats, theta: Floats, notes: Floats
) -> float:
    """Bound each component's term over the block, and return the highest bound."""
    low, high = lower[0], upper[-1] if upper.size else lower[-1]
    largest_variance, highest = 0.0, -np.inf
    for variance in variances:
        largest_variance = max(largest_variance, variance)
    for j in range(theta.shape[0]):
        gap = max(low - theta[j, MEAN], theta[j, MEAN] - high, 0.0)
        ceiling = theta[j, LOG_WEIGHT] - 0.5 * gap * gap / (notes[_VARIANCE, j] + largest_variance)
        if not upper.size:
            ceiling += _BY_ERRORS * (variances.size > 0) - theta[j, LOG_SIGMA]
        notes[_CEILING, j], highest = ceiling, max(highest, ceiling)
    return highest
