"""The structures that the covariances of several columns can have, by their `shape` option."""

from pcfmix.model.covariances.structure import DIAG, FULL, SPHERICAL, Covariance

COVARIANCES = {
    "full": Covariance(FULL),
    "diag": Covariance(DIAG),
    "spherical": Covariance(SPHERICAL),
}
