from functools import cache

import numpy as np
import pytest

import pcfmix as pm
from tests.data.chunkings import WAYS
from tests.oracles import climb_from, errors_apart, mix

SIZE = 700_000
# Each of the last three is too faint to show in a small chunk.
TRUTH = [0.3, 0.69665, 0.003, 0.0003, 0.00005], [0, 2, 0.5, 5.5, 500], [1, 1, 2e-3, 0.01, 0.5]
every_way = pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)


@cache
def values_and_optimum():
    x = mix(SIZE, *TRUTH)
    return x, climb_from(x, *map(np.array, TRUTH))


@every_way
def test_faint_narrow_and_far_peaks_are_fitted_as_from_the_raw_values(way):
    x, optimum = values_and_optimum()
    assert errors_apart(pm.fit(way(x), 5), *optimum) < 0.01


@every_way
def test_ties_and_far_values_stay_exact(way):
    generator = np.random.default_rng(1)
    x = np.maximum(generator.standard_normal(SIZE), -3)
    special = generator.choice([0.0, 0.7, -9999, np.nan], SIZE, p=[0.2, 0.002, 1e-4, 0.7979])
    x = np.where(np.isnan(special), x, special)
    x[[0, SIZE // 2, -7]] = 1e12, 1.1e12, 80
    values, weights, cell_sigmas = way(x).points
    for value in (-9999, -3, 0, 0.7, 80, 1e12, 1.1e12):
        at = np.abs(values - value).argmin()
        assert (values[at], weights[at], cell_sigmas[at]) == (
            value,
            np.count_nonzero(x == value),
            0,
        )
    assert cell_sigmas[np.abs(values) < 3].max() < 0.01


@every_way
def test_thousands_of_distinct_values_stay_exact_on_any_grid(way):
    x = np.arcsinh(np.random.default_rng(1).standard_cauchy(SIZE).round(1))
    distinct, counts = np.unique(x, return_counts=True)
    assert distinct.size > 4000
    assert np.array_equal(way(x).points, [distinct, counts, 0 * counts])


@pytest.mark.parametrize("is_weighted", [False, True])
def test_a_sketch_stays_small_whatever_the_values(is_weighted):
    generator = np.random.default_rng(1)
    x = generator.choice([-1, 1], SIZE) * 10 ** generator.uniform(-40, 40, SIZE)
    weights = 10 ** generator.uniform(0, 9, SIZE) if is_weighted else np.ones(SIZE)
    points = pm.sketch(x, weights if is_weighted else None).points
    assert points.values.size <= 16_384
    assert points.weights.sum() == pytest.approx(weights.sum())


def test_a_narrow_peak_that_sorted_chunks_cut_in_two_keeps_fine_flanks():
    x = np.sort(mix(3_000_000, [0.7, 0.3], [0, 0.5], [1, 1e-5]))
    for cut in np.searchsorted(x, [0.5 - 1.5e-5, 0.5 - 0.5e-5, 0.5 + 1.2e-5]):
        values, _, cell_sigmas = (pm.sketch(x[:cut]) + pm.sketch(x[cut:])).points
        assert cell_sigmas[np.abs(values - 0.5) < 1e-4].max() < 1e-6
