"""`plan`: how many values a precision takes, or what precision a number of values gives."""

import math
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np

from pcfmix import theory
from pcfmix._util.arrays import EMPTY
from pcfmix._util.errors import InputError
from pcfmix.api.columns import check_for_several
from pcfmix.data.conditions import Conditions, Each, Pair, as_conditions, check_plain
from pcfmix.data.evidence import Setup
from pcfmix.data.gate import LARGEST_COUNT, OPEN, as_vector, is_number_between
from pcfmix.data.points import tally
from pcfmix.model.mixture import Mixture
from pcfmix.model.model import (
    KNOWN,
    SHARED,
    Model,
    as_k,
    as_method,
    as_model,
    given_parameters,
    model_options,
    model_words,
)
from pcfmix.model.old_family import SHAPES, as_shape
from pcfmix.moments.estimate import MOST_ROOTS
from pcfmix.results.display import METHODS
from pcfmix.results.fit import Fit
from pcfmix.results.notes import listed
from pcfmix.results.plan import Plan
from pcfmix.results.stored import needs_data
from pcfmix.univariate.anonymous import anonymous_setup
from pcfmix.univariate.by_moments import check_moment_options
from pcfmix.univariate.planning import Answer, Study
from pcfmix.univariate.problem import fit_by_likelihood
from pcfmix.univariate.sample import Sample

_MOST_EXTREMES, _FEW_EXTREMES, _MANY_COMPONENTS = 8, 3, 16


class _Goal(NamedTuple):
    precision: float | None
    n: int | None
    confidence: float
    of: str


def plan(
    mixture: Mixture | Fit,
    precision: float | None = None,
    confidence: float = 0.95,
    *,
    n: int | None = None,
    sigma: Literal["free", "shared", "known"] | float | Each | None = None,
    weights: Literal["free", "equal"] | Each | None = None,
    means: Literal["free", "ladder"] | Each | None = None,
    shape: Literal["full", "diag", "spherical"] | None = None,
    method: Literal["likelihood", "moments"] | None = None,
    of: Literal["means", "all"] = "means",
    window: Pair | None = None,
    censor: Pair | None = None,
    errors: Any = None,
    step: float | None = None,
) -> Plan:
    """Plan a sample size from a guessed mixture or a pilot fit.

    With `precision`, find the n at which every parameter in `of` is within it. With `n`, find
    the precision to expect. With neither, find the n that resolves every component.

    Args:
        mixture: The truth to plan for. A `Fit` also gives a range, from its own uncertainty.
        precision: The largest error allowed, in the data's units (for weights, as a share).
        confidence: The share of samples in which the goal must be met, from 0.5 to 0.999.
        n: The number of values that will be measured.
        sigma, weights, means, shape, method: What will be unknown, and how it will be estimated,
            as for `fit`. They default to a pilot's own, and otherwise to everything free.
        of: "means", or "all" for the weights and sigmas too.
        window, censor, errors, step: How the values will be recorded, as for `fit`; `errors`
            may be any typical sample of them. They default to a pilot's own, as its bins and
            background do. n counts the values that will be used.
    """
    _check_goal(precision, confidence, n, of)
    pilot = mixture if isinstance(mixture, Fit) else None
    truth = mixture.mixture if isinstance(mixture, Fit) else mixture
    if not isinstance(truth, Mixture):
        raise InputError(f"plan takes a Mixture or a Fit, not {type(mixture).__name__}")
    options = model_options(pilot.model if pilot else as_model("free", "free"))
    asked = {"sigma": sigma, "weights": weights, "means": means}
    options |= {name: given for name, given in asked.items() if given is not None}
    is_known = isinstance(sigma, str) and sigma == "known"
    if is_known:
        first = float(truth.sigmas.flat[0])
        is_common = np.ptp(truth.sigmas) <= 1e-6 * first or truth.means.ndim > 1
        options["sigma"] = first if is_common else truth.sigmas.tolist()
    estimator = as_method(method or (pilot.method if pilot else "likelihood"))
    conditions = as_conditions(window, censor, errors, None, step)
    goal = _Goal(precision, None if n is None else int(n), confidence, of)
    as_shape(shape)
    if truth.means.ndim > 1:
        model = as_model(**options, k=as_k(truth.k))
        check_for_several(model, conditions)
        return _plan_for_several(mixture, model, shape, estimator, goal)
    setup = _planned_setup(_setup_of(pilot) if pilot else Setup(), conditions)
    model = as_model(**options, k=truth.k, has_errors=setup.base_error > 0)
    if estimator == "moments":
        check_moment_options(model, truth.k, None)
        check_plain(conditions._replace(window=setup.window), "with method 'moments'")
        setup = Setup()
    if pilot and not is_known and _mismatch(truth, model):
        if not pilot.has_data:
            raise needs_data("a plan under a model that the pilot was not fitted with")
        # The pilot's own estimates break the model, so take its data's estimates under it.
        pilot = fit_by_likelihood(Sample(pilot.evidence), model, pilot.k)[0]
        truth, model = pilot.mixture, pilot.model
    as_k(truth.k)
    if complaint := _mismatch(truth, model):
        raise InputError(complaint)

    if of == "means" and model.means and None not in model.means:
        raise InputError("every mean is given, so plan for the rest with of='all'")
    background = pilot.background_terms if pilot else (0.0, 0.0, 0.0)
    study = Study(truth, model, estimator, confidence, of, setup, background)
    answer = study.answer(precision, goal.n)
    result = _as_plan(goal, study, answer, _assumption(model, estimator, setup))
    if pilot:
        others = _at_the_limits(study, pilot)
        result = _with_range(result, goal, answer.value, pilot.n, study, others)
    is_the_papers_case = model.sigma_kind == KNOWN and model.equal_weights and truth.k <= MOST_ROOTS
    is_the_papers_case &= setup.is_plain and not model.is_labelled
    if precision is not None and is_the_papers_case and answer.value < math.inf:
        bound = truth.means, precision, 1 - confidence
        result = replace(
            result,
            corollary1_n=theory.corollary1_samples(*bound, sigma=model.known_sigma),
            certified_n=theory.certified_samples(*bound, sigma=model.known_sigma),
        )
    return result


def _setup_of(pilot: Fit) -> Setup:
    """As it is stored, so that a plan holds no values, and is the same from a saved fit."""
    return anonymous_setup(pilot.evidence) if pilot.has_data else pilot.evidence.setup


def _planned_setup(setup: Setup, conditions: Conditions) -> Setup:
    """A pilot's way of recording, with the changes that were asked for."""
    if conditions.step:
        setup = setup._replace(step=conditions.step, edges=EMPTY)
    if conditions.window != OPEN:
        low, high = conditions.window
        setup = setup._replace(window=(setup.edge_below(low), setup.edge_above(high)), edges=EMPTY)
    if conditions.censor != OPEN:
        low, high = conditions.censor
        setup = setup._replace(censor=(setup.edge_above(low), setup.edge_below(high)), edges=EMPTY)
    if conditions.errors is not None:
        errors = as_vector(conditions.errors, "errors")
        if not (errors.size and (errors > 0).all() and np.isfinite(errors).all()):
            raise InputError("errors must be one or more positive numbers")
        spread, base_error = tally(errors), float(np.quantile(errors, 0.1, method="lower"))
        setup = setup._replace(errors=spread, base_error=base_error)
        if spread.values.size > 1:
            setup = setup._replace(edges=EMPTY)
    return setup


def _plan_for_several(subject: Any, model: Model, shape: Any, method: str, goal: _Goal) -> Plan:
    from pcfmix.multivariate.planning import table_study  # one column does without it

    study, pilot = table_study(subject, model, shape, method, goal.confidence, goal.of)
    answer = study.answer(goal.precision, goal.n)
    assumption = _assumption(model, method, Setup(), SHAPES[study.family.shape])
    result = _as_plan(goal, study, answer, assumption)
    if pilot is None:
        return result
    return _with_range(result, goal, answer.value, pilot.n, study, study.at_the_limits_of(pilot))


def _as_plan(goal: _Goal, study: Any, answer: Answer, assumption: str) -> Plan:
    precision, n, confidence, of = goal
    return Plan(
        goal="expect" if n is not None else "precision" if precision is not None else "resolve",
        n=n or (math.ceil(answer.value) if answer.value < math.inf else math.inf),
        precision=precision if n is None else answer.value,
        confidence=confidence,
        of=of,
        limiting=answer.limiting,
        basis=answer.basis,
        assumption=assumption,
        notes=answer.notes,
        study=replace(study),  # without its working memory
    )


def _at_the_limits(study: Study, pilot: Fit) -> list[Study] | None:
    """Studies of mixtures on the edge of the pilot's region. None if it has a spare component."""
    extremes = pilot.assessment.extremes()
    if extremes is None:
        return None
    # The mixtures that crowd or part the components most matter most, and a few are enough.
    mixtures = sorted(
        map(Mixture.from_parameters, extremes),
        key=lambda m: m.min_gap / math.hypot(m.sigmas.max(), study.setup.base_error),
    )
    most = _MOST_EXTREMES if pilot.k <= _MANY_COMPONENTS else _FEW_EXTREMES  # each costs k³
    if len(mixtures) > 2 * most:
        mixtures = mixtures[:most] + mixtures[-most:]
    return [replace(study, mixture=mixture) for mixture in mixtures]


def _with_range(
    result: Plan, goal: _Goal, value: float, pilot_n: float, study: Any, others: list[Any] | None
) -> Plan:
    """Scale the answer by how large-sample theory varies over the edge of the pilot's region."""
    if others is None or value == math.inf:
        note = (
            "The pilot does not show every component, so this rests on estimates that may be noise."
        )
        least = 0.0 if goal.n else min(pilot_n, value)
        return replace(result, range=(least, math.inf), notes=(*result.notes, note))
    centre = study.rough_answer(goal.precision, goal.n)
    ratios = [1.0, *(other.rough_answer(goal.precision, goal.n) / centre for other in others)]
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
    widest = mixture.sigmas.max()
    given = given_parameters(model, mixture.k)
    if model.sigma_kind == SHARED:
        given[:, 2] = widest
    is_wrong = np.abs(given - mixture.parameters) > 1e-6 * np.array([1.0, widest, widest])
    if model.is_ladder:
        is_wrong[:, 1] |= np.abs(np.diff(mixture.means, 2)).sum() > 1e-6 * np.ptp(mixture.means)
    for name, values, wrong in zip(
        ("weights", "means", "sigma"), mixture.parameters.T, is_wrong.T, strict=True
    ):
        if wrong.any():
            shown = ", ".join(f"{value:g}" for value in values)
            return (
                f"{name} is {model_options(model)[name]!r}, but the mixture's "
                f"{name.removesuffix('s')}s are {shown}"
            )
    return ""


def _assumption(model: Model, method: str, setup: Setup, shape: str = "") -> str:
    words = model_words(model)
    sigmas = {
        "free": "each sigma is unknown",
        "shared": "one unknown sigma is shared",
        "known": "sigma is known",
    }
    weights = {"free": "unknown", "equal": "known to be equal"}
    parts = [
        sigmas.get(words["sigma"], "some sigmas are known"),
        f"the weights are {weights.get(words['weights'], words['weights'])}",
    ]
    if shape:
        parts.append(f"the covariances' shape is {shape}")
    if words["means"] != "free":
        parts.append(f"the means are {'equally spaced' if model.is_ladder else words['means']}")
    recording = {
        "cut off by the window": setup.window != OPEN,
        "censored": setup.censor != OPEN,
        "binned as in the pilot": setup.edges.size,
        f"rounded to {setup.step:.4g}": setup.step,
        "blurred by their errors": setup.errors,
        "mixed with the pilot's background": setup.background,
    }
    if ways := [way for way, applies in recording.items() if applies]:
        parts.append(f"the values are {listed(ways)}")
    return f"that {', '.join(parts)}, and the fit is by {METHODS[method]}"
