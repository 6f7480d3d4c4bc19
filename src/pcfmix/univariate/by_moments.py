"""`method="moments"` for one column: the sums, the estimator for the model, and its `Fit`."""

import math
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pcfmix._util.arrays import Floats, frozen
from pcfmix._util.errors import InputError, warn_of
from pcfmix.data.gate import is_number_between
from pcfmix.data.histogram import Histogram
from pcfmix.data.points import Points
from pcfmix.model.mixture import Mixture
from pcfmix.model.model import KNOWN, Model
from pcfmix.model.rules import LOG_SIGMA, Rules, as_theta, rules_for
from pcfmix.moments import estimate
from pcfmix.moments.covariance import estimator_covariance, natural_units
from pcfmix.moments.methods import MomentEquations, MomentSolution, choose_method
from pcfmix.moments.power_sums import Basis, hermite_sums, standard_basis
from pcfmix.results.fit import Fit
from pcfmix.results.notes import OnData, crowding
from pcfmix.results.standard_errors import StandardErrors
from pcfmix.univariate.profile import LEVEL, normal_depth
from pcfmix.univariate.sample import Sample
from pcfmix.univariate.solver.maximise import log_likelihood, summary_cells
from pcfmix.univariate.solver.newton import Iterate
from pcfmix.univariate.solver.observations import observe, outward_loglik
from pcfmix.univariate.solver.spikes import host_of

# Near a tie it is the squared gap that is normal, so the gap's own error is half too small.
_NEAR_A_TIE = 2.0
_STRICT_DEPTH = _NEAR_A_TIE * 1.645  # one-sided, at 5%
_SKETCH_ACCURACY = 1e-6  # sigmas


class Sums(NamedTuple):
    blocks: Floats  # Σ He_m, a row for each block; one row without `confidence`
    basis: Basis
    limits: tuple[float, float]  # the range of the data
    remarks: tuple[str, ...] = ()
    bin_width: float = 0.0
    doubt: Floats | None = None  # about how far a Sketch's sums are from those of its values


def gather_sums(sample: Sample, sigma: float, order: int, confidence: float | None) -> Sums:
    """Sum the polynomials that remove Gaussian noise of `sigma`, up to this order."""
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
    if column is not None and source.cell_sigmas.any():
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


def _gap_depth(model: Model) -> float:
    """How many standard errors apart neighbours must be.

    An unknown sigma absorbs the squared gap. It is then the fourth power that is normal, which
    doubles the depth; and chance skewness is a second way to a false split.
    """
    return _STRICT_DEPTH * (1 if model.sigma_kind == KNOWN else 2.5)


def shortfalls(mixture: Mixture, errors: Floats, model: Model) -> tuple[Floats, Floats]:
    """By what factor each component's errors are too large: for its weight, and for its gaps.

    `errors` is (k, 3). A component passes where the factor is below 1.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        by_weight = _STRICT_DEPTH * errors[:, 0] / mixture.weights
        reaches = _gap_depth(model) * (errors[:-1, 1:] + errors[1:, 1:])
        ways = np.nan_to_num(
            reaches / np.abs(np.diff(mixture.parameters[:, 1:], axis=0)), nan=np.inf, posinf=np.inf
        )
    pairs = ways.min(axis=1)  # apart in mean or in sigma
    return by_weight, np.maximum(np.append(pairs, 0.0), np.append(0.0, pairs))


def moment_doubts(
    mixture: Mixture, errors: Floats, model: Model, unsolved: tuple[str, ...]
) -> dict[int, str]:
    """Why components are not resolved. `unsolved` has the estimator's own reasons, or ""."""
    by_weight, by_gap = shortfalls(mixture, errors, model)
    doubts = dict.fromkeys(np.flatnonzero(by_gap >= 1).tolist(), "its errors overlap a neighbour's")
    doubts |= dict.fromkeys(
        np.flatnonzero(~(by_weight < 1)).tolist(), "its weight is not clearly above zero"
    )
    doubts |= {j: reason for j, reason in enumerate(unsolved) if reason}
    with np.errstate(divide="ignore"):
        theta = as_theta(mixture)
    hosts = {host_of(theta, j) for j in doubts if not by_weight[j] < 1}
    return dict.fromkeys(hosts, "it would absorb a component that may not exist") | doubts


@dataclass(frozen=True)
class MomentAssessment:
    """`errors` is (k, 3), in the data's units."""

    mixture: Mixture
    errors: Floats
    doubts: dict[int, str]

    @property
    def unresolved(self) -> set[int]:
        return set(self.doubts)

    def limits(self, level: float) -> Floats:
        values, reach = self.mixture.parameters, normal_depth(level) * self.errors
        reach[list(self.doubts)] *= _NEAR_A_TIE
        low = np.maximum(values - reach, (0.0, -math.inf, 0.0))
        return np.stack([low, np.minimum(values + reach, (1.0, math.inf, math.inf))], axis=-1)

    def printed_limits(self) -> Floats:
        return self.limits(LEVEL)

    def extremes(self) -> list[Floats] | None:
        if self.doubts:
            return None
        # Every other mean at one limit, and its neighbours at the other.
        shift = np.zeros_like(self.errors)
        shift[:, 1] = self.errors[:, 1] * (-1.0) ** np.arange(len(shift))
        return [self.mixture.parameters + side * normal_depth(LEVEL) * shift for side in (-1, 1)]

    def notes(self) -> list[str]:
        return [
            f"Component {j + 1} is not resolved: {reason}; {crowding(self.mixture, j)}."
            for j, reason in sorted(self.doubts.items())
        ]


def check_moment_options(model: Model, k: int, confidence: float | None) -> None:
    if model.is_labelled:
        raise InputError(
            "method 'moments' takes no ladder, and no list of weights, means or sigmas"
        )
    choose_method(model, k)
    if confidence is not None and not is_number_between(confidence, 0.0, 1.0):
        raise InputError(f"confidence must lie between 0 and 1, such as 0.95, not {confidence!r}")


def fit_by_moments(sample: Sample, model: Model, k: int, confidence: float | None) -> Fit:
    full, _, frame = observe(sample.evidence, summary_cells(k))
    rules = rules_for(model, k, frame)
    method = choose_method(model, k)
    sums = gather_sums(sample, model.known_sigma, method.order, confidence)

    def solve(row: Floats) -> MomentSolution:
        return method.solve(MomentEquations(row, sums.basis, k, sums.limits))

    solution = _median([solve(block) for block in sums.blocks])
    mixture = solution.mixture
    errors = _errors(solution, model, sums.bin_width) / math.sqrt(sample.n)
    if len(sums.blocks) > 2:
        errors *= math.sqrt(math.pi / 2)  # a median's error, against a mean's
    remarks = [*map(OnData, sample.remarks), *sums.remarks, *_rival_remarks(solution)]
    if sums.doubt is not None:
        shifted = solve(sums.blocks[0] + sums.doubt).mixture
        doubt = np.abs((shifted.means - mixture.means) / mixture.sigmas).max()
        if doubt > _SKETCH_ACCURACY:
            remarks.append(
                f"The sketch is too coarse for moments of order {method.order}: the means may be "
                f"{doubt:.0e} sigma from those that the values themselves would give."
            )
            warn_of(remarks[-1:], stacklevel=3)

    iterate = Iterate(frame.theta(mixture.parameters), np.zeros(3), rules)
    loglik = outward_loglik(log_likelihood(full, iterate), sample.evidence, frame)
    doubts = moment_doubts(mixture, errors, model, solution.doubts)
    return Fit(
        mixture=mixture,
        stderr=StandardErrors(*errors.T),
        n=sample.n,
        loglik=loglik,
        converged=True,
        method="moments",
        model=model,
        evidence=sample.evidence,
        remarks=(*remarks,),
        assessment=MomentAssessment(mixture, errors, doubts),
        names=sample.names,
        counts_set_aside=tuple(sample.set_aside.items()),
    )


def _median(solutions: list[MomentSolution]) -> MomentSolution:
    """The median of each parameter over the blocks. A doubt stands if half of them have one."""
    if len(solutions) == 1:
        return solutions[0]
    mixtures = [one.mixture for one in solutions]
    medians = np.median([(one.means, one.sigmas, one.weights) for one in mixtures], axis=0)
    doubts = []
    for reasons in zip(*(one.doubts for one in solutions), strict=True):
        counts = Counter(filter(None, reasons))
        doubts.append(counts.most_common(1)[0][0] if 2 * counts.total() >= len(reasons) else "")
    degree = int(np.median([one.degree for one in solutions]))
    return MomentSolution(Mixture(*medians), degree, (*doubts,))


def _errors(solution: MomentSolution, model: Model, bin_width: float) -> Floats:
    """√n times the errors of each weight, mean and sigma, by the delta method: shape (k, 3)."""
    mixture = solution.mixture
    # Binning adds noise, although Sheppard's correction has removed its bias.
    noisy = Mixture(
        mixture.means, np.hypot(mixture.sigmas, bin_width / math.sqrt(12)), mixture.weights
    )
    covariance = estimator_covariance(noisy, Rules(*model[:3]), solution.degree)
    with np.errstate(over="ignore"):
        errors = (np.sqrt(np.diag(covariance)) * natural_units(noisy)).reshape(-1, 3)
    errors[:, LOG_SIGMA] *= noisy.sigmas / mixture.sigmas
    return errors


def _rival_remarks(solution: MomentSolution) -> list[str]:
    if solution.rival is None:
        return []
    weights, means, sigmas = (
        ", ".join(f"{value:.6g}" for value in getattr(solution.rival, field))
        for field in ("weights", "means", "sigmas")
    )
    return [
        f"Another mixture solves the moment equations too, but fits the next moment worse: "
        f"weights {weights}; means {means}; sigmas {sigmas}."
    ]
