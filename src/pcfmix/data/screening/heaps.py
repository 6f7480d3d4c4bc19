"""Heaping: a share of the values was rounded to a coarser step than the rest."""

import math

import numpy as np

from pcfmix._compiled.jit import helper, kernel
from pcfmix._util.arrays import Floats, frozen
from pcfmix.data.points import Points, take, tally
from pcfmix.data.screening.lattice import Lattice
from pcfmix.data.screening.piles import bar_for, excess_gain
from pcfmix.data.terms import Heap

# In units of the finest step. People round to these, on decimal scales, clocks and calendars.
_ROUND = np.array([2, 3, 4, 5, 6, 7, 8, 10, 12, 15, 16, 20, 25, 30, 50, 60, 100, 500, 1000.0])
_MOST_LEVELS, _HIGHEST = 3, 12  # coarser steps; and the heaps from which an odd step is guessed
_SLOPING = 1.15  # a heap's neighbours are no higher than theirs. Chosen by hand.


def find_heaps(points: Points) -> tuple[Heap, ...]:
    """Finest first. Each after the first is found among the heaps of the one before."""
    heaps: list[Heap] = []
    while len(heaps) < _MOST_LEVELS and (
        heap := _best_heap(points, heaps[-1].step if heaps else 0)
    ):
        heaps.append(heap._replace(slack=heaps[0].slack) if heaps else heap)
        points = split(points, heap, True)[1]
    return tuple(heaps)


def _best_heap(points: Points, finest: float) -> Heap | None:
    values, counts, _ = points
    if values.size < 9 or counts.max() < 3:
        return None
    gaps = np.diff(values)
    finest = finest or float(np.median(gaps[np.argsort(counts[1:] + counts[:-1])[-_HIGHEST:]]))
    finest = float(f"{finest:.5g}")
    trials = [(step, 0.0, 0.05 * finest) for step in finest * _ROUND] + _odd_steps(points, finest)
    gains = np.empty(len(trials))
    _gains(values, counts, frozen(trials), gains)
    bar = bar_for(float(counts.sum()))
    if gains[best := int(gains.argmax())] < bar:
        return None
    # Heaps on fives and on tens make the tens the highest.
    halves = [i for i, (step, *_) in enumerate(trials) if step * 2 == trials[best][0]]
    return Heap(*trials[next((i for i in halves if gains[i] > bar), best)])


def _odd_steps(points: Points, finest: float) -> list[tuple[float, float, float]]:
    """From the highest heaps, as with inches among millimetres. They may be rounded again."""
    values, counts, _ = points
    excess = counts - np.maximum(np.append(0.0, counts[:-1]), np.append(counts[1:], 0.0))
    top = np.argsort(-excess / np.sqrt(counts))[:_HIGHEST]
    sites = values[np.sort(top[excess[top] > np.maximum(1.2 * np.sqrt(counts[top]), 1.5)])]
    if sites.size < 4:
        return []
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
def _gains(values: Floats, counts: Floats, trials: Floats, gains: Floats) -> None:
    for i in range(gains.size):
        gains[i] = _gain(values, counts, trials[i, 0], trials[i, 1], trials[i, 2])


@helper
def _gain(values: Floats, counts: Floats, step: float, origin: float, slack: float) -> float:
    """Of log-likelihood, if the coarse step's sites hold more than their neighbours. The two
    highest are left out, since they may be pile-ups or narrow peaks.
    """
    there = near = far = noise = others = sites = 0.0
    first = second = first_near = second_near = 0.0
    for i in range(2, values.size - 2):
        beside = 0.5 * (counts[i - 1] + counts[i + 1])
        place = (values[i] - origin) / step
        if abs(place - np.rint(place)) * step > slack:
            before, after = (values[i - 1] - origin) / step, (values[i + 1] - origin) / step
            if min(abs(before - np.rint(before)), abs(after - np.rint(after))) * step > slack:
                noise += min((counts[i] - beside) ** 2 / (counts[i] + 0.5 * beside), 9.0)
                others += 1.0
            continue
        there, near, sites = there + counts[i], near + beside, sites + 1.0
        far += 0.5 * (counts[i - 2] + counts[i + 2])
        if counts[i] - beside > first - first_near:
            first, first_near, second, second_near = counts[i], beside, first, first_near
        elif counts[i] - beside > second - second_near:
            second, second_near = counts[i], beside
    if sites < 4.0 or near > _SLOPING * far + 3.0 * math.sqrt(near):
        return 0.0
    gain = excess_gain(there - first - second, near - first_near - second_near, 2.0)
    return gain / max(noise / (others + 1e-9), 1.0)  # copies make counts noisier than Poisson's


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
        own, coarse = split(coarse, coarser, True) if coarser else (coarse, coarse)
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
