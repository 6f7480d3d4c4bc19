"""Hand over a command's result. matplotlib is loaded only for `--plot` or `--report`."""

import os
import shlex
import sys
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import combinations, product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pcfmix._util.archive import is_archive
from pcfmix._util.atomic import target_of, together
from pcfmix._util.errors import InputError
from pcfmix._util.table_file import check_table_name
from pcfmix.cli.console import say, show, status
from pcfmix.data.sketch.sketch import Sketch
from pcfmix.files.formats import STDIN
from pcfmix.files.read import Reading
from pcfmix.results.display import Displayed
lazy from pcfmix.cli.terminal import show_histogram
lazy from pcfmix.plot import report, save
lazy from pcfmix.plot.page import check_report_name
lazy from pcfmix.plot.saving import check_picture_name

_DATA_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".gz", ".npy", ".parquet", ".pq", ".xlsx", ".xls")


def check_outputs(outputs: list[Path], inputs: list[Path]) -> None:
    """Refuse a name that is an input or another output. Not even --force allows those."""
    if STDIN in outputs:
        raise InputError("cannot write to -; name a file")
    for output, path in product(outputs, inputs):
        with suppress(OSError, AttributeError):  # one of the two does not exist
            read_from = os.fstat(sys.stdin.fileno()) if path == STDIN else path.stat()
            if os.path.samestat(read_from, output.stat()):
                raise InputError(f"{output} is an input; give the output another name")
        if path.is_dir() and Path(os.path.realpath(output)).is_relative_to(path.resolve()):
            raise InputError(f"{output} would become part of the input {path}; put it elsewhere")
    # Many file systems ignore letter case.
    targets = [(output, os.path.realpath(output).casefold()) for output in outputs]
    for (first, here), (second, there) in combinations(targets, 2):
        if here == there:
            raise InputError(f"{first} and {second} are one file; give each its own name")


class Outputs(NamedTuple):
    """The files that a command was asked for, and the command as it was typed."""

    typed: list[str]
    plot: Path | None
    report: Path | None
    table: Path | None = None
    log: bool = False
    force: bool = False

    @property
    def paths(self) -> list[Path]:
        return [path for path in (self.table, self.plot, self.report) if path is not None]

    def check(self, inputs: list[Path]) -> None:
        """Refuse a bad name before the work."""
        check_outputs(self.paths, inputs)
        if self.table is not None:
            check_table_name(self.table, self.force)
        if self.plot is not None:
            check_picture_name(self.plot, self.force)
        if self.report is not None:
            check_report_name(self.report, self.force)

    def deliver(
        self,
        result: Displayed,
        as_json: bool,
        reading: Reading | None = None,
        write_table: Callable[[Path], None] | None = None,
    ) -> None:
        """Write all the files or none, and print the result either way."""
        # Several columns carry their names in the fit itself.
        label = reading.names[0] if reading and len(reading.names) == 1 else None
        try:
            with together():
                if self.table is not None and write_table is not None:
                    status("Writing the table ...")
                    write_table(self.table)
                if self.plot is not None:
                    self._draw(getattr(result, "best", result), self.plot, label)
                if self.report is not None:
                    status("Writing the report ...")
                    command = shlex.join(self.typed)
                    report(result, self.report, label=label, command=command, force=self.force)
            for path in self.paths:
                say(f"Wrote {path}.")
        finally:
            show(result, as_json)
        if not as_json and sys.stdout.isatty():  # a pipe or a file gets the table alone
            show_histogram(result, label)

    def _draw(self, result: Displayed, path: Path, label: str | None) -> None:
        status("Drawing ...")
        options: dict[str, Any] = {"log": self.log, "label": label, "force": self.force}
        with warnings.catch_warnings(record=True) as caught:
            warnings.filterwarnings("always", "Glyph .* missing from")
            save(result, path, **{name: value for name, value in options.items() if value})
        if any("Glyph" in str(w.message) for w in caught):
            say("The font lacks some letters of a name. An .svg picture keeps them.")


def check_sketch_name(output: Path, files: list[Path], force: bool) -> None:
    check_outputs([output], files)
    if output.suffix.lower() in _DATA_SUFFIXES and not force:
        raise InputError(
            f"{output} is named like a data file; end the name in .sketch, or pass --force"
        )
    target_of(output, partial(is_archive, "sketch"), force)


def save_sketch(summary: Sketch, output: Path, files: list[Path], force: bool) -> None:
    # Among sketches, one at `output` may be an input that the shell put there: -o day*.sketch
    if any(path.is_file() and is_archive("sketch", path) for path in files):
        target_of(output, partial(_holds, summary), force)
    summary.save(output, force=force)
    message = f"Wrote a sketch of {summary.n:,} values to {output}"
    if summary.missing:
        message += f", leaving out {summary.missing:,} missing"
    if summary.outside:
        message += f", and counting {summary.outside:,} outside the window"
    say(f"{message}.")


def _holds(summary: Sketch, path: Path) -> bool:
    """Whether the file holds just this sketch, as it does after the same command."""
    try:
        earlier = Sketch.load(path)
    except InputError:
        return False
    fields = "points", "window", "missing", "outside"
    return all(np.array_equal(getattr(earlier, f), getattr(summary, f)) for f in fields)
