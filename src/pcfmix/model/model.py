"""Which parameters are estimated, as the user asked for them and in the data's units."""

import math
from typing import Any, NamedTuple

import numpy as np

from pcfmix._util.arrays import Floats, Ints
from pcfmix._util.errors import InputError
from pcfmix.data.gate import LARGEST_VALUE, as_whole_number, is_number_between

FREE, SHARED, KNOWN = 0, 1, 2
MOST_COMPONENTS = 64

Entries = tuple[float | None, ...]  # one for each component, None where free; empty if all are


class Model(NamedTuple):
    sigma_kind: int  # FREE, SHARED or KNOWN
    known_sigma: float
    equal_weights: bool
    is_ladder: bool = False
    weights: Entries = ()
    means: Entries = ()
    sigmas: Entries = ()

    @property
    def listed_k(self) -> int | None:
        """The number of components, if an option has an entry for each."""
        return len(self.weights or self.means or self.sigmas) or None

    @property
    def is_labelled(self) -> bool:
        """Whether the components differ in what is asked of them, and so cannot trade places."""
        return self.is_ladder or self.listed_k is not None

    @property
    def is_nested(self) -> bool:
        """Whether k components can copy any fit with fewer."""
        return not self.equal_weights and self.listed_k is None

    def in_order(self, order: list[int]) -> "Model":
        """The same model, with its entries in another order."""
        weights, means, sigmas = (tuple(e[j] for j in order) if e else () for e in self[-3:])
        return self._replace(weights=weights, means=means, sigmas=sigmas)


def as_k(k: Any) -> int:
    """Check a number of components."""
    if as_whole_number(k, "k", 1) > MOST_COMPONENTS:
        raise InputError(f"k can be at most {MOST_COMPONENTS}, not {k}")
    return int(k)


def as_model(
    sigma: Any, weights: Any, means: Any = "free", k: int | None = None, has_errors: bool = False
) -> Model:
    """Check the options that restrict the parameters, against k if that is known."""
    options = {"weights": weights, "means": means, "sigma": sigma}
    for name, option in options.items():
        if is_list(option):
            k = as_k(len(option)) if k is None and len(option) else k
            if len(option) != k:
                raise InputError(f"{name} has {len(option)} entries for {k or 'any'} components")
    least = math.nextafter(0.0, -1.0) if has_errors else 0.0
    each = "or one entry for each component, with None for a free one"
    wanted = "a number, 0 or more" if has_errors else "a positive number (or 0, with errors)"

    def entries(name: str, words: tuple[str, ...], low: float, kind: str) -> Entries:
        option = options[name]
        if isinstance(option, str) and option in words:
            return ()
        if not is_list(option) or not all(
            entry is None or is_number_between(entry, low, LARGEST_VALUE) for entry in option
        ):
            quoted = ", ".join(map(repr, words))
            raise InputError(f"{name} must be {quoted}, {kind}{each}, not {option!r}")
        return tuple(None if entry is None else float(entry) for entry in option)

    is_known = is_number_between(sigma, least, LARGEST_VALUE)
    is_one_rule = is_known or sigma is None
    sigmas = () if is_one_rule else entries("sigma", ("free", "shared"), least, f"{wanted}, ")
    shares = _as_shares(entries("weights", ("free", "equal"), 0.0, ""))
    places = entries("means", ("free", "ladder"), -LARGEST_VALUE, "")
    return Model(
        KNOWN if is_known else SHARED if _is(sigma, "shared") else FREE,
        float(sigma) if is_known else 0.0,
        _is(weights, "equal"),
        _is(means, "ladder"),
        shares,
        places,
        sigmas,
    )


def is_list(option: Any) -> bool:
    return isinstance(option, list | tuple | range) or getattr(option, "ndim", 0) == 1


def _is(option: Any, word: str) -> bool:
    return isinstance(option, str) and option == word


def _as_shares(weights: Entries) -> Entries:
    """All the weights are scaled to sum to one. Some of them must leave room for the rest."""
    total, free = math.fsum(filter(None, weights)), weights.count(None)
    if not free:
        return weights if abs(total - 1) < 1e-15 else tuple(w and w / total for w in weights)
    if total >= 1:
        raise InputError(f"the given weights sum to {total:g}, which leaves none for the free ones")
    return tuple(w or 1 - total for w in weights) if free == 1 else weights


def as_method(method: Any) -> str:
    if not (isinstance(method, str) and method in ("likelihood", "moments")):
        raise InputError(f"method must be 'likelihood' or 'moments', not {method!r}")
    return method


def model_options(model: Model) -> dict[str, Any]:
    """The `sigma`, `weights` and `means` that ask for this model."""
    sigma = model.known_sigma if model.sigma_kind == KNOWN else sigma_word(model)
    return {
        "sigma": model.sigmas or sigma,
        "weights": model.weights or ("equal" if model.equal_weights else "free"),
        "means": model.means or ("ladder" if model.is_ladder else "free"),
    }


def model_words(model: Model) -> dict[str, str]:
    """One or two words on how the sigmas, the weights and the means are restricted."""
    words = model_options(model) | {"sigma": sigma_word(model)}
    return {
        name: word if isinstance(word, str) else _how_many_given(word)
        for name, word in words.items()
    }


def sigma_word(model: Model) -> str:
    if model.sigmas:
        return _how_many_given(model.sigmas)
    return {FREE: "free", SHARED: "shared", KNOWN: "known"}[model.sigma_kind]


def _how_many_given(entries: Entries) -> str:
    free = entries.count(None)
    return "free" if free == len(entries) else "partly known" if free else "known"


def given_parameters(model: Model, k: int) -> Floats:
    """The weight, mean and sigma asked of each component, NaN where free: shape (k, 3)."""
    given = np.full((k, 3), np.nan)
    if model.equal_weights:
        given[:, 0] = 1 / k
    if model.sigma_kind == KNOWN:
        given[:, 2] = model.known_sigma
    for field, entries in enumerate((model.weights, model.means, model.sigmas)):
        if entries:
            given[:, field] = np.array(entries, dtype=np.float64)
    return given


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


def parameter_count(model: Model, k: int) -> int:
    weights, means, sigmas = np.isnan(given_parameters(model, k)).sum(axis=0).tolist()
    means = min(means, 2) if model.is_ladder else means
    return max(weights - 1, 0) + means + (1 if model.sigma_kind == SHARED else sigmas)
