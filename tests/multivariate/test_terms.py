"""Outliers, codes, limits and rounding in several columns: hard inputs 56 and 63 to 65."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import pcfmix as pm
from benchmarks.spoilt import SPOILT, WEIGHT, two
from tests.notes import codes, note


@pytest.fixture
def r():
    return np.random.default_rng(0)


@pytest.mark.parametrize("k", [2, None])
def test_a_row_off_a_ridge_is_an_outlier(r, k):
    t = two(2000, r)
    x = np.c_[t, t + r.normal(0, 0.02, 2000)]
    x[0] = 0, 4
    fit = pm.fit(x, k)
    np.testing.assert_allclose(fit.means, [[0, 0], [4, 4]], atol=0.1)
    assert fit.n == 2000 and np.flatnonzero(fit.predict(x) < 0).tolist() == [0]


def test_outliers_do_not_eat_skewed_tails(r):
    assert not pm.fit(r.lognormal(0, 0.5, (3000, 3)), 1).set_aside


@pytest.mark.parametrize(("code", "rows"), [(-9, 200), (-999, 1100), (99, 6), (0, 300)])
def test_a_code_is_a_missing_cell(r, code, rows):
    x = np.c_[two(2000, r), r.normal(size=2000)]
    x[:rows, 1] = code
    fit, plain = pm.fit(x, 2), pm.fit(np.where(x == code, np.nan, x), 2)
    np.testing.assert_allclose(fit.means, plain.means, atol=1e-6)
    np.testing.assert_allclose(
        fit.posterior(x), plain.posterior(np.where(x == code, np.nan, x)), atol=1e-5
    )
    assert fit.n == 2000 and f"{code} in column 2" in note(fit, "code")


@pytest.mark.parametrize("step", [0.7, 2])
def test_rounding_is_allowed_for(r, step):
    x = (np.c_[two(20_000, r), r.normal(size=20_000)] / step).round() * step
    fit = pm.fit(x, 2)
    assert abs(fit.weights[1] - WEIGHT) < 2.5 * fit.stderr.weights[1]
    assert (np.abs(fit.sigmas - 1) < 2.5 * fit.stderr.sigmas).all()
    assert "rounding" in codes(fit) and pm.fit(x, 2, step=None).sigmas.mean() > 1.015


def test_a_censored_cell_has_its_chance_given_the_rest_of_its_row(r):
    x = r.multivariate_normal([0, 0, 0], 0.4 * np.eye(3) + 0.6, 1500).clip([-0.3, -9, -9])
    x[::7, 1] = np.nan
    fit = pm.fit(x, 1)
    mean, covariance = fit.means[0], fit.covariances[0]
    for row in x[x[:, 0] == -0.3][:20]:
        seen = 1 + np.flatnonzero(~np.isnan(row[1:]))
        rest = covariance[np.ix_(seen, seen)]
        slopes = np.linalg.solve(rest, covariance[seen, 0])
        spread = np.sqrt(covariance[0, 0] - slopes @ covariance[seen, 0])
        given = stats.norm(mean[0] + slopes @ (row - mean)[seen], spread)
        expected = given.logcdf(-0.3) + stats.multivariate_normal(mean[seen], rest).logpdf(
            row[seen]
        )
        assert fit.logpdf(row) == pytest.approx(expected)
    assert (np.abs(covariance - 0.4 * np.eye(3) - 0.6) < 3 * fit.stderr.covariances[0]).all()


def test_correlated_intervals_have_nearly_their_exact_chance(r):
    x = (r.multivariate_normal([0, 0], [[1, 0.7], [0.7, 1]], 20_000) / 1.5).round() * 1.5
    fit = pm.fit(x, 1)
    np.testing.assert_allclose(fit.covariances[0], [[1, 0.7], [0.7, 1]], atol=0.025)
    exact = stats.multivariate_normal(fit.means[0], fit.covariances[0], seed=0)
    chances = [exact.cdf(row + 0.75, lower_limit=row - 0.75) for row in x[:20]]
    np.testing.assert_allclose(np.exp(fit.logpdf(x[:20])) * 1.5**2, chances, rtol=0.03)


@pytest.mark.parametrize("severity", [1, 2])
@pytest.mark.parametrize("name", [name for name in SPOILT if name.startswith("columns")])
def test_the_whole_model_gives_the_likelihood(name, severity, tmp_path):
    x, _ = SPOILT[name][severity](1500, np.random.default_rng(1))
    fit = pm.fit(x, 2)
    fit.save(tmp_path / "fit", data=True)
    assert fit.n == 1500 and abs(fit.weights[1] - WEIGHT) < 3 * fit.stderr.weights[1]
    assert np.hstack(list(fit.shares.values())).sum() == pytest.approx(1)
    for each in (fit, pm.Fit.load(tmp_path / "fit"), pickle.loads(pickle.dumps(fit))):
        assert each.logpdf(x).sum() == pytest.approx(fit.loglik, abs=0.01)


@pytest.mark.filterwarnings("ignore::pcfmix.FitWarning")
def test_glass_is_predicted_by_the_model_that_was_fitted(real_data):
    x = pd.read_csv(real_data / "labelled" / "glass.csv").iloc[:, :9]
    fit = pm.fit(x, 6)
    assert fit.n == len(x) and fit.logpdf(x).sum() == pytest.approx(fit.loglik, abs=0.01)


def test_one_loose_limit_hides_no_measurement():
    r = np.random.default_rng(0)
    x = r.normal(size=(1500, 2)) + (r.random((1500, 1)) < 0.3) * [4, 2]
    cells = x.astype(object)
    cells[0, 0] = "<3"
    assert pm.fit(cells, 2).means == pytest.approx(pm.fit(x, 2).means, abs=0.01)
    cells[:50, 0] = "<3"
    with pytest.raises(pm.InputError, match="column 1 has non-detects at 3"):
        pm.fit(cells, 2)


def test_a_frame_with_non_detects_is_matched_by_name():
    r = np.random.default_rng(0)
    x = r.normal(size=(800, 2)) + (r.random((800, 1)) < 0.3) * [5, 0]
    frame = pd.DataFrame(x, columns=["a", "b"]).astype(object)
    frame.loc[x[:, 1] < -1, "b"] = "<-1"
    fit = pm.fit(frame, 2)
    assert fit.posterior(frame[["b", "a"]]) == pytest.approx(fit.posterior(frame))
