"""Each component's term in a mixture's density, with the components on a new first axis."""

import math

import numpy as np

from pcfmix.base.arrays import Floats


def widths(means: Floats, sigmas: Floats) -> Floats:
    """The sigmas, with a sliver of the mixture's own scale for any that is 0."""
    if sigmas.all():
        return sigmas
    scale = max(np.ptp(means), sigmas.max()) or abs(means[0]) or 1.0
    return np.where(sigmas > 0, sigmas, max(1e-6 * scale, 1e3 * np.spacing(np.abs(means).max())))


def standardise(means: Floats, sigmas: Floats, x: Floats) -> Floats:
    """(x - mean) / sigma."""
    column = (-1,) + (1,) * x.ndim
    return (x - means.reshape(column)) / widths(means, sigmas).reshape(column)


def log_terms(weights: Floats, means: Floats, sigmas: Floats, x: Floats) -> Floats:
    """log(weight × density)."""
    with np.errstate(divide="ignore", over="ignore"):
        heights = np.log(weights) - np.log(widths(means, sigmas)) - 0.5 * math.log(2 * math.pi)
        return (heights - 0.5 * standardise(means, sigmas, x).T ** 2).T
