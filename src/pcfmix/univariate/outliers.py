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
from pcfmix.data.screening.treat import fitted_tails
from pcfmix.data.sketch.noisy import NoisyPoints
from pcfmix.data.terms import FEWEST_FOR_A_SHAPE, HIGH, LOW, shares_loglik
from pcfmix.model.mixture import Mixture
from pcfmix.model.model import FREE
from pcfmix.results.fit import Fit
from pcfmix.univariate.sample import Sample
from pcfmix.univariate.solver.improbable import depth_for, mark_improbable

# These are chosen by hand. They decide what is tried, and BIC decides what is kept.
_MOST = 0.3  # of the values: more are no outliers
_GROUP, _TIGHT = 0.1, 0.1  # a share of the values, this narrow for its distance, is a population
_MARGIN = 0.15  # of the bulk's range: how far past its last value the outliers begin
_ONE_SIDED, _HEAVY = 0.1, 0.04  # shares of the outliers, and of all the values


class Proposal(NamedTuple):
    treatments: list[Treatment]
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
            yield Proposal([treatment._replace(bulk=_bulk(values, is_far, treatment.bulk))], False)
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
            yield Proposal(_treatments(sample, is_far, mixture.log), is_strict and mixture.k > 1)
        seen = count
    if (treatment.background or evidence.terms.tails.size > 1) and _has_one_under_another(mixture):
        # Heavy tails can pass for a broad component, until they are cut closer.
        shares = counts.cumsum() / counts.sum()
        bulk = _bulk(values, (shares < _HEAVY) | (shares > 1 - _HEAVY), treatment.bulk)
        if not isinstance(evidence.source, Histogram):
            yield Proposal([treatment._replace(bulk=bulk, background="flat")], False)


def _has_one_under_another(mixture: Mixture) -> bool:
    _, centres, scales = mixture.parameters.T[:3]
    is_under = (scales > 3 * scales[:, None]) & (np.abs(centres - centres[:, None]) < 2 * scales)
    return mixture.standard.is_plain and bool(is_under.any())


def _reaches(evidence: Evidence, mixture: Mixture, depth: float, as_gaussians: bool) -> Floats:
    family, parameters, error = mixture.standard, mixture.parameters, evidence.setup.base_error
    counts, widths = evidence.n * mixture.weights, np.hypot(parameters[:, 2], error)
    if family.name == "gaussian" or as_gaussians:
        low, high = family.outward(parameters[:, 1] + depth * widths * np.array([[-1.0], [1.0]]))
    else:
        chance = NormalDist().cdf(-depth)
        low, high = family.quantiles(parameters, np.array([chance, 1 - chance])).T
    half = evidence.setup.step / 2
    return np.array([counts, low - half, high + half, parameters[:, 2]]).T.copy()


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
    """Tails beyond the bulk, or even scatter, or both if either may suit the far values."""
    evidence, now, (values, counts) = sample.evidence, sample.treatment, sample.evidence.places
    is_log = is_log and evidence.extent[0] > 0
    bulk = _bulk(values, is_far, now.bulk, is_log)
    if isinstance(source := evidence.source, Histogram):  # a bin is not shared
        edges, (first, last) = source.closed_edges(), values[~is_far][[0, -1]]
        bulk = float(edges[edges.searchsorted(first) - 1]), float(edges[edges.searchsorted(last)])
    is_beyond, count = (values < bulk[0]) | (values > bulk[1]), float(counts[is_far].sum())
    has_inner, is_many = bool((is_far & ~is_beyond).any()), count >= FEWEST_FOR_A_SHAPE
    low, high = evidence.extent
    price = math.log(evidence.n) / 2
    even = -count * math.log(high - low) - 3 * price
    options = [(even, now._replace(background="flat"))] * (is_many or has_inner)
    if is_beyond.any():
        tailed = now._replace(bulk=bulk, is_log=is_log)
        tails, loglik = fitted_tails(evidence, tailed)
        # A tail that starts at the bulk's edge goes on under the peaks.
        is_under = has_inner or (not is_log and tails.size >= max(5, 2 / tails.power))
        inner = count - tails.size
        loglik += shares_loglik(inner, tails.size) - inner * math.log(bulk[1] - bulk[0])
        loglik -= (tails.parameter_count + is_under) * price
        options.append((loglik, tailed._replace(background="flat" if is_under else None)))
    options.sort(key=lambda option: -option[0])
    bar = -math.inf if has_inner else options[0][0] - 2 - 0.2 * count
    return [
        treatment
        for loglik, treatment in options
        if loglik > bar and (treatment.bulk, treatment.background) != (now.bulk, now.background)
    ]


def may_be_a_tail(before: Evidence, after: Evidence, fit: Fit) -> bool:
    """Whether the further outliers lie close by and to one side, as a skewed tail would.

    If the sigmas are not free, both sides may be only the peaks' own.
    """
    values, counts = before.places
    low, high = after.terms.tails.limits
    if after.setup.background:
        _, lows, highs, _ = _reaches(after, fit.mixture, depth_for(after.n), False).T
        low, high = max(lows.min(), low), min(highs.max(), high)
    below, above = counts[values < low].sum(), counts[values > high].sum()
    if fit.model.sigma_kind == FREE and min(below, above) > _ONE_SIDED * (below + above):
        return False
    if not below + above:
        return True
    if any(pile.kind == (HIGH if above > below else LOW) for pile in after.terms.piles):
        return False  # a tail on that side would have been recorded at the limit
    gap = values[values > high][0] - high if above > below else low - values[values < low][-1]
    return bool(gap < high - low)
