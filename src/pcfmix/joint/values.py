"""Read groups of single values for a joint fit.

Whatever `fit` would decide from the data (a step, pile-ups, far scatter) is decided once, on all
the groups pooled, and then holds for each.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from pcfmix._util.arrays import Floats, frozen
from pcfmix._util.errors import InputError
from pcfmix.data.conditions import Conditions
from pcfmix.data.evidence import Evidence, as_points
from pcfmix.data.gate import OPEN, as_column
from pcfmix.data.histogram import Histogram
from pcfmix.data.non_detects import Bounded
from pcfmix.data.points import Points, summary_bias, take
from pcfmix.data.screening.errors import with_errors
from pcfmix.data.screening.screen import Treatment
from pcfmix.data.sketch.noisy import NoisyPoints
from pcfmix.data.sketch.sketch import Sketch
from pcfmix.data.sketch.summarise import EXACT_ROWS
from pcfmix.joint.result import Group
from pcfmix.joint.solver.any_family import FamilySurface
from pcfmix.joint.solver.one_column import ColumnSurface, observe_group
from pcfmix.joint.solver.surface import JointSurface
from pcfmix.model.model import Model, Request
from pcfmix.model.rules import rules_for
from pcfmix.notes import Note
from pcfmix.univariate.families.cells import Reading
from pcfmix.univariate.remarks import Accounts
from pcfmix.univariate.sample import Sample, as_sample, check_enough
from pcfmix.univariate.solver.observations import observe, outward_loglik
from pcfmix.univariate.treatments import best_treated
from pcfmix.univariate.zeros import as_seen_by

_MOST_EXACT_ROWS = 1 << 17
_MOST_EDGES = 4096
_SCREENING_KS = range(1, 7)


class Part(NamedTuple):
    """A group as it was given, and as it stands with nothing decided from its values."""

    data: Any
    sample_weight: Any
    errors: Any
    sample: Sample


def read_part(data: Any, extras: Mapping[str, Any], conditions: Conditions) -> Part:
    """Refused if the group has no values."""
    counts, errors = extras.get("sample_weight"), extras.get("errors", conditions.errors)
    sample, has_errors = as_sample(data, counts, _as_given(conditions)), "errors" in extras
    if not sample.n or (has_errors and not sample.evidence.places[0].size):
        check_enough(sample, Model(), 1)
    if has_errors:
        with_errors(sample.evidence, conditions._replace(errors=errors), sample.column)
    return Part(data, counts, errors, sample)


class ColumnGroups:
    """`groups` has one for each part, which is empty if all of it was set aside."""

    def __init__(
        self,
        parts: Sequence[Part],
        conditions: Conditions,
        model: Model,
        k: int | None,
        name: str | None,
    ) -> None:
        data, counts, errors = _pooled(parts)
        self._parts, self._conditions = list(parts), conditions._replace(errors=errors)
        whole = as_sample(data, counts, self._conditions)
        check_enough(whole, model, k or 1)
        self.whole, self._family = whole, model.standard
        self.pooled = as_seen_by(model.standard, _best_treated(whole, model, k))
        self._treatment = self.pooled.treatment._replace(support=self.pooled.evidence.setup.support)
        self.remarks, self.names = (
            [*self.pooled.remarks, *Accounts.of(self.pooled.evidence, 0.0).outlier_notes],
            (name,) if name else None,
        )
        self._whole, _, self.frame = observe(self.pooled.evidence, None)
        self.base_error, self._is_sharp = self.frame.base_error * model.standard.is_plain, False
        # Single values are taken out or rounded only if they can be seen.
        is_plain = (
            not (self._treatment.piles or self._treatment.lattice.exists)
            and self._treatment.bulk == OPEN
        )
        if is_plain or not self.sharpen():
            self._observe()

    def sharpen(self) -> bool:
        """Read long groups again, value for value. False if that would change nothing."""
        coarse = [
            (at, part, reread)
            for at, part in enumerate(self._parts)
            if (reread := part.sample.reread)
            and not self._is_sharp
            and EXACT_ROWS < np.size(part.data) <= _MOST_EXACT_ROWS
        ]
        for at, part, reread in coarse:
            self._parts[at] = part._replace(sample=reread((), _MOST_EXACT_ROWS))
        if coarse:
            self._is_sharp = True
            self._observe()
        return bool(coarse)

    def _observe(self) -> None:
        treated = [
            self._treated(part.sample, self._conditions._replace(errors=part.errors))
            for part in self._parts
        ]
        self.groups = [
            Group(s.evidence, s.n, Accounts.of(s.evidence, 0.0).fields(s.unused) if s.n else {})
            for s in treated
        ]
        self.used = [sample for sample in treated if sample.n]
        self._seen = [observe_group(s.evidence, self._whole, self.frame) for s in self.used]

    def check(self, model: Model, k: int) -> None:
        check_enough(self.pooled, model, k)

    def surface(self, model: Model, k: int) -> JointSurface:
        evidence, pooled = [sample.evidence for sample in self.used], self.pooled.evidence
        if not model.standard.is_plain:
            return FamilySurface(evidence, pooled, model)
        rules = rules_for(model, k, self.frame)
        return ColumnSurface(evidence, self._seen, pooled, self._whole, self.frame, rules)

    def log_volumes(self, model: Model) -> Floats:
        """How much higher each group's log-likelihood is in the frame than in the data's units."""
        if not model.standard.is_plain:
            frame = Reading(self.pooled.evidence).frame
            return np.array([-Reading(s.evidence, frame).outward_loglik(0.0) for s in self.used])
        return np.array([-outward_loglik(0.0, sample.evidence, self.frame) for sample in self.used])

    def cautions(self, counts: Floats, estimates: Floats) -> list[Note]:
        """`counts` are the values that each component accounts for in each group."""
        total = np.zeros(len(estimates))
        for sample, own in zip(self.used, np.maximum(counts, 1.0), strict=True):
            if not isinstance(source := sample.source, Histogram) and source.cell_sigmas.any():
                total += np.sqrt(own) * summary_bias(
                    as_points(source), own / sample.n, *estimates.T[:2].clip(max=1e300)
                )
        worst = (total / np.sqrt(np.maximum(counts.sum(axis=0), 1.0))).max()
        caution = (
            "The groups' summaries are too coarse for a narrow component, whose estimates may be "
            f"off by {worst:.1g} standard errors."
        )
        return [Note("coarse_summary", caution)] if worst > 0.05 else []

    def _treated(self, sample: Sample, conditions: Conditions) -> Sample:
        """As the pooled values were, so that the groups' likelihoods compare."""
        common, given = self.pooled.evidence.setup, sample.given
        assert given is not None
        if (
            isinstance(given.source, Points)
            and given.source.values.size
            and common.censor[0] > 0
            and self._family.is_positive
        ):
            sample = replace(
                sample, given=_with_zeros_censored(given, self._treatment, common.censor[0])
            )
        sample = replace(sample, conditions=conditions).treated(self._treatment)
        evidence = sample.evidence
        if isinstance(self.pooled.source, NoisyPoints):
            if isinstance(evidence.source, Points):  # this group's errors are all the same
                errors = np.full(evidence.source.values.size, evidence.setup.base_error)
                evidence = evidence._replace(source=NoisyPoints(*evidence.source, frozen(errors)))
            evidence = evidence._replace(
                setup=evidence.setup._replace(base_error=common.base_error)
            )
        return replace(sample, evidence=evidence, reread=None)


def _with_zeros_censored(given: Evidence, treatment: Treatment, limit: float) -> Evidence:
    """Unless they are a pile-up, which the treatment deals with."""
    points = given.source
    assert isinstance(points, Points)
    if points.values[0] != 0 or any(pile.value == 0 for pile in treatment.piles):
        return given
    spans = np.column_stack([given.spans, np.array([-np.inf, limit, points.weights[0]])])
    return given._replace(source=take(points, slice(1, None)), spans=spans)


def _as_given(conditions: Conditions) -> Conditions:
    return Conditions(conditions.window, conditions.censor)


def _pooled(parts: Sequence[Part]) -> tuple[Any, Any, Any]:
    """All the groups as one: its data, frequencies and errors."""
    errors, every = parts[0].errors, [part.data for part in parts]
    samples = [part.sample for part in parts]
    if any(isinstance(data, Histogram) for data in every):
        if not all(isinstance(data, Histogram) for data in every):
            raise InputError("in a joint fit, either every group is a Histogram or none is")
        return _pooled_bins(every), None, errors
    if windows := {data.window for data in every if isinstance(data, Sketch)}:
        if len({sample.evidence.setup.window for sample in samples}) > 1:
            raise InputError("in a joint fit, all the groups' sketches must have the same window")
        sketch = Sketch(min(windows))
        for part in parts:
            if isinstance(part.data, Sketch):
                sketch += part.data
            else:
                sketch.update(part.data, part.sample_weight)
        return sketch, None, errors
    columns = [as_column(part.data, part.sample_weight) for part in parts]
    read = [column.read(slice(None)) for column in columns]
    counts = None
    if any(weights.size for _, weights in read):
        counts = np.concatenate([w if w.size else np.ones(values.size) for values, w in read])
    if np.ndim(errors):
        errors = np.concatenate([as_column(part.errors).read(slice(None))[0] for part in parts])
    values = np.concatenate([values for values, _ in read])
    if all(column.sides is None for column in columns):
        return values, counts, errors
    sides = [np.zeros(c.size, np.int8) if c.sides is None else c.sides for c in columns]
    return Bounded(values, np.concatenate(sides)), counts, errors


def _pooled_bins(histograms: Sequence[Histogram]) -> Histogram:
    """Exact if the edges agree. Otherwise counts are spread evenly, which does for a start."""
    edges = np.unique(np.concatenate([each.edges for each in histograms]))
    if all(each.edges.size == edges.size for each in histograms):
        return Histogram(edges, np.sum([each.counts for each in histograms], axis=0))
    edges = np.unique(np.concatenate([each.closed_edges() for each in histograms]))
    edges = edges[np.unique(np.linspace(0, edges.size - 1, _MOST_EDGES).round().astype(np.int64))]
    below = np.zeros(edges.size)
    for each in histograms:
        below += np.interp(edges, each.closed_edges(), np.append(0.0, each.counts.cumsum()))
    return Histogram(edges, np.diff(below.round()).clip(0.0))


def _best_treated(sample: Sample, model: Model, k: int | None) -> Sample:
    room = sample.evidence.places[0].size // 6 + 1
    request = Request(model, k, sample.conditions, None if k else [*_SCREENING_KS[:room]])
    treated = best_treated(sample, request).sample
    setup, source = treated.evidence.setup, treated.source
    if not setup.background or isinstance(source, Histogram) or not source.cell_sigmas.any():
        return treated
    # The pooled summary's outermost points may lie just inside the outermost values.
    (low, high), (floor, cap) = setup.support, setup.exact_range
    support = max(low - 1e-3 * (high - low), floor), min(high + 1e-3 * (high - low), cap)
    return treated.under(treated.treatment._replace(support=support))
