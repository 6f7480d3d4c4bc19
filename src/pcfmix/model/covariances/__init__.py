"""The structures that the covariances of several columns can have, by their `shape` option."""

from pcfmix.model.covariances.structure import DIAG, FULL, SPHERICAL, Covariance
from pcfmix.model.covariances.vev import VEV

COVARIANCES = {
    "full": Covariance(FULL),
    "diag": Covariance(DIAG),
    "spherical": Covariance(SPHERICAL),
    "VEV": VEV(),
}
