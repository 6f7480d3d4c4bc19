import numpy as np
import pytest
from scipy import stats

import pcfmix as pm
from tests.univariate.family_oracle import TRUTHS, cdf, component, options_of, terms

EACH = pytest.mark.parametrize("truth", TRUTHS.values(), ids=TRUTHS)


@EACH
def test_a_mixture_agrees_with_scipy(truth):
    x = np.array([0.01, 0.5, 4, 20, 500])
    each = terms(truth, truth.parameters, x)
    np.testing.assert_allclose(truth.pdf(x), each.sum(axis=0), 1e-9)
    np.testing.assert_allclose(truth.cdf(x), cdf(truth, truth.parameters, x), 1e-9)
    np.testing.assert_allclose(truth.posterior(x), (each / each.sum(axis=0)).T, 1e-8)
    shares = np.array([1e-9, 0.01, 0.5, 0.99])
    np.testing.assert_allclose(cdf(truth, truth.parameters, truth.ppf(shares)), shares, 1e-7)
    assert stats.kstest(truth.sample(20_000, 1), truth.cdf).pvalue > 0.001


@EACH
def test_means_sigmas_and_medians_are_in_the_datas_units(truth):
    for j, (_, *row) in enumerate(truth.parameters):
        one, outward = component(truth.family, *row), np.exp if truth.log else np.asarray
        assert truth.medians[j] == pytest.approx(outward(one.median()))
        if truth.log and truth.family == "t":
            assert (truth.means[j], truth.sigmas[j]) == (truth.medians[j], np.inf)
            continue
        values = outward(one.ppf(stats.norm.cdf(z := np.linspace(-6, 6, 2001))))
        mean = np.average(values, weights=stats.norm.pdf(z))
        sigma = np.average((values - mean) ** 2, weights=stats.norm.pdf(z)) ** 0.5
        assert (truth.means[j], truth.sigmas[j]) == pytest.approx((mean, sigma), 1e-3)


@EACH
def test_modes_and_thresholds_agree_with_a_fine_grid(truth):
    x = np.linspace(0.3, 40, 200_001)
    each = terms(truth, truth.parameters, x)
    rises = np.diff(each.sum(axis=0)) > 0
    np.testing.assert_allclose(truth.modes(), x[1:-1][rises[:-1] & ~rises[1:]], atol=1e-3)
    crossing = x[1:][(each[0, :-1] > each[1, :-1]) & (each[0, 1:] <= each[1, 1:])]
    assert np.abs(truth.thresholds().values - crossing[0]).min() < 1e-3


@EACH
def test_any_complete_set_of_estimates_gives_the_mixture(truth):
    own = {name: getattr(truth, name) for name in truth.standard.own} | options_of(truth)
    forms = [{"means": truth.means, "scales": truth.scales}]
    if not (truth.log and truth.standard.own):
        forms.append({"means": truth.means, "sigmas": truth.sigmas})
        if truth.family != "gamma":
            forms.append({"medians": truth.medians, "sigmas": truth.sigmas})
    forms.append({name: getattr(truth, name) for name in ("means", "sigmas", "medians", "scales")})
    for form in forms:
        made = pm.Mixture(weights=truth.weights, **form, **own)
        np.testing.assert_allclose(made.parameters, truth.parameters, 1e-10)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"means": [-1, 2], "log": True}, "means must be positive"),
        ({"means": [0, 2], "family": "gamma"}, "means must be positive"),
        ({"means": 1, "family": "gamma", "log": True}, "log cannot be used with family 'gamma'"),
        ({"means": 1, "family": "skewed", "tail": 1}, "takes tail and skew"),
        ({"means": 1, "family": "skewed", "tail": 1, "skew": 1}, "skew must be between -1 and 1"),
        ({"means": 1, "family": "t", "df": 2}, "give scales"),
        ({"means": 1, "family": "t", "df": 5, "sigmas": 1, "scales": 1}, "disagree"),
        ({"means": [[1, 1]], "family": "gamma"}, "one column"),
        ({"means": 1, "log": "yes"}, "True or False"),
    ],
)
def test_a_mixture_that_cannot_be_is_refused(options, words):
    with pytest.raises(pm.InputError, match=words):
        pm.Mixture(**options)


def test_the_papers_formulas_refuse_other_families():
    with pytest.raises(pm.InputError, match="for Gaussians"):
        pm.theory.parameter_covariance(TRUTHS["gamma"])
