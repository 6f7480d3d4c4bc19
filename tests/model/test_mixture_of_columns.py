import numpy as np
import pytest
from scipy.special import logsumexp, softmax

import pcfmix as pm
from tests.multivariate import oracles

WEIGHTS, MEANS, COVARIANCES = oracles.random_mixture(np.random.default_rng(0), 4, 3)
MIXTURE = pm.Mixture(MEANS, weights=WEIGHTS, covariances=COVARIANCES)


def test_densities_and_posteriors_integrate_out_missing_cells():
    x = MIXTURE.sample(300, 0)
    x[np.random.default_rng(1).random(x.shape) < 0.4] = np.nan
    terms = oracles.log_terms(x, WEIGHTS, MEANS, COVARIANCES)[:, MEANS[:, 0].argsort()]
    np.testing.assert_allclose(MIXTURE.logpdf(x), logsumexp(terms, axis=1), atol=1e-12)
    np.testing.assert_allclose(MIXTURE.posterior(x), softmax(terms, axis=1), atol=1e-12)
    assert MIXTURE.pdf(x[0]).shape == () and MIXTURE.posterior(x.reshape(5, 60, 4)).shape[1] == 60
    assert MIXTURE.marginal(2).pdf(0.3) == pytest.approx(MIXTURE.pdf([np.nan, np.nan, 0.3, np.nan]))


def test_samples_have_its_moments():
    x, centre = MIXTURE.sample(200_000, 0), WEIGHTS @ MEANS
    between = (MEANS - centre).T * WEIGHTS @ (MEANS - centre)
    np.testing.assert_allclose(x.mean(axis=0), centre, atol=0.02)
    np.testing.assert_allclose(
        np.cov(x.T), np.tensordot(WEIGHTS, COVARIANCES, 1) + between, atol=0.04
    )


def test_geometry():
    mixture = pm.Mixture([[3, 0], [0, 0], [3, 4]], [1, 1, 26**0.5])
    np.testing.assert_allclose(mixture.pcf, [15, 12, 20])
    assert mixture.min_gap == 3
    np.testing.assert_allclose(pm.theory.variance_aware_pcf(mixture), [15, 15, 25])
    assert [len(pm.Mixture([[0, 0], [gap, gap]]).modes()) for gap in (1.3, 1.5)] == [1, 2]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"covariances": [[1, 2], [2, 1]]}, "positive definite"),
        ({"covariances": [[1, 0.5], [0, 1]]}, "symmetric"),
        ({"covariances": np.eye(3)}, "shape"),
        ({"covariances": np.eye(2), "sigmas": 2}, "not both"),
        ({"sigmas": [1, 0]}, "positive"),
        ({"weights": [1, 2, 3]}, "3 entries"),
    ],
)
def test_bad_parameters_are_named(options, cause):
    with pytest.raises(pm.InputError, match=cause):
        pm.Mixture([[0, 0], [1, 1]], **options)
