"""The M-step of the structures in `eigen.py`."""

import math

import numpy as np

from pcfmix._compiled.jit import helper, kernel
from pcfmix._compiled.lanes import NARROW, item, narrow, store
from pcfmix._compiled.squares import multiply, new_squares, transform
from pcfmix._util.arrays import Floats, Ints
from pcfmix.model.covariances.structure import AXES, EQUAL, IDENTITY, SHAPE, VARIABLE, VOLUME

_TINY = 1e-14  # of a variance: what rounding leaves in a direction that has none


def new_room(axes: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """The `covariances`, `axes`, `variances` and `work` of `constrain`, from the first axes."""
    k, d, _ = axes.shape
    covariances, wide_axes = new_squares(k, d), new_squares(k, d)
    wide_axes[..., :d] = axes
    return covariances, wide_axes, np.ones((k + 1, d)), new_squares(1, d)[0]


@kernel
def constrain(
    counts: Floats,
    letters: Ints,
    rounds: int,
    covariances: Floats,
    axes: Floats,
    variances: Floats,
    work: Floats,
) -> None:
    """Replace the components' own covariances by likelier ones of the structure than `axes` gave.

    Each round fits the `variances` (k + 1, d) along the axes, and then turns each pair of axes.
    """
    k, d, _ = covariances.shape
    is_turned = letters[AXES] != IDENTITY
    for j in range(k * is_turned):
        transform(axes[j], covariances[j], d, work)
    for _ in range(rounds):
        _fit_variances(covariances, counts, letters, variances)
        group = k if letters[AXES] == EQUAL else 1
        for first in range(0, k * is_turned, group):
            _turn(covariances, counts, variances, first, first + group, axes)
    _fit_variances(covariances, counts, letters, variances)
    for j in range(k):
        for a in range(d):
            for b in range(d):
                work[a, b] = axes[j, b, a] * variances[j, b]
        multiply(work, axes[j], d, covariances[j])


@helper
def _fit_variances(covariances: Floats, counts: Floats, letters: Ints, variances: Floats) -> None:
    k, d, _ = covariances.shape
    shape, n, volume = variances[k], 0.0, 0.0
    if letters[SHAPE] == EQUAL:
        for a in range(d):
            shape[a] = 1e-300
            for j in range(k):  # each is weighed by its volume so far
                shape[a] += (
                    counts[j] * max(covariances[j, a, a], 0.0) * variances[0, 0] / variances[j, 0]
                )
    for j in range(k):
        log_size, own = 0.0, 0.0
        for a in range(d):
            if letters[SHAPE] == VARIABLE:
                shape[a] = max(covariances[j, a, a], _TINY * variances[j, a])
            log_size += math.log(shape[a]) / d
        for a in range(d):
            variances[j, a] = shape[a] * math.exp(-log_size)
            own += max(covariances[j, a, a], 1e-300) / variances[j, a] / d
        n, volume = n + counts[j], volume + counts[j] * own
        for a in range(d * (letters[VOLUME] == VARIABLE)):
            variances[j, a] *= own
    for j in range(k * (letters[VOLUME] == EQUAL)):
        for a in range(d):
            variances[j, a] *= volume / n


@helper
def _turn(
    covariances: Floats, counts: Floats, variances: Floats, first: int, end: int, axes: Floats
) -> None:
    """One sweep of Jacobi's rotations, each by the best angle for some components together."""
    d = axes.shape[1]
    for a in range(d):
        for b in range(a):
            even, odd = 0.0, 0.0
            for j in range(first, end):
                pull = counts[j] * (1.0 / variances[j, b] - 1.0 / variances[j, a])
                even += 0.5 * pull * (covariances[j, a, a] - covariances[j, b, b])
                odd += pull * covariances[j, a, b]
            length = math.sqrt(even * even + odd * odd)
            if not length - even > 1e-13:
                continue
            large = math.sqrt(0.5 + 0.5 * abs(even) / length)
            small = 0.5 * odd / length / large
            cosine, sine = (large, small) if even > 0.0 else (small, large)
            for j in range(first, end):
                _rotate(axes, j, a, b, cosine, sine)
                _rotate(covariances, j, a, b, cosine, sine)
                for c in range(d):
                    one, other = item(covariances, (j, c, a)), item(covariances, (j, c, b))
                    store(covariances, (j, c, a), cosine * one + sine * other)
                    store(covariances, (j, c, b), cosine * other - sine * one)


@helper
def _rotate(matrices: Floats, j: int, a: int, b: int, cosine: float, sine: float) -> None:
    """Two rows of one of them."""
    for c in range(0, matrices.shape[2], NARROW):
        one, other = narrow(matrices, (j, a, c)), narrow(matrices, (j, b, c))
        store(matrices, (j, a, c), one * cosine + other * sine)
        store(matrices, (j, b, c), other * cosine - one * sine)
