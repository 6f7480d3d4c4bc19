"""One column as a `Problem`, for any family but the plain Gaussian."""

import math
from dataclasses import dataclass

import numpy as np
lazy from scipy.special import ndtr

from pcfmix._util.arrays import Floats
from pcfmix.data.evidence import Setup, as_points
from pcfmix.data.histogram import Histogram
from pcfmix.data.points import Points, summary_bias, take
from pcfmix.inference.criteria import RULED_OUT, SOUND, SUSPECT
from pcfmix.model.families.family import Family
from pcfmix.model.mixture import Mixture
from pcfmix.model.model import KNOWN, MOST_COMPONENTS, Model, fill_out
from pcfmix.model.rules import LOG_SIGMA
from pcfmix.notes import Note
from pcfmix.results.fit import Fit
from pcfmix.univariate.dips import peak_members
from pcfmix.univariate.families.assessment import FamilyAssessment
from pcfmix.univariate.families.cells import Reading
from pcfmix.univariate.families.search import Search
from pcfmix.univariate.families.surface import End, as_parameters
from pcfmix.univariate.fitted import FittedValues, values_of
from pcfmix.univariate.problem import (
    REFOCUS,
    SampleProblem,
    cautions,
    circumstances,
    fewer_note,
)
from pcfmix.univariate.remarks import Accounts
from pcfmix.univariate.sample import Sample
from pcfmix.univariate.solver.admissible import standing
from pcfmix.univariate.solver.families.climb import LEAST_TAILS, MOST_TAILS
from pcfmix.univariate.solver.families.densities import KIND, SKEWED, TAIL


@dataclass(eq=False)
class FamilyProblem(SampleProblem):
    most: int = MOST_COMPONENTS  # that may be chosen

    always_tried, always_shown = 4, 3  # each costs more than with Gaussians, and fewer are needed

    def scout(self, model: Model, k: int, most: int) -> list[float]:
        if model.equal_weights:
            return []
        search = search_of(self.sample, model)
        most = min(most, self.most)
        scores = [search.rough_score(size, most) for size in range(1, min(k, most) + 1)]
        for size in range(2, len(scores) + 1) if self.sample.evidence.setup.step else ():
            for end in search.glimpse(size, most)[:1]:
                parameters = as_parameters(end.components, model.standard, search.reading.frame)
                if _has_heap(model, parameters, self.sample.evidence.setup):
                    scores[size - 1] = -math.inf  # or heaps would draw the search on and on
        return scores

    def standing(self, fit: Fit, best: Fit | None) -> int:
        """As for Gaussians, on the family's scale. Flexible components that share a peak may be
        no more than the shape's own misfit.
        """
        if fit.k > self.most:
            return RULED_OUT
        family, parameters, given = fit.model.standard, fit.mixture.parameters, circumstances(fit)
        if fit.k > 1 and _has_heap(fit.model, parameters, values_of(fit).evidence.setup):
            return RULED_OUT
        if fit.k > 1 and _sits_on_ties(fit):
            return RULED_OUT
        if family.log:
            low, high = family.inward(np.array(given.window)).tolist()
            given = given._replace(window=(low, high), step=0.0, values=family.inward(given.values))
        found = standing(parameters[np.argsort(parameters[:, 1]), :3], given)
        may_win = fit.k > 1 and (best is None or fit.merit("bic") < best.merit("bic"))
        if found == SOUND and fit.model.is_flexible and not fit.model.is_asserted and may_win:
            return SUSPECT if peak_count(fit) < fit.k else SOUND
        return found

    def fit(self, model: Model, k: int, bar: float = -math.inf) -> Fit:
        """A fit whose log-likelihood is below `bar` is not worth reading the values again for."""
        sample, family = self.sample.sharpest, model.standard
        for is_last in (False, True):
            search = search_of(sample, model)
            search.give_up(k, bar - search.reading.outward_loglik(0.0))
            end, reading = search.best(k), search.reading
            parameters = as_parameters(end.components, family, reading.frame)
            bias, loglik = _bias(sample, family, parameters), reading.outward_loglik(end.loglik)
            if is_last or bias.max() <= REFOCUS or loglik < bar or not self.sample.reread:
                break
            spans = family.quantiles(parameters[bias > REFOCUS], ndtr(np.array([-3.5, 3.5])))
            sample = self.sample.reread(list(map(tuple, spans.tolist())), 0)
        medians = family.estimates(parameters)["medians"]
        notes = cautions(end.converged, bias, medians, sample)
        return _as_fit(sample, search, end, k, parameters, notes)


def _has_heap(model: Model, parameters: Floats, setup: Setup) -> bool:
    """Whether one step holds nearly all of a component, or half a step the cusp of a free tail."""
    family, step = model.standard, setup.step
    if not step or setup.errors:
        return False
    ends = family.quantiles(parameters, np.linspace(0.01, 0.99, 13))
    parts, length = (2, step / 2) if family.own and not model.is_asserted else (11, step)
    return bool((ends[:, parts:] - ends[:, :-parts]).min() < length)


def _sits_on_ties(fit: Fit) -> bool:
    """Whether the middle half of a component is one tied value, with no other anywhere near."""
    evidence = values_of(fit).evidence
    if not isinstance(evidence.source, Points):
        return False
    ends = fit.model.standard.quantiles(fit.mixture.parameters, np.array([0.25, 0.75]))
    values, counts = evidence.places
    at = np.abs(values - fit.medians[:, None]).argmin(axis=1)
    gaps = np.diff(values, prepend=-np.inf, append=np.inf)
    room = np.minimum(gaps[at], gaps[at + 1])
    return bool(
        ((counts[at] > 0.5 * fit.used * fit.weights) & (np.ptp(ends, axis=1) < room / 8)).any()
    )


def peak_count(fit: Fit) -> int:
    """Sooner than `fit.peaks`, which has errors too."""
    return len(peak_members(values_of(fit).evidence, fit.mixture.parameters, fit.model.standard))


def reading_of(sample: Sample) -> Reading:
    if Reading not in sample.memory:
        sample.memory[Reading] = Reading(sample.evidence)
    return sample.memory[Reading]


def search_of(sample: Sample, model: Model) -> Search:
    if (Search, model) not in sample.memory:
        simpler = (
            search_of(sample, model._replace(has_own_tails=False)) if model.has_own_tails else None
        )
        sample.memory[Search, model] = Search(reading_of(sample), model, simpler)
    return sample.memory[Search, model]


def _bias(sample: Sample, family: Family, parameters: Floats) -> Floats:
    """See `summary_bias`."""
    source, (weights, centres, scales) = sample.source, parameters.T[:3]
    if isinstance(source, Histogram) or not source.cell_sigmas.any():
        return np.zeros(weights.size)
    points, errors = as_points(source), sample.evidence.setup.base_error
    if family.is_positive:
        values, counts, spreads = take(points, points.values > 0)
        points = Points(np.log(values), counts, spreads / values)
        if not family.log:
            centres, scales = np.log(centres), scales / centres
    return summary_bias(points, weights + 1 / sample.n, centres, np.hypot(scales, errors))


def _as_fit(
    sample: Sample, search: Search, end: End, k: int, parameters: Floats, notes: list[Note]
) -> Fit:
    model, evidence, family = search.model, sample.evidence, search.model.standard
    distinct, remarks = len(parameters), []
    if model.sigma_kind == KNOWN:
        parameters[:, LOG_SIGMA] = model.known_sigma
    order = family.estimates(parameters)["means"].argsort(kind="stable")
    parameters, copied = fill_out(parameters[order], k)
    mixture, terms, share = Mixture.from_parameters(parameters, family), np.zeros(3), 0.0
    if distinct < k:
        remarks.append(fewer_note(model, k, distinct))
    if evidence.setup.background:
        terms, share = end.theta[-1, :3], float(end.counts[-1, 0] / evidence.n)
    accounts = Accounts.of(evidence, share)
    return Fit(
        mixture=mixture,
        model=model,
        loglik=evidence.repeats * search.reading.outward_loglik(end.loglik),
        parameter_count=model.parameter_count(k) + evidence.parameter_count,
        data=FittedValues(evidence, mixture, terms),
        assessment=FamilyAssessment(model, mixture, evidence.n, search, end, order[copied]),
        remarks=(*sample.remarks, *accounts.notes, *remarks, *_shape_notes(mixture, end), *notes),
        converged=end.converged,
        **accounts.fields(sample.unused),
        names=sample.names,
    )


def _shape_notes(mixture: Mixture, end: End) -> list[Note]:
    if np.isinf(mixture.sigmas).any():
        why = "The tails are so heavy that no sigma exists"
        if mixture.log and mixture.family == "t":
            why = "A log-t has no mean or sigma"
        text = f"{why}. Read each width from its scale, and each mean as a median."
        return [Note("no_sigma", text)]
    tails, kind = end.components[:, TAIL], int(end.theta[0, KIND])
    lightest = LEAST_TAILS[kind] if kind == SKEWED else MOST_TAILS[kind]
    if mixture.standard.own and np.allclose(tails, lightest):
        return [
            Note("light_tails", "The tails are no heavier than a Gaussian's, so Gaussians will do.")
        ]
    return []
