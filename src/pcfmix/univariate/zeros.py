"""Zeros and negative values, for a family whose values are all above 0."""

import math
from dataclasses import replace

from pcfmix._util.errors import InputError
from pcfmix.data.evidence import errors_of
from pcfmix.data.histogram import Histogram
from pcfmix.data.points import take
from pcfmix.model.families.family import Family
from pcfmix.notes import Note, counted
from pcfmix.univariate.sample import Sample

_NEAR_ZERO = 10.0  # steps: with no other value so near, a zero was not merely rounded; by hand


def negative_count(sample: Sample) -> float:
    """The values that are certainly below 0."""
    source, (_, upper, counts) = sample.source, sample.evidence.spans
    if isinstance(source, Histogram):
        measured = source.counts[source.edges[1:] <= 0]
    else:
        measured = source.weights[: source.values.searchsorted(-sample.evidence.setup.step / 4)]
    return float(measured.sum() + counts[upper <= 0].sum())


def as_seen_by(family: Family, sample: Sample) -> Sample:
    """Zeros that are neither rounded values nor a group of their own are non-detects."""
    if not family.is_positive:
        return sample
    if count := negative_count(sample):
        name = "log" if family.log else f"family {family.name!r}"
        raise InputError(
            f"{name} needs values that are not negative, and {counted(count, 'value')} "
            "below 0; leave them out with a window, or make them non-detects with censor"
        )
    evidence, source = sample.evidence, sample.source
    if isinstance(source, Histogram) or not source.values.size or source.values[-1] <= 0:
        return sample
    is_exact = source.values[0] == 0 and source.values[1] > _NEAR_ZERO * evidence.setup.step
    if not (is_exact or evidence.setup.censor[0] <= 0 < evidence.censored_counts[0]):
        return sample
    if as_seen_by not in sample.memory:
        sample.memory[as_seen_by] = sample.changed(_with_non_detects)
    return sample.memory[as_seen_by]


def _with_non_detects(sample: Sample) -> Sample:
    evidence, setup, source = sample.evidence, sample.evidence.setup, sample.source
    assert not isinstance(source, Histogram)
    is_positive = source.values > setup.step / 4
    count, source = float(source.weights[~is_positive].sum()), take(source, is_positive)
    limit = math.nextafter(source.values[0] - max(setup.step / 2, source.cell_sigmas[0]), 0.0)
    limit = limit if limit > 0 else source.values[0] / 2
    low = -math.inf if setup.window[0] < limit else setup.window[0]
    setup = setup._replace(window=(low, setup.window[1]), censor=(limit, setup.censor[1]))
    total = count + evidence.censored_counts[0]
    # Their chance, spread evenly below the limit, compares with a density.
    terms = evidence.terms._replace(loglik=evidence.terms.loglik - count * math.log(limit))
    censored = errors_of(total, setup.base_error), evidence.censored[1]
    zeros = counted(total * evidence.repeats, "zero")
    text = f"{zeros} taken as non-detects: below {limit:.3g}, the least value."
    return replace(
        sample,
        evidence=evidence._replace(source=source, setup=setup, censored=censored, terms=terms),
        notes=(*sample.notes, Note("non_detects", text)),
    )
