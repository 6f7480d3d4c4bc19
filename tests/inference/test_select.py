import json
import pickle

import numpy as np
import pytest

import pcfmix as pm
from tests.notes import codes, note, warns
from tests.oracles import log_terms, mix

THREE = mix(3000, [1, 1, 1], [0, 4, 8], [1, 1, 1])


@pytest.mark.parametrize("criterion", ["bic", "icl", "test"])
def test_each_criterion_finds_separate_peaks(criterion):
    selection = pm.select(THREE, criterion=criterion)
    assert selection.best.k == 3
    assert list(selection.fits) == list(range(1, 10))
    assert selection.fits[3] is selection.best


def test_fit_with_no_k_chooses_the_model_of_the_sigmas_too():
    assert pm.fit(THREE).to_dict()["model"]["sigma"] == "shared"
    unequal = pm.fit(mix(3000, [1, 1], [0, 5], [0.5, 2]))
    assert (unequal.k, unequal.to_dict()["model"]["sigma"]) == (2, "free")


def test_the_table():
    selection = pickle.loads(pickle.dumps(pm.select(THREE, range(1, 6), sigma="free")))
    rows = json.loads(json.dumps(selection.to_dict(), allow_nan=False))["selection"]
    assert [row["chosen"] for row in rows] == [False, False, True, False, False]
    assert rows[2]["p_value"] == 0.01 < 0.05 < rows[3]["p_value"]
    assert rows[1]["goodness_of_fit"] < 0.001 < rows[2]["goodness_of_fit"]
    best = selection.best
    terms = np.exp(log_terms(THREE, best.weights, best.means, best.sigmas))
    shares = terms / terms.sum(axis=0)
    assert rows[2]["icl"] == pytest.approx(best.bic - 2 * (shares * np.log(shares)).sum())
    assert "k = 3 was chosen by BIC" in str(selection)


def test_it_goes_past_nine_when_the_data_ask():
    assert pm.fit(pm.Mixture(5 * np.arange(14)).sample(20_000, 0)).k == 14


def test_it_never_stops_silently_at_the_largest_k():
    with warns("k_largest"):
        assert "k_largest" in codes(pm.select(THREE, [1, 2]).best)


def test_a_skewed_peak_is_said_to_have_one_mode():
    fit = pm.fit(np.random.default_rng(0).gamma(8, size=20_000), sigma="free")
    assert fit.k > 1 and fit.mode_count == 1
    assert str(fit).startswith("1 peak,") and "1 gamma component" in note(fit, "better_family")


@pytest.mark.filterwarnings("ignore:That is the largest k")
@pytest.mark.parametrize("n", [12, 40, 5000])
def test_one_gaussian_is_one_component_even_if_small_or_rounded(n):
    chosen = [
        pm.fit(mix(n, [1], [10], [1], seed).round(0 if n > 100 else 9)).k for seed in range(30)
    ]
    assert chosen.count(1) >= 24


@pytest.mark.parametrize(("n", "is_binned"), [(300, False), (50_000, False), (2000, True)])
def test_the_bootstrap_test_holds_its_level(n, is_binned):
    p_values = []
    for seed in range(100):
        x = mix(n, [1], [5], [2], seed)
        data = pm.Histogram(*np.histogram(x, np.arange(-7, 17.0))[::-1]) if is_binned else x
        p_values.append(pm.select(data, [1, 2, 3], sigma="free").p_value(2))
    assert np.mean(np.less_equal(p_values, 0.05)) <= 0.1
    assert 0.1 < np.mean(np.less_equal(p_values, 0.25)) < 0.4


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"ks": 3}, "must list"),
        ({"ks": []}, "empty"),
        ({"ks": range(1, 10**9)}, "at most 64"),
        ({"criterion": "aic"}, "criterion"),
    ],
)
def test_bad_options_are_named(options, cause):
    with pytest.raises(pm.InputError, match=cause):
        pm.select(THREE, **options)


@pytest.mark.parametrize("seed", range(8))
def test_the_shortlist_holds_the_winner_of_a_full_sweep(seed):
    generator = np.random.default_rng(seed)
    k = 3 + 2 * seed
    sigmas = 1 if seed % 2 else 2 ** generator.uniform(-0.7, 0.7, k)
    x = pm.Mixture(generator.uniform(3.5, 7, k).cumsum(), sigmas).sample(400 * k, generator)
    quick, full = pm.fit(x), pm.select(x, range(1, k + 4)).best
    assert (quick.k, quick.model) == (full.k, full.model)
    assert quick.loglik == pytest.approx(full.loglik, abs=1e-6)


@pytest.mark.parametrize("seed", range(6))
def test_copies_of_rows_make_no_components(seed):
    generator = np.random.default_rng(seed)
    x, weights = pm.Mixture([0, 5]).sample(1000, generator), generator.integers(1, 5, 1000)
    fit = pm.fit(x, sample_weight=weights)
    assert (
        fit.k == pm.fit(generator.choice(x, 1000)).k == pm.fit_many([x.repeat(weights)]).k[0] == 2
    )
    assert "repeats" in codes(fit)


def test_counts_at_uneven_bin_centres_are_not_copies():
    edges = np.geomspace(1, 12, 90)
    counts = np.histogram(pm.Mixture([5, 7], 0.9).sample(20_000, 0), edges)[0]
    fit = pm.fit(np.sqrt(edges[1:] * edges[:-1]), 2, sample_weight=counts, step=None)
    assert fit.data.evidence.repeats == 1


def test_a_scale_clipped_at_one_end_is_seldom_split():
    ratings = np.random.default_rng(0).normal(4.2, 1, (20, 1000)).round().clip(1, 5)
    assert sum(pm.fit(x).k > 1 for x in ratings) <= 1


def test_a_short_scale_shows_a_misfit_and_bears_few_parameters():
    counts = [20, 40, 600, 40, 20]
    assert pm.fit(np.repeat(np.arange(5.0), counts), 1).goodness_of_fit < 1e-6
    bins = pm.Histogram([-np.inf, 1.5, 2.5, 3.5, 4.5, np.inf], counts)
    assert pm.fit(bins).parameter_count < len(counts)
    assert not pm.fit(bins, 2).resolved.any()
