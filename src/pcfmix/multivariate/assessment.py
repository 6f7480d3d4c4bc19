"""What a fit of several columns works out on demand: errors, intervals and the verdict."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pcfmix._util.arrays import EMPTY, Floats, Ints, frozen
from pcfmix.data.rows import Block
from pcfmix.inference.sequential import sequential_p_value
from pcfmix.model.model import FREE
from pcfmix.model.old_family import Family
from pcfmix.model.old_mixture import MultivariateMixture
from pcfmix.multivariate import need
from pcfmix.multivariate.estimates import flattened, sigma_columns, units_of
from pcfmix.multivariate.information import Information
from pcfmix.multivariate.solver.climb import Solution
from pcfmix.multivariate.solver.layout import (
    HEAD,
    LOG_WIDTH,
    PER_UNIT,
    WEIGHT,
    Setting,
    new_columns,
    unpack,
)
from pcfmix.multivariate.solver.maximise import search_rows
from pcfmix.multivariate.solver.passes import pass_cost
from pcfmix.multivariate.solver.search import Search
from pcfmix.results import notes as sentences
from pcfmix.results.stored import check_stored_level
from pcfmix.univariate.profile import LEVEL, normal_depth
from pcfmix.univariate.solver.spikes import FEWEST_VALUES

_NEAR_A_TIE = 2.0  # there it is the squared gap that is normal, so an error is half too small
_CROWDED = "its intervals overlap a neighbour's in every column"
_MOST_ROWS = 2000  # beyond this, what chance gains barely changes
_CHEAP = 1e5  # a pass, in the units of `pass_cost`


@dataclass(frozen=True)
class MultivariateAssessment(ABC):
    """Arrays are laid out like `flattened`, in the data's units and the mixture's order."""

    family: Family
    mixture: MultivariateMixture
    n: float

    @property
    @abstractmethod
    def errors(self) -> Floats: ...

    @abstractmethod
    def _own_doubts(self) -> dict[int, str]:
        """Why components are not resolved, apart from overlapping intervals."""

    @cached_property
    def estimates(self) -> Floats:
        mixture = self.mixture
        return flattened(self.family, mixture.weights, mixture.means, mixture.covariances)

    @property
    def unresolved(self) -> set[int]:
        return set(self._doubts)

    def limits(self, level: float) -> Floats:
        """Normal limits, on the scale of the logit for a weight and of the log for a sigma."""
        values, reach = self.estimates[..., None], normal_depth(level) * self.errors
        reach[list(self._doubts)] *= _NEAR_A_TIE
        sides, sigmas = reach[..., None] * (-1, 1), sigma_columns(self.family.d)
        limits, weights = values + sides, values[:, 0].clip(1e-300, 1 - 1e-16)
        with np.errstate(over="ignore"):
            odds = np.exp(-sides[:, 0] / (weights * (1 - weights))) * (1 - weights) / weights
            limits[:, 0] = 1 / (1 + odds)
            limits[:, sigmas] = values[:, sigmas] * np.exp(sides[:, sigmas] / values[:, sigmas])
        return np.where(sides == 0, values, limits)

    def printed_limits(self) -> Floats:
        return self.limits(LEVEL)

    def notes(self) -> list[str]:
        return [
            f"Component {j + 1} is not resolved: {reason}. {self._crowding(j)}".rstrip()
            for j, reason in sorted(self._doubts.items())
        ]

    @property
    def log_widths(self) -> Floats:
        """Of the range that a background spans in each column. Empty if there is none."""
        return EMPTY

    def stored(self) -> "StoredAssessment":
        """The same findings, with no rows."""
        found = self.errors, frozenset(self.unresolved), tuple(self.notes()), self.log_widths
        return StoredAssessment(self.family, self.mixture, self.n, *found)

    def extremes(self) -> list[Floats] | None:
        """Means (k, d) drawn together and apart by their 95% limits. None if one is in doubt."""
        if self._doubts:
            return None
        means, errors = self.mixture.means, self.errors[:, 1 : 1 + self.family.d]
        toward = means[self._separations.argmin(axis=1)] - means
        lengths = np.linalg.norm(toward / errors, axis=1, keepdims=True) + 1e-300
        shifts = toward * np.minimum(normal_depth(LEVEL) / lengths, 0.45)
        return [means + shifts, means - shifts]

    def shortfalls(self, exact: Iterable[int] = ()) -> Floats:
        """By what factor each component's errors are too large to part it from the others.

        It passes below 1. Components in `exact` count as points.
        """
        compared = slice(1, None if self.family.sigma_kind == FREE else 1 + self.family.d)
        values, reach = self.estimates[:, compared], self._gap_depth * self.errors[:, compared]
        reach[list(exact)] = 0.0
        factors = np.zeros(len(values))
        for j in range(len(values)):
            with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
                ways = (reach + reach[j]) / np.abs(values - values[j])
            pairs = np.where(ways >= 0, ways, np.inf).min(axis=1)
            factors[j] = np.delete(pairs, j).max(initial=0.0)
        return factors

    @cached_property
    def _doubts(self) -> dict[int, str]:
        own = self._own_doubts()  # these have no interval to speak of
        return dict.fromkeys(np.flatnonzero(self.shortfalls(own) >= 1).tolist(), _CROWDED) | own

    @property
    def _gap_depth(self) -> float:
        return normal_depth(LEVEL)

    @cached_property
    def _separations(self) -> Floats:
        """The distance between each two means, in the sigmas of whichever is wider that way."""
        squares = self.mixture.squared_distances(self.mixture.means)
        return np.sqrt(np.minimum(squares, squares.T)) + np.diag(np.full(len(squares), np.inf))

    def _crowding(self, j: int) -> str:
        if self.mixture.k == 1:
            return ""
        other = int(self._separations[j].argmin())
        return f"It is {self._separations[j, other]:.2g} sigma from component {other + 1}."


@dataclass(frozen=True)
class StoredAssessment(MultivariateAssessment):
    """A group of a joint fit has `own_limits` at the 95% level, which are not normal ones."""

    found_errors: Floats
    doubted: frozenset[int]
    sentences: tuple[str, ...]
    background_widths: Floats  # their logs
    own_limits: Floats | None = None

    @property
    def errors(self) -> Floats:
        return self.found_errors

    @property
    def log_widths(self) -> Floats:
        return self.background_widths

    def limits(self, level: float) -> Floats:
        if self.own_limits is None:
            return super().limits(level)
        check_stored_level(level)
        return self.own_limits

    def notes(self) -> list[str]:
        return list(self.sentences)

    def stored(self) -> "StoredAssessment":
        return self

    def _own_doubts(self) -> dict[int, str]:
        return dict.fromkeys(self.doubted, "")  # the sentences have the reasons

    @cached_property
    def _doubts(self) -> dict[int, str]:
        return self._own_doubts()


@dataclass(frozen=True)
class MaximumAssessment(MultivariateAssessment):
    """`origins` says which component of `solution` each reported one is, or copies."""

    setting: Setting
    kept: Block
    is_whole: bool
    solution: Solution
    origins: Ints

    @cached_property
    def errors(self) -> Floats:
        setting, kept, solution = self.setting, self.kept, self.solution
        found = Information(setting, kept, solution.theta, self.n, self.is_whole).errors()
        errors = (found * units_of(self.family, setting.units))[self.origins]
        errors[:, 0] /= 1 if not setting.has_flat else solution.theta[:, 0, 0].sum()
        if self.mixture.k == 1:
            errors[:, 0] = 0.0
        is_open = (np.bincount(self.origins)[self.origins] > 1)[:, None] & (errors > 0)
        is_open[:, 0] |= len(solution.theta) < self.mixture.k == np.bincount(self.origins).max()
        is_open[:, 0] &= not self.family.equal_weights
        is_open[:, 1 + self.family.d :] &= self.family.sigma_kind == FREE
        return np.where(is_open, np.inf, errors)

    @property
    def log_widths(self) -> Floats:
        columns = self.setting.columns[:, : self.family.d]
        return columns[LOG_WIDTH] - np.log(columns[PER_UNIT]) if self.setting.has_flat else EMPTY

    def notes(self) -> list[str]:
        notes = super().notes()
        solution = self.solution
        is_suggestive = self._losses.min() > 0.6 * need.chance_gain(self.family, self.mixture.k)
        if notes and is_suggestive and 1 < len(solution.theta) == self.mixture.k:
            size = need.resolving_sizes(self.family, solution.theta, 0.9).max()
            if 1.2 * self.n < size < np.inf:
                needed = sentences.samples_needed(np.array([size]), self.n, "rows")
                notes.append(f"If this fit is right, resolving it {needed}")
        return notes

    @cached_property
    def _losses(self) -> Floats:
        setting, kept, solution = self.setting, self.kept, self.solution
        if self.is_whole:
            return need.observed_losses(setting, kept, solution)
        seen = 1 - np.isnan(kept.values).mean()
        return self.n * seen * need.expected_losses(self.family, solution.theta)

    def _own_doubts(self) -> dict[int, str]:
        bar = need.chance_gain(self.family, len(self.solution.theta))
        doubts = {}
        for j, origin in enumerate(self.origins):
            if np.count_nonzero(self.origins == origin) > 1:
                doubts[j] = "it is a copy of another, as the data give no sign of a split"
            elif self.n * self.mixture.weights[j] < FEWEST_VALUES:
                doubts[j] = "it accounts for a single row, which is no population"
            elif self._losses[origin] < bar:
                doubts[j] = "a fit that merges it with a neighbour is about as good"
        return doubts


@dataclass(frozen=True)
class ProjectionAssessment(MultivariateAssessment):
    """`unsolved` has the moment estimator's own reason to doubt each component, or ""."""

    find_errors: Callable[[], Floats]
    unsolved: tuple[str, ...]

    @cached_property
    def errors(self) -> Floats:
        return self.find_errors()

    @property
    def _gap_depth(self) -> float:
        # The direction was chosen to part the means, which exaggerates the gaps.
        return 2 * _NEAR_A_TIE * normal_depth(LEVEL)

    def _own_doubts(self) -> dict[int, str]:
        is_faint = ~(self.mixture.weights > _NEAR_A_TIE * normal_depth(LEVEL) * self.errors[:, 0])
        faint = dict.fromkeys(
            np.flatnonzero(is_faint).tolist(), "its weight is not clearly above 0"
        )
        return faint | {j: reason for j, reason in enumerate(self.unsolved) if reason}


def is_cheap(smaller: MaximumAssessment) -> bool:
    """Whether a hundred searches take no more than a few seconds."""
    return pass_cost(smaller.family, _size(smaller), smaller.mixture.k + 1) < _CHEAP


def bootstrap_p_value(smaller: MaximumAssessment, larger: MaximumAssessment) -> float:
    """How often rows from the smaller fit would favour one more component by this much."""
    family, setting, solution = smaller.family, smaller.setting, smaller.solution
    theta, k, size = solution.theta.copy(), len(solution.theta), _size(smaller)
    if k < smaller.mixture.k or len(larger.solution.theta) <= k:
        return 1.0
    theta[:, HEAD, WEIGHT] /= theta[:, HEAD, WEIGHT].sum()
    weights, means, covariances = unpack(family, theta)
    mixture = MultivariateMixture(means, weights=weights, covariances=covariances)
    plain = Setting(family, new_columns(np.zeros(family.d), np.ones(family.d)), setting.sigma)

    def simulated_gain(generator: np.random.Generator) -> float:
        block = Block(frozen(mixture.sample(size, generator)), EMPTY)
        best = search_rows(plain, block, k + 1, size).best(k + 1)
        search = Search(plain, block)
        before = search.climb(theta).score
        if before == -math.inf:  # too few rows to fit: count it against the test
            return math.inf
        return search.climb(best.theta).score - before if best else 0.0

    score = larger.solution.score
    if larger.is_whole:  # it may be a quick fit, and must be searched for as hard as its rivals
        setting, kept = larger.setting, larger.kept
        if best := search_rows(setting, kept, k + 1, larger.n).best(k + 1):
            score = max(score, Search(setting, kept).climb(best.theta).score)
    return sequential_p_value(score - solution.score, simulated_gain)


def _size(smaller: MaximumAssessment) -> int:
    enough = 10 * smaller.family.fewest_rows / smaller.mixture.weights.min()
    return round(min(smaller.n, max(_MOST_ROWS, min(enough, 10 * _MOST_ROWS))))
