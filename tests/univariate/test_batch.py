"""A batch gives what `fit` gives, row by row."""

import numpy as np
import pandas as pd
import pytest

import pcfmix as pm
from tests import oracles
from tests.notes import codes

pytestmark = pytest.mark.filterwarnings("ignore::pcfmix.FitWarning")
TWO = pm.Mixture([0, 3], [1, 1.2], [0.4, 0.6])


def rows_of(mixture, count, n, seed=0):
    return mixture.sample(count * n, np.random.default_rng(seed)).reshape(count, n)


def assert_same(fits, at, fit, tolerance=1e-3):
    k = fit.k
    assert (fits.k[at], fits.n[at]) == (k, fit.n)
    assert fits.loglik[at] == pytest.approx(fit.loglik, abs=tolerance)
    assert fits.bic[at] == pytest.approx(fit.bic, abs=2 * tolerance)
    for field in ("weights", "means", "sigmas"):
        for ours, theirs in ((fits, fit), (fits.stderr, fit.stderr)):
            found = getattr(ours, field)[at]
            np.testing.assert_allclose(found[:k], getattr(theirs, field), 10 * tolerance, tolerance)
            assert np.isnan(found[k:]).all()


def test_the_log_likelihood_is_that_of_the_estimates_and_a_maximum():
    rows = rows_of(TWO, 10, 500)
    fits = pm.fit_many(rows, 2)
    for x, loglik, *found in zip(
        rows, fits.loglik, fits.weights, fits.means, fits.sigmas, strict=True
    ):
        assert loglik == pytest.approx(oracles.loglik(x, *found), abs=1e-8)
        nearest = oracles.climb_from(x, TWO.weights, TWO.means, TWO.sigmas)
        assert loglik > oracles.loglik(x, *nearest) - 1e-4


@pytest.mark.parametrize("k", [1, 2, 4, None])
def test_random_mixtures_of_any_length(k):
    generator = np.random.default_rng(7)
    rows = [
        pm.Mixture(generator.uniform(0, 4 * size, size)).sample(
            generator.integers(20, 600), generator
        )
        for size in generator.integers(1, 7, 100)
    ]
    gaps = pm.fit_many(rows, k).loglik - [pm.fit(x, k).loglik for x in rows]
    assert (np.abs(gaps) < 0.1).mean() >= 0.99


def test_a_row_of_equal_peaks_is_found_though_the_first_few_gain_nothing():
    assert pm.fit_many(rows_of(pm.Mixture(5 * np.arange(8)), 10, 400)).k.tolist() == [8] * 10


def test_more_components_than_the_compiled_solver_takes():
    assert pm.fit_many(rows_of(pm.Mixture(9 * np.arange(14)), 1, 1500)).k.tolist() == [14]


@pytest.mark.parametrize("k", [2, None])
def test_each_way_of_recording_is_treated_as_fit_treats_it(k):
    x = TWO.sample(400, np.random.default_rng(1))
    rows = [
        x,
        x.round(),
        x.round(1),
        np.maximum(x, -0.5),
        np.minimum(x, 4.0),
        np.append(x, [-20.0] * 30),
        np.append(x, [1.5] * 60),
        np.append(x, [1e6, np.nan]),
        np.append(x, 25.0),
        x * 1e-200,
        x + 1e9,
        TWO.sample(20_000, np.random.default_rng(2)),
        pm.Histogram(*np.histogram(x, 30)[::-1]),
    ]
    fits = pm.fit_many(rows, k)
    for at, row in enumerate(rows):
        alone = pm.fit(row, k)
        assert_same(fits, at, alone)
        assert_same(fits, at, fits[at], 1e-9)
        assert fits[at].set_aside == alone.set_aside


@pytest.mark.parametrize(
    "options",
    [
        {"sigma": "shared"},
        {"sigma": 1.1},
        {"sigma": [1, None]},
        {"weights": "equal"},
        {"means": [0, None]},
        {"window": (-1, 5)},
        {"censor": (None, 4)},
        {"errors": 0.3},
        {"errors": np.linspace(0.1, 0.5, 300)},
        {"sample_weight": np.arange(300) % 4},
        {"background": "flat"},
        {"step": None, "ties": None, "background": None},
        {"method": "moments", "sigma": 1.0, "weights": "equal"},
    ],
    ids=lambda options: "-".join(options),
)
def test_options(options):
    rows = rows_of(TWO, 3, 300)
    fits = pm.fit_many(rows, 2, **options)
    for at, x in enumerate(rows):
        assert_same(fits, at, pm.fit(x, 2, **options))
        assert_same(fits, at, fits[at], 1e-9)


def test_a_component_that_gains_nothing_is_a_copy_with_open_errors():
    rows = np.random.default_rng(0).laplace(size=(30, 200))
    fits = pm.fit_many(np.hstack([rows, -rows]) / 2 + rows.mean(), 2, sigma=3.0)
    assert (fits.means[:, 0] == fits.means[:, 1]).any()
    assert np.isinf(fits.stderr.means[fits.means[:, 0] == fits.means[:, 1]]).all()


@pytest.mark.parametrize(
    ("ks", "criterion"), [(range(1, 4), "bic"), ([2, 4], "bic"), (None, "icl")]
)
def test_some_values_of_k(ks, criterion):
    rows = rows_of(pm.Mixture([0, 5, 10, 15]), 3, 200)
    fits = pm.fit_many(rows, ks, criterion=criterion)
    for at, x in enumerate(rows):
        assert_same(fits, at, pm.select(x, ks, criterion=criterion).best)


def test_the_thread_count_and_the_other_rows_change_nothing(monkeypatch):
    rows = np.maximum(rows_of(TWO, 200, 60), -1.2)
    monkeypatch.setenv("PCFMIX_THREADS", "1")
    alone = pm.fit_many(rows)
    monkeypatch.setenv("PCFMIX_THREADS", "5")
    for name, column in pm.fit_many(rows).table().items():
        np.testing.assert_array_equal(column, alone.table()[name])
    np.testing.assert_array_equal(pm.fit_many(rows[::-1]).loglik[::-1], alone.loglik)


def test_a_gross_outlier_is_no_group():
    x = np.append(rows_of(pm.Mixture([0, 6]), 1, 100), 30.0)
    for fit in (pm.fit(x), pm.fit_many([x])[0]):
        assert (fit.k, fit.n, fit.set_aside) == (2, 101, {"outliers": 1})
        assert fit.predict(30) == -1
    assert not pm.fit(x, background=None).set_aside


def test_golub_has_no_collapsed_component(real_data):
    table = pd.read_csv(real_data / "golub_expression.csv.gz", index_col=0)
    rows = np.log(table.clip(lower=20)).iloc[table.index.get_loc("M23197_at") % 6 :: 6]
    fits, values = pm.fit_many(rows), rows.to_numpy()
    assert not ((fits.n - fits.set_aside)[:, None] * fits.weights < 1.9).any()
    assert not (fits.sigmas < 0.005 * values.std(axis=1)[:, None]).any()
    above_floor = (values > np.log(20)).sum(axis=1)
    assert (fits.n == values.shape[1])[fits.ok].all()
    assert fits.ok[above_floor > 2].all()
    assert all(bool(reason) != ok for reason, ok in zip(fits.reasons, fits.ok, strict=True))
    assert fits["M23197_at"].k == fits.k[rows.index.get_loc("M23197_at")]


def test_a_chance_bump_is_listed_but_not_chosen():
    x = np.append(rows_of(pm.Mixture([0]), 1, 70), 0.5 + 1e-3 * np.linspace(-1, 1, 6))
    selection = pm.select(x, [1, 2], sigma="free")
    assert selection.fits[2].bic < selection.best.bic
    assert selection.k == pm.fit_many([x]).k[0] == 1
    assert "passed_over" in codes(selection)
