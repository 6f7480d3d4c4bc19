"""Standard errors from the observed information at a maximum."""

import numpy as np

from pcfmix._util.arrays import Floats
from pcfmix.model.model import FREE
from pcfmix.model.rules import LOG_SIGMA, LOG_WEIGHT, MEAN, Frame
from pcfmix.univariate.solver.maximise import Maximum
from pcfmix.univariate.solver.newton import VANISHED
from pcfmix.univariate.solver.spikes import INACTIVE

_FLAT = 1e-13  # of the information that labelled data would give; a little above rounding


def error_axes(maximum: Maximum) -> tuple[Floats, Floats]:
    """The axes of the error ellipsoid, (k, 3, unknowns), and the error of each entry of theta.

    The covariance of theta is the axes times their transpose. Here and in `likelihood_errors`,
    maxima that have the same slots may be stacked along a first axis.
    """
    theta, slots = maximum.theta, maximum.slots.reshape(-1, 3)
    curvatures, directions = np.linalg.eigh(maximum.information)
    moves = np.zeros((*theta.shape, curvatures.shape[-1]))
    moves[..., slots >= 0, :] = (directions * maximum.scale[..., None])[..., slots[slots >= 0], :]
    if (is_free := slots[:, LOG_WEIGHT] >= 0).any():  # these weights keep their sum
        weights, by_weight = np.exp(theta[..., LOG_WEIGHT]) * is_free, moves[..., LOG_WEIGHT, :]
        shares = weights / weights.sum(axis=-1, keepdims=True)
        by_weight -= is_free[:, None] * (shares[..., None, :] @ by_weight)
    moves[..., MEAN, :] *= np.exp(theta[..., LOG_SIGMA, None])
    curvatures = curvatures[..., None, None, :]
    axes = moves / np.sqrt(np.maximum(curvatures, _FLAT))
    errors = np.hypot.reduce(axes, axis=-1, initial=0.0)
    if (is_flat := curvatures <= _FLAT).any():
        lengths = np.abs(moves)
        errors[(lengths * is_flat).sum(axis=-1) > 1e-4 * lengths.sum(axis=-1)] = np.inf
    errors[maximum.active_bounds != INACTIVE, LOG_SIGMA] = np.inf
    if maximum.rules.is_labelled:  # the data say nothing of what is an empty component's own
        is_own = [True, not maximum.rules.is_ladder, maximum.rules.sigma_kind == FREE]
        errors[np.outer(maximum.counts < VANISHED, is_own) & (slots >= 0)] = np.inf
    return axes, errors


def likelihood_errors(maximum: Maximum, frame: Frame) -> Floats:
    """The errors of each weight, mean and sigma, (k, 3), in the data's units."""
    errors = error_axes(maximum)[1]
    errors[..., ::2] *= np.exp(maximum.theta[..., ::2])
    errors[..., MEAN] *= frame.unit
    errors[..., LOG_SIGMA] *= frame.unit
    if frame.base_error:
        sigmas, is_free = frame.parameters(maximum.theta)[:, 2], errors[:, LOG_SIGMA] > 0
        with np.errstate(divide="ignore"):
            errors[is_free, LOG_SIGMA] *= np.hypot(1.0, frame.base_error / sigmas[is_free])
    if maximum.rules.is_labelled:  # a count of none is known to about one value
        is_empty = (maximum.counts < 1) & (errors[:, LOG_WEIGHT] > 0)
        errors[is_empty, LOG_WEIGHT] = 1 / maximum.population
    return errors


def spacing_error(maximum: Maximum, frame: Frame) -> float:
    axes = error_axes(maximum)[0][:, MEAN]
    return float(np.linalg.norm(axes[-1] - axes[0])) * frame.unit / (len(axes) - 1)
