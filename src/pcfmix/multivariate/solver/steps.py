"""Gradients and steps in each component's own whitened coordinates.

A step (a, u, V) takes a weight w to w(1 + a), a mean μ to μ + W⁻¹u, and a covariance to
W⁻¹(I + V - uuᵀ)W⁻ᵀ. V is scaled so that one labelled row carries unit information on every
coordinate. The gradient divided by the counts is then exactly the step that EM takes.

Order: the background's a; a and u for each component; the lower triangle of each V; log df.
"""

import math

from pcfmix._compiled.jit import helper, kernel
from pcfmix._compiled.lanes import NARROW, item, narrow, narrow_of, store
from pcfmix._util.arrays import Floats, Ints
from pcfmix.model.covariances.structure import DIAG, FULL
from pcfmix.model.model import FREE, KNOWN
from pcfmix.multivariate.solver.layout import (
    BACKGROUND_COUNT,
    DF,
    DF_SLOPE,
    EQUAL_WEIGHTS,
    FLOOR,
    HAS_BACKGROUND,
    HAS_RIDGE,
    HAS_TAILS,
    HEAD,
    MATRIX,
    MEAN,
    PRIOR_ROWS,
    RIDGE,
    SHAPE,
    SIGMA_KIND,
    SURPLUS,
    WEIGHT,
    D,
)
from pcfmix.multivariate.solver.tails import LEAST_DF, MOST_DF, df_information

SOUND_STEP = -1  # from `take_step`, in place of the number of a component that has collapsed
# Pages of `work`: a matrix, and what is made from it. In a step, that is its Cholesky factor.
_INPUT, _OUTPUT = range(2)
_ROOT_2 = math.sqrt(2.0)
_SINGULAR = 1e-13  # of a second moment: less variance than this is rounding; chosen by hand
_DF_STEP = 0.7  # the longest in log df; chosen by hand
_LEAST_BACKGROUND = 1e-12  # its weight; chosen by hand


@kernel
def find_gradient(
    theta: Floats,
    stats: Floats,
    form: Ints,
    columns: Floats,
    work: Floats,
    gradient: Floats,
    counts: Floats,
) -> None:
    """The gradient of the log-likelihood, and the count of rows behind each coordinate."""
    d, k, shape = form[D], theta.shape[0], form[SHAPE]
    is_full, is_free = shape == FULL, form[SIGMA_KIND] == FREE
    n, rest = stats[0, HEAD, BACKGROUND_COUNT], 1.0
    for j in range(k):
        n += stats[j, HEAD, WEIGHT]
        rest -= theta[j, HEAD, WEIGHT]
    for at in range(gradient.size):
        gradient[at] = counts[at] = 0.0
    counts[0] = n * max(rest, _LEAST_BACKGROUND)
    gradient[0] = stats[0, HEAD, BACKGROUND_COUNT] - n * rest if form[HAS_BACKGROUND] else 0.0
    at = 1 + k * (1 + d)
    for j in range(k):
        count, first = stats[j, HEAD, WEIGHT], 1 + j * (1 + d)
        counts[first] = n * theta[j, HEAD, WEIGHT]
        target = (n - stats[0, HEAD, BACKGROUND_COUNT]) / k if form[EQUAL_WEIGHTS] else count
        gradient[first] = target - counts[first]
        for a in range(d):
            pull = 0.0
            for b in range(0 if is_full else a, a + 1):
                pull += item(theta, (j, MATRIX + a * is_full, b)) * item(stats, (j, MEAN, b))
            gradient[first + 1 + a] = pull
            counts[first + 1 + a] = count + stats[j, HEAD, SURPLUS]
        count += stats[j, HEAD, PRIOR_ROWS]
        if form[SIGMA_KIND] == KNOWN:
            continue
        if not is_free:
            at = 1 + k * (1 + d)
        if is_full:
            _whiten_scatter(theta, stats, j, d, columns, work)
        for a in range(d):
            root = theta[j, MATRIX + a * is_full, a]
            if is_full:
                for b in range(a):
                    gradient[at] += item(work, (_OUTPUT, a, b))
                    counts[at] += count
                    at += 1
            plain = (stats[j, MATRIX, a] + count * columns[RIDGE, a]) * root * root
            excess = ((work[_OUTPUT, a, a] if is_full else plain) - count) / _ROOT_2
            gradient[at] += excess if shape <= DIAG else excess / math.sqrt(d)
            if shape <= DIAG or a == d - 1:
                counts[at] += count
                if (is_free or j == k - 1) and root * root * columns[FLOOR, a] > 0.999999:
                    gradient[at] = max(gradient[at], 0.0)  # its floor is an active bound
                at += 1
    if form[HAS_TAILS]:
        df, slope = theta[0, HEAD, DF], stats[0, HEAD, DF_SLOPE]
        is_held = df >= MOST_DF if slope > 0.0 else df <= LEAST_DF
        gradient[-1], counts[-1] = 0.0 if is_held else 0.5 * df * slope, n * df_information(df, d)


@helper
def _whiten_scatter(
    theta: Floats, stats: Floats, j: int, d: int, columns: Floats, work: Floats
) -> None:
    """Leave W S Wᵀ in work[_OUTPUT], as W (W S)ᵀ."""
    for a in range(d):
        for b in range(a + 1):
            store(work, (_INPUT, a, b), item(stats, (j, MATRIX + a, b)))
            store(work, (_INPUT, b, a), item(stats, (j, MATRIX + a, b)))
        work[_INPUT, a, a] += stats[j, HEAD, WEIGHT] * columns[RIDGE, a]
    for side in range(2):
        for a in range(d):
            for b in range(0, a + 1 if side else d, NARROW):
                entries = narrow_of(0.0)
                for c in range(a + 1):
                    entries += narrow(work, (_INPUT, c, b)) * item(theta, (j, MATRIX + a, c))
                store(work, (_OUTPUT, a, b), entries)
        if side == 0:
            for a in range(d):
                for b in range(d):
                    store(work, (_INPUT, b, a), item(work, (_OUTPUT, a, b)))


@kernel
def take_step(
    theta: Floats,
    stats: Floats,
    step: Floats,
    least: float,
    form: Ints,
    columns: Floats,
    work: Floats,
    out: Floats,
) -> int:
    """Move `theta`, whose statistics are `stats`, into `out`.

    Returns SOUND_STEP; or a component that turns singular, or whose weight or variance shrinks by
    more than the factor `least`.
    """
    d, k, is_full = form[D], theta.shape[0], form[SHAPE] == FULL
    rest, weights, total = 1.0, 0.0, 0.0
    for j in range(k):
        first = 1 + j * (1 + d)
        if not 1.0 + step[first] > least:
            return j
        rest -= theta[j, HEAD, WEIGHT]
        total += stats[j, HEAD, WEIGHT]
        out[j, HEAD, WEIGHT] = theta[j, HEAD, WEIGHT] * (1.0 + step[first])
        weights += out[j, HEAD, WEIGHT]
        for a in range(d):
            row, shift = MATRIX + a * is_full, step[first + 1 + a]
            if is_full:
                for b in range(a):
                    shift -= item(theta, (j, row, b)) * item(work, (_INPUT, 0, b))
            work[_INPUT, 0, a] = shift / theta[j, row, a]
            out[j, MEAN, a] = theta[j, MEAN, a] + work[_INPUT, 0, a]
    if form[HAS_BACKGROUND]:
        weights += max(rest * max(1.0 + step[0], least), _LEAST_BACKGROUND)
    for j in range(k):
        out[j, HEAD, WEIGHT] /= weights
        out[j, HEAD, PRIOR_ROWS] = stats[j, HEAD, PRIOR_ROWS]
        if form[HAS_TAILS]:
            df = theta[0, HEAD, DF] * math.exp(min(max(step[-1], -_DF_STEP), _DF_STEP))
            out[j, HEAD, DF] = min(max(df, LEAST_DF), MOST_DF)
        is_free = form[SIGMA_KIND] == FREE
        if is_free or (j == 0 and form[SIGMA_KIND] != KNOWN):
            _fill_change(stats, step, j, j + 1 if is_free else k, total, form, work)
            if not _rewhiten(theta, stats, j, least, form, columns, work, out):
                return j
            continue
        source = theta if form[SIGMA_KIND] == KNOWN else out
        for row in range(MATRIX, theta.shape[1]):
            for b in range(0, d, NARROW):
                store(out, (j, row, b), narrow(source, (0, row, b)))
    return SOUND_STEP


@helper
def _fill_change(
    stats: Floats, step: Floats, first: int, end: int, total: float, form: Ints, work: Floats
) -> None:
    """Put the upper triangle of I + V - uuᵀ in work[_INPUT], for components of one covariance."""
    d, k, shape = form[D], stats.shape[0], form[SHAPE]
    is_full = shape == FULL
    at = 1 + k * (1 + d) + first * (d * (d + 1) // 2 if is_full else d if shape == DIAG else 1)
    for a in range(d):
        if is_full:
            for b in range(a):
                store(work, (_INPUT, b, a), item(step, (at + b,)))
            at += a
        work[_INPUT, a * is_full, a] = 1.0 + step[at] * math.sqrt(2.0 if shape <= DIAG else 2.0 / d)
        at += shape <= DIAG
    for j in range(first, end):
        count, u = stats[j, HEAD, WEIGHT], 2 + j * (1 + d)
        rows = count + stats[j, HEAD, PRIOR_ROWS] if end - first == 1 else total
        share = (count + stats[j, HEAD, SURPLUS]) / rows
        for a in range(d):
            row, scaled = a * is_full, share * step[u + a]
            for b in range(a, d if is_full else a + 1):
                entry = item(work, (_INPUT, row, b)) - scaled * item(step, (u + b,))
                store(work, (_INPUT, row, b), entry)
    if shape > DIAG:
        mean = 0.0
        for a in range(d):
            mean += work[_INPUT, 0, a] / d
        for a in range(d):
            work[_INPUT, 0, a] = mean


@helper
def _rewhiten(
    theta: Floats,
    stats: Floats,
    j: int,
    least: float,
    form: Ints,
    columns: Floats,
    work: Floats,
    out: Floats,
) -> bool:
    """With UᵀU the change in work[_INPUT], the new W is U⁻ᵀW. Both come from one elimination."""
    d, is_full = form[D], form[SHAPE] == FULL
    rows = stats[j, HEAD, WEIGHT] + stats[j, HEAD, PRIOR_ROWS]
    for a in range(d):
        row = a * is_full
        root = theta[j, MATRIX + row, a]
        if is_full:
            for b in range(a // NARROW * NARROW, d, NARROW):
                entries = narrow(work, (_INPUT, a, b))
                for c in range(a):
                    entries = entries - narrow(work, (_OUTPUT, c, b)) * item(work, (_OUTPUT, c, a))
                store(work, (_INPUT, a, b), entries)
        pivot = work[_INPUT, row, a]
        lowest = columns[FLOOR, a] * root * root
        if pivot < least and lowest < least:
            return False
        pivot = max(pivot, lowest)
        moment = stats[j, MATRIX + row, a] / rows if form[SHAPE] <= DIAG else 0.0
        # The other terms are what rounding leaves of the old variance, and of the mean.
        rounding = (_SINGULAR * moment + (1e-15 * theta[j, MEAN, a]) ** 2 + 1e-200) * root * root
        if not pivot > rounding + 1e-15:
            if not form[HAS_RIDGE]:
                return False
            pivot = rounding + 1e-15
        scale = 1.0 / math.sqrt(pivot)
        if not is_full:
            out[j, MATRIX, a] = root * scale
            continue
        for b in range(a // NARROW * NARROW, d, NARROW):
            store(work, (_OUTPUT, a, b), narrow(work, (_INPUT, a, b)) * scale)
        for b in range(0, a + 1, NARROW):
            entries = narrow(theta, (j, MATRIX + a, b))
            for c in range(b, a):
                entries = entries - narrow(out, (j, MATRIX + c, b)) * item(work, (_OUTPUT, c, a))
            store(out, (j, MATRIX + a, b), entries * scale)
    return True
