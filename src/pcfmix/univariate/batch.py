"""A block of groups through the compiled solver, and a full `Fit` from what that leaves."""

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pcfmix._util.arrays import EMPTY, Bools, Floats, Ints, frozen
from pcfmix._util.errors import InputError
from pcfmix._util.progress import Watch
from pcfmix.data.gate import OPEN
from pcfmix.data.groups import Groups
from pcfmix.data.sketch.summarise import EXACT_ROWS
from pcfmix.inference.contest import with_family_chosen
from pcfmix.inference.problem import Ranking
from pcfmix.inference.sandwich import with_sandwich
from pcfmix.model.model import KNOWN, MOST_COMPONENTS, Model, Request
from pcfmix.model.rules import MEAN, Frame, Rules, assign_slots, rules_for
from pcfmix.notes import Note
from pcfmix.results.fit import Fit
from pcfmix.results.many_fits import Entries, entries_of
from pcfmix.univariate.families.cells import plain_view
from pcfmix.univariate.families.scan import Scanner
from pcfmix.univariate.family_choice import (
    SHARED_PEAK,
    Outcome,
    better_than_gaussians,
    choose_family,
    fit_of_family,
)
from pcfmix.univariate.problem import ColumnProblem, as_fit
from pcfmix.univariate.sample import Sample, as_sample, check_enough
from pcfmix.univariate.solver.batch import Task, fit_stack, fit_stack_compiled
from pcfmix.univariate.solver.batch_memory import MOST_K, Ends, new_ends, new_room
from pcfmix.univariate.solver.departure import may_be_another_family, shallow_dips
from pcfmix.univariate.solver.families.scan import MERIT, SIZE, Looks, scan_compiled
from pcfmix.univariate.solver.improbable import have_improbable
from pcfmix.univariate.solver.maximise import Maximum, finish, summary_cells
from pcfmix.univariate.solver.newton import Iterate
from pcfmix.univariate.solver.observations import Observations, observe, outward_loglik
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
from pcfmix.univariate.treatments import best_treated

_INTERPRETED = 24  # groups: so few are not worth compiling the whole solver for
_SLACK = 0.3  # in BIC, for what a summary and a hasty climb lose
_NEAR_ZERO = 0.05  # of the range: nearer to 0, a summary is too coarse for the logarithms
_SURE_OF_TWO = 3.0  # bolder than one fit: with only two components a swap seldom pays


class Seeds(NamedTuple):
    """Enough to find again the maxima of some groups, which have one model and one size."""

    at: Ints
    model: int
    starts: Floats
    has_terms: bool = False  # if it is one group, which `with_terms` is to fit again
    rival: Model | None = None  # if it is one group of another family; `starts` then gives only k


def task_for(request: Request) -> Task | None:
    """None if the compiled solver does not cover the request."""
    model, conditions, ks = request.models[0], request.conditions, request.ks
    if (
        model.d > 1
        or model.is_labelled
        or model.equal_weights
        or not model.standard.is_plain
        or (request.families and request.k)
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
        self._stack: Stack | None = None  # of the plain groups
        self._has_terms = np.zeros(len(rows), np.bool_)  # or may have
        self._solved: list[tuple[Stack, int]] = []  # each with the place of its first group
        # Each group's origin, unit and count, and its log-likelihood's gain in the data's units.
        self._frames, self._shifts = np.ones((len(rows), 3)), np.zeros(len(rows))

    def fit(self) -> Iterator[tuple[Entries, Seeds]]:
        """Fit the groups that the compiled solver can. Every other one is passed over."""
        if self._longest > EXACT_ROWS:  # it has a block to itself, and `fit` will sketch it
            return
        for i in np.flatnonzero(~self._solve_plain()).tolist():
            self._solve_screened(i)
        ends, task = self._ends, self._task
        self._has_terms |= self._may_have_outliers()
        is_done = (ends.sizes > 0) & ends.converged & ~self._has_terms
        for i in np.flatnonzero(is_done).tolist() if self._request.families else ():
            if fit := self._of_another_family(i):
                at, is_done[i] = self._first + i, False
                yield (
                    entries_of(at, fit),
                    Seeds(np.array([at]), 0, np.empty((1, fit.k, 0)), rival=fit.model),
                )
        for i in (
            np.flatnonzero(self._has_terms).tolist() if self._groups.count > _INTERPRETED else ()
        ):
            self._watch.advance(0)
            with suppress(ArithmeticError, ValueError):  # `fit` will give the reason
                fit = with_terms(self._request, self._groups, at := self._first + i)
                yield entries_of(at, fit), Seeds(np.array([at]), 0, EMPTY, has_terms=True)
        kinds = zip(ends.models[is_done].tolist(), ends.sizes[is_done].tolist(), strict=True)
        is_single = ends.sizes < self._least_k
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
            start = ends.starts[[i], : ends.sizes[i]]
            seeds = Seeds(np.array([self._first + i]), int(ends.models[i]), start)
            yield entries_of(self._first + i, rebuild(self._request, self._groups, seeds, 0)), seeds

    def _may_have_outliers(self) -> Bools:
        """Whether `fit` would try an outlier term."""
        ends, found = self._ends, np.zeros(len(self._frames), np.bool_)
        if not self._request.conditions.background:
            return found
        room = np.empty((ends.thetas.shape[1], 4)), np.empty(self._longest + 2, np.bool_)
        for stack, first in self._solved:
            rows = slice(first, first + len(stack.bounds))
            sizes = ends.sizes[rows] * (stack.bounds[:, FULL_END] > 0)
            values, counts = stack.full[:2]
            have_improbable(
                values, counts, stack.bounds, ends.thetas[rows], sizes, *room, found[rows]
            )
        return found

    def _of_another_family(self, i: int) -> Fit | None:
        """The group's fit, if another family beats its Gaussians."""
        ends, (origin, unit, n) = self._ends, self._frames[i].tolist()
        size, frame = int(ends.sizes[i]), Frame(origin, unit)
        hint = ends.thetas[i, :size][ends.thetas[i, :size, MEAN].argsort()]
        hint[:, ::2] = np.exp(hint[:, ::2])
        count, loglik = self._task.counts[ends.models[i], size], ends.logliks[i]
        if not self._may_lose(i, hint, count * math.log(n) - 2 * loglik):
            return None
        sample = _sample(self._request, self._groups, self._first + i)
        hint[:, MEAN], hint[:, 2] = frame.outward(hint[:, MEAN]), unit * hint[:, 2]
        return _rival(
            sample, self._request, hint, count * math.log(n) - 2 * (loglik + self._shifts[i])
        )

    def _may_lose(self, i: int, hint: Floats, merit: float) -> bool:
        """A compiled look at a plain group, in its frame. Any other may always lose."""
        stack = self._stack
        if stack is None or not stack.bounds[i, FULL_END]:
            return True
        first, end, few_first, few_end = stack.bounds[i].tolist()
        origin, unit, n = stack.frames[i].tolist()
        if not may_be_another_family(
            stack.full.values[first:end], stack.full.weights[first:end], hint, 0.0
        ):
            return False
        if self._groups.count <= _INTERPRETED:
            return True
        zero, (least, most) = -origin / unit, stack.full.values[[first, end - 1]]
        is_near_zero = zero <= least < zero + _NEAR_ZERO * (most - least)
        data, rows = (
            (stack.full, slice(first, end))
            if is_near_zero
            else (stack.few, slice(few_first, few_end))
        )
        places = Observations(data.values[rows], data.weights[rows], data.finest[rows], n)
        cells, scanner = plain_view(places, Frame(origin, unit)).cells, self._scanner
        looks = scanner.looks if least >= cells.zero else self._signed_looks
        # The Gaussians are scanned too, for their smaller fits.
        peaks = len(hint) - shallow_dips(hint, n)
        merit += SHARED_PEAK * (len(hint) - peaks)
        scan_compiled(cells, places.weights, hint, looks, scanner.room, math.log(n), merit)
        merits = looks.best[:, MERIT] + SHARED_PEAK * (looks.best[:, SIZE] - peaks).clip(0)
        return bool(merits[1:].min() < min(merit, merits[0]) + _SLACK)

    @cached_property
    def _scanner(self) -> Scanner:
        request, most = self._request, min(self._task.k, MOST_K)
        sizes = {request.of(family).model: range(1, most + 1) for family in request.families}
        return Scanner(sizes, most, request.tries_shared)

    @cached_property
    def _signed_looks(self) -> Looks:
        looks = self._scanner.looks
        return looks._replace(handicaps=np.where(looks.kinds[:, 1], np.inf, looks.handicaps))

    def _solve(self, stack: Stack, offset: int) -> None:
        done, solve = 0, fit_stack_compiled if self._groups.count > _INTERPRETED else fit_stack
        while done < len(stack.bounds):
            self._watch.advance(0)
            done = solve(stack, done, self._task, self._room, self._ends, offset)
        self._solved.append((stack, offset))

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
        stack = stack_plain(values, bounds - bounds[0], summary_cells(k), k + 1)
        self._solve(stack, 0)
        self._stack = stack
        self._frames, self._shifts = (
            stack.frames,
            -stack.frames[:, TOTAL] * np.log(stack.frames[:, UNIT]),
        )
        return np.not_equal(stack.bounds[:, FULL_END], 0)

    def _solve_screened(self, i: int) -> None:
        self._ends.sizes[i] = 0
        if self._first + i in self._groups.others:
            return
        with suppress(InputError):  # `fit` will give the reason
            sample = _sample(self._request, self._groups, self._first + i)
            evidence = sample.evidence
            if sample.suspects or evidence.terms.heaps or evidence.repeats > 1 or evidence.squares:
                self._has_terms[i] = True
            if self._has_terms[i] or evidence.setup.is_geometric:
                return
            check_enough(sample, self._request.models[0], self._least_k)
            full, few, frame = observe(sample.evidence, summary_cells(self._least_k, sample.n))
            self._frames[i] = frame.origin, frame.unit, sample.n
            self._shifts[i] = outward_loglik(0.0, sample.evidence, frame)
            self._solve(stack_of_one(full, few, frame.origin, frame.unit), i)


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
    totals |= {"family": "gaussian", "log": False}
    return Entries(seeds.at, Model().named(values), Model().named(errors), totals)


def _rival(sample: Sample, request: Request, hint: Floats, merit: float) -> Fit | None:
    values, counts = map(frozen, sample.evidence.places)
    if not may_be_another_family(values, counts, hint, sample.evidence.setup.step):
        return None
    return better_than_gaussians(sample, request, hint, merit)


def _finished(sample: Sample, request: Request, model: int, start: Floats) -> Fit:
    """The full `Fit`, by taking the solver's last climb again."""
    k, (full, _, frame) = request.k or len(start), observe(sample.evidence, None)
    rules = rules_for(request.models[model], k, frame)
    maximum = finish(full, Iterate(start, first_background(), rules), new_work(k))
    fitted = (request.of(request.model.standard) if request.families else request).models[model]
    return as_fit(sample, fitted, k, maximum, frame, [])


def with_terms(request: Request, groups: Groups, at: int) -> Fit:
    """A group's terms are chosen as `fit` chooses them, but each reading is solved as a batch's."""
    fit = with_sandwich(best_treated(_sample(request, groups, at), request, _solve_quickly).fit)
    return fit if request.k else _as_chosen(fit, request)


def _solve_quickly(sample: Sample, request: Request) -> Outcome:
    setup, least_k = sample.evidence.setup, request.k or 1
    if not (task := task_for(request)) or setup.background or setup.is_geometric:
        return choose_family(sample, request)
    check_enough(sample, request.models[0], least_k)
    full, few, frame = observe(sample.evidence, summary_cells(least_k, sample.n))
    most, done = min(task.k, MOST_K), 0
    room, ends = new_room(most, full.values.size), new_ends(1, most)
    while not done:
        done = fit_stack_compiled(stack_of_one(full, few, *frame[:2]), 0, task, room, ends, 0)
    if not (ends.sizes[0] and ends.converged[0]):
        return choose_family(sample, request)
    fit = _finished(sample, request, int(ends.models[0]), ends.starts[0, : ends.sizes[0]])
    if request.families:
        fit = _rival(sample, request, fit.mixture.parameters, fit.effective_bic) or fit
    return Outcome(Ranking(ColumnProblem(sample), [fit]))


def rebuild(request: Request, groups: Groups, seeds: Seeds, where: int) -> Fit:
    """The full `Fit` of one of the groups that have these seeds."""
    at = int(seeds.at[where])
    if seeds.has_terms:
        return with_terms(request, groups, at)
    sample = _sample(request, groups, at)
    if seeds.rival:
        fit = fit_of_family(sample, seeds.rival, seeds.starts.shape[1])[0]
    else:
        fit = _finished(sample, request, seeds.model, seeds.starts[where])
    return fit if request.k else _as_chosen(fit, request)


def _as_chosen(fit: Fit, request: Request) -> Fit:
    fit = fit.with_notes(Note("k_chosen", f"k = {fit.k} was chosen by BIC."), k_was_chosen=True)
    return with_family_chosen(fit) if request.families else fit
