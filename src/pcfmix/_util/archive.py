"""The container of pcfmix's own files: an uncompressed NumPy .npz with a version and no pickle.

Beside the caller's arrays, `pcfmix_<kind>` holds the version and `arrays` their number.
"""

import io
import math
import os
import zipfile
from collections.abc import Mapping
from functools import partial
from os import PathLike
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pcfmix._util.atomic import replacing
from pcfmix._util.errors import InputError

_MARK = "pcfmix_"
_FIRST_NAME = 30  # the zip format names the first member after a header of this size
_MOST_ARRAYS = 256  # chosen by hand
# What zipfile and NumPy's header parser raise for bytes that they cannot make sense of.
_SIGNS_OF_DAMAGE = (
    zipfile.BadZipFile,
    EOFError,
    LookupError,
    OSError,
    OverflowError,
    RuntimeError,
    SyntaxError,
    TokenError,
    TypeError,
    ValueError,
)


def write_archive(
    path: str | PathLike[str],
    kind: str,
    version: int,
    arrays: Mapping[str, ArrayLike],
    force: bool = False,
) -> None:
    """Write arrays of numbers or text. `path` holds either the old file or the whole new one."""
    members: dict[str, Any] = {_MARK + kind: version, "arrays": len(arrays), **arrays}
    with replacing(path, partial(is_archive, kind), force) as file:
        np.savez(file, **members)


def is_archive(kind: str, path: Path) -> bool:
    name = f"{_MARK}{kind}.npy".encode()
    with path.open("rb") as file:
        return file.read(_FIRST_NAME + len(name)).endswith(name)


def read_archive(
    path: str | PathLike[str], kind: str, version: int, most_bytes: int
) -> dict[str, NDArray[Any]]:
    """Return the read-only arrays of a file of up to this version, for the caller to check."""
    content = _read_bytes(path, kind, most_bytes)
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            members = {info.filename.removesuffix(".npy"): info for info in archive.infolist()}
            if len({info.header_offset for info in archive.infolist()}) < len(archive.infolist()):
                raise ValueError("members share a header")  # which zipfile would only warn of
            mark = next((name for name in members if name.startswith(_MARK)), "")
            found_kind = mark.removeprefix(_MARK)
            found_version = _whole(_read_array(archive, members.pop(mark)))
            if found_kind == kind and 1 <= found_version <= version:
                count = _whole(_read_array(archive, members.pop("arrays")))
                # Members that overlap could together hold far more than the file.
                stored = sum(info.compress_size for info in members.values())
                if len(members) == count <= _MOST_ARRAYS and stored <= len(content):
                    return {name: _read_array(archive, info) for name, info in members.items()}
    except _SIGNS_OF_DAMAGE:
        raise damaged(path, kind) from None
    if found_kind != kind:
        raise InputError(f"{path} is a saved {found_kind[:20]!r}, but a {kind} is needed here")
    if found_version > version:
        raise InputError(
            f"{path} is a version {found_version} {kind}, and this pcfmix reads up to version "
            f"{version}; upgrade pcfmix"
        )
    raise damaged(path, kind)


def damaged(path: str | PathLike[str], kind: str) -> InputError:
    return InputError(f"{path} is not a pcfmix {kind}, or it is cut short or damaged")


def _read_bytes(path: str | PathLike[str], kind: str, most_bytes: int) -> bytes:
    try:
        with open(os.fspath(path), "rb") as file:
            size = os.fstat(file.fileno()).st_size  # 0 for a pipe
            content = b"" if size > most_bytes else file.read(size or most_bytes + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from None
    except TypeError, ValueError:
        raise InputError(f"a {kind} is read from a path, and {path!r} is not one") from None
    if max(size, len(content)) > most_bytes:
        raise InputError(
            f"{path} is not a {kind} that this pcfmix can read: "
            f"those have at most {most_bytes:,} bytes"
        )
    return content


def _read_array(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> NDArray[Any]:
    """Unlike `np.load`, allocate nothing on the word of a header. zipfile checks the CRC."""
    if info.compress_type != zipfile.ZIP_STORED:
        raise ValueError("compressed")
    stream = io.BytesIO(archive.read(info))
    if np.lib.format.read_magic(stream) != (1, 0):
        raise ValueError("unknown header")
    shape, is_by_column, dtype = np.lib.format.read_array_header_1_0(stream, max_header_size=256)
    array = np.frombuffer(stream.read(), dtype)
    if dtype.kind not in "fiubU" or array.size != math.prod(shape):
        raise ValueError("not a plain array")
    return array.reshape(shape, order="F" if is_by_column else "C")


def _whole(array: NDArray[Any]) -> int:
    if array.shape != () or array.dtype.kind not in "iu":
        raise ValueError("not a whole number")
    return int(array)
