"""The default shape, and ordinary tables: rows 25 and 66 to 70 of the hard inputs."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import multigammaln
from sklearn.datasets import load_digits
from sklearn.metrics import adjusted_rand_score

import pcfmix as pm
from pcfmix.multivariate.assessment import maximum_of
from tests.multivariate import oracles
from tests.notes import codes, note, warns

RNG = np.random.default_rng(3)
X, LABELS = oracles.draw(RNG, 240, *oracles.random_mixture(RNG, 4, 3, spread=9))


def shifted(seed, n, d, gap):
    r = np.random.default_rng(seed)
    z = r.random(n) < 0.3
    return r.normal(size=(n, d)) + gap * z[:, None] * (np.arange(d) == 0), z


def test_it_is_the_default_unless_shape_or_sigma_is_stated():
    assert (pm.fit(X, 3).shape, pm.fit(X).shape) == ("shrunk", "shrunk")
    assert pm.fit(X, 3, sigma="free").shape == "full"
    with pytest.raises(pm.InputError, match="shape 'shrunk'"):
        pm.fit(X, 3, shape="shrunk", sigma="shared")


def test_covariances_and_bic_follow_from_the_inverse_wishart_prior():
    fit, (n, d) = pm.fit(X, 3), X.shape
    found, rows = maximum_of(fit), fit.data.prior_rows
    target = found.solution.target * np.outer(found.setting.units, found.setting.units)
    shares = fit.posterior(X).T
    counts, offsets = shares.sum(axis=1), X - fit.means[:, None]
    scatters = (offsets * shares[..., None]).swapaxes(1, 2) @ offsets + rows * target
    np.testing.assert_allclose(
        fit.covariances, scatters / (counts + rows)[:, None, None], atol=1e-4
    )
    assert fit.loglik == pytest.approx(oracles.loglik(X, fit.weights, fit.means, fit.covariances))
    marginal = counts @ np.log(fit.weights) - np.sum(shares * np.log(shares + 1e-300))
    df = rows + d + 1
    for count, scatter in zip(counts, scatters, strict=True):
        marginal += multigammaln((count + df) / 2, d) - multigammaln(df / 2, d)
        marginal += df / 2 * np.linalg.slogdet(rows * target)[1] - count * d / 2 * np.log(np.pi)
        marginal -= (count + df) / 2 * np.linalg.slogdet(scatter)[1]
    price = d * (d + 1) / 2 * np.log(d + np.sum(counts * df / (counts + df)))
    assert fit.bic == pytest.approx(-2 * marginal + price + (3 * (d + 1) - 1) * np.log(n), abs=0.01)


def test_units_change_nothing():
    units, fit = np.array([1e-6, 1, 1e7, 3]), pm.fit(X, 3)
    moved = pm.fit(X * units, 3)
    np.testing.assert_allclose(moved.sigmas / units, fit.sigmas, rtol=1e-4)
    assert moved.bic - 2 * len(X) * np.log(units).sum() == pytest.approx(fit.bic, abs=0.01)


def test_with_many_rows_it_is_the_plain_maximum():
    x = oracles.draw(RNG, 20_000, *oracles.random_mixture(RNG, 3, 3, spread=6))[0]
    fit, plain = pm.fit(x, 3), pm.fit(x, 3, shape="full")
    assert (np.abs(fit.sigmas - plain.sigmas) < 0.3 * plain.stderr.sigmas).all()
    assert -0.5 < fit.loglik - plain.loglik < 0.01


def test_row_66_a_gap_in_one_of_twenty_columns():
    x, z = shifted(0, 500, 20, 4)
    fit = pm.fit(x, 2)
    assert np.mean(fit.predict(x) == z) > 0.95
    assert "mean of column 1 " in (text := repr(fit)) and len(text.splitlines()) < 14


def test_row_67_intervals_hold_where_components_overlap():
    limits = [pm.fit(shifted(seed, 300, 5, 2.5)[0], 2).intervals().weights[1] for seed in range(8)]
    assert sum(low < 0.3 < high for low, high in limits) >= 7


def test_a_sigmas_interval_is_centred_on_the_components_own_rows():
    x, z = shifted(1, 200, 8, 0)
    x[z] *= 1.2
    x[z, 0] += 12
    own = np.log(x[z].std(axis=0, ddof=1))[:, None] + np.array([-1.96, 1.96]) / np.sqrt(2 * z.sum())
    np.testing.assert_allclose(np.log(pm.fit(x, 2).intervals().sigmas[1]), own, atol=0.06)


def test_row_25_redundant_columns_are_named_and_add_nothing(tmp_path):
    frame = pd.DataFrame(X, columns=list("abcd")).assign(one=7.0).eval("t = a - 2 * c")
    fit, plain = pm.fit(frame, 3), pm.fit(X, 3)
    assert "'one'" in note(fit, "constant") and "'t'" in note(fit, "collinear")
    assert fit.loglik == pytest.approx(plain.loglik) == pytest.approx(fit.logpdf(frame).sum())
    np.testing.assert_allclose(fit.means[:, 5], plain.means @ [1, 0, -2, 0], atol=1e-6)
    assert (fit.means[:, 4] == 7).all() and (fit.stderr.means[:, 4] == 0).all()
    fit.save(tmp_path / "fit")
    assert (pm.Fit.load(tmp_path / "fit").predict(frame.assign(one=8.0)) == plain.predict(X)).all()


@pytest.mark.parametrize("seed", range(3))
def test_more_columns_than_rows(seed):
    x = np.random.default_rng(seed).normal(size=(24, 40)) + 2.0 * (np.arange(24) < 8)[:, None]
    assert pm.fit(x, 2).predict(x).tolist() == [1] * 8 + [0] * 16


@pytest.mark.parametrize("ids", [RNG.permutation(240), np.cumsum(RNG.integers(1, 50, 240))])
def test_an_id_is_named(ids):
    with warns("identifier", match="column 5"):
        pm.fit(np.c_[X, ids], 3)
    assert "identifier" not in codes(pm.fit((X * 1e4).round(), 3))


@pytest.mark.filterwarnings("ignore::pcfmix.FitWarning")
def test_row_68_digits():
    x, y = load_digits(return_X_y=True)
    assert adjusted_rand_score(y, pm.fit(x, 10).predict(x)) > 0.5


def test_row_69_logged_counts_and_missing_cells(real_data):
    r = np.random.default_rng(0)
    f = 1 + r.poisson(r.gamma(0.4, 5, 2000))
    days = np.where(f > 1, r.integers(1, 540, 2000), r.integers(455, 545, 2000))
    fit = pm.fit(np.log1p(np.c_[days, f, (f * r.lognormal(3.2, 0.7, 2000)).round(2)]), 4)
    assert len(np.unique(fit.means, axis=0)) == 4 and "before logarithms" in " ".join(fit.remarks)
    assert not any(remark.code == "code" for remark in fit.remarks)
    wine = pd.read_csv(real_data / "labelled/wine.csv")
    x = wine.drop(columns="label").mask(r.random((len(wine), 13)) < 0.2)
    assert adjusted_rand_score(wine["label"], pm.fit(x, 3).predict(x)) > 0.8


def test_row_70_an_unrelated_flag_takes_no_split():
    r = np.random.default_rng(2)
    z = r.random(2000) < 0.5
    with warns("at_floor"):
        fit = pm.fit(np.c_[r.normal(3 * z), r.normal(size=2000), r.random(2000) < 0.1], 2)
    np.testing.assert_allclose(fit.means[:, 0], [0, 3], atol=0.15)


def test_heaps_in_a_table_are_no_components():
    r = np.random.default_rng(0)
    x = r.normal(75, 12, 5000)
    fit = pm.fit(
        np.c_[np.where(r.random(5000) < 0.4, 5 * (x / 5).round(), x.round()), r.normal(size=5000)]
    )
    assert fit.k == 1 and "steps of 5" in note(fit, "heaping")


@pytest.mark.parametrize(("name", "least"), [("banknote", 0.95), ("ais", 0.85), ("crabs", 0.75)])
def test_real_classes_are_found(real_data, name, least):
    x = pd.read_csv(real_data / f"labelled/{name}.csv")
    y = x.pop("label")
    assert adjusted_rand_score(y, pm.fit(x, y.nunique()).predict(x)) > least
