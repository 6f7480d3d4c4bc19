"""Densities, posteriors and draws for any number of rows: in blocks, and on all cores."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pcfmix._util.arrays import Floats, frozen
from pcfmix._util.errors import InputError
from pcfmix._util.threads import map_in_order
from pcfmix.data.gate import LARGEST_VALUE
from pcfmix.data.rows import ArrayRows
from pcfmix.model.families.gaussian import FAR, LABEL, LOG_DENSITY, LOG_TAU, POSTERIOR
lazy from pcfmix.model.row_scores import score_ordinary_rows

# These limits are chosen by hand.
_MOST_CELLS = 1 << 18  # in a temporary array
_MOST_WORK = 1 << 28  # multiplications in one call, so that Ctrl-C never waits
_TASK_WORK = 1 << 22  # less does not pay for waking a thread
MOST_DRAWN = 2 * 10**9  # numbers


@dataclass(frozen=True, eq=False)
class Gaussians:
    """`roots` hold for each component a lower-triangular W with WᵀW = Σ⁻¹, or (k, 1, d) diagonals.

    A NaN cell is integrated out. `check` sees the rows with a cell that is not finite or is very
    far out, and may refuse them. Up to `most_uncompiled` rows are left to NumPy.
    """

    weights: Floats
    means: Floats  # (k, d)
    roots: Floats
    check: Callable[[Floats], Any] | None = None
    most_uncompiled: int = 0

    def logpdf(self, rows: ArrayRows) -> Floats:
        return self._fill(rows, LOG_DENSITY, np.empty((rows.size, 1)))[:, 0]

    def posterior(self, rows: ArrayRows) -> Floats:
        return self._fill(rows, POSTERIOR, np.empty((rows.size, len(self.means))))

    def labels(self, rows: ArrayRows) -> NDArray[np.int64]:
        """Each row's most probable component."""
        return self._fill(rows, LABEL, np.empty((rows.size, 1))).view(np.int64)[:, 0]

    def loglik(self, rows: ArrayRows) -> float:
        """The sum of `logpdf`, by the rows' weights."""

        def add_up(part: slice) -> float:
            values, weights, _ = rows.read(part)
            out = np.empty((len(values), 1))
            self._score(values, LOG_DENSITY, out, rows.size)
            return float((out[:, 0] * weights if weights.size else out).sum())

        return sum(in_blocks(add_up, rows.size, rows.d, self._work))

    @property
    def _work(self) -> int:
        """About the multiplications that a row takes."""
        return self.roots.size // 2 + 30 * len(self.means)

    @cached_property
    def heights(self) -> Floats:
        """The log of each weighted component's peak."""
        roots, d = self.roots, self.means.shape[1]
        diagonals = roots[:, 0] if roots.shape[1] == 1 else roots.diagonal(axis1=1, axis2=2)
        with np.errstate(divide="ignore"):
            return np.log(self.weights) + np.log(diagonals).sum(axis=1) - 0.5 * d * LOG_TAU

    def squared_distances(self, values: Floats) -> Floats:
        """The squared Mahalanobis distance of complete rows from each component: (k, rows)."""
        offsets = values.T - self.means[:, :, None]
        is_diagonal = self.roots.shape[1] == 1
        white = offsets * self.roots.swapaxes(1, 2) if is_diagonal else self.roots @ offsets
        return np.einsum("jai,jai->ji", white, white)

    def _fill(self, rows: ArrayRows, kind: int, out: Floats) -> Floats:
        def fill(part: slice) -> None:
            self._score(rows.read(part).values, kind, out[part], rows.size)

        in_blocks(fill, rows.size, rows.d, self._work)
        return out

    def _score(self, values: Floats, kind: int, out: Floats, size: int) -> None:
        if size <= self.most_uncompiled:
            left = np.arange(len(values))
        else:
            arrays = frozen(self.means), frozen(self.roots), frozen(self.heights)
            left = score_ordinary_rows(values, *arrays, kind, out)
        step = max(_MOST_CELLS // self.means.size, 1)
        for start in range(0, left.size, step):
            some = left[start : start + step]
            if self.check:
                self.check(values[some])
            with np.errstate(all="ignore"):  # far terms overflow, and a missing value stays one
                out[some] = self._score_any(values[some], kind)

    def heights_and_squares(self, values: Floats) -> tuple[Floats, Floats]:
        """`heights` and `squared_distances` over the cells that each row has: (k, rows) each."""
        squares = self.squared_distances(values)
        heights = np.repeat(self.heights[:, None], len(values), axis=1)
        for rows, count in _by_gap_count(values) if values.shape[1] > 1 else ():
            for j, root in enumerate(self.matrices):
                offsets, corners, scales = self._filled(j, values[rows], count)
                volumes = 0.5 * (count * LOG_TAU - np.linalg.slogdet(corners)[1])
                heights[j, rows] += volumes - np.log(scales).sum(axis=1)
                squares[j, rows] = ((offsets @ root.T) ** 2).sum(axis=1)
        return heights, squares

    def completed(self, j: int, values: Floats) -> tuple[Floats, Floats]:
        """Each cell's mean and variance under component j, given the cells that its row has."""
        means, variances = values.copy(), np.zeros(values.shape)
        for rows, count in _by_gap_count(values):
            offsets, corners, scales = self._filled(j, values[rows], count)
            gaps = np.nonzero(np.isnan(values[rows]))[1].reshape(-1, count)
            means[rows] = offsets + self.means[j]
            variances[rows[:, None], gaps] = np.linalg.inv(corners).diagonal(0, 1, 2) / scales**2
        return means, variances

    def _score_any(self, values: Floats, kind: int) -> Floats:
        heights, squares = self.heights_and_squares(values)
        terms = heights - 0.5 * squares
        top = terms.max(axis=0)
        if kind == LOG_DENSITY:
            logs = top + np.log(np.exp(terms - top).sum(axis=0))
            return np.where(top == -np.inf, top, logs)[:, None]
        is_far = ~(top > self.heights.max() - FAR)
        if is_far.any():
            terms[:, is_far] = self._far_terms(values[is_far])
        return terms.argmax(axis=0).view(np.float64)[:, None] if kind == LABEL else shares(terms).T

    @cached_property
    def matrices(self) -> Floats:
        """Each W written out: (k, d, d)."""
        d = self.means.shape[1]
        return self.roots if self.roots.shape[1] == d else self.roots * np.eye(d)

    def _filled(self, j: int, x: Floats, count: int) -> tuple[Floats, Floats, Floats]:
        """The likeliest offsets from mean j of rows that each lack `count` cells.

        Also returns those cells' precision, and the scales that it has been divided by.
        """
        is_gap, root = np.isnan(x), self.matrices[j]
        root = root / (scales := np.abs(root).max(axis=0))
        gaps, precision = np.nonzero(is_gap)[1].reshape(-1, count), root.T @ root
        z = np.where(is_gap, 0.0, (x - self.means[j]) * scales)
        corners = precision[gaps[:, :, None], gaps[:, None]]
        z[is_gap] = -np.linalg.solve(corners, (z @ precision)[is_gap].reshape(-1, count, 1)).ravel()
        return z / scales, corners, scales[gaps]

    def _far_terms(self, values: Floats) -> Floats:
        """Log terms less the largest, for rows whose squared distances overflow or round alike."""
        terms = np.full((len(self.means), len(values)), np.nan)
        patterns, places = np.unique(~np.isnan(values), axis=0, return_inverse=True)
        for number in np.flatnonzero(patterns.any(axis=1)):
            rows, is_seen = places.ravel() == number, patterns[number]
            seen = values[rows][:, is_seen].clip(-LARGEST_VALUE, LARGEST_VALUE)
            terms[:, rows] = self._marginal(is_seen)._against_the_best(seen)
        return terms

    def _marginal(self, is_seen: NDArray[np.bool_]) -> Gaussians:
        if is_seen.all():
            return self
        corners = np.linalg.inv(self.matrices)[:, is_seen]
        roots = whiteners_of(corners @ corners.swapaxes(1, 2))
        return Gaussians(self.weights, self.means[:, is_seen], roots)

    def _against_the_best(self, values: Floats) -> Floats:
        rivals = np.flatnonzero(self.weights > 0).tolist()
        best = np.full(len(values), rivals[0])
        for j in rivals[1:]:
            best[self._lead(j, best, values) > 0] = j
        terms = np.full((len(self.means), len(values)), -np.inf)
        terms[rivals] = [np.minimum(self._lead(j, best, values), 0.0) for j in rivals]
        return terms

    def _lead(self, j: int, others: NDArray[np.int64], values: Floats) -> Floats:
        """Term j less that of each row's other component, as a difference times a sum."""
        leads, roots = np.empty(len(values)), self.matrices
        for other in np.unique(others):
            offsets = values[others == other] - self.means[other]
            gap, steepest = self.means[other] - self.means[j], np.abs(roots[[j, other]]).max()
            own, theirs = roots[j] / steepest, roots[other] / steepest
            size = np.maximum(np.abs(offsets).max(axis=1), np.abs(gap).max()).clip(1e-300)
            less, more = (offsets @ (own + sign * theirs).T + own @ gap for sign in (-1, 1))
            excess = np.einsum("ia,ia->i", less, more / size[:, None]) * steepest * size * steepest
            leads[others == other] = self.heights[j] - self.heights[other] - 0.5 * excess
        return leads


def in_blocks(job: Callable[[slice], Any], size: int, width: int, work: int) -> list[Any]:
    """Run `job` on slices of `size` rows of `width` cells, each taking `work` multiplications."""
    step = max(min(_MOST_CELLS // max(width, 4), _MOST_WORK // work), 1)
    if size <= step and size * work < 2 * _TASK_WORK:
        return [job(slice(0, size))]
    step = -(-size // max(-(-size // step), 2))
    parts = [slice(start, min(start + step, size)) for start in range(0, size, step)]
    return list(map_in_order(job, parts))


def shares(terms: Floats) -> Floats:
    """Shares down each column, from their logs."""
    powers = np.exp(terms - terms.max(axis=0))
    return powers / powers.sum(axis=0)


def whiteners_of(covariances: Floats) -> Floats:
    """Lower-triangular W with WᵀW = Σ⁻¹, whatever the columns' units."""
    sigmas = np.sqrt(covariances.diagonal(axis1=1, axis2=2))[:, None]
    correlations = covariances / sigmas / sigmas.swapaxes(1, 2)
    return np.tril(np.linalg.inv(np.linalg.cholesky(correlations))) / sigmas


def new_draws(n: int, d: int) -> Floats:
    """Room for n rows."""
    if n * d > MOST_DRAWN:
        raise InputError(
            f"one sample can hold {MOST_DRAWN:,} numbers, not {n * d:,}; draw in parts"
        )
    try:
        return np.empty((n, d))
    except MemoryError:
        raise InputError(f"a sample of {n * d:,} numbers does not fit in memory") from None


def place(normals: Floats, labels: NDArray[Any], means: Floats, factors: Any) -> None:
    """Turn standard normal rows into draws from their components. `factors` are L, with LLᵀ = Σ."""
    if normals.shape[1] == 1:
        labels = labels.astype(np.intp, copy=False)
        normals[:, 0] *= factors.ravel().take(labels)
        normals[:, 0] += means.ravel().take(labels)
        return
    # Whole rows as single items, which NumPy moves far faster than rows of numbers.
    whole = normals.view(f"V{8 * normals.shape[1]}")[:, 0]
    for j, (mean, factor) in enumerate(zip(means, factors, strict=True)):
        rows = np.flatnonzero(labels == j)
        whole[rows] = drawn_from(normals.take(rows, axis=0), mean, factor).view(whole.dtype)[:, 0]


def drawn_from(normals: Floats, mean: Floats, factor: Floats) -> Floats:
    """As `place`, for one component, and in a new array."""
    rows = normals * factor if mean.size == 1 else normals @ factor.T
    if mean.size > 8:
        return np.add(rows, mean, out=rows)
    for column, centre in zip(rows.T, mean, strict=True):  # NumPy is slow across short rows
        column += centre
    return rows


def _by_gap_count(values: Floats) -> Iterator[tuple[NDArray[np.int64], int]]:
    gaps = np.isnan(values).sum(axis=1)
    for count in np.unique(gaps[gaps > 0]).tolist():
        rows = np.flatnonzero(gaps == count)
        for part in np.array_split(rows, min(1 + rows.size * count**2 // _MOST_CELLS, rows.size)):
            yield part, count
