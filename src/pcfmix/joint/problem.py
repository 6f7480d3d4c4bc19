"""Groups with shared components as a `Problem`: read them, fit them, and choose k if need be."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from pcfmix._util.arrays import Floats, Ints
from pcfmix._util.errors import InputError
from pcfmix.data.groups import Groups
from pcfmix.inference.contest import family_note, run_contest
from pcfmix.inference.criteria import FEWEST_VALUES, RULED_OUT, SOUND
from pcfmix.inference.problem import Problem, fit_each
from pcfmix.joint.assessment import SharedAssessment, joint_errors, reported_weights
from pcfmix.joint.result import JointFits, JointSolution
from pcfmix.joint.rows import RowGroups, read_rows
from pcfmix.joint.solver.search import JointSearch
from pcfmix.joint.solver.surface import JointSurface, Point
from pcfmix.joint.solver.unbiased import Unbiased, unbiased
from pcfmix.joint.values import ColumnGroups, read_part
from pcfmix.model.landmarks import sorted_order
from pcfmix.model.mixture import Mixture
from pcfmix.model.model import MOST_COMPONENTS, Model, Request
from pcfmix.notes import NOT_CONVERGED, Note
from pcfmix.results.fit import Fit
from pcfmix.univariate.families.scan import handicap
from pcfmix.univariate.sample import Sample
from pcfmix.univariate.treatments import best_treated

ReadGroups = ColumnGroups | RowGroups
_MOST_VALUES = 200_000_000
_MOST_GROUPS, _MOST_DERIVATIVES = 200_000, 20_000_000
_MANY_GROUPS, _CLEAR_GAP = 12, 8.0  # the gap is in sigmas
_SLIGHT_BIAS = 0.5  # standard errors
_CORRECTED = (
    "The means and sigmas are corrected for the bias that many groups' weights give them, by up "
    "to {:.1f} standard errors. The log-likelihood and BIC are those of the maximum."
)
_NOT_CORRECTED = Note(
    "biased",
    "The groups' weights may bias the means and sigmas by a standard error or more, and these "
    "components overlap too much for a correction. Merging groups that are alike reduces it.",
)
_MORE_GAUSSIANS = 2  # than another family's components, that are tried against them
_LEAST_PRICE = 2.0  # of a weight, however small its group


@dataclass(frozen=True, eq=False)
class _Candidate:
    model: Model
    k: int
    surface: JointSurface
    point: Point
    logliks: Floats  # in the data's units
    bic: float

    def merit(self, criterion: str) -> float:
        return self.bic


class JointProblem(Problem[_Candidate]):
    always_tried = 1  # with no scout, each k costs a whole search

    def __init__(self, groups: ReadGroups) -> None:
        self.groups, self.n = groups, sum(group.n for group in groups.groups)
        self._searches: dict[Model, JointSearch] = {}

    def check(self, model: Model, k: int) -> None:
        self.groups.check(model, k)
        _check_size(len(self.groups.groups), k, _shared_count(model, k))

    def price(self, model: Model, k: int) -> float:
        """A weight is learnt from its own group alone, so that is the sample size in its price."""
        surface = self._search(model, k).surface
        price = (k - 1 + surface.has_background) * np.maximum(
            np.log(surface.sizes), _LEAST_PRICE
        ).sum()
        return float(price + _shared_count(model, k) * math.log(surface.sizes.sum()))

    def fit(self, model: Model, k: int, bar: float = -math.inf) -> _Candidate:
        search, volumes = self._search(model, k), self.groups.log_volumes(model)
        point = search.best(k, bar + volumes.sum())
        logliks = point.terms.logliks + point.terms.window_penalties - volumes
        bic = self.price(model, k) - 2 * float(logliks.sum())
        return _Candidate(model, k, search.surface, point, logliks, bic)

    def standing(self, fit: _Candidate, best: _Candidate | None) -> int:
        """A component on one value is no group, and one sigma is the same whether shared or not."""
        is_lone = fit.point.terms.counts[:, : fit.k].sum(axis=0).min() < FEWEST_VALUES
        return RULED_OUT if fit.k == 1 or (is_lone and not fit.model.is_ladder) else SOUND

    def _search(self, model: Model, k: int) -> JointSearch:
        """One serves every k, unless the model has entries for each component."""
        key = model._replace(means=(None,) * k) if model.is_ladder else model
        if key not in self._searches:
            self._searches[key] = JointSearch(self.groups.surface(model, k))
        return self._searches[key]


def _shared_count(model: Model, k: int) -> int:
    return model.parameter_count(k) - (k - 1)


def _check_size(groups: int, k: int, shared: int) -> None:
    """Each weight has a derivative with the others of its group, and with each shared unknown."""
    most = min(_MOST_DERIVATIVES // (k * (k + shared)), _MOST_GROUPS)
    if groups > most:
        raise InputError(
            f"a joint fit of this model takes at most {most:,} groups, not {groups:,}; "
            "merge groups that are alike, or fit them separately"
        )


def fit_jointly(request: Request, groups: Groups) -> JointFits:
    """Groups that cannot be used are left out."""
    if groups.values.size > _MOST_VALUES:
        raise InputError(
            f"a joint fit takes at most {_MOST_VALUES:,} values, not {groups.values.size:,}; "
            "groups of one column can be given as sketches"
        )
    conditions, model, k = request.conditions, request.model, request.k
    _check_size(groups.count, k or 1, 0)
    read: ReadGroups
    if groups.d == 1:
        parts, reasons = _read_each(groups, partial(read_part, conditions=conditions))
        read = ColumnGroups(parts, conditions, model, k, groups.name)
    else:
        tables, reasons = _read_each(groups, read_rows)
        read = RowGroups(tables, groups.names, conditions)
    if isinstance(read, ColumnGroups) and (proposed := _proposed(read.whole, request)):
        family = proposed.model.standard
        other = ColumnGroups(parts, conditions, model.of(family), k, groups.name)
        best, notes = _best(other, request.of(family), proposed.k)
        # The pooled values only propose it: overlapping groups may look skewed when pooled.
        bar = best.bic + handicap(family) - handicap(model.standard)
        if _best(read, request._replace(ks=[*range(1, best.k + _MORE_GAUSSIANS + 1)]))[0].bic < bar:
            best, notes = _best(read, request)
        else:
            read, notes = other, [*notes, family_note(family)]
    else:
        best, notes = _best(read, request)
    places = [at for at in range(groups.count) if at not in reasons]
    emptied = [at for at, group in zip(places, read.groups, strict=True) if not group.n]
    reasons |= dict.fromkeys(emptied, "every value was set aside, as an outlier or on a pile-up")
    return JointFits.of(_solution(read, best, notes, not k), groups.labels, reasons)


def _best(read: ReadGroups, request: Request, likely: int = 1) -> tuple[_Candidate, list[Note]]:
    """Other families cost more than Gaussians, so their k grows from the `likely` one, only for as
    long as that pays.
    """
    for _ in range(2):
        problem, models, k = JointProblem(read), request.models, request.k
        if k:
            ranking = fit_each(problem, models, k)
        elif request.model.standard.is_plain:
            ranking = run_contest(problem, models, request.ks)
        else:
            for top in range(min(likely + 1, MOST_COMPONENTS), MOST_COMPONENTS + 1):
                ranking = run_contest(problem, models, [*range(1, top + 1)])
                if ranking.best().k < top:
                    break
        best = ranking.best()
        counts, estimates = best.point.terms.counts, best.surface.outward(best.point.peaks)[0]
        if not ((notes := read.cautions(counts[:, : best.k], estimates)) and read.sharpen()):
            break
    if not k:
        text = f"k = {best.k} was chosen by BIC, from 1 to {max(ranking.tried)}."
        notes.insert(0, Note("k_chosen", text))
    return best, notes


def _proposed(pooled: Sample, request: Request) -> Fit | None:
    """The fit that the pooled values choose, unless its family is the request's first."""

    if not request.families:
        return None
    fit = best_treated(pooled, request._replace(ks=None)).fit
    return None if fit.model.standard == request.model.standard else fit


def _read_each[Read](
    groups: Groups, read: Callable[[Any, dict[str, Any]], Read]
) -> tuple[list[Read], dict[int, str]]:
    """The groups that can be read, and why each of the others cannot."""
    found, reasons = [], {}
    for at in range(groups.count):
        try:
            found.append(read(*groups.part(at)))
        except InputError as error:
            reasons[at] = str(error)
    if not found:
        raise InputError(f"no group can be used: {reasons[0]}")
    return found, reasons


def _solution(
    groups: ReadGroups, best: _Candidate, notes: list[Note], k_was_chosen: bool
) -> JointSolution:
    model, k, surface, point = best.model, best.k, best.surface, best.point
    is_exposed, d = _is_exposed(surface, point), model.d
    correction = unbiased(surface, point) if is_exposed else None
    shift = _shift(surface, point, correction) if correction else 0.0
    is_uncorrected = is_exposed and not correction
    if shift > _SLIGHT_BIAS:
        notes.append(Note("corrected", _CORRECTED.format(shift)))
    else:
        correction = None
    order = sorted_order(
        surface.outward((correction.point if correction else point).peaks)[0][:, :d]
    )
    model = model.in_order(order.tolist())
    shared = _assessed(groups, model.for_columns(d, model.shape), surface, point, correction, order)

    means, widths = shared.table[:, model.mean_columns], shared.table[:, model.sigma_columns]
    given = model.given(k)[:, 1:]  # what was given is returned to the last digit
    given[:, 1] = np.nan if model.standard.log else given[:, 1]
    means = np.where(np.isnan(given[:, :1]), means, given[:, :1])
    sigmas = np.where(np.isnan(given[:, 1:]), shared.intrinsic(widths), given[:, 1:])
    weights = reported_weights(shared.surface, shared.point)
    if not point.converged:
        notes.append(NOT_CONVERGED)
    if is_uncorrected and not shared.unresolved:
        notes.append(_NOT_CORRECTED)
    return JointSolution(
        shared=shared,
        model=model,
        groups=[group for group in groups.groups if group.n],
        weights=weights,
        means=means[:, 0] if d == 1 else means,
        sigmas=sigmas[:, 0] if d == 1 else sigmas,
        logliks=best.logliks,
        bic=best.bic,
        parameter_count=_shared_count(model, k) + point.weights.size - len(weights),
        remarks=(*(Note(r.code, f"In all the groups: {r}") for r in groups.remarks), *notes),
        names=groups.names,
        k_was_chosen=k_was_chosen,
    )


def _is_exposed(surface: JointSurface, maximum: Point) -> bool:
    """Whether the groups' weights can bias the shared estimates enough to matter."""
    peaks = maximum.peaks
    overlaps = (surface.distances(peaks, peaks) < _CLEAR_GAP).sum() > len(
        peaks
    ) or surface.has_background
    return surface.sizes.size >= _MANY_GROUPS and overlaps and not maximum.terms.is_active.all()


def _shift(surface: JointSurface, maximum: Point, correction: Unbiased) -> float:
    """The largest change in an estimate, in the maximum's standard errors."""
    errors = joint_errors(surface, maximum, None).shared
    before, after = (surface.outward(point.peaks)[0] for point in (maximum, correction.point))
    return float((np.abs(after[errors > 0] - before[errors > 0]) / errors[errors > 0]).max())


def _assessed(
    groups: ReadGroups,
    model: Model,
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
    mixture = _as_mixture(model, pooled, surface.outward(point.peaks)[0])
    n = surface.sizes.sum()
    values = groups.pooled.evidence if isinstance(groups, ColumnGroups) else None
    return SharedAssessment(
        model, mixture, n, surface, maximum, groups.base_error, correction, values
    )


def _as_mixture(model: Model, weights: Floats, estimates: Floats) -> Mixture:
    table = np.column_stack([weights, estimates[:, : estimates.shape[1] - len(model.derived)]])
    # One column may be in units whose squares cannot be held, and its covariances are not used.
    fields = model._replace(derived=()).named(
        table, table[:, model.sigma_columns].clip(1e-150, 1e150) ** 2
    )
    return Mixture(fields["means"], weights=weights, covariances=fields["covariances"])
