"""Climbs that begin from the components of another fit, whatever its shape, family or scale."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from pcfmix._util.arrays import Floats
from pcfmix.data.screening.survey import Survey
from pcfmix.model.mixture import Mixture
from pcfmix.model.model import FREE, KNOWN
from pcfmix.multivariate.solver.climb import Solution
from pcfmix.multivariate.solver.layout import Setting, pack
from pcfmix.multivariate.solver.maximise import Effort, finish_found
from pcfmix.multivariate.solver.starts import FIRST_BACKGROUND

_MOST_ROWS = 4096  # for a start; chosen by hand


class _Moments(NamedTuple):
    """In the survey's own centres and units."""

    counts: Floats
    centres: Floats
    scatters: Floats
    pooled: Floats


class Follower:
    def __init__(self, survey: Survey) -> None:
        self._survey = survey
        self._known: dict[Mixture, _Moments] = {}

    def climb(self, likes: Iterable[Mixture], setting: Setting, effort: Effort) -> Solution | None:
        """The best maximum near any of them. None if each climb collapses."""
        best = None
        for like in likes:
            own = effort._replace(bar=max(best.bar, effort.bar)) if best else effort
            found = finish_found(self._survey, setting, self._start(like, setting), own)
            best = found if found.score > (best.score if best else -math.inf) else best
        return best

    def _start(self, like: Mixture, setting: Setting) -> Floats:
        if like not in self._known:
            self._known[like] = self._moments(like)
        model, (counts, centres, scatters, pooled) = setting.model, self._known[like]
        weights, ratios = (
            np.ones(like.k) if model.equal_weights else counts,
            self._survey.units / setting.units,
        )
        weights = weights / weights.sum() * (1 - FIRST_BACKGROUND * setting.has_flat)
        spreads = (scatters if model.sigma_kind == FREE else pooled) * np.outer(ratios, ratios)
        spreads = setting.sigma**2 * np.eye(model.d) if model.sigma_kind == KNOWN else spreads
        return pack(model, weights, centres * ratios, spreads)

    def _moments(self, like: Mixture) -> _Moments:
        """Of the rows, shared out as `like` would. A little is added, so that none is singular."""
        survey = self._survey
        rows = slice(None, None, max(len(survey.kept.values) // _MOST_ROWS, 1))
        shares = like.posterior(survey.shown.values[rows]).T * survey.kept.counts[rows] + 1e-9
        counts, points = (
            shares.sum(axis=1),
            (survey.kept.values[rows] - survey.centres) / survey.units,
        )
        centres = shares @ np.nan_to_num(points) / (shares @ (points == points) + 1e-9)
        each = (np.nan_to_num(points - centre) for centre in centres)
        scatters = np.array(
            [(own.T * share) @ own for own, share in zip(each, shares, strict=True)]
        )
        pooled = scatters.sum(axis=0) / counts.sum() + 1e-9 * np.eye(survey.rows.d)
        scatters += pooled + np.diag(pooled.diagonal()) / 10
        return _Moments(counts, centres, scatters / (counts + 1)[:, None, None], pooled)


def without_sparsest(mixture: Mixture) -> Mixture:
    """Less the component that is likeliest to be the outliers'."""
    own = mixture.elliptical
    return Mixture.of(own.take(np.sort(own.gaussians.heights.argsort()[1:])))
