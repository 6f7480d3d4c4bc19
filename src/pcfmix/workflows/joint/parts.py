"""The groups as they were given, and the checks that one group passes or fails alone."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from pcfmix.base.errors import InputError
from pcfmix.base.gate import as_numbers
from pcfmix.data.histogram import Histogram
from pcfmix.data.model import is_list
from pcfmix.data.summary.sketch import Sketch
from pcfmix.engines import is_distributed

Read = TypeVar("Read")


class Part(NamedTuple):
    data: Any
    sample_weight: Any
    errors: Any


def as_parts(every: Sequence[Any], sample_weight: Any, errors: Any) -> list[Part]:
    def for_each(option: Any, name: str, is_common: bool) -> Sequence[Any]:
        if is_common:
            return [option] * len(every)
        if not (is_list(option) or np.ndim(option) == 2) or len(option) != len(every):
            raise InputError(f"{name} must have an array for each of the {len(every):,} groups")
        return list(option)

    if any(map(is_distributed, every)):
        raise InputError("a joint fit needs its groups in memory, or as sketches")
    is_one = not is_list(errors) and np.ndim(errors) == 0
    each = for_each(errors, "errors", is_one)
    if not (is_one or all(map(np.ndim, each))):
        raise InputError("errors must be one number for all the groups, or an array for each")
    weights = for_each(sample_weight, "sample_weight", sample_weight is None)
    return list(map(Part, every, weights, each))


def usual_width(parts: Sequence[Part]) -> int:
    """The number of columns that most of the groups have."""
    widths = Counter(filter(None, (_width(part.data) for part in parts)))
    return widths.most_common(1)[0][0] if widths else 1


def read_each(
    parts: Sequence[Part], d: int, read: Callable[[Part], Read]
) -> tuple[dict[int, Read], dict[int, str]]:
    """The groups that can be read, and why each of the others cannot."""
    found, reasons = {}, {}
    for i, part in enumerate(parts):
        try:
            if isinstance(part.data, InputError):  # found while the groups were being split
                raise part.data
            if (width := _width(part.data)) not in (None, d):
                raise InputError(f"it has {width} columns, and most groups have {d}")
            found[i] = read(part)
        except InputError as error:
            reasons[i] = str(error)
    if not found:
        raise InputError(f"no group can be used: {reasons.get(0, 'there are none')}")
    return found, reasons


def _width(data: Any) -> int | None:
    """None if the data are empty or unreadable."""
    if isinstance(data, Histogram | Sketch):
        return 1
    try:
        shape = data.shape if hasattr(data, "shape") else as_numbers(data, "data").shape
    except InputError:
        return None
    return (*shape, 1)[1] if shape and shape[0] else None
