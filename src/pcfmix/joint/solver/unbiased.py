"""Estimates of the shared unknowns that many small groups do not bias.

At the maximum, each group's weights have followed its noise, and stopped at 0 or 1. That bends
the shared score a little in every group, and more groups only add to it. But a mixture is linear
in its weights. So the shared score, less its projection on the weights' scores, has mean zero
whatever the true weights are, at any working weights that do not depend on the values scored.
Each group is dealt into folds, and each fold is scored at working weights from the others.
"""

from typing import NamedTuple

import numpy as np

from pcfmix._util.arrays import Floats
from pcfmix.data.gate import pieces
from pcfmix.joint.solver.climb import with_best_weights
from pcfmix.joint.solver.surface import JointSurface, Nodes, Point, Terms

# Chosen by hand. benchmarks/joint.py measures the coverage that they give.
_FOLDS, _SEED = 4, 1894
_MOST_STEPS, _SOLVED = 25, 0.05  # the latter in standard errors
_LONGEST_STEP = 0.25  # in sigmas, about
_CELLS_AT_ONCE = 1 << 19


class Unbiased(NamedTuple):
    point: Point  # with the weights that are best for its peaks
    axes: Floats  # (p, p), of the shared unknowns' error ellipsoid


class _Equations(NamedTuple):
    """Rows are the folds of every group."""

    scores: Floats  # (folds, p)
    tallies: Floats  # (folds, m): unbiased estimates of size times weight, which may be negative
    variances: Floats  # (folds, m): of one value's estimate of each weight
    jacobian: Floats  # (p, p): minus the expected slope of the scores' sum
    metric: Floats


def unbiased(surface: JointSurface, maximum: Point) -> Unbiased | None:
    """Solve the equations by Newton's steps from the maximum. None if no root is found."""
    folds, peaks = surface.dealt(_FOLDS, np.random.default_rng(_SEED)), maximum.peaks
    try:
        with np.errstate(all="ignore"):
            pooled, drawn = _pooled(surface, maximum)
            working = _working_weights(folds, peaks, pooled, drawn)
            for _ in range(_MOST_STEPS):
                nodes = _reweighted(surface.nodes(peaks, pooled), drawn)
                equations = _with_active_set(
                    _equations(folds, peaks, working, nodes), maximum.terms
                )
                step = np.linalg.solve(equations.jacobian, equations.scores.sum(axis=0))
                if abs(step @ equations.jacobian @ step) < _SOLVED**2:
                    axes = _error_axes(equations)
                    return Unbiased(with_best_weights(surface, maximum, peaks), axes)
                length = np.sqrt((step**2 * equations.metric.diagonal()).sum() / folds.sizes.sum())
                if (moved := surface.moved(peaks, step / max(length / _LONGEST_STEP, 1))) is None:
                    break
                peaks = moved
    except np.linalg.LinAlgError:  # components have merged, or the root is no maximum
        pass
    return None


def _pooled(surface: JointSurface, maximum: Point) -> tuple[Floats, Nodes]:
    """The weights of the mixture that the nodes were drawn from, and the nodes under it.

    A group counts for more if a window has hidden more of it.
    """
    seen = np.ones(maximum.weights.shape[1])
    for _ in range(3):
        pooled = (surface.sizes / (maximum.weights @ seen)) @ maximum.weights
        pooled /= pooled.sum()
        nodes = surface.nodes(maximum.peaks, pooled)
        seen = nodes.chances.sum(axis=0)
    return pooled, nodes


def _reweighted(nodes: Nodes, drawn: Nodes) -> Nodes:
    """Importance weights make the chances those of the present peaks."""
    ratios = np.exp(nodes.logs - drawn.logs)[:, None]
    return nodes._replace(chances=nodes.chances * ratios, changes=nodes.changes * ratios[..., None])


def _working_weights(folds: JointSurface, peaks: Floats, pooled: Floats, nodes: Nodes) -> Floats:
    """For each fold, from the rest of its group alone. None is near 0, where scores are wild."""
    first = _equations(folds, peaks, np.tile(pooled, (folds.sizes.size, 1)), nodes)
    tallies, sizes = first.tallies.reshape(-1, _FOLDS, pooled.size), folds.sizes.reshape(-1, _FOLDS)
    others = (tallies.sum(axis=1, keepdims=True) - tallies).reshape(-1, pooled.size) + pooled
    counts = (sizes.sum(axis=1, keepdims=True) - sizes).reshape(-1, 1) + 1
    by_overlap = np.maximum(first.variances - pooled, 0.0)
    least = 0.5 * np.sqrt(by_overlap / counts) + pooled / counts
    weights = np.fmax(others / others.sum(axis=1, keepdims=True), least)
    return weights / weights.sum(axis=1, keepdims=True)


def _equations(folds: JointSurface, peaks: Floats, working: Floats, nodes: Nodes) -> _Equations:
    terms = folds.terms(peaks, working)
    chances, changes = nodes.chances, nodes.changes
    (q, m), p = chances.shape, changes.shape[2]
    # A window hides part of each component, so weights are scaled for each density to sum to one.
    working = working / (working @ chances.sum(axis=0))[:, None]
    slopes = (terms.slopes / working)[..., None]
    parts, jacobian, pairs = [], np.zeros((p, p)), np.zeros((q, m * m))
    for some in pieces(range(len(working)), max(_CELLS_AT_ONCE // (m * max(q, m * p)), 4)):
        weights = working[some]
        inverse = 1 / np.maximum(weights @ chances.T, 1e-300)
        rows = [inverse * chance for chance in chances.T]
        spread = np.linalg.inv(np.stack([row @ chances for row in rows], axis=1))
        overlaps = np.stack([row @ changes.reshape(q, -1) for row in rows], axis=1)
        overlaps = overlaps.reshape(-1, m, m, p)
        projection = spread @ np.einsum("gljp,gj->glp", overlaps, weights)
        tallies = folds.sizes[some, None] * weights + (spread @ slopes[some])[..., 0]
        scores = terms.pulls[some] - (projection * slopes[some]).sum(axis=1)
        parts.append((scores, tallies, spread.diagonal(axis1=1, axis2=2)))
        pairs += inverse.T @ (weights[:, :, None] * tallies[:, None]).reshape(-1, m * m)
        lost = np.einsum("gljp,gj->glp", overlaps, tallies)
        jacobian -= np.tensordot(projection, lost, ((0, 1), (0, 1)))
    jacobian += np.tensordot(changes, pairs.reshape(q, m, m) @ changes, ((0, 1), (0, 1)))
    scores, tallies, variances = map(np.concatenate, zip(*parts, strict=True))
    return _Equations(scores, tallies, variances, jacobian, terms.metric)


def _with_active_set(equations: _Equations, terms: Terms) -> _Equations:
    """A sigma that the data press on its floor stays there, as firmly as they press."""
    is_free = ~terms.is_active
    firmness = np.diag(terms.is_active * (terms.metric.diagonal() + terms.gradient**2))
    jacobian = equations.jacobian * np.outer(is_free, is_free) + firmness
    return equations._replace(scores=equations.scores * is_free, jacobian=jacobian)


def _error_axes(equations: _Equations) -> Floats:
    """From the scores' scatter between groups. That misses a component that few groups have, so
    it is taken as no less than the information allows.
    """
    jacobian = equations.jacobian
    root = np.linalg.cholesky((jacobian + jacobian.T) / 2)
    by_group = equations.scores.reshape(-1, _FOLDS, len(root)).sum(axis=1)
    influences = root.T @ np.linalg.solve(jacobian, by_group.T)
    values, vectors = np.linalg.eigh(influences @ influences.T)
    return np.linalg.solve(root.T, vectors * np.sqrt(np.maximum(values, 1.0)))
