"""One population is not called several, and real splits survive."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import pcfmix as pm
from tests.notes import codes, note

SHAPES = {
    "log-normal": stats.lognorm(0.6),
    "gamma": stats.gamma(2),
    "t": stats.t(3),
    "Cauchy": stats.cauchy(),
    "Laplace": stats.laplace(),
    "ex-Gaussian": stats.exponnorm(2),
    "inverse Gaussian": stats.invgauss(0.5),
    "Weibull": stats.weibull_min(1.5),
}


def test_row_40_a_log_normal():
    x = np.random.default_rng(0).lognormal(0, 0.5, 3000)
    fit, two = pm.fit(x), pm.fit(x, 2)
    assert (fit.k, fit.family, fit.log, fit.verdicts) == (1, "gaussian", True, ("yes",))
    assert (fit.means[0], fit.sigmas[0]) == pytest.approx((x.mean(), x.std()), 0.03)
    assert two.verdicts == ("if gaussian",) * 2 and not two.resolved.any() and not two.log
    assert "1 log-normal component" in note(two, "better_family")
    assert str(two).startswith("1 peak, 2 components") and two.to_dict()["peaks"]["count"] == 1
    assert pm.fit(x, 2, family="gaussian").resolved.all()
    assert pm.fit(x, family="gaussian").k > 2 and pm.fit(x, 1, family="auto").log


@pytest.mark.parametrize(
    "option",
    [{"sigma": "free"}, {"weights": "free"}, {"means": "free"}, {"shape": "full"}],
    ids=str,
)
def test_stating_a_restriction_keeps_gaussians_but_asserts_nothing(option):
    fit = pm.fit(np.random.default_rng(0).lognormal(0, 0.5, 1000), **option)
    assert fit.k > 1 and fit.model.standard.is_plain and fit.resolved.sum() < 2


def test_row_41_a_flat_top():
    fit = pm.fit(np.random.default_rng(0).random(3000))
    assert fit.peaks.count == 1 and fit.resolved.sum() < 2


def test_rows_42_to_46_on_real_data(real_data):
    fit = pm.fit(pd.read_csv(real_data / "cases" / "antibody.csv")["IgG"])
    assert (fit.family, fit.log) == ("gaussian", True) and fit.resolved.all()
    np.testing.assert_allclose([fit.weights, fit.medians], [[0.308, 0.692], [4.34, 138.8]], 0.005)

    fit = pm.fit(pd.read_csv(real_data / "bmi.csv")["bmi"])
    assert fit.k == 2 and fit.bic < 13_780

    peaks = pm.fit(pd.read_csv(real_data / "serology_belgium.csv")["parvouml"]).peaks
    assert peaks.count == 2 and abs(peaks.weights[1] - 0.66) < 0.03

    fit = pm.fit(pd.read_csv(real_data / "mass_photometry.csv")["masses_kDa"], window=(40, 800))
    np.testing.assert_allclose(fit.peaks.modes, [66, 146, 483], 0.03)
    assert [fit.resolved[list(members)].sum() for members in fit.peaks.members] == [1, 1, 1]


def test_row_47_no_verdict_contradicts_the_intervals():
    bins = pm.Histogram(np.arange(1, 16), [2, 1, 3, 3, 4, 21, 33, 47, 34, 16, 9, 4, 3, 2])
    assert pm.fit(bins).k == 1 and not pm.fit(bins, 2).resolved.any()
    asserted = pm.fit(bins, 2, family="gaussian")
    narrow, wide = asserted.intervals().sigmas[asserted.sigmas.argsort()]
    assert asserted.resolved.all() and narrow[1] < wide[0]


def test_row_48_a_weak_neighbour_throws_no_doubt_on_the_main_peak():
    r, errors = np.random.default_rng(16), np.r_[[4.0] * 92, [40.0] * 8]
    ages = [
        r.normal(95, 5, 24),
        r.normal(160, 8, 61),
        r.normal(255, 20, 7),
        r.uniform(450, 1150, 2),
    ]
    fit = pm.fit(r.normal(np.concatenate([*ages, r.normal(1730, 45, 6)]), errors), errors=errors)
    assert fit.resolved[abs(fit.means - 161).argmin()] and "poor_fit" not in codes(fit)


@pytest.mark.parametrize("n", [300, 3000])
def test_one_population_is_seldom_split(n):
    r, split, several = np.random.default_rng(1), [], []
    for shape in SHAPES.values():
        for x in shape.rvs((5, n), r):
            fits = pm.fit(x), pm.fit(x, 2)
            split += [fit.resolved.sum() > 1 for fit in fits]
            several += [fit.peaks.count > 1 for fit in fits]
    assert np.mean(split) <= 0.05 and np.mean(several) <= 0.05


@pytest.mark.parametrize("weight", [0.5, 0.9])
def test_a_gaussian_pair_is_chosen_and_resolved_with_or_without_a_dip(weight):
    truth, r = pm.Mixture([10, 13], weights=[weight, 1 - weight]), np.random.default_rng(2)
    fits = [pm.fit(truth.sample(2000, r)) for _ in range(20)]
    assert sum(f.k == 2 and f.model.standard.is_plain and f.resolved.all() for f in fits) >= 18
    assert np.median([fit.peaks.count for fit in fits]) == (2 if weight == 0.5 else 1)


def test_peaks_have_the_populations_shares_whatever_the_components():
    r = np.random.default_rng(3)
    x = np.r_[r.gumbel(size=3000), r.gumbel(11, 1.5, 2000)]
    for fit in (
        pm.fit(x),
        pm.fit(x, family="gaussian"),
        pm.fit(x.round(), 5),
        pm.fit(pm.sketch(x), 4),
    ):
        peaks = fit.peaks
        assert peaks.count == 2 and sorted(sum(peaks.members, ())) == list(range(fit.k))
        assert abs(peaks.weights[0] - 0.6) < 0.01 and 0.0069 < peaks.stderr.weights[0] < 0.012
        np.testing.assert_allclose(peaks.modes, [0, 11], atol=0.5)
        np.testing.assert_allclose(peaks.posterior([0, 11]), np.eye(2), atol=0.01)


def test_a_modes_error_is_its_scatter():
    truth, r = pm.Mixture([0], family="skewed", tail=0.5, skew=0.6), np.random.default_rng(4)
    found = [pm.fit(truth.sample(2000, r), 1, family="skewed").peaks for _ in range(80)]
    scatter = np.std([peaks.modes[0] - truth.modes()[0] for peaks in found])
    assert np.median([peaks.stderr.modes[0] for peaks in found]) == pytest.approx(scatter, 0.25)


def test_a_plan_follows_the_rule_of_the_verdict():
    truth, r = pm.Mixture([0, 3], weights=[0.9, 0.1]), np.random.default_rng(5)
    plan, asserted = (
        pm.plan(truth, confidence=0.8),
        pm.plan(truth, confidence=0.8, family="gaussian"),
    )
    assert plan.asserted_n == asserted.n < plan.n / 2 and asserted.asserted_n is None
    assert "known to be Gaussian" in " ".join(str(plan).split())
    assert (
        0.68
        < np.mean([pm.fit(truth.sample(plan.n, r), 2).resolved.all() for _ in range(100)])
        < 0.92
    )


def test_groups_of_one_skewed_population_are_not_split_but_a_titration_is():
    r = np.random.default_rng(6)
    alike = pm.fit_many(r.gumbel(size=(5, 500)), 2, joint=True)
    assert alike.verdicts == ("if gaussian",) * 2 == alike[0].verdicts
    doses = [r.normal(1.5 * (r.random(600) < share)) for share in np.linspace(0, 1, 6)]
    assert pm.fit_many(doses, joint=True).verdicts == ("yes", "yes")
    chosen = pm.fit_many(
        [r.lognormal(3.0 * (r.random(400) < s), 0.5) for s in (0.2, 0.7)], joint=True
    )
    assert chosen.log.all() and chosen.k.tolist() == [2, 2]


def test_heaps_on_round_numbers_are_no_components_of_another_family():
    r = np.random.default_rng(0)
    x = r.lognormal(4.3, 0.2, 2000)
    fit = pm.fit(np.where(r.random(2000) < 0.3, 5 * (x / 5).round(), x.round()))
    assert (fit.k, fit.log, fit.peaks.count) == (1, True, 1)


def test_a_series_of_dilutions_is_not_one_peak_for_each():
    r = np.random.default_rng(0)
    one = 2 ** r.normal(6, 2, 1000).round()
    two = 10 * 2 ** np.r_[r.normal(3, 1, 400), r.normal(9, 1.5, 600)].round()
    assert [(f.k, f.log, f.peaks.count) for f in (pm.fit(one), pm.fit(two))] == [
        (1, True, 1),
        (2, True, 2),
    ]
    assert pm.fit(one, 2, log=True).peaks.count == 1
    assert pm.fit_many([one, two]).k.tolist() == [1, 2]


def test_a_component_of_nothing_but_non_detects_is_not_resolved():
    x = np.r_[np.zeros(300), np.random.default_rng(0).lognormal(1, 0.6, 1000)]
    assert pm.fit(x, 2, family="gaussian", log=True).resolved.tolist() == [False, True]
