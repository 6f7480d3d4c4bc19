"""Large-sample theory for a known mixture: what n values would show, without simulating them."""

import math
from statistics import NormalDist

import numpy as np

from pcfmix.base.arrays import Floats
from pcfmix.data.mixture import Mixture
from pcfmix.data.model import Model, as_theta
from pcfmix.data.simulation import Lattice
from pcfmix.estimators.likelihood.maximise import finish, log_likelihood
from pcfmix.estimators.likelihood.newton import new_work
from pcfmix.estimators.likelihood.spikes import host_of
from pcfmix.inference.landscape import Landscape, bends
from pcfmix.inference.neighbours import changes_between, smaller_fits
from pcfmix.inference.profile import Surface
from pcfmix.inference.verdict import chance_gain

LARGEST_N = 1e13  # beyond it, rounding in a log-likelihood exceeds the differences that matter
_DRAWS = 4000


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


def is_parabolic(lattice: Lattice, model: Model, n: float) -> bool:
    """Whether at this n errors are so far below the gaps that Fisher information foretells them."""
    mixture = lattice.mixture
    if n * mixture.weights.min() < 50:
        return False
    surface = Surface(lattice.expected(n), model, new_work(mixture.k))
    truth = finish(surface.data, model, as_theta(mixture), surface.work)
    landscape = Landscape(surface, truth, mixture.k)
    return not landscape.smaller and bends(landscape.first_traces, mixture.k).max() < 0.15


def resolving_sizes(mixture: Mixture, model: Model, confidence: float) -> Floats:
    """Roughly the n at which each component is resolved with this probability.

    It is where the loss from leaving the component out clears the chance gain, despite its own
    noise. By then its intervals have nearly always parted from its neighbours' too.
    """
    k, theta = mixture.k, as_theta(mixture)
    sizes = 5 / mixture.weights
    if k == 1:
        return sizes
    margin = max(NormalDist().inv_cdf(confidence), 0.0)
    needed = (math.sqrt(2 * chance_gain(model, k)) + margin) ** 2 / 2
    lattice, work = Lattice(mixture), new_work(k)
    # The loss grows in proportion to n, and is measured at the first n that shows it clearly.
    for n in (1e4, 1e7, 1e10, LARGEST_N):
        surface = Surface(lattice.expected(n), model, work)
        top = log_likelihood(surface.data, model, theta)
        fits = smaller_fits(surface, theta, top - 100 * needed)
        if not fits or top - fits[0][1] > 1:
            break
    for smaller, score in fits:
        gone = int(changes_between(theta, smaller).argmax())
        size = n * needed / (top - score) if top - score > 0.3 else math.inf
        pair = [gone, host_of(theta, gone)]
        sizes[pair] = np.maximum(sizes[pair], size)
    return sizes
