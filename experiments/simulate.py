"""Measure how many samples a real estimator needs, and predict the same from a covariance.

One multinomial draw on fine bins is a sample of any size, so the cost does not depend on n.
"""

import math
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr

import pcfmix
from pcfmix import Mixture, theory

CONFIDENCE = 0.95
# The most that a Histogram holds, and the most at which float64 can compare log-likelihoods.
_LARGEST_N = {"moments": 1e18, "likelihood": 1e13}
_BINS_PER_SIGMA = 8
_REACH = 11  # sigmas
_MOST_ROUNDS = 14

Options = dict[str, Any]
UNIFORM: Options = {"sigma": 1.0, "weights": "equal"}
PAPER: Options = {**UNIFORM, "method": "moments"}
WU_YANG: Options = {"sigma": 1.0, "method": "moments"}
LINDSAY: Options = {"sigma": "shared", "method": "moments"}
SYSTEM: Options = {"weights": "equal", "method": "moments"}
PEARSON: Options = {"method": "moments"}


class Goal(NamedTuple):
    """The largest error allowed in each kind of parameter: one number, or one per component."""

    means: Any = math.inf
    weights: Any = math.inf
    sigmas: Any = math.inf


def from_gaps(*gaps: float) -> Mixture:
    return Mixture(np.cumsum([0.0, *gaps]))


def fits(truth: Mixture, options: Options, n: float, runs: int) -> Iterator[pcfmix.Fit]:
    """Fit `runs` seeded samples of size n."""
    reach, step = _REACH * truth.sigmas.max(), truth.sigmas.min() / _BINS_PER_SIGMA
    edges = np.arange(truth.means[0] - reach, truth.means[-1] + reach, step)
    z = (edges[:, None] - truth.means) / truth.sigmas
    # Each tail from its own side, or the upper one would be lost to rounding.
    chances = np.where(z[1:] < 0, np.diff(ndtr(z), axis=0), -np.diff(ndtr(-z), axis=0))
    chances = chances @ truth.weights
    rarest_first = np.argsort(chances)  # the last bin drawn takes up all the rounding
    generator = np.random.default_rng(round(n))
    counts = np.empty(chances.size)
    for _ in range(runs):
        counts[rarest_first] = generator.multinomial(
            round(n), chances[rarest_first] / chances.sum()
        )
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", pcfmix.FitWarning)  # a poor fit counts by its error
            yield pcfmix.fit(pcfmix.Histogram(edges, counts), truth.k, **options)


def miss(truth: Mixture, options: Options, goal: Goal, n: float, runs: int) -> float:
    """The 95% quantile of the worst error, as a multiple of the error allowed."""
    order_by = "sigmas" if truth.k > 1 and np.ptp(truth.means) == 0 else "means"
    errors = []
    for fit in fits(truth, options, n, runs):
        order = np.argsort(getattr(fit, order_by), kind="stable")
        errors.append(
            max(
                np.max(np.abs(getattr(fit, field)[order] - getattr(truth, field)) / allowed)
                for field, allowed in goal._asdict().items()
            )
        )
    return float(np.quantile(errors, CONFIDENCE, method="median_unbiased"))


def measured_need(truth: Mixture, options: Options, goal: Goal, runs: int = 300) -> float:
    """The n at which 95% of fits meet the goal, or NaN if it is beyond reach.

    The search starts from the prediction, and ends only on simulated errors: near the goal,
    or on both sides of it within a factor of 4 in n.
    """
    largest = _LARGEST_N[options.get("method", "likelihood")]
    n = predicted_need(truth, options, goal)
    short = enough = None  # the latest (log n, log miss) on each side
    if n > largest:
        return math.nan
    for _ in range(_MOST_ROUNDS):
        log_miss = math.log(miss(truth, options, goal, n, runs))
        if log_miss > 0:
            short = math.log(n), log_miss
        else:
            enough = math.log(n), log_miss
        if short and enough and enough[0] - short[0] < math.log(4):
            return math.exp(np.interp(0, [enough[1], short[1]], [enough[0], short[0]]))
        if abs(log_miss) < 0.5 / math.sqrt(runs):  # within the quantile's own noise
            return n * math.exp(2 * log_miss)
        if short and enough:
            n = math.exp((short[0] + enough[0]) / 2)
        elif n == largest and short:
            break
        else:
            leap = math.copysign(min(max(3 * abs(log_miss), 0.7), 4), log_miss)
            n = min(max(n * math.exp(leap), 20), largest)
    return math.nan


def predicted_need(truth: Mixture, options: Options, goal: Goal) -> float:
    """The same n if errors were normal, with the estimator's asymptotic covariance."""
    if options == PEARSON and truth.min_gap == 0:  # five moments fix nothing: use the bound
        options = {}
    covariance = theory.parameter_covariance(truth, **options)
    limits = (goal.weights, goal.means, goal.sigmas)
    allowed = np.column_stack([np.broadcast_to(limit, truth.k) for limit in limits]).ravel()
    counted = np.isfinite(allowed)
    covariance = covariance[np.ix_(counted, counted)] / np.outer(allowed[counted], allowed[counted])
    if not np.isfinite(covariance).all():
        return math.inf
    variances, axes = np.linalg.eigh(covariance)
    draws = np.random.default_rng(0).normal(size=(20_000, len(axes))) * np.sqrt(variances.clip(0))
    return float(np.quantile(np.abs(draws @ axes.T).max(axis=1), CONFIDENCE) ** 2)
