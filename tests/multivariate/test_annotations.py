"""Errors and labels for rows, and filling in missing cells."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy.stats import multivariate_normal

import pcfmix as pm
from tests.notes import note

RNG = np.random.default_rng(20)
Z = RNG.random(1000) < 0.5
E = RNG.uniform(0.2, 1.5, (1000, 2))
X = RNG.normal(RNG.normal(4 * Z[:, None], 0.5, (1000, 2)), E)
NAMES = np.where(RNG.random(1000) < 0.1, np.where(Z, "high", "low"), None)
FRAME = pd.DataFrame({"x": X[:, 0], "ex": E[:, 0], "y": X[:, 1], "ey": E[:, 1], "kind": NAMES})


def terms(fit, x, errors, nudge=0.0):
    """By SciPy: (rows, k)."""
    found = np.zeros((len(x), fit.k))
    for i, j in np.ndindex(found.shape):
        seen = ~np.isnan(x[i])
        covariance = (fit.covariances[j] * (1 + nudge) + errors[i])[np.ix_(seen, seen)]
        found[i, j] = fit.weights[j] * multivariate_normal.pdf(
            x[i, seen], fit.means[j, seen], covariance
        )
    return found


def test_row_71_errors_are_taken_out_of_the_sigmas():
    fit = pm.fit(X, 2, shape="diag", errors=E)
    np.testing.assert_allclose(fit.sigmas.ravel(), [0.45, 0.55, 0.52, 0.47], atol=0.006)
    assert fit.logpdf(X, E).sum() == pytest.approx(fit.loglik)


def test_each_rows_covariance_with_missing_cells():
    x, e = X[:200].copy(), E[:200]
    errors = e[:, None] * e[:, :, None] * [[1, 0.3], [0.3, 1]]
    x[:20, 1] = np.nan
    fit = pm.fit(x, 2, shape="full", errors=errors)
    logliks = [np.log(terms(fit, x, errors, nudge).sum(axis=1)).sum() for nudge in (0, 0.01, -0.01)]
    assert fit.loglik == pytest.approx(logliks[0]) == max(logliks)


def test_labels_fix_their_rows_and_the_order():
    x, names = X[:200], NAMES[:200]
    fit = pm.fit(x, 2, labels=names, shape="full")
    assert fit.means[0, 0] > 3 and "1 for 'high'" in note(fit, "labels")
    allowed = np.c_[names != "low", names != "high"]
    found = terms(fit, x, np.zeros((200, 2, 2))) * allowed
    assert fit.loglik == pytest.approx(np.log(found.sum(axis=1)).sum())
    shares = found / found.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(fit.means, shares.T @ x / shares.sum(axis=0)[:, None], atol=1e-4)


def test_a_class_with_no_label_is_found_and_numbers_keep_their_places():
    assert pm.fit(X, labels=np.where(NAMES == "high", "high", None), errors=E).k == 2
    assert pm.fit(X, 2, labels=np.where(NAMES == "low", 1, -1)).means[1, 0] < 1
    assert pm.fit(X[:, 0], 2, labels=NAMES).predict([0.0, 4.0]).tolist() == [1, 0]


def test_every_interface_gives_the_same_fit():
    fit, options = pm.fit(X, 2, errors=E, labels=NAMES), {"errors": ["ex", "ey"], "labels": "kind"}
    doubled = pd.concat([FRAME.assign(group=0), FRAME.assign(group=1)])
    for other in (
        pm.fit(FRAME, 2, **options),
        pm.fit(dd.from_pandas(FRAME, 3), 2, **options),
        pm.fit(da.from_array(X, chunks=400), 2, errors=da.from_array(E), labels=NAMES),
        pm.fit_many(doubled, 2, groups="group", **options)[1],
        pm.fit_many([X, X], 2, errors=[E, E], labels=[NAMES, NAMES])[0],
    ):
        np.testing.assert_allclose(other.sigmas, fit.sigmas, rtol=1e-3)
        assert note(other, "labels") == note(fit, "labels")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"errors": -E}, "not negative"),
        ({"errors": E[:5]}, r"shape \(1000, 2\)"),
        ({"errors": np.tile([[1, 2], [2, 1]], (1000, 1, 1))}, "covariances"),
        ({"errors": E, "family": "t"}, "errors cannot"),
        ({"labels": NAMES[:5]}, "5 entries"),
        ({"labels": np.arange(1000) % 3}, "3 different labels"),
        ({"labels": "kind"}, "'kind' is not one"),
    ],
)
def test_bad_annotations_are_refused_by_name(options, cause):
    with pytest.raises(pm.InputError, match=cause):
        pm.fit(X, 2, **options)


def test_impute_gives_conditional_means():
    frame = FRAME[["x", "y"]].copy()
    frame.iloc[:3, 1] = frame.iloc[0, 0] = np.nan
    fit = pm.fit(frame, 2)
    filled = fit.impute(frame[["y", "x"]])
    np.testing.assert_allclose(filled.loc[0, ["x", "y"]], fit.weights @ fit.means)
    slopes = fit.covariances[:, 0, 1] / fit.covariances[:, 0, 0]
    each = fit.means[:, 1] + slopes * (X[1, 0] - fit.means[:, 0])
    assert filled.loc[1, "y"] == pytest.approx(fit.posterior(frame)[1] @ each)
    given = fit.mixture.condition({"x": X[1, 0]})
    assert given.weights @ given.means == pytest.approx(filled.loc[1, "y"])
    assert filled[3:].equals(frame[["y", "x"]][3:]) and frame.isna().any().all()
