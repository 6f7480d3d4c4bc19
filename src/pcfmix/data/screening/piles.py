"""Pile-ups: values with more rows than their neighbours explain, and what each may be."""

import math
from collections.abc import Callable
from functools import partial
from operator import add, mul
from typing import NamedTuple

import numpy as np

from pcfmix._compiled.jit import either, helper, kernel
from pcfmix._util.arrays import Floats, frozen
from pcfmix.data.evidence import Setup
from pcfmix.data.gate import OPEN, Limits
from pcfmix.data.points import Points, scaled, take
from pcfmix.data.screening.lattice import Lattice
from pcfmix.data.terms import HIGH, LOW, ORDINARY, OWN, Pile, shares_loglik

FEWEST_TIED = 3.0
# These are chosen by hand. The artefacts benchmark measures their false alarms.
_MOST_PILES, _NEIGHBOURS, _FEWEST_BESIDE = 12, 8, 8
_SHORT_SCALE, _FEWEST_FOR_NOISE = 11, 40  # steps
_PEAK = 1.5  # how far the commonest of Poisson counts can lie above the next
_MOST_WITHIN = 3  # more pile-ups among the steps of a lattice are favourite numbers
_FROM_ZERO = 3.0  # how far a negative binomial's first count can lie above a geometric one's
_ABUTS = 8.0  # usual gaps between values
_NEGLIGIBLE = 1e-3  # of the values: a summary of a long column may not show so few ties
_STRAYS = 0.05  # of a pile-up: so few beyond it do not keep it from being the extreme


# From a substituted value to its limit: a half or 1/√2 of it, before or after taking logarithms.
_SUBSTITUTIONS: list[Callable[[float], float]] = [
    *(partial(mul, factor) for factor in (2, math.sqrt(2))),
    *(partial(add, math.log(2, base) / root) for root in (1, 2) for base in (math.e, 10, 2)),
]


class Suspect(NamedTuple):
    """A pile-up as each of the things that it may be, likeliest first.

    `leans` count as further parameters where these are compared.
    """

    readings: tuple[Pile, ...]
    leans: tuple[float, ...]
    is_joined: bool = False  # whether it is a step of the lattice, beside occupied ones


@either
def bar_for(n: float) -> float:
    """BIC's price for a place and a share, with 100 to 1 against one that was searched for."""
    return math.log(100.0 * n)


@either
def excess_gain(count: float, usual: float, others: float) -> float:
    """The log-likelihood that a count gains by not sharing its mean with `others`, whose own
    counts average `usual`.
    """
    if not count > usual:
        return 0.0
    mean = (count + others * usual) / (1.0 + others)
    return count * math.log(count / mean) + others * usual * math.log(usual / mean + 1e-300)


@kernel
def _gains(points: Points, places: Floats, zero: float, closed: Limits, gains: Floats) -> None:
    """What each value gains as a pile-up, over its bar. `places` are NaN off the lattice.

    At a `closed` end, which is finite, the values are known to stop short.
    """
    values, counts, cell_sigmas = points
    last, total, ties, rows = values.size - 1, 0.0, 0.5, 16.0
    for i in range(last + 1):
        own = min(counts[i], FEWEST_TIED) if cell_sigmas[i] == 0.0 else 1.0
        total, ties, rows = total + counts[i], ties + max(own - 1.0, 0.0), rows + own
    for i in range(last + 1):
        gains[i] = 0.0
        if cell_sigmas[i] > 0.0 or counts[i] < FEWEST_TIED:
            continue
        below = counts[i - 1] if i > 0 and places[i] - places[i - 1] == 1.0 else 0.0
        above = counts[i + 1] if i < last and places[i + 1] - places[i] == 1.0 else 0.0
        is_end = (i < 3 and below == 0.0) or (last - i < 3 and above == 0.0)
        if counts[i] < _NEGLIGIBLE * total and min(i, last - i) > 2:
            continue
        if below + above == 0.0:
            gain = (counts[i] - 1.0) * -math.log(max(_tie_rate(points, i), ties / rows))
            if is_end and places[1] + places[last - 1] > -np.inf:  # far from a dense lattice
                gain = max(gain, excess_gain(counts[i], 0.0, 1.0))
        elif is_end:
            is_zero = values[i] == zero or (
                last >= _SHORT_SCALE and values[i] == 1.0 == values[1] - 1.0
            )
            gain = _gain_at_end(
                counts, i, 1 if above else -1, is_zero, math.isfinite(closed[0 if above else 1])
            )
        else:
            usual = _PEAK * max(below, above, 1.0 / (1.0 - _tie_rate(points, i)))
            gain = excess_gain(counts[i], usual, 2.0)
        gains[i] = gain - (math.log(total) if is_end and min(i, last - i) == 0 else bar_for(total))


@helper
def _tie_rate(points: Points, at: int) -> float:
    """The chance of one more row on a value near this one. The two largest may be pile-ups."""
    _, counts, cell_sigmas = points
    rows = distinct = first = second = 0.0
    for i in range(max(at - _NEIGHBOURS, 0), min(at + _NEIGHBOURS + 1, counts.size)):
        if i != at:
            own = max(counts[i], 1.0) if cell_sigmas[i] == 0.0 else 1.0
            rows, distinct = rows + own, distinct + 1.0
            first, second = max(first, own), max(second, min(first, own))
    if distinct >= _NEIGHBOURS:
        rows, distinct = rows - first - second, distinct - 2.0
    return (rows - distinct + 0.5) / (rows + 1.0)


@helper
def _gain_at_end(counts: Floats, at: int, inward: int, is_zero: bool, is_closed: bool) -> float:
    """No Gaussian's counts rise faster towards an end than they have been rising."""
    count, first = counts[at], counts[at + inward]
    second = counts[min(max(at + 2 * inward, 0), counts.size - 1)]
    rise = max(first / second, 1.0)
    if is_zero and inward > 0:  # counts of events fall smoothly from it
        usual = first * rise * (_FROM_ZERO if first > 0.8 * second else 1.0)
        spread = 1.0 / count + 4.0 / first + 1.0 / second
        return 0.5 * max(math.log(count / usual), 0.0) ** 2 / spread
    # The next step is empty, where a smooth fall would put about so many.
    missed = 0.0 if is_closed else 0.5 * count * min(count / first, 1.0)
    return max(excess_gain(count, first * min(rise, 1.5), 1.0), missed)


def _dispersion(counts: Floats, places: Floats) -> float:
    """How much noisier the counts of a lattice are than Poisson's, as when rows have weights."""
    at = 1 + np.flatnonzero(places[2:] - places[:-2] == 2)
    if at.size < _FEWEST_FOR_NOISE:
        return 1.0
    beside = (counts[at - 1] + counts[at + 1]) / 2
    squares = np.sort((counts[at] - beside) ** 2 / (counts[at] + beside / 2))
    return max(float(squares[at.size // 2]) / 0.455, 1.0)  # the median of χ²


def pile_places(
    points: Points, lattice: Lattice, closed: Limits = OPEN, has_within: bool = True
) -> np.ndarray:
    """The positions of the values that are pile-ups by BIC, beside their neighbours."""
    values, counts, _ = points
    if values.size < 4 or counts.max() < FEWEST_TIED:
        return np.empty(0, dtype=np.int64)
    gains = np.empty(values.size)
    places = frozen(lattice.places(values))
    _gains(points, places, lattice.zero, closed, gains)
    if gains.max() <= 0:
        return np.empty(0, dtype=np.int64)
    if lattice.exists:
        _gains(scaled(points, 1 / _dispersion(counts, places)), places, lattice.zero, closed, gains)
    found = np.flatnonzero(gains > 0)
    found = np.sort(found[np.argsort(-gains[found])[:_MOST_PILES]])
    is_within = (places[(found + 1).clip(max=values.size - 1)] - places[(found - 1).clip(0)]) == 2
    if is_within.sum() > _MOST_WITHIN * (has_within and values.size > _FEWEST_BESIDE):
        found = found[~is_within]
    rest = np.delete(counts, found)
    # Among a few tied values, none is out of line.
    is_short = rest.size < _FEWEST_BESIDE and not lattice.exists and rest.sum() > 2 * rest.size
    return found[:0] if rest.size < 2 or is_short else found


def suspects(points: Points, found: np.ndarray, lattice: Lattice, setup: Setup) -> list[Suspect]:
    """What each of the pile-ups at these positions may be."""
    values, counts, _ = points
    places, rest = lattice.places(values), take(points, ~np.isin(np.arange(values.size), found))
    below = np.append(0.0, rest.weights.cumsum())[rest.values.searchsorted(values[found])]
    above, shares = rest.weights.sum() - below, rest.weights.cumsum() / rest.weights.sum()
    first, last = rest.values[shares[:-1].searchsorted([0.01, 0.99])]
    is_extreme = np.minimum(below, above) <= _STRAYS * counts[found]
    is_far = np.maximum(first - values[found], values[found] - last) > 1.5 * (last - first)
    sides = np.where(below < above, LOW, HIGH)
    limited = set(sides[is_extreme & ~is_far].tolist())
    if len(limited) == 1:  # further pile-ups are likely to be limits of the same kind
        sides[~is_extreme & (np.minimum(below, above) > 0.2 * (below + above))] = min(limited)

    rule = None
    if found.size > 1 and not below[0]:
        rule = _substitution(float(values[found[0]]), rest, lattice)

    def suspect(j: int, at: int, side: int) -> Suspect:
        value, end = float(values[at]), int(side == HIGH)
        is_joined = bool((np.abs(places[max(at - 1, 0) : at + 2] - places[at]) == 1).any())
        limit, abuts = lattice.cell(value)[1 - end], not is_far[j]
        if not is_joined and not min(below[j], above[j]):
            limit, abuts = _limit_of(rest, value, side, lattice)
        # Beside an outer limit, another is far likelier than a group that sits on one value.
        lean = 1.0 if is_far[j] else 0.0 if is_extreme[j] else -3.0 if side in limited else 1.0
        ways = [(Pile(value, side, limit), lean), (Pile(value, OWN), 0.0)]
        has_room = side * (value - setup.window[end]) < 0 and math.isinf(setup.censor[end])
        if not has_room or (is_far[j] and not abuts):
            del ways[0]
        elif lean > 0 or not abuts:
            ways.reverse()
        if rule and side == LOW and has_room:
            # A limit within a step would have that step's mass counted twice.
            own = Pile(value, LOW, lattice.cell(rule(value))[0] if j else limit)
            ways = [(own, -3.0), *(way for way in ways if way[0] != own)]
        if is_joined:
            is_clear = counts[at] > 2 * np.sort(counts[max(at - 1, 0) : at + 2])[-2]
            is_last = is_clear and (is_extreme[j] or rule)
            ways.insert(len(ways) * bool(is_last), (Pile(value, ORDINARY), -1.0))
        readings, leans = zip(*ways, strict=True)
        return Suspect(readings, leans, is_joined)

    return [
        suspect(j, at, side)
        for j, (at, side) in enumerate(zip(found.tolist(), sides.tolist(), strict=True))
    ]


def _substitution(value: float, rest: Points, lattice: Lattice) -> Callable[[float], float] | None:
    """The convention, if any, by which the lowest pile-up stands for a limit where the rest start.

    Other batches will have been written down in the same way.
    """
    start = float(rest.values[0])
    low, high = lattice.cell(start) if lattice.exists else (start, rest.values[:6][-1])
    slack = min(1.01 * (high - low), 0.3 * (start - value))
    return next((rule for rule in _SUBSTITUTIONS if -slack < rule(value) - start < slack), None)


def _limit_of(rest: Points, value: float, side: int, lattice: Lattice) -> tuple[float, bool]:
    """For a pile-up beyond all the rest: itself if it abuts them, or else where they start.

    Also says whether they start sharply enough, or near enough, for that to be the likelier.
    """
    values, counts, cell_sigmas = (field[::-side] for field in rest)
    if lattice.exists:
        limit = lattice.cell(float(values[0]))[int(side == HIGH)]
        return limit, bool(counts[0] > max(0.5 * counts[1], 2))
    near, inner = min(10, values.size - 1), min(20, values.size - 1)
    gap = abs(values[near] - values[0]) / counts[:near].sum()
    start = values[0] + side * max(gap, 0.7 * cell_sigmas[0])
    if side * (value - start) < _ABUTS * gap:
        return value, True
    return float(start), bool(
        abs(values[near] - values[0]) < 1.5 * abs(values[inner] - values[near])
    )


def with_piles(
    points: Points, piles: tuple[Pile, ...], lattice: Lattice, is_shared: bool
) -> tuple[Points, tuple[Pile, ...], float, int]:
    """The other values, the pile-ups with their counts, and what these add to the log-likelihood
    and the parameters. The shares of groups of their own are left to the caller.

    If the lattice `is_shared`, a pile-up among its steps leaves as many there as lie beside it.
    """
    values, counts = points.values, points.weights.copy()
    places, counted, loglik, parameters = lattice.places(values), [], 0.0, 0
    for pile in piles:
        for at in np.flatnonzero(pile.holds(values) & (pile.kind != ORDINARY)).tolist():
            around = slice(max(at - 1, 0), at + 2)
            beside = points.weights[around][np.abs(places[around] - places[at]) == 1]
            stays = 0.0
            if is_shared and beside.size > (pile.kind != OWN):
                stays = min(beside.mean() if pile.kind == OWN else beside.min(), counts[at])
            count, counts[at] = float(counts[at] - stays), stays
            counted.append(pile._replace(size=count))
            loglik -= shares_loglik(count, stays) + count * math.log(lattice.unit(pile.value))
    rest = take(points._replace(weights=counts), counts > 0)
    for j, pile in enumerate(counted):
        if pile.kind == OWN:
            parameters += 1
            continue
        side = pile.kind
        beyond = rest.weights[side * (rest.values - pile.limit) > 0].sum() + sum(
            other.size
            for other in counted
            if other.kind == side
            and (side * other.limit, side * other.value) > (side * pile.limit, side * pile.value)
        )
        counted[j] = pile._replace(share=float(pile.size / (pile.size + beyond or 1.0)))
        loglik += shares_loglik(pile.size, beyond)
        parameters += bool(beyond or pile.limit != pile.value)
    return rest, tuple(pile for pile in counted if pile.size), loglik, parameters
