"""The default method: the best maximum of the likelihood, turned into a `Fit`."""

import math
from typing import NamedTuple

import numpy as np

from pcfmix.base.arrays import Floats
from pcfmix.data.histogram import Histogram
from pcfmix.data.mixture import Mixture
from pcfmix.data.model import FREE, Model, fill_out, model_in_units
from pcfmix.data.observations import Frame, observe, outward_loglik
from pcfmix.data.points import Points, blur_errors, join_near_ties
from pcfmix.data.summarise import summarise
from pcfmix.estimators.likelihood.maximise import Maximum, maximise, summary_cells
from pcfmix.inference.assessment import LikelihoodAssessment
from pcfmix.inference.result import Fit
from pcfmix.inference.standard_errors import StandardErrors, likelihood_errors
from pcfmix.workflows.sample import Sample

# In standard errors: the blur that is worth another pass, and the blur that is worth a warning.
_REFOCUS, _WARN = 0.003, 0.05
_EXACT_AS_LAST_RESORT = 1 << 19  # rows; sorting more would take too much memory


class _Solution(NamedTuple):
    source: Points | Histogram
    frame: Frame
    maximum: Maximum
    loglik: float  # in the data's units
    parameters: Floats  # (components, 3), in the data's units
    blur: Floats  # see `blur_errors`


def fit_by_likelihood(
    sample: Sample, model: Model, k: int, bar: float = -math.inf
) -> tuple[Fit, list[str]]:
    """Return the fit, and those of its notes that deserve a warning.

    A fit whose log-likelihood is below `bar` is not worth reading the values again for.
    """
    solution = _solve(sample.source, sample.n, model, k)
    if solution.loglik > bar:
        solution = _in_focus(solution, sample, model, k)
    source, frame, maximum, loglik, values, _ = solution
    errors = likelihood_errors(maximum, frame.unit)
    remarks = sample.remarks()
    distinct = len(values)
    values, origins = fill_out(values, k)
    errors = errors[origins]
    if distinct < k:
        is_open = [not model.equal_weights, True, model.sigma_kind == FREE]
        errors[np.outer(np.bincount(origins)[origins] > 1, is_open)] = np.inf
        spikes = ", apart from spikes on a few values or on tied ones" * (model.sigma_kind == FREE)
        remarks.append(
            f"No fit with {k} distinct components beats this one with {distinct}{spikes}."
        )
    cautions = _cautions(solution, sample)
    fit = Fit(
        mixture=Mixture.from_parameters(values),
        stderr=StandardErrors(*errors.T),
        n=sample.n,
        loglik=loglik,
        converged=maximum.converged,
        method="likelihood",
        model=model,
        source=source,
        remarks=(*remarks, *cautions),
        assessment=LikelihoodAssessment(
            source, sample.n, model_in_units(model, frame.unit), maximum, frame, origins
        ),
    )
    return fit, cautions


def _in_focus(solution: _Solution, sample: Sample, model: Model, k: int) -> _Solution:
    """Read the values again if the sketch has proved too coarse for a component."""
    focus: list[tuple[float, float]] = []
    for exact_rows in (0, _EXACT_AS_LAST_RESORT):
        if sample.column is None or solution.blur.max() <= _REFOCUS:
            break
        blurred = solution.parameters[solution.blur > _REFOCUS]
        focus += [(mean - 8 * sigma, mean + 8 * sigma) for _, mean, sigma in blurred]
        solution = _solve(
            join_near_ties(summarise(sample.column, focus, exact_rows)[0]), sample.n, model, k
        )
    return solution


def _solve(source: Points | Histogram, n: float, model: Model, k: int) -> _Solution:
    full, summary, frame = observe(source, summary_cells(k, n))
    maximum = maximise(full, summary, model_in_units(model, frame.unit), k)
    parameters = frame.parameters(maximum.theta)
    if model.known_sigma:
        parameters[:, 2] = model.known_sigma
    blur = blur_errors(source, *parameters.T) if isinstance(source, Points) else np.zeros(1)
    loglik = outward_loglik(maximum.loglik, source, n, frame)
    return _Solution(source, frame, maximum, loglik, parameters, blur)


def _cautions(solution: _Solution, sample: Sample) -> list[str]:
    cautions = []
    if not solution.maximum.converged:
        cautions.append("The fit did not converge: the likelihood is still rising slowly.")
    worst = solution.blur.argmax()
    if solution.blur[worst] > _WARN:
        cautions.append(
            f"The sketch is too coarse for the component at {solution.parameters[worst, 1]:g}, "
            f"whose estimates may be off by {solution.blur[worst]:.1g} standard errors."
            + " Fit the values themselves, or sketch larger chunks."
            * (sample.column is None)
        )
    return cautions
