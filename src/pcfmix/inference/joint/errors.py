"""Standard errors from the joint information, and intervals for weights that may be 0 or 1."""

from typing import NamedTuple

import numpy as np

from pcfmix.base.arrays import Floats
from pcfmix.estimators.joint.climb import reduce
from pcfmix.estimators.joint.surface import JointSurface, Point

_FLAT = 1e-11  # of the information that labelled values would give
_EMPTY = 1e-3  # of one value
_OPEN = 10.0  # a larger error on a weight says nothing


class JointErrors(NamedTuple):
    weights: Floats  # (g, k)
    shared: Floats  # (k, r), laid out as `JointSurface.outward`
    axes: Floats  # (k, r, p), of the shared estimates' error ellipsoid


def reported_weights(surface: JointSurface, point: Point) -> Floats:
    """The components' weights (g, k), exactly 0 where the maximum lies there."""
    k, sizes = len(point.peaks), np.maximum(surface.sizes, 1.0)[:, None]
    weights = point.weights[:, :k] / point.weights[:, :k].sum(axis=1, keepdims=True)
    weights[(weights < np.maximum(_EMPTY / sizes, 3e-12)) & (point.terms.slopes[:, :k] < 0)] = 0.0
    return weights / weights.sum(axis=1, keepdims=True)


def joint_errors(surface: JointSurface, point: Point, known_axes: Floats | None) -> JointErrors:
    """Each error allows for all the other parameters, the groups' and the shared.

    At a bound the likelihood still slopes. Its slope squared is added to the curvature there: a
    steep one pins the parameter, a slight one leaves it free, and in between 1.96 errors is about
    where the likelihood has fallen by 1.92.

    Unbiased estimates bring `known_axes` for their shared unknowns.
    """
    k = len(point.peaks)
    weights = np.maximum(point.weights, 0.1 * _EMPTY / np.maximum(surface.sizes, 1.0)[:, None])
    weights /= weights.sum(axis=1, keepdims=True)
    terms = surface.terms(point.peaks, weights)
    on_weights, on_shared = (
        np.minimum(terms.slopes, 0.0) ** 2,
        (terms.gradient * terms.is_held) ** 2,
    )
    for firmness in (1.0, 4.0, 16.0, 1e3, 1e9):  # past a bound, the curvature may have any sign
        inverses, follow, curvatures, axes = reduce(
            terms, firmness * on_weights, firmness * on_shared
        )
        if known_axes is not None:
            curvatures, axes = np.ones(len(known_axes)), known_axes
        if (curvatures > _FLAT).all():
            break

    def errors_of(moves: Floats, variances: Floats | float = 0.0) -> Floats:
        along = np.abs(moves)
        errors = np.hypot.reduce(moves / roots, axis=-1, initial=0.0)
        is_open = along @ (curvatures <= _FLAT) > 1e-4 * along.sum(axis=-1)
        return np.where(is_open, np.inf, np.hypot(errors, np.sqrt(np.abs(variances))))

    roots = np.sqrt(np.maximum(curvatures, _FLAT))
    shares = weights[:, :k] / weights[:, :k].sum(axis=1, keepdims=True)
    by_step = shares[..., None] * (np.eye(k) - shares[:, None])
    alone = ((by_step @ inverses[:, :k, :k]) * by_step).sum(axis=-1)
    by_weight = errors_of(by_step @ follow[:, :k] @ axes, alone)
    moves = surface.outward(point.peaks)[1] @ axes
    return JointErrors(
        np.where(by_weight > _OPEN, np.inf, by_weight), errors_of(moves), moves / roots
    )


def weight_limits(weights: Floats, errors: Floats, sizes: Floats, depths: Floats) -> Floats:
    """Wilson's interval, with the variance that overlap adds to that of counting: (..., 2)."""
    added = np.maximum(np.minimum(errors, _OPEN) ** 2 - weights * (1 - weights) / sizes, 0.0)
    pull = depths**2 / sizes
    centres = (weights + pull / 2) / (1 + pull)
    square = pull * weights * (1 - weights) + pull**2 / 4 + (1 + pull) * depths**2 * added
    limits = centres[..., None] + (np.sqrt(square) / (1 + pull))[..., None] * (-1, 1)
    return np.where(errors[..., None] == 0, weights[..., None], limits.clip(0.0, 1.0))
