"""Starts made from a maximum: one component more (split, insert) or one fewer (merge, drop)."""

import math

import numpy as np

from pcfmix.base.arrays import Floats
from pcfmix.base.jit import helper, kernel
from pcfmix.base.linear import copy_rows
from pcfmix.data.frame import LOG_SIGMA, LOG_WEIGHT, MEAN
from pcfmix.data.model import FREE
from pcfmix.data.rules import Rules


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
            cost = _merged(parent[j], parent[other])[3]
            if other != j and cost < least:
                least, partner = cost, other
        log_weight, mean, log_sigma, _ = _merged(parent[j], parent[partner])
        out[partner, LOG_WEIGHT], out[partner, MEAN] = log_weight, mean
        if rules.sigma_kind == FREE:
            out[partner, LOG_SIGMA] = log_sigma
    for field in range(3):
        out[j, field] = out[k - 1, field]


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
