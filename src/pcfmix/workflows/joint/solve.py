"""Fit the groups that have been read, choose k if need be, and return to the data's units."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pcfmix.base.arrays import Floats
from pcfmix.base.errors import InputError
from pcfmix.data.family import Family
from pcfmix.data.model import MOST_COMPONENTS, Model, given_parameters
from pcfmix.data.multivariate.mixture import MultivariateMixture, sorted_order
from pcfmix.estimators.joint.search import JointSearch
from pcfmix.estimators.joint.surface import JointSurface, Point
from pcfmix.estimators.likelihood.spikes import FEWEST_VALUES
from pcfmix.inference.joint.assessment import SharedAssessment
from pcfmix.inference.joint.errors import reported_weights
from pcfmix.inference.joint.solution import Solution
from pcfmix.inference.multivariate.estimates import by_field
from pcfmix.workflows.joint.columns import RowGroups
from pcfmix.workflows.joint.one_column import ColumnGroups

Groups = ColumnGroups | RowGroups
_LOOK_AHEAD = 2
_MANY_GROUPS, _CLEAR_GAP = 50, 5.0  # the gap is in sigmas
_LEAST_PRICE = 2.0  # of a weight, however small its group


class _Candidate(NamedTuple):
    model: Model
    surface: JointSurface
    point: Point
    logliks: Floats  # in the data's units
    price: float  # what BIC charges for the parameters

    @property
    def bic(self) -> float:
        return self.price - 2 * float(self.logliks.sum())


def solve(groups: Groups, models: Sequence[Model], k: int | None) -> tuple[Solution, list[str]]:
    """Return the best by BIC, and those of its notes that deserve a warning."""
    searches: dict[Model, JointSearch] = {}
    best: _Candidate | None = None
    tried = 0
    for size in [k] if k else range(1, MOST_COMPONENTS + 1):
        if best and size > len(best.point.peaks) + _LOOK_AHEAD:
            break
        for model in models[: 1 if size == 1 else None]:
            try:
                groups.check(model, size)
                if model.is_labelled or model not in searches:
                    searches[model] = JointSearch(groups.surface(model, size))
                found = _candidate(groups, model, searches[model], size, best)
            except InputError:
                if best is None:
                    raise
                continue
            tried = size
            # A component on one value is no group.
            is_lone = found.point.terms.counts[:, :size].sum(axis=0).min() < FEWEST_VALUES
            if best is None or (found.bic < best.bic and (model.is_ladder or not is_lone)):
                best = found
    assert best
    chosen = [] if k else [f"k = {len(best.point.peaks)} was chosen by BIC, from 1 to {tried}."]
    return _solution(groups, best, chosen)


def _candidate(
    groups: Groups, model: Model, search: JointSearch, k: int, rival: _Candidate | None
) -> _Candidate:
    surface = search.surface
    # A weight is learnt from its own group alone, so that is the sample size in its price.
    price = (k - 1 + surface.has_flat) * np.maximum(np.log(surface.sizes), _LEAST_PRICE).sum()
    price += groups.shared_count(model, k) * math.log(surface.sizes.sum())
    volumes = groups.log_volumes(surface)
    point = search.best(k, (price - rival.bic) / 2 + volumes.sum() if rival else -math.inf)
    logliks = point.terms.logliks + point.terms.leashes - volumes
    return _Candidate(model, surface, point, logliks, float(price))


def _solution(groups: Groups, best: _Candidate, chosen: list[str]) -> tuple[Solution, list[str]]:
    model, surface, point = best[:3]
    family, k = groups.family(model), len(point.peaks)
    estimates, d = surface.outward(point.peaks)[0], family.d
    given = given_parameters(model, k)[:, 1:]
    if d == 1:  # what was given is returned to the last digit
        estimates[:, 0] = np.where(np.isnan(given[:, 0]), estimates[:, 0], given[:, 0])
    order = sorted_order(estimates[:, :d])
    model, surface, estimates = model.in_order(order.tolist()), surface.of(order), estimates[order]
    peaks, weights = point.peaks[order], point.weights.copy()
    weights[:, :k] = weights[:, order]
    point = Point(peaks, weights, surface.terms(peaks, weights), point.converged)

    weights, means, widths = (
        reported_weights(surface, point),
        estimates[:, :d],
        estimates[:, d : 2 * d],
    )
    mixture = _as_mixture(family, surface.sizes @ weights, estimates)
    shared = SharedAssessment(family, mixture, surface.sizes.sum(), surface, point, groups.blur)
    sigmas = np.where(np.isnan(given[order, 1:]), shared.unblurred(widths), given[order, 1:])

    cautions = groups.cautions(point.terms.counts[:, :k], estimates) + _bias(surface, peaks)
    if not point.converged:
        cautions.append("The fit did not converge: the likelihood is still rising slowly.")
    solution = Solution(
        shared=shared,
        model=model,
        groups=[group for group in groups.groups if group.n],
        weights=weights,
        means=means[:, 0] if d == 1 else means,
        sigmas=sigmas[:, 0] if d == 1 else sigmas,
        logliks=best.logliks,
        bic=best.bic,
        parameter_count=groups.shared_count(model, k) + point.weights.size - len(weights),
        remarks=(
            *(f"In all the groups: {r}" for r in groups.remarks),
            *chosen,
            *cautions,
        ),
        names=groups.names,
        k_was_chosen=bool(chosen),
    )
    return solution, cautions


def _bias(surface: JointSurface, peaks: Floats) -> list[str]:
    """Fitting a group's weights biases the rest a little, and more groups do not cure it."""
    count, size = surface.sizes.size, float(np.median(surface.sizes))
    is_near = surface.distances(peaks, peaks) < _CLEAR_GAP
    if count < max(_MANY_GROUPS, size / 2) or is_near.sum() == len(peaks):
        return []
    return [
        f"The groups are many ({count:,}) for their size (about {size:,.0f} values), and "
        "components overlap. That can bias the means and sigmas by a standard error or more. "
        "Merging groups that are alike reduces it."
    ]


def _as_mixture(family: Family, weights: Floats, estimates: Floats) -> MultivariateMixture:
    sigmas = estimates[:, family.d : 2 * family.d]
    # One column may be in units whose squares cannot be held, and its covariances are not used.
    variances = sigmas.clip(1e-150, 1e150) ** 2
    fields = by_field(family, np.column_stack([weights, estimates]), variances)
    return MultivariateMixture(fields["means"], weights=weights, covariances=fields["covariances"])
