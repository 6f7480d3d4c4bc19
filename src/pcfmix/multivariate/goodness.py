"""Whether rows lie as far from their components as the family says."""

import math

import numpy as np
lazy from scipy.special import betainc, chdtrc, fdtr

from pcfmix.data.rows import Block
from pcfmix.model.elliptical import Elliptical
from pcfmix.model.mixture import Mixture

_EDGES = np.array([0.0, 0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98, 0.997, 1.0])
_FEWEST_EXPECTED = 4.0


def radial_test(own: Elliptical, kept: Block, prior_rows: float) -> float | None:
    """Pearson's test on rings of equal Mahalanobis distance, over the complete rows.

    Rows are shared among components by their posterior, which makes the test cautious.
    """
    rows, mixture = kept.take(~np.isnan(kept.values).any(axis=1)), Mixture.of(own)
    n, d = rows.counts.sum(), mixture.d
    edges = _EDGES[(np.minimum(_EDGES, 1 - _EDGES) * n >= _FEWEST_EXPECTED) | (_EDGES % 1 == 0)]
    if edges.size < 5 or n * mixture.weights.min() < 2 * (d + 2):
        return None
    squares, counts = mixture.squared_distances(rows.values), n * mixture.weights[:, None]
    if own.df < math.inf:
        ranks = fdtr(d, own.df, squares / d)
    else:  # the exact law of a distance measured with the rows' own mean and covariance
        sizes = np.minimum(counts + prior_rows, n)
        reach = (squares / (sizes * (1 - 1 / counts))).clip(max=1.0)
        ranks = betainc(d / 2, (sizes - d - 1) / 2, reach)
    shares = mixture.posterior(rows.values).T * rows.counts
    observed, expected = np.histogram(ranks, edges, weights=shares)[0], n * np.diff(edges)
    return float(chdtrc(edges.size - 2, ((observed - expected) ** 2 / expected).sum()))
