"""Checks of the arguments that the formulas share, and the way back from logarithms."""

import math
from typing import Any

import numpy as np

from pcfmix._util.arrays import Floats
from pcfmix._util.errors import InputError
from pcfmix.data.gate import LARGEST_VALUE, as_numbers, is_number_between
from pcfmix.model.mixture import Mixture

# Limits on memory and time, chosen by hand.
MOST_MEANS = 2000  # the formulas hold every pair
_MOST_DIFFERENCES, _MOST_COLUMNS = 400_000_000, 100_000


def as_positive(value: Any, name: str) -> float:
    if not is_number_between(value, 0.0, math.inf):
        raise InputError(f"{name} must be a positive number, not {value!r}")
    return float(value)


def as_delta(delta: Any) -> float:
    if not is_number_between(delta, 0.0, 1.0):
        raise InputError(
            f"delta is a chance of failure between 0 and 1, such as 0.05, not {delta!r}"
        )
    return float(delta)


def as_mixture(mixture: Any, most: int, *, any_columns: bool = False) -> Mixture:
    """A Mixture, or the one that a Fit holds."""
    mixture = getattr(mixture, "mixture", mixture)
    if not isinstance(mixture, Mixture):
        raise InputError(f"mixture must be a Mixture or a Fit, not a {type(mixture).__name__}")
    if mixture.means.ndim > 1 and not any_columns:
        raise InputError("this formula is for one column; pass mixture.marginal(column)")
    if not (mixture.standard.is_plain or any_columns):
        raise InputError(
            f"this formula is for Gaussians, and the mixture is {mixture.standard.title}"
        )
    as_places(mixture.means, 1.0, most)
    return mixture


def as_places(means: Any, sigma: Any = 1.0, most: int = MOST_MEANS) -> Floats:
    """Means of shape (k,) or (k, d) as a (k, d) array, in units of sigma."""
    array = as_numbers(means, "means")
    if array.ndim > 2 or array.size == 0:
        raise InputError(f"means must have shape (k,) or (k, d) with k > 0, not {array.shape}")
    k, d = (*array.shape, 1, 1)[:2]
    if k > most:
        raise InputError(f"this formula takes up to {most} means, not {k}")
    if d > (widest := min(_MOST_DIFFERENCES // k**2, _MOST_COLUMNS)):
        raise InputError(f"this formula takes {k} means in up to {widest:,} columns, not {d:,}")
    with np.errstate(over="ignore"):
        places = array.astype(np.float64).reshape(k, d) / as_positive(sigma, "sigma")
    if not (np.abs(places) <= LARGEST_VALUE).all():
        raise InputError(f"means must be finite, and within ±{LARGEST_VALUE:g} sigmas")
    return places


def as_line(means: Any, sigma: Any = 1.0, most: int = MOST_MEANS) -> Floats:
    """Means in one dimension, in units of sigma."""
    if (array := as_numbers(means, "means")).ndim > 1:
        raise InputError(f"means must be one-dimensional, but its shape is {array.shape}")
    return as_places(array, sigma, most)[:, 0]


def from_log(logs: Any, log: bool) -> Any:
    """Exponentiate unless the caller wants the logarithm. Past float64's range it gives inf."""
    with np.errstate(over="ignore"):
        result = np.asarray(logs if log else np.exp(logs))
    return result if result.ndim else float(result)
