"""`Mixture`: components of one family, over one column or several."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pcfmix._util.arrays import Floats, Immutable
from pcfmix._util.errors import InputError
from pcfmix.data.gate import (
    LARGEST_VALUE,
    as_numbers,
    as_whole_number,
    column_names,
    is_frame,
    is_number_between,
    with_columns,
)
from pcfmix.data.rows import ArrayRows, array_rows
from pcfmix.model.covariances.structure import one_for_each
from pcfmix.model.elliptical import Elliptical, position_of
from pcfmix.model.families.arguments import as_family, as_forms
from pcfmix.model.families.family import Family, widths
from pcfmix.model.families.gaussian import GAUSSIAN
from pcfmix.model.gaussians import Gaussians, in_blocks, new_draws, place, shares
from pcfmix.model.landmarks import (
    Thresholds,
    bisected,
    find_modes,
    find_thresholds,
    sorted_order,
)
from pcfmix.model.table_arguments import as_elliptical

# These limits are chosen by hand.
_MOST_UNCOMPILED = 1 << 15  # more values than a fit's summary has, so printing compiles nothing
_DRAWN_AT_ONCE = 1 << 14
_MOST_COMPARED = 64  # up to here, comparing with every end beats a binary search


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Mixture(Immutable):
    """Components, sorted by mean: for several columns, by that of the first.

    Parameters
    ----------
    means : array of shape (k,) or (k, d)
    sigmas : float or array, default 1
        Standard deviations: one for all, one for each component, or of shape (k, d).
    weights : array of shape (k,), optional
        They are scaled to sum to 1, and are equal if left out.
    covariances : array of shape (d, d) or (k, d, d), optional
        For several columns, in place of `sigmas`.
    family : {"gaussian", "t", "skewed", "gamma"}, default "gaussian"
        Its own parameters are given by name, one for all or one each: `df` for "t", and `tail` and
        `skew` for "skewed". Several columns are Gaussian, or t with one `df`.
    log : bool or list of columns, default False
        Whether the logarithms of the values have that shape. Means and sigmas are still those of
        the values.
    medians, scales : float or array, optional
        In place of `means` and `sigmas`. Scales are the family's own widths, and with `log` are on
        the log scale. For several columns they may be matrices, of shape (k, d, d).

    Attributes
    ----------
    weights, means, sigmas, medians, scales : ndarray
        Where there is no variance, a mean is the median and a sigma is infinite.
    covariances : ndarray of shape (k, d, d)
        Only for several columns. Methods then take rows, and a NaN cell is integrated out.
    names : tuple of str, or None
        A fitted mixture finds its columns in a frame by these.

    Examples
    --------
    >>> import pcfmix as pm
    >>> mixture = pm.Mixture([0, 4], sigmas=1, weights=[1, 3])
    >>> mixture.posterior(2.0).round(2)
    array([0.25, 0.75])
    """

    means: Floats
    sigmas: Floats
    medians: Floats
    scales: Floats
    weights: Floats
    covariances: Floats
    forms: Floats  # for one column, `parameters` without the weights
    elliptical: Elliptical  # for several columns
    standard: Family = GAUSSIAN
    names: tuple[str, ...] | None = None

    def __init__(
        self,
        means: ArrayLike | None = None,
        sigmas: ArrayLike | None = None,
        weights: ArrayLike | None = None,
        *,
        covariances: ArrayLike | None = None,
        family: str = "gaussian",
        log: bool | Sequence[int] = False,
        medians: ArrayLike | None = None,
        scales: ArrayLike | None = None,
        **parameters: ArrayLike,
    ) -> None:
        name = "medians" if means is None and medians is not None else "means"
        places = np.array(as_numbers(medians if means is None else means, name), float, ndmin=1)
        if not (places.ndim <= 2 and places.size and np.isfinite(places).all()):
            raise InputError(f"{name} must be one or more finite numbers, of shape (k,) or (k, d)")
        k, shares = len(places), as_shares(weights, len(places))
        if places.ndim == 1:
            standard = as_family(family, log)
            if covariances is not None:
                raise InputError(
                    "covariances need means of shape (k, d); for one column give sigmas"
                )
            if sigmas is None and scales is None:
                sigmas = 1.0
            given = {"means": means, "sigmas": sigmas, "medians": medians, "scales": scales}
            self._hold(
                np.column_stack([shares, as_forms(standard, k, given, parameters)]), standard
            )
            return
        given = {"means": means, "sigmas": sigmas, "medians": medians, "scales": scales}
        given = {n: v for n, v in (given | {"covariances": covariances}).items() if v is not None}
        found = as_elliptical(shares, places, family, log, given | parameters)
        self._hold_table(found.take(sorted_order(found.moments()[0])))

    def _hold_table(self, found: Elliptical) -> None:
        means, covariances = found.moments()
        sigmas = np.sqrt(covariances.diagonal(axis1=1, axis2=2))
        self.__setstate__({"weights": found.weights, "means": means, "sigmas": sigmas})
        self.__setstate__({"covariances": covariances, **found.derived()})
        self.__setstate__({"elliptical": found, "standard": found.family})

    @classmethod
    def of(cls, found: Elliptical, names: tuple[str, ...] | None = None) -> Mixture:
        """Components over several columns, unchecked and in the order given."""
        mixture = cls.__new__(cls)
        mixture._hold_table(found)
        mixture.__setstate__({"names": names})
        return mixture

    def _hold(self, parameters: Floats, standard: Family) -> None:
        estimates = standard.estimates(parameters)
        order = estimates["means"].argsort(kind="stable")
        self.__setstate__({name: values[order] for name, values in estimates.items()})
        self.__setstate__({"forms": parameters[order, 1:], "standard": standard})

    def __repr__(self) -> str:
        names = ["means", "sigmas", "weights", *["covariances"] * (self.means.ndim == 2)]
        if not self.standard.is_plain:
            names += ["family", "log", *self.standard.derived]
        return f"Mixture({', '.join(f'{name}={getattr(self, name)!r}' for name in names)})"

    @property
    def family(self) -> str:
        """The name of the components' shape."""
        return self.standard.name

    @property
    def log(self) -> bool:
        """Whether it is the logarithms of the values that have that shape."""
        return self.standard.log

    @property
    def d(self) -> int:
        """The number of columns."""
        return self.means[0].size

    @property
    def k(self) -> int:
        """The number of components."""
        return len(self.means)

    @classmethod
    def from_parameters(cls, parameters: Floats, standard: Family = GAUSSIAN) -> Mixture:
        """The inverse of `parameters`."""
        # Not through __init__: with known errors on the values, a fitted sigma may be 0.
        mixture, shares = cls.__new__(cls), as_shares(parameters[:, 0], len(parameters))
        mixture._hold(np.column_stack([shares, parameters[:, 1:]]), standard)
        return mixture

    @property
    def parameters(self) -> Floats:
        """For one column, a row of weight, mean and sigma for each component: shape (k, 3).

        Other families have a weight, centre and scale, and then their own parameters.
        """
        return np.column_stack([self.weights, self.forms])

    @property
    def pcf(self) -> Floats:
        """The Pair Correlation Factor of each mean: the product of its distances to the others.

        Equation (1.3) of the paper, in the data's units to the power k - 1.
        """
        distances = self._distances()
        np.fill_diagonal(distances, 1.0)
        with np.errstate(divide="ignore", over="ignore"):
            return np.exp(np.log(distances).sum(axis=1))

    @property
    def min_gap(self) -> float:
        """The least distance between two means, equation (1.2). Infinite for k = 1."""
        if self.means.ndim == 1:
            return float(np.diff(self.means).min(initial=np.inf))
        return float(self._distances()[~np.eye(self.k, dtype=bool)].min(initial=np.inf))

    def marginal(self, columns: Any) -> Mixture:
        """The mixture of one column, or of a list of them, by position. It is sorted anew."""
        if self.means.ndim == 1:
            raise InputError("marginal is for a mixture of several columns")
        listed = np.ravel(columns).tolist()
        if not all(isinstance(c, Integral) and -self.d <= int(c) < self.d for c in listed):
            raise InputError(f"columns must be positions from 0 to {self.d - 1}, not {columns!r}")
        kept = [column % self.d for column in listed]
        return self._over(self.elliptical.marginal(kept), kept, np.ndim(columns) == 0)

    def condition(self, given: Mapping[Any, float]) -> Mixture:
        """The mixture of the other columns, given the values of some, by name or position.

        It is sorted anew, and is a mixture of one column if one is left.
        """
        if self.means.ndim == 1:
            raise InputError("condition is for a mixture of several columns")
        if not (isinstance(given, Mapping) and 0 < len(given) < self.d):
            raise InputError("give the values of some columns, and not all, such as {0: 1.5}")
        row = np.full(self.d, np.nan)
        for column, value in given.items():
            at = position_of(column, self.names, self.d)
            least = 0.0 if at in self.elliptical.logged else -LARGEST_VALUE
            if row[at] == row[at]:
                raise InputError(f"column {column!r} is given twice")
            if not is_number_between(value, least, LARGEST_VALUE):
                raise InputError(f"column {column!r} cannot take the value {value!r}")
            row[at] = value
        rest = np.flatnonzero(np.isnan(row)).tolist()
        return self._over(self.elliptical.given(row), rest, len(rest) == 1)

    def _over(self, found: Elliptical, columns: list[int], is_one: bool) -> Mixture:
        if is_one:
            return Mixture.from_parameters(found.parameters(0), found.family)
        names = self.names and tuple(self.names[column] for column in columns)
        return Mixture.of(found.take(sorted_order(found.moments()[0])), names)

    def logpdf(self, x: Any) -> Floats:
        """The log of the density, in the shape of `x`."""
        rows, shape = self.rows_of(x)
        if self.standard.is_plain:
            return self._gaussians.logpdf(rows).reshape(shape)[()]
        logs = self._each(rows, lambda x: np.logaddexp.reduce(self._log_terms(x), axis=0))
        return logs.reshape(shape)[()]

    def pdf(self, x: Any) -> Floats:
        """The density, in the shape of `x`."""
        logs = np.asarray(self.logpdf(x))
        with np.errstate(under="ignore"):
            return np.exp(logs, out=logs)[()]

    def cdf(self, x: Any) -> Floats:
        """The probability of a value at or below `x`, in the shape of `x`."""
        if self.means.ndim == 2:
            raise InputError("cdf is for one column; use marginal(column).cdf")

        rows, shape = self.rows_of(x)
        return self._each(rows, self._below).reshape(shape)[()]

    def ppf(self, q: ArrayLike) -> Floats:
        """The value at or below which each share `q` lies, in the shape of `q`."""
        if self.means.ndim == 2:
            raise InputError("ppf is for one column; use marginal(column).ppf")
        shares = np.array(as_numbers(q, "q"), dtype=np.float64)
        if ((shares < 0) | (shares > 1)).any():
            raise InputError("q must lie from 0 to 1")
        flat = shares.ravel()
        # It lies between the components' own, and a second search gains the digits of a wide range.
        each = self.standard.quantiles(self.parameters[self.weights > 0], flat)
        low, high = each.min(axis=0), each.max(axis=0)
        with np.errstate(invalid="ignore"):
            found = bisected(lambda x: self._below(x) < flat, low, high)
            low = np.maximum(found - (high - low) * 1e-14, low)
            found = bisected(lambda x: self._below(x) < flat, low, found)
        return np.where(np.isfinite(high), found, high).reshape(shares.shape)[()]

    def posterior(self, x: Any) -> Floats:
        """The probability that each value came from each component: shape `x.shape + (k,)`."""
        rows, shape = self.rows_of(x)
        if self.standard.is_plain:
            return self._gaussians.posterior(rows).reshape(*shape, self.k)
        found = self._each(rows, lambda x: shares(self._log_shares(x)).T, self.k)
        return found.reshape(*shape, self.k)

    def modes(self) -> Floats:
        """The places where the density has a local maximum, in increasing order."""
        if self.means.ndim == 2:
            return self.elliptical.modes()
        return find_modes(self.parameters, self.standard)

    def thresholds(self) -> Thresholds:
        """Where the most probable component changes, and how often that rule is wrong."""
        if self.means.ndim == 2:
            raise InputError("thresholds are for one column; use posterior, or marginal(column)")
        return find_thresholds(self.parameters, self.standard)

    def sample(self, n: int, rng: Any = None) -> Floats:
        """Draw `n` values. `rng` is a seed or a NumPy generator."""
        try:
            generator = np.random.default_rng(rng)
        except TypeError, ValueError:
            raise InputError(
                f"rng must be a seed, 0 or more, or a generator, not {rng!r}"
            ) from None
        n, d = as_whole_number(n, "n", 0), self.d
        rows, labels = new_draws(n, d), np.zeros(n, dtype=np.min_scalar_type(self.k))
        parts = [slice(start, start + _DRAWN_AT_ONCE) for start in range(0, n, _DRAWN_AT_ONCE)]
        for part in parts:
            labels[part] = _pick(self.weights, generator.random(len(labels[part])))
        is_table = self.means.ndim == 2
        for part in parts:
            if is_table or self.standard.is_plain:
                generator.standard_normal(out=rows[part])
            else:
                drawn = self.standard.draw(generator, *self.forms[labels[part]].T)
                rows[part, 0] = self.standard.outward(drawn)
        if not (is_table or self.standard.is_plain):
            return rows[:, 0]
        means, factors = self._gaussians.means, self.scales[:, None, None]
        factors = np.linalg.cholesky(self.elliptical.scatters) if is_table else factors
        in_blocks(lambda part: place(rows[part], labels[part], means, factors), n, d, 50 + d * d)
        return self.elliptical.from_gaussian(rows, labels, generator) if is_table else rows[:, 0]

    def squared_distances(self, rows: Floats) -> Floats:
        """The squared Mahalanobis distance of complete rows from each component: (k, rows)."""
        gaussians = self._gaussians
        rows = self.elliptical.inward(rows) if self.means.ndim == 2 else rows
        parts = in_blocks(
            lambda part: gaussians.squared_distances(rows[part]),
            len(rows),
            self.means.size,
            gaussians.roots.size,
        )
        return np.concatenate(parts, axis=1)

    @cached_property
    def _gaussians(self) -> Gaussians:
        if self.means.ndim == 1:
            roots = 1 / widths(self.means, self.scales)[:, None, None]
            return Gaussians(self.weights, self.means[:, None], roots, None, _MOST_UNCOMPILED)
        return self.elliptical.gaussians

    def _log_terms(self, x: Floats) -> Floats:
        if self.means.ndim == 1:
            return self.standard.log_terms(self.parameters, x)
        is_impossible = (x[:, self.elliptical.is_logged] <= 0).any(axis=1)
        return np.where(is_impossible, -np.inf, self.elliptical.log_terms(x))

    def _log_shares(self, x: Floats) -> Floats:
        """A value that no component can give, such as 0, goes with the nearest that they can."""
        if self.means.ndim == 2:
            return self.elliptical.log_terms(x)
        return self._log_terms(np.maximum(x, 1e-300) if self.standard.is_positive else x)

    def _below(self, x: Floats) -> Floats:
        return self.standard.masses(self.parameters, np.full(1, -np.inf), x).sum(axis=0)

    def _each(self, rows: ArrayRows, function: Callable[[Floats], Floats], *more: int) -> Floats:
        """A function of the values or rows, in blocks and on all cores."""
        out = np.empty((rows.size, *more))

        def fill(part: slice) -> None:
            with np.errstate(all="ignore"):
                out[part] = function(rows.read(part).values.reshape(-1, *self.means.shape[1:]))

        in_blocks(fill, rows.size, self.means.size, 200 * self.means.size)
        return out

    def aligned(self, frame: Any) -> Any:
        """The frame's columns in the order of `names`. Numbered columns count as unnamed."""
        given = tuple(map(str, column_names(frame)))
        numbered = tuple(map(str, range(self.d)))
        if not self.names or given == self.names:
            return frame
        if all(given.count(name) == 1 == self.names.count(name) for name in self.names):
            return with_columns(frame, [given.index(name) for name in self.names])
        if numbered in (given, self.names):
            return frame
        raise InputError(
            f"x has the columns {list(given)}, but the fit's are {list(self.names)}; "
            "rename them, or pass an array to match them by position"
        )

    def rows_of(self, x: Any) -> tuple[ArrayRows, tuple[int, ...]]:
        """`x` as rows, and the shape of a result with one number for each."""
        if self.means.ndim == 1:
            values = as_numbers(x, "x")
            column = (x if hasattr(x, "filled") and x.dtype != object else values).reshape(-1, 1)
            return ArrayRows((column,), None, 1, None), values.shape
        x = self.aligned(x) if is_frame(x) else x
        table = x if is_frame(x) or hasattr(x, "filled") else as_numbers(x, "x")
        if self.d == len(table.shape) == 1:
            table = table[:, None]
        if table.shape[-1:] != (self.d,):
            raise InputError(f"x must have {self.d} columns, but its shape is {table.shape}")
        rows = array_rows(table if len(table.shape) == 2 else table.reshape(-1, self.d))
        return rows, table.shape[:-1]

    def _distances(self) -> Floats:
        means = self.means.reshape(self.k, -1)
        return np.hypot.reduce(means[:, None] - means, axis=2, initial=0.0)


def _pick(weights: Floats, uniforms: Floats) -> Any:
    """The component that each uniform number falls to."""
    ends = weights.cumsum()
    ends /= ends[-1]
    if ends.size > _MOST_COMPARED:
        return ends.searchsorted(uniforms, side="right")
    return (uniforms >= ends[:-1, None]).sum(axis=0, dtype=np.uint8)


def as_shares(weights: Any, k: int) -> Floats:
    weights = one_for_each(1.0 if weights is None else weights, "weights", k)
    total = weights.sum()
    if not (weights.min() >= 0 and 0 < total < math.inf):
        raise InputError("weights must be finite, not negative, and not all zero")
    return weights / total
