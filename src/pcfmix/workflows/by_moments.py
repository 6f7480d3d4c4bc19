"""`method="moments"`: the paper's estimator, turned into a `Fit`."""

import math
import warnings

import numpy as np

from pcfmix.base.arrays import frozen
from pcfmix.base.errors import FitWarning, InputError
from pcfmix.base.gate import is_number_between
from pcfmix.data.histogram import Histogram
from pcfmix.data.mixture import Mixture
from pcfmix.data.model import KNOWN, Model, model_in_units
from pcfmix.data.observations import observe
from pcfmix.data.points import Points
from pcfmix.estimators.likelihood.maximise import log_likelihood, summary_cells
from pcfmix.estimators.moments import estimate
from pcfmix.estimators.moments.covariance import moment_covariance
from pcfmix.estimators.moments.polynomial import Complexes
from pcfmix.estimators.moments.power_sums import hermite_sums, standard_basis
from pcfmix.inference.result import Fit
from pcfmix.inference.standard_errors import StandardErrors
from pcfmix.inference.verdict import STRICT_LEVEL, crowded
from pcfmix.workflows.sample import Sample

MOST_COMPONENTS = 30  # float64 loses the roots of equally spaced means at about 36
_SKETCH_ACCURACY = 1e-6  # sigmas


def check_moment_options(model: Model, k: int, confidence: float | None) -> None:
    if model.sigma_kind != KNOWN or not model.equal_weights:
        raise InputError("method 'moments' needs weights 'equal' and a known sigma (a number)")
    if k > MOST_COMPONENTS:
        raise InputError(f"method 'moments' takes k up to {MOST_COMPONENTS}, not {k}")
    if confidence is not None and not is_number_between(confidence, 0.0, 1.0):
        raise InputError(f"confidence must lie between 0 and 1, such as 0.95, not {confidence!r}")


def fit_by_moments(sample: Sample, model: Model, k: int, confidence: float | None) -> Fit:
    sigma, source = model.known_sigma, sample.source
    full, _, frame = observe(source, summary_cells(k))
    inner_model = model_in_units(model, frame.unit)
    remarks = sample.remarks()
    noise = sigma
    if confidence is not None:
        roots = _block_roots(sample, sigma, k, confidence)
        remarks.append(f"Each mean is the median over {len(roots)} random blocks of the values.")
    elif isinstance(source, Histogram):
        roots, width = _histogram_roots(source, sigma, k, remarks)
        noise = math.hypot(sigma, width / math.sqrt(12))
    else:
        roots = _point_roots(sample, source, sigma, k, remarks)

    # A complex pair says that two means are not told apart at this n. Both get its real part.
    means = np.median(roots.real, axis=0)
    variances = np.diag(moment_covariance((means - means[0]) / noise)) / sample.n
    if len(roots) > 2:
        variances = variances * math.pi / 2  # a median's variance, against a mean's
    errors = np.zeros((k, 3))
    errors[:, 1] = noise * np.sqrt(np.where(np.isnan(variances), np.inf, variances))
    mixture = Mixture(means, sigma)
    doubts = crowded(means, mixture.sigmas, errors, STRICT_LEVEL)
    for j in np.flatnonzero((roots.imag != 0).mean(axis=0) >= 0.5).tolist():
        doubts[j] = "its root is complex at this sample size, and the real part is shown"

    theta = np.zeros((k, 3))
    theta[:, 1], theta[:, 2] = frame.inward(means), math.log(inner_model.known_sigma)
    per_value = math.log(frame.unit) if isinstance(source, Points) else 0.0
    loglik = log_likelihood(full, inner_model, theta) - sample.n * per_value
    stderr = StandardErrors(*errors.T)
    return Fit(mixture, stderr, sample.n, loglik, True, "moments", model, (*remarks,), doubts.copy)


def _point_roots(
    sample: Sample, points: Points, sigma: float, k: int, remarks: list[str]
) -> Complexes:
    basis = standard_basis(points.values, points.weights, sigma)
    if sample.column is not None and points.blurs.any():
        return estimate.roots_from_sums(estimate.column_sums(sample.column, basis, k), basis)[None]
    sums = hermite_sums(points.values, points.weights, basis, k)
    roots = estimate.roots_from_sums(sums, basis)
    if points.blurs.any():
        uncorrected = roots
        roots = estimate.roots_from_sums(
            sums + estimate.sums_lost_in_cells(points, basis, k), basis
        )
        # The correction is good to about a tenth of its size.
        doubt = 0.1 * np.abs(roots - uncorrected).max() / sigma
        if doubt > _SKETCH_ACCURACY:
            remarks.append(
                f"The sketch is too coarse for moments of order {k}: the means may be "
                f"{doubt:.0e} sigma from those that the values themselves would give."
            )
            warnings.warn(remarks[-1], FitWarning, stacklevel=4)
    return roots[None]


def _histogram_roots(
    histogram: Histogram, sigma: float, k: int, remarks: list[str]
) -> tuple[Complexes, float]:
    edges = histogram.closed_edges()
    widths = np.diff(edges)
    width = float(widths.mean())
    if np.ptp(widths) > 1e-3 * width:
        raise InputError("method 'moments' needs bins of equal width; the default method does not")
    is_open = np.isinf(np.diff(histogram.edges))
    if histogram.counts[is_open].any():
        remarks.append("The moments treat each open end bin as a bin of the usual width.")
    centres = frozen(edges[:-1] + widths / 2)
    basis = standard_basis(centres, histogram.counts, sigma)
    sums = hermite_sums(centres, histogram.counts, basis, k)
    sums = estimate.sheppard_corrected(sums, width / basis.spread)
    return estimate.roots_from_sums(sums, basis)[None], width


def _block_roots(sample: Sample, sigma: float, k: int, confidence: float) -> Complexes:
    if sample.column is None or not isinstance(sample.source, Points):
        raise InputError(
            "confidence needs the raw values, which a Sketch or Histogram has not kept"
        )
    blocks = estimate.block_count(confidence)
    basis = standard_basis(sample.source.values, sample.source.weights, sigma)
    sums = estimate.block_sums(sample.column, basis, k, blocks)
    if sums[:, 0].min() < k:
        raise InputError(
            f"too few values: confidence {confidence:g} takes {blocks} blocks of at least "
            f"k = {k} values each, and n is {sample.n:g}"
        )
    return np.array([estimate.roots_from_sums(block, basis) for block in sums])
