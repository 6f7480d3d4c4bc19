"""The result of a joint fit, from which each group's `Fit` is made on demand."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pcfmix._util.arrays import Bools, Floats, frozen, strict
from pcfmix.data.evidence import Evidence
from pcfmix.data.rows import Block
from pcfmix.joint.assessment import GroupAssessment, SharedAssessment
from pcfmix.model.mixture import Mixture
from pcfmix.model.model import Model
from pcfmix.multivariate.fitted import FittedRows
from pcfmix.notes import Note, notes_as_json
from pcfmix.results.display import Table, View, share_text, with_error
from pcfmix.results.estimates import LEVEL, Common, as_level
from pcfmix.results.fit import Fit
from pcfmix.results.fit_fields import common_text
from pcfmix.results.many_fits import Entries, ManyFits, left_out, stacked, table_key
from pcfmix.results.record import FittedData, verdicts_of
from pcfmix.univariate.fitted import FittedValues

_GROUPS_SHOWN = 24


class Group(NamedTuple):
    """What is used of one group, and what was left out."""

    data: Evidence | Block
    n: float
    accounts: Mapping[str, Any]  # the fields of its `Fit` that count rows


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
    remarks: tuple[Note, ...]
    names: tuple[str, ...] | None
    k_was_chosen: bool

    @property
    def common(self) -> dict[str, Common]:
        """A ladder's spacing."""
        if not self.model.is_ladder or (rungs := len(self.means) - 1) == 0:
            return {}
        axes = self.shared.joint.axes[:, 0]
        error = float(np.hypot.reduce(axes[-1] - axes[0])) / rungs
        return {"spacing": Common("Spacing", float(np.ptp(self.means)) / rungs, error)}

    @cached_property
    def backgrounds(self) -> Floats:
        """Each group's share of its values."""
        counts = self.shared.point.terms.counts[:, len(self.means) :].sum(axis=1)
        return counts / [group.accounts["n"] / group.accounts["repeats"] for group in self.groups]

    def fit(self, i: int) -> Fit:
        """Only a group's weights count as its own parameters."""
        shared, group, weights = self.shared, self.groups[i], self.weights[i]
        point, k, has_background = shared.point, weights.size, shared.surface.has_background
        data: FittedData
        if isinstance(group.data, Block):
            mixture = Mixture(self.means, weights=weights, covariances=shared.mixture.covariances)
            data = FittedRows(group.data)
        else:
            if self.model.standard.is_plain:  # with what was given, to the last digit
                table = np.column_stack([weights, self.means, self.sigmas])
                mixture = Mixture.from_parameters(table)
            else:
                mixture = shared.mixture_with(weights)
            height = (
                np.log(point.weights[i, k] / point.weights[i, :k].sum()) if has_background else 0.0
            )
            data = FittedValues(group.data, mixture, np.array([height, 0.0, 0.0]))
        text = f"All but the weights are shared by the {len(self.groups):,} groups of a joint fit."
        return Fit(
            mixture=mixture,
            model=self.model,
            loglik=float(self.logliks[i] * group.accounts["repeats"]),
            parameter_count=k - 1 + has_background,
            data=data,
            assessment=GroupAssessment(shared, i, mixture.weights),
            remarks=(Note("joint", text), *self.remarks),
            converged=point.converged,
            common=self.common,
            **{**group.accounts, "background": float(self.backgrounds[i])},
            names=self.names,
            is_joint=True,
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
        d = shared.model.d
        at = np.delete(np.arange(len(labels)), list(reasons))
        errors = np.split(shared.own_errors[:, 1 : 1 + 2 * d], 2, axis=1)
        means, sigmas, *errors = (
            np.broadcast_to(each.reshape(solution.means.shape), (used, *solution.means.shape))
            for each in (solution.means, solution.sigmas, *errors)
        )
        each = [group.accounts for group in solution.groups]
        counts, repeats = (np.array([own[name] for own in each]) for name in ("n", "repeats"))
        logliks = solution.logliks * repeats
        bics = (k - 1 + shared.surface.has_background) * np.log(counts) - 2 * logliks
        totals: dict[str, ArrayLike] = {"n": counts, "loglik": logliks, "bic": bics}
        lost = [left_out(own["n"] - own["n_aside"], own["counts_set_aside"]) for own in each]
        totals |= {name: [own[name] for own in lost] for name in lost[0]}
        totals |= {"converged": shared.point.converged, "background": solution.backgrounds}
        totals |= {"family": solution.model.family, "log": solution.model.standard.log}
        derived, by_derived = (
            {
                name: np.tile(table[:, 3 + at], (used, 1))
                for at, name in enumerate(solution.model.derived)
            }
            for table in (shared.table, shared.own_errors)
        )
        entry = Entries(
            at,
            {"weights": solution.weights, "means": means, "sigmas": sigmas, **derived},
            {
                "weights": shared.joint.weights,
                "means": errors[0],
                "sigmas": errors[1],
                **by_derived,
            },
            totals,
        )
        return cls(
            labels=labels,
            build=partial(_build, solution, at),
            names=solution.names if d > 1 else None,
            k_was_chosen=solution.k_was_chosen,
            notes=solution.remarks,
            solution=solution,
            **stacked([entry], reasons, len(labels), k, d if d > 1 else None),
        )

    @property
    def total_loglik(self) -> float:
        return float(self.solution.logliks.sum())

    @property
    def total_bic(self) -> float:
        """-2 loglik + Σ log n over the parameters, each with the n that it is estimated from."""
        return self.solution.bic

    @property
    def verdicts(self) -> tuple[str, ...]:
        """For each component: do the groups together need it, and tell it from the others?"""
        shared = self.solution.shared
        unproven = {j for split in shared.unproven_splits for j in split.components}
        return verdicts_of(shared.mixture.k, shared.unresolved, unproven, shared.model.family)

    @property
    def resolved(self) -> Bools:
        """Where the verdict is "yes"."""
        return frozen([verdict == "yes" for verdict in self.verdicts], np.bool_)

    @property
    def _verdict_notes(self) -> list[Note]:
        shared = self.solution.shared
        return [*(split.note for split in shared.unproven_splits), *shared.notes()]

    def weight_intervals(self, level: float = LEVEL) -> Floats:
        """Every weight's lower and upper limit, within 0 and 1: (groups, k, 2)."""
        limits = np.full((*self.weights.shape, 2), np.nan)
        limits[self.ok] = self.solution.shared.weight_limits(
            self.solution.weights, slice(None), as_level(level)
        )
        return frozen(limits)

    def to_dict(self, verdicts: bool = False) -> dict[str, Any]:
        """As for `ManyFits`, with the totals and the one verdict under "joint"."""
        joint = {
            "loglik": strict(self.total_loglik),
            "bic": strict(self.total_bic),
            "parameters": self.solution.parameter_count,
            "resolved": self.resolved.tolist(),
            "verdicts": list(self.verdicts),
            **notes_as_json(self._verdict_notes),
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
                verdict,
            ]
            for j, verdict in enumerate(self.verdicts)
        ]
        shares, words = self._shares(), self.solution.model.words
        family = f"{words['family']} components, " if "family" in words else ""
        groups = [
            [
                str(self._keys[at]),
                f"{self.n[at]:,.10g}",
                *map(with_error, weights[at], by_weight[at], strict=True),
                *(share_text(share[at]) for share in shares.values()),
            ]
            for at in used[:_GROUPS_SHOWN]
        ]
        return [
            f"{used.size:,} of {len(self):,} groups fitted jointly, with k = {k}: "
            f"{family}{words['sigma']} sigma, and each group's own weights.",
            Table(["", *(name for name, _, _ in common), "resolved"], components),
            *map(common_text, self.solution.common.values()),
            Table(["group", "n", *(f"weight {j + 1}" for j in range(k)), *shares], groups),
            table_key(used.size - _GROUPS_SHOWN),
            f"Log-likelihood {self.total_loglik:.2f}, BIC {self.total_bic:.2f}.",
            *self._failures(),
            *self.notes,
            *self._verdict_notes,
        ]


def _build(solution: JointSolution, used: NDArray[Any], at: int) -> Fit:
    return solution.fit(int(used.searchsorted(at)))
