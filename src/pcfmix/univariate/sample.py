"""Whatever `fit` is given, as one kind of thing, checked to be enough for the model."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from pcfmix._util.arrays import EMPTY, as_count
from pcfmix._util.errors import InputError
from pcfmix.data.conditions import Conditions
from pcfmix.data.evidence import BACKGROUND_TERMS, Evidence, Setup, Source, cut, errors_of
from pcfmix.data.gate import OPEN, Column, Limits, as_column, column_names, is_frame
from pcfmix.data.histogram import Histogram
from pcfmix.data.points import Points, join_near_ties
from pcfmix.data.precision import as_stored, clipped, with_limits
from pcfmix.data.screening.errors import with_errors
from pcfmix.data.screening.screen import screen
from pcfmix.data.sketch.condense import MOST_OCCUPIED, with_fewer_bins
from pcfmix.data.sketch.noisy import NoisyPoints
from pcfmix.data.sketch.sketch import Sketch
from pcfmix.data.sketch.summarise import summarise
from pcfmix.engines import is_distributed, sketch_distributed
from pcfmix.model.model import KNOWN, Model
from pcfmix.notes import Note, counted
from pcfmix.univariate.solver.maximise import Maximum

Focus = Sequence[Limits]
_MOST_FOCUS = 64
_LAST_DETAIL = 4  # for values that were wanted exactly, but are too many


@dataclass(frozen=True)
class Sample:
    evidence: Evidence
    set_aside: Mapping[str, float] = field(default_factory=dict)
    remarks: tuple[Note, ...] = ()
    fences: Limits = OPEN  # finite if some values may be scatter
    column: Column | None = None  # the raw values, if they can be read again
    reread: Rereader | None = None
    names: tuple[str, ...] | None = None
    piles: Mapping[float, float] = field(default_factory=dict)  # the count set aside at each value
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

    def without_outliers(self, rest: Source, count: float, why: str) -> Sample:
        """`rest` is the source, less outliers of this total count."""
        setup = self.evidence.setup
        if isinstance(rest, Histogram):
            setup = setup._replace(edges=rest.edges)
        outliers = as_count(self.set_aside.get("outliers", 0) + count)
        return replace(
            self,
            evidence=self.evidence._replace(source=rest, n=as_count(self.n - count), setup=setup),
            set_aside={**self.set_aside, "outliers": outliers},
            remarks=(
                *self.remarks,
                Note("outliers", f"{counted(count, 'outlier')} set aside, {why}."),
            ),
        )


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
    column = None
    if isinstance(data, Histogram | Sketch):
        if sample_weight is not None:
            kind = type(data).__name__
            raise InputError(f"a {kind} has its own counts, so it takes no sample_weight")
        evidence, left_out = _from_summary(data, conditions)
    elif is_distributed(data):
        summary = sketch_distributed(
            data, sample_weight, conditions.window, focus, conditions.censor
        )
        evidence, left_out = _from_summary(summary, conditions)
    else:
        column = with_limits(as_column(data, sample_weight), conditions.window, conditions.censor)
        detail = _LAST_DETAIL if exact_rows else 1
        points, missing, outside, *censored = summarise(column, focus, exact_rows, detail)
        setup = Setup(conditions.window, conditions.censor)
        evidence = _evidence(join_near_ties(clipped(points, setup.window)), setup, censored)
        left_out = {"missing": missing, "outside": outside}

    if conditions.background in BACKGROUND_TERMS and any(evidence.censored_counts):
        # Any part of a censored count might be background, so it says nothing of the peaks.
        left_out["outside"] += sum(evidence.censored_counts)
        setup = evidence.setup._replace(window=evidence.setup.exact_range, censor=OPEN)
        evidence = _evidence(evidence.source, setup, ())
    as_given, screened = evidence, screen(evidence, conditions)
    evidence = screened.evidence
    if conditions.errors is not None:
        evidence = with_errors(evidence, conditions, column, screened.piles)
    if screened.piles:
        evidence = evidence._replace(excluded=tuple(screened.piles))
    left_out["outside"] += screened.outside
    left_out["ties"] = sum(screened.piles.values())
    set_aside = {reason: as_count(count) for reason, count in left_out.items() if count}
    can_refine = not (
        isinstance(data, Histogram | Sketch) or isinstance(evidence.source, NoisyPoints)
    )
    remarks = [*_remarks(set_aside, as_given, conditions), *screened.remarks]
    if isinstance(data, Histogram) and np.count_nonzero(data.counts) > MOST_OCCUPIED:
        text = f"The log-likelihood is that of {evidence.places[0].size:,} merged bins."
        remarks.append(Note("merged_bins", text))
    again = Rereader(partial(as_sample, data, sample_weight, conditions)) if can_refine else None
    return Sample(
        evidence,
        set_aside,
        tuple(remarks),
        screened.fences,
        column,
        again,
        names_of(data),
        screened.piles,
    )


def names_of(data: Any) -> tuple[str, ...] | None:
    """Of a pandas or Polars series, or of a frame's one column."""
    columns = column_names(data) if is_frame(data) else []
    name = columns[0] if len(columns) == 1 else getattr(data, "name", None)
    is_array = hasattr(data, "chunks") and is_distributed(data)  # whose name is only a key
    return (name,) if isinstance(name, str) and name and not is_array else None


def _evidence(source: Source, setup: Setup, censored: Sequence[float]) -> Evidence:
    n = source.n if isinstance(source, Histogram) else source.weights.sum()
    if not any(censored):
        return Evidence(source, as_count(n), setup)
    low, high = map(errors_of, censored)
    return Evidence(source, as_count(n + sum(censored)), setup, (low, high))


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
    return _evidence(source, setup, censored.tolist()), left_out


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


def _remarks(
    set_aside: Mapping[str, float], evidence: Evidence, conditions: Conditions
) -> list[Note]:
    is_closed = conditions.censor != OPEN and evidence.setup.censor == OPEN
    remarks, or_censored = [], " or censored" if is_closed else ""
    if count := set_aside.get("missing"):
        remarks.append(Note("missing", f"{counted(count, 'missing value')} left out."))
    if count := set_aside.get("outside"):
        text = (
            f"{counted(count, 'value')} outside the window{or_censored}, and left out. "
            "Weights refer to the whole population, inside it or not."
        )
        remarks.append(Note("outside", text))
    for count, limit, side in zip(
        evidence.censored_counts, conditions.censor, ("below", "above"), strict=True
    ):
        if count:
            text = f"{counted(count, 'value')} censored: taken as {limit:g} or {side}."
            remarks.append(Note("censored", text))
    return remarks


def check_enough(sample: Sample, model: Model, k: int) -> None:
    """Refuse data from which k components cannot be estimated."""
    try:
        _check_what_is_left(sample, model, k)
    except InputError as error:
        if not (tied := sample.set_aside.get("ties")):
            raise
        raise InputError(f"after {counted(tied, 'tied value')} set aside, {error}") from None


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
            "no value lies in the window": sample.set_aside.get("outside"),
            "every value is missing (NaN)": sample.set_aside.get("missing"),
            "no values, or only zero counts": True,
        }
        raise InputError(f"the data are empty: {next(c for c in causes if causes[c])}")
    if sample.n < max(k, 2):
        hint = "; weights and counts are frequencies, not shares" if sample.n < distinct else ""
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
