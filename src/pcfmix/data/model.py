"""Which parameters are estimated. Every model is a restriction of the one full model.

The solver holds a mixture as `theta`, a (k, 3) array of log-weight, mean and log-sigma.
"""

from typing import Any, NamedTuple

import numpy as np

from pcfmix.base.arrays import Floats, Ints
from pcfmix.base.errors import InputError
from pcfmix.base.gate import LARGEST_VALUE, as_whole_number, is_number_between
from pcfmix.base.jit import kernel
from pcfmix.data.mixture import Mixture

LOG_WEIGHT, MEAN, LOG_SIGMA = 0, 1, 2
FREE, SHARED, KNOWN = 0, 1, 2
MOST_COMPONENTS = 64


class Model(NamedTuple):
    sigma_kind: int  # FREE, SHARED or KNOWN
    known_sigma: float
    equal_weights: bool


def as_k(k: Any) -> int:
    """Check a number of components."""
    if as_whole_number(k, "k", 1) > MOST_COMPONENTS:
        raise InputError(f"k can be at most {MOST_COMPONENTS}, not {k}")
    return int(k)


def as_model(sigma: Any, weights: Any) -> Model:
    """Check the `sigma` and `weights` options."""
    if not (isinstance(weights, str) and weights in ("free", "equal")):
        raise InputError(f"weights must be 'free' or 'equal', not {weights!r}")
    if sigma is None or (isinstance(sigma, str) and sigma in ("free", "shared")):
        return Model(SHARED if sigma == "shared" else FREE, 0.0, weights == "equal")
    if not is_number_between(sigma, 0.0, LARGEST_VALUE):
        raise InputError(f"sigma must be 'free', 'shared' or one positive number, not {sigma!r}")
    return Model(KNOWN, float(sigma), weights == "equal")


def model_in_units(model: Model, unit: float) -> Model:
    """The same model for data divided by `unit`, which is about their range."""
    sigma = model.known_sigma / unit
    if model.sigma_kind == KNOWN and not 1e-15 < sigma < 1e15:
        raise InputError(
            f"sigma = {model.known_sigma:g} is out of all proportion to the data, whose range is "
            f"about {unit:.0e}; give it in the data's units"
        )
    return model._replace(known_sigma=sigma)


def as_method(method: Any) -> str:
    if not (isinstance(method, str) and method in ("likelihood", "moments")):
        raise InputError(f"method must be 'likelihood' or 'moments', not {method!r}")
    return method


def model_options(model: Model) -> dict[str, Any]:
    """The `sigma` and `weights` that ask for this model."""
    return {
        "sigma": model.known_sigma or sigma_word(model),
        "weights": "equal" if model.equal_weights else "free",
    }


def fill_out(parameters: Floats, k: int) -> tuple[Floats, Ints]:
    """The same density with k components: the heaviest, several times over.

    Takes and returns rows of weight, mean and sigma, and says where each new row came from.
    """
    rows = np.arange(len(parameters))
    copies = np.where(rows == parameters[:, 0].argmax(), k - rows.size + 1, 1)
    origins = np.repeat(rows, copies)
    filled = parameters[origins]
    filled[:, 0] /= copies[origins]
    return filled, origins


def sigma_word(model: Model) -> str:
    return {FREE: "free", SHARED: "shared", KNOWN: "known"}[model.sigma_kind]


def as_theta(mixture: Mixture) -> Floats:
    return np.column_stack([np.log(mixture.weights), mixture.means, np.log(mixture.sigmas)])


def as_mixture(theta: Floats) -> Mixture:
    return Mixture(theta[:, MEAN], np.exp(theta[:, LOG_SIGMA]), np.exp(theta[:, LOG_WEIGHT]))


def parameter_count(model: Model, k: int) -> int:
    sigmas = {FREE: k, SHARED: 1, KNOWN: 0}[model.sigma_kind]
    return k + sigmas + (0 if model.equal_weights else k - 1)


@kernel
def assign_slots(model: Model, k: int, slots: Ints) -> int:
    """Number the unknowns: slots[3j + field] is the unknown that moves it, or -1 if none does.

    Returns how many there are. All k log-weights count, because the solver's objective
    makes them sum to one without a constraint.
    """
    count = 0
    for j in range(k):
        for field in range(3):
            if (field == LOG_WEIGHT and model.equal_weights) or (
                field == LOG_SIGMA and model.sigma_kind == KNOWN
            ):
                slots[3 * j + field] = -1
            elif field == LOG_SIGMA and model.sigma_kind == SHARED and j > 0:
                slots[3 * j + field] = slots[LOG_SIGMA]
            else:
                slots[3 * j + field] = count
                count += 1
    return count
