"""What the moment estimator attains, and what no estimator can beat. All are times n."""

from typing import Any

import numpy as np

from pcfmix._util.arrays import Floats
from pcfmix.model.model import MOST_COMPONENTS, as_method, as_model
from pcfmix.model.rules import MEAN, Frame, rules_for
from pcfmix.moments import covariance
from pcfmix.moments.covariance import estimator_covariance, natural_units
from pcfmix.theory.arguments import as_line, as_mixture


def moment_covariance(means: Any, *, sigma: float = 1.0) -> Floats:
    """The exact asymptotic covariance of the paper's estimates of the means: shape (k, k).

    Weights are equal and sigma is known. Entries are inf for means that coincide.
    """
    line = as_line(means, sigma, MOST_COMPONENTS)
    order = np.argsort(line)  # in increasing order, the sums along the line do not cancel
    ranks = np.argsort(order)
    matrix = covariance.moment_covariance(line[order])[np.ix_(ranks, ranks)]
    return _in_units(np.where(np.isfinite(matrix), matrix, np.inf), np.full(line.size, sigma))


def cramer_rao(mixture: Any, *, sigma: Any = "free", weights: Any = "free") -> Floats:
    """The Cramér–Rao bound on the covariance of the means: shape (k, k).

    The arguments are those of `parameter_covariance`. The bound is local: it describes
    errors well below the nearest gap.
    """
    return parameter_covariance(mixture, sigma=sigma, weights=weights)[MEAN::3, MEAN::3].copy()


def parameter_covariance(
    mixture: Any, *, sigma: Any = "free", weights: Any = "free", method: str = "likelihood"
) -> Floats:
    """The Cramér–Rao bound on all parameters, in the data's units: shape (3k, 3k).

    The order is weight, mean, sigma for each component in turn. A given parameter has zeros.
    One that is not identifiable, or too nearly so for float64, has inf.

    Parameters
    ----------
    mixture : Mixture or Fit
        The bound is taken at its own values.
    sigma : {"free", "shared"}, float or list
        What is unknown, as for `fit`. A number says that the sigmas are known. A list has None
        for each unknown one.
    weights : {"free", "equal"} or list
        All but "free" say that they are known.
    method : {"likelihood", "moments"}
        The likelihood attains the bound. With "moments" the result is instead the covariance of
        the estimator that matches one moment for each unknown.

    Examples
    --------
    >>> import pcfmix as pm
    >>> pm.theory.parameter_covariance(pm.Mixture([0.0], 2.0)).diagonal().round(6)
    array([0., 4., 2.])
    """
    method = as_method(method)
    mixture = as_mixture(mixture, MOST_COMPONENTS)
    # Only what is given matters, and not its value.
    model = as_model(sigma, weights, k=mixture.k)
    rules = rules_for(model, mixture.k, Frame(0.0, mixture.sigmas[0]))
    degree = model.parameter_count(mixture.k) if method == "moments" else None
    return _in_units(estimator_covariance(mixture, rules, degree), natural_units(mixture))


def _in_units(matrix: Floats, units: Floats) -> Floats:
    with np.errstate(over="ignore"):
        return matrix * units[:, None] * units
