"""From observations to the best maximum: search on the summary, then finish on all the data."""

import math
from typing import NamedTuple

import numpy as np

from pcfmix.base.arrays import Floats, Ints
from pcfmix.data.model import MEAN, Model
from pcfmix.data.observations import Observations
from pcfmix.estimators.likelihood.newton import Effort, Work, climb, new_work, restrict
from pcfmix.estimators.likelihood.search import search
from pcfmix.estimators.likelihood.starts import first_starts

_FINISH = Effort(tolerance=1e-6, evaluations=2000, bar=-math.inf, rough_start=False)
_CLOSE = 0.5  # a rival this near on the summary may win on the full data
_NO_GAIN = 1e-4


class Maximum(NamedTuple):
    """A maximum of the likelihood, in the solver's frame, with components sorted by mean."""

    theta: Floats
    loglik: float
    score: float
    converged: bool
    holds: Ints  # see `spikes`
    information: Floats  # lower triangle, for the unknowns divided by `scale`
    scale: Floats
    slots: Ints  # see `assign_slots`

    def in_order(self) -> "Maximum":
        """The same maximum, with its components sorted by mean."""
        order = np.argsort(self.theta[:, MEAN], kind="stable")
        slots = self.slots.reshape(-1, 3)[order].ravel()
        return self._replace(theta=self.theta[order], holds=self.holds[order], slots=slots)


def summary_cells(k: int, n: float = 0.0) -> int:
    """How finely to summarise data for a search. Very many values would show up coarse cells."""
    return max(32, 8 * k) * (1 if n < 3e7 else 3 if n < 3e10 else 12)


def maximise(
    full: Observations, summary: Observations, model: Model, k: int, work: Work | None = None
) -> Maximum:
    """Return the best maximum with k components, or with fewer if k distinct ones do no better."""
    work = work or new_work(k + 1)
    maxima = search(summary, model, k, first_starts(summary, model, k), work)
    # Free weights can copy any smaller mixture exactly. Equal weights can copy only a single peak.
    sizes = sorted({k, 1}, reverse=True) if model.equal_weights else range(k, 0, -1)
    best: Maximum | None = None
    bar = -math.inf
    for size in sizes:
        for theta, rough_score in zip(
            maxima.thetas[size], maxima.scores[size].tolist(), strict=True
        ):
            if not rough_score > bar:
                break
            if size > 3 and full.values.size > 4 * summary.values.size:
                # Spare components drift a long way for little gain, which is cheap on the summary.
                climb(
                    summary,
                    model,
                    theta[:size],
                    work,
                    _FINISH._replace(tolerance=1e-4, evaluations=300),
                )
            found = finish(full, model, theta[:size], work)
            if found.score == -math.inf:
                continue
            if best is None or found.score > best.score + (
                _NO_GAIN if size == len(best.theta) else -_NO_GAIN
            ):
                best = found
            # If the full data thought less of it than the summary did, more rivals deserve a look.
            bar = max(bar, min(rough_score, found.score) - _CLOSE)
    assert best is not None  # one component always has a maximum
    return best


def finish(data: Observations, model: Model, start: Floats, work: Work) -> Maximum:
    """Climb to full precision, and keep what the standard errors need."""
    theta = start.copy()
    loglik, score, converged = climb(data, model, theta, work, _FINISH)
    size = restrict(model, theta, data.weights.sum(), -1, work)
    return Maximum(
        theta,
        loglik,
        score,
        converged,
        work.holds[0, : len(theta)],
        work.matrices[0, :size, :size].copy(),
        work.vectors[1, :size].copy(),
        work.slots[: theta.size],
    ).in_order()


def log_likelihood(data: Observations, model: Model, theta: Floats) -> float:
    """The log-likelihood of `theta` as it stands: a climb that may not take a step."""
    return climb(data, model, theta, new_work(len(theta)), _FINISH._replace(evaluations=1))[0]
