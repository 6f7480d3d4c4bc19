import json

import numpy as np
import pytest

import pcfmix as pm
from tests import reference
from tests.oracles import climb_from, errors_apart, loglik, mix


def shortfall(x, weights, means, sigmas):
    fit = pm.fit(x, len(means))
    nearest = climb_from(x, *map(np.array, (weights, means, sigmas)))
    return loglik(x, *nearest) - loglik(x, fit.weights, fit.means, fit.sigmas)


def test_real_data_reach_the_reference_fits(real_data):
    assert len(reference.cases()) == 23
    for case in reference.cases():
        fit, gain, error_gap = reference.compare(case, step=None)
        assert gain > -1e-3, case["id"]
        assert error_gap < 1e-3, case["id"]
        assert fit.converged, case["id"]
        # By default, rounded values are intervals, whose maximum is a little apart.
        assert reference.compare(case)[1] > -0.25, case["id"]


@pytest.mark.parametrize("number", [2, 3, 4, 5, 6, 7, 8, 9, 10, 12, 14, 15])
def test_marron_wand_mixtures(real_data, number):
    entry = json.loads((real_data / "marron_wand.json").read_text())[number - 1]
    truth = entry["weights"], entry["means"], entry["sigmas"]
    assert shortfall(mix(5000, *truth, seed=number), *truth) < 1


@pytest.mark.parametrize("seed", range(5))
def test_overlapping_unequal_peaks_reach_the_maximum(seed):
    truth = [0.8, 0.2], [0, 2], [1, 1]
    assert shortfall(mix(20_000, *truth, seed=seed), *truth) < 1e-3


@pytest.mark.parametrize("seed", range(5))
def test_small_peaks_are_not_merged_to_split_a_big_one(seed):
    fit = pm.fit(mix(3000, [0.96, 0.02, 0.02], [0, 6, 9], [1, 0.3, 0.3], seed), 3)
    np.testing.assert_allclose(fit.means, [0, 6, 9], atol=0.15)
    assert fit.resolved.all()


@pytest.mark.parametrize("seed", range(5))
def test_equal_means_are_told_apart_by_their_sigmas(seed):
    fit = pm.fit(mix(5000, [1, 1], [0, 0], [1, 3], seed), 2)
    order = np.argsort(fit.sigmas)
    np.testing.assert_allclose(fit.sigmas[order], [1, 3], rtol=0.1)
    assert fit.resolved.all()
    narrow, wide = fit.intervals().sigmas[order]
    assert narrow[1] < 1.3 < 2.5 < wide[0]


@pytest.mark.parametrize("seed", range(40))
def test_one_stray_value_is_not_a_component(seed):
    fit = pm.fit(np.r_[mix(30, [1], [0], [1], seed), 4.5], 2)
    assert (31 * fit.weights).min() >= 1.9
    assert fit.sigmas.min() > 0.05


def test_coarse_bins_do_not_widen_sigma():
    edges = np.arange(-5, 10, 2)
    counts = np.histogram(mix(5000, [0.6, 0.4], [0, 4], [1, 1]), edges)[0]
    fit = pm.fit(pm.Histogram(edges, counts), 2)
    assert errors_apart(fit, [0.6, 0.4], [0, 4], [1, 1]) < 3
    np.testing.assert_allclose(fit.sigmas, 1, atol=0.06)


def test_a_very_fine_histogram_gives_the_fit_of_the_values():
    x = mix(100_000, [0.3, 0.7], [0, 2.5], [1, 1])
    counts, edges = np.histogram(x, 200_000)
    assert (
        errors_apart(pm.fit(pm.Histogram(edges, counts), 2), *pm.fit(x, 2).mixture.parameters.T)
        < 0.01
    )


def test_a_peak_inside_one_bin_is_found_and_its_sigma_left_open():
    counts, edges = np.histogram(mix(5000, [0.7, 0.3], [0, 6.5], [1, 0.01]), np.arange(-5, 10))
    fit = pm.fit(pm.Histogram(edges, counts), 2)
    assert 6 < fit.means[1] < 7
    assert fit.intervals().sigmas[1, 0] == 0


def test_many_components():
    truth = pm.Mixture(5 * np.arange(40), 1, np.linspace(1, 3, 40))
    for sigma in ("free", "shared"):
        np.testing.assert_allclose(
            pm.fit(truth.sample(100_000, 0), 40, sigma=sigma).means, truth.means, atol=0.15
        )


def test_tiny_samples():
    fit = pm.fit([1, 2, 10, 11], 2)
    np.testing.assert_allclose(fit.mixture.parameters, [[0.5, 1.5, 0.5], [0.5, 10.5, 0.5]])
    np.testing.assert_allclose(pm.fit([1, 2, 6], 1).mixture.parameters, [[1, 3, np.std([1, 2, 6])]])


def test_a_lone_far_value_that_is_kept_takes_a_spare_component():
    fit = pm.fit(np.r_[mix(5000, [1, 1], [0, 4], [1, 1]), 1e12], 3, background=None)
    np.testing.assert_allclose(fit.means[:2], [0, 4], atol=0.1)
    assert fit.resolved.tolist() == [True, True, False]


def test_values_that_differ_by_rounding_error_are_not_a_narrow_peak():
    start = np.random.default_rng(0).uniform(0, 100, 3000).round(1)
    lengths = mix(3000, [1, 1], [10, 14], [1, 1]).round(1)
    noisy = (start + lengths).round(1) - start
    assert np.unique(noisy).size > 2 * np.unique(lengths).size
    np.testing.assert_allclose(pm.fit(noisy, 3).means, pm.fit(lengths, 3).means, rtol=1e-6)


@pytest.mark.parametrize("seed", range(12))
def test_a_long_uneven_row_of_peaks_of_one_width(seed):
    generator = np.random.default_rng(seed)
    k = 10 + seed
    truth = pm.Mixture(generator.uniform(1.5, 7, k).cumsum(), 1, generator.uniform(0.1, 1, k))
    x = truth.sample(100_000, generator)
    at_truth = loglik(x, truth.weights, truth.means, truth.sigmas)
    assert pm.fit(x, k, sigma="shared").loglik > at_truth
