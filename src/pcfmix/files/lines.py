"""From bytes to blocks of whole lines, and from lines to rows of cells."""

import codecs
import csv
import io
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, TextIO

lazy from charset_normalizer import from_bytes

from pcfmix._util.errors import InputError
from pcfmix.files.cells import is_number

SPACES = " "  # as a separator: any run of blanks
SEPARATORS = ("\t", ";", "|", ",", SPACES)  # a comma or space may also occur within a cell
# The sizes in this file were chosen by hand.
LONGEST_LINE = 1_000_000
SAMPLE_BYTES = 1 << 16

# Likeness to prose says nothing of a table, so the library is given next to nothing to judge it by.
_LIKELY: dict[str, Any] = {
    "cp_isolation": ["utf_8", "utf_16", "cp1252"],
    "steps": 1,
    "chunk_size": 1,
    "threshold": 100.0,
}
# For a byte that is no UTF-8. A Windows file can be plain ASCII for as far as the sample reaches.
AS_WINDOWS = "pcfmix.cp1252"
_BLOCK = 1 << 22
_TAIL = 1 << 15  # characters at the end of a file in which a footer may lie
_MOST_LINES_IN_A_CELL = 1000


class Row(NamedTuple):
    cells: list[str]
    line: int  # from 1
    last_line: int  # a quoted cell may hold line breaks

    def at(self, positions: Iterable[int]) -> list[str]:
        """The cells at those of these positions that the row reaches."""
        return [self.cells[at] for at in positions if at < len(self.cells)]


def _as_windows(error: Any) -> tuple[str, int]:
    return error.object[error.start : error.end].decode("cp1252", "backslashreplace"), error.end


codecs.register_error(AS_WINDOWS, _as_windows)


def as_text(stream: io.BufferedReader) -> TextIO:
    """Decode a stream, with every kind of line end as a newline."""
    sample = stream.peek()
    whole_lines = sample[: (max(map(sample.rfind, b"\r\n")) + 1) & ~1 or None]
    match = from_bytes(whole_lines, **_LIKELY).best()
    if match is None:
        raise InputError("it is not text in UTF-8, UTF-16 or Windows-1252; save it as CSV UTF-8")
    return io.TextIOWrapper(stream, match.encoding, errors=AS_WINDOWS)


def check_line(length: int) -> None:
    if length > LONGEST_LINE:
        raise InputError(f"a line is longer than the limit of {LONGEST_LINE:,} characters")


def read_lines(text: TextIO, size: int) -> str:
    """About `size` characters, ending with a line that leaves no quote open."""
    parts = [text.read(size)]
    quotes = parts[0].count('"') if '"' in parts[0] else 0  # looking is quicker than counting
    beyond = 0
    for _ in range(_MOST_LINES_IN_A_CELL):
        parts.append(line := text.readline(LONGEST_LINE + 2))
        check_line(len(line.rstrip("\n")))
        quotes, beyond = quotes + line.count('"'), beyond + len(line)
        if quotes % 2 == 0 or beyond > LONGEST_LINE:
            break
    return "".join(parts)


def blocks(text: TextIO, first: str) -> Iterator[tuple[str, bool]]:
    """Yield `first` and the rest of the text in blocks, each with whether it is the short last."""
    block = first
    while following := read_lines(text, _BLOCK):
        if len(following) < _TAIL:
            block += following
        else:
            yield block, False
            block = following
    cut = block.rfind("\n", 0, max(len(block) - _TAIL, 0)) + 1
    for _ in range(_MOST_LINES_IN_A_CELL):
        if cut and block.count('"', cut) % 2:
            cut = block.rfind("\n", 0, cut - 1) + 1
    yield block[:cut], False
    yield block[cut:], True


def split(lines: Iterable[str], separator: str, before: int = 0) -> Iterator[Row]:
    """Cut lines into rows. `before` counts the file's earlier lines."""
    if separator == SPACES:
        lines = (" ".join(line.split()) for line in lines)
    else:
        lines = (line if line.strip(" \n") else "\n" for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    line = before + 1
    try:
        for cells in reader:
            last_line = before + reader.line_num
            yield Row([cell.strip() for cell in cells], line, last_line)
            line = last_line + 1
    except csv.Error as error:
        raise InputError(f"line {line:,} cannot be read; check its quotes ({error})") from None


def is_record(cells: list[str]) -> bool:
    return any(map(is_number, cells)) and not cells[0].startswith("# ") and cells[0] != "#"
