"""A block of groups through the compiled solver, and a full `Fit` from what that leaves."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pcfmix.base.arrays import EMPTY, Floats, Ints
from pcfmix.base.errors import InputError
from pcfmix.base.gate import OPEN
from pcfmix.data.frame import LOG_WEIGHT, MEAN, Frame
from pcfmix.data.model import KNOWN, MOST_COMPONENTS, parameter_count
from pcfmix.data.observations import observe, outward_loglik
from pcfmix.data.rules import Rules, assign_slots, rules_for
from pcfmix.data.stack import Stack, stack_of_one, stack_plain
from pcfmix.data.summarise import EXACT_ROWS
from pcfmix.estimators.likelihood.background import first_background
from pcfmix.estimators.likelihood.batch import Task, fit_stack
from pcfmix.estimators.likelihood.batch_memory import MOST_K, Ends, new_ends, new_room
from pcfmix.estimators.likelihood.maximise import Maximum, finish, summary_cells
from pcfmix.estimators.likelihood.spikes import FEWEST_VALUES
from pcfmix.estimators.likelihood.surface import Spot
from pcfmix.estimators.likelihood.work import new_work
from pcfmix.inference.many_fits import Entries, entries_of
from pcfmix.inference.result import Fit
from pcfmix.inference.standard_errors import likelihood_errors
from pcfmix.workflows.by_likelihood import as_fit
from pcfmix.workflows.many.groups import Groups
from pcfmix.workflows.many.request import Request
from pcfmix.workflows.many.running import Watch
from pcfmix.workflows.sample import Sample, as_sample, check_enough


class Seeds(NamedTuple):
    """Enough to find again the maxima of some groups, which have one model and one size."""

    at: Ints
    model: int
    starts: Floats


def task_for(request: Request, groups: Groups) -> Task | None:
    """None if the compiled solver does not cover the request."""
    model, conditions, options, ks = (
        request.models[0],
        request.conditions,
        request.options,
        request.ks,
    )
    if (
        groups.d > 1
        or model.is_labelled
        or model.equal_weights
        or conditions.errors is not None
        or conditions.background not in ("auto", None)
        or "method" in options
        or options.get("criterion", "bic") != "bic"
        or (request.k or 1) > MOST_K
        or (ks and ks[-1] != len(ks))
    ):
        return None
    return Task(
        Rules(model.sigma_kind, model.known_sigma, False),
        np.array([model.sigma_kind for model in request.models]),
        np.array(
            [[parameter_count(m, max(k, 1)) for k in range(MOST_K + 2)] for m in request.models],
            float,
        ),
        request.k or (ks[-1] if ks else MOST_COMPONENTS),
        request.k is None,
    )


def fit_block(
    request: Request, task: Task, groups: Groups, block: range, watch: Watch
) -> Iterator[tuple[Entries, Seeds]]:
    """Fit the groups that the compiled solver can. Every other one is passed over."""
    most, longest = min(task.k, MOST_K), np.diff(groups.bounds[block.start : block.stop + 1]).max()
    if longest > EXACT_ROWS:  # it has a block to itself, and `fit` will sketch it
        return
    room, ends = new_room(most, int(longest)), new_ends(len(block), most)

    def solve(stack: Stack, offset: int) -> None:
        done = 0
        while done < len(stack.bounds):
            watch.advance(0)
            done = fit_stack(stack, done, task, room, ends, offset)

    # Each group's origin, unit and count, and what its log-likelihood gains in the data's units.
    frames, shifts = np.ones((len(block), 3)), np.zeros(len(block))
    is_left = np.ones(len(block), dtype=np.bool_)
    conditions, least_k = request.conditions, request.k or 1
    if conditions.window == conditions.censor == OPEN and not (conditions.step or groups.extras):
        bounds = groups.bounds[block.start : block.stop + 1]
        values = groups.values[bounds[0] : bounds[-1]].astype(np.float64)
        stack = stack_plain(values, bounds - bounds[0], summary_cells(least_k), least_k + 1)
        solve(stack, 0)
        frames, is_left = stack.frames, stack.bounds[:, 1] == 0
        shifts = -frames[:, 2] * np.log(frames[:, 1])
    for i in np.flatnonzero(is_left).tolist():
        with suppress(InputError):  # `fit` will give the reason
            if (
                block[i] in groups.others
                or (sample := _sample(request, groups, block[i])).fences != OPEN
            ):
                continue
            check_enough(sample, request.models[0], least_k)
            full, few, frame = observe(sample.evidence, summary_cells(least_k, sample.n))
            frames[i] = frame.origin, frame.unit, sample.n
            shifts[i] = outward_loglik(0.0, sample.evidence, frame)
            solve(stack_of_one(full, few, frame.origin, frame.unit), i)

    is_done = (ends.sizes > 0) & ends.converged
    for model, size in sorted(
        {*zip(ends.models[is_done].tolist(), ends.sizes[is_done].tolist(), strict=True)}
    ):
        rows = np.flatnonzero(is_done & (ends.models == model) & (ends.sizes == size))
        if task.is_chosen:  # `select` sets aside a value that has a component to itself
            lightest = np.exp(ends.thetas[rows, :size, LOG_WEIGHT].min(axis=1))
            rows = rows[frames[rows, 2] * lightest >= FEWEST_VALUES]
        if not rows.size:
            continue
        seeds = Seeds(block.start + rows, model, ends.starts[rows, :size])
        if size >= least_k:
            yield _entries(task, ends, rows, seeds, frames[rows], shifts[rows]), seeds
            continue
        for at, start in zip(seeds.at.tolist(), seeds.starts, strict=True):
            filled_out = rebuild(request, groups, at, model, start)
            yield entries_of(at, filled_out), Seeds(np.array([at]), model, start[None])


def _sample(request: Request, groups: Groups, at: int) -> Sample:
    data, extras = groups.part(at)
    return as_sample(data, extras.get("sample_weight"), request.conditions)


def _entries(
    task: Task, ends: Ends, rows: Ints, seeds: Seeds, frames: Floats, shifts: Floats
) -> Entries:
    """Take maxima of one model and size back to the data's units, all at once."""
    k, rules = seeds.starts.shape[1], task.rules._replace(sigma_kind=int(task.kinds[seeds.model]))
    slots = np.empty(3 * k, dtype=np.int64)
    size = assign_slots(rules, k, slots)
    theta, holds = ends.thetas[rows, :k], ends.holds[rows, :k]
    information, scale = ends.information[rows, :size, :size], ends.scales[rows, :size]
    maxima = Maximum(theta, EMPTY, rules, EMPTY, 0, 0, 0, 0, True, holds, information, scale, slots)
    frame = Frame(*np.split(frames[:, :2], 2, axis=1))  # type: ignore[arg-type]
    values, errors = frame.parameters(theta), likelihood_errors(maxima, frame)
    if rules.sigma_kind == KNOWN:
        values[..., 2] = rules.known_sigma
    order = np.argsort(theta[..., MEAN, None], axis=1, kind="stable")
    values, errors = (np.moveaxis(np.take_along_axis(a, order, 1), 2, 0) for a in (values, errors))
    n, loglik = frames[:, 2], ends.logliks[rows] + shifts
    bic = task.counts[seeds.model, k] * np.log(n) - 2 * loglik
    return Entries(seeds.at, list(values), list(errors), [n, loglik, bic, True])


def rebuild(request: Request, groups: Groups, at: int, model: int, start: Floats) -> Fit:
    """The full `Fit`, by taking the solver's last climb again."""
    sample, k = _sample(request, groups, at), request.k or len(start)
    full, _, frame = observe(sample.evidence, None)
    rules = rules_for(request.models[model], k, frame)
    maximum = finish(full, Spot(start, first_background(), rules), new_work(k))
    fit = as_fit(sample, request.models[model], k, maximum, frame, [])
    if request.k:
        return fit
    return replace(fit, remarks=(*fit.remarks, f"k = {k} was chosen by BIC."), k_was_chosen=True)
