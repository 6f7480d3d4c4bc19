"""From observations to the best maximum: search on the summary, then finish on all the data."""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from pcfmix._compiled.jit import either
from pcfmix._util.arrays import Floats, Ints
from pcfmix._util.errors import InputError
from pcfmix.model.rules import MEAN, Rules
from pcfmix.univariate.solver import search, starts
from pcfmix.univariate.solver.labelled import extended, labelled_maxima, needs_every_rung
from pcfmix.univariate.solver.newton import Effort, Iterate, climb, climb_far
from pcfmix.univariate.solver.observations import Observations
from pcfmix.univariate.solver.work import CURRENT, POPULATION, UNKNOWNS, Work, new_work

# Tolerances and margins are in nats of total log-likelihood. All are chosen by hand.
FINISH = Effort(tolerance=1e-6, evaluations=2000, bar=-math.inf, rough_start=False)
_DRIFT = FINISH._replace(tolerance=1e-4, evaluations=300)
_CLOSE = 0.5  # a rival this near on the summary may win on the full data
_NO_GAIN = 1e-4


class Maximum(NamedTuple):
    """A maximum of the likelihood, in the solver's frame, with components sorted by mean."""

    theta: Floats
    background: Floats  # the background's terms
    rules: Rules
    counts: Floats  # the values that each component accounts for
    background_share: float  # of the values
    population: float  # the components' count, in the window or not
    loglik: float
    score: float
    converged: bool
    active_bounds: Ints  # see `spikes`
    information: Floats  # lower triangle, for the unknowns divided by `scale`
    scale: Floats
    slots: Ints  # see `assign_slots`

    @property
    def iterate(self) -> Iterate:
        return Iterate(self.theta, self.background, self.rules, self.score, self.loglik)


class Race(NamedTuple):
    """The best of the rivals that have been finished so far."""

    size: int
    score: float
    bar: float  # the score on the summary that another must beat to be finished
    floor: float  # the log-likelihood with fewer components, below which none may win


NO_RACE = Race(0, -math.inf, -math.inf, -math.inf)


def summary_cells(k: int, n: float = 0.0) -> int:
    """How finely to summarise data for a search. Very many values would show up coarse cells."""
    return max(32, 8 * k) * (1 if n < 3e7 else 3 if n < 3e10 else 12)


def maximise(
    full: Observations,
    summary: Observations,
    rules: Rules,
    k: int,
    work: Work | None = None,
    seed: Floats | None = None,
    smaller: Callable[[], Maximum] | None = None,
) -> Maximum:
    """Return the best maximum with k components, or with fewer if k distinct ones do no better.

    `seed` is the best maximum of nearly the same data, which may spare a long search.
    For a nested model, `smaller` gives the result for k - 1. This one is then no less likely.
    """
    work = work or new_work(k + 1)
    best, race = None, NO_RACE
    groups: Iterable[Iterable[Iterate]]
    if rules.is_labelled:
        iterates = labelled_maxima(summary, rules, work)
        if smaller and k > 2 and not (iterates and needs_every_rung(summary, iterates[0], work)):
            shorter = smaller()
            longer = list(extended(shorter.theta, -math.log(full.total)))
            iterates += labelled_maxima(summary, rules, work, longer)
            # With its new rung empty, the shorter ladder is itself a maximum.
            empty = next(extended(shorter.theta, math.log(1e-6 / full.total)))
            copy = finish(full, Iterate(empty, shorter.background, rules), work)
            if copy.score > -math.inf:
                best, race = copy, Race(k, copy.score, -math.inf, shorter.loglik)
        groups = [sorted(iterates, key=lambda iterate: -iterate.score)]
    else:
        first = starts.first_starts(summary, rules, k)
        fallback = (lambda: smaller().iterate) if smaller else None
        maxima = search.search(summary, rules, k, first, work, seed, fallback)
        if smaller and not search.gains_clearly(maxima, k):
            best = smaller()
            race = Race(len(best.theta), best.score, -math.inf, best.loglik)
        # Free weights can copy any smaller mixture exactly. Equal ones copy only a single peak.
        sizes = sorted({k, 1}, reverse=True) if rules.equal_weights else range(k, race.size, -1)
        groups = (maxima.iterates(size, rules) for size in sizes)
    for group in groups:
        for iterate in group:
            if not iterate.score > race.bar:
                break
            let_drift(full, summary, iterate, work)
            found = finish(full, iterate, work)
            race, is_best = enter(race, len(found.theta), iterate.score, found.score, found.loglik)
            if is_best:
                best = found
    if best is None:
        raise InputError("these data have no fit under this model, apart from spikes on one value")
    return best


@either
def let_drift(full: Observations, summary: Observations, start: Iterate, work: Work) -> None:
    """Spare components drift a long way for little gain, which is cheap on the summary."""
    if start.theta.shape[0] > 3 and full.values.size > 4 * summary.values.size:
        climb_far(summary, start.rules, start.theta, start.background, work, _DRIFT)


@either
def enter(
    race: Race, size: int, rough_score: float, score: float, loglik: float
) -> tuple[Race, bool]:
    """Judge a finished rival, and say whether it leads. In a tie, fewer components win."""
    if score == -math.inf or loglik < race.floor:
        return race, False
    # If the full data thought less of it than the summary did, more rivals deserve a look.
    bar = max(race.bar, min(rough_score, score) - _CLOSE)
    if score > race.score + (_NO_GAIN if size >= race.size else -_NO_GAIN):
        return Race(size, score, bar, race.floor), True
    return Race(race.size, race.score, bar, race.floor), False


def finish(data: Observations, start: Iterate, work: Work, effort: Effort = FINISH) -> Maximum:
    """Climb to full precision, and keep what the standard errors need."""
    theta, background, k = start.theta.copy(), start.background.copy(), len(start.theta)
    loglik, score, converged = climb_far(data, start.rules, theta, background, work, effort)
    size = int(work.results[0, UNKNOWNS])
    order = np.argsort(theta[:, MEAN], kind="stable")
    return Maximum(
        theta[order],
        background,
        start.rules.of(order),
        work.counts[order],
        float(work.counts[k]) / data.total if data.support.size else 0.0,
        float(work.counts[POPULATION]),
        loglik,
        score,
        converged,
        work.active_bounds[CURRENT, order],
        work.system[:size, :size].copy(),
        work.scale[:size].copy(),
        work.slots[: 3 * k].reshape(k, 3)[order].ravel(),
    )


def log_likelihood(data: Observations, iterate: Iterate) -> float:
    """The log-likelihood of a mixture as it stands: a climb that may not take a step."""
    theta, background = iterate.theta.copy(), iterate.background.copy()
    effort = FINISH._replace(evaluations=1)
    return climb(data, iterate.rules, theta, background, new_work(len(theta)), effort).loglik


def scout(data: Observations, rules: Rules, k: int) -> search.Maxima:
    """Rough maxima with 1 to k components, from growing once and pruning once.

    Overlapping peaks of one width gain little until the last is in place, so k-means gives a
    start at each size too.
    """
    state = search.new_search(data, rules, k, new_work(k + 1))
    start, table = np.empty((k, 3)), starts.new_cluster_table(k, data.values.size)
    basis = starts.single_start(data, rules, starts.new_root_room(), start)
    search.climb_from(state, start[:1])
    clustered = min(k, data.values.size - 1)
    starts.find_clusters(data, basis, clustered, table)
    for size in range(2, k + 1):
        search.climb_move(state, size - 1, search.GROW)
        if size <= clustered:
            starts.cluster_start(data, rules, basis, table, start[:size])
            search.climb_from(state, start[:size], is_hasty=True)
    for size in range(k, 2, -1):
        search.climb_move(state, size, search.PRUNE)
    return state.maxima
