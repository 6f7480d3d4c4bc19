"""What a fit has found, in the form that outlasts its data."""

from dataclasses import dataclass
from typing import NamedTuple

from pcfmix._util.arrays import Floats
from pcfmix._util.errors import InputError
from pcfmix.univariate.profile import LEVEL


class Findings(NamedTuple):
    """The properties of a `Fit` that are worked out from its data."""

    icl: float
    goodness_of_fit: float | None
    mode_count: int
    repeats: float
    notes: tuple[str, ...]


def needs_data(what: str) -> InputError:
    return InputError(
        f"{what} needs the data, which a pickled or saved fit does not hold; "
        "store the fit with save(path, data=True), or fit again"
    )


def check_stored_level(level: float) -> None:
    if level != LEVEL:
        raise needs_data(f"an interval at a level other than {LEVEL}")


@dataclass(frozen=True, eq=False)
class StoredVerdict:
    """The `Assessment` of one column, at the 95% level alone."""

    intervals: Floats  # (2, k, 3, 2): the limits, and then those that are printed
    doubted: frozenset[int]
    sentences: tuple[str, ...]
    ends: list[Floats] | None

    @property
    def unresolved(self) -> set[int]:
        return set(self.doubted)

    def limits(self, level: float) -> Floats:
        check_stored_level(level)
        return self.intervals[0]

    def printed_limits(self) -> Floats:
        return self.intervals[1]

    def notes(self) -> list[str]:
        return list(self.sentences)

    def extremes(self) -> list[Floats] | None:
        return self.ends
