"""The maxima near a fit: those with one component fewer, and rivals with as many."""

import numpy as np

from pcfmix.base.arrays import Floats
from pcfmix.data.model import FREE, LOG_SIGMA, LOG_WEIGHT, MEAN
from pcfmix.estimators.likelihood.bank import build_bank, score_bank, take_best_bump
from pcfmix.estimators.likelihood.maximise import Maximum, finish
from pcfmix.estimators.likelihood.moves import insert, remove, split
from pcfmix.inference.profile import Surface

_MOST_RIVALS = 4
_SAME = 0.1


def smaller_fits(surface: Surface, theta: Floats, bar: float) -> list[tuple[Floats, float]]:
    """Refit without each component in turn. Return the fits and their scores, best first.

    Those that cannot reach `bar` are not climbed to their end.
    """
    k = len(theta)
    found = []
    starts: list[Floats] = []
    for j in range(k if k > 1 else 0):
        start = np.empty((k, 3))
        remove(surface.model, theta, j, True, start)
        start = start[:-1][np.argsort(start[:-1, MEAN])]
        if surface.model.equal_weights:
            start[:, LOG_WEIGHT] = 0.0
        if not any(changes_between(start, other).max() < 1e-9 for other in starts[-2:]):
            starts.append(start)
            found.append(surface.climb(start, bar=bar))
    return sorted(found, key=lambda fit: -fit[1])


def distances(theta: Floats, other: Floats) -> Floats:
    """From each component (column) to each in `other` (row), in sigmas or in log units."""
    shifts = np.abs(other[:, None] - theta)
    shifts[..., MEAN] /= np.exp(theta[:, LOG_SIGMA])
    return shifts.max(axis=2)


def changes_between(theta: Floats, other: Floats) -> Floats:
    """How far each component is from the nearest in `other`."""
    return distances(theta, other).min(axis=0)


def rival_maxima(
    surface: Surface, best: Maximum, parents: list[Floats], bar: float
) -> list[Maximum]:
    """Other maxima that score above `bar`, grown in every way from smaller fits. Best first."""
    model, total = surface.model, surface.data.weights.sum()
    bank = build_bank(surface.data)
    ends = []
    for parent in parents:
        starts = np.empty((4 * len(parent) + 3, len(parent) + 1, 3))
        ways = [
            (skew, by_width)
            for skew in (-1.0, 1.0)
            for by_width in {False, model.sigma_kind == FREE}
        ]
        count = 0
        for j in range(len(parent)):
            for skew, by_width in ways:
                split(model, parent, j, skew, by_width, starts[count])
                count += 1
        score_bank(bank, parent, total)
        for _ in range(3 if bank.shape[1] else 0):
            insert(model, parent, *take_best_bump(bank, total)[1:], starts[count])
            count += 1
        if model.equal_weights:
            starts[..., LOG_WEIGHT] = 0.0
        ends += [surface.climb(start, bar=bar) for start in starts[:count]]

    rivals: list[Maximum] = []
    for theta, score in sorted(ends, key=lambda end: -end[1]):
        if score > bar and len(rivals) < _MOST_RIVALS and _is_new(theta, [best, *rivals]):
            rival = finish(surface.data, model, theta, surface.work)
            if rival.score > bar and _is_new(rival.theta, [best, *rivals]):
                rivals.append(rival)
    return rivals


def _is_new(theta: Floats, known: list[Maximum]) -> bool:
    return all(changes_between(theta, maximum.theta).max() > _SAME for maximum in known)
