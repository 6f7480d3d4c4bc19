"""NPY files."""

from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pcfmix._util.errors import InputError
from pcfmix.files.lines import AS_WINDOWS
from pcfmix.files.table import Chunk, Chunks, Table, check_width, numbered, quote

_NPY_CHUNK_BYTES = 1 << 26  # chosen by hand


def open_npy(path: Path) -> Table:
    array = _mapped(path)
    size, count = len(array), len(array.dtype.names or array.T)
    names = list(array.dtype.names or numbered(check_width(count)))

    def column(table: NDArray[Any], at: int) -> NDArray[Any]:
        return table[names[at]] if table.dtype.names else table[:, at]

    numeric = [at for at in range(count) if column(array, at).dtype.kind in "fiub"]
    numeric = [at for at in numeric if column(array, at).ndim == 1]
    step = max(_NPY_CHUNK_BYTES // max(array[:1].nbytes, 8), 1)

    def chunks(positions: list[int], label: int | None) -> Chunks:
        if others := set(positions) - set(numeric):
            raise InputError(f"column {quote(names[min(others)])} does not hold real numbers")
        for start in range(0, size, step):
            part = _mapped(path)[start : start + step]  # a map of its own, whose pages go with it
            columns = [column(part, at) for at in positions]
            if label is not None:
                columns.append(_as_text(column(part, label)))
            yield Chunk(columns, min((start + step) / size, 1))

    return Table(names, numeric, chunks, rows=size)


def _as_text(labels: NDArray[Any]) -> NDArray[Any]:
    texts = np.strings.decode(labels, "utf-8", AS_WINDOWS) if labels.dtype.kind == "S" else labels
    return texts.astype(str).astype(object)


def _mapped(path: Path) -> NDArray[Any]:
    """A vector of records, or a table."""
    try:
        array = np.asarray(np.lib.format.open_memmap(path, mode="r"))
    except (ValueError, EOFError, OverflowError, TypeError, SyntaxError, TokenError) as error:
        raise InputError(f"it is not a whole NPY file of numbers: {error}") from None
    if array.ndim == 1 or (array.ndim == 2 and len(array) == 1):
        return array.reshape(-1) if array.dtype.names else array.reshape(-1, 1)
    if array.ndim != 2 or array.dtype.names:
        raise InputError(f"it must hold a vector or a table, but its shape is {array.shape}")
    return array
