"""The outlier terms that are worth a fit, given the values that a fit leaves improbable."""

import math
from collections.abc import Iterator
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from pcfmix._util.arrays import EMPTY, Bools, Floats, frozen
from pcfmix.data.evidence import Evidence
from pcfmix.data.gate import Limits
from pcfmix.data.histogram import Histogram
from pcfmix.data.screening.screen import Treatment
from pcfmix.data.screening.steps import fences
from pcfmix.data.screening.treat import FEWEST_FOR_A_SHAPE, fitted_tails
from pcfmix.data.sketch.noisy import NoisyPoints
from pcfmix.model.mixture import Mixture
from pcfmix.univariate.sample import Sample
from pcfmix.univariate.solver.improbable import depth_for, mark_improbable

# These are chosen by hand. They decide what is tried, and BIC decides what is kept.
_MOST = 0.3  # of the values: more are no outliers
_GROUP, _TIGHT = 0.1, 0.1  # a share of the values, this narrow for its distance, is a population
_MARGIN = 0.15  # of the bulk's range: how far past its last value the outliers begin
_ONE_SIDED = 0.1


class Proposal(NamedTuple):
    treatment: Treatment
    frees_a_component: bool


def proposals(sample: Sample, mixture: Mixture, as_gaussians: bool = False) -> Iterator[Proposal]:
    """With `as_gaussians`, each component is taken to have no more than a Gaussian's tails."""
    evidence, treatment = sample.evidence, sample.treatment
    values, counts = map(frozen, evidence.places)
    if values.size < 4:
        return
    if sample.conditions.background != "auto":  # it stretches to any value, so none is improbable
        low, high = fences(values, counts)
        if (is_far := (values < low) | (values > high)).any() and is_far.mean() < _MOST:
            yield Proposal(treatment._replace(bulk=_bulk(values, is_far, treatment.bulk)), False)
        return
    depth, seen = depth_for(evidence.n), 0.0
    reaches, slack = (
        _reaches(evidence, mixture, depth, as_gaussians),
        _slack(evidence, mixture, depth),
    )
    # First those that no component explains, and then those that only a broad one does.
    for is_strict in (False, True) if mixture.standard.is_plain else (False,):
        is_far = np.empty(values.size, np.bool_)
        count = mark_improbable(values, counts, slack, reaches, depth * is_strict, is_far)
        if count > seen and _may_be_outliers(evidence, is_far):
            for each in _treatments(sample, is_far, mixture.log):
                yield Proposal(each, is_strict and mixture.k > 1)
        seen = count


def _reaches(evidence: Evidence, mixture: Mixture, depth: float, as_gaussians: bool) -> Floats:
    family, parameters, error = mixture.standard, mixture.parameters, evidence.setup.base_error
    counts, widths = evidence.n * mixture.weights, np.hypot(parameters[:, 2], error)
    if family.name == "gaussian" or as_gaussians:
        low, high = family.outward(parameters[:, 1] + depth * widths * np.array([[-1.0], [1.0]]))
    else:
        chance = NormalDist().cdf(-depth)
        low, high = family.quantiles(parameters, np.array([chance, 1 - chance])).T
    half = evidence.setup.step / 2
    return np.column_stack([counts, low - half, high + half, parameters[:, 2]])


def _slack(evidence: Evidence, mixture: Mixture, depth: float) -> Floats:
    if isinstance(source := evidence.source, Histogram):
        return frozen(np.diff(source.closed_edges())[source.counts > 0] / 2)
    if isinstance(source, NoisyPoints):
        extra = depth * (source.errors - evidence.setup.base_error).clip(0.0)
        return frozen(extra * np.abs(source.values) if mixture.log else extra)
    return EMPTY


def _may_be_outliers(evidence: Evidence, is_far: Bools) -> bool:
    values, counts = evidence.places
    far, count = values[is_far], counts[is_far].sum()
    if count + evidence.terms.tails.size > _MOST * evidence.total or (~is_far).sum() < 3:
        return False
    if count < max(_GROUP * evidence.total, 5):
        return True
    first, middle, last = far[
        counts[is_far].cumsum().searchsorted(count * np.array([0.25, 0.5, 0.75]))
    ]
    return bool(last - first > _TIGHT * abs(middle - np.median(values[~is_far])))


def _bulk(values: Floats, is_far: Bools, within: Limits, is_log: bool = False) -> Limits:
    """Limits around the probable values, which stop short of any other beyond them."""
    places = np.log(values) if is_log else values
    first, last = np.flatnonzero(~is_far)[[0, -1]].tolist()
    margin = _MARGIN * (places[last] - places[first])
    below = (places[first] - places[first - 1]) / 2 if first else margin
    above = (places[last + 1] - places[last]) / 2 if last + 1 < values.size else margin
    limits = np.array([places[first] - min(below, margin), places[last] + min(above, margin)])
    low, high = (np.exp(limits) if is_log else limits).clip(*within).tolist()
    return low, high


def _treatments(sample: Sample, is_far: Bools, is_log: bool) -> list[Treatment]:
    """Tails beyond the bulk, or even scatter: the one that suits the far values better comes first."""
    evidence, now, (values, counts) = sample.evidence, sample.treatment, sample.evidence.places
    is_log = is_log and evidence.extent[0] > 0
    bulk = _bulk(values, is_far, now.bulk, is_log)
    if isinstance(source := evidence.source, Histogram):  # a bin is not shared
        edges, (first, last) = source.closed_edges(), values[~is_far][[0, -1]]
        bulk = float(edges[edges.searchsorted(first) - 1]), float(edges[edges.searchsorted(last)])
    is_beyond, count = (values < bulk[0]) | (values > bulk[1]), float(counts[is_far].sum())
    has_inner, is_many = bool((is_far & ~is_beyond).any()), count >= FEWEST_FOR_A_SHAPE
    low, high = evidence.extent
    even = -count * math.log(high - low)
    options = [(even, now._replace(background="flat"))] * (is_many or has_inner)
    if is_beyond.any():
        tailed = now._replace(bulk=bulk, is_log=is_log)
        tails, loglik = fitted_tails(evidence, tailed)
        # A tail that starts at the bulk's edge goes on under the peaks.
        is_under = has_inner or (is_many and not is_log and tails.size * tails.power > 2)
        loglik -= (count - tails.size) * math.log(bulk[1] - bulk[0]) + math.log(evidence.n) / 2
        options.append((loglik, tailed._replace(background="flat" if is_under else None)))
    ranked = [treatment for _, treatment in sorted(options, key=lambda option: -option[0])]
    return [ranked[0]] if ranked[0].bulk != now.bulk or not now.background else []


def may_be_a_tail(before: Evidence, after: Evidence, mixture: Mixture) -> bool:
    """Whether the outliers lie to one side of the peaks and close by, as a skewed tail would."""
    values, counts = before.places
    _, lows, highs, _ = _reaches(after, mixture, depth_for(after.n), False).T
    low, high = (
        max(lows.min(), after.terms.tails.limits[0]),
        min(highs.max(), after.terms.tails.limits[1]),
    )
    below, above = counts[values < low].sum(), counts[values > high].sum()
    if min(below, above) > _ONE_SIDED * (below + above):
        return False
    if not below + above:
        return True
    gap = values[values > high][0] - high if above > below else low - values[values < low][-1]
    return bool(gap < high - low)
