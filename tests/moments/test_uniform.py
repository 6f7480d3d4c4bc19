"""The paper's estimator, for equal weights and a known sigma."""

import math
import re
import warnings

import mpmath as mp
import numpy as np
import pytest

import pcfmix
from pcfmix import FitWarning, Histogram, InputError, Mixture
from tests.moments.helpers import on_grid, uniform
from tests.notes import codes, note, notes_of


def direct_roots(values, k, sigma):
    """Equations (3.3), (4.5) and (5.3) as printed, on extended-precision moments."""
    centre = values.mean()
    u, power, moments = (values.astype(np.longdouble) - centre) / sigma, 1, [1]
    with mp.workdps(50):
        for _ in range(k):
            power = power * u
            moments.append(mp.mpf(np.format_float_scientific(power.mean())))
        sums = [
            k
            * sum(
                (-1) ** i * math.comb(m, 2 * i) * mp.fac2(2 * i - 1) * moments[m - 2 * i]
                for i in range(m // 2 + 1)
            )
            for m in range(k + 1)
        ]
        e = [mp.mpf(1)]
        for n in range(1, k + 1):
            e.append(sum((-1) ** (j - 1) * e[n - j] * sums[j] for j in range(1, n + 1)) / n)
        companion = mp.matrix(np.eye(k, k=-1).tolist())
        for n in range(1, k + 1):
            companion[0, n - 1] = (-1) ** (n - 1) * e[n]
        roots = mp.eig(companion)[0]
    return centre + sigma * np.sort([float(root.real) for root in roots])


def spaced(k, gap, n, seed=0):
    return Mixture(100 + 0.5 * gap * np.arange(k), 0.5).sample(n, seed)


@pytest.mark.parametrize("k", [1, 2, 3, 5, 7, 10])
@pytest.mark.parametrize("n", [50, 5000, 300_000])
@pytest.mark.parametrize("gap", [1, 3])
def test_arrays_give_the_roots_of_the_printed_algorithm(k, n, gap):
    values = spaced(k, gap, n)
    assert uniform(values, k, 0.5).means == pytest.approx(direct_roots(values, k, 0.5), abs=5e-7)


@pytest.mark.parametrize("k", [1, 2, 3, 5, 7, 10])
@pytest.mark.parametrize("n", [5000, 300_000])
@pytest.mark.parametrize("gap", [1, 3])
def test_a_sketch_gives_them_too(k, n, gap):
    values = spaced(k, gap, n)
    fit = uniform(pcfmix.sketch(values), k, 0.5)
    assert fit.means == pytest.approx(direct_roots(values, k, 0.5), abs=5e-7)


@pytest.mark.parametrize("k", [3, 5, 7, 10])
@pytest.mark.parametrize("gap", [1, 3])
def test_a_sketch_of_many_chunks_is_as_accurate_or_says_how_far_off_it_is(k, gap):
    values = spaced(k, gap, 300_000)
    sketch = sum(pcfmix.sketch(chunk) for chunk in np.array_split(values, 40))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", FitWarning)
        fit = uniform(sketch, k, 0.5)
    stated = float(re.search(r"\de[-+]\d+", note(fit, "coarse_summary"))[0]) if caught else 1e-6
    assert np.abs(fit.means - direct_roots(values, k, 0.5)).max() / 0.5 <= stated


def test_frequencies_and_missing_values():
    values, counts = spaced(3, 3, 200), np.arange(200) % 4
    fit = uniform(np.append(values, np.nan), 3, 0.5, sample_weight=np.append(counts, 2))
    assert fit.means == pytest.approx(direct_roots(values.repeat(counts), 3, 0.5), abs=1e-9)
    assert fit.n == 300
    assert fit.loglik == pytest.approx(counts @ fit.mixture.logpdf(values))


def test_complex_roots_give_real_estimates_that_are_not_resolved():
    complex_runs = 0
    for seed in range(200):
        values = Mixture([-0.25, 0.25]).sample(500, seed)
        fit = uniform(values, 2)
        half_gap = math.sqrt(max(values.var() - 1, 0))
        assert fit.means == pytest.approx(values.mean() + half_gap * np.array([-1, 1]))
        assert bool(notes_of(fit, "unsolved")) == (half_gap == 0)
        if half_gap == 0:
            assert not fit.resolved.any()
            complex_runs += 1
    assert 20 < complex_runs < 55  # 18% of 200 is 36


@pytest.mark.parametrize("arrange", [np.asarray, np.sort])
@pytest.mark.parametrize("n", [12_000, 400_000])
def test_the_median_of_blocks_does_not_depend_on_order(arrange, n):
    values = arrange(Mixture([-2, 0, 2]).sample(n, 1))
    fit = uniform(values, 3, confidence=0.95)
    assert (np.abs(fit.means - [-2, 0, 2]) < 4 * fit.stderr.means).all()
    assert (fit.stderr.means < 8 / math.sqrt(n)).all()
    assert codes(fit)[0] == "median" and " 24 " in note(fit, "median")
    assert np.array_equal(fit.means, uniform(values, 3, confidence=0.95).means)


def test_the_median_of_blocks_survives_an_outlier():
    values = np.append(Mixture([-2, 0, 2]).sample(50_000, 2), 1e4)
    assert uniform(values, 3, confidence=0.99).means == pytest.approx([-2, 0, 2], abs=0.1)
    assert np.abs(uniform(values, 3).means - [-2, 0, 2]).max() > 10


def test_blocks_share_out_repeated_rows_and_their_errors_are_right():
    grid, chances = on_grid(Mixture([-1, 1]))
    draws = np.random.default_rng(3).multinomial(10**6, chances, 150)
    fits = [uniform(grid, 2, sample_weight=counts, confidence=0.9) for counts in draws]
    scores = [(fit.means - [-1, 1]) / fit.stderr.means for fit in fits]
    assert np.sqrt(np.mean(np.square(scores))) == pytest.approx(1, abs=0.15)


def test_a_histogram_is_corrected_for_grouping():
    truth, edges = Mixture([-3, -0.5, 1, 4]), np.arange(-14.0, 15)
    fit = uniform(Histogram(edges, 1e12 * np.diff(truth.cdf(edges))), 4)
    assert fit.means == pytest.approx(truth.means, abs=1e-5)


@pytest.mark.parametrize(
    ("data", "options", "cause"),
    [
        (np.arange(50.0), {"confidence": 0.99}, "too few values"),
        (np.arange(50.0), {"confidence": 1}, "between 0 and 1"),
        (np.arange(500.0), {"confidence": 0.9, "sample_weight": np.full(500, 1.5)}, "whole"),
        (Histogram([0, 1, 2, 3], [5, 9, 5]), {"confidence": 0.9}, "raw values"),
        (Histogram([0, 1, 2, 4], [5, 9, 5]), {}, "equal width"),
    ],
)
def test_bad_input_is_named(data, options, cause):
    with pytest.raises(InputError, match=cause):
        uniform(data, 2, **options)
