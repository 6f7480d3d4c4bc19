"""What every file format is read into."""

from collections.abc import Callable
from dataclasses import dataclass

from pcfmix.base.arrays import Floats


@dataclass(frozen=True)
class Table:
    """A file's columns. `load` reads those at the given positions, with NaN for missing cells."""

    names: list[str]
    numeric: list[int]
    load: Callable[[list[int]], list[Floats]]
    remark: str = ""  # how the file was understood, where that is worth saying


def numbered(count: int) -> list[str]:
    """Names for columns that have none."""
    return [str(position + 1) for position in range(count)]


def same_name(a: str, b: str) -> bool:
    return a.strip().casefold() == b.strip().casefold()
