"""What samples from a known mixture would show, by simulation and by large-sample theory."""

import math
from statistics import NormalDist

import numpy as np

from pcfmix._util.arrays import Floats, frozen
from pcfmix.data.evidence import Setup
from pcfmix.data.points import Points, tally
from pcfmix.data.sketch.condense import condense
from pcfmix.inference.criteria import chance_gain
from pcfmix.inference.planning import LARGEST_N
from pcfmix.model.families.gaussian import GAUSSIAN
from pcfmix.model.prediction import Lattice
from pcfmix.model.rules import LOG_WEIGHT, MEAN, Frame, as_mixture
from pcfmix.univariate.neighbours import missing_from, smaller_fits
from pcfmix.univariate.profile import Landscape, bends
from pcfmix.univariate.recorder import DRAWN_ONE_BY_ONE, Recorder
from pcfmix.univariate.solver.maximise import finish, log_likelihood
from pcfmix.univariate.solver.newton import Iterate, Surface
from pcfmix.univariate.solver.observations import Observations, observe, observe_points
from pcfmix.univariate.solver.spikes import host_of
from pcfmix.univariate.solver.work import new_work
from pcfmix.univariate.standard_errors import error_axes, likelihood_errors

DRAWING_DETAIL = 40.0  # points to a sigma, for chance bumps to be as in real samples
_NOISELESS = 1e8


class Simulator:
    """`truth` is in `frame`, and so are the samples. Their cost does not grow with their size."""

    def __init__(self, truth: Iterate, setup: Setup, frame: Frame, per_sigma: float = 5.0) -> None:
        self.truth, self.setup, self.frame = truth, setup, frame
        parameters = frame.parameters(truth.theta)
        is_fine = setup.step < np.hypot(parameters[:, 2], frame.base_error).min() / 4
        is_plain = (setup._replace(step=0.0) if is_fine else setup).is_plain
        self._lattice = Lattice(as_mixture(truth.theta), per_sigma) if is_plain else None
        if not self._lattice:
            self._recorder = Recorder(parameters, truth.background, setup, GAUSSIAN, per_sigma)

    def expected(self, n: float) -> Observations:
        """The sample of size n that has no noise."""
        if self._lattice:
            return observe_points(_on_lattice(self._lattice, n * self._lattice.probabilities))
        return observe(self._recorder.expected(n), None, self.frame)[0]

    def draw(self, n: int, generator: np.random.Generator, cells: int | None) -> Observations:
        """A random sample of size n. With `cells`, it is summarised as a user's would be."""
        if lattice := self._lattice:
            if n <= DRAWN_ONE_BY_ONE:
                points = tally(lattice.mixture.sample(n, generator))
            else:
                points = _on_lattice(lattice, generator.multinomial(n, lattice.probabilities))
            return observe_points(condense(points, cells) if cells else points)

        return observe(self._recorder.draw(n, generator), cells, self.frame)[1]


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


def expected_loss_needed(bar: float, confidence: float) -> float:
    """For a loss of log-likelihood, with its noise, to exceed `bar` so often."""
    return (math.sqrt(2 * bar) + max(NormalDist().inv_cdf(confidence), 0.0)) ** 2 / 2


def resolving_sizes(simulator: Simulator, confidence: float) -> Floats:
    """Roughly the n at which each component is resolved with this probability.

    It is where the loss from leaving the component out clears the chance gain, despite its own
    noise. By then its intervals have nearly always parted from its neighbours' too.
    """
    truth, theta = simulator.truth, simulator.truth.theta
    k, sizes = len(theta), 5 / np.exp(theta[:, LOG_WEIGHT])
    if k == 1:
        return sizes
    needed = expected_loss_needed(chance_gain(truth.rules, k), confidence)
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
