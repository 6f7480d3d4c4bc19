"""Copies: rows that repeat with no rounding to explain it, and so add no information."""

import math

import numpy as np

from pcfmix._compiled.jit import kernel
from pcfmix._util.arrays import Floats

# These limits are chosen by hand. The artefacts benchmark measures their false alarms.
_LEAST = 1.25  # times what a lattice that is too fine to be found would give
_RAGGED = 0.9  # the mean |log| of the ratio of neighbouring gaps: 0 on a grid, 1.39 at random
_HEAVIEST = 8.0  # times the mean weight, so that one pile-up does not count as copies of all
_ORDER = 6
_NOISY = 8.0  # times the variance of a count
FEWEST_DISTINCT = 20


@kernel
def repetition(values: Floats, weights: Floats) -> float:
    """The factor by which copies inflate a variance: Kish's Σw² / Σw. It is 1 if the tied values
    are evenly spaced, since heavy weights are then the counts of bins.
    """
    size = values.size
    if size < FEWEST_DISTINCT:
        return 1.0
    cap = total = squares = ragged = even = ties = tied = 0.0
    for i in range(size):
        cap += _HEAVIEST * weights[i] / size
    for i in range(size):
        total += min(weights[i], cap)
        squares += min(weights[i], cap) ** 2
        tied += weights[i] > 1.0
    if squares < _LEAST * total or tied < max(0.1 * size, 5.0):
        return 1.0
    for i in range(1, size - 1):
        before, after = values[i] - values[i - 1], values[i + 1] - values[i]
        change = abs(math.log((after + 1e-300) / (before + 1e-300)))
        extra = max(min(weights[i], cap) - 1.0, 0.0)
        ragged, ties, even = ragged + extra * change, ties + extra, even + (change < 0.02) / size
    # Where a share p of a lattice's sites are taken, p / (2 - p) of them lie midway between two.
    by_rounding = 1.0 - np.log1p(-2.0 * even / (1.0 + even))
    is_copied = ragged > _RAGGED * ties and squares > _LEAST * total * by_rounding**2
    return squares / total / (by_rounding if even > 0.05 else 1.0) if is_copied else 1.0


def overdispersion(places: Floats, counts: Floats) -> float:
    """The same factor on a lattice, where copies make the counts noisier than Poisson's.

    Noise is alike in differences of every order, while peaks fade from the higher ones.
    """
    places, counts = places[is_on := np.isfinite(places)], counts[is_on]
    if not _ORDER < places.size > 0.3 * np.ptp(places):
        return 1.0
    roots = np.zeros(int(np.ptp(places)) + 1)
    roots[(places - places.min()).astype(np.int64)] = 2 * np.sqrt(counts)
    is_busy = np.convolve(roots > 0, np.ones(_ORDER + 1), "valid") >= _ORDER - 1
    if np.count_nonzero(is_busy) < 2 * _ORDER:
        return 1.0
    variances = []
    for order in (_ORDER, 2):
        differences = np.diff(roots, order)[(_ORDER - order) // 2 :][: is_busy.size][is_busy]
        squares = differences**2 / math.comb(2 * order, order)
        if (median := np.sort(squares)[squares.size // 2] / 0.455) < _NOISY:  # that of χ²
            return 1.0
        variances.append(float(np.minimum(squares, 9 * median).mean()))
    return max(variances) if max(variances) < 2.5 * min(variances) else 1.0
