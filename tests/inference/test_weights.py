"""Sampling weights and copies: hard inputs 60 and 61."""

import numpy as np
import pytest

import pcfmix as pm
from benchmarks.spoilt import two
from tests.notes import codes


def with_noise(x, d, r):
    return x if d == 1 else np.column_stack([x, r.normal(size=(x.size, d - 1))])


@pytest.mark.parametrize("d", [1, 2])
@pytest.mark.parametrize("n", [2000, 50_000])
def test_the_scale_of_sampling_weights_changes_nothing(n, d):
    r = np.random.default_rng(0)
    x, weights = with_noise(two(n, r), d, r), r.lognormal(0, 0.8, n)
    first, *others = (pm.fit(x, 2, sample_weight=scale * weights) for scale in (1, 2e4, 1e-9))
    assert first.n == pytest.approx(weights.sum() ** 2 / (weights @ weights))
    assert first.stderr.means.flat[0] * np.sqrt(n / 2000) == pytest.approx(0.05, abs=0.01)
    for fit in others:
        np.testing.assert_allclose(fit.means, first.means, atol=1e-4)
        np.testing.assert_allclose(fit.stderr.means, first.stderr.means, rtol=0.02)
        assert fit.bic == pytest.approx(first.bic)


@pytest.mark.parametrize("d", [1, 2])
@pytest.mark.parametrize("n", [3000, 40_000])
@pytest.mark.parametrize("power", [-0.4, 1.5])
def test_a_mean_has_the_sandwich_error_when_weights_depend_on_the_values(power, n, d):
    r = np.random.default_rng(1)
    x = r.normal(size=n) / np.sqrt(1 + 0.3 * power)
    weights = np.exp(0.15 * power * x**2)  # which brings the population's variance back to 1
    fit = pm.fit(with_noise(x, d, r), 1, sample_weight=weights, background=None)
    mean = np.average(x, weights=weights)
    assert fit.means.flat[0] == pytest.approx(mean, abs=1e-5)
    error = np.linalg.norm(weights * (x - mean)) / weights.sum()
    assert fit.stderr.means.flat[0] == pytest.approx(error, rel=0.08)
    assert np.ptp(fit.intervals().means.reshape(-1, 2)[0]) == pytest.approx(3.92 * error, rel=0.08)


@pytest.mark.parametrize("d", [1, 2])
@pytest.mark.parametrize("distinct", [500, 40_000])
@pytest.mark.parametrize("as_weights", [False, True])
def test_copies_add_no_information(distinct, d, as_weights):
    r = np.random.default_rng(0)
    x, counts = with_noise(r.normal(size=distinct), d, r), r.integers(4, 7, distinct)
    data, weights = (x, counts) if as_weights else (r.permutation(x.repeat(counts, axis=0)), None)
    fit = pm.fit(data, 1, sample_weight=weights)
    assert fit.n == counts.sum() and "repeats" in codes(fit)
    np.testing.assert_allclose(fit.stderr.means, distinct**-0.5, rtol=0.1)
    assert pm.select(data, [1, 2], sample_weight=weights).k == 1
    independent = pm.fit(data, 1, sample_weight=weights, ties=None, shape="full")
    assert independent.loglik == pytest.approx(
        pm.fit(data, 1, sample_weight=weights, shape="full").loglik
    )
    np.testing.assert_allclose(independent.stderr.means, fit.n**-0.5, rtol=0.1)


def test_copies_resolve_nothing_and_show_in_a_sketch():
    r = np.random.default_rng(0)
    assert not pm.fit(r.normal(size=500), 2, sample_weight=r.integers(5, 15, 500)).resolved.any()
    assert pm.fit(pm.sketch(r.normal(size=10**5).repeat(3)), 1).repeats == pytest.approx(
        3, rel=0.05
    )


@pytest.mark.parametrize(("n", "decimals"), [(300, 2), (5000, 3), (200_000, 4), (200_000, 5)])
def test_ties_that_rounding_explains_are_no_copies(n, decimals):
    x = np.random.default_rng(0).normal(size=(n, 2))
    assert pm.fit(x[:, 0].round(decimals), 1).repeats == 1
    assert pm.fit(x.round(decimals - 1), 1).repeats == 1


def test_a_saved_sketch_keeps_sampling_weights_and_non_detects(tmp_path):
    r = np.random.default_rng(0)
    x, weights = two(3000, r), r.lognormal(3, 0.8, 3000)
    data = np.where(x < -1, "<-1", x.astype(str))
    pm.sketch(data, weights).save(tmp_path / "survey.sketch")
    stored, fit = (
        pm.fit(pm.Sketch.load(tmp_path / "survey.sketch"), 2),
        pm.fit(data, 2, sample_weight=weights),
    )
    assert stored.n == pytest.approx(fit.n)
    np.testing.assert_allclose(stored.stderr.means, fit.stderr.means, rtol=1e-4)


@pytest.mark.parametrize("seed", range(4))
def test_whole_weights_on_rounded_values_add_no_information(seed):
    x = pm.Mixture([0, 4], weights=[7, 3]).sample(2000, 0).round(1)
    fit = pm.fit(x, sample_weight=np.random.default_rng(seed).integers(50, 300, x.size))
    assert fit.k == 2
    assert fit.stderr.weights == pytest.approx(pm.fit(x, 2).stderr.weights, rel=0.5)
