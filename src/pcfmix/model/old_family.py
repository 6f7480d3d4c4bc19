"""The model for several columns: the restrictions of `Model`, and a shape for the covariances."""

from typing import Any, NamedTuple

from pcfmix._util.errors import InputError
from pcfmix.model.model import FREE, KNOWN, SHARED, Model

FULL, DIAG, SPHERICAL = 0, 1, 2
SHAPES = ("full", "diag", "spherical")
MOST_COLUMNS = 1000
MOST_COVARIANCE_CELLS = 10**7  # k·d², which a result holds whatever its shape


class Family(NamedTuple):
    d: int
    shape: int  # FULL, DIAG or SPHERICAL
    sigma_kind: int  # FREE, SHARED or KNOWN
    equal_weights: bool

    @property
    def covariance_size(self) -> int:
        """The unknowns in one covariance."""
        return (self.d * (self.d + 1) // 2, self.d, 1)[self.shape]

    def covariance_count(self, k: int) -> int:
        return {FREE: k, SHARED: 1, KNOWN: 0}[self.sigma_kind]

    def parameter_count(self, k: int) -> int:
        weights = 0 if self.equal_weights else k - 1
        return weights + k * self.d + self.covariance_count(k) * self.covariance_size

    @property
    def fewest_rows(self) -> int:
        """The rows that one component needs, if its covariance is not to be singular."""
        if self.sigma_kind != FREE:
            return 1
        return self.d + 1 if self.shape == FULL else 2


def as_shape(shape: Any) -> int:
    """Check the `shape` option, which is "full" if left out."""
    if shape is not None and not (isinstance(shape, str) and shape in SHAPES):
        raise InputError(f"shape must be 'full', 'diag' or 'spherical', not {shape!r}")
    return SHAPES.index(shape or "full")


def check_size(d: int, k: int = 1) -> None:
    if d > MOST_COLUMNS:
        raise InputError(f"the data can have at most {MOST_COLUMNS:,} columns, not {d:,}")
    if k * d * d > MOST_COVARIANCE_CELLS:
        raise InputError(
            f"{d:,} columns allow at most {MOST_COVARIANCE_CELLS // d**2:,} components, not {k:,}, "
            f"since k·d² is limited to {MOST_COVARIANCE_CELLS:,}; use fewer columns"
        )


def as_family(d: int, model: Model, shape: Any) -> Family:
    """A known sigma holds in every direction, so it makes any shape spherical."""
    check_size(d)
    asked = as_shape(shape)
    return Family(
        d, SPHERICAL if model.sigma_kind == KNOWN else asked, model.sigma_kind, model.equal_weights
    )
