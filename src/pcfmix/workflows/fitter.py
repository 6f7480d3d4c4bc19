"""What choosing k asks of the data, be they one column or several."""

from dataclasses import dataclass
from typing import Protocol

from pcfmix.data.model import Model, parameter_count
from pcfmix.inference.result import Fit
from pcfmix.workflows import admissible
from pcfmix.workflows.by_likelihood import fit_by_likelihood
from pcfmix.workflows.preparing.sample import Sample, check_enough


class Fitter(Protocol):
    @property
    def n(self) -> float: ...

    @property
    def value_count(self) -> float:
        """n times the number of columns."""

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

    def parameter_count(self, model: Model, k: int) -> int:
        return parameter_count(model, k)

    def check(self, model: Model, k: int) -> None:
        check_enough(self.sample, model, k)

    def fit(self, model: Model, k: int, bar: float) -> tuple[Fit, list[str]]:
        return fit_by_likelihood(self.sample, model, k, bar)

    def is_ruled_out(self, fit: Fit, best: Fit) -> bool:
        return admissible.is_ruled_out(fit)

    def is_suspect(self, fit: Fit) -> bool:
        return admissible.is_suspect(fit)
