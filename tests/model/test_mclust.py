import json

import numpy as np
import pandas as pd
import pytest
from scipy.stats import special_ortho_group
from sklearn.datasets import load_iris

import pcfmix as pm
from pcfmix.model.covariances import MCLUST


def test_iris_has_the_bic_that_mclust_reports():
    """`summary(mclustBIC(iris[, 1:4]))` in mclust 6: VEV,2 at -561.7285 and VEV,3 at -562.5522."""
    selection = pm.select(load_iris().data, range(1, 5), shape="VEV")
    assert selection.k == 2
    assert [selection.fits[k].bic for k in (2, 3)] == pytest.approx([561.7285, 562.5522], abs=0.01)
    variances = np.linalg.eigvalsh(selection.fits[3].covariances)
    assert np.ptp(variances / variances[:, :1], axis=0).max() < 1e-6


def test_errors_match_the_scatter_of_repeated_fits():
    axes = special_ortho_group(3, seed=0).rvs(2)
    covariances = (axes * np.outer([1, 3], [4, 1, 0.25])[:, None]) @ axes.swapaxes(1, 2)
    truth = pm.Mixture([[0, 0, 0], [7, 3, 0]], covariances=covariances)
    fits = [pm.fit(truth.sample(500, seed), 2, shape="VEV") for seed in range(150)]
    for name in ("means", "sigmas", "covariances"):
        scatter = np.std([getattr(fit, name) for fit in fits], axis=0)
        errors = np.mean([getattr(fit.stderr, name) for fit in fits[:10]], axis=0)
        np.testing.assert_allclose(errors, scatter, rtol=0.2)
    full = pm.fit(truth.sample(500, 0), 2, shape="full")
    assert fits[0].stderr.sigmas.sum() < 0.97 * full.stderr.sigmas.sum()
    assert fits[0].loglik < full.loglik and fits[0].parameter_count == full.parameter_count - 2


@pytest.mark.parametrize("name", ["banknote", "crabs"])
def test_every_model_reaches_the_best_known_maximum(real_data, name):
    case = json.loads((real_data / "labelled/reference.json").read_text())[name]
    x = pd.read_csv(real_data / f"labelled/{name}.csv").drop(columns="label")
    with pytest.warns(pm.FitWarning, match="k tried"):
        selection = pm.select(x, [case["k"]], shape="all", background=None)
    assert [fit.shape for fit in selection.candidates] == list(case["best_known_loglik"])
    for fit in selection.candidates:
        assert fit.loglik > case["best_known_loglik"][fit.shape] - 0.1
        assert np.isfinite(fit.stderr.covariances).all()


@pytest.mark.parametrize("name", MCLUST)
def test_each_letter_of_a_name_holds(name):
    fit = pm.fit(load_iris().data, 3, shape=name, background=None, step=None)
    first, *_, last = covariances = fit.covariances
    variances = np.sort(np.linalg.eigvalsh(covariances), axis=1)
    volumes = variances.prod(axis=1) ** 0.25
    shapes = variances / volumes[:, None]
    assert (np.ptp(volumes) < 1e-6) == (name[0] == "E")
    assert (np.ptp(shapes, axis=0).max() < 1e-4) == (name[1] != "V")
    assert np.allclose(shapes, 1) == (name[1] == "I")
    assert np.allclose(first @ last, last @ first, atol=1e-7) == (name[2] != "V")
    assert (np.count_nonzero(first) == 4) == (name[2] == "I")
    counts = [{"I": 0, "E": 1, "V": 3}[letter] for letter in name]
    assert fit.parameter_count == 14 + np.dot(counts, [1, 3, 6])


def test_a_sweep_picks_mclusts_model_for_iris():
    selection = pm.select(load_iris().data, shape="all")
    assert (selection.best.shape, selection.k) == ("VEV", 2)
    assert {row["shape"] for row in selection.table} == set(MCLUST) and "EEV" in repr(selection)


def test_a_list_passes_over_what_cannot_be_fitted():
    x = np.c_[load_iris().data[::15], np.ones(10)]
    assert pm.fit(x, 3, shape=["VVV", "EII"], step=None).shape == "EII"
    assert pm.fit_many([x, x], 3, shape=["VVV", "EII"], step=None).table()["shape"][0] == "EII"
