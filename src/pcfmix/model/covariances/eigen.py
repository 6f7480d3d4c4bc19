"""mclust's structures that tie covariances: Σⱼ = λⱼ Dⱼ Aⱼ Dⱼᵀ, for a volume λ, a diagonal shape A
of determinant 1, and axes D. Each is Equal or Variable among components, and the axes may be I.
"""

import numpy as np

from pcfmix._util.arrays import Floats
from pcfmix.model.covariances.structure import AXES, DIAG, EQUAL, FULL, IDENTITY, Covariance
lazy from pcfmix.model.covariances.jacobi import constrain, new_room


class Constrained(Covariance):
    """One covariance for each component, tied to the others as its `name` says."""

    def __init__(self, name: str) -> None:
        super().__init__(DIAG if name.endswith("I") else FULL, "free")
        self.name, self.letters = name, np.array(["IEV".index(letter) for letter in name])

    @property
    def is_unit_free(self) -> bool:
        return self.name in ("VEI", "EVI", "VEE", "EVV")

    def fewest_rows(self, d: int) -> int:
        return d + 1 if self.name in ("EVE", "VVE", "EVV") else 2

    def parameter_count(self, d: int, count: int) -> int:
        copies = np.array([0, 1, count])[self.letters]
        return int(copies @ [1, d - 1, d * (d - 1) // 2])

    def first_axes(self, covariances: Floats) -> Floats:
        """As rows: (k, d, d)."""
        k, d, _ = covariances.shape
        if self.letters[AXES] == IDENTITY:
            return np.broadcast_to(np.eye(d), (k, d, d))
        if self.letters[AXES] == EQUAL:  # uneven shares, so that no two variances tie
            shares = np.sqrt(2 + np.arange(k)) / np.trace(covariances, axis1=1, axis2=2)
            covariances = (covariances * shares[:, None, None]).sum(axis=0, keepdims=True)
        return np.broadcast_to(np.linalg.eigh(covariances)[1].swapaxes(1, 2), (k, d, d))

    def m_step(self, covariances: Floats, counts: Floats) -> Floats:
        """The likeliest that have the structure, given each component's own: (k, d, d)."""
        found, *room = new_room(self.first_axes(covariances))
        found[..., : found.shape[1]] = covariances
        constrain(np.array(counts), self.letters, 200, found, *room)
        return found[..., : found.shape[1]]

    def tangents(self, covariances: Floats) -> Floats:
        """Independent changes that keep the structure, to first order: (parameters, k, d, d)."""
        (k, d, _), axes = covariances.shape, self.first_axes(covariances)
        variances = np.einsum("jpa,jab,jpb->jp", axes, covariances, axes)
        # For each letter, which components one of its parameters moves.
        by_volume, by_shape, by_axes = (
            (np.zeros((0, k)), np.ones((1, k)), np.eye(k))[at] for at in self.letters
        )
        stretches = np.einsum("jpa,jpb,jp->pjab", axes, axes, variances)
        first, second = np.triu_indices(d if len(by_axes) else 0, 1)
        gaps = (variances[:, first] - variances[:, second]) / (
            variances[:, first] + variances[:, second]
        ).max(axis=0)
        turns = np.einsum("jpa,jpb,jp->pjab", axes[:, first], axes[:, second], gaps + 1e-12)
        kinds = (
            (by_volume, covariances[None]),
            (by_shape, stretches[1:] - stretches[:1]),
            (by_axes, turns + turns.swapaxes(2, 3)),
        )
        return np.concatenate(
            [(which[:, None, :, None, None] * ways).reshape(-1, k, d, d) for which, ways in kinds]
        )
