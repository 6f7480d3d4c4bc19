"""The default method: the best maximum of the likelihood, turned into a `Fit`."""

import math
from typing import NamedTuple

import numpy as np

from pcfmix.base.arrays import Floats
from pcfmix.data.frame import MEAN, Frame
from pcfmix.data.histogram import Histogram
from pcfmix.data.mixture import Mixture
from pcfmix.data.model import FREE, KNOWN, Model, fill_out, given_parameters
from pcfmix.data.observations import observe, outward_loglik
from pcfmix.data.points import Points, blur_errors
from pcfmix.data.rules import rules_for
from pcfmix.estimators.likelihood.maximise import Maximum, maximise, summary_cells
from pcfmix.estimators.likelihood.scout import scout
from pcfmix.estimators.likelihood.starts import MANY
from pcfmix.inference.likelihood.assessment import LikelihoodAssessment
from pcfmix.inference.result import Fit
from pcfmix.inference.sentences import NOT_CONVERGED, OnData
from pcfmix.inference.standard_errors import StandardErrors, likelihood_errors, spacing_error
from pcfmix.workflows.preparing.sample import Rereader, Sample

# In standard errors: the blur that is worth another pass, and the blur that is worth a warning.
_REFOCUS, _WARN = 0.003, 0.05
_EXACT_AS_LAST_RESORT = 1 << 19  # rows; sorting more would take too much memory


class _Solution(NamedTuple):
    sample: Sample
    frame: Frame
    maximum: Maximum
    blur: Floats  # see `blur_errors`


def fit_by_likelihood(
    sample: Sample, model: Model, k: int, bar: float = -math.inf
) -> tuple[Fit, list[str]]:
    """Return the fit, and those of its notes that deserve a warning.

    A fit whose log-likelihood is below `bar` is not worth reading the values again for.
    """
    solution = _solve(sample.sharpest, model, k)
    loglik = outward_loglik(solution.maximum.loglik, solution.sample.evidence, solution.frame)
    if sample.reread and loglik > bar:
        solution = _in_focus(solution, sample.reread, model, k)
    cautions = _cautions(solution)
    return as_fit(solution.sample, model, k, solution.maximum, solution.frame, cautions), cautions


def rough_logliks(sample: Sample, model: Model, k: int, most: int) -> list[float]:
    """With 1 to k components, on the summary that would serve for `most`."""
    _, summary, frame = observe(sample.evidence, summary_cells(most, sample.n), k=most)
    return scout(summary, rules_for(model, k, frame), k).tolist()


def as_fit(
    sample: Sample, model: Model, k: int, maximum: Maximum, frame: Frame, cautions: list[str]
) -> Fit:
    """Take a maximum with up to k components back to the data's units."""
    evidence, remarks = sample.evidence, list(sample.remarks)
    values, errors = frame.parameters(maximum.theta), likelihood_errors(maximum, frame)
    distinct = len(values)
    if model.is_labelled:
        model = model.in_order(maximum.rules.labels.tolist())
        given = given_parameters(model, k)
        values = np.where(np.isnan(given), values, given)
    elif model.sigma_kind == KNOWN:
        values[:, 2] = model.known_sigma
    values, origins = fill_out(values, k)
    errors = errors[origins]
    if distinct < k:
        is_open = [not model.equal_weights, True, model.sigma_kind == FREE]
        errors[np.outer(np.bincount(origins)[origins] > 1, is_open)] = np.inf
        spikes = ", apart from spikes on a few values or on tied ones" * (model.sigma_kind == FREE)
        remarks.append(
            f"No fit with {k} distinct components beats this one with {distinct}{spikes}."
        )
    if evidence.setup.background:
        remarks.append(
            OnData(
                f"The {evidence.setup.background} background accounts for "
                f"{maximum.background * evidence.n:,.0f} values ({100 * maximum.background:.3g}%). "
                "Weights refer to the peaks alone."
            )
        )
    has_spacing = model.is_ladder and k > 1
    by_weight, by_mean, by_sigma = errors.T
    by_spacing = spacing_error(maximum, frame) if has_spacing else None
    return Fit(
        mixture=Mixture.from_parameters(values),
        stderr=StandardErrors(by_weight, by_mean, by_sigma, by_spacing),
        n=evidence.n,
        loglik=outward_loglik(maximum.loglik, evidence, frame),
        converged=maximum.converged,
        method="likelihood",
        model=model,
        evidence=evidence,
        remarks=(*remarks, *cautions),
        assessment=LikelihoodAssessment(evidence, maximum, frame, origins),
        counts_set_aside=tuple(sample.set_aside.items()),
        names=sample.names,
        background=maximum.background,
        background_terms=tuple(maximum.ground.tolist()),
        spacing=float(np.ptp(values[:, MEAN])) / (k - 1) if has_spacing else None,
    )


def _in_focus(solution: _Solution, reread: Rereader, model: Model, k: int) -> _Solution:
    """Read the values again if the sketch has proved too coarse for a component."""
    for exact_rows in (0, _EXACT_AS_LAST_RESORT):
        if solution.blur.max() <= _REFOCUS:
            break
        blurred = _as_recorded(solution.maximum, solution.frame)[solution.blur > _REFOCUS]
        focus = [(mean - 8 * sigma, mean + 8 * sigma) for _, mean, sigma in blurred]
        solution = _solve(reread(focus, exact_rows), model, k, solution)
    return solution


def _solve(sample: Sample, model: Model, k: int, earlier: _Solution | None = None) -> _Solution:
    is_quick = k == 1 and isinstance(sample.source, Points) and sample.evidence.setup.is_plain
    cells = None if is_quick else summary_cells(k, sample.n)
    full, summary, frame = observe(sample.evidence, cells, k=k)
    seed = frame.theta(earlier.frame.parameters(earlier.maximum.theta)) if earlier else None

    def smaller() -> Maximum:
        return sample.maxima.get((model, k - 1)) or _solve(sample, model, k - 1).maximum

    if (model, k) not in sample.maxima:
        rules = rules_for(model, k, frame)
        # A long search goes on from the seed, which has been compared with the smaller fits.
        floor = smaller if model.is_nested and not (earlier and k > MANY) else None
        sample.maxima[model, k] = maximise(full, summary, rules, k, seed=seed, smaller=floor)
    maximum = sample.maxima[model, k]
    source, blur = sample.source, np.zeros(1)
    if not isinstance(source, Histogram) and source.blurs.any():
        blur = blur_errors(Points(*source[:3]), *_as_recorded(maximum, frame).T)
    return _Solution(sample, frame, maximum, blur)


def _as_recorded(maximum: Maximum, frame: Frame) -> Floats:
    """Each component's share of the recorded values, its mean, and its width with errors."""
    parameters = frame._replace(blur=0.0).parameters(maximum.theta)
    parameters[:, 0] = np.maximum(maximum.counts, 1.0) / maximum.counts.sum()
    return parameters


def _cautions(solution: _Solution) -> list[str]:
    cautions = []
    if not solution.maximum.converged:
        cautions.append(NOT_CONVERGED)
    worst = solution.blur.argmax()
    if solution.blur[worst] > _WARN:
        mean = solution.frame.outward(solution.maximum.theta[worst, MEAN])
        cautions.append(
            f"The sketch is too coarse for the component at {mean:g}, "
            f"whose estimates may be off by {solution.blur[worst]:.1g} standard errors."
            + " Fit the values themselves, or sketch larger chunks."
            * (solution.sample.column is None)
        )
    return cautions
