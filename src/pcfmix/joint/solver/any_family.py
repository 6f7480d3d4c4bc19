"""The joint likelihood of one column, for any family but the plain Gaussian.

A row of `peaks` is a row of that solver's `theta`, without its weight.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from pcfmix._compiled.jit import kernel
from pcfmix._util.arrays import EMPTY, Bools, Floats, Ints, frozen
from pcfmix._util.errors import InputError
from pcfmix.data.evidence import Evidence
from pcfmix.joint.solver.surface import JointSurface, Nodes, Point, Terms
from pcfmix.model.model import FREE, KNOWN, SHARED, Model
from pcfmix.univariate.families.cells import Reading
from pcfmix.univariate.families.search import Search, halves_of
from pcfmix.univariate.families.surface import (
    Surface,
    as_gaussians,
    as_parameters,
    background_row,
    table_slopes,
)
from pcfmix.univariate.solver.families.climb import INFORMATION, confine
from pcfmix.univariate.solver.families.densities import (
    CENTRE,
    FIELD_COUNTS,
    FIELDS,
    KIND,
    LOG_SCALE,
    LOG_WEIGHT,
)
from pcfmix.univariate.solver.families.evaluate import COUNTS, GRADIENT, Cells, evaluate, new_pages
from pcfmix.univariate.solver.observations import COUNT

_SEARCH_CELLS, _NODE_CELLS = 48, 96  # chosen by hand


@dataclass(frozen=True, eq=False)
class FamilySurface(JointSurface):
    """All the groups are read in the frame of the `pooled` data, which also set the bounds."""

    evidence: Sequence[Evidence]
    pooled: Evidence
    model: Model
    given: Sequence[Cells] | None = None  # in place of the evidence in full
    sizes: Floats = field(init=False)
    has_background: bool = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "sizes", np.array([cells.total for cells in self._groups]))
        object.__setattr__(self, "has_background", bool(self.pooled.setup.background))

    def __getstate__(self) -> dict[str, Any]:
        """Pickling makes arrays writable, for which the kernels would compile again."""
        return {name: part for name, part in vars(self).items() if not name.startswith("_")}

    @cached_property
    def _search(self) -> Search:
        return Search(Reading(self.pooled), self.model)

    @property
    def _whole(self) -> Surface:
        return self._search.full

    @cached_property
    def _groups(self) -> Sequence[Cells]:
        return self.given or [Reading(each, self._whole.frame).full.cells for each in self.evidence]

    def terms(self, peaks: Floats, weights: Floats) -> Terms:
        rows, k = weights.shape[1], len(peaks)
        size, pages, moves = FIELDS * rows, new_pages(rows), self._moves(peaks, rows)
        out, total, parts = np.zeros((size + 2, size)), np.zeros((size + 2, size)), []
        for cells, own in zip(self._groups, weights, strict=True):
            loglik = _evaluate(cells, theta := _theta(peaks, own), pages, out)
            out[:size] = np.tril(out[:size]) + np.tril(out[:size], -1).T
            total += out
            shares = np.exp(theta[:, LOG_WEIGHT]) * (np.arange(rows) < k)
            by_weight, slopes = out[:size:FIELDS], out[GRADIENT, ::FIELDS].copy()
            block = (
                by_weight[:, ::FIELDS] + cells.total * np.outer(shares, shares) + np.diag(slopes)
            )
            counts = out[COUNTS, ::FIELDS].copy()
            parts.append((loglik, counts, slopes, block, by_weight @ moves, out[GRADIENT] @ moves))
        logliks, counts, slopes, blocks, cross, pulls = map(np.array, zip(*parts, strict=True))

        theta, pressed = self._confined(peaks, counts.sum(axis=0)[:k] + 1e-9)
        labelled = np.outer(counts.sum(axis=0) + 0.01, INFORMATION)
        labelled[:k, CENTRE] /= self._widths(peaks) ** 2
        pushes = (pressed.ravel() @ moves[: FIELDS * k]) * pulls.sum(axis=0)
        tallies = total[COUNTS].reshape(rows, FIELDS)[:, :2]
        return Terms(
            np.where(logliks > -1e200, logliks, -np.inf),
            counts,
            slopes,
            blocks,
            cross,
            pulls,
            curvature=moves.T @ total[:size] @ moves,
            metric=(moves.T * labelled.ravel()) @ moves,
            is_active=pushes > 0,
            penalty=self._whole.penalty(theta, tallies),
        )

    def moved(self, peaks: Floats, step: Floats | None = None) -> Floats | None:
        peaks = peaks.copy()
        if step is not None:
            change = (self._moves(peaks) @ step).reshape(len(peaks), FIELDS)
            change[:, LOG_SCALE:] = change[:, LOG_SCALE:].clip(-1.0, 1.0)
            peaks[:, : FIELDS - 1] += change[:, 1:]
        if not np.isfinite(peaks).all():
            return None
        return self._confined(peaks, np.ones(len(peaks)))[0][:, 1:]

    def halves(self, point: Point, j: int) -> Iterator[Floats]:
        yield halves_of(np.append(0.0, point.peaks[j]))[:, 1:]

    def alone(self, k: int, group: int | None = None) -> list[Floats]:
        search = self._search
        if group is not None:
            if self.evidence[group].places[0].size < 8 * k:
                return []
            search = Search(Reading(self.evidence[group], self._whole.frame), self.model)
        with suppress(InputError):
            return [end.components[:, 1:] for end in search.rough(k)[:2]]
        return []

    def distances(self, peaks: Floats, others: Floats) -> Floats:
        first, second = (as_gaussians(_theta(each, np.ones(len(each)))) for each in (peaks, others))
        gaps = first[:, None] - second
        return np.hypot(gaps[..., CENTRE] / np.exp(second[:, LOG_SCALE]), gaps[..., LOG_SCALE])

    def centres(self) -> Floats:
        return np.array(
            [np.median(cells.places) if cells.places.size else 0.0 for cells in self._groups]
        )

    def sketched(self, groups: Ints) -> Self:
        evidence = [self.evidence[group] for group in groups]
        few = [Reading(each, self._whole.frame).summary(_SEARCH_CELLS).cells for each in evidence]
        return replace(self, evidence=evidence, given=few)

    def dealt(self, folds: int, generator: np.random.Generator) -> Self:
        counts = [np.append(cells.weights, cells.bins[COUNT].clip(0.0)) for cells in self._groups]
        hands = zip(self._groups, self.deal(counts, folds, generator), strict=True)
        return replace(
            self, given=[_recounted(cells, row) for cells, hand in hands for row in hand]
        )

    def nodes(self, peaks: Floats, pooled: Floats) -> Nodes:
        rows, theta = pooled.size, _theta(peaks, pooled)
        pages, out, sums, logs = (
            new_pages(rows),
            np.zeros((FIELDS * rows + 2, FIELDS * rows)),
            [],
            [],
        )
        for node in self._nodes:
            logs.append(_evaluate(node, theta, pages, out) / node.total)
            sums.append(out[GRADIENT].reshape(rows, FIELDS) / pooled[:, None] / self.pooled.n)
        table, moves = np.array(sums), self._moves(peaks, rows).reshape(rows, FIELDS, -1)
        return Nodes(table[..., 0], np.einsum("qjc,jcp->qjp", table, moves), np.array(logs))

    @cached_property
    def _nodes(self) -> list[Cells]:
        """Each point and bin of the pooled summary, as a sample by itself."""
        cells = self._search.reading.summary(_NODE_CELLS).cells
        bare = cells._replace(
            values=EMPTY, weights=EMPTY, bins=frozen(cells.bins[:, :0]), offset=0.0
        )
        nodes = [
            bare._replace(
                values=cells.values[at],
                weights=cells.weights[at],
                variances=cells.variances[at],
                total=float(count),
            )
            for i, count in enumerate(cells.weights)
            for at in [slice(i, i + 1)]
        ]
        columns = frozen(cells.bins.T[cells.bins[COUNT] > 0, :, None])
        return nodes + [bare._replace(bins=each, total=float(each[COUNT, 0])) for each in columns]

    def outward(self, peaks: Floats) -> tuple[Floats, Floats]:
        """All the columns of the model's table but the weights."""
        theta, names = _theta(peaks, np.ones(len(peaks))), self.model.names[1:]
        found = self.model.standard.estimates(self.parameters(peaks))
        slopes = table_slopes(self._whole, theta, self._moves(peaks))
        moves = np.moveaxis(slopes.reshape(len(slopes), len(peaks), -1), 0, -1)[:, 1:]
        return np.column_stack([found[name] for name in names]), np.nan_to_num(
            moves, posinf=0, neginf=0
        )

    def parameters(self, peaks: Floats) -> Floats:
        """The family's, with equal weights."""
        return as_parameters(
            _theta(peaks, np.ones(len(peaks))), self.model.standard, self._whole.frame
        )

    def is_at_floor(self, point: Point) -> Bools:
        return self._confined(point.peaks, np.ones(len(point.peaks)))[1][:, LOG_SCALE] < 0

    def _confined(self, peaks: Floats, weights: Floats) -> tuple[Floats, Ints]:
        theta, whole = _theta(peaks, weights), self._whole
        if self.model.sigma_kind == KNOWN:
            theta[:, LOG_SCALE] = whole.known_log_scale
        pressed = np.zeros((len(peaks), FIELDS), dtype=np.int64)
        _confine(whole.view.cells, whole.ties, theta, pressed.ravel())
        return theta, pressed

    def _widths(self, peaks: Floats) -> Floats:
        widths = np.exp(as_gaussians(_theta(peaks, np.ones(len(peaks))))[:, LOG_SCALE])
        return np.hypot(widths, self._whole.view.cells.least_error)

    def _moves(self, peaks: Floats, rows: int = 0) -> Floats:
        """How each shared unknown moves the fields of `theta`. `rows` counts the background too."""
        k, columns = len(peaks), []
        for at in range(CENTRE, FIELD_COUNTS[int(peaks[0, KIND - 1])]):
            own = {FREE: np.eye(k), SHARED: np.ones((k, 1)), KNOWN: np.empty((k, 0))}[
                self._whole.ties[at]
            ]
            columns.append(np.zeros((max(rows, k), FIELDS, own.shape[1])))
            columns[-1][:k, at] = own * (self._widths(peaks) if at == CENTRE else 1.0)
        return np.concatenate(columns, axis=2).reshape(FIELDS * max(rows, k), -1)


def _theta(peaks: Floats, weights: Floats) -> Floats:
    logs = np.log(weights / weights[: len(peaks)].sum())
    theta = np.column_stack([logs[: len(peaks)], peaks])
    return (
        np.vstack([theta, background_row(np.array([logs[-1], 0.0, 0.0]))])
        if logs.size > len(peaks)
        else theta
    )


def _recounted(cells: Cells, counts: Floats) -> Cells:
    """The same points and bins with other counts."""
    bins, size, total = cells.bins.copy(), cells.values.size, float(counts.sum())
    bins[COUNT] = np.where(bins[COUNT] > 0, counts[size:], bins[COUNT] * total / cells.total)
    return cells._replace(weights=frozen(counts[:size]), bins=frozen(bins), total=total)


@kernel
def _evaluate(cells: Cells, theta: Floats, pages: Floats, out: Floats) -> float:
    return evaluate(cells, theta, pages, out)


@kernel
def _confine(cells: Cells, ties: Ints, theta: Floats, pressed: Ints) -> None:
    confine(cells, ties, theta, pressed)
