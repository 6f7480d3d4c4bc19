"""What every plan shares: its goal, its range from a pilot, and the words for what it assumes."""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
lazy from scipy.special import chdtrc

from pcfmix._util.arrays import Floats
from pcfmix.data.evidence import Setup
from pcfmix.data.gate import OPEN
from pcfmix.model.mixture import Mixture
from pcfmix.model.model import Model
from pcfmix.notes import Note, listed
from pcfmix.results.display import METHODS
from pcfmix.results.plan import Plan, Study

NOISY_GAP = 1.5  # by moments the estimated gap is noisy too, which costs about half as much again
THEORY, SIMULATION = "large-sample theory", "simulation"
LARGEST_N = 1e13  # beyond it, rounding in a log-likelihood exceeds the differences that matter
_DRAWS = 4000  # chosen by hand
BEYOND_REACH = Note(
    "beyond_reach", "Components coincide, or the goal is beyond any sample that can be counted."
)


class Goal(NamedTuple):
    precision: float | None
    n: int | None
    confidence: float
    of: str


class Pilot(NamedTuple):
    n: float
    edge: Sequence[Study] | None  # studies on the edge of its region; None if it has none


def make_plan(goal: Goal, study: Study, assumption: str, pilot: Pilot | None) -> Plan:
    """With a pilot, the range scales the answer by how large-sample theory varies on its edge."""
    precision, n = goal.precision, goal.n
    answer, span = study.answer(precision, n), None
    value, notes = answer.value, answer.notes
    if pilot and (pilot.edge is None or value == math.inf):
        text = (
            "The pilot does not show every component, so this rests on estimates that may be noise."
        )
        span, notes = (
            (0.0 if n else min(pilot.n, value), math.inf),
            (*notes, Note("noisy_pilot", text)),
        )
    elif pilot:
        centre = study.rough_answer(precision, n)
        ratios = [1.0, *(other.rough_answer(precision, n) / centre for other in pilot.edge or ())]
        span = value * float(np.nanmin(ratios)), value * float(np.nanmax(ratios))
    return Plan(
        goal="expect" if n is not None else "precision" if precision is not None else "resolve",
        n=n or (math.ceil(value) if value < math.inf else math.inf),
        precision=precision if n is None else value,
        confidence=goal.confidence,
        of=goal.of,
        limiting=answer.limiting,
        basis=answer.basis,
        assumption=assumption,
        study=study.afresh(),
        range=span,
        notes=notes,
    )


def worst_error(covariance: Floats, confidence: float) -> float:
    """The `confidence` quantile of the largest absolute error, for normal errors."""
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


def assumption_of(model: Model, method: str, setup: Setup) -> str:
    words = model.words
    sigmas = {
        "free": "each sigma is unknown",
        "shared": "one unknown sigma is shared",
        "known": "sigma is known",
    }
    weights = {"free": "unknown", "equal": "known to be equal"}
    parts = [
        sigmas.get(words["sigma"], "some sigmas are known"),
        f"the weights are {weights.get(words['weights'], words['weights'])}",
    ]
    if not model.standard.is_plain:
        parts.insert(0, f"the components are {model.standard.title}")
    if model.shape:
        parts.append(f"the covariances' shape is {model.shape}")
    if words["means"] != "free":
        parts.append(f"the means are {'equally spaced' if model.is_ladder else words['means']}")
    recording = {
        "cut off by the window": setup.window != OPEN,
        "censored": setup.censor != OPEN,
        "binned as in the pilot": setup.edges.size,
        f"rounded to {setup.step:.4g}": setup.step,
        "blurred by their errors": setup.errors,
        "mixed with the pilot's background": setup.background,
    }
    if ways := [way for way, applies in recording.items() if applies]:
        parts.append(f"the values are {listed(ways)}")
    return f"that {', '.join(parts)}, and the fit is by {METHODS[method]}"


def weights_mismatch(mixture: Mixture, model: Model) -> str:
    """Why no plan can be made for these weights, or "" if one can."""
    if mixture.weights.min() == 0:
        return "a component has weight 0, so no sample would show it"
    if model.equal_weights and np.ptp(mixture.weights) > 1e-6:
        return "weights is 'equal', but the mixture's weights differ"
    return ""
