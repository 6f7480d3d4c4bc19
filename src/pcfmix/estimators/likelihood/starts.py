"""Starts that need no earlier fit: polynomial roots, and equal slices of the data."""

import math

import numpy as np

from pcfmix.base.arrays import Floats
from pcfmix.data.frame import LOG_SIGMA, LOG_WEIGHT, MEAN
from pcfmix.data.model import KNOWN
from pcfmix.data.observations import Observations
from pcfmix.data.rules import Rules
from pcfmix.estimators.moments.estimate import roots_from_sums
from pcfmix.estimators.moments.power_sums import Basis, hermite_sums, standard_basis
from pcfmix.estimators.moments.quadrature import gauss_rule

_MOST_ROOTS = 12  # higher moments are too noisy to point anywhere


def first_starts(data: Observations, rules: Rules, k: int) -> list[Floats]:
    """The one-component fit, which the search grows from, and starts with all k."""
    centre, spread, _ = basis = standard_basis(data.values, data.weights, 0.0)

    spread = max(spread, data.least_sigma)

    def start(weights: Floats | float, means: Floats, sigma: float) -> Floats:
        theta = np.empty((means.size, 3))
        theta[:, LOG_WEIGHT] = 0.0 if rules.equal_weights else np.log(weights)
        theta[:, MEAN] = means
        theta[:, LOG_SIGMA] = math.log(rules.known_sigma if rules.sigma_kind == KNOWN else sigma)
        return theta

    starts = [start(1.0, np.array([centre]), spread)]
    if 1 < k <= _MOST_ROOTS:
        sums = hermite_sums(data.values, data.weights, basis, 2 * k)
        most = min(rules.known_sigma / spread, 1.0) ** 2 if rules.sigma_kind == KNOWN else 1.0
        if rule := gauss_rule(sums / sums[0], most):
            nodes, weights, variance = rule
            sigma = spread * math.sqrt(variance)
            starts.append(start(weights + 0.01 / k, centre + spread * nodes, sigma))
            if rules.equal_weights:
                basis = Basis(centre, spread, sigma)
                roots = roots_from_sums(hermite_sums(data.values, data.weights, basis, k), basis)
                # Equal starts would never part, so a complex pair is laid out along the line.
                starts.append(start(1.0, roots.real + roots.imag / 4, sigma))
    if k > 1 and rules.equal_weights:
        below = np.cumsum(data.weights) - data.weights / 2
        middles = np.interp((np.arange(k) + 0.5) / k * data.weights.sum(), below, data.values)
        starts.append(start(1.0, middles, spread / k))
    return starts
