"""Read groups of single values for a joint fit.

Whatever `fit` would decide from the data (a step, pile-ups, far scatter) is decided once, on all
the groups pooled, and then holds for each.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from pcfmix._util.arrays import Floats, as_count, frozen
from pcfmix._util.errors import InputError
from pcfmix.data.conditions import Conditions
from pcfmix.data.evidence import Evidence, Setup, as_points, cut, errors_of
from pcfmix.data.gate import OPEN, Limits, as_column
from pcfmix.data.histogram import Histogram
from pcfmix.data.points import Points, summary_bias, take
from pcfmix.data.screening.errors import with_errors
from pcfmix.data.screening.screen import screen
from pcfmix.data.screening.steps import with_ends_censored
from pcfmix.data.sketch.noisy import NoisyPoints
from pcfmix.data.sketch.sketch import Sketch
from pcfmix.data.sketch.summarise import EXACT_ROWS
from pcfmix.inference.problem import Problem, Ranking
from pcfmix.inference.treatments import best_treatment
from pcfmix.joint.result import Group
from pcfmix.joint.solver.any_family import FamilySurface
from pcfmix.joint.solver.one_column import ColumnSurface, observe_group
from pcfmix.joint.solver.surface import JointSurface
from pcfmix.model.model import Model, Request
from pcfmix.model.rules import rules_for
from pcfmix.notes import Note
from pcfmix.results.fit import Fit
from pcfmix.univariate.families.cells import Reading
from pcfmix.univariate.family_choice import family_treatments
from pcfmix.univariate.problem import SampleProblem
from pcfmix.univariate.sample import Sample, as_sample, check_enough
from pcfmix.univariate.solver.observations import observe, outward_loglik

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
        with_errors(sample.evidence, conditions._replace(errors=errors), sample.column, ())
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
        self.pooled, self.cost = _without_scatter(whole, conditions.background, model, k)
        self._piles: list[float] = []
        if "ties" in whole.set_aside:
            plain = as_sample(data, counts, _as_given(conditions))
            piles = screen(plain.evidence, self._conditions).piles
            self._piles = [value for value in piles if value in self.pooled.evidence.excluded]
        self._kept = _kept_range(whole.evidence, self.pooled.evidence)
        self.remarks, self.names = list(self.pooled.remarks), (name,) if name else None
        self._whole, _, self.frame = observe(self.pooled.evidence, None)
        self.base_error, self._is_sharp = self.frame.base_error * model.standard.is_plain, False
        # Single values are taken out or rounded only if they can be seen.
        is_plain = not (self._piles or self.pooled.evidence.setup.step) and self._kept == OPEN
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
        self.groups = [Group(s.evidence, s.n, tuple(s.set_aside.items())) for s in treated]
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
        evidence, common = sample.evidence, self.pooled.evidence.setup
        source, counts = evidence.source, dict(sample.set_aside)
        if isinstance(source, Histogram):  # its limits lie at its own edges
            setup = evidence.setup._replace(background=common.background, support=common.support)
        else:
            assert isinstance(source, Points)
            setup, total = common, source.weights.sum()
            source = _without_piles(source, self._piles, common)
            counts["ties"] = total - source.weights.sum()
            if self._family.is_positive and common.censor[0] > 0:  # zeros may be non-detects
                is_below = (source.values <= common.censor[0]) & (source.values >= common.window[0])
                low = errors_of(evidence.censored_counts[0] + source.weights[is_below].sum())
                source, evidence = (
                    take(source, ~is_below),
                    evidence._replace(censored=(low, evidence.censored[1])),
                )
            source, below, above = cut(source, *common.window)
            counts["outside"] = counts.get("outside", 0) + below + above
        evidence = with_ends_censored(evidence._replace(source=source, setup=setup))
        if isinstance(self.pooled.source, NoisyPoints):
            column = sample.column and sample.column.within(*common.window)
            evidence = with_errors(evidence, conditions, column, self._piles)
            if isinstance(evidence.source, Points):  # this group's errors are all the same
                errors = np.full(evidence.source.values.size, evidence.setup.base_error)
                evidence = evidence._replace(
                    source=NoisyPoints(*as_points(evidence.source), frozen(errors))
                )
            evidence = evidence._replace(
                setup=evidence.setup._replace(base_error=common.base_error)
            )
        elif common.base_error:
            evidence = with_errors(evidence, Conditions(errors=common.base_error), None, ())
        if self._kept != OPEN:
            source, *beyond = cut(evidence.source, *self._kept)
            counts["outliers"] = sum(beyond)
            evidence = evidence._replace(source=source)
            if isinstance(source, Histogram):
                evidence = evidence._replace(setup=evidence.setup._replace(edges=source.edges))
        if common.is_uneven:
            values, weights = evidence.places
            bins = Histogram(common.edges, np.histogram(values, common.edges, weights=weights)[0])
            evidence = evidence._replace(source=bins)
        n = as_count(evidence.places[1].sum() + sum(evidence.censored_counts))
        counts = {reason: as_count(count) for reason, count in counts.items() if count}
        return replace(sample, evidence=evidence._replace(n=n), set_aside=counts, reread=None)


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
    read = [sample.column.read(slice(None)) for sample in samples if sample.column]
    counts = None
    if any(weights.size for _, weights in read):
        counts = np.concatenate([w if w.size else np.ones(values.size) for values, w in read])
    if np.ndim(errors):
        errors = np.concatenate([as_column(part.errors).read(slice(None))[0] for part in parts])
    return np.concatenate([values for values, _ in read]), counts, errors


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


def _without_scatter(
    sample: Sample, background: str | None, model: Model, k: int | None
) -> tuple[Sample, float]:
    """And what that costs in BIC."""
    treatments = family_treatments(sample, Request(model, k, Conditions(background=background)))

    def solve(problem: Problem[Fit]) -> Ranking[Fit]:
        assert isinstance(problem, SampleProblem)
        problem.check(model, k or 1)
        room = problem.sample.evidence.places[0].size // 6 + 1
        return Ranking(
            problem, [problem.fit(model, j) for j in ([k] if k else _SCREENING_KS[:room])]
        )

    best = best_treatment(treatments, solve).problem if treatments[1:] else treatments[0].prepare()
    assert isinstance(best, SampleProblem)
    treated = best.sample
    if treated.evidence.setup.background and np.isinf(treated.evidence.setup.window).any():
        # The pooled summary's outermost points may lie just inside the outermost values.
        low, high = treated.evidence.setup.support
        source = treated.source
        is_summary = not isinstance(source, Histogram) and source.cell_sigmas.any()
        slack = 1e-3 * (high - low) if is_summary else 0.0
        inner, outer = treated.evidence.setup.exact_range
        support = max(low - slack, inner), min(high + slack, outer)
        setup = treated.evidence.setup._replace(support=support)
        treated = replace(treated, evidence=treated.evidence._replace(setup=setup))
    return treated, best.cost


def _kept_range(whole: Evidence, kept: Evidence) -> Limits:
    """Limits that part the outliers from the rest."""
    values, (low, high) = whole.places[0], kept.places[0][[0, -1]].tolist()
    below, above = (
        values[values < low].max(initial=-math.inf),
        values[values > high].min(initial=math.inf),
    )
    if isinstance(kept.source, Histogram):
        first, last = kept.source.edges[[0, -1]].tolist()
        return first if below > -math.inf else below, last if above < math.inf else above
    return (below + low) / 2, (high + above) / 2


def _without_piles(points: Points, piles: Sequence[float], setup: Setup) -> Points:
    """Within a grid, as many values stay on a pile as lie beside it."""
    weights = points.weights.copy()
    for value in piles:
        step = setup.step * (setup.window[0] < value < setup.window[1])
        distances = np.abs(points.values - value)
        is_there = distances <= 1e-11 * abs(value)
        usual = round(weights[(distances < 1.5 * step) & ~is_there].sum() / 2)
        weights[is_there] = np.minimum(weights[is_there], usual)
    return take(points._replace(weights=weights), weights > 0) if piles else points
