"""Which columns show clusters. Standardised, a gap in a few columns is lost among the rest."""

import math
from functools import cache
from statistics import NormalDist

import numpy as np

from pcfmix._util.arrays import Floats
from pcfmix.multivariate.solver.layout import STEP, Setting

FEWEST_COLUMNS = 6  # with fewer, ordinary starts and splits find any gap
_STRETCHES = 24
_PLAIN = 0.15  # nats: two equal peaks about four sigmas apart


def clustering(setting: Setting, points: Floats) -> Floats:
    """For each column, from 0 if it looks Gaussian to 1 if it plainly does not.

    The measure is how far its entropy, from the spacing of quantiles, falls short of a Gaussian's.
    """
    n, d = points.shape
    if n < 2 * _STRETCHES:
        return np.zeros(d)
    ranks = ((np.arange(_STRETCHES + 1) + 0.25) / (_STRETCHES + 0.5) * n).astype(np.int64)
    quantiles = np.sort(points.T, axis=1)[:, ranks]
    spreads = quantiles.std(axis=1, keepdims=True) + 1e-300
    spacings = np.diff(quantiles, axis=1) / spreads
    # Ties are no sign of clusters, and are spread over their recording step.
    least = np.where(spacings == 0, 0.15 + 0.2 * setting.columns[STEP, :d, None] / spreads, 0.0)
    shortfalls = _gaussian_entropy() - np.log(spacings + least).mean(axis=1)
    chance = (_STRETCHES + 3 * math.sqrt(2 * _STRETCHES)) / (2 * n) + 0.01
    return ((shortfalls - chance) / _PLAIN).clip(0.0, 1.0)


def coarse_columns(setting: Setting) -> np.ndarray:
    """Those with so few values, such as flags, that a component can collapse on one."""
    return setting.columns[STEP, : setting.model.d] > 1.0


def best_cut(values: Floats, shares: Floats) -> np.ndarray:
    """Which values lie above the cut that leaves the least variance on its two sides."""
    order = np.argsort(values)
    below = shares[order].cumsum()[:-1]
    pulls = (shares * (values - shares @ values))[order].cumsum()[:-1]
    return values > values[order[(pulls**2 / (below * (1 - below) + 1e-12)).argmax()]]


@cache
def _gaussian_entropy() -> float:
    shares = (np.arange(_STRETCHES + 1) + 0.25) / (_STRETCHES + 0.5)
    quantiles = np.array([NormalDist().inv_cdf(share) for share in shares])
    return float(np.log(np.diff(quantiles) / quantiles.std()).mean())
