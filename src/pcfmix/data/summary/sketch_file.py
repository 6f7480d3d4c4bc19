"""The sketch's file format, which docs/large-data.md describes."""

from os import PathLike

import numpy as np

from pcfmix.base.archive import damaged, read_archive, write_archive
from pcfmix.base.arrays import Floats, frozen
from pcfmix.base.gate import LARGEST_VALUE
from pcfmix.data.points import Points
from pcfmix.data.summary.accumulator import Accumulator

_KIND, _VERSION = "sketch", 1
_MOST_BYTES = 1 << 20  # 16,384 points take 0.4 MB
_LARGEST_TOTAL = 1e40


def write_sketch(path: str | PathLike[str], settled: Accumulator, force: bool) -> None:
    arrays = {
        "points": np.stack(settled.parts[0]),
        "window": np.array(settled.window),
        "left_out": np.array([settled.missing, settled.outside]),
    }
    write_archive(path, _KIND, _VERSION, arrays, force)


def read_sketch(path: str | PathLike[str]) -> Accumulator:
    arrays = read_archive(path, _KIND, _VERSION, _MOST_BYTES)
    is_complete = arrays.keys() == {"points", "window", "left_out"}
    if not (is_complete and _is_sound(**arrays)):
        raise damaged(path, _KIND)
    points = Points(*map(frozen, arrays["points"]))
    (low, high), (missing, outside) = arrays["window"].tolist(), arrays["left_out"].tolist()
    n = float(points.weights.sum())
    return Accumulator((low, high), parts=(points,), n=n, missing=missing, outside=outside)


def _is_sound(points: Floats, window: Floats, left_out: Floats) -> bool:
    if any(array.dtype.str[1:] != "f8" for array in (points, window, left_out)):
        return False
    if points.shape[:-1] != (3,) or not window.shape == left_out.shape == (2,):
        return False
    values, weights, blurs = points
    checks = (
        np.abs(points) <= LARGEST_VALUE,
        values[1:] > values[:-1],
        (values >= window[0]) & (values <= window[1]),
        (weights > 0) & (weights <= _LARGEST_TOTAL),
        blurs >= 0,
        window[0] < window[1],
        (left_out >= 0) & (left_out <= _LARGEST_TOTAL),
    )
    return all(check.all() for check in checks)
