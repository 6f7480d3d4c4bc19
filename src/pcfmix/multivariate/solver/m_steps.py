"""Steps for the shapes whose covariances are not each component's own scatter.

Each changes a pass's statistics, so that the one kernel for steps moves to the right place.
"""

import math
from collections.abc import Callable

import numpy as np

from pcfmix._compiled.jit import kernel
from pcfmix._compiled.squares import new_squares
from pcfmix._util.arrays import Floats, Ints
from pcfmix.model.covariances.eigen import Constrained
from pcfmix.model.covariances.jacobi import constrain, new_room
from pcfmix.multivariate.solver import prior
from pcfmix.multivariate.solver import quasi_newton as qn
from pcfmix.multivariate.solver.layout import (
    FLOOR,
    HEAD,
    MATRIX,
    MEAN,
    SURPLUS,
    WEIGHT,
    Setting,
    unpack,
)

# Chosen by hand.
_FINEST_EM = 1e-7  # nats: plain EM gains too slowly to be asked for more
_FINE, _FINE_ROUNDS = 5e-3, 8  # below this tolerance, the prior settles within each pass
_MOST_SETTLED = 4e4  # k·d³, for that
_ROWS_A_ROUND, _MOST_ROUNDS = 50, 300  # the first is times d²
_FIRST_TURNS = 4

Step = Callable[[Floats], int]  # as `advance`, from the statistics alone


class Shrinking:
    def __init__(self, setting: Setting, advance: Step, trial: Floats, state: Floats) -> None:
        self._advance, self._trial, self._state = advance, trial, state
        self._matrices, numbers = new_squares(prior.PAGES, setting.model.d), np.zeros(prior.NUMBERS)
        self._columns, self._numbers, self._rounds = (
            setting.columns,
            numbers,
            int(setting.refits_prior),
        )
        self._is_fine = (
            state.item(qn.TOLERANCE) < _FINE and len(trial) * setting.model.d**3 < _MOST_SETTLED
        )

    def __call__(self, stats: Floats) -> int:
        rounds = self._rounds
        if self._is_fine:  # the dearer a pass is, the more of them are worth saving
            spare = stats[:, HEAD, WEIGHT].sum() / (_ROWS_A_ROUND * self._matrices.shape[1] ** 2)
            rounds *= min(_FINE_ROUNDS + int(spare), _MOST_ROUNDS)
        facts = self._columns, rounds, self._matrices, self._numbers
        # A step is judged by what it gains under the prior, and not by how the prior moved.
        self._state[qn.BEST] += prior.shrink(self._trial, stats, *facts)
        return self._advance(stats)

    @property
    def target(self) -> Floats:
        """The prior's mean, which each of its rows in the statistics has for a covariance."""
        d, strength = self._matrices.shape[1], self._numbers.item(prior.STRENGTH)
        return self._matrices[prior.TARGET, :, :d] * (strength / (strength - d - 1))


class Constraining:
    """Plain EM. The start need not have the structure, so its likelihood counts for nothing."""

    def __init__(self, setting: Setting, advance: Step, trial: Floats, state: Floats) -> None:
        model, self._advance, self._state = setting.model, advance, state
        assert isinstance(model.covariance, Constrained)
        self._tolerance, self._bar = max(state.item(qn.TOLERANCE), _FINEST_EM), state.item(qn.BAR)
        self._gain, self._passes, structure = math.inf, 0, model.covariance
        room = new_room(structure.first_axes(unpack(model, trial)[2]))
        self._facts = setting.columns, structure.letters, np.zeros(len(trial)), *room

    def __call__(self, stats: Floats) -> int:
        state, self._passes = self._state, self._passes + 1
        before, state[:] = state.item(qn.BEST), 0.0
        qn.begin(state, -math.inf, -math.inf)  # with no memory, its step is EM's
        _constrain_scatters(stats, _FIRST_TURNS if self._passes == 1 else 1, *self._facts)
        if (status := self._advance(stats)) != qn.RUNNING or self._passes < 3:
            return status
        last, self._gain = self._gain, (gain := state.item(qn.BEST) - before)
        # Aitken's estimate of what is left, from the ratio of the last two gains.
        left = gain * last / (last - gain) if gain < last < math.inf else math.inf
        is_hopeless = state.item(qn.BEST) + 100 * left + 5 < self._bar
        return qn.CONVERGED if gain <= 0 or left < self._tolerance or is_hopeless else qn.RUNNING


@kernel
def _constrain_scatters(
    stats: Floats,
    rounds: int,
    columns: Floats,
    letters: Ints,
    counts: Floats,
    covariances: Floats,
    axes: Floats,
    variances: Floats,
    work: Floats,
) -> None:
    k, d, _ = covariances.shape
    is_full = stats.shape[1] > MATRIX + 1
    for is_back in (False, True):
        for j in range(k):
            count = counts[j] = stats[j, HEAD, WEIGHT] + 1e-300
            per_pull = 1.0 / (count + stats[j, HEAD, SURPLUS])
            for a in range(d):
                for b in range(0 if is_full else a, a + 1):
                    row, shift = (
                        MATRIX + a * is_full,
                        stats[j, MEAN, a] * stats[j, MEAN, b] * per_pull,
                    )
                    if is_back:
                        stats[j, row, b] = count * covariances[j, a, b] + shift
                    else:
                        covariances[j, a, b] = covariances[j, b, a] = (
                            stats[j, row, b] - shift
                        ) / count
                if not is_back:
                    covariances[j, a, a] = max(covariances[j, a, a], columns[FLOOR, a])
        if not is_back:
            constrain(counts, letters, rounds, covariances, axes, variances, work)
