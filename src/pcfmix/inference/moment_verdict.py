"""Intervals and the verdict for a moment estimate, from its standard errors alone."""

import math
from dataclasses import dataclass

import numpy as np

from pcfmix.base.arrays import Floats
from pcfmix.data.frame import as_theta
from pcfmix.data.mixture import Mixture
from pcfmix.data.model import (
    KNOWN,
    Model,
)
from pcfmix.estimators.likelihood.spikes import host_of
from pcfmix.inference.likelihood.landscape import LEVEL, normal_depth
from pcfmix.inference.sentences import crowding

# Near a tie it is the squared gap that is normal, so the gap's own error is half too small.
_NEAR_A_TIE = 2.0
_STRICT_DEPTH = _NEAR_A_TIE * 1.645  # one-sided, at 5%


def _gap_depth(model: Model) -> float:
    """How many standard errors apart neighbours must be.

    An unknown sigma absorbs the squared gap. It is then the fourth power that is normal, which
    doubles the depth; and chance skewness is a second way to a false split.
    """
    return _STRICT_DEPTH * (1 if model.sigma_kind == KNOWN else 2.5)


def shortfalls(mixture: Mixture, errors: Floats, model: Model) -> tuple[Floats, Floats]:
    """By what factor each component's errors are too large: for its weight, and for its gaps.

    `errors` is (k, 3). A component passes where the factor is below 1.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        by_weight = _STRICT_DEPTH * errors[:, 0] / mixture.weights
        reaches = _gap_depth(model) * (errors[:-1, 1:] + errors[1:, 1:])
        ways = np.nan_to_num(
            reaches / np.abs(np.diff(mixture.parameters[:, 1:], axis=0)), nan=np.inf, posinf=np.inf
        )
    pairs = ways.min(axis=1)  # apart in mean or in sigma
    return by_weight, np.maximum(np.append(pairs, 0.0), np.append(0.0, pairs))


def moment_doubts(
    mixture: Mixture, errors: Floats, model: Model, unsolved: tuple[str, ...]
) -> dict[int, str]:
    """Why components are not resolved. `unsolved` has the estimator's own reasons, or ""."""
    by_weight, by_gap = shortfalls(mixture, errors, model)
    doubts = dict.fromkeys(np.flatnonzero(by_gap >= 1).tolist(), "its errors overlap a neighbour's")
    doubts |= dict.fromkeys(
        np.flatnonzero(~(by_weight < 1)).tolist(), "its weight is not clearly above zero"
    )
    doubts |= {j: reason for j, reason in enumerate(unsolved) if reason}
    with np.errstate(divide="ignore"):
        theta = as_theta(mixture)
    hosts = {host_of(theta, j) for j in doubts if not by_weight[j] < 1}
    return dict.fromkeys(hosts, "it would absorb a component that may not exist") | doubts


@dataclass(frozen=True)
class MomentAssessment:
    """`errors` is (k, 3), in the data's units."""

    mixture: Mixture
    errors: Floats
    doubts: dict[int, str]

    @property
    def unresolved(self) -> set[int]:
        return set(self.doubts)

    def limits(self, level: float) -> Floats:
        values, reach = self.mixture.parameters, normal_depth(level) * self.errors
        reach[list(self.doubts)] *= _NEAR_A_TIE
        low = np.maximum(values - reach, (0.0, -math.inf, 0.0))
        return np.stack([low, np.minimum(values + reach, (1.0, math.inf, math.inf))], axis=-1)

    def printed_limits(self) -> Floats:
        return self.limits(LEVEL)

    def extremes(self) -> list[Floats] | None:
        if self.doubts:
            return None
        # Every other mean at one limit, and its neighbours at the other.
        shift = np.zeros_like(self.errors)
        shift[:, 1] = self.errors[:, 1] * (-1.0) ** np.arange(len(shift))
        return [self.mixture.parameters + side * normal_depth(LEVEL) * shift for side in (-1, 1)]

    def notes(self) -> list[str]:
        return [
            f"Component {j + 1} is not resolved: {reason}; {crowding(self.mixture, j)}."
            for j, reason in sorted(self.doubts.items())
        ]
