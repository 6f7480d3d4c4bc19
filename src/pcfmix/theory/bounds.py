"""The paper's bounds as printed, with 1 for each unstated constant and natural logarithms.

They are for equal weights and one known `sigma`, and the means are centred first (Remark 2).
Below, s² is the variance of the whole mixture in units of sigma². Everything is computed in
logarithms, which `log=True` returns; otherwise a value beyond float64 is inf.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from pcfmix._util.arrays import Floats
from pcfmix._util.errors import InputError
from pcfmix.theory.arguments import as_delta, as_line, as_positive, from_log
from pcfmix.theory.geometry import min_gap, pcf, variance_aware_pcf


class _Shape(NamedTuple):
    """What the bounds need to know of a mixture, in logarithms."""

    k: int
    spread: float  # s
    reaches: Floats  # √(1 + mu²) for each mean
    pcf: Floats

    @property
    def orders(self) -> Floats:
        return np.arange(1.0, self.k + 1)

    @property
    def power_sum_growth(self) -> Floats:
        """k sᵐ exp(m²/2s²) for m = 1..k."""
        m = self.orders
        return math.log(self.k) + m * self.spread + 0.5 * (m * math.exp(-self.spread)) ** 2

    @property
    def amplification(self) -> float:
        """k² (2s)ᵏ exp(k²/2s²), the factor common to Theorem 1 and its corollaries."""
        return math.log(self.k) + self.k * math.log(2) + self.power_sum_growth[-1]


def _shape(means: Any, sigma: float) -> _Shape:
    line = as_line(means, sigma)
    centred = line - line[0]
    centred -= centred.mean()
    spread = math.hypot(1.0, *(centred / math.sqrt(line.size)))
    return _Shape(line.size, math.log(spread), np.log(np.hypot(1.0, centred)), pcf(line, log=True))


def _log_epsilon(epsilon: float, sigma: float = 1.0) -> float:
    return math.log(as_positive(epsilon, "epsilon")) - math.log(as_positive(sigma, "sigma"))


def _log_repeats(delta: float) -> float:
    return math.log(-math.log(as_delta(delta)))


def theorem1_factor(means: Any, *, sigma: float = 1.0, log: bool = False) -> Floats:
    """K in (1.4), for each mean: from ln(1/δ)/ε² samples it is said to err by under K·ε sigmas.

    The claim fails for some wide mixtures of many components, and for extremely small δ.
    `certified_samples` gives a guarantee that holds.
    """
    shape = _shape(means, sigma)
    return from_log(shape.amplification + shape.k * shape.reaches - shape.pcf, log)


def theorem1_threshold(means: Any, *, sigma: float = 1.0, log: bool = False) -> Floats:
    """The admissibility condition of Theorem 1: for each mean, ε must be below this."""
    reaches = _shape(means, sigma).reaches
    return from_log(reaches - theorem1_factor(means, sigma=sigma, log=True), log)


def theorem1_samples(
    means: Any, epsilon: float, delta: float, *, sigma: float = 1.0, log: bool = False
) -> float:
    """The least n at which Theorem 1 is admissible and puts every mean within `epsilon`."""
    accurate = _log_epsilon(epsilon, sigma) - theorem1_factor(means, sigma=sigma, log=True)
    admissible = theorem1_threshold(means, sigma=sigma, log=True)
    return from_log(_log_repeats(delta) - 2 * min(accurate.min(), admissible.min()), log)


def corollary_constant(means: Any, *, sigma: float = 1.0, log: bool = False) -> float:
    """c(s, k) = [k² (1 + ks²)^(k/2) (2s)ᵏ exp(k²/2s²)]², of both corollaries."""
    shape = _shape(means, sigma)
    widest = np.logaddexp(0.0, math.log(shape.k) + 2 * shape.spread)
    return from_log(2 * shape.amplification + shape.k * widest, log)


def corollary1_samples(
    means: Any, epsilon: float, delta: float, *, sigma: float = 1.0, log: bool = False
) -> float:
    """Equation (2.1): ln(1/δ) c / (ε · least PCF)², not rounded, with ε in the means' units."""
    margin = _log_epsilon(epsilon, sigma) + _shape(means, sigma).pcf.min()
    constant = corollary_constant(means, sigma=sigma, log=True)
    return from_log(_log_repeats(delta) + constant - 2 * margin, log)


def corollary2_samples(
    means: Any, epsilon: float, delta: float, *, sigma: float = 1.0, log: bool = False
) -> float:
    """Corollary 2: 10⁴ c ln(1/δ) / ε^(2k) samples for accuracy ε/100, if no gap is below ε."""
    power = 2 * _shape(means, sigma).k * _log_epsilon(epsilon, sigma)
    if epsilon > (gap := min_gap(means)) * (1 + 1e-9):
        raise InputError(
            f"Corollary 2 needs epsilon within the least gap, {gap:g}, not {epsilon:g}"
        )
    constant = corollary_constant(means, sigma=sigma, log=True)
    return from_log(math.log(1e4) + constant + _log_repeats(delta) - power, log)


def conjectured_samples(
    mixture: Any, epsilon: float, *, covariances: Any = None, log: bool = False
) -> float:
    """The lower bound conjectured in §2.5, with C = 1: 1 / (ε² · least variance-aware PCF⁶).

    `mixture` and `covariances` are as for `variance_aware_pcf`.
    """
    least = variance_aware_pcf(mixture, covariances, log=True).min()
    return from_log(-2 * _log_epsilon(epsilon) - 6 * least, log)


def moment_error_bound(means: Any, epsilon: float, *, log: bool = False) -> Floats:
    """Equation (3.5): ε sᵐ, for the error in moments 1..k from ln(1/δ)/ε² samples.

    It takes the variance of xᵐ to be s^(2m). `moment_variances` gives the true, larger one.
    """
    shape = _shape(means, 1.0)
    return from_log(_log_epsilon(epsilon) + shape.orders * shape.spread, log)


def power_sum_error_bound(means: Any, epsilon: float, *, log: bool = False) -> Floats:
    """Equation (4.10): ε k sᵐ exp(m²/2s²), for the error in power sums 1..k."""
    return from_log(_log_epsilon(epsilon) + _shape(means, 1.0).power_sum_growth, log)


def coefficient_error_bound(means: Any, epsilon: float, *, log: bool = False) -> Floats:
    """Lemma 3: ε k (2s)ᵐ exp(m²/2s²), for the error in the coefficients e_1..e_k."""
    logs = power_sum_error_bound(means, epsilon, log=True)
    return from_log(logs + math.log(2) * np.arange(1, logs.size + 1), log)
