"""A likelihood to explore from Python, one rough climb at a time."""

import math
from typing import NamedTuple

from pcfmix.base.arrays import Floats
from pcfmix.data.observations import Observations
from pcfmix.data.rules import Rules
from pcfmix.estimators.likelihood.newton import Effort, climb
from pcfmix.estimators.likelihood.work import Work

_PER_CLIMB = 100_000  # the interpreter's share of a step, in the units of `Work.spent`


class Spot(NamedTuple):
    """A mixture in the solver's terms, with its background and the rules for its rows."""

    theta: Floats
    ground: Floats
    rules: Rules
    score: float = -math.inf

    def at(self, theta: Floats) -> "Spot":
        return Spot(theta, self.ground, self.rules)


class Surface(NamedTuple):
    data: Observations
    work: Work
    evaluations: int = 150  # for each climb

    def climb(self, start: Spot, pinned: int = -1, bar: float = -math.inf) -> Spot:
        """Return the maximum above `start`. A pinned start must be a near one."""
        theta, ground = start.theta.copy(), start.ground.copy()
        self.work.spent[0] += _PER_CLIMB
        effort = Effort(0.004, self.evaluations, bar, pinned < 0, pinned)
        loglik, score, _ = climb(self.data, start.rules, theta, ground, self.work, effort)
        # A component that has faded away leaves a sound fit of the others.
        has_faded = not start.rules.is_labelled and self.work.counts[: len(theta)].min() < 0.5
        return Spot(theta, ground, start.rules, loglik if has_faded else score)
