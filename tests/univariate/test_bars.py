import numpy as np
import pytest
from scipy.stats import norm

import pcfmix as pm
from pcfmix.univariate.bars import as_bars
from tests.plot.samples import values


def bars_of(fit, **options):
    return as_bars(fit.data.evidence, fit.prediction, **options)


def below(fit, edges):
    return norm.cdf(edges[:, None], fit.means, fit.sigmas) @ fit.weights


def test_few_values_are_counted_exactly():
    x = values()
    fit = pm.fit(x, 2)
    for bins in (None, 17, [-1, 0, 0.5, 3]):
        bars = bars_of(fit, bins=bins)
        assert bars.counts.tolist() == np.histogram(x, bars.edges)[0].tolist()
        assert bars.hidden == x.size - bars.counts.sum()
        assert bars.expected.sum(axis=0) == pytest.approx(x.size * np.diff(below(fit, bars.edges)))
    assert bars.edges.tolist() == [-1, 0, 0.5, 3]


@pytest.mark.parametrize("case", ["array", "sketch", "window", "narrow", "errors"])
def test_a_summary_is_counted_well_within_the_noise(case):
    x, options = values(2_000_000), {}
    if case == "window":
        options["window"] = (-0.7, 4.5)
    elif case == "narrow":
        x = pm.Mixture([0, 1.04], [1, 1e-3], [0.9, 0.1]).sample(x.size, rng=0)
    elif case == "errors":
        generator = np.random.default_rng(1)
        options["errors"] = generator.uniform(0.2, 2, x.size)
        x = x + generator.normal(0, options["errors"])
    bars = bars_of(pm.fit(pm.sketch(x) if case == "sketch" else x, 2, **options))
    exact = np.histogram(x, bars.edges)[0]
    assert ((bars.counts - exact) / np.sqrt(exact + 1)).std() < 0.6
    assert 0.6 < bars.residuals.std() < 1.3


@pytest.mark.parametrize("options", [{}, {"step": None}, {"window": (-1, 4.6)}])
@pytest.mark.parametrize("bins", [None, 7, 500, [-1.03, 0.52, 2.2]])
def test_bins_hold_whole_steps(options, bins):
    x = np.round(values(), 1)
    bars = bars_of(pm.fit(x, 2, **options), bins=bins)
    assert (bars.edges * 10 % 1) == pytest.approx(0.5)
    assert bars.counts.tolist() == np.histogram(x, bars.edges)[0].tolist()


def test_a_window_bounds_the_bins_and_scales_the_fit():
    fit = pm.fit(values(), 2, window=(-0.5, 4.33))
    bars = bars_of(fit)
    assert bars.edges[[0, -1]].tolist() == [-0.5, 4.33]
    shares = np.diff(below(fit, bars.edges))
    assert bars.expected.sum(axis=0) == pytest.approx(fit.n * shares / shares.sum())


def test_censored_values_have_open_bins():
    x = values().clip(-0.5, 5)
    fit = pm.fit(x, 2, censor=(-0.5, 5))
    bars = bars_of(fit)
    assert bars.edges[[0, 1, -2, -1]].tolist() == [-np.inf, -0.5, 5, np.inf]
    assert bars.counts[[0, -1]].tolist() == [(x == -0.5).sum(), (x == 5).sum()]
    assert bars.expected.sum(axis=0) == pytest.approx(x.size * np.diff(below(fit, bars.edges)))
    assert bars_of(fit, limits=(0, 5)).hidden == (x < 0).sum()


def test_a_histogram_keeps_its_unequal_and_open_bins():
    edges = np.array([-np.inf, -1, 0, 0.5, 1, 3, 3.5, 4, 4.5, 5, np.inf])
    counts = np.histogram(values(), edges)[0]
    bars = bars_of(pm.fit(pm.Histogram(edges, counts), 2))
    assert (bars.edges.tolist(), bars.counts.tolist()) == (edges.tolist(), counts.tolist())
    assert bars.scales.tolist() == [1, 0.5, 1, 1, 0.25, 1, 1, 1, 1, 1]


def test_a_very_fine_histogram_is_merged():
    counts, edges = np.histogram(values(), 5000)
    bars = bars_of(pm.fit(pm.Histogram(edges, counts), 2))
    assert 20 < bars.counts.size <= 200
    assert bars.counts.sum() == counts.sum()


def test_far_scatter_does_not_squeeze_the_peaks():
    x = np.append(values(), np.random.default_rng(0).uniform(-100, 100, 40))
    fit = pm.fit(x, 2)
    bars = bars_of(fit)
    assert np.ptp(bars.edges) < 20
    assert bars.hidden == fit.n - np.histogram(x, bars.edges)[0].sum() > 0


def test_a_background_that_was_asked_for_is_shown_whole():
    x = np.append(0.02 * values(500), np.random.default_rng(0).uniform(-9, 9, 2000))
    assert bars_of(pm.fit(x, 2, window=(-9, 9), background="flat")).hidden == 0


@pytest.mark.parametrize("bins", [0, 2.5, "auto", 10**9, [1], [2, 1], [0, np.inf], [[1, 2]]])
def test_bad_bins_are_refused(bins):
    with pytest.raises(pm.InputError, match="bins"):
        bars_of(pm.fit(values(), 2), bins=bins)
