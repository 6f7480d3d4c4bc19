"""Changes to a mixture between climbs: merges, replacements and loosening."""

from typing import NamedTuple

import numpy as np

from pcfmix._util.arrays import Floats
from pcfmix.model.covariances.structure import FULL
from pcfmix.model.model import FREE, Model
from pcfmix.multivariate.solver.layout import (
    HEAD,
    MATRIX,
    MEAN,
    WEIGHT,
    like,
    pack,
    root_diagonals,
    unpack,
    whiteners,
)

# Chosen by hand.
_NEIGHBOURS = 3
_MOST_ROWS = 4096  # for the overlap of a pair


class Merge(NamedTuple):
    loss: float  # of log-likelihood, before the other components adapt
    pair: tuple[int, int]
    page: Floats  # (1, rows, width)


def find_merges(model: Model, theta: Floats, responsibilities: Floats) -> list[Merge]:
    """Each component with its nearest few, cheapest first. `responsibilities` is (k, rows)."""
    weights, means, covariances = unpack(model, theta)
    k, counts = len(theta), responsibilities.sum(axis=1) + 1e-300
    white = (means - means[:, None]) @ whiteners(model, theta).swapaxes(1, 2)
    distances = np.einsum("ija,ija->ij", white, white)
    np.fill_diagonal(distances, np.inf)
    is_near = np.zeros((k, k), dtype=bool)
    nearest = np.argsort(np.minimum(distances, distances.T), axis=1)[:, :_NEIGHBOURS]
    is_near[np.arange(k)[:, None], nearest] = True
    i, j = np.nonzero((is_near | is_near.T) & ~np.tri(k, dtype=bool))

    both = counts[i] + counts[j]
    left, right, gaps = counts[i] / both, counts[j] / both, means[j] - means[i]
    centres = means[i] + right[:, None] * gaps
    if model.sigma_kind == FREE:
        between = (left * right)[:, None, None] * gaps[:, :, None] * gaps[:, None]
        within = left[:, None, None] * covariances[i] + right[:, None, None] * covariances[j]
        pages = pack(model, weights[i] + weights[j], centres, within + between)
        sharpness = counts * log_determinants(model, theta)
        losses = sharpness[i] + sharpness[j] - both * log_determinants(model, pages)
    else:
        pages = theta[i]
        pages[:, HEAD, WEIGHT], pages[:, MEAN, : model.d] = weights[i] + weights[j], centres
        losses = 0.5 * both * left * right * distances[i, j]
    # Labels that were certain cost their entropy, and those that were not cost less.
    stride = -(-responsibilities.shape[1] // _MOST_ROWS)
    few = responsibilities[:, ::stride] + 1e-300
    own, joint = _x_log_x(few), _x_log_x(few[i] + few[j])
    mixed = (joint - own[i] - own[j]) / (few.sum(axis=1)[i] + few.sum(axis=1)[j])
    losses += both * (left * np.log(left) + right * np.log(right) + mixed)
    return [
        Merge(float(losses[m]), (int(i[m]), int(j[m])), pages[m : m + 1]) for m in losses.argsort()
    ]


def _x_log_x(rows: Floats) -> Floats:
    return np.einsum("ji,ji->j", rows, np.log(rows))


def log_determinants(model: Model, theta: Floats) -> Floats:
    """log det W for each component."""
    return np.log(root_diagonals(model, theta)).sum(axis=1)


def replaced(model: Model, theta: Floats, gone: tuple[int, ...], pages: Floats) -> Floats:
    """Take components out, and put `pages` last. Together they keep their total weight."""
    new = np.concatenate([theta[[j for j in range(len(theta)) if j not in gone]], pages])
    if model.sigma_kind != FREE:
        new[:, MATRIX:] = theta[0, MATRIX:]
    weights = np.ones(len(new)) if model.equal_weights else new[:, HEAD, WEIGHT]
    new[:, HEAD, WEIGHT] = weights * (theta[:, HEAD, WEIGHT].sum() / weights.sum())
    return like(theta, new)


def loosened(model: Model, theta: Floats, share: float) -> Floats:
    """Blend each covariance with their average, to free rows held only by their own pull."""
    weights, means, covariances = unpack(model, theta)
    pooled = _pooled(weights, covariances)
    return like(theta, pack(model, weights, means, covariances + share * (pooled - covariances)))


def _pooled(weights: Floats, covariances: Floats) -> Floats:
    """The average covariance, widened just enough that rounding cannot make it singular."""
    return np.tensordot(weights, covariances, 1) * (1 + 1e-12 * np.eye(covariances.shape[1]))


def pooled_metric(model: Model, theta: Floats) -> Floats:
    """The matrix that whitens the components' average covariance."""
    weights, means, covariances = unpack(model, theta)
    pooled = _pooled(weights, covariances)
    shaped = model._replace(shape="full" if model.storage == FULL else "diag")
    return whiteners(shaped, pack(shaped, weights[:1], means[:1], pooled))[0]


def are_alike(model: Model, one: Floats, other: Floats) -> bool:
    """Whether two components differ by less than about a tenth of a sigma."""
    roots = root_diagonals(model, np.array([one, other]))
    gaps = np.abs(one[MEAN] - other[MEAN])[: model.d] * roots[0]
    return bool((gaps + np.abs(roots[1] / roots[0] - 1)).max() < 0.1)
