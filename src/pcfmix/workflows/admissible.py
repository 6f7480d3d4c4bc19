"""Fits that may have the best BIC, and yet are no answer to how many groups there are."""

import numpy as np

from pcfmix.data.model import SHARED
from pcfmix.data.points import Points
from pcfmix.estimators.likelihood.spikes import FEWEST_VALUES, UNSEEN
from pcfmix.inference.result import Fit


def is_ruled_out(fit: Fit) -> bool:
    """Whether the fit is never chosen, whatever it gains."""
    setup = fit.evidence.setup
    if setup.background and fit.k > 1:  # the tails of peaks outside the window are background
        if fit.means[0] < setup.window[0] - fit.sigmas.min():
            return True
        if fit.means[-1] > setup.window[1] + fit.sigmas.min():
            return True
    return fit.model.sigma_kind == SHARED and _is_a_comb(fit)


def is_suspect(fit: Fit) -> bool:
    """Whether a component is on one value or nearly all unseen, and so must gain a great deal."""
    if fit.n * fit.weights.min() < FEWEST_VALUES and not fit.model.is_labelled:
        return True
    window = fit.evidence.setup.window
    if fit.k == 1 or np.isinf(window).all():
        return False
    seen = fit.prediction.masses(
        np.array(window[:1]), np.array(window[1:]), fit.evidence.setup.blur
    )
    return bool((seen[:-1, 0] < UNSEEN * fit.weights).any())


def _is_a_comb(fit: Fit) -> bool:
    """Whether a shared sigma has shrunk until most of the weight sits on single, tied values."""
    source = fit.evidence.source
    if not isinstance(source, Points) or fit.evidence.setup.errors:
        return False
    reach = 2 * fit.sigmas
    first, end = np.searchsorted(source.values, [fit.means - reach, fit.means + reach])
    return bool(fit.weights[end - first < 2].sum() > 0.5)
