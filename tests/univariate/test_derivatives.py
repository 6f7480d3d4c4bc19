import mpmath
import numpy as np
import pytest

import pcfmix as pm
from pcfmix._compiled.jit import kernel
from pcfmix._util.arrays import frozen
from pcfmix.univariate.solver.scoring import score_bins
from tests import oracles

X = oracles.mix(1500, [0.3, 0.3, 0.4], [0, 3, 7], [1, 1, 1.3])
EDGES = np.r_[-np.inf, np.arange(-1, 10, 0.9), np.inf]
COUNTS = np.histogram(X, EDGES)[0]


@kernel
def score(lower, upper, component, bars, out):
    score_bins(lower, upper, lower[:0], component, bars, out)


@pytest.mark.parametrize(
    "edges",
    [
        (-1, 2),
        (-np.inf, -3),
        (0.5, np.inf),
        (-9, -8),
        (24.9, 25.2),
        (40, 41),
        (-np.inf, -300),
        (2, 2 + 1e-9),
    ],
)
def test_bin_integrals_agree_with_mpmath(edges):
    out = np.empty((5, 1))
    score(frozen([edges[0]]), frozen([edges[1]]), np.zeros(3), np.array([-np.inf]), out)
    with mpmath.workdps(40):
        near = min(edges, key=abs)
        cuts = sorted({*edges, *np.clip([near - 1, near + 1], *edges)})
        sums = [
            mpmath.quad(lambda z, p=p: z**p * mpmath.npdf(z) / mpmath.npdf(near), cuts)
            for p in range(5)
        ]
        exact = [mpmath.log(sums[0] * mpmath.npdf(near)), *(total / sums[0] for total in sums[1:])]
    np.testing.assert_allclose(out[:, 0], np.array(exact, dtype=float), rtol=1e-9)


@pytest.mark.parametrize("is_binned", [False, True])
@pytest.mark.parametrize("weights", ["free", "equal"])
@pytest.mark.parametrize("sigma", ["free", "shared", 1.1])
def test_every_model_ends_at_a_maximum_whose_curvature_gives_the_errors(sigma, weights, is_binned):
    fit = pm.fit(pm.Histogram(EDGES, COUNTS) if is_binned else X, 3, sigma=sigma, weights=weights)
    axes = np.eye(9).reshape(3, 3, 9)  # weights, means, sigmas
    moves = [*axes[1]]
    moves += [*(axes[0, :2] - axes[0, 2])] if weights == "free" else []
    moves += {"free": [*axes[2]], "shared": [axes[2].sum(axis=0)]}.get(sigma, [])
    moves = 1e-4 * np.array(moves)

    def loglik(shift):
        parameters = fit.mixture.parameters.T + np.reshape(shift, (3, 3))
        return (
            oracles.binned_loglik(EDGES, COUNTS, *parameters)
            if is_binned
            else oracles.loglik(X, *parameters)
        )

    gradient = np.array([loglik(a) - loglik(-a) for a in moves]) / 2
    hessian = [
        [loglik(a + b) - loglik(a - b) - loglik(b - a) + loglik(-a - b) for a in moves]
        for b in moves
    ]
    covariance = np.linalg.inv(-np.array(hessian) / 4)
    assert gradient @ covariance @ gradient < 1e-8
    errors = np.sqrt(np.diag(moves.T @ covariance @ moves))
    np.testing.assert_allclose(
        np.r_[fit.stderr.weights, fit.stderr.means, fit.stderr.sigmas], errors, rtol=1e-3
    )
    assert fit.loglik == pytest.approx(loglik(np.zeros(9)), abs=1e-7)
    assert fit.bic == pytest.approx(-2 * fit.loglik + len(moves) * np.log(1500))


@pytest.mark.parametrize("is_binned", [False, True])
@pytest.mark.parametrize("sigma", ["free", "shared"])
def test_leaving_distant_components_out_changes_neither_likelihood_nor_errors(sigma, is_binned):
    k, step = 14, 1e-4
    x = pm.Mixture(5 * np.arange(k)).sample(800, 3)
    counts, edges = np.histogram(x, 150)
    fit = pm.fit(pm.Histogram(edges, counts) if is_binned else x, k, sigma=sigma)

    def loglik(shift):
        parameters = fit.mixture.parameters.T + np.reshape(shift, (3, k))
        if is_binned:
            return oracles.binned_loglik(edges, counts, *parameters)
        return oracles.loglik(x, *parameters)

    assert fit.loglik == pytest.approx(loglik(np.zeros(3 * k)), abs=1e-7)
    weights, means, sigmas = step * np.eye(3 * k).reshape(3, k, 3 * k)
    sigmas = sigmas if sigma == "free" else [sigmas.sum(axis=0)]
    moves = np.array([*means, *sigmas, *(weights[1:] - weights[0])])
    hessian = np.zeros((len(moves), len(moves)))
    for i, j in zip(*np.triu_indices(len(moves)), strict=True):
        a, b = moves[i], moves[j]
        hessian[i, j] = loglik(a + b) - loglik(a - b) - loglik(b - a) + loglik(-a - b)
        hessian[j, i] = hessian[i, j]
    errors = step * np.sqrt(np.diag(np.linalg.inv(-hessian / 4)))
    np.testing.assert_allclose(fit.stderr.means, errors[:k], rtol=2e-3)
