"""Between stacks of matrices and scikit-learn's layout for each `covariance_type`."""

from typing import Any

import numpy as np

from pcfmix.base.arrays import Floats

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


def from_matrices(covariances: Floats, kind: str) -> tuple[Floats, Floats, Floats]:
    """`covariances_`, `precisions_` and `precisions_cholesky_`."""
    variances = covariances.diagonal(axis1=1, axis2=2)
    if kind in ("diag", "spherical"):
        kept = (variances if kind == "diag" else variances[:, 0]).copy()
        return kept, 1 / kept, kept**-0.5
    sigmas = np.sqrt(variances)[:, :, None]
    lower = np.linalg.inv(np.linalg.cholesky(covariances / sigmas / sigmas.swapaxes(1, 2)))
    roots = np.triu(lower.swapaxes(1, 2)) / sigmas
    which = 0 if kind == "tied" else slice(None)
    return covariances[which].copy(), (roots @ roots.swapaxes(1, 2))[which], roots[which]
