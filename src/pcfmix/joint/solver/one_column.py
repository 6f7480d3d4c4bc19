"""The joint likelihood in one dimension. A row of `peaks` is a mean and a log-sigma."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
lazy from scipy.optimize import linear_sum_assignment

from pcfmix._compiled.jit import kernel
from pcfmix._util.arrays import Bools, Floats, Ints, frozen
from pcfmix._util.errors import InputError
from pcfmix.data.evidence import Evidence
from pcfmix.data.gate import pieces
from pcfmix.joint.solver.surface import JointSurface, Nodes, Point, Terms
from pcfmix.model.model import FREE, KNOWN, SHARED
from pcfmix.model.rules import LOG_SIGMA, LOG_WEIGHT, MEAN, Frame, Rules, unknown_moves
from pcfmix.univariate.solver.blocks import new_scratch
from pcfmix.univariate.solver.evaluate import GRADIENT, HERMITE_SUMS, evaluate
from pcfmix.univariate.solver.maximise import maximise, summary_cells
from pcfmix.univariate.solver.observations import COUNT, Observations, observe
from pcfmix.univariate.solver.restrictions import confine
from pcfmix.univariate.solver.spikes import INACTIVE

_CELLS_AT_ONCE, _SEARCH_CELLS, _NODE_CELLS = 1 << 16, 96, 128  # chosen by hand
_EACH_POINT = ("values", "weights", "finest", "lower", "upper", "variances")


@dataclass(frozen=True, eq=False)
class ColumnSurface(JointSurface):
    """All the groups are observed in one `frame`. Floors on sigmas come from the `pooled` data."""

    evidence: Sequence[Evidence]
    groups: Sequence[Observations]
    pooled: Evidence
    whole: Observations
    frame: Frame
    rules: Rules
    sizes: Floats = field(init=False)
    has_background: bool = field(init=False)
    _known_moves: dict[int, Floats] = field(init=False, default_factory=dict)

    def __post_init__(self) -> None:
        object.__setattr__(self, "sizes", np.array([group.total for group in self.groups]))
        object.__setattr__(self, "has_background", self.whole.support.size > 0)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Pickling makes arrays writable, for which the kernels would compile again."""

        def refrozen(fields: Observations | Rules) -> Observations | Rules:
            arrays: dict[str, Any] = {
                name: frozen(f) for name, f in fields._asdict().items() if isinstance(f, np.ndarray)
            }
            return fields._replace(**arrays)

        vars(self).update(state, groups=[*map(refrozen, state["groups"])])
        vars(self).pop("_nodes", None)
        vars(self).update(whole=refrozen(self.whole), rules=refrozen(self.rules))

    def terms(self, peaks: Floats, weights: Floats) -> Terms:
        (count, rows), k = weights.shape, len(peaks)
        thetas = _thetas(peaks, weights)
        moves, scratch, values, parts = self._moves(peaks, rows), new_scratch(rows), [], []
        total = np.zeros((3 * rows + 2, 3 * rows))
        is_lower = np.tri(3 * rows, dtype=bool)
        for some in pieces(range(count), max(_CELLS_AT_ONCE // total.size, 1)):
            out = np.zeros((len(thetas[some]), *total.shape))
            for data, theta, page in zip(self.groups[some], thetas[some], out, strict=True):
                values.append(_evaluate(data, theta, scratch, page))
            out[:, :-2] = np.where(is_lower, out[:, :-2], out[:, :-2].swapaxes(1, 2))
            total += out.sum(axis=0)
            by_weight = out[:, :-2:3]
            blocks = out[:, HERMITE_SUMS, ::3], out[:, GRADIENT, ::3], by_weight[..., ::3]
            parts.append([*map(np.copy, blocks), by_weight @ moves, out[:, GRADIENT] @ moves])
        counts, slopes, own, cross, pulls = map(np.concatenate, zip(*parts, strict=True))
        own += slopes[..., None] * np.eye(rows)  # from log-weights to the weights themselves

        totals, gradient = counts.sum(axis=0) + 1e-9, total[GRADIENT] @ moves
        labelled = np.outer(totals + 0.01, (0, 1, 2)).ravel()
        logliks, window_penalties, populations = np.array(values).T
        expected = np.fmax(populations @ np.exp(thetas[:, :k, LOG_WEIGHT]), 0.0) + 1e-9
        # A sigma that is at its floor joins the active set as soon as it is lowered at all.
        lowered = np.column_stack([np.log(expected), peaks - (0.0, 1e-7)])
        active_bounds, tallies = np.full(k, INACTIVE), np.append(totals, expected.sum())
        penalty = confine(self.whole, self.rules, lowered, active_bounds, tallies)
        is_at_floor = moves[LOG_SIGMA : 3 * k : 3][active_bounds != INACTIVE].any(axis=0)
        return Terms(
            logliks,
            counts,
            slopes,
            own,
            cross,
            pulls,
            curvature=moves.T @ total[:-2] @ moves,
            metric=(moves.T * labelled) @ moves,
            is_active=is_at_floor & (gradient < 0),
            penalty=penalty,
            window_penalties=window_penalties,
        )

    def moved(self, peaks: Floats, step: Floats | None = None) -> Floats | None:
        k = len(peaks)
        theta = np.column_stack([np.zeros(k), peaks])
        if step is not None:
            change = (self._moves(peaks) @ step).reshape(k, 3)
            theta[:, MEAN] += change[:, MEAN] * np.exp(theta[:, LOG_SIGMA])
            theta[:, LOG_SIGMA] += change[:, LOG_SIGMA].clip(-1.0, 1.0)
        if self.rules.sigma_kind == SHARED:
            theta[:, LOG_SIGMA] = theta[:, LOG_SIGMA].mean()
        elif self.rules.sigma_kind == KNOWN:
            theta[:, LOG_SIGMA] = math.log(self.rules.known_sigma)
        confine(self.whole, self.rules, theta, np.full(k, INACTIVE), np.ones(k + 2))
        is_sound = np.isfinite(theta).all() and np.abs(theta[:, LOG_SIGMA]).max() < 80
        return theta[:, MEAN:] if is_sound else None

    def halves(self, point: Point, j: int) -> Iterator[Floats]:
        peak, is_free = point.peaks[j], self.rules.sigma_kind == FREE
        shift = 0.5 * math.exp(peak[1])
        narrowing = -0.14 if is_free or len(point.peaks) == 1 else 0.0  # keeps the variance
        yield peak + np.array([[-shift, narrowing], [shift, narrowing]])
        if is_free:
            yield peak + np.array([[0.0, -0.4], [0.0, 0.25]])

    def alone(self, k: int, group: int | None = None) -> list[Floats]:
        evidence = self.pooled if group is None else self.evidence[group]
        if group is not None and evidence.places[0].size < 4 * k:
            return []
        few = observe(evidence, summary_cells(k, evidence.n), self.frame)[1]
        try:
            found = maximise(few, few, self.rules, k)
        except InputError:  # only spikes
            return []
        order = np.argsort(found.rules.labels) if self.rules.is_labelled else slice(None)
        return [found.theta[order, MEAN:]]

    def distances(self, peaks: Floats, others: Floats) -> Floats:
        gaps = peaks[:, None] - others
        return np.hypot(gaps[..., 0] / np.exp(others[:, 1]), gaps[..., 1])

    def centres(self) -> Floats:
        return np.array([data.values @ data.weights for data in self.groups]) / self.sizes

    def sketched(self, groups: Ints) -> Self:
        evidence = [self.evidence[group] for group in groups]
        few = [observe_group(each, self.whole, self.frame, _SEARCH_CELLS) for each in evidence]
        return replace(self, evidence=evidence, groups=few)

    def dealt(self, folds: int, generator: np.random.Generator) -> Self:
        counts = [np.append(data.weights, data.ends[COUNT].clip(0.0)) for data in self.groups]
        hands = zip(self.groups, self.deal(counts, folds, generator), strict=True)
        return replace(self, groups=[_recounted(data, row) for data, hand in hands for row in hand])

    def nodes(self, peaks: Floats, pooled: Floats) -> Nodes:
        rows, theta = pooled.size, _thetas(peaks, pooled[None])[0]
        scratch, sums, logs = new_scratch(rows), [], []
        for node in self._nodes:
            page = np.zeros((3 * rows + 2, 3 * rows))
            logs.append(_evaluate(node, theta, scratch, page)[0] / node.weights[0])
            page[GRADIENT, ::3] = page[HERMITE_SUMS, ::3]
            sums.append(page[GRADIENT].reshape(rows, 3) / pooled[:, None] / self.whole.total)
        table, moves = np.array(sums), self._moves(peaks, rows).reshape(rows, 3, -1)
        return Nodes(table[..., 0], np.einsum("qjc,jcp->qjp", table, moves), np.array(logs))

    @cached_property
    def _nodes(self) -> list[Observations]:
        """Each point of the pooled summary, and each censored count, as a sample by itself."""
        data = observe(self.pooled, _NODE_CELLS, self.frame)[1]
        bare = data._replace(ends=frozen(data.ends[:, :0]), step=0.0)
        nodes = [_taken(bare, slice(i, i + 1)) for i in range(data.values.size)]
        for lower, upper, count, variance in frozen(data.ends.T[data.ends[COUNT] > 0, :, None]):
            nodes.append(
                nodes[0]._replace(lower=lower, upper=upper, weights=count, variances=variance)
            )
        return nodes

    def outward(self, peaks: Floats) -> tuple[Floats, Floats]:
        """The sigmas include the frame's base error."""
        sigmas = np.exp(peaks[:, 1]) * self.frame.unit
        moves = self._moves(peaks).reshape(len(peaks), 3, -1)[:, MEAN:]
        estimates = np.column_stack([self.frame.outward(peaks[:, 0]), sigmas])
        return estimates, moves * sigmas[:, None, None]

    def of(self, rows: Ints) -> Self:
        return replace(self, rules=self.rules.of(rows))

    def unlabelled(self) -> Self:
        return replace(self, rules=self.rules.relaxed()) if self.rules.is_labelled else self

    def labelled(self, peaks: Floats) -> Floats:
        peaks = peaks[np.argsort(peaks[:, 0])]
        if self.rules.is_ladder:
            return peaks
        gaps = np.nan_to_num(self.rules.given[:, None, MEAN : LOG_SIGMA + 1] - peaks)
        costs = (gaps[..., 0] / np.exp(peaks[:, 1])) ** 2 + gaps[..., 1] ** 2
        return peaks[linear_sum_assignment(costs)[1]]

    def _moves(self, peaks: Floats, rows: int = 0) -> Floats:
        """How each shared unknown moves the parameters that `evaluate` differentiates by.

        `rows` counts the background too, which none of them moves.
        """
        k = len(peaks)
        if self.rules.is_ladder or k not in self._known_moves:  # only a ladder's vary with sigmas
            moves = unknown_moves(self.rules, np.ones(k), np.exp(peaks[:, 1]))
            moves = moves[:, ~moves[LOG_WEIGHT::3].any(axis=0)]
            self._known_moves[k] = np.vstack([moves, np.zeros((3, moves.shape[1]))])
        return self._known_moves[k][: 3 * max(rows, k)]


def _thetas(peaks: Floats, weights: Floats) -> Floats:
    thetas, k = np.zeros((*weights.shape, 3)), len(peaks)
    thetas[:, :, LOG_WEIGHT] = np.log(weights / weights[:, :k].sum(axis=1, keepdims=True))
    thetas[:, :k, MEAN:] = peaks
    return thetas


def _taken(data: Observations, points: slice | Bools) -> Observations:
    fields: dict[str, Any] = {
        name: frozen(each[points]) for name in _EACH_POINT if (each := getattr(data, name)).size
    }
    return data._replace(**fields)


def _recounted(data: Observations, counts: Floats) -> Observations:
    """The same points and ends with other counts. The extremes stay, as in `observe_group`."""
    weights, ends, total = counts[: data.values.size], data.ends, float(counts.sum())
    if ends.size:
        ends = ends.copy()
        ends[COUNT] = np.where(
            ends[COUNT] > 0, counts[weights.size :], ends[COUNT] * total / data.total
        )
        ends = frozen(ends[:, ends[COUNT] != 0])
    is_kept = weights > 0
    is_kept[:1] = is_kept[-1:] = True
    return _taken(data._replace(weights=weights, total=total, ends=ends), is_kept)


def observe_group(
    evidence: Evidence, whole: Observations, frame: Frame, cells: int | None = None
) -> Observations:
    """One group's values, in full or in about `cells` cells."""
    is_long = cells and evidence.places[0].size > 4 * cells
    data = observe(evidence, cells if is_long else None, frame)[1]
    if not (data.ends[COUNT] < 0).any():
        return data
    # In a window, `evaluate` limits a sigma by the range of the values. That must be the range of
    # all the groups, so each gets the two extremes with no weight.
    ends, none = whole.values[[0, -1]], np.zeros(2)
    added = {"values": ends, "weights": none, "finest": none}
    if data.lower.size:
        added |= {"lower": ends - 1e-3, "upper": ends + 1e-3}
    if data.variances.size:
        added["variances"] = none
    fields: dict[str, Any] = {
        name: frozen(np.insert(two, 1, getattr(data, name))) for name, two in added.items()
    }
    return data._replace(**fields)


@kernel
def _evaluate(
    data: Observations, theta: Floats, scratch: Floats, derivatives: Floats
) -> tuple[float, float, float]:
    value = evaluate(data, theta, scratch, derivatives)
    return value.loglik, value.window_penalty, value.population
