"""Errors for sampling weights: each is stretched by the ratio of the sandwich to the usual one."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from pcfmix._util.arrays import Floats
from pcfmix.model.model import Model
from pcfmix.notes import Note
from pcfmix.results.fit import Fit
from pcfmix.results.record import Assessment, Unproven


def error_ratios(bread: Floats, meat: Floats, slopes: Floats) -> Floats:
    """For estimates with these rows of `slopes`: the root of A⁻¹BA⁻¹ over A⁻¹, along each.

    A and B are the means of the scores' products, by the weights and by their squares.
    """
    sizes = np.sqrt(bread.diagonal()) + 1e-300
    inverse = np.linalg.pinv(bread / sizes / sizes[:, None], 1e-10, hermitian=True)
    paths = (slopes / sizes) @ inverse / sizes
    usual, robust = (((paths @ matrix) * paths).sum(axis=1) for matrix in (bread, meat))
    return np.sqrt(np.divide(robust, usual, out=np.ones(usual.size), where=usual > 0).clip(0.0))


@dataclass(eq=False)
class Sandwich(Assessment):
    """The verdict is that of the effective size."""

    usual: Assessment
    model: Model
    table: Floats
    find_ratios: Callable[[], Floats]

    @cached_property
    def _ratios(self) -> Floats:
        return np.nan_to_num(self.find_ratios(), nan=1.0).clip(1e-6, 1e6)

    @cached_property
    def errors(self) -> Floats:  # type: ignore[override]
        return self.usual.errors * self._ratios

    @cached_property
    def unresolved(self) -> frozenset[int]:  # type: ignore[override]
        return frozenset(self.usual.unresolved)

    def limits(self, level: float) -> Floats:
        return self._stretched(self.usual.limits(level))

    def printed_limits(self) -> Floats:
        return self._stretched(self.usual.printed_limits())

    def _stretched(self, limits: Floats) -> Floats:
        """A limit that the data do not set stays as it is."""
        table, positive = self.table[..., None], self.model.positive_columns(self.table.shape[1])
        with np.errstate(invalid="ignore"):
            found = table + (limits - table) * self._ratios[..., None]
        found = np.where(np.isfinite(found) & (limits != 0), found, limits)
        found[:, 0] = np.where(limits[:, 0] == 1, 1.0, found[:, 0].clip(0.0, 1.0))
        found[:, positive] = found[:, positive].clip(0.0)
        return found

    def notes(self) -> list[Note]:
        return self.usual.notes()

    def extremes(self) -> list[Floats] | None:
        return self.usual.extremes()

    def unproven(self) -> list[Unproven] | None:
        return self.usual.unproven()


def with_sandwich(fit: Fit) -> Fit:
    """The fit as it is, unless its data have sampling weights."""
    if not fit.data.has_sampling_weights:
        return fit
    ratios = partial(fit.data.error_ratios, fit)
    return replace(fit, assessment=Sandwich(fit.assessment, fit.model, fit._table, ratios))
