"""One column as its fit holds it: how well it is fitted, and where each value came from."""

from collections.abc import Callable, Set
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import starmap
from typing import Self

import numpy as np

from pcfmix._util.arrays import Floats, as_count, strict
from pcfmix.data.evidence import Evidence
from pcfmix.data.gate import OPEN
from pcfmix.data.histogram import Histogram
from pcfmix.data.non_detects import Bounded
from pcfmix.data.screening.steps import sharp_edges
from pcfmix.data.terms import HIGH, LOW, OWN
from pcfmix.inference.diagnose import where
from pcfmix.inference.sandwich import error_ratios
from pcfmix.model.mixture import Mixture
from pcfmix.model.model import Model
from pcfmix.model.prediction import Prediction
from pcfmix.model.rules import Frame, Rules, rules_for
from pcfmix.notes import Note
from pcfmix.results.estimates import ByName
from pcfmix.results.members import Saved, require
from pcfmix.results.peaks import Peaks
from pcfmix.results.record import (
    Assessment,
    FitRecord,
    FittedData,
    Members,
    Part,
    StoredAssessment,
    Unproven,
    entropies,
)
from pcfmix.univariate.assessment import ReopenedAssessment
from pcfmix.univariate.dips import find_peaks
from pcfmix.univariate.goodness import free_moves, goodness_of_fit, misfit
from pcfmix.univariate.populations import Judge, at_stake, better_family
from pcfmix.univariate.stored import anonymous_evidence, evidence_members, restored_evidence
from pcfmix.univariate.whole_model import WholeModel, completed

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

    @cached_property
    def completed(self) -> Evidence:
        """The evidence as it is drawn and tested."""
        return completed(self.evidence, self.prediction)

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
        values, counts = self.completed.places
        return float(counts @ entropies(self._as_recorded.posterior(values)))

    @property
    def has_sampling_weights(self) -> bool:
        return self.evidence.squares is not None

    def error_ratios(self, fit: FitRecord) -> Floats:
        evidence, prediction, k = self.completed, self.prediction, self.mixture.k
        assert evidence.squares is not None
        values, squares, _ = evidence.squares
        low, high = evidence.terms.tails.limits
        is_aside = [pile.holds(values) for pile in evidence.terms.piles]
        squares = squares * ~np.any([*is_aside, values < low, values > high], axis=0)
        moves = free_moves(evidence, prediction, self._rules(fit.model), fit.model.own_kinds)
        each = [
            (prediction.scores(x, evidence.setup.usual_error) @ moves, w / w.sum())
            for x, w in (self.evidence.places, (values, squares))
        ]
        centre = each[0][1] @ each[0][0]
        bread, meat = (
            ((scores - centre).T * shares) @ (scores - centre) for scores, shares in each
        )
        ratios, first = error_ratios(bread, meat, moves), 3 * k + evidence.setup.terms
        weights, means, sigmas = ratios[: 3 * k].reshape(k, 3).T
        found = {
            "weights": weights,
            "means": means,
            "medians": means,
            "sigmas": sigmas,
            "scales": sigmas,
        }
        found |= zip(prediction.family.own, ratios[first:].reshape(-1, k), strict=True)
        return np.column_stack([found[name] for name in fit.model.names])

    def seen_weights(self, fit: FitRecord) -> Floats:
        if self.evidence.setup.window == OPEN:
            return self.mixture.weights
        seen = self.prediction.bins(np.array(OPEN))[:-1, 0]
        return seen / seen.sum()

    def parts(self, fit: FitRecord) -> list[Part]:
        titles = {
            OWN: "tied at {:g}",
            LOW: "of those, censored at {:g}",
            HIGH: "of those, censored at {:g}",
        }
        piles = sorted(self.evidence.terms.piles, key=lambda pile: pile.kind == OWN)
        return [
            Part(titles[p.kind].format(p.value), p.size * fit.repeats, p.kind != OWN) for p in piles
        ]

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
            self._p_values[key] = goodness_of_fit(
                self.completed, self.prediction, self._rules(model), model.own_kinds, is_maximum
            )
        return self._p_values[key]

    def _rules(self, model: Model) -> Rules:
        frame = Frame(0.0, float(self._as_recorded.scales.max()), self.evidence.setup.base_error)
        return rules_for(model, self.mixture.k, frame)

    @cached_property
    def _p_values(self) -> dict[tuple[Model, bool], float | None]:
        return {}

    def peaks(self, fit: FitRecord, stderr: ByName) -> Peaks:
        return self.peaks_of(stderr)

    def peaks_of(self, stderr: ByName) -> Peaks:
        return find_peaks(self.completed, self._as_recorded, self.mixture, stderr)

    def unproven(self, fit: FitRecord, peaks: Peaks) -> list[Unproven]:
        return self.unproven_of(
            fit.model, peaks, fit.assessment.unresolved, fit.method != "moments"
        )

    def unproven_of(
        self,
        model: Model,
        peaks: Peaks,
        unresolved: Set[int],
        is_maximum: bool,
        varies: Callable[[list[int]], bool] | None = None,
    ) -> list[Unproven]:
        if not (stakes := at_stake(peaks, unresolved)):
            return []
        return list(
            filter(None, starmap(self.judge(model, is_maximum, varies).unproven, stakes.items()))
        )

    def judge(
        self, model: Model, is_maximum: bool, varies: Callable[[list[int]], bool] | None = None
    ) -> Judge:
        objection = ""
        if self._sharp_sides:
            objection = "the values stop at a sharp edge"
        elif (found := self.p_value(model, is_maximum)) is None:
            objection = "they are too few to test the fit"
        elif found < DOUBTFUL_FIT:
            objection = "the mixture does not fit well"
        return Judge(self.evidence, model, self.mixture, self.background_terms, objection, varies)

    @cached_property
    def _sharp_sides(self) -> list[int]:
        """0 for the low end, and 1 for the high one, if the values stop short of the fit there."""
        evidence = self.completed
        low, high = evidence.extent
        beyond = evidence.n * self.prediction.bins(np.array([-np.inf, low, high, np.inf]))
        is_open = np.isinf(evidence.setup.exact_range) & (beyond.sum(axis=0)[::2] > 2)
        is_open &= not evidence.terms.tails.size
        if isinstance(evidence.source, Histogram):  # an open bin holds all that lies beyond
            is_open &= np.isfinite(evidence.source.edges[[0, -1]])
        return where(is_open & sharp_edges(*evidence.places))

    def notes(self, fit: FitRecord, is_poor: bool) -> list[Note]:
        evidence, notes = self.evidence, []
        if is_poor:
            gap = misfit(self.completed, self.prediction)
            text = (
                "The fit is poor: the data differ from this mixture by more than chance. "
                f"The shares below any one value differ by up to {100 * gap:.2g}%. "
                "Errors and intervals assume that the model is right."
            )
            notes.append(Note("poor_fit", text))
        if fit.method != "likelihood" or not evidence.places[0].size:
            return notes
        if not (fit.model.is_asserted or fit.model.is_chosen or fit.is_joint):
            notes += better_family(fit, evidence, fit.effective_bic, is_poor)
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
        setup, censored = self.evidence.setup, [as_count(n * fit.repeats) for n in self._censored]
        kinds, terms = (
            {OWN: "own group", LOW: "at or below", HIGH: "at or above"},
            self.evidence.terms,
        )
        piles = [
            {
                "value": p.value,
                "kind": kinds[p.kind],
                "limit": p.limit if p.kind else None,
                "count": as_count(p.size * fit.repeats),
            }
            for p in terms.piles
        ]
        heaps = [{"step": float(heap.step), "share": heap.share} for heap in terms.heaps]
        return {
            "window": strict(setup.window),
            "censored": censored,
            "step": setup.step or None,
            "pile_ups": piles,
            "heaps": heaps,
        }

    @property
    def _censored(self) -> Floats:
        spans = self.evidence.spans
        return np.isinf(spans[:2]) @ spans[2] + self.evidence.censored_counts

    def without_values(self, fit: FitRecord) -> Self:
        return replace(self, evidence=anonymous_evidence(self.completed, self.prediction))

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

    def log_terms(self, fit: FitRecord, rows: Bounded, errors: Floats) -> Floats:
        return WholeModel(self.evidence, self.prediction).log_terms(rows, errors)


def values_of(fit: FitRecord) -> FittedValues:
    assert isinstance(fit.data, FittedValues)
    return fit.data
