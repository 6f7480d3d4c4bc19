"""The ways to treat one column's far values: as populations, as a background, or set aside."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from pcfmix._util.arrays import Floats, frozen
from pcfmix.data.evidence import BACKGROUND_TERMS, cut
from pcfmix.data.gate import OPEN, Limits
from pcfmix.data.histogram import Histogram
from pcfmix.data.screening.artefacts import FAR, fences, has_heavy_tails
from pcfmix.inference.treatments import TAILS, Treatment, tail_cost, tail_densities
from pcfmix.model.families.family import Family
from pcfmix.model.families.gaussian import GAUSSIAN
from pcfmix.notes import Note
from pcfmix.univariate.problem import ColumnProblem
from pcfmix.univariate.sample import Sample

# The constants here were chosen by hand, on the inputs of tests/univariate/test_defaults.py.
_MOST_FENCES = 3
_MOST_SCATTER = 0.25  # a larger share of far values is no scatter
_PAST_POINTS = (
    math.sqrt(3) - 1
)  # cell sigmas: how far an evenly filled cell reaches past its points
_DECISIVE = 10.0  # in BIC: what a treatment must gain where no value is far


_SCATTER = Note(
    "scatter", "Gaussian peaks fit the tails poorly, so a flat background takes up the scatter."
)


def treatments_of(sample: Sample, background: str | None) -> list[Treatment]:
    """Each way to treat the far values that is worth a fit."""
    asked = background if background in BACKGROUND_TERMS else None
    candidates, is_heavy = [OPEN], False
    if sample.fences != OPEN:
        candidates = list(_candidate_limits(sample))
        values, counts = map(frozen, sample.evidence.places)
        is_heavy = has_heavy_tails(values, counts, *sample.fences)
    if candidates == [OPEN] and not is_heavy:  # no value is far, or the far ones are populations
        if asked:
            return [Treatment(partial(_treated, sample, OPEN, asked, False, 0.0))]
        return [Treatment(partial(ColumnProblem, sample))]
    (low, high), values = sample.fences, sample.evidence.places[0]
    handicap = _DECISIVE if low <= values[0] and values[-1] <= high else 0.0
    treatments = []
    for limits in [OPEN] if _is_even(sample) else candidates:
        inside = values[(values >= limits[0]) & (values <= limits[1])]
        has_tails = np.abs(inside - (low + high) / 2).max() > (high - low) / 2 * TAILS / FAR
        has_tails |= limits[1] < high or is_heavy
        for kind in [asked] if asked or not has_tails else [None, "flat"]:
            cost = cost_outside(sample, limits) + (
                0 if (limits, kind) == (OPEN, asked) else handicap
            )
            treatments.append(
                Treatment(partial(_treated, sample, limits, kind, kind != asked, cost))
            )
    return treatments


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


def cost_outside(sample: Sample, limits: Limits, scale: Family = GAUSSIAN) -> float:
    """What the values beyond `limits` add to BIC, as scatter that falls off by a power law."""
    values, counts = sample.evidence.places
    is_far = (values < limits[0]) | (values > limits[1])
    if not is_far.any():
        return 0.0
    (low, high), far = scale.inward(np.array(limits)), scale.inward(values[is_far])
    centre, reach = (low + high) / 2, (high - low) / 2
    logs, share = np.log(np.abs(far - centre) / reach), counts[is_far].sum() / sample.n
    densities = tail_densities(logs, counts[is_far], share, math.log(2 * reach) + scale.log * far)
    if isinstance(sample.source, Histogram):
        widths = np.diff(sample.source.closed_edges())[sample.source.counts > 0][is_far]
        densities = np.minimum(densities + np.log(widths), math.log(share))
    return tail_cost(float(counts[is_far] @ densities), share, sample.n)


def _treated(
    sample: Sample, limits: Limits, background: str | None, is_scatter: bool, cost: float
) -> ColumnProblem:
    """Set aside the values beyond `limits`, and lay a background under the rest."""
    treated = sample.changed(lambda read: treat(read, limits, background, is_scatter))
    return ColumnProblem(treated, cost)


def treat(sample: Sample, limits: Limits, background: str | None, is_scatter: bool) -> Sample:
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
    remarks = (*sample.remarks, _SCATTER) if is_scatter else sample.remarks
    return replace(sample, evidence=evidence._replace(setup=setup, kept=limits), remarks=remarks)
