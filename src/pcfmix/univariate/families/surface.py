"""The likelihood of one model of any family, for Python to climb from many starts."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pcfmix._util.arrays import Floats, Ints
from pcfmix.model.families.family import Family
from pcfmix.model.model import FREE, KNOWN, Model
from pcfmix.model.rules import Frame, Rules
from pcfmix.univariate.families.cells import View
from pcfmix.univariate.solver.families import densities
from pcfmix.univariate.solver.families.climb import Room, climb, new_room
from pcfmix.univariate.solver.families.densities import (
    BACKGROUND,
    CENTRE,
    FIELDS,
    GAMMA,
    IS_LOG,
    KIND,
    LOG_SCALE,
    LOG_WEIGHT,
    SKEW,
    TAIL,
    WIDTH,
)
from pcfmix.univariate.solver.families.evaluate import COUNTS
from pcfmix.univariate.solver.families.scan import put_like
from pcfmix.univariate.solver.newton import Effort
from pcfmix.univariate.solver.observations import Observations
from pcfmix.univariate.solver.restrictions import confine
from pcfmix.univariate.solver.scoring import first_background
from pcfmix.univariate.solver.spikes import INACTIVE
from pcfmix.univariate.solver.work import CURRENT

KINDS = {
    "gaussian": densities.GAUSSIAN,
    "t": densities.T,
    "skewed": densities.SKEWED,
    "gamma": GAMMA,
}
# These are chosen by hand.
SEARCH = Effort(tolerance=0.01, evaluations=60, bar=-math.inf, rough_start=True)
FINISH = Effort(tolerance=1e-6, evaluations=600, bar=-math.inf, rough_start=False)
STAY = FINISH._replace(evaluations=1)
_NUDGE = 1e-5
_UNSCORED = 60.0  # nats below the bar, where a penalty cannot matter
_LONGEST_CALL = 3e6  # terms; Ctrl-C is seen only between calls


class End(NamedTuple):
    """Where a climb stopped. `theta` has a row for each component, and then for any background."""

    theta: Floats
    loglik: float = -math.inf
    converged: bool = False
    counts: Floats = np.empty((0, 2))  # the values that each row accounts for, and is expected to
    score: float = -math.inf  # less the penalty for spikes

    @property
    def components(self) -> Floats:
        return self.theta[:-1] if self.theta[-1, KIND] == BACKGROUND else self.theta


def as_rows(gaussians: Floats, kind: int, is_log: bool, lean: float = 0.0) -> Floats:
    """Components of a kind that resemble these rows of log-weight, mean and log-sigma."""
    theta = np.empty((len(gaussians), WIDTH))
    for gaussian, row in zip(gaussians, theta, strict=True):
        put_like(gaussian, kind, is_log, row)
    theta[:, SKEW] += lean * (kind == densities.SKEWED)
    return theta


def as_gaussians(theta: Floats) -> Floats:
    """Each component's log-weight, centre and log-width, on its own scale."""
    gaussians = theta[:, :TAIL].copy()
    gaussians[:, LOG_SCALE] -= (theta[:, KIND] == GAMMA) * theta[:, CENTRE]
    return gaussians


def as_parameters(theta: Floats, family: Family, frame: Frame) -> Floats:
    """The family's parameters in the data's units, from components with any axes in front."""
    found = theta[..., : TAIL + len(family.own)].copy()
    found[..., [LOG_WEIGHT, LOG_SCALE]] = np.exp(theta[..., [LOG_WEIGHT, LOG_SCALE]])
    found[..., LOG_WEIGHT] /= found[..., LOG_WEIGHT].sum(axis=-1, keepdims=True)
    found[..., TAIL:SKEW], found[..., SKEW:] = (
        np.exp(found[..., TAIL:SKEW]),
        np.tanh(found[..., SKEW:]),
    )
    if family.log:
        found[..., CENTRE] += math.log(frame.unit)
        return found
    centres = theta[..., CENTRE]
    found[..., CENTRE] = (
        np.exp(centres) * frame.unit if family.is_positive else frame.outward(centres)
    )
    found[..., LOG_SCALE] *= frame.unit
    return found


def as_theta(parameters: Floats, family: Family, frame: Frame) -> Floats:
    """The inverse of `as_parameters`."""
    theta = np.zeros((len(parameters), WIDTH))
    weights, centres, scales, *own = parameters.T
    if family.log:
        centres = centres - math.log(frame.unit)
    else:
        centres = np.log(centres / frame.unit) if family.is_positive else frame.inward(centres)
        scales = scales / frame.unit
    fields = [np.log(weights + 1e-300), centres, np.log(scales + 1e-150), *map(np.log, own[:1])]
    theta[:, : TAIL + len(own)] = np.transpose([*fields, *map(np.arctanh, own[1:])])
    theta[:, KIND], theta[:, IS_LOG] = KINDS[family.name], family.is_positive
    return theta


def background_row(terms: Floats) -> Floats:
    return np.array([[*terms, 0.0, 0.0, BACKGROUND, 0.0]])


def ties_of(model: Model) -> Ints:
    """See `climb`."""
    weights, own = KNOWN if model.equal_weights else FREE, (*model.own_kinds, FREE, FREE)[:2]
    return np.array([weights, FREE, model.sigma_kind, *own], dtype=np.int64)


class Surface:
    """Not for use across threads."""

    def __init__(self, view: View, model: Model, frame: Frame, room: Room | None = None) -> None:
        self.view, self.model, self.frame, self.family = view, model, frame, model.standard
        self.ties = ties_of(model)
        self.room = room

    @cached_property
    def places(self) -> Observations:
        """The data as points, on the scale on which the family is nearest to a Gaussian."""
        return self.view.on_scale(self.family.is_positive)

    @property
    def known_log_scale(self) -> float:
        unit = 1.0 if self.family.log else self.frame.unit
        return math.log(self.model.known_sigma / unit + 1e-9 * self.view.cells.least_error)

    def start(self, gaussians: Floats, lean: float = 0.0) -> Floats:
        return as_rows(gaussians, KINDS[self.family.name], self.family.is_positive, lean)

    def climb(self, start: Floats, effort: Effort = SEARCH, is_scored: bool = True) -> End:
        """From components, which may be followed by their background."""
        cells, model, theta = self.view.cells, self.model, start.copy()
        if cells.support.size and theta[-1, KIND] != BACKGROUND:
            theta = np.vstack([theta, background_row(first_background())])
        rows, k = len(theta), len(theta) - (cells.support.size > 0)
        if model.equal_weights:
            theta[:k, LOG_WEIGHT] = -math.log(k)
        if model.sigma_kind == KNOWN:
            theta[:k, LOG_SCALE] = self.known_log_scale
        if self.room is None or len(self.room.trial) < rows:
            self.room = new_room(rows + 3)
        cost = (cells.values.size + 8 * cells.bins.shape[1]) * rows * (1 + rows / 16)
        steps = min(max(int(_LONGEST_CALL / cost), 6), effort.evaluations)
        stage = effort if steps == effort.evaluations else effort._replace(evaluations=steps)
        loglik, converged = -math.inf, False
        for _ in range(effort.evaluations // steps):
            before = loglik
            loglik, converged = climb(cells, self.ties, theta, self.room, stage)
            if converged or not loglik > before or loglik < effort.bar:
                break
        if loglik == -math.inf:
            return End(theta)
        counts = (
            self.room.derivatives[CURRENT, COUNTS, : FIELDS * rows].reshape(rows, -1)[:, :2].copy()
        )
        is_scored &= loglik > effort.bar - _UNSCORED
        penalty = self.penalty(theta[:k], counts) if is_scored else 0.0
        return End(theta, loglik, converged, counts, loglik - penalty)

    def population(self, theta: Floats, counts: Floats) -> float:
        """The components' count, in the window or not. At most 1e6 times what is seen of them."""
        window, seen = self.view.cells.bins[:2, -1:], 1.0
        if window[0, 0] > -math.inf or window[1, 0] < math.inf:
            parameters = as_parameters(theta, self.family, self.frame)
            seen = self.family.masses(parameters, *self.frame.outward(window)).sum()
        return float(counts[: len(theta), 1].sum() / max(seen, 1e-6))

    def penalty(self, theta: Floats, counts: Floats) -> float:
        """As for Gaussians. A width that is at its floor is put just below it, to be seen there."""
        gaussians, k = as_gaussians(theta), len(theta)
        if k == 1:
            return 0.0
        if self.family.name == "skewed":
            shifts, widths = np.array(list(map(densities.top_of, theta))).T
            gaussians[:, CENTRE] += shifts * np.exp(theta[:, LOG_SCALE])
            gaussians[:, LOG_SCALE] += np.log(widths)
        gaussians[:, LOG_SCALE] -= 0.02
        tallies = np.append(counts[:k, 0], [0.0, self.population(theta, counts)]) + 1e-9
        rules = Rules(self.model.sigma_kind, 0.0, False)
        return confine(self.places, rules, gaussians, np.full(k, INACTIVE), tallies)


def moved(surface: Surface, theta: Floats, changes: Floats) -> Floats:
    """The parameters of some components after each change, which is a row of all their fields."""
    thetas = np.tile(theta, (len(changes), 1, 1))
    thetas[..., :FIELDS] += changes[:, : FIELDS * len(theta)].reshape(
        len(changes), len(theta), FIELDS
    )
    return as_parameters(thetas, surface.family, surface.frame)


def table_slopes(surface: Surface, theta: Floats, moves: Floats) -> Floats:
    """How each move, a column, changes the model's table when that is laid flat."""
    names = surface.model.names
    ends = surface.family.estimates(moved(surface, theta, _NUDGE * np.vstack([moves.T, -moves.T])))
    up, down = np.split(np.stack([ends[name] for name in names], axis=-1), 2)
    with np.errstate(invalid="ignore"):
        return (up - down).reshape(len(up), len(theta) * len(names)) / (2 * _NUDGE)
