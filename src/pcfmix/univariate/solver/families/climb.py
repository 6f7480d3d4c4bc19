"""Damped Newton ascent for components of any families, within bounds on every parameter."""

import math
from typing import NamedTuple

import numpy as np

from pcfmix._compiled.jit import ZERO, helper, kernel
from pcfmix._compiled.linear import copy_rows
from pcfmix._util.arrays import Floats, Ints
from pcfmix.model.model import FREE, KNOWN, SHARED
from pcfmix.univariate.solver import newton
from pcfmix.univariate.solver.families.densities import (
    BACKGROUND,
    CENTRE,
    FIELD_COUNTS,
    FIELDS,
    GAMMA,
    IS_LOG,
    KIND,
    LOG_SCALE,
    LOG_WEIGHT,
    LOGISTIC,
    SKEW,
    TAIL,
    WIDTH,
    top_of,
)
from pcfmix.univariate.solver.families.evaluate import COUNTS, GRADIENT, Cells, evaluate, new_pages
from pcfmix.univariate.solver.newton import VANISHED, Effort
from pcfmix.univariate.solver.observations import TERMS
from pcfmix.univariate.solver.scoring import BOUNDS
from pcfmix.univariate.solver.spikes import floor_near
from pcfmix.univariate.solver.work import CURRENT, TRIAL

# By KIND, and chosen by hand. At 1,000 degrees of freedom, or a tail of 0.01, a component is all
# but a Gaussian. With a larger tail, a skewed one could put a spike on the least value.
LEAST_TAILS = (0.0, math.log(0.5), math.log(0.01), 0.0, math.log(0.02), 0.0)
MOST_TAILS = (0.0, math.log(1000.0), math.log(2.5), 0.0, math.log(100.0), 0.0)
_MOST_LEAN = 7.0  # a skew within 2e-6 of a log-normal's
_BEYOND = 3.0  # ranges of the data: how far out a centre may lie, and how large a scale may be
INFORMATION = (1.0, 1.0, 2.0, 0.2, 0.2)  # roughly that of one labelled value, on each field


class Room(NamedTuple):
    """A workspace for up to r rows, with p parameters in all. CURRENT describes a climb's end."""

    pages: Floats
    derivatives: Floats  # (2, p + 2, p): see `evaluate`
    trial: Floats  # (r, WIDTH)
    pressed: Ints  # (2, p): -1 or 1 for a parameter at its lower or upper bound
    slots: Ints  # (p,): the unknown that each parameter follows, or -1
    units: Floats  # (p,): how far a parameter moves for one of its unknown
    system: Floats  # the rest are as in `Work`
    factor: Floats
    gradient: Floats
    scale: Floats
    step: Floats


def new_room(rows: int) -> Room:
    p = FIELDS * rows
    return Room(
        new_pages(rows),
        np.zeros((2, p + 2, p)),
        np.empty((rows, WIDTH)),
        np.zeros((2, p), dtype=np.int64),
        np.empty(p, dtype=np.int64),
        np.empty(p),
        *np.empty((2, p, p)),
        *np.empty((3, p)),
    )


@kernel
def climb(
    cells: Cells, ties: Ints, theta: Floats, room: Room, effort: Effort
) -> tuple[float, bool]:
    """Move `theta` to a maximum. Returns its log-likelihood, which is -inf if a component was lost,
    and whether it converged.

    `ties` has FREE, SHARED or KNOWN for each field, for the rows that are like the first.
    """
    rows = theta.shape[0]
    trial, count = room.trial[:rows], FIELDS * rows
    copy_rows(theta, trial)
    size = _assign_slots(cells, ties, theta, room.slots)
    loglik, predicted, damping, radius = -np.inf, 0.0, 1e-2 if effort.rough_start else 0.0, 1.0
    converged = stalled = shortened = False
    for evaluation in range(effort.evaluations):
        confine(cells, ties, trial, room.pressed[TRIAL])
        reached = evaluate(cells, trial, room.pages, room.derivatives[TRIAL])
        noise = 1e-13 * (abs(reached) + cells.total)
        if reached > loglik - noise and reached > -1e200:
            if evaluation:
                ratio = (reached - loglik + noise) / (predicted + noise)
                damping, radius = newton.after_gain(ratio, damping, min(radius, 2.0), shortened)
            loglik, stalled = reached, stalled and predicted < 2.0 * effort.tolerance
            copy_rows(trial, theta)
            copy_rows(room.derivatives[TRIAL, :count, :count], room.derivatives[CURRENT])
            copy_rows(room.derivatives[TRIAL, COUNTS:, :count], room.derivatives[CURRENT, COUNTS:])
            for i in range(count):
                room.pressed[CURRENT, i] = room.pressed[TRIAL, i]
            if evaluation and ties[LOG_WEIGHT] == FREE and _has_vanished(theta, room):
                return -np.inf, False
            _restrict(cells, theta, size, room)
        elif evaluation == 0:
            break
        else:
            damping, radius = newton.after_loss(damping, radius)
            stalled = True
        if converged:
            break
        least = newton.least_gain(effort, loglik)
        damping, slope, remaining = newton.next_step(size, damping, 0.0 if stalled else least, room)
        converged = remaining < max(effort.tolerance, noise)
        # A careful climb takes one more step, which squares the error that is left.
        if (converged and effort.rough_start) or remaining != remaining:
            break
        if remaining < least and not (converged or stalled):
            break
        fraction = newton.shorten(size, radius, room)
        shortened, predicted = fraction < 1.0, fraction * (slope - fraction * (slope - remaining))
        copy_rows(theta, trial)
        for i in range(count):
            if room.slots[i] >= 0:
                trial[i // FIELDS, i % FIELDS] += room.step[room.slots[i]] * room.units[i]
    return loglik, converged


@helper
def _has_vanished(theta: Floats, room: Room) -> bool:
    found = False
    for j in range(theta.shape[0]):
        count = room.derivatives[CURRENT, COUNTS, FIELDS * j]
        found |= count < VANISHED and theta[j, KIND] != BACKGROUND
    return found


@helper
def _tie(ties: Ints, theta: Floats, j: int, field: int) -> int:
    is_like = theta[j, KIND] == theta[0, KIND] and theta[j, IS_LOG] == theta[0, IS_LOG]
    return ties[field] if is_like else FREE


@helper
def _assign_slots(cells: Cells, ties: Ints, theta: Floats, slots: Ints) -> int:
    size = ZERO
    for j in range(theta.shape[0]):
        is_background = theta[j, KIND] == BACKGROUND
        fields = int(cells.support[TERMS]) if is_background else FIELD_COUNTS[int(theta[j, KIND])]
        for field in range(FIELDS):
            tie = _tie(ties, theta, j, field)
            if field >= fields or tie == KNOWN:
                slots[FIELDS * j + field] = -1
            elif tie == SHARED and j:
                slots[FIELDS * j + field] = slots[field]
            else:
                slots[FIELDS * j + field] = size
                size += 1
    return size


@helper
def confine(cells: Cells, ties: Ints, theta: Floats, pressed: Ints) -> None:
    """Make the components' weights sum to one, and bring every parameter within its bounds."""
    total = 0.0
    for j in range(theta.shape[0]):
        total += math.exp(theta[j, LOG_WEIGHT]) if theta[j, KIND] != BACKGROUND else 0.0
    for j in range(theta.shape[0]):
        theta[j, LOG_WEIGHT] -= math.log(total)
        for field in (LOG_WEIGHT, TAIL, SKEW, CENTRE, LOG_SCALE):  # each bounds those after it
            low, high, tie = -np.inf, np.inf, _tie(ties, theta, j, field)
            if tie == SHARED and j:
                theta[j, field] = theta[0, field]
            elif tie != KNOWN:
                low, high = _bounds(cells, theta[j], field, tie == FREE)
            value = theta[j, field] = min(max(theta[j, field], low), high)
            pressed[FIELDS * j + field] = (value >= high - 1e-9) - (value <= low + 1e-9)


@helper
def _bounds(cells: Cells, component: Floats, field: int, is_free: bool) -> tuple[float, float]:
    kind, is_log = int(component[KIND]), component[IS_LOG] > 0.0
    if field == LOG_WEIGHT:
        return -math.log(cells.total) - 20.0, np.inf
    if kind == BACKGROUND:
        return -BOUNDS[min(field, 2)], BOUNDS[min(field, 2)]
    if field == TAIL or (field == SKEW and kind == LOGISTIC):
        return LEAST_TAILS[kind], MOST_TAILS[kind]
    if field == SKEW:
        return -_MOST_LEAN, _MOST_LEAN
    low, high = cells.ranges[int(is_log), 0], cells.ranges[int(is_log), 1]
    reach, centre = _BEYOND * (high - low), component[CENTRE]
    if field == CENTRE:
        return low - reach, high + reach
    floor = 1e-15 * (math.exp(centre) if kind == GAMMA else abs(centre)) + 1e-150
    floor = max(floor, 1e-3 * cells.least_error)
    if is_free and kind != LOGISTIC:  # whose scale is only that of its cusp
        shift, width = top_of(component)
        top = centre + shift * math.exp(component[LOG_SCALE])
        place = math.exp(min(top, 300.0)) + cells.zero if is_log else top
        near = floor_near(cells.places, cells.finest, place, cells.least_error > 0.0)[0]
        if is_log and kind != GAMMA:  # near 0, the values' spacing says little of their logs'
            near = min(near / (place - cells.zero + 1e-300), 0.5)
        floor = max(floor, near / width)
    most = centre + 2.5 if kind == GAMMA else math.log(reach)
    return min(math.log(floor), most), most


@helper
def _restrict(cells: Cells, theta: Floats, size: int, room: Room) -> None:
    """Gather the derivatives onto the unknowns, each scaled as in `restrictions.restrict`."""
    derivatives, slots, units = room.derivatives[CURRENT], room.slots, room.units
    system, gradient, scale, count = room.system, room.gradient, room.scale, FIELDS * theta.shape[0]
    for i in range(size):
        gradient[i] = scale[i] = room.step[i] = 0.0
        system[i, :size] = 0.0
    for i in range(count):
        j, field, units[i] = i // FIELDS, i % FIELDS, 1.0
        if field == CENTRE and theta[j, KIND] != BACKGROUND:
            log_unit = theta[j, LOG_SCALE] - (theta[j, KIND] == GAMMA) * theta[j, CENTRE]
            units[i] = math.hypot(math.exp(log_unit), cells.least_error)
        if slots[i] >= 0:
            scale[slots[i]] += (derivatives[COUNTS, FIELDS * j] + 1e-6) * INFORMATION[field]
            gradient[slots[i]] += derivatives[GRADIENT, i] * units[i]
    for i in range(size):
        scale[i] = 1.0 / math.sqrt(scale[i])
    for i in range(count):
        if slots[i] >= 0 and room.pressed[CURRENT, i] * gradient[slots[i]] > 0.0:
            system[slots[i], slots[i]], scale[slots[i]] = 1.0, 0.0
    for i in range(size):
        gradient[i] *= scale[i]
    for row in range(count):
        for column in range(row + 1):
            a, b = max(slots[row], slots[column]), min(slots[row], slots[column])
            if b < 0:
                continue
            entry = derivatives[row, column] * units[row] * units[column]
            upper, lower = theta[row // FIELDS], theta[column // FIELDS]
            if row % FIELDS == column % FIELDS == LOG_WEIGHT and upper[KIND] != BACKGROUND:
                # The weights' sum has cancelled, so a square that is flat at one holds it.
                entry += cells.total * math.exp(upper[LOG_WEIGHT] + lower[LOG_WEIGHT])
            system[a, b] += (2.0 if a == b and row != column else 1.0) * entry * scale[a] * scale[b]
