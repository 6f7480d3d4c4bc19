"""`Objective`, and a solver in NumPy for any objective of one column's Gaussian peaks.

Peaks are a `theta` (k, 3) of log-weight, mean and log-scale, in a `Frame`. The weights are free in
size. `rest` holds any parameters of the objective's own.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from pcfmix._util.arrays import Floats, Ints
from pcfmix._util.errors import InputError
from pcfmix.inference.diagnose import (
    FLAT,
    Doubt,
    NormalAssessment,
    delta_errors,
    scaled_eigh,
    where,
)
from pcfmix.model.model import SHARED, Model
from pcfmix.model.rules import LOG_SIGMA, MEAN, changes_between

# These were chosen by hand.
_TOLERANCE, _ROUGH_TOLERANCE = 1e-7, 1e-2  # nats left to gain
_MOST_STEPS = 200
_WIDEST = 1.0  # a log-scale: e times the range of the data


class Peaks(NamedTuple):
    theta: Floats
    rest: Floats
    value: float = -math.inf
    converged: bool = False


class Objective(ABC):
    """A log-likelihood, up to a constant. Each row of theta lies between `least` and `most`."""

    without_peaks = -math.inf  # the value that no peak at all gives

    def __init__(self, model: Model) -> None:
        self.model = model
        self.least, self.most = np.full(3, -np.inf), np.array([np.inf, np.inf, _WIDEST])

    @abstractmethod
    def evaluate(self, theta: Floats, rest: Floats) -> tuple[float, Floats, Floats]:
        """The value, and its gradients in `theta` (means in their own scales) and in `rest`."""

    @abstractmethod
    def starts(self, k: int, smaller: Peaks | None) -> Iterable[Peaks]:
        """With k peaks, beside those that come from splitting the best with one fewer."""

    @abstractmethod
    def chance_gain(self, k: int) -> float:
        """What a k-th peak gains by chance in fewer than 1 sample in 20."""

    @abstractmethod
    def curvature(self, peaks: Peaks, moves: Floats) -> Floats:
        """Minus the Hessian along `moves`."""

    def moves(self, peaks: Peaks) -> Floats:
        """How each unknown moves `theta` and `rest`, laid end to end."""
        slots = np.arange(peaks.theta.size + peaks.rest.size)
        if self.model.sigma_kind == SHARED:
            slots[LOG_SIGMA : peaks.theta.size : 3] = LOG_SIGMA
        return (slots[:, None] == np.unique(slots)).astype(np.float64)

    def moved(self, peaks: Peaks, change: Floats) -> Peaks:
        steps = change[: peaks.theta.size].reshape(-1, 3).copy()
        steps[:, MEAN] *= np.exp(peaks.theta[:, LOG_SIGMA])
        return Peaks(peaks.theta + steps, peaks.rest + change[peaks.theta.size :])

    def bounded(self, peaks: Peaks) -> Peaks:
        theta, rest = peaks.theta.copy(), peaks.rest
        if self.model.sigma_kind == SHARED and len(theta):
            theta[:, LOG_SIGMA] = theta[:, LOG_SIGMA].mean()
        theta = theta.clip(self.least, self.most)
        with np.errstate(all="ignore"):
            return Peaks(
                theta,
                rest,
                float(np.nan_to_num(self.evaluate(theta, rest)[0], nan=-np.inf, neginf=-np.inf)),
            )

    def derivatives(self, peaks: Peaks) -> tuple[Floats, Floats, Floats]:
        """The moves of the unknowns that no bound holds, and the gradient and curvature in them."""
        moves, size = self.moves(peaks), peaks.theta.size
        gradient = np.append(*self.evaluate(peaks.theta, peaks.rest)[1:])
        pushed = self.moved(peaks, 1e-9 * moves @ np.sign(gradient @ moves))
        is_active = np.zeros(gradient.size, dtype=bool)
        is_active[:size] = ((pushed.theta < self.least) | (pushed.theta > self.most)).ravel()
        moves = moves[:, ~moves[is_active].any(axis=0)]
        return moves, gradient @ moves, self.curvature(peaks, moves)

    def climb(self, start: Peaks, tolerance: float = _TOLERANCE) -> Peaks:
        """Damped Newton steps, as if every curvature were positive."""
        here, damping = self.bounded(start), 0.1
        for _ in range(_MOST_STEPS):
            with np.errstate(all="ignore"):
                moves, gradient, curvature = self.derivatives(here)
            if not np.isfinite(curvature).all():
                break
            curvatures, axes = scaled_eigh(curvature, 1e-3)
            pulls = gradient @ axes
            if pulls @ (pulls / (np.abs(curvatures) + FLAT)) < 2 * tolerance + 1e-13 * abs(
                here.value
            ):
                return here._replace(converged=True)
            while damping < 1e6:
                step = moves @ axes @ (pulls / (np.abs(curvatures) + damping))
                trial = self.bounded(self.moved(here, step / max(np.abs(step).max(), 1.0)))
                if trial.value > here.value:
                    break
                damping = max(5 * damping, 1e-5)
            else:
                return here._replace(converged=True)  # no step gains, so the rest is rounding
            promised = pulls @ (pulls / (np.abs(curvatures) + damping)) / 2
            is_sound = trial.value - here.value > promised / 4 or np.abs(step).max() > 1
            here, damping = trial, damping / 10 if is_sound else max(5 * damping, 1e-2)
        return here


class Search:
    """The best maximum for each k. It may have fewer peaks, if k distinct ones do no better."""

    def __init__(self, objective: Objective) -> None:
        self.objective = objective
        self._found: dict[int, Peaks] = {}

    def best(self, k: int) -> Peaks:
        if k not in self._found:
            smaller = self.best(k - 1) if k > 1 else None
            objective, value = self.objective, attrgetter("value")
            starts = [*objective.starts(k, smaller), *(_splits(smaller) if smaller else ())]
            ends = [objective.climb(start, _ROUGH_TOLERANCE) for start in starts]
            best = max(map(objective.climb, sorted(ends, key=value)[-2:]), key=value)
            if smaller and not best.value > smaller.value + 1e-4:
                best = smaller
            if not best.value > -math.inf:
                raise InputError("these data have no fit under this model, apart from spikes")
            self._found[k] = best._replace(theta=best.theta[np.argsort(best.theta[:, MEAN])])
        return self._found[k]


def _splits(parent: Peaks) -> Iterator[Peaks]:
    for j, (log_weight, mean, log_scale) in enumerate(parent.theta):
        shifts = np.array([-0.7, 0.7]) * math.exp(log_scale)
        halves = [[log_weight - 0.7, mean + shift, log_scale - 0.3] for shift in shifts]
        yield Peaks(np.vstack([np.delete(parent.theta, j, axis=0), halves]), parent.rest)


@dataclass(eq=False)
class ObjectiveAssessment(NormalAssessment):
    """`estimates` gives the table of any peaks, and their common estimates, end to end."""

    search: Search
    origins: Ints
    estimates: Callable[[Peaks], Floats]

    @cached_property
    def all_errors(self) -> Floats:
        """By the delta method. An estimate that a bound holds, or that is open, has inf."""
        objective, best = self.search.objective, self.search.best(self.mixture.k)
        moves, _, curvature = objective.derivatives(best)

        def slopes(moves: Floats) -> Floats:
            ends = [
                [self.estimates(objective.moved(best, h * move)) for h in (-1e-6, 1e-6)]
                for move in moves.T
            ]
            return np.array([up - down for down, up in ends]).reshape(len(ends), values.size) / 2e-6

        values, every = self.estimates(best), objective.moves(best)
        held = every[:, ~every[moves.any(axis=1)].any(axis=0)]
        return delta_errors(curvature, slopes(moves), slopes(held))

    @cached_property
    def table(self) -> Floats:
        values = self.estimates(self.search.best(self.mixture.k))
        width = 3 + len(self.model.derived)
        return values[: self.mixture.k * width].reshape(-1, width)

    @cached_property
    def errors(self) -> Floats:  # type: ignore[override]
        errors = self.all_errors[: self.table.size].reshape(self.table.shape)
        return np.where((np.bincount(self.origins)[self.origins] > 1)[:, None], np.inf, errors)

    def signs(self) -> Mapping[Doubt, Iterable[int]]:
        objective, best = self.search.objective, self.search.best(self.mixture.k)
        theta, spare, size = best.theta, set[int](), len(best.theta)
        bar = best.value - objective.chance_gain(size)
        if objective.without_peaks > bar:
            spare.update(range(size))
        elif size > 1:
            starts = (Peaks(np.delete(theta, j, axis=0), best.rest) for j in range(size))
            smaller = [objective.climb(start, _ROUGH_TOLERANCE) for start in starts]
            for fit in (fit for fit in (self.search.best(size - 1), *smaller) if fit.value > bar):
                changes = changes_between(theta, fit.theta)
                spare |= {int(changes.argmax()), *where(changes > 0.5)}
        is_low, is_high = theta <= objective.least, theta >= objective.most
        return {
            Doubt.COPY: where(np.bincount(self.origins)[self.origins] > 1),
            Doubt.SPARE: where(np.isin(self.origins, list(spare))),
            Doubt.UNSEEN: where((is_low[:, MEAN] | is_high.any(axis=1))[self.origins]),
            Doubt.UNDERSAMPLED: where(is_low[self.origins, LOG_SIGMA]),
        }
