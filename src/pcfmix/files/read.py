"""From paths and a choice of columns to the data that `fit` takes. Each file is read once."""

import os
import re
import unicodedata
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pcfmix._util.errors import InputError
from pcfmix.data.histogram import Histogram
from pcfmix.data.non_detects import Bounded
from pcfmix.data.sketch.sketch import Sketch
from pcfmix.files.bins import bin_columns, describe_channels, read_histogram
from pcfmix.files.formats import STDIN, name_of, opened
from pcfmix.files.gather import Gatherer
from pcfmix.files.table import Choice, Table, counted, files_in, quote, same_name

_PLAIN_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?")  # float64 holds 15 digits


@dataclass
class Reading:
    data: (
        NDArray[Any] | Bounded | Histogram | Sketch
    )  # an array is (n,) or (n, d), with NaN for missing
    names: list[str] = field(default_factory=list)  # of the values' columns
    rows: list[int] = field(default_factory=list)  # in each file of values
    sample_weight: NDArray[Any] | None = None
    errors: NDArray[Any] | None = None
    labels: NDArray[Any] | None = None  # numbers if all are, else text; missing is NaN or None


class Watcher:
    """Told how the reading goes. This one keeps quiet."""

    def progress(self, file: int, rows: int, done: float | None) -> None:
        """`rows` of the file at this position have been read, which is the share `done`."""

    def finished(self, description: str) -> None:
        """A file has been read. The description is for the user to check."""


def read(
    paths: Sequence[Path],
    choice: Choice,
    new_sketch: Callable[[], Sketch] | None = None,
    watcher: Watcher | None = None,
) -> Reading:
    """Pool the files' values, or their histograms, or their values and sketches.

    Given `new_sketch`, one column of over 5 million rows goes into a sketch as it is read.
    """
    _check(choice)
    check_distinct(paths)
    watcher = watcher or Watcher()
    can_stream = len(choice.columns) < 2 and choice.errors is None and choice.label is None
    summaries: list[Any] = []
    reading = Reading(np.empty(0))
    with ThreadPoolExecutor(1) as worker:
        gatherer = Gatherer(new_sketch if can_stream else None, worker)
        for path in paths:
            with opened(path, choice) as source:
                if isinstance(source, Sketch):
                    summaries.append(source)
                    what = f"a sketch of {counted(source.n, 'value')}"
                elif isinstance(source, Histogram):
                    summaries.append(source)
                    what = describe_channels(source)
                elif at := bin_columns(source, choice):
                    histogram, what = read_histogram(source, at, choice.bins)
                    summaries.append(histogram)
                else:
                    what = _read_values(source, choice, reading, gatherer, watcher, len(summaries))
                if summaries and not (can_stream or choice.counts):
                    raise InputError("a sketch keeps one column of values, and not their rows")
            remark = source.remark() if isinstance(source, Table) else ""
            watcher.finished(f"{what} from {name_of(path)}{remark}")
        if any(isinstance(summary, Histogram) for summary in summaries):
            return Reading(_pooled_histograms(summaries, len(paths)))
        if summaries and choice.weight is not None and not reading.rows:
            raise InputError("a sketch has its own counts, so it takes no --sample-weight")
        columns = None if summaries else gatherer.held()
        if columns is None:
            if reading.rows:
                summaries.append(gatherer.sketch())
            return Reading(sum(summaries[1:], summaries[0]), reading.names)
    if choice.label is not None:
        reading.labels = _as_labels(columns.pop())
    reading.errors = None if choice.errors is None else columns.pop()
    reading.sample_weight = None if choice.weight is None else columns.pop()
    cells = columns[0] if len(columns) == 1 else np.column_stack(columns)
    reading.data = Bounded.of(cells) if np.iscomplexobj(cells) else cells
    return reading


def _check(choice: Choice) -> None:
    if choice.decimal not in (None, ".", ","):
        raise InputError(f"the decimal mark must be '.' or ',', not {choice.decimal!r}")
    if choice.counts is not None and (choice.weight or choice.errors or choice.label):
        raise InputError("a histogram has no weights, errors or labels beside its counts")


def check_distinct(paths: Sequence[Path]) -> None:
    """Refuse a file that is named twice, by any path, or that also lies in a named folder."""
    seen: set[str] = set()
    for path in paths:
        files = files_in(path) if path != STDIN and os.path.isdir(path) else [path]
        real = {os.path.realpath(file): file for file in files}
        if repeated := seen.intersection(real):
            name = name_of(real[min(repeated)])
            raise InputError(f"{name} is given twice, which would count its values twice")
        seen.update(real)


def _read_values(
    table: Table, choice: Choice, so_far: Reading, into: Gatherer, watcher: Watcher, others: int
) -> str:
    """Read one table, and describe it. `others` counts the earlier files that had no rows."""
    roles = {"weighted by": choice.weight, "errors in": choice.errors, "labels in": choice.label}
    found = {role: table.find(name) for role, name in roles.items() if name is not None}
    values = [*map(table.find, choice.columns)] or [table.only_numeric([*found.values()])]
    if len({*values, *found.values()}) < len(values) + len(found):
        raise InputError("a column is named twice; each may have only one use")
    names = [table.names[at] for at in values]
    so_far.names = so_far.names or names
    if not choice.columns and not same_name(names[0], so_far.names[0]):
        raise InputError(
            f"its column is {quote(names[0])}, but the first file's is {quote(so_far.names[0])}; "
            "to pool them, give their number with -c"
        )
    numbers = values + [at for role, at in found.items() if role != "labels in"]
    into.expect(table.rows, len(values) + len(found))
    rows = 0
    # Such as a sheet's margin, which a number given to -c can fall in.
    unused = [at for at in numbers if at not in table.numeric and table.names[at] == str(at + 1)]
    with closing(table.chunks(numbers, found.get("labels in"))) as chunks:
        for chunk in chunks:
            columns = chunk.columns
            if any(map(np.iscomplexobj, columns[len(values) : len(numbers)])):
                raise InputError("a weight or an error cannot be a limit such as <0.5")
            if choice.weight is not None and np.isinf(columns[0]).any():
                raise InputError("a value is infinite; if these are bins, give --counts instead")
            rows += len(columns[0])
            unused = [at for at in unused if np.isnan(columns[numbers.index(at)]).all()]
            into.add(columns)
            watcher.progress(others + len(so_far.rows), rows, chunk.done)
    if not rows:
        raise InputError(f"there are no rows of data{table.remark()}")
    if unused:
        listed = table.listed(table.numeric)
        raise InputError(f"column {unused[0] + 1} is empty; the numeric columns are {listed}")
    so_far.rows.append(rows)
    listed = f"{'columns' if len(names) > 1 else 'column'} {', '.join(map(quote, names))}"
    extras = "".join(f", {role} {quote(table.names[at])}," for role, at in found.items())
    return f"{counted(rows, 'row')} of {listed}{extras.replace(',,', ',')}"


def _pooled_histograms(summaries: list[Any], files: int) -> Histogram:
    first = summaries[0]
    if len(summaries) < files or not all(
        isinstance(other, Histogram) and np.array_equal(other.edges, first.edges)
        for other in summaries
    ):
        raise InputError("a histogram can be pooled only with others that have the same bins")
    return Histogram(first.edges, sum(other.counts for other in summaries))


def _as_labels(cells: NDArray[Any]) -> NDArray[Any]:
    tidy = {cell: unicodedata.normalize("NFC", cell.strip().rstrip("\0")) for cell in set(cells)}
    texts = set(tidy.values()) - {""}
    # "007" is a name, and so are "1.1" and "1.10" side by side.
    if all(map(_PLAIN_NUMBER.fullmatch, texts)) and len({*map(float, texts)}) == len(texts):
        values = {cell: float(text or "nan") for cell, text in tidy.items()}
        numbers = np.fromiter(map(values.get, cells), np.float64, len(cells))
        return numbers.astype(np.int64) if (numbers % 1 == 0).all() else numbers
    names = {cell: text or None for cell, text in tidy.items()}
    return np.fromiter(map(names.get, cells), object, len(cells))
