"""`fit`: check the options, read the data once, and hand over to a method."""

import warnings
from typing import Any, Literal

from pcfmix.base.errors import FitWarning, InputError
from pcfmix.data.model import as_k, as_method, as_model
from pcfmix.inference.result import Fit
from pcfmix.workflows.by_likelihood import fit_by_likelihood
from pcfmix.workflows.by_moments import check_moment_options, fit_by_moments
from pcfmix.workflows.sample import as_sample, check_enough
from pcfmix.workflows.select import select


def fit(
    data: Any,
    k: int | None = None,
    *,
    sigma: Literal["free", "shared"] | float | None = None,
    weights: Literal["free", "equal"] = "free",
    method: Literal["likelihood", "moments"] = "likelihood",
    confidence: float | None = None,
    sample_weight: Any = None,
) -> Fit:
    """Fit a mixture of `k` Gaussians. The same input gives the same answer on every run.

    Args:
        data: Values of shape (n,) or (n, 1), as an array, list, pandas or Polars object;
            or a `Histogram`; or a `Sketch`. NaN is left out and counted in a note.
        k: The number of components, from 1 to 64. Left out, `select` chooses it by BIC.
        sigma: "free" for one each, "shared" for one unknown sigma, or its known value.
            Left out, it is "free" if k is given, and otherwise chosen along with k.
        weights: "free" or "equal".
        method: "likelihood" finds the best maximum that is not a spike. "moments" solves
            moment equations: with equal weights and a known sigma, by the paper's algorithm.
        confidence: With "moments", take the median over enough random blocks for this level.
        sample_weight: The frequency of each value. Whole numbers act as repeated rows.

    Raises:
        InputError: The data or an option cannot be used.
    """
    if as_method(method) == "likelihood" and confidence is not None:
        raise InputError("confidence applies only to method 'moments'")
    if k is None:
        if method == "moments":
            raise InputError("method 'moments' needs k; only the default method can choose it")
        return select(data, sigma=sigma, weights=weights, sample_weight=sample_weight).best
    k, model = as_k(k), as_model(sigma, weights)
    if method == "moments":
        check_moment_options(model, k, confidence)
    sample = as_sample(data, sample_weight)
    check_enough(sample, model, k)
    if method == "moments":
        return fit_by_moments(sample, model, k, confidence)
    result, cautions = fit_by_likelihood(sample, model, k)
    for caution in cautions:
        warnings.warn(caution, FitWarning, stacklevel=2)
    return result
