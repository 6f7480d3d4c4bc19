"""Every solution of Pearson's problem, where `fit` returns only the best."""

from typing import Any

import numpy as np

from pcfmix._util.errors import InputError
from pcfmix.data.gate import as_column
from pcfmix.data.sketch.summarise import summarise
from pcfmix.model.mixture import Mixture
from pcfmix.moments.estimate import column_sums
from pcfmix.moments.matching import hermite_means, nonic_candidates
from pcfmix.moments.power_sums import standard_basis


def pearson_solutions(data: Any, sample_weight: Any = None) -> list[Mixture]:
    """The two-component mixtures that have the first five moments of these values.

    The one nearest their sixth moment comes first. There may be none.
    """
    column = as_column(data, sample_weight)
    points = summarise(column).points
    if points.values.size < 3:
        raise InputError(f"the data have only {points.values.size} distinct values, and need 3")
    basis = standard_basis(points.values, points.weights, 0.0)
    target = hermite_means(column_sums(column, basis, 6), 0.0)
    exact = [one for one in nonic_candidates(target) if one.is_exact(target)]
    exact.sort(key=lambda one: float(np.abs(one.misfit(target)[-1])))
    return [one.in_units(basis) for one in exact]
