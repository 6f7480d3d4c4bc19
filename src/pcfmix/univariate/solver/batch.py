"""The solver over a stack of samples, in calls that allocate nothing and can be compiled whole.

With k to be chosen, each model of the sigmas has one search, which grows a component at a time
for as long as a larger mixture may still have the best BIC.
"""

import math
from typing import NamedTuple

import numpy as np

from pcfmix._compiled.jit import ZERO, either, kernel, plain_int
from pcfmix._compiled.linear import copy_rows
from pcfmix._util.arrays import Floats, Ints
from pcfmix.data.evidence import repetition
from pcfmix.inference.criteria import (
    ALWAYS_TRIED,
    SOUND,
    SUSPECT,
    is_overfitted,
    is_slight_gain,
    last_k,
)
from pcfmix.model.model import KNOWN, SHARED
from pcfmix.model.rules import LOG_SIGMA, LOG_WEIGHT, MEAN, Rules
from pcfmix.moments.power_sums import Basis
from pcfmix.univariate.solver.admissible import Circumstances, standing, step_count
from pcfmix.univariate.solver.batch_memory import MOST_K, Ends, Room
from pcfmix.univariate.solver.maximise import FINISH, NO_RACE, Race, enter, let_drift
from pcfmix.univariate.solver.moves import FIELDS, bank_size, fill_bank
from pcfmix.univariate.solver.newton import Effort, climb
from pcfmix.univariate.solver.observations import Observations
from pcfmix.univariate.solver.restrictions import NONE_PINNED
from pcfmix.univariate.solver.search import RIVALS, Maxima, explore, forget, gains_clearly
from pcfmix.univariate.solver.stack import Stack, sample_of
from pcfmix.univariate.solver.starts import cluster_start, find_clusters, root_start, single_start

# In the units of `Work.spent`, which take a nanosecond or two: when a call returns, so that an
# interrupt is seen, and when a sample is given up, for `fit` to take in smaller steps.
_PER_CALL, _PER_SAMPLE = 30_000_000, 150_000_000
# A larger k is searched if a first look at it comes this near the best BIC, in parameters' worth:
# a constant, and so much for each component of the best after its first. Overlapping peaks
# gain little until the last is in place, so the more there are, the less a first look tells.
_NEXT_MARGIN, _SCOUT_MARGIN = (0.7, 1.5), (1.2, 0.5)
_SCOUT_STEPS = plain_int(3)
_ONE = plain_int(1)


class Task(NamedTuple):
    """What is asked of every sample."""

    rules: Rules  # a known sigma is in the data's units
    kinds: Ints  # one or two models of the sigmas
    counts: Floats  # (models, MOST_K + 2): the number of parameters with each k
    k: int  # given, or else the largest allowed
    is_chosen: bool
    sure: float  # see `explore`


@kernel
def fit_stack_compiled(
    stack: Stack, first: int, task: Task, room: Room, ends: Ends, offset: int
) -> int:
    return fit_stack(stack, first, task, room, ends, offset)


@either
def fit_stack(stack: Stack, first: int, task: Task, room: Room, ends: Ends, offset: int) -> int:
    """Fit samples from `first` on, into `ends` at `offset` places later. Return where to go on.

    A sample that is given up keeps a size of 0.
    """
    work = room.work
    limit = work.spent[0] + _PER_CALL
    for i in range(first, stack.bounds.shape[0]):
        bounds, at = stack.bounds[i], offset + i
        if work.spent[0] > limit:
            return i
        known = task.rules.known_sigma / stack.frames[i, 1]
        if bounds[0] == bounds[1] or (task.kinds[0] == KNOWN and not 1e-14 < known < 1e14):
            continue
        total = stack.frames[i, 2]
        limits = stack.windows[i] if stack.windows[i, 2, 0] < 0.0 else stack.full.ends
        full = sample_of(stack.full, bounds[0], bounds[1], total, limits)
        limits = stack.windows[i] if stack.windows[i, 2, 0] < 0.0 else stack.few.ends
        few = sample_of(stack.few, bounds[2], bounds[3], total, limits)
        size, model = _fit_sample(full, few, task, known, room, ends, at)
        ends.sizes[at], ends.models[at] = size, model
    return stack.bounds.shape[0]


@either
def _rules(task: Task, model: int, known: float) -> Rules:
    usual = task.rules
    return Rules(task.kinds[model], known, usual.equal_weights, usual.is_ladder, usual.given)


@either
def _fit_sample(
    full: Observations, few: Observations, task: Task, known: float, room: Room, ends: Ends, at: int
) -> tuple[int, int]:
    """Return the size and the model of the best maximum, which is left in `ends`."""
    work, models = room.work, task.kinds.size
    bumps = bank_size(few.values.size)
    bank = room.bank[: FIELDS * bumps].reshape((FIELDS, bumps))
    if task.k > 1 or task.is_chosen:
        fill_bank(few, bank)
    if not task.is_chosen:
        return _fit_given(full, few, task, _rules(task, ZERO, known), bank, room, ends, at), ZERO
    basis = Basis(0.0, 0.0, 0.0)
    for model in range(models):
        basis = _begin(few, _rules(task, model, known), task, bank, room.maxima[model], room)

    is_exact = not (full.step or full.lower.size)
    repeats = repetition(full.values, full.weights) if is_exact else 1.0
    limit, price = work.spent[0] + _PER_SAMPLE, 0.5 * repeats * math.log(full.total)
    most = _most_components(full, task)
    best, best_size, best_model = -np.inf, ZERO, ZERO
    is_open = room.is_open
    is_open[0], is_open[1], room.scouted[0] = True, models > 1, 0.0
    for k in range(_ONE, most + 1):
        if not (is_open[0] or is_open[1]):
            break
        if k > MOST_K or work.spent[0] > limit:
            return ZERO, ZERO
        for model in range(models if k > 1 else 1):
            count, maxima = task.counts[model, k], room.maxima[model]
            if k > 1 and is_overfitted(count, full.total):
                is_open[model] = False
            if not is_open[model]:
                continue
            rules = _rules(task, model, known)
            _grow(few, rules, k, basis, task, bank, maxima, room)
            size = _finish_best(full, few, rules, k, maxima, NO_RACE, room).size
            merit = room.end.logliks[0] - count * price
            if size < k or (k > 1 and not _may_win(full, rules, k, count, best, repeats, room)):
                continue
            if merit > best:
                best, best_size, best_model = merit, size, model
                _copy_end(room.end, ends, at, size)
        if best_size == 0:
            break
        if k < most:
            last = min(most, last_k(best_size, ALWAYS_TRIED))
            for model in range(models):
                is_open[model] &= k < last and _has_hope(
                    few, task, known, model, k, last, best, best_size, basis, room
                )
    return best_size, best_model


@either
def _fit_given(
    full: Observations,
    few: Observations,
    task: Task,
    rules: Rules,
    bank: Floats,
    room: Room,
    ends: Ends,
    at: int,
) -> int:
    """As `maximise`, which goes on from the fit with k - 1 unless the k-th gains clearly."""
    if task.k > _most_components(full, task):
        return ZERO
    last, others, race = room.maxima[0], room.maxima[1], NO_RACE
    limit, queue = room.work.spent[0] + _PER_SAMPLE, room.queue
    _grow(few, rules, task.k, _begin(few, rules, task, bank, last, room), task, bank, last, room)
    for k in range(task.k if gains_clearly(last, task.k) else 2, task.k + 1):
        maxima = last if k == task.k else others
        if room.work.spent[0] > limit:
            return ZERO
        if k < task.k:
            _grow(
                few,
                rules,
                k,
                _begin(few, rules, task, bank, others, room),
                task,
                bank,
                others,
                room,
            )
        if race.size == 0 or gains_clearly(maxima, k):
            race = NO_RACE
        else:
            race = Race(race.size, race.score, -np.inf, room.end.logliks[0])
            copy_rows(room.end.thetas[0, : race.size], queue.thetas[0])
            explore(few, rules, k, race.size, task.sure, bank, maxima, queue, room.work)
        race = _finish_best(full, few, rules, k, maxima, race, room)
    _copy_end(room.end, ends, at, race.size)
    return race.size


@either
def _most_components(full: Observations, task: Task) -> int:
    return min(task.k, full.values.size - (task.kinds[0] != KNOWN), int(full.total))


@either
def _begin(
    few: Observations, rules: Rules, task: Task, bank: Floats, maxima: Maxima, room: Room
) -> Basis:
    """Start a search, with one component."""
    forget(maxima)
    basis = single_start(few, rules, room.roots, room.queue.thetas[0])
    explore(few, rules, _ONE, _ONE, task.sure, bank, maxima, room.queue, room.work)
    return basis


@either
def _grow(
    few: Observations,
    rules: Rules,
    k: int,
    basis: Basis,
    task: Task,
    bank: Floats,
    maxima: Maxima,
    room: Room,
) -> None:
    """Take a search on to k components."""
    if k > 1:
        is_rooted = root_start(few, rules, basis, room.roots, room.queue.thetas[0, :k]) > 0.0
        explore(few, rules, k, k * is_rooted, task.sure, bank, maxima, room.queue, room.work)


@either
def _finish_best(
    full: Observations,
    few: Observations,
    rules: Rules,
    k: int,
    maxima: Maxima,
    race: Race,
    room: Room,
) -> Race:
    """Leave in `room.end` the maximum that `maximise` would return, if one beats `race`."""
    work, end, background = room.work, room.end, room.queue.backgrounds[1]
    for size in range(k, race.size, -1):
        for rank in range(RIVALS):
            rough, start, theta = (
                maxima.scores[size, rank],
                room.starts[0, :size],
                room.starts[1, :size],
            )
            if not rough > race.bar:
                break
            copy_rows(maxima.thetas[size, rank, :size], start)
            let_drift(full, few, rules, start, background, work)
            copy_rows(start, theta)
            loglik, score, converged = climb(full, rules, theta, background, work, FINISH)
            race, is_best = enter(race, size, rough, score, loglik)
            if not is_best:
                continue
            unknowns = int(work.results[0, 3])
            end.logliks[0] = loglik
            end.converged[0] = converged
            copy_rows(start, end.starts[0])
            copy_rows(theta, end.thetas[0])
            for j in range(size):
                end.active_bounds[0, j] = work.active_bounds[0, j]
            for row in range(unknowns):
                end.scales[0, row] = work.vectors[1, row]
                for column in range(row + 1):
                    end.information[0, row, column] = work.matrices[0, row, column]
    return race


@either
def _copy_end(end: Ends, ends: Ends, at: int, size: int) -> None:
    ends.logliks[at], ends.converged[at] = end.logliks[0], end.converged[0]
    copy_rows(end.starts[0, :size], ends.starts[at])
    copy_rows(end.thetas[0, :size], ends.thetas[at])
    copy_rows(end.information[0, : 3 * size], ends.information[at])
    copy_rows(end.scales, ends.scales[at:])
    for j in range(size):
        ends.active_bounds[at, j] = end.active_bounds[0, j]


@either
def _may_win(
    full: Observations, rules: Rules, k: int, count: float, best: float, repeats: float, room: Room
) -> bool:
    """Whether `select` would admit the maximum in `room.end`, with `count` parameters."""
    merit = room.end.logliks[0] - count * 0.5 * repeats * math.log(
        full.total
    )  # -BIC / 2, as `best`
    theta, parameters = room.end.thetas[0], room.starts[1, :k]
    for j in range(k):
        parameters[j, 0], parameters[j, 1] = math.exp(theta[j, LOG_WEIGHT]), theta[j, MEAN]
        parameters[j, 2] = math.exp(theta[j, LOG_SIGMA])
    window = (-np.inf, np.inf)
    if full.ends.size and full.ends[2, -1] < 0.0:
        window = (full.ends[0, -1], full.ends[1, -1])
    cells = step_count(full.values, full.step) - count
    values = full.values[: full.values.size if rules.sigma_kind == SHARED else 0]
    given = Circumstances(
        full.total, repeats, window, full.step, 0.0, cells, values, False, False, False
    )
    found = standing(parameters, given)
    is_slight = is_slight_gain(-2.0 * merit, -2.0 * best, repeats)
    return found == SOUND or (found == SUSPECT and not is_slight)


@either
def _has_hope(
    few: Observations,
    task: Task,
    known: float,
    model: int,
    k: int,
    last: int,
    best: float,
    best_size: int,
    basis: Basis,
    room: Room,
) -> bool:
    """Whether this model may win with more than k components, and at most `last`.

    The search has had a first look at k + 1. Beyond that, scouts take a few steps from k-means.
    """
    price, logliks = 0.5 * math.log(few.total), room.maxima[model].logliks
    margin = _NEXT_MARGIN[0] + _NEXT_MARGIN[1] * (best_size - 1)
    if max(logliks[k], logliks[k + 1]) + price * (margin - task.counts[model, k + 1]) > best:
        return True
    scouted, rules = room.scouted, _rules(task, ZERO, known)
    margin, last = _SCOUT_MARGIN[0] + _SCOUT_MARGIN[1] * (best_size - 1), min(last, MOST_K + 1)
    last = min(last, few.values.size - 1)
    if scouted[0] < last:
        find_clusters(few, basis, last, room.clusters)
    for size in range(k + 1, last + 1):
        bar = best + price * (task.counts[0, size] - margin)
        if is_overfitted(task.counts[model, size], few.total):
            break
        if size > scouted[0]:
            theta, effort = (
                room.starts[0, :size],
                Effort(0.01, _SCOUT_STEPS, bar, True, NONE_PINNED),
            )
            cluster_start(few, rules, basis, room.clusters, theta)
            scouted[size] = climb(few, rules, theta, room.queue.backgrounds[1], room.work, effort)[
                0
            ]
            scouted[0] = size
        if scouted[size] > bar:
            return True
    return False
