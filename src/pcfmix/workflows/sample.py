"""Whatever `fit` is given, as one kind of thing, checked to be enough for the model."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pcfmix.base.errors import InputError
from pcfmix.base.gate import Column, as_column
from pcfmix.data.histogram import Histogram
from pcfmix.data.model import KNOWN, Model
from pcfmix.data.points import Points, join_near_ties
from pcfmix.data.sketch import Sketch, as_count
from pcfmix.data.summarise import summarise


@dataclass(frozen=True)
class Sample:
    source: Points | Histogram
    n: float
    missing: float = 0
    column: Column | None = None  # the raw values, if they can be read again

    def remarks(self) -> list[str]:
        if not self.missing:
            return []
        plural = "s were" if self.missing != 1 else " was"
        return [f"{self.missing:,} missing value{plural} left out."]


def as_sample(data: Any, sample_weight: Any) -> Sample:
    if isinstance(data, Histogram | Sketch) and sample_weight is not None:
        raise InputError(
            f"a {type(data).__name__} has its own counts, so it takes no sample_weight"
        )
    if isinstance(data, Histogram):
        return Sample(data, data.n)
    if isinstance(data, Sketch):
        return Sample(join_near_ties(data.points), data.n, data.missing)
    column = as_column(data, sample_weight)
    points, missing, *_ = summarise(column)
    return Sample(join_near_ties(points), as_count(points.weights.sum()), as_count(missing), column)


def check_enough(sample: Sample, model: Model, k: int) -> None:
    """Refuse data from which k components cannot be estimated."""
    source = sample.source
    if isinstance(source, Histogram):
        distinct, kind = int(np.count_nonzero(source.counts)), "occupied bins"
        constant = "all the counts are in one bin"
    else:
        distinct, kind = source.values.size, "distinct values"
        constant = f"every value is {source.values[0]:g}" if distinct else ""
    if distinct == 0:
        cause = (
            "every value is missing (NaN)" if sample.missing else "no values, or only zero counts"
        )
        raise InputError(f"the data are empty: {cause}")
    if sample.n < max(k, 2):
        hint = "; weights and counts are frequencies, not shares" if sample.n < distinct else ""
        raise InputError(f"too few values: n = {sample.n:g} is not enough for k = {k}{hint}")
    if distinct == 1:
        raise InputError(f"the data are constant: {constant}")
    # With one value for each component, an unknown sigma would shrink to zero.
    needed = k + (model.sigma_kind != KNOWN)
    if distinct < needed:
        raise InputError(
            f"the data have only {distinct} {kind}, and k = {k} needs at least {needed}"
        )
