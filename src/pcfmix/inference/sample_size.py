"""Large-sample theory for a known mixture: what n values would show, without simulating them."""

import math
from statistics import NormalDist

import numpy as np

from pcfmix.base.arrays import Floats
from pcfmix.data.mixture import Mixture
from pcfmix.data.model import LOG_SIGMA, MEAN, Model, as_theta, model_options
from pcfmix.data.simulation import Lattice
from pcfmix.estimators.likelihood.maximise import finish
from pcfmix.estimators.likelihood.newton import new_work
from pcfmix.inference.landscape import Landscape, bends
from pcfmix.inference.neighbours import changes_between, smaller_fits
from pcfmix.inference.profile import Surface
from pcfmix.inference.verdict import chance_gain
from pcfmix.theory import parameter_covariance

LARGEST_N = 1e13  # beyond it, rounding in a log-likelihood exceeds the differences that matter
_DRAWS = 4000
_TYPICAL_DEPTH = 2.3  # of a 95% interval, where a split is on the edge of being resolved


def fisher_covariance(mixture: Mixture, model: Model) -> Floats:
    """n times the covariance of the weights, means and sigmas at the likelihood's maximum."""
    return parameter_covariance(mixture, **model_options(model))


def worst_error(covariance: Floats, confidence: float) -> float:
    """The `confidence` quantile of the largest absolute error, for normal errors."""
    from scipy.special import chdtrc  # slow to import

    if not np.isfinite(covariance).all():
        return math.inf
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
    """Roughly the n at which each component is resolved with this probability."""
    k, theta = mixture.k, as_theta(mixture)
    margin = max(NormalDist().inv_cdf(confidence), 0.0)
    covariance = fisher_covariance(mixture, model)
    sizes = 5 / mixture.weights
    for j in range(k - 1):
        ways = [math.inf]
        for field, values in ((MEAN, mixture.means), (LOG_SIGMA, mixture.sigmas)):
            (a, ab), (_, b) = covariance[
                3 * j + field : 3 * j + 6 : 3, 3 * j + field : 3 * j + 6 : 3
            ]
            gap = abs(values[j + 1] - values[j])
            if gap > 0 and 0 < a + b < math.inf:
                reach = _TYPICAL_DEPTH * (math.sqrt(a) + math.sqrt(b))
                ways.append(((reach + margin * math.sqrt(max(a + b - 2 * ab, 0.0))) / gap) ** 2)
        sizes[j : j + 2] = np.maximum(sizes[j : j + 2], min(ways))
    if k == 1 or not sizes.max() < LARGEST_N:
        return sizes
    # To be needed too, a component's loss must clear the chance gain, despite its own noise.
    n = float(sizes.max())
    surface = Surface(Lattice(mixture).expected(n), model, new_work(k))
    top = surface.climb(theta)[1]
    needed = (math.sqrt(2 * chance_gain(model, k)) + margin) ** 2 / 2
    for smaller, score in smaller_fits(surface, theta, top - 3 * needed):
        j = int(changes_between(theta, smaller).argmax())
        sizes[j] = max(sizes[j], n * needed / max(top - score, 1e-3))
    return sizes
