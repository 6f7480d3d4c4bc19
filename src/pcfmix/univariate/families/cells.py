"""The evidence as the solver for any family reads it: in full, and summarised for a search."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pcfmix._util.arrays import EMPTY, Floats, frozen
from pcfmix.data.evidence import Evidence, as_points, errors_of
from pcfmix.data.histogram import Histogram
from pcfmix.data.points import Points, pool, take
from pcfmix.data.sketch.condense import condense, condensed_runs, starts_on_both_scales
from pcfmix.data.sketch.noisy import NoisyPoints, condense_noisy
from pcfmix.model.rules import Frame, frame_of
from pcfmix.univariate.solver.families.evaluate import Cells
from pcfmix.univariate.solver.observations import COUNT, LOWER, UPPER, Observations, observe_points

_NO_BINS = np.empty((4, 0))
_SHORTEST_MERGED = 5  # bins; in a longer run their widths no longer matter. Chosen by hand.
_ERROR_CELLS, _LIMIT_CELLS = 3, 12


class View(NamedTuple):
    """Cells, and the same data as plain points, on which Gaussians are quickly found."""

    cells: Cells
    places: Observations

    def on_scale(self, is_log: bool) -> Observations:
        if not is_log:
            return self.places
        cells, places = self
        x = np.maximum(places.values - cells.zero, math.exp(cells.ranges[1, 0]))
        values, finest = frozen(np.log(x)), frozen(np.minimum(places.finest / x, 1.0))
        return places._replace(values=values, finest=finest, step=0.0)


def plain_view(places: Observations, frame: Frame) -> View:
    """Of exact values in the frame, with nothing said of how they were recorded."""
    values, zero = places.values, -frame.origin / frame.unit
    ends = values[0], values[-1]
    ranges = frozen([ends, [math.log(max(end - zero, 1e-300)) for end in ends]])
    window = frozen([[-np.inf], [np.inf], [-places.total], [0.0]])
    fields = values, places.weights, EMPTY, window, values, places.finest, EMPTY, ranges
    return View(Cells(*fields, zero, 0.0, places.total, 0.0), places)


class Reading:
    """All the families read one sample through this, so that their likelihoods compare."""

    def __init__(self, evidence: Evidence, frame: Frame | None = None) -> None:
        self.evidence, self.frame = evidence, frame or frame_of(*evidence.extent)
        self._summaries: dict[int, View] = {}

    @cached_property
    def full(self) -> View:
        source = self.evidence.source
        errors = source.errors if isinstance(source, NoisyPoints) else None
        if self._edges is None:
            assert not isinstance(source, Histogram)
            return self._view(as_points(source), _NO_BINS, errors, None)
        return self._view(Points(EMPTY, EMPTY, EMPTY), self._bins(slice(None)), errors, None)

    def summary(self, cells: int) -> View:
        if cells not in self._summaries:
            is_short = self.evidence.places[0].size <= 3 * cells
            self._summaries[cells] = self.full if is_short else self._summarised(cells)
        return self._summaries[cells]

    def outward_loglik(self, loglik: float) -> float:
        """As for Gaussians: that of densities, but for a histogram's counts."""
        source, setup = self.evidence.source, self.evidence.setup
        loglik += self.evidence.terms.loglik
        if isinstance(source, Histogram) and not setup.is_uneven:
            return loglik - self.full.cells.offset
        return loglik - float(self.evidence.places[1].sum()) * math.log(self.frame.unit)

    def _summarised(self, cells: int) -> View:
        source, setup = self.evidence.source, self.evidence.setup
        if isinstance(source, NoisyPoints):
            if source.values[0] > 0 and source.values[-1] > 30 * source.values[0]:
                return self.full  # cells of equal width would not do for the logarithms
            few = condense_noisy(source, cells, 1.0, setup.base_error or float(source.errors.max()))
            return self._view(as_points(few), _NO_BINS, few.errors, _ERROR_CELLS)
        values, counts = map(frozen, self.evidence.places)
        spreads = (
            frozen(np.zeros(values.size)) if isinstance(source, Histogram) else source.cell_sigmas
        )
        points = Points(values, counts, spreads)
        starts = starts_on_both_scales(points, cells)
        if self._edges is None:
            return self._view(condensed_runs(points, starts), _NO_BINS, None, None)
        starts = np.union1d(starts, [1, values.size - 1])  # an end bin may be open, or reach 0
        lengths = np.diff(starts)
        is_merged = np.repeat(is_long := lengths >= _SHORTEST_MERGED, lengths)
        merged = take(points, is_merged)
        if is_long.any():
            merged = condensed_runs(merged, np.append(0, lengths[is_long].cumsum()))
        return self._view(merged, self._bins(~is_merged), None, None)

    @cached_property
    def _edges(self) -> Floats | None:
        """Of each occupied bin or step: (2, bins)."""
        source, step = self.evidence.source, self.evidence.setup.step
        if isinstance(source, Histogram):
            return source.edges[np.add.outer([0, 1], np.flatnonzero(source.counts))]
        return np.add.outer([-step / 2, step / 2], source.values) if step else None

    def _bins(self, rows: slice | np.ndarray) -> Floats:
        """As in `Cells`, in the data's units, with their places for their variances."""
        assert self._edges is not None
        values, counts = self.evidence.places
        return np.vstack([self._edges, counts, values])[:, rows]

    def _view(
        self, points: Points, bins: Floats, errors: Floats | None, levels: int | None
    ) -> View:
        """`errors` are those of the points, or else of the bins. Without, any one error serves."""
        evidence, setup, frame = self.evidence, self.evidence.setup, self.frame
        unit = 1.0 if setup.are_errors_relative else frame.unit
        own = (
            np.full(points.values.size + bins.shape[1], setup.base_error)
            if errors is None
            else errors
        )
        variances, size = (own / unit) ** 2, points.values.size
        widths = (bins[UPPER] - bins[LOWER]) / frame.unit
        widths = np.where(widths < np.inf, widths, widths[widths < np.inf].max(initial=1e-3))
        counted = np.vstack([frame.inward(bins[:COUNT]), bins[COUNT], variances[size:]])

        inner = Points(
            frame.inward(points.values), points.weights, frozen(points.cell_sigmas / frame.unit)
        )
        places = observe_points(inner)
        if bins.size:  # `pool` keeps the order of the third field, whatever it holds
            parts = Points(*places[:3]), Points(frame.inward(bins[-1]), bins[COUNT], widths / 8)
            together = pool(parts)
            places = Observations(
                *together, float(together.weights.sum()), step=setup.step / frame.unit
            )
        least_error = (setup.base_error / unit) if setup.errors else 0.0
        cells = Cells(
            inner.values,
            inner.weights,
            frozen(variances[:size] if size else [0.0]) if setup.errors else EMPTY,
            frozen(
                np.hstack(
                    [
                        counted,
                        self._ends(unit, levels, places.values.size >= evidence.places[0].size),
                    ]
                )
            ),
            places.values,
            places.finest,
            frozen([*frame.inward(setup.support), setup.terms]) if setup.terms else EMPTY,
            self._ranges,
            -frame.origin / frame.unit,
            least_error,
            float(evidence.n),
            -float(bins[COUNT] @ np.log(widths)),
        )
        return View(cells, places._replace(least_sigma=least_error))

    def _ends(self, unit: float, levels: int | None, is_full: bool) -> Floats:
        """The censored counts, and the window."""
        evidence, setup = self.evidence, self.evidence.setup
        (low, high), (floor, cap) = self.frame.inward([setup.window, setup.censor])
        every = setup.errors if setup.errors and np.isfinite([low, high]).any() else errors_of(1)
        parts = (low, floor, evidence.censored[0], 1.0), (cap, high, evidence.censored[1], 1.0)
        spans, blur = (
            evidence.intervals(None if is_full else _LIMIT_CELLS),
            (setup.usual_error / unit) ** 2,
        )
        columns = [
            (*edges, n, blur)
            for *edges, n in zip(*self.frame.inward(spans[:2]), spans[2], strict=True)
        ]
        for lower, upper, errors, factor in (
            *parts,
            (low, high, every, -evidence.n / every.weights.sum()),
        ):
            if levels and errors.values.size > 1:
                errors = condense(errors, levels)
            pairs = zip(errors.weights.tolist(), errors.values.tolist(), strict=True)
            columns += [(lower, upper, factor * n, (e / unit) ** 2) for n, e in pairs if n > 0]
        return np.array(columns).T

    @cached_property
    def _ranges(self) -> Floats:
        (low, high), values = self.evidence.extent, self.evidence.places[0]
        least = values[values > 0].min(initial=max(high, 1e-300)) / 2 if low <= 0 else low
        logs = np.log([least, max(high, least)]) - math.log(self.frame.unit)
        return frozen([self.frame.inward([low, high]), logs])
