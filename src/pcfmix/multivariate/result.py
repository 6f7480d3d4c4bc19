"""The result of a fit of several columns."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NoReturn

import numpy as np

from pcfmix._util.arrays import Floats, frozen, strict
from pcfmix._util.errors import InputError
from pcfmix.data.gate import is_number_between
from pcfmix.data.rows import Block, no_rows
from pcfmix.model.model import model_words
from pcfmix.model.old_family import SHAPES
from pcfmix.model.old_mixture import MultivariateMixture
from pcfmix.multivariate.assessment import MultivariateAssessment
from pcfmix.multivariate.estimates import FIELDS, MultivariateErrors, MultivariateIntervals
from pcfmix.multivariate.goodness import radial_goodness
from pcfmix.results.fit import Fit
from pcfmix.results.notes import POOR_FIT, shape_notes
from pcfmix.theory.geometry import variance_aware_pcf
from pcfmix.univariate.profile import LEVEL

_PLOTTED_ROWS = 4096


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class MultivariateFit(Fit):
    """A `Fit` whose means and sigmas are (k, d), with `covariances` (k, d, d).

    `kept` is the bounded sample of rows from which errors and the verdict are found.
    """

    mixture: MultivariateMixture
    assessment: MultivariateAssessment
    kept: Block
    evidence: Any = None  # only one column is summarised

    def __post_init__(self) -> None:
        super().__post_init__()
        self.mixture.__setstate__({"names": self.names})

    def _stored_parts(self) -> dict[str, Any]:
        assessment, kept = self.assessment.stored(), no_rows(self.d)
        return {"assessment": assessment, "stderr": MultivariateErrors(assessment), "kept": kept}

    @property
    def d(self) -> int:
        return self.mixture.d

    @property
    def shape(self) -> str:
        return SHAPES[self.assessment.family.shape]

    @property
    def covariances(self) -> Floats:
        return self.mixture.covariances

    @cached_property
    def rows(self) -> Floats:
        """A seeded sample of at most 4,096 of the rows used, for plots. Cells may be NaN.

        It is empty unless the fit `has_data`.
        """
        if not self.has_data:
            return self.kept.values
        few = self.kept.thinned(_PLOTTED_ROWS)
        ends = np.floor(few.counts.cumsum() * min(1, _PLOTTED_ROWS / few.counts.sum()) + 0.5)
        return frozen(few.values.repeat(np.diff(ends, prepend=0).astype(np.int64), axis=0))

    @property
    def variance_aware_pcf(self) -> Floats:
        """The PCF in which unlike covariances also part two components."""
        return variance_aware_pcf(self.mixture)

    @property
    def parameter_count(self) -> int:
        """How many parameters were estimated."""
        return self.assessment.family.parameter_count(self.k) + (self.background > 0)

    @property
    def prediction(self) -> NoReturn:
        raise AttributeError("prediction is for one column; use mixture.marginal(column)")

    @cached_property
    def icl(self) -> float:
        """BIC plus twice the entropy of the rows' assignment, which favours separate groups."""
        shares = self.mixture.posterior(self.kept.values)
        entropies = -(shares * np.log(shares + 1e-300)).sum(axis=1)
        return self.bic + 2 * self.n * float(np.average(entropies, weights=self.kept.counts))

    @cached_property
    def goodness_of_fit(self) -> float | None:
        """A p-value for the rows' distances from their components. None if it cannot be had."""
        if self.method != "likelihood" or self.background:
            return None
        return radial_goodness(self.mixture, self.kept)

    @cached_property
    def mode_count(self) -> int:
        """How many peaks the fitted density has."""
        return len(self.mixture.modes())

    def intervals(self, level: float = LEVEL) -> MultivariateIntervals:
        """Approximate confidence intervals, from the standard errors."""
        if not is_number_between(level, 0.0, 1.0):
            raise InputError(f"level must lie between 0 and 1, such as 0.95, not {level!r}")
        return MultivariateIntervals(self.assessment.family, self.assessment.limits(level))

    def to_dict(self) -> dict[str, Any]:
        """The fit as strict JSON data: a number that is not finite becomes None."""
        return {
            "k": self.k,
            "n": self.n,
            "d": self.d,
            "columns": self.names and list(self.names),
            "method": self.method,
            "model": model_words(self.model) | {"shape": self.shape},
            **_by_field(self),
            "stderr": _by_field(self.stderr),
            "intervals": _by_field(self.intervals()),
            "pcf": strict(self.pcf),
            "variance_aware_pcf": strict(self.variance_aware_pcf),
            "loglik": strict(self.loglik),
            "bic": strict(self.bic),
            "modes": self.mode_count,
            "goodness_of_fit": self.goodness_of_fit,
            "background": self.background,
            "set_aside": self.set_aside,
            "converged": self.converged,
            "resolved": self.resolved.tolist(),
            "notes": list(self.notes),
        }

    def _printed_intervals(self) -> MultivariateIntervals:
        return self.intervals()

    def _shape_notes(self) -> list[str]:
        notes = shape_notes(self.k, self.mode_count, None, self.k_was_chosen)
        if self.goodness_of_fit is not None and self.goodness_of_fit < POOR_FIT:
            notes.append(
                "The fit is poor: rows lie nearer to or farther from their components than "
                "Gaussian rows would. Errors and intervals assume that the model is right."
            )
        return notes


def _by_field(holder: Any) -> dict[str, Any]:
    return {field: strict(getattr(holder, field)) for field in FIELDS}
