"""Read a command's files, and say what was read."""

import time
from pathlib import Path
from typing import Any

import pcfmix
from pcfmix._util.progress import QUIET_SECONDS, bar
from pcfmix.cli.console import say, status
from pcfmix.data.gate import as_limits
from pcfmix.data.rows import array_rows
from pcfmix.data.sketch.accumulator import Accumulator
from pcfmix.files.formats import name_of
from pcfmix.files.read import Reading, Watcher, read
from pcfmix.files.table import Choice

_REDRAW_SECONDS = 0.2  # chosen by hand


class _Reporter(Watcher):
    def __init__(self, paths: list[Path]) -> None:
        self._paths = paths
        self._next_drawing = time.monotonic() + QUIET_SECONDS

    def progress(self, file: int, rows: int, done: float | None) -> None:
        if time.monotonic() < self._next_drawing:
            return
        self._next_drawing = time.monotonic() + _REDRAW_SECONDS
        line = f"{rows:,} rows of {name_of(self._paths[file])}"
        status(line if done is None else f"{bar((file + done) / len(self._paths))}  {line}")

    def finished(self, description: str) -> None:
        say(f"Read {description}.")


def read_files(paths: list[Path], choice: Choice, model: dict[str, Any], hold: bool) -> Reading:
    """Unless told to `hold` every row, sketch large data in the way that `model` will need."""
    window, censor = (as_limits(model.get(name), name) for name in ("window", "censor"))
    new_sketch = None if hold else lambda: pcfmix.Sketch.holding(Accumulator(window, censor=censor))
    return read(paths, choice, new_sketch, _Reporter(paths))


def fit_arguments(reading: Reading) -> tuple[Any, dict[str, Any]]:
    """The data for `fit` or `select`, and the keywords that go with them."""
    extras = {"sample_weight": reading.sample_weight, "errors": reading.errors}
    data: Any = reading.data
    if len(reading.names) > 1:
        data = array_rows(data, extras.pop("sample_weight"), reading.names)
    return data, {name: column for name, column in extras.items() if column is not None}
