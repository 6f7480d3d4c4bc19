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
from pcfmix.univariate.solver.evaluate import evaluate
from pcfmix.univariate.solver.moves import (
    FIELDS,
    build_bank,
    insert,
    remove,
    score_bank,
    split,
    strike_spikes,
    take_best_bump,
)
from pcfmix.univariate.solver.newton import Effort, Iterate, climb_each, with_background
from pcfmix.univariate.solver.observations import Observations
from pcfmix.univariate.solver.restrictions import NONE_PINNED, conform
from pcfmix.univariate.solver.scoring import first_background
from pcfmix.univariate.solver.starts import MANY
from pcfmix.univariate.solver.work import MOST_STARTS, Work

RIVALS = 3
SAME_SCORE = 0.03
# The moves, as bits. The last four also add a component: by the splits and the insertions that
# GROW passes over, and to the second and the third best maximum.
GROW, PRUNE, _RESPLIT, _REINSERT, _GROW_SECOND, _GROW_THIRD = 1, 2, 4, 8, 16, 32
_EVERY_MOVE = 63
# A small sample has many maxima of like height, unless its last component gains this many nats.
# Both are checked by the accuracy benchmark.
_SMALL_SAMPLE, CLEAR_GAIN = 400.0, 20.0
# Starts for each move, and the effort spent on each. More of any found no better maxima in the
# accuracy benchmark.
_SPLITS, _PRUNES = plain_int(5), plain_int(3)
_INSERTS = MOST_STARTS - _SPLITS
_TOLERANCE, _EVALUATIONS = 0.01, 80
# On the way to MANY components, the smaller mixtures are only stepping stones.
_HASTY_STARTS, _HASTY_EVALUATIONS = 2, plain_int(10)
SURE = 10.0
ALWAYS = np.inf  # as `sure`: look at k + 1 in any case
_NO_BANK = np.empty((FIELDS, 0))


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
                yield Iterate(
                    self.thetas[size, rank, :size], self.backgrounds[size, rank], rules, score
                )


class Starts(NamedTuple):
    """Starts that wait to be climbed, most promising first."""

    thetas: Floats  # (MOST_STARTS + 1, k + 1, 3); the last is a draft
    promise: Floats  # (MOST_STARTS,); -inf where there is none
    backgrounds: Floats  # (MOST_STARTS + 1, 3): the background that they share, and a copy for each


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
    backgrounds = np.empty((MOST_STARTS + 1, 3))
    backgrounds[:] = first_background()
    return Starts(np.empty((MOST_STARTS + 1, k + 1, 3)), np.full(MOST_STARTS, -np.inf), backgrounds)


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
    maxima, queue = new_maxima(k), new_queue(k)
    forget(maxima)
    if seed is not None and len(seed) == k > MANY:
        climb_from(seed, data, rules, maxima, queue, work)
    for start in starts if maxima.scores[k, 0] == -np.inf else []:
        climb_from(start, data, rules, maxima, queue, work)
    bank = build_bank(data) if k > 1 else _NO_BANK
    explore(data, rules, k, 0, SURE, bank, maxima, queue, work)
    if smaller and not gains_clearly(maxima, k):
        iterate = smaller()
        queue.thetas[0, : len(iterate.theta)], queue.backgrounds[:] = (
            iterate.theta,
            iterate.background,
        )
        explore(data, rules, k, len(iterate.theta), SURE, bank, maxima, queue, work)
    return maxima


@either
def gains_clearly(maxima: Maxima, k: int) -> bool:
    """Whether the best maximum with k components is beyond the reach of any with fewer."""
    highest = -np.inf
    for size in range(1, k):
        highest = max(highest, maxima.logliks[size])
    # One component has one maximum, which every search finds.
    return k <= 2 or bool(maxima.scores[k, 0] > highest + CLEAR_GAIN)


def climb_move(
    data: Observations,
    rules: Rules,
    size: int,
    move: int,
    bank: Floats,
    maxima: Maxima,
    queue: Starts,
    work: Work,
) -> None:
    """Make one move from the best maximum with `size` components, in haste."""
    maxima.pending[:] = 0
    maxima.pending[size] = move * (maxima.scores[size, 0] > -np.inf)
    if reached := _propose(data, rules, size, ALWAYS, bank, maxima, work, queue):
        _climb_all(data, rules, queue, reached, True, maxima, work)


def climb_from(
    start: Floats,
    data: Observations,
    rules: Rules,
    maxima: Maxima,
    queue: Starts,
    work: Work,
    is_hasty: bool = False,
) -> None:
    """Climb from one start, and keep its end if that is among the best."""
    queue.thetas[0, : len(start)], queue.promise[0] = start, 0.0
    _climb_all(data, rules, queue, len(start), is_hasty, maxima, work)


@either
def forget(maxima: Maxima) -> None:
    """Make ready for other data."""
    maxima.scores[:] = -np.inf
    maxima.logliks[:] = -np.inf
    maxima.pending[:] = 0


@either
def explore(
    data: Observations,
    rules: Rules,
    k: int,
    size: int,
    sure: float,
    bank: Floats,
    maxima: Maxima,
    queue: Starts,
    work: Work,
) -> None:
    """Climb from the queue's first start, of `size` components unless that is 0. Then make every
    move that may improve the maxima with k. A later call can go on to a larger k.

    Swaps are passed over if the k-th component gains `sure` times what another promises.
    """
    if size:
        queue.promise[0] = 0.0
    for _ in range(4 * k + 48):
        if size:
            _climb_all(data, rules, queue, size, k > MANY and size < k - 1, maxima, work)
        if k == 1 and sure != ALWAYS:
            break
        size = _propose(data, rules, k, sure, bank, maxima, work, queue)
        if size == 0:
            break


@either
def _climb_all(
    data: Observations,
    rules: Rules,
    queue: Starts,
    size: int,
    is_hasty: bool,
    maxima: Maxima,
    work: Work,
) -> None:
    """Climb from every queued start, all of `size` components, and keep the best ends.

    In haste, a few steps from the first few will do, if they lead anywhere.
    """
    queued, bar = 0, float(maxima.scores[size, 0])
    while queued < MOST_STARTS and queue.promise[queued] > -np.inf:
        queued += 1
    count, effort = queued, Effort(_TOLERANCE, _EVALUATIONS, bar, True, NONE_PINNED)
    if is_hasty:
        count = min(queued, _HASTY_STARTS)
        gain = queue.promise[0] if bar == -np.inf else 0.0  # a smaller start promises no gain
        rough = Effort(max(_TOLERANCE, 0.02 * gain), _HASTY_EVALUATIONS, bar, True, NONE_PINNED)
        climb_each(data, rules, queue.thetas[:count], size, queue.backgrounds[1:], work, rough)
    if not is_hasty or max(work.results[0, 1], work.results[count - 1, 1], bar) == -np.inf:
        count = queued
        climb_each(data, rules, queue.thetas[:count], size, queue.backgrounds[1:], work, effort)
    _keep_best(queue, count, size, work.results, maxima)


@kernel
def _keep_best(queue: Starts, count: int, size: int, results: Floats, maxima: Maxima) -> None:
    scores, thetas, backgrounds = maxima.scores[size], maxima.thetas[size], maxima.backgrounds[size]
    for i in range(MOST_STARTS):
        queue.promise[i] = -np.inf
    for i in range(count):
        theta, loglik, score = queue.thetas[i, :size], results[i, 0], results[i, 1]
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
            if rank == 0:
                maxima.pending[size] = _EVERY_MOVE
        _copy_in_order(theta, thetas[rank])
        copy_rows(queue.backgrounds[i + 1 : i + 2], backgrounds[rank:])
        scores[rank] = score
    _share_background(queue.backgrounds[:1], queue)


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
def _propose(
    data: Observations,
    rules: Rules,
    k: int,
    sure: float,
    bank: Floats,
    maxima: Maxima,
    work: Work,
    queue: Starts,
) -> int:
    """Queue the starts of the next move. Return their number of components, or 0 at the end."""
    size, move = _next_move(maxima.pending, k)
    loss = maxima.scores[k, 0] - maxima.scores[k - 1, 0]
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
        _queue_smaller(data, rules, parent, work, queue)
        return size - 1
    unexplained = _queue_larger(data, rules, parent, move, bank, work, queue)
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
        if size < k - 1 and maxima.scores[size + 1, 0] > maxima.scores[size, 0]:
            break
    return 0, 0


@helper
def _rank_for(move: int) -> int:
    return 1 if move == _GROW_SECOND else 2 if move == _GROW_THIRD else 0


@helper
def _queue_larger(
    data: Observations,
    rules: Rules,
    parent: Floats,
    move: int,
    bank: Floats,
    work: Work,
    queue: Starts,
) -> float:
    """Queue splits and insertions. Return the largest gain that any of them promises."""
    size = parent.shape[0]
    draft, derivatives = queue.thetas[-1, : size + 1], work.derivatives[1]
    background = queue.backgrounds[0]
    whole = work.thetas[0, : with_background(data, parent, background, work)]
    total = evaluate(data, whole, work.scratch, derivatives)[2]
    for j in range(size if move != _REINSERT else 0):
        count, third, fourth = derivatives[-2, 3 * j : 3 * j + 3]
        gain = (third * third / 12.0 + fourth * fourth / 48.0) / (count + 1.0)
        if rules.sigma_kind != FREE:  # a pair is wider than its parent, so that must be wanted
            second = derivatives[-1, 3 * j + LOG_SIGMA]
            gain = gain + second * second / (4.0 * count + 4.0) if second > 0.0 else 0.1 * gain
        by_width = rules.sigma_kind == FREE and fourth > 0.0
        if move != _RESPLIT:
            split(rules, parent, j, third, by_width, draft)
            _offer(rules, queue, draft, gain, _SPLITS)
            continue
        split(rules, parent, j, third, not by_width, draft)
        _offer(rules, queue, draft, gain, queue.promise.size)
        split(rules, parent, j, -third, False, draft)
        _offer(rules, queue, draft, 0.5 * gain, queue.promise.size)
    if move == _RESPLIT:  # and, whatever it promises, one component under all the others
        low, high = data.values[0], data.values[-1]
        insert(rules, parent, 0.2, 0.5 * (low + high), 0.3 * (high - low), draft)
        _offer(rules, queue, draft, total, queue.promise.size)
        return queue.promise[0]
    score_bank(bank, parent, background, data.support, total)
    if move == _REINSERT:
        strike_spikes(bank, parent)
    for _ in range(0 if not bank.shape[1] else MOST_STARTS if move == _REINSERT else _INSERTS):
        gain, weight, mean, sigma = take_best_bump(bank, total)
        if gain > 0.0:
            insert(rules, parent, weight, mean, sigma, draft)
            _offer(rules, queue, draft, gain, queue.promise.size)
    return queue.promise[0]


@helper
def _queue_smaller(
    data: Observations, rules: Rules, parent: Floats, work: Work, queue: Starts
) -> None:
    """Queue the merges and drops that lose the least log-likelihood before any climbing."""
    size = parent.shape[0]
    draft = queue.thetas[-1, : size - 1]
    for j in range(size):
        for merge in (True, False):
            remove(rules, parent, j, merge, queue.thetas[-1])
            _settle_weights(rules, draft)
            whole = work.thetas[0, : with_background(data, draft, queue.backgrounds[0], work)]
            loglik = evaluate(data, whole, work.scratch, work.derivatives[1, :0])[0]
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
