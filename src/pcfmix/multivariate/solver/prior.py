"""The prior of the shrunk shape: each covariance is inverse-Wishart, with scale νT and ν degrees.

Its posterior mean is that of its own rows and ν - d - 1 more. T and ν are moved towards the maximum
of the marginal likelihood in every pass.
"""

import math

import numpy as np

from pcfmix._compiled.jit import helper, kernel
from pcfmix._compiled.squares import accumulate, dot, invert, multiply, transform
from pcfmix._util.arrays import Floats
from pcfmix.multivariate.solver.gaps import find_precision
from pcfmix.multivariate.solver.layout import (
    FLOOR,
    HEAD,
    LOGLIK,
    MATRIX,
    MEAN,
    PENALTY,
    PRIOR_ROWS,
    SURPLUS,
    WEIGHT,
)
from pcfmix.multivariate.solver.tails import digamma

# Pages of `matrices`: T and the sum of the precisions, in this pass and the last; and work.
TARGET, _PRECISIONS, _LAST_PRECISIONS, _LAST_TARGET, _ONE, _SUM, _CHANGE = range(7)
# Entries of `numbers`. The strength is ν, and 0 before a climb's first pass.
STRENGTH, _LAST_STRENGTH, _LAST_VOLUMES, _LAST_PENALTY, _TURNS = range(5)
PAGES, NUMBERS = 7, 5
_FIRST_ROUNDS = 2  # chosen by hand, as is the next
_STRONGEST = 10.0  # times n: a stronger prior is a shared covariance


@kernel
def shrink(
    theta: Floats,
    stats: Floats,
    columns: Floats,
    rounds: int,
    matrices: Floats,
    numbers: Floats,
) -> float:
    """Refit the prior, add its rows to `stats`, and make their LOGLIK the marginal one.

    Returns how much of the change in that since the last pass is owed to the prior's own move.
    """
    k, d = theta.shape[0], matrices.shape[1]
    target, precisions = matrices[TARGET], matrices[_PRECISIONS]
    volumes, is_first = _add_precisions(theta, matrices), numbers[STRENGTH] == 0.0
    if is_first:
        _inverse_of(precisions, target)
        n = 0.0
        for j in range(k):
            n += stats[j, HEAD, WEIGHT]
        for a in range(d):
            for b in range(d):
                target[a, b] *= k if a == b else k * n / (n + d)
        numbers[STRENGTH] = (theta[0, HEAD, PRIOR_ROWS] or d + 4.0) + d + 1.0
    for _ in range(rounds * (_FIRST_ROUNDS if is_first else 1)):
        numbers[_TURNS] += 1.0
        change = _refit_target(stats, columns, numbers[STRENGTH], matrices)
        if rounds > 1 or numbers[_TURNS] % 2 == 0:  # it is the dearer, and matters less
            change += _refit_strength(stats, columns, matrices, numbers)
        if not change > 1e-8:
            break
    strength, last_strength = numbers[STRENGTH], numbers[_LAST_STRENGTH]
    last_target, last_precisions = matrices[_LAST_TARGET], matrices[_LAST_PRECISIONS]
    overlap, growth = dot(target, precisions), volumes - numbers[_LAST_VOLUMES]
    penalty = 0.5 * strength * (overlap + volumes - k * (_inverse_of(target, matrices[_ONE]) + d))
    # What the last step cost under this prior, and under the one before.
    now = strength * (overlap - dot(target, last_precisions) + growth) - 2.0 * (d + 1) * growth
    then = last_strength * (
        dot(last_target, precisions) - dot(last_target, last_precisions) + growth
    )
    accumulate(target, True, last_target)
    accumulate(precisions, True, last_precisions)
    informing = float(d)
    for j in range(k):
        count = stats[j, HEAD, WEIGHT]
        penalty += _occam(count, strength, d)
        informing += count * strength / (count + strength)
        stats[j, HEAD, PRIOR_ROWS] = strength - d - 1.0
        for a in range(d):
            for b in range(a + 1):
                stats[j, MATRIX + a, b] += strength * target[a, b]
    penalty += 0.25 * d * (d + 1) * math.log(informing)  # T's own price
    stats[0, HEAD, PENALTY] = penalty
    stats[0, HEAD, LOGLIK] -= penalty
    own = numbers[_LAST_PENALTY] - penalty + 0.25 * (now + then)
    numbers[_LAST_STRENGTH], numbers[_LAST_VOLUMES], numbers[_LAST_PENALTY] = (
        strength,
        volumes,
        penalty,
    )
    return 0.0 if is_first else own


@helper
def _add_precisions(theta: Floats, matrices: Floats) -> float:
    """Returns the sum of the covariances' log determinants."""
    d, volumes = matrices.shape[1], 0.0
    for j in range(theta.shape[0]):
        find_precision(theta[j], d, matrices[_ONE])
        accumulate(matrices[_ONE], j == 0, matrices[_PRECISIONS])
        for a in range(d):
            volumes -= 2.0 * math.log(theta[j, MATRIX + a, a])
    return volumes


@helper
def _refit_target(stats: Floats, columns: Floats, strength: float, matrices: Floats) -> float:
    """One scoring step, whose size is returned: T becomes (I + H/2) T (I + H/2)ᵀ.

    It is fitted to scatters that are drawn to their diagonals, so that it is never singular.
    How far depends on no solution, or rivals' scores could not be compared.
    """
    k, d, n, informing = stats.shape[0], matrices.shape[1], 0.0, 0.0
    target, one, change = matrices[TARGET], matrices[_ONE], matrices[_CHANGE]
    for j in range(k):
        count = stats[j, HEAD, WEIGHT]
        n, informing = n + count, informing + count * strength / (count + strength)
    for j in range(k):
        _precision(stats[j], columns, n / (n + d), strength, target, one)
        accumulate(one, j == 0, matrices[_SUM])
    multiply(target, matrices[_SUM], d, change)
    rate, fourth = strength / max(informing, 0.7 * min(k * strength, n)), 0.0
    for a in range(d):
        for b in range(d):
            change[a, b] = rate * (k * (a == b) - change[a, b])
    multiply(change, change, d, one)
    for a in range(d):
        for b in range(d):
            fourth += one[a, b] * one[b, a]
    size = abs(fourth) ** 0.25  # no eigenvalue of H is larger
    if not size < np.inf:
        return 0.0
    for a in range(d):
        for b in range(d):
            change[a, b] = (a == b) + change[a, b] * (0.5 / max(size, 1.0))
    transform(change, target, d, one)
    return size


@helper
def _refit_strength(stats: Floats, columns: Floats, matrices: Floats, numbers: Floats) -> float:
    """One step towards where the marginal likelihood's rise and fall with ν are equal."""
    k, d, strength = stats.shape[0], matrices.shape[1], numbers[STRENGTH]
    target, one = matrices[TARGET], matrices[_ONE]
    n, informing, leaning, rise = 0.0, float(d), 0.0, 0.0
    fall = -k * (_inverse_of(target, one) + d)
    for j in range(k):
        count = stats[j, HEAD, WEIGHT]
        n, informing = n + count, informing + count * strength / (count + strength)
        leaning += (count / (count + strength)) ** 2
        rise += d * math.log(strength / (count + strength))
        for a in range(d):
            rise += digamma(0.5 * (count + strength - a)) - digamma(0.5 * (strength - a))
        fall += _precision(stats[j], columns, 1.0, strength, target, one)
        fall += dot(target, one)
    fall += 0.5 * d * (d + 1) * leaning / informing  # T's own price
    factor, least = min(max(rise / max(fall, 1e-300), 0.1), 10.0), d - 1.0
    numbers[STRENGTH] = min(
        max(least + (strength - least) * factor, d + 2.0), _STRONGEST * n + d + 2.0
    )
    return abs(numbers[STRENGTH] / strength - 1.0)


@helper
def _precision(
    page: Floats, columns: Floats, kept: float, strength: float, target: Floats, out: Floats
) -> float:
    """A component's, with the share `kept` of its correlations. Returns the log of its volume."""
    count = page[HEAD, WEIGHT] + 1e-300
    per_row, per_pull = 1.0 / (count + strength), 1.0 / (count + page[HEAD, SURPLUS])
    for a in range(len(out)):
        for b in range(a + 1):
            scatter = page[MATRIX + a, b] - page[MEAN, a] * page[MEAN, b] * per_pull
            scatter = scatter * kept if b < a else max(scatter, count * columns[FLOOR, a])
            out[a, b] = out[b, a] = (scatter + strength * target[a, b]) * per_row
    return invert(out, len(out))


@helper
def _occam(count: float, strength: float, d: int) -> float:
    """The log-likelihood that a covariance owes to being free of T."""
    both = 0.5 * (count + strength)
    price = d * (both * math.log(both) - 0.5 * strength * math.log(0.5 * strength) - 0.5 * count)
    kept = 1.0 - 0.5 * (d + 1) / both  # the posterior mean is wider than the likeliest covariance
    price -= d * both * (kept - 1.0 - math.log(kept))
    for a in range(d):
        price += math.lgamma(0.5 * (strength - a)) - math.lgamma(both - 0.5 * a)
    return price


@helper
def _inverse_of(matrix: Floats, out: Floats) -> float:
    accumulate(matrix, True, out)
    return invert(out, len(out))
