"""Fits as scikit-learn's users ask for them: with an added variance, or from a given start."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from pcfmix._util.arrays import Floats
from pcfmix.data.screening.fences import first_fence
from pcfmix.data.screening.steps import FAR
from pcfmix.data.screening.survey import Survey, outside
from pcfmix.model.model import Model
from pcfmix.multivariate.assessment import maximum_of
from pcfmix.multivariate.by_likelihood import as_fit
from pcfmix.multivariate.checks import SingularError, check_enough_rows
from pcfmix.multivariate.solver.climb import Solution
from pcfmix.multivariate.solver.grid import flag_columns, is_at_floor
from pcfmix.multivariate.solver.layout import Setting, pack, unpack
from pcfmix.multivariate.solver.maximise import MOST_PASSES, Effort, finish, maximise, new_setting
from pcfmix.results.fit import Fit


class Start(NamedTuple):
    """Any of the weights (k,), means (k, d) and covariances (k, d, d), and a limit on steps."""

    weights: Floats | None
    means: Floats | None
    covariances: Floats | None
    most_steps: int


def rests_on_ridge(fit: Fit) -> bool:
    return bool(is_at_floor(maximum_of(fit).setting, maximum_of(fit).solution.theta).any())


def fit_guided(survey: Survey, model: Model, k: int, ridge: float, start: Start | None) -> Fit:
    """With no `ridge`, a SingularError says why k sound components cannot be had."""
    if not ridge:
        check_enough_rows(survey, model, k)
    setting = new_setting(survey, model, ridge=ridge)
    try:
        solution = _from_start(survey, setting, k, start) if start else None
        if solution is None or (ridge and solution.collapsed is not None):
            solution = maximise(survey, setting, k)
    except np.linalg.LinAlgError:  # the ridge is lost in the rounding of far larger variances
        solution = None
    if (
        solution is None
        or solution.collapsed is not None
        or (len(solution.theta) < k and not ridge)
    ):
        raise SingularError("a component collapses on a few rows or on tied values")
    return as_fit(survey, setting, solution, k)


def fit_on_ties(survey: Survey, model: Model, sound: Fit, ridge: float) -> Fit | None:
    """A likelier fit than the `sound` one, in which a component sits on tied or far values."""
    starts: list[Start | None] = [None] if _invites_a_spike(survey) else []
    if rests_on_ridge(sound):
        starts.append(Start(sound.weights, sound.means, sound.covariances, MOST_PASSES))
    best, bar = None, sound.loglik + 1
    for start in starts:
        with suppress(SingularError):
            found = fit_guided(survey, model, sound.k, ridge, start)
            if found.loglik > bar and not _follows_a_flag(survey, sound, found):
                best, bar = found, found.loglik
    return best


def _follows_a_flag(survey: Survey, sound: Fit, other: Fit) -> bool:
    """Whether the rows with a flag's rarer value have left the components of the `sound` fit."""
    for column in np.flatnonzero(flag_columns(maximum_of(sound).setting)):
        rare = survey.kept.take(survey.kept.values[:, column] != survey.centres[column])
        before, after = (fit.mixture.posterior(rare.values) for fit in (sound, other))
        if rare.counts @ np.abs(after - before).sum(axis=1) > 0.2 * rare.counts.sum():
            return True
    return False


def _invites_a_spike(survey: Survey) -> bool:
    """Whether some rows are far out, or one is repeated far more than rounding explains."""
    counts, fence = survey.kept.weights, first_fence(survey.centres, FAR * survey.spreads)
    is_piled = counts.size and counts.max() > max(0.01 * counts.sum(), 4 * np.median(counts))
    return bool(is_piled or outside(survey.census.ranges, fence).any())


def _from_start(survey: Survey, setting: Setting, k: int, start: Start) -> Solution | None:
    model, scales = setting.model, np.outer(setting.units, setting.units)
    if start.means is not None:
        weights, means = np.full(k, 1 / k), setting.inward(start.means)
        points = setting.inward(survey.kept.thinned(2048).values)
        nearest = np.argmin([((points - mean) ** 2).sum(axis=1) for mean in means], axis=0)
        covariances = np.diag(((points - means[nearest]) ** 2).mean(axis=0) + 1e-12)
    elif (found := maximise(survey, setting, k)) and len(found.theta) == k:
        weights, means, covariances = unpack(model, found.theta)
    else:
        return None
    theta = pack(
        model,
        weights if start.weights is None else np.maximum(start.weights, 1e-300),
        means,
        covariances if start.covariances is None else start.covariances / scales,
    )
    return finish(survey, setting, theta, Effort(most_passes=start.most_steps + 1, warms=False))
