"""The terms that stand beside the components in the likelihood of one column."""

import math
from typing import NamedTuple

import numpy as np

from pcfmix._util.arrays import Bools, Floats
from pcfmix.data.gate import OPEN, Limits

# What a pile-up is: values at or below a limit, a group of its own, values at or above a limit, or
# a step of the lattice like any other.
LOW, OWN, HIGH, ORDINARY = -1, 0, 1, 2
FEWEST_FOR_A_SHAPE = 3  # outliers
FEWEST_IN_BACKGROUND = 10  # rows: less scatter is called outliers. It decides only the name.


class Pile(NamedTuple):
    """`share` is the chance that a value beyond `limit` is recorded as `value`, unless an inner
    limit has taken it. For a group of its own, it is the share of all the values.
    """

    value: float
    kind: int
    limit: float = 0.0
    size: float = 0.0
    share: float = 0.0

    def holds(self, x: Floats) -> Bools:
        return np.abs(x - self.value) <= 1e-13 * abs(self.value)  # near ties were joined

    @property
    def span(self) -> Limits:
        return (-math.inf, self.limit) if self.kind == LOW else (self.limit, math.inf)


class Heap(NamedTuple):
    """`share` of the values were rounded to `origin` plus multiples of `step`, and then recorded to
    within `slack`.
    """

    step: float
    origin: float
    slack: float
    share: float = 0.0

    def nearest(self, x: Floats) -> Floats:
        return self.origin + self.step * np.rint((x - self.origin) / self.step)

    def holds(self, x: Floats) -> Bools:
        return np.abs(x - self.nearest(x)) <= self.slack


class Tails(NamedTuple):
    """Outliers beyond `limits`, whose chance of being r times as far out falls like r^-power.

    With `is_log`, that holds for their logarithms.
    """

    limits: Limits = OPEN
    is_log: bool = False
    power: float = 1.0
    size: float = 0.0
    above: float = 0.5  # the share of them that lie above

    @property
    def parameter_count(self) -> int:
        """Their share and where they begin; and if there are enough of them, their shape."""
        return 2 + 2 * (self.size >= FEWEST_FOR_A_SHAPE)

    def distances(self, x: Floats) -> tuple[Floats, Floats]:
        """The log of each value's distance, in half-widths, and the log of the width there."""
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            (low, high), u = (np.log(self.limits), np.log(x)) if self.is_log else (self.limits, x)
            logs = np.log(np.abs(u - (low / 2 + high / 2))) - math.log(high / 2 - low / 2)
        return logs, math.log(high - low) + (u if self.is_log else np.zeros(u.shape))

    def logpdf(self, x: Floats) -> Floats:
        logs, log_widths = self.distances(x)
        with np.errstate(invalid="ignore"):
            sides = np.log(2 * np.where(x > self.limits[1], self.above, 1 - self.above))
            return np.where(logs > 0, sides + tail_logpdf(logs, log_widths, self.power), -np.inf)


class Terms(NamedTuple):
    """None of them shares a parameter with the components, so together they add `loglik` to every
    fit. A background that `is_scatter` was not asked for.
    """

    piles: tuple[Pile, ...] = ()
    heaps: tuple[Heap, ...] = ()
    tails: Tails = Tails()
    is_scatter: bool = False
    loglik: float = 0.0
    parameter_count: int = 0

    @property
    def tied(self) -> float:
        """The count in groups of their own."""
        return sum(pile.size for pile in self.piles if pile.kind == OWN)


def tail_power(logs: Floats, counts: Floats) -> float:
    """Hill's estimate. A tail that falls faster than with the power 2 has a variance, and is left
    to the components.
    """
    return min(1 / float(np.average(logs + 1e-9, weights=counts)), 2.0)


def tail_logpdf(logs: Floats, log_volumes: Floats, power: float, d: Floats | int = 1) -> Floats:
    """Beyond a box in `d` columns. `logs` are of distances in units of its half-width."""
    return np.log(power / d) - log_volumes - (d + power) * logs


def shares_loglik(*counts: float) -> float:
    """Of some outcomes, if each has the chance that its count suggests."""
    total = sum(counts)
    return sum(count * math.log(count / total) for count in counts if count > 0)
