"""The choice of a family for several columns: Gaussian or t, with some columns on a log scale."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pcfmix._util.arrays import Floats
from pcfmix._util.errors import InputError
from pcfmix.data.screening.survey import Survey
from pcfmix.inference.problem import Ranking
from pcfmix.model.families import FAMILIES
from pcfmix.model.model import Model, Request
from pcfmix.multivariate.problem import TableProblem
from pcfmix.results.fit import Fit

# Chosen by hand. The tables benchmark measures how often Gaussian rows get another family.
_MARGIN = 10.0  # in BIC: Kass and Raftery's "very strong"
_FINE_STEP = 0.1  # of a sigma, on the log scale: a coarser column is not logged unasked
_MOST_ROWS, _WORSE = 2048, 2


class Entry(NamedTuple):
    """A family's request, and the fits that it compared."""

    request: Request
    ranking: Ranking[Fit]

    @property
    def problem(self) -> TableProblem:
        assert isinstance(self.ranking.problem, TableProblem)
        return self.ranking.problem


def best_family(
    request: Request,
    first: Entry,
    problem_for: Callable[[tuple[int, ...]], TableProblem],
    solve: Callable[[Request, TableProblem], Ranking[Fit]],
) -> tuple[Entry, list[Fit]]:
    """Try logarithms, and then heavy tails on the better scale. Also returns the losers' fits.

    `problem_for` takes the columns to log.
    """
    leader, losers = first, list[Fit]()
    for name in ("gaussian", "t"):
        best, logged = leader.ranking.best(), leader.problem.survey.recording.logged
        if name == "t" and not _has_heavy_tails(leader.problem.survey, best):
            continue
        if name == "gaussian" and (
            logged or not (logged := _worth_logging(leader.problem.survey, best))
        ):
            continue
        if (family := FAMILIES[name](bool(logged))) not in request.families:
            continue
        rival, problem = request.of(family), problem_for(logged)
        model = best.model.of(family)._replace(is_chosen=rival.model.is_chosen)
        try:
            found = _descend(problem, model, best, request)
            if found and found.effective_bic < best.effective_bic - _MARGIN:
                entry = Entry(rival, solve(rival, problem))
                if entry.ranking.best().effective_bic < best.effective_bic - _MARGIN:
                    leader, found = entry, best
        except InputError:  # its components collapse
            continue
        losers += [found] if found else []
    return leader, losers


def _descend(problem: TableProblem, model: Model, like: Fit, request: Request) -> Fit | None:
    """The best quick fit with as many components as `like`, or if k is open, with fewer."""
    best, worse = problem.trial(model, like.mixture), 0
    for k in range(like.k - 1, 0, -1) if best and not request.k else ():
        assert best is not None
        if worse == _WORSE or (request.ks and k < request.ks[0]):
            break
        found = problem.fit(model, k, (problem.price(model, k) - best.effective_bic) / 2)
        best, worse = (found, 0) if found.effective_bic < best.effective_bic else (best, worse + 1)
    return best


def _complete_rows(survey: Survey, fit: Fit) -> tuple[Floats, Floats, Floats]:
    """Some rows as fitted and as given, and their shares in each component, which add up to n."""
    rows = np.flatnonzero(~np.isnan(survey.kept.values).any(axis=1))
    rows = rows[:: 1 + rows.size // _MOST_ROWS]
    shown = survey.shown.values[rows]
    shares = fit.mixture.posterior(shown).T * survey.kept.counts[rows]
    return survey.kept.values[rows], shown, shares * (survey.census.n / (shares.sum() or 1.0))


def _worth_logging(survey: Survey, fit: Fit) -> tuple[int, ...]:
    """All the columns that can be, or those that gain by themselves, whichever is the likelier.

    Rows keep their components, or are all one. Neither may gain, and then none are returned.
    """
    low, high = survey.census.ranges
    can = (
        (low > 0)
        & (survey.steps * survey.centres < _FINE_STEP * low * survey.units)
        & (high > 1.2 * low)
    )
    can &= not (survey.census.outside and (survey.census.strays.values <= 0).any())
    if not can.any() or len((found := _complete_rows(survey, fit))[0]) < 2 * can.size:
        return ()
    values, _, shares = found
    logs = np.log(np.where(can, values, 1.0))
    stretches = shares.sum(axis=0) @ logs

    def loglik(is_logged: np.ndarray, shares: Floats) -> tuple[float, Floats]:
        """Of all the columns together, and of each by itself, up to a constant."""
        points, counts = np.where(is_logged, logs, values), shares.sum(axis=1) + 1e-9
        offsets = (points - (shares @ points / counts[:, None])[:, None]) / (
            units := points.std(axis=0) + 1e-300
        )
        scatters = (offsets * shares[..., None]).swapaxes(1, 2) @ offsets
        pooled = scatters.sum(axis=0) / counts.sum() + 1e-6 * np.eye(can.size)
        scatters = (scatters + can.size * pooled) / (counts + can.size)[:, None, None]
        constants = counts.sum() * np.log(units) + stretches * is_logged
        each = -0.5 * counts @ np.log(scatters.diagonal(axis1=1, axis2=2)) - constants
        return float(-0.5 * counts @ np.linalg.slogdet(scatters)[1] - constants.sum()), each

    (plain, before), (every, after) = loglik(can & False, shares), loglik(can, shares)
    some, price = can & (after > before + 2), math.log(survey.census.n) / 2
    partly = loglik(some, shares)[0] - price if some.any() and (some != can).any() else -math.inf
    chosen = some if partly > every else can
    if max(partly, every) < plain:
        whole = shares.sum(axis=0, keepdims=True)
        chosen = can & (
            fit.k > 1
            and loglik(can, whole)[0] > loglik(can & False, whole)[0] + price
            and np.ptp(logs, axis=0).max() > 3
        )
    return tuple(survey.recording.used[chosen].tolist())


def _has_heavy_tails(survey: Survey, fit: Fit) -> bool:
    """Whether distances vary more than a Gaussian's, or a component lies within another."""
    _, shown, shares = _complete_rows(survey, fit)
    d, n = survey.rows.d, min(survey.census.n, len(shown))
    if n < 2 * d or survey.recording.is_coarse.any() or (survey.steps > survey.units).any():
        return False
    squares = fit.mixture.squared_distances(shown)
    mean, second = ((shares * squares**power).sum() / shares.sum() for power in (1, 2))
    apart = fit.mixture.squared_distances(fit.medians) + np.diag(np.full(fit.k, np.inf))
    # Mardia's kurtosis, whose relative variance is 8 / (n d (d + 2)).
    excess = second / mean**2 * d / (d + 2) - 1
    return bool(excess > 2 * math.sqrt(8 / (n * d * (d + 2))) or apart.min() < 2)
