"""`plan`: how many values a precision takes, or what precision a number of values gives."""

import math
from typing import Any, Literal

import numpy as np

from pcfmix._util.errors import InputError
from pcfmix.api.options import as_request, for_data
from pcfmix.data.conditions import Each, Pair, as_conditions, as_word, is_one_of
from pcfmix.data.gate import LARGEST_COUNT, is_number_between
from pcfmix.inference.planning import Goal
from pcfmix.model.covariances.structure import FULL
from pcfmix.model.families import FAMILIES
from pcfmix.model.mixture import Mixture
from pcfmix.model.model import Model
from pcfmix.results.fit import Fit
from pcfmix.results.plan import Plan
from pcfmix.univariate.fitted import FittedValues
from pcfmix.univariate.planning import plan_column, planned_setup
lazy from pcfmix.multivariate.planning import plan_table


def plan(
    mixture: Mixture | Fit,
    precision: float | None = None,
    confidence: float = 0.95,
    *,
    n: int | None = None,
    sigma: Literal["free", "shared", "known"] | float | Each | None = None,
    weights: Literal["free", "equal"] | Each | None = None,
    means: Literal["free", "ladder"] | Each | None = None,
    family: str | None = None,
    shape: str | None = None,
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

    Parameters
    ----------
    mixture : Mixture or Fit
        The truth to plan for. A `Fit` also gives a range, from its own uncertainty.
    precision : float, optional
        The largest error allowed, in the data's units (for weights, as a share).
    confidence : float, default 0.95
        The share of samples in which the goal must be met, from 0.5 to 0.999.
    n : int, optional
        The number of values that will be used.
    sigma, weights, means, shape, method : optional
        What will be unknown, and how it will be estimated, as for `fit`. They default to a
        pilot's own, and otherwise to everything free. `sigma` may also be "known".
    family : str, optional
        The mixture's own family, if the fit will state it. That asserts the shape, so fewer values
        resolve the components. It defaults to a pilot's, and to any family but the Gaussian.
    of : {"means", "all"}, default "means"
        "all" takes in the weights and sigmas too.
    window, censor, errors, step : optional
        How the values will be recorded, as for `fit`; `errors` may be any typical sample of
        them. They default to a pilot's own, as its bins and background do.

    Returns
    -------
    Plan

    Examples
    --------
    >>> import pcfmix as pm
    >>> round(pm.plan(pm.Mixture([0, 6]), n=10_000).precision, 2)
    0.03
    """
    _check_goal(precision, confidence, n, of)
    pilot = mixture if isinstance(mixture, Fit) else None
    truth = mixture.mixture if isinstance(mixture, Fit) else mixture
    if not isinstance(truth, Mixture):
        raise InputError(f"plan takes a Mixture or a Fit, not {type(mixture).__name__}")
    if pilot and not isinstance(pilot.data, FittedValues) and not pilot.shape:
        raise InputError(f"a plan counts values or rows, and this fit is of {pilot.data.noun}s")
    method = method or ("moments" if pilot and pilot.method == "moments" else "likelihood")
    options: dict[str, Any] = (pilot.model if pilot else Model()).options
    asked = {"sigma": sigma, "weights": weights, "means": means}
    options |= {name: given for name, given in asked.items() if given is not None}
    if is_known := is_one_of(sigma, "known"):
        first = float(truth.scales.flat[0])
        is_common = np.ptp(truth.scales) <= 1e-6 * first or truth.means.ndim > 1
        options["sigma"] = first if is_common else truth.scales.tolist()
    if pilot and shape is None and method == "likelihood":
        is_open = sigma is not None and pilot.model.covariance.sigma and pilot.model.storage == FULL
        shape = "full" if is_open else pilot.shape
    conditions = as_conditions(window, censor, errors, None, step)
    d = truth.d if truth.means.ndim > 1 else None
    has_errors = not d and planned_setup(pilot, conditions).base_error > 0
    if family is not None and as_word(family, "family", *FAMILIES) != truth.family:
        raise InputError(f"family is {family!r}, but the mixture's is {truth.family!r}")
    if truth.log and errors is not None:
        raise InputError(
            "errors cannot be given for a plan with log; plan from a pilot that has them"
        )
    is_asserted = family or (pilot.model.is_asserted if pilot else truth.family != "gaussian")
    options |= {"family": truth.family, "log": truth.log}
    request = as_request(truth.k, shape=shape, method=method, errors=has_errors or None, **options)
    model = request.model
    model = model._replace(
        is_asserted=bool(is_asserted or model.has_known_sigma),
        is_chosen=bool(pilot and pilot.model.is_chosen),
    )
    request = for_data(request._replace(model=model, conditions=conditions), d)
    goal = Goal(precision, None if n is None else int(n), confidence, of)
    if d:
        return plan_table(truth, pilot, request.model, method, goal)
    return plan_column(truth, pilot, request, goal, refits=not is_known)


def _check_goal(precision: Any, confidence: Any, n: Any, of: Any) -> None:
    if precision is not None and n is not None:
        raise InputError("give precision or n, not both: plan finds the other")
    if precision is not None and not is_number_between(precision, 0.0, math.inf):
        raise InputError(f"precision must be a positive number, not {precision!r}")
    if n is not None and not (is_number_between(n, 0.0, LARGEST_COUNT) and n == int(n)):
        raise InputError(f"n must be a whole number below {LARGEST_COUNT:g}, not {n!r}")
    if not is_number_between(confidence, 0.49999, 0.99901):
        raise InputError(f"confidence must be from 0.5 to 0.999, such as 0.95, not {confidence!r}")
    as_word(of, "of", "means", "all")
