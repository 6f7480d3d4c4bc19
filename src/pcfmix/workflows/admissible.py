"""Fits that may have the best BIC, and yet are no answer to how many groups there are."""

from pcfmix.base.gate import OPEN
from pcfmix.data.model import SHARED
from pcfmix.data.points import Points
from pcfmix.estimators.likelihood import choice
from pcfmix.inference.result import Fit


def is_ruled_out(fit: Fit) -> bool:
    """Whether the fit is never chosen, whatever it gains."""
    setup = fit.evidence.setup
    if setup.background and fit.k > 1:  # the tails of peaks outside the window are background
        if fit.means[0] < setup.window[0] - fit.sigmas.min():
            return True
        if fit.means[-1] > setup.window[1] + fit.sigmas.min():
            return True
    if setup.step and not setup.errors and choice.has_heap(fit.mixture.parameters, setup.step):
        return True
    source = fit.evidence.source
    if fit.model.sigma_kind != SHARED or not isinstance(source, Points) or setup.errors:
        return False
    return bool(choice.is_a_comb(fit.mixture.parameters, source.values))


def is_suspect(fit: Fit) -> bool:
    """Whether a component is on very few values or nearly all unseen, and so must gain a lot."""
    parameters, setup = fit.mixture.parameters, fit.evidence.setup
    if not fit.model.is_labelled and (
        choice.has_lone_component(parameters, fit.n)
        or (not setup.errors and choice.has_chance_bump(parameters, fit.n))
    ):
        return True
    return setup.window != OPEN and choice.has_unseen_component(
        parameters, *setup.window, setup.blur
    )
