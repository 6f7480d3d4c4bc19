"""Damped Newton ascent from one start to one maximum of the likelihood.

Damping and the trust radius follow the ratio of the actual gain to the predicted one, as in the
Levenberg–Marquardt method. Their factors, and the constants here, are chosen by hand.
"""

import math
from typing import NamedTuple, Protocol

import numpy as np

from pcfmix._compiled.jit import ZERO, either, helper, kernel
from pcfmix._compiled.linear import cholesky, copy_rows, solve
from pcfmix._util.arrays import Floats
from pcfmix.model.model import SHARED
from pcfmix.model.rules import LOG_SIGMA, LOG_WEIGHT, MEAN, Rules
from pcfmix.univariate.solver.evaluate import GRADIENT, HERMITE_SUMS, evaluate
from pcfmix.univariate.solver.observations import Observations
from pcfmix.univariate.solver.restrictions import conform, restrict
from pcfmix.univariate.solver.scoring import BEND, BOUNDS, LEVEL, SLOPE
from pcfmix.univariate.solver.spikes import INACTIVE, hold_at_floor, spike_penalty
from pcfmix.univariate.solver.work import (
    CONVERGED,
    CURRENT,
    LOGLIK,
    POPULATION,
    SCORE,
    TRIAL,
    UNKNOWNS,
    Work,
)

_LEAST_DAMPING = 1e-13
VANISHED = 0.02  # of one value
# A climb goes on while this many times its predicted gain, plus the slack, would reach the bar.
_HOPE, _SLACK = 10.0, 1.5
_LONGEST_CALL = 10**9  # in the units of `Work.spent`; Ctrl-C is seen only between calls
_PER_CLIMB = 100_000  # the interpreter's share of a step, in the units of `Work.spent`


class System(Protocol):
    """The part of a workspace in which a step is solved for, as in `Work`."""

    @property
    def system(self) -> Floats: ...
    @property
    def factor(self) -> Floats: ...
    @property
    def gradient(self) -> Floats: ...
    @property
    def scale(self) -> Floats: ...
    @property
    def step(self) -> Floats: ...


class Effort(NamedTuple):
    """When a climb stops."""

    tolerance: float  # on the remaining gain in total log-likelihood
    evaluations: int
    bar: float  # give up once this log-likelihood is clearly out of reach
    rough_start: bool  # begin with an EM step, which needs no nearby maximum
    pinned: int = -1  # 3j + field of a parameter to keep as it starts, for profiles


class Outcome(NamedTuple):
    loglik: float
    score: float  # less the penalties for spikes and for the window; -inf if a component was lost
    converged: bool


class Iterate(NamedTuple):
    """A point on the likelihood surface: a mixture, its background, and the rules for its rows."""

    theta: Floats
    background: Floats
    rules: Rules
    score: float = -math.inf
    loglik: float = -math.inf

    def at(self, theta: Floats) -> Iterate:
        return Iterate(theta, self.background, self.rules)


class Surface(NamedTuple):
    """The likelihood of some observations, for Python to climb from many starts."""

    data: Observations
    work: Work
    evaluations: int = 150  # for each climb

    def climb(self, start: Iterate, pinned: int = -1, bar: float = -math.inf) -> Iterate:
        """Return the maximum above `start`. A pinned start must be a near one."""
        theta, background = start.theta.copy(), start.background.copy()
        self.work.spent[0] += _PER_CLIMB
        effort = Effort(0.004, self.evaluations, bar, pinned < 0, pinned)
        loglik, score, _ = climb(self.data, start.rules, theta, background, self.work, effort)
        # A component that has faded away leaves a sound fit of the others.
        has_faded = not start.rules.is_labelled and self.work.counts[: len(theta)].min() < 0.5
        return Iterate(theta, background, start.rules, loglik if has_faded else score, loglik)


@either
def climb(
    data: Observations, rules: Rules, theta: Floats, background: Floats, work: Work, effort: Effort
) -> Outcome:
    """Move `theta` to a maximum, and with it the terms of the `background`, if there is one."""
    k = theta.shape[0]
    thetas, backgrounds = theta.reshape((1, k, 3)), background.reshape((1, 3))
    _climb_rest(ZERO, data, rules, thetas, k, backgrounds, work, effort)
    end = work.results[0]
    return Outcome(float(end[LOGLIK]), float(end[SCORE]), bool(end[CONVERGED] > 0.0))


@either
def climb_far(
    data: Observations, rules: Rules, theta: Floats, background: Floats, work: Work, effort: Effort
) -> Outcome:
    """`climb` from a near start, in stages if it may take long."""
    steps = min(_steps_in_one_call(data, theta.shape[0]), effort.evaluations)
    stage = Effort(effort.tolerance, steps, effort.bar, effort.rough_start, effort.pinned)
    end = Outcome(-math.inf, -math.inf, False)
    for _ in range(effort.evaluations // steps):
        before, end = end, climb(data, rules, theta, background, work, stage)
        if end.converged or end.score == -math.inf or not end.loglik > before.loglik:
            break
    return end


@either
def climb_each(
    data: Observations,
    rules: Rules,
    thetas: Floats,
    k: int,
    backgrounds: Floats,
    work: Work,
    effort: Effort,
) -> None:
    """`climb` from the first k rows of each start, which must beat the earlier ones too.

    `work.results` gets each outcome, and the number of unknowns in `work.system`.
    """
    together = max(_steps_in_one_call(data, k) // effort.evaluations, 1)
    for first in range(0, thetas.shape[0], together):
        _climb_rest(first, data, rules, thetas[: first + together], k, backgrounds, work, effort)


@either
def _steps_in_one_call(data: Observations, k: int) -> int:
    cost = data.values.size * k * (k + 8) * (8 if data.lower.size else 1) + 10 * k * k * k
    return max(_LONGEST_CALL // cost, 6)


@kernel
def _climb_rest(
    first: int,
    data: Observations,
    rules: Rules,
    thetas: Floats,
    k: int,
    backgrounds: Floats,
    work: Work,
    effort: Effort,
) -> None:
    """Climb the starts from `first` on. The earlier ones have their results already.

    This is the one kernel that holds the solver, since each such kernel takes seconds to compile.
    """
    tolerance, evaluations, bar, rough_start, pinned = effort
    for i in range(thetas.shape[0]):
        row = work.results[i]
        if i >= first:
            effort = Effort(tolerance, evaluations, bar, rough_start, pinned)
            end = _climb(data, rules, thetas[i, :k], backgrounds[i], work, effort)
            row[LOGLIK], row[SCORE], row[CONVERGED], row[UNKNOWNS] = end
        bar = max(bar, row[SCORE])


@helper
def _climb(
    data: Observations, rules: Rules, theta: Floats, background: Floats, work: Work, effort: Effort
) -> tuple[float, float, bool, int]:
    k, total = theta.shape[0], data.total
    rows = with_background(data, theta, background, work)
    here, trial = work.thetas[CURRENT, :rows], work.thetas[TRIAL, :rows]
    active_bounds, trial_bounds = work.active_bounds[CURRENT], work.active_bounds[TRIAL]
    active_bounds[:] = INACTIVE
    if effort.rough_start and data.support.size and background[LEVEL] < -math.log(total):
        here[k, LEVEL], here[k, SLOPE], here[k, BEND] = -math.log(total), 0.0, 0.0  # a new chance
    copy_rows(here, trial)

    loglik, window_penalty, predicted = -np.inf, 0.0, 0.0
    damping, radius = (1e-3 if effort.rough_start else 0.0), 2.0
    unchecked = 2 if effort.rough_start else 1  # the start, and where its EM step leads
    size = ZERO
    converged = stalled = shortened = False
    for evaluation in range(effort.evaluations):
        work.spent[0] += data.values.size * k * (k + 8)
        shift = conform(rules, trial[:k], effort.pinned)
        if data.support.size:
            for field in range(3):
                term = trial[k, field] + (shift if field == LEVEL else 0.0)
                trial[k, field] = min(max(term, -BOUNDS[field]), BOUNDS[field])
        for j in range(k):
            trial_bounds[j] = active_bounds[j]
        hold_at_floor(data, rules, trial[:k], trial_bounds)
        value = evaluate(data, trial, work.scratch, work.derivatives[TRIAL])
        reached, is_accepted = value.loglik, True
        # Near the top, rounding in the sum can hide the gain of a sound step.
        noise = 1e-14 * (abs(reached) + total)
        if evaluation < unchecked:
            if not reached > -np.inf:
                return loglik, -np.inf, False, ZERO
        elif reached > loglik - noise:
            ratio = (reached - loglik + noise) / (predicted + noise)
            damping, radius = after_gain(ratio, damping, radius, shortened)
            stalled = stalled and predicted < 2.0 * effort.tolerance
        else:
            damping, radius = after_loss(damping, radius)
            stalled, is_accepted = True, False

        if is_accepted:
            loglik, window_penalty, work.counts[POPULATION] = value
            copy_rows(trial, here)
            copy_rows(trial[:k], theta)
            if data.support.size:
                for field in range(3):
                    background[field] = trial[k, field]
            if not _accept(data, rules, theta, work) and evaluation >= unchecked - 1:
                return loglik + window_penalty, -np.inf, False, ZERO
            size = restrict(data, rules, theta, effort.pinned, work)
        if converged:
            break
        copy_rows(here, trial)
        if evaluation < unchecked - 1:
            _em_step(k, 0.05 if data.ends.size else 1e-12, work)
            _move(trial, k, work)
            continue

        least = least_gain(effort, loglik)
        damping, slope, remaining = next_step(size, damping, 0.0 if stalled else least, work)
        converged = remaining < max(effort.tolerance, noise)
        is_hopeless = remaining < least and not (converged or stalled)
        # A careful climb takes one more step, which squares the error that is left.
        is_done = converged and (effort.rough_start or remaining < 1e-6 * effort.tolerance)
        if is_done or is_hopeless or remaining != remaining:
            break
        fraction = shorten(size, radius, work)
        shortened = fraction < 1.0
        predicted = fraction * (slope - fraction * (slope - remaining))
        _move(trial, k, work)
    score = loglik - spike_penalty(data, rules, theta, active_bounds, work.counts)
    return loglik + window_penalty, score, converged, size


@helper
def with_background(data: Observations, theta: Floats, background: Floats, work: Work) -> int:
    """Put the components and any background in `work.thetas[CURRENT]`, and count those rows."""
    k = theta.shape[0]
    copy_rows(theta, work.thetas[CURRENT])
    for field in range(3):
        work.thetas[CURRENT, k, field] = background[field]
    return k + 1 if data.support.size else k


@helper
def _accept(data: Observations, rules: Rules, theta: Floats, work: Work) -> bool:
    """Make the trial's derivatives current. False if a component has vanished or collapsed."""
    k = theta.shape[0]
    rows = k + 1 if data.support.size else k
    derivatives, active_bounds = work.derivatives[CURRENT], work.active_bounds[CURRENT]
    copy_rows(work.derivatives[TRIAL, : 3 * rows], derivatives)
    copy_rows(work.derivatives[TRIAL, HERMITE_SUMS:], derivatives[HERMITE_SUMS:])
    common = 0.0
    for j in range(rows):
        work.counts[j] = max(derivatives[HERMITE_SUMS, 3 * j] - derivatives[GRADIENT, 3 * j], 1e-12)
        if j < k:
            common += derivatives[GRADIENT, 3 * j + LOG_SIGMA]
    may_be_spike, has_vanished = data.step > 0.0, False
    for j in range(k):
        # A sigma leaves its floor as soon as the data would widen it.
        slope = common if rules.sigma_kind == SHARED else derivatives[GRADIENT, 3 * j + LOG_SIGMA]
        active_bounds[j] = work.active_bounds[TRIAL, j] if slope < 0.0 else INACTIVE
        may_be_spike |= active_bounds[j] != INACTIVE
        has_vanished |= work.counts[j] < VANISHED and k > 1 and not rules.given.size
    if has_vanished:
        return False
    if may_be_spike:
        return spike_penalty(data, rules, theta, active_bounds, work.counts) < np.inf
    return True


@helper
def after_gain(ratio: float, damping: float, radius: float, was_short: bool) -> tuple[float, float]:
    """The next damping and radius, from the ratio of a step's gain to what it promised."""
    factor = 0.1 if ratio > 0.7 else 0.5 if ratio > 0.3 else 2.0
    return factor * damping, 2.0 * radius if was_short and ratio > 0.7 else radius


@helper
def after_loss(damping: float, radius: float) -> tuple[float, float]:
    return max(8.0 * damping, 1e-9), max(0.25 * radius, 0.25)


@helper
def least_gain(effort: Effort, loglik: float) -> float:
    """What a step must promise for the climb to go on."""
    return max(effort.tolerance, (effort.bar - loglik - _SLACK) / _HOPE)


@helper
def next_step(size: int, damping: float, least: float, work: System) -> tuple[float, float, float]:
    """Damping hides gain along flat directions, so a promise below `least` is checked without."""
    damping, slope, remaining = _newton_step(size, damping, work)
    if remaining < least:
        return _newton_step(size, 1e-5 * damping, work)
    return damping, slope, remaining


@helper
def _newton_step(size: int, damping: float, work: System) -> tuple[float, float, float]:
    """Solve for the step, with more damping if the surface is not concave.

    Returns the damping used, the slope along the step, and the gain that it predicts.
    """
    factor, gradient, step = work.factor, work.gradient, work.step
    damping = max(damping, _LEAST_DAMPING)
    while not cholesky(work.system, damping, size, factor):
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
def _em_step(k: int, least_variance: float, work: Work) -> None:
    """EM's update is the scaled gradient, taken in weight and variance rather than their logs."""
    for i in range(3 * k + 3):
        slot = work.slots[i]
        if slot >= 0:
            change = work.gradient[slot] * work.scale[slot]
            if i % 3 == LOG_WEIGHT:
                change = math.log(max(1.0 + change, 1e-3))
            elif i > 3 * k:  # the background's shape has no such update
                change = 0.0
            elif i % 3 == LOG_SIGMA:
                change = 0.5 * math.log(max(1.0 + 2.0 * change, least_variance))
            work.step[slot] = change


@helper
def shorten(size: int, radius: float, work: System) -> float:
    """Undo the step's scaling, and cut it to `radius`. Return the fraction that is kept."""
    scale, step = work.scale, work.step
    longest = radius
    for i in range(size):
        longest = max(longest, abs(step[i] * scale[i]))
    for i in range(size):
        step[i] *= scale[i] * radius / longest
    return radius / longest


@helper
def _move(theta: Floats, k: int, work: Work) -> None:
    for j in range(theta.shape[0]):
        sigma = math.exp(theta[j, LOG_SIGMA]) if j < k else 1.0
        for field in range(3):
            slot = work.slots[3 * j + field]
            if slot >= 0:
                theta[j, field] += work.step[slot] * (sigma if field == MEAN else 1.0)
