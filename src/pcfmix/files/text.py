"""Delimited text, read once from start to end, a block at a time."""

import io
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from itertools import islice
from typing import Any, TextIO

from pcfmix._util.threads import thread_count
from pcfmix.files.cells import Notation, choose_notation, is_number
from pcfmix.files.layout import Layout, find_layout
from pcfmix.files.lines import blocks, check_line, read_lines, split
from pcfmix.files.rows import RowReader, Wanted
from pcfmix.files.table import Choice, Chunk, Chunks, Table
lazy from pcfmix._util.duck import connect
lazy from pcfmix.files.bulk import parse_block

# All chosen by hand.
_HEAD, _HEAD_LINES, _FEWEST_HEAD_LINES = 1 << 17, 1000, 5
_BULK = 1 << 19  # characters from which DuckDB pays for its import
_MOST_BULK_COLUMNS = 1000
_MOST_BLOCKS_AHEAD = 3


def open_text(
    text: TextIO, choice: Choice, done: Callable[[], float | None], separator: str | None = None
) -> Table:
    """`done` gives the share of the file that has been read."""
    head = read_lines(text, _HEAD).lstrip("\ufeff")
    for _ in range(_FEWEST_HEAD_LINES - head.count("\n")):
        head += read_lines(text, 0)
    lines = list(islice(io.StringIO(head), _HEAD_LINES))
    check_line(max(map(len, lines), default=0) - 1)
    layout = find_layout(lines, choice, separator)
    if layout.is_one_row and not choice.names() and head.count("\n") < _FEWEST_HEAD_LINES:
        column = "\n".join(layout.sample[0].cells)
        return open_text(io.StringIO(column), replace(choice, header=False), done, "\t")
    reader = RowReader(layout, choice.keep_empty)

    def chunks(at: list[int], label: int | None) -> Chunks:
        how = _notation(layout, at, choice.decimal)
        wanted, before = Wanted(at, label, how, choice.keep_empty), layout.skip
        body = blocks(text, head[sum(map(len, lines[:before])) :])
        for block, is_last, parsing in _parsed_ahead(body, layout, wanted):
            columns, count = parsing.result() if parsing else (None, block.count("\n"))
            if columns is None:
                block_lines = block.removesuffix("\n").split("\n") if block else []
                check_line(max(map(len, block_lines), default=0))
                rows = split((f"{line}\n" for line in block_lines), layout.separator, before)
                columns = reader.read(rows, wanted, is_last)
            before += count
            yield Chunk(columns, done())
        if how.decimal == ",":
            layout.remarks.append("decimal commas")
        layout.remarks.extend(reader.remarks())

    may_be_one = layout.separator == "," and all(is_number(line.strip()) for line in lines[-3:])
    advice = "; if the commas are decimal marks, pass --decimal ," if may_be_one else ""
    return Table(layout.names, layout.offered, chunks, layout.remarks, advice)


def _notation(layout: Layout, at: list[int], decimal: str | None) -> Notation:
    def numbers(positions: list[int]) -> list[str]:
        return [cell for row in layout.sample for cell in row.at(positions) if is_number(cell)]

    if decimal:
        return Notation(decimal, True)
    others = [position for position in layout.numeric if position not in at]
    return choose_notation(numbers(at), numbers(others[:20]), layout.separator)


def _parsed_ahead(
    body: Iterator[tuple[str, bool]], layout: Layout, wanted: Wanted
) -> Iterator[tuple[str, bool, Future[Any] | None]]:
    """The blocks in order, with the large ones handed to DuckDB on other threads meanwhile."""
    waiting: deque[tuple[str, bool, Future[Any] | None]] = deque()
    threads, pool = min(thread_count(), _MOST_BLOCKS_AHEAD), None
    with ExitStack() as stack:
        for block, is_last in body:
            parsing = None
            if len(block) >= _BULK and not is_last and len(layout.names) <= _MOST_BULK_COLUMNS:
                if pool is None:
                    engine = stack.enter_context(connect("it cannot be parsed"))
                    pool = stack.enter_context(ThreadPoolExecutor(threads))
                parsing = pool.submit(parse_block, engine, block, layout, wanted)
            waiting.append((block, is_last, parsing))
            if len(waiting) > threads:
                yield waiting.popleft()
        yield from waiting
