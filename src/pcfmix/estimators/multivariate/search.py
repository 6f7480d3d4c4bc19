"""The search for the best maximum on rows in hand: several starts, then splits and merges.

A move splits one component, climbs with k + 1, merges another pair, and climbs again. Work is
counted against a budget, and every random draw is seeded, so each run gives the same answer.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from pcfmix.base.arrays import Floats, frozen
from pcfmix.data.family import DIAG, SPHERICAL
from pcfmix.data.model import FREE, SHARED
from pcfmix.data.rows import Block
from pcfmix.estimators.multivariate import moves
from pcfmix.estimators.multivariate.climb import Climber, Summit
from pcfmix.estimators.multivariate.layout import HEAD, MEAN, WEIGHT, Setting, pack, unpack
from pcfmix.estimators.multivariate.passes import Sweeper, pass_cost
from pcfmix.estimators.multivariate.starts import spread_seeds, ward_merge

_TOLERANCE, _SAME = 0.02, 0.1  # nats
_NEGLIGIBLE = 1e-6
_MOST_PASSES, _BRIEF = 150, 10
_MEMORY = 10
_LOCAL_CELLS = 1 << 15  # enough to rank the ways to split a component
_FIRST_FLAT = 0.05
_MOST_STARTS, _AGREEING, _HOPELESS = 40, 2, 3
_CALL = 2.5e4  # what a few NumPy calls cost, in the units of `pass_cost`


class _Split(NamedTuple):
    gain: float  # on the component's own rows
    pages: Floats  # (2, rows, width), with weights that sum to 1


class Search:
    """`found[k]` lists the distinct maxima with k components, best first."""

    def __init__(
        self, setting: Setting, block: Block, has_gaps: bool, is_sample: bool = False
    ) -> None:
        self.setting, self.block, self.family = setting, block, setting.family
        self.found: dict[int, list[Summit]] = {}
        self.spent = 0.0
        self._has_gaps, self._is_sample = has_gaps, is_sample
        self._moving: tuple[Summit, Iterator[bool]] | None = None
        self._clear: Summit | None = None
        self._points = setting.inward(block.values)
        self._sweepers: dict[tuple[object, ...], tuple[Sweeper, dict[int, Climber]]] = {}
        self._known_splits: list[tuple[Floats, list[_Split]]] = []
        self._generator = np.random.default_rng(1894)

    def best(self, k: int) -> Summit | None:
        return self.found[k][0] if k in self.found else None

    def sound(self, k: int) -> int:
        """Make the first two starts. Returns the passes that they took: overlap takes many."""
        summits = [self.settle(self._start(k, number), k) for number in range(min(k, 2))]
        return max((one.passes for one in summits if one), default=_MOST_PASSES)

    def explore(self, k: int, budget: float) -> None:
        """Alternate moves from the best with fresh starts, until they agree or the work is done."""
        self.improve(k, 0.6 * budget)
        agreeing = 0
        for number in range(2, _MOST_STARTS if k > 1 else 0):
            if self.spent > budget * (1 if k in self.found else 3) or agreeing >= _AGREEING:
                break
            top, summit = self._bar(k), self.settle(self._start(k, number), k)
            if summit is not None and summit.score > top + _SAME:
                agreeing = 0
                self.improve(k, (self.spent + budget) / 2)
            elif summit is not None:
                agreeing += summit.score > top - _SAME or self.is_clear(k)
        self.improve(k, budget)

    def settle(self, theta: Floats, k: int) -> Summit | None:
        """Climb to a maximum with k components, replacing any that collapse."""
        summit = self.climb(theta)
        while summit.culprit is not None and len(summit.theta) > 1:
            gone = (summit.culprit,)
            summit = self.climb(moves.replaced(self.family, summit.theta, gone, summit.theta[:0]))
        while summit.culprit is None and len(summit.theta) < k:
            grown = (self.climb(start) for _, start in self._growths(summit.theta))
            larger = next((one for one in grown if one.culprit is None), None)
            if larger is None:
                return None
            summit = larger
        return summit if summit.culprit is None else None

    def improve(self, k: int, budget: float) -> None:
        """Make moves from the best maximum, until none of them helps."""
        while k > 1 and (best := self.best(k)) and self.spent < budget:
            if self._moving is None or self._moving[0] is not best:
                self._moving = best, self._moves(best)
            if next(self._moving[1], None) is None:
                return

    def _moves(self, best: Summit) -> Iterator[bool]:
        """Try each move from `best` in turn, pausing after each."""
        k, theta = len(best.theta), best.theta
        fewest = theta[:, HEAD, WEIGHT].min() * self.block.counts.sum()
        if self.family.sigma_kind == FREE and fewest < 10 * self.family.covariance_size:
            for share in (0.25, 0.6):
                self.climb(moves.loosened(self.family, theta, share))
                yield True
        hopeless = 0
        for tried, (_, start) in enumerate(self._growths(theta), 1):
            larger = self.climb(start, most_passes=3 * _BRIEF, tolerance=2 * _TOLERANCE)
            hopeless = 0 if self._prune(larger, best) else hopeless + 1
            yield True
            if hopeless == tried == _HOPELESS and self._is_separate(theta):
                self._clear = best
            if hopeless >= (_HOPELESS if self._clear is best else 2 * _HOPELESS):
                return

    def is_clear(self, k: int) -> bool:
        """Whether every merge from the best maximum costs far more than a split gains."""
        return k in self.found and self._clear is self.best(k)

    def _is_separate(self, theta: Floats) -> bool:
        """Whether each component has most of its rows to itself, so that losses are accurate."""
        shares = self._shares(theta)
        return bool(((shares * shares) @ (1 / self.block.counts) > 0.75 * shares.sum(axis=1)).all())

    def merges(self, theta: Floats) -> list[moves.Merge]:
        self.spent += 10 * _CALL + 3 * pass_cost(self.family, len(self._points), len(theta))
        with suppress(np.linalg.LinAlgError):  # components so far apart that their union is flat
            return moves.find_merges(self.family, theta, self._shares(theta))
        return []

    def climb(
        self, theta: Floats, most_passes: int = _MOST_PASSES, tolerance: float = _TOLERANCE
    ) -> Summit:
        """Climb on all the rows, and record the maximum."""
        k = len(theta)
        summit = self._run(self.setting, self.block, theta, tolerance, most_passes, self._bar(k))
        if summit.score > -math.inf:
            rivals = self.found.get(k, [])
            if all(abs(one.score - summit.score) > _SAME for one in rivals):
                self.found[k] = sorted([*rivals, summit], key=lambda one: -one.score)[:4]
        return summit

    def _prune(self, larger: Summit, best: Summit) -> bool:
        """Merge pairs other than the one just split. False if none stands a chance."""
        if larger.culprit is not None:
            return True
        k, room = len(best.theta), larger.score - best.score
        options = [m for m in self.merges(larger.theta) if m.pair != (k - 1, k)]
        # A refit wins back much of a merge's loss, but not the part that is owed to chance.
        chance = 0.5 * self.family.covariance_size * (self.family.sigma_kind == FREE)
        hopeful = [m for m in options[:2] if m.loss < 4 * max(room - chance, 0) + 2 * chance + 20]
        for merge in hopeful:
            start = moves.replaced(self.family, larger.theta, merge.pair, merge.page)
            if self.climb(start).score > best.score + _SAME:
                break
        return bool(hopeful)

    def _growths(self, theta: Floats) -> Iterator[tuple[float, Floats]]:
        """Starts with one more component, the most promising first."""
        shares = self._shares(theta)
        metric = moves.pooled_metric(self.family, theta) if len(theta) > 1 else None
        ranked = [
            (split.gain * 0.6**rank, j, split.pages)
            for j, page in enumerate(theta)
            for rank, split in enumerate(self._splits(page, shares[j], metric))
        ]
        for gain, j, pages in sorted(ranked, key=lambda entry: -entry[0]):
            halves = pages.copy()
            halves[:, HEAD, WEIGHT] *= theta[j, HEAD, WEIGHT]
            yield gain, moves.replaced(self.family, theta, (j,), halves)

    def _splits(self, page: Floats, shares: Floats, metric: Floats | None) -> list[_Split]:
        """The distinct ways in which two components fit this one's rows."""
        family = self.family
        for known, splits in self._known_splits:
            is_as_heavy = abs(known[HEAD, WEIGHT] / page[HEAD, WEIGHT] - 1) < 0.05
            if is_as_heavy and moves.are_alike(family, known, page):
                return splits
        held = np.flatnonzero(shares > 0.02 * self.block.counts)
        total = shares[held].sum()
        most = max(_LOCAL_CELLS // (family.d + 2), 32 * family.d)
        held = held[:: 1 + held.size // most]
        counts, points = shares[held], self._points[held]
        if held.size < 2 or counts.sum() < 2 * (
            1 if self.setting.has_ridge else family.fewest_rows
        ):
            return []
        if self._has_gaps:
            points = np.where(np.isnan(points), page[MEAN, : family.d], points)
        local = self.setting._replace(has_flat=False) if self.setting.has_flat else self.setting
        block = Block(frozen(self.block.values[held]), frozen(counts))
        whole = page[None].copy()
        whole[0, HEAD, WEIGHT] = 1.0
        alone = self._run(local, block, whole, _TOLERANCE, 2)
        self.spent += 8 * _CALL + 8 * pass_cost(family, held.size, 2)
        splits = []
        with suppress(np.linalg.LinAlgError):
            ruler = np.eye(family.d) if metric is None else metric
            for start in moves.split_starts(family, page, points, counts, ruler):
                pair = self._run(local, block, start, 5 * _TOLERANCE, _BRIEF)
                gain = pair.score - alone.score
                if math.isfinite(gain) and all(
                    abs(gain - s.gain) > 0.2 + 0.01 * gain for s in splits
                ):
                    splits.append(_Split(gain * total / counts.sum(), pair.theta))
        splits.sort(key=lambda split: -split.gain)
        self._known_splits = [(page, splits), *self._known_splits[:200]]
        return splits

    def _start(self, k: int, number: int) -> Floats:
        """Seeds, refined with one covariance for all. Most starts take too many, and merge them."""
        family, d = self.family, self.family.d
        best, points = self.best(k), np.nan_to_num(self._points) if self._has_gaps else self._points
        is_measured = best is not None and number % 2 == 0
        metric = moves.pooled_metric(family, best.theta) if best and is_measured else np.eye(d)
        count = k if k == 1 or number % 3 == 1 else min(k + 1 + k // 2, max(len(points) // 2, k))
        seeds, variance = spread_seeds(points @ metric.T, self.block.counts, count, self._generator)
        covariance = np.linalg.inv(metric.T @ metric) * max(variance, 1e-12)
        self.spent += (4 + count) * _CALL

        shape = family.shape if is_measured or family.shape == SPHERICAL else DIAG
        rough = family._replace(shape=shape, sigma_kind=SHARED, equal_weights=False)
        held = 1 - _FIRST_FLAT * self.setting.has_flat
        theta = pack(rough, np.full(count, held / count), points[seeds], covariance)
        if k > 1:
            theta = self._run(self.setting._replace(family=rough), self.block, theta, 1.0, 6).theta
        weights, means, covariances = unpack(rough, theta)
        weights, means = ward_merge(weights, means, moves.pooled_metric(rough, theta), k)
        if family.equal_weights:
            weights[:] = weights.mean()
        known = self.setting.sigma**2 * np.eye(d)
        return pack(family, weights, means, known if self.setting.sigma else covariances[0])

    def _run(
        self,
        setting: Setting,
        block: Block,
        theta: Floats,
        tolerance: float,
        most_passes: int,
        bar: float = -math.inf,
    ) -> Summit:
        sweeper, climbers = self._tools(setting)
        k = len(theta)
        if k not in climbers:
            climbers[k] = Climber(setting, k, _MEMORY)
        # A sample's own noise is half a nat for each unknown, so its last digits mean nothing.
        tolerance = max(tolerance, 1e-4 * setting.unknowns(k) * self._is_sample)
        summit = climbers[k].climb(partial(sweeper, block), theta, tolerance, most_passes, bar)
        if self._is_sample and setting.family.sigma_kind == FREE:
            summit = summit._replace(score=summit.score - _luck(setting, block, summit.theta))
        self.spent += _CALL + summit.passes * pass_cost(setting.family, len(block.values), k)
        return summit

    def _tools(self, setting: Setting) -> tuple[Sweeper, dict[int, Climber]]:
        key = (setting.family, setting.has_flat)
        if key not in self._sweepers:
            self._sweepers[key] = Sweeper(setting, self._has_gaps, _NEGLIGIBLE), {}
        return self._sweepers[key]

    def _shares(self, theta: Floats) -> Floats:
        return self._tools(self.setting)[0].shares(self.block, theta)

    def _bar(self, k: int) -> float:
        return self.found[k][0].score if k in self.found else -math.inf


def _luck(setting: Setting, block: Block, theta: Floats) -> float:
    """What small components gain on a sample, and would not gain on the rest of the rows."""
    size = setting.family.d + 1 + setting.family.covariance_size
    counts = theta[:, HEAD, WEIGHT] * block.counts.sum()
    return float((0.6 * size + 6) * (1 / (1 + counts / (2 * size + 30))).sum())
