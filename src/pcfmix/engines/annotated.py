"""Labels and errors for rows that Dask or Spark holds. They travel as further columns."""

from typing import Any

import numpy as np

from pcfmix._util.errors import InputError
from pcfmix.data.annotations import (
    MOST_CLASSES,
    coded_labels,
    named_by,
    unnamed_columns,
    with_extras,
)
from pcfmix.data.gate import as_numbers, is_frame
from pcfmix.data.rows import Rows
from pcfmix.engines import distributed_rows, is_spark
lazy from pcfmix.engines import on_dask, on_spark


def annotated_distributed(
    data: Any, sample_weight: Any, errors: Any, labels: Any, k: int | None
) -> Rows:
    """A collection's rows, with their labels and errors."""
    if not is_frame(data):
        wide, d, classes = on_dask.widened_array(data, errors, labels, k)
        return with_extras(
            distributed_rows(wide, sample_weight), d, None, classes, np.ndim(errors) == 3
        )
    for_errors, for_labels = named_by(errors, labels)
    for_weights = [sample_weight] if isinstance(sample_weight, str) else []
    names = [
        data.columns[at] for at in unnamed_columns(data, for_errors + for_labels + for_weights)
    ]
    d, each = len(names), list[Any](for_errors)
    if errors is not None and not each and np.ndim(errors) < 2:
        each = np.ravel(as_numbers(errors, "errors")).astype(float).tolist()
    if (labels is not None and not for_labels) or (errors is not None and len(each) not in (1, d)):
        raise InputError(
            "for a Dask or Spark frame, labels must name a column, and errors must give a name or "
            "a number for each column of values"
        )
    engine: Any = on_spark if is_spark(data) else on_dask
    classes, codes = tuple[str, ...](), {}
    if for_labels:
        found = engine.distinct(data, labels, MOST_CLASSES + 3)
        classes, numbers = coded_labels(found, k)
        codes = {
            label: code for label, code in zip(found, numbers.tolist(), strict=True) if code == code
        }
    wide = engine.widened(
        data, [*names, (labels, codes), *each * (d // len(each) if each else 0), *for_weights]
    )
    rows = distributed_rows(wide, wide.columns[-1] if for_weights else sample_weight)
    return with_extras(rows, d, tuple(map(str, names)), classes)
