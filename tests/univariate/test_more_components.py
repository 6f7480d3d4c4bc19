"""One more component never lowers the log-likelihood, and small samples reach their maximum."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

import pcfmix as pm
from tests.oracles import best_without_spikes, loglik, peaks_on_scatter


def scattered(seed):
    r = np.random.default_rng(seed)
    return np.r_[r.normal(600, 80, 40), r.normal(1080, 80, 35), r.uniform(200, 2800, 25)]


def least_step(fits):
    return np.min([b.loglik - a.loglik for a, b in pairwise(fits)])


def fits_up_to(most, x, **options):
    return [pm.fit(x, k, **options) for k in range(1, most + 1)]


@pytest.mark.parametrize("seed", [18, 0, 1, 2])
def test_peaks_among_scatter(seed):
    assert least_step(fits_up_to(12, scattered(seed))) > -1e-6


def test_real_ages(real_data):
    for _, ages in pd.read_csv(real_data / "raw" / "DZ.csv").items():
        assert least_step(fits_up_to(10, ages.dropna())) > -1e-6


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"sigma": "shared"},
        {"sigma": 0.3},
        {"step": 0.1},
        {"window": (0.3, None)},
        {"means": "ladder"},
        {"means": "ladder", "sigma": "shared"},
    ],
    ids=str,
)
@pytest.mark.parametrize("seed", [2, 8])
def test_every_nested_model(seed, options):
    x = np.random.default_rng(seed).gamma(2, size=150)
    assert least_step(fits_up_to(9, x.round(1) if "step" in options else x, **options)) > -1e-4


def test_many_components():
    x = np.random.default_rng(0).gamma(2, size=3000)
    assert least_step([pm.fit(x, k) for k in range(18, 22)]) > -1e-6


@pytest.mark.parametrize("background", [None, "flat"])
def test_heavy_tails(background):
    x = np.random.default_rng(0).standard_t(2, 300)
    assert least_step(fits_up_to(7, x, window=(-20, 20), background=background)) > -1e-6


def test_several_columns():
    for seed in range(4):
        x = np.random.default_rng(seed).normal(size=(400, 4))
        assert least_step(fits_up_to(7, x, shape="full")) > -1e-6
        assert pm.fit(x, 7).converged


def test_a_selection_and_a_batch_have_the_fits_of_fit():
    rows = np.array([scattered(seed) for seed in range(30)])
    expected = [fit.loglik for fit in fits_up_to(9, rows[18])]
    found = pm.select(rows[18], range(1, 10), sigma="free").fits
    assert {k: fit.loglik for k, fit in found.items()} == pytest.approx(
        dict(enumerate(expected, 1))
    )
    batches = np.array([pm.fit_many(rows, k).loglik for k in range(1, 10)])
    assert np.diff(batches, axis=0).min() > -1e-6
    np.testing.assert_allclose(batches[:, 18], expected, atol=1e-4)


def test_two_narrow_peaks_on_a_wide_one():
    x = peaks_on_scatter(np.random.default_rng(95))
    assert loglik(x, *pm.fit(x, 3).mixture.parameters.T) == pytest.approx(-562.41, abs=0.005)


@pytest.mark.parametrize("n", [50, 80, 200])
def test_small_samples_seldom_miss_their_best_maximum(n):
    samples = [peaks_on_scatter(np.random.default_rng(seed), n) for seed in range(100)]
    gaps = [best_without_spikes(x, 3) - pm.fit(x, 3, background=None).loglik for x in samples]
    assert np.count_nonzero(np.array(gaps) > 1) <= 1
    assert np.median(np.abs(gaps)) < 0.01  # or the oracle would be no test


def test_a_small_group_is_not_given_up_for_a_background_and_a_bump():
    truth, generator = pm.Mixture([0, 4], 1, [0.95, 0.05]), np.random.default_rng(5)
    fits = [pm.fit(truth.sample(200, generator), 2) for _ in range(200)]
    assert np.mean([fit.background > 0 for fit in fits]) < 0.06
