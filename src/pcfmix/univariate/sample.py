"""Whatever `fit` is given, as one kind of thing, checked to be enough for the model."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from pcfmix._util.arrays import EMPTY, as_count
from pcfmix._util.errors import InputError
from pcfmix.data.conditions import Conditions
from pcfmix.data.evidence import BACKGROUND_TERMS, Evidence, Setup, Source, cut, errors_of
from pcfmix.data.gate import OPEN, Column, Limits, as_column, column_names, is_frame
from pcfmix.data.histogram import Histogram
from pcfmix.data.non_detects import Bounded, at_limits
from pcfmix.data.points import NO_SPANS, Points, join_near_ties
from pcfmix.data.precision import as_stored, clipped, with_limits
from pcfmix.data.screening.errors import with_errors
from pcfmix.data.screening.piles import Suspect
from pcfmix.data.screening.screen import Treatment, screen
from pcfmix.data.screening.treat import rescaled, treated
from pcfmix.data.sketch.condense import MOST_OCCUPIED, with_fewer_bins
from pcfmix.data.sketch.noisy import NoisyPoints
from pcfmix.data.sketch.sketch import Sketch
from pcfmix.data.sketch.summarise import EXACT_ROWS, summarise
from pcfmix.data.sketch.weighing import (
    are_sampling_weights,
    column_repeats,
    squares_of,
    without_non_detects,
)
from pcfmix.engines import is_distributed, sketch_distributed
from pcfmix.model.model import KNOWN, Model
from pcfmix.notes import Note
from pcfmix.univariate.remarks import recording_notes
from pcfmix.univariate.solver.maximise import Maximum

Focus = Sequence[Limits]
_MOST_FOCUS = 64
_TINY = 1e-30  # a weight whose square may soon be lost
_LAST_DETAIL = 4  # for values that were wanted exactly, but are too many


@dataclass(frozen=True)
class Sample:
    evidence: Evidence
    given: Evidence | None = None  # with nothing decided from the values
    treatment: Treatment = field(default_factory=Treatment)
    suspects: tuple[Suspect, ...] = ()
    conditions: Conditions = field(default_factory=Conditions)
    left_out: Mapping[str, float] = field(default_factory=dict)  # "missing" and "outside"
    lost: float = 0.0  # in steps which the window cuts through
    notes: tuple[Note, ...] = ()
    column: Column | None = None  # the raw values, if they can be read again
    reread: Rereader | None = None
    names: tuple[str, ...] | None = None
    # Those found so far, by model and k. A changed sample starts with none.
    maxima: dict[tuple[Model, int], Maximum] = field(default_factory=dict, init=False)
    memory: dict[Hashable, Any] = field(default_factory=dict, init=False)  # other work, likewise

    @property
    def source(self) -> Source:
        return self.evidence.source

    @property
    def n(self) -> float:
        return self.evidence.n

    @property
    def sharpest(self) -> Sample:
        """This sample as it was last read. It is the same object until it is read again."""
        return self.reread.latest if self.reread and self.reread.latest else self

    def changed(self, change: Callable[[Sample], Sample]) -> Sample:
        """Apply `change` now, and whenever the values are read again."""
        again = self.reread
        reread = again and Rereader(lambda focus, rows: change(again(focus, rows)))
        return replace(change(self.sharpest), reread=reread)

    def under(self, treatment: Treatment) -> Sample:
        """The same values, read in another way."""
        return self.changed(lambda read: read.treated(treatment))

    def treated(self, treatment: Treatment) -> Sample:
        assert self.given
        add_errors = partial(with_errors, conditions=self.conditions, column=self.column)
        evidence, lost = treated(self.given, treatment, self.conditions, add_errors)
        return replace(self, evidence=evidence, treatment=treatment, lost=lost)

    @property
    def unused(self) -> dict[str, float]:
        """The counts of missing values, and of those outside the window."""
        return {**self.left_out, "outside": self.left_out.get("outside", 0.0) + self.lost}

    @cached_property
    def remarks(self) -> tuple[Note, ...]:
        given = self.given or self.evidence
        return (*recording_notes(self.unused, given, self.evidence, self.conditions), *self.notes)


class Rereader:
    """Reads the values again with finer bins, and keeps the result for every later fit."""

    def __init__(self, read: Callable[[Focus, int], Sample]) -> None:
        self._read = read
        self._focus: Focus = ()
        self._exact_rows = 0
        self.latest: Sample | None = None

    def __call__(self, focus: Focus, exact_rows: int) -> Sample:
        """Takes the options of `summarise`, and adds them to those of earlier calls."""
        self._focus = list(dict.fromkeys([*self._focus, *focus]))[-_MOST_FOCUS:]
        self._exact_rows = max(self._exact_rows, exact_rows)
        self.latest = self._read(self._focus, self._exact_rows)
        return self.latest


def as_sample(
    data: Any, sample_weight: Any, conditions: Conditions, focus: Focus = (), exact_rows: int = 0
) -> Sample:
    """Read the data once, and apply all that was said or can be seen of how they were recorded."""
    sample = _read(data, sample_weight, conditions, focus, exact_rows)
    treatment, suspects = screen(sample.evidence, conditions)
    again = None
    if not isinstance(data, Histogram | Sketch):
        read = partial(_read, data, sample_weight, conditions)
        again = Rereader(lambda focus, rows: read(focus, rows).treated(treatment))
    sample = sample.treated(treatment)
    is_final = isinstance(sample.source, NoisyPoints)
    return replace(sample, suspects=suspects, reread=None if is_final else again)


def _read(
    data: Any, sample_weight: Any, conditions: Conditions, focus: Focus, exact_rows: int
) -> Sample:
    column, notes = None, []
    if isinstance(data, Histogram | Sketch) or is_distributed(data):
        if conditions.row_limits:
            raise InputError(
                "a censoring limit for each row needs the values themselves, in memory"
            )
        summary = data
        if is_distributed(data):
            summary = sketch_distributed(
                data, sample_weight, conditions.window, focus, conditions.censor
            )
        elif sample_weight is not None:
            kind = type(data).__name__
            raise InputError(f"a {kind} has its own counts, so it takes no sample_weight")
        evidence, left_out = _from_summary(summary, conditions)
    else:
        column = _as_column(data, sample_weight, conditions)
        evidence, left_out, column = _from_column(column, conditions, focus, exact_rows)

    if conditions.background in BACKGROUND_TERMS and any(evidence.censored_counts):
        # Any part of a censored count might be background, so it says nothing of the peaks.
        left_out["outside"] += sum(evidence.censored_counts)
        setup = evidence.setup._replace(window=evidence.setup.exact_range, censor=OPEN)
        evidence = evidence._replace(setup=setup, censored=(errors_of(0), errors_of(0)))
    if evidence.squares and evidence.squares.values.size and not conditions.has_frequencies:
        # To Kish's effective size, at which the weights add up to as much as their squares do.
        factor = float(evidence.places[1].sum() / evidence.squares.weights.sum())
        evidence, left_out = (
            rescaled(evidence, factor),
            {k: n * factor for k, n in left_out.items()},
        )
        if column and column.weights is not None and conditions.errors is not None:
            column = replace(column, weights=column.weights * factor)
    elif evidence.squares:
        evidence = evidence._replace(squares=None)
    evidence = evidence._replace(n=as_count(evidence.counted))
    if isinstance(data, Histogram) and np.count_nonzero(data.counts) > MOST_OCCUPIED:
        text = f"The log-likelihood is that of {evidence.places[0].size:,} merged bins."
        notes.append(Note("merged_bins", text))
    return Sample(
        evidence,
        evidence,
        conditions=conditions,
        left_out=left_out,
        notes=tuple(notes),
        column=column,
        names=names_of(data),
    )


def _as_column(data: Any, sample_weight: Any, conditions: Conditions) -> Column:
    column = as_column(data, sample_weight)
    if conditions.row_limits:
        values = column.values if column.mask is None else column.read(slice(None))[0]
        sides = np.zeros(column.size, np.int8) if column.sides is None else column.sides
        bounded = at_limits(Bounded(values, sides), *conditions.row_limits)
        column = replace(column, values=bounded.values, sides=bounded.sides)
    return with_limits(column, conditions.window, conditions.censor)


def _from_column(
    column: Column, conditions: Conditions, focus: Focus, exact_rows: int
) -> tuple[Evidence, dict[str, float], Column]:
    is_sampled = not conditions.has_frequencies and are_sampling_weights(column.weights)
    if is_sampled and column.weights is not None and (most := column.weights.max()) < _TINY:
        column = replace(column, weights=column.weights / np.float64(most))
    spans, unseen, detail = NO_SPANS, 0.0, _LAST_DETAIL if exact_rows else 1
    if column.sides is not None:
        column, spans, unseen = without_non_detects(column)
    points, missing, outside, *censored = summarise(column, focus, exact_rows, detail)
    low, high = map(errors_of, censored)
    setup, squares, repeats = Setup(conditions.window, conditions.censor), None, 1.0
    if is_sampled:
        squares = join_near_ties(squares_of(column, points, sum(censored) + missing + outside))
    elif conditions.finds_ties and column.size > EXACT_ROWS and points.cell_sigmas.any():
        repeats = column_repeats(column)
    source = join_near_ties(clipped(points, setup.window))
    evidence = Evidence(source, 0.0, setup, (low, high), spans, repeats=repeats, squares=squares)
    return evidence, {"missing": missing, "outside": outside + unseen}, column


def names_of(data: Any) -> tuple[str, ...] | None:
    """Of a pandas or Polars series, or of a frame's one column."""
    columns = column_names(data) if is_frame(data) else []
    name = columns[0] if len(columns) == 1 else getattr(data, "name", None)
    is_array = hasattr(data, "chunks") and is_distributed(data)  # whose name is only a key
    return (name,) if isinstance(name, str) and name and not is_array else None


def _from_summary(
    data: Histogram | Sketch, conditions: Conditions
) -> tuple[Evidence, dict[str, float]]:
    window, censor = conditions.window, conditions.censor
    source: Source = data if isinstance(data, Histogram) else join_near_ties(data.points)
    left_out = {"missing": 0.0, "outside": 0.0}
    censored, exact = np.zeros(2), EMPTY
    if isinstance(data, Sketch):
        window = max(window[0], data.window[0]), min(window[1], data.window[1])
        left_out = {"missing": data.missing, "outside": data.outside}
        censored, exact = np.array(data.censored), data.points.values[data.points.cell_sigmas == 0]
    if window != OPEN:
        source, below, above = cut(source, *as_stored(window, exact))
        source = clipped(source, window) if isinstance(source, Points) else source
        left_out["outside"] += below + above
        window = _at_edges(source, window)
    if censor != OPEN:
        source, *beyond = cut(source, *_short_of(source, as_stored(censor, exact)))
        censored, censor = censored + beyond, _at_edges(source, censor)
    setup = Setup(window, censor)
    if isinstance(source, Histogram):
        source = with_fewer_bins(source)
        setup = setup._replace(edges=source.edges)
    low, high = map(errors_of, censored.tolist())
    evidence = Evidence(source, 0.0, setup, (low, high))
    if isinstance(data, Sketch):
        held = data.contents
        is_seen = (held.spans[0] < window[1]) & (held.spans[1] > window[0])
        left_out["outside"] += float(held.spans[-1, ~is_seen].sum())
        evidence = evidence._replace(spans=held.spans[:, is_seen])
        if held.squares:
            squares = cut(join_near_ties(held.squares.parts[0]), *setup.exact_range)[0]
            assert isinstance(squares, Points)
            evidence = evidence._replace(squares=squares)
        elif held.surplus and data.points.cell_sigmas.any():
            evidence = evidence._replace(repeats=1 + held.surplus / held.n)
    return evidence, left_out


def _short_of(source: Source, censor: Limits) -> Limits:
    """The range of the values that are not censored."""
    low, high = censor
    if not isinstance(source, Histogram):
        return math.nextafter(low, math.inf), math.nextafter(high, -math.inf)
    # If no count lies beyond a limit, the values at it are in the bin that it touches.
    edges, used = source.edges, np.flatnonzero(source.counts)
    if not used.size:
        return censor
    nudge = 1e-3 * np.diff(edges).min()
    return low + nudge * (edges[used[0] + 1] > low), high - nudge * (edges[used[-1]] < high)


def _at_edges(source: Source, limits: Limits) -> Limits:
    """A histogram's limits act at the edges of the bins that are left."""
    if not isinstance(source, Histogram):
        return limits
    low, high = np.where(np.isfinite(limits), source.edges[[0, -1]], limits).tolist()
    return low, high


def check_enough(sample: Sample, model: Model, k: int) -> None:
    """Refuse data from which k components cannot be estimated."""
    try:
        _check_what_is_left(sample, model, k)
    except InputError as error:
        if not (tied := sample.evidence.terms.tied):
            raise
        raise InputError(f"beside {as_count(tied):,.0f} tied values, {error}") from None


def _check_what_is_left(sample: Sample, model: Model, k: int) -> None:
    source = sample.source
    if isinstance(source, Histogram):
        distinct, kind = int(np.count_nonzero(source.counts)), "occupied bins"
        constant = "all the counts are in one bin"
    else:
        distinct, kind = source.values.size, "distinct values"
        if isinstance(source, NoisyPoints):
            distinct = np.unique(source.values).size
        constant = f"every value is {source.values[0]:g}" if distinct else ""
    if distinct == 0:
        causes = {
            "every value is censored": sample.n,
            "no value lies in the window": sample.unused["outside"],
            "every value is missing (NaN)": sample.unused.get("missing"),
            "no values, or only zero counts": True,
        }
        raise InputError(f"the data are empty: {next(c for c in causes if causes[c])}")
    if sample.n < max(k, 2):
        hint = "; counts are frequencies, not shares" * (
            isinstance(source, Histogram) and sample.n < distinct
        )
        raise InputError(f"too few values: n = {sample.n:g} is not enough for k = {k}{hint}")
    if distinct == 1:
        raise InputError(f"the data are constant: {constant}")
    # With one value for each component, an unknown sigma would shrink to zero.
    needed = k + (model.sigma_kind != KNOWN)
    if sample.evidence.setup.step:  # a censored end is one more step
        distinct += sum(count > 0 for count in sample.evidence.censored_counts)
    if distinct < needed:
        raise InputError(
            f"the data have only {distinct} {kind}, and k = {k} needs at least {needed}"
        )
