"""The result of choosing k."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from pcfmix._util.arrays import strict
from pcfmix.notes import Note
from pcfmix.results.display import Displayed, Table, View, p_text
from pcfmix.results.fit import Fit
from pcfmix.results.record import needs_data


@dataclass(frozen=True, eq=False, repr=False)
class Selection(Displayed):
    """The result of `select`. Print it for the table of candidates and the chosen fit.

    Attributes
    ----------
    best : Fit
        The chosen fit. `k` and `notes` are its own.
    candidates : tuple of Fit
        Every fit that was compared, by k and then by model of the sigmas.
    rivals : tuple of Fit
        If the family was chosen too, the best of each other one that came near.
    criterion : str

    Examples
    --------
    >>> import pcfmix as pm
    >>> selection = pm.select(pm.Mixture([0, 6]).sample(500, rng=1), range(1, 4))
    >>> selection.k, sorted(selection.fits)
    (2, [1, 2, 3])
    """

    best: Fit
    candidates: tuple[Fit, ...]
    criterion: str
    rivals: tuple[Fit, ...] = ()
    _p_values: dict[int, float | None] = field(default_factory=dict)

    @property
    def k(self) -> int:
        return self.best.k

    @property
    def fits(self) -> Mapping[int, Fit]:
        """For each k that was tried, its best fit."""
        ranked = sorted(self.candidates, key=lambda fit: (fit.k, -fit.merit(self.criterion)))
        return {fit.k: fit for fit in ranked} | {self.best.k: self.best}

    @property
    def notes(self) -> tuple[Note, ...]:
        return self.best.notes

    def p_value(self, k: int) -> float | None:
        """The bootstrap test of k - 1 components against k, under the chosen fit's model.

        It is at least 0.01, and None unless both were tried. It is computed on first use.
        """
        same_model = {fit.k: fit for fit in self.candidates if fit.model == self.best.model}
        if k not in self._p_values and k in same_model and k - 1 in same_model:
            if not self.best.has_data:
                raise needs_data("a further bootstrap test")
            self._p_values[k] = same_model[k - 1].assessment.p_value(same_model[k].assessment)
        return self._p_values.get(k)

    @property
    def table(self) -> list[dict[str, Any]]:
        """A row for each candidate. The tests next to the chosen k are run now, if k is small."""
        self._run_quick_tests()
        return [
            {
                "k": fit.k,
                **({"shape": fit.shape} if fit.shape else {}),
                "sigma": sigma_word(fit),
                "loglik": strict(fit.loglik),
                "bic": strict(fit.bic),
                "icl": strict(fit.icl),
                "modes": fit.mode_count,
                "goodness_of_fit": fit.goodness_of_fit,
                "p_value": self._p_values.get(fit.k) if fit.model == self.best.model else None,
                "chosen": fit is self.best,
            }
            for fit in self.candidates
            # One sigma is the same, shared or free.
            if fit.k > 1 or fit.model == self.best.model or fit.shape != self.best.shape
        ]

    def _run_quick_tests(self) -> None:
        if self.best.assessment.is_quick_to_test():
            self.p_value(self.k)
            self.p_value(self.k + 1)

    def __getstate__(self) -> dict[str, Any]:
        self._run_quick_tests()  # the table shows them, and the fits are about to lose their data
        return vars(self)

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, _: Any) -> Self:
        return self

    def to_dict(self) -> dict[str, Any]:
        """The chosen fit's `to_dict()`, with `criterion` and the table as `selection`."""
        return self.best.to_dict() | {"criterion": self.criterion, "selection": self.table}

    def comparison(self) -> View:
        """The table of candidates as it is shown, and its key."""
        rows = self.table
        which = "shape" if len({fit.shape for fit in self.candidates}) > 1 else "sigma"
        least = {name: min(row[name] for row in rows) for name in ("bic", "icl")}
        lines = [
            [
                "*" if row["chosen"] else "",
                *(str(row[name]) for name in ("k", which, "modes")),
                *(f"{row[name] - least[name]:+.1f}" for name in least),
                *("" if p is None else p_text(p) for p in (row["goodness_of_fit"], row["p_value"])),
            ]
            for row in rows
        ]
        key = "BIC and ICL are shown above their least; lower is better."
        if (family := self.best.model.standard).is_plain:
            key += " The last column is a bootstrap test, whose p is never below 0.01."
        else:
            key = f"All these components are {family.title}. {key}"
        if self.rivals:
            each = (
                f"{fit.k} {fit.model.standard.title} {fit.bic - self.best.bic:+.1f}"
                for fit in self.rivals
            )
            key += (
                f" Other families, with their BIC less the chosen one's: {', '.join(each)}. A less "
                "simple one must lead by a margin."
            )
        return [
            Table(["", "k", which, "modes", "BIC", "ICL", "fit", "against k - 1"], lines),
            key,
        ]

    def view(self) -> View:
        return [*self.comparison(), "", *self.best.view()]


def sigma_word(fit: Fit) -> str:
    return fit.model.words["sigma"] + ", own tails" * fit.model.has_own_tails
