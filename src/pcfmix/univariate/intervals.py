"""Confidence intervals: the extent of every mixture that the likelihood does not rule out."""

import math
from typing import NamedTuple

import numpy as np

from pcfmix._util.arrays import Bools, Floats
from pcfmix.inference.criteria import chance_gain
from pcfmix.model.model import FREE
from pcfmix.model.rules import LOG_SIGMA, LOG_WEIGHT, MEAN
from pcfmix.results.estimates import LEVEL, normal_depth
from pcfmix.univariate.neighbours import lacks_a_place, rival_maxima
from pcfmix.univariate.profile import Landscape, Profiler, Traces
from pcfmix.univariate.solver.maximise import Maximum, finish
from pcfmix.univariate.solver.starts import MANY


class Region(NamedTuple):
    """A confidence region, in the solver's terms. Limits have shape (components, 3, 2)."""

    limits: Floats  # of the k components in order of mean, over the whole region
    local_limits: Floats  # of the fitted components, each followed from where it is
    traces: Traces
    rivals: list[Maximum]


def explore(landscape: Landscape, level: float) -> Region:
    """Map the region around a fit: its own profiles, its rivals', and those of a smaller fit."""
    surface, best, k = landscape.surface, landscape.best, landscape.k
    depths = normal_depth(level) * landscape.deepening
    traces = landscape.traces(level)
    bar = best.score - depths.max() ** 2 / 2

    # Among many components, rivals are sought only if one is weakly needed.
    is_whole = len(best.theta) == k and not landscape.core
    parents = [] if not is_whole else landscape.parents if k <= MANY else landscape.smaller
    rivals = [] if landscape.core else rival_maxima(surface, best, parents[:2], bar)
    reduced = Landscape(surface, landscape.core, k) if landscape.core else landscape
    others = [Profiler(surface, rival, best.score) for rival in rivals]
    others += [reduced.profiler] if landscape.core else []
    # A smaller fit belongs to the region for as long as the verdict could not tell it apart.
    scale = (normal_depth(level) / normal_depth(LEVEL)) ** 2
    # One that only lacks an empty place is on that weight's own profile.
    while fits := [fit for fit in reduced.smaller if not lacks_a_place(reduced.best.iterate, fit)]:
        if reduced.best.score - fits[0].score > scale * chance_gain(
            best.rules, len(reduced.best.theta)
        ):
            break
        if (smaller := finish(surface.data, fits[0], surface.work)).score == -np.inf:
            break
        reduced = Landscape(surface, smaller, k)
        others.append(reduced.profiler)
    if landscape.core:
        others = others[-1:]  # its spare components can sit anywhere, which covers the rest
    limits = _hull(landscape.profiler, traces, k)
    for other in others:
        limits = _widest(limits, _hull(other, other.trace_all(np.full(k, depths.max())), k))
    return Region(limits, _own_limits(best, traces), traces, rivals)


def _own_limits(maximum: Maximum, traces: Traces) -> Floats:
    limits = np.repeat(maximum.theta[..., None], 2, axis=2)
    slots = maximum.slots.reshape(-1, 3)
    for (j, field, side), trace in traces.items():
        limits[slots[:, field] == slots[j, field], field, (side + 1) // 2] = trace.limit
    return limits


def _hull(profiler: Profiler, traces: Traces, k: int) -> Floats:
    """The limits of each of k components, numbered by mean, over the mixtures on the traces."""
    maximum = profiler.maximum
    points = []
    for (j, field, _), trace in traces.items():
        end = trace.points[-1].copy()
        end[maximum.slots[field::3] == maximum.slots[3 * j + field], field] = trace.limit
        points += [*trace.points, end]
    cloud, rules = np.array(points or [maximum.theta]), maximum.rules
    if not rules.is_labelled:  # a labelled component stays itself
        order = np.argsort(cloud[..., MEAN], kind="stable")
        cloud = np.take_along_axis(cloud, order[..., None], axis=1)
    for j in _told_apart_by_width_alone(maximum, traces):
        widening = maximum.theta[j + 1, LOG_SIGMA] - maximum.theta[j, LOG_SIGMA]
        crossed = widening * cloud[:, j + 1, LOG_SIGMA] < widening * cloud[:, j, LOG_SIGMA]
        cloud[crossed, j : j + 2] = cloud[crossed, j : j + 2][:, ::-1]
    limits = np.stack([cloud.min(axis=0), cloud.max(axis=0)], axis=-1)
    limits[:, LOG_WEIGHT] = np.minimum(limits[:, LOG_WEIGHT], 0.0)
    if rules.equal_weights:  # a merged component is several equal ones
        copies = np.rint(k * np.exp(maximum.theta[:, LOG_WEIGHT])).astype(np.int64)
        limits = np.repeat(limits, copies, axis=0)
    for _ in range(k - len(limits)):
        # A spare component of no weight can sit anywhere, and renumbers those after it.
        limits = _widest(
            np.concatenate([limits[:1], limits]), np.concatenate([limits, limits[-1:]])
        )
        limits[0, MEAN, 0], limits[-1, MEAN, 1] = -np.inf, np.inf
        limits[:, LOG_WEIGHT, 0] = -np.inf
        if rules.sigma_kind == FREE:
            limits[:, LOG_SIGMA] = -np.inf, np.inf
    if rules.equal_weights:
        limits[:, LOG_WEIGHT] = -math.log(k)
    return limits


def _told_apart_by_width_alone(maximum: Maximum, traces: Traces) -> list[int]:
    """Neighbours j and j + 1 whose order by mean is chance, but whose sigmas clearly differ."""
    if maximum.rules.is_labelled:
        return []
    are_apart = are_disjoint(_own_limits(maximum, traces))
    return np.flatnonzero(are_apart[:, LOG_SIGMA] & ~are_apart[:, MEAN]).tolist()


def are_disjoint(limits: Floats) -> Bools:
    """For each component and the next, in each field."""
    return np.maximum(limits[:-1], limits[1:])[..., 0] > np.minimum(limits[:-1], limits[1:])[..., 1]


def _widest(a: Floats, b: Floats) -> Floats:
    return np.stack([np.minimum(a[..., 0], b[..., 0]), np.maximum(a[..., 1], b[..., 1])], axis=-1)
