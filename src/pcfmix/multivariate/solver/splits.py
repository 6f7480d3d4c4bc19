"""Which component to split, and how: each way is tried on that component's own rows."""

import math
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from pcfmix._util.arrays import Floats
from pcfmix.data.rows import Block
from pcfmix.model.model import FREE
from pcfmix.multivariate.solver import moves
from pcfmix.multivariate.solver.grid import coarse_columns
from pcfmix.multivariate.solver.layout import (
    HEAD,
    MEAN,
    WEIGHT,
    Setting,
    like,
    pack,
    unpack,
    whiteners,
)
from pcfmix.multivariate.solver.passes import pass_cost
from pcfmix.multivariate.solver.runner import CALL, Runner
from pcfmix.multivariate.solver.starts import FEWEST_COLUMNS, clustering

# Chosen by hand.
_LOCAL_CELLS = 1 << 15  # enough to rank the ways to split a component
_TOLERANCE, _PASSES, _SHRUNK_PASSES = 0.1, 10, 4
_MOST_KNOWN = 200


class _Split(NamedTuple):
    gain: float
    pages: Floats  # (2, rows, width), with weights that sum to 1


class Splitter:
    """Remembers the splits of each component, since a move leaves most of them as they were."""

    def __init__(self, setting: Setting, block: Block, runner: Runner) -> None:
        self._setting, self._block, self._runner = setting, block, runner
        self._known: list[tuple[Floats, list[_Split]]] = []

    def growths(self, theta: Floats) -> Iterator[Floats]:
        """Starts with one more component, the most promising first. The two halves are last."""
        model = self._setting.model
        responsibilities = self._runner.responsibilities(self._setting, self._block, theta)
        metric = moves.pooled_metric(model, theta) if len(theta) > 1 else np.eye(model.d)
        ranked = [
            (split.gain * 0.6**rank, j, split.pages)  # so that every component gets a turn
            for j, page in enumerate(theta)
            for rank, split in enumerate(self._splits(page, responsibilities[j], metric))
        ]
        for _, j, pages in sorted(ranked, key=lambda entry: -entry[0]):
            halves = pages.copy()
            halves[:, HEAD, WEIGHT] *= theta[j, HEAD, WEIGHT]
            yield moves.replaced(model, theta, (j,), halves)

    def _splits(self, page: Floats, responsibilities: Floats, metric: Floats) -> list[_Split]:
        weight = page.item(HEAD, WEIGHT)
        for known, splits in self._known:
            is_as_heavy = abs(known.item(HEAD, WEIGHT) / weight - 1) < 0.05
            if is_as_heavy and moves.are_alike(self._setting.model, known, page):
                return splits
        splits = sorted(self._try(page, responsibilities, metric), key=lambda split: -split.gain)
        self._known = [(page, splits), *self._known[:_MOST_KNOWN]]
        return splits

    def _try(self, page: Floats, responsibilities: Floats, metric: Floats) -> list[_Split]:
        """The distinct ways in which two components fit this one's rows."""
        setting, runner = self._setting._replace(has_flat=False, refits_prior=False), self._runner
        model, d = setting.model, setting.model.d
        rows = np.flatnonzero(responsibilities > 0.02 * self._block.counts)
        total = responsibilities[rows].sum()
        if rows.size < 2 or total < 2 * (0.9 if setting.has_ridge else model.fewest_rows):
            return []
        rows = rows[:: 1 + rows.size // max(_LOCAL_CELLS // (d + 2), 32 * d)]
        block = self._block.weighted(responsibilities).take(rows)
        points = setting.inward(block.values)
        if runner.has_gaps:
            points = np.where(np.isnan(points), page[MEAN, :d], points)
        whole = page[None].copy()
        whole[0, HEAD, WEIGHT] = 1.0
        alone = runner.climb(setting, block, whole, _TOLERANCE, 2)
        # If it collapses without its neighbours' rows, any sound split is as good as another.
        before = alone.score if alone.collapsed is None else alone.loglik
        runner.spent += 10 * CALL + 8 * pass_cost(model, rows.size, 2) + d**3
        splits: list[_Split] = []
        with suppress(np.linalg.LinAlgError):  # it is all but singular
            for start in _split_starts(setting, page, points, block.weights, metric):
                pair = runner.climb(
                    setting,
                    block,
                    start,
                    _TOLERANCE,
                    _SHRUNK_PASSES if model.is_shrunk else _PASSES,
                )
                gain = (pair.score - before) * total / block.weights.sum()
                is_new = all(abs(gain - other.gain) > 0.2 + 0.01 * gain for other in splits)
                if math.isfinite(gain) and is_new:
                    splits.append(_Split(gain, pair.theta))
        return splits


def _split_starts(
    setting: Setting, page: Floats, points: Floats, counts: Floats, metric: Floats
) -> Floats:
    """Pairs that might fit one component's rows better than it does: (ways, 2, rows, width).

    The rows are cut across their longest axis in `metric`, across the axis on which they look
    most like two peaks, into a tail and the rest, and into a core and a halo. A column that
    shows clusters is cut too.
    """
    model = setting.model
    d, total = model.d, counts.sum()
    shares, offsets = counts / total, points - page[MEAN, :d]
    white = offsets @ whiteners(model, page[None])[0].T
    radii = np.einsum("ia,ia->i", white, white)
    measured = offsets @ metric.T
    scatters = [(measured.T * shares) @ measured, (white.T * (shares * radii)) @ white]
    longest, flattest = np.linalg.eigh(scatters)[1]
    skew = white @ ((shares * radii) @ white)
    sides = [
        _signless(measured @ longest[:, -1], shares) > 0,
        _signless(white @ flattest[:, 0], shares) > 0,
        skew > np.sqrt(shares @ skew**2),
    ]
    if model.sigma_kind == FREE:
        sides.append(radii > shares @ radii)
    if d >= FEWEST_COLUMNS:
        signs = clustering(setting, points[counts > 0.3 * counts.mean()]) * ~coarse_columns(setting)
        if signs.max() > 0.2:
            sides.append(_best_cut(points[:, signs.argmax()], shares))
    parts = np.array([part for side in sides for part in (side, ~side)]) * shares
    weights = parts.sum(axis=1) + 1e-3
    shifts = parts @ offsets / weights[:, None]
    pages = np.repeat(page[None], len(parts), axis=0)
    if model.sigma_kind == FREE:
        # A little of the parent keeps a half with few rows from being singular.
        parent, prior = unpack(model, page[None])[2], 1e-3 + 2 / total
        spreads = [
            ((offsets - s).T * p) @ (offsets - s) for p, s in zip(parts, shifts, strict=True)
        ]
        covariances = (spreads + prior * parent) / (weights + prior)[:, None, None]
        pages = pack(model, weights, shifts, covariances)
    pages[:, HEAD, WEIGHT] = 0.5 if model.equal_weights else weights / 1.002
    pages[:, MEAN, :d] = page[MEAN, :d] + shifts
    return like(page[None], pages).reshape(len(sides), 2, *page.shape)


def _best_cut(values: Floats, shares: Floats) -> np.ndarray:
    """Which values lie above the cut that leaves the least variance on its two sides."""
    order = np.argsort(values)
    below = shares[order].cumsum()[:-1]
    pulls = (shares * (values - shares @ values))[order].cumsum()[:-1]
    return values > values[order[(pulls**2 / (below * (1 - below) + 1e-12)).argmax()]]


def _signless(places: Floats, shares: Floats) -> Floats:
    """An eigenvector's sign is arbitrary, and no result may depend on it."""
    return places if shares @ (places * places * places) > 0 else -places
