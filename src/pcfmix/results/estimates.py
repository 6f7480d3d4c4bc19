"""Estimates by name, and the intervals that follow from standard errors alone."""

from collections.abc import Mapping, Set
from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from pcfmix._util.arrays import Floats, Immutable
from pcfmix._util.errors import InputError
from pcfmix.data.gate import is_number_between
from pcfmix.model.mixture import Mixture
from pcfmix.model.model import Model

LEVEL = 0.95
NEAR_A_TIE = 2.0  # there it is the squared gap that is normal, so an error is half too small


@dataclass(frozen=True, eq=False)
class Estimate(Immutable):
    """One parameter of a fit.

    Attributes
    ----------
    value : float or ndarray
    stderr : float or ndarray
        0 if the value was given, and inf if the data leave it open.
    interval : ndarray
        The 95% limits, along a last axis of two.
    """

    value: Floats
    stderr: Floats
    interval: Floats

    def __post_init__(self) -> None:
        self.__setstate__(dict(vars(self)))


@dataclass(frozen=True, eq=False, init=False, repr=False)
class ByName(Immutable):
    """An attribute for each parameter, such as its standard errors. `vars` lists them all."""

    weights: Floats
    means: Floats
    sigmas: Floats

    def __init__(self, parts: Mapping[str, object]) -> None:
        self.__setstate__(dict(parts))

    def __getattr__(self, name: str) -> Floats:
        if name == "medians":  # it is listed only where it differs
            return self.means
        raise AttributeError(f"there is no estimate named {name!r}")

    def __repr__(self) -> str:
        return f"ByName({', '.join(f'{name}={part!r}' for name, part in vars(self).items())})"


class Common(NamedTuple):
    """An estimate that belongs to no one component, such as a ladder's spacing."""

    label: str
    value: float | Floats
    stderr: float | Floats

    def limits(self, level: float) -> Floats:
        value, error = np.array(self.value)[..., None], np.array(self.stderr)[..., None]
        with np.errstate(over="ignore"):
            return value + normal_depth(level) * error * (-1, 1)


def as_level(level: float) -> float:
    if not is_number_between(level, 0.0, 1.0):
        raise InputError(f"level must lie between 0 and 1, such as 0.95, not {level!r}")
    return level


def normal_depth(level: float) -> float:
    """The depth, in standard deviations, of a two-sided interval on a parabola."""
    return -NormalDist().inv_cdf((1 - level) / 2)


def table_of(model: Model, mixture: Mixture) -> Floats:
    """Its parameters, as the model lays them out."""
    if model.shape:
        return mixture.elliptical.table(model)
    names = ("weights", "means", "sigmas", *mixture.standard.derived)
    return np.column_stack([getattr(mixture, name) for name in names])


def normal_limits(
    model: Model,
    table: Floats,
    errors: Floats,
    doubted: Set[int],
    level: float,
    is_even: bool,
    stretches: Floats | None = None,
) -> Floats:
    """Limits on the scale of the logit for a weight, and of the log for what must be positive.

    If `is_even`, they are the same on both sides, as far as the parameter's range allows.
    `stretches` multiply the errors on each side.
    """
    values, reach = table[..., None], normal_depth(level) * errors
    factors = np.ones((*table.shape, 2)) if stretches is None else stretches.copy()
    factors[list(doubted)] = np.maximum(factors[list(doubted)], NEAR_A_TIE)
    sides, width = reach[..., None] * factors * (-1, 1), table.shape[1]
    positive = model.positive_columns(width)
    with np.errstate(all="ignore"):
        limits, weights = values + sides, values[:, 0].clip(1e-300, 1 - 1e-16)
        if is_even:
            limits[:, 0], limits[:, positive] = limits[:, 0].clip(0, 1), limits[:, positive].clip(0)
            return limits
        odds = np.exp(-sides[:, 0] / (weights * (1 - weights))) * (1 - weights) / weights
        limits[:, 0] = 1 / (1 + odds)
        limits[:, positive] = values[:, positive] * np.exp(sides[:, positive] / values[:, positive])
        if "skew" in model.derived:
            limits[:, -1] = limits[:, -1].clip(-1, 1)
    return np.where(sides == 0, values, np.where(np.isnan(limits), (0.0, np.inf), limits))


def stretches_to(model: Model, table: Floats, errors: Floats, limits: Floats) -> Floats:
    """The `stretches` with which `normal_limits` are these at 95%, as far as they can be."""
    values, weights, positive = (
        table[..., None],
        table[:, :1],
        model.positive_columns(table.shape[1]),
    )
    with np.errstate(all="ignore"):
        reach = limits - values
        reach[:, positive] = values[:, positive] * np.log(limits[:, positive] / values[:, positive])
        reach[:, 0] = weights * (1 - weights) * np.log((1 / weights - 1) / (1 / limits[:, 0] - 1))
        factors = reach * (-1, 1) / (normal_depth(LEVEL) * errors[..., None])
    return np.where(np.isfinite(factors), factors.clip(0.0), 1.0)
