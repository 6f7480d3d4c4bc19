import numpy as np
import pytest
from scipy import optimize, special, stats

import pcfmix as pm
from tests import oracles


def limits(fit, level=0.95):
    intervals = fit.intervals(level)
    return np.array([intervals.weights, intervals.means, intervals.sigmas]).T


@pytest.mark.parametrize(
    ("truth", "n", "most"),
    [
        (pm.Mixture([0, 2], 1, [0.3, 0.7]), 2000, 0.97),
        (pm.Mixture([0, 5], [1, 0.5], [0.9, 0.1]), 500, 0.97),
        (pm.Mixture([0, 1.5]), 200, 1),
        (pm.Mixture([0, 100]), 12, 0.98),
    ],
)
def test_95_percent_intervals_hold_the_truth(truth, n, most):
    generator = np.random.default_rng(0)
    found = np.array([limits(pm.fit(truth.sample(n, generator), 2)) for _ in range(1000)])
    coverage = ((found[:, 0] <= truth.parameters) & (truth.parameters <= found[:, 1])).mean(axis=0)
    assert coverage.min() >= 0.92
    assert 0.93 <= coverage.mean() <= most


def test_far_groups_of_few_values_get_the_intervals_of_separate_samples():
    groups = np.array([[0, 0.3, -0.5, 0.8, 0.1], [100, 100.8, 98.6, 101.8, 99.9]])
    found = pm.fit(groups.ravel(), 2).intervals()
    exact = stats.t.interval(0.95, 4, groups.mean(axis=1), stats.sem(groups, axis=1))
    np.testing.assert_allclose(np.diff(found.means)[:, 0], exact[1] - exact[0], rtol=0.07)
    np.testing.assert_allclose(found.weights, 1 - found.weights[:, ::-1], atol=0.01)


@pytest.mark.parametrize("field", range(3))
def test_limits_lie_where_an_independent_profile_has_fallen_enough(field):
    x = oracles.mix(4000, [0.3, 0.3, 0.4], [0, 4, 8], [1, 1, 1])
    fit = pm.fit(x, 3)
    for limit in limits(fit)[:, 0, field]:

        def loss(vector, limit=limit):
            parameters = vector.reshape(3, 3).copy()
            parameters[0] = special.softmax(parameters[0])
            parameters[field, 0] = limit
            parameters[0, 1:] *= (1 - parameters[0, 0]) / parameters[0, 1:].sum()
            return -oracles.loglik(x, *parameters)

        start = np.r_[np.log(fit.weights), fit.means, fit.sigmas]
        depth = np.sqrt(2 * (fit.loglik + optimize.minimize(loss, start).fun))
        assert depth == pytest.approx(1.96, abs=0.05)


@pytest.mark.parametrize("options", [{}, {"sigma": "shared"}, {"sigma": 1.0, "weights": "equal"}])
@pytest.mark.parametrize(("level", "depth"), [(0.6827, 1), (0.99, 2.576)])
def test_in_large_samples_they_are_the_usual_ones(options, level, depth):
    fit = pm.fit(oracles.mix(10**6, [1, 1], [0, 4], [1, 1]), 2, **options)
    low, high = limits(fit, level)
    errors = np.c_[fit.stderr.weights, fit.stderr.means, fit.stderr.sigmas]
    np.testing.assert_allclose(high - fit.mixture.parameters, depth * errors, rtol=0.02)
    np.testing.assert_allclose(fit.mixture.parameters - low, depth * errors, rtol=0.02)


def test_a_component_that_may_not_exist_has_one_sided_limits():
    fit = pm.fit(oracles.mix(2000, [1], [0], [1]), 2, sigma=1.0)
    intervals = fit.intervals()
    assert intervals.weights[:, 0].tolist() == [0, 0]
    assert (intervals.means[0, 0], intervals.means[1, 1]) == (-np.inf, np.inf)
    assert -0.2 < intervals.means[1, 0] < 0 < intervals.means[0, 1] < 0.2
    assert fit.to_dict()["intervals"]["means"][0][0] is None


@pytest.mark.parametrize("k", [2, 3])
def test_equal_weights_allow_for_components_that_coincide(k):
    fits = [
        pm.fit(oracles.mix(1000, [1], [0], [1], seed), k, weights="equal") for seed in range(100)
    ]
    low, high = np.transpose([fit.intervals().means for fit in fits])
    assert ((low <= 0) & (high >= 0)).mean(axis=1).min() >= 0.85


def test_the_table_shows_an_interval_only_where_one_error_would_mislead():
    assert "[" not in str(pm.fit(oracles.mix(5000, [1, 1], [0, 6], [1, 1]), 2))
    assert "[" in str(pm.fit(oracles.mix(500, [0.3, 0.7], [0, 2], [1, 1]), 2))


def test_a_level_is_not_a_percentage():
    with pytest.raises(pm.InputError, match="between 0 and 1"):
        pm.fit([1, 2, 4], 1).intervals(95)
