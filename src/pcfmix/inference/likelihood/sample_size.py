"""Large-sample theory for a known mixture: what n values would show, without simulating them."""

import math
from statistics import NormalDist

import numpy as np

from pcfmix.base.arrays import Floats
from pcfmix.data.frame import LOG_WEIGHT, MEAN
from pcfmix.estimators.likelihood.maximise import finish, log_likelihood
from pcfmix.estimators.likelihood.spikes import host_of
from pcfmix.estimators.likelihood.surface import Surface
from pcfmix.estimators.likelihood.work import new_work
from pcfmix.inference.likelihood.landscape import Landscape, bends
from pcfmix.inference.likelihood.neighbours import chance_gain, missing_from, smaller_fits
from pcfmix.inference.likelihood.simulator import Simulator
from pcfmix.inference.standard_errors import error_axes, likelihood_errors

LARGEST_N = 1e13  # beyond it, rounding in a log-likelihood exceeds the differences that matter
_DRAWS = 4000
_NOISELESS = 1e8


def worst_error(covariance: Floats, confidence: float) -> float:
    """The `confidence` quantile of the largest absolute error, for normal errors."""
    from scipy.special import chdtrc  # slow to import

    variances, axes = np.linalg.eigh(covariance)
    draws = np.random.default_rng(0).standard_normal((_DRAWS, len(variances)))
    # Directions are drawn, and the radius is integrated exactly, so rare tails are right too.
    draws /= np.linalg.norm(draws, axis=1, keepdims=True)
    reach = np.abs(draws @ (axes * np.sqrt(variances.clip(0.0))).T).max(axis=1)
    largest = math.sqrt(np.diag(covariance).max())
    # It lies between the limit for the worst parameter alone and Bonferroni's.
    low, high = (
        -largest * NormalDist().inv_cdf((1 - confidence) / 2 / m) for m in (1, len(variances))
    )
    for _ in range(10):
        middle = (low + high) / 2
        misses = chdtrc(len(variances), (middle / reach) ** 2).mean()
        low, high = (middle, high) if misses > 1 - confidence else (low, middle)
    return high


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
    return not landscape.smaller and bends(landscape.first_traces, k).max() < 0.15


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
