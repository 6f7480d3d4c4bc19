"""A block of groups through the compiled solver, and a full `Fit` from what that leaves."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from pcfmix._util.arrays import EMPTY, Bools, Floats, Ints
from pcfmix._util.errors import InputError
from pcfmix._util.progress import Watch
from pcfmix.data.gate import OPEN
from pcfmix.data.groups import Groups
from pcfmix.data.sketch.summarise import EXACT_ROWS
from pcfmix.inference.criteria import FEWEST_VALUES
from pcfmix.model.model import KNOWN, MOST_COMPONENTS, Model, Request
from pcfmix.model.rules import LOG_WEIGHT, MEAN, Frame, Rules, assign_slots, rules_for
from pcfmix.notes import Note
from pcfmix.results.fit import Fit
from pcfmix.results.many_fits import Entries, entries_of
from pcfmix.univariate.problem import as_fit, find_strays, without_strays
from pcfmix.univariate.sample import Sample, as_sample, check_enough
from pcfmix.univariate.solver.batch import Task, fit_stack, fit_stack_compiled
from pcfmix.univariate.solver.batch_memory import MOST_K, Ends, new_ends, new_room
from pcfmix.univariate.solver.maximise import Maximum, finish, summary_cells
from pcfmix.univariate.solver.newton import Iterate
from pcfmix.univariate.solver.observations import observe, outward_loglik
from pcfmix.univariate.solver.scoring import first_background
from pcfmix.univariate.solver.search import ALWAYS, SURE
from pcfmix.univariate.solver.stack import (
    FULL_END,
    ORIGIN,
    TOTAL,
    UNIT,
    Stack,
    stack_of_one,
    stack_plain,
)
from pcfmix.univariate.solver.work import new_work
from pcfmix.univariate.standard_errors import likelihood_errors

_INTERPRETED = 24  # groups: so few are not worth compiling the whole solver for
_SURE_OF_TWO = 3.0  # bolder than one fit: with only two components a swap seldom pays


class Seeds(NamedTuple):
    """Enough to find again the maxima of some groups, which have one model and one size."""

    at: Ints
    model: int
    starts: Floats
    strays: Floats = EMPTY  # the values that were set aside, if there is just one group


def task_for(request: Request, groups: Groups) -> Task | None:
    """None if the compiled solver does not cover the request."""
    model, conditions, ks = request.models[0], request.conditions, request.ks
    if (
        groups.d > 1
        or model.is_labelled
        or model.equal_weights
        or model.family != "gaussian"
        or conditions.errors is not None
        or conditions.background not in ("auto", None)
        or (request.method, request.criterion) != ("likelihood", "bic")
        or (request.k or 1) > MOST_K
        or (ks and ks[-1] != len(ks))
    ):
        return None
    return Task(
        Rules(model.sigma_kind, model.known_sigma, False),
        np.array([model.sigma_kind for model in request.models]),
        np.array(
            [[m.parameter_count(max(k, 1)) for k in range(MOST_K + 2)] for m in request.models],
            float,
        ),
        request.k or (ks[-1] if ks else MOST_COMPONENTS),
        request.k is None,
        ALWAYS if request.k is None else _SURE_OF_TWO if request.k == 2 else SURE,
    )


class BatchBlock:
    """Some groups on their way through the compiled solver."""

    def __init__(
        self, request: Request, task: Task, groups: Groups, rows: range, watch: Watch
    ) -> None:
        self._request, self._task, self._groups, self._watch = request, task, groups, watch
        self._first, self._least_k = rows.start, request.k or 1
        self._bounds = groups.bounds[rows.start : rows.stop + 1]
        self._longest, most = int(np.diff(self._bounds).max()), min(task.k, MOST_K)
        self._room = new_room(most, min(self._longest, EXACT_ROWS))
        self._ends = new_ends(len(rows), most)
        # Each group's origin, unit and count, and its log-likelihood's gain in the data's units.
        self._frames, self._shifts = np.ones((len(rows), 3)), np.zeros(len(rows))

    def fit(self) -> Iterator[tuple[Entries, Seeds]]:
        """Fit the groups that the compiled solver can. Every other one is passed over."""
        if self._longest > EXACT_ROWS:  # it has a block to itself, and `fit` will sketch it
            return
        for i in np.flatnonzero(~self._solve_plain()).tolist():
            self._solve_screened(i)
        ends, task = self._ends, self._task
        is_done = (ends.sizes > 0) & ends.converged
        kinds = zip(ends.models[is_done].tolist(), ends.sizes[is_done].tolist(), strict=True)
        is_single = self._has_stray(slice(None)) | (ends.sizes < self._least_k)
        for model, size in sorted(set(kinds)):
            rows = np.flatnonzero(
                is_done & ~is_single & (ends.models == model) & (ends.sizes == size)
            )
            if rows.size:
                seeds = Seeds(self._first + rows, model, ends.starts[rows, :size])
                yield (
                    _entries(task, ends, rows, seeds, self._frames[rows], self._shifts[rows]),
                    seeds,
                )
        for i in np.flatnonzero(is_done & is_single).tolist():
            yield from self._singly(i)

    def _solve(self, stack: Stack, offset: int) -> None:
        done, solve = 0, fit_stack_compiled if self._groups.count > _INTERPRETED else fit_stack
        while done < len(stack.bounds):
            self._watch.advance(0)
            done = solve(stack, done, self._task, self._room, self._ends, offset)

    def _solve_plain(self) -> Bools:
        """Solve the groups that compiled code can screen too, and say which they are."""
        conditions, bounds, k = self._request.conditions, self._bounds, self._least_k
        if (
            (conditions.window, conditions.censor) != (OPEN, OPEN)
            or conditions.step
            or self._groups.extras
        ):
            return np.zeros(bounds.size - 1, dtype=np.bool_)
        values = self._groups.values[bounds[0] : bounds[-1]].astype(np.float64)
        stack = stack_plain(
            values, bounds - bounds[0], summary_cells(k), k + 1, conditions.finds_ties
        )
        self._solve(stack, 0)
        self._frames, self._shifts = (
            stack.frames,
            -stack.frames[:, TOTAL] * np.log(stack.frames[:, UNIT]),
        )
        return np.not_equal(stack.bounds[:, FULL_END], 0)

    def _solve_screened(self, i: int, strays: Floats = EMPTY) -> None:
        self._ends.sizes[i] = 0
        if self._first + i in self._groups.others:
            return
        with suppress(InputError):  # `fit` will give the reason
            sample = _sample(self._request, self._groups, self._first + i, strays)
            if sample.fences != OPEN:
                return
            check_enough(sample, self._request.models[0], self._least_k)
            full, few, frame = observe(sample.evidence, summary_cells(self._least_k, sample.n))
            self._frames[i] = frame.origin, frame.unit, sample.n
            self._shifts[i] = outward_loglik(0.0, sample.evidence, frame)
            self._solve(stack_of_one(full, few, frame.origin, frame.unit), i)

    def _has_stray(self, rows: slice) -> Bools:
        """Whether a value has a component to itself, and so is to be set aside as `select` does."""
        log_weights, sizes = self._ends.thetas[rows, :, LOG_WEIGHT], self._ends.sizes[rows]
        is_used = np.arange(log_weights.shape[1]) < sizes[:, None]
        lightest = np.exp(log_weights.min(axis=1, where=is_used, initial=0.0))
        is_asked = self._task.is_chosen and self._request.conditions.background == "auto"
        return np.logical_and(is_asked, self._frames[rows, TOTAL] * lightest < FEWEST_VALUES)

    def _singly(self, i: int) -> Iterator[tuple[Entries, Seeds]]:
        """The entries of a group that has a stray value, or fewer distinct components than k."""
        at, ends = self._first + i, self._ends

        def result(strays: Floats) -> tuple[Fit, Seeds]:
            model, start = int(ends.models[i]), ends.starts[i, : ends.sizes[i]].copy()
            fit = rebuild(self._request, self._groups, at, model, start, strays)
            return fit, Seeds(np.array([at]), model, start[None], strays)

        fit, seeds = result(EMPTY)
        if self._task.is_chosen:
            strays = find_strays(_sample(self._request, self._groups, at, EMPTY), fit)
            self._solve_screened(i, strays)
            if not (ends.sizes[i] and ends.converged[i]) or self._has_stray(slice(i, i + 1))[0]:
                return
            fit, seeds = result(strays)
        yield entries_of(at, fit), seeds


def _sample(request: Request, groups: Groups, at: int, strays: Floats) -> Sample:
    data, extras = groups.part(at)
    sample = as_sample(data, extras.get("sample_weight"), request.conditions)
    return without_strays(sample, strays) if strays.size else sample


def _entries(
    task: Task, ends: Ends, rows: Ints, seeds: Seeds, frames: Floats, shifts: Floats
) -> Entries:
    """Take maxima of one model and size back to the data's units, all at once."""
    k, rules = seeds.starts.shape[1], task.rules._replace(sigma_kind=int(task.kinds[seeds.model]))
    slots = np.empty(3 * k, dtype=np.int64)
    size = assign_slots(rules, k, slots)
    theta, active_bounds = ends.thetas[rows, :k], ends.active_bounds[rows, :k]
    information, scale = ends.information[rows, :size, :size], ends.scales[rows, :size]
    maxima = Maximum(
        theta, EMPTY, rules, EMPTY, 0, 0, 0, 0, True, active_bounds, information, scale, slots
    )
    frame = Frame(frames[:, [ORIGIN]], frames[:, [UNIT]])  # type: ignore[arg-type]
    values, errors = frame.parameters(theta), likelihood_errors(maxima, frame)
    if rules.sigma_kind == KNOWN:
        values[..., 2] = rules.known_sigma
    order = np.argsort(theta[..., MEAN, None], axis=1, kind="stable")
    values, errors = (np.take_along_axis(a, order, 1).swapaxes(1, 2) for a in (values, errors))
    n, loglik = frames[:, TOTAL], ends.logliks[rows] + shifts
    bic = task.counts[seeds.model, k] * np.log(n) - 2 * loglik
    totals = {"n": n, "loglik": loglik, "bic": bic, "converged": True, "background": 0.0}
    return Entries(seeds.at, Model().named(values), Model().named(errors), totals)


def rebuild(
    request: Request, groups: Groups, at: int, model: int, start: Floats, strays: Floats
) -> Fit:
    """The full `Fit`, by taking the solver's last climb again."""
    sample, k = _sample(request, groups, at, strays), request.k or len(start)
    full, _, frame = observe(sample.evidence, None)
    rules = rules_for(request.models[model], k, frame)
    maximum = finish(full, Iterate(start, first_background(), rules), new_work(k))
    fit = as_fit(sample, request.models[model], k, maximum, frame, [])
    if request.k:
        return fit
    return fit.with_notes(Note("k_chosen", f"k = {k} was chosen by BIC."), k_was_chosen=True)
