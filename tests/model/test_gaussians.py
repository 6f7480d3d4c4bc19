import tracemalloc

import mpmath
import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp, softmax
from sklearn import mixture

import pcfmix as pm
from pcfmix.sklearn import GaussianMixture
from tests.multivariate import oracles

COLUMN = pm.Mixture([4, -1, 0.5], [2, 0.5, 1], [2, 1, 1])
TYPES = ["full", "tied", "diag", "spherical"]


@pytest.mark.parametrize("n", [50, 150_001])
def test_one_column_agrees_with_scipy_compiled_or_not(n):
    x = np.random.default_rng(0).normal(0, 6, n)
    x[7] = np.nan
    parts = stats.norm(COLUMN.means, COLUMN.sigmas)
    terms = parts.logpdf(x[:, None]) + np.log(COLUMN.weights)
    with np.errstate(all="raise"):
        found = COLUMN.logpdf(x), COLUMN.pdf(x), COLUMN.posterior(x), COLUMN.cdf(x)
    logs = logsumexp(terms, axis=1)
    wanted = logs, np.exp(logs), softmax(terms, axis=1), parts.cdf(x[:, None]) @ COLUMN.weights
    for ours, theirs in zip(found, wanted, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-11, atol=1e-300)


@pytest.mark.parametrize("repeats", [1, 10_000])
def test_a_posterior_is_right_however_far_out(repeats):
    x = np.tile([-np.inf, -1e300, -1e17, 1e17, 1e200, np.inf], repeats)
    assert pm.Mixture([0, 1]).posterior(x)[:6].tolist() == [[1, 0]] * 3 + [[0, 1]] * 3
    assert pm.Mixture([0, 1, 2], [2, 1, 3], [1, 1, 0]).posterior(x)[:6].tolist() == [[1, 0, 0]] * 6
    np.testing.assert_allclose(pm.Mixture([0, 0], 1, [1, 3]).posterior(x)[:6], [[0.25, 0.75]] * 6)
    assert pm.Mixture([0, 1]).logpdf(x)[0] == -np.inf
    close = pm.Mixture([0, 1e-12]).posterior(1e12)[1]
    assert close == pytest.approx(float(1 / (1 + mpmath.exp(-1))))


def test_so_it_is_in_several_columns_with_gaps():
    pair = pm.Mixture([[0, 0, 0], [1, 0, 0]], covariances=np.diag([1.0, 2.0, 3.0]))
    rows = [[2, 1e20, 0], [2, 1e200, np.nan], [2, 0, 0]]
    np.testing.assert_allclose(pair.posterior(rows), [softmax([0, 1.5])] * 3)


@pytest.mark.parametrize("d", [1, 2, 5])
@pytest.mark.parametrize("kind", TYPES)
def test_the_estimator_scores_as_the_original_does(kind, d):
    rng = np.random.default_rng(d)
    x = rng.normal(size=(1003, d)) @ rng.normal(size=(d, d)) + 4 * rng.integers(3, size=(1003, 1))
    theirs = mixture.GaussianMixture(3, covariance_type=kind, random_state=0).fit(x)
    ours = GaussianMixture()
    vars(ours).update(vars(theirs))
    x[5] = 1e4
    for rows in (x, np.asfortranarray(x), x.astype(int), x[:3].tolist()):
        for name in ("predict", "predict_proba", "score_samples", "score"):
            # The original truncates its log-densities if the rows are integers.
            found, wanted = getattr(ours, name)(rows), getattr(theirs, name)(np.double(rows))
            np.testing.assert_allclose(found, wanted, rtol=1e-7, atol=1e-10, strict=True)
    for bad in (np.nan, np.inf):
        x[900, -1] = bad
        for method in (ours.predict, ours.score, GaussianMixture(2).fit):
            with pytest.raises(ValueError, match="Input X contains"):
                method(x)
    rows, labels = ours.sample(80_000)
    assert (rows == ours.sample(80_000)[0]).all() and len(np.unique(rows)) == rows.size
    np.testing.assert_allclose(np.bincount(labels) / 80_000, ours.weights_, atol=0.01)
    assert ours.score(rows) == pytest.approx(ours.score(theirs.sample(80_000)[0]), abs=0.03)


def test_any_root_of_the_precision_may_be_set_by_hand():
    weights, means, covariances = oracles.random_mixture(np.random.default_rng(0), 3, 2)
    model = GaussianMixture(2)
    model.weights_, model.means_ = weights, means
    model.precisions_cholesky_ = np.linalg.cholesky(np.linalg.inv(covariances))
    terms = oracles.log_terms(means + 1, weights, means, covariances)
    np.testing.assert_allclose(model.score_samples(means + 1), logsumexp(terms, axis=1))


def test_memory_is_that_of_the_output(monkeypatch):
    monkeypatch.setenv("PCFMIX_THREADS", "1")
    many, x = pm.Mixture(np.arange(16)), np.zeros(2_000_000, dtype=np.float32)
    many.logpdf(x[:50_000])
    for job in (lambda: many.logpdf(x), lambda: many.sample(x.size, 0)):
        tracemalloc.start()
        size = job().nbytes
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 1.3 * size


def test_sizes_past_the_limits_are_refused():
    wide = np.zeros((70, 1000))
    for job, cause in (
        (lambda: COLUMN.sample(10**12), "draw in parts"),
        (lambda: pm.Mixture(wide), "at most 10 components"),
        (lambda: pm.fit(wide, 11), "at most 10 components"),
        (lambda: GaussianMixture(11).fit(wide), "at most 10 components"),
        (lambda: GaussianMixture(2).fit(np.zeros((5, 1001))), "1,000 columns"),
    ):
        with pytest.raises(pm.InputError, match=cause):
            job()
