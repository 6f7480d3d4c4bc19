"""The file format of a saved fit, which docs/saved-files.md describes."""

import json
from os import PathLike

import numpy as np

from pcfmix.base.archive import damaged, read_archive, write_archive
from pcfmix.base.errors import InputError
from pcfmix.inference.result import Fit
from pcfmix.inference.saved import one_column
from pcfmix.inference.saved.fields import Fields

_KIND, _VERSION = "fit", 1
_MOST_BYTES = 1 << 28


def save_fit(fit: Fit, path: str | PathLike[str]) -> None:
    if type(fit) is not Fit:
        raise InputError("this kind of fit cannot be saved; keep its to_dict() instead")
    facts, arrays = one_column.parts_of(fit)
    if sum(array.nbytes for array in arrays.values()) > _MOST_BYTES // 2:
        raise InputError("the fit's histogram has too many bins to be saved")
    write_archive(path, _KIND, _VERSION, {"facts": np.array(json.dumps(facts)), **arrays})


def load_fit(path: str | PathLike[str]) -> Fit:
    arrays = read_archive(path, _KIND, _VERSION, _MOST_BYTES)
    try:
        return one_column.restore(Fields(json.loads(arrays["facts"].item()), arrays))
    except (LookupError, OverflowError, TypeError, ValueError, RecursionError):
        raise damaged(path, _KIND) from None
