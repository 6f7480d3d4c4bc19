"""Spikes are not answers: the floor under a free sigma, and the penalty that ranks maxima."""

import math

import numpy as np

from pcfmix._compiled.jit import either, helper, kernel
from pcfmix._util.arrays import Floats, Ints
from pcfmix.data.points import count_below
from pcfmix.inference.criteria import FEWEST_VALUES
from pcfmix.model.model import FREE, KNOWN
from pcfmix.model.rules import LOG_SIGMA, LOG_WEIGHT, MEAN, Rules, is_given
from pcfmix.univariate.solver.evaluate import LEAST_SEEN
from pcfmix.univariate.solver.observations import LOWER, UPPER, Observations
from pcfmix.univariate.solver.work import POPULATION

# The active set: which lower bound, if any, a sigma is held at.
INACTIVE = 0
TOO_FINE = 1  # the bins or cells there cannot show anything narrower
ONE_VALUE = 2  # the component is closing on one value, where the likelihood is unbounded
NO_WIDTH = 3  # the values' own errors account for all of its spread

# These thresholds are chosen by hand. The handful was then adjusted on real samples.
_LONE_PENALTY = 25.0
ONE_STEP = 0.3  # of the recording step: with a smaller sigma, nearly all values round alike
# With a smaller share in the window, a component is a slope under the others, and no peak.
# A background, if there is one, does that job.
UNSEEN, _UNSEEN_PENALTY = 1.5 * LEAST_SEEN, 10.0
# A handful is about this many values. It is more in a small sample, where a chance bump need
# not be very narrow.
_HANDFUL, _SMALL_SAMPLE = 5.0, 60.0
_THIN = 0.05  # of the mixture's standard deviation


@helper
def hold_at_floor(data: Observations, rules: Rules, theta: Floats, active_bounds: Ints) -> None:
    """Raise each loose sigma that is below its floor, and record why in `active_bounds`.

    The floor is local and has no units of its own: two distinct values must lie within two
    sigmas of the mean.
    """
    can_narrow = theta.shape[0] > 1 or data.lower.size > 0 or data.ends.size > 0
    can_spike = rules.sigma_kind == FREE and can_narrow
    for j in range(theta.shape[0]):
        is_fixed = rules.sigma_kind == KNOWN or is_given(rules, j, LOG_SIGMA)
        if is_fixed or active_bounds[j] != INACTIVE:
            continue
        if data.least_sigma > 0.0 and theta[j, LOG_SIGMA] <= math.log(data.least_sigma):
            theta[j, LOG_SIGMA], active_bounds[j] = math.log(data.least_sigma), NO_WIDTH
        if not can_spike:
            continue
        floor, reason = floor_near(data.values, data.finest, theta[j, MEAN], data.least_sigma > 0.0)
        if floor > 0.0 and theta[j, LOG_SIGMA] < math.log(floor):
            theta[j, LOG_SIGMA] = math.log(floor)
            active_bounds[j] = reason


@helper
def floor_near(values: Floats, finest: Floats, mean: float, has_errors: bool) -> tuple[float, int]:
    """The least sigma for a component at this mean, or 0, and the reason for it."""
    last = values.size - 1
    above = min(max(count_below(values, mean), 1), last)
    nearest = above - 1 if mean - values[above - 1] < values[above] - mean else above
    floor = finest[nearest]
    if floor == 0.0 and not has_errors:
        before = abs(mean - values[nearest - 1]) if nearest > 0 else np.inf
        after = abs(values[nearest + 1] - mean) if nearest < last else np.inf
        return 0.499 * min(before, after), ONE_VALUE
    return (floor if abs(mean - values[nearest]) < 8.0 * floor else 0.0), TOO_FINE


@kernel
def host_of(theta: Floats, j: int) -> int:
    """The other component whose density is highest at component j's mean."""
    host, highest = (j + 1) % theta.shape[0], -np.inf
    for other in range(theta.shape[0]):
        z = (theta[j, MEAN] - theta[other, MEAN]) * math.exp(-theta[other, LOG_SIGMA])
        height = theta[other, LOG_WEIGHT] - theta[other, LOG_SIGMA] - 0.5 * z * z
        if other != j and height > highest:
            host, highest = other, height
    return host


@helper
def spike_penalty(
    data: Observations, rules: Rules, theta: Floats, active_bounds: Ints, counts: Floats
) -> float:
    """How much log-likelihood a maximum with free sigmas owes to chance, roughly.

    Among n values a few always lie close together, and a component on m of them gains about
    m times the log of its narrowness against its host. The penalty outweighs that for under a
    handful. For more it is 0, or if they lie very close together, it fades with their number.
    It is infinite for a spike on one value among others.
    """
    k = theta.shape[0]
    penalty, log_spread = 0.0, log_deviation(theta)
    for j in range(k):
        # A component that was asked for by its place may well be empty, or nearly.
        has_place = is_given(rules, j, MEAN)
        is_faint = (has_place or rules.is_ladder) and counts[j] < 2.0 * FEWEST_VALUES
        if k > 1 and 1.0 < counts[j] < UNSEEN * counts[POPULATION] * math.exp(theta[j, LOG_WEIGHT]):
            penalty += np.inf if data.support.size and not rules.given.size else _UNSEEN_PENALTY
        if rules.sigma_kind != FREE or is_given(rules, j, LOG_SIGMA) or is_faint:
            continue
        host = host_of(theta, j)
        log_width = _log_width(data, theta[j])
        narrowness = max(theta[host, LOG_SIGMA] - log_width, 0.0)
        if active_bounds[j] == ONE_VALUE and narrowness > 0.0 and not has_place:
            return np.inf
        # On a grid, one step that stands out on a wider peak is heaping, not a population.
        is_on_host = abs(theta[j, MEAN] - theta[host, MEAN]) < 4 * math.exp(theta[host, LOG_SIGMA])
        is_one_step = math.exp(theta[j, LOG_SIGMA]) < ONE_STEP * data.step
        if is_one_step and narrowness > 1.0 and is_on_host and counts[j] < 0.2 * data.total:
            return np.inf
        if k > 1 and (active_bounds[j] == ONE_VALUE or counts[j] < FEWEST_VALUES):
            penalty += _LONE_PENALTY
        if data.support.size:  # the background is a host too
            spread = (data.support[UPPER] - data.support[LOWER]) * min(counts[k] / counts[j], 0.3)
            narrowness = max(narrowness, math.log(spread) - log_width)
        narrowness *= spikiness(counts[j], log_width - log_spread)
        penalty += narrowness * _HANDFUL * (1.0 + _SMALL_SAMPLE / data.total) / counts[j]
    return penalty


@helper
def _log_width(data: Observations, component: Floats) -> float:
    """With the error of the values there, since no component is seen any narrower."""
    if not (data.least_sigma > 0.0 and data.variances.size):
        return component[LOG_SIGMA]
    near = min(count_below(data.values, component[MEAN]), data.values.size - 1)
    return 0.5 * math.log(math.exp(2.0 * component[LOG_SIGMA]) + max(data.variances[near], 0.0))


@either
def spikiness(count: float, log_share_of_spread: float) -> float:
    """0 for a component that is no spike. It reaches 1 at one value fewer, or at half the width."""
    thinness = (math.log(_THIN) - log_share_of_spread) / math.log(2.0)
    return min(max(_HANDFUL - count, thinness, 0.0), 1.0)


@helper
def log_deviation(theta: Floats) -> float:
    """The log of the mixture's standard deviation."""
    mean = variance = 0.0
    for j in range(theta.shape[0]):
        mean += math.exp(theta[j, LOG_WEIGHT]) * theta[j, MEAN]
    for j in range(theta.shape[0]):
        square = (theta[j, MEAN] - mean) ** 2 + math.exp(2.0 * theta[j, LOG_SIGMA])
        variance += math.exp(theta[j, LOG_WEIGHT]) * square
    return 0.5 * math.log(variance)
