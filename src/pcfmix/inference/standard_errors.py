"""Standard errors from the observed information at a maximum."""

from dataclasses import dataclass

import numpy as np

from pcfmix.base.arrays import Floats, Immutable
from pcfmix.data.model import LOG_SIGMA, LOG_WEIGHT, MEAN
from pcfmix.estimators.likelihood.maximise import Maximum
from pcfmix.estimators.likelihood.spikes import LOOSE

_FLAT = 1e-12  # of the information that labelled data would give


@dataclass(frozen=True, eq=False, init=False)
class StandardErrors(Immutable):
    """One standard error for each parameter: 0 if it was given, inf if the data leave it open."""

    weights: Floats
    means: Floats
    sigmas: Floats

    def __init__(self, weights: Floats, means: Floats, sigmas: Floats) -> None:
        self.__setstate__({"weights": weights, "means": means, "sigmas": sigmas})


def likelihood_errors(maximum: Maximum) -> Floats:
    """The errors of each weight, mean and sigma: shape (k, 3), in the solver's frame."""
    theta, slots = maximum.theta, maximum.slots
    curvatures, directions = np.linalg.eigh(maximum.information)
    # How each parameter moves along each of the information's principal directions.
    moves = (directions * maximum.scale[:, None])[slots] * (slots >= 0)[:, None]
    moves = moves.reshape(len(theta), 3, -1)
    weights = np.exp(theta[:, LOG_WEIGHT])
    moves[:, LOG_WEIGHT] -= weights @ moves[:, LOG_WEIGHT]  # the weights sum to one
    moves *= moves
    errors = np.sqrt(moves @ (1 / np.maximum(curvatures, _FLAT)))
    if curvatures[0] <= _FLAT:
        errors[moves @ (curvatures <= _FLAT) > 1e-8 * moves.sum(axis=2)] = np.inf
    errors[maximum.holds != LOOSE, LOG_SIGMA] = np.inf
    errors[:, LOG_WEIGHT] *= weights
    errors[:, MEAN:] *= np.exp(theta[:, LOG_SIGMA, None])
    return errors
