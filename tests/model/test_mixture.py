import pickle

import numpy as np
import pytest
from scipy import integrate, optimize, stats

import pcfmix as pm

MIXTURE = pm.Mixture([4, -1, 0.5], [2, 0.5, 1], [2, 1, 1])


def test_components_are_sorted_and_weights_scaled():
    assert MIXTURE.parameters.tolist() == [[0.25, -1, 0.5], [0.25, 0.5, 1], [0.5, 4, 2]]
    assert MIXTURE.min_gap == 1.5
    np.testing.assert_allclose(MIXTURE.pcf, [7.5, 5.25, 17.5])


@pytest.mark.parametrize("x", [0.3, [-2.0, 7.0], np.linspace(-3, 9, 6).reshape(2, 3)])
def test_functions_of_x_agree_with_scipy_in_any_shape(x):
    parts = stats.norm(MIXTURE.means, MIXTURE.sigmas)
    terms = parts.pdf(np.expand_dims(x, -1)) * MIXTURE.weights
    np.testing.assert_allclose(MIXTURE.pdf(x), terms.sum(-1), strict=True)
    np.testing.assert_allclose(MIXTURE.logpdf(x), np.log(terms.sum(-1)), strict=True)
    np.testing.assert_allclose(MIXTURE.cdf(x), parts.cdf(np.expand_dims(x, -1)) @ MIXTURE.weights)
    np.testing.assert_allclose(MIXTURE.posterior(x), terms / terms.sum(-1, keepdims=True))


def test_far_tails_do_not_underflow():
    assert MIXTURE.logpdf(1000) == pytest.approx(np.log(0.5) + stats.norm.logpdf(1000, 4, 2))
    assert MIXTURE.posterior(-1000).tolist() == [0, 0, 1]


def test_samples_follow_the_cdf_and_the_seed():
    assert stats.kstest(MIXTURE.sample(20_000, 1), MIXTURE.cdf).pvalue > 0.01
    assert (MIXTURE.sample(5, 3) == MIXTURE.sample(5, np.random.default_rng(3))).all()


def test_it_is_immutable_even_after_pickling():
    means = np.array([0.0, 1.0])
    mixture = pickle.loads(pickle.dumps(pm.Mixture(means)))
    with pytest.raises(ValueError, match="read-only"):
        mixture.means[0] = 5
    assert means.flags.writeable


def test_thresholds_of_a_wide_and_a_narrow_component():
    thresholds = pm.Mixture([0, 4], [1, 2], [0.9, 0.1]).thresholds()
    np.testing.assert_allclose(thresholds, [-5.183, 2.516], atol=5e-4)
    assert thresholds.components.tolist() == [1, 0, 1]
    inside = [np.diff(stats.norm(*part).cdf(thresholds.values))[0] for part in ((0, 1), (4, 2))]
    np.testing.assert_allclose(thresholds.error_rates, [1 - inside[0], inside[1]])


@pytest.mark.parametrize("seed", range(20))
def test_landmarks_agree_with_a_dense_grid(seed):
    generator = np.random.default_rng(seed)
    k = generator.integers(1, 6)
    sigmas = generator.uniform(0.3, 2, k) if seed % 2 else 0.8
    mixture = pm.Mixture(generator.uniform(0, 10, k), sigmas, generator.uniform(0.05, 1, k))
    x = np.linspace(-15, 25, 200_001)
    density, posterior = mixture.pdf(x), mixture.posterior(x)
    peaks = x[1:-1][(density[1:-1] > density[:-2]) & (density[1:-1] > density[2:])]
    np.testing.assert_allclose(mixture.modes(), peaks, atol=3e-4)
    thresholds = mixture.thresholds()
    switches = x[1:][np.diff(posterior.argmax(axis=1)) != 0]
    np.testing.assert_allclose([t for t in thresholds if -15 < t < 25], switches, atol=3e-4)
    wrong = integrate.trapezoid(density * (1 - posterior.max(axis=1)), x)
    assert thresholds.error_rate == pytest.approx(wrong, abs=1e-6)


def test_a_very_narrow_mode_is_found_and_two_sigmas_apart_is_the_limit():
    mixture = pm.Mixture([0, 1], [1, 1e-7], [0.999, 0.001])
    top = optimize.minimize_scalar(lambda x: -mixture.pdf(x), bounds=(-1, 0.5)).x
    np.testing.assert_allclose(mixture.modes(), [top, 1], atol=1e-4)
    assert [pm.Mixture([0, gap]).modes().size for gap in (1.99, 2.01)] == [1, 2]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (([],), "means"),
        (([0, np.nan],), "finite"),
        (([0, 1], 0), "positive"),
        (([0, 1], [1, 1, 1]), "3 entries for 2"),
        (([0, 1], 1, [1, -0.5]), "negative"),
        ((["a"],), "text"),
    ],
)
def test_bad_parameters_are_named(arguments, cause):
    with pytest.raises(pm.InputError, match=cause):
        pm.Mixture(*arguments)
