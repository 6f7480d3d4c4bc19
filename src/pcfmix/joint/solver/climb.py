"""Damped Newton steps on the shared unknowns, with each group's weights eliminated in turn.

Only the small blocks of one group are ever inverted, so a step is linear in the number of groups.
"""

import math
from typing import NamedTuple

import numpy as np

from pcfmix._util.arrays import Floats
from pcfmix.joint.solver.surface import JointSurface, Point, Terms

# Chosen by hand.
_FLAT = 1e-10
_MOST_SHRINKING = 0.02  # the least factor on a weight in one step
_MOST_SETTLING = 30
_CELLS_AT_ONCE = 1 << 15  # of the groups' blocks, so that an interrupt is seen
_LEAST_DAMPING, _MOST_DAMPING = 1e-8, 1e6


class Reduced(NamedTuple):
    """The shared unknowns' curvature when the weights follow them: a Schur complement."""

    inverses: Floats  # (g, m, m), of the groups' own blocks
    follow: Floats  # (g, m, p): a shared step moves the weights by minus this times it
    curvatures: Floats  # (p,), as shares of what labelled values would give
    axes: Floats  # (p, p), a column for each curvature


def reduce(terms: Terms, on_weights: Floats, on_shared: Floats | None = None) -> Reduced:
    """Add to the two diagonals, and eliminate. With no `on_shared`, the active set stays put."""
    inverses = _inverses(terms, on_weights)
    follow, size = inverses @ terms.cross, terms.gradient.size
    curvature = terms.curvature - np.tensordot(terms.cross, follow, ((0, 1), (0, 1)))
    is_free = ~terms.is_active if on_shared is None else np.ones(size, dtype=bool)
    if on_shared is not None:
        curvature += np.diag(on_shared)
    values, vectors = _scaled_eigh(terms.metric[np.ix_(is_free, is_free)])
    whitener = np.eye(size)[:, is_free] @ (vectors / np.sqrt(np.maximum(values, 1e-15)))
    curvatures, directions = np.linalg.eigh(whitener.T @ curvature @ whitener)
    return Reduced(inverses, follow, curvatures, whitener @ directions)


def climb(
    surface: JointSurface,
    peaks: Floats,
    weights: Floats,
    tolerance: float,
    most_steps: int,
    bar: float = -math.inf,
) -> Point | None:
    """The maximum above a start, if it has one. A climb far below `bar` is not finished."""
    start = surface.moved(peaks)
    if start is None:
        return None
    point = _at(surface, start, weights)
    if not math.isfinite(point.loglik):
        return None
    point, damping = _settled(surface, _settled(surface, point)), 0.1
    tolerance += 1e-14 * surface.sizes.sum()
    for number in range(most_steps):
        terms = point.terms
        slopes, stiffness = _pressure(surface, point)
        # Where two components nearly coincide, their weights need damping too.
        inverses, follow, curvatures, axes = reduce(terms, stiffness + 0.1 * damping * terms.counts)
        own_step = (inverses @ slopes[..., None])[..., 0]
        pulls = (terms.gradient - np.tensordot(own_step, terms.cross, 2)) @ axes
        lengths = pulls / (np.abs(curvatures) + damping)
        promise = (pulls @ lengths + (own_step * slopes).sum()) / 2
        if promise < tolerance and damping <= 1e-4:
            return point._replace(converged=True)
        is_hopeless = damping < 0.01 and point.loglik + 30 * promise + 2 < bar
        if number > 3 and (is_hopeless or terms.penalty == math.inf):
            break
        step = axes @ lengths
        gain = -math.inf
        if (moved := surface.moved(point.peaks, step)) is not None:
            trial = _at(surface, moved, _stepped(point, own_step - follow @ step))
            if -math.inf < _gain(point, trial) < promise / 2 and promise > tolerance:
                trial = _settled(surface, trial)  # the valley is curved
            gain = _gain(point, trial)
        if gain > 0 or promise < tolerance:
            point = trial if gain > 0 else point
            is_sound = gain > promise / 2 or promise < tolerance
            damping = max(damping / (8 if is_sound else 1.5), _LEAST_DAMPING)
        elif (damping := max(6 * damping, 1e-4)) > _MOST_DAMPING:
            break
    return _settled(surface, point)


def with_best_weights(surface: JointSurface, start: Point, peaks: Floats) -> Point:
    """Move to `peaks`, and climb in the weights alone."""
    point = _at(surface, peaks, start.weights)
    for _ in range(_MOST_SETTLING):
        before, point = point, _settled(surface, point)
        if np.abs(point.terms.logliks - before.terms.logliks).max() < 1e-7:
            break
    return point._replace(converged=start.converged)


def _at(surface: JointSurface, peaks: Floats, weights: Floats) -> Point:
    weights = np.maximum(weights / weights.sum(axis=1, keepdims=True), _floors(surface))
    weights /= weights.sum(axis=1, keepdims=True)
    return Point(peaks, weights, surface.terms(peaks, weights))


def _floors(surface: JointSurface) -> Floats:
    """A weight of 0 is held as a sliver of one value, where its derivatives keep their digits."""
    return np.maximum(1e-8 / np.maximum(surface.sizes, 1.0), 1e-12)[:, None]


def _gain(before: Point, after: Point) -> float:
    gain = float((after.terms.logliks - before.terms.logliks).sum())
    return gain if math.isfinite(gain) else -math.inf


def _pressure(surface: JointSurface, point: Point) -> tuple[Floats, Floats]:
    """The weights' slopes, and the curvature that makes a falling weight's step end at 0.

    That is the scaling of Coleman and Li. It vanishes at a maximum with no weight at 0.
    """
    slopes = point.terms.slopes
    is_down = (point.weights < 2 * _floors(surface)) & (slopes < 0)
    return np.where(is_down, 0.0, slopes), np.maximum(-slopes, 0.0) + is_down * point.weights


def _stepped(point: Point, step: Floats) -> Floats:
    counts, factors = point.terms.counts, np.maximum(1 + step, _MOST_SHRINKING)
    # Newton only doubles a weight that is far too small. EM's step lands near the mark.
    by_em = counts / np.maximum(counts - point.terms.slopes, 1e-12 * counts + 1e-300)
    return point.weights * np.where((by_em > 2) & (step > 0), np.maximum(factors, by_em), factors)


def _settled(surface: JointSurface, point: Point) -> Point:
    """One step of the weights alone, which each group shortens for itself."""
    slopes, stiffness = _pressure(surface, point)
    step = _inverses(point.terms, stiffness + 1e-6 * point.terms.counts) @ slopes[..., None]
    weights = _stepped(point, step[..., 0])
    weights /= weights.sum(axis=1, keepdims=True)
    for kept in (0.25, 0.1, 0.0, 0.0):
        trial = _at(surface, point.peaks, weights)
        gains = np.nan_to_num(trial.terms.logliks - point.terms.logliks, nan=-1e300, neginf=-1e300)
        is_worse = gains < 0
        if gains.sum() >= -5 * gains[is_worse].sum():
            return trial
        if np.abs(gains).sum() < 1e-9:
            break
        weights[is_worse] += (1 - kept) * (point.weights - weights)[is_worse]
    return point


def _inverses(terms: Terms, added: Floats) -> Floats:
    """Invert each group's block, as if every curvature in it were positive."""
    blocks = terms.own + added[..., None] * np.eye(added.shape[1])
    for some in np.array_split(blocks, blocks.size // _CELLS_AT_ONCE + 1):
        values, vectors = _scaled_eigh(some)
        some[:] = (vectors / np.maximum(np.abs(values), _FLAT)[:, None]) @ vectors.swapaxes(1, 2)
    return blocks


def _scaled_eigh(matrices: Floats) -> tuple[Floats, Floats]:
    """Values and vectors with inverse = Σ vector ⊗ vector / value, whatever the rows' scales."""
    scales = (np.abs(matrices.diagonal(axis1=-2, axis2=-1)) + 1e-100) ** -0.5
    values, vectors = np.linalg.eigh(matrices * scales[..., None] * scales[..., None, :])
    return values, vectors * scales[..., None]
