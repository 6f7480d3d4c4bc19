"""One column as scikit-learn models it: no value is set aside, or taken for an interval."""

import math
from typing import cast

import numpy as np

from pcfmix._util.errors import InputError
from pcfmix.data.points import Points, summary_bias
from pcfmix.data.screening.lattice import Lattice, through_commonest
from pcfmix.data.screening.piles import pile_places
from pcfmix.data.screening.steps import fences, find_step
from pcfmix.inference.problem import fit_one
from pcfmix.model.model import FREE, Model, as_k, as_model
from pcfmix.notes import cautions_among
from pcfmix.results.fit import Fit
from pcfmix.univariate.problem import ColumnProblem
from pcfmix.univariate.sample import Sample

_FEWEST_SCATTERED = 30  # far values; fewer may deserve a spike of their own
_UNEXPLAINED = 10.0  # sigmas
_MOST_BIAS = 0.05  # standard errors
_MOST_PILES = 3


def fit_as_it_stands(sample: Sample, model: Model, k: int, ridge: float) -> tuple[Fit, bool] | None:
    """The fit, and whether a component of variance `ridge` sits on a pile-up.

    None if other spikes might do better, which the fit of several columns is able to find.
    """
    points = cast(Points, sample.source)
    step, (low, high) = find_step(points), fences(points.values, points.weights)
    far = np.count_nonzero((points.values < low) | (points.values > high))
    may_sit = k > 1 and model.sigma_kind == FREE and ridge > 0
    piles = _piles(points, step) if may_sit else []
    if may_sit and (0 < far < _FEWEST_SCATTERED or len(piles) > _MOST_PILES):
        return None
    fits = []
    for count in range(min(len(piles), k - 1) + 1):
        free = [None] * (k - count)
        sigmas, means = [math.sqrt(ridge)] * count + free, piles[:count] + free
        found = _sound_fit(sample, as_model(sigmas, "free", means, k) if count else model, k)
        if found and not (
            may_sit and (far or step or piles) and _wants_a_spike(found, points, step)
        ):
            fits.append((found, count > 0))
        elif count or not piles:
            return None
    return max(fits, key=lambda pair: pair[0].loglik - pair[1])


def is_sharp_enough(points: Points, fit: Fit) -> bool:
    """Whether a fit of a sketch's points, as rows, is also one of the values behind them."""
    biases = summary_bias(points, fit.weights, fit.means[:, 0], fit.sigmas[:, 0])
    return bool(biases.max() < _MOST_BIAS)


def _sound_fit(sample: Sample, model: Model, k: int) -> Fit | None:
    try:
        found = fit_one(ColumnProblem(sample), model, as_k(k)).best()
    except InputError:
        return None
    return None if cautions_among(found.remarks) else found


def _piles(points: Points, step: float) -> list[float]:
    """The piled-up values, heaviest first."""
    found = pile_places(points, through_commonest(step, points) if step > 0 else Lattice())
    return points.values[found[np.argsort(-points.weights[found])]].tolist()


def _wants_a_spike(fit: Fit, points: Points, step: float) -> bool:
    """Whether a component is a copy, is on few values or one step, or an end is unexplained."""
    is_free = np.array([sigma is None for sigma in fit.model.sigmas or [None] * fit.k])
    ends = np.abs(points.values[[0, -1], None] - fit.means) / fit.sigmas
    return bool(
        np.unique(fit.means).size < fit.k
        or fit.n * fit.weights[is_free].min() < _FEWEST_SCATTERED
        or fit.sigmas[is_free].min() < 0.6 * step
        or ends.min(axis=1).max() > _UNEXPLAINED
    )
