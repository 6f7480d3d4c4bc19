"""The search when components cannot trade places: some values are given, or a ladder.

The free fit says where the peaks are. What is left is to find which peak takes which label.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations

import numpy as np
lazy from scipy.optimize import linear_sum_assignment

from pcfmix._util.arrays import Floats
from pcfmix.model.model import FREE, KNOWN, SHARED
from pcfmix.model.rules import LABEL, LOG_SIGMA, LOG_WEIGHT, MEAN, Rules
from pcfmix.univariate.solver.moves import GAIN, build_bank, score_bank, take_best_bump
from pcfmix.univariate.solver.newton import Iterate, Surface
from pcfmix.univariate.solver.observations import Observations
from pcfmix.univariate.solver.scoring import first_background
from pcfmix.univariate.solver.search import BEST, CLEAR_GAIN, SAME_SCORE, search
from pcfmix.univariate.solver.starts import first_starts
from pcfmix.univariate.solver.work import Work

# These limits, and the numbers in the starts below, are chosen by hand.
_MOST_ROUNDS, _MOST_KEPT = 12, 5
_FEW = 5  # with more components, the costlier starts and moves are left out
_PERIODS, _GRID = 3, 1024  # a ladder's spacings to try, and the bins of the spectrum that has them


def labelled_maxima(
    data: Observations, rules: Rules, work: Work, starts: Sequence[Floats] = ()
) -> list[Iterate]:
    """The best few maxima, best first. `starts`, in the labels' order, replace the usual ones."""
    surface, rules = Surface(data, work), rules.of(np.argsort(rules.labels))
    found: list[Iterate] = []

    def improves(starts: Iterable[Iterate]) -> bool:
        before = found[0].score if found else -np.inf
        for start in starts:
            end = surface.climb(_with_sigmas(start), bar=found[0].score - 4 if found else -np.inf)
            if end.score > -np.inf and all(abs(end.score - x.score) > SAME_SCORE for x in found):
                found.append(end)
                found.sort(key=lambda iterate: -iterate.score)
        return bool(found) and found[0].score > before

    given = [Iterate(theta, first_background(), rules) for theta in starts]
    if improves(given or _first_starts(surface, rules)):
        for _ in range(_MOST_ROUNDS):
            if not improves(_neighbours(data, found[0])):
                break
    return found[:_MOST_KEPT]


def needs_every_rung(data: Observations, ladder: Iterate, work: Work) -> bool:
    """Whether a shorter ladder is ruled out: this one misses nothing, and needs its ends."""
    bank, surface, bar = build_bank(data), Surface(data, work), ladder.score - CLEAR_GAIN
    score_bank(bank, ladder.theta, ladder.background, data.support, data.total)
    if bank[GAIN].max(initial=0.0) > CLEAR_GAIN:
        return False
    shorter = (
        Iterate(ladder.theta[rungs], ladder.background, ladder.rules.of(rungs))
        for rungs in (slice(1, None), slice(-1))
    )
    return all(surface.climb(start, bar=bar).score < bar for start in shorter)


def _first_starts(surface: Surface, rules: Rules) -> Iterator[Iterate]:
    data, k = surface.data, len(rules.given)
    is_placed = not np.isnan(rules.given[:, MEAN]).any()
    if rules.is_ladder or is_placed:
        for theta in ladder_starts(data, k) if rules.is_ladder else [_at_means(data, rules)]:
            start = Iterate(theta, first_background(), rules)
            if rules.sigma_kind == FREE and np.isnan(rules.given[:, LOG_SIGMA]).all():
                # Free sigmas would let one rung swallow its neighbours before they settle.
                tied = start._replace(rules=rules._replace(sigma_kind=SHARED))
                start = surface.climb(_with_sigmas(tied))._replace(rules=rules)
            yield start
        if k > _FEW:
            return
    free = rules.relaxed()
    maxima = search(data, free, k, first_starts(data, free, k), surface.work)
    largest = max((size for size in range(k + 1) if maxima.scores[size, BEST] > -np.inf), default=0)
    for size in range(largest, max(largest - _FEW, 0), -1):
        for iterate in list(maxima.iterates(size, free))[: None if size == largest else 1]:
            theta = iterate.theta[np.argsort(iterate.theta[:, MEAN])]
            if size == k:
                yield Iterate(theta, iterate.background, rules)
            if not rules.is_ladder:
                matched = _matched(theta, rules.given[:, :LABEL], data.total)
                yield Iterate(matched, iterate.background, rules)


def _at_means(data: Observations, rules: Rules) -> Floats:
    means = rules.given[:, MEAN]
    gaps = np.abs(data.values[:, None] - means).min(axis=1)
    sigma = np.average(gaps, weights=data.weights) + data.least_sigma + 1e-9
    return np.column_stack([np.zeros(means.size), means, np.full(means.size, np.log(sigma))])


def _matched(peaks: Floats, given: Floats, total: float) -> Floats:
    """Give each label the peak that suits it best. One that is left over gets a faint copy."""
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


def _neighbours(data: Observations, iterate: Iterate) -> Iterator[Iterate]:
    """Starts one move away from a maximum."""
    theta, rules, k = iterate.theta.copy(), iterate.rules, len(iterate.theta)
    # A row that has faded cannot come back by itself.
    is_faint = theta[:, LOG_WEIGHT] < np.log(2 / data.total)
    theta[is_faint, LOG_WEIGHT] = np.log(2 / data.total)
    theta[is_faint, LOG_SIGMA] = theta[theta[:, LOG_WEIGHT].argmax(), LOG_SIGMA]
    if is_faint.any():
        yield iterate.at(theta)
    if rules.is_ladder:
        if k > 1:
            yield from (iterate.at(shifted(theta, rungs)) for rungs in (-1, 1))
        return
    order, asked = np.argsort(theta[:, MEAN]), rules.given[:, :LABEL]
    for (i, a), (j, b) in combinations(enumerate(order.tolist()), 2):
        differ = not np.array_equal(asked[a], asked[b], equal_nan=True)
        if differ and (k <= 2 * _FEW or j == i + 1) and np.isnan(asked[[a, b], MEAN]).any():
            swapped = theta.copy()
            swapped[[a, b]] = theta[[b, a]]
            yield iterate.at(swapped)
    bank = build_bank(data)
    score_bank(bank, iterate.theta, iterate.background, data.support, data.total)
    gain, weight, mean, sigma = take_best_bump(bank, data.total) if bank.size else (0.0,) * 4
    movable = [j for j in np.argsort(theta[:, LOG_WEIGHT]) if not rules.is_placed(j)]
    if gain > 2.0:
        for j in movable[:_FEW]:
            moved = theta.copy()
            moved[j] = np.log(weight), mean, np.log(sigma)
            yield iterate.at(moved)


def _with_sigmas(iterate: Iterate) -> Iterate:
    """The same start, with one sigma for all if the rules ask for that."""
    theta, rules = iterate.theta.copy(), iterate.rules
    if rules.sigma_kind != FREE:
        heaviest = theta[theta[:, LOG_WEIGHT].argmax(), LOG_SIGMA]
        theta[:, LOG_SIGMA] = np.log(rules.known_sigma) if rules.sigma_kind == KNOWN else heaviest
    return iterate.at(theta)


def ladder_starts(data: Observations, k: int) -> Iterator[Floats]:
    """For each likely spacing, the k rungs in a row that hold the most data."""
    values, weights = data.values, data.weights
    below = (np.cumsum(weights) - weights / 2) / weights.sum()
    low, high = np.interp([0.001, 0.999], below, values)
    if not low < high:
        return
    yield _start(data, low + (high - low) * (np.arange(k) + 0.5) / k, (high - low) / k)
    # The root of the density gives faint peaks a say, and its slope mutes the envelope.
    edges = np.linspace(low, high, _GRID + 1)
    density = np.sqrt(np.diff(np.interp(edges, values, below)).clip(0.0))
    waves = np.fft.rfft(density - density.mean(), 16 * _GRID)[: 16 * (4 * k + 8)]
    power = np.abs(waves) * np.arange(waves.size) ** 0.25
    peaks = 1 + np.flatnonzero((power[1:-1] > power[:-2]) & (power[1:-1] >= power[2:]))
    for peak in peaks[np.argsort(-power[peaks])[:_PERIODS]].tolist():
        spacing = 16 * (high - low) / peak
        first = low - spacing * (np.angle(waves[peak]) / (2 * math.pi) + 1.0)
        rungs = np.rint((values - first) / spacing).clip(0, peak // 16 + 3).astype(np.int64)
        held = np.convolve(np.sqrt(np.bincount(rungs, weights)), np.ones(k))
        yield _start(data, first + spacing * (held.argmax() - k + 1 + np.arange(k)), spacing)


def shifted(theta: Floats, rungs: int) -> Floats:
    """The same ladder with a rung moved from one end to the other."""
    moved = np.roll(theta, -rungs, axis=0)
    new, beside = (-1, -2) if rungs > 0 else (0, 1)
    moved[new] = moved[beside] + (-1.0, rungs * (theta[1, MEAN] - theta[0, MEAN]), 0.0)
    return moved


def extended(theta: Floats, log_weight: float) -> Iterator[Floats]:
    """The same ladder with one more rung, below it and then above it."""
    spacing = theta[1, MEAN] - theta[0, MEAN]
    for end, side in ((0, -1), (-1, 1)):
        rung = np.array([log_weight, theta[end, MEAN] + side * spacing, theta[end, LOG_SIGMA]])
        yield np.vstack([theta, rung][::side])


def _start(data: Observations, means: Floats, spacing: float) -> Floats:
    nearest = np.searchsorted(means[:-1] + spacing / 2, data.values)
    theta = np.empty((means.size, 3))
    theta[:, LOG_WEIGHT] = np.log((np.bincount(nearest, data.weights, means.size) + 1) / data.total)
    theta[:, MEAN], theta[:, LOG_SIGMA] = means, math.log(spacing / 5)
    return theta
