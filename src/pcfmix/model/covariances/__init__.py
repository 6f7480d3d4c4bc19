"""The structures that the covariances of several columns can have, by their `shape` option."""

from pcfmix.model.covariances.eigen import Constrained
from pcfmix.model.covariances.structure import DIAG, FULL, SPHERICAL, Covariance, Shrunk

MCLUST = {
    "EII": Covariance(SPHERICAL, "shared"),
    "VII": Covariance(SPHERICAL, "free"),
    "EEI": Covariance(DIAG, "shared"),
    "VEI": Constrained("VEI"),
    "EVI": Constrained("EVI"),
    "VVI": Covariance(DIAG, "free"),
    "EEE": Covariance(FULL, "shared"),
    **{name: Constrained(name) for name in ("VEE", "EVE", "VVE", "EEV", "VEV", "EVV")},
    "VVV": Covariance(FULL, "free"),
}
COVARIANCES = {
    "shrunk": Shrunk(FULL, "free"),
    "full": Covariance(FULL),
    "diag": Covariance(DIAG),
    "spherical": Covariance(SPHERICAL),
    **MCLUST,
}
