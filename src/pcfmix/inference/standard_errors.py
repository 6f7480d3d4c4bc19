"""Standard errors from the observed information at a maximum."""

from dataclasses import dataclass

import numpy as np

from pcfmix.base.arrays import Floats, Immutable
from pcfmix.data.model import LOG_SIGMA, LOG_WEIGHT, MEAN
from pcfmix.estimators.likelihood.maximise import Maximum
from pcfmix.estimators.likelihood.spikes import LOOSE

_FLAT = 1e-13  # of the information that labelled data would give


@dataclass(frozen=True, eq=False, init=False)
class StandardErrors(Immutable):
    """One standard error for each parameter: 0 if it was given, inf if the data leave it open."""

    weights: Floats
    means: Floats
    sigmas: Floats

    def __init__(self, weights: Floats, means: Floats, sigmas: Floats) -> None:
        self.__setstate__({"weights": weights, "means": means, "sigmas": sigmas})


def error_axes(maximum: Maximum) -> tuple[Floats, Floats]:
    """The axes of the error ellipsoid, (k, 3, unknowns), and the error of each entry of theta.

    The covariance of theta is the axes times their transpose.
    """
    theta, slots = maximum.theta, maximum.slots
    curvatures, directions = np.linalg.eigh(maximum.information)
    moves = (directions * maximum.scale[:, None])[slots] * (slots >= 0)[:, None]
    moves = moves.reshape(len(theta), 3, -1)
    moves[:, LOG_WEIGHT] -= np.exp(theta[:, LOG_WEIGHT]) @ moves[:, LOG_WEIGHT]  # they sum to one
    moves[:, MEAN] *= np.exp(theta[:, LOG_SIGMA, None])
    axes = moves / np.sqrt(np.maximum(curvatures, _FLAT))
    errors = np.hypot.reduce(axes, axis=2, initial=0.0)
    if curvatures[0] <= _FLAT:
        along_flats = np.abs(moves) @ (curvatures <= _FLAT)
        errors[along_flats > 1e-4 * np.abs(moves).sum(axis=2)] = np.inf
    errors[maximum.holds != LOOSE, LOG_SIGMA] = np.inf
    return axes, errors


def likelihood_errors(maximum: Maximum, unit: float) -> Floats:
    """The errors of each weight, mean and sigma, (k, 3), for data that were divided by `unit`."""
    errors = error_axes(maximum)[1]
    errors[:, ::2] *= np.exp(maximum.theta[:, ::2])
    errors[:, MEAN:] *= unit
    return errors
