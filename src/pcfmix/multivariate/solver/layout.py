"""How kernels hold a mixture, its statistics, and the facts about the data.

`theta` has a page for each component. Row HEAD holds its weight, row MEAN its mean, and the rows
from MATRIX on a lower-triangular W with WᵀW = Σ⁻¹. For the diagonal and spherical shapes that is
one row, W's diagonal. Whatever the weights leave of 1 belongs to the flat background.

`stats` has the same pages: the count, and the first and second moments about that mean. They add
across blocks of rows. Rows are padded with zeros to whole vectors.
"""

from typing import NamedTuple

import numpy as np

from pcfmix._util.arrays import Floats, Ints
from pcfmix.model.covariances.structure import DIAG, FULL
from pcfmix.model.model import Model

HEAD, MEAN, MATRIX = 0, 1, 2
# Places in row HEAD. Those from LOGLIK on are totals, on the first page of `stats`. A mean rests on
# SURPLUS more rows than the count, and a covariance on PRIOR_ROWS more. DF_SLOPE is the slope of
# the log-likelihood in df, doubled. In `theta`, DF and PRIOR_ROWS are 0 until they are fitted.
WEIGHT, SURPLUS, PRIOR_ROWS, LOGLIK, BACKGROUND_COUNT, DF_SLOPE, PENALTY = range(7)
DF = 1
# The rows of `Setting.columns`. Kernels work on (x - CENTRE) * PER_UNIT, and skip a row with a
# cell outside LOW to HIGH. The rest are in those working units: the log of the background's
# width, the recording step, the least variance given the earlier columns, and an added variance.
CENTRE, PER_UNIT, LOW, HIGH, LOG_WIDTH, STEP, FLOOR, RIDGE = range(8)
# A cell at or beyond CENSOR or CAP, in the data's units, is censored there. In a column with a
# COARSE step, in working units, every cell is an interval. If GROWTH is not 0, the step is instead
# one of exp(GROWTH · x).
CENSOR, CAP, COARSE, GROWTH = range(8, 12)
# The entries of `Setting.form`.
D, SHAPE, SIGMA_KIND, EQUAL_WEIGHTS, HAS_BACKGROUND, HAS_RIDGE, FEWEST_ROWS, HAS_TAILS = range(8)
PAD = 8  # doubles in the widest vector that a row is read by


class Setting(NamedTuple):
    """A model, with the facts about the columns."""

    model: Model
    columns: Floats
    sigma: float = 0.0  # the known one, in working units
    has_flat: bool = False  # whether there is a flat background
    refits_prior: bool = True  # for the shrunk shape; otherwise the start's is kept

    @property
    def has_ridge(self) -> bool:
        return bool(self.columns[RIDGE, 0] > 0)

    @property
    def has_intervals(self) -> bool:
        return bool(self.columns[COARSE].any() or np.isfinite(self.columns[CENSOR : CAP + 1]).any())

    @property
    def has_tails(self) -> bool:
        return self.model.family == "t"

    @property
    def form(self) -> Ints:
        model = self.model
        facts = model.d, model.storage, model.sigma_kind, model.equal_weights, self.has_flat
        return np.array([*facts, self.has_ridge, model.fewest_rows, self.has_tails], dtype=np.int64)

    def unknowns(self, k: int) -> int:
        """The length of a step: the background, weights and means, covariances, and any df."""
        model = self.model
        spreads = model.covariance_count(k) * model.covariance_size
        return 1 + k * (1 + model.d) + spreads + self.has_tails

    @property
    def units(self) -> Floats:
        return 1 / self.columns[PER_UNIT, : self.model.d]

    def inward(self, values: Floats) -> Floats:
        d = self.model.d
        return (values - self.columns[CENTRE, :d]) * self.columns[PER_UNIT, :d]

    def outward(self, values: Floats) -> Floats:
        return values * self.units + self.columns[CENTRE, : self.model.d]


def padded(d: int) -> int:
    return -(-d // PAD) * PAD


def new_columns(centres: Floats, units: Floats) -> Floats:
    """Facts for columns with no fence, step or ridge."""
    columns = np.zeros((GROWTH + 1, padded(centres.size)))
    columns[CENTRE, : centres.size], columns[PER_UNIT, : centres.size] = centres, 1 / units
    columns[[LOW, CENSOR]], columns[[HIGH, CAP]] = -np.inf, np.inf
    return columns


def pack(model: Model, weights: Floats, means: Floats, covariances: Floats) -> Floats:
    """`theta` from covariances (k, d, d), or one for all, which are reduced to the shape."""
    d, width = model.d, padded(model.d)
    theta = np.zeros((len(means), MATRIX + (width if model.storage == FULL else 1), width))
    theta[:, HEAD, WEIGHT], theta[:, MEAN, :d] = weights, means
    if model.storage == FULL:
        roots = np.linalg.inv(np.linalg.cholesky(covariances))
        theta[:, MATRIX : MATRIX + d, :d] = roots * np.tri(d)
    else:
        variances = covariances.diagonal(axis1=-2, axis2=-1)
        kept = variances if model.storage == DIAG else variances.mean(axis=-1, keepdims=True)
        theta[:, MATRIX, :d] = kept**-0.5
    return theta


def like(theta: Floats, new: Floats) -> Floats:
    """`new`, given what the components of `theta` share beside any covariance."""
    new[:, HEAD, DF : PRIOR_ROWS + 1] = theta[0, HEAD, DF : PRIOR_ROWS + 1]
    return new


def whiteners(model: Model, theta: Floats) -> Floats:
    """Each W as a matrix: (k, d, d)."""
    d = model.d
    if model.storage == FULL:
        return theta[:, MATRIX : MATRIX + d, :d]
    return theta[:, MATRIX, :d, None] * np.eye(d)


def root_diagonals(model: Model, theta: Floats) -> Floats:
    """W's diagonal, (k, d): one over each column's sigma, given the earlier columns."""
    d = model.d
    if model.storage == FULL:
        return theta[:, MATRIX : MATRIX + d, :d].diagonal(axis1=1, axis2=2)
    return theta[:, MATRIX, :d]


def unpack(model: Model, theta: Floats) -> tuple[Floats, Floats, Floats]:
    """Weights (k,), means (k, d) and covariances (k, d, d)."""
    d = model.d
    if model.storage == FULL:
        roots = np.linalg.inv(whiteners(model, theta))
        covariances = roots @ roots.swapaxes(1, 2)
    else:
        covariances = theta[:, MATRIX, :d, None] ** -2 * np.eye(d)
    return theta[:, HEAD, WEIGHT], theta[:, MEAN, :d], covariances
