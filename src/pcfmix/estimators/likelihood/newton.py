"""Damped Newton ascent from one start to one maximum of the likelihood."""

import math
from typing import NamedTuple

import numpy as np

from pcfmix.base.arrays import Floats, Ints
from pcfmix.base.jit import ZERO, helper, kernel
from pcfmix.base.linear import cholesky, copy_rows, solve
from pcfmix.data.model import FREE, LOG_SIGMA, LOG_WEIGHT, MEAN, Model, assign_slots
from pcfmix.data.observations import Observations
from pcfmix.estimators.likelihood.evaluate import evaluate, new_scratch
from pcfmix.estimators.likelihood.spikes import LOOSE, hold_at_floor, spike_penalty

_LEAST_DAMPING = 1e-13
_VANISHED = 0.02  # of one value
# A climb goes on while this many times its predicted gain, plus the slack, would reach the bar.
_HOPE, _SLACK = 10.0, 1.5


class Work(NamedTuple):
    """Memory for `climb`, for up to k components. After a climb, index 0 describes its end."""

    scratch: Floats
    derivatives: Floats  # (2, 3k + 2, 3k): see `evaluate`
    holds: Ints  # (2, k): see `spikes`
    trial: Floats  # (k, 3)
    matrices: Floats  # (2, 3k, 3k): the restricted system and its factor
    vectors: Floats  # (3, 3k): its gradient, scale and step
    slots: Ints  # (3k,)
    spent: Ints  # (1,): a running count of arithmetic, for budgets that must not depend on a clock


def new_work(k: int) -> Work:
    size = 3 * k
    return Work(
        new_scratch(k),
        np.zeros((2, size + 2, size)),
        np.zeros((2, k), dtype=np.int64),
        np.empty((k, 3)),
        np.empty((2, size, size)),
        np.empty((3, size)),
        np.empty(size, dtype=np.int64),
        np.zeros(1, dtype=np.int64),
    )


class Effort(NamedTuple):
    """When a climb stops."""

    tolerance: float  # on the remaining gain in total log-likelihood
    evaluations: int
    bar: float  # give up once this log-likelihood is clearly out of reach
    rough_start: bool  # begin with an EM step, which needs no nearby maximum
    pinned: int = -1  # 3j + field of a parameter to keep as it starts, for profiles


@kernel
def climb(
    data: Observations, model: Model, theta: Floats, work: Work, effort: Effort
) -> tuple[float, float, bool]:
    """Move `theta` to a maximum. Return its log-likelihood, its score and whether it converged.

    The score is the log-likelihood less the spike penalty. It is -inf if a component
    vanished or collapsed.
    """
    k = theta.shape[0]
    total = 0.0
    for weight in data.weights:
        total += weight
    trial, holds, trial_holds = work.trial[:k], work.holds[0], work.holds[1]
    free_sigmas = model.sigma_kind == FREE and (k > 1 or data.lower.size > 0)
    holds[:] = LOOSE
    copy_rows(theta, trial)

    loglik, predicted = -np.inf, 0.0
    damping, radius = (1e-3 if effort.rough_start else 0.0), 2.0
    unchecked = 2 if effort.rough_start else 1  # the start, and where its EM step leads
    size = ZERO
    converged = stalled = shortened = False
    for evaluation in range(effort.evaluations):
        work.spent[0] += data.values.size * k * (k + 8)
        normalise(trial, effort.pinned)
        for j in range(k):
            trial_holds[j] = holds[j]
        if free_sigmas:
            hold_at_floor(data, trial, trial_holds)
        reached = evaluate(data, trial, work.scratch, work.derivatives[1])
        # Near the top, rounding in the sum can hide the gain of a sound step.
        noise = 1e-14 * (abs(reached) + total)
        if evaluation < unchecked:
            if not reached > -np.inf:
                return loglik, -np.inf, False
        elif reached > loglik - noise:
            ratio = (reached - loglik + noise) / (predicted + noise)
            damping *= 0.1 if ratio > 0.7 else 0.5 if ratio > 0.3 else 2.0
            radius *= 2.0 if shortened and ratio > 0.7 else 1.0
            stalled = stalled and predicted < 2.0 * effort.tolerance
        else:
            damping, radius, stalled = max(8.0 * damping, 1e-9), max(0.25 * radius, 0.25), True
            reached = np.nan

        if reached == reached:
            loglik = reached
            is_sound = _accept(theta, total, work)
            if not is_sound and evaluation >= unchecked - 1:
                return loglik, -np.inf, False
            size = restrict(model, theta, total, effort.pinned, work)
        if converged:
            break
        copy_rows(theta, trial)
        if evaluation < unchecked - 1:
            _em_step(k, work)
            _move(trial, work)
            continue

        damping, slope, remaining = _newton_step(size, damping, work)
        least = max(effort.tolerance, (effort.bar - loglik - _SLACK) / _HOPE)
        if remaining < least and not stalled:
            # Damping hides gain along flat directions, so judge the end without it.
            damping, slope, remaining = _newton_step(size, 1e-5 * damping, work)
        converged = remaining < max(effort.tolerance, noise)
        is_hopeless = remaining < least and not (converged or stalled)
        # A careful climb takes one more step, which squares the error that is left.
        is_done = converged and (effort.rough_start or remaining < 1e-6 * effort.tolerance)
        if is_done or is_hopeless or remaining != remaining:
            break
        fraction = _shorten(size, radius, work)
        shortened = fraction < 1.0
        predicted = fraction * (slope - fraction * (slope - remaining))
        _move(trial, work)
    return loglik, loglik - (spike_penalty(theta, holds, total) if free_sigmas else 0.0), converged


@helper
def _accept(theta: Floats, total: float, work: Work) -> bool:
    """Make the trial the current point. False if a component has vanished or collapsed there."""
    k = theta.shape[0]
    derivatives, holds = work.derivatives[0], work.holds[0]
    copy_rows(work.trial[:k], theta)
    copy_rows(work.derivatives[1, : 3 * k], derivatives)
    copy_rows(work.derivatives[1, -2:], derivatives[-2:])
    any_held = False
    for j in range(k):
        # A sigma leaves its floor as soon as the data would widen it.
        holds[j] = work.holds[1, j] if derivatives[-1, 3 * j + LOG_SIGMA] < 0.0 else LOOSE
        any_held |= holds[j] != LOOSE
    for j in range(k):
        if total * math.exp(theta[j, LOG_WEIGHT]) < _VANISHED:
            return False
    return not any_held or spike_penalty(theta, holds, total) < np.inf


@helper
def _newton_step(size: int, damping: float, work: Work) -> tuple[float, float, float]:
    """Solve for the step, with more damping if the surface is not concave.

    Returns the damping used, the slope along the step, and the gain that it predicts.
    """
    factor, gradient, step = work.matrices[1], work.vectors[0], work.vectors[2]
    damping = max(damping, _LEAST_DAMPING)
    while not cholesky(work.matrices[0], damping, size, factor):
        damping *= 4.0
        if not damping < 1e100:
            return damping, np.nan, np.nan
    solve(factor, size, gradient, step)
    slope = length = 0.0
    for i in range(size):
        slope += gradient[i] * step[i]
        length += step[i] * step[i]
    return damping, slope, 0.5 * (slope + damping * length)


@helper
def normalise(theta: Floats, pinned: int) -> None:
    """Make the weights sum to one, without moving a pinned one."""
    total, room = 0.0, 1.0
    for j in range(theta.shape[0]):
        if pinned == 3 * j + LOG_WEIGHT:
            room = -math.expm1(theta[j, LOG_WEIGHT])
        else:
            total += math.exp(theta[j, LOG_WEIGHT])
    for j in range(theta.shape[0]):
        if pinned != 3 * j + LOG_WEIGHT:
            theta[j, LOG_WEIGHT] -= math.log(total / room)


@kernel
def restrict(model: Model, theta: Floats, total: float, pinned: int, work: Work) -> int:
    """Gather the derivatives onto the model's unknowns, and return how many those are.

    Each unknown is scaled by the error it would have if every value's component were known.
    So the system is near the identity for separate peaks, and heavy damping gives EM's direction.
    """
    k = theta.shape[0]
    slots, derivatives = work.slots, work.derivatives[0]
    system, gradient, scale = work.matrices[0], work.vectors[0], work.vectors[1]
    size = assign_slots(model, k, slots)
    for i in range(size):
        gradient[i] = scale[i] = 0.0
        system[i, :size] = 0.0
    for j in range(k):
        count = derivatives[-2, 3 * j] + 1e-9
        for field in range(3):
            slot = slots[3 * j + field]
            if slot >= 0:
                expected = total * math.exp(theta[j, LOG_WEIGHT])
                scale[slot] += expected if field == LOG_WEIGHT else field * count
    for i in range(size):
        scale[i] = 1.0 / math.sqrt(scale[i])
    for i in range(3 * k):
        if i == pinned or (i % 3 == LOG_SIGMA and work.holds[0, i // 3] != LOOSE):
            system[slots[i], slots[i]], scale[slots[i]] = 1.0, 0.0
    for row in range(3 * k):
        if slots[row] >= 0:
            gradient[slots[row]] += derivatives[-1, row] * scale[slots[row]]
        for column in range(row + 1):
            a, b = max(slots[row], slots[column]), min(slots[row], slots[column])
            if b >= 0:
                twice = 2.0 if a == b and row != column else 1.0
                system[a, b] += twice * derivatives[row, column] * scale[a] * scale[b]
    if pinned >= 0 and pinned % 3 == LOG_WEIGHT:
        _keep_sum_of_other_weights(theta, total, pinned // 3, work)
    return size


@helper
def _keep_sum_of_other_weights(theta: Floats, total: float, pinned: int, work: Work) -> None:
    """With one weight pinned, the rest need a Lagrange multiplier and a stiff term on their sum."""
    system, gradient, scale = work.matrices[0], work.vectors[0], work.vectors[1]
    room = -math.expm1(theta[pinned, LOG_WEIGHT])
    extra = (total - work.derivatives[0, -2, 3 * pinned]) / room - total
    for j in range(theta.shape[0]):
        a = work.slots[3 * j]
        share = math.exp(theta[j, LOG_WEIGHT]) * scale[a]
        gradient[a] -= extra * share
        system[a, a] += extra * share * scale[a]
        for other in range(j + 1):
            b = work.slots[3 * other]
            system[a, b] += (
                1e3 * total / room * share * math.exp(theta[other, LOG_WEIGHT]) * scale[b]
            )


@helper
def _em_step(k: int, work: Work) -> None:
    """EM's update is the scaled gradient, taken in weight and variance rather than their logs."""
    for i in range(3 * k):
        slot = work.slots[i]
        if slot >= 0:
            change = work.vectors[0, slot] * work.vectors[1, slot]
            if i % 3 == LOG_WEIGHT:
                change = math.log(max(1.0 + change, 1e-3))
            elif i % 3 == LOG_SIGMA:
                change = 0.5 * math.log(max(1.0 + 2.0 * change, 1e-12))
            work.vectors[2, slot] = change


@helper
def _shorten(size: int, radius: float, work: Work) -> float:
    """Undo the step's scaling, and cut it to `radius`. Return the fraction that is kept."""
    scale, step = work.vectors[1], work.vectors[2]
    longest = radius
    for i in range(size):
        longest = max(longest, abs(step[i] * scale[i]))
    for i in range(size):
        step[i] *= scale[i] * radius / longest
    return radius / longest


@helper
def _move(theta: Floats, work: Work) -> None:
    for j in range(theta.shape[0]):
        sigma = math.exp(theta[j, LOG_SIGMA])
        for field in range(3):
            slot = work.slots[3 * j + field]
            if slot >= 0:
                theta[j, field] += work.vectors[2, slot] * (sigma if field == MEAN else 1.0)
