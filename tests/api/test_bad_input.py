import numpy as np
import pandas as pd
import pytest

import pcfmix as pm

X = np.linspace(0, 1, 50) ** 2


@pytest.mark.parametrize(
    ("data", "k", "cause"),
    [
        (np.full(100, 3.5), 2, "constant: every value is 3.5"),
        (np.full(100_000, 3.5), None, "constant: every value is 3.5"),
        ([1.0, 2.0], 3, "n = 2 is not enough for k = 3"),
        ([], 1, "empty"),
        (pm.Sketch(), 1, "empty"),
        (np.full(100_000, np.nan), 1, "every value is missing"),
        ([1, 2, np.inf], 1, "infinite"),
        (np.r_[np.arange(99_999.0), -np.inf, 1], 1, "infinite"),
        ([1, 2, 1.7e308], 1, "beyond the limit"),
        ([1, 2] * 50_000, 3, "only 2 distinct values"),
        (["1", "2"], 1, "text"),
        (pd.Series(["1", "2"]), 1, "text"),
        ([1j, 2], 1, "complex"),
        (np.zeros((5, 2, 2)), 1, r"shape \(n,\) or \(n, 1\)"),
        (pm.Histogram([0, 1, 2], [0, 9]), 1, "one bin"),
        (pm.Histogram([0, 1, 2], [4, 9]), 2, "only 2 occupied bins"),
        (X, 0, "k must be"),
        (X, 2.5, "k must be"),
        (X, 65, "at most 64"),
    ],
)
def test_bad_data_are_refused_with_the_cause(data, k, cause):
    with pytest.raises(pm.InputError, match=cause):
        pm.fit(data, k)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"sigma": "tied"}, "sigma must be"),
        ({"sigma": -1}, "sigma must be"),
        ({"sigma": 1e-30}, "out of all proportion"),
        ({"weights": [0.5, -0.5]}, "weights must be"),
        ({"method": "em"}, "method must be"),
        ({"confidence": 0.9}, "only to method 'moments'"),
        ({"sample_weight": [1, 2]}, "2 entries for 50"),
        ({"sample_weight": -np.ones(50)}, "one is -1"),
        ({"sample_weight": np.r_[np.nan, np.ones(49)]}, "one is nan"),
        ({"sample_weight": np.r_[1e9, np.full(49, 0.02)]}, "too few values"),
    ],
)
def test_bad_options_are_refused_with_the_cause(options, cause):
    with pytest.raises(pm.InputError, match=cause):
        pm.fit(X, 2, **options)


@pytest.mark.parametrize(
    ("edges", "counts", "cause"),
    [
        ([1, 2], [0, 1, 2], "the order is"),
        ([0, 2, 1], [1, 1], "2 is followed by 1"),
        ([0, np.nan, 1], [1, 1], "must increase"),
        ([0, 0.1, 0.2], [2.5, 7.5], "densities"),
        ([0, 1, 2], [1, -1], "counts must be"),
    ],
)
def test_bad_histograms_are_refused_with_the_cause(edges, counts, cause):
    with pytest.raises(pm.InputError, match=cause):
        pm.Histogram(edges, counts)


def test_too_many_bins_are_refused_before_they_are_copied():
    with pytest.raises(pm.InputError, match="at most 4,194,304 bins"):
        pm.Histogram(np.broadcast_to(1.0, 10**11 + 1), np.broadcast_to(1.0, 10**11))


@pytest.mark.parametrize(("odd", "cause"), [("7", "text"), ([1, 2], "array of numbers")])
def test_an_odd_entry_late_in_a_long_list_is_refused(odd, cause):
    with pytest.raises(pm.InputError, match=cause):
        pm.fit([1.0, None] * (1 << 17) + [odd], 1)


def test_an_absurd_error_is_refused():
    with pytest.raises(pm.InputError, match="times the others"):
        pm.fit(np.arange(100.0) ** 0.5, 1, errors=np.r_[np.ones(99), 1e200])
