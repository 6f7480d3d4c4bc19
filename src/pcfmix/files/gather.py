"""Hold chunks while they are few, and turn to sketching them once they are many."""

from collections.abc import Callable
from concurrent.futures import Executor, Future
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pcfmix._util.errors import InputError
from pcfmix.data.non_detects import Bounded
from pcfmix.data.sketch.sketch import Sketch

# All chosen by hand. benchmarks/streaming.py measures the memory and time that they lead to.
HELD_ROWS = 5_000_000
MOST_HELD_CELLS = 200_000_000
_BATCH_ROWS = 1 << 21  # enough to pay for shaping a grid to them


class Gatherer:
    """With no `new_sketch`, it only holds. With one, a chunk is values and perhaps weights."""

    def __init__(self, new_sketch: Callable[[], Sketch] | None, worker: Executor) -> None:
        self._new_sketch, self._worker = new_sketch, worker
        self._chunks: list[list[NDArray[Any]]] = []
        self._rows = 0
        self._batch: list[NDArray[Any]] = []  # once sketching, `_rows` of these are filled
        self._sketch: Sketch | None = None
        self._sketching: Future[Sketch] | None = None

    def expect(self, rows: int, columns: int) -> None:
        """Refuse so many more rows, if they cannot be held."""
        if self._new_sketch is None and (self._rows + rows) * columns > MOST_HELD_CELLS:
            raise InputError(
                f"these options need every row in memory, and the limit is "
                f"{MOST_HELD_CELLS:,} cells; only a plain fit of one column is streamed"
            )

    def add(self, columns: list[NDArray[Any]]) -> None:
        """No view is kept for long, since it would keep the reader's buffers in memory."""
        rows = len(columns[0])
        self.expect(rows, len(columns))
        if self._sketch is None and (self._new_sketch is None or self._rows + rows <= HELD_ROWS):
            self._chunks.append([np.array(column) for column in columns])
            self._rows += rows
        elif self._sketch is None or rows > _BATCH_ROWS:
            self._sketch_held()
            self._submit(columns)
        else:
            kinds = [column.dtype for column in columns]
            if self._rows + rows > _BATCH_ROWS or kinds != [part.dtype for part in self._batch]:
                self._sketch_held()
                self._batch = [np.empty(_BATCH_ROWS, kind) for kind in kinds]
            for part, column in zip(self._batch, columns, strict=True):
                part[self._rows : self._rows + rows] = column
            self._rows += rows

    def held(self) -> list[NDArray[Any]] | None:
        """Every row, unless some have gone into the sketch."""
        return self._take() if self._sketch is None else None

    def sketch(self) -> Sketch:
        """A sketch of every row."""
        self._sketch_held()
        return self._wait()

    def _take(self) -> list[NDArray[Any]]:
        chunks = self._chunks or [[part[: self._rows] for part in self._batch]]
        self._chunks, self._batch, self._rows = [], [], 0
        return chunks[0] if len(chunks) == 1 else [*map(np.concatenate, zip(*chunks, strict=True))]

    def _wait(self) -> Sketch:
        if self._sketching is not None:
            return self._sketching.result()
        if self._sketch is None:
            self._sketch = (self._new_sketch or Sketch)()
        return self._sketch

    def _sketch_held(self) -> None:
        if columns := self._take():
            self._submit(columns)

    def _submit(self, columns: list[NDArray[Any]]) -> None:
        """The worker sketches one batch while the caller reads the next."""
        values = Bounded.of(columns[0]) if np.iscomplexobj(columns[0]) else columns[0]
        self._sketching = self._worker.submit(self._wait().update, values, *columns[1:])
