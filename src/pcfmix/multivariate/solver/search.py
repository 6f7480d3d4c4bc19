"""The search for the best maximum on rows in hand: several starts, then splits and merges.

A move splits one component, climbs with k + 1, merges another pair, and climbs again. Work is
counted against a budget, and every random draw is seeded, so each run gives the same answer.
"""

import math
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from pcfmix._util.arrays import Floats
from pcfmix.data.rows import Block
from pcfmix.model.model import FREE
from pcfmix.multivariate.solver import moves
from pcfmix.multivariate.solver.climb import Solution
from pcfmix.multivariate.solver.layout import HEAD, WEIGHT, Setting
from pcfmix.multivariate.solver.passes import pass_cost
from pcfmix.multivariate.solver.runner import CALL, Runner
from pcfmix.multivariate.solver.splits import Splitter
from pcfmix.multivariate.solver.starts import new_start, screened_start

# Chosen by hand.
_TOLERANCE, _SAME = 0.02, 0.1  # nats
_MOST_PASSES, _BRIEF = 150, 30
_MOST_STARTS, _AGREEING, _HOPELESS = 40, 2, 3
_MOST_RIVALS = 4


class Search:
    """`found[k]` lists the distinct maxima with k components, best first."""

    def __init__(self, setting: Setting, block: Block, is_sample: bool = False) -> None:
        self.setting, self.block, self.model = setting, block, setting.model
        self.runner = Runner(setting, block, is_sample)
        self.found: dict[int, list[Solution]] = {}
        self.growths = Splitter(setting, block, self.runner).growths
        self._moving: tuple[Solution, Iterator[bool]] | None = None
        self._clear: Solution | None = None

    @property
    def spent(self) -> float:
        return self.runner.spent

    def best(self, k: int) -> Solution | None:
        return self.found[k][0] if k in self.found else None

    def first_starts(self, k: int) -> int:
        """Make the first starts. Returns the passes that they took: overlap takes many."""
        solutions = [self.settle(self.start(k, number), k) for number in range(min(k, 2))]
        if (screened := screened_start(self.setting, self.block, k)) is not None:
            # It is not charged: a search that runs short goes on to more rows, which costs more.
            spent = self.spent
            self.settle(screened, k)
            self.runner.spent = spent
        return max((one.passes for one in solutions if one), default=_MOST_PASSES)

    def explore(self, k: int, budget: float) -> None:
        """Alternate moves from the best with fresh starts, until they agree or the work is done."""
        self.improve(k, 0.3 * self.spent + 0.7 * budget)
        if k == 1:
            return
        agreeing = 0
        for number in range(2, _MOST_STARTS):
            if self.spent > budget * (1 if k in self.found else 3) or agreeing >= _AGREEING:
                break
            top, solution = self._bar(k), self.settle(self.start(k, number), k)
            if solution is not None and solution.score > top + self._sameness(k):
                agreeing = 0
                self.improve(k, (self.spent + budget) / 2)
            elif solution is not None:
                agreeing += solution.score > top - self._sameness(k) or self.is_clear(k)
        self.improve(k, budget)

    def settle(self, theta: Floats, k: int) -> Solution | None:
        """Climb to a maximum with k components, replacing any that collapse."""
        solution = self.climb(theta)
        while solution.collapsed is not None and len(solution.theta) > 1:
            gone, no_pages = (solution.collapsed,), solution.theta[:0]
            solution = self.climb(moves.replaced(self.model, solution.theta, gone, no_pages))
        while solution.collapsed is None and len(solution.theta) < k:
            grown = (self.climb(start) for start in self.growths(solution.theta))
            larger = next((one for one in grown if one.collapsed is None), None)
            if larger is None:
                return None
            solution = larger
        return solution if solution.collapsed is None else None

    def improve(self, k: int, budget: float) -> None:
        """Make moves from the best maximum, until none of them helps."""
        while k > 1 and (best := self.best(k)) and self.spent < budget:
            if self._moving is None or not self._is_the_same(self._moving[0], best):
                self._moving = best, self._moves(best)
            if next(self._moving[1], None) is None:
                return

    def _moves(self, best: Solution) -> Iterator[bool]:
        """Try each move from `best` in turn, pausing after each."""
        theta = best.theta
        fewest = theta[:, HEAD, WEIGHT].min() * self.block.counts.sum()
        is_overfitted = self.model.sigma_kind == FREE and fewest < 10 * self.model.covariance_size
        if is_overfitted and not self.runner.is_sample:  # more rows will free those of a sample
            for share in (0.25, 0.6):
                self.climb(moves.loosened(self.model, theta, share))
                yield True
        hopeless = 0
        # A split is of no use unless it pays for a merge, so it need not be known more closely.
        cheapest = min((merge.loss for merge in self.merges(theta)), default=0.0)
        tolerance = max(2 * _TOLERANCE, 0.003 * cheapest)
        for tried, start in enumerate(self.growths(theta), 1):
            larger = self.climb(start, most_passes=_BRIEF, tolerance=tolerance)
            hopeless = 0 if self._prune(larger, best) else hopeless + 1
            yield True
            if hopeless == tried == _HOPELESS and self._is_separate(theta):
                self._clear = best
            if hopeless >= (_HOPELESS if self._clear is best else 2 * _HOPELESS):
                return

    def is_clear(self, k: int) -> bool:
        """Whether every merge from the best maximum costs far more than a split gains."""
        return self._clear is not None and self._is_the_same(self._clear, self.found[k][0])

    def _is_separate(self, theta: Floats) -> bool:
        """Whether each component has most of its rows to itself, so that losses are accurate."""
        responsibilities = self._responsibilities(theta)
        own = (responsibilities * responsibilities) @ (1 / self.block.counts)
        return bool((own > 0.75 * responsibilities.sum(axis=1)).all())

    def merges(self, theta: Floats) -> list[moves.Merge]:
        cost = pass_cost(self.model, len(self.block.values), len(theta))
        self.runner.spent += 10 * CALL + 2 * cost
        with suppress(np.linalg.LinAlgError):  # components so far apart that their union is flat
            return moves.find_merges(self.model, theta, self._responsibilities(theta))
        return []

    def climb(
        self, theta: Floats, most_passes: int = _MOST_PASSES, tolerance: float = _TOLERANCE
    ) -> Solution:
        """Climb on all the rows, and record the maximum."""
        best = self.best(k := len(theta))
        bar = best.bar if best else -math.inf
        solution = self.runner.climb(self.setting, self.block, theta, tolerance, most_passes, bar)
        if solution.score > -math.inf:
            rivals = self.found.get(k, [])
            if all(abs(one.score - solution.score) > _SAME for one in rivals):
                ranked = sorted([*rivals, solution], key=lambda one: -one.score)
                self.found[k] = ranked[:_MOST_RIVALS]
        return solution

    def _prune(self, larger: Solution, best: Solution) -> bool:
        """Merge pairs other than the one just split. False if none stands a chance."""
        if larger.collapsed is not None:
            return True
        k, gain = len(best.theta), larger.score - best.score
        options = [m for m in self.merges(larger.theta) if m.pair != (k - 1, k)]
        # A refit wins back much of a merge's loss, but not the part that is owed to chance.
        chance = 0.5 * self.model.covariance_size if self.model.sigma_kind == FREE else 0.0
        hopeful = [m for m in options[:2] if m.loss < 4 * max(gain - chance, 0) + 2 * chance + 20]
        for merge in hopeful:
            start = moves.replaced(self.model, larger.theta, merge.pair, merge.page)
            if self.climb(start).score > best.score + _SAME:
                break
        return bool(hopeful)

    def _is_the_same(self, earlier: Solution, later: Solution) -> bool:
        is_as_large = len(earlier.theta) == len(later.theta)
        return is_as_large and later.score < earlier.score + self._sameness(len(later.theta))

    def _sameness(self, k: int) -> float:
        """Maxima this close differ by a few rows' labels, and have the same moves."""
        return max(_SAME, 0.002 * self.setting.unknowns(k))

    def _responsibilities(self, theta: Floats) -> Floats:
        return self.runner.responsibilities(self.setting, self.block, theta)

    def start(self, k: int, number: int) -> Floats:
        best = self.best(k)
        return new_start(self.setting, self.block, self.runner, k, number, best and best.theta)

    def _bar(self, k: int) -> float:
        return self.found[k][0].score if k in self.found else -math.inf
