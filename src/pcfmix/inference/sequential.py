"""Besag and Clifford's sequential p-value, which stops simulating once it is clearly large."""

from collections.abc import Callable

import numpy as np

_RUNS = 99
_ENOUGH_EXCEEDANCES = 8


def sequential_p_value(observed: float, simulate: Callable[[np.random.Generator], float]) -> float:
    """How often the simulated statistic reaches the observed one. It is at least 0.01."""
    # Seeded by the data, so that different data sets do not share one simulation's noise.
    generator = np.random.default_rng(round(100 * min(abs(observed), 1e6)))
    exceedances = 0
    for run in range(1, _RUNS + 1):
        exceedances += simulate(generator) >= observed
        if exceedances == _ENOUGH_EXCEEDANCES:
            return exceedances / run
    return (exceedances + 1) / (_RUNS + 1)
