"""The choice of terms for several columns: outliers, and an allowance for rounding."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from pcfmix._util.arrays import Bools, Floats
from pcfmix._util.errors import InputError
from pcfmix.data.rows import Block, Rows
from pcfmix.data.screening.survey import Survey, outside
from pcfmix.data.screening.table import Screening
from pcfmix.inference.criteria import FEWEST_VALUES
from pcfmix.inference.problem import Problem, Ranking
from pcfmix.model.covariances.structure import FULL, SPHERICAL, Constrained
from pcfmix.model.model import FREE, Request, check_size
from pcfmix.multivariate.problem import TableProblem
from pcfmix.results.fit import Fit
from pcfmix.univariate.treatments import piles_in

# These are chosen by hand. The artefacts benchmark measures their false alarms.
_HEAVY_TAILS = 6.0  # robust sigmas: a closer fence
_FEWEST_IN_POPULATION = 5
_MARGIN = 20.0  # in BIC: what scatter must gain, since a component may gain so much by chance
_MOST_COARSE = 8  # columns; the cost of a row grows with the cube of their number
_SHIFTS = (0.03, 0.3, 1.5)  # of a column's sigma: how far below its least value a logarithm starts


def best_treated(
    rows: Rows, request: Request, solve: Callable[[Request, Problem[Fit]], Ranking[Fit]]
) -> Ranking[Fit]:
    """Solve under the terms that win by BIC."""
    conditions, k = request.conditions, request.k
    check_size(rows.d, k or 1)
    screening = Screening(rows, conditions, piles_in, (k or 0) * request.model.fewest_rows)
    asked, first = "flat" if conditions.background == "flat" else None, screening.first

    def under(survey: Survey, flat: str | None = asked) -> Ranking[Fit]:
        return solve(request, TableProblem(survey, flat, is_racing=k is None))

    found = []
    try:
        found.append(under(first))
    except InputError:
        if not first.census.outside:
            raise
    # If they are many, the far rows may be a wide component, or the end of heavy tails.
    if first.census.outside >= _FEWEST_IN_POPULATION or not found:
        for reach in (None, _HEAVY_TAILS):
            survey = screening.survey(reach)
            if not reach or survey.census.outside > 2 * first.census.outside:
                with suppress(InputError):
                    found.append(under(survey))
    best = min(found or [under(first)], key=_rank)

    survey, plain = _survey_of(best), best.best()
    if conditions.background == "auto" and _has_improbable_rows(survey, plain):
        with suppress(InputError):
            other = under(survey, "auto")
            lead = plain.effective_bic - other.best().effective_bic
            box = 2 * plain.d * math.log(survey.census.n)  # its sides were taken from the rows
            is_spared = _rank(other)[0] < _rank(best)[0]
            if is_spared or lead > max(_MARGIN, box, 2 * _gain_by_logs(survey, plain)):
                best = other
    if conditions.step is None and (rounded := _with_rounding(survey, best.best())):
        assert isinstance(best.problem, TableProblem)
        with suppress(InputError):
            best = under(rounded, best.problem.flat)
    return best


def _survey_of(ranking: Ranking[Fit]) -> Survey:
    assert isinstance(ranking.problem, TableProblem)
    return ranking.problem.survey


def _rank(ranking: Ranking[Fit]) -> tuple[bool, float]:
    fit = ranking.best()
    return bool(fit.used * fit.weights.min() < FEWEST_VALUES), fit.effective_bic


def _complete(survey: Survey) -> Block:
    """Some rows that stand for all, and the most extreme ones."""
    block, strays = survey.kept, survey.census.strays
    if not survey.is_whole:
        strays = strays.take(~outside(strays.values, survey.fence))
        counts = block.counts * (survey.census.n / block.counts.sum())
        block = Block(np.vstack([block.values, strays.values]), np.append(counts, strays.counts))
    return block.take(~np.isnan(block.values).any(axis=1)) if survey.has_gaps else block


def _has_improbable_rows(survey: Survey, fit: Fit) -> bool:
    """Whether a row is beyond every component. A broad or sparse one may be the outliers'."""
    (values, _), d, n = _complete(survey), fit.d, survey.census.n
    sizes = np.log(fit.sigmas).mean(axis=1)
    is_trusted = (n * fit.weights > fit.model.fewest_rows + 1) & (
        sizes < sizes[fit.weights.argmax()] + math.log(3)
    )
    if not (len(values) and is_trusted.any()):
        return False
    # Wilson and Hilferty's χ², at the level of `depth_for`.
    reach = d * (1 - 2 / (9 * d) + math.sqrt(4 / (9 * d) * math.log(100 * n))) ** 3
    squares = fit.mixture.squared_distances(values)[is_trusted]
    # A row inflates its own component, so its distance is taken as if it were left out.
    rooms = 1 - squares / (
        n * fit.weights[is_trusted, None] if fit.model.storage == FULL else n * d
    )
    return bool(
        (squares > reach * np.maximum(rooms, 0.5)).all(axis=0).any() or survey.census.outside
    )


def _gain_by_logs(survey: Survey, fit: Fit) -> float:
    """What the fit would gain, less BIC's price, with each skewed column on a log scale."""
    values, _ = block = _complete(survey).thinned(4096)
    shares = fit.mixture.posterior(values).T * block.counts * (survey.census.n / block.counts.sum())
    shares, gain = shares[shares.sum(axis=1) > 2], 0.0
    counts, total = shares.sum(axis=1), shares.sum(axis=0)

    def loglik(x: Floats) -> float:
        offsets = x - (shares @ x / counts)[:, None]
        return float(
            -0.5 * counts @ np.log((shares * offsets**2).sum(axis=1) / counts + 1e-6 * x.var())
        )

    for x in ((values - survey.centres) / survey.units).T:
        if np.unique(x).size > 3:
            shifted = [side * x - (side * x).min() + shift for side in (1, -1) for shift in _SHIFTS]
            best = max(loglik(np.log(each)) - total @ np.log(each) for each in shifted)
            gain += max(best - loglik(x) - math.log(survey.census.n) / 2, 0.0)
    return gain


def _with_rounding(survey: Survey, fit: Fit) -> Survey | None:
    """If rounding moves some sigma by half its standard error, the survey that allows for it."""
    model, steps, n = fit.model, survey.steps, survey.census.n
    if not steps.any() or model.known_sigma:
        return None
    added = (steps / fit.sigmas) ** 2 / 12
    counts = n * (fit.weights[:, None] if model.sigma_kind == FREE else 1.0)
    # A flag is not a rounded measurement, and a sigma at its floor has a caution of its own.
    is_measured = (np.ptp(survey.census.ranges, axis=0) > 1.5 * steps) & (added < 0.9).all(axis=0)
    matters: Bools = (added * np.sqrt(2 * counts) > 1).any(axis=0) & is_measured
    # Sheppard's correction holds while a step is under a sigma, given the other columns.
    sharpness = steps**2 * np.linalg.inv(fit.covariances).diagonal(axis1=1, axis2=2).max(axis=0)
    keeps_form = model.storage != SPHERICAL and not isinstance(model.covariance, Constrained)
    is_coarse = matters & ((sharpness > 1) | (not keeps_form))
    is_mild = matters & ~is_coarse
    if is_coarse.sum() > _MOST_COARSE:
        is_coarse[:] = False
    if sharpness @ is_mild > 6:  # together they could take more than a covariance has
        is_mild &= sharpness < 6 / is_mild.sum()
    if not (is_coarse | is_mild).any():
        return None
    recording = survey.recording._replace(steps=steps * (is_coarse | is_mild), is_coarse=is_coarse)
    return replace(survey, recording=recording)
