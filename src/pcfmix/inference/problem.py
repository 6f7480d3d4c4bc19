"""`Problem`: prepared data with their solver. The policy in this folder sees nothing else."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Protocol

from pcfmix._util.errors import InputError
from pcfmix.inference.criteria import ALWAYS_TRIED, last_k
from pcfmix.model.model import Model


class Candidate(Protocol):
    """What the choice of k reads of a fit."""

    @property
    def k(self) -> int: ...

    @property
    def model(self) -> Model: ...

    def merit(self, criterion: str) -> float: ...


class Problem[Found: Candidate](ABC):
    """It keeps what it has found, so asking twice costs little."""

    n: float
    always_tried = ALWAYS_TRIED  # the k up to which a choice looks in any case
    always_shown = ALWAYS_TRIED  # and that up to which `select` fits every one

    @abstractmethod
    def check(self, model: Model, k: int) -> None:
        """Raise InputError if the data are too few for this."""

    @abstractmethod
    def fit(self, model: Model, k: int, bar: float = -math.inf) -> Found:
        """The best maximum. One far below the log-likelihood `bar` may be rough."""

    @abstractmethod
    def standing(self, fit: Found, best: Found | None) -> int:
        """SOUND, SUSPECT or RULED_OUT, as a rival to the best so far."""

    def price(self, model: Model, k: int) -> float:
        """What `merit` charges for the parameters."""
        return model.parameter_count(k) * math.log(self.n)

    def last_k(self, best: Found | None) -> int:
        """The largest k to try, given the best fit so far."""
        return last_k(best.k if best else 0, self.always_tried)

    def scout(self, model: Model, k: int, most: int) -> list[float]:
        """Rough log-likelihoods with 1 to k components, or none if they cannot be had quickly.

        Those with the same `most`, the largest k of any model, are off by the same constant.
        """
        return []

    def look_closer(self, compared: list[Found], criterion: str) -> bool:
        """After a choice of k, whether some fits will now be better, so that it must be redone."""
        return False


@dataclass
class Ranking[Found: Candidate]:
    """The fits of one problem. A suspect one is left out, unless that would leave its k untried:
    then it is passed over.
    """

    problem: Problem[Found]
    compared: list[Found] = field(default_factory=list)  # by k, and then by model
    passed_over: list[Found] = field(default_factory=list)
    tried: set[int] = field(default_factory=set)  # values of k, with or without a fit to show

    @property
    def admitted(self) -> list[Found]:
        return [fit for fit in self.compared if fit not in self.passed_over]

    def best(self, criterion: str = "bic") -> Found:
        return min(self.admitted, key=lambda fit: fit.merit(criterion))


def fit_one[Found: Candidate](problem: Problem[Found], model: Model, k: int) -> Ranking[Found]:
    return fit_each(problem, [model], k)


def fit_each[Found: Candidate](
    problem: Problem[Found], models: list[Model], k: int
) -> Ranking[Found]:
    """Those that can be fitted. If none can, the first says why."""
    found, refusals = Ranking(problem, tried={k}), []
    for model in models:
        try:
            problem.check(model, k)
            found.compared.append(problem.fit(model, k))
        except InputError as error:
            refusals.append(error)
    if not found.compared:
        raise refusals[0]
    return found
