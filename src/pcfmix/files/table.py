"""What every file format is opened as, and how the user's choice picks its columns."""

import re
import unicodedata
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from numpy.typing import NDArray

from pcfmix._util.errors import InputError

MOST_COLUMNS, _MOST_LISTED = 100_000, 30  # chosen by hand


@dataclass(frozen=True)
class Choice:
    """What the user said about a file. Columns are given by name, or by number from 1."""

    columns: Sequence[str] = ()
    weight: str | None = None
    errors: str | None = None
    counts: str | None = None  # of a histogram, whose bins `columns` then describes
    bins: str | None = None  # "centres", "lower" or "upper"
    decimal: str | None = None
    header: bool | None = None
    sheet: str | None = None
    label: str | None = None  # of text or numbers, such as each row's group
    keep_empty: bool = False  # an empty row within the data is a row of missing values

    def names(self) -> list[str]:
        others = (self.weight, self.errors, self.label, self.counts)
        return [*self.columns, *(name for name in others if name is not None)]


class Chunk(NamedTuple):
    columns: list[NDArray[Any]]  # numbers, with NaN for missing; then the labels, if asked for
    done: float | None  # the share of the file that has been read, if its size is known


Chunks = Generator[Chunk]


@dataclass(frozen=True)
class Table:
    """A file's columns. `chunks(positions, label's position)` reads them, and is called once."""

    names: list[str]
    numeric: list[int]
    chunks: Callable[[list[int], int | None], Chunks]
    remarks: list[str] = field(default_factory=list)  # on how it was understood; grows as read
    advice: str = ""  # for a user who did not expect several columns
    rows: int = 0  # if the file states their number

    def matches(self, name: str) -> list[int]:
        return matching(self.names, name)

    def find(self, name: str) -> int:
        matches = self.matches(name)
        if len(matches) > 1:
            numbers = " or ".join(str(at + 1) for at in matches[:_MOST_LISTED])
            raise InputError(f"{len(matches)} columns are named {name!r}; ask for {numbers}")
        numbers_from_one = numbered(len(self.names))
        if not matches and name not in numbers_from_one:
            listed = self.listed(range(len(self.names)))
            raise InputError(f"there is no column {name!r}; the columns are {listed}")
        return matches[0] if matches else numbers_from_one.index(name)

    def only_numeric(self, taken: Sequence[int | None]) -> int:
        candidates = [at for at in self.numeric if at not in taken]
        if not candidates:
            raise InputError("there is no column of numbers to fit")
        if len(candidates) > 1:
            listed = self.listed(candidates)
            raise InputError(f"choose among the numeric columns with -c: {listed}{self.advice}")
        return candidates[0]

    def remark(self) -> str:
        return f" ({'; '.join(self.remarks)})" if self.remarks else ""

    def listed(self, positions: Sequence[int]) -> str:
        names = ", ".join(quote(self.names[at]) for at in positions[:_MOST_LISTED])
        if len(positions) > _MOST_LISTED:
            names += f" and {len(positions) - _MOST_LISTED:,} more"
        return names + self.remark()


def files_in(folder: Path) -> list[Path]:
    """The files of a folder that is one table. Writers mark their others with _ or a dot."""

    def is_hidden(path: Path) -> bool:
        names = path.relative_to(folder).parts
        return any(name.startswith(("_", ".")) and "=" not in name for name in names)

    return [path for path in folder.rglob("*") if path.is_file() and not is_hidden(path)]


def check_width(count: int) -> int:
    if count > MOST_COLUMNS:
        raise InputError(f"there are {count:,} columns, and the limit is {MOST_COLUMNS:,}")
    return count


def numbered(count: int) -> list[str]:
    """Names for columns that have none."""
    return [str(position + 1) for position in range(count)]


def matching(names: Sequence[str], name: str) -> list[int]:
    """The positions of exactly this name, or else of those that are spelt nearly so."""
    exact = [at for at, other in enumerate(names) if other == name]
    return exact or [at for at, other in enumerate(names) if same_name(other, name)]


def same_name(a: str, b: str) -> bool:
    """Equal but for letter case, the way accents are stored, and what parts the words."""
    a, b = (re.sub(r"[\s_]", "", unicodedata.normalize("NFKC", n)).casefold() for n in (a, b))
    return a == b


def quote(text: str) -> str:
    """A user's text, cut to fit a message."""
    return repr(text if len(text) <= 60 else text[:59] + "…")


def counted(count: float, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"
