"""The maxima near a fit: those with one component fewer, and rivals with as many."""

import math

import numpy as np

from pcfmix._util.arrays import Floats
from pcfmix.inference.criteria import chance_gain
from pcfmix.model.model import FREE
from pcfmix.model.rules import LOG_SIGMA, LOG_WEIGHT, MEAN, changes_between
from pcfmix.univariate.solver.labelled import labelled_maxima
from pcfmix.univariate.solver.maximise import Maximum, finish, log_likelihood
from pcfmix.univariate.solver.moves import (
    build_bank,
    insert,
    remove,
    score_bank,
    split,
    take_best_bump,
)
from pcfmix.univariate.solver.newton import VANISHED, Iterate, Surface
from pcfmix.univariate.solver.spikes import host_of
from pcfmix.univariate.solver.work import new_work

# These are chosen by hand.
_MOST_RIVALS = 4
_SAME = 0.1
_FAR_FROM = 6.0  # sigmas


def smaller_fits(
    surface: Surface, iterate: Iterate, bar: float, most: int | None = None
) -> list[Iterate]:
    """Refit without each component in turn. Return the fits, best first.

    If the weights are equal, the merged component keeps the sum of two.
    Those that cannot reach `bar` are not climbed to their end. With `most`, only so many of
    the best starts are climbed at all.
    """
    k, rules = len(iterate.theta), iterate.rules
    if k == 1:
        return []
    starts: list[Iterate] = []
    for j in range(k):
        start = np.empty((k, 3))
        remove(rules, iterate.theta, j, True, start)
        order = np.argsort(start[:-1, MEAN])
        start = start[order]
        if np.isfinite(start).all() and (
            rules.is_labelled
            or not any(changes_between(start, other.theta).max() < 1e-9 for other in starts[-2:])
        ):
            kept = rules.of(np.where(order == j, k - 1, order))  # the last row has taken j's place
            starts.append(Iterate(start, iterate.background, kept))
    if most:
        starts = sorted(starts, key=lambda start: -log_likelihood(surface.data, start))[:most]
    return sorted((surface.climb(start, bar=bar) for start in starts), key=lambda fit: -fit.score)


def without_spares(surface: Surface, iterate: Iterate) -> Iterate:
    """Take components away, greedily, for as long as each loses no more than chance gains."""
    hasty = surface._replace(evaluations=8)
    while len(iterate.theta) > 1:
        bar = iterate.score - chance_gain(iterate.rules, len(iterate.theta))
        for effort, most in ((hasty, 1), (surface, 3)):
            fits = smaller_fits(effort, iterate, bar, most)
            if fits and fits[0].score > bar:
                break
        else:
            break
        iterate = fits[0]
    return iterate


def absorbing(theta: Floats, smaller: Floats, gone: int | None = None) -> set[int]:
    """Component `gone`, and those that take its place in a smaller fit: all that change much, and
    the one that it lies on. A peak that it lies far from, and that stays as it is, is in no doubt.
    By default, `gone` is the one that changes most.
    """
    changes = changes_between(theta, smaller)
    gone = int(changes.argmax()) if gone is None else gone
    host = host_of(theta, gone)
    is_far = abs(theta[host, MEAN] - theta[gone, MEAN]) > _FAR_FROM * math.exp(
        theta[host, LOG_SIGMA]
    )
    return {gone, *np.flatnonzero(changes > 0.5).tolist(), *([] if is_far else [host])}


def missing_from(larger: Iterate, smaller: Iterate) -> int:
    """The component that a smaller fit does without."""
    if larger.rules.is_labelled:
        return int(np.isin(larger.rules.labels, smaller.rules.labels).argmin())
    return int(changes_between(larger.theta, smaller.theta).argmax())


def lacks_a_place(larger: Iterate, smaller: Iterate) -> bool:
    """Whether the smaller fit does without a component whose place was given."""
    return larger.rules.is_labelled and larger.rules.is_placed(missing_from(larger, smaller))


def rival_maxima(
    surface: Surface, best: Maximum, parents: list[Iterate], bar: float
) -> list[Maximum]:
    """Other maxima that score above `bar`, best first."""
    if best.rules.is_labelled:
        ends = (
            labelled_maxima(surface.data, best.rules, new_work(len(best.theta) + 1))
            if parents
            else []
        )
    else:
        ends = _grown(surface, parents, bar)
    rivals: list[Maximum] = []
    for end in sorted(ends, key=lambda end: -end.score):
        if end.score > bar and len(rivals) < _MOST_RIVALS and _is_new(end.theta, [best, *rivals]):
            rival = finish(surface.data, end, surface.work)
            if rival.score > bar and _is_new(rival.theta, [best, *rivals]):
                rivals.append(rival)
    return rivals


def _grown(surface: Surface, parents: list[Iterate], bar: float) -> list[Iterate]:
    """The maxima reached by adding a component in every way."""
    data = surface.data
    bank = build_bank(data)
    ends = []
    for iterate in parents:
        parent, rules, total = iterate.theta, iterate.rules, data.total
        starts = np.empty((4 * len(parent) + 3, len(parent) + 1, 3))
        ways = [
            (skew, by_width)
            for skew in (-1.0, 1.0)
            for by_width in {False, rules.sigma_kind == FREE}
        ]
        count = 0
        for j in range(len(parent)):
            for skew, by_width in ways:
                split(rules, parent, j, skew, by_width, starts[count])
                count += 1
        score_bank(bank, parent, iterate.background, data.support, total)
        if bank.shape[1]:
            for _ in range(3):
                insert(rules, parent, *take_best_bump(bank, total)[1:], starts[count])
                count += 1
        if rules.equal_weights:
            starts[..., LOG_WEIGHT] = 0.0
        ends += [surface.climb(iterate.at(start), bar=bar) for start in starts[:count]]
    return ends


def _is_new(theta: Floats, known: list[Maximum]) -> bool:
    is_filled = theta[:, LOG_WEIGHT] > np.log(VANISHED / known[0].counts.sum())
    changes = (changes_between(theta, other.theta)[is_filled] for other in known)
    return all(change.max(initial=0.0) > _SAME for change in changes)
