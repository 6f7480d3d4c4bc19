"""Pile-ups, outliers, lattices and heaps as terms of one likelihood: hard inputs 49 to 59."""

import pickle
from itertools import product

import numpy as np
import pytest
from scipy import optimize, stats

import pcfmix as pm
from benchmarks.artefacts import terms_of
from benchmarks.spoilt import CLEAN, SPOILT, WEIGHT, two
from pcfmix.plot import wording
from tests.notes import codes, note

ONE_COLUMN = [name for name in SPOILT if not name.startswith("columns")]


@pytest.fixture
def r():
    return np.random.default_rng(0)


@pytest.mark.parametrize("k", [2, None])
def test_half_the_detection_limit_is_censored(r, k):
    y = np.r_[r.lognormal(0, 0.7, 700), r.lognormal(4, 0.7, 300)]
    y[y < 2] = 1
    for fit in (pm.fit(np.log(y), k), pm.fit(y, k, log=True)):
        assert fit.weights[1] == pytest.approx(0.3, abs=0.005)
        assert (fit.n, fit.set_aside) == (1000, {})


def test_two_limits_give_the_maximum_of_the_censored_likelihood(r):
    limits = r.choice([-0.5, 0.3], 1000)
    x = np.maximum(np.r_[r.normal(0, 1, 500), r.normal(6, 1, 500)], limits)

    def minus_loglik(p):
        weights, each = np.array([p[0], 1 - p[0]]), stats.norm(p[1:3, None], p[3:, None])
        return -np.log(weights @ np.where(x == limits, each.cdf(x), each.pdf(x))).sum()

    best = optimize.minimize(minus_loglik, [0.5, 0, 6, 1, 1], method="Nelder-Mead", tol=1e-7).x
    for fit in (pm.fit(x, 2), pm.fit(x, 2, censor=(limits, None))):
        np.testing.assert_allclose([fit.weights[0], *fit.means, *fit.sigmas], best, atol=1e-3)
    assert fit.loglik == pytest.approx(-minus_loglik(best), abs=1e-3)


def test_sera_at_several_upper_limits_stay_positive(real_data):
    titres = np.genfromtxt(real_data / "serology_england.csv", delimiter=",", names=True)["titre"]
    assert pm.fit(np.log10(titres), 2).shares["components"][1] == pytest.approx(0.82, abs=0.01)


@pytest.mark.parametrize("log", [np.log1p, lambda x: np.log2(x + 1), lambda x: np.log10(x + 1)])
def test_logged_counts_keep_every_row(r, log):
    z = r.random(2000) < 0.25
    x = log(r.poisson(np.where(z, 60, 1) * r.lognormal(0, 0.35, 2000)))
    fit = pm.fit(x, 2)
    assert fit.weights[1] == pytest.approx(z.mean(), abs=0.002)
    assert (fit.predict(x) == z).mean() > 0.99 and not terms_of(fit)


def test_logs_of_whole_numbers_fit_well(r):
    x = np.log(np.r_[r.lognormal(1.4, 0.35, 600), r.lognormal(5, 0.6, 400)].round())
    assert pm.fit(x, 2).goodness_of_fit > 0.01


@pytest.mark.parametrize("n", [300, 2000])
def test_zeros_are_judged_under_a_model_that_fits(r, n):
    x = r.lognormal(3, 0.7, n) * (r.random(n) > 0.4)
    fit = pm.fit(x, 1)
    assert fit.shares["ties"] == pytest.approx((x == 0).mean())
    assert fit.means[0] == pytest.approx(x[x > 0].mean())


def test_a_peak_narrower_than_the_step_is_no_pile_up(r):
    fit = pm.fit(np.r_[r.normal(50, 0.3, 600), r.normal(55, 10, 1400)].round(), 2)
    assert fit.weights[0] == pytest.approx(0.3, abs=0.02) and not terms_of(fit)


@pytest.mark.parametrize(
    ("far", "k"), [*product([[40], [1e300]], [2, None]), ([-25, 40], 2), ([30, 45, 700], 2)]
)
def test_a_few_outliers_take_no_component(r, far, k):
    x = np.r_[two(300, r), far]
    fit = pm.fit(x, k)
    np.testing.assert_allclose(fit.means, [0, 4], atol=0.2)
    assert fit.n == x.size and fit.shares["outliers"] * fit.n == pytest.approx(len(far), abs=1)
    assert np.array_equal(np.flatnonzero(fit.predict(x) < 0), range(300, x.size))


def test_an_outlier_between_two_peaks_is_one_too(r):
    fit = pm.fit(np.r_[r.normal(0, 1, 200), r.normal(100, 1, 200), 45], 2)
    assert fit.sigmas.max() < 1.1 and fit.predict([45, 0, 100]).tolist() == [-1, 0, 1]


@pytest.mark.parametrize("spread", [0.4, 0.8])
def test_outliers_do_not_eat_a_skewed_tail(r, spread):
    x = r.lognormal(0, spread, 3000)
    assert pm.fit(x, 1).means[0] == pytest.approx(x.mean())
    assert pm.fit(np.r_[x, 1e6], 1).means[0] == pytest.approx(x.mean())


@pytest.mark.parametrize(
    ("mean", "sigma", "step", "again"), [(75, 12, 5, 12), (1700, 90, 25.4, 12), (1700, 90, 25.4, 0)]
)
def test_heaped_values_are_one_component(r, mean, sigma, step, again):
    x = r.normal(mean, sigma, 5000)
    fit = pm.fit(np.where(r.random(5000) < 0.4, step * (x / step).round(), x.round()).round(again))
    [heap] = fit.to_dict()["heaps"]
    assert fit.k == 1 and fit.sigmas[0] == pytest.approx(x.std(), rel=0.005)
    assert [heap["step"], heap["share"]] == pytest.approx([step, 0.4], rel=0.06)


def test_narrow_peaks_at_round_numbers_are_no_heaps(r):
    fit = pm.fit(r.normal(10 * r.integers(1, 7, 20_000), 1).round())
    assert fit.k == 6 and not terms_of(fit)


@pytest.mark.parametrize("name", [name for name in CLEAN if "broad" not in name])
def test_clean_data_use_no_term(name):
    draw, options = CLEAN[name]
    fits = (pm.fit(draw(300, np.random.default_rng(seed)), **options) for seed in range(12))
    assert not any(map(terms_of, fits))


@pytest.fixture(scope="module", params=ONE_COLUMN)
def spoilt(request):
    data, options = SPOILT[request.param][1](1500, np.random.default_rng(1))
    return data, options, pm.fit(data, 2, **options)


def test_the_weight_is_within_its_error(spoilt):
    fit = spoilt[-1]
    assert abs(fit.weights[1] - WEIGHT) < 3 * fit.stderr.weights[1] < 0.08


def test_the_whole_model_gives_the_likelihood_and_the_shares(spoilt):
    data, options, fit = spoilt
    weights = options.get("sample_weight", np.ones(len(data)))
    weights = weights * fit.n / weights.sum()
    assert options or fit.n == len(data)
    assert weights @ fit.logpdf(data) == pytest.approx(
        fit.loglik, abs=1.0 if "heaping" in codes(fit) else 1e-3
    )
    assert np.hstack(list(fit.shares.values())).sum() == pytest.approx(1)
    np.testing.assert_allclose(
        weights @ fit.posterior(data) / fit.n, fit.shares["components"], atol=2e-3
    )


def test_every_route_agrees(spoilt):
    data, options, fit = spoilt
    batch = pm.fit_many([data], 2, **{name: [each] for name, each in options.items()})
    parts = (pm.sketch(data[s], **{n: e[s] for n, e in options.items()}) for s in np.s_[:700, 700:])
    for other in (batch[0], pm.fit(sum(parts), 2)):
        assert other.n == pytest.approx(fit.n)
        np.testing.assert_allclose(other.mixture.parameters, fit.mixture.parameters, atol=1e-4)
        np.testing.assert_allclose(other.stderr.means, fit.stderr.means, rtol=1e-3)
    np.testing.assert_allclose(batch.stderr.weights[0], fit.stderr.weights, rtol=1e-3)


def test_a_stored_fit_keeps_its_terms(spoilt, tmp_path):
    data, _, fit = spoilt
    fit.save(tmp_path / "plain.fit")
    fit.save(tmp_path / "whole.fit", data=True)
    for stored in (*map(pm.Fit.load, tmp_path.iterdir()), pickle.loads(pickle.dumps(fit))):
        assert str(stored) == str(fit)
        np.testing.assert_allclose(stored.posterior(data), fit.posterior(data), atol=0.02)


def test_with_the_terms_off_the_fit_is_of_plain_gaussians(spoilt):
    data = spoilt[0]
    if data.dtype.kind != "f":
        data = np.char.lstrip(data, "<").astype(float)
    fit = pm.fit(data, 2, background=None, ties=None, step=None)
    assert fit.loglik == pytest.approx(fit.mixture.logpdf(data).sum()) and not terms_of(fit)


def test_the_density_with_outliers_integrates_to_one(r):
    fit = pm.fit(np.r_[two(1000, r), 30 * r.standard_cauchy(40)], 2)
    x = np.sinh(np.linspace(-40, 40, 400_001))
    assert np.trapezoid(np.exp(fit.logpdf(x)), x) == pytest.approx(1, abs=1e-3)


def test_nothing_is_hidden(r):
    x = np.r_[two(800, r).clip(-0.5), [-999] * 150, 500, -3000, [np.nan] * 9]
    fit = pm.fit(np.r_[x, [2e6] * 48], 2, window=(None, 1e6))
    shares = fit.to_dict()["shares"]
    assert [shares[why] for why in ("ties", "outliers", "outside")] == pytest.approx(
        [0.15, 0.002, 0.048]
    )
    for text in (str(fit), " ".join(wording.components(fit))):
        for part in ("tied at -999", "censored at -0.5", "outliers", "outside the window", "15%"):
            assert part in text
    assert "(0.21%)" in note(fit, "outliers")
    assert fit.predict([np.nan, -999, 500, 2e6, -0.5, 4]).tolist() == [-1, -1, -1, -1, 0, 1]
    assert np.isnan(fit.logpdf(np.nan)) and fit.logpdf(2e6) == -np.inf


@pytest.mark.parametrize("digits", [1, 9])
@pytest.mark.parametrize("limits", [[1, 3], [0.5, 1, 2]])
def test_each_batch_may_have_half_its_own_limit(limits, digits):
    r = np.random.default_rng(2)
    titres, own = r.lognormal(3 * (r.random(2000) < 0.3), 0.8), r.choice(limits, 2000)
    fit = pm.fit(np.where(titres < own, own / 2, titres.round(digits)), 2, log=True)
    assert fit.weights[1] == pytest.approx(0.3, abs=0.025) and fit.shares["ties"] == 0
