import warnings
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import mixture
from sklearn.metrics import adjusted_rand_score

import pcfmix as pm
from pcfmix.cli.assign import write_assignments
from pcfmix.sklearn import GaussianMixture
from tests.notes import codes, note, warns

LABELS = np.arange(1500) < 600
X = np.random.default_rng(0).normal(size=(1500, 3)) + np.outer(LABELS, [5, 5, 0])


def agreement(x, labels, k):
    return adjusted_rand_score(labels, pm.fit(x, k).mixture.posterior(x).argmax(axis=1))


@pytest.mark.parametrize(
    ("d", "n", "k", "gap", "columns"),
    [(30, 2000, 2, 12, 1), (50, 5000, 2, 40, 1), (30, 2000, 2, 8, 30), (30, 4000, 5, 10, 1)],
)
def test_a_gap_is_found_among_many_columns_in_any_units(d, n, k, gap, columns):
    rng = np.random.default_rng(d)
    x, labels = rng.normal(size=(n, d)), rng.integers(k, size=n)
    x[:, :columns] += gap * labels[:, None] / np.sqrt(columns)
    assert agreement(x * 10 ** rng.uniform(-4, 4, d), labels, k) > 0.99


@pytest.mark.filterwarnings("ignore:A component is narrower")
@pytest.mark.parametrize("shape", ["full", "diag"])
@pytest.mark.parametrize("share", [0.004, 0.02, 0.05, 0.1, 0.2, 0.5, 0.97])
def test_an_unrelated_flag_does_not_decide_the_components(share, shape):
    rng = np.random.default_rng(4)
    x = np.column_stack([rng.random(1500) < share, rng.normal(4 * LABELS), rng.normal(size=1500)])
    without = pm.fit(x[:, 1:], 2, shape=shape).mixture.posterior(x[:, 1:]).argmax(axis=1)
    for labels in (
        pm.fit(x, 2, shape=shape).mixture.posterior(x).argmax(axis=1),
        GaussianMixture(2, covariance_type=shape).fit_predict(x),
    ):
        assert adjusted_rand_score(without, labels) > 0.97
    assert pm.select(x, range(1, 5), shape=shape).k == 2


def test_nor_do_one_hot_columns():
    x = np.column_stack([X, np.eye(3)[np.random.default_rng(4).integers(3, size=1500)]])
    with warns("singular", match="collinearity"):
        assert adjusted_rand_score(LABELS, GaussianMixture(2).fit_predict(x)) > 0.99


@pytest.mark.parametrize("k", [1, 2, 3])
@pytest.mark.parametrize(
    "x",
    [
        np.r_[np.zeros(400), X[:600, 0]],
        np.r_[X[:, 0], [500.0] * 3],
        X[:, 0].round(),
        1.0 * LABELS,
        np.r_[X, np.full((300, 3), -3.0)],
        np.r_[X, np.full((3, 3), 500.0)],
    ],
)
def test_the_replacement_class_models_every_row(x, k):
    x = x.reshape(len(x), -1)
    with warnings.catch_warnings(action="ignore"):
        ours = GaussianMixture(k).fit(x)
        theirs = mixture.GaussianMixture(k, random_state=0).fit(x)
    assert ours.score(x) > theirs.score(x) - 1e-4
    np.testing.assert_allclose(ours.weights_ @ ours.means_, x.mean(axis=0), atol=1e-3)
    assert (ours.fit_.n, ours.fit_.background) == (len(x), 0)


@pytest.mark.parametrize("cells", [np.s_[::50], np.s_[::300, 2], np.s_[::3, 1]])
def test_far_codes_are_missing_cells_and_are_named(cells):
    x = X.copy()
    x[cells] = -999
    fit, plain = pm.fit(x, 2), pm.fit(np.where(x == -999, np.nan, x), 2)
    assert (fit.n, fit.set_aside) == (plain.n, plain.set_aside)
    assert codes(fit)[0] == "code" and "-999 in column" in fit.notes[0]
    np.testing.assert_allclose(fit.sigmas, plain.sigmas, atol=1e-4)


def test_a_code_stays_one_when_a_wide_component_lifts_the_fence():
    wide = np.random.default_rng(3).normal(0, 60, (40, 3))
    fit = pm.fit(np.vstack([X, wide, np.full((20, 3), -9999.0)]), 3)
    assert fit.set_aside == {"missing": 20}


@pytest.mark.parametrize("options", [{}, {"shape": "diag"}, {"sigma": "shared"}])
@pytest.mark.parametrize("column", [1, 2])
def test_a_column_that_one_component_lacks_leaves_only_that_open(column, options):
    x = X.copy()
    x[LABELS, column] = np.nan
    with warns("unseen_cells", match=f"Component 2 .* column {column + 1}"):
        fit = pm.fit(x, 2, **options)
    expected = np.ones((2, 3)) / np.sqrt([[900], [600]])
    expected[1, column] = np.inf
    np.testing.assert_allclose(fit.stderr.means, expected, rtol=0.15)
    assert fit.converged and fit.resolved.all()


def test_rounding_is_allowed_for_where_it_matters():
    fit = pm.fit(np.column_stack([np.round(X[:, 0] / 2) * 2, X[:, 1].round(1), X[:, 2]]), 2)
    assert "in column 1: steps of 2" in note(fit, "rounding")
    assert (np.abs(fit.sigmas - 1) < 2 * fit.stderr.sigmas).all()  # taken as exact, 1 becomes 1.15


@pytest.mark.parametrize("library", [pd, pl])
def test_a_frames_columns_are_matched_by_name(library, tmp_path):
    frame = library.DataFrame(dict(zip("abc", X.T, strict=True)))
    pm.fit(frame, 2).save(tmp_path / "fit.npz")
    for found in (pm.fit(frame, 2).mixture, pm.Fit.load(tmp_path / "fit.npz").mixture):
        np.testing.assert_allclose(found.posterior(frame[["c", "b", "a"]]), found.posterior(X))
        part = found.marginal([2, 0])
        np.testing.assert_allclose(part.logpdf(frame), part.logpdf(X[:, [2, 0]]))
        with pytest.raises(pm.InputError, match="the fit's are"):
            found.pdf(library.DataFrame(dict(zip("abz", X.T, strict=True))))


def test_twenty_rows_show_one_component_unless_there_are_two():
    for seed in range(10):
        x = np.random.default_rng(seed).normal(size=(20, 3))
        assert pm.fit(x).k == 1
        assert pm.fit(x + 8 * (np.arange(20) % 2)[:, None]).k == 2


@pytest.mark.parametrize("columns", [0, slice(None)])
def test_codes_and_outliers_are_assigned_to_no_component(columns, tmp_path):
    x = np.vstack([X, np.full((20, 3), -999.0), [1e6, 0, 0]])[:, columns]
    reading = SimpleNamespace(data=x, names=list("abc"[: x[0].size]))
    write_assignments(tmp_path / "out.csv", pm.fit(x, 2), reading, None, [])
    is_in_one = pd.read_csv(tmp_path / "out.csv")["component"] > 0
    assert is_in_one[:1500].all() and not is_in_one[1500:].any()
