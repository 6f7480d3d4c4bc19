"""`plan`: how many values a precision takes, or what precision a number of values gives."""

import math
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from pcfmix import theory
from pcfmix.base.errors import InputError
from pcfmix.base.gate import LARGEST_COUNT, is_number_between
from pcfmix.data.mixture import Mixture
from pcfmix.data.model import FREE, KNOWN, SHARED, Model, as_k, as_method, as_model, model_options
from pcfmix.estimators.moments.estimate import MOST_ROOTS
from pcfmix.inference.plan_result import Plan
from pcfmix.inference.result import Fit
from pcfmix.inference.table import METHODS
from pcfmix.workflows.by_likelihood import fit_by_likelihood
from pcfmix.workflows.by_moments import check_moment_options
from pcfmix.workflows.sample import Sample
from pcfmix.workflows.study import Study

_MOST_EXTREMES = 8


def plan(
    mixture: Mixture | Fit,
    precision: float | None = None,
    confidence: float = 0.95,
    *,
    n: int | None = None,
    sigma: Literal["free", "shared", "known"] | float | None = None,
    weights: Literal["free", "equal"] | None = None,
    method: Literal["likelihood", "moments"] | None = None,
    of: Literal["means", "all"] = "means",
) -> Plan:
    """Plan a sample size from a guessed mixture or a pilot fit.

    With `precision`, find the n at which every parameter in `of` is within it. With `n`, find
    the precision to expect. With neither, find the n that resolves every component.

    Args:
        mixture: The truth to plan for. A `Fit` also gives a range, from its own uncertainty.
        precision: The largest error allowed, in the data's units (for weights, as a share).
        confidence: The share of samples in which the goal must be met, from 0.5 to 0.999.
        n: The number of values that will be measured.
        sigma, weights, method: What will be unknown, and how it will be estimated, as for
            `fit`. They default to a pilot's own, and otherwise to everything free.
        of: "means", or "all" for the weights and sigmas too.
    """
    _check_goal(precision, confidence, n, of)
    pilot = mixture if isinstance(mixture, Fit) else None
    truth = mixture.mixture if isinstance(mixture, Fit) else mixture
    if not isinstance(truth, Mixture):
        raise InputError(f"plan takes a Mixture or a Fit, not {type(mixture).__name__}")
    options = model_options(pilot.model) if pilot else {"sigma": "free", "weights": "free"}
    options |= {
        name: given for name, given in (("sigma", sigma), ("weights", weights)) if given is not None
    }
    if isinstance(sigma, str) and sigma == "known":
        options["sigma"] = float(truth.sigmas[0])
    model = as_model(**options)
    estimator = as_method(method or (pilot.method if pilot else "likelihood"))
    if estimator == "moments":
        check_moment_options(model, truth.k, None)
    if pilot and sigma != "known" and _mismatch(truth, model):
        # The pilot's own estimates break the model, so take its data's estimates under it.
        pilot = fit_by_likelihood(Sample(pilot.source, pilot.n), model, pilot.k)[0]
        truth = pilot.mixture
    as_k(truth.k)
    if complaint := _mismatch(truth, model):
        raise InputError(complaint)

    study = Study(truth, model, estimator, confidence, of)
    goal = "expect" if n is not None else "precision" if precision is not None else "resolve"
    size = None if n is None else int(n)
    answer = study.answer(precision, size)
    result = Plan(
        goal=goal,
        n=size or (math.ceil(answer.value) if answer.value < math.inf else math.inf),
        precision=answer.value if goal == "expect" else precision,
        confidence=confidence,
        of=of,
        limiting=answer.limiting,
        basis=answer.basis,
        assumption=_assumption(model, estimator),
        notes=answer.notes,
    )
    if pilot:
        result = _with_range(result, pilot, study, answer.value, precision, size)
    is_the_papers_case = model.sigma_kind == KNOWN and model.equal_weights and truth.k <= MOST_ROOTS
    if precision is not None and is_the_papers_case and answer.value < math.inf:
        bound = truth.means, precision, 1 - confidence
        result = replace(
            result,
            corollary1_n=theory.corollary1_samples(*bound, sigma=model.known_sigma),
            certified_n=theory.certified_samples(*bound, sigma=model.known_sigma),
        )
    return result


def _with_range(
    result: Plan, pilot: Fit, study: Study, value: float, precision: float | None, n: int | None
) -> Plan:
    """Scale the answer by how large-sample theory varies over the edge of the pilot's region."""
    extremes = pilot.assessment.extremes()
    if extremes is None or value == math.inf:
        note = (
            "The pilot does not show every component, so this rests on estimates that may be noise."
        )
        least = 0.0 if n else min(pilot.n, value)
        return replace(result, range=(least, math.inf), notes=(*result.notes, note))
    centre = study.rough_answer(precision, n)
    # The mixtures that crowd or part the components most matter most, and a few are enough.
    mixtures = sorted(
        map(Mixture.from_parameters, extremes),
        key=lambda m: m.min_gap / m.sigmas.max(),
    )
    mixtures = (
        mixtures
        if len(mixtures) <= 2 * _MOST_EXTREMES
        else mixtures[:_MOST_EXTREMES] + mixtures[-_MOST_EXTREMES:]
    )
    ratios = [
        1.0,
        *(replace(study, mixture=m).rough_answer(precision, n) / centre for m in mixtures),
    ]
    return replace(
        result, range=(value * float(np.nanmin(ratios)), value * float(np.nanmax(ratios)))
    )


def _check_goal(precision: Any, confidence: Any, n: Any, of: Any) -> None:
    if precision is not None and n is not None:
        raise InputError("give precision or n, not both: plan finds the other")
    if precision is not None and not is_number_between(precision, 0.0, math.inf):
        raise InputError(f"precision must be a positive number, not {precision!r}")
    if n is not None and not (is_number_between(n, 0.0, LARGEST_COUNT) and n == int(n)):
        raise InputError(f"n must be a whole number below {LARGEST_COUNT:g}, not {n!r}")
    if not is_number_between(confidence, 0.49999, 0.99901):
        raise InputError(f"confidence must be from 0.5 to 0.999, such as 0.95, not {confidence!r}")
    if not (isinstance(of, str) and of in ("means", "all")):
        raise InputError(f"of must be 'means' or 'all', not {of!r}")


def _mismatch(mixture: Mixture, model: Model) -> str:
    """Why the model cannot express the mixture, or "" if it can."""
    if mixture.weights.min() == 0:
        return "a component has weight 0, so no sample would show it"
    if model.equal_weights and np.ptp(mixture.weights) > 1e-6:
        return "weights is 'equal', but the mixture's weights differ"
    common = model.known_sigma or mixture.sigmas[0]
    if model.sigma_kind != FREE and np.abs(mixture.sigmas / common - 1).max() > 1e-6:
        listed = ", ".join(f"{sigma:g}" for sigma in mixture.sigmas)
        return f"sigma is {model_options(model)['sigma']!r}, but the mixture's sigmas are {listed}"
    return ""


def _assumption(model: Model, method: str) -> str:
    sigmas = {
        FREE: "each sigma is unknown",
        SHARED: "one unknown sigma is shared",
        KNOWN: "sigma is known",
    }
    weights = "known to be equal" if model.equal_weights else "unknown"
    unknowns = f"{sigmas[model.sigma_kind]}, the weights are {weights}"
    return f"that {unknowns}, and the fit is by {METHODS[method]}"
