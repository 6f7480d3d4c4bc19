"""Several columns as their fit holds them: a bounded sample of rows, and how well it is fitted."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from pcfmix._util.arrays import EMPTY, Floats, frozen, strict
from pcfmix._util.errors import InputError
from pcfmix.data.gate import LARGEST_VALUE
from pcfmix.data.non_detects import Bounded
from pcfmix.data.recording import Recording
from pcfmix.data.rows import Block, no_rows
from pcfmix.data.terms import tail_logpdf
from pcfmix.model.elliptical import Elliptical
from pcfmix.model.mixture import Mixture
from pcfmix.model.model import Model
from pcfmix.multivariate.assessment import maximum_of
from pcfmix.multivariate.goodness import radial_test
from pcfmix.multivariate.outward import theta_of
from pcfmix.multivariate.populations import Relief
from pcfmix.multivariate.solver import layout
from pcfmix.multivariate.solver.by_row import new_room, sweep_by_row
from pcfmix.notes import Note
from pcfmix.results.assignment import posteriors
from pcfmix.results.estimates import ByName
from pcfmix.results.members import Saved, require
from pcfmix.results.peaks import Peaks
from pcfmix.results.record import FitRecord, FittedData, Members, Unproven, entropies
from pcfmix.theory.geometry import variance_aware_pcf
from pcfmix.univariate.fitted import DOUBTFUL_FIT

_PLOTTED_ROWS = 4096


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
        "recording": np.vstack(
            [*recording[:5], np.isin(range(recording.steps.size), recording.used)]
        ),
        "codes": np.array(recording.codes, float).reshape(-1, 2),
        "outliers": np.append([tail.power, tail.share], tail.box),
    }


@dataclass(frozen=True, eq=False)
class FittedRows(FittedData):
    """A background has the share `flat` of the rows that are not in the `tail`. `log_widths` are
    those of its range in each column, and are empty without one. Both are of the columns as they
    were fitted, and `kept` has the columns as they were given.
    """

    kept: Block
    log_widths: Floats = field(default_factory=lambda: EMPTY)
    flat: float = 0.0
    tail: Tail = field(default_factory=Tail)
    recorded: Recording | None = None
    squares: Block | None = None  # see `Survey`
    prior_rows: float = 0.0  # of the shrunk shape
    usual_errors: Floats = field(
        default_factory=lambda: EMPTY
    )  # variances, if the cells had errors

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

    @cached_property
    def _fitted(self) -> Block:
        return self.kept._replace(values=frozen(self.recording.on_own_scale(self.kept.values)))

    def own_components(self, mixture: Mixture, added: Floats | float = 0.0) -> Elliptical:
        """The components over the columns as they were fitted, with any `added` variances."""
        own, recording = mixture.elliptical, self.recording
        if recording.used.size < mixture.d or own.logged:
            own = replace(own.marginal(recording.used.tolist()), logged=())
        added = recording.fitted.added_variances + added
        return replace(own, scatters=own.scatters + np.diag(added)) if added.any() else own

    def _shares(self, fit: FitRecord) -> Floats:
        """Of the kept rows, in each component: (k, rows)."""
        with np.errstate(all="ignore"):
            return posteriors(self._terms(fit, self._fitted)).T

    def entropy(self, fit: FitRecord) -> float:
        each = entropies(self._shares(fit).T)
        return fit.used * float(np.average(each, weights=self.kept.counts))

    def goodness_of_fit(self, fit: FitRecord) -> float | None:
        """The test needs each covariance to come from these rows alone."""
        is_exact = not (
            self.recording.has_intervals or self.recording.steps.any() or self.usual_errors.size
        )
        if self.flat or fit.is_joint or not is_exact:
            return None
        return radial_test(self.own_components(fit.mixture), self._fitted, self.prior_rows)

    def mode_count(self, fit: FitRecord) -> int:
        return len(self.own_components(fit.mixture).modes())

    def _relief(self, fit: FitRecord) -> Relief:
        own = self.own_components(fit.mixture, self.usual_errors if self.usual_errors.size else 0.0)
        shares, limits = self._shares(fit) * self.kept.counts, self.recording.fitted.limits
        return Relief(own, self._fitted, shares, limits, fit.assessment.unresolved)

    def peaks(self, fit: FitRecord, stderr: ByName) -> Peaks | None:
        return None if fit.is_joint else self._relief(fit).peaks(fit.mixture, stderr, fit.used)

    def unproven(self, fit: FitRecord, peaks: Peaks) -> list[Unproven]:
        """Labels are evidence enough."""
        labels = self.kept.extras[:, :1]
        if peaks.count == fit.mixture.k or (labels >= 0).any():
            return []
        is_doubtful = (self.goodness_of_fit(fit) or 1.0) < DOUBTFUL_FIT
        return self._relief(fit).unproven(
            fit.model, peaks, "the mixture does not fit well" * is_doubtful
        )

    def filled(self, fit: FitRecord, values: Floats, posteriors: Floats) -> Floats:
        """A censored cell is taken at its limit, and one that has no logarithm is passed over."""
        own, known = fit.mixture.elliptical, self.recording.without_codes(values)
        given = known.clip(*self.recording.limits)
        given[(given <= 0) & own.is_logged] = np.nan
        return np.where(np.isnan(known), own.filled(given, posteriors), values)

    def notes(self, fit: FitRecord, is_poor: bool) -> list[Note]:
        text = (
            "The fit is poor: rows lie nearer to or farther from their components than "
            f"{fit.model.standard.title} rows would. Errors and intervals assume that the "
            "model is right."
        )
        return [Note("poor_fit", text)] if is_poor else []

    def facts(self, fit: FitRecord) -> dict[str, object]:
        pcf, names = strict(variance_aware_pcf(fit.mixture)), fit.names and list(fit.names)
        return {
            "d": fit.model.d,
            "columns": names,
            "log_columns": list(fit.model.logged),
            "variance_aware_pcf": pcf,
        }

    def without_values(self, fit: FitRecord) -> Self:
        return replace(self, kept=no_rows(fit.model.d), squares=None)

    def members(self) -> Members:
        rows = np.where(np.isnan(self.kept.values), np.inf, self.kept.values)  # a file has no NaN
        weights, widths = self.kept.counts, self.log_widths
        arrays = {"rows": rows, "row_weights": weights, "background_log_widths": widths}
        return {}, arrays | recording_members(self.recording, self.tail) | {
            "flat": np.array(self.flat),
            "prior_rows": np.array(self.prior_rows),
            "usual_errors": self.usual_errors,
            "row_extras": np.nan_to_num(self.kept.extras, nan=-1.0),
        }

    @classmethod
    def from_members(cls, saved: Saved, mixture: Mixture) -> Self:
        rows = saved.array("rows", None, mixture.means.shape[1])
        counts = saved.array("row_weights", len(rows))
        flat, d, errors = saved.number("flat"), mixture.d, saved.array("usual_errors", None)
        facts, codes = saved.array("recording", 8, d), saved.array("codes", None, 2)
        limits, heaps, (steps, is_coarse, growths, is_used) = facts[:2], facts[2:4], facts[4:]
        used, logged = np.flatnonzero(is_used), mixture.elliptical.logged
        widths = saved.array("background_log_widths", used.size if flat else 0)
        power, share, *box = saved.array("outliers", None).tolist()
        tail = Tail(np.reshape(box, (2, used.size)) if share else EMPTY, power, share)
        require([0 <= flat < 1, 0 <= share < 1, 0 < power <= 2, np.isfinite(tail.box).all()])
        require((limits[0] < limits[1]) & (steps >= 0) & (steps >= is_coarse * 1e-150))
        require((np.abs(facts[2:]) < 1e150).all() and used.size and errors.size in (0, used.size))
        require(((growths >= 0) & (growths < 3)).all() and ((errors >= 0) & (errors < 1e300)).all())
        require(
            np.isin(codes[:, 0], range(d)).all()
            and (not share or (tail.box[0] < tail.box[1]).all())
        )
        require(0 <= (prior_rows := saved.number("prior_rows")) < 1e70)
        known = tuple((int(a), code) for a, code in codes.tolist())
        recording = Recording(limits, heaps, steps, is_coarse > 0, growths, used, logged, known)
        extras = saved.array("row_extras", None, None).copy()
        widths_allowed = (1, 1 + used.size, 1 + used.size**2)
        require(not extras.size or (len(extras) == len(rows) and extras.shape[1] in widths_allowed))
        require(np.isin(extras[:, :1], range(-1, mixture.k)).all() and np.isfinite(extras).all())
        extras[:, :1][extras[:, :1] < 0] = np.nan
        require(bool(len(rows)) == saved.has_data and np.isfinite(widths).all())
        require(np.isinf(rows) | (np.abs(rows) <= LARGEST_VALUE))
        require((counts > 0) & (counts < 1e60))
        values = frozen(np.where(np.isinf(rows), np.nan, rows))
        kept = Block(values, counts if (counts != 1).any() else EMPTY, frozen(extras))
        return cls(kept, widths, flat, tail, recording, None, prior_rows, errors)

    def log_terms(self, fit: FitRecord, rows: Bounded, errors: Floats) -> Floats:
        recording = self.recording
        # A non-detect is taken at the column's own limit.
        given = np.where(rows.sides == 0, rows.values, np.nan)
        for end, side in enumerate((-1, 1)):
            is_there = (rows.sides == side) & np.isfinite(recording.limits[end])
            given = np.where(is_there, recording.limits[end], given)
        block = recording.apply(Block(frozen(given), EMPTY))
        if self.usual_errors.size or not np.isnan(errors).all():
            block = block._replace(extras=_as_extras(errors, self.usual_errors, recording))
        logs = self._terms(fit, block) - recording.log_stretches(block.values)
        logs[:, np.isnan(block.values).all(axis=1)] = np.nan
        return logs

    def _terms(self, fit: FitRecord, block: Block) -> Floats:
        """For rows as they were fitted. The background is flat over each column that a row has."""
        own, recording, values = (
            self.own_components(fit.mixture),
            self.recording.fitted,
            block.values,
        )
        logs = np.full((own.weights.size + 1, len(values)), -np.inf)
        mixture = Mixture.of(own)
        logs[:-1] = np.log(mixture.posterior(values).T) + mixture.logpdf(values)
        if recording.has_intervals or block.extras.size:
            _fill_by_row(own, recording, block, logs)
        if self.flat:
            logs[:-1] += np.log1p(-self.flat)
            logs[-1] = np.log(self.flat) - ~np.isnan(values) @ self.log_widths
        if self.tail.share:
            far = self.tail.logpdf(values) + np.log(self.tail.share)
            logs += np.log1p(-self.tail.share)
            logs[:, far > -np.inf] = -np.inf
            logs[-1] = np.maximum(logs[-1], far)
        return logs


def _as_extras(errors: Floats, usual: Floats, recording: Recording) -> Floats:
    """From standard deviations (rows, d) or covariances (rows, d, d), which are NaN if unknown."""
    if not usual.size:
        raise InputError("errors are for a fit that was made with errors")
    if errors.ndim == 3:
        variances = np.nan_to_num(errors).reshape(len(errors), errors.shape[1] ** 2)
    else:
        variances = np.where(np.isnan(errors), usual, errors**2)
    return frozen(np.column_stack([np.full(len(errors), np.nan), variances]))


def _fill_by_row(own: Elliptical, recording: Recording, block: Block, logs: Floats) -> None:
    """Write the terms of the rows that have a label, errors, or a censored or coarse cell."""
    k, d = own.centres.shape
    columns = layout.new_columns(np.zeros(d), np.ones(d))
    columns[layout.CENSOR : layout.CAP + 1, :d] = recording.limits
    columns[layout.COARSE, :d] = recording.steps * recording.is_coarse
    columns[layout.GROWTH, :d] = recording.growths
    setting = layout.Setting(Model().of(own.family).for_columns(d), columns)
    theta = theta_of(setting.model, replace(own, weights=own.weights + 1e-300))
    facts = setting.form, columns, new_room(k, d, setting.has_tails)
    unwanted = np.zeros(theta.shape), np.empty((0, 0))
    sweep_by_row(block.values, EMPTY, block.extras, theta, *facts, *unwanted, logs)
