"""The sums that a moment method needs, from raw values, a Sketch or a Histogram."""

import math
from typing import NamedTuple

import numpy as np

from pcfmix.base.arrays import Floats, frozen
from pcfmix.base.errors import InputError
from pcfmix.data.histogram import Histogram
from pcfmix.data.points import Points
from pcfmix.estimators.moments import estimate
from pcfmix.estimators.moments.power_sums import Basis, hermite_sums, standard_basis
from pcfmix.workflows.preparing.sample import Sample


class Sums(NamedTuple):
    blocks: Floats  # Σ He_m, a row for each block; one row without `confidence`
    basis: Basis
    limits: tuple[float, float]  # the range of the data
    remarks: tuple[str, ...] = ()
    bin_width: float = 0.0
    doubt: Floats | None = None  # about how far a Sketch's sums are from those of its values


def gather_sums(sample: Sample, sigma: float, order: int, confidence: float | None) -> Sums:
    """Sum the polynomials that remove a blur of `sigma`, up to this order."""
    source, column = sample.source, sample.column
    if confidence is not None and column is None:
        raise InputError(
            "confidence needs the raw values, which a Sketch or Histogram has not kept"
        )
    if isinstance(source, Histogram):
        return _histogram_sums(source, sigma, order)
    assert isinstance(source, Points)  # moments take no errors
    basis = standard_basis(source.values, source.weights, sigma)
    limits = float(source.values[0]), float(source.values[-1])
    if column is not None and confidence is not None:
        count = estimate.block_count(math.log1p(-confidence))
        blocks = estimate.block_sums(column, basis, order, count)
        if blocks[:, 0].min() < order:
            raise InputError(
                f"too few values: confidence {confidence:g} takes {count} blocks of at least "
                f"{order} values each, and n is {sample.n:g}"
            )
        remark = f"Each estimate is the median over {count} random blocks of the values."
        return Sums(blocks, basis, limits, (remark,))
    if column is not None and source.blurs.any():
        return Sums(estimate.column_sums(column, basis, order)[None], basis, limits)
    return _point_sums(source, basis, order, limits)


def _point_sums(points: Points, basis: Basis, order: int, limits: tuple[float, float]) -> Sums:
    sums = hermite_sums(points.values, points.weights, basis, order)
    lost = estimate.sums_lost_in_cells(points, basis, order)
    # The correction is good to about a tenth of its size.
    return Sums((sums + lost)[None], basis, limits, doubt=0.1 * lost if lost.any() else None)


def _histogram_sums(histogram: Histogram, sigma: float, order: int) -> Sums:
    edges = histogram.closed_edges()
    widths = np.diff(edges)
    width = float(widths.mean())
    if np.ptp(widths) > 1e-3 * width:
        raise InputError("method 'moments' needs bins of equal width; the default method does not")
    remarks = []
    if histogram.counts[np.isinf(np.diff(histogram.edges))].any():
        remarks.append("The moments treat each open end bin as a bin of the usual width.")
    centres = frozen(edges[:-1] + widths / 2)
    basis = standard_basis(centres, histogram.counts, sigma)
    sums = hermite_sums(centres, histogram.counts, basis, order)
    sums = estimate.sheppard_corrected(sums, width / basis.spread)
    used = np.flatnonzero(histogram.counts)
    limits = float(edges[used[0]]), float(edges[used[-1] + 1])
    return Sums(sums[None], basis, limits, (*remarks,), width)
