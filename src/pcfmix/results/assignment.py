"""A fit's whole model, applied to rows: their densities, posteriors and components."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from pcfmix._util.arrays import Floats, Ints
from pcfmix._util.errors import InputError
from pcfmix._util.threads import map_in_order
from pcfmix.data.gate import as_numbers, is_frame, pieces, with_non_detects
from pcfmix.data.non_detects import Bounded
from pcfmix.engines import is_distributed
from pcfmix.model.gaussians import shares
from pcfmix.results.record import FitRecord

_CELLS_AT_ONCE = 1 << 17  # chosen by hand


def log_densities(terms: Floats) -> Floats:
    """From the logs of a model's terms, a row for each."""
    top = np.nan_to_num(terms.max(axis=0), neginf=0.0)
    return top + np.log(np.exp(terms - top).sum(axis=0))


def posteriors(terms: Floats) -> Floats:
    """A row that the model cannot give, such as one outside the window, is in no component."""
    totals = log_densities(terms)
    return np.where(totals == -np.inf, 0.0, np.exp(terms[:-1] - totals)).T


def likeliest(terms: Floats) -> Ints:
    labels = terms.argmax(axis=0)
    return np.where((labels < len(terms) - 1) & (terms.max(axis=0) > -np.inf), labels, -1)


def applied(fit: FitRecord, x: Any, errors: Any, reduce: Callable[[Floats], Any]) -> Any:
    """`reduce` of the terms of each value or row, in the shape of `x`."""
    if fit.mixture.means.ndim > 1 and is_frame(x):  # reading non-detects loses the columns' names
        x = fit.mixture.aligned(x)
    data = with_non_detects(x, "x")
    rows, shape = fit.mixture.rows_of(data.values if isinstance(data, Bounded) else x)
    size, sides = rows.size, np.broadcast_to(np.int8(0), (rows.size, rows.d))
    if isinstance(data, Bounded):
        sides = data.sides.reshape(sides.shape)
    sizes = as_numbers(np.nan if errors is None else errors, "errors").astype(np.float64)
    own = (rows.d,) * (1 + (sizes.ndim == 3)) * (fit.mixture.means.ndim > 1)
    if sizes.size not in (1, size * math.prod(own), *own[:1]) or (
        len(own) < 2 and (sizes < 0).any()
    ):
        raise InputError("errors must be one number, 0 or more, or one for each value")
    sizes = (
        sizes.reshape(size, *own)
        if sizes.size == size * math.prod(own)
        else np.broadcast_to(sizes.ravel(), (size, *own))
    )

    def work(part: slice) -> Any:
        with np.errstate(all="ignore"):
            return reduce(
                fit.data.log_terms(fit, Bounded(rows.read(part).values, sides[part]), sizes[part])
            )

    length = max(_CELLS_AT_ONCE // (fit.mixture.k + rows.d), 1)
    found = np.concatenate(
        list(map_in_order(work, list(pieces(range(size), length)) or [slice(0)]))
    )
    return found.reshape((*shape, *found.shape[1:]))[()]


def imputed(fit: FitRecord, x: Any, errors: Any) -> Any:
    """A row with no value, or in no component, is filled by the components' weights."""
    ordered = fit.mixture.aligned(x) if is_frame(x) else x
    rows, shape = fit.mixture.rows_of(ordered)
    chances = applied(fit, ordered, errors, _among_components).reshape(rows.size, fit.mixture.k)
    chances = np.where(np.isnan(chances), fit.mixture.weights, chances)
    parts = pieces(range(rows.size), max(_CELLS_AT_ONCE // rows.d, 1))
    filled = [fit.data.filled(fit, rows.read(part).values, chances[part]) for part in parts]
    found = np.concatenate([np.empty((0, rows.d)), *filled]).reshape(
        *shape, *fit.mixture.means.shape[1:]
    )
    if not (is_frame(x) and hasattr(x, "iloc")) or is_distributed(x):
        return found
    frame = x.copy()
    for name, column in zip(ordered.columns, found.reshape(rows.size, -1).T, strict=True):
        frame[name] = column
    return frame


def _among_components(terms: Floats) -> Floats:
    return shares(terms[:-1]).T
