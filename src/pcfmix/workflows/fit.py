"""`fit`: check the options, read the data once, and hand over to a method."""

from typing import Any, Literal

from pcfmix.base.errors import InputError
from pcfmix.base.gate import as_whole_number
from pcfmix.data.model import as_model
from pcfmix.inference.result import Fit
from pcfmix.workflows.by_likelihood import fit_by_likelihood
from pcfmix.workflows.by_moments import check_moment_options, fit_by_moments
from pcfmix.workflows.sample import as_sample, check_enough

MOST_COMPONENTS = 64


def fit(
    data: Any,
    k: int,
    *,
    sigma: Literal["free", "shared"] | float = "free",
    weights: Literal["free", "equal"] = "free",
    method: Literal["likelihood", "moments"] = "likelihood",
    confidence: float | None = None,
    sample_weight: Any = None,
) -> Fit:
    """Fit a mixture of `k` Gaussians. The same input gives the same answer on every run.

    Args:
        data: Values of shape (n,) or (n, 1), as an array, list, pandas or Polars object;
            or a `Histogram`; or a `Sketch`. NaN is left out and counted in a note.
        k: The number of components, from 1 to 64.
        sigma: "free" for one each, "shared" for one unknown sigma, or its known value.
        weights: "free" or "equal".
        method: "likelihood" finds the best maximum that is not a spike. "moments" is the
            paper's algorithm, which needs equal weights and a known sigma.
        confidence: With "moments", take the median over enough random blocks for this level.
        sample_weight: The frequency of each value. Whole numbers act as repeated rows.

    Raises:
        InputError: The data or an option cannot be used.
    """
    k = as_whole_number(k, "k", 1)
    if k > MOST_COMPONENTS:
        raise InputError(f"k can be at most {MOST_COMPONENTS}, not {k}")
    model = as_model(sigma, weights)
    if method == "moments":
        check_moment_options(model, k, confidence)
    elif method != "likelihood":
        raise InputError(f"method must be 'likelihood' or 'moments', not {method!r}")
    elif confidence is not None:
        raise InputError("confidence applies only to method 'moments'")
    sample = as_sample(data, sample_weight)
    check_enough(sample, model, k)
    if method == "moments":
        return fit_by_moments(sample, model, k, confidence)
    return fit_by_likelihood(sample, model, k)
