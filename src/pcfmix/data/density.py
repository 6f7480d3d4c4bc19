"""Each component's term in a mixture's density, with the components on a new first axis."""

import math

import numpy as np

from pcfmix.base.arrays import Floats


def standardise(means: Floats, sigmas: Floats, x: Floats) -> Floats:
    """(x - mean) / sigma."""
    column = (-1,) + (1,) * x.ndim
    return (x - means.reshape(column)) / sigmas.reshape(column)


def log_terms(weights: Floats, means: Floats, sigmas: Floats, x: Floats) -> Floats:
    """log(weight × density)."""
    with np.errstate(divide="ignore", over="ignore"):
        heights = np.log(weights) - np.log(sigmas) - 0.5 * math.log(2 * math.pi)
        return (heights - 0.5 * standardise(means, sigmas, x).T ** 2).T
