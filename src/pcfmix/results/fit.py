"""The result of a fit."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from typing import Any, ClassVar, Self, SupportsIndex

import numpy as np

from pcfmix._util.arrays import Bools, Floats, Immutable, frozen, strict
from pcfmix._util.errors import InputError
from pcfmix.data.evidence import Evidence
from pcfmix.data.gate import is_number_between
from pcfmix.data.screening.artefacts import sharp_edges
from pcfmix.data.sketch.sketch import as_count
from pcfmix.model.mixture import Mixture
from pcfmix.model.model import Model, model_words, parameter_count
from pcfmix.model.prediction import Prediction
from pcfmix.model.rules import Frame, rules_for
from pcfmix.results.display import Displayed, View
from pcfmix.results.fit_fields import FitFields, fit_fields
from pcfmix.results.notes import POOR_FIT, edge_notes, shape_notes, without_values
from pcfmix.results.standard_errors import StandardErrors
from pcfmix.results.stored import Findings, StoredVerdict
from pcfmix.univariate.anonymous import anonymous_evidence
from pcfmix.univariate.assessment import Assessment
from pcfmix.univariate.goodness import goodness_of_fit, misfit
from pcfmix.univariate.intervals import Intervals
from pcfmix.univariate.profile import LEVEL

_FIELDS = ("weights", "means", "sigmas")


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Immutable, Displayed):
    """A fitted mixture with its errors and verdict, in the data's units. Print it for a table.

    Components are sorted by mean. `n` counts the values used, and `loglik` is their total
    log-likelihood (for a histogram, Σ count · log P(bin)). `background` is the share of
    them that a background accounts for, and `spacing` is a ladder's.

    A fit holds its data, or a summary of them, until it is pickled or saved. See `has_data`.
    """

    mixture: Mixture
    stderr: StandardErrors
    n: float
    loglik: float
    converged: bool
    method: str
    model: Model
    evidence: Evidence  # the summary of the data that was fitted
    remarks: tuple[str, ...]  # the notes that were known when the fit was made
    assessment: Assessment
    k_was_chosen: bool = False
    counts_set_aside: tuple[tuple[str, float], ...] = ()
    background: float = 0.0
    background_terms: tuple[float, ...] = (0.0, 0.0, 0.0)  # see `Setup`
    spacing: float | None = None
    names: tuple[str, ...] | None = None  # of the columns, if the data had any
    findings: Findings | None = None  # in place of the data
    is_joint: ClassVar[bool] = False  # whether other groups' data helped to place the components

    def __post_init__(self) -> None:
        if self.findings:  # they take the place of the cached properties
            vars(self).update(self.findings._asdict())

    @property
    def has_data(self) -> bool:
        """False once it has been pickled, or saved without `data=True`."""
        return self.findings is None

    @cached_property
    def without_data(self) -> Self:
        """The fit as it is stored. All that it prints is worked out first."""
        if self.findings:
            return self
        notes, remarks = (tuple(map(without_values, n)) for n in (self.notes, self.remarks))
        findings = Findings(self.icl, self.goodness_of_fit, self.mode_count, self.repeats, notes)
        return replace(self, findings=findings, remarks=remarks, **self._stored_parts())

    def _stored_parts(self) -> dict[str, Any]:
        """A stand-in for each field that holds data."""
        assessment = self.assessment
        if self.method != "moments":
            assessment = StoredVerdict(
                np.stack([assessment.limits(LEVEL), assessment.printed_limits()]),
                frozenset(assessment.unresolved),
                tuple(assessment.notes()),
                assessment.extremes(),
            )
        return {
            "evidence": anonymous_evidence(self.evidence, self.prediction),
            "assessment": assessment,
        }

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        return object.__reduce_ex__(self.without_data, protocol)

    def __copy__(self) -> Self:
        return self  # it is immutable, and copying by way of a pickle would drop its data

    def __deepcopy__(self, _: Any) -> Self:
        return self

    @property
    def set_aside(self) -> dict[str, float]:
        """The count of values not used, by reason: "missing", "outside", "ties" or "outliers"."""
        return dict(self.counts_set_aside)

    @property
    def parameter_count(self) -> int:
        """How many parameters were estimated."""
        return parameter_count(self.model, self.k) + self.evidence.setup.terms

    @cached_property
    def prediction(self) -> Prediction:
        """What the fit predicts for the values as they were recorded."""
        background = np.array(self.background_terms)
        return Prediction(self.mixture.parameters, background, self.evidence.setup)

    @property
    def k(self) -> int:
        return self.mixture.k

    @property
    def weights(self) -> Floats:
        return self.mixture.weights

    @property
    def means(self) -> Floats:
        return self.mixture.means

    @property
    def sigmas(self) -> Floats:
        return self.mixture.sigmas

    @property
    def pcf(self) -> Floats:
        """The Pair Correlation Factor of each mean."""
        return self.mixture.pcf

    @property
    def bic(self) -> float:
        """-2 loglik + (estimated parameters) · log n. Lower is better."""
        return -2 * self.loglik + self.parameter_count * math.log(self.n)

    @cached_property
    def repeats(self) -> float:
        """How many times a typical value occurs with no rounding to explain it."""
        return self.evidence.repeats if self.evidence else 1.0

    @cached_property
    def icl(self) -> float:
        """BIC plus twice the entropy of the values' assignment, which favours separate groups."""
        values, counts = self.evidence.places
        shares = self._as_recorded.posterior(values)
        return self.bic - 2 * float(counts @ (shares * np.log(shares + 1e-300)).sum(axis=1))

    @cached_property
    def goodness_of_fit(self) -> float | None:
        """A p-value for the mixture against the data. None for too few data, or for moments."""
        if self.method != "likelihood":
            return None
        setup = self.evidence.setup
        frame = Frame(0.0, float(self._as_recorded.sigmas.max()), setup.base_error)
        rules = rules_for(self.model, self.k, frame)
        return goodness_of_fit(self.evidence, self.prediction, rules)

    @cached_property
    def mode_count(self) -> int:
        """How many peaks the fitted density has."""
        return self._as_recorded.modes().size

    @property
    def _as_recorded(self) -> Mixture:
        """The mixture, widened by a typical error if the values have errors."""
        if not self.evidence.setup.errors:
            return self.mixture
        errors = self.prediction.errors
        typical = errors.values[np.searchsorted(np.cumsum(errors.weights), 0.5)]
        return Mixture(self.means, np.hypot(self.sigmas, typical), self.weights)

    @property
    def resolved(self) -> Bools:
        """For each component: do the data need it, and tell it from its neighbours?"""
        unresolved = self.assessment.unresolved
        return frozen([j not in unresolved for j in range(self.k)], np.bool_)

    @cached_property
    def notes(self) -> tuple[str, ...]:
        """Plain sentences on what was left out, what is not resolved, and what else would fit."""
        return (*self.remarks, *self._shape_notes(), *self.assessment.notes())

    def _shape_notes(self) -> list[str]:
        p_value, evidence = self.goodness_of_fit, self.evidence
        is_poor = p_value is not None and p_value < POOR_FIT
        gap = misfit(evidence, self.prediction) if is_poor else None
        notes = shape_notes(self.k, self.mode_count, gap, self.k_was_chosen)
        if self.method == "likelihood":
            low, high = evidence.extent
            beyond = evidence.n * self.prediction.bins(np.array([-np.inf, low, high, np.inf]))
            is_open = np.isinf(evidence.setup.exact_range) & (beyond.sum(axis=0)[::2] > 2)
            notes += edge_notes((low, high), is_open & sharp_edges(*evidence.places))
        return notes

    def intervals(self, level: float = LEVEL) -> Intervals:
        """Confidence intervals. A limit that the data do not set is 0, 1 or infinite."""
        if not is_number_between(level, 0.0, 1.0):
            raise InputError(f"level must lie between 0 and 1, such as 0.95, not {level!r}")
        return self._around_estimates(self.assessment.limits(level))

    def to_dict(self) -> dict[str, Any]:
        """The fit as strict JSON data: a number that is not finite becomes None."""
        return {
            "k": self.k,
            "n": self.n,
            "method": self.method,
            "model": model_words(self.model),
            **_by_field(self),
            "stderr": _by_field(self.stderr) | {"spacing": strict(self.stderr.spacing)},
            "intervals": _by_field(self.intervals()),
            "pcf": strict(self.pcf),
            "loglik": strict(self.loglik),
            "bic": strict(self.bic),
            "modes": self.mode_count,
            "goodness_of_fit": self.goodness_of_fit,
            "set_aside": self.set_aside,
            "background": self.background,
            **self._recording(),
            "converged": self.converged,
            "resolved": self.resolved.tolist(),
            "notes": list(self.notes),
        }

    def _recording(self) -> dict[str, Any]:
        """The entries of `to_dict` that only a fit in one dimension has."""
        setup = self.evidence.setup
        return {
            "spacing": self.spacing,
            "window": strict(setup.window),
            "censored": list(map(as_count, self.evidence.censored_counts)),
            "step": setup.step or None,
        }

    def save(self, path: str | PathLike[str], *, data: bool = False, force: bool = False) -> None:
        """Write the fit to a file, whole or not at all, for `Fit.load`.

        Args:
            data: Whether to store the rows or values too. Only then can the loaded fit give a
                profile interval at another level, or be planned under another model.
            force: Whether to replace a file that is not a saved fit.
        """
        from pcfmix.results.saved import save_fit

        save_fit(self, path, data, force)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> "Fit":
        """Read a fit that `save` wrote."""
        from pcfmix.results.saved import load_fit

        return load_fit(path)

    def fields(self, every_interval: bool = False) -> FitFields:
        """The parts that the printed form, a notebook and the report all show."""
        limits = self._printed_intervals()
        by_field = {field: getattr(limits, field) for field in _FIELDS}
        return fit_fields(self.to_dict(), by_field, every_interval)

    def view(self) -> View:
        return self.fields().view()

    def _printed_intervals(self) -> Intervals:
        return self._around_estimates(self.assessment.printed_limits())

    def _around_estimates(self, limits: Floats) -> Intervals:
        """Mend rounding: an interval holds its estimate, and is that alone if it was given."""
        values = self.mixture.parameters
        given = np.column_stack([self.stderr.weights, self.stderr.means, self.stderr.sigmas]) == 0
        low = np.where(given, values, np.minimum(limits[..., 0], values))
        high = np.where(given, values, np.maximum(limits[..., 1], values))
        return Intervals(np.stack([low, high], axis=-1))


def _by_field(holder: Any) -> dict[str, Any]:
    return {field: strict(getattr(holder, field)) for field in _FIELDS}
