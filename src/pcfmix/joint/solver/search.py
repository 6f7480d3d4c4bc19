"""Find the best joint maximum: try many starts on a few groups, and finish the best on all.

The pooled data alone may not split peaks that the groups do. So beside the pooled fit, the starts
split each component of the joint fit with one fewer, or add one that a single group shows.
"""

import math
from collections.abc import Iterable, Iterator
from functools import cached_property

import numpy as np

from pcfmix._util.arrays import Floats
from pcfmix._util.errors import InputError
from pcfmix.joint.solver.climb import climb
from pcfmix.joint.solver.surface import JointSurface, Point

# Chosen by hand.
_FEWEST_GROUPS, _MOST_GROUPS, _ENOUGH_VALUES = 24, 256, 2e4
_ODD_GROUPS = 2
_MOST_SPLITS = 6
_MOST_FINISHED, _CLOSE, _SAME = 3, 3.0, 0.02  # the last two in nats


class JointSearch:
    def __init__(self, surface: JointSurface) -> None:
        self.surface = surface
        self._rough: dict[int, list[Point]] = {}
        self._best: dict[int, Point] = {}
        sizes, count = surface.sizes, surface.sizes.size
        wanted = np.clip(round(_ENOUGH_VALUES / sizes.mean()), _FEWEST_GROUPS, _MOST_GROUPS)
        # Groups from end to end of the range, and the largest.
        ranks = np.linspace(0, count - 1, min(wanted, count)).round().astype(np.int64)
        chosen = np.argsort(surface.centres(), kind="stable")[ranks]
        self._few = surface.sketched(np.union1d(chosen, np.argsort(-sizes, kind="stable")[:4]))

    def best(self, k: int, bar: float = -math.inf) -> Point:
        """A maximum far below the score `bar` is not taken to its last digits."""
        surface, rough = self.surface, self._maxima(k)
        is_partial = self._few.sizes.size < surface.sizes.size
        starts = [
            (point.peaks, surface.even_weights(k) if is_partial else point.weights)
            for point in rough[:_MOST_FINISHED]
            if point.score > rough[0].score - _CLOSE
        ]
        if is_partial:  # a component may be missing from the groups that were searched
            starts += [(peaks, surface.even_weights(k)) for peaks in self._pooled(k)[:1]]
        best: Point | None = None
        for peaks, weights in starts:
            found = climb(surface, peaks, weights, 1e-7, 300, max(bar, best.score if best else bar))
            if found and found.score > (best.score + 1e-4 if best else -math.inf):
                best = found
        is_spiky = best is None or (best.terms.penalty > _CLOSE and best.loglik > bar)
        if is_spiky and k > 1 and surface.unlabelled() is surface:
            smaller = self._best.get(k - 1) or self.best(k - 1)
            if best is None or smaller.score > best.score:
                best = _with_a_copy(surface, smaller)
        if best is None:
            raise InputError("these data have no joint fit under this model, apart from spikes")
        self._best[k] = best
        return best

    @cached_property
    def _relaxed(self) -> JointSearch:
        return JointSearch(self.surface.unlabelled())

    def _pooled(self, k: int) -> list[Floats]:
        return [peaks for peaks in self.surface.alone(k) if len(peaks) == k]

    def _maxima(self, k: int) -> list[Point]:
        """Distinct maxima on the few groups, best first."""
        if k not in self._rough:
            found: list[Point] = []
            for peaks, weights in self._starts(k):
                bar = found[0].score - _CLOSE if found else -math.inf
                end = climb(self._few, peaks, weights, 2e-3, 40, bar)
                is_sound = end is not None and end.score > -math.inf
                if end and is_sound and all(abs(end.score - x.score) > _SAME for x in found):
                    found = sorted([*found, end], key=lambda point: -point.score)
            self._rough[k] = found
        return self._rough[k]

    def _starts(self, k: int) -> Iterator[tuple[Floats, Floats]]:
        few = self._few
        even = few.even_weights(k)
        yield from ((peaks, even) for peaks in self._pooled(k))
        if self.surface.unlabelled() is not self.surface:
            yield from ((few.labelled(point.peaks), even) for point in self._relaxed._maxima(k)[:2])
            return
        if k > 1 and (smaller := self._maxima(k - 1)):
            parent = smaller[0]
            heaviest = np.argsort(-parent.terms.counts[:, : k - 1].sum(axis=0), kind="stable")
            for j in heaviest[:_MOST_SPLITS]:
                yield from (_split(parent, j, rows) for rows in few.halves(parent, j))
            yield from ((np.vstack([parent.peaks, row]), even) for row in self._strays(parent))

    def _strays(self, parent: Point) -> Iterable[Floats]:
        """From each of the groups that are fitted worst, the peak least like the parent's."""
        few, logliks = self._few, parent.terms.logliks
        misfits = (logliks / few.sizes - logliks.sum() / few.sizes.sum()) * np.sqrt(few.sizes)
        for group in np.argsort(misfits, kind="stable")[:_ODD_GROUPS].tolist():
            for own in few.alone(min(len(parent.peaks) + 1, 4), group)[:1]:
                yield own[few.distances(own, parent.peaks).min(axis=1).argmax()]


def without(surface: JointSurface, point: Point, j: int, bar: float) -> Point | None:
    """Refit with component j's weight given to its nearest neighbour."""
    rest = np.delete(np.arange(len(point.peaks)), j)
    weights = point.weights.copy()
    nearest = rest[surface.distances(point.peaks[[j]], point.peaks[rest]).argmin()]
    weights[:, nearest] += weights[:, j]
    return climb(surface.of(rest), point.peaks[rest], np.delete(weights, j, axis=1), 0.01, 60, bar)


def _split(parent: Point, j: int, rows: Floats) -> tuple[Floats, Floats]:
    weights = np.insert(parent.weights, j, parent.weights[:, j], axis=1)
    weights[:, j : j + 2] /= 2
    return np.vstack([parent.peaks[:j], rows, parent.peaks[j + 1 :]]), weights


def _with_a_copy(surface: JointSurface, parent: Point) -> Point:
    """The same densities, with the heaviest component twice."""
    j = int(parent.terms.counts[:, : len(parent.peaks)].sum(axis=0).argmax())
    peaks, weights = _split(parent, j, parent.peaks[[j, j]])
    return Point(peaks, weights, surface.terms(peaks, weights), parent.converged)
