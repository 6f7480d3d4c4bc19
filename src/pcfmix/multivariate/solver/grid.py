"""What a maximum owes to the recording grid, and to columns of few values."""

import math

import numpy as np

from pcfmix._util.arrays import Floats
from pcfmix.model.covariances.structure import SPHERICAL
from pcfmix.model.model import FREE
from pcfmix.multivariate.solver.layout import (
    FLOOR,
    HEAD,
    LOG_WIDTH,
    MEAN,
    RIDGE,
    STEP,
    WEIGHT,
    Setting,
    root_diagonals,
    unpack,
)

_ONE_VALUE = 0.3  # nats a row: a Gaussian fits a few values up to 0.5 worse than a spike does


def is_at_floor(setting: Setting, theta: Floats) -> np.ndarray:
    """Where, (k, d), only the floor or the ridge keeps a component from collapsing."""
    d = setting.model.d
    least = np.maximum(setting.columns[FLOOR, :d], 4 * setting.columns[RIDGE, :d])
    return (root_diagonals(setting.model, theta) ** 2 * least > 0.999) & (not setting.sigma)


def coarse_columns(setting: Setting) -> np.ndarray:
    """Those with so few values, such as flags, that a component can collapse on one."""
    return setting.columns[STEP, : setting.model.d] > 1.0


def flag_columns(setting: Setting) -> np.ndarray:
    """Those with two values, one of which is the centre."""
    steps, log_widths = setting.columns[[STEP, LOG_WIDTH], : setting.model.d]
    has_two = coarse_columns(setting) & (np.exp(log_widths) < 1.01 * steps)
    return has_two & (setting.model.storage != SPHERICAL)


def rounding_gains(setting: Setting, theta: Floats) -> Floats:
    """For each component, the log-likelihood that a row owes to the recording grid."""
    steps = setting.columns[STEP, : setting.model.d]
    if max(steps.max(), (root_diagonals(setting.model, theta) * steps).max()) < 1.0:
        return np.zeros(len(theta))  # they are below 1e-8
    is_flag = flag_columns(setting)
    on_one_value = is_at_floor(setting, theta) & coarse_columns(setting) & ~is_flag
    gains = grid_inflation(setting, theta, ~is_flag) + _ONE_VALUE * on_one_value.sum(axis=1)
    return gains + _flag_gains(setting, theta, is_flag) if is_flag.any() else gains


def _flag_gains(setting: Setting, theta: Floats, is_flag: np.ndarray) -> Floats:
    """A Gaussian's log-likelihood of the flags, less that of a coin with the same mean.

    Scored as coins, flags that are unrelated to the other columns favour no split over another.
    """
    columns = np.flatnonzero(is_flag)
    steps, weights = setting.columns[STEP, columns], theta[:, HEAD, WEIGHT]
    chances = (np.abs(theta[:, MEAN, columns]) / steps).clip(1e-300, 1 - 1e-16)
    own = chances * (1 - chances)
    fitted = own if setting.model.sigma_kind == FREE else weights @ own / weights.sum()
    ridges, floors = setting.columns[[RIDGE, FLOOR]][:, columns] / steps**2
    variances = np.maximum(fitted + ridges, floors).clip(1e-300)
    if setting.model.is_shrunk:
        variances = unpack(setting.model, theta)[2][:, columns, columns] / steps**2
    gaussian = -0.5 * (np.log(math.tau * variances) + own / variances)
    return (gaussian - chances * np.log(chances) - (1 - chances) * np.log1p(-chances)).sum(axis=1)


def grid_inflation(setting: Setting, theta: Floats, counted: np.ndarray | bool = True) -> Floats:
    """For each component, the most log-likelihood that a row gains by being rounded.

    A narrow density, summed over the recording grid, exceeds 1. The sum is a theta function, and
    the larger of its two series, each cut short, is close to it.
    """
    steps = setting.columns[STEP, : setting.model.d] * counted
    sharpness = (root_diagonals(setting.model, theta) * steps)[:, steps > 0]
    narrow = sharpness / math.sqrt(math.tau) * (1 + 2 * np.exp(-0.5 * sharpness**2))
    wide = 1 + 2 * np.exp(-2 * (math.pi / np.minimum(sharpness, 3.0)) ** 2)
    return np.log(np.maximum(narrow, wide)).sum(axis=1)
