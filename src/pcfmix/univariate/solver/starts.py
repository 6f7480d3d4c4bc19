"""Starts that need no earlier fit: polynomial roots, k-means, and equal slices of the data."""

import math
from typing import NamedTuple

import numpy as np

from pcfmix._compiled.jit import either, kernel, plain_int
from pcfmix._util.arrays import Floats
from pcfmix.model.model import KNOWN
from pcfmix.model.rules import Rules
from pcfmix.moments.estimate import roots_from_sums
from pcfmix.moments.power_sums import Basis, fill_hermite_sums, find_basis, hermite_sums, new_rows
from pcfmix.moments.quadrature import NODES, RULE, WEIGHTS, fill_gauss_rule, new_rule_room
from pcfmix.univariate.solver.observations import Observations
from pcfmix.univariate.solver.restrictions import put_component

_SUMS, _SPREADS, _FIRSTS = range(3)  # the pages of a cluster table
# These limits are chosen by hand.
MANY = 8  # components
_MOST_ROOTS = 12  # higher moments are too noisy to point anywhere
_HALVINGS = plain_int(24)  # of the bisection for sigma


class RootRoom(NamedTuple):
    """The workspace in which roots are found."""

    rows: Floats
    sums: Floats
    rule: Floats


def new_root_room() -> RootRoom:
    return RootRoom(new_rows(), np.empty(2 * _MOST_ROOTS + 1), new_rule_room(_MOST_ROOTS))


def first_starts(data: Observations, rules: Rules, k: int) -> list[Floats]:
    """The one-component fit, which the search grows from, and starts with all k."""
    room, single, rooted = new_root_room(), np.empty((1, 3)), np.empty((k, 3))
    basis = single_start(data, rules, room, single)
    sigma = root_start(data, rules, basis, room, rooted) if k > 1 else 0.0
    starts = [single, rooted] if sigma else [single]
    if MANY < k < data.values.size:  # growth can stall in a long row of like peaks
        starts.append(np.empty((k, 3)))
        table = new_cluster_table(k, data.values.size)
        find_clusters(data, basis, k, table)
        cluster_start(data, rules, basis, table, starts[-1])
    if k == 1 or not rules.equal_weights:
        return starts

    def add(means: Floats, sigma: float) -> None:
        starts.append(np.empty((k, 3)))
        for component, mean in zip(starts[-1], means, strict=True):
            put_component(rules, 1.0, mean, sigma, component)

    spread = max(basis.spread, data.least_sigma)
    if sigma:
        basis = Basis(basis.centre, spread, sigma)
        roots = roots_from_sums(hermite_sums(data.values, data.weights, basis, k), basis)
        # Equal starts would never part, so a complex pair is laid out along the line.
        add(roots.real + roots.imag / 4, sigma)
    below = np.cumsum(data.weights) - data.weights / 2
    add(np.interp((np.arange(k) + 0.5) / k * data.weights.sum(), below, data.values), spread / k)
    return starts


@either
def single_start(data: Observations, rules: Rules, room: RootRoom, theta: Floats) -> Basis:
    """Write the one-component fit in the first row of `theta`, and return the data's basis."""
    basis = find_basis(data.values, data.weights, 0.0, room.rows, room.sums)
    put_component(rules, 1.0, basis.centre, max(basis.spread, data.least_sigma), theta[0])
    return basis


@either
def root_start(
    data: Observations, rules: Rules, basis: Basis, room: RootRoom, theta: Floats
) -> float:
    """Fill `theta` with the Gauss rule of the moments. Return its sigma, or 0 if there is none."""
    k, spread = theta.shape[0], max(basis.spread, data.least_sigma)
    if k > _MOST_ROOTS:
        return 0.0
    moments = room.sums[: 2 * k + 1]
    fill_hermite_sums(data.values, data.weights, basis, room.rows, moments)
    for m in range(2 * k, -1, -1):
        moments[m] /= moments[0]
    widest = min(rules.known_sigma / spread, 1.0) if rules.sigma_kind == KNOWN else 1.0
    variance = fill_gauss_rule(moments, widest * widest, _HALVINGS, room.rule)
    if variance < 0.0:
        return 0.0
    sigma = spread * math.sqrt(variance)
    for j in range(k):
        node, weight = room.rule[RULE, NODES, j], room.rule[RULE, WEIGHTS, j]
        put_component(rules, weight + 0.01 / k, basis.centre + spread * node, sigma, theta[j])
    return sigma


def new_cluster_table(k: int, points: int) -> Floats:
    return np.empty((3, k + 2, points + 1))


@kernel
def find_clusters(data: Observations, basis: Basis, most: int, table: Floats) -> None:
    """Exact k-means, by dynamic programming. For each k and each run of first points, the table
    gets the spread that k clusters explain at best, and where the last of them begins.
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
