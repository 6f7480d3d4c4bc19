"""The paper's formulas against direct evaluation, at the ends of float64, and on bad input."""

import math
import subprocess
import sys

import mpmath as mp
import numpy as np
import pytest
from numpy.polynomial import hermite_e

from pcfmix import InputError, Mixture, theory
from tests.theory.mixtures import mixture_a, mixture_b


def test_theory_loads_on_first_use():
    code = (
        "import sys, pcfmix; assert 'numpy' not in sys.modules;"
        "print(pcfmix.theory.pcf([0, 1]), 'scipy.optimize' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[1. 1.] False\n"


def test_geometry_in_several_dimensions():
    means = [[0, 0], [3, 4], [0, 1]]
    assert theory.pcf(means) == pytest.approx([5, 5 * 18**0.5, 18**0.5])
    assert theory.min_gap(means) == 1
    covariances = [np.eye(2), np.eye(2), [[6, 4], [4, 6]]]  # the difference has eigenvalues 9, 1
    assert theory.variance_aware_pcf(means, covariances) == pytest.approx(
        [15, 5 * 18**0.5, 3 * 18**0.5]
    )


def test_variance_aware_pcf_and_the_conjecture():
    mixture = Mixture([0, 0.5], [1, 5**0.5])
    assert theory.variance_aware_pcf(mixture) == pytest.approx([2, 2])
    assert theory.conjectured_samples(mixture, 0.1) == pytest.approx(100 / 64)


def test_one_component():
    assert (theory.pcf([3]), theory.local_pcf([3]), theory.min_gap([3])) == (1, 1, math.inf)
    assert theory.moment_covariance([3], sigma=2) == 4


@pytest.mark.parametrize(
    "formula",
    [
        theory.local_pcf,
        theory.theorem1_factor,
        lambda means, sigma: np.diag(theory.moment_covariance(means, sigma=sigma)) / sigma**2,
        lambda means, sigma: theory.certified_radii(means, 1e7, 0.05, sigma=sigma) / sigma,
    ],
)
def test_results_follow_the_order_and_ignore_the_units(formula):
    means, order = np.array([-2, 0.5, 1.5]), [2, 0, 1]
    assert formula(7 + 0.01 * means[order], sigma=0.01) == pytest.approx(
        formula(means, sigma=1.0)[order]
    )


def test_printed_bounds():
    s, m = math.sqrt(5 / 3), np.arange(1, 4)
    means, growth = [-1, 0, 1], 9 * (2 * s) ** 3 * math.exp(4.5 / s**2)
    assert theory.theorem1_threshold(means) == pytest.approx([1 / growth] * 3)
    assert theory.theorem1_samples(means, 0.1, 0.05) == pytest.approx(math.log(20) * 32599.85886**2)
    # For a loose accuracy it is the admissibility condition that sets n.
    assert theory.theorem1_samples(means, 9, 0.05) == pytest.approx(math.log(20) * growth**2)
    assert theory.corollary2_samples(means, 0.5, 0.05) == pytest.approx(
        1e4 * 1.147770862e9 * 2**6 * math.log(20)
    )
    assert theory.moment_error_bound(means, 0.1) == pytest.approx(0.1 * s**m)
    power_sums = 0.3 * s**m * np.exp(0.5 * (m / s) ** 2)
    assert theory.power_sum_error_bound(means, 0.1) == pytest.approx(power_sums)
    assert theory.coefficient_error_bound(means, 0.1) == pytest.approx(2**m * power_sums)


def test_nothing_overflows():
    means = 1e3 * np.arange(200.0)
    variance, k = mp.mpf(1 + means.var()), 200
    root = k**2 * (1 + k * variance) ** 100 * (4 * variance) ** 100 * mp.exp(k**2 / 2 / variance)
    least = mp.factorial(99) * mp.factorial(100) * mp.mpf(1000) ** 199
    expected = float(mp.log(mp.log(20) * (root / least / 0.1) ** 2))
    assert theory.corollary1_samples(means, 0.1, 0.05, log=True) == pytest.approx(expected, 1e-12)
    assert theory.corollary1_samples(means, 0.1, 0.05) == math.inf
    assert theory.pcf([-1e300, 0, 1e300], log=True)[1] == pytest.approx(600 * math.log(10))
    assert theory.local_pcf([0, 1e-200, 1e300]) == pytest.approx(
        [1e-200, 1e-200, 1], rel=1e-12, abs=0
    )
    middle = 9 * (8 / 3) ** 1.5 * 1e300
    assert theory.theorem1_factor([-1e300, 0, 1e300]) == pytest.approx([np.inf, middle, np.inf])
    assert not np.isnan(theory.moment_covariance([-1e300, 0, 1e300])).any()


def test_coincident_means_need_infinitely_many_samples():
    for samples in (theory.theorem1_samples, theory.corollary1_samples, theory.certified_samples):
        assert samples([0, 0, 2], 0.1, 0.05) == math.inf


@pytest.mark.parametrize("epsilon", [0.01, 0.3, 0.9])
def test_mixture_a_has_the_smaller_pcf(epsilon):
    assert theory.pcf(mixture_a(epsilon)).min() < theory.pcf(mixture_b(epsilon)).min()


def test_lemmas_1_and_2():
    assert theory.moment_coefficients(6) == [1, 15, 45, 15]
    assert theory.power_sum_coefficients(9) == list(hermite_e.herme2poly([0] * 9 + [1])[::-2])
    means = np.array([-3.0, 1.0, 2.0])
    sums = theory.power_sums(theory.mixture_moments(Mixture(means), 3), 3)
    assert sums == pytest.approx([0, 14, -18])
    assert theory.polynomial_roots(theory.parameter_polynomial(sums)) == pytest.approx(means)


def test_moments_against_quadrature():
    mixture, x = Mixture([-1, 2], [0.5, 1.5], [0.3, 0.7]), np.arange(-25, 25, 0.05)
    expected = [0.05 * mixture.pdf(x) @ x**m for m in range(1, 9)]
    assert theory.mixture_moments(mixture, 8) == pytest.approx(expected, rel=1e-10)
    assert theory.moment_variances(Mixture([-1, 0, 1]), 4)[1::2] == pytest.approx(
        [4.889, 485.6], 1e-4
    )


def test_bombieri_norm():
    assert theory.bombieri_norm([1, 3, 3, 1]) == pytest.approx(2**1.5)  # (x + 1)³
    assert theory.bombieri_norm([1e200, 0, 1e200]) == pytest.approx(2**0.5 * 1e200)


def test_the_counterexample_to_the_printed_radius_is_not_admitted():
    exact, perturbed = np.array([1, -1.1, 0]), np.array([1, -1, 0.25])
    assert theory.bombieri_norm(perturbed - exact) < 0.26
    assert theory.beauzamy_radius(exact, 0, 0.26) == pytest.approx(4 * 0.26 / 1.1)
    assert theory.beauzamy_radius(exact, 0, 0.26) / 2 < 0.5 < theory.beauzamy_radius(exact, 0, 0.26)
    assert theory.beauzamy_radius(exact, 0, 0.28) == math.inf


def test_roots_stay_within_beauzamys_bounds():
    rng, admitted = np.random.default_rng(1), 0
    for _ in range(200):
        roots = rng.normal(size=rng.integers(2, 6))
        exact = np.poly(roots)
        perturbed = exact + 10 ** rng.uniform(-4, 0) * rng.normal(size=exact.size)
        moved = np.abs(np.roots(perturbed) - roots[0]).min()
        radius = theory.beauzamy_radius(exact, roots[0], theory.bombieri_norm(perturbed - exact))
        assert moved <= theory.beauzamy_bound(exact, perturbed, roots[0]) <= radius
        admitted += radius < math.inf
    assert admitted > 50


def test_wilkinsons_polynomial():
    coefficients = np.poly(np.arange(1.0, 21))
    coefficients[1] -= 2.0**-23
    roots = theory.polynomial_roots(coefficients)
    assert roots[-1] == pytest.approx(20.8469081015, abs=1e-4)
    assert np.count_nonzero(roots.imag) == 10


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: theory.pcf([]), "shape"),
        (lambda: theory.pcf([0, math.nan]), "finite"),
        (lambda: theory.pcf(["a"]), "text"),
        (lambda: theory.pcf(np.arange(1e5)), "up to 2000"),
        (lambda: theory.local_pcf([0, 1], sigma=0), "sigma"),
        (lambda: theory.theorem1_factor([[0, 1], [1, 0]]), "one-dimensional"),
        (lambda: theory.corollary1_samples([0, 1], -1, 0.05), "epsilon"),
        (lambda: theory.corollary1_samples([0, 1], 0.1, 1), "delta"),
        (lambda: theory.corollary2_samples([0, 1], 2, 0.05), "least gap"),
        (lambda: theory.certified_samples(range(31), 0.1, 0.05), "up to 30"),
        (lambda: theory.certified_samples([0, 1], 0.1, 0.05, moments=3), "2, 4, 6 or 8"),
        (lambda: theory.certified_radii([0, 1], 0.5, 0.05), "1 or more"),
        (lambda: theory.cramer_rao([0, 1]), "Mixture"),
        (lambda: theory.cramer_rao(Mixture([0, 1]), sigma=[1]), "1 entries"),
        (lambda: theory.cramer_rao(Mixture([0, 1]), weights="some"), "weights"),
        (lambda: theory.variance_aware_pcf([[0, 1], [1, 0]], np.eye(2)), "shape"),
        (lambda: theory.moment_coefficients(10**9), "at most"),
        (lambda: theory.mixture_moments(Mixture([1e200]), 2), "beyond float64"),
        (lambda: theory.polynomial_roots([0, 1]), "first"),
        (lambda: theory.beauzamy_bound([1, 0], [1, 0, 0], 0), "degrees"),
        (lambda: theory.pearson_solutions([1, 1, 2]), "distinct"),
    ],
)
def test_bad_input_is_named(call, cause):
    with pytest.raises(InputError, match=cause):
        call()
