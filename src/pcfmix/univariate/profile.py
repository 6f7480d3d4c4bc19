"""Profile likelihood: push one parameter away from a maximum, and let the others follow."""

import math
from collections.abc import Container
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pcfmix._util.arrays import Floats
from pcfmix.model.model import FREE, KNOWN
from pcfmix.model.rules import LOG_SIGMA, LOG_WEIGHT, MEAN, changes_between
from pcfmix.results.estimates import LEVEL, normal_depth
from pcfmix.univariate.neighbours import lacks_a_place, smaller_fits, without_spares
from pcfmix.univariate.solver.maximise import Maximum, finish, log_likelihood
from pcfmix.univariate.solver.newton import Iterate, Surface
from pcfmix.univariate.solver.starts import MANY
from pcfmix.univariate.standard_errors import error_axes

_MOST_STEPS = 40
_LONGEST_STEP = {LOG_WEIGHT: 1.0, MEAN: 0.7, LOG_SIGMA: 0.4}  # in log-odds, sigmas and log-sigma
# A profile of the usual depth covers too seldom where the likelihood is far from a parabola,
# and where a component is barely needed. Each adds up to its share to the depth. The shares, the
# bend that takes the full share, and the loss that counts as barely needed are set by simulation.
_FOR_BEND, _FULL_BEND = 0.04, 0.3
_BEND_MATTERS_BELOW = 1e5  # values; larger samples cover well without
_FOR_DOUBT, _BARELY_NEEDED = 0.18, 9.0
MOST_DEEPENING = 1 + _FOR_BEND + _FOR_DOUBT
_CLEARLY_NEEDED = 40.0
_SEVERAL, _ALIKE = 3, 0.25


class Trace(NamedTuple):
    """One side of one parameter's profile."""

    points: list[Floats]  # the mixtures passed on the way; the last is at the limit
    limit: float  # the parameter there; infinite if the likelihood never falls enough
    stretch: float  # the distance gone, over the distance that the standard error foretold


Traces = dict[tuple[int, int, int], Trace]  # by component, field and side


class Profiler:
    """Follows profiles from one maximum, to a depth below the score `top` or its own."""

    def __init__(self, surface: Surface, maximum: Maximum, top: float | None = None) -> None:
        self.surface, self.maximum = surface, maximum
        # The penalty on spikes ranks maxima. Along a profile it would bend the limits, so it is
        # held at this maximum's.
        self._top = maximum.loglik if top is None else top + maximum.loglik - maximum.score
        self.axes, self.errors = error_axes(maximum)
        # The log of what the given weights leave for the free ones.
        self._room = math.log1p(
            -np.nansum(np.exp(maximum.rules.given[:, LOG_WEIGHT])).clip(max=1 - 1e-16)
        )

    def _free_parameters(self) -> list[tuple[int, int]]:
        """The (component, field) of each estimated parameter. A shared one is listed once."""
        slots, firsts = np.unique(self.maximum.slots, return_index=True)
        places = [divmod(int(first), 3) for first in firsts[slots >= 0]]
        return places if len(self.maximum.theta) > 1 else [p for p in places if p[1] != LOG_WEIGHT]

    def trace_all(self, depths: Floats, skipped: Container[int] = ()) -> Traces:
        """Both sides of every parameter, each to its component's depth."""
        return {
            (j, field, side): self.trace(j, field, side, depths[j])
            for j, field in self._free_parameters()
            if j not in skipped
            for side in (-1, 1)
        }

    def trace(self, j: int, field: int, side: int, depth: float) -> Trace:
        """Push a parameter down (`side` -1) or up (+1)."""
        iterate = self.maximum.iterate
        here = iterate.theta
        points = [here]
        error = self.errors[j, field] or math.inf
        slope = np.zeros_like(here)
        if field == LOG_WEIGHT:
            error /= max(-math.expm1(here[j, field] - self._room), 1e-300)
        if 0 < error < math.inf:
            slope = side * (self.axes @ (self.axes[j, field] / self.errors[j, field])) / error
        fall = self._fall(self.maximum.loglik)
        foretold = error * math.sqrt(max(depth**2 - fall**2, 0.01))
        step, gone, retreats = foretold, 0.0, 0
        for _ in range(_MOST_STEPS):
            unit = math.exp(here[j, LOG_SIGMA]) if field == MEAN else 1.0
            step = min(step, _LONGEST_STEP[field] * unit * (1 + len(points) / 4))
            start = self._moved(here, slope * step, j, field, side * step)
            reached = self.surface.climb(iterate.at(start), 3 * j + field)
            there = reached.theta
            if field == LOG_SIGMA and there[j, field] > start[j, field] + 1e-9:
                break  # it has reached the floor
            next_fall = self._fall(reached.loglik) if reached.score > -math.inf else math.inf
            share = (depth - fall) / (next_fall - fall) if next_fall > fall else math.inf
            if next_fall > 1.15 * depth and share < 0.7 and retreats < 5:
                step *= min(max(1.1 * share, 0.25), 0.7)
                retreats += 1
            elif next_fall >= depth or (next_fall > 0.9 * depth and share < 1.2):
                end = self._moved(here, share * (there - here), j, field, side * share * step)
                stretch = (gone + share * step) / foretold
                return Trace(
                    self._with_crossings([*points, end], j, field, depth),
                    float(end[j, field]),
                    stretch,
                )
            else:
                iterate = reached
                points.append(there)
                if self._has_left(there, j, field, side):
                    break
                slope, here, fall, gone = (there - here) / step, there, next_fall, gone + step
                step *= min(max(1.05 * (share - 1), 0.2), 2.0)
        limit = min(side * math.inf, self._room) if field == LOG_WEIGHT else side * math.inf
        return Trace(self._with_crossings(points, j, field, depth), limit, math.inf)

    def _with_crossings(
        self, points: list[Floats], j: int, field: int, depth: float
    ) -> list[Floats]:
        """Add the places where the pushed parameter slides through another component's.

        If such a place is not inside the limit, the two have jumped to each other's roles.
        """
        if field == LOG_WEIGHT or self.maximum.rules.is_labelled:
            return points
        path = np.array(points)
        gaps = path[:, :, field] - path[:, j, field, None]
        for step, other in np.argwhere(gaps[:-1] * gaps[1:] < 0).tolist():
            share = gaps[step, other] / (gaps[step, other] - gaps[step + 1, other])
            crossing = path[step] + share * (path[step + 1] - path[step])
            if (
                self._fall(log_likelihood(self.surface.data, self.maximum.iterate.at(crossing)))
                < depth
            ):
                points.insert(-1, crossing)
        return points

    def _fall(self, loglik: float) -> float:
        """How far a log-likelihood lies below the top, in standard deviations."""
        return math.sqrt(2 * max(self._top - loglik, 0.0))

    def _moved(self, theta: Floats, drift: Floats, j: int, field: int, step: float) -> Floats:
        """Move the pinned parameter by exactly `step`, and the others by a bounded `drift`."""
        reach = np.abs(drift)
        reach[:, MEAN] /= np.exp(theta[:, LOG_SIGMA])
        reach[j, field] = 0.0
        moved = theta + drift / max(reach.max(), 1.0)
        if field == LOG_WEIGHT:
            share = theta[j, field] - self._room
            log_odds = share - math.log(max(-math.expm1(share), 1e-300)) + step
            moved[j, field] = self._room - np.logaddexp(0.0, -log_odds)
        else:
            slots = self.maximum.slots[field::3]
            moved[slots == slots[j], field] = theta[j, field] + step
        return moved

    def _has_left(self, theta: Floats, j: int, field: int, side: int) -> bool:
        """Whether the parameter has gone where the data can no longer stop it."""
        values = self.surface.data.values
        span = values[-1] - values[0]
        weight = math.exp(theta[j, LOG_WEIGHT])
        count = self.maximum.population * (
            math.exp(self._room) - weight if (field, side) == (LOG_WEIGHT, 1) else weight
        )
        rules = self.maximum.rules
        is_own = (True, not rules.is_ladder, rules.sigma_kind == FREE or not rules.is_labelled)[
            field
        ]
        if count < 0.1 and is_own:
            return True
        if field == MEAN:
            return bool(abs(theta[j, MEAN] - values[0] - span / 2) > 30 * span)
        return field == LOG_SIGMA and theta[j, field] > math.log(100 * span)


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
    def parents(self) -> list[Iterate]:
        """Fits with one component fewer, best first. Far worse ones are rough."""
        return smaller_fits(self.surface, self.best.iterate, self.best.score - _CLEARLY_NEEDED)

    @property
    def smaller(self) -> list[Iterate]:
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
        iterate = without_spares(self.surface, self.best.iterate)
        if size - len(iterate.theta) < _SEVERAL:
            return None
        core = finish(self.surface.data, iterate, self.surface.work)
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
            if lacks_a_place(
                self.best.iterate, fit
            ):  # an empty place throws no doubt on the others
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
        return np.maximum(1 + (np.minimum(2.5 * ties, 1.0) * trouble).max(axis=1), self._bartlett)

    @property
    def _bartlett(self) -> Floats:
        """Bartlett's correction for a sigma from few values, as a factor on the depth."""
        counts, kind = self.best.counts, self.best.rules.sigma_kind
        if kind == KNOWN:
            return np.ones(counts.size)
        freedom = counts - 1 if kind == FREE else np.full(counts.size, counts.sum() - counts.size)
        return np.sqrt(1 + 11 / 6 / np.maximum(freedom, 1.0)).clip(max=MOST_DEEPENING)
