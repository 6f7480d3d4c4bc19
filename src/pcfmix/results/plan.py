"""The result of planning a sample size."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from pcfmix._util.arrays import strict
from pcfmix.notes import Note, notes_as_json, roughly
from pcfmix.results.display import Displayed, View


class Answer(NamedTuple):
    value: float  # a sample size, or a precision
    limiting: str
    basis: str
    notes: tuple[Note, ...] = ()


class Study(Protocol):
    """A planned study. It gives the precision at `n`, the size for `precision`, or with neither
    the size that resolves every component.
    """

    def answer(self, precision: float | None, n: int | None) -> Answer: ...

    def rough_answer(self, precision: float | None, n: int | None) -> float:
        """What large-sample theory says, whether or not it holds."""

    def afresh(self) -> Study:
        """A copy with no working memory, and a whole budget of work."""


@dataclass(frozen=True, repr=False)
class Plan(Displayed):
    """How many values a goal takes, or what a number of values gives. Print it for a summary.

    Attributes
    ----------
    goal : str
        "precision" (n was sought), "resolve" (likewise), or "expect" (n was given).
    n : int
        The sample size, or inf if none would do.
    precision : float or None
        The largest error among the parameters in `of`. None if the goal is "resolve".
    limiting : str
        The parameter or component that sets the answer, such as "mean 2".
    basis : str
        "large-sample theory" or "simulation".
    assumption : str
        What is taken to be unknown, and how it will be estimated.
    range : (float, float) or None
        From a pilot fit, the span of the answer over the pilot's 95% limits.
    asserted_n : float or None
        If fewer values would resolve the components once their family is stated, how many.
    corollary1_n, certified_n : float or None
        The paper's bound and the finite-sample certificate, for equal weights and a known sigma.

    Examples
    --------
    >>> import pcfmix as pm
    >>> plan = pm.plan(pm.Mixture([0, 6]), precision=0.1)
    >>> plan.goal, round(plan.n, -2)
    ('precision', 1000)
    """

    goal: str
    n: float
    precision: float | None
    confidence: float
    of: str
    limiting: str
    basis: str
    assumption: str
    study: Study = field(compare=False)  # what the picture asks about other n
    range: tuple[float, float] | None = None
    corollary1_n: float | None = None
    certified_n: float | None = None
    notes: tuple[Note, ...] = ()
    asserted_n: float | None = None
    family: str = ""  # what `asserted_n` asserts

    def to_dict(self) -> dict[str, Any]:
        """The plan as strict JSON data: a number that is not finite becomes None."""
        numbers = ("n", "precision", "range", "corollary1_n", "certified_n", "asserted_n")
        return (
            {name: value for name, value in vars(self).items() if name not in ("study", "family")}
            | {name: strict(getattr(self, name)) for name in numbers}
            | notes_as_json(self.notes)
        )

    def view(self) -> View:
        chance = f"{100 * self.confidence:g}% of samples"
        every = "every mean" if self.of == "means" else "every weight, mean and sigma"
        count = "No number of" if self.n == math.inf else f"About {roughly(self.n)}"
        if self.goal == "resolve":
            lines = [f"{count} values will resolve every component in {chance}."]
        elif self.goal == "precision":
            lines = [f"{count} values will put {every} within {self.precision:g} in {chance}."]
        else:
            lines = [
                f"With {self.n:,} values, {every} will be within {self.precision:.2g} in {chance}."
            ]
        if self.asserted_n is not None:
            lines.append(
                "That rules out one population of another shape. If the populations are known to "
                f"be {self.family}, about {roughly(self.asserted_n)} will do."
            )
        lines.append(f"The limit is set by {self.limiting}. Found by {self.basis}.")
        lines.append(f"This assumes {self.assumption}.")
        if self.range is not None and self.range[0] < self.range[1]:
            low, high = (f"{x:.2g}" if self.goal == "expect" else roughly(x) for x in self.range)
            span = (
                f"anything from {low} upwards"
                if self.range[1] == math.inf
                else f"from {low} to {high}"
            )
            lines.append(f"The pilot is itself uncertain, so the answer could be {span}.")
        if self.corollary1_n is not None and self.certified_n is not None:
            lines.append(
                f"For the paper's estimator, {roughly(self.certified_n)} values are certified "
                f"to be enough, and its Corollary 1 asks for {roughly(self.corollary1_n)}."
            )
        return [*lines, *self.notes]
