"""Read a command's files, say what was read, and keep outputs from replacing them."""

import os
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import pcfmix
from pcfmix.cli.console import say, status
from pcfmix.files.formats import STDIN, name_of
from pcfmix.files.read import Reading, Watcher, read
from pcfmix.files.table import Choice

_QUIET_SECONDS, _REDRAW_SECONDS = 1.0, 0.2
_BAR = 20


class _Reporter(Watcher):
    def __init__(self, paths: list[Path]) -> None:
        self._paths = paths
        self._next_drawing = time.monotonic() + _QUIET_SECONDS

    def progress(self, file: int, rows: int, done: float | None) -> None:
        if time.monotonic() < self._next_drawing:
            return
        self._next_drawing = time.monotonic() + _REDRAW_SECONDS
        share = (file + (done or 0)) / len(self._paths)
        bar = "" if done is None else f"[{'#' * int(_BAR * share):<{_BAR}}] {share:4.0%}  "
        status(f"{bar}{rows:,} rows of {name_of(self._paths[file])}")

    def finished(self, description: str) -> None:
        say(f"Read {description}.")


def read_files(paths: list[Path], choice: Choice, model: dict[str, Any], hold: bool) -> Reading:
    """Unless told to `hold` every row, sketch large data in the way that `model` will need."""
    limits = {name: model[name] for name in ("window",) if name in model}
    new_sketch = None if hold else lambda: pcfmix.Sketch(**limits)
    return read(paths, choice, new_sketch, _Reporter(paths))


def fit_arguments(reading: Reading) -> tuple[Any, dict[str, Any]]:
    """The data for `fit` or `select`, and the keywords that go with them."""
    extras = {"sample_weight": reading.sample_weight, "errors": reading.errors}
    data: Any = reading.data
    if len(reading.names) > 1:
        from pcfmix.data.rows import array_rows

        data = array_rows(data, extras.pop("sample_weight"), reading.names)
    return data, {name: column for name, column in extras.items() if column is not None}


def check_output(output: Path, inputs: list[Path]) -> None:
    """Refuse, before the work, a name that is an input or cannot be written."""
    for path in inputs:
        with suppress(OSError, AttributeError):  # one of the two does not exist
            read_from = os.fstat(sys.stdin.fileno()) if path == STDIN else path.stat()
            if os.path.samestat(read_from, output.stat()):
                raise pcfmix.InputError(f"{output} is an input; give the output another name")
    if output == STDIN or os.path.isdir(output) or not os.access(output.parent, os.W_OK):
        raise pcfmix.InputError(f"cannot write {output}; name a file in a writable folder")
