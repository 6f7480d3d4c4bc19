"""Open a path, or standard input, as whatever kind of file it is."""

import codecs
import gzip
import io
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from pcfmix._util.errors import InputError
from pcfmix.data.histogram import Histogram
from pcfmix.data.sketch.sketch import Sketch
from pcfmix.files.bins import CHANNEL_MARKS, CHANNEL_SUFFIXES, read_channels
from pcfmix.files.lines import SAMPLE_BYTES, as_text
from pcfmix.files.npy import open_npy
from pcfmix.files.table import Choice, Table
from pcfmix.files.text import open_text
lazy from pcfmix.files.parquet import open_parquet
lazy from pcfmix.files.workbook import open_workbook

STDIN = Path("-")
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_KINDS_BY_START = {b"PAR1": ".parquet", b"\x93NUM": ".npy", b"PK\x03\x04": ".sketch"}
_UNREAD = (".json", ".zip", ".bz2", ".xz", ".zst", ".h5", ".hdf5", ".mat", ".feather", ".pdf")


def name_of(path: Path) -> str:
    return "standard input" if path == STDIN else str(path)


@contextmanager
def opened(path: Path, choice: Choice) -> Iterator[Table | Histogram | Sketch]:
    """Every error on the way, here or in the caller's reading, comes to name the file."""
    try:
        with ExitStack() as stack:
            if path == STDIN and sys.stdin is None:
                raise InputError("it is closed")
            if path != STDIN and path.is_dir():
                yield _open_parquet(path)
                return
            raw = sys.stdin.buffer if path == STDIN else stack.enter_context(path.open("rb", 0))
            yield _open(path, _buffered(raw, stack), choice, stack)
    except FileNotFoundError:
        raise InputError(f"{path} does not exist") from None
    except EOFError, zlib.error, gzip.BadGzipFile:
        raise InputError(f"{name_of(path)} is cut short or damaged") from None
    except OSError as error:
        raise InputError(f"cannot read {name_of(path)}: {error.strerror or error}") from None
    except InputError as error:
        named = "" if str(error).startswith(str(path)) else f"{name_of(path)}: "
        raise InputError(f"{named}{error}") from None


def _open_parquet(path: Path) -> Table:
    return open_parquet(path)


def _buffered(raw: Any, stack: ExitStack) -> io.BufferedReader:
    return stack.enter_context(io.BufferedReader(raw, SAMPLE_BYTES))


def _open(
    path: Path, stream: io.BufferedReader, choice: Choice, stack: ExitStack
) -> Table | Histogram | Sketch:
    start, kind = stream.peek()[:4], path.suffix.lower()
    size = path.stat().st_size if path != STDIN and path.is_file() else None
    if kind in _UNREAD:
        raise InputError(f"{kind} files are not read; save the data as CSV, Parquet or NPY")
    # Instruments often give text the name .xls.
    if kind in _WORKBOOKS and start.startswith((b"PK", b"\xd0\xcf")):
        return open_workbook(path, choice)
    if choice.sheet is not None:
        raise InputError("it is not a workbook, so --sheet does not apply")
    kind = _KINDS_BY_START.get(start, kind)
    if kind in _KINDS_BY_START.values() and size is None:
        raise InputError("only text can come through a pipe; give the file's name")
    if kind == ".sketch":
        return Sketch.load(path)
    if kind in (".parquet", ".npy"):
        return open_npy(path) if kind == ".npy" else _open_parquet(path)
    content = stream
    if start.startswith(b"\x1f\x8b"):
        content = _buffered(gzip.GzipFile(fileobj=stream), stack)
        kind = Path(path.name.lower().removesuffix(".gz")).suffix
        if kind in _UNREAD or content.peek()[:4] in _KINDS_BY_START:
            raise InputError("only a table of text may be gzipped; unpack it first")
    is_marked = content.peek().removeprefix(codecs.BOM_UTF8).startswith(CHANNEL_MARKS)
    text = stack.enter_context(as_text(content))
    if is_marked or (kind in CHANNEL_SUFFIXES and not choice.names()):
        return read_channels(text, choice)
    return open_text(text, choice, lambda: stream.tell() / size if size else None)
