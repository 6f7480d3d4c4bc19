"""The log-likelihood of components of any families, with its exact gradient and Hessian."""

import math
from typing import NamedTuple

import numpy as np

from pcfmix._compiled.jit import helper, summing_helper
from pcfmix._compiled.simd import exp, log
from pcfmix._util.arrays import Floats
from pcfmix.univariate.solver.families import densities, quadrature
from pcfmix.univariate.solver.families.densities import (
    BACKGROUND,
    BENDS,
    FIELD_COUNTS,
    FIELDS,
    IS_LOG,
    KIND,
    PAGE,
    PLACE,
    SLOPES,
    STRIDE,
    TERM,
)
from pcfmix.univariate.solver.observations import COUNT, LOWER, UPPER, VARIANCE

COUNTS, GRADIENT = -2, -1  # the rows of the derivatives after the Hessian's
_NEGLIGIBLE = 1e-25  # of one value
_BLOCK = 160  # so that a block's pages stay in cache
_NODES, _BINS, _MIXTURE = -3, -2, -1  # the pages after the components'
_LOGS, _LARGEST, _SUM, _WEIGHTS, _SHARES = (STRIDE * row for row in range(5))  # of the mixture's


class Cells(NamedTuple):
    """Points and bins together, in the solver's frame.

    Attributes:
        values, weights, variances: The points. Variances, of their errors, may be empty.
        bins: Rows of LOWER edge, UPPER edge, COUNT and VARIANCE. The last ones are the window, with
            negative counts, since the chance of falling in it divides the likelihood.
        places, finest: Where the data lie, and the least width that can be judged near each place.
        support: The background's limits and its number of terms. Empty without one.
        ranges: The least and the largest place, and below them the same for their logarithms.
        zero: Where 0 is in the frame.
        least_error: A small one of the values' errors, or 0.
        offset: What turns the bins' probabilities into densities.
    """

    values: Floats
    weights: Floats
    variances: Floats
    bins: Floats
    places: Floats
    finest: Floats
    support: Floats
    ranges: Floats
    zero: float
    least_error: float
    total: float
    offset: float


def new_pages(rows: int) -> Floats:
    return np.empty((rows + 3, PAGE))


@helper
def evaluate(cells: Cells, theta: Floats, pages: Floats, out: Floats) -> float:
    """The first rows of `out` get the lower triangle of minus the Hessian, with FIELDS rows for
    each row of `theta`. Row COUNTS gets the values that each accounts for, and then those expected.

    Only the ratios of the weights matter.
    """
    rows, mixture, bins = theta.shape[0], pages[_MIXTURE], cells.bins
    for row in range(FIELDS * rows):
        out[row, : row + 1] = 0.0
        out[COUNTS, row] = out[GRADIENT, row] = 0.0
    has_errors, loglik, points = cells.variances.size > 0, cells.offset, cells.values.size
    measured = bins.shape[1]
    while measured and bins[COUNT, measured - 1] < 0.0:
        measured -= 1
    start = 0
    while start < points + bins.shape[1]:
        first = start - points
        end = points if first < 0 else points + (measured if first < measured else bins.shape[1])
        count = min(end - start, _BLOCK)
        for i in range(count):
            mixture[_WEIGHTS + i] = (
                cells.weights[start + i] if first < 0 else bins[COUNT, first + i]
            )
        if first < 0:
            _score_points(cells, theta, start, count, has_errors, pages)
        else:
            _score_bins(cells, theta, first, count, has_errors, pages)
        loglik += _share_out(rows, count, pages)
        _add_derivatives(theta, count, 1 if first >= measured else 0, pages, out)
        start += count
    return loglik


@helper
def _place(cells: Cells, x: float) -> float:
    """The background's t."""
    low, high = cells.support[LOWER], cells.support[UPPER]
    return math.sqrt(12.0) * ((x - low) / (high - low) - 0.5)


@helper
def _score_points(
    cells: Cells, theta: Floats, start: int, count: int, has_errors: bool, pages: Floats
) -> None:
    values, logs = cells.values[start : start + count], pages[_MIXTURE, _LOGS : _LOGS + count]
    has_logs = False
    for j in range(theta.shape[0]):
        page, is_log = pages[j], theta[j, IS_LOG] > 0.0
        if is_log and not has_logs:
            has_logs = True
            for i in range(count):
                logs[i] = log(max(values[i] - cells.zero, 1e-300))
        for i in range(count):
            page[PLACE + i] = logs[i] if is_log else values[i]
        if has_errors:
            for i in range(count):
                page[densities.VARIANCE + i] = cells.variances[start + i]
        jacobian = 0.0
        if theta[j, KIND] == BACKGROUND:
            jacobian = math.log(_place(cells, 1.0) - _place(cells, 0.0))
            for i in range(count):
                page[PLACE + i] = _place(cells, values[i])
        densities.score(theta[j], has_errors, count, page)
        for i in range(count):
            page[TERM + i] += -logs[i] if is_log else jacobian


@helper
def _score_bins(
    cells: Cells, theta: Floats, first: int, count: int, has_errors: bool, pages: Floats
) -> None:
    bins, edges = cells.bins, pages[_BINS]
    for j in range(theta.shape[0]):
        for i in range(count):
            edges[quadrature.BLUR + i] = bins[VARIANCE, first + i]
            for side in range(2):
                edge = bins[side, first + i]
                if theta[j, KIND] == BACKGROUND:
                    edge = min(max(_place(cells, edge), -math.sqrt(3.0)), math.sqrt(3.0))
                elif theta[j, IS_LOG] > 0.0:
                    edge = math.log(edge - cells.zero) if edge > cells.zero else -math.inf
                edges[side * STRIDE + i] = edge
        if count == 1 and edges[quadrature.LOWER] == -math.inf == -edges[quadrature.UPPER]:
            quadrature.whole_mass(theta[j], pages[j])
        else:
            quadrature.integrate(theta[j], has_errors, count, edges, pages[_NODES], pages[j])


@summing_helper
def _share_out(rows: int, count: int, pages: Floats) -> float:
    """Turn each TERM into a responsibility, and return the block's log-likelihood."""
    mixture = pages[_MIXTURE]
    for i in range(count):
        mixture[_LARGEST + i], mixture[_SUM + i] = -1e300, 1e-300
    for j in range(rows):
        terms = pages[j, TERM : TERM + count]
        for i in range(count):
            largest = mixture[_LARGEST + i]
            mixture[_LARGEST + i] = terms[i] if terms[i] > largest else largest
    for j in range(rows):
        terms = pages[j, TERM : TERM + count]
        for i in range(count):
            terms[i] = exp(terms[i] - mixture[_LARGEST + i])
            mixture[_SUM + i] += terms[i]
    loglik = 0.0
    for i in range(count):
        loglik += mixture[_WEIGHTS + i] * (mixture[_LARGEST + i] + log(mixture[_SUM + i]))
        mixture[_SUM + i] = 1.0 / mixture[_SUM + i]
    for j in range(rows):
        terms = pages[j, TERM : TERM + count]
        for i in range(count):
            terms[i] *= mixture[_SUM + i]
    return loglik


@helper
def _add_derivatives(theta: Floats, count: int, tally: int, pages: Floats, out: Floats) -> None:
    """Minus the Hessian is Σ w·(score ⊗ score - f″/f). The rows from TERM on become the scores."""
    weights, shares = pages[_MIXTURE, _WEIGHTS : _WEIGHTS + count], pages[_MIXTURE, _SHARES:]
    ones = pages[_MIXTURE, _SUM:]
    ones[:count] = 1.0
    for j in range(theta.shape[0]):
        page, at, fields = pages[j], FIELDS * j, FIELD_COUNTS[int(theta[j, KIND])]
        responsibilities = page[TERM:]
        total = _dot(weights, responsibilities, ones)
        shares[j] = abs(total)
        out[COUNTS, at + tally] += shares[j]
        if shares[j] < _NEGLIGIBLE:
            continue
        out[GRADIENT, at] += total
        out[at, at] -= total
        for a in range(1, fields):
            for b in range(1, a + 1):
                bends = page[BENDS + (a * (a - 1) // 2 + b - 1) * STRIDE :]
                out[at + a, at + b] -= _dot(weights, responsibilities, bends)
            slopes = page[SLOPES + (a - 1) * STRIDE :]
            for i in range(count):
                slopes[i] *= responsibilities[i]
            total = _dot(weights, slopes, ones)
            out[GRADIENT, at + a] += total
            out[at + a, at] -= total
        for other in range(j + 1):
            if shares[other] < _NEGLIGIBLE:
                continue
            for a in range(fields):
                for b in range(a + 1 if other == j else FIELD_COUNTS[int(theta[other, KIND])]):
                    scores = page[TERM + a * STRIDE :], pages[other, TERM + b * STRIDE :]
                    out[at + a, FIELDS * other + b] += _dot(weights, scores[0], scores[1])


@summing_helper
def _dot(weights: Floats, first: Floats, second: Floats) -> float:
    total = 0.0
    for i in range(weights.size):
        total += weights[i] * first[i] * second[i]
    return total
