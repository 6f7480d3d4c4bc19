"""Fits that may have the best BIC, and yet are no answer to how many groups there are."""

import math

import numpy as np

from pcfmix.base.gate import OPEN
from pcfmix.data.histogram import Histogram
from pcfmix.data.model import SHARED
from pcfmix.data.points import Points
from pcfmix.data.recording.evidence import Evidence
from pcfmix.estimators.likelihood import choice
from pcfmix.inference.result import Fit


def is_ruled_out(fit: Fit) -> bool:
    """Whether the fit is never chosen, whatever it gains."""
    setup = fit.evidence.setup
    if fit.k > 1 and fit.parameter_count + 1 > _cell_count(fit.evidence):
        return True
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


def _cell_count(evidence: Evidence) -> float:
    """How many bins or steps the data could have shown apart, with those beyond their ends."""
    source, setup = evidence.source, evidence.setup
    if isinstance(source, Histogram):
        return source.counts.size + int(np.isfinite(source.edges[[0, -1]]).sum())
    return (source.values[-1] - source.values[0]) / setup.step + 3.5 if setup.step else math.inf


def is_suspect(fit: Fit) -> bool:
    """Whether a component is on very few values or nearly all unseen, and so must gain a lot."""
    parameters, setup = fit.mixture.parameters, fit.evidence.setup
    if not fit.model.is_labelled and (
        choice.has_lone_component(parameters, fit.n)
        or (not setup.errors and choice.has_chance_bump(parameters, fit.n / fit.evidence.repeats))
    ):
        return True
    return setup.window != OPEN and choice.has_unseen_component(
        parameters, *setup.window, setup.blur
    )
