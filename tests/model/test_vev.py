import numpy as np
import pytest
from scipy.stats import special_ortho_group
from sklearn.datasets import load_iris

import pcfmix as pm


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
