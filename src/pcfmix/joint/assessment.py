"""Errors and the verdict of a joint fit's shared components, and one group's view of them."""

import math
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from pcfmix._util.arrays import Bools, Floats
from pcfmix.data.evidence import Evidence
from pcfmix.inference.criteria import chance_gain
from pcfmix.inference.diagnose import REASONS, Doubt, NormalAssessment, where
from pcfmix.joint.solver.climb import reduce
from pcfmix.joint.solver.search import without
from pcfmix.joint.solver.surface import JointSurface, Point
from pcfmix.joint.solver.unbiased import Unbiased
from pcfmix.model.mixture import Mixture
from pcfmix.multivariate import need
from pcfmix.notes import Note
from pcfmix.results.estimates import ByName, normal_depth
from pcfmix.results.record import Assessment, Unproven
from pcfmix.univariate.fitted import FittedValues

# These are chosen by hand.
_FLAT = 1e-11  # of the information that labelled values would give
_EMPTY = 1e-3  # of one value
_OPEN = 10.0  # a larger error on a weight says nothing


class JointErrors(NamedTuple):
    weights: Floats  # (g, k)
    shared: Floats  # (k, r), laid out as `JointSurface.outward`
    axes: Floats  # (k, r, p), of the shared estimates' error ellipsoid


def reported_weights(surface: JointSurface, point: Point) -> Floats:
    """The components' weights (g, k), exactly 0 where the maximum lies there."""
    k, sizes = len(point.peaks), np.maximum(surface.sizes, 1.0)[:, None]
    weights = point.weights[:, :k] / point.weights[:, :k].sum(axis=1, keepdims=True)
    weights[(weights < np.maximum(_EMPTY / sizes, 3e-12)) & (point.terms.slopes[:, :k] < 0)] = 0.0
    return weights / weights.sum(axis=1, keepdims=True)


def joint_errors(surface: JointSurface, point: Point, known_axes: Floats | None) -> JointErrors:
    """Each error allows for all the other parameters, the groups' and the shared.

    At a bound the likelihood still slopes. Its slope squared is added to the curvature there: a
    steep one pins the parameter, a slight one leaves it free, and in between 1.96 errors is about
    where the likelihood has fallen by 1.92.

    Unbiased estimates bring `known_axes` for their shared unknowns.
    """
    k = len(point.peaks)
    weights = np.maximum(point.weights, 0.1 * _EMPTY / np.maximum(surface.sizes, 1.0)[:, None])
    weights /= weights.sum(axis=1, keepdims=True)
    terms = surface.terms(point.peaks, weights)
    on_weights, on_shared = (
        np.minimum(terms.slopes, 0.0) ** 2,
        (terms.gradient * terms.is_active) ** 2,
    )
    for firmness in (1.0, 4.0, 16.0, 1e3, 1e9):  # past a bound, the curvature may have any sign
        inverses, follow, curvatures, axes = reduce(
            terms, firmness * on_weights, firmness * on_shared
        )
        if known_axes is not None:
            curvatures, axes = np.ones(len(known_axes)), known_axes
        if (curvatures > _FLAT).all():
            break

    def errors_of(moves: Floats, variances: Floats | float = 0.0) -> Floats:
        along = np.abs(moves)
        errors = np.hypot.reduce(moves / roots, axis=-1, initial=0.0)
        is_open = along @ (curvatures <= _FLAT) > 1e-4 * along.sum(axis=-1)
        return np.where(is_open, np.inf, np.hypot(errors, np.sqrt(np.abs(variances))))

    roots = np.sqrt(np.maximum(curvatures, _FLAT))
    shares = weights[:, :k] / weights[:, :k].sum(axis=1, keepdims=True)
    by_step = shares[..., None] * (np.eye(k) - shares[:, None])
    alone = ((by_step @ inverses[:, :k, :k]) * by_step).sum(axis=-1)
    by_weight = errors_of(by_step @ follow[:, :k] @ axes, alone)
    moves = surface.outward(point.peaks)[1] @ axes
    return JointErrors(
        np.where(by_weight > _OPEN, np.inf, by_weight), errors_of(moves), moves / roots
    )


def weight_limits(weights: Floats, errors: Floats, sizes: Floats, depths: Floats) -> Floats:
    """Wilson's interval, with the variance that overlap adds to that of counting: (..., 2)."""
    added = np.maximum(np.minimum(errors, _OPEN) ** 2 - weights * (1 - weights) / sizes, 0.0)
    pull = depths**2 / sizes
    centres = (weights + pull / 2) / (1 + pull)
    square = pull * weights * (1 - weights) + pull**2 / 4 + (1 + pull) * depths**2 * added
    limits = centres[..., None] + (np.sqrt(square) / (1 + pull))[..., None] * (-1, 1)
    return np.where(errors[..., None] == 0, weights[..., None], limits.clip(0.0, 1.0))


@dataclass(eq=False)
class SharedAssessment(NormalAssessment):
    """`mixture` has the groups' pooled weights. In one dimension it has one column, and its sigmas
    include a measurement error of `base_error`, as do `errors`. The estimates are those of
    `maximum`, unless there is a `correction` for its bias.
    """

    surface: JointSurface
    maximum: Point
    base_error: float
    correction: Unbiased | None = None
    pooled: Evidence | None = None  # for one column

    reasons: ClassVar[Mapping[Doubt, str]] = REASONS | {
        Doubt.EMPTY: "the groups together are fitted about as well without it",
        Doubt.SPARE: "the groups together are fitted about as well without it",
        Doubt.UNDERSAMPLED: "it is narrower than the values show, so its sigma is an upper limit",
    }

    @property
    def point(self) -> Point:
        return self.correction.point if self.correction else self.maximum

    @cached_property
    def joint(self) -> JointErrors:
        return joint_errors(self.surface, self.point, self.correction and self.correction.axes)

    @cached_property
    def table(self) -> Floats:
        return np.column_stack([self.mixture.weights, self.surface.outward(self.point.peaks)[0]])

    @cached_property
    def errors(self) -> Floats:  # type: ignore[override]
        errors = np.column_stack([np.zeros(self.mixture.k), self.joint.shared])
        if not self.base_error:
            errors[self._is_at_floor, 2] = np.inf
        if self.model.derived:  # one that is not known, and that nothing moves, is at a bound
            is_held = (errors == 0) & (
                np.isinf(self.table) | np.isin(self.model.names, [*self.model.standard.own])
            )
            errors[is_held] = np.inf
        return errors

    @cached_property
    def own_errors(self) -> Floats:
        """`errors`, for sigmas without the base error."""
        errors, widths = self.errors.copy(), self.table[:, 2]
        if self.base_error:
            with np.errstate(divide="ignore"):
                is_free = errors[:, 2] > 0
                errors[is_free, 2] *= (widths / self.intrinsic(widths))[is_free]
        return errors

    def intrinsic(self, widths: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            rest = 1 - (self.base_error / widths) ** 2 if self.base_error else np.ones_like(widths)
        return widths * np.sqrt(np.where(rest > 1e-12, rest, 0.0))

    def limits(self, level: float) -> Floats:
        limits = super().limits(level)
        limits[:, 2] = self.intrinsic(limits[:, 2]) if self.base_error else limits[:, 2]
        return limits

    def weight_limits(self, weights: Floats, groups: int | slice, level: float) -> Floats:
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

    @property
    def _is_at_floor(self) -> Bools:
        return self.surface.is_at_floor(self.point)

    @property
    def counts(self) -> Floats:
        return self.point.terms.counts.sum(axis=0)[: self.mixture.k]

    def signs(self) -> Mapping[Doubt, Iterable[int]]:
        held = () if self.base_error else where(self._is_at_floor)
        empty = where(self.counts <= 0.5)
        return {Doubt.EMPTY: empty, Doubt.SPARE: self._spare, Doubt.UNDERSAMPLED: held}

    def _chance_gain(self, alone: float) -> float:
        """Chance picks the best way to differ, and every further group has a weight to follow it:
        the law of a random matrix's largest singular value. Small groups gain a little more.
        """
        freedom = float((1 + 1 / np.maximum(self.surface.sizes[1:], 1.0)).sum())
        return (math.sqrt(2 * alone) + math.sqrt(freedom)) ** 2 / 2

    def mixture_with(self, weights: Floats) -> Mixture:
        """For one column, the components with these weights."""
        parameters = self.surface.parameters(self.point.peaks)
        if parameters is None:
            parameters = np.column_stack(
                [weights, self.table[:, 1], self.intrinsic(self.table[:, 2])]
            )
        return Mixture.from_parameters(
            np.column_stack([weights, parameters[:, 1:]]), self.model.standard
        )

    @cached_property
    def unproven_splits(self) -> list[Unproven]:
        """As for the pooled values. One population cannot be two whose ratio varies by group."""
        if self.pooled is None or self.model.is_asserted:
            return []
        mixture, model = self.mixture_with(self.mixture.weights), self.model._replace(shape="")
        weights, k = self.surface.sizes @ self.point.weights, self.mixture.k
        terms = np.array([np.log(weights[k:].sum() / weights[:k].sum() + 1e-300), 0.0, 0.0])
        data = FittedValues(self.pooled, mixture, terms)
        peaks = data.peaks_of(ByName(dict.fromkeys(("weights", "means"), np.zeros(k))))
        return data.unproven_of(model, peaks, self.unresolved, False, self._varies)

    def _varies(self, part: list[int]) -> bool:
        point, tied = self.maximum, self.maximum.weights.copy()
        totals = point.terms.counts[:, part].sum(axis=0)
        tied[:, part] = np.outer(tied[:, part].sum(axis=1), totals / totals.sum())
        loss = point.loglik - self.surface.terms(point.peaks, tied).logliks.sum()
        return bool(
            loss > (len(part) - 1) * self._chance_gain(chance_gain(self.model, self.mixture.k))
        )

    @cached_property
    def _spare(self) -> set[int]:
        """Those that gain no more than chance would, over all the groups or in any one."""
        k, point, sizes = self.mixture.k, self.maximum, self.surface.sizes
        if k == 1:
            return set()
        alone = (chance_gain if self.model.d == 1 else need.chance_gain)(self.model, k)
        together = self._chance_gain(alone)
        spare = set()
        for j in range(k):
            smaller = without(self.surface, point, j, point.score - together)
            if smaller is not None and (loss := point.score - smaller.score) < together:
                most = (point.terms.logliks - smaller.terms.logliks).max()
                if loss < alone or most < 2 * (alone + math.log(sizes.size)):
                    spare.add(j)
        return spare


@dataclass(eq=False)
class GroupAssessment(Assessment):
    shared: SharedAssessment
    group: int
    weights: Floats

    @cached_property
    def errors(self) -> Floats:  # type: ignore[override]
        by_weight = self.shared.joint.weights[self.group]
        return np.column_stack([by_weight, self.shared.own_errors[:, 1:]])

    @cached_property
    def unresolved(self) -> Set[int]:  # type: ignore[override]
        return self.shared.unresolved

    def limits(self, level: float) -> Floats:
        limits = self.shared.limits(level)
        limits[:, 0] = self.shared.weight_limits(self.weights, self.group, level)
        return limits

    def notes(self) -> list[Note]:
        return self.shared.notes()

    def unproven(self) -> list[Unproven]:
        return self.shared.unproven_splits

    def extremes(self) -> list[Floats] | None:
        ends = self.shared.extremes()
        if ends is None or self.shared.model.d > 1:
            return ends
        if not self.shared.model.standard.is_plain:
            return []
        sigmas = self.shared.intrinsic(self.shared.table[:, 2])
        return [np.column_stack([self.weights, means, sigmas]) for means in ends]
