"""The price of setting far values aside, for one column or several."""

import math

import numpy as np

from pcfmix._util.arrays import Floats

TAILS = 6.0  # robust sigmas: where heavy tails are cut
_STEEPEST = 2.0


def tail_densities(
    logs: Floats, counts: Floats, share: float, log_volumes: Floats | float, d: Floats | int = 1
) -> Floats:
    """Log densities of scatter that holds `share` of the data, and falls off by a power law.

    The fence is a box in `d` columns, and `logs` are of distances in units of its half-width.
    """
    power = min(1 / np.average(logs + 1e-9, weights=counts), _STEEPEST)
    return np.log(share * power / d) - log_volumes - (d + power) * logs


def tail_cost(loglik: float, share: float, n: float) -> float:
    """What the scatter adds to BIC, given its own log-likelihood."""
    return float(math.log(n) - 2 * (loglik + n * (1 - share) * math.log1p(-share)))
