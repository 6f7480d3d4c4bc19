"""What samples from a known mixture would show, by simulation and by large-sample theory."""

import math
from collections.abc import Callable
from statistics import NormalDist

import numpy as np

from pcfmix._util.arrays import Floats, frozen
from pcfmix.data.evidence import Evidence, Setup, Source, errors_of
from pcfmix.data.histogram import Histogram
from pcfmix.data.points import Points, take, tally
from pcfmix.data.sketch.condense import condense
from pcfmix.data.sketch.noisy import in_order
from pcfmix.inference.criteria import chance_gain
from pcfmix.inference.planning import LARGEST_N
from pcfmix.model.prediction import Lattice, Prediction
from pcfmix.model.rules import LOG_WEIGHT, MEAN, Frame, as_mixture
from pcfmix.univariate.neighbours import missing_from, smaller_fits
from pcfmix.univariate.profile import Landscape, bends
from pcfmix.univariate.solver.maximise import finish, log_likelihood
from pcfmix.univariate.solver.newton import Iterate, Surface
from pcfmix.univariate.solver.observations import Observations, observe, observe_points
from pcfmix.univariate.solver.spikes import host_of
from pcfmix.univariate.solver.work import new_work
from pcfmix.univariate.standard_errors import error_axes, likelihood_errors

Counter = Callable[[float, Floats], Floats]  # shares a number out among chances
_DRAWN_ONE_BY_ONE = 4000
DRAWING_DETAIL = 40.0  # points to a sigma, for chance bumps to be as in real samples
_NOISELESS = 1e8


class Simulator:
    """`truth` is in `frame`, and so are the samples. Their cost does not grow with their size."""

    def __init__(self, truth: Iterate, setup: Setup, frame: Frame, per_sigma: float = 5.0) -> None:
        self.truth, self.setup, self.frame, self._per_sigma = truth, setup, frame, per_sigma
        parameters = frame.parameters(truth.theta)
        if (
            setup.step < np.hypot(parameters[:, 2], frame.base_error).min() / 4
        ):  # too fine to matter
            setup = setup._replace(step=0.0)
        elif setup.step and setup.errors and setup.errors.values.size > 1:  # one more error
            errors = frozen(np.hypot(setup.errors.values, setup.step / 12**0.5))
            setup = setup._replace(step=0.0, errors=setup.errors._replace(values=errors))
        self._lattice = Lattice(as_mixture(truth.theta), per_sigma) if setup.is_plain else None
        if not self._lattice:
            self._prediction = prediction = Prediction(parameters, truth.background, setup)
            self._nodes = [
                prediction.quadrature(e, per_sigma / 3) for e in prediction.errors.values
            ]

    def expected(self, n: float) -> Observations:
        """The sample of size n that has no noise."""
        if self._lattice:
            return observe_points(_on_lattice(self._lattice, n * self._lattice.probabilities))
        return observe(self._record(n, np.multiply, None), None, self.frame)[0]

    def draw(self, n: int, generator: np.random.Generator, cells: int | None) -> Observations:
        """A random sample of size n. With `cells`, it is summarised as a user's would be."""
        if lattice := self._lattice:
            if n <= _DRAWN_ONE_BY_ONE:
                points = tally(lattice.mixture.sample(n, generator))
            else:
                points = _on_lattice(lattice, generator.multinomial(n, lattice.probabilities))
            return observe_points(condense(points, cells) if cells else points)

        def count(total: float, chances: Floats) -> Floats:
            return generator.multinomial(round(total), chances / chances.sum()).astype(np.float64)

        evidence = self._record(n, count, generator if n <= _DRAWN_ONE_BY_ONE else None)
        return observe(evidence, cells, self.frame)[1]

    def _record(self, n: float, count: Counter, jitter: np.random.Generator | None) -> Evidence:
        setup, errors = self._prediction.setup, self._prediction.errors
        if setup.edges.size or (setup.step and not jitter):
            return self._record_bins(n, count)
        totals, parts, censored = count(n, errors.weights), [], []
        for (x, chances, widths), total, error in zip(
            self._nodes, totals, errors.values, strict=True
        ):
            counts = count(total, chances)
            is_low, is_high = x < setup.censor[0], x > setup.censor[1]
            censored.append((counts[is_low].sum(), counts[is_high].sum()))
            used = (counts > 1e-20) & ~is_low & ~is_high
            x, counts, cell_sigmas = x[used], counts[used], widths[used] / 12**0.5
            if jitter:
                x, widths = (np.repeat(a, counts.astype(np.int64)) for a in (x, widths[used]))
                x = (x + widths * jitter.uniform(-0.5, 0.5, x.size)).clip(*setup.exact_range)
                counts, cell_sigmas = np.ones(x.size), np.zeros(x.size)
            parts.append([x, counts, cell_sigmas, np.full(x.size, error)])
        x, counts, cell_sigmas, each_error = np.hstack(parts)
        if setup.step:
            x = setup.on_grid + setup.step * np.rint((x - setup.on_grid) / setup.step)
        is_noisy = errors.values.size > 1
        source = (
            in_order(x, counts, cell_sigmas, each_error)
            if is_noisy
            else tally(x, counts, cell_sigmas)
        )
        return self._evidence(source, n, totals, np.array(censored).T)

    def _record_bins(self, n: float, count: Counter) -> Evidence:
        prediction, setup = self._prediction, self._prediction.setup
        edges = setup.edges
        if setup.step:
            edges = prediction.panels(setup.base_error, 2 * self._per_sigma)
            edges = np.unique([setup.edge_below(x) for x in edges.clip(*setup.exact_range)])
        counts = count(n, prediction.bins(setup.with_ends(edges[1:-1])).sum(axis=0))
        return self._evidence(
            Histogram(edges, counts[1:-1]), n, np.array([n]), counts[[0, -1], None]
        )

    def _evidence(self, source: Source, n: float, totals: Floats, censored: Floats) -> Evidence:
        setup, errors = self._prediction.setup, self._prediction.errors

        def with_counts(counts: Floats) -> Points:
            if counts.size != errors.values.size:
                return errors_of(counts.sum(), setup.base_error)
            return take(errors._replace(weights=frozen(counts)), counts > 0)

        if setup.errors:
            setup = setup._replace(errors=with_counts(totals))
        return Evidence(source, n, setup, (with_counts(censored[0]), with_counts(censored[1])))


def _on_lattice(lattice: Lattice, counts: np.ndarray) -> Points:
    used = counts > 0
    # Each point stands for a cell as wide as the step.
    return Points(*map(frozen, (lattice.values[used], counts[used], lattice.steps[used] / 12**0.5)))


def is_parabolic(simulator: Simulator, n: float) -> bool:
    """Whether at this n errors are so far below the gaps that Fisher information foretells them."""
    theta = simulator.truth.theta
    k = len(theta)
    if n * math.exp(theta[:, LOG_WEIGHT].min()) < 50:
        return False
    surface = Surface(simulator.expected(n), new_work(k))
    if (best := finish(surface.data, simulator.truth, surface.work)).score == -math.inf:
        return False
    landscape = Landscape(surface, best, k)
    return not landscape.smaller and float(bends(landscape.first_traces, k).max()) < 0.15


def expected_covariance(simulator: Simulator) -> Floats:
    """n times the covariance of the 3k parameters, from the curvature at a noiseless sample."""
    truth, frame = simulator.truth, simulator.frame
    maximum = finish(simulator.expected(_NOISELESS), truth, new_work(len(truth.theta)))
    if maximum.score == -math.inf:
        return np.full((truth.theta.size,) * 2, np.inf)
    axes = error_axes(maximum)[0].reshape(truth.theta.size, -1)
    axes /= np.linalg.norm(axes, axis=1, keepdims=True) + 1e-300
    errors = likelihood_errors(maximum, frame)
    errors[:, MEAN:] /= frame.unit
    with np.errstate(invalid="ignore"):
        covariance = _NOISELESS * (axes @ axes.T) * np.outer(errors, errors)
    return np.where(np.isnan(covariance), np.where(np.eye(errors.size), np.inf, 0.0), covariance)


def resolving_sizes(simulator: Simulator, confidence: float) -> Floats:
    """Roughly the n at which each component is resolved with this probability.

    It is where the loss from leaving the component out clears the chance gain, despite its own
    noise. By then its intervals have nearly always parted from its neighbours' too.
    """
    truth, theta = simulator.truth, simulator.truth.theta
    k, sizes = len(theta), 5 / np.exp(theta[:, LOG_WEIGHT])
    if k == 1:
        return sizes
    margin = max(NormalDist().inv_cdf(confidence), 0.0)
    needed = (math.sqrt(2 * chance_gain(truth.rules, k)) + margin) ** 2 / 2
    work = new_work(k)
    # The loss grows in proportion to n, and is measured at the first n that shows it clearly.
    for n in (1e4, 1e7, 1e10, LARGEST_N):
        surface = Surface(simulator.expected(n), work)
        top = log_likelihood(surface.data, truth)
        fits = smaller_fits(surface, truth, top - 100 * needed)
        if not fits or top - fits[0].score > 1:
            break
    for smaller in fits:
        gone, score = missing_from(truth, smaller), smaller.score
        size = n * needed / (top - score) if top - score > 0.3 else math.inf
        pair = [gone, host_of(theta, gone)]
        sizes[pair] = np.maximum(sizes[pair], size)
    return sizes
