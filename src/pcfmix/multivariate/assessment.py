"""What a fit of several columns works out on demand: errors, intervals and the verdict."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from pcfmix._util.arrays import EMPTY, Floats, Ints, frozen
from pcfmix.data.rows import Block
from pcfmix.inference.diagnose import Doubt, NormalAssessment, samples_needed, where
from pcfmix.inference.sequential import sequential_p_value
from pcfmix.model.mixture import Mixture
from pcfmix.model.model import FREE
from pcfmix.multivariate import need
from pcfmix.multivariate.information import Information
from pcfmix.multivariate.solver.climb import Solution
from pcfmix.multivariate.solver.layout import HEAD, WEIGHT, Setting, new_columns, unpack
from pcfmix.multivariate.solver.maximise import search_rows
from pcfmix.multivariate.solver.passes import pass_cost
from pcfmix.multivariate.solver.search import Search
from pcfmix.notes import Note
from pcfmix.results.record import FitRecord

_MOST_ROWS = 2000  # beyond this, what chance gains barely changes
_CHEAP = 1e5  # a pass, in the units of `pass_cost`


@dataclass(eq=False)
class MaximumAssessment(NormalAssessment):
    """`origins` says which component of `solution` each reported one is, or copies."""

    setting: Setting
    kept: Block
    is_whole: bool
    solution: Solution
    origins: Ints

    @cached_property
    def errors(self) -> Floats:  # type: ignore[override]
        setting, kept, solution = self.setting, self.kept, self.solution
        found = Information(setting, kept, solution.theta, self.n, self.is_whole).errors()
        errors = (found * self.model.table_units(setting.units))[self.origins]
        errors[:, 0] /= 1 if not setting.has_flat else solution.theta[:, 0, 0].sum()
        if self.mixture.k == 1:
            errors[:, 0] = 0.0
        is_open = (np.bincount(self.origins)[self.origins] > 1)[:, None] & (errors > 0)
        is_open[:, 0] |= len(solution.theta) < self.mixture.k == np.bincount(self.origins).max()
        is_open[:, 0] &= not self.model.equal_weights
        is_open[:, 1 + self.model.d :] &= self.model.sigma_kind == FREE
        return np.where(is_open, np.inf, errors)

    def error_ratios(self, squares: Block) -> Floats:
        found = Information(self.setting, self.kept, self.solution.theta, self.n, self.is_whole)
        return found.error_ratios(squares)[self.origins]

    def notes(self) -> list[Note]:
        notes, theta = super().notes(), self.solution.theta
        is_suggestive = self._losses.min() > 0.6 * need.chance_gain(self.model, self.mixture.k)
        if notes and is_suggestive and 1 < len(theta) == self.mixture.k:
            size = need.resolving_sizes(self.model, theta, 0.9).max()
            if 1.2 * self.n < size < np.inf:
                needed = samples_needed(np.array([size]), self.n, "rows")
                notes.append(Note("sample_size", f"If this fit is right, resolving it {needed}"))
        return notes

    @cached_property
    def _losses(self) -> Floats:
        setting, kept, solution = self.setting, self.kept, self.solution
        if self.is_whole:
            return need.observed_losses(setting, kept, solution)
        seen = 1 - np.isnan(kept.values).mean()
        return self.n * seen * need.expected_losses(self.model, solution.theta)

    def signs(self) -> Mapping[Doubt, Iterable[int]]:
        bar = need.chance_gain(self.model, len(self.solution.theta))
        return {
            Doubt.COPY: where(np.bincount(self.origins)[self.origins] > 1),
            Doubt.SPARE: where(self._losses[self.origins] < bar),
        }

    def is_quick_to_test(self) -> bool:
        """Whether a hundred searches take no more than a few seconds."""
        return pass_cost(self.model, self._size(), self.mixture.k + 1) < _CHEAP

    def p_value(self, larger: Self) -> float:
        """How often rows from this fit would favour one more component by this much."""
        model, setting, solution = self.model, self.setting, self.solution
        theta, k, size = solution.theta.copy(), len(solution.theta), self._size()
        if k < self.mixture.k or len(larger.solution.theta) <= k:
            return 1.0
        theta[:, HEAD, WEIGHT] /= theta[:, HEAD, WEIGHT].sum()
        weights, means, covariances = unpack(model, theta)
        mixture = Mixture(means, weights=weights, covariances=covariances)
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
    assert isinstance(fit.assessment, MaximumAssessment)
    return fit.assessment
