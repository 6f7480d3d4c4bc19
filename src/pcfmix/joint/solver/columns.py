"""The joint likelihood of several columns. A row of `peaks` is a mean and a flattened covariance.

The unknowns are each mean's shift, and each covariance's change along a basis for its shape. A
missing cell only empties its row and column of the precision, so it needs no formulas of its own.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from pcfmix._util.arrays import Floats, Ints
from pcfmix.data.gate import pieces
from pcfmix.data.rows import Block, array_rows
from pcfmix.data.screening.survey import Survey, take_survey
from pcfmix.joint.solver.surface import JointSurface, Nodes, Point, Terms
from pcfmix.model.covariances.structure import DIAG, FULL
from pcfmix.model.model import FREE, KNOWN
from pcfmix.multivariate.solver.climb import spike_penalty
from pcfmix.multivariate.solver.grid import grid_inflation
from pcfmix.multivariate.solver.layout import FLOOR, HEAD, WEIGHT, Setting, pack, unpack
from pcfmix.multivariate.solver.maximise import maximise

# Chosen by hand.
_CELLS_AT_ONCE, _SORTED_CELLS = 1 << 19, 1 << 22
_SEARCHED_ROWS, _NODE_ROWS = 8192, 4096
_LEAST_VARIANCE = 1e-14  # in working units


class _Run(NamedTuple):
    """Rows that lack the same cells, in order of group. They lie along the last axis."""

    is_seen: np.ndarray
    values: Floats
    counts: Floats
    groups: Ints


@dataclass(frozen=True, eq=False)
class ColumnsSurface(JointSurface):
    """`groups` hold the rows that are used, in the data's units."""

    groups: Sequence[Block]
    pooled: Survey
    setting: Setting
    sizes: Floats = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "sizes", np.array([group.counts.sum() for group in self.groups]))

    def terms(self, peaks: Floats, weights: Floats) -> Terms:
        (count, k), d = weights.shape, self._d
        size = d + len(self._basis)
        logliks, counts, own = np.zeros(count), np.zeros((count, k)), np.zeros((count, k, k))
        cross, pulls = np.zeros((count, k, k, size)), np.zeros((count, k, size))
        products, bends = np.zeros((k * size, k * size)), np.zeros((k, size, size))
        for run in self._pieces(max(_CELLS_AT_ONCE // (k * k * size), 256)):
            logs, scores, precisions = self._scores(peaks, run)
            logs += np.log(weights).T[:, run.groups]
            responsibilities = np.exp(logs - (top := logs.max(axis=0)))
            responsibilities /= (densities := responsibilities.sum(axis=0))
            masses, mixed = responsibilities * run.counts, scores * responsibilities[:, None]
            firsts = np.flatnonzero(np.diff(run.groups, prepend=-1))
            for sums, each in (
                (logliks, run.counts * (top + np.log(densities))),
                (counts, masses),
                (own, masses[:, None] * responsibilities),
                (pulls, mixed * run.counts),
                (cross, masses[:, None, None] * mixed),
            ):
                sums[run.groups[firsts]] += np.moveaxis(np.add.reduceat(each, firsts, -1), -1, 0)
            flat = mixed.reshape(k * size, -1)
            products += (flat * run.counts) @ flat.T
            squares = (mixed * run.counts) @ scores.swapaxes(1, 2)
            firsts_of_mean = (mixed[:, :d] * run.counts).sum(axis=2)
            bends += self._bends(precisions, masses.sum(axis=1), firsts_of_mean, squares[:, :d, :d])
            bends -= squares
        cross[:, np.arange(k), np.arange(k)] -= pulls

        moves, totals = self._moves(k), counts.sum(axis=0)
        precisions, floor = np.linalg.inv(self._covariances(peaks)).astype(float), totals + 0.01
        metric = self._bends(precisions, floor, np.zeros((k, d)), floor[:, None, None] * precisions)
        by_component = moves.reshape(k, size, -1)
        bent, metric = (
            (by_component.swapaxes(1, 2) @ blocks @ by_component).sum(axis=0)
            for blocks in (bends, metric)
        )
        return Terms(
            logliks,
            counts,
            slopes=counts - self.sizes[:, None] * weights,
            own=own,
            cross=cross.reshape(count, k, -1) @ moves,
            pulls=pulls.reshape(count, -1) @ moves,
            curvature=moves.T @ products @ moves + bent,
            metric=metric,
            is_active=np.zeros(moves.shape[1], dtype=bool),
            penalty=self._penalty(peaks, totals),
        )

    def moved(self, peaks: Floats, step: Floats | None = None) -> Floats | None:
        d, k, model = self._d, len(peaks), self.setting.model
        means, covariances = peaks[:, :d], self._covariances(peaks)
        if step is not None:
            change = (self._moves(k) @ step).reshape(k, -1)
            means = means + change[:, :d]
            covariances = covariances + np.tensordot(change[:, d:], self._basis, 1)
        if model.sigma_kind == KNOWN:
            covariances = np.tile(self.setting.sigma**2 * np.eye(d), (k, 1, 1))
        elif model.sigma_kind != FREE:
            covariances = np.tile(covariances.mean(axis=0), (k, 1, 1))
        try:
            variances = np.linalg.cholesky(covariances).diagonal(axis1=1, axis2=2) ** 2
        except np.linalg.LinAlgError:
            return None
        floors = np.maximum(0.99 * self.setting.columns[FLOOR, :d], _LEAST_VARIANCE)
        is_sound = model.sigma_kind == KNOWN or (variances > floors).all()
        return np.hstack([means, covariances.reshape(k, -1)]) if is_sound else None

    def halves(self, point: Point, j: int) -> Iterator[Floats]:
        """Along the line on which the groups pull it apart, and along its longest axis."""
        d, mean = self._d, point.peaks[j, : self._d]
        covariance = self._covariances(point.peaks)[j]
        root = np.linalg.cholesky(covariance)
        pulls = np.zeros((self.sizes.size, d))
        for run in self._pieces(_CELLS_AT_ONCE // point.peaks.size + 1):
            logs, scores, _ = self._scores(point.peaks, run)
            logs += np.log(point.weights).T[:, run.groups]
            masses = run.counts * np.exp(logs[j] - np.logaddexp.reduce(logs, axis=0))
            np.add.at(pulls, run.groups, (scores[j, :d] * masses).T @ root)
        pulls /= np.sqrt(point.terms.counts[:, [j]] + 1.0)
        is_own = self.setting.model.sigma_kind == FREE or len(point.peaks) == 1
        for scatter in (pulls.T @ pulls, root.T @ root):
            shift = 0.5 * root @ np.linalg.eigh(scatter)[1][:, -1]
            loss = np.tensordot(self._basis, np.outer(shift, shift), 2) * is_own
            loss = np.tensordot(loss / (self._basis**2).sum(axis=(1, 2)), self._basis, 1)
            spread = (covariance - loss).ravel()
            yield np.array([np.append(mean + side * shift, spread) for side in (-1, 1)])

    def alone(self, k: int, group: int | None = None) -> list[Floats]:
        rows, model = self.pooled, self.setting.model
        if group is not None:
            block = self.groups[group]
            if len(block.values) < 4 * k * (model.d + 1):
                return []
            rows = take_survey(array_rows(block.values, block.counts))
        # Only a start is wanted, so a bar out of reach spares the passes over all the rows.
        if (solution := maximise(rows, self.setting, k, math.inf)) is None:
            return []
        _, means, covariances = unpack(model, solution.theta)
        return [np.hstack([means, covariances.reshape(len(means), -1)])]

    def distances(self, peaks: Floats, others: Floats) -> Floats:
        gaps = peaks[:, None, : self._d] - others[:, : self._d]
        precisions = np.linalg.inv(self._covariances(others))
        return np.sqrt(np.einsum("ija,jab,ijb->ij", gaps, precisions, gaps))

    def centres(self) -> Floats:
        sums = [
            group.counts @ np.nan_to_num(self.setting.inward(group.values)) for group in self.groups
        ]
        means = np.array(sums) / self.sizes[:, None]
        means -= means.mean(axis=0)
        return means @ np.linalg.eigh(means.T @ means)[1][:, -1]

    def sketched(self, groups: Ints) -> Self:
        most = max(_SEARCHED_ROWS // groups.size, 256)
        return replace(self, groups=[self.groups[group].thinned(most) for group in groups])

    def dealt(self, folds: int, generator: np.random.Generator) -> Self:
        line = np.sqrt(np.arange(2.0, self._d + 2))  # rows are dealt in their order along it
        blocks = [
            block.take(np.argsort(np.nan_to_num(self.setting.inward(block.values)) @ line))
            for block in self.groups
        ]
        hands = self.deal([block.counts for block in blocks], folds, generator)
        dealt = [
            Block(block.values, row).take(row > 0)
            for block, hand in zip(blocks, hands, strict=True)
            for row in hand
        ]
        return replace(self, groups=dealt)

    def nodes(self, peaks: Floats, pooled: Floats) -> Nodes:
        k, parts = len(peaks), []
        moves = self._moves(k).reshape(k, self._d + len(self._basis), -1)
        for run in self._nodes._runs:
            logs, scores, _ = self._nodes._scores(peaks, run)
            mixed = np.logaddexp.reduce(logs + np.log(pooled)[:, None], axis=0)
            chances = np.exp(logs - mixed) * run.counts / self._nodes.sizes[0]
            changes = (scores * chances[:, None]).swapaxes(1, 2) @ moves
            parts.append((chances.T, changes.swapaxes(0, 1), mixed))
        chances, changes, logs = map(np.concatenate, zip(*parts, strict=True))
        return Nodes(chances, changes, logs)

    @cached_property
    def _nodes(self) -> Self:
        """Some of the rows, as one group."""
        values = np.concatenate([block.values for block in self.groups])
        counts = np.concatenate([block.counts for block in self.groups])
        return replace(self, groups=[Block(values, counts).thinned(_NODE_ROWS)])

    def outward(self, peaks: Floats) -> tuple[Floats, Floats]:
        d, k, units = self._d, len(peaks), self.setting.units
        moves = self._moves(k).reshape(k, d + len(self._basis), -1)
        scales = np.outer(units, units)
        covariances = self._covariances(peaks) * scales
        changes = np.einsum("cab,jcp->jabp", self._basis * scales, moves[:, d:])
        sigmas, own = np.sqrt(covariances.diagonal(axis1=1, axis2=2)), np.arange(d)
        a, b = np.triu_indices(d if self.setting.model.storage == FULL else 0, 1)
        estimates = [self.setting.outward(peaks[:, :d]), sigmas, covariances[:, a, b]]
        by_sigma = changes[:, own, own] / (2 * sigmas[..., None])
        slopes = [moves[:, :d] * units[:, None], by_sigma, changes[:, a, b]]
        return np.hstack(estimates), np.hstack(slopes)

    @property
    def _d(self) -> int:
        return self.setting.model.d

    def _covariances(self, peaks: Floats) -> Floats:
        return peaks[:, self._d :].reshape(-1, self._d, self._d)

    @cached_property
    def _basis(self) -> Floats:
        """The symmetric matrices along which a covariance can change."""
        d, model = self._d, self.setting.model
        if model.storage not in (FULL, DIAG):
            return np.empty((0, d, d)) if model.sigma_kind == KNOWN else np.eye(d)[None]
        a, b = np.triu_indices(d) if model.storage == FULL else np.diag_indices(d)
        basis = np.zeros((a.size, d, d))
        basis[np.arange(a.size), a, b] = basis[np.arange(a.size), b, a] = 1.0
        return basis

    def _moves(self, k: int) -> Floats:
        """How each unknown moves each component's coordinates."""
        size = self._d + len(self._basis)
        slots = np.arange(k * size).reshape(k, size)
        if self.setting.model.sigma_kind != FREE:
            slots[:, self._d :] = slots[0, self._d :]
        return (slots.reshape(-1, 1) == np.unique(slots)).astype(np.float64)

    @cached_property
    def _runs(self) -> list[_Run]:
        values = np.concatenate([group.values for group in self.groups])
        counts = np.concatenate([group.counts for group in self.groups])
        groups = np.repeat(np.arange(self.sizes.size), [len(g.values) for g in self.groups])
        runs = []
        for some in pieces(range(counts.size), max(_SORTED_CELLS // self._d, 1)):
            cells = self.setting.inward(values[some])
            is_seen = ~np.isnan(cells)
            order = np.lexsort(is_seen.T)
            borders = np.flatnonzero(np.diff(is_seen[order], axis=0).any(axis=1)) + 1
            for rows in np.split(order, borders):
                seen = np.nan_to_num(cells[rows]).T.copy()
                runs.append(_Run(is_seen[rows[0]], seen, counts[some][rows], groups[some][rows]))
        return runs

    def _pieces(self, rows: int) -> Iterator[_Run]:
        for is_seen, values, counts, groups in self._runs:
            for some in pieces(range(counts.size), rows):
                yield _Run(is_seen, values[:, some], counts[some], groups[some])

    def _scores(self, peaks: Floats, run: _Run) -> tuple[Floats, Floats, Floats]:
        """Log-densities (k, rows), their gradients (k, size, rows), and the precisions."""
        d, is_pair = self._d, np.outer(run.is_seen, run.is_seen)
        covariances = np.where(is_pair, self._covariances(peaks), np.eye(d))
        precisions = np.linalg.inv(covariances) * is_pair
        offsets = run.values - peaks[:, :d, None]
        pulls = precisions @ offsets
        volumes = np.linalg.slogdet(covariances)[1] + run.is_seen.sum() * math.log(2 * math.pi)
        logs = -0.5 * (volumes[:, None] + (pulls * offsets).sum(axis=1))
        c, a, b = np.nonzero(self._basis)
        excess = pulls[:, a] * pulls[:, b] - precisions[:, a, b, None]
        by_spread = (0.5 * (c == np.arange(len(self._basis))[:, None])) @ excess
        return logs, np.concatenate([pulls, by_spread], axis=1), precisions

    def _bends(self, precisions: Floats, counts: Floats, firsts: Floats, seconds: Floats) -> Floats:
        """Each log-density's summed curvature, from the moments of its gradient in the mean."""
        d, (k, size) = self._d, (len(counts), len(self._basis))
        whole = counts[:, None, None] * precisions
        turned = precisions[:, None] @ self._basis
        rest = self._basis @ (seconds - whole / 2)[:, None]
        bends = np.empty((k, d + size, d + size))
        bends[:, :d, :d] = whole
        bends[:, d:, :d] = (turned @ firsts[:, None, :, None])[..., 0]
        bends[:, :d, d:] = bends[:, d:, :d].swapaxes(1, 2)
        turned, rest = turned.reshape(k, size, d * d), rest.reshape(k, size, d * d)
        bends[:, d:, d:] = turned @ rest.swapaxes(1, 2)
        return bends

    def _penalty(self, peaks: Floats, counts: Floats) -> float:
        model, covariances = self.setting.model, self._covariances(peaks)
        if model.sigma_kind == FREE and len(peaks) > 1 and counts.min() < model.fewest_rows + 0.5:
            return math.inf
        theta = pack(model, counts / counts.sum(), peaks[:, : self._d], covariances)
        stats = np.zeros_like(theta)
        stats[:, HEAD, WEIGHT] = counts
        by_rounding = float(counts @ grid_inflation(self.setting, theta))
        return spike_penalty(theta, stats, self.setting.form) + by_rounding
