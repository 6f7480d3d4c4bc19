"""Climb from a start to the nearest maximum, and score it against its rivals."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from typing import NamedTuple, cast

import numpy as np

from pcfmix._compiled.jit import kernel
from pcfmix._util.arrays import EMPTY, Floats, Ints
from pcfmix.data.rows import FIRST_ERROR, Block
from pcfmix.model.covariances.eigen import Constrained
from pcfmix.model.covariances.structure import FULL, SPHERICAL
from pcfmix.model.families.student import StudentT
from pcfmix.model.model import FREE, Model
from pcfmix.multivariate.solver import quasi_newton as qn
from pcfmix.multivariate.solver.layout import (
    CAP,
    CENSOR,
    COARSE,
    DF,
    FEWEST_ROWS,
    FLOOR,
    HEAD,
    LOG_WIDTH,
    LOGLIK,
    MATRIX,
    MEAN,
    PENALTY,
    PRIOR_ROWS,
    RIDGE,
    SHAPE,
    SIGMA_KIND,
    STEP,
    WEIGHT,
    D,
    Setting,
    root_diagonals,
    unpack,
)
from pcfmix.multivariate.solver.m_steps import Constraining, Shrinking, Step
from pcfmix.multivariate.solver.passes import Sweeper, pass_cost
from pcfmix.multivariate.solver.tails import FIRST_DF

# Chosen by hand.
_MEMORY, _MOST_REMEMBERED = 10, 1 << 22  # L-BFGS pairs in a search; numbers in any climb
_LONGEST_STEP = 2e8  # k·d³, for a step that may keep Ctrl-C waiting
_ONE_VALUE = 0.3  # nats a row: a Gaussian fits a few values up to 0.5 worse than a spike does
_FLAT, _SMALL = 1e-4, 8  # times the roundest component's least eigenvalue; and the fewest rows
CALL = 2.5e4  # what a few NumPy calls cost, in the units of `pass_cost`
_STUDENT, _TAIL_DF, _TAIL_NARROWING = StudentT(), 10.0, 1.09
_NEGLIGIBLE = 1e-6  # a responsibility, in a search
_GAP_CHARGE = 5.0  # a row with gaps costs more still, but a fair charge would starve the search


class Solution(NamedTuple):
    """Where a climb ended."""

    theta: Floats
    loglik: float  # for the shrunk shape, the marginal one
    score: float  # the log-likelihood, less what it owes to spikes
    converged: bool
    history: list[float]  # the log-likelihood after each pass
    collapsed: int | None = None  # the component that did, if any. The score is then -inf.
    penalty: float = 0.0  # what the shrunk shape's prior has taken from the log-likelihood
    target: Floats = EMPTY  # that prior's common covariance
    stats: Floats = EMPTY  # with that prior's rows

    @property
    def bar(self) -> float:
        """The log-likelihood that a rival must come near."""
        return min(self.loglik, self.score)

    @property
    def passes(self) -> int:
        return len(self.history)


def own_scatters(solution: Solution) -> Floats:
    """For the shrunk shape, each component's covariance from its own rows alone."""
    stats, target, d = solution.stats, solution.target, len(solution.target)
    lower = np.tril(stats[:, MATRIX : MATRIX + d, :d] - stats[0, HEAD, PRIOR_ROWS] * target)
    return (lower + np.triu(lower.swapaxes(1, 2), 1)) / np.maximum(stats[:, HEAD, WEIGHT] - 1, 1)[
        :, None, None
    ]


class Climber:
    """Climbs with k components. What one climb learns of the curvature can serve the next."""

    def __init__(self, setting: Setting, k: int, memory: int) -> None:
        size = setting.unknowns(k)
        memory = max(min(memory, _MOST_REMEMBERED // size), 3)
        self._setting, self._form = setting, setting.form
        self._is_rounded = bool(setting.columns[STEP].any())
        self._state = np.zeros(qn.STATE_SIZE)
        self._vectors = np.zeros((qn.FIRST_PAIR + 2 * memory, size))
        self._products, self._work = np.zeros((2, memory)), new_work(setting)

    def climb(
        self,
        measure: Callable[[Floats], Floats],
        start: Floats,
        tolerance: float,
        most_passes: int,
        bar: float = -math.inf,
        resume: bool = False,
    ) -> Solution:
        """`measure` makes a pass. A climb far below `bar` is not worth finishing."""
        state, points = self._state, np.zeros((3, *start.shape))
        if not resume:
            state[:] = 0.0
        qn.begin(state, tolerance, bar)
        trial = points[qn.TRIAL]
        trial[:] = start
        if self._setting.has_tails and not start[0, HEAD, DF]:
            trial[:, HEAD, DF] = FIRST_DF
        history = []
        facts = self._form, self._setting.columns, state, self._vectors, self._products, self._work

        def advance(stats: Floats) -> int:
            if start.size * start.shape[1] > _LONGEST_STEP:
                return _on_another_thread(lambda: qn.advance(points, stats, *facts))
            return qn.advance(points, stats, *facts)

        model, step = self._setting.model, cast(Step, advance)
        if isinstance(model.covariance, Constrained):
            step = Constraining(self._setting, advance, trial, state)
        elif model.is_shrunk:
            step = Shrinking(self._setting, advance, trial, state)
        for _ in range(most_passes):
            status = step(measure(trial))
            history.append(state.item(qn.BEST))
            if status != qn.RUNNING:
                break
        theta, stats = points[qn.ACCEPTED].copy(), points[qn.ACCEPTED_STATS]
        loglik, counts = stats.item(0, HEAD, LOGLIK), stats[:, HEAD, WEIGHT]
        if status < 0 and self._setting.has_intervals and not model.is_shrunk:
            flat = _flattened(model, theta, counts)
            status = int(flat.argmax()) if flat.any() else status
        if status >= 0:
            return Solution(theta, loglik, -math.inf, False, history, status)
        score = loglik if model.is_shrunk else loglik - spike_penalty(theta, stats, self._form)
        if self._is_rounded:
            score -= float(counts @ rounding_gains(self._setting, theta))
        drawn = (
            (stats.item(0, HEAD, PENALTY), step.target, stats.copy())
            if isinstance(step, Shrinking)
            else ()
        )
        return Solution(theta, loglik, score, status == qn.CONVERGED, history, None, *drawn)


def _flattened(model: Model, theta: Floats, counts: Floats) -> np.ndarray:
    """The small components that are sinking onto a plane through their few exact rows.

    Censored rows keep up their counts, and make that collapse too slow to reach its end.
    """
    covariances = unpack(model, theta)[2]
    sigmas = np.sqrt(covariances.diagonal(axis1=1, axis2=2))
    least = np.linalg.eigvalsh(covariances / sigmas[:, None] / sigmas[:, :, None])[:, 0]
    return (least < _FLAT * least.max()) & (counts < _SMALL * model.fewest_rows)


def _on_another_thread(advance: Callable[[], int]) -> int:
    """An interrupt leaves the thread to end by itself."""
    pool = ThreadPoolExecutor(1)
    step = pool.submit(advance)
    pool.shutdown(wait=False)
    while not step.done():
        wait([step], timeout=0.1)
    return step.result()


def new_work(setting: Setting) -> Floats:
    """The workspace for a gradient or a step."""
    width = setting.columns.shape[1]
    return np.zeros((2, width if setting.model.storage == FULL else 1, width))


def is_at_floor(setting: Setting, theta: Floats) -> np.ndarray:
    """Where, (k, d), only the floor or the ridge keeps a component from collapsing."""
    d = setting.model.d
    least = np.maximum(setting.columns[FLOOR, :d], 4 * setting.columns[RIDGE, :d])
    return (root_diagonals(setting.model, theta) ** 2 * least > 0.999) & (not setting.sigma)


def coarse_columns(setting: Setting) -> np.ndarray:
    """Those with so few values, such as flags, that a component can collapse on one."""
    return setting.columns[STEP, : setting.model.d] > 1.0


def flag_columns(setting: Setting) -> np.ndarray:
    """Those with two values, one of which is the centre."""
    steps, log_widths = setting.columns[[STEP, LOG_WIDTH], : setting.model.d]
    has_two = coarse_columns(setting) & (np.exp(log_widths) < 1.01 * steps)
    return has_two & (setting.model.storage != SPHERICAL)


def rounding_gains(setting: Setting, theta: Floats) -> Floats:
    """For each component, the log-likelihood that a row owes to the recording grid."""
    steps = setting.columns[STEP, : setting.model.d]
    if max(steps.max(), (root_diagonals(setting.model, theta) * steps).max()) < 1.0:
        return np.zeros(len(theta))  # they are below 1e-8
    is_flag = flag_columns(setting)
    on_one_value = is_at_floor(setting, theta) & coarse_columns(setting) & ~is_flag
    gains = grid_inflation(setting, theta, ~is_flag) + _ONE_VALUE * on_one_value.sum(axis=1)
    return gains + _flag_gains(setting, theta, is_flag) if is_flag.any() else gains


def _flag_gains(setting: Setting, theta: Floats, is_flag: np.ndarray) -> Floats:
    """A Gaussian's log-likelihood of the flags, less that of a coin with the same mean.

    Scored as coins, flags that are unrelated to the other columns favour no split over another.
    """
    columns = np.flatnonzero(is_flag)
    steps, weights = setting.columns[STEP, columns], theta[:, HEAD, WEIGHT]
    chances = (np.abs(theta[:, MEAN, columns]) / steps).clip(1e-300, 1 - 1e-16)
    own = chances * (1 - chances)
    fitted = own if setting.model.sigma_kind == FREE else weights @ own / weights.sum()
    ridges, floors = setting.columns[[RIDGE, FLOOR]][:, columns] / steps**2
    variances = np.maximum(fitted + ridges, floors).clip(1e-300)
    if setting.model.is_shrunk:
        variances = unpack(setting.model, theta)[2][:, columns, columns] / steps**2
    gaussian = -0.5 * (np.log(math.tau * variances) + own / variances)
    return (gaussian - chances * np.log(chances) - (1 - chances) * np.log1p(-chances)).sum(axis=1)


def grid_inflation(setting: Setting, theta: Floats, counted: np.ndarray | bool = True) -> Floats:
    """For each component, the most log-likelihood that a row gains by being rounded.

    A narrow density, summed over the recording grid, exceeds 1. The sum is a theta function, and
    the larger of its two series, each cut short, is close to it.
    """
    steps = setting.columns[STEP, : setting.model.d] * counted
    sharpness = (root_diagonals(setting.model, theta) * steps)[:, steps > 0]
    narrow = sharpness / math.sqrt(math.tau) * (1 + 2 * np.exp(-0.5 * sharpness**2))
    wide = 1 + 2 * np.exp(-2 * (math.pi / np.minimum(sharpness, 3.0)) ** 2)
    return np.log(np.maximum(narrow, wide)).sum(axis=1)


@kernel
def spike_penalty(theta: Floats, stats: Floats, form: Ints) -> float:
    """How much log-likelihood a maximum owes to chance, roughly.

    Any d rows lie in a plane, and a few more always lie near one. A component on them gains in
    proportion to the log of its narrowness, and this share of that fades for a real population.
    """
    d, k, is_full = form[D], theta.shape[0], form[SHAPE] == FULL
    handful = 0.8 * form[FEWEST_ROWS] * (form[FEWEST_ROWS] + 1) if form[SIGMA_KIND] == FREE else 0.0
    penalty = 0.0
    for a in range(d):
        row, usual = MATRIX + a * is_full, 0.0
        for j in range(k):
            usual += theta[j, HEAD, WEIGHT] * math.log(theta[j, row, a])
        for j in range(k):
            count, sharpness = stats[j, HEAD, WEIGHT], math.log(theta[j, row, a])
            penalty += max(sharpness - usual, 0.0) * handful / max(count, 1.0)
    return penalty


class Runner:
    """Keeps working memory between climbs. `spent` is in the units of `pass_cost`.

    If `is_sample`, the rows stand for many more, and scores are meant to hold for those.
    """

    def __init__(self, setting: Setting, block: Block, is_sample: bool = False) -> None:
        is_gap = np.isnan(block.values)
        self.has_gaps, self.is_sample = bool(is_gap.any()), is_sample
        low, high = setting.columns[CENSOR : CAP + 1, : setting.model.d]
        is_slow = (is_gap | (block.values <= low) | (block.values >= high)).any(axis=1)
        is_all = setting.columns[COARSE].any() or block.extras.shape[1] > FIRST_ERROR
        self._is_fine = not (is_all or flag_columns(setting).any())  # enough to show its tails
        self.slowness = 1 + _GAP_CHARGE * (1.0 if is_all else float(is_slow.mean()))
        self.spent = 0.0
        self._tools: dict[tuple[Model, bool, bool], tuple[Sweeper, dict[int, Climber]]] = {}

    def climb(
        self,
        setting: Setting,
        block: Block,
        theta: Floats,
        tolerance: float,
        most_passes: int,
        bar: float = -math.inf,
    ) -> Solution:
        sweeper, climbers = self._tools_for(setting)
        k = len(theta)
        if k not in climbers:
            climbers[k] = Climber(setting, k, _MEMORY)
        # A sample's own noise is half a nat for each unknown, so its last digits mean nothing.
        if self.is_sample:
            tolerance = max(tolerance, 3e-4 * setting.unknowns(k))
        solution = climbers[k].climb(partial(sweeper, block), theta, tolerance, most_passes, bar)
        solution = self.with_tail_gain(setting, block, solution)
        cost = pass_cost(setting.model, len(block.values), k)
        self.spent += CALL + solution.passes * cost * self.slowness
        if self.is_sample and setting.model.sigma_kind == FREE and not setting.model.is_shrunk:
            optimism = _sample_optimism(setting, block, solution.theta)
            return solution._replace(score=solution.score - optimism)
        return solution

    def with_tail_gain(self, setting: Setting, block: Block, solution: Solution) -> Solution:
        """Score a shrunk fit as if its components had heavy tails, where that is the likelier.

        Otherwise the few rows in real populations' tails decide which maximum is the best.
        """
        model, theta = setting.model, solution.theta.copy()
        is_wanted = model.is_shrunk and setting.refits_prior and not setting.has_tails
        if not (is_wanted and self._is_fine) or solution.collapsed is not None:
            return solution
        theta[:, HEAD, DF], theta[:, MATRIX:] = _TAIL_DF, theta[:, MATRIX:] * _TAIL_NARROWING
        sweeper = self._tools_for(setting._replace(model=model._replace(standard=_STUDENT)))[0]
        gain = sweeper(block, theta).item(0, HEAD, LOGLIK) - solution.loglik - solution.penalty
        return solution._replace(score=solution.score + max(gain, 0.0))

    def responsibilities(self, setting: Setting, block: Block, theta: Floats) -> Floats:
        self.spent += pass_cost(setting.model, len(block.values), len(theta))
        return self._tools_for(setting)[0].responsibilities(block, theta)

    def _tools_for(self, setting: Setting) -> tuple[Sweeper, dict[int, Climber]]:
        key = (setting.model, setting.has_flat, setting.refits_prior)
        if key not in self._tools:
            self._tools[key] = Sweeper(setting, self.has_gaps, _NEGLIGIBLE), {}
        return self._tools[key]


def _sample_optimism(setting: Setting, block: Block, theta: Floats) -> float:
    """What small components gain on a sample, and would not gain on the rest of the rows."""
    size = setting.model.d + 1 + setting.model.covariance_size
    counts = theta[:, HEAD, WEIGHT] * block.counts.sum()
    return float((0.6 * size + 6) * (1 / (1 + counts / (2 * size + 30))).sum())
