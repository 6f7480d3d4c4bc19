"""Given values and ladders: hard inputs 12, 17 and 19, and their relatives."""

import pickle

import numpy as np
import pytest
from scipy import stats

import pcfmix as pm
from tests.notes import note
from tests.oracles import errors_apart, loglik, mix

TWO = [0.6, 0.4], [0, 4], [1, 1]
X = mix(5000, *TWO, seed=2)


def test_given_values_come_back_exactly_and_are_not_counted():
    fit = pm.fit(X, means=[4.1, None], weights=[0.3, 0.7], sigma=[None, 1.1])
    assert (fit.means[1], fit.sigmas[0], fit.weights.tolist()) == (4.1, 1.1, [0.7, 0.3])
    assert fit.bic == pytest.approx(-2 * fit.loglik + 2 * np.log(5000))
    assert fit.stderr.means[1] == fit.stderr.sigmas[0] == 0 < fit.stderr.means[0]
    assert fit.intervals().means[1].tolist() == [4.1, 4.1]
    assert repr(pickle.loads(pickle.dumps(fit))) == repr(fit)


def test_with_everything_given_the_fit_is_that_mixture():
    fit = pm.fit(X, weights=TWO[0], means=TWO[1], sigma=TWO[2])
    assert fit.loglik == pytest.approx(loglik(X, *TWO), abs=1e-6)
    assert fit.bic == -2 * fit.loglik and fit.resolved.all() and fit.goodness_of_fit > 0.001


@pytest.mark.parametrize("seed", range(25))
def test_given_values_in_any_order_find_their_peaks(seed):
    generator = np.random.default_rng(seed)
    k = int(generator.integers(2, 8))
    truth = np.array(
        [
            generator.dirichlet(np.full(k, 4.0)),
            generator.uniform(2, 5, k).cumsum(),
            generator.uniform(0.5, 1.3, k),
        ]
    )[:, generator.permutation(k)]
    weights, means, sigmas = np.where(generator.random((3, k)) < 0.4, truth, None).tolist()
    x = mix(4000, *truth, seed=seed)
    assert pm.fit(x, weights=weights, means=means, sigma=sigmas).loglik > loglik(x, *truth) - 0.01


@pytest.mark.parametrize("sigma", ["free", "shared", 1.0])
@pytest.mark.parametrize("place", [12.0, -300.0])
def test_a_mean_where_there_are_no_data_gets_an_upper_limit(sigma, place):
    fit, plain = pm.fit(X, means=[None, place, None], sigma=sigma), pm.fit(X, 2, sigma=sigma)
    is_empty = fit.means == place
    low, high = fit.intervals().weights[is_empty][0]
    assert low == 0 and 1.5 / 5000 < high < 5 / 5000  # no counts: about 2 could have been missed
    assert fit.resolved.tolist() == (~is_empty).tolist()
    np.testing.assert_allclose(fit.stderr.means[~is_empty], plain.stderr.means, rtol=0.02)
    np.testing.assert_allclose(fit.intervals().means[~is_empty], plain.intervals().means, atol=0.01)


@pytest.mark.parametrize(("k", "sigma", "n"), [(4, 0.3, 5000), (12, 0.2, 3000), (64, 0.2, 200_000)])
def test_a_ladder_is_found_with_faint_and_empty_rungs(k, sigma, n):
    weights = stats.poisson.pmf(np.arange(k), k / 2.5) + 0.02
    weights[2] = 1e-9 if k > 4 else weights[2]
    truth = weights / weights.sum(), 7 + 1.3 * np.arange(k), np.full(k, sigma)
    x = mix(n, *truth)
    fit = pm.fit(x, k, means="ladder")
    assert fit.loglik > loglik(x, *truth)
    assert abs(fit.spacing - 1.3) < 3.5 * fit.stderr.spacing < 0.05
    np.testing.assert_allclose(np.diff(fit.means), fit.spacing, rtol=1e-9)
    if k == 12:
        assert np.flatnonzero(~fit.resolved).tolist() == [2]


def test_the_length_of_a_ladder_can_be_chosen():
    selection = pm.select(mix(3000, [4, 3, 2, 1], [0, 3, 6, 9], [0.6] * 4), means="ladder")
    assert selection.k == 4 and selection.p_value(4) == 0.01 < selection.p_value(5)


@pytest.mark.parametrize("k", [2, None])
def test_errors_of_each_value_are_taken_out_of_the_sigmas(k):
    generator = np.random.default_rng(0)
    errors, truth = generator.uniform(0.2, 2, 5000), ([0.6, 0.4], [0, 4], [0.5, 0.5])
    fit = pm.fit(mix(5000, *truth, seed=1) + generator.normal(0, errors), k, errors=errors)
    assert errors_apart(fit, *truth) < 3 and fit.resolved.all()


@pytest.mark.parametrize("sigma", ["free", "shared", 0])
def test_a_component_may_have_no_width_of_its_own(sigma):
    generator = np.random.default_rng(0)
    errors = generator.uniform(0.5, 1, 400)
    x = generator.normal(generator.choice([0, 5], 400), 0.85 * errors)
    fit = pm.fit(x, 2, errors=errors, sigma=sigma)
    assert fit.sigmas.tolist() == [0, 0] and fit.resolved.all()
    assert fit.means[0] == pytest.approx(
        np.average(x[x < 2.5], weights=errors[x < 2.5] ** -2), abs=0.01
    )
    low, high = fit.intervals().sigmas[0]
    assert low == 0 and (high == 0 if sigma == 0 else 0.05 < high < 0.4)
    assert fit.mixture.posterior([1, 4]).round().tolist() == [[1, 0], [0, 1]]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"window": (3, 1)}, "low limit below"),
        ({"window": 5}, r"must be \(low, high\)"),
        ({"window": (0, np.nan)}, r"must be \(low, high\)"),
        ({"window": (100, None)}, "no value lies in the window"),
        ({"censor": (100, None)}, "every value is censored"),
        ({"censor": (5, 9), "window": (0, 4)}, "leave no value"),
        ({"errors": np.ones(7)}, "errors has 7 entries"),
        ({"errors": np.r_[1, np.nan, np.ones(4998)]}, "value 2 is nan"),
        ({"errors": -1.0}, "0 or more"),
        ({"errors": np.r_[0, np.ones(4999)], "sigma": 0}, "every one of the errors"),
        ({"sigma": 0}, "0, with errors"),
        ({"means": [1, 2, 3]}, "3 entries for 2"),
        ({"means": [np.inf, None]}, "means must be"),
        ({"weights": [1.2, None]}, "leaves none"),
        ({"background": "steep"}, "background must be"),
        ({"step": -1}, "step must be"),
        ({"method": "moments", "window": (0, 1)}, "window cannot be used"),
        ({"method": "moments", "means": "ladder"}, "a ladder.* cannot be used with method"),
    ],
)
def test_bad_options_are_refused_with_the_cause(options, cause):
    with pytest.raises(pm.InputError, match=cause):
        pm.fit(X, 2, **options)


def test_a_given_peak_that_misses_the_window_is_called_a_poor_fit():
    fit = pm.fit(X, means=[-12], sigma=0.7, window=(0, None))
    assert fit.goodness_of_fit == 0 and note(fit, "poor_fit") in " ".join(repr(fit).split())
