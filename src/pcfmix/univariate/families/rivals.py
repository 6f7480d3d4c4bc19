"""The rivals of a split: one skewed or heavy-tailed component, in the place of several.

None of them has a flat top, since no test could tell that from a close pair.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pcfmix._util.arrays import Floats
from pcfmix.model.families import EVERY_FAMILY
from pcfmix.model.model import FREE, SHARED, Model
from pcfmix.univariate.families.cells import Reading
from pcfmix.univariate.families.search import merged
from pcfmix.univariate.families.surface import (
    KINDS,
    SEARCH,
    Surface,
    as_gaussians,
    as_rows,
    as_theta,
    background_row,
)
from pcfmix.univariate.solver.families.climb import new_room
from pcfmix.univariate.solver.families.densities import FIELD_COUNTS, LOGISTIC
from pcfmix.univariate.solver.maximise import summary_cells

LEAST_LEAD = 4.0  # nats, however many parameters the rival has; see the populations benchmark
_CUSPED = "sharp-topped"


class Challenge(NamedTuple):
    title: str  # of the rival
    loss: float  # of log-likelihood, with it in the components' place
    saving: int  # of parameters

    def lead_needed(self, n: float) -> float:
        """For the split to beat it, as BIC would judge."""
        return max(LEAST_LEAD, self.saving * math.log(n) / 2)


def contested(members: Sequence[int], parameters: Floats) -> list[list[int]]:
    """The parts of a peak that one population might be: each two neighbours, and all of it."""
    ordered = sorted(members, key=lambda j: parameters[j, 1])
    return [*[ordered] * (len(ordered) > 2), *map(list, pairwise(ordered))]


class Rivals:
    """Of Gaussians, on either scale. What was given of them is set free, as it is for a rival."""

    def __init__(
        self, reading: Reading, model: Model, parameters: Floats, background: Floats
    ) -> None:
        self._reading, self._family, k = reading, model.standard, len(parameters)
        kind = FREE if model.sigma_kind == FREE else SHARED
        self._model = Model(kind, standard=model.standard)
        self._view = reading.summary(2 * summary_cells(k, 30 * reading.evidence.n))
        self._room = new_room(k + 1)
        theta = as_theta(parameters, model.standard, reading.frame)
        if reading.evidence.setup.background:
            theta = np.vstack([theta, background_row(background)])
        self._split = self._surface(kind).climb(theta, SEARCH, is_scored=False)
        self._theta = self._split.theta if self._split.loglik > -math.inf else theta

    def challenges(self, part: list[int], n: float | None = None) -> Iterator[Challenge]:
        """With `n`, a rival that is clearly beaten in a sample of that size is left rough."""
        rest, theta, top = np.delete(self._theta, part, axis=0), self._theta, self._split.loglik
        others = len(self._split.components) - len(part)
        kind = self._model.sigma_kind if others else FREE
        surface, k = self._surface(kind), others + len(part)
        count = self._model.parameter_count(k) - (
            self._model.parameter_count(others) if others else -1
        )
        for title, rival in self._starts(as_gaussians(theta[part])):
            challenge = Challenge(title, math.inf, count - FIELD_COUNTS[int(rival[0, -2])])
            bar = -math.inf if n is None else top - challenge.lead_needed(n)
            start = np.vstack([rest[:others], rival, rest[others:]])
            end = surface.climb(start, SEARCH._replace(bar=bar), is_scored=False)
            yield challenge._replace(loss=top - end.loglik if top > -math.inf else 0.0)

    def _surface(self, sigma_kind: int) -> Surface:
        model = self._model._replace(sigma_kind=sigma_kind)
        return Surface(self._view, model, self._reading.frame, self._room)

    def _starts(self, gaussians: Floats) -> Iterator[tuple[str, Floats]]:
        """Each with the part's moments. Errors are known on one scale only."""
        evidence, own = self._reading.evidence, self._family
        setup, one, zero = evidence.setup, merged(gaussians, 1), self._view.cells.zero
        lean = np.exp(gaussians[:, 0]) @ (
            (gaussians[:, 1] - one[0, 1]) * np.exp(2 * gaussians[:, 2])
        )
        moments = {own.log: one}
        if not setup.errors and evidence.has_logarithms and (own.log or one[0, 1] > zero):
            moments[not own.log] = _on_other_scale(one, own.log, zero)
        for family in reversed(EVERY_FAMILY):
            is_log, kind = family.is_positive, KINDS[family.name]
            if family != own and is_log in moments and not (setup.errors and is_log != family.log):
                yield family.title, as_rows(moments[is_log], kind, is_log, math.copysign(0.3, lean))
        if not setup.errors:
            yield _CUSPED, as_rows(one, LOGISTIC, own.log)


def _on_other_scale(one: Floats, is_log: bool, zero: float) -> Floats:
    """A log-normal's row of log-weight, mean and log-sigma, from that of its logarithm, or back."""
    ((log_weight, mean, log_sigma),) = one.tolist()
    if is_log:
        variance = min(math.exp(2 * log_sigma), 9.0)
        mean += variance / 2
        return np.array(
            [[log_weight, math.exp(mean) + zero, mean + math.log(math.expm1(variance)) / 2]]
        )
    variance = math.log1p((math.exp(log_sigma) / (mean - zero)) ** 2)
    return np.array([[log_weight, math.log(mean - zero) - variance / 2, math.log(variance) / 2]])
