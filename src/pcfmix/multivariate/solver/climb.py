"""Climb from a start to the nearest maximum, and score it against its rivals."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import NamedTuple, cast

import numpy as np

from pcfmix._compiled.jit import kernel
from pcfmix._util.arrays import EMPTY, Floats, Ints
from pcfmix.model.covariances.eigen import Constrained
from pcfmix.model.covariances.structure import FULL
from pcfmix.model.model import FREE, Model
from pcfmix.multivariate.solver import quasi_newton as qn
from pcfmix.multivariate.solver.grid import rounding_gains
from pcfmix.multivariate.solver.layout import (
    DF,
    FEWEST_ROWS,
    HEAD,
    LOGLIK,
    MATRIX,
    PENALTY,
    PRIOR_ROWS,
    SHAPE,
    SIGMA_KIND,
    STEP,
    WEIGHT,
    D,
    Setting,
    unpack,
)
from pcfmix.multivariate.solver.m_steps import Constraining, Shrinking, Step
from pcfmix.multivariate.solver.tails import FIRST_DF

# Chosen by hand.
_MOST_REMEMBERED = 1 << 22  # numbers
_STALLED, _NOTHING = 100, 0.01  # passes, and the nats that they gain
_LONGEST_STEP = 2e8  # k·d³, for a step that may keep Ctrl-C waiting
_FLAT, _SMALL = 1e-4, 8  # times the roundest component's least eigenvalue; and the fewest rows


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
            if model.is_shrunk and status == qn.RUNNING and _has_stalled(history):
                status = qn.CONVERGED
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


def _has_stalled(history: list[float]) -> bool:
    """Spare components that share a covariance can drift for ever, and gain nothing."""
    return len(history) > _STALLED and abs(history[-1] - history[-_STALLED]) < _NOTHING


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
