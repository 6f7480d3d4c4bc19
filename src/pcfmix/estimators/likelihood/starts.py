"""Starts that need no earlier fit: polynomial roots, k-means, and equal slices of the data."""

import math
from typing import NamedTuple

import numpy as np

from pcfmix.base.arrays import Floats
from pcfmix.base.jit import either, plain_int
from pcfmix.data.model import KNOWN
from pcfmix.data.observations import Observations
from pcfmix.data.rules import Rules
from pcfmix.estimators.likelihood.clusters import cluster_start, find_clusters, new_cluster_table
from pcfmix.estimators.likelihood.restrictions import put_component
from pcfmix.estimators.moments.estimate import roots_from_sums
from pcfmix.estimators.moments.power_sums import (
    Basis,
    fill_hermite_sums,
    find_basis,
    hermite_sums,
    new_rows,
)
from pcfmix.estimators.moments.quadrature import fill_gauss_rule, new_rule_room

MANY = 8  # components
_MOST_ROOTS = 12  # higher moments are too noisy to point anywhere
_HALVINGS = plain_int(24)


class RootRoom(NamedTuple):
    """The memory in which roots are found."""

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
        node, weight = room.rule[1, -2, j], room.rule[1, -1, j]
        put_component(rules, weight + 0.01 / k, basis.centre + spread * node, sigma, theta[j])
    return sigma
