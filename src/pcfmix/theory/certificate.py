"""A guarantee for the paper's estimator that holds at finite n.

With a = `influence_table`, the errors d of the roots solve

    d_m = ξ_m - Σ_j Σ_{s≥2} a[m, j, s] d_jˢ,

where ξ_m is the sample mean of a polynomial ψ_m with expectation 0. Write ρ_m(r) for that double
sum with |a| and r. If |ξ| + ρ(r) ≤ r, the right side maps the box |d| ≤ r into itself, so by
Brouwer's theorem the roots are real and lie in it. Markov's inequality, on exact moments of ξ,
bounds each |ξ_m| with chance of failure δ/k.
"""

import math
from typing import Any

import numpy as np
from numpy.polynomial import hermite_e

from pcfmix._util.arrays import Floats
from pcfmix._util.errors import InputError
from pcfmix.moments.covariance import influence_table, moment_covariance
from pcfmix.moments.estimate import MOST_ROOTS, block_count
from pcfmix.theory.arguments import as_delta, as_line, as_positive

_LARGEST_LOG_N = 700.0  # float64 ends at exp(709.8)
_NEWTON_STEPS = 60  # chosen by hand


def certified_radii(
    means: Any, n: float, delta: float, *, sigma: float = 1.0, moments: int = 8
) -> Floats:
    """With probability 1 - δ or more, all roots are real and each is within its radius.

    The radii are inf if there is no certificate at this n. `means` are the true means, and
    `moments` (2, 4, 6 or 8) is the highest moment given to Markov's inequality.
    """
    if as_positive(n, "n") < 1:
        raise InputError(f"n must be 1 or more, not {n!r}")
    certificate = _Certificate(as_line(means, sigma, MOST_ROOTS), as_delta(delta), moments)
    return sigma * certificate.radii(float(n))


def certified_samples(
    means: Any,
    epsilon: float,
    delta: float,
    *,
    sigma: float = 1.0,
    moments: int = 8,
    median: bool = False,
) -> float:
    """The least n at which every certified radius is within `epsilon`: an int, or inf.

    With `median`, the n for `fit(..., confidence=1 - delta)`, which grows only as ln(1/δ).
    With estimates in place of the true means, the answer is only approximate.
    """
    line, delta = as_line(means, sigma, MOST_ROOTS), as_delta(delta)
    target = as_positive(epsilon, "epsilon") / sigma
    certificate = _Certificate(line, 0.25 if median else delta, moments)

    def is_enough(n: float) -> bool:
        return bool(certificate.radii(float(n)).max() <= min(target, 1e300))

    short, enough = 0, 1
    while not is_enough(enough):
        if enough > math.exp(_LARGEST_LOG_N):
            return math.inf
        short, enough = enough, enough * 1024
    while enough - short > max(1, enough >> 40):
        middle = (short + enough) // 2
        short, enough = (short, middle) if is_enough(middle) else (middle, enough)
    return enough * (block_count(math.log(delta)) if median else 1)


def influence_kurtosis(means: Any, *, sigma: float = 1.0) -> Floats:
    """E ψ⁴ / (E ψ²)² for each mean. Its error is near normal only once n is well above this."""
    certificate = _Certificate(as_line(means, sigma, MOST_ROOTS), 0.5, 4)
    if not certificate.exists:
        raise InputError("the means must be distinct, and the estimator's variance within float64")
    return 3 + certificate.cumulants[4][certificate.ranks]


class _Certificate:
    """The part of the work that does not depend on n."""

    def __init__(self, means: Floats, delta: float, moments: int) -> None:
        if not isinstance(moments, int) or moments not in (2, 4, 6, 8):
            raise InputError(f"moments must be 2, 4, 6 or 8, not {moments!r}")
        k, order = means.size, np.argsort(means)
        self.ranks = np.argsort(order)
        self.log_odds = math.log(k) - math.log(delta)
        self.deviations = np.sqrt(np.diag(moment_covariance(means[order])))
        self.exists = np.isfinite(self.deviations).all()
        if not self.exists:
            return
        table = influence_table(means[order])
        self.curvature = np.abs(table[..., 2:])
        # On component j, ψ_m is k Σ_s a[m, j, s] He_s(z), so this rule is exact for its powers.
        nodes, weights = hermite_e.hermegauss(k * moments // 2 + 1)
        psi = k * (table / self.deviations[:, None, None]) @ hermite_e.hermevander(nodes, k).T
        weights /= k * weights.sum()
        self.cumulants = _cumulants([(psi**i @ weights).sum(axis=1) for i in range(moments + 1)])

    def radii(self, n: float) -> Floats:
        """The least r with noise + ρ(r) ≤ r. ρ is convex, so Newton's steps rise to it."""
        k = self.ranks.size
        if not self.exists:
            return np.full(k, np.inf)
        powers = np.arange(2, k + 1)
        with np.errstate(over="ignore", invalid="ignore"):
            noise = self._noise(n)
            radii = noise
            for _ in range(_NEWTON_STEPS):
                terms = self.curvature * radii[:, None] ** powers
                excess = noise + terms.sum(axis=(1, 2)) - radii
                if (excess <= 0).all():
                    return radii[self.ranks]
                # Relative steps keep the system well scaled. Aiming past the root ends the loop.
                system = np.eye(k) - (terms @ powers) / radii[:, None]
                if not (np.isfinite(system).all() and np.linalg.det(system) > 0):
                    break
                step = np.linalg.solve(system, excess / radii + 1e-12)
                if step.min() < -1e-9:
                    break
                radii = radii * (1 + step)
        return np.full(k, np.inf)

    def _noise(self, n: float) -> Floats:
        """A size that each |ξ_m| exceeds with probability at most δ/k."""
        moments = _moments([c * n ** min(1 - i / 2, 0) for i, c in enumerate(self.cumulants)])
        logs = [(self.log_odds + np.log(moments[p])) / p for p in range(2, len(moments), 2)]
        return self.deviations / math.sqrt(n) * np.exp(np.min(logs, axis=0))


def _lower_terms(cumulants: list[Floats], moments: list[Floats], i: int) -> Floats:
    """Moment i less cumulant i, for a variable with mean 0."""
    terms = (math.comb(i - 1, j - 1) * cumulants[j] * moments[i - j] for j in range(2, i - 1))
    return sum(terms, np.zeros_like(moments[0]))


def _cumulants(moments: list[Floats]) -> list[Floats]:
    cumulants: list[Floats] = []
    for i, moment in enumerate(moments):
        cumulants.append(moment - _lower_terms(cumulants, moments, i))
    return cumulants


def _moments(cumulants: list[Floats]) -> list[Floats]:
    moments = cumulants[:2]
    for i in range(2, len(cumulants)):
        moments.append(cumulants[i] + _lower_terms(cumulants, moments, i))
    return moments
