import numpy as np
import pytest
from scipy import stats
from scipy.differentiate import hessian

import pcfmix as pm
from tests.notes import codes

TRUTH = pm.Mixture([0, 6], weights=[0.6, 0.4], family="t", df=4, scales=[1, 1.5])
X = TRUTH.sample(1500, 0)


def each(function, x, weight, first, second, low_scale, high_scale, df):
    return weight * function(x, df, first, low_scale) + (1 - weight) * function(
        x, df, second, high_scale
    )


def recorded(p):
    """Rounded to halves, seen from -2.25 up, and censored from 8.75."""
    x = np.round(2 * X) / 2
    values, counts = np.unique(x[x >= -2].clip(max=9), return_counts=True)
    masses = np.diff(each(stats.t.cdf, np.append(values - 0.25, np.inf), *p))
    return counts @ np.log(masses / masses.sum()) - counts[:-1].sum() * np.log(0.5)


CASES = {
    "exact": (X, {}, lambda p: np.log(each(stats.t.pdf, X, *p)).sum()),
    "recorded": (np.round(2 * X) / 2, {"window": (-2, None), "censor": (None, 9)}, recorded),
}


def test_a_mixture_agrees_with_scipy():
    x, p = np.array([-1e6, -3, 0.5, 4, 50]), (0.6, 0, 6, 1, 1.5, 4)
    np.testing.assert_allclose(TRUTH.pdf(x), each(stats.t.pdf, x, *p))
    np.testing.assert_allclose(TRUTH.cdf(x), each(stats.t.cdf, x, *p))
    np.testing.assert_allclose(TRUTH.posterior(x)[:, 0], 0.6 * stats.t.pdf(x, 4) / TRUTH.pdf(x))
    np.testing.assert_allclose(TRUTH.sigmas, stats.t.std(4, scale=[1, 1.5]))
    assert stats.kstest(TRUTH.sample(20_000, 1), TRUTH.cdf).pvalue > 0.01


@pytest.mark.parametrize("name", CASES)
def test_the_maximum_and_its_errors_agree_with_scipy(name):
    data, options, loglik = CASES[name]
    fit = pm.fit(data, 2, family="t", **options)
    p = np.array([fit.weights[0], *fit.means, *fit.mixture.scales, fit.df])
    assert fit.loglik == pytest.approx(loglik(p), abs=1e-6)
    curvature = -hessian(
        lambda q: np.apply_along_axis(loglik, 0, q), p, initial_step=0.01, maxiter=1, order=2
    ).ddf
    slopes = np.array([loglik(p + h) - loglik(p - h) for h in 1e-5 * np.eye(6)]) / 2e-5
    assert slopes @ np.linalg.solve(curvature, slopes) < 1e-5
    errors = np.sqrt(np.linalg.inv(curvature).diagonal())
    found = [fit.stderr.weights[0], *fit.stderr.means, fit.estimates["df"].stderr]
    np.testing.assert_allclose(found, errors[[0, 1, 2, 5]], rtol=0.01)
    assert fit.resolved.all() and fit.goodness_of_fit > 0.01 and not fit.set_aside.get("outliers")


def test_one_heavy_tailed_population_is_one_component():
    x = np.random.default_rng(1).standard_cauchy(400)
    fit = pm.fit(x, family="t", sigma="free")
    low, high = fit.estimates["df"].interval
    assert fit.k == 1 and low < 1 < high and fit.sigmas[0] == np.inf
    assert not pm.fit(x, 2, family="t").resolved.all()


def test_a_batch_has_each_groups_degrees_of_freedom():
    table = pm.fit_many([X[:400], X[400:800]], 2, family="t").table()
    assert table["df"][2] == pm.fit(X[400:800], 2, family="t").df


@pytest.mark.parametrize(
    "options",
    [{"errors": 0.1}, {"background": "flat"}, {"means": "ladder"}, {"method": "moments"}],
    ids=str,
)
def test_what_is_not_offered_is_refused_by_name(options):
    with pytest.raises(pm.InputError, match="family"):
        pm.fit(X, 2, family="t", **options)


def test_a_width_is_given_where_no_sigma_exists():
    x = pm.Mixture([0, 10], family="t", df=1.2, scales=[1, 2]).sample(1500, rng=1)
    fit, batch = pm.fit(x, 2, family="t"), pm.fit_many([x], 2, family="t")
    assert np.isinf(fit.sigmas).all() and "no_sigma" in codes(fit)
    assert (
        abs(fit.scales - [1, 2]) < 3 * fit.stderr.scales
    ).all() and fit.stderr.scales.max() < 0.2
    assert batch.scales[0].tolist() == fit.scales.tolist() and batch.df[0, 0] == fit.df
    assert "light_tails" in codes(pm.fit(np.random.default_rng(0).random(300), 1, family="t"))
