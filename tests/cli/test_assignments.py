import numpy as np
import polars as pl
import pytest
from scipy.stats import multivariate_normal, norm

import pcfmix as pm
from tests.cli.test_command_line import fitted, run

TRUTH = pm.Mixture([0, 4], [1, 1.5], [0.6, 0.4])


@pytest.fixture
def assigned(tmp_path):
    def assign(flags, **columns):
        pl.DataFrame(columns).write_parquet(tmp_path / "a.pq")
        fit = fitted(f"{tmp_path}/a.pq -k 2 -c x {flags} --assign {tmp_path}/o.pq")
        return fit, pl.read_parquet(tmp_path / "o.pq")

    return assign


@pytest.mark.parametrize("flags", ["", "--errors e"])
@pytest.mark.parametrize("n", [2000, 60_000])
def test_exactly_the_ties_and_outliers_have_no_component(assigned, n, flags):
    x = TRUTH.sample(n, 1)
    x[::5], x[1], x[2] = 1.5, 1e9, np.nan
    fit, table = assigned(flags, x=x, e=np.linspace(0.1, 0.2, n))
    assert np.array_equal(table["component"].is_null(), np.isnan(x))
    assert np.array_equal(table["component"].fill_null(1) == 0, (x == 1.5) | (x == 1e9))
    assert fit["n"] == n - 1


def test_a_censored_value_stands_for_its_whole_tail(assigned):
    x = TRUTH.sample(3000, 2).clip(None, 2.0)
    fit, table = assigned("--censor ,2 --sigma 1,1.5", x=x)
    terms = fit["weights"] * np.where(
        x[:, None] == 2,
        norm.sf(2, fit["means"], fit["sigmas"]),
        norm.pdf(x[:, None], fit["means"], fit["sigmas"]),
    )
    np.testing.assert_allclose(table["posterior_1"], terms[:, 0] / terms.sum(axis=1))


def test_a_background_takes_its_share(assigned):
    x = np.append(TRUTH.sample(3000, 3), np.linspace(-20, 20, 1000))
    fit, table = assigned("--background flat --window -20,20", x=x)
    peaks = norm.pdf(x[:, None], fit["means"], fit["sigmas"]) @ fit["weights"]
    flat = fit["background"] / 40
    expected = flat / (flat + (1 - fit["background"]) * peaks)
    np.testing.assert_allclose(table["posterior_background"], expected, rtol=1e-5)
    assert (table["component"].to_numpy()[abs(x) > 12] == 0).all()


def test_a_background_under_several_columns(assigned):
    generator = np.random.default_rng(4)
    peaks = np.c_[TRUTH.sample(2000, 4), 10 * generator.normal(size=2000)]
    rows = np.r_[peaks, generator.uniform(-1, 1, (400, 2)) * [12, 120]]
    fit, table = assigned("-c y --background flat", x=rows[:, 0], y=rows[:, 1])
    parts = zip(fit["weights"], fit["means"], fit["covariances"], strict=True)
    density = sum(w * multivariate_normal.pdf(rows, mean, spread) for w, mean, spread in parts)
    flat = fit["background"] / np.ptp(rows, axis=0).prod()
    expected = flat / (flat + (1 - fit["background"]) * density)
    np.testing.assert_allclose(table["posterior_background"], expected, rtol=1e-5)


def test_a_far_row_of_several_columns_has_no_component(assigned):
    rows = pm.Mixture([[0, 0], [6, 1]]).sample(2000, 5)
    rows[7, 1], rows[8] = 1e9, np.nan
    fit, table = assigned("-c y", x=rows[:, 0], y=rows[:, 1])
    assert table["component"][7:9].to_list() == [0, None] and fit["n"] == 1999


def test_the_posteriors_have_a_limit(tmp_path, monkeypatch):
    monkeypatch.setattr("pcfmix.cli.assign.MOST_HELD_CELLS", 50)
    np.save(tmp_path / "a.npy", TRUTH.sample(100, 0))
    result = run(f"fit {tmp_path}/a.npy -k 2 --assign {tmp_path}/o.csv")
    assert result.exit_code == 2 and "can write 100 posteriors" in result.stderr
