"""Ways to split one component in two, and to merge two into one."""

from typing import NamedTuple

import numpy as np

from pcfmix.base.arrays import Floats
from pcfmix.data.family import DIAG, FULL, Family
from pcfmix.data.model import FREE
from pcfmix.estimators.multivariate.layout import (
    HEAD,
    MATRIX,
    MEAN,
    WEIGHT,
    pack,
    unpack,
    whiteners,
)

_NEIGHBOURS = 3
_MOST_ROWS = 4096  # for the overlap of a pair


class Merge(NamedTuple):
    loss: float  # of log-likelihood, before the other components adapt
    pair: tuple[int, int]
    page: Floats  # (1, rows, width)


def split_starts(
    family: Family, page: Floats, points: Floats, counts: Floats, metric: Floats
) -> Floats:
    """Pairs that might fit one component's rows better than it does: (ways, 2, rows, width).

    The rows are cut across their longest axis in `metric`, across the axis on which they look
    most like two peaks, into a tail and the rest, and into a core and a halo.
    """
    d, total = family.d, counts.sum()
    shares, offsets = counts / total, points - page[MEAN, :d]
    white = offsets @ whiteners(family, page[None])[0].T
    radii = np.einsum("ia,ia->i", white, white)
    measured = offsets @ metric.T
    scatters = [(measured.T * shares) @ measured, (white.T * (shares * radii)) @ white]
    longest, flattest = np.linalg.eigh(scatters)[1]
    skew = white @ ((shares * radii) @ white)
    sides = [
        _signless(measured @ longest[:, -1], shares) > 0,
        _signless(white @ flattest[:, 0], shares) > 0,
        skew > np.sqrt(shares @ skew**2),
    ]
    if family.sigma_kind == FREE:
        sides.append(radii > shares @ radii)
    parts = np.array([part for side in sides for part in (side, ~side)]) * shares
    weights = parts.sum(axis=1) + 1e-3
    shifts = parts @ offsets / weights[:, None]
    pages = np.repeat(page[None], len(parts), axis=0)
    if family.sigma_kind == FREE:
        # A little of the parent keeps a half with few rows from being singular.
        parent, prior = unpack(family, page[None])[2], 1e-3 + 2 / total
        spreads = [
            ((offsets - s).T * p) @ (offsets - s) for p, s in zip(parts, shifts, strict=True)
        ]
        covariances = (spreads + prior * parent) / (weights + prior)[:, None, None]
        pages = pack(family, weights, shifts, covariances)
    pages[:, HEAD, WEIGHT] = 0.5 if family.equal_weights else weights / 1.002
    pages[:, MEAN, :d] = page[MEAN, :d] + shifts
    return pages.reshape(len(sides), 2, *page.shape)


def _signless(places: Floats, shares: Floats) -> Floats:
    """An eigenvector's sign is arbitrary, and no result may depend on it."""
    return places if shares @ (places * places * places) > 0 else -places


def find_merges(family: Family, theta: Floats, shares: Floats) -> list[Merge]:
    """Each component with its nearest few, cheapest first. `shares` is (k, rows)."""
    weights, means, covariances = unpack(family, theta)
    k, counts = len(theta), shares.sum(axis=1) + 1e-300
    white = (means - means[:, None]) @ whiteners(family, theta).swapaxes(1, 2)
    distances = np.einsum("ija,ija->ij", white, white)
    np.fill_diagonal(distances, np.inf)
    is_near = np.zeros((k, k), dtype=bool)
    nearest = np.argsort(np.minimum(distances, distances.T), axis=1)[:, :_NEIGHBOURS]
    is_near[np.arange(k)[:, None], nearest] = True
    i, j = np.nonzero((is_near | is_near.T) & ~np.tri(k, dtype=bool))

    both = counts[i] + counts[j]
    left, right, gaps = counts[i] / both, counts[j] / both, means[j] - means[i]
    centres = means[i] + right[:, None] * gaps
    if family.sigma_kind == FREE:
        between = (left * right)[:, None, None] * gaps[:, :, None] * gaps[:, None]
        within = left[:, None, None] * covariances[i] + right[:, None, None] * covariances[j]
        pages = pack(family, weights[i] + weights[j], centres, within + between)
        sharpness = counts * log_determinants(family, theta)
        losses = sharpness[i] + sharpness[j] - both * log_determinants(family, pages)
    else:
        pages = theta[i]
        pages[:, HEAD, WEIGHT], pages[:, MEAN, : family.d] = weights[i] + weights[j], centres
        losses = 0.5 * both * left * right * distances[i, j]
    # Labels that were certain cost their entropy, and those that were not cost less.
    stride = -(-shares.shape[1] // _MOST_ROWS)
    few = shares[:, ::stride] + 1e-300
    own, joint = _x_log_x(few), _x_log_x(few[i] + few[j])
    mixed = (joint - own[i] - own[j]) / (few.sum(axis=1)[i] + few.sum(axis=1)[j])
    losses += both * (left * np.log(left) + right * np.log(right) + mixed)
    return [
        Merge(float(losses[m]), (int(i[m]), int(j[m])), pages[m : m + 1]) for m in losses.argsort()
    ]


def _x_log_x(rows: Floats) -> Floats:
    return np.einsum("ji,ji->j", rows, np.log(rows))


def log_determinants(family: Family, theta: Floats) -> Floats:
    """log det W for each component."""
    return np.log(root_diagonals(family, theta)).sum(axis=1)


def root_diagonals(family: Family, theta: Floats) -> Floats:
    """W's diagonal, (k, d): one over each column's sigma, given the earlier columns."""
    d = family.d
    if family.shape == FULL:
        return theta[:, MATRIX : MATRIX + d, :d].diagonal(axis1=1, axis2=2)
    return theta[:, MATRIX, :d]


def replaced(family: Family, theta: Floats, gone: tuple[int, ...], pages: Floats) -> Floats:
    """Take components out, and put `pages` last. Together they keep their total weight."""
    new = np.concatenate([theta[[j for j in range(len(theta)) if j not in gone]], pages])
    if family.sigma_kind != FREE:
        new[:, MATRIX:] = theta[0, MATRIX:]
    weights = np.ones(len(new)) if family.equal_weights else new[:, HEAD, WEIGHT]
    new[:, HEAD, WEIGHT] = weights * (theta[:, HEAD, WEIGHT].sum() / weights.sum())
    return new


def loosened(family: Family, theta: Floats, share: float) -> Floats:
    """Blend each covariance with their average, to free rows held only by their own pull."""
    weights, means, covariances = unpack(family, theta)
    pooled = np.tensordot(weights, covariances, 1)
    return pack(family, weights, means, covariances + share * (pooled - covariances))


def pooled_metric(family: Family, theta: Floats) -> Floats:
    """The matrix that whitens the components' average covariance."""
    weights, means, covariances = unpack(family, theta)
    pooled = np.tensordot(weights, covariances, 1)
    shaped = family._replace(shape=min(family.shape, DIAG))
    return whiteners(shaped, pack(shaped, weights[:1], means[:1], pooled))[0]


def are_alike(family: Family, one: Floats, other: Floats) -> bool:
    """Whether two components differ by less than about a tenth of a sigma."""
    roots = root_diagonals(family, np.array([one, other]))
    gaps = np.abs(one[MEAN] - other[MEAN])[: family.d] * roots[0]
    return bool((gaps + np.abs(roots[1] / roots[0] - 1)).max() < 0.1)
