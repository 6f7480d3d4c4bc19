"""Where each row came from, according to a fit of those rows."""

from typing import Any

import numpy as np

from pcfmix._util.arrays import Bools, Floats
from pcfmix.data.evidence import Setup
from pcfmix.data.precision import as_stored
from pcfmix.data.screening.survey import outside
from pcfmix.multivariate.solver.layout import HIGH, LOW
from pcfmix.results.fit import Fit

_CHUNK = 1 << 16


def posteriors(fit: Fit, values: Floats, errors: Any = None) -> Floats:
    """A row for each component, and last for the background if there is one: (k or k + 1, n).

    The column of a value that is missing, or was set aside, is NaN.
    """
    shares = np.empty((fit.k + (fit.background > 0), len(values)))
    errors = np.broadcast_to(0.0 if errors is None else errors, len(values))
    for start in range(0, len(values), _CHUNK):
        part = slice(start, start + _CHUNK)
        rows = values[part] if values.ndim == 2 else _at_limits(values[part], fit.evidence.setup)
        is_used = ~_is_unused(fit, rows)
        used = rows[is_used].astype(np.float64)
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            logs = (
                _of_rows(fit, used)
                if rows.ndim == 2
                else _of_values(fit, used, errors[part][is_used])
            )
            terms = np.exp(logs - logs.max(axis=0))[: len(shares)]
            shares[:, part] = np.nan
            shares[:, part][:, is_used] = terms / terms.sum(axis=0)
    return shares


def _at_limits(values: Floats, setup: Setup) -> Floats:
    """In float64, with each value that stood for a limit made that limit."""
    widened = values.astype(np.float64)
    for limits in (setup.window, setup.censor):
        for limit, stored in zip(limits, as_stored(limits, values), strict=True):
            widened[widened == stored] = limit
    return widened


def _of_values(fit: Fit, x: Floats, errors: Floats) -> Floats:
    """The log of each component's term, and the background's, up to a constant for each value."""
    prediction, setup = fit.prediction, fit.evidence.setup
    weights, means, sigmas = fit.mixture.parameters.T[..., None]
    widths = np.hypot(sigmas, errors)
    peaks = np.log(weights / widths / np.sqrt(2 * np.pi)) - 0.5 * ((x - means) / widths) ** 2
    # The background ends at the outermost point of the summary, a little short of the values.
    background = (
        prediction.densities(x.clip(*setup.support), 0.0)[-1] if setup.background else 0 * x
    )
    logs = np.vstack([peaks, np.log(background)])
    (low, high), (floor, ceiling) = setup.window, setup.censor
    for is_censored, span in ((x <= floor, (low, floor)), (x >= ceiling, (ceiling, high))):
        if (at := np.flatnonzero(is_censored)).size:
            lower, upper = (np.full(at.size, side) for side in span)
            masses = prediction.masses(lower, upper, errors[at])
            logs[:, at] = np.where(masses.any(axis=0), np.log(masses), logs[:, at])
    return logs


def _of_rows(fit: Any, rows: Floats) -> Floats:
    """As `_of_values`. The background is flat over each column that a row has."""
    peaks = np.log(fit.mixture.posterior(rows).T)
    if not fit.background:
        return peaks
    log_volumes = ~np.isnan(rows) @ fit.assessment.log_widths
    odds = np.log(fit.background / (1 - fit.background))
    return np.vstack([peaks, odds - log_volumes - fit.mixture.logpdf(rows)])


def _is_unused(fit: Any, rows: Floats) -> Bools:
    if rows.ndim == 2:
        is_empty = np.asarray(np.isnan(rows).all(axis=1))
        if not fit.set_aside.keys() - {"missing"}:
            return is_empty
        return is_empty | outside(rows, fit.assessment.setting.columns[[LOW, HIGH], : fit.d])
    evidence, x = fit.evidence, rows.astype(np.float64)
    (low, high), (floor, ceiling) = evidence.setup.window, evidence.setup.censor
    is_far = (x < evidence.kept[0]) | (x > evidence.kept[1])
    is_unused = ~((x >= low) & (x <= high)) | (is_far & (x > floor) & (x < ceiling))
    for value in evidence.excluded:
        is_unused |= np.abs(x - value) <= 1e-13 * abs(value)  # near ties were joined
    return is_unused
