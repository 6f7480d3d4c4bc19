"""Several columns as their fit holds them: a bounded sample of rows, and how well it is fitted."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
lazy from scipy.special import betainc, chdtrc

from pcfmix._util.arrays import EMPTY, Floats, frozen, strict
from pcfmix.data.gate import LARGEST_VALUE
from pcfmix.data.rows import Block, no_rows
from pcfmix.data.screening.survey import outside
from pcfmix.model.mixture import Mixture
from pcfmix.notes import Note
from pcfmix.results.members import Saved, require
from pcfmix.results.record import FitRecord, FittedData, Members, entropies
from pcfmix.theory.geometry import variance_aware_pcf

_PLOTTED_ROWS = 4096
_EDGES = np.array([0.0, 0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98, 0.997, 1.0])
_FEWEST_EXPECTED = 4.0


@dataclass(frozen=True, eq=False)
class FittedRows(FittedData):
    """`log_widths` are those of a background's range in each column, and are empty without one."""

    kept: Block
    log_widths: Floats = field(default_factory=lambda: EMPTY)
    fence: Floats | None = None  # (2, d): rows beyond it were set aside

    noun = "row"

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
        return fit.n * float(np.average(each, weights=self.kept.counts))

    def goodness_of_fit(self, fit: FitRecord) -> float | None:
        """The test needs each covariance to come from these rows alone."""
        return None if fit.background or fit.is_joint else _radial_test(fit.mixture, self.kept)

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
        return type(self)(no_rows(fit.model.d), self.log_widths)

    def members(self) -> Members:
        rows = np.where(np.isnan(self.kept.values), np.inf, self.kept.values)  # a file has no NaN
        weights, widths = self.kept.counts, self.log_widths
        return {}, {"rows": rows, "row_weights": weights, "background_log_widths": widths}

    @classmethod
    def from_members(cls, saved: Saved, mixture: Mixture) -> Self:
        rows = saved.array("rows", None, mixture.means.shape[1])
        counts = saved.array("row_weights", len(rows))
        widths = saved.array(
            "background_log_widths", mixture.d if saved.number("background") else 0
        )
        require(bool(len(rows)) == saved.has_data and np.isfinite(widths).all())
        require(np.isinf(rows) | (np.abs(rows) <= LARGEST_VALUE))
        require((counts > 0) & (counts < 1e60))
        values = frozen(np.where(np.isinf(rows), np.nan, rows))
        return cls(Block(values, counts if (counts != 1).any() else EMPTY), widths)

    def log_terms(self, fit: FitRecord, rows: Floats, errors: Floats) -> Floats:
        """The background is flat over each column that a row has."""
        is_used = ~np.isnan(rows).all(axis=1)
        if self.fence is not None:
            is_used &= ~outside(rows, self.fence)
        used, logs = (
            rows[is_used].astype(np.float64),
            np.full((fit.mixture.k + 1, len(rows)), np.nan),
        )
        logs[:-1, is_used] = np.log(fit.mixture.posterior(used).T)
        if fit.background:
            odds = np.log(fit.background / (1 - fit.background))
            logs[-1, is_used] = odds - ~np.isnan(used) @ self.log_widths - fit.mixture.logpdf(used)
        return logs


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
