"""Goodness of fit: could this mixture have given these data?"""

import numpy as np

from pcfmix.base.arrays import Floats
from pcfmix.data.density import standardise
from pcfmix.data.histogram import Histogram
from pcfmix.data.mixture import Mixture
from pcfmix.data.model import Model, assign_slots, parameter_count
from pcfmix.data.points import Points
from pcfmix.data.simulation import Lattice

_EXTRA_TERMS = 8
_LEAST_EXPECTED = 5.0


def goodness_of_fit(source: Points | Histogram, mixture: Mixture, model: Model) -> float | None:
    """A p-value, or None if the data are too few to test a model with this many parameters."""
    from scipy.special import chdtrc  # slow to import

    if isinstance(source, Histogram):
        statistic, freedom = _pearson(source, mixture, model)
    else:
        statistic, freedom = _neyman(source, mixture, model)
    return float(chdtrc(freedom, statistic)) if freedom > 0 else None


def bin_probabilities(histogram: Histogram, mixture: Mixture) -> Floats:
    """The probability of each bin, with whatever lies outside given to the end bins."""
    return np.diff(np.concatenate([[0.0], mixture.cdf(histogram.edges[1:-1]), [1.0]])).clip(0.0)


def _pearson(histogram: Histogram, mixture: Mixture, model: Model) -> tuple[float, int]:
    """Pearson's χ², on bins pooled until each expects enough counts."""
    expected = histogram.n * bin_probabilities(histogram, mixture)
    starts, filled = [0], 0.0
    for i, count in enumerate(expected.tolist()):
        filled += count
        if filled >= _LEAST_EXPECTED:
            starts.append(i + 1)
            filled = 0.0
    starts = starts[:-1] or [0]  # the remainder joins the last full group
    observed, expected = (np.add.reduceat(c, starts) for c in (histogram.counts, expected))
    freedom = len(starts) - 1 - parameter_count(model, mixture.k)
    return float(((observed - expected) ** 2 / expected).sum()), freedom


def _neyman(points: Points, mixture: Mixture, model: Model) -> tuple[float, int]:
    """Neyman's smooth test, which needs only averages of smooth functions and so suits a sketch.

    Under the mixture, cdf(x) is uniform, so its Legendre polynomials average zero. What the
    fitted parameters could absorb is projected out first.
    """
    n = points.weights.sum()
    order = parameter_count(model, mixture.k) + _EXTRA_TERMS
    if n < 2 * order:
        return 0.0, 0

    def terms(x: Floats) -> Floats:
        legendre = np.polynomial.legendre.legvander(2 * mixture.cdf(x) - 1, order)
        return (legendre * np.sqrt(2 * np.arange(order + 1) + 1))[:, 1:].astype(np.float64)

    lattice = Lattice(mixture, per_sigma=5 + order / mixture.k)
    root = np.sqrt(lattice.probabilities)[:, None]
    scores, on_lattice = _scores(lattice.values, mixture, model), terms(lattice.values)
    absorbed = np.linalg.lstsq(root * scores, root * on_lattice, rcond=1e-8)[0]
    left = root * (on_lattice - scores @ absorbed)
    variances, directions = np.linalg.eigh(left.T @ left)
    # The scores themselves sum to zero over the data, at a maximum of the likelihood.
    sums = (points.weights @ terms(points.values) @ directions)[variances > 0.1]
    return float((sums**2 / variances[variances > 0.1]).sum() / n), sums.size


def _scores(x: Floats, mixture: Mixture, model: Model) -> Floats:
    """A column of ones, then the derivative of the log-density in each unknown."""
    z, posterior = standardise(mixture.means, mixture.sigmas, x), mixture.posterior(x).T
    each = np.stack([posterior, posterior * z, posterior * z * z - posterior], axis=1)
    slots = np.empty(3 * mixture.k, dtype=np.int64)
    unknowns = np.arange(assign_slots(model, mixture.k, slots))
    scores = (slots == unknowns[:, None]) @ each.reshape(slots.size, -1)
    return np.column_stack([np.ones(x.size), scores.T])
