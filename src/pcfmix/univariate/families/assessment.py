"""Errors and the verdict's signs for a fit of any family, from the curvature at its maximum."""

from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass, field
from functools import cached_property
from threading import RLock

import numpy as np

from pcfmix._util.arrays import Floats, Ints
from pcfmix.inference.criteria import chance_gain
from pcfmix.inference.diagnose import Doubt, NormalAssessment, delta_errors, where
from pcfmix.model.model import FREE, KNOWN, fill_out
from pcfmix.results.estimates import LEVEL, normal_depth
from pcfmix.univariate.families.search import Search
from pcfmix.univariate.families.surface import STAY, End, Surface, as_gaussians, moved, table_slopes
from pcfmix.univariate.neighbours import absorbing
from pcfmix.univariate.solver.families.densities import (
    CENTRE,
    FIELDS,
    KIND,
    LOG_SCALE,
    LOG_WEIGHT,
    SKEW,
    SKEWED,
)
from pcfmix.univariate.solver.families.evaluate import GRADIENT
from pcfmix.univariate.solver.spikes import UNSEEN
from pcfmix.univariate.solver.starts import MANY
from pcfmix.univariate.solver.work import CURRENT

_VAGUE = 5.0  # chosen by hand
_LEAN = 4.5  # beyond it a skew is so near ±1 that rounding would hide its curvature


class Curvature:
    """The information at a maximum, in the unknowns that no bound holds."""

    def __init__(self, surface: Surface, end: End) -> None:
        self.surface, self.theta, self.k = surface, end.theta.copy(), len(end.components)
        is_skewed = self.theta[:, KIND] == SKEWED
        self.theta[is_skewed, SKEW] = self.theta[is_skewed, SKEW].clip(-_LEAN, _LEAN)
        surface.climb(self.theta, STAY, is_scored=False)
        room = surface.room
        assert room is not None
        size, derivatives = FIELDS * len(self.theta), room.derivatives[CURRENT]
        self.pressed = room.pressed[CURRENT, :size].reshape(-1, FIELDS).copy()
        lower, gradient = np.tril(derivatives[:size, :size]), derivatives[GRADIENT, :size]
        information = lower + np.tril(lower, -1).T
        # At a skew of ±1 the likelihood still slopes, and that is no curvature in the skew itself.
        at = np.flatnonzero(is_skewed) * FIELDS + SKEW
        information[at, at] -= 2 * np.tanh(self.theta[is_skewed, SKEW]) * gradient[at]
        weights = np.zeros(size)
        weights[: FIELDS * self.k : FIELDS] = np.exp(self.theta[: self.k, LOG_WEIGHT])
        information += surface.view.cells.total * np.outer(weights, weights)

        slots = room.slots[:size]
        moves = (slots[:, None] == np.arange(slots.max() + 1)) * room.units[:size, None]
        is_held = np.abs(self.pressed).ravel() @ moves > 0
        self.moves, self.held = moves[:, ~is_held], moves[:, is_held]
        self.information = self.moves.T @ information @ self.moves

    def slopes(self, moves: Floats) -> Floats:
        return table_slopes(self.surface, self.theta[: self.k], moves)

    @cached_property
    def errors(self) -> Floats:
        found = delta_errors(self.information, self.slopes(self.moves), self.slopes(self.held))
        return found.reshape(self.k, -1)

    def along_each_centre(self) -> list[Floats]:
        """The parameters at the two 95% limits of each centre."""
        rows = self.moves[CENTRE : FIELDS * self.k : FIELDS]
        paths = rows @ np.linalg.pinv(self.information, hermitian=True)
        paths *= normal_depth(LEVEL) / np.sqrt(np.abs((paths * rows).sum(axis=1)) + 1e-300)[:, None]
        changes = (np.vstack([paths, -paths]) @ self.moves.T).reshape(2 * self.k, -1, FIELDS)
        changes[..., LOG_SCALE:] = changes[..., LOG_SCALE:].clip(-1.0, 1.0)  # some are all but open
        return list(moved(self.surface, self.theta[: self.k], changes.reshape(2 * self.k, -1)))


@dataclass(eq=False)
class FamilyAssessment(NormalAssessment):
    """`origins` says which component of `end` each of the k reported ones is, or copies."""

    search: Search
    end: End
    origins: Ints
    _lock: RLock = field(default_factory=RLock, init=False)  # a search has working memory

    @cached_property
    def curvature(self) -> Curvature:
        with self._lock:
            return Curvature(self.search.full, self.end)

    @cached_property
    def errors(self) -> Floats:  # type: ignore[override]
        errors, model = self.curvature.errors[self.origins], self.model
        errors[np.bincount(self.origins)[self.origins] > 1] = np.inf
        if model.equal_weights or self.mixture.k == 1:
            errors[:, 0] = 0.0
        if model.sigma_kind == KNOWN:
            errors[:, model.names.index("scales" if model.standard.log else "sigmas")] = 0.0
        return errors

    @property
    def counts(self) -> Floats:
        return self.end.counts[self.origins, 0]

    @property
    def compared(self) -> Ints:
        """The centres and the scales, since a long tail blurs a mean and a sigma."""
        names = self.model.names
        centre, scale = (
            ("medians" if "medians" in names else "means"),
            ("scales" if "scales" in names else "sigmas"),
        )
        return np.array(
            [names.index(name) for name in (centre, scale)[: 1 + (self.model.sigma_kind == FREE)]]
        )

    def compare(self, points: Set[int]) -> Mapping[int, Doubt]:
        """A component is not crowded by one whose errors are many times its own."""
        crowded = super().compare(points)
        spans = self.errors[:, self.compared[0]] / (self.mixture.medians if self.mixture.log else 1)
        doubts = {}
        for j, doubt in crowded.items():
            vague = where(spans > _VAGUE * spans[j])
            if self.shortfalls({*points, *vague})[j] >= 1:
                doubts[j] = doubt
        return doubts

    def signs(self) -> Mapping[Doubt, Iterable[int]]:
        theta, counts, origins = self.end.components, self.end.counts, self.origins
        pressed, surface = self.curvature.pressed[: len(theta)], self.search.full
        expected = surface.population(theta, counts) * np.exp(theta[:, LOG_WEIGHT])
        is_unseen = counts[: len(theta), 0] < UNSEEN * expected
        is_unseen |= (pressed[:, CENTRE] != 0) | (pressed[:, LOG_SCALE] > 0)
        setup = self.search.reading.evidence.setup
        ends = self.mixture.standard.quantiles(
            self.mixture.parameters, np.array([UNSEEN, 1 - UNSEEN])
        )
        is_censored = (ends[:, 1] < setup.censor[0]) | (ends[:, 0] > setup.censor[1])
        is_narrow = (pressed[:, LOG_SCALE] < 0) & (not setup.errors)
        with self._lock:
            spare = self._spare()
        return {
            Doubt.COPY: where(np.bincount(origins)[origins] > 1),
            Doubt.SPARE: where(np.isin(origins, list(spare))),
            Doubt.UNSEEN: where(is_unseen[origins] | is_censored),
            Doubt.UNDERSAMPLED if setup.is_binned else Doubt.LONE: where(is_narrow[origins]),
        }

    def _spare(self) -> set[int]:
        """Those missing from a smaller fit that is about as good, and those that absorb them."""
        search, end, k = self.search, self.end, len(self.end.components)
        spare: set[int] = set()
        if k == 1:
            return spare
        bar = search.summary(k).climb(end.theta).score - chance_gain(self.model, k)
        gaussians, fits = as_gaussians(end.components), search.without_each(end)
        for fit in [*fits, *(search.rough(k - 1)[:1] if k <= MANY else ())]:
            if fit.score > bar:
                spare |= absorbing(gaussians, as_gaussians(fit.components))
        return spare

    def extremes(self) -> list[Floats] | None:
        if self.doubts:
            return None
        return [fill_out(end, self.mixture.k)[0] for end in self.curvature.along_each_centre()]

    @cached_property
    def _separations(self) -> Floats:
        _, centres, logs = as_gaussians(self.end.components)[self.origins].T
        gaps = np.abs(centres - centres[:, None]) / np.exp(np.maximum(logs, logs[:, None]))
        return gaps + np.diag(np.full(centres.size, np.inf))
