"""`fit`, `select` and `sketch`: the verbs for one set of data."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal

from pcfmix._util.errors import warn_of
from pcfmix.api.options import as_request
from pcfmix.api.solve import find_fit, find_selection, prepared
from pcfmix.data.conditions import Each, Pair
from pcfmix.data.sketch.sketch import Sketch
from pcfmix.engines import is_distributed, sketch_distributed
from pcfmix.notes import cautions_among
from pcfmix.results.fit import Fit
from pcfmix.results.selection import Selection


def fit(
    data: Any,
    k: int | None = None,
    *,
    sigma: Literal["free", "shared"] | float | Each | None = None,
    weights: Literal["free", "equal"] | Each | None = None,
    means: Literal["free", "ladder"] | Each | None = None,
    family: str | None = None,
    log: bool | Sequence[int | str] | None = None,
    shape: str | Sequence[str] | None = None,
    method: Literal["likelihood", "moments"] = "likelihood",
    confidence: float | None = None,
    sample_weight: Any = None,
    window: Pair | None = None,
    censor: Pair | None = None,
    errors: Any = None,
    labels: Any = None,
    background: Literal["auto", "flat", "smooth"] | None = "auto",
    step: Literal["auto"] | float | None = "auto",
    ties: Literal["auto"] | None = "auto",
) -> Fit:
    """Fit a mixture of `k` components. The same input gives the same answer on every run.

    Parameters
    ----------
    data : array of shape (n,) or (n, d)
        Or a list, a pandas, Polars or Arrow object, a `Histogram` or `Sketch`, or a Dask or Spark
        collection. NaN is missing: it is counted in a note, and the rest of its row is used.
    k : int, optional
        The number of components, from 1 to 64. Left out, it is chosen by BIC.
    sigma : {"free", "shared"}, float or list, optional
        One each, one unknown for all, its known value, or an entry for each component with None
        for the free ones. Left out, it is "free" if k is given, and otherwise chosen with k.
    weights : {"free", "equal"} or list, default "free"
    means : {"free", "ladder"} or list, default "free"
        On a ladder they are equally spaced.
    family : {"gaussian", "t", "skewed", "gamma", "auto"}, optional
        The components' shape: for several columns, "gaussian" or "t". Left out, it is chosen along
        with k, and is "gaussian" if k, `sigma`, `weights`, `means`, `shape` or `errors` is given.
        Naming a family asserts it, so the verdict asks no more whether one skewed population would
        do.
    log : bool or list of columns, optional
        Whether the logarithms of the values have that shape. Left out, it is chosen whenever
        the family is. Options and results stay in the data's units, but for a given `sigma`.
    shape : str or list of str, optional
        Of the covariances, for several columns: "shrunk", "full", "diag", "spherical", or one of
        mclust's 14 names, such as "VEV". Among a list, or "all" of those 14, BIC chooses. Left out,
        it is "shrunk"; "full" if `sigma` is given; and "spherical" for a known sigma or moments.
    method : {"likelihood", "moments"}, default "likelihood"
        The best maximum that is not a spike, or a solution of moment equations. With equal
        weights and a known sigma, "moments" is the paper's algorithm.
    confidence : float, optional
        With "moments", take the median over enough random blocks for this level.
    sample_weight : array of shape (n,), optional
        Whole numbers act as repeated rows. Others are sampling weights, whose scale changes
        nothing, and errors are then by the sandwich.
    window : (low, high), optional
        Only values inside could be seen, or should be used. A side may be None. Weights refer to
        the whole population.
    censor : (low, high), optional
        A value at a limit means "there or beyond". A side may be an array, with a limit for each
        row. Text such as "<0.5" among the data means the same.
    errors : float or array of shape (n,), optional
        Each value's known standard deviation. Sigmas are then the components' own, and may be 0.
        For several columns: of shape (d,) or (n, d), covariances (n, d, d), or a frame's columns
        by name.
    labels : array of shape (n,) or str, optional
        Each row's known component, with None, NaN or -1 where it is unknown; or a frame's column.
        The first components are then those of the labels, in sorted order.
    background : {"auto", "flat", "smooth", None}, default "auto"
        "auto" adds a term for outliers, if some row is improbable and the term wins by BIC.
    step : "auto", float or None, default "auto"
        The recording step. "auto" also finds uneven steps and heaping. None takes values as exact.
    ties : "auto" or None, default "auto"
        "auto" fits a pile-up as censored values or as a group of its own, takes a code for a
        missing cell, and counts copies of a row once.

    Returns
    -------
    Fit

    Raises
    ------
    InputError
        If the data or an option cannot be used, or two options do not combine.

    Examples
    --------
    >>> import pcfmix as pm
    >>> fit = pm.fit(pm.Mixture([0, 5], weights=[3, 7]).sample(5000, rng=1))
    >>> fit.k, fit.weights.round(1).tolist()
    (2, [0.3, 0.7])
    """
    options = dict(locals())
    del options["data"], options["sample_weight"]
    request, data, sample_weight = prepared(as_request(**options), data, sample_weight, labels)
    result = find_fit(request, data, sample_weight)
    warn_of(cautions_among(result.remarks), stacklevel=2)
    return result


def select(
    data: Any,
    ks: Iterable[int] | None = None,
    *,
    sigma: Literal["free", "shared"] | float | Each | None = None,
    weights: Literal["free", "equal"] | Each | None = None,
    means: Literal["free", "ladder"] | Each | None = None,
    family: str | None = None,
    log: bool | Sequence[int | str] | None = None,
    shape: str | Sequence[str] | None = None,
    criterion: Literal["bic", "icl", "test"] = "bic",
    sample_weight: Any = None,
    window: Pair | None = None,
    censor: Pair | None = None,
    errors: Any = None,
    labels: Any = None,
    background: Literal["auto", "flat", "smooth"] | None = "auto",
    step: Literal["auto"] | float | None = "auto",
    ties: Literal["auto"] | None = "auto",
) -> Selection:
    """Fit each number of components, and choose among them.

    The options that are not listed are those of `fit`. Every k has the same automatic terms.
    A `FitWarning` and a note say so if the largest k tried is the one chosen.

    Parameters
    ----------
    ks : iterable of int, optional
        The values of k to try. By default 1 to 9, and larger ones that may win.
    sigma : optional
        As for `fit`. Left out, both "shared" and "free" are tried.
    criterion : {"bic", "icl", "test"}, default "bic"
        ICL counts overlap against a fit. "test" adds components while a bootstrap
        likelihood-ratio test asks for one at the 5% level.

    Returns
    -------
    Selection

    Examples
    --------
    >>> import pcfmix as pm
    >>> pm.select(pm.Mixture([0, 5, 10]).sample(900, rng=1), range(1, 6)).k
    3
    """
    options = dict(locals())
    del options["data"], options["sample_weight"]
    if (request := as_request(**options)).k:  # from a list with an entry for each component
        request = request._replace(k=None, ks=[request.k])
    request, data, sample_weight = prepared(request, data, sample_weight, labels)
    result = find_selection(request, data, sample_weight, True)
    warn_of(cautions_among(result.best.remarks), stacklevel=2)
    return result


def sketch(
    data: Any,
    sample_weight: Any = None,
    *,
    window: tuple[float | None, float | None] | None = None,
) -> Sketch:
    """Summarise one column of values in one pass, on all cores or on a cluster's workers.

    Parameters
    ----------
    data : array of shape (n,)
        Or a list, a pandas or Polars object, a Dask collection or a Spark DataFrame.
    sample_weight : array of shape (n,), optional
        Frequencies, or sampling weights. For a Dask or Spark frame, a column's name.
    window : (low, high), optional
        Values outside are only counted. A side may be None.

    Returns
    -------
    Sketch

    Examples
    --------
    >>> import pcfmix as pm
    >>> (pm.sketch([1.0, 2.0]) + pm.sketch([5.0])).n
    3
    """
    if is_distributed(data):
        return sketch_distributed(data, sample_weight, window)
    return Sketch(window).update(data, sample_weight)
