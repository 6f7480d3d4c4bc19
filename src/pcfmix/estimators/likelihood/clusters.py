"""The exact k-means clustering of a line, for every k at once: starts that need no search."""

import math

import numpy as np

from pcfmix.base.arrays import Floats
from pcfmix.base.jit import either, kernel
from pcfmix.data.observations import Observations
from pcfmix.data.rules import Rules
from pcfmix.estimators.likelihood.restrictions import put_component
from pcfmix.estimators.moments.power_sums import Basis

_SUMS, _SPREADS, _FIRSTS = range(3)


def new_cluster_table(k: int, points: int) -> Floats:
    return np.empty((3, k + 2, points + 1))


@kernel
def find_clusters(data: Observations, basis: Basis, most: int, table: Floats) -> None:
    """For each k and each run of first points: the spread that k clusters explain at best, and
    where the last of them begins.
    """
    size, spreads, firsts = data.values.size, table[_SPREADS], table[_FIRSTS]
    weights, sums = table[_SUMS, 0], table[_SUMS, 1]
    weights[0] = sums[0] = 0.0
    for i in range(size):
        weights[i + 1] = weights[i] + data.weights[i]
        sums[i + 1] = sums[i] + data.weights[i] * (data.values[i] - basis.centre)
        spreads[1, i + 1], firsts[1, i + 1] = sums[i + 1] ** 2 / weights[i + 1], 0.0
    for k in range(2, most + 1):
        latest = size - 1
        for end in range(size, k - 1, -1):
            # The last cluster begins no earlier than with one fewer, nor later than with more data.
            latest, best, chosen = min(latest, end - 1), -np.inf, k - 1
            for first in range(min(max(int(firsts[k - 1, end]), k - 1), latest), latest + 1):
                own = (sums[end] - sums[first]) ** 2 / (weights[end] - weights[first])
                if spreads[k - 1, first] + own > best:
                    best, chosen = spreads[k - 1, first] + own, first
            spreads[k, end], firsts[k, end], latest = best, chosen, chosen


@either
def cluster_start(
    data: Observations, rules: Rules, basis: Basis, table: Floats, theta: Floats
) -> None:
    """Fill `theta` with a component for each cluster, all of one sigma."""
    k, end = theta.shape[0], data.values.size
    weights, sums = table[_SUMS, 0], table[_SUMS, 1]
    variance = basis.spread**2 - table[_SPREADS, k, end] / weights[end]
    sigma = math.sqrt(max(variance, 1e-12 * basis.spread**2))
    for j in range(k, 0, -1):
        first = int(table[_FIRSTS, j, end])
        weight = weights[end] - weights[first]
        mean = basis.centre + (sums[end] - sums[first]) / weight
        put_component(rules, weight, mean, sigma, theta[j - 1])
        end = first
