"""What a covariance structure supplies, and checks of covariances as users give them."""

from typing import Any

import numpy as np

from pcfmix._util.arrays import Floats
from pcfmix._util.errors import InputError
from pcfmix.data.gate import as_numbers, as_vector

FULL, DIAG, SPHERICAL = 0, 1, 2  # how kernels store a covariance, and the M-steps that they have
VOLUME, SHAPE, AXES = range(3)  # the letters of a name in mclust
IDENTITY, EQUAL, VARIABLE = range(3)  # what each can be


class Covariance:
    """A structure that the kernels fit as they store it."""

    def __init__(self, storage: int = FULL, sigma: str | None = None) -> None:
        """`sigma` is that option, if the structure's name settles it."""
        self.storage, self.sigma = storage, sigma

    def fewest_rows(self, d: int) -> int:
        """That a component needs, if a covariance of its own is not to be singular."""
        return d + 1 if self.storage == FULL else 2

    @property
    def is_unit_free(self) -> bool:
        """Whether it is the same structure after each column is scaled in its own way."""
        return self.storage != SPHERICAL

    def size(self, d: int) -> int:
        """The numbers that are stored for one covariance."""
        return (d * (d + 1) // 2, d, 1)[self.storage]

    def parameter_count(self, d: int, count: int) -> int:
        """For `count` covariances."""
        return count * self.size(d)


class Shrunk(Covariance):
    """Full covariances, each drawn towards a common one by a prior, which also sets their price."""

    def fewest_rows(self, d: int) -> int:
        return 1

    def parameter_count(self, d: int, count: int) -> int:
        return 0


def as_covariances(covariances: Any, k: int, d: int) -> Floats:
    given = as_numbers(covariances, "covariances").astype(np.float64)
    if given.shape not in ((k, d, d), (d, d)):
        raise InputError(f"covariances must have shape {(k, d, d)} or {(d, d)}, not {given.shape}")
    matrices = np.broadcast_to(given, (k, d, d))
    with np.errstate(all="ignore"):
        sigmas = np.sqrt(matrices.diagonal(axis1=1, axis2=2))
        correlations = matrices / sigmas[:, None] / sigmas[:, :, None]
        is_symmetric = (np.abs(correlations - correlations.swapaxes(1, 2)) < 1e-6).all()
    try:
        if is_symmetric and np.linalg.cholesky(correlations).size:
            return (matrices + matrices.swapaxes(1, 2)) / 2
    except np.linalg.LinAlgError:
        pass
    raise InputError("covariances must be finite, symmetric and positive definite")


def diagonal_covariances(sigmas: Any, k: int, d: int) -> Floats:
    given = as_numbers(sigmas, "sigmas").astype(np.float64)
    if given.ndim < 2:
        given = one_for_each(given, "sigmas", k)[:, None]
    elif given.shape not in ((k, d), (1, d)):
        raise InputError(f"sigmas must be one number, or of shape ({k},) or ({k}, {d})")
    if not ((given > 1e-150) & (given < 1e150)).all():
        raise InputError("sigmas must be positive, between 1e-150 and 1e150")
    return np.broadcast_to(given, (k, d))[:, None] ** 2 * np.eye(d)


def one_for_each(values: Any, name: str, k: int) -> Floats:
    vector = as_vector(values, name)
    if vector.size not in (1, k):
        raise InputError(f"{name} has {vector.size} entries for {k} means")
    return vector if vector.size == k else np.full(k, vector[0])
