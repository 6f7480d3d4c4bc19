"""Fit the groups that have been read, choose k if need be, and return to the data's units."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pcfmix._util.arrays import Floats, Ints
from pcfmix._util.errors import InputError
from pcfmix.joint.assessment import SharedAssessment, joint_errors, reported_weights
from pcfmix.joint.result import JointSolution
from pcfmix.joint.rows import RowGroups
from pcfmix.joint.solver.search import JointSearch
from pcfmix.joint.solver.surface import JointSurface, Point
from pcfmix.joint.solver.unbiased import Unbiased, unbiased
from pcfmix.joint.values import ColumnGroups
from pcfmix.model.model import MOST_COMPONENTS, Model, given_parameters
from pcfmix.model.old_family import Family
from pcfmix.model.old_mixture import MultivariateMixture, sorted_order
from pcfmix.multivariate.estimates import by_field
from pcfmix.results.notes import NOT_CONVERGED, OnChoice, OnData
from pcfmix.univariate.solver.spikes import FEWEST_VALUES

ReadGroups = ColumnGroups | RowGroups
_LOOK_AHEAD = 2
_MOST_GROUPS, _MOST_DERIVATIVES = 200_000, 20_000_000
_MANY_GROUPS, _CLEAR_GAP = 12, 8.0  # the gap is in sigmas
_SLIGHT_BIAS = 0.5  # standard errors
_CORRECTED = (
    "The means and sigmas are corrected for the bias that many groups' weights give them, by up "
    "to {:.1f} standard errors. The log-likelihood and BIC are those of the maximum."
)
_NOT_CORRECTED = (
    "The groups' weights may bias the means and sigmas by a standard error or more, and these "
    "components overlap too much for a correction. Merging groups that are alike reduces it."
)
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


def check_size(groups: int, k: int, shared: int) -> None:
    """Each weight has a derivative with the others of its group, and with each shared unknown."""
    most = min(_MOST_DERIVATIVES // (k * (k + shared)), _MOST_GROUPS)
    if groups > most:
        raise InputError(
            f"a joint fit of this model takes at most {most:,} groups, not {groups:,}; "
            "merge groups that are alike, or fit them separately"
        )


def solve(
    groups: ReadGroups, models: Sequence[Model], k: int | None
) -> tuple[JointSolution, list[str]]:
    """Return the best by BIC, and those of its notes that deserve a warning."""
    for _ in range(2):
        best, tried = _best(groups, models, k)
        peaks, counts = best.point.peaks, best.point.terms.counts
        cautions = groups.cautions(counts[:, : len(peaks)], best.surface.outward(peaks)[0])
        if not (cautions and groups.sharpen()):
            break
    chosen = [] if k else [OnChoice(f"k = {len(peaks)} was chosen by BIC, from 1 to {tried}.")]
    return _solution(groups, best, chosen, cautions)


def _best(groups: ReadGroups, models: Sequence[Model], k: int | None) -> tuple[_Candidate, int]:
    """The best by BIC, and the largest k that was tried."""
    searches: dict[Model, JointSearch] = {}
    best: _Candidate | None = None
    tried = 0
    for size in [k] if k else range(1, MOST_COMPONENTS + 1):
        if best and size > len(best.point.peaks) + _LOOK_AHEAD:
            break
        for model in models[: 1 if size == 1 else None]:
            try:
                groups.check(model, size)
                check_size(len(groups.groups), size, groups.shared_count(model, size))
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
    return best, tried


def _candidate(
    groups: ReadGroups, model: Model, search: JointSearch, k: int, rival: _Candidate | None
) -> _Candidate:
    surface = search.surface
    # A weight is learnt from its own group alone, so that is the sample size in its price.
    price = (k - 1 + surface.has_flat) * np.maximum(np.log(surface.sizes), _LEAST_PRICE).sum()
    price += groups.shared_count(model, k) * math.log(surface.sizes.sum())
    volumes = groups.log_volumes(surface)
    point = search.best(k, (price - rival.bic) / 2 + volumes.sum() if rival else -math.inf)
    logliks = point.terms.logliks + point.terms.window_penalties - volumes
    return _Candidate(model, surface, point, logliks, float(price))


def _solution(
    groups: ReadGroups, best: _Candidate, chosen: Sequence[str], cautions: list[str]
) -> tuple[JointSolution, list[str]]:
    model, surface, point = best[:3]
    family, k = groups.family(model), len(point.peaks)
    is_exposed, d = _is_exposed(surface, point), family.d
    correction = unbiased(surface, point) if is_exposed else None
    shift = _shift(surface, point, correction) if correction else 0.0
    is_uncorrected, correction = (
        is_exposed and not correction,
        correction if shift > _SLIGHT_BIAS else None,
    )
    order = sorted_order(
        surface.outward((correction.point if correction else point).peaks)[0][:, :d]
    )
    model = model.in_order(order.tolist())
    shared = _assessed(groups, family, surface, point, correction, order)

    means, widths = shared.estimates[:, 1 : 1 + d], shared.estimates[:, 1 + d : 1 + 2 * d]
    given = given_parameters(model, k)[:, 1:]  # what was given is returned to the last digit
    means = np.where(np.isnan(given[:, :1]), means, given[:, :1])
    sigmas = np.where(np.isnan(given[:, 1:]), shared.intrinsic(widths), given[:, 1:])
    weights = reported_weights(shared.surface, shared.point)
    cautions = cautions + [NOT_CONVERGED] * (not point.converged)
    cautions += [_NOT_CORRECTED] * (is_uncorrected and not shared.unresolved)
    solution = JointSolution(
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
            *(OnData(f"In all the groups: {r}") for r in groups.remarks),
            *chosen,
            *[_CORRECTED.format(shift)] * bool(correction),
            *cautions,
        ),
        names=groups.names,
        k_was_chosen=bool(chosen),
    )
    return solution, cautions


def _is_exposed(surface: JointSurface, maximum: Point) -> bool:
    """Whether the groups' weights can bias the shared estimates enough to matter."""
    peaks = maximum.peaks
    overlaps = (surface.distances(peaks, peaks) < _CLEAR_GAP).sum() > len(peaks) or surface.has_flat
    return surface.sizes.size >= _MANY_GROUPS and overlaps and not maximum.terms.is_held.all()


def _shift(surface: JointSurface, maximum: Point, correction: Unbiased) -> float:
    """The largest change in an estimate, in the maximum's standard errors."""
    errors = joint_errors(surface, maximum, None).shared
    before, after = (surface.outward(point.peaks)[0] for point in (maximum, correction.point))
    return float((np.abs(after - before)[errors > 0] / errors[errors > 0]).max())


def _assessed(
    groups: ReadGroups,
    family: Family,
    unsorted: JointSurface,
    maximum: Point,
    correction: Unbiased | None,
    order: Ints,
) -> SharedAssessment:
    """With the components put in this order."""
    surface = unsorted.of(order)

    def in_order(point: Point) -> Point:
        peaks, weights = point.peaks[order], point.weights.copy()
        weights[:, : order.size] = weights[:, order]
        return Point(peaks, weights, surface.terms(peaks, weights), point.converged)

    point = maximum = in_order(maximum)
    if correction:  # the unknowns are in a new order too, but the estimates' axes are the same
        moves = unsorted.outward(correction.point.peaks)[1][order]
        point = in_order(correction.point)
        new = surface.outward(point.peaks)[1]
        scales = np.abs(new).max(axis=-1, keepdims=True) + 1e-300
        old, new = ((each / scales).reshape(-1, each.shape[-1]) for each in (moves, new))
        correction = Unbiased(point, np.linalg.lstsq(new, old)[0] @ correction.axes)
    pooled = surface.sizes @ reported_weights(surface, point)
    mixture = _as_mixture(family, pooled, surface.outward(point.peaks)[0])
    n = surface.sizes.sum()
    return SharedAssessment(family, mixture, n, surface, maximum, groups.base_error, correction)


def _as_mixture(family: Family, weights: Floats, estimates: Floats) -> MultivariateMixture:
    sigmas = estimates[:, family.d : 2 * family.d]
    # One column may be in units whose squares cannot be held, and its covariances are not used.
    variances = sigmas.clip(1e-150, 1e150) ** 2
    fields = by_field(family, np.column_stack([weights, estimates]), variances)
    return MultivariateMixture(fields["means"], weights=weights, covariances=fields["covariances"])
