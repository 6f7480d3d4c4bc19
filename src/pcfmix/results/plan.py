"""The result of planning a sample size."""

import math
from dataclasses import dataclass, field
from typing import Any

from pcfmix._util.arrays import strict
from pcfmix.results.display import Displayed, View
from pcfmix.results.notes import roughly


@dataclass(frozen=True, repr=False)
class Plan(Displayed):
    """How many values a goal takes, or what a number of values gives. Print it for a summary.

    Attributes:
        goal: "precision" (n was sought), "resolve" (likewise), or "expect" (n was given).
        n: The sample size: an int, or inf if none would do.
        precision: The largest error among the parameters in `of`. None if the goal is "resolve".
        limiting: The parameter or component that sets the answer, such as "mean 2".
        basis: "large-sample theory" or "simulation".
        assumption: What is taken to be unknown, and how it will be estimated.
        range: From a pilot fit, the span of the answer over the pilot's 95% limits.
        corollary1_n, certified_n: The paper's bound and the finite-sample certificate, for
            the means with equal weights and a known sigma. Otherwise None.
    """

    goal: str
    n: float
    precision: float | None
    confidence: float
    of: str
    limiting: str
    basis: str
    assumption: str
    range: tuple[float, float] | None = None
    corollary1_n: float | None = None
    certified_n: float | None = None
    notes: tuple[str, ...] = ()
    study: Any = field(default=None, compare=False)  # what the picture asks about other n

    def to_dict(self) -> dict[str, Any]:
        """The plan as strict JSON data: a number that is not finite becomes None."""
        numbers = ("n", "precision", "range", "corollary1_n", "certified_n")
        return (
            {name: value for name, value in vars(self).items() if name != "study"}
            | {name: strict(getattr(self, name)) for name in numbers}
            | {"notes": list(self.notes)}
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
        lines.append(f"The limit is set by {self.limiting}. Found by {self.basis}.")
        lines.append(f"This assumes {self.assumption}.")
        if self.range is not None:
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
