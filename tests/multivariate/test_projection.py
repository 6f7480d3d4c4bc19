import pickle

import numpy as np
import pytest

import pcfmix as pm
from tests.multivariate import oracles

PAPER = {"sigma": 1.0, "weights": "equal", "method": "moments"}
MEANS = np.array([[-2.0, 1, 0], [0, -1.5, 1], [2, 1, 0.5]])


@pytest.mark.parametrize(
    ("truth", "options"),
    [
        (pm.Mixture(MEANS), PAPER),
        (pm.Mixture(MEANS, 1.0, [2, 3, 5]), {"sigma": 1.0}),
        (pm.Mixture(MEANS, 0.8, [2, 3, 5]), {"sigma": "shared"}),
        (pm.Mixture(MEANS[:, :2], 0.8, [2, 3, 5]), {"sigma": "shared"}),
        (pm.Mixture(MEANS, [0.8, 1, 1.2]), {"weights": "equal"}),
        (pm.Mixture(MEANS[:2], [0.7, 1.2], [1, 2]), {}),
    ],
)
def test_exact_moments_give_the_exact_mixture(truth, options):
    nodes, shares = np.polynomial.hermite_e.hermegauss(6)
    d = truth.d
    grid = np.stack(np.meshgrid(*[nodes] * d), axis=-1).reshape(-1, d)
    masses = np.prod(np.meshgrid(*[shares] * d), axis=0).ravel()
    x = (truth.means[:, None] + truth.sigmas[:, None] * grid).reshape(-1, d)
    weights = 1e9 * np.outer(truth.weights, masses).ravel()
    fit = pm.fit(x, truth.k, sample_weight=weights, **options | {"method": "moments"})
    for name in ("weights", "means", "sigmas"):
        np.testing.assert_allclose(getattr(fit, name), getattr(truth, name), atol=1e-6)


def test_ten_columns_and_four_components():
    truth = pm.Mixture(np.random.default_rng(1).normal(0, 0.8, (4, 10)))
    x = truth.sample(300_000, 0)
    fit = pickle.loads(pickle.dumps(pm.fit(x, 4, **PAPER)))
    errors = np.abs(fit.means[:, None] - truth.means).max(axis=2)
    assert errors.min(axis=0).max() < 0.05 and fit.resolved.all()
    assert fit.loglik == pytest.approx(oracles.loglik(x, fit.weights, fit.means, fit.covariances))


@pytest.mark.parametrize("options", [PAPER, {"sigma": "shared", "method": "moments"}])
def test_errors_match_the_scatter_of_the_estimates(options):
    truth = pm.Mixture(MEANS)
    fits = [pm.fit(truth.sample(8000, seed), 3, **options) for seed in range(40)]
    scores = [(fit.means - truth.means) / fit.stderr.means for fit in fits]
    assert 0.8 < np.sqrt(np.mean(np.square(scores))) < 1.25


def test_one_gaussian_is_not_resolved_and_other_shapes_are_refused():
    x = np.random.default_rng(0).normal(size=(2000, 3))
    assert not pm.fit(x, 2, **PAPER).resolved.any()
    with pytest.raises(pm.InputError, match="spherical"):
        pm.fit(x, 2, method="moments", shape="diag")
