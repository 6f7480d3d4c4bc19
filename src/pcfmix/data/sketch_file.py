"""The sketch's file format: a NumPy .npz archive with a version and no pickle."""

import zipfile
import zlib
from os import PathLike

import numpy as np

from pcfmix.base.arrays import frozen
from pcfmix.base.atomic import replacing
from pcfmix.base.errors import InputError
from pcfmix.base.gate import LARGEST_VALUE
from pcfmix.data.points import Points

_VERSION = 1


def write_sketch(path: str | PathLike[str], points: Points, missing: float) -> None:
    with replacing(path) as file:
        np.savez(file, pcfmix_sketch=_VERSION, points=np.stack(points), missing=missing)


def read_sketch(path: str | PathLike[str]) -> tuple[Points, float]:
    damaged = InputError(f"{path} is not a pcfmix sketch, or it is cut short or damaged")
    try:
        with open(path, "rb") as file, np.lib.npyio.NpzFile(file) as archive:
            version = int(archive["pcfmix_sketch"])
            if version == _VERSION:
                table, missing = frozen(archive["points"]), float(archive["missing"])
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from None
    except (
        zipfile.BadZipFile,
        zlib.error,
        KeyError,
        ValueError,
        TypeError,
        EOFError,
        RuntimeError,
    ):
        raise damaged from None
    if version != _VERSION:
        raise InputError(
            f"{path} is a version {version} sketch, and this pcfmix reads version {_VERSION}; "
            "upgrade pcfmix"
        )
    if table.ndim != 2 or len(table) != 3 or not (np.abs(table) <= LARGEST_VALUE).all():
        raise damaged
    points = Points(*table)
    in_order = (np.diff(points.values) > 0).all()
    if not (in_order and (points.weights > 0).all() and 0 <= missing < np.inf):
        raise damaged
    return points, missing
