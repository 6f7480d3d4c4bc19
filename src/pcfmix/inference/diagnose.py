"""The one verdict: whether the data need each component, and tell it from its neighbours."""

import math
from abc import abstractmethod
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import ClassVar, Protocol

import numpy as np
from numpy.typing import ArrayLike

from pcfmix._util.arrays import Floats, Ints
from pcfmix.inference.criteria import FEWEST_VALUES
from pcfmix.model.mixture import Mixture
from pcfmix.model.model import FREE, Model
from pcfmix.notes import Note, roughly
from pcfmix.results.estimates import LEVEL, normal_depth, table_of
from pcfmix.results.record import ByErrors

FLAT = 1e-7  # of a unit of information; chosen by hand, as about the noise in differences


class Doubt(StrEnum):
    """Why a component is not resolved, gravest first. Each value is the code of its note."""

    UNSOLVED = "unsolved"  # by the moment equations
    COPY = "copy"
    EMPTY = "empty"  # its place was given, and the data show nothing there
    FAINT = "faint"
    SPARE = "spare"
    UNSEEN = "unseen"
    LONE = "lone"
    UNDERSAMPLED = "undersampled"
    OPEN = "open"
    CROWDED = "crowded"
    ABSORBING = "absorbing"


class Subject(Protocol):
    """What a solver can measure of its components."""

    @property
    def counts(self) -> Floats:
        """The values that each accounts for."""

    def signs(self) -> Mapping[Doubt, Iterable[int]]:
        """The components that show each fault of their own."""

    def compare(self, points: Set[int]) -> Mapping[int, Doubt]:
        """Doubts from setting each beside the others. `points` have no interval to speak of."""


def diagnose(subject: Subject) -> dict[int, Doubt]:
    """The components that are not resolved, each with its gravest reason."""
    signs = {doubt: set(found) for doubt, found in subject.signs().items()}
    lone = set(where(subject.counts < FEWEST_VALUES))
    signs[Doubt.LONE] = signs.get(Doubt.LONE, set()) | lone
    signs[Doubt.SPARE] = signs.get(Doubt.SPARE, set()) - lone  # of course it is
    own = {j: doubt for doubt in reversed(Doubt) for j in signs.get(doubt, ())}
    return {**subject.compare(own.keys()), **own}


def where(is_so: ArrayLike) -> list[int]:
    return np.flatnonzero(is_so).tolist()


def not_resolved(j: int, doubt: Doubt, reason: str) -> Note:
    return Note(doubt.value, f"Component {j + 1} is not resolved: {reason}")


REASONS = {
    Doubt.COPY: "it is a copy of another, as the data give no sign of a split",
    Doubt.FAINT: "its weight is not clearly above 0",
    Doubt.SPARE: "a fit with one component fewer is about as good",
    Doubt.UNSEEN: "too much of it lies outside the measured range, so its place is a guess",
    Doubt.LONE: "it accounts for a single value, which is no population",
    Doubt.UNDERSAMPLED: "it is narrower than the bins can show, so its sigma is only "
    "an upper limit",
    Doubt.OPEN: "too few bins or steps lie under it to determine it",
    Doubt.CROWDED: "its intervals overlap a neighbour's",
    Doubt.ABSORBING: "it would absorb a component that may not exist",
}


@dataclass(eq=False)
class NormalAssessment(ByErrors):
    """For solvers whose intervals follow from their standard errors."""

    model: Model
    mixture: Mixture
    n: float

    is_normal = True
    gap_depth: ClassVar[float] = normal_depth(LEVEL)  # the standard errors that part two estimates
    reasons: ClassVar[Mapping[Doubt, str]] = REASONS

    @abstractmethod
    def signs(self) -> Mapping[Doubt, Iterable[int]]: ...

    @property
    def counts(self) -> Floats:
        return self.n * self.mixture.weights

    @cached_property
    def table(self) -> Floats:
        return table_of(self.model, self.mixture)

    @cached_property
    def doubts(self) -> dict[int, Doubt]:
        return diagnose(self)

    @cached_property
    def unresolved(self) -> Set[int]:  # type: ignore[override]
        return frozenset(self.doubts)

    def compare(self, points: Set[int]) -> Mapping[int, Doubt]:
        return dict.fromkeys(where(self.shortfalls(points) >= 1), Doubt.CROWDED)

    @property
    def compared(self) -> Ints:
        """The columns of the table in which two components can differ."""
        if self.model.d > 1 and self.model.derived:  # there may be no means or sigmas
            places = self.model.named(np.arange(self.table.shape[1])[None].astype(np.float64))
            names = ["medians" if "medians" in places else "means", "scales"]
            return np.hstack([places[name][0] for name in names]).astype(np.int64)
        end = self.table.shape[1] - len(self.model.derived)
        return np.r_[slice(1, end) if self.model.sigma_kind == FREE else self.model.mean_columns]

    def shortfalls(self, points: Iterable[int] = ()) -> Floats:
        """By what factor each component's errors are too large to part it from the others.

        It passes below 1.
        """
        compared = self.compared
        values, reach = self.table[:, compared], self.gap_depth * self.errors[:, compared]
        reach[list(points)] = 0.0
        factors = np.zeros(len(values))
        for j in range(len(values)):
            with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
                ways = (reach + reach[j]) / np.abs(values - values[j])
            pairs = np.where(ways >= 0, ways, np.inf).min(axis=1)
            factors[j] = np.delete(pairs, j).max(initial=0.0)
        return factors

    def notes(self) -> list[Note]:
        return [not_resolved(j, d, self.explain(j, d)) for j, d in sorted(self.doubts.items())]

    def reason(self, j: int, doubt: Doubt) -> str:
        if self.model.d == 1:
            return self.reasons[doubt]
        where = " in every column" if doubt is Doubt.CROWDED else ""
        return self.reasons[doubt].replace("a single value", "a single row") + where

    def explain(self, j: int, doubt: Doubt) -> str:
        if self.mixture.k == 1:
            return f"{self.reason(j, doubt)}."
        other = int(self._separations[j].argmin())
        gap = f"It is {self._separations[j, other]:.2g} sigma from component {other + 1}."
        return f"{self.reason(j, doubt)}. {gap}"

    def extremes(self) -> list[Floats] | None:
        """For a table, the centres drawn together and apart by their 95% limits."""
        if self.doubts or not self.model.shape:
            return None
        own, named = self.mixture.elliptical, self.model.named(self.errors)
        means = own.centres
        errors = named["medians" if own.logged else "means"]
        errors = errors / np.where(own.is_logged, own.outward(means), 1.0)
        toward = means[self._separations.argmin(axis=1)] - means
        lengths = (
            np.linalg.norm(toward / np.where(errors, errors, np.inf), axis=1, keepdims=True)
            + 1e-300
        )
        shifts = toward * np.minimum(normal_depth(LEVEL) / lengths, 0.45)
        return [means + shifts, means - shifts]

    @cached_property
    def _separations(self) -> Floats:
        """The distance between each two means, in the sigmas of whichever is wider that way."""
        squares = self.mixture.squared_distances(self.mixture.medians.reshape(self.mixture.k, -1))
        return np.sqrt(np.minimum(squares, squares.T)) + np.diag(np.full(len(squares), np.inf))


def scaled_eigh(curvature: Floats, least: float) -> tuple[Floats, Floats]:
    """Values and axes with inverse = Σ axis ⊗ axis / value, for rows of any scale above `least`."""
    scales = (np.abs(curvature.diagonal()) + least) ** -0.5
    curvatures, axes = np.linalg.eigh(curvature * scales * scales[:, None])
    return curvatures, axes * scales[:, None]


def delta_errors(information: Floats, slopes: Floats, held: Floats) -> Floats:
    """Standard errors of estimates, from their slopes in each unknown and in each that a bound
    holds. An estimate that is open, or that only a bound sets, has inf.
    """
    curvatures, axes = scaled_eigh(information, 1e-9)
    curvatures = np.abs(curvatures)
    with np.errstate(invalid="ignore", over="ignore"):
        along = np.abs(axes.T @ slopes)
        errors = np.hypot.reduce(along / np.sqrt(np.maximum(curvatures, FLAT))[:, None], axis=0)
        is_open = (curvatures <= FLAT) @ along > 1e-4 * along.sum(axis=0)
        is_open |= (errors == 0) & (np.abs(held).sum(axis=0) > 0)
    return np.where(is_open | ~np.isfinite(errors), np.inf, errors)


def samples_needed(sizes: Floats, n: float, noun: str = "values") -> str:
    """The end of a sentence, from the sizes that the fit and its confidence limits would need."""
    low = max(sizes.min(), 1.2 * n)
    high = max(sizes.max(), 2 * low)
    if low == math.inf:
        return f"would take more {noun} than can be foretold."
    beyond = f"over {roughly(1e3 * low)}" if high > 1e3 * low else roughly(high)
    return f"would take roughly {roughly(low)} to {beyond} {noun}."
