"""A Gaussian mixture over several columns."""

from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any, NoReturn

import numpy as np

from pcfmix._util.arrays import Floats, Ints
from pcfmix._util.errors import InputError
from pcfmix.data.gate import as_numbers, check_magnitude, column_names, is_frame, with_columns
from pcfmix.data.rows import ArrayRows, array_rows
from pcfmix.model.gaussians import Gaussians, in_blocks, shares, whiteners_of
from pcfmix.model.mixture import Mixture, as_shares, one_for_each
from pcfmix.model.old_family import check_size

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
        check_size(means.shape[1], len(means))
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

    def modes(self) -> Floats:
        """The local maxima of the density that are reached from the means: shape (modes, d)."""
        units = self.sigmas.min(axis=0)
        roots = self._gaussians.matrices * units
        precisions = roots.swapaxes(1, 2) @ roots
        centres = places = (self.means - self.means[0]) / units
        pulls = np.einsum("jab,jb->ja", precisions, centres)
        for _ in range(_MODE_STEPS):
            white = (places - centres[:, None]) @ roots.swapaxes(1, 2)
            pulled = shares(self._gaussians.heights[:, None] - 0.5 * (white**2).sum(axis=2)).T
            blends = np.tensordot(pulled, precisions, 1)
            last, places = places, np.linalg.solve(blends, (pulled @ pulls)[..., None])[..., 0]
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
        gaussians = self._gaussians
        parts = in_blocks(
            lambda part: gaussians.squared_distances(rows[part]),
            len(rows),
            self.means.size,
            self.covariances.size,
        )
        return np.concatenate(parts, axis=1)

    @cached_property
    def _gaussians(self) -> Gaussians:
        is_diagonal = np.count_nonzero(self.covariances) == self.means.size
        roots = 1 / self.sigmas[:, None] if is_diagonal else whiteners_of(self.covariances)
        return Gaussians(self.weights, self.means, roots, _check_cells)

    @property
    def _factors(self) -> Any:
        return np.linalg.cholesky(self.covariances)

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
        x = self._aligned(x) if is_frame(x) else x
        table = x if is_frame(x) or hasattr(x, "filled") else as_numbers(x, "x")
        if table.shape[-1:] != (self.d,):
            raise InputError(f"x must have {self.d} columns, but its shape is {table.shape}")
        rows = array_rows(table if len(table.shape) == 2 else table.reshape(-1, self.d))
        return rows, table.shape[:-1]

    def _distances(self) -> Floats:
        return np.hypot.reduce(self.means[:, None] - self.means, axis=2, initial=0.0)


def sorted_order(means: Floats) -> Ints:
    """By the first column, and by later ones where it ties."""
    return np.lexsort(means.T[::-1])


def _check_cells(values: Floats) -> None:
    check_magnitude(float(np.fmax.reduce(np.abs(values), axis=None, initial=0.0)))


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
