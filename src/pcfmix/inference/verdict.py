"""Whether each component is resolved: needed by the data, and distinct from its neighbours."""

from dataclasses import dataclass

import numpy as np

from pcfmix.base.arrays import Bools, Floats
from pcfmix.data.model import FREE, LOG_WEIGHT, Model
from pcfmix.data.observations import Observations
from pcfmix.estimators.likelihood.newton import Effort, climb, new_work
from pcfmix.estimators.likelihood.spikes import FEWEST_VALUES

Doubts = dict[int, str]  # component index → why it is not resolved

_LEVEL = 1.96
# Near a tie it is the squared gap that is normal, so the gap's own error is half too small.
# This is twice the one-sided 5% point, for models in which nothing else tests the split.
STRICT_LEVEL = 3.29
# The log-likelihood that one spare component gains by chance in under 1 sample in 20.
_CHANCE_GAIN_FREE, _CHANCE_GAIN_OTHER = 6.0, 3.5


@dataclass(frozen=True)
class Evidence:
    """What the verdict on a fit needs. Rows are sorted by mean, in the solver's frame."""

    summary: Observations
    model: Model
    theta: Floats
    errors: Floats

    def doubts(self) -> Doubts:
        means, sigmas = self.theta[:, 1], np.exp(self.theta[:, 2])
        if self.model.equal_weights:  # no component can be left out without moving every weight
            return crowded(means, sigmas, self.errors, STRICT_LEVEL)
        doubts = crowded(means, sigmas, self.errors, _LEVEL)
        for j in np.flatnonzero(~self._needed()).tolist():
            doubts[j] = "the data are fitted about as well without it"
        counts = self.summary.weights.sum() * np.exp(self.theta[:, LOG_WEIGHT])
        for j in np.flatnonzero(counts < FEWEST_VALUES).tolist():
            doubts[j] = "it accounts for fewer than two values"
        return doubts

    def _needed(self) -> Bools:
        """A likelihood-ratio test of each component against a refit without it."""
        k = len(self.theta)
        if k == 1:
            return np.ones(1, dtype=bool)
        work = new_work(k)
        effort = Effort(tolerance=1e-3, evaluations=200, bar=-np.inf, rough_start=True)
        chance = _CHANCE_GAIN_FREE if self.model.sigma_kind == FREE else _CHANCE_GAIN_OTHER
        as_it_is = effort._replace(evaluations=1)
        bar = climb(self.summary, self.model, self.theta.copy(), work, as_it_is)[0] - chance
        rests = (np.delete(self.theta, j, axis=0) for j in range(k))
        effort = effort._replace(bar=bar)
        return np.array([climb(self.summary, self.model, r, work, effort)[0] < bar for r in rests])


def crowded(means: Floats, sigmas: Floats, errors: Floats, level: float) -> Doubts:
    """The components whose interval overlaps a neighbour's, in both mean and sigma."""
    doubts = {}
    for j in range(means.size):
        for other in (j - 1, j + 1):
            if not 0 <= other < means.size:
                continue
            # However loosely a neighbour is placed, it stays among the values it accounts for.
            reach = level * errors[j, 1] + min(level * errors[other, 1], 2 * sigmas[other])
            apart = abs(means[j] - means[other]) > reach
            if not (apart or abs(sigmas[j] - sigmas[other]) > level * errors[[j, other], 2].sum()):
                doubts[j] = "its errors overlap those of a neighbour"
    return doubts
