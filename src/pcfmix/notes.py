"""A result's notes: sentences for people, each with a code for programs."""

from collections.abc import Iterable, Sequence
from typing import Self

# A report places each note by its topic. Any other code belongs to the verdict.
ON_DATA = {"missing", "incomplete", "outside", "censored", "ties", "step", "heaping", "rounding"}
ON_DATA |= {"merged_bins", "outliers", "scatter", "background", "non_detects", "data"}
ON_DATA |= {"repeats", "sampling_weights", "code", "constant", "collinear", "identifier", "labels"}
ON_CHOICE = {"k_chosen", "k_largest", "k_smallest", "passed_over", "family_chosen", "log_columns"}
# These are also given as a `FitWarning`.
CAUTIONS = {"not_converged", "coarse_summary", "collapsed", "at_floor", "unseen_cells", "singular"}
CAUTIONS |= {"k_largest", "k_smallest", "biased", "identifier"}


class Note(str):
    """A sentence. Its `code` stays the same when the wording changes: see docs/verdict.md."""

    code: str

    def __new__(cls, code: str, text: str) -> Self:
        note = super().__new__(cls, text)
        note.code = code
        return note

    def __reduce__(self) -> tuple[type[Self], tuple[str, str]]:
        return type(self), (self.code, str(self))


def notes_as_json(
    notes: Sequence[Note], texts: str = "notes", codes: str = "note_codes"
) -> dict[str, object]:
    """Their sentences and their codes, as two lists under these names."""
    return {texts: list(map(str, notes)), codes: [note.code for note in notes]}


NOT_CONVERGED = Note(
    "not_converged", "The fit did not converge: the likelihood is still rising slowly."
)


def cautions_among(notes: Iterable[Note]) -> list[Note]:
    return [note for note in notes if note.code in CAUTIONS]


def listed(items: Iterable[object], word: str = "and") -> str:
    *firsts, last = map(str, items)
    return f"{', '.join(firsts)} {word} {last}" if firsts else last


def roughly(n: float) -> str:
    """A sample size to two digits."""
    return f"{float(f'{n:.2g}'):,.0f}" if n < 1e9 else f"{n:.1e}"


def counted(count: float, noun: str, share: float | None = None) -> str:
    """Such as "3 values were", or with their share "3 values (1.5%) were"."""
    count = float(f"{count:.2g}") if count < 1 else round(count)
    part = "" if share is None else f" ({100 * share:.3g}%)"
    return f"{count:,.15g} {noun}{part} was" if count == 1 else f"{count:,.15g} {noun}s{part} were"


def repeats_note(repeats: float, noun: str) -> Note:
    times = float(f"{repeats:.2g}")
    text = (
        f"A typical {noun} occurs {times:,g} times with no rounding to explain it. Copies add "
        "no information, so errors, k and the verdict count it once. If they are independent, "
        "give ties=None."
    )
    return Note("repeats", text)


def weights_note(n: float) -> Note:
    text = (
        "The weights are not whole numbers, so they are sampling weights: only their ratios "
        f"matter. Counts are given for an effective size of {n:,.0f}, and errors are by the "
        "sandwich."
    )
    return Note("sampling_weights", text)
