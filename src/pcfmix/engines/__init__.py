"""Data that Dask or Spark holds. Neither library is imported until one of its collections comes."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from pcfmix.data.gate import OPEN, Limits
from pcfmix.data.sketch.sketch import Sketch
lazy from pcfmix.engines.on_dask import DaskRows
lazy from pcfmix.engines.on_spark import SparkRows
lazy from pcfmix.engines.partitioned import Partitioned

_SPARK = [("pyspark.sql", "DataFrame")]
_DASK = [("dask.array", "Array"), ("dask.dataframe", "Series"), ("dask.dataframe", "DataFrame")]


def is_distributed(data: Any) -> bool:
    """Whether `data` is a Dask array, series or frame, or a Spark DataFrame."""
    return not isinstance(data, np.ndarray) and _is_one_of(data, _SPARK + _DASK)


def is_spark(data: Any) -> bool:
    return _is_one_of(data, _SPARK)


def distributed_rows(data: Any, sample_weight: Any = None) -> Partitioned:
    """Check a collection's shape and types, without reading it, and wrap it as `Rows`."""
    if is_spark(data):
        return SparkRows(data, sample_weight)
    return DaskRows(data, sample_weight)


def column_count(data: Any, sample_weight: Any = None) -> int:
    """How many columns of values there are. One that `sample_weight` names does not count."""
    if hasattr(data, "columns"):
        has_weights = isinstance(sample_weight, str) and sample_weight in data.columns
        return len(data.columns) - 1 if has_weights else len(data.columns)
    return distributed_rows(data).d if data.ndim != 1 else 1


def sketch_distributed(
    data: Any,
    sample_weight: Any = None,
    window: Any = None,
    focus: Sequence[tuple[float, float]] = (),
    censor: Limits = OPEN,
) -> Sketch:
    """Sketch each partition where it lies, and merge the sketches in a tree.

    Each (low, high) in `focus` gets fine bins, for a component that a first pass saw too coarsely.
    """
    return distributed_rows(data, sample_weight).sketch(window, focus, censor)


def _is_one_of(data: Any, kinds: list[tuple[str, str]]) -> bool:
    # Nothing can be an instance of a class whose module has not been imported.
    classes = tuple(getattr(sys.modules.get(module), name, ()) for module, name in kinds)
    return isinstance(data, classes)
