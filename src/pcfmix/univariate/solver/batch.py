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
from pcfmix.inference import criteria
from pcfmix.model.model import KNOWN, SHARED
from pcfmix.model.rules import LOG_SIGMA, LOG_WEIGHT, MEAN, Rules
from pcfmix.moments.power_sums import Basis
from pcfmix.univariate.solver import starts
from pcfmix.univariate.solver.admissible import Circumstances, standing, step_count
from pcfmix.univariate.solver.batch_memory import END, MOST_K, START, Ends, Room
from pcfmix.univariate.solver.maximise import FINISH, NO_RACE, Race, enter, let_drift
from pcfmix.univariate.solver.moves import FIELDS, bank_size, fill_bank
from pcfmix.univariate.solver.newton import Effort, Iterate, climb
from pcfmix.univariate.solver.observations import COUNT, LOWER, UPPER, Observations
from pcfmix.univariate.solver.restrictions import NONE_PINNED
from pcfmix.univariate.solver.search import RIVALS, Maxima, Search, explore, forget, gains_clearly
from pcfmix.univariate.solver.stack import TOTAL, UNIT, Stack, sample_of
from pcfmix.univariate.solver.work import CURRENT, UNKNOWNS

# These budgets and margins are chosen by hand.
# In the units of `Work.spent`, which take a nanosecond or two: when a call returns, so that an
# interrupt is seen, and when a sample is given up, for `fit` to take in smaller steps.
_PER_CALL, _PER_SAMPLE = 30_000_000, 150_000_000
# A larger k is searched if a first look at it comes this near the best BIC, in parameters' worth:
# a constant, and so much for each component of the best after its first. Overlapping peaks
# gain little until the last is in place, so the more there are, the less a first look tells.
_NEXT_MARGIN, _NEXT_GROWTH = 0.7, 1.5
_SCOUT_MARGIN, _SCOUT_GROWTH = 1.2, 0.5
_SCOUT_STEPS = plain_int(3)
_ONE = plain_int(1)
_LARGEST = 0  # the entry of `Room.scouted` that holds the largest k scouted


class Task(NamedTuple):
    """What is asked of every sample."""

    rules: Rules  # a known sigma is in the data's units
    kinds: Ints  # one or two models of the sigmas
    counts: Floats  # (models, MOST_K + 2): the number of parameters with each k
    k: int  # given, or else the largest allowed
    is_chosen: bool
    sure: float  # see `explore`


class _Best(NamedTuple):
    """The best candidate so far for one sample."""

    merit: float  # -BIC / 2
    size: int
    model: int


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
    limit = room.work.spent[0] + _PER_CALL
    for i in range(first, stack.bounds.shape[0]):
        if room.work.spent[0] > limit:
            return i
        full_first, full_end, few_first, few_end = stack.bounds[i]
        known, total = task.rules.known_sigma / stack.frames[i, UNIT], stack.frames[i, TOTAL]
        if full_first == full_end or (task.kinds[0] == KNOWN and not 1e-14 < known < 1e14):
            continue
        full = sample_of(stack.full, full_first, full_end, total)
        few = sample_of(stack.few, few_first, few_end, total)
        bumps, at = bank_size(few.values.size), offset + i
        bank = room.bank[: FIELDS * bumps].reshape((FIELDS, bumps))
        if task.k > 1 or task.is_chosen:
            fill_bank(few, bank)
        rules = _with_sigmas(task.rules, task.kinds[0], known)
        state = Search(few, rules, bank, room.maxima[0], room.queue, room.work)
        if task.is_chosen:
            ends.sizes[at], ends.models[at] = _fit_chosen(full, state, task, room, ends, at)
        else:
            ends.sizes[at], ends.models[at] = _fit_given(full, state, task, room, ends, at), 0
    return stack.bounds.shape[0]


@either
def _with_sigmas(rules: Rules, kind: int, known: float) -> Rules:
    return Rules(kind, known, rules.equal_weights, rules.is_ladder, rules.given)


@either
def _beside(state: Search, kind: int, maxima: Maxima) -> Search:
    """Another search of the same sample, with this model of the sigmas."""
    rules = _with_sigmas(state.rules, kind, state.rules.known_sigma)
    return Search(state.data, rules, state.bank, maxima, state.queue, state.work)


@either
def _fit_chosen(
    full: Observations, first: Search, task: Task, room: Room, ends: Ends, at: int
) -> tuple[int, int]:
    """Return the size and the model of the best maximum, which is left in `ends`."""
    models, basis = task.kinds.size, Basis(0.0, 0.0, 0.0)
    for model in range(models):
        basis = _begin(_beside(first, task.kinds[model], room.maxima[model]), task, room.roots)

    limit, price = room.work.spent[0] + _PER_SAMPLE, 0.5 * math.log(full.total)
    most, best, is_open = _most_components(full, task), _Best(-np.inf, ZERO, ZERO), room.is_open
    is_open[0], is_open[1], room.scouted[_LARGEST] = True, models > 1, 0.0
    for k in range(_ONE, most + 1):
        if not (is_open[0] or is_open[1]):
            break
        if k > MOST_K or room.work.spent[0] > limit:
            return ZERO, ZERO
        for model in range(models if k > 1 else 1):  # for one component, the models are the same
            count = task.counts[model, k]
            if k > 1 and criteria.is_overfitted(count, full.total):
                is_open[model] = False
            if not is_open[model]:
                continue
            state = _beside(first, task.kinds[model], room.maxima[model])
            _grow(state, k, basis, task, room.roots)
            if _finish_best(full, state, k, NO_RACE, room).size < k:
                continue
            merit = room.end.logliks[0] - count * price
            if merit > best.merit and (
                k == 1 or _is_admitted(full, state.rules, k, count, best.merit, room)
            ):
                best = _Best(merit, k, model)
                _copy_end(room.end, ends, at, k)
        if best.size == 0:
            break
        last = min(most, criteria.last_k(best.size, criteria.ALWAYS_TRIED))
        if k >= last:
            break
        for model in range(models):
            is_open[model] &= _has_hope(first, task, model, k, last, best, basis, room)
    return best.size, best.model


@either
def _fit_given(
    full: Observations, last: Search, task: Task, room: Room, ends: Ends, at: int
) -> int:
    """As `maximise`, which goes on from the fit with k - 1 unless the k-th gains clearly."""
    if task.k > _most_components(full, task):
        return ZERO
    limit, race = room.work.spent[0] + _PER_SAMPLE, NO_RACE
    _grow(last, task.k, _begin(last, task, room.roots), task, room.roots)
    for k in range(task.k if gains_clearly(last.maxima, task.k) else 2, task.k + 1):
        if room.work.spent[0] > limit:
            return ZERO
        state = _beside(last, last.rules.sigma_kind, room.maxima[1] if k < task.k else last.maxima)
        if k < task.k:
            _grow(state, k, _begin(state, task, room.roots), task, room.roots)
        if race.size == 0 or gains_clearly(state.maxima, k):
            race = NO_RACE
        else:
            race = Race(race.size, race.score, -np.inf, room.end.logliks[0])
            copy_rows(room.end.thetas[0, : race.size], state.queue.thetas[0])
            explore(state, k, race.size, task.sure)
        race = _finish_best(full, state, k, race, room)
    _copy_end(room.end, ends, at, race.size)
    return race.size


@either
def _most_components(full: Observations, task: Task) -> int:
    distinct = full.values.size if task.kinds[0] == KNOWN else full.values.size - 1
    return min(task.k, distinct, int(full.total))


@either
def _begin(state: Search, task: Task, roots: starts.RootRoom) -> Basis:
    """Start a search, with one component."""
    forget(state.maxima)
    basis = starts.single_start(state.data, state.rules, roots, state.queue.thetas[0])
    explore(state, _ONE, _ONE, task.sure)
    return basis


@either
def _grow(state: Search, k: int, basis: Basis, task: Task, roots: starts.RootRoom) -> None:
    """Take a search on to k components."""
    if k > 1:
        sigma = starts.root_start(state.data, state.rules, basis, roots, state.queue.thetas[0, :k])
        explore(state, k, k if sigma > 0.0 else ZERO, task.sure)


@either
def _finish_best(full: Observations, state: Search, k: int, race: Race, room: Room) -> Race:
    """Leave in `room.end` the maximum that `maximise` would return, if one beats `race`."""
    work, end, background = state.work, room.end, state.queue.backgrounds[0]
    for size in range(k, race.size, -1):
        start, theta = room.thetas[START, :size], room.thetas[END, :size]
        for rank in range(RIVALS):
            rough = state.maxima.scores[size, rank]
            if not rough > race.bar:
                break
            copy_rows(state.maxima.thetas[size, rank, :size], start)
            let_drift(full, state.data, Iterate(start, background, state.rules, rough), work)
            copy_rows(start, theta)
            found = climb(full, state.rules, theta, background, work, FINISH)
            race, is_best = enter(race, size, rough, found.score, found.loglik)
            if not is_best:
                continue
            end.logliks[0], end.converged[0] = found.loglik, found.converged
            copy_rows(start, end.starts[0])
            copy_rows(theta, end.thetas[0])
            for j in range(size):
                end.active_bounds[0, j] = work.active_bounds[CURRENT, j]
            for row in range(int(work.results[0, UNKNOWNS])):
                end.scales[0, row] = work.scale[row]
                for column in range(row + 1):
                    end.information[0, row, column] = work.system[row, column]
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
def _is_admitted(
    full: Observations, rules: Rules, k: int, count: float, best: float, room: Room
) -> bool:
    """Whether `select` would admit the maximum in `room.end`, with `count` parameters."""
    merit = room.end.logliks[0] - count * 0.5 * math.log(full.total)
    theta, parameters = room.end.thetas[0], room.thetas[END, :k]
    for j in range(k):  # the same columns, out of logarithms
        parameters[j, LOG_WEIGHT] = math.exp(theta[j, LOG_WEIGHT])
        parameters[j, MEAN] = theta[j, MEAN]
        parameters[j, LOG_SIGMA] = math.exp(theta[j, LOG_SIGMA])
    window = (-np.inf, np.inf)
    if full.ends.size and full.ends[COUNT, -1] < 0.0:
        window = (full.ends[LOWER, -1], full.ends[UPPER, -1])
    cells = step_count(full.values, full.step) - count
    values = full.values if rules.sigma_kind == SHARED else full.values[:0]
    given = Circumstances(full.total, window, full.step, 0.0, cells, values, False, False, False)
    found = standing(parameters, given)
    is_slight = criteria.is_slight_gain(-2.0 * merit, -2.0 * best)
    return found == criteria.SOUND or (found == criteria.SUSPECT and not is_slight)


@either
def _has_hope(
    first: Search, task: Task, model: int, k: int, last: int, best: _Best, basis: Basis, room: Room
) -> bool:
    """Whether this model may win with more than k components, and at most `last`.

    The search has had a first look at k + 1. Beyond that, scouts take a few steps from k-means,
    all with the `first` model's rules.
    """
    few, scouted, logliks = first.data, room.scouted, room.maxima[model].logliks
    price, margin = 0.5 * math.log(few.total), _NEXT_MARGIN + _NEXT_GROWTH * (best.size - 1)
    if max(logliks[k], logliks[k + 1]) + price * (margin - task.counts[model, k + 1]) > best.merit:
        return True
    margin = _SCOUT_MARGIN + _SCOUT_GROWTH * (best.size - 1)
    last = min(last, MOST_K + 1, few.values.size - 1)
    if scouted[_LARGEST] < last:
        starts.find_clusters(few, basis, last, room.clusters)
    for size in range(k + 1, last + 1):
        bar = best.merit + price * (task.counts[0, size] - margin)
        if criteria.is_overfitted(task.counts[model, size], few.total):
            break
        if size > scouted[_LARGEST]:
            theta, background = room.thetas[START, :size], room.queue.backgrounds[0]
            effort = Effort(0.01, _SCOUT_STEPS, bar, True, NONE_PINNED)
            starts.cluster_start(few, first.rules, basis, room.clusters, theta)
            scouted[size] = climb(few, first.rules, theta, background, room.work, effort).loglik
            scouted[_LARGEST] = size
        if scouted[size] > bar:
            return True
    return False
