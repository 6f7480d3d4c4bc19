"""Write a file whole or not at all."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from os import PathLike
from pathlib import Path
from typing import BinaryIO

from pcfmix.base.errors import InputError

_in_use: set[Path] = set()


@contextmanager
def scratch(folder: Path) -> Iterator[Path]:
    """Yield an unused name in `folder`. Whatever is left under it is removed afterwards."""
    path = folder / f".{uuid.uuid4().hex}.part"
    _in_use.add(path)
    try:
        yield path
    finally:
        with suppress(OSError):
            path.unlink()
        _in_use.discard(path)


def discard_scratch() -> None:
    """For a process that is about to end without unwinding."""
    for path in list(_in_use):
        with suppress(OSError):
            path.unlink()


@contextmanager
def drafting(path: str | PathLike[str]) -> Iterator[Path]:
    """Yield the name of an empty draft that takes the place of `path` once it is complete."""
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        raise InputError(f"cannot write {path}: it is not a regular file")
    try:
        with scratch(target.parent) as draft:
            draft.touch(exist_ok=False)
            yield draft
            with draft.open("r+b") as file:
                os.fsync(file.fileno())
            draft.replace(target)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


@contextmanager
def replacing(path: str | PathLike[str]) -> Iterator[BinaryIO]:
    """`drafting`, with the draft open for writing."""
    with drafting(path) as draft, draft.open("wb") as file:
        yield file
