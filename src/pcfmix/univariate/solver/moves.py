"""Starts made from a maximum: split a component, insert the bump that is missed, merge or drop.

The shapes of the splits, and the thresholds on bumps, are chosen by hand.
"""

import math

import numpy as np

from pcfmix._compiled.jit import either, helper, kernel, summing_helper
from pcfmix._compiled.linear import copy_rows
from pcfmix._compiled.simd import exp, log
from pcfmix._util.arrays import Floats
from pcfmix.data.points import count_below
from pcfmix.model.model import FREE
from pcfmix.model.rules import LOG_SIGMA, LOG_WEIGHT, MEAN, Rules
from pcfmix.univariate.solver.observations import LOWER, UPPER, Observations
from pcfmix.univariate.solver.scoring import log_background
from pcfmix.univariate.solver.spikes import log_deviation, spikiness

# The bank's rows. Each column is one bump, of height 1.
FIELDS = 5
CENTRE, WIDTH, OBSERVED, EXPECTED, GAIN = range(FIELDS)


@kernel
def split(rules: Rules, parent: Floats, j: int, skew: float, by_width: bool, out: Floats) -> None:
    """Replace component j by two with the same total weight, mean and (if free) variance.

    They differ mainly in width or mainly in position. The lighter one takes the long tail.
    """
    k = parent.shape[0]
    copy_rows(parent, out)
    side = math.copysign(math.exp(parent[j, LOG_SIGMA]), skew)
    for row, share, shift, variance in (
        (j, 0.6, -0.1 if by_width else -0.6, 0.5 if by_width else 0.46),
        (k, 0.4, 0.15 if by_width else 0.9, 1.7125 if by_width else 0.46),
    ):
        out[row, LOG_WEIGHT] = parent[j, LOG_WEIGHT] + math.log(share)
        out[row, MEAN] = parent[j, MEAN] + shift * side
        out[row, LOG_SIGMA] = parent[j, LOG_SIGMA]
        if rules.sigma_kind == FREE:
            out[row, LOG_SIGMA] += 0.5 * math.log(variance)


@kernel
def insert(
    rules: Rules, parent: Floats, weight: float, mean: float, sigma: float, out: Floats
) -> None:
    """Add a component."""
    k = parent.shape[0]
    copy_rows(parent, out)
    out[k, LOG_WEIGHT] = math.log(weight)
    out[k, MEAN] = mean
    out[k, LOG_SIGMA] = math.log(sigma) if rules.sigma_kind == FREE else parent[0, LOG_SIGMA]


@kernel
def remove(rules: Rules, parent: Floats, j: int, merge: bool, out: Floats) -> None:
    """Drop component j, or merge it into the one that it resembles most."""
    k = parent.shape[0]
    copy_rows(parent, out)
    if merge:
        least = np.inf
        partner = j
        for other in range(k):
            _, _, _, cost = _merged(parent[j], parent[other])
            if other != j and cost < least:
                least, partner = cost, other
        log_weight, mean, log_sigma, _ = _merged(parent[j], parent[partner])
        out[partner, LOG_WEIGHT], out[partner, MEAN] = log_weight, mean
        if rules.sigma_kind == FREE:
            out[partner, LOG_SIGMA] = log_sigma
    for field in range(3):
        out[j, field] = out[k - 1, field]


@kernel
def merge_down(theta: Floats, k: int) -> None:
    """Make the likest two components one, until the first k rows stand for them all."""
    for size in range(theta.shape[0], k, -1):
        least, first, second = np.inf, 0, 1
        for j in range(size):
            for other in range(j + 1, size):
                _, _, _, cost = _merged(theta[j], theta[other])
                if cost < least:
                    least, first, second = cost, j, other
        log_weight, mean, log_sigma, _ = _merged(theta[first], theta[second])
        theta[first, LOG_WEIGHT], theta[first, MEAN] = log_weight, mean
        theta[first, LOG_SIGMA] = log_sigma
        copy_rows(theta[size - 1 : size], theta[second:])


@helper
def _merged(a: Floats, b: Floats) -> tuple[float, float, float, float]:
    """The one component with a pair's moments, and the entropy that the merge adds."""
    weight_a, weight_b = math.exp(a[LOG_WEIGHT]), math.exp(b[LOG_WEIGHT])
    weight = weight_a + weight_b
    share, gap = weight_b / weight, b[MEAN] - a[MEAN]
    variance = (1.0 - share) * (math.exp(2.0 * a[LOG_SIGMA]) + share * gap * gap)
    log_sigma = 0.5 * math.log(variance + share * math.exp(2.0 * b[LOG_SIGMA]))
    cost = weight * log_sigma - weight_a * a[LOG_SIGMA] - weight_b * b[LOG_SIGMA]
    return math.log(weight), a[MEAN] + share * gap, log_sigma, cost


def build_bank(data: Observations) -> Floats:
    bank = np.empty((FIELDS, bank_size(data.values.size)))
    fill_bank(data, bank)
    return bank


@either
def bank_size(points: int) -> int:
    """The number of bumps over so many points. It is under twice as many."""
    count, stride = 0, 1
    while 2 * stride < points:
        count += (points - 2) // stride
        stride *= 2
    return count


@kernel
def fill_bank(data: Observations, bank: Floats) -> None:
    """Lay a bump over every stretch of 2, 4, 8, … steps, and weigh the data under it."""
    values = data.values
    count = 0
    steps = 2
    while steps < values.size:
        for start in range(0, values.size - steps // 2 - 1, steps // 2):
            first = min(start, values.size - 1 - steps)
            low, high = values[first], values[first + steps]
            centre, width = 0.5 * (low + high), 0.5 * (high - low)
            left = count_below(values, centre - 7 * width)
            right = count_below(values, centre + 7 * width)
            observed = _under_bump(data, left, right, centre, width)
            # One value with several errors has no width, and gets a bump that gains nothing.
            bank[CENTRE, count], bank[WIDTH, count] = centre, width if width > 0.0 else 1.0
            bank[OBSERVED, count] = max(observed, 1e-300)
            count += 1
        steps *= 2


@summing_helper
def _under_bump(data: Observations, first: int, end: int, centre: float, width: float) -> float:
    values = data.values[first:end]
    weights = data.weights[first:end]
    total, per_width = 0.0, 1.0 / width
    for i in range(values.size):
        z = (values[i] - centre) * per_width
        total += weights[i] * exp(-0.5 * z * z)
    return total


@kernel
def score_bank(
    bank: Floats, theta: Floats, background: Floats, support: Floats, total: float
) -> None:
    """Set each bump's gain: the Poisson log-likelihood ratio of its excess over the fit."""
    size = bank.shape[1]
    bank[EXPECTED, :] = 1e-300
    if support.size:
        length = support[UPPER] - support[LOWER]
        for i in range(size):
            height = math.exp(log_background(bank[CENTRE, i], support, background))
            bank[EXPECTED, i] += total * height * min(2.5 * bank[WIDTH, i], length)
    for j in range(theta.shape[0]):
        count, mean = total * math.exp(theta[j, LOG_WEIGHT]), theta[j, MEAN]
        variance = math.exp(2.0 * theta[j, LOG_SIGMA])
        for i in range(size):
            per_width = 1.0 / math.sqrt(variance + bank[WIDTH, i] * bank[WIDTH, i])
            z = (bank[CENTRE, i] - mean) * per_width
            bank[EXPECTED, i] += count * bank[WIDTH, i] * per_width * exp(-0.5 * z * z)
    for i in range(size):
        observed, expected = bank[OBSERVED, i], bank[EXPECTED, i]
        gain = math.sqrt(2.0) * (observed * (log(observed) - log(expected) - 1.0) + expected)
        bank[GAIN, i] = gain if observed > expected else 0.0


@helper
def strike_spikes(bank: Floats, theta: Floats) -> None:
    """Leave only the bumps that would be no spike beside this mixture."""
    log_spread = log_deviation(theta)
    for i in range(bank.shape[1]):
        if spikiness(1.4 * bank[OBSERVED, i], math.log(bank[WIDTH, i]) - log_spread) > 0.5:
            bank[GAIN, i] = 0.0


@kernel
def take_best_bump(bank: Floats, total: float) -> tuple[float, float, float, float]:
    """Return the gain, weight, mean and sigma of the best bump, and strike out those like it."""
    best = 0
    for i in range(bank.shape[1]):
        best = i if bank[GAIN, i] > bank[GAIN, best] else best
    gain, centre, width = bank[GAIN, best], bank[CENTRE, best], bank[WIDTH, best]
    for i in range(bank.shape[1]):
        narrow, wide = min(width, bank[WIDTH, i]), max(width, bank[WIDTH, i])
        if abs(bank[CENTRE, i] - centre) < 1.5 * wide and wide < 6.0 * narrow:
            bank[GAIN, i] = 0.0
    excess = max(2.0 * (bank[OBSERVED, best] - bank[EXPECTED, best]), 1.0)
    return gain, min(excess / total, 0.5), centre, width
