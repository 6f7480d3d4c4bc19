"""The result of a fit."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pcfmix.base.arrays import Bools, Floats, Immutable, frozen, strict
from pcfmix.base.errors import InputError
from pcfmix.base.gate import is_number_between
from pcfmix.data.histogram import Histogram
from pcfmix.data.mixture import Mixture
from pcfmix.data.model import Model, model_options, parameter_count, sigma_word
from pcfmix.data.points import Points
from pcfmix.inference.assessment import Assessment
from pcfmix.inference.goodness import goodness_of_fit
from pcfmix.inference.intervals import Intervals
from pcfmix.inference.landscape import LEVEL
from pcfmix.inference.sentences import shape_notes
from pcfmix.inference.standard_errors import StandardErrors
from pcfmix.inference.table import render


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Immutable):
    """A fitted mixture with its errors and verdict, in the data's units. Print it for a table.

    Components are sorted by mean. `n` counts the values used, and `loglik` is their total
    log-likelihood (for a histogram, Σ count · log P(bin)).
    """

    mixture: Mixture
    stderr: StandardErrors
    n: float
    loglik: float
    converged: bool
    method: str
    model: Model
    source: Points | Histogram  # the summary of the data that was fitted
    remarks: tuple[str, ...]  # the notes that were known when the fit was made
    assessment: Assessment
    k_was_chosen: bool = False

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
        return -2 * self.loglik + parameter_count(self.model, self.k) * math.log(self.n)

    @property
    def icl(self) -> float:
        """BIC plus twice the entropy of the values' assignment, which favours separate groups."""
        if isinstance(self.source, Histogram):
            edges = self.source.closed_edges()
            values, counts = (edges[:-1] + edges[1:]) / 2, self.source.counts
        else:
            values, counts = self.source.values, self.source.weights
        shares = self.mixture.posterior(values)
        return self.bic - 2 * float(counts @ (shares * np.log(shares + 1e-300)).sum(axis=1))

    @cached_property
    def goodness_of_fit(self) -> float | None:
        """A p-value for the mixture against the data. None for too few data, or for moments."""
        if self.method != "likelihood":
            return None
        return goodness_of_fit(self.source, self.mixture, self.model)

    @cached_property
    def mode_count(self) -> int:
        """How many peaks the fitted density has."""
        return self.mixture.modes().size

    @property
    def resolved(self) -> Bools:
        """For each component: do the data need it, and tell it from its neighbours?"""
        unresolved = self.assessment.unresolved
        return frozen([j not in unresolved for j in range(self.k)], np.bool_)

    @cached_property
    def notes(self) -> tuple[str, ...]:
        """Plain sentences on what was left out, what is not resolved, and what else would fit."""
        shape = shape_notes(self.k, self.mode_count, self.goodness_of_fit, self.k_was_chosen)
        return (*self.remarks, *shape, *self.assessment.notes())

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
            "model": {
                "sigma": sigma_word(self.model),
                "weights": model_options(self.model)["weights"],
            },
            **_by_field(self),
            "stderr": _by_field(self.stderr),
            "intervals": _by_field(self.intervals()),
            "pcf": strict(self.pcf),
            "loglik": strict(self.loglik),
            "bic": strict(self.bic),
            "modes": self.mode_count,
            "goodness_of_fit": self.goodness_of_fit,
            "converged": self.converged,
            "resolved": self.resolved.tolist(),
            "notes": list(self.notes),
        }

    def __repr__(self) -> str:
        return render(
            self.to_dict(), vars(self._around_estimates(self.assessment.printed_limits()))
        )

    def _around_estimates(self, limits: Floats) -> Intervals:
        """Mend rounding: an interval holds its estimate, and is that alone if it was given."""
        values = self.mixture.parameters
        given = np.column_stack([self.stderr.weights, self.stderr.means, self.stderr.sigmas]) == 0
        low = np.where(given, values, np.minimum(limits[..., 0], values))
        high = np.where(given, values, np.maximum(limits[..., 1], values))
        return Intervals(np.stack([low, high], axis=-1))


def _by_field(holder: Any) -> dict[str, Any]:
    return {field: strict(getattr(holder, field)) for field in ("weights", "means", "sigmas")}
