"""Decide whether far values are populations, a background, or to be set aside."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np

from pcfmix._util.arrays import EMPTY, Floats, frozen
from pcfmix._util.errors import InputError
from pcfmix.data.evidence import cut, take
from pcfmix.data.gate import OPEN, Limits
from pcfmix.data.histogram import Histogram
from pcfmix.data.points import Points
from pcfmix.data.screening.artefacts import FAR, fences, has_heavy_tails
from pcfmix.inference.treatments import TAILS, tail_cost, tail_densities
from pcfmix.results.fit import Fit
from pcfmix.results.notes import OnData, in_no_group
from pcfmix.univariate.sample import Sample
from pcfmix.univariate.solver.spikes import FEWEST_VALUES, spikiness

Extra = TypeVar("Extra")
_MOST_FENCES = 3
_MOST_SCATTER = 0.25  # a larger share of far values is no scatter
_PAST_POINTS = (
    math.sqrt(3) - 1
)  # cell sigmas: how far an evenly filled cell reaches past its points
_DECISIVE = 10.0  # in BIC: what a treatment must gain where no value is far


class _Treatment(NamedTuple):
    sample: Sample
    cost: float  # beside its fit's BIC


def best_treatment(
    sample: Sample,
    background: str | None,
    solve: Callable[[Sample], tuple[Fit, Extra]],
    smaller: Sequence[Callable[[Sample], tuple[Fit, Extra]]] = (),
) -> tuple[Fit, Extra]:
    """Run `solve` for each way to treat the far values, and return the best result by BIC.

    `smaller` solve for one component fewer, two fewer, and so on. A background that they have is
    not given up for a less likely fit, unless a component is better spent in its place.
    """
    asked = background if background in ("flat", "smooth") else None
    candidates, is_heavy = [OPEN], False
    if sample.fences != OPEN:
        candidates = list(_candidate_limits(sample))
        values, counts = map(frozen, sample.evidence.places)
        is_heavy = has_heavy_tails(values, counts, *sample.fences)
    if candidates == [OPEN] and not is_heavy:  # no value is far, or the far ones are populations
        return solve(_treated(sample, OPEN, asked, False) if asked else sample)
    (low, high), values = sample.fences, sample.evidence.places[0]
    handicap = _DECISIVE if low <= values[0] and values[-1] <= high else 0.0
    treatments = []
    for limits in [OPEN] if _is_even(sample) else candidates:
        inside = values[(values >= limits[0]) & (values <= limits[1])]
        has_tails = np.abs(inside - (low + high) / 2).max() > (high - low) / 2 * TAILS / FAR
        has_tails |= limits[1] < high or is_heavy
        for kind in [asked] if asked or not has_tails else [None, "flat"]:
            cost = _cost_outside(sample, limits) + handicap * ((limits, kind) != (OPEN, asked))
            with suppress(InputError):  # no whole bin is left
                treatments.append(_Treatment(_treated(sample, limits, kind, kind != asked), cost))
    return _best_of(treatments, sample.fences, [solve, *smaller])


def _best_of(
    treatments: list[_Treatment],
    fences: Limits,
    solvers: Sequence[Callable[[Sample], tuple[Fit, Extra]]],
) -> tuple[Fit, Extra]:
    ranked: list[tuple[bool, float, int, tuple[Fit, Extra]]] = []
    failure = InputError("nothing is left once the far values are set aside")
    for sample, cost in treatments:
        try:
            result = solvers[0](sample)
        except InputError as error:  # too little is left
            failure = error
            continue
        fit = result[0]
        is_far = (fit.means < fences[0]) | (fit.means > fences[1])
        is_lone = is_far & (fit.n * fit.weights < FEWEST_VALUES)
        ranked.append((bool(is_lone.any()), fit.bic + cost, len(ranked), result))
    if not ranked:
        raise failure
    best, *others = (entry[-1] for entry in sorted(ranked))
    likelier = [o for o in others if o[0].n == best[0].n and o[0].loglik > best[0].loglik]
    if likelier and solvers[1:] and _has_sound_components(likelier[0][0]):
        before = _best_of(treatments, fences, solvers[1:])[0]
        if before.n == best[0].n and before.loglik > best[0].loglik:
            return likelier[0]
    return best


def _has_sound_components(fit: Fit) -> bool:
    """Whether none is a copy or a spike."""
    values, counts = fit.evidence.places
    spread = np.hypot.reduce(
        (values - np.average(values, weights=counts)) * np.sqrt(counts / fit.n)
    )
    widths = np.log(np.hypot(fit.sigmas, fit.evidence.setup.base_error) / spread)
    sizes = fit.n * (1 - fit.background) * fit.weights
    return np.unique(fit.means).size == fit.k and not any(map(spikiness, sizes, widths))


def _candidate_limits(sample: Sample) -> Iterator[Limits]:
    """The bulk's fences, then wider ones that take in the far values' own bulk, then none.

    Before them come closer ones, if the tails are heavy: no wide, flat background suits those.
    """
    (low, high), (values, counts) = sample.fences, sample.evidence.places
    centre, reach = (low + high) / 2, (high - low) / 2 * TAILS / FAR
    near, farther = (counts[np.abs(values - centre) > r].sum() for r in (reach, 2 * reach))
    # A tail that thins out much faster than a Cauchy's is more of the population.
    if max(1.25 * farther, 2) < near <= min(3 * farther + 10, _MOST_SCATTER * sample.n):
        yield centre - reach, centre + reach
    for _ in range(_MOST_FENCES):
        is_far = (values < low) | (values > high)
        if not is_far.any():
            break
        if counts[is_far].sum() <= _MOST_SCATTER * sample.n and not _are_grouped(
            values[is_far] - centre, counts[is_far]
        ):
            yield low, high
        if counts[is_far].sum() < 3:
            distances = np.abs(values - (low + high) / 2)
            if distances[is_far].min() > 5 * (high - low):  # beyond any component's tail
                return
            break
        outer = fences(frozen(values[is_far]), frozen(counts[is_far]))
        low, high = min(low, outer[0]), max(high, outer[1])
    yield OPEN


def _is_even(sample: Sample) -> bool:
    """Whether scatter runs evenly to a little past the fences, so that no cut could help."""
    (low, high), (values, counts) = sample.fences, sample.evidence.places
    distances = np.abs(values - (low + high) / 2) / ((high - low) / 2)
    inner, outer, far = (counts[distances > limit].sum() for limit in (1 / 3, 2 / 3, 1))
    return bool(far >= 10 and distances.max() < 3 and inner - outer < 1.5 * (outer - far))


def _are_grouped(offsets: Floats, counts: Floats) -> bool:
    """Whether most far values lie close together, for their distance. Scatter spreads out."""
    if offsets.size < 5:
        return False
    deciles = np.interp(np.linspace(0.05, 0.95, 10) * counts.sum(), counts.cumsum(), offsets)
    return bool(np.median(np.diff(deciles) / (np.abs(deciles[1:]) + 1e-300)) < 0.015)


def _cost_outside(sample: Sample, limits: Limits) -> float:
    """What the values beyond `limits` add to BIC, as scatter that falls off by a power law."""
    values, counts = sample.evidence.places
    is_far = (values < limits[0]) | (values > limits[1])
    if not is_far.any():
        return 0.0
    centre, reach = (limits[0] + limits[1]) / 2, (limits[1] - limits[0]) / 2
    logs, share = np.log(np.abs(values[is_far] - centre) / reach), counts[is_far].sum() / sample.n
    densities = tail_densities(logs, counts[is_far], share, math.log(2 * reach))
    if isinstance(sample.source, Histogram):
        widths = np.diff(sample.source.closed_edges())[sample.source.counts > 0][is_far]
        densities = np.minimum(densities + np.log(widths), math.log(share))
    return tail_cost(float(counts[is_far] @ densities), share, sample.n)


def _treated(sample: Sample, limits: Limits, background: str | None, is_scatter: bool) -> Sample:
    """Set aside the values beyond `limits`, and lay a background under the rest."""
    return sample.changed(lambda read: _treat(read, limits, background, is_scatter))


def _treat(sample: Sample, limits: Limits, background: str | None, is_scatter: bool) -> Sample:
    beyond = [0.0, 0.0]
    if limits != OPEN:
        rest, *beyond = cut(sample.source, *limits)
        sides = [
            f"{word} {limit:.4g}"
            for word, limit, count in zip(("below", "above"), limits, beyond, strict=True)
            if count
        ]
        why = f"far from the rest ({' or '.join(sides)})"
        sample = sample.without_outliers(rest, sum(beyond), why)
    evidence, setup = sample.evidence, sample.evidence.setup
    if background and evidence.places[0].size:
        # It spans the window. Where there is none, it spans the values.
        extent = np.array(evidence.extent)
        if not isinstance(evidence.source, Histogram):
            extent += _PAST_POINTS * evidence.source.cell_sigmas[[0, -1]] * [-1, 1]
        is_limited = np.isfinite(setup.exact_range) & np.equal(beyond, 0)
        support = np.where(is_limited, setup.exact_range, extent).tolist()
        setup = setup._replace(background=background, support=(support[0], support[1]))
    note = OnData("Gaussian peaks fit the tails poorly, so a flat background takes up the scatter.")
    remarks = (*sample.remarks, note) if is_scatter else sample.remarks
    return replace(sample, evidence=evidence._replace(setup=setup, kept=limits), remarks=remarks)


def find_strays(sample: Sample, fit: Fit) -> Floats:
    """Each value that has a component of `fit` to itself."""
    points = sample.sharpest.source
    if not isinstance(points, Points) or fit.model.is_labelled:
        return EMPTY
    means = fit.means[fit.n * fit.weights < FEWEST_VALUES]
    nearest = np.unique(np.abs(points.values - means[:, None]).argmin(axis=1))
    nearest = nearest[
        (points.weights[nearest] < FEWEST_VALUES) & (points.cell_sigmas[nearest] == 0)
    ]
    return points.values[nearest]


def without_strays(sample: Sample, strays: Floats) -> Sample:
    return sample.changed(lambda read: _without(read, strays))


def _without(sample: Sample, strays: Floats) -> Sample:
    points = sample.source
    assert isinstance(points, Points)
    is_stray = np.isin(points.values, strays)
    count = float(points.weights[is_stray].sum())
    rest = sample.without_outliers(take(points, ~is_stray), count, in_no_group(strays))
    excluded = (*rest.evidence.excluded, *strays.tolist())
    return replace(rest, evidence=rest.evidence._replace(excluded=excluded))
