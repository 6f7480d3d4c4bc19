"""The asymptotic covariance of the paper's estimator, and of efficient ones.

The Fisher information is the Gram matrix of the scores. The information in the moments up to
some degree is the Gram matrix of the scores' projections on polynomials of that degree.
Neither is ever formed: its condition number would be the square of that of the scores.
"""

import math

import numpy as np

from pcfmix._util.arrays import Floats
from pcfmix.model.mixture import Mixture
from pcfmix.model.model import KNOWN
from pcfmix.model.rules import MEAN, Rules, unknown_moves
from pcfmix.moments.matching import hermite_norms

# The quadrature and these limits are chosen by hand.
_REACH = 16.0  # sigmas
_PANEL_EDGES = np.arange(-_REACH, _REACH + 1)
_NODES, _NODE_WEIGHTS = np.polynomial.legendre.leggauss(10)
_LEAST_WEIGHT = 1e-100
_ROUNDING = 1e-13  # a singular value of the unit-length scores that float64 cannot tell from 0


def moment_covariance(means: Floats) -> Floats:
    """n times the covariance of the estimated means, for equal weights and sigma 1.

    Let L_m be the Lagrange polynomial that is 1 at mean m and 0 at the others, and Q_m its
    antiderivative. To first order, root m moves by k times the sample's error in the mean of
    Q_m, with He_r in place of each power. Expanding that in He_s(x - mu_j) on each component j
    gives orthogonal terms, so the covariance is a sum of squares. L_m has the Pair Correlation
    Factor (1.3) for its denominator, which is how that factor governs the error.

    The row and column of a mean that coincides with another are not finite.
    """
    k = means.size
    with np.errstate(invalid="ignore", over="ignore"):
        terms = (influence_table(means) * hermite_norms(k)).reshape(k, -1)
        return k * np.einsum("ms,ls->ml", terms, terms)


def influence_table(means: Floats) -> Floats:
    """table[m, j, s] is the coefficient of tˢ in Q_m(mu_j + t): shape (k, k, k + 1).

    The constant in Q_m makes it average to 0 over the means.
    """
    k = means.size
    gaps = means[:, None] - means
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        # lagrange[m, j, p] is the coefficient of tᵖ in L_m(mu_j + t).
        lagrange = np.zeros((k, k, k))
        lagrange[..., 0] = 1.0
        for i in range(k):
            others = np.arange(k) != i
            product = lagrange[others] * gaps[:, i, None]
            product[..., 1:] += lagrange[others, :, :-1]
            lagrange[others] = product / gaps[others, i, None, None]
        orders = np.arange(1, k + 1)
        taylor = lagrange / orders
        rises = (taylor[:, :-1] * np.diff(means)[:, None] ** orders).sum(axis=2)
        heights = np.hstack([np.zeros((k, 1)), rises.cumsum(axis=1)])
        return np.dstack([heights - heights.mean(axis=1, keepdims=True), taylor])


def natural_units(mixture: Mixture) -> Floats:
    """The unit of each of the 3k parameters in `scaled_covariance`: 1, sigma, sigma."""
    return np.column_stack([np.ones(mixture.k), mixture.sigmas, mixture.sigmas]).ravel()


def estimator_covariance(mixture: Mixture, rules: Rules, degree: int | None) -> Floats:
    """`scaled_covariance` for what the rules leave unknown. The paper's estimator has a formula."""
    moves = unknown_moves(rules, mixture.weights, mixture.sigmas)
    is_the_papers = rules.sigma_kind == KNOWN and rules.equal_weights and not rules.is_labelled
    if not (is_the_papers and degree == mixture.k and np.ptp(mixture.sigmas) == 0):
        return scaled_covariance(mixture, moves, degree)
    of_means = moment_covariance((mixture.means - mixture.means[0]) / mixture.sigmas)
    covariance = np.zeros((3 * mixture.k, 3 * mixture.k))
    covariance[MEAN::3, MEAN::3] = np.where(np.isfinite(of_means), of_means, np.inf)
    return covariance


def scaled_covariance(mixture: Mixture, moves: Floats, degree: int | None = None) -> Floats:
    """n times the covariance of the 3k parameters, in `natural_units`.

    It is the Cramér–Rao bound, or with `degree` that of the estimator which matches so many
    moments. A parameter that is not identifiable has inf in its row and column.
    """
    owners, offsets, widths = _quadrature(mixture)
    roots, scores = _scores(mixture, owners, offsets, widths)
    scores = scores @ moves
    lengths = np.linalg.norm(scores, axis=0)
    lengths[lengths == 0.0] = 1.0
    scores /= lengths
    if degree is not None:
        centred = mixture.means - mixture.weights @ mixture.means
        places = centred[owners] + mixture.sigmas[owners] * offsets
        scores = _orthonormal_polynomials(places / np.abs(places).max(), roots, degree) @ scores
    _, singular, directions = np.linalg.svd(np.linalg.qr(scores, mode="r"))
    rank = np.count_nonzero(singular > _ROUNDING)
    along = (moves / lengths) @ directions.T
    factor = along[:, :rank] / singular[:rank]
    covariance = factor @ factor.T
    sizes = np.abs(along)
    is_open = sizes[:, rank:].sum(axis=1) > 1e-7 * sizes.sum(axis=1)
    is_unknown = moves.any(axis=1)
    covariance[np.outer(is_open, is_unknown) | np.outer(is_unknown, is_open)] = np.inf
    return covariance


def _quadrature(mixture: Mixture) -> tuple[np.ndarray, Floats, Floats]:
    """Gauss–Legendre nodes, each with an owner, and its offset and width in the owner's sigmas.

    Every stretch of the line belongs to the narrowest component that reaches it. So no scale
    is missed, empty stretches cost nothing, and distant means lose no digits.
    """
    order = np.argsort(mixture.sigmas, kind="stable")
    panels = []
    for rank, j in enumerate(order):
        narrower = order[:rank]
        with np.errstate(over="ignore"):
            centres = (mixture.means[narrower] - mixture.means[j]) / mixture.sigmas[j]
        reaches = _REACH * (mixture.sigmas[narrower] / mixture.sigmas[j])
        borders = np.concatenate([_PANEL_EDGES, centres - reaches, centres + reaches])
        edges = np.sort(borders[np.abs(borders) <= _REACH])
        middles, halves = (edges[1:] + edges[:-1]) / 2, (edges[1:] - edges[:-1]) / 2
        is_own = (halves > 0) & (np.abs(middles[:, None] - centres) >= reaches).all(axis=1)
        panels.append((np.full(middles.size, j)[is_own], middles[is_own], halves[is_own]))
    owners, middles, halves = (np.concatenate(field) for field in zip(*panels, strict=True))
    offsets = middles[:, None] + halves[:, None] * _NODES
    return owners.repeat(_NODES.size), offsets.ravel(), np.outer(halves, _NODE_WEIGHTS).ravel()


def _scores(
    mixture: Mixture, owners: np.ndarray, offsets: Floats, widths: Floats
) -> tuple[Floats, Floats]:
    """The root of each node's probability, and the 3k scores times that root."""
    means, sigmas = mixture.means[:, None], mixture.sigmas[:, None]
    with np.errstate(over="ignore"):
        z = ((mixture.means[owners] - means) + mixture.sigmas[owners] * offsets) / sigmas
    z = z.clip(-1e3, 1e3)
    log_ratios = np.log(mixture.sigmas[owners]) - np.log(sigmas)
    masses = np.exp(np.minimum(log_ratios - 0.5 * z * z, 0.0)) * (widths / math.sqrt(2 * math.pi))
    roots = np.sqrt(np.maximum(mixture.weights, _LEAST_WEIGHT) @ masses + 1e-300)
    by_weight = masses / roots
    shares = by_weight * mixture.weights[:, None]
    scores = np.stack([by_weight, shares * z, shares * (z * z - 1)], axis=1)
    return roots, scores.reshape(3 * mixture.k, -1).T


def _orthonormal_polynomials(places: Floats, roots: Floats, degree: int) -> Floats:
    """Rows of polynomials of degree 1..`degree` at the nodes, times `roots`, by Arnoldi."""
    rows = np.zeros((degree + 1, places.size))
    rows[0] = roots
    for n in range(1, degree + 1):
        row = places * rows[n - 1]
        for _ in range(2):  # once leaves rounding errors that grow with the degree
            row -= (rows @ row) @ rows
        rows[n] = row / (np.linalg.norm(row) or 1.0)
    return rows[1:]
