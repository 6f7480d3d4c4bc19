"""The search among maxima: grow from one component to k + 1, and prune, until nothing improves."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from pcfmix._compiled.jit import either, helper, kernel, plain_int
from pcfmix._compiled.linear import copy_rows
from pcfmix._util.arrays import Floats, Ints
from pcfmix.model.model import FREE
from pcfmix.model.rules import LOG_SIGMA, LOG_WEIGHT, MEAN, Rules
from pcfmix.univariate.solver import moves
from pcfmix.univariate.solver.evaluate import GRADIENT, HERMITE_SUMS, evaluate
from pcfmix.univariate.solver.newton import Effort, Iterate, climb_each, with_background
from pcfmix.univariate.solver.observations import Observations
from pcfmix.univariate.solver.restrictions import NONE_PINNED, conform
from pcfmix.univariate.solver.scoring import first_background
from pcfmix.univariate.solver.starts import MANY
from pcfmix.univariate.solver.work import CURRENT, LOGLIK, MOST_STARTS, SCORE, TRIAL, Work

BEST, _DRAFT = 0, -1  # the first of the rivals, and the last row of the queue
RIVALS, SAME_SCORE = 3, 0.03  # maxima kept of each size, and nats within which two are one; by hand
# The moves, as bits. The last four also add a component: by the splits and the insertions that
# GROW passes over, and to the second and the third best maximum.
GROW, PRUNE, _RESPLIT, _REINSERT, _GROW_SECOND, _GROW_THIRD = 1, 2, 4, 8, 16, 32
_EVERY_MOVE = 63
# A small sample has many maxima of like height, unless its last component gains this many nats.
# Both are checked by benchmarks/accuracy.py.
_SMALL_SAMPLE, CLEAR_GAIN = 400.0, 20.0
# Starts for each move, and the effort spent on each. More of any found no better maxima in
# benchmarks/accuracy.py.
_SPLITS, _PRUNES = plain_int(5), plain_int(3)
_INSERTS = MOST_STARTS - _SPLITS
_TOLERANCE, _EVALUATIONS = 0.01, 80
# On the way to MANY components, the smaller mixtures are only stepping stones. Chosen by hand.
_HASTY_STARTS, _HASTY_EVALUATIONS = 2, plain_int(10)
SURE = 10.0  # see `explore`; chosen by hand
ALWAYS = np.inf  # as `sure`: look at k + 1 in any case
_NO_BANK = np.empty((moves.FIELDS, 0))


class Maxima(NamedTuple):
    """The best few maxima found with each number of components, best first."""

    thetas: Floats  # (k + 2, RIVALS, k + 1, 3)
    scores: Floats  # (k + 2, RIVALS); -inf where there is none
    pending: Ints  # (k + 2,): the moves not yet made from the best
    backgrounds: Floats  # (k + 2, RIVALS, 3): their backgrounds
    logliks: Floats  # (k + 2,): the highest that any climb reached, spike or not

    def iterates(self, size: int, rules: Rules) -> Iterator[Iterate]:
        for rank, score in enumerate(self.scores[size].tolist()):
            if score > -np.inf:
                theta = self.thetas[size, rank, :size]
                yield Iterate(theta, self.backgrounds[size, rank], rules, score)


class Starts(NamedTuple):
    """Starts that wait to be climbed, most promising first."""

    thetas: Floats  # (MOST_STARTS + 1, k + 1, 3); the last is the _DRAFT
    promise: Floats  # (MOST_STARTS,); -inf where there is none
    backgrounds: Floats  # (MOST_STARTS + 1, 3): a copy for each of the one that they share


class Search(NamedTuple):
    """The state of a search, with all that it reads and works in."""

    data: Observations
    rules: Rules
    bank: Floats  # see `moves`
    maxima: Maxima
    queue: Starts
    work: Work


def new_maxima(k: int) -> Maxima:
    """Room for a search of up to k components."""
    return Maxima(
        np.empty((k + 2, RIVALS, k + 1, 3)),
        np.empty((k + 2, RIVALS)),
        np.empty(k + 2, dtype=np.int64),
        np.empty((k + 2, RIVALS, 3)),
        np.empty(k + 2),
    )


def new_queue(k: int) -> Starts:
    backgrounds = np.full((MOST_STARTS + 1, 3), first_background())
    return Starts(np.empty((MOST_STARTS + 1, k + 1, 3)), np.full(MOST_STARTS, -np.inf), backgrounds)


def new_search(data: Observations, rules: Rules, k: int, work: Work) -> Search:
    maxima, bank = new_maxima(k), moves.build_bank(data) if k > 1 else _NO_BANK
    forget(maxima)
    return Search(data, rules, bank, maxima, new_queue(k), work)


def search(
    data: Observations,
    rules: Rules,
    k: int,
    starts: list[Floats],
    work: Work,
    seed: Floats | None = None,
    smaller: Callable[[], Iterate] | None = None,
) -> Maxima:
    """Find maxima with up to k + 1 components. One of `starts` must have a single component.

    A long search begins at `seed` instead, if that leads to a maximum with k. Unless the k-th
    component gains clearly, the search goes on from the `smaller` fit.
    """
    state = new_search(data, rules, k, work)
    if seed is not None and len(seed) == k > MANY:
        climb_from(state, seed)
    if state.maxima.scores[k, BEST] == -np.inf:
        for start in starts:
            climb_from(state, start)
    explore(state, k, 0, SURE)
    if smaller and not gains_clearly(state.maxima, k):
        iterate = smaller()
        state.queue.thetas[0, : len(iterate.theta)] = iterate.theta
        state.queue.backgrounds[:] = iterate.background
        explore(state, k, len(iterate.theta), SURE)
    return state.maxima


@either
def gains_clearly(maxima: Maxima, k: int) -> bool:
    """Whether the best maximum with k components is beyond the reach of any with fewer."""
    highest = -np.inf
    for size in range(1, k):
        highest = max(highest, maxima.logliks[size])
    # One component has one maximum, which every search finds.
    return k <= 2 or bool(maxima.scores[k, BEST] > highest + CLEAR_GAIN)


def climb_move(state: Search, size: int, move: int) -> None:
    """Make one move from the best maximum with `size` components, in haste."""
    state.maxima.pending[:] = 0
    if state.maxima.scores[size, BEST] > -np.inf:
        state.maxima.pending[size] = move
    if reached := _propose(state, size, ALWAYS):
        _climb_all(state, reached, True)


def climb_from(state: Search, start: Floats, is_hasty: bool = False) -> None:
    """Climb from one start, and keep its end if that is among the best."""
    state.queue.thetas[0, : len(start)], state.queue.promise[0] = start, 0.0
    _climb_all(state, len(start), is_hasty)


@either
def forget(maxima: Maxima) -> None:
    """Make ready for other data."""
    maxima.scores[:] = -np.inf
    maxima.logliks[:] = -np.inf
    maxima.pending[:] = 0


@either
def explore(state: Search, k: int, size: int, sure: float) -> None:
    """Climb from the queue's first start, of `size` components unless that is 0. Then make every
    move that may improve the maxima with k. A later call can go on to a larger k.

    Swaps are passed over if the k-th component gains `sure` times what another promises.
    """
    if size:
        state.queue.promise[0] = 0.0
    for _ in range(4 * k + 48):
        if size:
            _climb_all(state, size, k > MANY and size < k - 1)
        if k == 1 and sure != ALWAYS:
            break
        size = _propose(state, k, sure)
        if size == 0:
            break


@either
def _climb_all(state: Search, size: int, is_hasty: bool) -> None:
    """Climb from every queued start, all of `size` components, and keep the best ends.

    In haste, a few steps from the first few will do, if they lead anywhere.
    """
    data, rules, _, maxima, queue, work = state
    queued, bar = 0, float(maxima.scores[size, BEST])
    while queued < MOST_STARTS and queue.promise[queued] > -np.inf:
        queued += 1
    count, effort = queued, Effort(_TOLERANCE, _EVALUATIONS, bar, True, NONE_PINNED)
    if is_hasty:
        count = min(queued, _HASTY_STARTS)
        gain = queue.promise[0] if bar == -np.inf else 0.0  # a smaller start promises no gain
        rough = Effort(max(_TOLERANCE, 0.02 * gain), _HASTY_EVALUATIONS, bar, True, NONE_PINNED)
        climb_each(data, rules, queue.thetas[:count], size, queue.backgrounds, work, rough)
    if not is_hasty or max(work.results[0, SCORE], work.results[count - 1, SCORE], bar) == -np.inf:
        count = queued
        climb_each(data, rules, queue.thetas[:count], size, queue.backgrounds, work, effort)
    _keep_best(queue, count, size, work.results, maxima)


@kernel
def _keep_best(queue: Starts, count: int, size: int, results: Floats, maxima: Maxima) -> None:
    scores, thetas, backgrounds = maxima.scores[size], maxima.thetas[size], maxima.backgrounds[size]
    for i in range(MOST_STARTS):
        queue.promise[i] = -np.inf
    for i in range(count):
        theta, loglik, score = queue.thetas[i, :size], results[i, LOGLIK], results[i, SCORE]
        if score > -np.inf:
            maxima.logliks[size] = max(maxima.logliks[size], loglik)
        rank = 0
        while rank < RIVALS and scores[rank] > score + SAME_SCORE:
            rank += 1
        if rank == RIVALS or not score > scores[rank]:
            continue
        if score > scores[rank] + SAME_SCORE:
            for lower in range(RIVALS - 1, rank, -1):
                copy_rows(thetas[lower - 1], thetas[lower])
                copy_rows(backgrounds[lower - 1 : lower], backgrounds[lower:])
                scores[lower] = scores[lower - 1]
            if rank == BEST:
                maxima.pending[size] = _EVERY_MOVE
        _copy_in_order(theta, thetas[rank])
        copy_rows(queue.backgrounds[i : i + 1], backgrounds[rank:])
        scores[rank] = score
    _share_background(queue.backgrounds[_DRAFT:], queue)


@helper
def _copy_in_order(theta: Floats, target: Floats) -> None:
    """By where each component ends, which keeps the Hessian's band narrow."""
    for j in range(theta.shape[0]):
        place = j
        while place and _end_of(target[place - 1]) > _end_of(theta[j]):
            copy_rows(target[place - 1 : place], target[place:])
            place -= 1
        copy_rows(theta[j : j + 1], target[place:])


@helper
def _end_of(component: Floats) -> float:
    return component[MEAN] + 8.0 * math.exp(component[LOG_SIGMA])


@helper
def _share_background(background: Floats, queue: Starts) -> None:
    for i in range(MOST_STARTS + 1):
        copy_rows(background, queue.backgrounds[i:])


@kernel
def _propose(state: Search, k: int, sure: float) -> int:
    """Queue the starts of the next move. Return their number of components, or 0 at the end."""
    data, rules, _, maxima, queue, _ = state
    size, move = _next_move(maxima.pending, k)
    loss = maxima.scores[k, BEST] - maxima.scores[k - 1, BEST]
    is_rugged = rules.sigma_kind == FREE and data.total <= _SMALL_SAMPLE and not loss > CLEAR_GAIN
    if size == 0 and is_rugged and k <= MANY and sure != ALWAYS:
        size, move = _next_rare_move(maxima, k)
    if size == 0:
        return 0
    maxima.pending[size] &= ~move
    rank = _rank_for(move)
    parent = maxima.thetas[size, rank, :size]
    _share_background(maxima.backgrounds[size, rank : rank + 1], queue)
    if move == PRUNE:
        _queue_smaller(state, parent)
        return size - 1
    unexplained = _queue_larger(state, parent, move)
    # A swap trades one component for a better one. None can pay if losing any costs far
    # more than the best new one promises. With many, that cost is known too roughly.
    if size == k <= MANY and loss > sure * (1.0 + unexplained):
        queue.promise[:] = -np.inf
        return 0
    return size + 1


@helper
def _next_move(pending: Ints, k: int) -> tuple[int, int]:
    for size in range(1, k + 1):
        if size == k > 1 and pending[k + 1] & PRUNE:
            return k + 1, PRUNE
        if pending[size] & GROW:
            return size, GROW
    return (k, PRUNE) if k > 2 and pending[k] & PRUNE else (0, 0)


@helper
def _next_rare_move(maxima: Maxima, k: int) -> tuple[int, int]:
    """From k - 1 and k - 2 components, and from fewer for as long as growth has stalled."""
    for size in range(k - 1, 0, -1):
        for move in (_RESPLIT, _REINSERT, _GROW_SECOND, _GROW_THIRD):
            if maxima.pending[size] & move and maxima.scores[size, _rank_for(move)] > -np.inf:
                return size, move
        if size < k - 1 and maxima.scores[size + 1, BEST] > maxima.scores[size, BEST]:
            break
    return 0, 0


@helper
def _rank_for(move: int) -> int:
    return 1 if move == _GROW_SECOND else 2 if move == _GROW_THIRD else BEST


@helper
def _queue_larger(state: Search, parent: Floats, move: int) -> float:
    """Queue splits and insertions. Return the largest gain that any of them promises."""
    data, rules, bank, _, queue, work = state
    draft, derivatives = queue.thetas[_DRAFT, : parent.shape[0] + 1], work.derivatives[TRIAL]
    background = queue.backgrounds[_DRAFT]
    whole = work.thetas[CURRENT, : with_background(data, parent, background, work)]
    total = evaluate(data, whole, work.scratch, derivatives).population
    if move != _REINSERT:
        _queue_splits(rules, parent, move, derivatives, queue)
    if move == _RESPLIT:  # and, whatever it promises, one component under all the others
        low, high = data.values[0], data.values[-1]
        moves.insert(rules, parent, 0.2, 0.5 * (low + high), 0.3 * (high - low), draft)
        _offer(rules, queue, draft, total, queue.promise.size)
        return queue.promise[0]
    if not bank.shape[1]:
        return queue.promise[0]
    moves.score_bank(bank, parent, background, data.support, total)
    if move == _REINSERT:
        moves.strike_spikes(bank, parent)
    for _ in range(MOST_STARTS if move == _REINSERT else _INSERTS):
        gain, weight, mean, sigma = moves.take_best_bump(bank, total)
        if gain > 0.0:
            moves.insert(rules, parent, weight, mean, sigma, draft)
            _offer(rules, queue, draft, gain, queue.promise.size)
    return queue.promise[0]


@helper
def _queue_splits(
    rules: Rules, parent: Floats, move: int, derivatives: Floats, queue: Starts
) -> None:
    """A split promises half the score statistic of its component's skewness and kurtosis."""
    draft = queue.thetas[_DRAFT, : parent.shape[0] + 1]
    for j in range(parent.shape[0]):
        count, third, fourth = derivatives[HERMITE_SUMS, 3 * j : 3 * j + 3]
        gain = (third * third / 12.0 + fourth * fourth / 48.0) / (count + 1.0)
        if rules.sigma_kind != FREE:  # a pair is wider than its parent, so that must be wanted
            second = derivatives[GRADIENT, 3 * j + LOG_SIGMA]
            gain = gain + second * second / (4.0 * count + 4.0) if second > 0.0 else 0.1 * gain
        by_width = rules.sigma_kind == FREE and fourth > 0.0
        if move != _RESPLIT:
            moves.split(rules, parent, j, third, by_width, draft)
            _offer(rules, queue, draft, gain, _SPLITS)
            continue
        moves.split(rules, parent, j, third, not by_width, draft)
        _offer(rules, queue, draft, gain, queue.promise.size)
        moves.split(rules, parent, j, -third, False, draft)
        _offer(rules, queue, draft, 0.5 * gain, queue.promise.size)


@helper
def _queue_smaller(state: Search, parent: Floats) -> None:
    """Queue the merges and drops that lose the least log-likelihood before any climbing."""
    data, rules, _, _, queue, work = state
    draft, background = queue.thetas[_DRAFT, : parent.shape[0] - 1], queue.backgrounds[_DRAFT]
    for j in range(parent.shape[0]):
        for merge in (True, False):
            moves.remove(rules, parent, j, merge, queue.thetas[_DRAFT])
            _settle_weights(rules, draft)
            whole = work.thetas[CURRENT, : with_background(data, draft, background, work)]
            loglik = evaluate(data, whole, work.scratch, work.derivatives[TRIAL, :0]).loglik
            _offer(rules, queue, draft, loglik, _PRUNES)


@helper
def _settle_weights(rules: Rules, theta: Floats) -> None:
    if rules.equal_weights:
        theta[:, LOG_WEIGHT] = 0.0
    conform(rules, theta, NONE_PINNED)


@helper
def _offer(rules: Rules, queue: Starts, theta: Floats, promise: float, places: int) -> None:
    """Put a start among the first `places` of the queue, if it earns one and is new."""
    place = 0
    while place < places and queue.promise[place] > promise + 1e-11 * abs(promise):
        place += 1
    if place == places or not promise > queue.promise[place] + 1e-11 * abs(promise):
        return
    for later in range(places - 1, place, -1):
        copy_rows(queue.thetas[later - 1], queue.thetas[later])
        queue.promise[later] = queue.promise[later - 1]
    _settle_weights(rules, theta)
    copy_rows(theta, queue.thetas[place])
    queue.promise[place] = promise
