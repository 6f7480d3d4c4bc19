"""The result of a joint fit."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from pcfmix.base.arrays import Bools, Floats, frozen, strict
from pcfmix.base.errors import InputError
from pcfmix.base.gate import is_number_between
from pcfmix.data.model import sigma_word
from pcfmix.inference.joint.solution import Solution
from pcfmix.inference.likelihood.landscape import LEVEL
from pcfmix.inference.many_fits import Entries, ManyFits, stacked
from pcfmix.inference.views.display import Table, View
from pcfmix.inference.views.table import share_text, with_error

_GROUPS_SHOWN = 24


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class JointFits(ManyFits):
    """A `ManyFits` whose groups all have the same means and sigmas, and one verdict.

    `loglik` and `bic` are each group's own, with only its weights counted as parameters.
    Compare joint fits by `total_loglik` and `total_bic`.
    """

    solution: Solution

    @classmethod
    def of(cls, solution: Solution, labels: NDArray[Any], reasons: Mapping[int, str]) -> Self:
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


def _build(solution: Solution, used: NDArray[Any], at: int) -> Any:
    return solution.fit(int(used.searchsorted(at)))
