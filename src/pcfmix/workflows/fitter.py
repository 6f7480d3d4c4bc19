"""What choosing k asks of the data, be they one column or several."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from pcfmix.data.model import Model, parameter_count
from pcfmix.inference.result import Fit
from pcfmix.workflows import admissible
from pcfmix.workflows.by_likelihood import fit_by_likelihood, rough_logliks
from pcfmix.workflows.preparing.sample import Sample, check_enough

# For a model, rough log-likelihoods with 1 to so many components. Those with the same last
# argument, the largest k of any model, differ from the true ones by one constant.
Scout = Callable[[Model, int, int], list[float]]


class Fitter(Protocol):
    @property
    def n(self) -> float: ...

    @property
    def value_count(self) -> float:
        """n times the number of columns."""

    @property
    def repeats(self) -> float:
        """See `repetition`."""

    def parameter_count(self, model: Model, k: int) -> int: ...

    def check(self, model: Model, k: int) -> None:
        """Raise InputError if the data are too few for this."""

    def fit(self, model: Model, k: int, bar: float) -> tuple[Fit, list[str]]:
        """The fit and its cautions. One far below the log-likelihood `bar` may be rough."""

    def is_ruled_out(self, fit: Fit, best: Fit) -> bool:
        """Whether `fit` is no rival to the best so far, whatever its criterion says."""

    def is_suspect(self, fit: Fit) -> bool: ...


@dataclass(frozen=True)
class ColumnFitter:
    sample: Sample

    @property
    def n(self) -> float:
        return self.sample.n

    @property
    def value_count(self) -> float:
        return self.sample.n

    @property
    def repeats(self) -> float:
        return self.sample.evidence.repeats

    def parameter_count(self, model: Model, k: int) -> int:
        return parameter_count(model, k)

    def check(self, model: Model, k: int) -> None:
        check_enough(self.sample, model, k)

    def fit(self, model: Model, k: int, bar: float) -> tuple[Fit, list[str]]:
        return fit_by_likelihood(self.sample, model, k, bar)

    def scout(self, model: Model, k: int, most: int) -> list[float]:
        return rough_logliks(self.sample, model, k, most)

    def is_ruled_out(self, fit: Fit, best: Fit) -> bool:
        return admissible.is_ruled_out(fit)

    def is_suspect(self, fit: Fit) -> bool:
        return admissible.is_suspect(fit)
