"""EM, accelerated by limited-memory BFGS. With an empty memory, the step is EM's own.

`advance` takes the statistics at one point and names the next. The caller makes the passes, so
the same code serves a subsample, threads and a cluster.
"""

import math

from pcfmix._compiled.jit import helper, kernel, plain_int, summing_helper
from pcfmix._compiled.lanes import NARROW, item, narrow, store
from pcfmix._util.arrays import Floats, Ints
from pcfmix.multivariate.solver.layout import (
    BACKGROUND_COUNT,
    FEWEST_ROWS,
    HAS_RIDGE,
    HEAD,
    LOGLIK,
    WEIGHT,
)
from pcfmix.multivariate.solver.steps import SOUND_STEP, find_gradient, take_step

# What `advance` returns, unless it is the number of a component that has collapsed.
RUNNING, CONVERGED = -1, -2
# Entries of `state`. Those before STORED are set at the start of each climb.
TOLERANCE, BAR, BEST, _STRETCH, _CALM, _IS_EM, STORED, _NEWEST, _REFUSALS = range(9)
STATE_SIZE = 9
# Rows of `vectors`. Pairs of a step and its change in gradient follow.
_GRADIENT, _COUNTS, _STEP, _FRESH, FIRST_PAIR = map(plain_int, range(5))
# Rows of `products`, named as in the two-loop recursion: 1 / (s·y), and the first loop's factors.
_RHO, _ALPHA = range(2)
# Pages of `points`.
TRIAL, ACCEPTED, ACCEPTED_STATS = range(3)

# Chosen by hand.
_LONGEST_REMEMBERED = 0.7  # beyond it, a step says little about the curvature at its end
_LEAST_FACTOR = 0.3  # on a weight or a variance, in a step other than EM's
_FAR_BELOW = 0.003  # of the distance to the bar: a slower climb will not reach it


def begin(state: Floats, tolerance: float, bar: float) -> None:
    """Start a climb, keeping whatever curvature is remembered."""
    state[TOLERANCE], state[BAR], state[BEST] = tolerance, bar, -math.inf
    state[_STRETCH], state[_CALM], state[_IS_EM] = 0.0, 0.0, 1.0


@kernel
def advance(
    points: Floats,
    stats: Floats,
    form: Ints,
    columns: Floats,
    state: Floats,
    vectors: Floats,
    products: Floats,
    work: Floats,
) -> int:
    """Accept or refuse points[TRIAL], whose statistics these are, and replace it with the next."""
    trial, accepted, kept = points[TRIAL], points[ACCEPTED], points[ACCEPTED_STATS]
    loglik, size = stats[0, HEAD, LOGLIK], vectors.shape[1]
    gain = loglik - state[BEST]
    if state[_IS_EM] or gain > -1e-13 * abs(loglik):
        n, lightest = stats[0, HEAD, BACKGROUND_COUNT], 0
        for j in range(trial.shape[0]):
            n += stats[j, HEAD, WEIGHT]
            if stats[j, HEAD, WEIGHT] < stats[lightest, HEAD, WEIGHT]:
                lightest = j
        _copy(trial, accepted)
        _copy(stats, kept)
        state[BEST], state[_REFUSALS] = loglik, 0.0
        fewest = form[FEWEST_ROWS] - 0.1 if form[FEWEST_ROWS] > 1 and not form[HAS_RIDGE] else 1e-6
        if not stats[lightest, HEAD, WEIGHT] > fewest:
            return lightest
        find_gradient(accepted, kept, form, columns, work, vectors[_FRESH], vectors[_COUNTS])
        for at in range(size):  # for each row, so that the memory suits a sample of any size
            vectors[_FRESH, at] /= n
            vectors[_COUNTS, at] /= n
        if gain < 1e300 and not form[HAS_RIDGE]:  # a ridge's steps follow no gradient
            _remember(state, vectors, products)
        for at in range(size):
            vectors[_GRADIENT, at] = vectors[_FRESH, at]
        _find_step(state, vectors, products)
        promise = 0.5 * n * _dot(vectors, _GRADIENT, _STEP)
        tolerance = max(state[TOLERANCE], _FAR_BELOW * (state[BAR] - loglik))
        # The promise falls short along directions not yet explored, so it must stay small.
        state[_CALM] = state[_CALM] + 1 if promise < tolerance else 0.0
        if state[_CALM] >= 3 + state[STORED] // 30 or promise < 1e-3 * tolerance:
            return CONVERGED
    else:
        state[_REFUSALS] += 1
        state[_STRETCH] = 0.0
        _add(vectors, _STEP, -0.7, _STEP)

    for attempt in range(8):
        if state[_REFUSALS] > 2 or attempt == 7:
            state[STORED] = state[_STRETCH] = 0.0
            _find_step(state, vectors, products)
        least = -1.0 if state[_IS_EM] else _LEAST_FACTOR
        collapsed = take_step(accepted, kept, vectors[_STEP], least, form, columns, work, trial)
        if collapsed == SOUND_STEP or state[_IS_EM]:
            break
        _add(vectors, _STEP, -0.5, _STEP)
    return RUNNING if collapsed == SOUND_STEP else collapsed


@helper
def _remember(state: Floats, vectors: Floats, products: Floats) -> None:
    """Store the last step and what it did to the gradient, if that shows a curvature."""
    longest = 0.0
    for at in range(vectors.shape[1]):
        longest = max(longest, abs(vectors[_STEP, at]))
    slope = _dot(vectors, _STEP, _GRADIENT)
    curvature = slope - _dot(vectors, _STEP, _FRESH)
    if longest > _LONGEST_REMEMBERED and state[_IS_EM]:
        state[STORED] = state[_STRETCH] = 0.0
    elif curvature > 1e-6 * slope > 0.0:
        slot = (int(state[_NEWEST]) + 1) % products.shape[1]
        for at in range(vectors.shape[1]):
            vectors[FIRST_PAIR + 2 * slot, at] = vectors[_STEP, at]
            vectors[FIRST_PAIR + 2 * slot + 1, at] = vectors[_GRADIENT, at] - vectors[_FRESH, at]
        products[_RHO, slot] = 1.0 / curvature
        state[_NEWEST], state[STORED] = slot, min(state[STORED] + 1, products.shape[1])
        state[_STRETCH] = 0.0
    else:  # the slope is steepening, as it does on leaving a saddle
        state[_STRETCH] = min(state[_STRETCH] + 1, 8.0)


@helper
def _find_step(state: Floats, vectors: Floats, products: Floats) -> None:
    """The two-loop recursion, around EM's division by the counts."""
    stored, memory = int(state[STORED]), products.shape[1]
    for at in range(vectors.shape[1]):
        vectors[_STEP, at] = vectors[_GRADIENT, at]
    for age in range(stored):
        slot = (int(state[_NEWEST]) - age) % memory
        products[_ALPHA, slot] = products[_RHO, slot] * _dot(vectors, FIRST_PAIR + 2 * slot, _STEP)
        _add(vectors, _STEP, -products[_ALPHA, slot], FIRST_PAIR + 2 * slot + 1)
    for at in range(vectors.shape[1]):
        vectors[_STEP, at] /= vectors[_COUNTS, at]
    for age in range(stored - 1, -1, -1):
        slot = (int(state[_NEWEST]) - age) % memory
        back = products[_RHO, slot] * _dot(vectors, FIRST_PAIR + 2 * slot + 1, _STEP)
        _add(vectors, _STEP, products[_ALPHA, slot] - back, FIRST_PAIR + 2 * slot)
    _add(vectors, _STEP, 2.0 ** state[_STRETCH] - 1.0, _STEP)
    state[_IS_EM] = stored == 0 and state[_STRETCH] == 0.0


@summing_helper
def _dot(vectors: Floats, left: int, right: int) -> float:
    product = 0.0
    for at in range(vectors.shape[1]):
        product += item(vectors, (left, at)) * item(vectors, (right, at))
    return product


@helper
def _add(vectors: Floats, target: int, factor: float, source: int) -> None:
    for at in range(vectors.shape[1]):
        moved = item(vectors, (target, at)) + factor * item(vectors, (source, at))
        store(vectors, (target, at), moved)


@helper
def _copy(source: Floats, target: Floats) -> None:
    for at in range(0, source.size, NARROW):
        store(target, (0, 0, at), narrow(source, (0, 0, at)))
