"""The likelihood around a fit, and how deep a profile must go there to hold its level."""

import math
from functools import cached_property
from statistics import NormalDist

import numpy as np

from pcfmix.base.arrays import Floats
from pcfmix.estimators.likelihood.maximise import Maximum, finish
from pcfmix.estimators.likelihood.starts import MANY
from pcfmix.estimators.likelihood.surface import Spot, Surface
from pcfmix.inference.likelihood.neighbours import (
    changes_between,
    lacks_a_place,
    smaller_fits,
    without_spares,
)
from pcfmix.inference.likelihood.profile import Profiler, Traces

LEVEL = 0.95
# A profile of the usual depth covers too seldom where the likelihood is far from a parabola,
# and where a component is barely needed. Each adds up to its share to the depth. The shares, the
# bend that takes the full share, and the loss that counts as barely needed are set by simulation.
_FOR_BEND, _FULL_BEND = 0.04, 0.3
_BEND_MATTERS_BELOW = 1e5  # values; larger samples cover well without
_FOR_DOUBT, _BARELY_NEEDED = 0.18, 9.0
MOST_DEEPENING = 1 + _FOR_BEND + _FOR_DOUBT
_CLEARLY_NEEDED = 40.0
_SEVERAL, _ALIKE = 3, 0.25


def normal_depth(level: float) -> float:
    """The depth, in standard deviations, of a two-sided interval on a parabola."""
    return -NormalDist().inv_cdf((1 - level) / 2)


def bends(traces: Traces, k: int) -> Floats:
    """How far each component's profiles are from parabolas: the log of their stretch."""
    found = np.zeros(k)
    for (j, _, _), trace in traces.items():
        found[j] = max(found[j], abs(math.log(max(trace.stretch, 1e-300))))
    return found


class Landscape:
    """`best` stands for a fit of k components, but may have fewer. Not for use across threads."""

    def __init__(self, surface: Surface, best: Maximum, k: int) -> None:
        self.surface, self.best, self.k = surface, best, k
        self.profiler = Profiler(surface, best)

    @cached_property
    def parents(self) -> list[Spot]:
        """Fits with one component fewer, best first. Far worse ones are rough."""
        return smaller_fits(self.surface, self.best.spot, self.best.score - _CLEARLY_NEEDED)

    @property
    def smaller(self) -> list[Spot]:
        """The parents that are not far worse."""
        return [fit for fit in self.parents if fit.score > self.best.score - _CLEARLY_NEEDED]

    @cached_property
    def core(self) -> Maximum | None:
        """If the fit is large and has several components to spare, the fit without them.

        It is judged in this one's place, whose own profiles would take minutes to end anywhere.
        """
        size = len(self.best.theta)
        if size <= MANY or self.best.rules.is_labelled or self.best.rules.equal_weights:
            return None
        spot = without_spares(self.surface, self.best.spot)
        if size - len(spot.theta) < _SEVERAL:
            return None
        core = finish(self.surface.data, spot, self.surface.work)
        return core if core.score > -math.inf else None

    @cached_property
    def lost(self) -> list[int]:
        """The components that have no like in the core."""
        changes = changes_between(self.best.theta, self.core.theta) if self.core else np.zeros(0)
        return np.flatnonzero(changes > _ALIKE).tolist()

    @cached_property
    def first_traces(self) -> Traces:
        """Every profile, to the usual depth for 95%."""
        return self.profiler.trace_all(np.full(len(self.best.theta), normal_depth(LEVEL)))

    def traces(self, level: float) -> Traces:
        """Every profile, to the depth that holds this level."""
        return self._usual_traces if level == LEVEL else self._trace(level)

    @cached_property
    def _usual_traces(self) -> Traces:
        return self.first_traces if self.deepening.max() < 1.005 else self._trace(LEVEL)

    def _trace(self, level: float) -> Traces:
        return self.profiler.trace_all(normal_depth(level) * self.deepening, self.lost)

    @cached_property
    def deepening(self) -> Floats:
        """For each component, the factor by which its profiles must go deeper than usual."""
        size = len(self.best.theta)
        if self.core:
            return np.full(size, MOST_DEEPENING)
        doubts = np.full(size, float(size < self.k))
        for fit in self.smaller:
            if lacks_a_place(self.best.spot, fit):  # an empty place throws no doubt on the others
                continue
            theta, score = fit.theta, fit.score
            doubt = 1 / (1 + (max(self.best.score - score, 0.0) / _BARELY_NEEDED) ** 4)
            doubts = np.maximum(doubts, doubt * (changes_between(self.best.theta, theta) > 0.1))
        bent = np.minimum(bends(self.first_traces, size) / _FULL_BEND, 1.0)
        bent /= 1 + self.surface.data.total / _BEND_MATTERS_BELOW
        trouble = _FOR_BEND * bent + _FOR_DOUBT * doubts
        # A component shares the trouble of those whose errors are tied to its own.
        axes = self.profiler.axes.reshape(3 * size, -1)
        axes = axes / (np.linalg.norm(axes, axis=1, keepdims=True) + 1e-300)
        ties = np.abs(axes @ axes.T).reshape(size, 3, size, 3)[:, 1:, :, 1:].max(axis=(1, 3))
        return 1 + (np.minimum(2.5 * ties, 1.0) * trouble).max(axis=1)
