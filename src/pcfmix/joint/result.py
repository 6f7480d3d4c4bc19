"""The result of a joint fit, from which each group's `Fit` is made on demand."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from pcfmix._util.arrays import Bools, Floats, frozen, strict
from pcfmix._util.errors import InputError
from pcfmix.data.evidence import Evidence
from pcfmix.data.gate import is_number_between
from pcfmix.data.rows import Block
from pcfmix.joint.assessment import GroupAssessment, SharedAssessment
from pcfmix.model.mixture import Mixture
from pcfmix.model.model import FREE, Model, sigma_word
from pcfmix.model.old_mixture import MultivariateMixture
from pcfmix.model.prediction import Prediction
from pcfmix.model.rules import Frame, rules_for
from pcfmix.multivariate.estimates import MultivariateErrors
from pcfmix.multivariate.result import MultivariateFit
from pcfmix.results.display import Table, View, share_text, with_error
from pcfmix.results.fit import Fit
from pcfmix.results.many_fits import Entries, ManyFits, stacked
from pcfmix.results.standard_errors import StandardErrors
from pcfmix.univariate.goodness import goodness_of_fit
from pcfmix.univariate.profile import LEVEL

_GROUPS_SHOWN = 24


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
        frame = Frame(0.0, float(np.hypot(self.sigmas, setup.base_error).max()), setup.base_error)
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
class JointSolution:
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


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class JointFits(ManyFits):
    """A `ManyFits` whose groups all have the same means and sigmas, and one verdict.

    `loglik` and `bic` are each group's own, with only its weights counted as parameters.
    Compare joint fits by `total_loglik` and `total_bic`.
    """

    solution: JointSolution

    @classmethod
    def of(cls, solution: JointSolution, labels: NDArray[Any], reasons: Mapping[int, str]) -> Self:
        """`reasons` has the positions of the groups that were left out."""
        shared, (used, k) = solution.shared, solution.weights.shape
        d, sizes = shared.family.d, shared.surface.sizes
        at = np.delete(np.arange(len(labels)), list(reasons))
        errors = np.split(shared.own_errors[:, 1 : 1 + 2 * d], 2, axis=1)
        means, sigmas, *errors = (
            np.broadcast_to(each.reshape(solution.means.shape), (used, *solution.means.shape))
            for each in (solution.means, solution.sigmas, *errors)
        )
        bics = (k - 1 + shared.surface.has_flat) * np.log(sizes) - 2 * solution.logliks
        counts = [group.n for group in solution.groups]
        totals = [counts, solution.logliks, bics, shared.point.converged, solution.backgrounds]
        entry = Entries(
            at, [solution.weights, means, sigmas], [shared.joint.weights, *errors], totals
        )
        return cls(
            labels=labels,
            build=partial(_build, solution, at),
            names=solution.names if d > 1 else None,
            k_was_chosen=solution.k_was_chosen,
            notes=solution.remarks,
            solution=solution,
            **stacked([entry], reasons, len(labels), k, d),
        )

    @property
    def total_loglik(self) -> float:
        return float(self.solution.logliks.sum())

    @property
    def total_bic(self) -> float:
        """-2 loglik + Σ log n over the parameters, each with the n that it is estimated from."""
        return self.solution.bic

    @property
    def resolved(self) -> Bools:
        """For each component: do the groups together need it, and tell it from the others?"""
        unresolved = self.solution.shared.unresolved
        return frozen([j not in unresolved for j in range(self.weights.shape[1])], np.bool_)

    def weight_intervals(self, level: float = LEVEL) -> Floats:
        """Every weight's lower and upper limit, within 0 and 1: (groups, k, 2)."""
        if not is_number_between(level, 0.0, 1.0):
            raise InputError(f"level must lie between 0 and 1, such as 0.95, not {level!r}")
        limits = np.full((*self.weights.shape, 2), np.nan)
        limits[self.ok] = self.solution.shared.weight_limits(
            self.solution.weights, slice(None), level
        )
        return frozen(limits)

    def to_dict(self, verdicts: bool = False) -> dict[str, Any]:
        """As for `ManyFits`, with the totals and the one verdict under "joint"."""
        joint = {
            "loglik": strict(self.total_loglik),
            "bic": strict(self.total_bic),
            "parameters": self.solution.parameter_count,
            "resolved": self.resolved.tolist(),
            "notes": self.solution.shared.notes(),
        }
        return super().to_dict(verdicts) | {"joint": joint}

    def view(self) -> View:
        used, k = np.flatnonzero(self.ok), self.weights.shape[1]
        (_, weights, by_weight), *common = self._estimates()
        components = [
            [
                str(j + 1),
                *(
                    with_error(values[used[0], j], errors[used[0], j])
                    for _, values, errors in common
                ),
                "yes" if is_resolved else "no",
            ]
            for j, is_resolved in enumerate(self.resolved)
        ]
        shares = self._shares()
        groups = [
            [
                str(self._keys[at]),
                f"{self.n[at]:,.10g}",
                *map(with_error, weights[at], by_weight[at]),
                *(share_text(share[at]) for share in shares.values()),
            ]
            for at in used[:_GROUPS_SHOWN]
        ]
        more = used.size - _GROUPS_SHOWN
        spacing, by_spacing = self.solution.spacing
        return [
            f"{used.size:,} of {len(self):,} groups fitted jointly, with k = {k}: "
            f"{sigma_word(self.solution.model)} sigma, and each group's own weights.",
            Table(["", *(name for name, _, _ in common), "resolved"], components),
            *([] if spacing is None else [f"Spacing {with_error(spacing, by_spacing)}"]),
            Table(["group", "n", *(f"weight {j + 1}" for j in range(k)), *shares], groups),
            f"{more:,} more are not shown. " * (more > 0) + "± is one standard error.",
            f"Log-likelihood {self.total_loglik:.2f}, BIC {self.total_bic:.2f}.",
            *self._failures(),
            *self.notes,
            *self.solution.shared.notes(),
        ]


def _build(solution: JointSolution, used: NDArray[Any], at: int) -> Any:
    return solution.fit(int(used.searchsorted(at)))
