"""The ways to treat zeros and far values, for any family but the plain Gaussian."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from pcfmix._util.arrays import as_count, frozen
from pcfmix._util.errors import InputError
from pcfmix.data.evidence import BACKGROUND_TERMS, errors_of
from pcfmix.data.gate import OPEN, Limits
from pcfmix.data.histogram import Histogram
from pcfmix.data.points import take
from pcfmix.data.screening.artefacts import fences
from pcfmix.inference.treatments import tail_cost
from pcfmix.model.families.family import Family
from pcfmix.notes import Note, counted
from pcfmix.univariate.family_problem import FamilyProblem
from pcfmix.univariate.sample import Sample
from pcfmix.univariate.treatments import cost_outside, treat

# Both are chosen by hand: a share of the values, and a ratio of distances from the median.
_MOST_SCATTER, _ISOLATED = 0.05, 3.0
_NEAR_ZERO = 10.0  # steps: with no other value so near, a zero was not merely rounded; also by hand


def negative_count(sample: Sample) -> float:
    """The values that are certainly below 0."""
    source = sample.source
    if isinstance(source, Histogram):
        return float(source.counts[source.edges[1:] <= 0].sum())
    return float(
        source.weights[: source.values.searchsorted(-sample.evidence.setup.step / 4)].sum()
    )


def problems_of(sample: Sample, family: Family, background: str | None) -> list[FamilyProblem]:
    """Each way to treat the values that is worth a fit. Their costs compare with the sample's."""
    key = FamilyProblem, family.is_positive, family.log, background
    if key not in sample.memory:
        if family.is_positive and (count := negative_count(sample)):
            name = "log" if family.log else f"family {family.name!r}"
            raise InputError(
                f"{name} needs values that are not negative, and {counted(count, 'value')} "
                "below 0; leave them out with a window, or make them non-detects with censor"
            )
        asked = background if background in BACKGROUND_TERMS else None
        ways = _ways_with_zeros(sample) if family.is_positive else [(sample, 0.0)]
        sample.memory[key] = [
            FamilyProblem(
                way.changed(partial(treat, limits=limits, background=asked, is_scatter=False))
                if asked or limits != OPEN
                else way,
                cost + cost_outside(way, limits, family),
            )
            for way, cost in ways
            for limits in {OPEN: 0, _fences(way, family) if background == "auto" else OPEN: 0}
        ]
    return sample.memory[key]


def _fences(sample: Sample, family: Family) -> Limits:
    """On the family's scale, if a few values lie far beyond them. Its own tail takes any others."""
    values, counts = sample.evidence.places
    if values.size < 2:
        return OPEN
    is_used = values > 0 if family.log else slice(None)
    places, counts = frozen(family.inward(values[is_used])), frozen(counts[is_used])
    low, high = fences(places, counts)
    distances = np.abs(places - (low / 2 + high / 2)) if high < math.inf else 0 * places
    is_far = (places < low) | (places > high)
    if not 0 < counts[is_far].sum() <= max(_MOST_SCATTER * sample.n, 1):
        return OPEN
    if distances[is_far].min() < _ISOLATED * distances[~is_far].max():
        return OPEN
    low, high = family.outward(np.array([low, high])).tolist()
    return (low, high) if values[0] > 0 or not family.log else OPEN


def _ways_with_zeros(sample: Sample) -> list[tuple[Sample, float]]:
    """Zeros are non-detects or, if they were set aside as a pile-up, may be a group of their own.

    A zero that is only a rounded value needs neither.
    """
    evidence, source, piled = sample.evidence, sample.source, sample.piles.get(0.0, 0.0)
    if isinstance(source, Histogram) or not source.values.size or source.values[-1] <= 0:
        return [(sample, 0.0)]
    is_exact = source.values[0] == 0 and source.values[1] > _NEAR_ZERO * evidence.setup.step
    is_floored = evidence.setup.censor[0] <= 0 < evidence.censored_counts[0]
    if not (piled or is_exact or is_floored):
        return [(sample, 0.0)]
    censored = sample.changed(_with_non_detects)
    if not piled:  # their chance, spread evenly below the limit, compares with a density
        zeros = source.weights[0] if is_exact else 0.0
        return [(censored, 2 * zeros * math.log(censored.evidence.setup.censor[0]))]
    share = piled / censored.n
    as_group = tail_cost(piled * math.log(share), share, censored.n)
    return [(sample, 0.0), (censored, -as_group)] if not evidence.setup.errors else [(sample, 0.0)]


def _with_non_detects(sample: Sample) -> Sample:
    evidence, setup, piled = sample.evidence, sample.evidence.setup, sample.piles.get(0.0, 0.0)
    source = evidence.source
    assert not isinstance(source, Histogram)
    is_positive = source.values > setup.step / 4
    count = piled + float(source.weights[~is_positive].sum())
    source = take(source, is_positive)
    limit = math.nextafter(source.values[0] - max(setup.step / 2, source.cell_sigmas[0]), 0.0)
    limit = limit if limit > 0 else source.values[0] / 2
    low = -math.inf if setup.window[0] < limit else setup.window[0]
    setup = setup._replace(window=(low, setup.window[1]), censor=(limit, setup.censor[1]))
    total = count + evidence.censored_counts[0]
    evidence = evidence._replace(
        source=source,
        n=as_count(evidence.n + piled),
        setup=setup,
        censored=(errors_of(total, setup.base_error), evidence.censored[1]),
        excluded=tuple(value for value in evidence.excluded if value),
    )
    left = {**sample.set_aside, "ties": as_count(sample.set_aside.get("ties", 0) - piled)}
    on_piles = dict(
        zip(sample.piles, (r for r in sample.remarks if r.code == "ties"), strict=False)
    )
    remarks = [remark for remark in sample.remarks if remark is not on_piles.get(0.0)]
    text = f"{counted(total, 'zero')} taken as non-detects: below {limit:.3g}, the least value."
    return replace(
        sample,
        evidence=evidence,
        set_aside={reason: n for reason, n in left.items() if n},
        remarks=(*remarks, Note("non_detects", text)),
    )
