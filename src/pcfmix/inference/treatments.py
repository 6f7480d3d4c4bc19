"""The one loop that compares ways to treat the data, such as setting far values aside."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from pcfmix._util.arrays import Floats
from pcfmix._util.errors import InputError
from pcfmix.inference.problem import Problem, Ranking
from pcfmix.results.fit import Fit

TAILS = 6.0  # robust sigmas: where heavy tails are cut
_STEEPEST = 2.0  # chosen by hand: a tail that falls faster belongs to the components


class Treatment(NamedTuple):
    """`prepare` raises InputError if the treatment leaves too little."""

    prepare: Callable[[], Problem[Fit]]
    is_last_resort: bool = False  # to be tried only if all before it have failed


Solver = Callable[[Problem[Fit]], Ranking[Fit]]


def best_treatment(
    treatments: Sequence[Treatment], solve: Solver, smaller: Sequence[Solver] = ()
) -> Ranking[Fit]:
    """Solve under each treatment, and return the best by BIC, with the cost of what it set aside.

    `smaller` solve for one component fewer, two fewer, and so on. A background that they have is
    not given up for a less likely fit, unless a component is better spent in its place.
    """
    rankings: list[Ranking[Fit]] = []
    failures = []
    for treatment in treatments:
        if not (treatment.is_last_resort and rankings):
            try:
                rankings.append(solve(treatment.prepare()))
            except InputError as error:
                failures.append(error)
    if not rankings:
        raise failures[0]
    if len(rankings) == 1:
        return rankings[0]
    leader, *others = sorted(rankings, key=_rank)
    best = leader.best()
    rival = next((other for other in others if _is_likelier(other.best(), best)), None)
    if not (rival and smaller and rival.problem.has_sound_components(rival.best())):
        return leader
    again = [Treatment(partial(attrgetter("problem"), ranking)) for ranking in rankings]
    if not _is_likelier(best_treatment(again, smaller[0], smaller[1:]).best(), best):
        return leader
    # A group that is resolved is a better answer than a chance bump on a background.
    return (
        leader if not best.assessment.unresolved and rival.best().assessment.unresolved else rival
    )


def _rank(ranking: Ranking[Fit]) -> tuple[bool, float]:
    fit, problem = ranking.best(), ranking.problem
    return problem.has_lone_outlier(fit), fit.bic + problem.cost


def _is_likelier(fit: Fit, other: Fit) -> bool:
    return fit.n == other.n and fit.loglik > other.loglik


def tail_densities(
    logs: Floats, counts: Floats, share: float, log_volumes: Floats | float, d: Floats | int = 1
) -> Floats:
    """Log densities of scatter that holds `share` of the data, and falls off by a power law.

    The fence is a box in `d` columns, and `logs` are of distances in units of its half-width.
    """
    power = min(1 / np.average(logs + 1e-9, weights=counts), _STEEPEST)
    return np.log(share * power / d) - log_volumes - (d + power) * logs


def tail_cost(loglik: float, share: float, n: float) -> float:
    """What the scatter adds to BIC, given its own log-likelihood."""
    return float(math.log(n) - 2 * (loglik + n * (1 - share) * math.log1p(-share)))
