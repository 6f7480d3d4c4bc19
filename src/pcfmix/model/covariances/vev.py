"""mclust's VEV: ellipsoids of one shape, each with its own volume and orientation."""

import numpy as np

from pcfmix._util.arrays import Floats
from pcfmix.model.covariances.structure import Constrained

_TOLERANCE, _MOST_ROUNDS = 1e-13, 500  # each round costs only k·d


class VEV(Constrained):
    """Σⱼ = λⱼ Dⱼ A Dⱼᵀ, for a number λⱼ, a rotation Dⱼ, and a diagonal A of determinant 1."""

    def parameter_count(self, d: int, count: int) -> int:
        return count + (d - 1) + count * d * (d - 1) // 2

    def m_step(self, covariances: Floats, counts: Floats) -> Floats:
        """Each keeps its own axes. The volumes and the shape are then found in turn."""
        variances, axes = np.linalg.eigh(covariances)
        variances = np.maximum(variances, 1e-16 * variances[:, -1:])
        volumes = variances.mean(axis=1)
        for _ in range(_MOST_ROUNDS):
            shape = (counts / volumes) @ variances
            shape /= np.exp(np.log(shape).mean())
            before, volumes = volumes, (variances / shape).mean(axis=1)
            if np.abs(volumes / before - 1).max() < _TOLERANCE:
                break
        return (axes * np.outer(volumes, shape)[:, None]) @ axes.swapaxes(1, 2)

    def tangents(self, covariances: Floats) -> Floats:
        (k, d, _), (variances, axes) = covariances.shape, np.linalg.eigh(covariances)
        each = np.eye(k)[:, :, None, None]  # picks one component
        first, second = np.triu_indices(d, 1)
        turns = np.einsum("jap,jbp->pjab", axes[..., first], axes[..., second])
        by_rotation = (each[:, None] * (turns + turns.swapaxes(2, 3))).reshape(-1, k, d, d)
        by_shape = np.einsum("jap,jbp,jp->pjab", axes, axes, variances)[1:]
        return np.concatenate([each * covariances, by_shape, by_rotation])
