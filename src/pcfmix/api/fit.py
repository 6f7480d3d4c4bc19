"""`fit`: check the options, read the data once, and hand over to a method."""

from functools import partial
from typing import Any, Literal

from pcfmix._util.errors import InputError, warn_of
from pcfmix.api.columns import check_for_several, has_several_columns
from pcfmix.api.select import choose, sigma_models
from pcfmix.data.conditions import Conditions, Each, Pair, as_conditions, check_plain
from pcfmix.model.model import as_k, as_method, as_model
from pcfmix.model.old_family import as_shape
from pcfmix.results.fit import Fit
from pcfmix.univariate.by_moments import check_moment_options, fit_by_moments
from pcfmix.univariate.problem import fit_by_likelihood
from pcfmix.univariate.sample import Sample, as_sample, check_enough
from pcfmix.univariate.treatments import best_treatment


def fit(
    data: Any,
    k: int | None = None,
    *,
    sigma: Literal["free", "shared"] | float | Each | None = None,
    weights: Literal["free", "equal"] | Each = "free",
    means: Literal["free", "ladder"] | Each = "free",
    shape: Literal["full", "diag", "spherical"] | None = None,
    method: Literal["likelihood", "moments"] = "likelihood",
    confidence: float | None = None,
    sample_weight: Any = None,
    window: Pair | None = None,
    censor: Pair | None = None,
    errors: Any = None,
    background: Literal["auto", "flat", "smooth"] | None = "auto",
    step: Literal["auto"] | float | None = "auto",
    ties: Literal["auto"] | None = "auto",
) -> Fit:
    """Fit a mixture of `k` Gaussians. The same input gives the same answer on every run.

    Args:
        data: Values of shape (n,) or (n, d), as an array, list, pandas or Polars object;
            a `Histogram` or `Sketch`; or a Dask or Spark collection.
            NaN is missing: it is left out and counted in a note, and the rest of its row is used.
        k: The number of components, from 1 to 64. Left out, `select` chooses it by BIC.
        sigma: "free" for one each, "shared" for one unknown sigma, its known value, or a
            list with an entry for each component and None for the free ones.
            Left out, it is "free" if k is given, and otherwise chosen along with k.
        weights: "free", "equal", or such a list.
        means: "free", "ladder" for equal spacing, or such a list.
        shape: For several columns, the covariances are "full" (the default), "diag" or
            "spherical". A known sigma and the method of moments imply "spherical".
        method: "likelihood" finds the best maximum that is not a spike. "moments" solves
            moment equations: with equal weights and a known sigma, by the paper's algorithm.
        confidence: With "moments", take the median over enough random blocks for this level.
        sample_weight: The frequency of each value. Whole numbers act as repeated rows.
        window: (low, high), each a number or None. Only values inside could be seen, or
            should be used. Weights refer to the whole population.
        censor: (low, high). A value at a limit means "there or beyond".
        errors: The known standard deviation of each value, or one for all. Sigmas are then
            the components' own widths, and may be 0.
        background: "flat" or "smooth" fits one under the peaks. "auto" uses one, and sets
            outliers aside, only against far scatter. None does neither.
        step: The recording step, by default found from the values. None takes them as exact.
        ties: "auto" sets aside a pile-up on one value. None keeps it.

    Lists, ladders, `confidence`, `window`, `censor`, `errors`, a given `step` and a smooth
    background are for one column only.

    Raises:
        InputError: The data or an option cannot be used.
    """
    if as_method(method) == "likelihood" and confidence is not None:
        raise InputError("confidence applies only to method 'moments'")
    conditions = as_conditions(window, censor, errors, background, step, ties)
    model = as_model(sigma, weights, means, k if k is None else as_k(k), errors is not None)
    k = model.listed_k if k is None else as_k(k)
    as_shape(shape)
    if k is None:
        if method == "moments":
            raise InputError("method 'moments' needs k; only the default method can choose it")
        models = sigma_models(model, sigma)
        return choose(data, sample_weight, models, conditions, None, "bic", shape).best
    if has_several_columns(data, sample_weight):
        check_for_several(model, conditions)
        # Loaded here, so that a fit of one column does not wait for them.
        from pcfmix.multivariate import by_moments
        from pcfmix.multivariate import problem as table

        rows = table.open_rows(data, sample_weight, model)
        if method == "likelihood":
            return _warned(*table.fit_table(rows, model, shape, background, k))
        if confidence is not None:
            raise InputError("confidence cannot be used with several columns")
        check_plain(conditions, "with method 'moments'")
        return by_moments.fit_by_moments(rows, model, shape, k)
    if method == "moments":
        check_moment_options(model, k, confidence)
        check_plain(conditions, "with method 'moments'")
        sample = as_sample(data, sample_weight, Conditions())
        check_plain(Conditions(sample.evidence.setup.window), "with method 'moments'")
        check_enough(sample, model, k)
        return fit_by_moments(sample, model, k, confidence)

    def solve(size: int, sample: Sample) -> tuple[Fit, list[str]]:
        check_enough(sample, model, size)
        return fit_by_likelihood(sample, model, size)

    smaller = [partial(solve, size) for size in range(k - 1, 0, -1) if model.is_nested]
    sample = as_sample(data, sample_weight, conditions)
    return _warned(*best_treatment(sample, background, partial(solve, k), smaller))


def _warned(result: Fit, cautions: list[str]) -> Fit:
    warn_of(cautions, stacklevel=3)
    return result
