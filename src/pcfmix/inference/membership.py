"""Which component a value came from, when each value has an error of its own."""

import numpy as np

from pcfmix.base.arrays import Floats
from pcfmix.data.mixture import Mixture


def posterior_with_errors(mixture: Mixture, values: Floats, errors: Floats) -> Floats:
    """`mixture.posterior`, with each component widened by each value's error: shape (n, k)."""
    widths = np.hypot(mixture.sigmas, errors[:, None])
    with np.errstate(all="ignore"):  # a missing value or error gives NaN
        z = (values[:, None] - mixture.means) / widths
        terms = np.log(mixture.weights) - np.log(widths) - z * z / 2
        shares = np.exp(terms - terms.max(axis=1, keepdims=True))
        return shares / shares.sum(axis=1, keepdims=True)
