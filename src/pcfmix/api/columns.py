"""Whether data have several columns, found without reading them or loading their solver."""

from typing import Any

from pcfmix._util.errors import InputError
from pcfmix.data.conditions import Conditions, check_plain
from pcfmix.data.gate import column_names, is_frame
from pcfmix.data.rows import Rows
from pcfmix.engines import column_count, is_distributed
from pcfmix.model.model import Model


def has_several_columns(data: Any, sample_weight: Any = None) -> bool:
    if is_distributed(data):
        return column_count(data, sample_weight) > 1
    if isinstance(data, list | tuple):
        first = data[0] if data else ()
        is_row = isinstance(first, list | tuple) or getattr(first, "ndim", 0) == 1
        return is_row and len(first) > 1
    if is_frame(data):
        return len(column_names(data)) > 1
    shape = getattr(data, "shape", ())
    return isinstance(data, Rows) or (isinstance(shape, tuple) and len(shape) == 2 and shape[1] > 1)


def check_for_several(model: Model, conditions: Conditions) -> None:
    """Refuse the options that only one column can have."""
    if conditions.background == "smooth":
        raise InputError("background 'smooth' cannot be used with several columns, but 'flat' can")
    check_plain(conditions._replace(background=None), "with several columns")
    if model.is_labelled:
        raise InputError(
            "a ladder, or an entry for each component in means, sigma or weights, cannot be "
            "used with several columns"
        )
