"""`Mixture`: components of one family, over one column or several."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pcfmix._util.arrays import Floats, Immutable
from pcfmix._util.errors import InputError
from pcfmix.data.conditions import as_word
from pcfmix.data.gate import (
    as_numbers,
    as_whole_number,
    check_magnitude,
    column_names,
    is_frame,
    is_number_between,
    with_columns,
)
from pcfmix.data.rows import ArrayRows, array_rows
from pcfmix.model.covariances.structure import as_covariances, diagonal_covariances, one_for_each
from pcfmix.model.families import FAMILIES
from pcfmix.model.families.family import Family
from pcfmix.model.families.gaussian import GAUSSIAN
from pcfmix.model.gaussians import Gaussians, in_blocks, new_draws, place, shares, whiteners_of
from pcfmix.model.landmarks import (
    Thresholds,
    find_modes,
    find_thresholds,
    log_terms,
    modes_of_columns,
    sorted_order,
    standardise,
    widths,
)
from pcfmix.model.model import check_size
from pcfmix.notes import listed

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
    family : {"gaussian", "t"}, default "gaussian"
        For one column. Its own parameters are given by name, such as ``df=4``.
    scales : float or array, optional
        For one column, the family's own widths, in place of `sigmas`.

    Attributes
    ----------
    weights, means, sigmas, scales : ndarray
        For Gaussians, `scales` are the sigmas.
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
    scales: Floats
    weights: Floats
    covariances: Floats
    standard: Family = GAUSSIAN  # a component at centre 0 and scale 1
    names: tuple[str, ...] | None = None

    def __init__(
        self,
        means: ArrayLike,
        sigmas: ArrayLike = 1.0,
        weights: ArrayLike | None = None,
        *,
        covariances: ArrayLike | None = None,
        family: str = "gaussian",
        scales: ArrayLike | None = None,
        **parameters: float,
    ) -> None:
        standard = _as_standard(family, parameters)
        places = np.array(as_numbers(means, "means"), dtype=np.float64, ndmin=1)
        if not (places.ndim <= 2 and places.size and np.isfinite(places).all()):
            raise InputError("means must be one or more finite numbers, of shape (k,) or (k, d)")
        k, order = len(places), sorted_order(places.reshape(len(places), -1))
        has_sigmas = not (np.ndim(sigmas) == 0 and sigmas in (1.0, None))
        if has_sigmas and not (covariances is None and scales is None):
            raise InputError(
                f"give sigmas or {'covariances' if scales is None else 'scales'}, not both"
            )
        if places.ndim == 2:
            if family != "gaussian" or scales is not None:
                raise InputError("family and scales are for one column")
            check_size(places.shape[1], k)
            if covariances is None:
                covariances = diagonal_covariances(sigmas, *places.shape)
            self.__setstate__({"covariances": as_covariances(covariances, *places.shape)[order]})
            own = np.sqrt(self.covariances.diagonal(axis1=1, axis2=2))
        elif covariances is not None:
            raise InputError("covariances need means of shape (k, d); for one column give sigmas")
        elif scales is not None:
            own = one_for_each(scales, "scales", k)[order]
        elif standard.deviation == math.inf:
            raise InputError("these components have no variance, so give scales and not sigmas")
        else:
            own = one_for_each(sigmas, "sigmas", k)[order] / standard.deviation
        if not 0 < own.min() <= own.max() < math.inf:
            raise InputError(
                f"{'sigmas' if scales is None else 'scales'} must be positive and finite"
            )
        self.__setstate__({"means": places[order], "weights": as_shares(weights, k)[order]})
        self.__setstate__({"scales": own, "sigmas": own * standard.deviation, "standard": standard})

    def __repr__(self) -> str:
        shown = {"means": self.means, "sigmas": self.sigmas, "weights": self.weights}
        if self.means.ndim == 2:
            shown["covariances"] = self.covariances
        own = {"family": self.family, **self.standard.by_name} if self.standard.values else {}
        return f"Mixture({', '.join(f'{name}={x!r}' for name, x in {**shown, **own}.items())})"

    @property
    def family(self) -> str:
        """The name of the components' shape."""
        return self.standard.name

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
        mixture, order = cls.__new__(cls), parameters[:, 1].argsort(kind="stable")
        _, means, scales = parameters[order].T
        weights = as_shares(parameters[:, 0], order.size)[order]
        mixture.__setstate__({"weights": weights, "means": means, "standard": standard})
        mixture.__setstate__({"scales": scales, "sigmas": scales * standard.deviation})
        return mixture

    @property
    def parameters(self) -> Floats:
        """For one column, a row of weight, mean and scale for each component: shape (k, 3)."""
        return np.column_stack([self.weights, self.means, self.scales])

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
        if np.ndim(columns) == 0:
            return Mixture(self.means[:, columns], self.sigmas[:, columns], self.weights)
        corner = self.covariances[:, listed][:, :, listed]
        part = Mixture(self.means[:, listed], weights=self.weights, covariances=corner)
        part.__setstate__({"names": self.names and tuple(self.names[c] for c in listed)})
        return part

    def logpdf(self, x: Any) -> Floats:
        """The log of the density, in the shape of `x`."""
        rows, shape = self._rows(x)
        if self.family == "gaussian":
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

        def below(x: Floats) -> Floats:
            each = self.standard.cdf(standardise(self.means, self.scales, x))
            return np.einsum("j,ji->i", self.weights, each)

        rows, shape = self._rows(x)
        return self._each(rows, below).reshape(shape)[()]

    def posterior(self, x: Any) -> Floats:
        """The probability that each value came from each component: shape `x.shape + (k,)`."""
        rows, shape = self._rows(x)
        if self.family == "gaussian":
            return self._gaussians.posterior(rows).reshape(*shape, self.k)
        found = self._each(rows, lambda x: shares(self._log_terms(x)).T, self.k)
        return found.reshape(*shape, self.k)

    def modes(self) -> Floats:
        """The places where the density has a local maximum, in increasing order."""
        if self.means.ndim == 2:
            return modes_of_columns(self._gaussians, self.sigmas.min(axis=0))
        return find_modes(self.weights, self.means, self.scales, self.standard)

    def thresholds(self) -> Thresholds:
        """Where the most probable component changes, and how often that rule is wrong."""
        if self.means.ndim == 2:
            raise InputError("thresholds are for one column; use posterior, or marginal(column)")
        if self.family != "gaussian":
            raise InputError("thresholds are for Gaussians; use posterior")
        return find_thresholds(self.weights, self.means, self.sigmas)

    def sample(self, n: int, rng: Any = None) -> Floats:
        """Draw `n` values. `rng` is a seed or a NumPy generator."""
        try:
            generator = np.random.default_rng(rng)
        except TypeError, ValueError:
            raise InputError(
                f"rng must be a seed, 0 or more, or a generator, not {rng!r}"
            ) from None
        means = self.means.reshape(self.k, -1)
        n, d = as_whole_number(n, "n", 0), means.shape[1]
        rows, labels = new_draws(n, d), np.zeros(n, dtype=np.min_scalar_type(self.k))
        parts = [slice(start, start + _DRAWN_AT_ONCE) for start in range(0, n, _DRAWN_AT_ONCE)]
        for part in parts:
            labels[part] = _pick(self.weights, generator.random(len(labels[part])))
        for part in parts:
            self.standard.draw(generator, rows[part])
        is_table = self.means.ndim == 2
        factors = np.linalg.cholesky(self.covariances) if is_table else self.scales[:, None, None]
        in_blocks(lambda part: place(rows[part], labels[part], means, factors), n, d, 50 + d * d)
        return rows.reshape(n, *self.means.shape[1:])

    def squared_distances(self, rows: Floats) -> Floats:
        """The squared Mahalanobis distance of complete rows from each component: (k, rows)."""
        gaussians = self._gaussians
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
        is_diagonal = np.count_nonzero(self.covariances) == self.means.size
        roots = 1 / self.sigmas[:, None] if is_diagonal else whiteners_of(self.covariances)
        return Gaussians(self.weights, self.means, roots, _check_cells)

    def _log_terms(self, x: Floats) -> Floats:
        return log_terms(self.weights, self.means, self.scales, x, self.standard)

    def _each(self, rows: ArrayRows, function: Callable[[Floats], Floats], *more: int) -> Floats:
        """A function of one column's values, in blocks and on all cores."""
        out = np.empty((rows.size, *more))

        def fill(part: slice) -> None:
            with np.errstate(all="ignore"):
                out[part] = function(rows.read(part).values[:, 0])

        in_blocks(fill, rows.size, self.k, 200 * self.k)
        return out

    def _aligned(self, frame: Any) -> Any:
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

    def _rows(self, x: Any) -> tuple[ArrayRows, tuple[int, ...]]:
        """`x` as rows, and the shape of a result with one number for each."""
        if self.means.ndim == 1:
            values = as_numbers(x, "x")
            column = (x if hasattr(x, "filled") and x.dtype != object else values).reshape(-1, 1)
            return ArrayRows((column,), None, 1, None), values.shape
        x = self._aligned(x) if is_frame(x) else x
        table = x if is_frame(x) or hasattr(x, "filled") else as_numbers(x, "x")
        if table.shape[-1:] != (self.d,):
            raise InputError(f"x must have {self.d} columns, but its shape is {table.shape}")
        rows = array_rows(table if len(table.shape) == 2 else table.reshape(-1, self.d))
        return rows, table.shape[:-1]

    def _distances(self) -> Floats:
        means = self.means.reshape(self.k, -1)
        return np.hypot.reduce(means[:, None] - means, axis=2, initial=0.0)


def _as_standard(family: str, given: Mapping[str, float]) -> Family:
    kind = FAMILIES[as_word(family, "family", *FAMILIES)]
    if given.keys() != kind.parameters.keys():
        wanted = listed(kind.parameters or ["no parameter of its own"])
        raise InputError(f"family {family!r} takes {wanted}, not {listed(given or ['none'])}")
    for name, value in given.items():
        if not is_number_between(value, 0.0, math.inf):
            raise InputError(f"{name} must be one positive number, not {value!r}")
    return kind(*(float(given[name]) for name in kind.parameters))


def _check_cells(values: Floats) -> None:
    check_magnitude(float(np.fmax.reduce(np.abs(values), axis=None, initial=0.0)))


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
