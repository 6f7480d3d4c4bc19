"""`method="moments"`: the moment estimator for the model, turned into a `Fit`."""

import math
from collections import Counter

import numpy as np

from pcfmix.base.arrays import Floats
from pcfmix.base.errors import InputError, warn_of
from pcfmix.base.gate import is_number_between
from pcfmix.data.frame import LOG_SIGMA
from pcfmix.data.mixture import Mixture
from pcfmix.data.model import (
    Model,
)
from pcfmix.data.observations import observe, outward_loglik
from pcfmix.data.rules import Rules, rules_for
from pcfmix.estimators.likelihood.maximise import log_likelihood, summary_cells
from pcfmix.estimators.likelihood.surface import Spot
from pcfmix.estimators.moments.information import estimator_covariance, natural_units
from pcfmix.estimators.moments.methods import Problem, Solution, choose_method
from pcfmix.inference.moment_verdict import MomentAssessment, moment_doubts
from pcfmix.inference.result import Fit
from pcfmix.inference.sentences import OnData
from pcfmix.inference.standard_errors import StandardErrors
from pcfmix.workflows.moment_sums import gather_sums
from pcfmix.workflows.preparing.sample import Sample

_SKETCH_ACCURACY = 1e-6  # sigmas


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

    def solve(row: Floats) -> Solution:
        return method.solve(Problem(row, sums.basis, k, sums.limits))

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

    spot = Spot(frame.theta(mixture.parameters), np.zeros(3), rules)
    loglik = outward_loglik(log_likelihood(full, spot), sample.evidence, frame)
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


def _median(solutions: list[Solution]) -> Solution:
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
    return Solution(Mixture(*medians), degree, (*doubts,))


def _errors(solution: Solution, model: Model, bin_width: float) -> Floats:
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


def _rival_remarks(solution: Solution) -> list[str]:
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
