"""The result of a fit."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pcfmix.base.arrays import Bools, Floats, Immutable, frozen
from pcfmix.data.mixture import Mixture
from pcfmix.data.model import FREE, KNOWN, SHARED, Model, parameter_count
from pcfmix.inference.standard_errors import StandardErrors
from pcfmix.inference.table import render
from pcfmix.inference.verdict import Doubts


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
    _model: Model
    _remarks: tuple[str, ...]
    _judge: Callable[[], Doubts]  # refits the data, so it waits until it is asked for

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
        return -2 * self.loglik + parameter_count(self._model, self.k) * math.log(self.n)

    @property
    def resolved(self) -> Bools:
        """For each component: do the data need it, and tell it from its neighbours?"""
        return frozen([j not in self._doubts for j in range(self.k)], np.bool_)

    @property
    def notes(self) -> tuple[str, ...]:
        """Plain sentences on what was left out, and on why a component is not resolved."""
        by_reason: dict[str, list[str]] = {}
        for j, reason in sorted(self._doubts.items()):
            by_reason.setdefault(reason, []).append(str(j + 1))
        return self._remarks + tuple(
            f"Component {numbers[0]} is not resolved: {reason}."
            if len(numbers) == 1
            else f"Components {', '.join(numbers[:-1])} and {numbers[-1]} are not resolved. "
            f"For each, {reason}."
            for reason, numbers in by_reason.items()
        )

    def to_dict(self) -> dict[str, Any]:
        """The fit as strict JSON data: a number that is not finite becomes None."""
        fields = ("weights", "means", "sigmas")
        return {
            "k": self.k,
            "n": self.n,
            "method": self.method,
            "model": {
                "sigma": {FREE: "free", SHARED: "shared", KNOWN: "known"}[self._model.sigma_kind],
                "weights": "equal" if self._model.equal_weights else "free",
            },
            **{field: _strict(getattr(self, field)) for field in fields},
            "stderr": {field: _strict(getattr(self.stderr, field)) for field in fields},
            "pcf": _strict(self.pcf),
            "loglik": _strict(self.loglik),
            "bic": _strict(self.bic),
            "converged": self.converged,
            "resolved": self.resolved.tolist(),
            "notes": list(self.notes),
        }

    def __repr__(self) -> str:
        return render(self.to_dict())

    @cached_property
    def _doubts(self) -> Doubts:
        return self._judge()


def _strict(numbers: Floats | float) -> Any:
    if isinstance(numbers, np.ndarray):
        return [_strict(number) for number in numbers.tolist()]
    return numbers if math.isfinite(numbers) else None
