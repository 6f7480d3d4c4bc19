"""Several columns as their fit holds them: a bounded sample of rows, and how well it is fitted."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
lazy from scipy.special import betainc, chdtrc

from pcfmix._util.arrays import EMPTY, Floats, frozen, strict
from pcfmix.data.gate import LARGEST_VALUE
from pcfmix.data.non_detects import Bounded
from pcfmix.data.recording import Recording
from pcfmix.data.rows import Block, no_rows
from pcfmix.data.terms import tail_logpdf
from pcfmix.model.mixture import Mixture
from pcfmix.model.model import Model
from pcfmix.multivariate.assessment import maximum_of
from pcfmix.multivariate.solver import layout
from pcfmix.multivariate.solver.intervals import new_room, sweep_intervals
from pcfmix.notes import Note
from pcfmix.results.members import Saved, require
from pcfmix.results.record import FitRecord, FittedData, Members, entropies
from pcfmix.theory.geometry import variance_aware_pcf

_PLOTTED_ROWS = 4096
_EDGES = np.array([0.0, 0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98, 0.997, 1.0])
_FEWEST_EXPECTED = 4.0


class Tail(NamedTuple):
    """Outliers beyond a `box` (2, d), which thin out as in `Tails`."""

    box: Floats = EMPTY
    power: float = 1.0
    share: float = 0.0

    def distances(self, rows: Floats) -> Floats:
        """The log of each row's distance, in half-widths of the box."""
        low, high = self.box / 2
        return np.log(np.fmax.reduce(np.abs(rows - (low + high)) / (high - low), axis=1))

    def logpdf(self, rows: Floats) -> Floats:
        logs, is_known = self.distances(rows), ~np.isnan(rows)
        log_volumes = is_known @ np.log(self.box[1] - self.box[0])
        found = tail_logpdf(logs, log_volumes, self.power, is_known.sum(axis=1))
        return np.where(logs > -1e-9, found, -np.inf)


def recording_members(recording: Recording, tail: Tail) -> dict[str, Floats]:
    return {
        "recording": np.vstack([recording.limits, recording.steps, recording.is_coarse]),
        "codes": np.array(recording.codes, float).reshape(-1, 2),
        "outliers": np.append([tail.power, tail.share], tail.box),
    }


@dataclass(frozen=True, eq=False)
class FittedRows(FittedData):
    """A background has the share `flat` of the rows that are not in the `tail`. `log_widths` are
    those of its range in each column, and are empty without one.
    """

    kept: Block
    log_widths: Floats = field(default_factory=lambda: EMPTY)
    flat: float = 0.0
    tail: Tail = field(default_factory=Tail)
    recorded: Recording | None = None
    squares: Block | None = None  # see `Survey`

    noun = "row"

    @property
    def recording(self) -> Recording:
        return self.recorded or Recording.none(self.kept.values.shape[1])

    @property
    def has_sampling_weights(self) -> bool:
        return self.squares is not None

    def error_ratios(self, fit: FitRecord) -> Floats:
        assert self.squares is not None
        return maximum_of(fit).error_ratios(self.squares)

    @cached_property
    def rows(self) -> Floats:
        """A seeded sample of at most 4,096 of the rows used, for plots. Cells may be NaN."""
        if not len(self.kept.values):
            return self.kept.values
        few = self.kept.thinned(_PLOTTED_ROWS)
        ends = np.floor(few.counts.cumsum() * min(1, _PLOTTED_ROWS / few.counts.sum()) + 0.5)
        return frozen(few.values.repeat(np.diff(ends, prepend=0).astype(np.int64), axis=0))

    def entropy(self, fit: FitRecord) -> float:
        each = entropies(fit.mixture.posterior(self.kept.values))
        return fit.used * float(np.average(each, weights=self.kept.counts))

    def goodness_of_fit(self, fit: FitRecord) -> float | None:
        """The test needs each covariance to come from these rows alone."""
        if self.flat or fit.is_joint or self.recording.has_intervals or self.recording.steps.any():
            return None
        return _radial_test(self._as_recorded(fit.mixture), self.kept)

    def _as_recorded(self, mixture: Mixture) -> Mixture:
        if not (added := self.recording.added_variances).any():
            return mixture
        return Mixture(
            mixture.means, weights=mixture.weights, covariances=mixture.covariances + np.diag(added)
        )

    def notes(self, fit: FitRecord, is_poor: bool) -> list[Note]:
        text = (
            "The fit is poor: rows lie nearer to or farther from their components than "
            "Gaussian rows would. Errors and intervals assume that the model is right."
        )
        return [Note("poor_fit", text)] if is_poor else []

    def facts(self, fit: FitRecord) -> dict[str, object]:
        pcf, names = strict(variance_aware_pcf(fit.mixture)), fit.names and list(fit.names)
        return {"d": fit.model.d, "columns": names, "variance_aware_pcf": pcf}

    def without_values(self, fit: FitRecord) -> Self:
        return replace(self, kept=no_rows(fit.model.d), squares=None)

    def members(self) -> Members:
        rows = np.where(np.isnan(self.kept.values), np.inf, self.kept.values)  # a file has no NaN
        weights, widths = self.kept.counts, self.log_widths
        arrays = {"rows": rows, "row_weights": weights, "background_log_widths": widths}
        return {}, arrays | recording_members(self.recording, self.tail) | {
            "flat": np.array(self.flat)
        }

    @classmethod
    def from_members(cls, saved: Saved, mixture: Mixture) -> Self:
        rows = saved.array("rows", None, mixture.means.shape[1])
        counts = saved.array("row_weights", len(rows))
        flat, d = saved.number("flat"), mixture.d
        widths = saved.array("background_log_widths", d if flat else 0)
        facts, codes = saved.array("recording", 4, d), saved.array("codes", None, 2)
        power, share, *box = saved.array("outliers", None).tolist()
        tail = Tail(np.reshape(box, (2, d)) if share else EMPTY, power, share)
        require([0 <= flat < 1, 0 <= share < 1, 0 < power <= 2, np.isfinite(tail.box).all()])
        require(
            (facts[0] < facts[1])
            & (facts[2] >= 0)
            & (facts[2] < 1e150)
            & (facts[2] >= facts[3] * 1e-150)
        )
        require(
            np.isin(codes[:, 0], range(d)).all()
            and (not share or (tail.box[0] < tail.box[1]).all())
        )
        recording = Recording(
            facts[:2], facts[2], facts[3] > 0, tuple((int(a), code) for a, code in codes.tolist())
        )
        require(bool(len(rows)) == saved.has_data and np.isfinite(widths).all())
        require(np.isinf(rows) | (np.abs(rows) <= LARGEST_VALUE))
        require((counts > 0) & (counts < 1e60))
        values = frozen(np.where(np.isinf(rows), np.nan, rows))
        return cls(
            Block(values, counts if (counts != 1).any() else EMPTY), widths, flat, tail, recording
        )

    def log_terms(self, fit: FitRecord, rows: Bounded, errors: Floats) -> Floats:
        """The background is flat over each column that a row has."""
        recording, mixture = self.recording, self._as_recorded(fit.mixture)
        # A non-detect is taken at the column's own limit.
        values = np.where(rows.sides == 0, rows.values, np.nan)
        for end, side in enumerate((-1, 1)):
            is_there = (rows.sides == side) & np.isfinite(recording.limits[end])
            values = np.where(is_there, recording.limits[end], values)
        values = recording.apply(Block(frozen(values), EMPTY)).values
        logs = np.full((mixture.k + 1, len(values)), -np.inf)
        logs[:-1] = np.log(mixture.posterior(values).T) + mixture.logpdf(values)
        if recording.has_intervals:
            _fill_intervals(fit.model, mixture, recording, values, logs)
        if self.flat:
            logs[:-1] += np.log1p(-self.flat)
            logs[-1] = np.log(self.flat) - ~np.isnan(values) @ self.log_widths
        if self.tail.share:
            far = self.tail.logpdf(values) + np.log(self.tail.share)
            logs += np.log1p(-self.tail.share)
            logs[:, far > -np.inf] = -np.inf
            logs[-1] = np.maximum(logs[-1], far)
        logs[:, np.isnan(values).all(axis=1)] = np.nan
        return logs


def _fill_intervals(
    model: Model, mixture: Mixture, recording: Recording, values: Floats, logs: Floats
) -> None:
    """Write the terms of the rows that have a censored or coarse cell."""
    d, model = model.d, Model().for_columns(model.d)
    columns = layout.new_columns(np.zeros(d), np.ones(d))
    columns[layout.CENSOR : layout.CAP + 1, :d] = recording.limits
    columns[layout.COARSE, :d] = recording.steps * recording.is_coarse
    theta = layout.pack(model, mixture.weights + 1e-300, mixture.means, mixture.covariances)
    facts = layout.Setting(model, columns).form, columns, new_room(mixture.k, d)
    sweep_intervals(values, EMPTY, theta, *facts, np.zeros(theta.shape), np.empty((0, 0)), logs)


def _radial_test(mixture: Mixture, kept: Block) -> float | None:
    """Pearson's test on rings of equal Mahalanobis distance, over the complete rows.

    Rows are shared among components by their posterior, which makes the test cautious.
    """
    values, _ = rows = kept.take(~np.isnan(kept.values).any(axis=1))
    n, d = rows.counts.sum(), mixture.d
    edges = _EDGES[(np.minimum(_EDGES, 1 - _EDGES) * n >= _FEWEST_EXPECTED) | (_EDGES % 1 == 0)]
    if edges.size < 5 or n * mixture.weights.min() < 2 * (d + 2):
        return None
    # The exact law of a distance measured with the rows' own mean and covariance.
    sizes = n * mixture.weights[:, None]
    reach = (mixture.squared_distances(values) / (sizes - 1)).clip(max=1.0)
    ranks = betainc(d / 2, (sizes - d - 1) / 2, reach)
    shares = mixture.posterior(values).T * rows.counts
    observed, expected = np.histogram(ranks, edges, weights=shares)[0], n * np.diff(edges)
    return float(chdtrc(edges.size - 2, ((observed - expected) ** 2 / expected).sum()))
