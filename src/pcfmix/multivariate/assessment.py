"""What a fit of several columns works out on demand: errors, intervals and the verdict."""

import math
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from pcfmix._util.arrays import EMPTY, Floats, Ints, frozen
from pcfmix.data.rows import Block
from pcfmix.inference.diagnose import Doubt, NormalAssessment, samples_needed, where
from pcfmix.inference.sandwich import Sandwich
from pcfmix.inference.sequential import sequential_p_value
from pcfmix.model.mixture import Mixture
from pcfmix.model.model import FREE
from pcfmix.multivariate import bootstrap, need
from pcfmix.multivariate.information import Information
from pcfmix.multivariate.outward import Outward, components_of
from pcfmix.multivariate.solver.climb import Solution, own_scatters
from pcfmix.multivariate.solver.layout import HEAD, WEIGHT, Setting, new_columns
from pcfmix.multivariate.solver.maximise import search_rows
from pcfmix.multivariate.solver.passes import pass_cost
from pcfmix.multivariate.solver.search import Search
from pcfmix.notes import Note
from pcfmix.results.estimates import LEVEL, normal_limits, stretches_to
from pcfmix.results.record import FitRecord

_MOST_ROWS = 2000  # beyond this, what chance gains barely changes
_BLURRED, _SMALL = 1.2, 0.08  # times a labelled weight's variance; an error in its log-odds
_CHEAP = 1e5  # a pass, in the units of `pass_cost`


@dataclass(eq=False)
class MaximumAssessment(NormalAssessment):
    """`origins` says which component of `solution` each reported one is, or copies."""

    setting: Setting
    kept: Block
    is_whole: bool
    solution: Solution
    origins: Ints
    outward: Outward
    class_count: int = 0  # the first components, which have labels

    @cached_property
    def errors(self) -> Floats:  # type: ignore[override]
        solution = self.solution
        errors = (self._information.errors() * self.outward.table_units)[self.origins]
        if self.mixture.k == 1:
            errors[:, 0] = 0.0
        is_open = (np.bincount(self.origins)[self.origins] > 1)[:, None] & (errors > 0)
        is_open[:, 0] |= len(solution.theta) < self.mixture.k == np.bincount(self.origins).max()
        is_open[:, 0] &= not self.model.equal_weights
        is_open[:, 1 + self.model.d :] &= self.model.sigma_kind == FREE
        return np.where(is_open | np.isinf(self.table) | np.isnan(errors), np.inf, errors)

    @cached_property
    def _information(self) -> Information:
        solution = self.solution
        return Information(
            self.setting,
            self.kept,
            solution.theta,
            self.n,
            self.is_whole,
            self.outward,
            solution.target,
        )

    @cached_property
    def stretches(self) -> Floats | None:  # type: ignore[override]
        """An interval is centred where a component's own rows would put it, whatever a prior does,
        and holds the middle of any bootstrap's refits.
        """
        solution, resampled = self.solution, self._resampled
        if not solution.target.size or len(solution.theta) == 1:
            return resampled
        errors, own = self.errors / self.outward.table_units, own_scatters(solution)
        with np.errstate(all="ignore"):
            fitted, alone = (self.outward.standard(solution.theta, each) for each in (None, own))
            table, ratios = (
                alone.table(self.model)[self.origins],
                (alone.scales / fitted.scales)[self.origins],
            )
            errors[:, 1 : 1 + 2 * self.model.d] *= np.tile(np.where(ratios > 0, ratios, 1.0), 2)
            limits = normal_limits(self.model, table, errors, set(), LEVEL, False)
        centred = self._stretches_to(limits)
        return centred if resampled is None else np.maximum(centred, resampled)

    def _stretches_to(self, limits: Floats) -> Floats:
        table = self.outward.table(self.solution.theta)[self.origins]
        return stretches_to(self.model, table, self.errors / self.outward.table_units, limits)

    @cached_property
    def _resampled(self) -> Floats | None:
        """The bootstrap's stretches, if a weight's error is large, and partly from overlap."""
        weights, theta = self.mixture.weights, self.solution.theta
        if not (self.is_whole and 1 < len(theta) == self.mixture.k) or self.class_count:
            return None
        errors, spreads = self.errors[:, 0], weights * (1 - weights)
        is_blurred = (errors**2 > _BLURRED * spreads / self.n) & (errors > _SMALL * spreads)
        if not (
            is_blurred.any()
            and (count := bootstrap.refit_count(self.setting, self.kept, len(theta)))
        ):
            return None
        tables = bootstrap.refits(self.setting, self.kept, theta, self.outward, count)
        if 2 * len(tables) < count:
            return None
        return np.maximum(self._stretches_to(bootstrap.middle(tables[:, self.origins])), 1.0)

    @property
    def printed_stretches(self) -> Floats | None:  # type: ignore[override]
        """Not moved off their estimates, or every sigma would need a second line."""
        return self._resampled

    def error_ratios(self, squares: Block) -> Floats:
        return self._information.error_ratios(squares)[self.origins]

    def notes(self) -> list[Note]:
        notes, theta = super().notes(), self.solution.theta
        is_suggestive = self._losses.min() > 0.6 * need.chance_gain(
            self.setting.model, self.mixture.k
        )
        if notes and is_suggestive and 1 < len(theta) == self.mixture.k:
            size = need.resolving_sizes(self.setting.model, theta, 0.9).max()
            if 1.2 * self.n < size < np.inf:
                needed = samples_needed(np.array([size]), self.n, "rows")
                notes.append(Note("sample_size", f"If this fit is right, resolving it {needed}"))
        return notes

    @cached_property
    def _losses(self) -> Floats:
        setting, kept, solution = self.setting, self.kept, self.solution
        if self.class_count:
            return need.unlabelled_losses(setting, kept, solution.theta, self.class_count)
        if self.is_whole:
            return need.observed_losses(setting, kept, solution)
        seen = 1 - np.isnan(kept.values).mean()
        return self.n * seen * need.expected_losses(setting.model, solution.theta)

    def signs(self) -> Mapping[Doubt, Iterable[int]]:
        bar = need.chance_gain(self.setting.model, len(self.solution.theta))
        return {
            Doubt.COPY: where(np.bincount(self.origins)[self.origins] > 1),
            Doubt.SPARE: where(self._losses[self.origins] < bar),
        }

    def compare(self, points: Set[int]) -> Mapping[int, Doubt]:
        """Labels tell their components apart, however alike they are."""
        return {j: doubt for j, doubt in super().compare(points).items() if j >= self.class_count}

    def is_quick_to_test(self) -> bool:
        """Whether a hundred searches take no more than a few seconds."""
        return pass_cost(self.model, self._size(), self.mixture.k + 1) < _CHEAP

    def p_value(self, larger: Self) -> float | None:
        """How often rows from this fit would favour one more component by this much."""
        model, setting, solution = self.setting.model, self.setting, self.solution
        if self.kept.extras.size or not model.standard.is_plain:
            return None
        theta, k, size = solution.theta.copy(), len(solution.theta), self._size()
        if k < self.mixture.k or len(larger.solution.theta) <= k:
            return 1.0
        theta[:, HEAD, WEIGHT] /= theta[:, HEAD, WEIGHT].sum()
        mixture = Mixture.of(components_of(model, theta))
        plain = Setting(model, new_columns(np.zeros(model.d), np.ones(model.d)), setting.sigma)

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

    def _size(self) -> int:
        enough = 10 * self.model.fewest_rows / self.mixture.weights.min()
        return round(min(self.n, max(_MOST_ROWS, min(enough, 10 * _MOST_ROWS))))


def maximum_of(fit: FitRecord) -> MaximumAssessment:
    found = fit.assessment.usual if isinstance(fit.assessment, Sandwich) else fit.assessment
    assert isinstance(found, MaximumAssessment)
    return found
