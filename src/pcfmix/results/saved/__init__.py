"""The file format of a saved fit, which docs/saved-fits.md describes."""

import json
from os import PathLike
from typing import Any

import numpy as np

from pcfmix._util.archive import damaged, read_archive, write_archive
from pcfmix._util.errors import InputError
from pcfmix.results.fit import Fit
from pcfmix.results.saved import one_column
from pcfmix.results.saved.fields import Fields
from pcfmix.results.stored import needs_data

_KIND, _VERSION = "fit", 2
_MOST_BYTES = 1 << 28


def save_fit(fit: Fit, path: str | PathLike[str], data: bool = False, force: bool = False) -> None:
    if fit.is_joint:
        raise InputError("one group of a joint fit cannot be saved; pickle it, or save the table")
    if data and not fit.has_data:
        raise needs_data("saving with data=True")
    facts, arrays = _format_for(fit.means.ndim > 1).parts_of(fit if data else fit.without_data)
    if sum(array.nbytes for array in arrays.values()) > _MOST_BYTES // 2:
        raise InputError("the fit has too many bins or parameters to be saved")
    write_archive(path, _KIND, _VERSION, {"facts": np.array(json.dumps(facts)), **arrays}, force)


def load_fit(path: str | PathLike[str]) -> Fit:
    arrays = read_archive(path, _KIND, _VERSION, _MOST_BYTES)
    try:
        fields = Fields(json.loads(arrays["facts"].item()), arrays)
        return _format_for("covariances" in arrays).restore(fields)
    except (LookupError, OverflowError, TypeError, ValueError, RecursionError):
        raise damaged(path, _KIND) from None


def _format_for(has_several_columns: bool) -> Any:
    if not has_several_columns:
        return one_column
    from pcfmix.results.saved import several_columns  # a fit of one column does without it

    return several_columns
