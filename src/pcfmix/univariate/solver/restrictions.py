"""Keep the solver's points and steps within the model.

`pinned` is 3j + field of one more parameter to keep as it is, or -1.
"""

import math

from pcfmix._compiled.jit import either, helper, kernel, plain_int
from pcfmix._util.arrays import Floats, Ints
from pcfmix.model.model import FREE, KNOWN
from pcfmix.model.rules import LABEL, LOG_SIGMA, LOG_WEIGHT, MEAN, Rules, assign_slots, is_given
from pcfmix.univariate.solver.evaluate import GRADIENT, HERMITE_SUMS
from pcfmix.univariate.solver.observations import TERMS, Observations
from pcfmix.univariate.solver.scoring import BOUNDS
from pcfmix.univariate.solver.spikes import INACTIVE, hold_at_floor, spike_penalty
from pcfmix.univariate.solver.work import CURRENT, Work

NONE_PINNED = plain_int(-1)
_FADED = 1e-4  # of one value: an emptier row is left where it is. Chosen by hand.
_STIFF = 1e8  # curvature, beside about 1, that keeps a step on the ladder. Chosen by hand.


@either
def put_component(
    rules: Rules, weight: float, mean: float, sigma: float, component: Floats
) -> None:
    component[LOG_WEIGHT] = 0.0 if rules.equal_weights else math.log(weight)
    component[MEAN] = mean
    component[LOG_SIGMA] = math.log(rules.known_sigma if rules.sigma_kind == KNOWN else sigma)


@helper
def conform(rules: Rules, theta: Floats, pinned: int) -> float:
    """Impose the given values, the ladder, and weights that sum to one.

    Returns what was added to every log-weight, or 0 if some were kept.
    """
    k = theta.shape[0]
    total, room = 0.0, 1.0
    for j in range(k):
        for field in range(3):
            if is_given(rules, j, field):
                theta[j, field] = rules.given[j, field]
        if pinned == 3 * j:
            room = room - 1.0 - math.expm1(theta[j, LOG_WEIGHT])
        elif is_given(rules, j, LOG_WEIGHT):
            room -= math.exp(theta[j, LOG_WEIGHT])
        else:
            total += math.exp(theta[j, LOG_WEIGHT])
    for j in range(k):
        if not _is_kept(rules, j, pinned):
            theta[j, LOG_WEIGHT] -= math.log(total / room)
    if rules.is_ladder and k > 2:
        _onto_ladder(rules, theta, pinned)
    return -math.log(total) if room == 1.0 else 0.0


@helper
def _is_kept(rules: Rules, j: int, pinned: int) -> bool:
    return pinned == 3 * j or is_given(rules, j, LOG_WEIGHT)


@helper
def _onto_ladder(rules: Rules, theta: Floats, pinned: int) -> None:
    """Move the means to their weighted line, which passes through a pinned one."""
    k = theta.shape[0]
    total = rung = mean = across = along = 0.0
    for j in range(k):
        weight = math.exp(theta[j, LOG_WEIGHT] - 2.0 * theta[j, LOG_SIGMA])
        total += weight
        rung += weight * rules.given[j, LABEL]
        mean += weight * theta[j, MEAN]
    rung, mean = rung / total, mean / total
    if pinned >= 0 and pinned % 3 == MEAN:
        rung, mean = rules.given[pinned // 3, LABEL], theta[pinned // 3, MEAN]
    for j in range(k):
        weight = math.exp(theta[j, LOG_WEIGHT] - 2.0 * theta[j, LOG_SIGMA])
        across += weight * (rules.given[j, LABEL] - rung) * (theta[j, MEAN] - mean)
        along += weight * (rules.given[j, LABEL] - rung) ** 2
    for j in range(k):
        theta[j, MEAN] = mean + (rules.given[j, LABEL] - rung) * across / along


@helper
def restrict(data: Observations, rules: Rules, theta: Floats, pinned: int, work: Work) -> int:
    """Gather the derivatives onto the model's unknowns, and return how many those are.

    Each unknown is scaled by the error it would have if every value's component were known.
    So the system is near the identity for separate peaks, and heavy damping gives EM's direction.
    """
    k = theta.shape[0]
    slots, derivatives = work.slots, work.derivatives[CURRENT]
    system, gradient, scale = work.system, work.gradient, work.scale
    size = assign_slots(rules, k, slots)
    terms = int(data.support[TERMS]) if data.support.size else 0
    for field in range(3):
        slots[3 * k + field] = size + field if field < terms else -1
    size += terms
    for i in range(size):
        gradient[i] = scale[i] = 0.0
        system[i, :size] = 0.0
    for i in range(3 * k + terms):
        j, field = i // 3, i % 3
        if slots[i] >= 0:
            # With known labels, a value has information 1 on a mean and 2 on a log-sigma.
            count = derivatives[HERMITE_SUMS, 3 * j] + 1e-9
            scale[slots[i]] += work.counts[j] if field == LOG_WEIGHT else field * count
    for i in range(size):
        scale[i] = 1.0 / math.sqrt(scale[i])
    for i in range(3 * k + terms):
        if slots[i] >= 0 and (i == pinned or _is_stuck(rules, k, i // 3, i % 3, pinned, work)):
            system[slots[i], slots[i]], scale[slots[i]] = 1.0, 0.0
    for row in range(3 * k + terms):
        if slots[row] >= 0:
            gradient[slots[row]] += derivatives[GRADIENT, row] * scale[slots[row]]
        for column in range(row + 1):
            if derivatives[row, column] == 0.0:
                continue
            a, b = max(slots[row], slots[column]), min(slots[row], slots[column])
            if b >= 0:
                twice = 2.0 if a == b and row != column else 1.0
                system[a, b] += twice * derivatives[row, column] * scale[a] * scale[b]
    if rules.given.size or (pinned >= 0 and pinned % 3 == LOG_WEIGHT):
        _keep_sum_of_free_weights(rules, theta, data.total, pinned, work)
    if rules.is_ladder and k > 2:
        _keep_to_ladder(rules, theta, pinned, work)
    return size


@helper
def _is_stuck(rules: Rules, k: int, j: int, field: int, pinned: int, work: Work) -> bool:
    """Whether a parameter is at a bound, or its row has faded away, and the data press on."""
    slopes = work.derivatives[CURRENT, GRADIENT]
    if work.counts[j] < _FADED and slopes[3 * j] <= 0.0 and pinned != 3 * j:
        is_common = rules.is_ladder if field == MEAN else rules.sigma_kind != FREE
        if j == k or field == LOG_WEIGHT or not is_common:
            return True
    if j < k:
        return field == LOG_SIGMA and work.active_bounds[CURRENT, j] != INACTIVE
    value = work.thetas[CURRENT, k, field]
    return abs(value) >= BOUNDS[field] and value * slopes[3 * k + field] > 0.0


@helper
def _keep_sum_of_free_weights(
    rules: Rules, theta: Floats, total: float, pinned: int, work: Work
) -> None:
    """Beside kept weights, the rest need a Lagrange multiplier and a stiff term on their sum."""
    system, gradient, scale = work.system, work.gradient, work.scale
    k, room, push, kept = theta.shape[0], 0.0, 0.0, 0
    for j in range(k):
        if _is_kept(rules, j, pinned):
            kept += 1
        else:
            room += math.exp(theta[j, LOG_WEIGHT])
            push += work.derivatives[CURRENT, GRADIENT, 3 * j]
    if not kept:
        return
    for j in range(k):
        a = work.slots[3 * j]
        if a < 0:
            continue
        share = math.exp(theta[j, LOG_WEIGHT]) * scale[a]
        gradient[a] -= push / room * share
        system[a, a] += push / room * share * scale[a]
        for other in range(j + 1):
            b = work.slots[3 * other]
            if b >= 0:
                stiffness = 1e3 * total / room
                system[a, b] += stiffness * share * math.exp(theta[other, LOG_WEIGHT]) * scale[b]


@helper
def _keep_to_ladder(rules: Rules, theta: Floats, pinned: int, work: Work) -> None:
    """Project the means' gradient on a shift and a stretch, and stiffen every other direction."""
    system, gradient, scale = work.system, work.gradient, work.scale
    k, shift, stretch = theta.shape[0], work.factor[0], work.factor[1]  # free until the next step
    shift_size = stretch_size = rung = by_shift = by_stretch = 0.0
    for j in range(k):
        own = scale[work.slots[3 * j + MEAN]]
        shift[j] = math.exp(-theta[j, LOG_SIGMA]) / own if own > 0.0 else 0.0
        shift_size += shift[j] ** 2
        rung += shift[j] ** 2 * rules.given[j, LABEL]
    rung /= shift_size
    if pinned >= 0 and pinned % 3 == MEAN:  # it can only turn about the pinned mean
        rung, shift_size = rules.given[pinned // 3, LABEL], math.inf
    for j in range(k):
        stretch[j] = shift[j] * (rules.given[j, LABEL] - rung)
        stretch_size += stretch[j] ** 2
        by_shift += shift[j] * gradient[work.slots[3 * j + MEAN]]
        by_stretch += stretch[j] * gradient[work.slots[3 * j + MEAN]]
    for j in range(k):
        a = work.slots[3 * j + MEAN]
        gradient[a] = shift[j] * by_shift / shift_size + stretch[j] * by_stretch / stretch_size
        for other in range(j + 1):
            along = shift[j] * shift[other] / shift_size
            along += stretch[j] * stretch[other] / stretch_size
            identity = 1.0 if j == other else 0.0
            system[a, work.slots[3 * other + MEAN]] += _STIFF * (identity - along)


@kernel
def confine(
    data: Observations, rules: Rules, theta: Floats, active_bounds: Ints, counts: Floats
) -> float:
    """Bring `theta` within the model and above its floors, and return its penalty."""
    conform(rules, theta, NONE_PINNED)
    hold_at_floor(data, rules, theta, active_bounds)
    return spike_penalty(data, rules, theta, active_bounds, counts)
