"""`Model`: what is estimated, in the data's units. It alone lays out and counts parameters."""

import math
from typing import Any, NamedTuple

import numpy as np

from pcfmix._util.arrays import Floats, Ints
from pcfmix._util.errors import InputError
from pcfmix.data.conditions import Conditions, as_word, is_one_of
from pcfmix.data.gate import LARGEST_VALUE, as_whole_number, is_number_between
from pcfmix.model.covariances import COVARIANCES
from pcfmix.model.covariances.structure import FULL, Covariance
from pcfmix.model.families.family import Family
from pcfmix.model.families.gaussian import GAUSSIAN

FREE, SHARED, KNOWN = 0, 1, 2
MOST_COMPONENTS, MOST_COLUMNS = 64, 1000
MOST_COVARIANCE_CELLS = 10**7  # k·d², which a result holds whatever its shape

Entries = tuple[float | None, ...]  # one for each component, None where free; empty if all are


class Model(NamedTuple):
    """A table of estimates has a row for each component: its weight, means and sigmas, for a full
    storage the covariances of pairs of columns, and then whatever is `derived`.
    """

    sigma_kind: int = FREE  # or SHARED or KNOWN
    known_sigma: float = 0.0
    equal_weights: bool = False
    is_ladder: bool = False
    weights: Entries = ()
    means: Entries = ()
    sigmas: Entries = ()
    standard: Family = GAUSSIAN
    has_own_tails: bool = False  # with free sigmas; otherwise one weight of the tails serves all
    is_asserted: bool = False  # whether the user vouches for the family
    is_chosen: bool = False  # whether the data picked it, and its scale, from among all
    shape: str = ""  # of the covariances. Plain values have none, unlike a table of one column.
    d: int = 1
    logged: tuple[int, ...] = ()  # the columns of a table that are on a log scale
    derived: tuple[str, ...] = ()  # the names of further estimates

    @property
    def family(self) -> str:
        return self.standard.name

    def of(self, family: Family) -> Model:
        return self._replace(standard=family, derived=family.derived)

    @property
    def is_flexible(self) -> bool:
        """Whether a few such components can bend to nearly any one population's shape."""
        return self.family != "gaussian" or (self.standard.log and self.is_chosen)

    @property
    def has_known_sigma(self) -> bool:
        return self.sigma_kind == KNOWN or any(sigma is not None for sigma in self.sigmas)

    @property
    def own_kinds(self) -> tuple[int, ...]:
        """Whether each of the family's own parameters is FREE or SHARED. One sigma is one shape."""
        is_free = self.sigma_kind == FREE
        kinds = (FREE if is_free and self.has_own_tails else SHARED, FREE if is_free else SHARED)
        return kinds[: len(self.standard.own)]

    @property
    def names(self) -> tuple[str, ...]:
        """Of the columns of a table, for plain values."""
        return ("weights", "means", "sigmas", *self.derived)

    def positive_columns(self, width: int) -> Ints:
        """Of a table that is so wide, those that can take any value above 0, and no other."""
        signed = {"weights", "skew"} | (
            set() if self.standard.is_positive else {"means", "medians"}
        )
        if self.d > 1:
            places = self.named(np.arange(width)[None].astype(np.float64))
            own = [places[name][0] for name in self.names[2:] if name != "medians"]
            own += [places[name][0, list(self.logged)] for name in {"means", "medians"} & {*places}]
            return np.hstack(own).astype(np.int64)
        return np.flatnonzero([name not in signed for name in self.names[:width]])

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

    @property
    def covariance(self) -> Covariance:
        return COVARIANCES[self.shape or "full"]

    @property
    def is_shrunk(self) -> bool:
        return self.shape == "shrunk"

    @property
    def storage(self) -> int:
        return self.covariance.storage

    @property
    def covariance_size(self) -> int:
        """The numbers that are stored for one covariance."""
        return self.covariance.size(self.d)

    @property
    def fewest_rows(self) -> int:
        """The rows that one component needs, if its covariance is not to be singular."""
        if self.sigma_kind != FREE:
            return 1
        return self.covariance.fewest_rows(self.d)

    def covariance_count(self, k: int) -> int:
        return {FREE: k, SHARED: 1, KNOWN: 0}[self.sigma_kind]

    def parameter_count(self, k: int) -> int:
        weights = 0 if self.equal_weights else k - sum(w is not None for w in self.weights)
        means = k * self.d - sum(mean is not None for mean in self.means)
        count = self.covariance_count(k) - sum(sigma is not None for sigma in self.sigmas)
        spreads = self.covariance.parameter_count(self.d, count)
        own = sum(k if kind == FREE else 1 for kind in self.own_kinds)
        return max(weights - 1, 0) + (min(means, 2) if self.is_ladder else means) + spreads + own

    def for_columns(self, d: int, shape: str | None = None) -> Model:
        """For a table. A known sigma holds in every direction, so it makes any shape spherical."""
        check_size(d)
        shape = "spherical" if self.sigma_kind == KNOWN else shape or "full"
        kind = SHARED if COVARIANCES[shape].sigma == "shared" else self.sigma_kind
        return self._replace(d=d, shape=shape, sigma_kind=kind)

    def in_order(self, order: list[int]) -> Model:
        """The same model, with its entries in another order."""
        weights, means, sigmas = (
            tuple(e[j] for j in order) if e else () for e in (self.weights, self.means, self.sigmas)
        )
        return self._replace(weights=weights, means=means, sigmas=sigmas)

    def given(self, k: int) -> Floats:
        """The weight, mean and sigma asked of each component, NaN where free: shape (k, 3)."""
        given = np.full((k, 3), np.nan)
        if self.equal_weights:
            given[:, 0] = 1 / k
        if self.sigma_kind == KNOWN:
            given[:, 2] = self.known_sigma
        for column, entries in enumerate((self.weights, self.means, self.sigmas)):
            if entries:
                given[:, column] = np.array(entries, dtype=np.float64)
        return given

    @property
    def options(self) -> dict[str, Any]:
        """The `sigma`, `weights` and `means` that ask for this model."""
        sigma = {FREE: "free", SHARED: "shared", KNOWN: self.known_sigma}[self.sigma_kind]
        return {
            "sigma": self.sigmas or sigma,
            "weights": self.weights or ("equal" if self.equal_weights else "free"),
            "means": self.means or ("ladder" if self.is_ladder else "free"),
        }

    @property
    def words(self) -> dict[str, str]:
        """One or two words on each restriction, and on a shape or family that needs naming."""
        words = {name: _in_words(option) for name, option in self.options.items()}
        if self.shape:
            words["shape"] = self.shape
        if not self.standard.is_plain:
            words["family"] = self.standard.title
        if self.has_own_tails:
            words["tails"] = "free"
        return words

    @property
    def mean_columns(self) -> slice:
        return slice(1, 1 + self.d)

    @property
    def sigma_columns(self) -> slice:
        return slice(1 + self.d, 1 + 2 * self.d)

    @property
    def pairs(self) -> tuple[Ints, Ints]:
        """Of columns, in the order that a table has their covariances."""
        first, second = np.triu_indices(self.d if self.storage == FULL else 0, 1)
        return first, second

    def table(self, weights: Floats, means: Floats, covariances: Floats) -> Floats:
        sigmas = np.sqrt(covariances.diagonal(axis1=1, axis2=2))
        return np.column_stack([weights, means, sigmas, covariances[:, *self.pairs]])

    def table_units(self, units: Floats) -> Floats:
        """The unit of each column of a table, given those of the data's columns."""
        return np.concatenate([[1.0], units, units, np.outer(units, units)[self.pairs]])

    def named(self, table: Floats, variances: Floats | None = None) -> dict[str, Floats]:
        """Cut up a table, which may have further axes. `variances` go on the covariances' diagonal,
        and are by default the squares of its sigmas.
        """
        if not self.shape:
            return dict(zip(self.names, table.swapaxes(0, 1), strict=True))
        d, sigmas, (first, second) = self.d, table[:, self.sigma_columns], self.pairs
        covariances = np.zeros((len(table), d, d, *table.shape[2:]))
        pairs, rest = np.split(table[:, 1 + 2 * d :], [first.size], axis=1)
        covariances[:, first, second] = covariances[:, second, first] = pairs
        with np.errstate(over="ignore"):
            covariances[:, range(d), range(d)] = sigmas**2 if variances is None else variances
        found = {"weights": table[:, 0], "means": table[:, self.mean_columns], "sigmas": sigmas}
        for name in self.derived:  # a family's own parameter is one number for all the columns
            is_own = name in self.standard.own
            found[name], rest = (rest[:, 0], rest[:, 1:]) if is_own else (rest[:, :d], rest[:, d:])
        return found | {"covariances": covariances}


def _in_words(option: str | float | Entries) -> str:
    if not isinstance(option, tuple):
        return option if isinstance(option, str) else "known"
    free = option.count(None)
    return "free" if free == len(option) else "partly known" if free else "known"


def check_size(d: int, k: int = 1) -> None:
    if d > MOST_COLUMNS:
        raise InputError(f"the data can have at most {MOST_COLUMNS:,} columns, not {d:,}")
    if k * d * d > MOST_COVARIANCE_CELLS:
        raise InputError(
            f"{d:,} columns allow at most {MOST_COVARIANCE_CELLS // d**2:,} components, not {k:,}, "
            f"since k·d² is limited to {MOST_COVARIANCE_CELLS:,}; use fewer columns"
        )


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
        if is_one_of(option, *words):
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
    kind = KNOWN if is_known else SHARED if is_one_of(sigma, "shared") else FREE
    is_equal, is_ladder = is_one_of(weights, "equal"), is_one_of(means, "ladder")
    return Model(
        kind, float(sigma) if is_known else 0.0, is_equal, is_ladder, shares, places, sigmas
    )


def is_list(option: Any) -> bool:
    return isinstance(option, list | tuple | range) or getattr(option, "ndim", 0) == 1


def _as_shares(weights: Entries) -> Entries:
    """All the weights are scaled to sum to one. Some of them must leave room for the rest."""
    total, free = math.fsum(filter(None, weights)), weights.count(None)
    if not free:
        return weights if abs(total - 1) < 1e-15 else tuple(w and w / total for w in weights)
    if total >= 1:
        raise InputError(f"the given weights sum to {total:g}, which leaves none for the free ones")
    return tuple(w or 1 - total for w in weights) if free == 1 else weights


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


def as_method(method: Any) -> str:
    return as_word(method, "method", "likelihood", "moments")


class Request(NamedTuple):
    """All that a fit is asked for, checked. `k` is None if it is to be chosen, from `ks` if any."""

    model: Model
    k: int | None
    conditions: Conditions
    ks: list[int] | None = None
    tries_shared: bool = False  # whether `sigma` was left out
    shapes: tuple[str, ...] = ()  # as they were asked for
    method: str = "likelihood"
    confidence: float | None = None
    criterion: str = "bic"
    families: tuple[Family, ...] = ()  # if they are to be chosen among, beginning with the model's
    is_auto: bool = False  # whether that was asked for, and is not merely the default
    most: int = MOST_COMPONENTS  # if k is chosen freely
    log_columns: tuple[int | str, ...] = ()  # if `log` listed them
    has_labels: bool = False

    @property
    def models(self) -> list[Model]:
        """Those that compete."""
        model = self.model
        if model.shape and len(self.shapes) > 1:
            free = model._replace(sigma_kind=FREE) if self.tries_shared else model
            each = (
                self._replace(model=free.for_columns(model.d, s), shapes=()) for s in self.shapes
            )
            return [one for request in each for one in request.models]
        is_open = self.k is None and self.tries_shared and model.covariance.sigma is None
        shared = [model._replace(sigma_kind=SHARED)] * is_open
        has_choice = len(model.own_kinds) > 1 and model.sigma_kind == FREE and self.k != 1
        return [*shared, model, *[model._replace(has_own_tails=True)] * has_choice]

    def of(self, family: Family) -> Request:
        """With one of the `families`."""
        model = self.model.of(family)._replace(is_chosen=len({f.log for f in self.families}) > 1)
        return self._replace(model=model, families=())
