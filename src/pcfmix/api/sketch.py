"""`sketch`: summarise values in one pass, wherever they are kept."""

from typing import Any

from pcfmix.data.sketch.sketch import Sketch
from pcfmix.engines import is_distributed, sketch_distributed


def sketch(
    data: Any,
    sample_weight: Any = None,
    *,
    window: tuple[float | None, float | None] | None = None,
) -> Sketch:
    """Summarise one column of values in one pass, on all cores or on a cluster's workers.

    Args:
        data: An array, a list, a pandas or Polars object, a Dask collection or a Spark DataFrame.
        sample_weight: The frequency of each value. For a Dask or Spark frame, a column's name.
        window: (low, high), either of which may be None. Values outside are only counted.
    """
    if is_distributed(data):
        return sketch_distributed(data, sample_weight, window)
    return Sketch(window).update(data, sample_weight)
