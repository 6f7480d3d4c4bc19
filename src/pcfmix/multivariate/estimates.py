"""Every reported parameter in one array, with a row for each component."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pcfmix._util.arrays import Floats, frozen
from pcfmix.model.model import FREE
from pcfmix.model.old_family import FULL, SPHERICAL, Family
from pcfmix.results.standard_errors import StandardErrors
from pcfmix.univariate.intervals import Intervals

FIELDS = ("weights", "means", "sigmas", "covariances")


def flattened(family: Family, weights: Floats, means: Floats, covariances: Floats) -> Floats:
    """The weight, d means and d sigmas; then for the full shape, the covariances of pairs."""
    sigmas = np.sqrt(covariances.diagonal(axis1=1, axis2=2))
    return np.column_stack([weights, means, sigmas, covariances[:, *_pairs(family)]])


def units_of(family: Family, units: Floats) -> Floats:
    """The unit of each column of `flattened`, given those of the data's columns."""
    return np.concatenate([[1.0], units, units, np.outer(units, units)[_pairs(family)]])


def open_estimates(family: Family, is_unseen: np.ndarray) -> np.ndarray:
    """Which entries of `flattened` rest on a component's unseen columns, (k, d), alone."""
    is_own = is_unseen & (family.sigma_kind == FREE and family.shape != SPHERICAL)
    first, second = _pairs(family)
    weights = np.zeros(len(is_unseen), dtype=bool)
    return np.column_stack([weights, is_unseen, is_own, is_own[:, first] | is_own[:, second]])


def by_field(family: Family, table: Floats, variances: Floats) -> dict[str, Floats]:
    """Cut up an array laid out like `flattened`. `variances` go on the covariances' diagonal."""
    d = family.d
    covariances = np.zeros((len(table), d, d, *table.shape[2:]))
    first, second = _pairs(family)
    covariances[:, first, second] = covariances[:, second, first] = table[:, 1 + 2 * d :]
    covariances[:, np.arange(d), np.arange(d)] = variances
    parts = table[:, 0], table[:, 1 : 1 + d], table[:, sigma_columns(d)], covariances
    return {name: frozen(part) for name, part in zip(FIELDS, parts, strict=True)}


def sigma_columns(d: int) -> slice:
    return slice(1 + d, 1 + 2 * d)


def _pairs(family: Family) -> tuple[Any, Any]:
    first, second = np.triu_indices(family.d if family.shape == FULL else 0, 1)
    return first, second


class MultivariateErrors(StandardErrors):
    """`weights` (k,), `means` and `sigmas` (k, d), `covariances` (k, d, d), found on first use."""

    _assessment: Any

    def __init__(self, assessment: Any) -> None:
        self.__setstate__({"_assessment": assessment, "spacing": None})

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._assessment.stored(),)

    def __getattr__(self, name: str) -> Floats:
        if name not in FIELDS:
            raise AttributeError(name)
        return self._fields[name]

    @cached_property
    def _fields(self) -> dict[str, Floats]:
        family, errors = self._assessment.family, self._assessment.errors
        sigmas = sigma_columns(family.d)
        variances = 2 * errors[:, sigmas] * self._assessment.estimates[:, sigmas]
        return by_field(family, errors, variances)


@dataclass(frozen=True, eq=False, init=False)
class MultivariateIntervals(Intervals):
    """Each array has its parameter's shape, and then an axis for the lower and upper limit."""

    covariances: Floats

    def __init__(self, family: Family, limits: Floats) -> None:
        with np.errstate(over="ignore"):
            self.__setstate__(by_field(family, limits, limits[:, sigma_columns(family.d)] ** 2))
