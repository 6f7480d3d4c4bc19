"""One column as a `Problem`: the best maximum of its likelihood, turned into a `Fit`."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from pcfmix._util.arrays import EMPTY, Floats
from pcfmix.data.histogram import Histogram
from pcfmix.data.points import Points, summary_bias
from pcfmix.inference.criteria import RULED_OUT, SUSPECT
from pcfmix.model.mixture import Mixture
from pcfmix.model.model import (
    FREE,
    KNOWN,
    SHARED,
    Model,
    fill_out,
    given_parameters,
    parameter_count,
)
from pcfmix.model.rules import MEAN, Frame, rules_for
from pcfmix.results.fit import Fit
from pcfmix.results.notes import NOT_CONVERGED, OnData
from pcfmix.results.standard_errors import StandardErrors, likelihood_errors, spacing_error
from pcfmix.univariate.assessment import LikelihoodAssessment
from pcfmix.univariate.sample import Rereader, Sample, check_enough
from pcfmix.univariate.solver.admissible import Circumstances, standing, step_count
from pcfmix.univariate.solver.maximise import Maximum, maximise, scout, summary_cells
from pcfmix.univariate.solver.observations import observe, outward_loglik
from pcfmix.univariate.solver.starts import MANY

# In standard errors: the summary's bias that is worth another pass, and that worth a warning.
_REFOCUS, _WARN = 0.003, 0.05
_EXACT_AS_LAST_RESORT = 1 << 19  # rows; sorting more would take too much memory
# For a model, rough log-likelihoods with 1 to so many components. Those with the same last
# argument, the largest k of any model, differ from the true ones by one constant.
Scout = Callable[[Model, int, int], list[float]]


def circumstances(fit: Fit) -> Circumstances:
    source, setup = fit.evidence.source, fit.evidence.setup
    if isinstance(source, Histogram):
        cells = float(source.counts.size + np.isfinite(source.edges[[0, -1]]).sum())
    else:
        cells = step_count(source.values, setup.step)
    values = EMPTY
    if fit.model.sigma_kind == SHARED and isinstance(source, Points) and not setup.errors:
        values = source.values
    return Circumstances(
        fit.n,
        fit.repeats,
        setup.window,
        setup.step,
        setup.base_error,
        cells - fit.parameter_count,
        values,
        has_errors=bool(setup.errors),
        has_background=bool(setup.background),
        is_labelled=fit.model.is_labelled,
    )


class _Solution(NamedTuple):
    sample: Sample
    frame: Frame
    maximum: Maximum
    bias: Floats  # see `summary_bias`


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
                f"{maximum.background_share * evidence.n:,.0f} values "
                f"({100 * maximum.background_share:.3g}%). "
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
        background=maximum.background_share,
        background_terms=tuple(maximum.background.tolist()),
        spacing=float(np.ptp(values[:, MEAN])) / (k - 1) if has_spacing else None,
    )


def _in_focus(solution: _Solution, reread: Rereader, model: Model, k: int) -> _Solution:
    """Read the values again if the sketch has proved too coarse for a component."""
    for exact_rows in (0, _EXACT_AS_LAST_RESORT):
        if solution.bias.max() <= _REFOCUS:
            break
        coarse = _as_recorded(solution.maximum, solution.frame)[solution.bias > _REFOCUS]
        focus = [(mean - 8 * sigma, mean + 8 * sigma) for _, mean, sigma in coarse]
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
    source, bias = sample.source, np.zeros(1)
    if not isinstance(source, Histogram) and source.cell_sigmas.any():
        bias = summary_bias(Points(*source[:3]), *_as_recorded(maximum, frame).T)
    return _Solution(sample, frame, maximum, bias)


def _as_recorded(maximum: Maximum, frame: Frame) -> Floats:
    """Each component's share of the recorded values, its mean, and its width with errors."""
    parameters = frame._replace(base_error=0.0).parameters(maximum.theta)
    parameters[:, 0] = np.maximum(maximum.counts, 1.0) / maximum.counts.sum()
    return parameters


def _cautions(solution: _Solution) -> list[str]:
    cautions = []
    if not solution.maximum.converged:
        cautions.append(NOT_CONVERGED)
    worst = solution.bias.argmax()
    if solution.bias[worst] > _WARN:
        mean = solution.frame.outward(solution.maximum.theta[worst, MEAN])
        cautions.append(
            f"The sketch is too coarse for the component at {mean:g}, "
            f"whose estimates may be off by {solution.bias[worst]:.1g} standard errors."
            + " Fit the values themselves, or sketch larger chunks."
            * (solution.sample.column is None)
        )
    return cautions


class Fitter(Protocol):
    @property
    def n(self) -> float: ...

    @property
    def value_count(self) -> float:
        """n times the number of columns."""

    @property
    def repeats(self) -> float:
        """See `repetition`."""

    def parameter_count(self, model: Model, k: int) -> int: ...

    def check(self, model: Model, k: int) -> None:
        """Raise InputError if the data are too few for this."""

    def fit(self, model: Model, k: int, bar: float) -> tuple[Fit, list[str]]:
        """The fit and its cautions. One far below the log-likelihood `bar` may be rough."""

    def is_ruled_out(self, fit: Fit, best: Fit) -> bool:
        """Whether `fit` is no rival to the best so far, whatever its criterion says."""

    def is_suspect(self, fit: Fit) -> bool: ...


@dataclass(frozen=True)
class ColumnFitter:
    sample: Sample

    @property
    def n(self) -> float:
        return self.sample.n

    @property
    def value_count(self) -> float:
        return self.sample.n

    @property
    def repeats(self) -> float:
        return self.sample.evidence.repeats

    def parameter_count(self, model: Model, k: int) -> int:
        return parameter_count(model, k)

    def check(self, model: Model, k: int) -> None:
        check_enough(self.sample, model, k)

    def fit(self, model: Model, k: int, bar: float) -> tuple[Fit, list[str]]:
        return fit_by_likelihood(self.sample, model, k, bar)

    def scout(self, model: Model, k: int, most: int) -> list[float]:
        return rough_logliks(self.sample, model, k, most)

    def is_ruled_out(self, fit: Fit, best: Fit) -> bool:
        return standing(fit.mixture.parameters, circumstances(fit)) == RULED_OUT

    def is_suspect(self, fit: Fit) -> bool:
        return standing(fit.mixture.parameters, circumstances(fit)) == SUSPECT
