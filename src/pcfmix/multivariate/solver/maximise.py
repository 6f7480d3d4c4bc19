"""The best maximum on all the rows: search a small sample, check on larger ones, then finish."""

import math
from collections.abc import Callable
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from pcfmix._util.arrays import Floats
from pcfmix._util.errors import InputError
from pcfmix.data.annotations import error_variances
from pcfmix.data.rows import Block
from pcfmix.data.screening.survey import Survey, outside
from pcfmix.model.covariances.structure import SPHERICAL
from pcfmix.model.model import Model
from pcfmix.multivariate.solver import layout, moves
from pcfmix.multivariate.solver.climb import Climber, Solution
from pcfmix.multivariate.solver.labelled import labelled_starts
from pcfmix.multivariate.solver.layout import HEAD, LOGLIK, MEAN, WEIGHT, Setting
from pcfmix.multivariate.solver.passes import Pass, Sweeper, made_neutral, pass_cost, unseen_columns
from pcfmix.multivariate.solver.runner import Runner
from pcfmix.multivariate.solver.search import Search
from pcfmix.univariate.solver.search import CLEAR_GAIN

# Chosen by hand, as are the numbers in `search_budget`. The 9 is three standard errors squared.
MOST_PASSES = 1000
_MEMORY, _SLOW = 150, 15  # L-BFGS pairs; the passes of a slow climb
_FEWEST_SEARCHED, _PASSES_SEARCHED = 2048, 800
# Nats left to gain. Passes over rows in hand are cheap enough to go on to the last digits.
_TOLERANCE, _TOLERANCE_IN_HAND = 3e-3, 1e-9
_MOST_PASSED_ON, _CHANCE_SQUARE = 0.02, 9.0
_PER_PARAMETER = 3.0  # nats that a clear gain needs for each of a component's, beside CLEAR_GAIN
_BEYOND_REFIT = 10.0  # times a clear gain: no refit wins back so much of a merge's loss
_GROWTHS = 4
_SHRUNK_SHARE = 0.6  # of the budget: a prior leaves fewer maxima
_UNKNOWNS_EXACT = 20
_UNSEEN = 1e-4  # of an error's variance


def new_setting(
    survey: Survey, model: Model, has_flat: bool = False, ridge: float = 0.0
) -> Setting:
    """`ridge` is a variance to add, in the data's units."""
    d, units = model.d, survey.units
    steps = survey.steps
    if not model.covariance.is_unit_free:
        units = np.full(d, units.max())
    if model.storage == SPHERICAL:
        steps = np.full(d, steps.min())
    columns = layout.new_columns(survey.centres, units)
    columns[layout.LOW, :d], columns[layout.HIGH, :d] = survey.fence
    widths = np.maximum(np.nan_to_num(np.ptp(survey.census.ranges, axis=0)) / units, 1.0)
    columns[layout.LOG_WIDTH, :d] = np.log(widths)
    columns[layout.STEP, :d], columns[layout.RIDGE, :d] = steps / units, ridge / units**2
    if steps.any() and not ridge:
        floors = _floors(survey, steps, model.is_shrunk) / units**2
        columns[layout.FLOOR, :d] = floors.min() if model.storage == SPHERICAL else floors
    recording = survey.recording.fitted
    coarse, growths = np.flatnonzero(recording.is_coarse), recording.growths
    columns[layout.CENSOR : layout.CAP + 1, :d] = recording.limits
    columns[layout.COARSE, coarse] = (recording.steps / np.where(growths, 1.0, units))[coarse]
    columns[layout.GROWTH, :d] = growths
    # An interval's chance has a bound, so a sigma needs no guard until it is lost within a step.
    columns[layout.STEP, coarse] = 0.0
    if coarse.size and model.storage != SPHERICAL:
        finest = recording.steps / units / np.where(growths, growths, 1.0)
        finest *= np.exp(-growths * np.nan_to_num(survey.census.ranges[1]))
        least = np.where(growths, np.inf, columns[layout.FLOOR, :d])
        columns[layout.FLOOR, coarse] = np.minimum(least, (finest / 8) ** 2)[coarse]
    if (errors := error_variances(survey.pilot)).size and not ridge:  # a true sigma may be 0
        least = _UNSEEN * np.median(errors, axis=0) / units**2
        columns[layout.FLOOR, :d] = least.min() if model.storage == SPHERICAL else least
        columns[layout.STEP] = 0.0
    check_known_sigma(model, sigma := model.known_sigma / units[0])
    return Setting(model, columns, sigma, has_flat)


def check_known_sigma(model: Model, in_units: float) -> None:
    if model.known_sigma and not 1e-12 < in_units < 1e12:
        raise InputError(
            f"sigma = {model.known_sigma:g} is out of all proportion to the data; "
            "give it in the data's units"
        )


def _floors(survey: Survey, steps: Floats, blunts_flags: bool) -> Floats:
    """The least variance of each column given the earlier ones: what rounding adds.

    It does not bind on the data as a whole, except in a column that is nearly always one value.
    A Gaussian that narrow makes the other rows outliers, and they would take a component.
    If it `blunts_flags`, one that is unrelated to later columns keeps its whole variance too, or
    every climb would end by splitting its two values.
    """
    covariance = np.eye(steps.size) if survey.covariance is None else survey.covariance
    variances = covariance.diagonal() * survey.units**2
    most = np.maximum(survey.leftovers, 1e-3) * variances / 4
    if survey.covariance is not None:
        # Variance that is added passes on to later columns, by the square of their correlation.
        spreads = np.sqrt(covariance.diagonal().clip(1e-300))
        squares = np.triu(covariance / spreads / spreads[:, None], 1) ** 2
        passed_on = squares.max(axis=1) - _CHANCE_SQUARE / min(survey.census.n, _FEWEST_SEARCHED)
        widest = variances * _MOST_PASSED_ON / passed_on.clip(1e-12)
        most = np.where((widest > variances) & (most > variances / 8), widest, most)
    is_flag = (np.ptp(survey.census.ranges, axis=0) < 1.01 * steps) & blunts_flags
    return np.minimum(steps**2 / 12 + variances * is_flag, most)


def full_pass(survey: Survey, setting: Setting) -> Callable[[Floats], Floats]:
    if survey.is_whole:
        return partial(Sweeper(setting, survey.has_gaps), survey.kept)
    return lambda theta: survey.rows.total(Pass(setting, survey.has_gaps, theta))


def maximise(survey: Survey, setting: Setting, k: int, bar: float = -math.inf) -> Solution | None:
    """The best maximum, with fewer components if k always collapse. None if one does too.

    A log-likelihood far below `bar` is not worth its last digits.
    """
    if survey.rows.classes:
        found = (
            finish_found(survey, setting, start, Effort(bar))
            for start in labelled_starts(survey, setting, k)
        )
        return next((solution for solution in found if solution.collapsed is None), None)
    while k:
        search = search_rows(setting, survey.kept, k, survey.census.n)
        k = max((count for count in search.found if count <= k), default=1)
        for start in search.found.get(k, []):
            solution = finish_found(survey, setting, start.theta, Effort(bar))
            if solution.collapsed is None:
                return solution if survey.is_whole else _with_strays(survey, search, solution)
        k -= 1
    return None


def fewest_searched(model: Model, k: int) -> int:
    return max(_FEWEST_SEARCHED, k * max(128, 8 * model.fewest_rows))


def new_search(setting: Setting, kept: Block, size: float, n: float) -> Search:
    """A search on about `size` of the rows in hand, which stand for `n`."""
    block = kept if len(kept.values) < 1.5 * size else kept.thinned(int(size))
    return Search(setting, block, float(block.counts.sum()) < 0.999 * n)


def search_rows(setting: Setting, kept: Block, k: int, n: float) -> Search:
    """Search a few rows, and then more of them, until the answer is clear or the work is done."""
    model, rows, fewest = setting.model, len(kept.values), fewest_searched(setting.model, k)
    search = new_search(setting, kept, fewest, n)
    budget = search_budget(model, k, n, search.first_starts(k))
    each = (pass_cost(model, 2 * fewest, k) - pass_cost(model, fewest, k)) / fewest
    stages = ((budget / (_PASSES_SEARCHED * each), 0.15), (rows, 0.6))
    for size, share in stages:
        if search.block is kept or size < min(2.5 * len(search.block.values), rows):
            continue
        search.explore(k, share * budget)
        if k == 1 or search.is_clear(k):
            return search
        earlier, search = search, new_search(setting, kept, size, n)
        search.runner.spent = earlier.spent
        for solution in earlier.found.get(k, []):
            if k not in search.found or search.spent < (share + 0.1) * budget:
                search.settle(solution.theta, k)
        if (best := search.best(k)) and search.block is kept and best.passes > _SLOW:
            # A slow climb is a sign of a misplaced component, which would slow the finish too.
            cost = pass_cost(model, rows, k)
            budget = max(budget, search.spent + min(2 * best.passes, 80) * cost)
    search.explore(k, budget)
    return search


def search_budget(model: Model, k: int, n: float, passes: int) -> float:
    """The work for a search, in the units of `pass_cost`.

    There is more if the first climbs took many `passes`, since overlap breeds rival maxima.
    """
    base = 2e6 + k * (5e5 * math.sqrt(model.d) + 20 * model.covariance_size**1.25)
    for_size = min(max(n / 1000, 1.0), 8.0, max(17 / math.sqrt(model.d), k / 3))
    base *= _SHRUNK_SHARE if model.is_shrunk and n < 2 * _FEWEST_SEARCHED else 1.0
    return base * (1 + min(passes, 45) / 9) * for_size


class Effort(NamedTuple):
    """How far a climb on all the rows is taken."""

    bar: float = -math.inf  # a log-likelihood far below it is not worth its last digits
    most_passes: int = MOST_PASSES
    tolerance: float = 0.0  # in nats; by default, one that suits the rows
    warms: bool = True  # whether to climb on samples first, and so forget the details of the start


def finish_found(survey: Survey, setting: Setting, start: Floats, effort: Effort) -> Solution:
    """`finish`, from a search's maximum, which may have run wild where it had no cells to go by."""
    if survey.has_gaps:
        is_unseen = unseen_columns(setting, survey.kept, start, survey.census.n)
        if is_unseen.any():  # then the last digits only drift
            start = made_neutral(setting, start, is_unseen)
            effort = effort._replace(tolerance=effort.tolerance or _TOLERANCE)
    return finish(survey, setting, start, effort)


def finish(survey: Survey, setting: Setting, start: Floats, effort: Effort) -> Solution:
    """Climb from `start` on all the rows."""
    climber, kept = Climber(setting, len(start), _MEMORY), survey.kept
    is_cheap = survey.is_whole and pass_cost(setting.model, len(kept.values), len(start)) < 1e6
    is_many = survey.census.rows > 8 * len(kept.values) > 8 * _FEWEST_SEARCHED
    if is_many and effort.warms:
        # Climbs on samples learn the curvature, which saves passes over all the rows.
        sweeper, warm = Sweeper(setting, survey.has_gaps), start
        for block, gain in ((kept.thinned(len(kept.values) // 2), 1e-2), (kept, 1e-4)):
            solution = climber.climb(partial(sweeper, block), warm, gain, 60, resume=True)
            warm = solution.theta
        start = start if solution.collapsed is not None else warm
    tolerance = effort.tolerance or (
        _TOLERANCE_IN_HAND if is_cheap and not setting.has_intervals else _TOLERANCE
    )
    if setting.has_intervals and not effort.tolerance:  # the chance of several is approximate
        tolerance *= max(1.0, setting.unknowns(len(start)) / _UNKNOWNS_EXACT)
    measure = full_pass(survey, setting)
    solution = climber.climb(measure, start, tolerance, effort.most_passes, effort.bar, resume=True)
    if survey.is_whole and setting.model.is_shrunk:
        return Runner(setting, kept).with_tail_gain(setting, kept, solution)
    return solution


def _with_strays(survey: Survey, search: Search, solution: Solution) -> Solution:
    """Try a component on far rows that are too few for the sample to have shown them."""
    setting, model, census = search.setting, search.model, survey.census
    strays = census.strays.take(~outside(census.strays.values, survey.fence))
    strays = strays.take(~np.isnan(strays.values).any(axis=1))
    if len(solution.theta) == 1 or not len(strays.values):
        return solution
    points, counts = setting.inward(strays.values), strays.counts
    roots = layout.whiteners(model, solution.theta)
    white = (points - solution.theta[:, MEAN, None, : model.d]) @ roots.swapaxes(1, 2)
    squares = np.einsum("jia,jia->ji", white, white)
    # By chance, the farthest of n rows is about this far.
    chance = model.d + 2 * math.sqrt(model.d * math.log(census.n)) + 2 * math.log(census.n)
    worst = squares.min(axis=0).argmax()
    host = squares[:, worst].argmin()
    apart = ((white[host] - white[host, worst]) ** 2).sum(axis=1)
    group = (squares.min(axis=0) > chance) & (apart < squares[host, worst] / 2)
    if counts[group].sum() <= model.fewest_rows:
        return solution
    page = solution.theta[host : host + 1].copy()
    page[0, HEAD, WEIGHT] = counts[group].sum() / census.n
    page[0, MEAN, : model.d] = np.average(points[group], axis=0, weights=counts[group])
    if not (merges := search.merges(solution.theta)):
        return solution
    pages = np.concatenate([merges[0].page, page])
    start = moves.replaced(model, solution.theta, merges[0].pair, pages)
    gain = counts[group] @ squares.min(axis=0)[group] / 2
    if solution.loglik - full_pass(survey, setting)(start)[0, HEAD, LOGLIK] < gain:
        other = finish(survey, setting, start, Effort(bar=solution.loglik))
        if other.score > solution.score:
            return other
    return solution


def nested_maximum(
    survey: Survey, setting: Setting, k: int, bar: float = -math.inf, larger: float = -math.inf
) -> Solution | None:
    """As `maximise`, but smaller fits are made too, until they fall clearly behind.

    `larger` is the best score so far with more than k components.
    """
    solution = maximise(survey, setting, k, bar)
    if solution is None or k <= 2 or not _is_nested(survey, setting.model):
        return solution
    search, larger = Search(setting, survey.kept), max(larger, solution.score)
    if len(solution.theta) == k and _outruns_smaller(search, solution, larger):
        return solution
    smaller = nested_maximum(survey, setting, k - 1, larger=larger)
    if smaller is None or solution.loglik >= smaller.loglik:
        return solution
    starts = islice(search.growths(smaller.theta), _GROWTHS)
    grown = (finish_found(survey, setting, start, Effort()) for start in starts)
    likelier = (one for one in grown if one.collapsed is None and one.loglik >= smaller.loglik)
    return max(likelier, key=lambda one: one.score, default=smaller)


def _is_nested(survey: Survey, model: Model) -> bool:
    """Whether a larger fit can be checked against smaller ones. A prior may make it the worse."""
    return survey.is_whole and not (model.equal_weights or model.is_shrunk or survey.rows.classes)


def _outruns_smaller(search: Search, solution: Solution, score: float) -> bool:
    """Whether `score` is clearly above the solution with two of its components merged."""
    model = search.model
    clear = CLEAR_GAIN + _PER_PARAMETER * (model.parameter_count(2) - model.parameter_count(1))
    merges = search.merges(solution.theta)
    if not merges or merges[0].loss > _BEYOND_REFIT * clear:
        return True
    start = moves.replaced(model, solution.theta, merges[0].pair, merges[0].page)
    return score - search.climb(start).loglik > clear
