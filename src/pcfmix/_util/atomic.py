"""Write a file whole or not at all, and never over someone's data."""

import os
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from os import PathLike
from pathlib import Path
from typing import BinaryIO

from pcfmix._util.errors import InputError

# Whether an existing file is an earlier result, and so may be replaced.
IsResult = Callable[[Path], bool]

_in_use: set[Path] = set()
_open: set[int] = set()  # the descriptors of those that are being written
# Within `together`: what removes the drafts, and the finished draft of each target.
_group: ContextVar[tuple[ExitStack, dict[Path, Path]]] = ContextVar("group")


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
    for descriptor in list(_open):  # Windows removes no file that is open
        with suppress(OSError):
            os.close(descriptor)
    for path in list(_in_use):
        with suppress(OSError):
            path.unlink()


@contextmanager
def writing_to(draft: Path) -> Iterator[BinaryIO]:
    """Open a scratch file that exists, in a way that `discard_scratch` can close."""
    with draft.open("r+b") as file:
        _open.add(descriptor := file.fileno())
        try:
            yield file
            file.flush()
        finally:
            _open.discard(descriptor)


@contextmanager
def together() -> Iterator[None]:
    """No file that is drafted within takes its place until all are complete."""
    if _group.get(None):
        yield
        return
    finished: dict[Path, Path] = {}
    with ExitStack() as stack:
        stack.callback(_group.reset, _group.set((stack, finished)))
        yield
        for target, draft in finished.items():
            with _writing(target):
                draft.replace(target)


def target_of(path: str | PathLike[str], is_result: IsResult, force: bool) -> Path:
    """The file that writing to `path` replaces. Call it early, to refuse a name before the work."""
    try:
        target = Path(os.path.realpath(path))
    except TypeError, ValueError:
        raise InputError(f"a file is written to a path, and {path!r} is not one") from None
    if not os.path.isdir(target.parent) or not os.access(target.parent, os.W_OK):
        raise InputError(f"cannot write {path}; name a file in a writable folder")
    if os.path.exists(path) and not os.path.isfile(path):
        raise InputError(f"cannot write {path}: it is not a regular file")
    if os.path.exists(path) and not os.access(path, os.W_OK):
        raise InputError(f"cannot write {path}: it is read-only")
    with _writing(path):
        if not force and target.exists() and target.stat().st_size and not is_result(target):
            raise InputError(
                f"{path} exists already, and looks like a data file; choose another name, or "
                "replace it with --force (in Python, force=True)"
            )
    return target


@contextmanager
def drafting(path: str | PathLike[str], is_result: IsResult, force: bool) -> Iterator[Path]:
    """Yield the name of an empty draft that takes the place of `path` once it is complete."""
    target = target_of(path, is_result, force)
    with together(), _writing(path):
        stack, finished = _group.get()
        draft = stack.enter_context(scratch(target.parent))
        draft.touch(exist_ok=False)
        if target.exists():
            with suppress(OSError):  # some file systems have no modes
                shutil.copymode(target, draft)  # a private file stays private
        yield draft
        with writing_to(draft) as file:
            os.fsync(file.fileno())
        finished[target] = draft


@contextmanager
def _writing(path: str | PathLike[str]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from None


@contextmanager
def replacing(path: str | PathLike[str], is_result: IsResult, force: bool) -> Iterator[BinaryIO]:
    """`drafting`, with the draft open for writing."""
    with drafting(path, is_result, force) as draft, writing_to(draft) as file:
        yield file
