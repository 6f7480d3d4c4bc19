import math

import numpy as np
import pytest
from scipy.stats import norm

import pcfmix
from pcfmix import theory
from tests.theory.mixtures import NAMED, mixture_a


def test_one_mean_gives_markovs_inequality_for_a_normal():
    assert theory.certified_samples([4], 0.1, 0.03, moments=2) == math.ceil(100 / 0.03)
    assert theory.certified_radii([4], 50, 1e-6) == pytest.approx((105e6) ** (1 / 8) / 50**0.5)
    assert theory.certified_radii([4], 1, 0.05) > norm.isf(0.025)


def test_the_eighth_moment_against_a_direct_sum():
    # For means ±1/2, psi = x ± (x² - 5/4) and rho(r) = r². Two values make a sample mean.
    x = np.arange(-14, 14, 0.1)
    mass, psi = 0.1 * pcfmix.Mixture([-0.5, 0.5]).pdf(x), x + x * x - 1.25
    n, delta, series = 10_000, 1e-4, np.polynomial.Polynomial([1.0])
    one = np.polynomial.Polynomial([mass @ (psi / n) ** i / math.factorial(i) for i in range(9)])
    for bit in f"{n:b}":  # the moment generating function, to the power n
        series = (series**2 * one ** int(bit)).cutdeg(8)
    noise = (2 / delta * math.factorial(8) * series.coef[8]) ** (1 / 8)
    expected = (1 - math.sqrt(1 - 4 * noise)) / 2
    assert theory.certified_radii([-0.5, 0.5], n, delta) == pytest.approx([expected] * 2, 1e-8)


@pytest.mark.parametrize("name", NAMED)
def test_the_size_is_the_least_that_is_certified(name):
    means = NAMED[name]
    n = theory.certified_samples(means, 0.1, 0.05)
    assert theory.certified_radii(means, n, 0.05).max() <= 0.1
    assert theory.certified_radii(means, min(n - 1, n * (1 - 1e-6)), 0.05).max() > 0.1
    assert n <= theory.certified_samples(means, 0.1, 0.05, moments=4)
    assert n < theory.corollary1_samples(means, 0.1, 0.05)


def test_the_guarantee_holds_on_samples():
    means, rng = NAMED["skew3"], np.random.default_rng(0)
    n = theory.certified_samples(means, 0.2, 0.2)
    fits = (
        pcfmix.fit(
            pcfmix.Mixture(means).sample(n, rng), 3, sigma=1, weights="equal", method="moments"
        )
        for _ in range(100)
    )
    assert np.mean([np.abs(fit.means - means).max() > 0.2 for fit in fits]) <= 0.2


def test_the_median_needs_samples_in_proportion_to_log_delta():
    block = theory.certified_samples([0, 1], 0.1, 0.25)
    assert theory.certified_samples([0, 1], 0.1, 1e-30, median=True) == 553 * block
    assert theory.certified_samples([0, 1], 0.1, 1e-30) > 553 * block


def test_extreme_problems_end():
    assert 1e30 < theory.certified_samples(mixture_a(0.001), 1e-4, 0.05) < math.inf
    assert theory.certified_samples(np.arange(30.0), 0.1, 1e-300) > 1e70
    assert theory.certified_samples([0, 1], 1e-200, 0.05) == math.inf
