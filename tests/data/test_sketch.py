import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pcfmix as pm
from pcfmix.data.gate import as_column
from pcfmix.data.sketch import summarise as summarising
from pcfmix.data.sketch.summarise import summarise
from tests.notes import warns
from tests.oracles import climb_from, errors_apart, loglik, mix

SHAPES = {
    "overlapping": ([0.3, 0.7], [0, 2], [1, 1]),
    "narrow on broad": ([0.7, 0.3], [0, 0.5], [1, 1e-5]),
    "faint and narrow": ([0.998, 0.002], [0, 0.5], [1, 1e-6]),
    "narrow and far": ([0.4, 0.3, 0.3], [0, 3, 1e6], [1, 1, 1]),
    "three scales": ([0.4, 0.3, 0.3], [0, 0.1, 0.1], [100, 1, 0.01]),
    "small far group": ([0.6, 0.3998, 0.0002], [0, 3, 500], [1, 1, 0.5]),
}


@pytest.mark.parametrize("is_sorted", [False, True])
@pytest.mark.parametrize("shape", SHAPES)
def test_a_fit_from_the_sketch_is_the_fit_of_the_raw_values(shape, is_sorted):
    truth = SHAPES[shape]
    x = mix(200_000, *truth)
    x = np.sort(x) if is_sorted else x
    exact = climb_from(x, *map(np.array, truth))
    pieces = [pm.sketch(piece) for piece in np.array_split(x, 4)]
    for data in (x, pm.sketch(x), sum(pieces), sum(reversed(pieces))):
        assert errors_apart(pm.fit(data, len(truth[0])), *exact) < 0.01


@pytest.mark.parametrize("is_sorted", [False, True])
def test_many_small_chunks_stay_small_and_accurate(is_sorted):
    x = mix(400_000, *SHAPES["overlapping"])
    x = np.sort(x) if is_sorted else x
    sketch = pm.Sketch()
    for chunk in np.array_split(x, 400):
        sketch.update(chunk)
    assert sketch.n == x.size
    assert sketch.points.values.size <= 16_384
    assert errors_apart(pm.fit(sketch, 2), *pm.fit(x, 2).mixture.parameters.T) < 0.01


def test_a_sketch_says_when_it_is_too_coarse():
    broad = pm.sketch(mix(10**6, [1], [0], [1]))
    centre = broad.points.values[broad.points.weights.argmax()]
    with warns("coarse_summary"):
        pm.fit(broad + pm.sketch(mix(5000, [1], [centre], [1e-3])), 2)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    seed=st.integers(0, 10**6),
    size=st.sampled_from([50, 17_000, 300_000]),
    law=st.sampled_from(["standard_normal", "standard_cauchy", "standard_exponential"]),
    decimals=st.sampled_from([0, 2, 15]),
    is_weighted=st.booleans(),
)
def test_the_count_and_three_moments_are_exact(seed, size, law, decimals, is_weighted):
    generator = np.random.default_rng(seed)
    x = getattr(generator, law)(size).round(decimals)
    weights = generator.integers(0, 4, size) if is_weighted else np.ones(size)
    x[::7] = np.nan
    sketch = pm.sketch(x, weights if is_weighted else None)
    assert sketch.missing == weights[::7].sum()
    values, masses, _ = sketch.points
    for power in range(4):
        terms = (weights * x**power)[~np.isnan(x)]
        assert masses @ values**power == pytest.approx(terms.sum(), abs=1e-11 * abs(terms).sum())


def test_ties_and_a_recording_grid_stay_visible():
    rounded = mix(100_000, [1], [50], [3]).round(2)
    values, counts = np.unique(rounded, return_counts=True)
    points = pm.sketch(rounded).points
    assert (points.values.tolist(), points.weights.tolist()) == (values.tolist(), counts.tolist())
    clipped = np.maximum(mix(100_000, [1], [1], [1]), 0)
    values, weights, _ = pm.sketch(clipped).points
    assert (values[0], weights[0]) == (0, np.count_nonzero(clipped == 0))


def test_one_huge_value_costs_no_resolution():
    x = np.r_[1e12, mix(100_000, *SHAPES["overlapping"])]
    assert np.sort(pm.sketch(x).points.cell_sigmas)[-1] < 0.02


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int16])
def test_a_large_input_is_not_copied(dtype, monkeypatch):
    monkeypatch.setenv("PCFMIX_THREADS", "2")
    x = np.tile((100 * mix(10**6, *SHAPES["overlapping"])).astype(dtype), 20)[::-1]
    pm.fit(x, 2)  # compiling would count
    tracemalloc.start()
    pm.fit(x, 2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10e6


def test_a_refused_chunk_changes_nothing():
    sketch = pm.sketch([1.0, 2.0, np.nan])
    with pytest.raises(pm.InputError, match="infinite"):
        sketch.update(np.r_[np.nan, np.arange(50_000.0), -np.inf, 3])
    assert (sketch.n, sketch.missing) == (2, 1)


def test_a_chunk_may_be_reused_and_a_sum_leaves_its_terms_alone():
    chunk, weights = np.array([1.0, 2.0]), np.array([3.0, 4.0])
    first = pm.sketch(chunk, weights)
    chunk += 10
    weights += 1
    total = sum([first])
    total.update(chunk)
    assert np.array_equal(first.points, [[1, 2], [3, 4], [0, 0]])
    assert np.array_equal(total.points, [[1, 2, 11, 12], [3, 4, 1, 1], [0] * 4])


def test_looking_at_a_sketch_changes_no_later_result():
    watched, unwatched = pm.Sketch(), pm.Sketch()
    for chunk in np.array_split(mix(100_000, [1], [0], [1]), 3):
        assert watched.update(chunk).points.weights.sum() == pytest.approx(watched.n)
        unwatched.update(chunk)
    assert np.array_equal(watched.points, unwatched.points)


@pytest.mark.parametrize("size", [1000, 600_000])
@pytest.mark.parametrize("decimals", [1, 15])
def test_values_outside_a_window_are_only_counted(size, decimals):
    x = np.r_[-1, 2, np.nan, np.inf, mix(size, [1], [0], [1]).round(decimals)]
    inside = x[(x >= -1) & (x <= 2)]
    sketch = pm.sketch(x, window=(-1, 2)) + pm.Sketch(window=(-1, 2)).update([5])
    assert (sketch.n, sketch.missing, sketch.outside) == (inside.size, 1, x.size - inside.size)
    values, weights, _ = sketch.points
    assert -1 <= values[0] < values[-1] <= 2
    assert weights @ values**3 == pytest.approx((inside**3).sum())


def test_different_windows_refuse_to_merge():
    assert pm.Sketch(window=(None, 2)).window == (-np.inf, 2)
    with pytest.raises(pm.InputError, match="different windows"):
        pm.Sketch(window=(None, 2)) + pm.Sketch()
    with pytest.raises(pm.InputError, match="window"):
        pm.sketch([1.0], window=(2, 1))


def test_rounded_values_stay_exact_in_memory_beside_far_ones():
    x = mix(100_000, [1], [50], [3]).round(2)
    x[::50], x[1], x[2:4] = -9999, 1e12, (0.0, -0.0)
    points = summarise(as_column(x)).points
    assert np.array_equal(points[:2], np.unique(x, return_counts=True))


def test_a_window_that_ends_within_a_peak_hides_none_of_it():
    x = mix(1_000_000, [0.996, 0.004], [0, 0.5], [1, 1e-4])
    for end in (1.5, 2, 2.5):
        values, weights, _ = summarise(as_column(x), [(0.499, 0.5 + end * 1e-4)]).points
        near, expected = (np.exp(-(((v - 0.5) / 2e-4) ** 2)) for v in (values, x))
        assert weights @ near == pytest.approx(expected.sum(), abs=0.1)


def test_candidates_share_the_bins_that_one_of_them_asked_for():
    x = mix(600_000, [0.7, 0.295, 0.005], [0, 4, 0.5], [1, 1, 0.04])
    chosen = pm.select(x, range(1, 6), sigma="free")
    assert chosen.best.k == 3
    assert len({id(fit.data.evidence) for fit in chosen.candidates if fit.k >= 3}) == 1
    assert (
        chosen.best.data.evidence.source.values.size > pm.fit(x, 1).data.evidence.source.values.size
    )


@pytest.mark.parametrize("mean", [0.5, 0.504, 0.508, -1.3])
@pytest.mark.parametrize("sigma", [1e-5, 3e-4])
def test_a_faint_peak_inside_one_bin_is_found(mean, sigma):
    truth = np.array([[0.9995, 0.0005], [0, mean], [1, sigma]])
    x = mix(1_000_000, *truth)
    assert pm.fit(x, 2).loglik > loglik(x, *truth)


@pytest.mark.parametrize("kind", ["sorted", "missing", "weighted", "all three"])
def test_every_path_of_the_pass_keeps_the_count_and_three_moments(kind):
    generator = np.random.default_rng(0)
    x, weights = generator.gamma(3, size=900_001), None
    if kind in ("sorted", "all three"):
        x.sort()
    if kind in ("missing", "all three"):
        x[generator.random(x.size) < np.linspace(-0.1, 0.2, x.size)] = np.nan
    if kind in ("weighted", "all three"):
        weights = generator.integers(0, 4, x.size)
    summary, counts = summarise(as_column(x, weights)), 1 if weights is None else weights
    assert summary.missing == (counts * np.isnan(x)).sum()
    for power in range(4):
        expected = np.nansum(counts * (0 * x + x**power))
        found = summary.points.weights @ summary.points.values**power
        assert found == pytest.approx(expected, rel=1e-11)


def test_a_very_fine_histogram_is_fitted_as_its_values_are():
    x = mix(500_000, [0.6, 0.39, 0.01], [0, 4, 1], [1, 1, 0.002])
    counts, edges = np.histogram(x, 1_000_000)
    edges[[0, -1]] = -np.inf, np.inf
    fit = pm.fit(pm.Histogram(edges, counts), 3)
    assert fit.n == x.size and fit.data.evidence.source.counts.size < 20_000
    assert errors_apart(fit, *pm.fit(x, 3).mixture.parameters.T) < 0.05


def test_clumps_of_repeated_measurements_are_no_faint_peaks():
    x = mix(50_000, [1, 1], [0, 4], [1, 1]).repeat(50)
    x += np.random.default_rng(0).normal(0, 1e-9, x.size)
    assert summarise(as_column(np.sort(x))).points.values.size < 10_000


@pytest.mark.parametrize("seed", range(3))
def test_many_peaks_take_few_passes(monkeypatch, seed):
    generator, k = np.random.default_rng(seed), 40
    truth = pm.Mixture(6.0 * np.arange(k), generator.lognormal(-0.3, 0.35, k))
    x, sizes, fill = truth.sample(5 * 10**6, generator), [], summarising.fill_cells

    def counted(column, grid, unit):
        sizes.append(column.size)
        return fill(column, grid, unit)

    monkeypatch.setattr(summarising, "fill_cells", counted)
    fit = pm.fit(x, k)
    assert 1 <= sizes.count(x.size) <= 2
    assert np.abs((fit.means - truth.means) / fit.stderr.means).max() < 4.5
