import json
import pickle
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.mixture import GaussianMixture

import pcfmix as pm
from tests.multivariate import oracles
from tests.notes import note, warns

RNG = np.random.default_rng(1)
TRUTH = oracles.random_mixture(RNG, 3, 3, spread=5)
X, LABELS = oracles.draw(RNG, 1500, *TRUTH)
ORDER = np.argsort(TRUTH[1][:, 0])


def parts(fit):
    return fit.weights, fit.means, fit.covariances


def assert_near_truth(fit):
    assert np.abs(fit.means - TRUTH[1][ORDER]).max() < 0.4


@pytest.mark.parametrize("name", ["faithful2d_k2_VVV", "penguins_k3_VVV", "qubit_k2_VVV"])
def test_reference_cases(real_data, name):
    cases = json.loads((real_data / "reference.json").read_text())
    case = next(case for case in cases if case["id"] == name)
    table = pd.read_csv(real_data / case["file"])[case["column"]]
    fit = pm.fit(
        table, case["k"], shape="full", background=None
    )  # the qubit readings have outliers
    assert oracles.loglik(table.to_numpy(float), *parts(fit)) > case["loglik"] - 1e-3
    assert (fit.n, fit.names) == (case["n"], tuple(case["column"]))
    assert fit.resolved.all()


@pytest.mark.parametrize("weights", ["free", "equal"])
@pytest.mark.parametrize("sigma", ["free", "shared", 1.2])
@pytest.mark.parametrize("shape", ["full", "diag", "spherical"])
def test_every_model_ends_at_a_fixed_point_of_em(shape, sigma, weights):
    fit = pm.fit(X, 3, shape=shape, sigma=sigma, weights=weights)
    stepped = oracles.em_step(X, np.ones(len(X)), *parts(fit), shape, sigma == "shared")
    np.testing.assert_allclose(fit.weights, stepped[0] if weights == "free" else 1 / 3, atol=1e-5)
    np.testing.assert_allclose(fit.means, stepped[1], atol=1e-4)
    covariances = [1.44 * np.eye(3)] * 3 if sigma == 1.2 else stepped[2]
    np.testing.assert_allclose(fit.covariances, covariances, atol=1e-4)
    assert fit.loglik == pytest.approx(oracles.loglik(X, *parts(fit)))
    size = {"full": 6, "diag": 3, "spherical": 1}[shape] * {"free": 3, "shared": 1, 1.2: 0}[sigma]
    count = 9 + size + 2 * (weights == "free")
    assert fit.bic == pytest.approx(-2 * fit.loglik + count * np.log(len(X)))


@pytest.mark.parametrize("seed", range(8))
def test_it_reaches_what_em_reaches_from_the_truth(seed):
    rng = np.random.default_rng(seed)
    weights, means, covariances = truth = oracles.random_mixture(rng, 2 + seed % 4, 3 + seed // 2)
    x, _ = oracles.draw(rng, 2000, *truth)
    start = {"weights_init": weights, "means_init": means}
    rival = GaussianMixture(
        len(weights), precisions_init=np.linalg.inv(covariances), tol=1e-5, max_iter=999, **start
    )
    assert pm.fit(x, len(weights), shape="full").loglik > rival.fit(x).score(x) * len(x) - 1


@pytest.mark.parametrize("shape", ["full", "diag"])
def test_row_5_a_noisy_column_and_its_units_change_nothing(shape):
    rng = np.random.default_rng(5)
    labels = rng.integers(2, size=2000)
    x = np.column_stack([rng.normal(0, 100, 2000), rng.normal(6 * labels, 1)])
    fit = pm.fit(x, 2, shape=shape)
    right = (fit.mixture.posterior(x).argmax(axis=1) == labels).mean()
    assert max(right, 1 - right) > 0.99
    units, origin = np.array([1e-9, 1e9]), np.array([1e-3, 0])
    moved = pm.fit(x * units + origin, 2, shape=shape)
    np.testing.assert_allclose((moved.means - origin) / units, fit.means, atol=1e-4)
    np.testing.assert_allclose(moved.stderr.sigmas / units, fit.stderr.sigmas, rtol=1e-4)
    assert moved.loglik == pytest.approx(fit.loglik)


@pytest.mark.parametrize("shape", ["full", "diag"])
def test_row_21_every_observed_cell_is_used(shape):
    x = np.where(np.random.default_rng(21).random(X.shape) < 0.1, np.nan, X)
    x[0] = np.nan
    fit, used = pm.fit(x, 3, shape=shape), x[~np.isnan(x).all(axis=1)]
    assert (fit.n, fit.set_aside) == (len(used), {"missing": len(x) - len(used)})
    assert fit.loglik == pytest.approx(oracles.loglik(x, *parts(fit)))
    stepped = oracles.em_step(used, np.ones(len(used)), *parts(fit), shape)
    for ours, theirs in zip(parts(fit), stepped, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)
    assert note(fit, "incomplete").startswith(f"{np.isnan(used).any(axis=1).sum():,} rows")
    assert "every observed cell" in note(fit, "incomplete")  # the moments, which use none, share it


@pytest.mark.parametrize(
    ("data", "k", "cause"),
    [
        (pd.DataFrame(X, columns=list("abc")).eval("t = a - 2 * c"), 2, "rank 3.*'a', 'c' and 't'"),
        (X[:, [0, 1, 0]].astype(np.float32) * [1, 1, 3.3], 1, "columns 1 and 3"),
        (RNG.normal(size=(10, 20)), 1, "rank at most 9"),
        (np.column_stack([X, np.ones(len(X))]), 2, "constant in column 4"),
        (np.column_stack([X, np.full(len(X), np.nan)]), 2, "missing in column 4"),
        (X[:10], 3, "needs at least 12"),
        (np.ones((50, 2)), 1, "constant"),
        (np.empty((0, 2)), 1, "empty"),
        (np.vstack([X, [0, np.inf, 0]]), 2, "infinite"),
        (np.ones((4, 3, 2)), 1, "shape"),
        ([[1, 2], [3]], 1, "array of numbers"),
    ],
)
def test_row_25_and_other_bad_tables_are_refused_by_name(data, k, cause):
    with pytest.raises(pm.InputError, match=cause):
        pm.fit(data, k, shape="full")


@pytest.mark.parametrize(
    "option",
    [
        {"window": (0, 1)},
        {"censor": (0, None)},
        {"family": "skewed"},
        {"step": 0.1},
        {"background": "smooth"},
        {"means": "ladder"},
        {"sigma": [1, None]},
        {"method": "moments", "sigma": 1.0, "confidence": 0.9},
    ],
)
def test_options_for_one_column_are_refused(option):
    with pytest.raises(pm.InputError, match="several columns"):
        pm.fit(X, 2, **option)


def test_weights_are_repeats_and_order_is_nothing():
    counts = np.random.default_rng(18).integers(0, 4, len(X))
    weighted = pm.fit(X, 3, sample_weight=counts)
    repeated = pm.fit(RNG.permutation(X.repeat(counts, axis=0)), 3)
    np.testing.assert_allclose(weighted.means, repeated.means, atol=1e-5)
    np.testing.assert_allclose(weighted.stderr.means, repeated.stderr.means, rtol=1e-4)
    assert weighted.bic == pytest.approx(repeated.bic)


def test_one_wild_value_is_an_outlier():
    fit = pm.fit(np.vstack([X, [0, 1e12, 0]]), 3)
    assert (fit.n, fit.set_aside, fit.background) == (len(X) + 1, {"outliers": 1}, 0)
    np.testing.assert_allclose(fit.means, pm.fit(X, 3).means, atol=1e-5)


@pytest.mark.parametrize(("n", "reach"), [(3000, 100), (3000, 60), (100_000, 60)])
def test_scatter_gets_a_background(n, reach):
    rng = np.random.default_rng(13)
    scatter = rng.uniform(-reach, reach, (n // 100, 3))
    fit = pm.fit(np.vstack([oracles.draw(rng, n, *TRUTH)[0], scatter]), 3)
    assert_near_truth(fit)
    assert fit.set_aside.get("outliers", 0) + fit.background * fit.n == pytest.approx(
        n / 100, rel=0.05
    )


def test_a_far_population_stays_when_a_wild_value_goes():
    fit = pm.fit(np.vstack([X, X[:30] + 1e4, [1e12, 0, 0]]), 4)
    assert fit.set_aside == {"outliers": 1}
    assert fit.n * fit.shares["components"][3] == pytest.approx(30)


def test_cauchy_peaks_are_found():
    rng = np.random.default_rng(26)
    x = rng.standard_cauchy((4000, 2)) + 8 * rng.integers(2, size=(4000, 1))
    np.testing.assert_allclose(pm.fit(x, 2).means, [[0, 0], [8, 8]], atol=0.4)


@pytest.mark.parametrize(
    ("n", "centre", "sigma"), [(3000, 1e4, 1), (3000, 0, 60), (200_000, 40, 1)]
)
def test_a_far_or_wide_population_is_no_outlier(n, centre, sigma):
    rng = np.random.default_rng(n)
    fit = pm.fit(np.vstack([rng.normal(size=(n, 2)), rng.normal(centre, sigma, (40, 2))]), 2)
    assert not fit.set_aside
    assert fit.n * fit.weights.min() == pytest.approx(40, abs=2)


def test_ties_make_no_spike():
    rounded = np.random.default_rng(6).normal(10, 1, (3000, 2)).round()
    assert pm.fit(rounded).k == 1
    with warns("at_floor", match="column 4"):
        flagged = pm.fit(np.column_stack([X, LABELS == 0]), 3)
    assert np.abs(flagged.means[:, :3] - TRUTH[1][ORDER]).max() < 0.4


def test_a_large_fit_is_the_same_on_any_threads_and_copies_nothing(monkeypatch):
    x = oracles.draw(np.random.default_rng(2), 1_500_000, *TRUTH)[0].astype(np.float32)
    fit = pm.fit(x, 3)
    monkeypatch.setenv("PCFMIX_THREADS", "1")
    tracemalloc.start()
    again = pm.fit(x, 3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 2
    assert (again.means == fit.means).all()
    assert fit.loglik == pytest.approx(fit.mixture.logpdf(x).sum(), abs=1e-3)
    assert np.abs((fit.means - TRUTH[1][ORDER]) / fit.stderr.means).max() < 3.5
    assert fit.resolved.all() and fit.rows.shape == (4096, 3)


def test_a_hundred_columns():
    rng = np.random.default_rng(100)
    x, labels = oracles.draw(rng, 3000, *oracles.random_mixture(rng, 100, 3, spread=12))
    fit = pm.fit(x, 3)
    assert len(set(zip(labels, fit.mixture.posterior(x).argmax(axis=1), strict=True))) == 3


def test_the_result_is_a_fit_in_every_way():
    fit = pm.fit(pl.DataFrame(X, schema=["a", "b\x1b[2J", "c"], orient="row"), 3)
    copy = pickle.loads(pickle.dumps(fit))
    assert isinstance(fit, pm.Fit) and isinstance(fit.mixture, pm.Mixture)
    assert json.dumps(copy.to_dict(), allow_nan=False) == json.dumps(fit.to_dict())
    assert "\x1b" not in repr(fit) and "3 components" in repr(fit)
    assert fit.intervals().means.shape == (3, 3, 2) and fit.stderr.covariances.shape == (3, 3, 3)
    for array in (copy.means, copy.covariances, copy.stderr.means, copy.intervals().sigmas):
        assert not array.flags.writeable
    with pytest.raises(AttributeError):
        fit.stderr.means = 0


def test_each_path_loads_only_what_it_needs():
    code = (
        "import sys, numpy as np, pcfmix as pm; x = np.random.default_rng(0).normal(size=(99, 2));"
        "pm.fit(x[:, 0], 1); print(any('multivariate' in name for name in sys.modules));"
        "pm.fit(x, 1); print('scipy.special' in sys.modules, 'sklearn' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["False"] * 3
