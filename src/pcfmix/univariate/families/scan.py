"""A first look at every family, from one Gaussian fit: a climb or two for each size."""

import math
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from pcfmix._util.arrays import Floats
from pcfmix.inference.criteria import is_overfitted
from pcfmix.model.families.family import Family
from pcfmix.model.families.gaussian import GAUSSIAN
from pcfmix.model.gaussians import shares
from pcfmix.model.model import FREE, SHARED, Model
from pcfmix.univariate.families.cells import Reading
from pcfmix.univariate.families.search import merged
from pcfmix.univariate.families.surface import SEARCH, STAY, Surface
from pcfmix.univariate.solver.families.climb import new_room
from pcfmix.univariate.solver.maximise import summary_cells
from pcfmix.univariate.solver.observations import Observations

# In BIC, for a log scale or the gamma, which add no parameter. Gaussian data gain it by chance in
# under 1% of samples, at any n: the least favourable case is Φ(-√6).
_HANDICAP = 6.0
_LOOK_AHEAD = 2  # sizes past a family's best; chosen by hand
_HASTY = SEARCH._replace(evaluations=25, tolerance=0.05)


class Glimpse(NamedTuple):
    merit: float  # BIC, with the family's handicap
    model: Model
    k: int


def handicap(family: Family) -> float:
    """So that Gaussians win ties."""
    return _HANDICAP * family.is_positive


def scan(
    reading: Reading,
    hint: Floats,
    models: Mapping[Model, Collection[int]],
    bar: float,
    tries_shared: bool,
) -> list[Glimpse]:
    """The best of each model's sizes, up to that of `hint`, the Gaussians' parameters. Best first.

    A model that is clearly short of the merit `bar`, or of an earlier model's, is left rough.
    """
    evidence, frame, found = reading.evidence, reading.frame, []
    view, room = reading.summary(summary_cells(len(hint), evidence.n)), new_room(len(hint) + 1)
    unit, shift = evidence.repeats * math.log(evidence.n), reading.outward_loglik(0.0)
    gaussians = hint / (1, 1, frame.unit)
    gaussians[:, 1] = frame.inward(hint[:, 1])
    starts: dict[bool, list[Floats]] = {}

    def price(model: Model, k: int) -> float:
        return (model.parameter_count(k) + evidence.setup.terms) * unit + handicap(model.standard)

    for model, sizes in models.items():
        if (is_log := model.standard.is_positive) not in starts:
            starts[is_log] = _each_size(view.places, view.on_scale(is_log), gaussians)
        surface, best, theta = Surface(view, model, frame, room), Glimpse(math.inf, model, 1), None
        for k, start in enumerate(starts[is_log], 1):
            if k > max(best.k + _LOOK_AHEAD, len(hint) * (best.merit > bar)):
                break
            if k not in sizes or (k > 1 and is_overfitted(model.parameter_count(k), evidence.n)):
                continue
            shared = model._replace(sigma_kind=SHARED)
            can_share = tries_shared and k > 1 and model.sigma_kind == FREE
            least = (price(shared if can_share else model, k) - min(bar, best.merit)) / 2 - shift
            end = surface.climb(surface.start(start), _HASTY._replace(bar=least - 3))
            ends = [(model, end)]
            if can_share and end.score > least:
                ends.append((shared, Surface(view, shared, frame, room).climb(end.theta, _HASTY)))
            for each, end in ends:
                if (merit := price(each, k) - 2 * (end.score + shift)) < best.merit:
                    best, theta = Glimpse(merit, each, k), end
        if theta is not None:
            if view is not reading.full and best.merit < bar + 0.01 * evidence.n:
                exact = Surface(reading.full, best.model, frame, room).climb(
                    theta.theta, STAY, False
                )
                best = best._replace(merit=best.merit + 2 * (theta.loglik - exact.loglik))
            found.append(best)
            bar = min(bar, best.merit)
    return sorted(found, key=lambda glimpse: glimpse.merit)


def _each_size(places: Observations, on_scale: Observations, gaussians: Floats) -> list[Floats]:
    """Gaussians with the moments, on this scale, of the values under the hint's: 1, 2, ... rows."""
    counts = shares(GAUSSIAN.log_terms(gaussians, places.values).clip(-1e300)) * places.weights
    counts = counts[counts.sum(axis=1) > 1e-3]
    totals = counts.sum(axis=1)
    means = counts @ on_scale.values / totals
    squares = (on_scale.values - means[:, None]) ** 2 + on_scale.finest**2
    variances = (counts * squares).sum(axis=1) / totals + (1e-9 * np.ptp(on_scale.values)) ** 2
    found = [np.column_stack([np.log(totals / totals.sum()), means, np.log(variances) / 2])]
    while len(found[-1]) > 1:
        found.append(merged(found[-1], len(found[-1]) - 1))
    return found[::-1]
