"""The search when components cannot trade places: some values are given, or a ladder.

The free fit says where the peaks are. What is left is to find which peak takes which label.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations

import numpy as np

from pcfmix.base.arrays import Floats
from pcfmix.data.frame import LOG_SIGMA, LOG_WEIGHT, MEAN
from pcfmix.data.model import FREE, KNOWN, SHARED
from pcfmix.data.observations import Observations
from pcfmix.data.rules import LABEL, Rules
from pcfmix.estimators.likelihood.background import first_background
from pcfmix.estimators.likelihood.bank import GAIN, build_bank, score_bank, take_best_bump
from pcfmix.estimators.likelihood.ladder import ladder_starts, shifted
from pcfmix.estimators.likelihood.search import CLEAR_GAIN, SAME_SCORE, search
from pcfmix.estimators.likelihood.starts import first_starts
from pcfmix.estimators.likelihood.surface import Spot, Surface
from pcfmix.estimators.likelihood.work import Work

_MOST_ROUNDS, _MOST_KEPT = 12, 5
_FEW = 5  # with more components, the costlier starts and moves are left out


def labelled_maxima(
    data: Observations, rules: Rules, work: Work, starts: Sequence[Floats] = ()
) -> list[Spot]:
    """The best few maxima, best first. `starts`, in the labels' order, replace the usual ones."""
    surface, rules = Surface(data, work), rules.of(np.argsort(rules.labels))
    found: list[Spot] = []

    def improves(starts: Iterable[Spot]) -> bool:
        before = found[0].score if found else -np.inf
        for start in starts:
            end = surface.climb(_with_sigmas(start), bar=found[0].score - 4 if found else -np.inf)
            if end.score > -np.inf and all(abs(end.score - x.score) > SAME_SCORE for x in found):
                found.append(end)
                found.sort(key=lambda spot: -spot.score)
        return bool(found) and found[0].score > before

    improves([Spot(t, first_background(), rules) for t in starts] or _first_starts(surface, rules))
    for _ in range(_MOST_ROUNDS if found else 0):
        if not improves(_neighbours(data, found[0])):
            break
    return found[:_MOST_KEPT]


def needs_every_rung(data: Observations, ladder: Spot, work: Work) -> bool:
    """Whether a shorter ladder is ruled out: this one misses nothing, and needs its ends."""
    bank, surface, bar = build_bank(data), Surface(data, work), ladder.score - CLEAR_GAIN
    score_bank(bank, ladder.theta, ladder.ground, data.support, data.total)
    if bank[GAIN].max(initial=0.0) > CLEAR_GAIN:
        return False
    shorter = (
        Spot(ladder.theta[rungs], ladder.ground, ladder.rules.of(rungs))
        for rungs in (slice(1, None), slice(-1))
    )
    return all(surface.climb(start, bar=bar).score < bar for start in shorter)


def _first_starts(surface: Surface, rules: Rules) -> Iterator[Spot]:
    data, k = surface.data, len(rules.given)
    is_placed = not np.isnan(rules.given[:, MEAN]).any()
    if rules.is_ladder or is_placed:
        for theta in ladder_starts(data, k) if rules.is_ladder else [_at_means(data, rules)]:
            start = Spot(theta, first_background(), rules)
            if rules.sigma_kind == FREE and np.isnan(rules.given[:, LOG_SIGMA]).all():
                # Free sigmas would let one rung swallow its neighbours before they settle.
                tied = start._replace(rules=rules._replace(sigma_kind=SHARED))
                start = surface.climb(_with_sigmas(tied))._replace(rules=rules)
            yield start
        if k > _FEW:
            return
    free = rules.relaxed()
    maxima = search(data, free, k, first_starts(data, free, k), surface.work)
    largest = max((size for size in range(k + 1) if maxima.scores[size, 0] > -np.inf), default=0)
    for size in range(largest, max(largest - _FEW, 0), -1):
        for spot in list(maxima.spots(size, free))[: None if size == largest else 1]:
            theta = spot.theta[np.argsort(spot.theta[:, MEAN])]
            if size == k:
                yield Spot(theta, spot.ground, rules)
            if not rules.is_ladder:
                yield Spot(_matched(theta, rules.given[:, :LABEL], data.total), spot.ground, rules)


def _at_means(data: Observations, rules: Rules) -> Floats:
    means = rules.given[:, MEAN]
    gaps = np.abs(data.values[:, None] - means).min(axis=1)
    sigma = np.average(gaps, weights=data.weights) + data.least_sigma + 1e-9
    return np.column_stack([np.zeros(means.size), means, np.full(means.size, np.log(sigma))])


def _matched(peaks: Floats, given: Floats, total: float) -> Floats:
    """Give each label the peak that suits it best. One that is left over gets a faint copy."""
    from scipy.optimize import linear_sum_assignment  # slow to import

    misfits = (peaks - given[:, None]) * (1.0, 1.0, 2**0.5)
    misfits[..., MEAN] /= np.exp(peaks[:, LOG_SIGMA]) + 1e-30
    costs = np.nansum(misfits**2, axis=2) * total * np.exp(peaks[:, LOG_WEIGHT])
    # A label that asks for nothing takes what the others leave, or what suits them badly.
    costs[np.isnan(given).all(axis=1)] = 50.0
    theta = np.tile(peaks[peaks[:, LOG_WEIGHT].argmax()], (len(given), 1))
    theta[:, LOG_WEIGHT] -= 2.0
    theta[:, MEAN] += np.exp(theta[:, LOG_SIGMA]) * np.linspace(-1.0, 1.1, len(given))
    labels, chosen = linear_sum_assignment(costs)
    theta[labels] = peaks[chosen]
    return theta


def _neighbours(data: Observations, spot: Spot) -> Iterator[Spot]:
    """Starts one move away from a maximum."""
    theta, rules, k = spot.theta.copy(), spot.rules, len(spot.theta)
    # A row that has faded cannot come back by itself.
    is_faint = theta[:, LOG_WEIGHT] < np.log(2 / data.total)
    theta[is_faint, LOG_WEIGHT] = np.log(2 / data.total)
    theta[is_faint, LOG_SIGMA] = theta[theta[:, LOG_WEIGHT].argmax(), LOG_SIGMA]
    if is_faint.any():
        yield spot.at(theta)
    if rules.is_ladder:
        yield from (spot.at(shifted(theta, rungs)) for rungs in (-1, 1) if k > 1)
        return
    order, asked = np.argsort(theta[:, MEAN]), rules.given[:, :LABEL]
    for (i, a), (j, b) in combinations(enumerate(order.tolist()), 2):
        differ = not np.array_equal(asked[a], asked[b], equal_nan=True)
        if differ and (k <= 2 * _FEW or j == i + 1) and np.isnan(asked[[a, b], MEAN]).any():
            swapped = theta.copy()
            swapped[[a, b]] = theta[[b, a]]
            yield spot.at(swapped)
    bank = build_bank(data)
    score_bank(bank, spot.theta, spot.ground, data.support, data.total)
    gain, weight, mean, sigma = take_best_bump(bank, data.total) if bank.size else (0.0,) * 4
    movable = [j for j in np.argsort(theta[:, LOG_WEIGHT]) if not rules.is_placed(j)]
    for j in movable[: _FEW if gain > 2.0 else 0]:
        moved = theta.copy()
        moved[j] = np.log(weight), mean, np.log(sigma)
        yield spot.at(moved)


def _with_sigmas(spot: Spot) -> Spot:
    """The same start, with one sigma for all if the rules ask for that."""
    theta, rules = spot.theta.copy(), spot.rules
    if rules.sigma_kind != FREE:
        heaviest = theta[theta[:, LOG_WEIGHT].argmax(), LOG_SIGMA]
        theta[:, LOG_SIGMA] = np.log(rules.known_sigma) if rules.sigma_kind == KNOWN else heaviest
    return spot.at(theta)
