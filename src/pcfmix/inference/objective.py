"""`Objective`, and a solver in NumPy for any objective of one column's peaks, of any family.

Peaks are a `theta` (k, 3) of log-weight, mean and log-scale, in a `Frame`. The weights are free in
size. `rest` holds the logs of the family's own parameters, and then any of the objective's.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pcfmix._util.arrays import Floats, Ints
from pcfmix._util.errors import InputError
from pcfmix.inference.criteria import chance_gain
from pcfmix.inference.diagnose import Doubt, NormalAssessment, where
from pcfmix.model.families import FAMILIES
from pcfmix.model.families.family import Family
from pcfmix.model.model import SHARED, Model
from pcfmix.model.rules import LOG_SIGMA, MEAN, changes_between

# These were chosen by hand.
_NUDGE = 1e-4  # for differences of the gradient, in the units of a step
_TOLERANCE, _ROUGH_TOLERANCE = 1e-7, 1e-2  # nats left to gain
_MOST_STEPS = 200
_WIDEST = 1.0  # a log-scale: e times the range of the data
_FLAT = 1e-7  # of a unit of information: about the noise in those differences


class Peaks(NamedTuple):
    theta: Floats
    rest: Floats
    value: float = -math.inf
    converged: bool = False


class Objective(ABC):
    """A log-likelihood, up to a constant. Each row of theta lies between `least` and `most`."""

    without_peaks = -math.inf  # the value that no peak at all gives

    def __init__(self, model: Model) -> None:
        self.model, self.family_type = model, FAMILIES[model.family]
        self.least, self.most = np.full(3, -np.inf), np.array([np.inf, np.inf, _WIDEST])
        own = self.family_type.parameters.values()
        self.first, self.low, self.high = (
            np.log([[p.start, p.low, p.high] for p in own]).reshape(-1, 3).T
        )

    @abstractmethod
    def evaluate(self, theta: Floats, rest: Floats) -> tuple[float, Floats, Floats]:
        """The value, and its gradients in `theta` (means in their own scales) and in `rest`."""

    @abstractmethod
    def starts(self, k: int, smaller: Peaks | None) -> Iterable[Peaks]:
        """With k peaks, beside those that come from splitting the best with one fewer."""

    def penalty(self, peaks: Peaks) -> float:
        """What a maximum owes to spikes."""
        return 0.0

    def chance_gain(self, k: int) -> float:
        """What a k-th peak gains by chance in fewer than 1 sample in 20."""
        return chance_gain(self.model, k)

    def curvature(self, peaks: Peaks, moves: Floats) -> Floats:
        """Minus the Hessian along `moves`. By default, from differences of the gradient."""

        def gradient(change: Floats) -> Floats:
            at = self.moved(peaks, change)
            _, by_theta, by_rest = self.evaluate(at.theta, at.rest)
            by_theta[:, MEAN] *= np.exp(peaks.theta - at.theta)[:, LOG_SIGMA]
            return np.append(by_theta, by_rest)

        rows = np.array([gradient(-move) - gradient(move) for move in _NUDGE * moves.T]) @ moves
        return (rows + rows.T) / (4 * _NUDGE)

    def family(self, rest: Floats) -> Family:
        return self.family_type(*np.exp(rest[: self.first.size]).tolist())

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
        theta, rest, own = peaks.theta.copy(), peaks.rest.copy(), self.first.size
        if self.model.sigma_kind == SHARED and len(theta):
            theta[:, LOG_SIGMA] = theta[:, LOG_SIGMA].mean()
        theta = theta.clip(self.least, self.most)
        rest[:own] = rest[:own].clip(self.low, self.high)
        with np.errstate(all="ignore"):
            return Peaks(
                theta,
                rest,
                float(np.nan_to_num(self.evaluate(theta, rest)[0], nan=-np.inf, neginf=-np.inf)),
            )

    def derivatives(self, peaks: Peaks) -> tuple[Floats, Floats, Floats]:
        """The moves of the unknowns that no bound holds, and the gradient and curvature in them."""
        moves, size, own = self.moves(peaks), peaks.theta.size, self.first.size
        gradient = np.append(*self.evaluate(peaks.theta, peaks.rest)[1:])
        pushed = self.moved(peaks, 1e-9 * moves @ np.sign(gradient @ moves))
        is_active = np.zeros(gradient.size, dtype=bool)
        values = pushed.rest[:own]
        is_active[:size] = ((pushed.theta < self.least) | (pushed.theta > self.most)).ravel()
        is_active[size : size + own] = (values < self.low) | (values > self.high)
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
            curvatures, axes = _scaled_eigh(curvature)
            pulls = gradient @ axes
            if pulls @ (pulls / (np.abs(curvatures) + _FLAT)) < 2 * tolerance + 1e-13 * abs(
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


def _scaled_eigh(curvature: Floats) -> tuple[Floats, Floats]:
    scales = (np.abs(curvature.diagonal()) + 1e-3) ** -0.5
    curvatures, axes = np.linalg.eigh(curvature * scales * scales[:, None])
    return curvatures, axes * scales[:, None]


class Search:
    """The best maximum for each k. It may have fewer peaks, if k distinct ones do no better."""

    def __init__(self, objective: Objective, summary: Objective | None = None) -> None:
        """`summary` is nearly the same as `objective`, and quicker."""
        self.objective, self._summary = objective, summary or objective
        self._found: dict[int, Peaks] = {}

    def best(self, k: int) -> Peaks:
        if k not in self._found:
            smaller = self.best(k - 1) if k > 1 else None
            starts = [*self._summary.starts(k, smaller), *(_splits(smaller) if smaller else ())]
            ends = [self._summary.climb(start, _ROUGH_TOLERANCE) for start in starts]
            ends = [self.objective.climb(end) for end in sorted(ends, key=self._score)[-2:]]
            best = max(ends, key=self._score)
            if smaller and not self._score(best) > max(self._score(smaller), smaller.value) + 1e-4:
                best = smaller
            if not self._score(best) > -math.inf:
                raise InputError("these data have no fit under this model, apart from spikes")
            self._found[k] = best._replace(theta=best.theta[np.argsort(best.theta[:, MEAN])])
        return self._found[k]

    def _score(self, peaks: Peaks) -> float:
        return peaks.value - self.objective.penalty(peaks) if peaks.value > -math.inf else -math.inf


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

        values, (curvatures, axes) = self.estimates(best), _scaled_eigh(curvature)
        every = objective.moves(best)
        with np.errstate(invalid="ignore"):
            along = np.abs(axes.T @ slopes(moves))
            held = np.abs(slopes(every[:, ~every[moves.any(axis=1)].any(axis=0)])).sum(axis=0)
            errors = np.hypot.reduce(
                along / np.sqrt(np.maximum(curvatures, _FLAT))[:, None], axis=0
            )
            is_open = (curvatures <= _FLAT) @ along > 1e-4 * along.sum(axis=0)
            is_open |= (errors == 0) & (held > 0)
        return np.where(is_open | ~np.isfinite(errors), np.inf, errors)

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
