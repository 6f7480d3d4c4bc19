"""Standard errors at a maximum, from the same gradient that the climb follows.

So every model, missing cells and the background need no formulas of their own.
"""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np
lazy from scipy.linalg import block_diag

from pcfmix._util.arrays import EMPTY, Floats
from pcfmix.data.rows import Block
from pcfmix.inference.sandwich import error_ratios
from pcfmix.model.covariances.eigen import Constrained
from pcfmix.model.covariances.structure import FULL, SPHERICAL
from pcfmix.model.model import FREE, KNOWN
from pcfmix.multivariate.outward import Outward
from pcfmix.multivariate.solver.climb import Climber, new_work
from pcfmix.multivariate.solver.layout import (
    DF,
    HEAD,
    MATRIX,
    PRIOR_ROWS,
    Setting,
    unpack,
    whiteners,
)
from pcfmix.multivariate.solver.passes import Sweeper, pass_cost, unseen_columns
from pcfmix.multivariate.solver.steps import find_gradient, take_step
from pcfmix.multivariate.solver.tails import LEAST_DF, MOST_DF

# Chosen by hand.
_NUDGE = 1e-5
_FLAT = 1e-9  # of the information that labelled rows would give
_SAMPLING_NOISE = 0.02  # likewise: a sample's curvature cannot be trusted below it
_MOST_UNKNOWNS, _MOST_CELLS, _MOST_WORK = 1600, 1e7, 4e9  # for forming the information matrix
_GAP_COST = 40.0  # of a row with gaps, in complete rows
_REFITS, _MOST_SCORED = 32, 8192


@dataclass(frozen=True)
class Information:
    """What `n` rows say about `theta`, in the units of `outward.table`.

    If `is_whole`, `block` holds those rows. Otherwise it is a sample that stands for them.
    """

    setting: Setting
    block: Block
    theta: Floats
    n: float
    is_whole: bool
    outward: Outward
    target: Floats = field(default_factory=lambda: EMPTY)  # of the shrunk shape's prior

    def errors(self) -> Floats:
        """Laid out like `Model.table`, with inf where the rows leave a parameter open.

        A prior narrows no covariance's error, since it may draw that covariance the wrong way.
        """
        with np.errstate(invalid="ignore"):  # a t may have no variance
            if not self.is_affordable:
                errors = np.sqrt(self._labelled_variances() + self._excess_variances())
                return np.where(self._is_unseen, np.inf, errors)
            axes, is_open = self.axes
            variances = (axes**2).sum(axis=0)
            if prior_rows := self._solution[0].item(0, HEAD, PRIOR_ROWS):
                prior_rows *= self.n / self.block.counts.sum()
                variances += self._labelled_variances() - self._labelled_variances(prior_rows)
            return np.where(is_open, np.inf, np.sqrt(variances))

    @property
    def is_affordable(self) -> bool:
        """Whether the information matrix is small enough to form."""
        size = self.setting.unknowns(len(self.theta))
        cost = pass_cost(self.setting.model, len(self.block.values), len(self.theta))
        cost *= 1 + _GAP_COST * np.isnan(self.block.values).any(axis=1).mean()
        cells = size * self._estimates(self.theta).size
        return bool(size <= _MOST_UNKNOWNS and cells < _MOST_CELLS and 2 * size * cost < _MOST_WORK)

    @cached_property
    def axes(self) -> tuple[Floats, Floats]:
        """The axes of the error ellipsoid, (unknowns, k, estimates), and what it leaves open."""
        theta = self.theta
        stats = self._sweeper(self.block, theta)
        counts = self._gradient(theta, stats)[1] / self.block.counts.sum()
        slopes = self._slopes(stats)
        # What no row shows is pinned, or its flatness would leak into every other error.
        unseen = np.linalg.qr(slopes[:, self._is_unseen] / np.sqrt(counts[self._free, None]))[0]
        pinned = unseen @ unseen.T
        curvatures, directions = self._eigh(self._curvature(*self._solution) + pinned, counts)
        if not self.is_whole and curvatures[0] < _SAMPLING_NOISE:
            curvatures, directions = self._eigh(self._score_products(counts) + pinned, counts)
        moves = np.tensordot(directions.T / np.sqrt(self.n * counts[self._free]), slopes, 1)
        moves[:, np.abs(slopes).max(axis=0) < 1e-10 * np.abs(self._estimates(theta))] = 0.0
        along_flats = np.abs(moves[curvatures <= _FLAT]).sum(axis=0)
        is_open = self._is_unseen | (along_flats > 1e-4 * np.abs(moves).sum(axis=0))
        return moves / np.sqrt(np.maximum(curvatures, _FLAT))[:, None, None], is_open

    def error_ratios(self, squares: Block) -> Floats:
        """For sampling weights, given some rows with the squares of theirs. See `error_ratios`."""
        if not self.is_affordable:
            return np.ones(self._estimates(self.theta).shape)
        stats = self._sweeper(self.block, self.theta)
        counts = self._gradient(self.theta, stats)[1] / self.block.counts.sum()
        bread, meat = (
            replace(self, block=block.thinned(_MOST_SCORED))._score_products(counts)
            for block in (self.block, squares)
        )
        slopes = self._slopes(stats)
        paths = slopes.reshape(len(slopes), -1).T / np.sqrt(counts[self._free])
        return error_ratios(bread, meat, paths).reshape(slopes.shape[1:])

    def _slopes(self, stats: Floats) -> Floats:
        """How each free coordinate moves the estimates."""
        ends = (map(self._estimates, self._ends(self.theta, stats, at)) for at in self._free)
        with np.errstate(invalid="ignore"):  # a t may have no variance
            return np.nan_to_num([up - down for up, down in ends], posinf=0.0, neginf=0.0) / (
                2 * _NUDGE
            )

    @cached_property
    def _is_unseen(self) -> np.ndarray:
        """The estimates that rest on a component's unseen columns alone."""
        columns = unseen_columns(self.setting, self.block, self.theta, self.n)
        model, slopes = self.outward.model, self.outward.slopes
        columns = columns @ (slopes != 0).T if slopes.size else columns
        is_own = columns & (model.sigma_kind == FREE and model.storage != SPHERICAL)
        (first, second), weights = model.pairs, np.zeros(len(columns), dtype=bool)
        derived = {"medians": columns, "scales": is_own, "df": weights}
        pairs = is_own[:, first] | is_own[:, second]
        return np.column_stack(
            [weights, columns, is_own, pairs, *(derived[name] for name in model.derived)]
        )

    def _eigh(self, information: Floats, counts: Floats) -> tuple[Floats, Floats]:
        """Curvatures and their directions, within those that the structure leaves free."""
        model, theta = self.setting.model, self.theta
        if not isinstance(model.covariance, Constrained):
            return np.linalg.eigh(information)
        entries = np.tril_indices(model.d) if model.storage == FULL else np.diag_indices(model.d)
        roots, (a, b), tail = whiteners(model, theta), entries, int(self._has_df)
        white = roots @ model.covariance.tangents(unpack(model, theta)[2]) @ roots.swapaxes(1, 2)
        steps = (white[..., a, b] / np.where(a == b, math.sqrt(2), 1)).reshape(len(white), -1)
        head = len(self._free) - steps.shape[1] - tail
        basis = block_diag(np.eye(head), steps.T, np.eye(tail))
        basis = np.linalg.qr(basis * np.sqrt(counts[self._free, None]))[0]
        curvatures, directions = np.linalg.eigh(basis.T @ information @ basis)
        return curvatures, basis @ directions

    @cached_property
    def _sweeper(self) -> Sweeper:
        return Sweeper(self.setting, bool(np.isnan(self.block.values).any()))

    @cached_property
    def _facts(self) -> tuple[np.ndarray, Floats, Floats]:
        return self.setting.form, self.setting.columns, new_work(self.setting)

    @cached_property
    def _solution(self) -> tuple[Floats, Floats]:
        """The maximum for the rows in hand, where their gradient vanishes, and its `target`."""
        if self.is_whole:
            return self.theta, self.target
        return self._refit(self.block, self.theta, 1e-4, 200)

    @cached_property
    def _has_df(self) -> bool:
        """Whether there is one, and no bound holds it."""
        return self.setting.has_tails and LEAST_DF < self.theta[0, HEAD, DF] < MOST_DF

    @cached_property
    def _weight_places(self) -> list[int]:
        k, d = len(self.theta), self.setting.model.d
        return [0, *range(1, k * (1 + d), 1 + d)]

    @cached_property
    def _free(self) -> list[int]:
        """The coordinates of a step that the model leaves to the data."""
        fixed = [] if self.setting.has_flat else [0]
        fixed = self._weight_places if self.setting.model.equal_weights else fixed
        size = self.setting.unknowns(len(self.theta)) - self.setting.has_tails + self._has_df
        return [at for at in range(size) if at not in fixed]

    def _curvature(self, theta: Floats, target: Floats) -> Floats:
        """The observed information, by differences of the gradient, for each labelled row.

        A prior adds its own. Its target moves with the covariances, which all inform it.
        """
        model, strength = self.setting.model, theta.item(0, HEAD, PRIOR_ROWS)

        def centre(point: Floats) -> Floats:
            roots = whiteners(model, point)
            return np.linalg.inv((roots.swapaxes(1, 2) @ roots).mean(axis=0))

        def measure(point: Floats) -> Floats:
            stats = self._sweeper(self.block, point)
            if target.size:
                stats[:, HEAD, PRIOR_ROWS] = strength
                stats[:, MATRIX : MATRIX + model.d, : model.d] += strength * (
                    offset + centre(point)
                )
            return stats

        offset = target - centre(theta) if target.size else EMPTY
        stats = self._sweeper(self.block, theta)
        counts, rows = self._gradient(theta, stats)[1], []
        for at in self._free:
            up, down = (
                self._gradient(end, measure(end))[0] for end in self._ends(theta, stats, at)
            )
            rows.append((down - up)[self._free] / (2 * _NUDGE))
        return self._scaled((np.array(rows) + np.array(rows).T) / 2, counts)

    def _score_products(self, counts: Floats) -> Floats:
        """The expected information, from each row's gradient. A small value is still accurate."""
        rows, weights = self.block.weighted(EMPTY), self.block.counts / self.block.counts.sum()
        products = np.zeros((len(self._free), len(self._free)))
        for part in np.array_split(np.arange(weights.size), 1 + weights.size // 1024):
            each = (self._sweeper(rows.take(slice(i, i + 1)), self.theta) for i in part)
            scores = np.array([self._gradient(self.theta, one)[0] for one in each])[:, self._free]
            products += (scores.T * weights[part]) @ scores
        return self._scaled(products, counts)

    def _scaled(self, information: Floats, counts: Floats) -> Floats:
        # Scaling all the weights changes nothing, so that direction is given a curvature.
        roots = np.sqrt(np.maximum(counts[self._free], 1e-300))
        idle = roots * np.isin(self._free, self._weight_places)
        return information / roots / roots[:, None] + np.outer(idle, idle) / (idle @ idle or 1.0)

    def _gradient(self, theta: Floats, stats: Floats) -> tuple[Floats, Floats]:
        gradient, counts = np.empty((2, self.setting.unknowns(len(theta))))
        find_gradient(theta, stats, *self._facts, gradient, counts)
        return gradient, counts

    def _ends(self, theta: Floats, stats: Floats, at: int) -> list[Floats]:
        """`theta`, nudged each way along one coordinate."""
        ends, step = [theta.copy(), theta.copy()], np.zeros(self.setting.unknowns(len(theta)))
        for end, nudge in zip(ends, (_NUDGE, -_NUDGE), strict=True):
            step[at] = nudge
            take_step(theta, stats, step, -1.0, *self._facts, end)
        return ends

    def _estimates(self, theta: Floats) -> Floats:
        return self.outward.table(theta)

    def _refit(
        self, block: Block, start: Floats, tolerance: float, passes: int
    ) -> tuple[Floats, Floats]:
        climber = Climber(self.setting, len(start), 20)
        solution = climber.climb(partial(self._sweeper, block), start, tolerance, passes)
        return (
            (solution.theta, solution.target)
            if solution.collapsed is None
            else (start, self.target)
        )

    def _labelled_variances(self, prior_rows: float = 0.0) -> Floats:
        """The variances if every row's component were known."""
        model, found = self.outward.model, self.outward.standard(self.theta)
        weights, covariances = found.weights, found.moments()[1]
        counts = self.n * weights[:, None]
        pooled = counts if model.sigma_kind == FREE else self.n
        if prior_rows:  # they tell only what the other components have told the prior
            others = counts * prior_rows / (counts + prior_rows)
            pooled = counts + 1 / (1 / prior_rows + 1 / (others.sum() - others + 1e-9))
        own = covariances.diagonal(axis1=1, axis2=2)
        pairs = covariances**2 + own[:, None] * own[:, :, None]
        variances = model.table(weights * (1 - weights) / self.n, own / counts, pairs)
        if model.equal_weights:
            variances[:, 0] = 0.0
        variances[:, model.sigma_columns] = own / (model.d if model.storage == SPHERICAL else 1)
        variances[:, model.sigma_columns] *= 0.0 if model.sigma_kind == KNOWN else 0.5
        variances[:, 1 + model.d :] /= pooled
        derived = {
            "medians": (found.scales * np.where(found.is_logged, found.outward(found.centres), 1))
            ** 2
            / counts,
            "scales": found.scales**2 / (2 * pooled),
            "df": np.full(weights.size, 2 * found.df**2 / self.n),
        }
        return np.column_stack([variances, *(derived[name] for name in model.derived)])

    def _excess_variances(self) -> Floats:
        """What overlap and gaps add, from refits with the rows' weights shaken.

        If EM's first step is z and the whole move is x, the mean of x(x - z) is that excess.
        """
        generator, counts = np.random.default_rng(0), self.block.counts
        shake = 0.2 * min(1.0, float(np.sqrt(counts.min())))
        tolerance = 1e-4 * shake**2 * self.setting.unknowns(len(self.theta))
        solution = self._refit(self.block, self._solution[0], 1e-3 * tolerance, 100)[0]
        centre = self._estimates(solution)
        excess = np.zeros_like(centre)
        for _ in range(_REFITS):
            weights = counts + shake * np.sqrt(counts) * generator.choice([-1, 1], counts.size)
            first, whole = (
                self._estimates(
                    self._refit(self.block.weighted(weights), solution, tolerance, passes)[0]
                )
                for passes in (2, 30)
            )
            excess += (whole - centre) * (whole - first)
        return excess.clip(0.0) * counts.sum() / (_REFITS * shake**2 * self.n)
