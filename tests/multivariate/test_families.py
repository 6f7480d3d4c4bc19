"""t and log for several columns, their choice, peaks and the three grades."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.optimize import minimize

import pcfmix as pm
from tests.notes import codes, note

SCALES = np.array([[[1, 0.5], [0.5, 2]], [[2, -0.3], [-0.3, 0.5]]])
HEAVY = pm.Mixture(medians=[[0, 0], [8, 3]], scales=SCALES, weights=[2, 3], family="t", df=4)
SKEWED = pm.Mixture(medians=[[1, 5], [40, 9]], scales=SCALES / 4, log=[0])


def t_terms(x, weights, centres, scatters, df):
    """By SciPy, with a missing first cell left out."""
    is_gap = np.isnan(x[:, 0])
    return np.array(
        [
            np.log(weight)
            + np.where(
                is_gap,
                stats.t(df, centre[1], scatter[1, 1] ** 0.5).logpdf(x[:, 1]),
                stats.multivariate_t(centre, scatter, df).logpdf(np.nan_to_num(x)),
            )
            for weight, centre, scatter in zip(weights, centres, scatters, strict=True)
        ]
    )


@pytest.mark.parametrize("gaps", [0, 60])
def test_a_t_fit_is_the_maximum_and_has_its_curvature(gaps):
    x = HEAVY.sample(500, 1)
    x[:gaps, 0] = np.nan
    fit = pm.fit(x, 2, family="t", shape="full")

    def loss(p):
        scatters = p[5:11].reshape(2, 3)[:, [[0, 1], [1, 2]]]
        terms = t_terms(x, [p[0], 1 - p[0]], p[1:5].reshape(2, 2), scatters, p[11])
        return -np.logaddexp(*terms).sum()

    pairs = fit.mixture.elliptical.scatters[:, [0, 0, 1], [0, 1, 1]]
    at = np.r_[fit.weights[0], fit.means.ravel(), pairs.ravel(), fit.df[0]]
    assert fit.loglik == pytest.approx(-loss(at)) == pytest.approx(fit.logpdf(x).sum())
    assert minimize(loss, at, options={"maxiter": 2}).fun > loss(at) - 1e-4
    steps = 1e-3 * np.eye(12)
    bends = [
        [
            loss(at + a + b) - loss(at + a - b) - loss(at - a + b) + loss(at - a - b)
            if i <= j
            else 0
            for j, b in enumerate(steps)
        ]
        for i, a in enumerate(steps)
    ]
    errors = np.sqrt(np.linalg.inv((np.triu(bends) + np.triu(bends, 1).T) / 4e-6).diagonal())
    found = np.r_[fit.stderr.weights[0], fit.stderr.means.ravel(), fit.stderr.df[0]]
    np.testing.assert_allclose(found, errors[[0, 1, 2, 3, 4, 11]], rtol=0.01)


def test_a_censored_cell_under_a_t():
    x = HEAVY.sample(1500, 2)
    x[:, 1] = np.maximum(x[:, 1], -0.5)
    fit = pm.fit(x, 2, family="t")
    assert "censored" in codes(fit) and abs(fit.df[0] - 4) < 2.5 * fit.stderr.df[0]
    assert (np.abs(fit.means - HEAVY.means) < 3 * fit.stderr.means).all()


def test_log_is_a_fit_of_the_logarithms_in_the_datas_units():
    frame = pd.DataFrame(SKEWED.sample(800, 3), columns=["a", "b"])
    fit, plain = pm.fit(frame, 2, log=["a"]), pm.fit(frame.assign(a=np.log(frame["a"])), 2)
    assert fit.log_columns == (0,) and "'a'" in note(fit, "log_columns")
    assert fit.loglik == pytest.approx(plain.loglik - np.log(frame["a"]).sum())
    assert fit.logpdf(frame).sum() == pytest.approx(fit.loglik) == fit.mixture.logpdf(frame).sum()
    each = stats.lognorm(plain.sigmas[:, 0], scale=np.exp(plain.means[:, 0]))
    np.testing.assert_allclose([fit.means[:, 0], fit.sigmas[:, 0]], [each.mean(), each.std()], 1e-4)
    np.testing.assert_allclose(
        fit.stderr.medians[:, 0] / each.median(), plain.stderr.means[:, 0], 1e-3
    )
    assert pm.plan(fit, n=8000).precision < 2.5 * fit.stderr.means.max()


def test_zeros_are_too_low_to_measure_and_negatives_are_refused():
    x = SKEWED.sample(1500, 4)
    x[x[:, 0] < 0.8, 0] = 0
    fit = pm.fit(x, 2, log=[0])
    assert (np.abs(fit.medians - SKEWED.medians) < 3 * fit.stderr.medians).all()
    with pytest.raises(pm.InputError, match=r"positive values.*column 2"):
        pm.fit(x - [0, 6], 2, log=True)


@pytest.mark.parametrize("truth", [HEAVY, SKEWED], ids=["t", "log"])
def test_the_family_is_chosen_with_k_and_survives_saving(truth, tmp_path):
    fit = pm.fit(x := truth.sample(1000, 5))
    assert (fit.k, fit.family, fit.log_columns) == (2, truth.family, truth.elliptical.logged)
    assert (
        fit.resolved.all() and fit.peaks.modes.shape == (2, 2) and pm.fit(x, 2).family == "gaussian"
    )
    fit.save(tmp_path / "fit")
    loaded = pm.Fit.load(tmp_path / "fit")
    assert loaded.to_dict() == fit.to_dict() and (loaded.logpdf(x) == fit.logpdf(x)).all()


@pytest.mark.parametrize("truth", [HEAVY, SKEWED], ids=["t", "log"])
def test_a_mixtures_moments_margins_and_conditionals(truth):
    x = truth.sample(200_000, 6)
    np.testing.assert_allclose(x.mean(axis=0), truth.weights @ truth.means, rtol=0.01)
    again = pm.Mixture(
        truth.means,
        weights=truth.weights,
        covariances=truth.covariances,
        family=truth.family,
        log=truth.elliptical.logged,
        **({"df": 4} if truth.family == "t" else {}),
    )
    np.testing.assert_allclose(again.logpdf(x[:9]), truth.logpdf(x[:9]))
    assert stats.kstest(x[:5000, 0], truth.marginal(0).cdf).pvalue > 0.01
    rows = np.c_[np.linspace(0.5, 30, 9), np.full(9, 4.0)]
    expected = truth.logpdf(rows) - truth.marginal(1).logpdf(4.0)
    np.testing.assert_allclose(truth.condition({1: 4.0}).logpdf(rows[:, 0]), expected)


def test_row_41_one_skewed_population_is_one_peak():
    x = np.random.default_rng(0).lognormal(0, 0.5, (3000, 3))
    fit = pm.fit(x, 2)
    assert fit.peaks.count == 1 and fit.verdicts == ("if gaussian",) * 2
    assert pm.fit(x).k == 1 and pm.fit(x, 2, family="gaussian").resolved.all()


def test_a_close_pair_of_gaussians_is_resolved_without_a_dip():
    fit = pm.fit(pm.Mixture([[0, 0], [2, 1]], weights=[7, 3]).sample(10_000, 0), 2)
    assert fit.peaks.count == 1 and fit.verdicts == ("yes", "yes")


def test_a_zero_in_a_logged_column_is_at_its_limit_for_impute():
    x = SKEWED.sample(600, 4)
    x[x[:, 0] < 0.8, 0] = 0
    fit = pm.fit(x, 2, log=[0])
    at_limit = fit.impute([[x[x[:, 0] > 0, 0].min(), np.nan]])[0, 1]
    assert fit.impute([[0, np.nan]])[0] == pytest.approx([0, at_limit], abs=0.01)


def test_labels_leave_the_family_open():
    x = SKEWED.sample(400, 7)
    fit = pm.fit(x, labels=np.where(np.arange(400) < 60, SKEWED.posterior(x).argmax(axis=1), -1))
    assert (fit.k, fit.log_columns) == (2, (0,))


@pytest.mark.filterwarnings("ignore::pcfmix.FitWarning")
def test_flags_have_no_tails():
    r = np.random.default_rng(4)
    assert (
        pm.fit(r.random((300, 6)) < np.repeat([[0.85], [0.15]], 150, axis=0)).family == "gaussian"
    )
