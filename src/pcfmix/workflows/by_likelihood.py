"""The default method: the best maximum of the likelihood, turned into a `Fit`."""

import math
import warnings
from dataclasses import dataclass

import numpy as np

from pcfmix.base.errors import FitWarning
from pcfmix.data.mixture import Mixture
from pcfmix.data.model import FREE, LOG_SIGMA, LOG_WEIGHT, MEAN, Model, model_in_units
from pcfmix.data.observations import observe
from pcfmix.data.points import Points, blur_errors, join_near_ties
from pcfmix.data.summarise import summarise
from pcfmix.estimators.likelihood.maximise import maximise, summary_cells
from pcfmix.estimators.likelihood.spikes import ONE_VALUE, TOO_FINE
from pcfmix.inference.result import Fit
from pcfmix.inference.standard_errors import StandardErrors, likelihood_errors
from pcfmix.inference.verdict import Doubts, Evidence
from pcfmix.workflows.sample import Sample

# In standard errors: the blur that is worth another pass, and the blur that is worth a warning.
_REFOCUS, _WARN = 0.003, 0.05
_MOST_PASSES = 3
_EXACT_AS_LAST_RESORT = 1 << 19  # rows; sorting more would take too much memory
_HOLD_REASONS = {
    ONE_VALUE: "it sits on one isolated value, so it has no width to measure",
    TOO_FINE: "it is narrower than the bins can show, and its sigma is only an upper limit",
}


def fit_by_likelihood(sample: Sample, model: Model, k: int) -> Fit:
    source = sample.source
    focus: list[tuple[float, float]] = []
    for passes in range(1, _MOST_PASSES + 1):
        full, summary, frame = observe(source, summary_cells(k))
        inner_model = model_in_units(model, frame.unit)
        maximum = maximise(full, summary, inner_model, k)
        order = np.argsort(maximum.theta[:, MEAN], kind="stable")
        theta = maximum.theta[order]
        weights, means = np.exp(theta[:, LOG_WEIGHT]), frame.outward(theta[:, MEAN])
        sigmas = np.full(len(theta), model.known_sigma or np.exp(theta[:, LOG_SIGMA]) * frame.unit)
        blur = np.zeros(len(theta))
        if isinstance(source, Points):
            blur = blur_errors(source, weights * sample.n, means, sigmas)
        if sample.column is None or blur.max() <= _REFOCUS or passes == _MOST_PASSES:
            break
        focus += [
            (means[j] - 8 * sigmas[j], means[j] + 8 * sigmas[j])
            for j in np.flatnonzero(blur > _REFOCUS)
        ]
        source = join_near_ties(
            summarise(
                sample.column, focus, _EXACT_AS_LAST_RESORT if passes == _MOST_PASSES - 1 else 0
            )[0]
        )

    inner_errors = likelihood_errors(maximum)[order]
    errors = inner_errors * (1.0, frame.unit, frame.unit)
    remarks = sample.remarks()
    copies = np.ones(len(theta), dtype=np.int64)
    if len(theta) < k:
        # The same density with k components: the heaviest, several times over.
        heaviest = weights.argmax()
        copies[heaviest] += k - len(theta)
        errors[heaviest] = np.where(
            [not model.equal_weights, True, model.sigma_kind == FREE], np.inf, errors[heaviest]
        )
        weights, means, sigmas, errors = (
            np.repeat(a, copies, axis=0) for a in (weights / copies, means, sigmas, errors)
        )
        remarks.append(
            f"No fit with {k} distinct components is better than this one with {len(theta)}"
            + (
                ", apart from spikes on a few values or on tied ones."
                if model.sigma_kind == FREE
                else "."
            )
        )

    cautions = []
    if not maximum.converged:
        cautions.append("The fit did not converge: the likelihood is still rising slowly.")
    if blur.max() > _WARN:
        cautions.append(
            f"The sketch is too coarse for the component at {means[blur.argmax()]:g}, "
            f"whose estimates may be off by {blur.max():.1g} standard errors."
            + " Fit the values themselves, or sketch them in larger chunks."
            * (sample.column is None)
        )
    for caution in cautions:
        warnings.warn(caution, FitWarning, stacklevel=3)

    per_value = math.log(frame.unit) if isinstance(source, Points) else 0.0
    judge = _Judge(
        Evidence(summary, inner_model, theta, inner_errors), maximum.holds[order], copies
    )
    return Fit(
        Mixture(means, sigmas, weights),
        StandardErrors(*errors.T),
        sample.n,
        maximum.loglik - sample.n * per_value,
        maximum.converged,
        "likelihood",
        model,
        (*remarks, *cautions),
        judge,
    )


@dataclass(frozen=True)
class _Judge:
    """The verdict on the distinct components, carried over to the k that are reported."""

    evidence: Evidence
    holds: np.ndarray
    copies: np.ndarray

    def __call__(self) -> Doubts:
        doubts = self.evidence.doubts()
        for j, hold in enumerate(self.holds.tolist()):
            if hold in _HOLD_REASONS:
                doubts[j] = _HOLD_REASONS[hold]
            if self.copies[j] > 1:
                doubts[j] = "it is identical to another, so the data give no sign of a split"
        origins = np.repeat(np.arange(self.copies.size), self.copies).tolist()
        return {j: doubts[origin] for j, origin in enumerate(origins) if origin in doubts}
