"""Between stacks of matrices and scikit-learn's layout for each `covariance_type`."""

from functools import lru_cache
from typing import Any

import numpy as np

from pcfmix._util.arrays import Floats
from pcfmix.model.gaussians import whiteners_of

# The `shape` and `sigma` that each type stands for.
OPTIONS = {
    "full": ("full", "free"),
    "tied": ("full", "shared"),
    "diag": ("diag", "free"),
    "spherical": ("spherical", "free"),
}


def as_matrices(values: Any, kind: str, k: int, d: int) -> Floats:
    """Shape (k, d, d)."""
    array = np.asarray(values, dtype=np.float64)
    if kind in ("full", "tied"):
        return np.broadcast_to(array, (k, d, d))
    return array.reshape(k, -1, 1) * np.eye(d)


def as_roots(precisions_cholesky: Any, kind: str, k: int, d: int) -> Floats:
    """As `Gaussians` takes them."""
    array, is_full = np.asarray(precisions_cholesky), kind in ("full", "tied")
    roots = np.empty((k, d if is_full else 1, d))
    roots[:] = array.swapaxes(-1, -2) if is_full else array.reshape(k, 1, -1)
    if is_full and (roots * _above_diagonal(d)).any():  # any root serves scikit-learn
        roots = np.linalg.qr(roots[:, ::-1, ::-1]).R[:, ::-1, ::-1]
        roots = roots * np.sign(roots.diagonal(axis1=1, axis2=2))[:, :, None]
    return roots


@lru_cache(maxsize=4)
def _above_diagonal(d: int) -> Any:
    return ~np.tri(d, dtype=bool)


def from_matrices(covariances: Floats, kind: str) -> tuple[Floats, Floats, Floats]:
    """`covariances_`, `precisions_` and `precisions_cholesky_`."""
    variances = covariances.diagonal(axis1=1, axis2=2)
    if kind in ("diag", "spherical"):
        kept = (variances if kind == "diag" else variances[:, 0]).copy()
        return kept, 1 / kept, kept**-0.5
    roots = whiteners_of(covariances).swapaxes(1, 2).copy()
    which = 0 if kind == "tied" else slice(None)
    return covariances[which].copy(), (roots @ roots.swapaxes(1, 2))[which], roots[which]
