"""Columns that are missing from nearly all of one component's rows, so are open for it."""

import numpy as np

from pcfmix.base.arrays import Floats
from pcfmix.data.family import SPHERICAL
from pcfmix.data.model import FREE
from pcfmix.data.rows import Block
from pcfmix.estimators.multivariate.layout import Setting, pack, unpack
from pcfmix.estimators.multivariate.passes import Sweeper


def unseen_columns(setting: Setting, block: Block, theta: Floats, n: float) -> np.ndarray:
    """Where, (k, d), a component has too few observed cells. `block` stands for `n` rows."""
    family, is_known = setting.family, ~np.isnan(block.values)
    if is_known.all():
        return np.zeros((len(theta), family.d), dtype=bool)
    shares = Sweeper(setting, True).shares(block, theta) * (n / block.counts.sum())
    fewest = 1 if family.shape == SPHERICAL else family.fewest_rows
    seen = shares @ is_known
    # Cells seen only in rows that more likely belong to a neighbour are that neighbour's.
    is_own = shares > 0.9 * shares.sum(axis=0)
    is_few = (shares * is_own) @ is_known < fewest + 2
    return is_few & (seen < 0.1 * (shares * is_own).sum(axis=1, keepdims=True))


def made_neutral(setting: Setting, theta: Floats, is_unseen: np.ndarray) -> Floats:
    """Give them the whole column's centre and spread, lest they collapse on a neighbour's rows."""
    family = setting.family
    weights, means, covariances = unpack(family, theta)
    if family.sigma_kind == FREE and family.shape != SPHERICAL:
        is_open = is_unseen[:, None] | is_unseen[:, :, None]
        covariances = np.where(is_open, np.eye(family.d), covariances)
    return pack(family, weights, np.where(is_unseen, 0.0, means), covariances)
