"""One column as a `Problem`, for a family that has no compiled solver."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress

import numpy as np

from pcfmix._util.arrays import Floats, Ints
from pcfmix._util.errors import InputError
from pcfmix.inference.objective import Objective, ObjectiveAssessment, Peaks, Search
from pcfmix.inference.problem import Problem
from pcfmix.model.mixture import Mixture
from pcfmix.model.model import Model, fill_out
from pcfmix.model.rules import LOG_SIGMA, LOG_WEIGHT, Rules, rules_for
from pcfmix.notes import NOT_CONVERGED
from pcfmix.results.estimates import Common
from pcfmix.results.fit import Fit
from pcfmix.univariate.fitted import FittedValues
from pcfmix.univariate.problem import circumstances
from pcfmix.univariate.sample import Sample, check_enough
from pcfmix.univariate.solver.admissible import standing
from pcfmix.univariate.solver.maximise import maximise, summary_cells
from pcfmix.univariate.solver.observations import (
    COUNT,
    LOWER,
    UPPER,
    Observations,
    observe,
    outward_loglik,
)
from pcfmix.univariate.solver.restrictions import confine
from pcfmix.univariate.solver.spikes import INACTIVE

_FAR = 1e50  # scales; it stands for an infinite edge


class Likelihood(Objective):
    """Of points or bins. It is less n times the mass in the window, which then comes out as 1."""

    def __init__(
        self, model: Model, data: Observations, gaussians: Callable[[int], Floats]
    ) -> None:
        super().__init__(model)
        self.data, self._gaussians = data, gaussians
        self.least[LOG_SIGMA] = math.log(np.diff(data.values).min(initial=1.0) / 8)
        lower, upper, counts = data.ends[LOWER], data.ends[UPPER], data.ends[COUNT]
        self._window = (lower[-1:], upper[-1:]) if (counts < 0).any() else None
        sides = [(lower[counts > 0], upper[counts > 0], counts[counts > 0])]
        if data.lower.size:
            sides.append((data.lower, data.upper, data.weights))
        self._bins = [np.concatenate(side) for side in zip(*sides, strict=True)]

    def evaluate(self, theta: Floats, rest: Floats) -> tuple[float, Floats, Floats]:
        data, family = self.data, self.family(rest)
        weights, means, scales = np.exp(theta[:, :1]), theta[:, 1:2], np.exp(theta[:, 2:])
        gradient, value = np.zeros((3 + rest.size, len(theta))), 0.0

        def masses(lower: Floats, upper: Floats) -> Floats:
            a, b = (((side - means) / scales).clip(-_FAR, _FAR) for side in (lower, upper))
            return weights * np.array([family.mass(a, b), *family.mass_slopes(a, b)])

        lower, upper, counts = self._bins
        if counts.size:
            terms = masses(lower, upper)
            totals = terms[0].sum(axis=0) + 1e-300
            value, gradient = counts @ np.log(totals), terms @ (counts / totals)
        if not data.lower.size:
            z = (data.values - means) / scales
            logs = np.log(weights / scales) + family.logpdf(z)
            totals = np.logaddexp.reduce(logs, axis=0)
            responsibilities = np.exp(logs - totals)
            value += data.weights @ totals
            gradient += (
                np.array([np.ones_like(z), *family.scores(z)]) * responsibilities @ data.weights
            )
        elif data.step:
            value -= data.weights.sum() * math.log(data.step)
        seen = masses(*(self._window or np.array([[-np.inf], [np.inf]])))[..., 0]
        gradient -= data.total * seen
        return (
            value - data.total * (seen[0].sum() - 1),
            gradient[:3].T.copy(),
            gradient[3:].sum(axis=1),
        )

    def starts(self, k: int, smaller: Peaks | None) -> Iterator[Peaks]:
        """The Gaussian fits with k and with more, which heavy tails take; and equal slices."""
        data = self.data
        for size in (k, k + 2):
            with suppress(InputError):
                if len(theta := self._gaussians(size)) >= k:
                    highest = np.argsort(theta[:, LOG_SIGMA] - 2 * theta[:, LOG_WEIGHT])[:k]
                    yield Peaks(theta[highest], self.first)
        below = (data.weights.cumsum() - data.weights / 2) / data.weights.sum()
        marks = np.interp((np.arange(k)[:, None] + (0.25, 0.5, 0.75)) / k, below, data.values)
        scales = np.log(
            np.maximum(marks[:, 2] - marks[:, 0], 4 * math.exp(self.least[LOG_SIGMA])) / 1.4
        )
        yield Peaks(np.column_stack([np.full(k, -math.log(k)), marks[:, 1], scales]), self.first)

    def penalty(self, peaks: Peaks) -> float:
        """As for Gaussians."""
        theta, k = peaks.theta.copy(), len(peaks.theta)
        counts = self.data.total * np.append(np.exp(theta[:, LOG_WEIGHT]), [0.0, 1.0])
        rules = Rules(self.model.sigma_kind, 0.0, False)
        return confine(self.data, rules, theta, np.full(k, INACTIVE), counts + 1e-9)


class FamilyProblem(Problem[Fit]):
    always_tried = 1  # with no scout, each k costs a whole search

    def __init__(self, sample: Sample) -> None:
        self.sample, self.n, self.repeats = sample, sample.n, sample.evidence.repeats
        self._searches: dict[Model, Search] = {}
        self._full, self._summary, self._frame = observe(
            sample.evidence, 4 * summary_cells(8, sample.n)
        )

    def check(self, model: Model, k: int) -> None:
        check_enough(self.sample, model, k)

    def standing(self, fit: Fit, best: Fit | None) -> int:
        return standing(fit.mixture.parameters, circumstances(fit))

    def fit(self, model: Model, k: int, bar: float = -math.inf) -> Fit:
        sample, frame = self.sample, self._frame
        if model not in self._searches:
            rules = rules_for(model, k, frame)

            def gaussians(size: int) -> Floats:
                size = min(size, self._summary.values.size - 1)
                return maximise(self._summary, self._summary, rules, size).theta

            full, summary = (
                Likelihood(model, data, gaussians) for data in (self._full, self._summary)
            )
            self._searches[model] = Search(full, summary)
        search = self._searches[model]
        best, family_of = search.best(k), search.objective.family

        def parameters(peaks: Peaks) -> tuple[Floats, Ints]:
            values, origins = fill_out(frame.parameters(peaks.theta), k)
            return values / (values[:, 0].sum(), 1, 1), origins

        def estimates(peaks: Peaks) -> Floats:
            family, (weights, means, scales) = family_of(peaks.rest), parameters(peaks)[0].T
            table = np.column_stack([weights, means, scales * family.deviation, scales])
            return np.append(table, family.values)

        values, origins = parameters(best)
        mixture = Mixture.from_parameters(values, family := family_of(best.rest))
        assessment = ObjectiveAssessment(model, mixture, sample.n, search, origins, estimates)
        own = zip(
            family.parameters.items(),
            family.values,
            assessment.all_errors[assessment.table.size :].tolist(),
            strict=True,
        )
        remarks = (*sample.remarks, *family.notes())
        return Fit(
            mixture=mixture,
            model=model,
            n=sample.n,
            loglik=outward_loglik(best.value, sample.evidence, frame),
            parameter_count=model.parameter_count(k),
            data=FittedValues(sample.evidence, mixture, np.zeros(3)),
            assessment=assessment,
            remarks=remarks if best.converged else (*remarks, NOT_CONVERGED),
            derived=mixture.scales[:, None],
            converged=best.converged,
            common={name: Common(p.label, value, error, True) for (name, p), value, error in own},
            counts_set_aside=tuple(sample.set_aside.items()),
            names=sample.names,
        )
