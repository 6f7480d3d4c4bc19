"""A joint maximum in the data's units, from which each group's `Fit` is made on demand."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from pcfmix.base.arrays import Floats
from pcfmix.data.frame import Frame
from pcfmix.data.mixture import Mixture
from pcfmix.data.model import FREE, Model
from pcfmix.data.multivariate.mixture import MultivariateMixture
from pcfmix.data.recording.evidence import Evidence
from pcfmix.data.recording.prediction import Prediction
from pcfmix.data.rows import Block
from pcfmix.data.rules import rules_for
from pcfmix.inference.joint.assessment import GroupAssessment, SharedAssessment
from pcfmix.inference.likelihood.goodness import goodness_of_fit
from pcfmix.inference.multivariate.estimates import MultivariateErrors
from pcfmix.inference.multivariate.result import MultivariateFit
from pcfmix.inference.result import Fit
from pcfmix.inference.standard_errors import StandardErrors


class Group(NamedTuple):
    """What is used of one group, and what was left out."""

    data: Evidence | Block
    n: float
    set_aside: tuple[tuple[str, float], ...]


class GroupFit(Fit):
    """One group of a joint fit. Only its weights count as its own parameters."""

    is_joint = True

    @property
    def parameter_count(self) -> int:
        return self.k - 1 + self.evidence.setup.terms

    @cached_property
    def goodness_of_fit(self) -> float | None:
        """The test allows only for the weights, since the rest were not fitted to this group."""
        if not self.evidence.places[0].size:  # every value is censored
            return None
        present, setup = self.mixture.parameters[self.weights > 0], self.evidence.setup
        _, means, sigmas = map(tuple, present.T.tolist())
        frame = Frame(0.0, float(np.hypot(self.sigmas, setup.blur).max()), setup.blur)
        rules = rules_for(Model(FREE, 0.0, False, means=means, sigmas=sigmas), len(means), frame)
        prediction = Prediction(present, np.array(self.background_terms), setup)
        return goodness_of_fit(self.evidence, prediction, rules)

    def _shape_notes(self) -> list[str]:
        return super()._shape_notes() if self.evidence.places[0].size else []


class MultivariateGroupFit(MultivariateFit):
    """Like `GroupFit`."""

    is_joint = True

    @property
    def parameter_count(self) -> int:
        return self.k - 1

    @cached_property
    def goodness_of_fit(self) -> float | None:
        """None: the test of several columns needs each covariance to come from these rows."""
        return None


@dataclass(frozen=True, eq=False)
class Solution:
    """Arrays have a row for each group that was used. Components are sorted by mean."""

    shared: SharedAssessment
    model: Model
    groups: Sequence[Group]
    weights: Floats
    means: Floats
    sigmas: Floats
    logliks: Floats
    bic: float
    parameter_count: int
    remarks: tuple[str, ...]
    names: tuple[str, ...] | None
    k_was_chosen: bool

    @property
    def spacing(self) -> tuple[float | None, float | None]:
        """A ladder's, and its error."""
        if not self.model.is_ladder or (rungs := len(self.means) - 1) == 0:
            return None, None
        axes = self.shared.joint.axes[:, 0]
        return float(np.ptp(self.means)) / rungs, float(np.hypot.reduce(axes[-1] - axes[0])) / rungs

    @cached_property
    def backgrounds(self) -> Floats:
        """Each group's share of its values."""
        counts = self.shared.point.terms.counts[:, len(self.means) :].sum(axis=1)
        return counts / [group.n for group in self.groups]

    def fit(self, i: int) -> Fit:
        shared, (data, n, set_aside), weights = self.shared, self.groups[i], self.weights[i]
        point, k = shared.point, weights.size
        mixture = MultivariateMixture(
            shared.mixture.means, weights=weights, covariances=shared.mixture.covariances
        )
        assessment = GroupAssessment(shared.family, mixture, n, shared, i)
        sharing = (
            f"All but the weights are shared by the {len(self.groups):,} groups of a joint fit."
        )
        fields: dict[str, Any] = {
            "n": n,
            "loglik": float(self.logliks[i]),
            "converged": point.converged,
            "method": "likelihood",
            "model": self.model,
            "remarks": (sharing, *self.remarks),
            "assessment": assessment,
            "counts_set_aside": set_aside,
            "names": self.names,
        }
        if isinstance(data, Block):
            stderr = MultivariateErrors(assessment)
            return MultivariateGroupFit(mixture=mixture, stderr=stderr, kept=data, **fields)
        if shared.surface.has_flat:
            odds = point.weights[i, k] / point.weights[i, :k].sum()
            fields["background"] = float(self.backgrounds[i])
            fields["background_terms"] = (float(np.log(odds)), 0.0, 0.0)
        spacing, by_spacing = self.spacing
        by_weight, by_mean, by_sigma = assessment.errors.T
        return GroupFit(
            mixture=Mixture.from_parameters(np.column_stack([weights, self.means, self.sigmas])),
            stderr=StandardErrors(by_weight, by_mean, by_sigma, by_spacing),
            evidence=data,
            spacing=spacing,
            **fields,
        )
