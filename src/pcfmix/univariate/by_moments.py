"""`method="moments"` for one column: the sums, the estimator for the model, and its `Fit`."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pcfmix._util.arrays import Floats, frozen
from pcfmix._util.errors import InputError
from pcfmix.data.evidence import Setup
from pcfmix.data.gate import OPEN
from pcfmix.data.histogram import Histogram
from pcfmix.data.points import Points
from pcfmix.inference.diagnose import Doubt, NormalAssessment, where
from pcfmix.model.mixture import Mixture
from pcfmix.model.model import KNOWN, Model
from pcfmix.model.rules import LOG_SIGMA, Rules, as_theta, rules_for
from pcfmix.moments import estimate
from pcfmix.moments.covariance import estimator_covariance, natural_units
from pcfmix.moments.methods import MomentEquations, MomentSolution, choose_method
from pcfmix.moments.power_sums import Basis, hermite_sums, standard_basis
from pcfmix.notes import Note
from pcfmix.results.estimates import LEVEL, NEAR_A_TIE, normal_depth
from pcfmix.results.fit import Fit
from pcfmix.univariate.assessment import crowding
from pcfmix.univariate.fitted import FittedValues
from pcfmix.univariate.remarks import Accounts
from pcfmix.univariate.sample import Sample, check_enough
from pcfmix.univariate.solver.maximise import log_likelihood, summary_cells
from pcfmix.univariate.solver.newton import Iterate
from pcfmix.univariate.solver.observations import observe, outward_loglik
from pcfmix.univariate.solver.spikes import host_of

_STRICT_DEPTH = NEAR_A_TIE * 1.645  # one-sided, at 5%
_SKETCH_ACCURACY = 1e-6  # sigmas


class Sums(NamedTuple):
    blocks: Floats  # Σ He_m, a row for each block; one row without `confidence`
    basis: Basis
    limits: tuple[float, float]  # the range of the data
    remarks: tuple[Note, ...] = ()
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
        return Sums(blocks, basis, limits, (Note("median", remark),))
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
        text = "The moments treat each open end bin as a bin of the usual width."
        remarks.append(Note("open_bins", text))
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


@dataclass(eq=False)
class MomentAssessment(NormalAssessment):
    """`unsolved` has the estimator's own reason to doubt each component, or ""."""

    errors: Floats
    unsolved: tuple[str, ...]

    is_even = True

    def signs(self) -> Mapping[Doubt, Iterable[int]]:
        is_faint = ~(shortfalls(self.mixture, self.errors, self.model)[0] < 1)
        return {Doubt.UNSOLVED: where(np.array(self.unsolved) != ""), Doubt.FAINT: where(is_faint)}

    def compare(self, points: Set[int]) -> Mapping[int, Doubt]:
        with np.errstate(divide="ignore"):
            theta = as_theta(self.mixture)
        hosts = {host_of(theta, j): Doubt.ABSORBING for j in self.signs()[Doubt.FAINT]}
        by_gap = shortfalls(self.mixture, self.errors, self.model)[1]
        return hosts | dict.fromkeys(where(by_gap >= 1), Doubt.CROWDED)

    def explain(self, j: int, doubt: Doubt) -> str:
        return f"{self.unsolved[j] or self.reasons[doubt]}; {crowding(self.mixture, j)}."

    def extremes(self) -> list[Floats] | None:
        if self.doubts:
            return None
        # Every other mean at one limit, and its neighbours at the other.
        shift = np.zeros_like(self.errors)
        shift[:, 1] = self.errors[:, 1] * (-1.0) ** np.arange(len(shift))
        return [self.mixture.parameters + side * normal_depth(LEVEL) * shift for side in (-1, 1)]


def check_unwindowed(setup: Setup) -> None:
    """A sketch or a pilot can bring a window of its own."""
    if setup.window != OPEN:
        raise InputError("window cannot be used with method 'moments'")


def fit_by_moments(sample: Sample, model: Model, k: int, confidence: float | None) -> Fit:
    check_unwindowed(sample.evidence.setup)
    if sample.evidence.spans.size or any(sample.evidence.censored_counts):
        raise InputError("non-detects such as '<0.5' cannot be used with method 'moments'")
    check_enough(sample, model, k)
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
    remarks = [*sample.remarks, *sums.remarks, *_rival_remarks(solution)]
    if sums.doubt is not None:
        shifted = solve(sums.blocks[0] + sums.doubt).mixture
        doubt = np.abs((shifted.means - mixture.means) / mixture.sigmas).max()
        if doubt > _SKETCH_ACCURACY:
            text = (
                f"The sketch is too coarse for moments of order {method.order}: the means may be "
                f"{doubt:.0e} sigma from those that the values themselves would give."
            )
            remarks.append(Note("coarse_summary", text))

    iterate = Iterate(frame.theta(mixture.parameters), np.zeros(3), rules)
    loglik = outward_loglik(log_likelihood(full, iterate), sample.evidence, frame)
    return Fit(
        mixture=mixture,
        model=model,
        loglik=loglik,
        parameter_count=model.parameter_count(k),
        data=FittedValues(sample.evidence, mixture, np.zeros(3)),
        assessment=MomentAssessment(model, mixture, sample.n, errors, solution.doubts),
        remarks=(*remarks,),
        method="moments",
        **Accounts.of(sample.evidence, 0.0).fields(sample.unused),
        names=sample.names,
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
    covariance = estimator_covariance(
        noisy, Rules(model.sigma_kind, model.known_sigma, model.equal_weights), solution.degree
    )
    with np.errstate(over="ignore"):
        errors = (np.sqrt(np.diag(covariance)) * natural_units(noisy)).reshape(-1, 3)
    errors[:, LOG_SIGMA] *= noisy.sigmas / mixture.sigmas
    return errors


def _rival_remarks(solution: MomentSolution) -> list[Note]:
    if solution.rival is None:
        return []
    weights, means, sigmas = (
        ", ".join(f"{value:.6g}" for value in getattr(solution.rival, field))
        for field in ("weights", "means", "sigmas")
    )
    text = (
        f"Another mixture solves the moment equations too, but fits the next moment worse: "
        f"weights {weights}; means {means}; sigmas {sigmas}."
    )
    return [Note("other_solution", text)]
