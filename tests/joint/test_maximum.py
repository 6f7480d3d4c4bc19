"""The joint maximum and its errors, against the slow oracle."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pcfmix as pm
from tests.joint import oracle

INNER, WHOLE = np.array([0.2, 0.5, 0.8]), np.linspace(0, 1, 7)


def joint(parts, k=2, **options):
    return pm.fit_many(parts, k, joint=True, **options)


def agrees(fits, function, start, found, errors=None):
    """`found` and `errors` are the shared estimates, in the order of the oracle's unknowns."""
    count = len(fits)
    x, best = oracle.maximum(function, start, count)
    assert fits.converged.all()
    assert fits.total_loglik == pytest.approx(best, abs=1e-4)
    assert_allclose([*fits.weights[:, 1], *found], x, atol=3e-3)
    if errors is not None:
        expected = oracle.standard_errors(function, x)
        assert_allclose([*fits.stderr.weights[:, 1], *errors], expected, rtol=5e-3)


def agrees_in_one_column(fits, loglik, shares, gap, has_errors=True):
    count = len(fits)
    agrees(
        fits,
        lambda x: loglik(oracle.pairs(x[:count]), x[count:-2], x[-2:]),
        [*shares, 0, gap, 1, 1],
        [*fits.means[0], *fits.sigmas[0]],
        [*fits.stderr.means[0], *fits.stderr.sigmas[0]] if has_errors else None,
    )


def test_free_sigmas():
    parts = oracle.titration(np.random.default_rng(1), INNER, 400, 2.5, 1.4)
    agrees_in_one_column(joint(parts), lambda *p: oracle.loglik(parts, *p), INNER, 2.5)


@pytest.mark.parametrize("sigma", ["shared", 1.0])
def test_one_sigma(sigma):
    parts = oracle.titration(np.random.default_rng(2), INNER, 400, 2.0)
    fits, count = joint(parts, sigma=sigma), int(sigma == "shared")
    agrees(
        fits,
        lambda x: oracle.loglik(parts, oracle.pairs(x[:3]), x[3:5], np.full(2, [*x, 1.0][5])),
        [*INNER, 0, 2, *[1] * count],
        [*fits.means[0], *fits.sigmas[0, :count]],
        [*fits.stderr.means[0], *fits.stderr.sigmas[0, :count]],
    )


def test_a_titration_splits_peaks_that_the_pooled_values_do_not():
    parts = oracle.titration(np.random.default_rng(3), WHOLE, 500, 1.0)
    assert pm.fit(np.concatenate(parts)).k == 1
    fits = joint(parts)
    agrees_in_one_column(fits, lambda *p: oracle.loglik(parts, *p), WHOLE, 1.0, False)
    assert fits.resolved.all()
    assert set(joint(parts, None).k) == {2}


def test_a_window():
    parts = oracle.titration(np.random.default_rng(4), INNER, 500, 3.0)
    fits, window = joint(parts, window=(-0.7, 4.5)), (-0.7, 4.5)
    seen = [x[(x > -0.7) & (x < 4.5)] for x in parts]
    agrees_in_one_column(fits, lambda *p: oracle.loglik(seen, *p, window), INNER, 3.0)
    assert fits[1].set_aside == {"outside": 500 - seen[1].size}


def test_an_error_for_each_value():
    rng = np.random.default_rng(5)
    errors = [rng.uniform(0.2, 1, 400), np.full(400, 0.3), rng.uniform(0.5, 1.5, 400)]
    parts = [
        rng.normal(x, e)
        for x, e in zip(oracle.titration(rng, INNER, 400, 3.5), errors, strict=True)
    ]
    fits = joint(parts, errors=errors)
    agrees_in_one_column(fits, lambda *p: oracle.loglik(parts, *p, errors=errors), INNER, 3.5)


def test_histograms_with_their_own_edges():
    parts = oracle.titration(np.random.default_rng(6), INNER, 2000, 2.5)
    edges = [np.linspace(-6, 9, count) for count in (20, 31, 45)]
    bins = [(e, np.histogram(x, e)[0]) for x, e in zip(parts, edges, strict=True)]
    fits = joint([pm.Histogram(*each) for each in bins])
    agrees_in_one_column(fits, lambda *p: oracle.binned_loglik(bins, *p), INNER, 2.5)


def test_rounded_and_censored_values_are_bins():
    parts = [
        x.round().clip(max=4) for x in oracle.titration(np.random.default_rng(7), INNER, 900, 3.0)
    ]
    edges = np.append(np.arange(-6.5, 4), np.inf)
    bins = [(edges, np.histogram(x, edges)[0]) for x in parts]
    fits = joint(parts, censor=(None, 4))
    agrees_in_one_column(fits, lambda *p: oracle.binned_loglik(bins, *p), INNER, 3.0)


def test_a_ladder_and_given_means():
    rng, shares = np.random.default_rng(8), np.array([[6, 3, 1], [3, 4, 3], [1, 3, 6]]) / 10
    parts = [rng.normal(1 + 2.5 * rng.choice(3, 500, p=row)) for row in shares]

    def loglik(x):
        weights = np.column_stack([x[:3], x[3:6], 1 - x[:3] - x[3:6]])
        return oracle.loglik(parts, weights, x[6] + x[7] * np.arange(3), np.full(3, x[8]))

    fits = joint(parts, 3, means="ladder", sigma="shared")
    fit = fits[0]
    x = np.array([*fits.weights.T[:2].ravel(), fit.means[0], fit.spacing, fit.sigmas[0]])
    errors = oracle.standard_errors(loglik, x)
    assert fits.total_loglik == pytest.approx(loglik(x), abs=1e-6)
    assert all(
        loglik(x + side * step) < loglik(x) for step in np.diag(errors / 200) for side in (-1, 1)
    )
    assert fit.stderr.spacing == pytest.approx(errors[7], rel=1e-3)

    given = joint(parts, None, means=[6.0, None, 1.0])
    assert given.means[0, ::2].tolist() == [1.0, 6.0]
    assert given.means[0, 1] == pytest.approx(3.5, abs=0.3)
    assert not given.stderr.means[0, ::2].any()


@pytest.mark.parametrize(
    ("shape", "sigma"),
    [("full", "free"), ("full", "shared"), ("diag", "free"), ("spherical", "free")],
)
def test_two_columns_with_gaps(shape, sigma):
    rng = np.random.default_rng(9)
    parts = [
        rng.normal(size=(300, 2)) @ [[1, 0.3], [0, 1]] + np.outer(rng.random(300) < w, [2.5, -1])
        for w in INNER[::2]
    ]
    parts[0][:30, 0] = parts[1][:20, 1] = np.nan
    fits = joint(parts, shape=shape, sigma=sigma)
    size, count = {"full": 3, "diag": 2, "spherical": 1}[shape], 1 + (sigma == "free")

    def spread(x):
        return np.diag(np.resize(x[:2], 2) ** 2) + np.sum(x[2:]) * (1 - np.eye(2))

    def loglik(x):
        spreads = [spread(each) for each in x[6:].reshape(count, size)]
        return oracle.rows_loglik(
            parts, oracle.pairs(x[:2]), x[2:6].reshape(2, 2), (spreads * 2)[:2]
        )

    def listed(holder):
        spreads = np.column_stack([holder.sigmas, holder.covariances[:, 0, 1]])
        return [*holder.means.ravel(), *spreads[:count, :size].ravel()]

    start = np.array([*fits.weights[:, 1], *listed(fits[0])]) + 0.02
    agrees(fits, loglik, start, listed(fits[0]), listed(fits[0].stderr))


def test_intervals_cover_in_an_overlapping_titration():
    rng, hits = np.random.default_rng(10), []
    for _ in range(60):
        fits = joint(oracle.titration(rng, WHOLE, 300, 1.5))
        own = fits[0].intervals()
        limits = np.vstack([fits.weight_intervals()[:, 1], own.means, own.sigmas])
        truth = [*WHOLE, 0, 1.5, 1, 1]
        hits.append((limits[:, 0] <= truth) & (truth <= limits[:, 1]))
    assert 0.93 < np.mean(hits) < 0.99
    assert np.mean(hits, axis=0).min() > 0.85


def test_the_qubit(real_data):
    import pandas as pd

    table = pd.read_csv(real_data / "qubit_iq.csv")
    parts = [part for _, part in table.groupby("prepared")]
    fits = joint(table[["I", "Q"]], groups=table["prepared"])
    rows, fit = [part[["I", "Q"]].to_numpy() for part in parts], fits.group(1)
    expected = oracle.rows_loglik(rows, fits.weights, fit.means, fit.covariances)
    assert fits.total_loglik == pytest.approx(expected, abs=1e-5)
    assert fits.resolved.all() and fits.names == ("I", "Q")
    assert_allclose(fits.weights, oracle.em_weights(rows), atol=1e-6)
    alone = pm.fit_many(table["I"], 2, groups=table["prepared"], joint=True, step=None)
    assert_allclose(alone.weights, oracle.em_weights([x[:, :1] for x in rows]), atol=1e-6)


def test_the_ends_of_a_short_scale_are_open_bins():
    parts = oracle.titration(np.random.default_rng(11), INNER, 900, 3.0)
    parts, edges = [x.round().clip(-1, 4) for x in parts], [-np.inf, *np.arange(-0.5, 4), np.inf]
    bins = [(np.array(edges), np.histogram(x, edges)[0]) for x in parts]
    agrees_in_one_column(joint(parts), lambda *p: oracle.binned_loglik(bins, *p), INNER, 3.0)
