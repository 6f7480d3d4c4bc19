"""One column as a `Problem`: the best maximum of its likelihood, turned into a `Fit`."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pcfmix._util.arrays import EMPTY, Floats
from pcfmix.data.evidence import as_points
from pcfmix.data.histogram import Histogram
from pcfmix.data.points import Points, summary_bias
from pcfmix.inference.problem import Problem
from pcfmix.model.mixture import Mixture
from pcfmix.model.model import FREE, KNOWN, SHARED, Model, fill_out
from pcfmix.model.rules import MEAN, Frame, rules_for
from pcfmix.notes import NOT_CONVERGED, Note
from pcfmix.results.estimates import Common
from pcfmix.results.fit import Fit
from pcfmix.univariate.assessment import ProfileAssessment
from pcfmix.univariate.fitted import FittedValues, values_of
from pcfmix.univariate.remarks import Accounts
from pcfmix.univariate.sample import Rereader, Sample, check_enough
from pcfmix.univariate.solver.admissible import Circumstances, standing, step_count
from pcfmix.univariate.solver.maximise import (
    Maximum,
    log_likelihood,
    maximise,
    scout,
    summary_cells,
)
from pcfmix.univariate.solver.observations import Observations, observe, outward_loglik
from pcfmix.univariate.solver.search import Maxima
from pcfmix.univariate.solver.starts import MANY
from pcfmix.univariate.standard_errors import likelihood_errors, spacing_error

# In standard errors: the summary's bias that is worth another pass, and that worth a warning.
# The chunking benchmark measures what is left.
REFOCUS, _WARN = 0.003, 0.05
_EXACT_AS_LAST_RESORT = 1 << 19  # rows; sorting more would take too much memory


class _Solution(NamedTuple):
    sample: Sample
    frame: Frame
    maximum: Maximum
    bias: Floats  # see `summary_bias`


@dataclass(eq=False)
class SampleProblem(Problem[Fit]):
    """What the problems of every family share."""

    sample: Sample

    def __post_init__(self) -> None:
        self.n = self.sample.n

    def price(self, model: Model, k: int) -> float:
        evidence = self.sample.evidence
        return (model.parameter_count(k) + evidence.parameter_count) * math.log(evidence.total)

    def check(self, model: Model, k: int) -> None:
        check_enough(self.sample, model, k)


class ColumnProblem(SampleProblem):
    """Of plain Gaussians."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._observed: dict[int, tuple[Observations, Observations, Frame]] = {}
        self._scouted: dict[tuple[Model, int, int], Maxima] = {}

    def fit(self, model: Model, k: int, bar: float = -math.inf) -> Fit:
        """A fit whose log-likelihood is below `bar` is not worth reading the values again for."""
        found = _solve(self.sample.sharpest, model, k)
        loglik = outward_loglik(found.maximum.loglik, found.sample.evidence, found.frame)
        if self.sample.reread and loglik > bar:
            found = _in_focus(found, self.sample.reread, model, k)
        means = found.frame.outward(found.maximum.theta[:, MEAN])
        notes = cautions(found.maximum.converged, found.bias, means, found.sample)
        return as_fit(found.sample, model, k, found.maximum, found.frame, notes)

    def scout(self, model: Model, k: int, most: int) -> list[float]:
        if model.is_labelled or model.equal_weights:
            return []
        if (model, k, most) not in self._scouted:
            if most not in self._observed:
                cells = summary_cells(most, self.n)
                self._observed[most] = observe(self.sample.evidence, cells, k=most)
            _, summary, frame = self._observed[most]
            self._scouted[model, k, most] = scout(summary, rules_for(model, k, frame), k)
        return self._scouted[model, k, most].logliks[1 : k + 1].tolist()

    def glimpse(self, model: Model, k: int) -> tuple[Floats, float] | None:
        """The parameters of the best that a scout saw with k components, and its log-likelihood."""
        for (other, size, most), maxima in reversed(self._scouted.items()):
            full, _, frame = self._observed[most]
            rules = rules_for(model, k, frame)
            for iterate in maxima.iterates(k, rules) if other == model and size >= k else ():
                loglik = outward_loglik(log_likelihood(full, iterate), self.sample.evidence, frame)
                return frame.parameters(iterate.theta), loglik
        return None

    def standing(self, fit: Fit, best: Fit | None) -> int:
        return standing(fit.mixture.parameters, circumstances(fit))


def circumstances(fit: Fit) -> Circumstances:
    evidence = values_of(fit).evidence
    source, setup = evidence.source, evidence.setup
    if isinstance(source, Histogram):
        cells = float(source.counts.size + np.isfinite(source.edges[[0, -1]]).sum())
    else:
        cells = step_count(source.values, setup.step)
    values = EMPTY
    if fit.model.sigma_kind == SHARED and isinstance(source, Points) and not setup.errors:
        values = source.values
    return Circumstances(
        evidence.n,
        setup.window,
        setup.step,
        setup.base_error,
        cells - fit.model.parameter_count(fit.k) - setup.terms,
        values,
        has_errors=bool(setup.errors),
        has_background=bool(setup.background),
        is_labelled=fit.model.is_labelled,
    )


def as_fit(
    sample: Sample, model: Model, k: int, maximum: Maximum, frame: Frame, notes: list[Note]
) -> Fit:
    """Take a maximum with up to k components back to the data's units."""
    evidence, remarks = sample.evidence, []
    values, errors = frame.parameters(maximum.theta), likelihood_errors(maximum, frame)
    distinct = len(values)
    if model.is_labelled:
        model = model.in_order(maximum.rules.labels.tolist())
        given = model.given(k)
        values = np.where(np.isnan(given), values, given)
    elif model.sigma_kind == KNOWN:
        values[:, 2] = model.known_sigma
    values, origins = fill_out(values, k)
    errors = errors[origins]
    if distinct < k:
        is_open = [not model.equal_weights, True, model.sigma_kind == FREE]
        errors[np.outer(np.bincount(origins)[origins] > 1, is_open)] = np.inf
        remarks.append(fewer_note(model, k, distinct))
    accounts = Accounts.of(evidence, maximum.background_share)
    common, mixture = {}, Mixture.from_parameters(values)
    if model.is_ladder and k > 1:
        spacing = float(np.ptp(mixture.means)) / (k - 1)
        common["spacing"] = Common("Spacing", spacing, spacing_error(maximum, frame))
    return Fit(
        mixture=mixture,
        model=model,
        loglik=evidence.repeats * outward_loglik(maximum.loglik, evidence, frame),
        parameter_count=model.parameter_count(k) + evidence.parameter_count,
        data=FittedValues(evidence, mixture, maximum.background),
        assessment=ProfileAssessment(evidence, maximum, frame, origins, errors),
        remarks=(*sample.remarks, *accounts.notes, *remarks, *notes),
        converged=maximum.converged,
        common=common,
        **accounts.fields(sample.unused),
        names=sample.names,
    )


def _in_focus(solution: _Solution, reread: Rereader, model: Model, k: int) -> _Solution:
    """Read the values again if the sketch has proved too coarse for a component."""
    for exact_rows in (0, _EXACT_AS_LAST_RESORT):
        if solution.bias.max() <= REFOCUS:
            break
        coarse = _as_recorded(solution.maximum, solution.frame)[solution.bias > REFOCUS]
        focus = [(mean - 8 * sigma, mean + 8 * sigma) for _, mean, sigma in coarse]
        solution = _solve(reread(focus, exact_rows), model, k, solution)
    return solution


def _solve(sample: Sample, model: Model, k: int, earlier: _Solution | None = None) -> _Solution:
    is_quick = k == 1 and isinstance(sample.source, Points) and sample.evidence.setup.is_plain
    cells = None if is_quick else summary_cells(k, sample.n)
    full, summary, frame = observe(sample.evidence, cells, k=k)
    seed = frame.theta(earlier.frame.parameters(earlier.maximum.theta)) if earlier else None

    def smaller() -> Maximum:
        return sample.maxima.get((model, k - 1)) or _solve(sample, model, k - 1).maximum

    if (model, k) not in sample.maxima:
        rules = rules_for(model, k, frame)
        # A long search goes on from the seed, which has been compared with the smaller fits.
        floor = smaller if model.is_nested and not (earlier and k > MANY) else None
        sample.maxima[model, k] = maximise(full, summary, rules, k, seed=seed, smaller=floor)
    maximum = sample.maxima[model, k]
    source, bias = sample.source, np.zeros(1)
    if not isinstance(source, Histogram) and source.cell_sigmas.any():
        bias = summary_bias(as_points(source), *_as_recorded(maximum, frame).T)
    return _Solution(sample, frame, maximum, bias)


def _as_recorded(maximum: Maximum, frame: Frame) -> Floats:
    """Each component's share of the recorded values, its mean, and its width with errors."""
    parameters = frame._replace(base_error=0.0).parameters(maximum.theta)
    parameters[:, 0] = np.maximum(maximum.counts, 1.0) / maximum.counts.sum()
    return parameters


def fewer_note(model: Model, k: int, distinct: int) -> Note:
    spikes = ", apart from spikes on a few values or on tied ones" * (model.sigma_kind == FREE)
    text = f"No fit with {k} distinct components beats this one with {distinct}{spikes}."
    return Note("fewer_components", text)


def cautions(converged: bool, bias: Floats, places: Floats, sample: Sample) -> list[Note]:
    notes, worst = [] if converged else [NOT_CONVERGED], bias.argmax()
    if bias[worst] > _WARN:
        text = (
            f"The sketch is too coarse for the component at {places[worst]:g}, "
            f"whose estimates may be off by {bias[worst]:.1g} standard errors."
        )
        if sample.column is None:
            text += " Fit the values themselves, or sketch larger chunks."
        notes.append(Note("coarse_summary", text))
    return notes
