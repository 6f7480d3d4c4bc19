"""The choice of terms for several columns: outliers, and an allowance for rounding."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache

import numpy as np

from pcfmix._util.arrays import Bools, Floats
from pcfmix._util.errors import InputError
from pcfmix.data.rows import FIRST_ERROR, Block, Rows
from pcfmix.data.screening.survey import Survey, outside
from pcfmix.data.screening.table import Screening
from pcfmix.inference.criteria import FEWEST_VALUES
from pcfmix.inference.problem import Problem, Ranking
from pcfmix.model.covariances.eigen import Constrained
from pcfmix.model.covariances.structure import FULL, SPHERICAL
from pcfmix.model.mixture import Mixture
from pcfmix.model.model import FREE, MOST_COMPONENTS, Request, check_size
from pcfmix.model.table_arguments import logged_columns
from pcfmix.multivariate.family_choice import Entry, best_family
from pcfmix.multivariate.fitted import FittedRows
from pcfmix.multivariate.follower import without_sparsest
from pcfmix.multivariate.need import unshrunk
from pcfmix.multivariate.problem import TableProblem
from pcfmix.results.fit import Fit
from pcfmix.univariate.family_choice import Outcome
from pcfmix.univariate.treatments import piles_in

# These are chosen by hand. The artefacts benchmark measures their false alarms.
_HEAVY_TAILS = 6.0  # robust sigmas: a closer fence
_FEWEST_IN_POPULATION = 5
_MARGIN = 20.0  # in BIC: what scatter must gain, since a component may gain so much by chance
_HOPEFUL = 0.8  # of the lead that it needs: what a climb must show
_FEW_SHAPES, _MOST_UNLABELLED = 3, 3
_MOST_COARSE = 8  # columns; the cost of a row grows with the cube of their number
_SHIFTS = (0.03, 0.3, 1.5)  # of a column's sigma: how far below its least value a logarithm starts

Solve = Callable[[Request, Problem[Fit]], Ranking[Fit]]


def best_treated(rows: Rows, request: Request, solve: Solve) -> Outcome:
    """Solve under the terms, and any family, that win by BIC."""
    check_size(rows.d, request.k or 1)
    if rows.classes and not (request.k or request.ks):
        most = min(len(rows.classes) + _MOST_UNLABELLED, MOST_COMPONENTS)
        request = request._replace(ks=list(range(len(rows.classes), most + 1)))
    search, losers = _Search(rows, request, solve), None
    best = search.with_best_fence()
    if request.families:
        best, losers = best_family(request, best, search.problem_with_logs, solve)
    best = search.solved(best.request, best.problem)
    if request.conditions.background == "auto":
        best = search.with_outliers(best)
    survey, fits = best.problem.survey, best.ranking.compared
    if request.conditions.step is None and (rounded := _with_rounding(survey, best.ranking.best())):
        with suppress(InputError):
            best = search.solved(best.request, search.problem(rounded, best.problem.flat, fits))
    return Outcome(best.ranking, losers)


class _Search:
    def __init__(self, rows: Rows, request: Request, solve: Solve) -> None:
        self._rows, self._request, self._solve = rows, request, solve
        needed = (request.k or 0) * unshrunk(request.model).fewest_rows
        drops = request.model.is_shrunk or len(request.shapes) > 1
        self._screening = Screening(rows, request.conditions, piles_in, needed, drops)
        self._asked = "flat" if request.conditions.background == "flat" else None

    def problem(self, survey: Survey, flat: str | None, leads: Sequence[Fit] = ()) -> TableProblem:
        """It is rough until it is `solved`."""
        request = self._request
        is_racing = request.k is None and (request.ks is None or len(request.ks) > 1)
        problem = TableProblem(survey, flat, is_racing, leads)
        problem.is_rough, problem.is_sweep = True, len(request.shapes) > _FEW_SHAPES
        return problem

    def problem_with_logs(self, logged: tuple[int, ...]) -> TableProblem:
        return self.problem(self._screening.survey(logged), self._asked)

    def solved(self, request: Request, problem: TableProblem) -> Entry:
        problem.is_rough = False
        return Entry(request, self._solve(request, problem))

    def with_best_fence(self) -> Entry:
        """If they are many, the far rows may be a wide component, or the end of heavy tails."""
        request, rows, model = self._request, self._rows, self._request.model
        logged = logged_columns(request.log_columns or model.standard.log, rows.names, rows.d)
        request = request.of(model.standard) if request.families else request

        def under(survey: Survey) -> Entry:
            return Entry(request, self._solve(request, self.problem(survey, self._asked)))

        found, first = [], self._screening.survey(logged)
        try:
            found.append(under(first))
        except InputError:
            if not first.census.outside:
                raise
        if first.census.outside >= _FEWEST_IN_POPULATION or not found:
            for reach in (None, _HEAVY_TAILS):
                survey = self._screening.survey(logged, reach)
                if not reach or survey.census.outside > 2 * first.census.outside:
                    with suppress(InputError):
                        found.append(under(survey))
        return min(found or [under(first)], key=lambda entry: _rank(entry.ranking.best()))

    def with_outliers(self, entry: Entry) -> Entry:
        """A climb from the fits in hand shows whether a whole search is worth making."""
        survey, plain = entry.problem.survey, entry.ranking.best()
        if not _has_improbable_rows(survey, plain):
            return entry
        box = 2 * survey.rows.d * math.log(survey.census.n)  # its sides were taken from the rows
        needed = cache(lambda: max(_MARGIN, box, 2 * _gain_by_logs(survey, plain)))

        def wins(fit: Fit | None, share: float = 1.0) -> bool:
            lead = (plain.effective_bic - fit.effective_bic) / share if fit else 0.0
            return bool(fit and _rank(fit)[0] < _rank(plain)[0]) or (
                lead > _MARGIN and lead > needed()
            )

        problem, likes = self.problem(survey, "auto"), [plain.mixture]
        likes += [without_sparsest(plain.mixture)] if plain.k > 1 and not self._request.k else []
        is_suspect = self._request.k and not _is_trusted(survey, plain).all()
        if is_suspect or any(wins(problem.trial(plain.model, like), _HOPEFUL) for like in likes):
            with suppress(InputError):
                followed = self.problem(survey, "auto", entry.ranking.compared)
                found = [self.solved(entry.request, each) for each in (followed, problem)]
                best = min(found, key=lambda other: _rank(other.ranking.best()))
                return best if wins(best.ranking.best()) else entry
        return entry


def _rank(fit: Fit) -> tuple[bool, float]:
    return bool(fit.used * fit.weights.min() < FEWEST_VALUES), fit.effective_bic


def _rows_of(fit: Fit) -> FittedRows:
    assert isinstance(fit.data, FittedRows)
    return fit.data


def _own_scale(fit: Fit) -> Mixture:
    return Mixture.of(_rows_of(fit).own_components(fit.mixture))


def _complete(survey: Survey) -> Block:
    """Some rows that stand for all, and the most extreme ones."""
    block, strays = survey.kept, survey.census.strays
    if not survey.is_whole:
        strays = strays.take(~outside(strays.values, survey.fence))
        counts = block.counts * (survey.census.n / block.counts.sum())
        block = Block(np.vstack([block.values, strays.values]), np.append(counts, strays.counts))
    return block.take(~np.isnan(block.values).any(axis=1)) if survey.has_gaps else block


def _is_trusted(survey: Survey, fit: Fit) -> Bools:
    """For each component. A broad or sparse one may be the outliers'."""
    sizes, fewest = np.log(_own_scale(fit).scales).mean(axis=1), unshrunk(fit.model).fewest_rows
    is_narrow = sizes < sizes[fit.weights.argmax()] + math.log(3)
    return (survey.census.n * fit.weights > min(fewest, survey.census.n / 4) + 1) & is_narrow


def _has_improbable_rows(survey: Survey, fit: Fit) -> bool:
    """Whether a row is beyond every trusted component."""
    if fit.family == "t":  # its tails are the term for them
        return False
    values, d, n, own = _complete(survey).values, survey.rows.d, survey.census.n, _own_scale(fit)
    is_trusted = _is_trusted(survey, fit)
    if not (len(values) and is_trusted.any()):
        return False
    # Wilson and Hilferty's χ², at the level of `depth_for`.
    reach = d * (1 - 2 / (9 * d) + math.sqrt(4 / (9 * d) * math.log(100 * n))) ** 3
    squares = own.squared_distances(values)[is_trusted]
    # A row inflates its own component, so its distance is taken as if it were left out.
    rooms = 1 - squares / (
        np.minimum(n * fit.weights[is_trusted, None] + _rows_of(fit).prior_rows, n)
        if fit.model.storage == FULL
        else n * d
    )
    return bool(
        (squares > reach * np.maximum(rooms, 0.5)).all(axis=0).any() or survey.census.outside
    )


def _gain_by_logs(survey: Survey, fit: Fit) -> float:
    """What the fit would gain, less BIC's price, with each skewed column on a log scale."""
    values, _, _ = block = _complete(survey).thinned(4096)
    shares = (
        _own_scale(fit).posterior(values).T * block.counts * (survey.census.n / block.counts.sum())
    )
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
    if not steps.any() or model.known_sigma or survey.kept.extras.shape[1] > FIRST_ERROR:
        return None
    own, before = _own_scale(fit), survey.recording.fitted
    added = (steps / own.scales) ** 2 / 12
    counts = n * (fit.weights[:, None] if model.sigma_kind == FREE else 1.0)
    # A flag is not a rounded measurement, and a sigma at its floor has a caution of its own.
    is_measured = (np.ptp(survey.census.ranges, axis=0) > 1.5 * steps) & (added < 0.9).all(axis=0)
    matters: Bools = (added * np.sqrt(2 * counts) > 1).any(axis=0) & is_measured
    # Sheppard's correction holds while a step is under a sigma, given the other columns.
    sharpness = steps**2 * np.linalg.inv(own.elliptical.scatters).diagonal(axis1=1, axis2=2).max(
        axis=0
    )
    keeps_form = model.storage != SPHERICAL and not isinstance(model.covariance, Constrained)
    is_coarse = matters & ((sharpness > 1) | (not keeps_form))
    is_mild = matters & ~is_coarse
    if is_coarse.sum() > _MOST_COARSE:
        is_coarse[:] = False
    if sharpness @ is_mild > 6:  # together they could take more than a covariance has
        is_mild &= sharpness < 6 / is_mild.sum()
    if not (is_coarse | is_mild).any():
        return None
    steps = before.steps + steps * (is_coarse | is_mild)
    recording = survey.recording.with_steps(steps, is_coarse | before.is_coarse, before.growths)
    return replace(survey, recording=recording)
