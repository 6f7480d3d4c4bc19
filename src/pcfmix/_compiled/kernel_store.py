"""Compiled kernels on disk: one file for each key, and no index for processes to race over.

A file begins with a checksum of its key and its content, so a damaged or misplaced one is a miss.
"""

import hashlib
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path

import numba

from pcfmix._util.atomic import scratch

_PACKAGE = sys.modules["pcfmix"]
_KERNEL_SOURCE = (  # all that kernels can call
    *("_compiled", "_util", "data", "model", "moments", "inference/criteria.py"),
    *("univariate/solver", "multivariate/solver", "joint/solver"),
)
_SUFFIX = ".kernel"
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def read_kernel(key: str) -> bytes | None:
    for folder in _folders():
        with suppress(OSError):
            stored = (folder / _file_name(key)).read_bytes()
            content = stored[_CHECKSUM_BYTES:]
            if stored.startswith(_checksum(key, content)):
                return content
    return None


def write_kernel(key: str, content: bytes) -> None:
    """Also removes the kernels of other source. A full disk only costs another compile."""
    folder = _folders()[-1]
    with suppress(OSError), scratch(folder) as draft:
        draft.write_bytes(_checksum(key, content) + content)
        draft.replace(folder / _file_name(key))
        for path in folder.glob(f"*{_SUFFIX}"):
            if not path.name.startswith(_DIGEST):
                path.unlink(missing_ok=True)


def _file_name(key: str) -> str:
    """Short, since Windows limits a path to 260 characters."""
    return f"{_DIGEST}-{_short_hash(key.encode(), 24)}{_SUFFIX}"


def _checksum(key: str, content: bytes) -> bytes:
    return hashlib.sha256(_file_name(key).encode() + content).digest()


def _short_hash(content: bytes, length: int = 12) -> str:
    return hashlib.sha256(content).hexdigest()[:length]


def _sources(entry: Traversable) -> Iterator[bytes]:
    if entry.is_dir() and entry.name != "__pycache__":
        for inner in sorted(entry.iterdir(), key=lambda inner: inner.name):
            yield from _sources(inner)
    elif entry.is_file() and entry.name.endswith((".py", ".pyc")):
        yield entry.read_bytes()


# A kernel holds copies of its callees, so a change to any file makes it stale. The source is
# read now, since an upgrade may replace it under a running program. It may be in a zip file.
_SOURCES = (text for path in _KERNEL_SOURCE for text in _sources(files(_PACKAGE) / path))
_DIGEST = _short_hash(b"".join([_PACKAGE.__version__.encode(), *_SOURCES]))


@cache
def _folders() -> list[Path]:
    """The places to look in, up to the first that can be written. Each installation has its own."""
    package = Path(__file__).parents[1]
    own = f"pcfmix-{_short_hash(os.fsencode(package))}"
    caches = os.environ.get("LOCALAPPDATA" if os.name == "nt" else "XDG_CACHE_HOME")
    folders = [package / "__pycache__", Path(caches or os.path.expanduser("~/.cache"), own)]
    if numba.config.CACHE_DIR:
        folders.insert(0, Path(numba.config.CACHE_DIR, own))
    for at, folder in enumerate(folders):
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
            return folders[: at + 1]
    return folders
