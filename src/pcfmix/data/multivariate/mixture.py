"""A Gaussian mixture over several columns."""

import math
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any, NoReturn

import numpy as np

from pcfmix.base.arrays import Floats, Ints
from pcfmix.base.errors import InputError
from pcfmix.base.gate import as_numbers, check_magnitude
from pcfmix.data.mixture import Mixture, as_shares, one_for_each
from pcfmix.data.rows import array_rows

_LOG_TAU = math.log(2 * math.pi)
_MOST_CELLS = 1 << 20
_MODE_STEPS = 500


@dataclass(frozen=True, eq=False, init=False)
class MultivariateMixture(Mixture):
    """What `Mixture` gives for means of shape (k, d). Components are sorted by the first column.

    `sigmas` (k, d) are the standard deviations of the columns. Methods take rows (..., d), and a
    NaN cell is integrated out. A fitted mixture finds its columns in a frame by their `names`.
    """

    covariances: Floats
    names: tuple[str, ...] | None = None

    def __init__(
        self, means: Any, sigmas: Any = 1.0, weights: Any = None, *, covariances: Any = None
    ) -> None:
        means = as_numbers(means, "means").astype(np.float64)
        if not (means.ndim == 2 and means.size and np.isfinite(means).all()):
            raise InputError("means must be finite numbers, of shape (k,) or (k, d)")
        if covariances is None:
            covariances = _from_sigmas(sigmas, *means.shape)
        elif not (np.ndim(sigmas) == 0 and sigmas in (1.0, None)):
            raise InputError("give sigmas or covariances, not both")
        order = sorted_order(means)
        matrices = _as_covariances(covariances, *means.shape)[order]
        self.__setstate__(
            {
                "means": means[order],
                "sigmas": np.sqrt(matrices.diagonal(axis1=1, axis2=2)),
                "weights": as_shares(weights, len(means))[order],
                "covariances": matrices,
            }
        )

    @property
    def d(self) -> int:
        """The number of columns."""
        return int(self.means.shape[1])

    @property
    def min_gap(self) -> float:
        """The least distance between two means. Infinite for k = 1."""
        return float(self._distances()[~np.eye(self.k, dtype=bool)].min(initial=np.inf))

    def marginal(self, columns: Any) -> Mixture:
        """The mixture of one column, or of a list of them, by position. It is sorted anew."""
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
        """The log of the density of each row."""
        return self._by_blocks(x, lambda terms: np.logaddexp.reduce(terms, axis=0), ())

    def pdf(self, x: Any) -> Floats:
        """The density of each row."""
        return np.exp(self.logpdf(x))

    def posterior(self, x: Any) -> Floats:
        """The probability that each row came from each component: shape (..., k)."""
        return self._by_blocks(x, lambda terms: normalised(terms).T, (self.k,))

    def modes(self) -> Floats:
        """The local maxima of the density that are reached from the means: shape (modes, d)."""
        units = self.sigmas.min(axis=0)
        roots = self._whiteners * units
        precisions = roots.swapaxes(1, 2) @ roots
        centres = places = (self.means - self.means[0]) / units
        pulls = np.einsum("jab,jb->ja", precisions, centres)
        for _ in range(_MODE_STEPS):
            white = (places - centres[:, None]) @ roots.swapaxes(1, 2)
            shares = normalised(self._heights[:, None] - 0.5 * (white**2).sum(axis=2)).T
            blends = np.tensordot(shares, precisions, 1)
            last, places = places, np.linalg.solve(blends, (shares @ pulls)[..., None])[..., 0]
            if np.abs(places - last).max() < 1e-7:
                break
        is_near = np.abs(places - places[:, None]).max(axis=2) < 0.1
        found = places[~np.tril(is_near, -1).any(axis=1)] * units + self.means[0]
        return found[sorted_order(found)]

    def cdf(self, x: Any) -> NoReturn:
        raise InputError("cdf is for one column; use marginal(column).cdf")

    def thresholds(self) -> NoReturn:
        raise InputError("thresholds are for one column; use posterior, or marginal(column)")

    def squared_distances(self, rows: Floats) -> Floats:
        """The squared Mahalanobis distance of complete rows from each component: (k, rows)."""
        whites = (w @ (rows - mean).T for w, mean in zip(self._whiteners, self.means, strict=True))
        return np.array([np.einsum("ai,ai->i", white, white) for white in whites])

    @cached_property
    def _whiteners(self) -> Floats:
        correlations = self.covariances / self.sigmas[:, None] / self.sigmas[:, :, None]
        return np.linalg.inv(np.linalg.cholesky(correlations)) / self.sigmas[:, None]

    @cached_property
    def _heights(self) -> Floats:
        sharpness = np.log(self._whiteners.diagonal(axis1=1, axis2=2)).sum(axis=1)
        with np.errstate(divide="ignore"):
            return np.log(self.weights) + sharpness - 0.5 * self.d * _LOG_TAU

    def _aligned(self, frame: Any) -> Any:
        """The frame's columns in the order of `names`. Numbered columns count as unnamed."""
        given = tuple(map(str, frame.columns))
        numbered = tuple(map(str, range(self.d)))
        if not self.names or given == self.names:
            return frame
        if all(given.count(name) == 1 == self.names.count(name) for name in self.names):
            return frame[[frame.columns[given.index(name)] for name in self.names]]
        if numbered in (given, self.names):
            return frame
        raise InputError(
            f"x has the columns {list(given)}, but the fit's are {list(self.names)}; "
            "rename them, or pass an array to match them by position"
        )

    def _by_blocks(self, x: Any, finish: Any, shape: tuple[int, ...]) -> Floats:
        x = self._aligned(x) if hasattr(x, "columns") else x
        table = x if hasattr(x, "columns") or hasattr(x, "filled") else as_numbers(x, "x")
        if table.shape[-1:] != (self.d,):
            raise InputError(f"x must have {self.d} columns, but its shape is {table.shape}")
        rows = array_rows(table if len(table.shape) == 2 else table.reshape(-1, self.d))
        results = np.empty((rows.size, *shape))
        for part in rows.slices(range(rows.size)):
            results[part] = finish(self._log_terms(rows.read(part).values))
        return results.reshape((*table.shape[:-1], *shape))[()]

    def _log_terms(self, x: Floats) -> Floats:
        check_magnitude(float(np.fmax.reduce(np.abs(x), axis=None, initial=0.0)))
        terms = self._heights[:, None] - 0.5 * self.squared_distances(x)
        gaps = np.isnan(x).sum(axis=1) if np.isnan(terms[0]).any() else np.zeros(0, dtype=np.int64)
        for count in np.unique(gaps[gaps > 0]).tolist():
            rows = np.flatnonzero(gaps == count)
            for part in np.array_split(rows, 1 + rows.size * count**2 // _MOST_CELLS):
                terms[:, part] = [self._with_gaps(j, x[part], count) for j in range(self.k)]
        return terms

    def _with_gaps(self, j: int, x: Floats, count: int) -> Floats:
        """Log terms of rows that each lack `count` cells, by filling in the likeliest values."""
        is_gap, root = np.isnan(x), self._whiteners[j] * self.sigmas[j]
        gaps, precision = np.nonzero(is_gap)[1].reshape(-1, count), root.T @ root
        z = np.where(is_gap, 0.0, (x - self.means[j]) / self.sigmas[j])
        corners = precision[gaps[:, :, None], gaps[:, None]]
        z[is_gap] = -np.linalg.solve(corners, (z @ precision)[is_gap].reshape(-1, count, 1)).ravel()
        volumes = 0.5 * (count * _LOG_TAU - np.linalg.slogdet(corners)[1])
        volumes += np.log(self.sigmas[j])[gaps].sum(axis=1)
        return self._heights[j] + volumes - 0.5 * ((z @ root.T) ** 2).sum(axis=1)

    def _draw(self, labels: Ints, generator: np.random.Generator) -> Floats:
        rows = generator.standard_normal((labels.size, self.d))
        for j, root in enumerate(np.linalg.cholesky(self.covariances)):
            rows[labels == j] = rows[labels == j] @ root.T + self.means[j]
        return rows

    def _distances(self) -> Floats:
        return np.hypot.reduce(self.means[:, None] - self.means, axis=2, initial=0.0)


def sorted_order(means: Floats) -> Ints:
    """By the first column, and by later ones where it ties."""
    return np.lexsort(means.T[::-1])


def normalised(terms: Floats) -> Floats:
    """Shares down each column, from their logs."""
    shares = np.exp(terms - terms.max(axis=0))
    return shares / shares.sum(axis=0)


def _from_sigmas(sigmas: Any, k: int, d: int) -> Floats:
    given = as_numbers(sigmas, "sigmas").astype(np.float64)
    if given.ndim < 2:
        given = one_for_each(given, "sigmas", k)[:, None]
    elif given.shape not in ((k, d), (1, d)):
        raise InputError(f"sigmas must be one number, or of shape ({k},) or ({k}, {d})")
    if not ((given > 1e-150) & (given < 1e150)).all():
        raise InputError("sigmas must be positive, between 1e-150 and 1e150")
    return np.broadcast_to(given, (k, d))[:, None] ** 2 * np.eye(d)


def _as_covariances(covariances: Any, k: int, d: int) -> Floats:
    given = as_numbers(covariances, "covariances").astype(np.float64)
    if given.shape not in ((k, d, d), (d, d)):
        raise InputError(f"covariances must have shape {(k, d, d)} or {(d, d)}, not {given.shape}")
    matrices = np.broadcast_to(given, (k, d, d))
    with np.errstate(all="ignore"):
        sigmas = np.sqrt(matrices.diagonal(axis1=1, axis2=2))
        correlations = matrices / sigmas[:, None] / sigmas[:, :, None]
        is_symmetric = (np.abs(correlations - correlations.swapaxes(1, 2)) < 1e-6).all()
    try:
        if is_symmetric and np.linalg.cholesky(correlations).size:
            return (matrices + matrices.swapaxes(1, 2)) / 2
    except np.linalg.LinAlgError:
        pass
    raise InputError("covariances must be finite, symmetric and positive definite")
