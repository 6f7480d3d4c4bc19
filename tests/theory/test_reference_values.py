"""Values computed independently at 50 digits."""

import math

import numpy as np
import pytest

from pcfmix import Mixture, theory
from tests.theory.mixtures import NAMED

# mixture, mean (from 1), PCF, Theorem 1's factor, the estimator's variance, Cramér–Rao bound
BY_MEAN = [
    ("pair1", 1, 1.0, 123.8258106, 4.25, 4.161628363),
    ("pair4", 1, 4.0, 149.1824698, 6.125, 2.400284927),
    ("triple1", 1, 2.0, 3259.985886, 8.916666667, 7.948902071),
    ("triple1", 2, 1.0, 2305.158127, 23.66666667, 19.89398352),
    ("triple3", 1, 18.0, 4455.499109, 6.101851852, 4.543716837),
    ("triple3", 2, 9.0, 281.7905059, 28.40740741, 7.810241074),
    ("skew3", 1, 8.75, 2147.030887, 5.601360544, 5.056603585),
    ("skew3", 2, 2.5, 939.326013, 24.12291667, 13.9035684),
    ("skew3", 3, 3.5, 2812.861415, 8.34332483, 6.713553247),
    ("five2", 1, 384.0, 2419213.07, 10.12556665, 8.749431445),
    ("five2", 2, 96.0, 453980.1027, 50.95908083, 24.80343715),
    ("five2", 3, 64.0, 12181.56444, 48.90516493, 28.26768792),
    ("A(0.1)", 3, 0.000624, 3.976575804e15, 6.551209717e10, 4.270587574e10),
    ("B(0.1)", 6, 0.0024024, 1.971133187e15, 5.162708185e9, 3.834967864e9),
    ("A(0.5)", 4, 1.125, 3.398265386e9, 279514.4702, 61047.06435),
    ("B(0.5)", 3, 1.6875, 8.854508017e9, 99909.83744, 30007.27212),
]
# mixture, the corollaries' constant, Corollary 1's n for epsilon 0.1 and delta 0.05
BY_MIXTURE = [
    ("pair1", 120209.398, 36011517.31),
    ("pair4", 1723458.895, 32268883.96),
    ("triple1", 1.147770862e9, 3.438414213e11),
    ("triple3", 6.84866266e10, 2.532933304e11),
    ("skew3", 3.268515694e9, 1.566655672e11),
    ("five2", 1.251858494e20, 9.155842023e18),
    ("A(0.1)", 3.351489951e31, 2.578527339e40),
    ("B(0.1)", 1.73819477e31, 9.022165693e38),
    ("A(0.5)", 7.346592811e27, 1.738937298e30),
    ("B(0.5)", 8.20593156e27, 8.632633945e29),
]


def close(expected):
    return pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize(("name", "m", "pcf", "factor", "variance", "bound"), BY_MEAN)
def test_quantities_of_one_mean(name, m, pcf, factor, variance, bound):
    means, j = NAMED[name], m - 1
    assert theory.pcf(means)[j] == close(pcf)
    assert theory.theorem1_factor(means)[j] == close(factor)
    assert theory.moment_covariance(means)[j, j] == close(variance)
    assert theory.cramer_rao(Mixture(means), sigma=1.0, weights="equal")[j, j] == close(bound)


@pytest.mark.parametrize(("name", "constant", "samples"), BY_MIXTURE)
def test_corollary_1(name, constant, samples):
    assert theory.corollary_constant(NAMED[name]) == close(constant)
    assert theory.corollary1_samples(NAMED[name], 0.1, 0.05) == close(samples)


@pytest.mark.parametrize(
    ("name", "moments", "radii"),
    [
        ("pair1", 2, [0.01321298786] * 2),
        ("pair1", 4, [0.00687043486] * 2),
        ("triple1", 2, [0.02410328588, 0.03887374122, 0.02410328588]),
        ("triple1", 4, [0.01114487917, 0.01807048385, 0.01114487917]),
    ],
)
def test_certified_radii(name, moments, radii):
    assert theory.certified_radii(NAMED[name], 1e6, 0.05, moments=moments) == close(radii)
    assert np.isinf(theory.certified_radii(NAMED[name], 100, 0.05, moments=2)).all()


@pytest.mark.parametrize(
    ("name", "kurtoses"),
    [("pair1", [12.95847751] * 2), ("triple1", [65.48586121, 30.02916088, 65.48586121])],
)
def test_kurtosis_of_the_influence_function(name, kurtoses):
    assert theory.influence_kurtosis(NAMED[name]) == close(kurtoses)


@pytest.mark.parametrize(
    ("name", "expected"), [("triple1", [9, 18, 9]), ("skew3", [4.048163265, 7.92, 6.979591837])]
)
def test_local_pcf(name, expected):
    assert 3 / theory.local_pcf(NAMED[name]) ** 2 == close(expected)


@pytest.mark.parametrize(
    ("sigma", "expected"),
    [
        (1.0, [101.3715260, 23.41021956]),
        ("shared", [101.4133842, 108.6961329]),
        ("free", [23205.96832, 4548.928909]),
    ],
)
def test_cramer_rao_with_unknown_weights(sigma, expected):
    mixture = Mixture([-0.5, 0.5], 1.0, [0.3, 0.7])
    assert np.diag(theory.cramer_rao(mixture, sigma=sigma, weights="free")) == close(expected)


def test_covariances_between_the_means_of_a_triple():
    assert theory.moment_covariance([-1, 0, 1])[0, 1:] == close([-25 / 3, 41 / 12])


def test_theorem_1_fails_for_a_wide_mixture():
    means = [0, 1400, *np.arange(-106.5, -93)]
    factor, deviation = (
        theory.theorem1_factor(means)[0],
        theory.moment_covariance(means)[0, 0] ** 0.5,
    )
    assert (factor, deviation) == close((1.069448748e17, 7.657461763e17))
    failure = math.erfc(factor * math.sqrt(math.log(20) / 2) / deviation)
    assert failure == pytest.approx(0.809, abs=1e-3)
