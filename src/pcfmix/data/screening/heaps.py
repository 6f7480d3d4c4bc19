"""Heaping: a share of the values was rounded to a coarser step than the rest."""

import math

import numpy as np

from pcfmix._compiled.jit import helper, kernel
from pcfmix._util.arrays import Floats, frozen
from pcfmix.data.copies import overdispersion
from pcfmix.data.points import Points, take, tally
from pcfmix.data.screening.lattice import Lattice
from pcfmix.data.screening.piles import bar_for, excess_gain
from pcfmix.data.terms import Heap, shares_loglik

# In units of the finest step. People round to these, on decimal scales, clocks and calendars.
_ROUND = np.array([2, 3, 4, 5, 6, 7, 8, 10, 12, 15, 16, 20, 25, 30, 50, 60, 100, 500, 1000.0])
_MOST_LEVELS, _HIGHEST = 3, 12  # coarser steps; and the heaps from which an odd step is guessed
_FITTED_STEP = 1.5  # an odd step can be fitted to round heaps, so it must gain this many times more
_SLOPING = 1.15  # a heap's neighbours are no higher than theirs. Chosen by hand.


def find_heaps(points: Points) -> tuple[Heap, ...]:
    """Finest first. Each step is a multiple of the one before."""
    if not (first := _best_heap(points)):
        return ()
    heaps, (fine, coarse) = [first], split(points, first, True)
    while len(heaps) < _MOST_LEVELS and first.origin == 0:
        trials = [first._replace(step=heaps[-1].step * times) for times in (2, 4, 5)]
        gains = [_nested(fine, coarse, heaps[-1], trial)[1] for trial in trials]
        if max(gains) < math.log(points.weights.sum()):
            break
        heaps.append(trials[gains.index(max(gains))])
        coarse = _split_again(fine, coarse, *heaps[-2:])[1]
    return tuple(heaps)


def _nested(fine: Points, coarse: Points, heap: Heap, coarser: Heap) -> tuple[float, float]:
    """Of the heaps on the coarser step, the share that the finer one explains, and the gain in
    log-likelihood without it. The finely recorded values show how much each heap should hold.
    """
    near = coarser.holds(heap.nearest(fine.values + 1e-6 * heap.step))
    is_site = coarser.holds(coarse.values)
    a, b, c, d = (
        w.sum()
        for w in (
            coarse.weights[is_site],
            coarse.weights[~is_site],
            fine.weights[near],
            fine.weights[~near],
        )
    )
    if not a * d > b * c > 0:
        return 1.0, 0.0
    return b * c / (a * d), shares_loglik(a, b) + shares_loglik(c, d) - shares_loglik(a + c, b + d)


def _split_again(fine: Points, coarse: Points, heap: Heap, coarser: Heap) -> tuple[Points, Points]:
    share, is_site = _nested(fine, coarse, heap, coarser)[0], coarser.holds(coarse.values)
    stays = np.where(is_site, share, 1.0) * coarse.weights
    rest = coarse._replace(weights=coarse.weights - stays)
    return coarse._replace(weights=stays), take(rest, rest.weights > 0)


def _best_heap(points: Points) -> Heap | None:
    values, counts, _ = points
    if values.size < 9 or np.count_nonzero(counts >= 2) < 4:
        return None
    gaps = np.diff(values)[np.argsort(counts[1:] + counts[:-1])[-_HIGHEST:]]
    finest = float(f"{np.sort(gaps)[(gaps.size - 1) // 2]:.5g}")
    trials = [(step, 0.0, 0.05 * finest) for step in (finest * _ROUND).tolist()]
    trials += _odd_steps(points, finest)
    gains, n = np.empty(len(trials)), float(counts.sum())
    _gains(values, counts, frozen(trials), True, gains)
    if gains.max() > bar_for(n):
        # Close heaps leave no counts between them to show the noise, so the odd steps do.
        places = np.rint(values / finest)
        is_odd, is_close = places % 2 == 1, np.array(trials)[:, 0] < 3.5 * finest
        gains[is_close] /= overdispersion(places[is_odd] // 2, counts[is_odd])
    if gains.max() < bar_for(n):
        return None
    gains[_ROUND.size :] /= _FITTED_STEP
    # Heaps on fives and on tens make the tens the highest.
    step, origin, slack = trials[int((gains > 0.999 * gains.max()).argmax())]
    _gains(values, counts, frozen([(step, origin + step / 2, slack)]), False, gains[:1])
    return Heap(step / 2 if gains[0] > math.log(n) and step > 3 * finest else step, origin, slack)


def _odd_steps(points: Points, finest: float) -> list[tuple[float, float, float]]:
    """From the highest heaps, as with inches among millimetres. They may be rounded again."""
    values, counts, _ = points
    inner = counts[1:-1]
    excess = (inner - np.maximum(counts[:-2], counts[2:]) - 0.3) / np.sqrt(inner)
    if (top := np.flatnonzero(excess > 1.0)).size < 4:
        return []
    sites = values[1 + np.sort(top[np.argsort(-excess[top])[:_HIGHEST]])]
    gaps = np.diff(sites)
    rough = gaps[gaps < 1.4 * np.sort(gaps)[(gaps.size - 1) // 3]]
    rough = rough[rough > rough.max() / 2].mean()
    places = np.append(0.0, np.rint(gaps / rough).cumsum())
    centred = places - places.mean()
    step = float(centred @ (sites - sites[0]) / (centred @ centred))
    origin = float(sites.mean() - step * places.mean())
    is_exact = np.abs(origin + step * places - sites).max() < 1e-4 * step
    slack = min(1e-3 * step, 0.05 * finest) if is_exact else 0.5 * finest
    return [(step, origin, max(slack, 1e-9 * step))] if step > 1.9 * finest else []


@kernel
def _gains(values: Floats, counts: Floats, trials: Floats, is_wary: bool, gains: Floats) -> None:
    for i in range(gains.size):
        gains[i] = _gain(values, counts, trials[i, 0], trials[i, 1], trials[i, 2], is_wary)


@helper
def _gain(
    values: Floats, counts: Floats, step: float, origin: float, slack: float, is_wary: bool
) -> float:
    """Of log-likelihood, if the coarse step's sites hold more than their neighbours. If it
    `is_wary`, the two highest are left out, since they may be pile-ups or narrow peaks.
    """
    there = near = far = noise = logs = others = sites = 0.0
    first = second = first_near = second_near = 0.0
    for i in range(1, values.size - 1):
        beside = 0.5 * (counts[i - 1] + counts[i + 1])
        place = (values[i] - origin) / step
        if abs(place - np.rint(place)) * step > slack:
            before, after = (values[i - 1] - origin) / step, (values[i + 1] - origin) / step
            if min(abs(before - np.rint(before)), abs(after - np.rint(after))) * step > slack:
                square = (counts[i] - beside) ** 2 / (counts[i] + 0.5 * beside)
                noise, logs, others = (
                    noise + min(square, 9.0),
                    logs + math.log1p(square),
                    others + 1,
                )
            continue
        there, near, sites = there + counts[i], near + beside, sites + 1.0
        far += 0.5 * (counts[max(i - 2, 0)] + counts[min(i + 2, values.size - 1)])
        if counts[i] - beside > first - first_near:
            first, first_near, second, second_near = counts[i], beside, first, first_near
        elif counts[i] - beside > second - second_near:
            second, second_near = counts[i], beside
    if not is_wary:
        return excess_gain(there, near, 2.0) if sites > 1.0 else 0.0
    if sites < 4.0 or near > _SLOPING * far + 3.0 * math.sqrt(near):
        return 0.0
    gain = excess_gain(there - first - second, near - first_near - second_near, 2.0)
    # Copies make counts noisier than Poisson's. The mean of a χ² is 3.56 times its geometric mean.
    geometric = math.expm1(logs / (others + 1e-9))
    return gain / max(noise / (others + 1e-9), 3.56 * (geometric - 2.0), 1.0)


def split(points: Points, heap: Heap, is_shared: bool) -> tuple[Points, Points]:
    """The values that were not rounded to this step, and those that were.

    If the finer lattice `is_shared`, each heap keeps as many as lie beside it.
    """
    values, counts, _ = points
    is_site = heap.holds(values) & (points.cell_sigmas == 0)
    stays = np.where(is_site, 0.0, counts)
    if is_shared and values.size > 2:
        beside = np.convolve(counts, [0.5, 0.0, 0.5], "same")
        stays = np.where(is_site, np.minimum(counts, beside), counts)
    fine, is_heaped = points._replace(weights=stays), counts > stays
    return take(fine, stays > 0), tally(values[is_heaped], (counts - stays)[is_heaped])


def with_heaps(
    points: Points, heaps: tuple[Heap, ...], lattice: Lattice
) -> tuple[Points, Floats, tuple[Heap, ...], float]:
    """The finely recorded values, the spans of the others, the heaps with their shares, and what
    the rounding adds to the log-likelihood.
    """
    total, spans, found = points.weights.sum(), [], []
    sites = points.values[heaps[0].holds(points.values)]
    is_shared = bool(np.isfinite(lattice.places(sites)).mean() > 0.9) if sites.size else False
    fine, coarse = split(points, heaps[0], is_shared)
    for heap, coarser in zip(heaps, (*heaps[1:], None), strict=True):
        own, coarse = _split_again(fine, coarse, heap, coarser) if coarser else (coarse, coarse)
        centres = heap.nearest(own.values)
        spans.append([centres - heap.step / 2, centres + heap.step / 2, own.weights])
        found.append(heap._replace(share=float(own.weights.sum() / total)))

    # Each value's chance, over the density there, if that is about constant within a step.
    unit, rest = lattice.step or 1.0, 1 - sum(heap.share for heap in found)
    factors = sum(heap.holds(points.values) * heap.share * heap.step / unit for heap in found)
    chances = factors + rest * (is_shared | (factors == 0))
    widths = sum(heap.share * total * math.log(heap.step) for heap in found)
    loglik = float(points.weights @ np.log(chances + 1e-300)) - widths
    return fine, np.hstack([np.array(each) for each in spans]), tuple(found), loglik
