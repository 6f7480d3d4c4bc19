"""One column as its fit holds it: how well it is fitted, and where each value came from."""

import math
from collections.abc import Callable, Set
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import starmap
from typing import Self

import numpy as np

from pcfmix._util.arrays import Floats, as_count, strict
from pcfmix.data.evidence import Evidence, Setup
from pcfmix.data.histogram import Histogram
from pcfmix.data.precision import as_stored
from pcfmix.data.screening.artefacts import sharp_edges
from pcfmix.inference.diagnose import where
from pcfmix.model.mixture import Mixture
from pcfmix.model.model import Model
from pcfmix.model.prediction import Prediction
from pcfmix.model.rules import Frame, rules_for
from pcfmix.notes import Note
from pcfmix.results.estimates import ByName
from pcfmix.results.members import Saved, require
from pcfmix.results.peaks import Peaks
from pcfmix.results.record import (
    Assessment,
    FitRecord,
    FittedData,
    Members,
    StoredAssessment,
    Unproven,
    entropies,
)
from pcfmix.univariate.assessment import ReopenedAssessment
from pcfmix.univariate.dips import find_peaks
from pcfmix.univariate.goodness import goodness_of_fit, misfit
from pcfmix.univariate.populations import Judge, at_stake, better_family
from pcfmix.univariate.stored import anonymous_evidence, evidence_members, restored_evidence

# A p-value. A fit that is below it need not be poor, but cannot vouch for a split with no dip.
DOUBTFUL_FIT = 0.005


@dataclass(frozen=True, eq=False)
class FittedValues(FittedData):
    evidence: Evidence
    mixture: Mixture
    background_terms: Floats  # see `Setup`

    noun = "value"

    @cached_property
    def prediction(self) -> Prediction:
        """What the fit predicts for the values as they were recorded."""
        mixture, setup = self.mixture, self.evidence.setup
        return Prediction(mixture.parameters, self.background_terms, setup, mixture.standard)

    @property
    def _as_recorded(self) -> Mixture:
        """The mixture, widened by a typical error if the values have errors."""
        if not self.evidence.setup.errors:
            return self.mixture
        mixture, errors = self.mixture, self.prediction.errors
        typical = errors.values[np.searchsorted(np.cumsum(errors.weights), 0.5)]
        parameters = mixture.parameters
        parameters[:, 2] = np.hypot(mixture.scales, typical)
        return Mixture.from_parameters(parameters, mixture.standard)

    def entropy(self, fit: FitRecord) -> float:
        values, counts = self.evidence.places
        return float(counts @ entropies(self._as_recorded.posterior(values)))

    def repeats(self) -> float:
        return self.evidence.repeats

    def mode_count(self, fit: FitRecord) -> int:
        return self._as_recorded.modes().size

    def goodness_of_fit(self, fit: FitRecord) -> float | None:
        if not self.evidence.places[0].size:  # in a joint fit, all of a group can be censored
            return None
        if not fit.is_joint:
            return self.p_value(fit.model, True)
        # Only the weights were fitted to this group.
        present = self.mixture.parameters[self.mixture.weights > 0]
        _, means, sigmas = map(tuple, present.T[:3].tolist())
        mixture = Mixture.from_parameters(present, self.mixture.standard)
        return replace(self, mixture=mixture).p_value(Model(means=means, sigmas=sigmas), True)

    def p_value(self, model: Model, is_maximum: bool) -> float | None:
        """Of the goodness of fit, allowing for the model's unknowns."""
        if (key := (model, is_maximum)) not in self._p_values:
            frame = Frame(
                0.0, float(self._as_recorded.scales.max()), self.evidence.setup.base_error
            )
            rules = rules_for(model, self.mixture.k, frame)
            self._p_values[key] = goodness_of_fit(
                self.evidence, self.prediction, rules, model.own_kinds, is_maximum
            )
        return self._p_values[key]

    @cached_property
    def _p_values(self) -> dict[tuple[Model, bool], float | None]:
        return {}

    def peaks(self, stderr: ByName) -> Peaks:
        return find_peaks(self.evidence, self._as_recorded, self.mixture, stderr)

    def unproven(
        self,
        model: Model,
        peaks: Peaks,
        unresolved: Set[int],
        is_maximum: bool,
        varies: Callable[[list[int]], bool] | None = None,
    ) -> list[Unproven]:
        if not (stakes := at_stake(peaks, unresolved)):
            return []
        objection = ""
        if self._sharp_sides:
            objection = "the values stop at a sharp edge"
        elif (found := self.p_value(model, is_maximum)) is None:
            objection = "they are too few to test the fit"
        elif found < DOUBTFUL_FIT:
            objection = "the mixture does not fit well"
        judge = Judge(self.evidence, model, self.mixture, self.background_terms, objection, varies)
        return list(filter(None, starmap(judge.unproven, stakes.items())))

    @cached_property
    def _sharp_sides(self) -> list[int]:
        """0 for the low end, and 1 for the high one, if the values stop short of the fit there."""
        evidence = self.evidence
        low, high = evidence.extent
        beyond = evidence.n * self.prediction.bins(np.array([-np.inf, low, high, np.inf]))
        is_open = np.isinf(evidence.setup.exact_range) & (beyond.sum(axis=0)[::2] > 2)
        if isinstance(evidence.source, Histogram):  # an open bin holds all that lies beyond
            is_open &= np.isfinite(evidence.source.edges[[0, -1]])
        return where(is_open & sharp_edges(*evidence.places))

    def notes(self, fit: FitRecord, is_poor: bool) -> list[Note]:
        evidence, notes = self.evidence, []
        if is_poor:
            gap = misfit(evidence, self.prediction)
            text = (
                "The fit is poor: the data differ from this mixture by more than chance. "
                f"The shares below any one value differ by up to {100 * gap:.2g}%. "
                "Errors and intervals assume that the model is right."
            )
            notes.append(Note("poor_fit", text))
        if fit.method != "likelihood" or not evidence.places[0].size:
            return notes
        if not (fit.model.is_asserted or fit.model.is_chosen or fit.is_joint):
            surcharge = (evidence.repeats - 1) * fit.parameter_count * math.log(fit.n)
            notes += better_family(fit, evidence, fit.bic + surcharge, is_poor)
        low, high = evidence.extent
        options = (f"({low:.3g}, None)", f"(None, {high:.3g})")
        for side in self._sharp_sides:
            text = (
                f"The values stop at a sharp edge, at {evidence.extent[side]:.3g}. If those beyond "
                "could not be seen, this fit is biased: give that limit as the window, such as "
                f"{options[side]}. If they were recorded at the edge, give it as censor."
            )
            notes.append(Note("sharp_edge", text))
        return notes

    def facts(self, fit: FitRecord) -> dict[str, object]:
        setup, censored = self.evidence.setup, list(map(as_count, self.evidence.censored_counts))
        return {"window": strict(setup.window), "censored": censored, "step": setup.step or None}

    def without_values(self, fit: FitRecord) -> Self:
        return replace(self, evidence=anonymous_evidence(self.evidence, self.prediction))

    def members(self) -> Members:
        facts, arrays = evidence_members(self.evidence)
        return facts, arrays | {"background_terms": self.background_terms}

    @classmethod
    def from_members(cls, saved: Saved, mixture: Mixture) -> Self:
        evidence, scales = restored_evidence(saved), mixture.scales
        require(mixture.means.ndim == 1 and ((scales > 0).all() or evidence.setup.base_error > 0))
        span = 1.0 if mixture.log else np.ptp([*evidence.extent, *mixture.means])
        require((scales == 0) | (scales > 1e-150 * span))  # so that z² is finite
        return cls(evidence, mixture, saved.array("background_terms", 3))

    def reassessed(self, model: Model, stored: StoredAssessment) -> Assessment:
        if stored.is_normal:
            return stored
        parameters = self.mixture.parameters
        return ReopenedAssessment(stored, self.evidence, parameters, self.background_terms)

    def log_terms(self, fit: FitRecord, rows: Floats, errors: Floats) -> Floats:
        evidence, prediction, setup = self.evidence, self.prediction, self.evidence.setup
        x = _at_limits(rows, setup)
        if setup.are_errors_relative:
            errors = errors / x
        peaks = prediction.family.log_terms(self.mixture.parameters, x, errors)
        if prediction.family.is_positive and setup.step:  # 0 stands for a step
            lowest = prediction.masses(np.zeros(1), np.full(1, setup.step / 2), 0.0)[:-1]
            peaks[:, x <= 0] = np.log(lowest / setup.step)
        # The background ends at the outermost point of the summary, a little short of the values.
        under = prediction.densities(x.clip(*setup.support), 0.0)[-1] if setup.background else 0 * x
        logs = np.vstack([peaks, np.log(under)])
        (low, high), (floor, ceiling) = setup.window, setup.censor
        for is_censored, span in ((x <= floor, (low, floor)), (x >= ceiling, (ceiling, high))):
            if (at := np.flatnonzero(is_censored)).size:
                lower, upper = (np.full(at.size, side) for side in span)
                masses = prediction.masses(lower, upper, errors[at])
                logs[:, at] = np.where(masses.any(axis=0), np.log(masses), logs[:, at])
        is_far = (x < evidence.kept[0]) | (x > evidence.kept[1])
        is_unused = ~((x >= low) & (x <= high)) | (is_far & (x > floor) & (x < ceiling))
        for value in evidence.excluded:
            is_unused |= np.abs(x - value) <= 1e-13 * abs(value)  # near ties were joined
        return np.where(is_unused, np.nan, logs)


def values_of(fit: FitRecord) -> FittedValues:
    assert isinstance(fit.data, FittedValues)
    return fit.data


def _at_limits(values: Floats, setup: Setup) -> Floats:
    """In float64, with each value that stood for a limit made that limit."""
    widened = values.astype(np.float64)
    for limits in (setup.window, setup.censor):
        for limit, stored in zip(limits, as_stored(limits, values), strict=True):
            widened[widened == stored] = limit
    return widened
