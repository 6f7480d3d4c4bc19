"""A Gaussian mixture. Means with several columns make it a `MultivariateMixture`."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from pcfmix._util.arrays import Floats, Immutable
from pcfmix._util.errors import InputError
from pcfmix.data.gate import as_numbers, as_vector, as_whole_number
from pcfmix.data.rows import ArrayRows
from pcfmix.model.gaussians import Gaussians, in_blocks, new_draws, place
from pcfmix.model.landmarks import Thresholds, find_modes, find_thresholds, standardise, widths

_MOST_UNCOMPILED = 1 << 15  # more values than a fit's summary has, so printing compiles nothing
_DRAWN_AT_ONCE = 1 << 14
_MOST_COMPARED = 64  # up to here, comparing with every end beats a binary search


@dataclass(frozen=True, eq=False, init=False)
class Mixture(Immutable):
    """Gaussian components, sorted by mean.

    `sigmas` are standard deviations: one for all, or one each. `weights` are scaled to sum
    to 1, and are equal if left out. With means of shape (k, d), `sigmas` may also be (k, d), or
    give `covariances` in their place: (d, d) for all, or (k, d, d).
    """

    means: Floats
    sigmas: Floats
    weights: Floats

    def __new__(cls, means: Any = (), *_: Any, **__: Any) -> "Mixture":
        if cls is Mixture and as_numbers(means, "means").ndim > 1:
            from pcfmix.model.old_mixture import MultivariateMixture  # it imports this

            return super().__new__(MultivariateMixture)
        return super().__new__(cls)

    def __init__(
        self, means: Any, sigmas: Any = 1.0, weights: Any = None, *, covariances: Any = None
    ) -> None:
        if covariances is not None:
            raise InputError("covariances need means of shape (k, d); for one column give sigmas")
        means = as_vector(means, "means")
        if not (means.size and np.isfinite(means).all()):
            raise InputError("means must be one or more finite numbers")
        sigmas, weights = one_for_each(sigmas, "sigmas", means.size), as_shares(weights, means.size)
        if not all(0 < sigma < math.inf for sigma in sigmas):
            raise InputError("sigmas must be positive and finite")
        order = np.argsort(means, kind="stable")
        self.__setstate__(
            {"means": means[order], "sigmas": sigmas[order], "weights": weights[order]}
        )

    @property
    def k(self) -> int:
        """The number of components."""
        return len(self.means)

    @classmethod
    def from_parameters(cls, parameters: Floats) -> "Mixture":
        """The inverse of `parameters`."""
        weights, means, sigmas = parameters.T
        # With known errors on the values, a fitted sigma may be 0.
        mixture = cls(means, np.where(sigmas == 0, 1.0, sigmas), weights)
        mixture.__setstate__({"sigmas": sigmas[np.argsort(means, kind="stable")]})
        return mixture

    @property
    def parameters(self) -> Floats:
        """A row of weight, mean and sigma for each component: shape (k, 3)."""
        return np.column_stack([self.weights, self.means, self.sigmas])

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
        return float(np.diff(self.means).min(initial=np.inf))

    def logpdf(self, x: Any) -> Floats:
        """The log of the density, in the shape of `x`."""
        rows, shape = self._rows(x)
        return self._gaussians.logpdf(rows).reshape(shape)[()]

    def pdf(self, x: Any) -> Floats:
        """The density, in the shape of `x`."""
        logs = np.asarray(self.logpdf(x))
        with np.errstate(under="ignore"):
            return np.exp(logs, out=logs)[()]

    def cdf(self, x: Any) -> Floats:
        """The probability of a value at or below `x`, in the shape of `x`."""
        from scipy.special import ndtr  # slow to import

        rows, shape = self._rows(x)
        out = np.empty(rows.size)

        def fill(part: slice) -> None:
            with np.errstate(over="ignore", under="ignore"):
                z = standardise(self.means, self.sigmas, rows.read(part).values[:, 0])
                out[part] = np.einsum("j,ji->i", self.weights, ndtr(z))

        in_blocks(fill, rows.size, self.k, 200 * self.k)
        return out.reshape(shape)[()]

    def posterior(self, x: Any) -> Floats:
        """The probability that each value came from each component: shape `x.shape + (k,)`."""
        rows, shape = self._rows(x)
        return self._gaussians.posterior(rows).reshape(*shape, self.k)

    def modes(self) -> Floats:
        """The places where the density has a local maximum, in increasing order."""
        return find_modes(self.weights, self.means, self.sigmas)

    def thresholds(self) -> Thresholds:
        """Where the most probable component changes, and how often that rule is wrong."""
        return find_thresholds(self.weights, self.means, self.sigmas)

    def sample(self, n: int, rng: Any = None) -> Floats:
        """Draw `n` values. `rng` is a seed or a NumPy generator."""
        try:
            generator = np.random.default_rng(rng)
        except (TypeError, ValueError):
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
            generator.standard_normal(out=rows[part])
        factors = self._factors
        in_blocks(lambda part: place(rows[part], labels[part], means, factors), n, d, 50 + d * d)
        return rows.reshape(n, *self.means.shape[1:])

    @property
    def _factors(self) -> Floats:
        return self.sigmas[:, None, None]

    @property
    def _gaussians(self) -> Gaussians:
        roots = 1 / widths(self.means, self.sigmas)[:, None, None]
        return Gaussians(self.weights, self.means[:, None], roots, None, _MOST_UNCOMPILED)

    def _rows(self, x: Any) -> tuple[ArrayRows, tuple[int, ...]]:
        """`x` as rows, and the shape of a result with one number for each."""
        values = as_numbers(x, "x")
        column = (x if hasattr(x, "filled") and x.dtype != object else values).reshape(-1, 1)
        return ArrayRows((column,), None, 1, None), values.shape

    def _distances(self) -> Floats:
        return np.abs(self.means[:, None] - self.means)


def _pick(weights: Floats, uniforms: Floats) -> Any:
    """The component that each uniform number falls to."""
    ends = weights.cumsum()
    ends /= ends[-1]
    if ends.size > _MOST_COMPARED:
        return ends.searchsorted(uniforms, side="right")
    return (uniforms >= ends[:-1, None]).sum(axis=0, dtype=np.uint8)


def one_for_each(values: Any, name: str, k: int) -> Floats:
    vector = as_vector(values, name)
    if vector.size not in (1, k):
        raise InputError(f"{name} has {vector.size} entries for {k} means")
    return vector if vector.size == k else np.full(k, vector[0])


def as_shares(weights: Any, k: int) -> Floats:
    weights = one_for_each(1.0 if weights is None else weights, "weights", k)
    total = weights.sum()
    if not (weights.min() >= 0 and 0 < total < math.inf):
        raise InputError("weights must be finite, not negative, and not all zero")
    return weights / total
