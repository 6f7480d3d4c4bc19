"""The verdict on the shared components, and one group's view of it."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from pcfmix.base.arrays import Floats
from pcfmix.data.model import Model
from pcfmix.estimators.joint.search import without
from pcfmix.estimators.joint.surface import JointSurface, Point
from pcfmix.estimators.joint.unbiased import Unbiased
from pcfmix.estimators.likelihood.spikes import FEWEST_VALUES
from pcfmix.inference.joint.errors import JointErrors, joint_errors, weight_limits
from pcfmix.inference.likelihood import neighbours
from pcfmix.inference.likelihood.landscape import LEVEL, normal_depth
from pcfmix.inference.multivariate import need
from pcfmix.inference.multivariate.assessment import MultivariateAssessment, StoredAssessment


@dataclass(frozen=True)
class SharedAssessment(MultivariateAssessment):
    """`mixture` has the groups' pooled weights. In one dimension it has one column, and its sigmas
    include a measurement error of `blur`, as do `errors`. The estimates are those of `maximum`,
    unless there is a `correction` for its bias.
    """

    surface: JointSurface
    maximum: Point
    blur: float
    correction: Unbiased | None = None

    @property
    def point(self) -> Point:
        return self.correction.point if self.correction else self.maximum

    @cached_property
    def joint(self) -> JointErrors:
        return joint_errors(self.surface, self.point, self.correction and self.correction.axes)

    @cached_property
    def estimates(self) -> Floats:
        return np.column_stack([self.mixture.weights, self.surface.outward(self.point.peaks)[0]])

    @cached_property
    def errors(self) -> Floats:
        errors = np.column_stack([np.zeros(self.mixture.k), self.joint.shared])
        if not self.blur:
            errors[self._is_held, 2] = np.inf
        return errors

    @cached_property
    def own_errors(self) -> Floats:
        """`errors`, for sigmas without the blur."""
        errors, widths = self.errors.copy(), self.estimates[:, 2]
        if self.blur:
            with np.errstate(divide="ignore"):
                is_free = errors[:, 2] > 0
                errors[is_free, 2] *= (widths / self.unblurred(widths))[is_free]
        return errors

    def unblurred(self, widths: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            rest = 1 - (self.blur / widths) ** 2 if self.blur else np.ones_like(widths)
        return widths * np.sqrt(np.where(rest > 1e-12, rest, 0.0))

    def limits(self, level: float) -> Floats:
        limits = super().limits(level)
        limits[:, 2] = self.unblurred(limits[:, 2]) if self.blur else limits[:, 2]
        return limits

    def weight_limits(self, weights: Floats, groups: Any, level: float) -> Floats:
        """For the `weights` of one group, or of several."""
        is_doubted = np.isin(np.arange(self.mixture.k), list(self.unresolved))
        sizes = self.surface.sizes[groups, None]
        depths = normal_depth(level) * (1.0 + is_doubted)  # as the shared limits are widened
        limits = weight_limits(weights, self.joint.weights[groups], sizes, depths)
        spare = list(self._spare)
        limits[..., spare, 0] = 0.0
        most = np.minimum(weights[..., spare].sum(axis=-1, keepdims=True), 1.0)
        limits[..., spare, 1] = np.maximum(limits[..., spare, 1], most)
        return limits

    def notes(self) -> list[str]:
        unsaid = " in every column" * (self.family.d == 1)
        return [note.replace(unsaid, "") for note in super().notes()]

    @property
    def _is_held(self) -> Any:
        moves = self.surface.outward(self.point.peaks)[1]
        return moves[:, -1, self.point.terms.is_held].any(axis=1)

    def _own_doubts(self) -> dict[int, str]:
        counts = self.point.terms.counts.sum(axis=0)
        doubts = {}
        for j in range(self.mixture.k):
            if 0.5 < counts[j] < FEWEST_VALUES:
                doubts[j] = "it accounts for a single value, which is no population"
            elif j in self._spare:
                doubts[j] = "the groups together are fitted about as well without it"
            elif self._is_held[j] and not self.blur:
                doubts[j] = "it is narrower than the values show, so its sigma is an upper limit"
        return doubts

    @cached_property
    def _spare(self) -> set[int]:
        """Those that gain no more than chance would, over all the groups or in any one."""
        k, point, sizes = self.mixture.k, self.maximum, self.surface.sizes
        alone = need.chance_gain(self.family, k)
        if self.family.d == 1:
            alone = neighbours.chance_gain(Model(self.family.sigma_kind, 0.0, False), k)
        # Chance picks the best way to differ, and every further group has a weight to follow it:
        # the law of a random matrix's largest singular value. Small groups gain a little more.
        freedom = float((1 + 1 / np.maximum(sizes[1:], 1.0)).sum())
        together = (math.sqrt(2 * alone) + math.sqrt(freedom)) ** 2 / 2
        spare = set()
        for j in range(k if k > 1 else 0):
            smaller = without(self.surface, point, j, point.score - together)
            if smaller is not None and (loss := point.score - smaller.score) < together:
                most = (point.terms.logliks - smaller.terms.logliks).max()
                if loss < alone or most < 2 * (alone + math.log(sizes.size)):
                    spare.add(j)
        return spare


@dataclass(frozen=True)
class GroupAssessment(MultivariateAssessment):
    """`mixture` has this group's weights."""

    shared: SharedAssessment
    group: int

    @cached_property
    def errors(self) -> Floats:
        by_weight = self.shared.joint.weights[self.group]
        return np.column_stack([by_weight, self.shared.own_errors[:, 1:]])

    @property
    def unresolved(self) -> set[int]:
        return self.shared.unresolved

    def limits(self, level: float) -> Floats:
        limits = self.shared.limits(level)
        limits[:, 0] = self.shared.weight_limits(self.mixture.weights, self.group, level)
        return limits

    def notes(self) -> list[str]:
        return self.shared.notes()

    def stored(self) -> StoredAssessment:
        return replace(super().stored(), own_limits=self.limits(LEVEL))

    def extremes(self) -> list[Floats] | None:
        ends = self.shared.extremes()
        if ends is None or self.family.d > 1:
            return ends
        sigmas = self.shared.unblurred(self.shared.estimates[:, 2])
        return [np.column_stack([self.mixture.weights, means, sigmas]) for means in ends]

    def _own_doubts(self) -> dict[int, str]:
        return self.shared._own_doubts()
