import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pcfmix as pm
from tests.notes import codes, note
from tests.oracles import errors_apart, mix

TRUTH = [0.5, 0.3, 0.2], [0, 2.5, 7], [1, 1, 0.5]


def gap(fit, other):
    return errors_apart(fit, *other.mixture.parameters.T)


@pytest.mark.parametrize("n", [2000, 300_000])
@pytest.mark.parametrize(
    ("scale", "shift"), [(1e-9, 0), (1e9, 0), (1, 1e9), (1e-200, 0), (1e250, -3e250), (-1, 0)]
)
def test_units_and_offset_change_nothing(n, scale, shift):
    x = mix(n, *TRUTH)
    fit, moved = pm.fit(x, 3), pm.fit(x * scale + shift, 3)
    back = moved.weights, (moved.means - shift) / scale, moved.sigmas / abs(scale)
    assert errors_apart(fit, *back) < 1e-3
    assert moved.loglik + n * np.log(abs(scale)) == pytest.approx(fit.loglik, abs=1e-2)
    np.testing.assert_allclose(
        np.sort(moved.stderr.means) / abs(scale), np.sort(fit.stderr.means), rtol=1e-4
    )
    assert moved.resolved.all()
    assert "3 components" in str(moved)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(seed=st.integers(0, 10**6), k=st.integers(1, 5), scale=st.floats(1e-6, 1e6))
def test_even_a_wrong_k_ends_at_the_same_maximum_in_other_units(seed, k, scale):
    x = mix(1000, *TRUTH, seed=seed)
    moved = pm.fit((x[::-1] + 17) * scale, k)
    assert moved.loglik + 1000 * np.log(scale) == pytest.approx(pm.fit(x, k).loglik, abs=1e-4)


@pytest.mark.parametrize("n", [2000, 300_000])
@pytest.mark.parametrize(
    "dtype", ["float32", "float16", "int16", "uint8", ">f8", "longdouble", object]
)
def test_dtype_changes_nothing(n, dtype):
    x = (10 * mix(n, *TRUTH) + 100).astype(dtype)
    assert pm.fit(x, 3).to_dict() == pm.fit(x.astype(float), 3).to_dict()


def test_thread_count_changes_nothing(monkeypatch):
    x = mix(3_000_000, *TRUTH)
    results = []
    for threads in ("1", "2", "7"):
        monkeypatch.setenv("PCFMIX_THREADS", threads)
        results.append(pm.fit(x, 3).to_dict())
    with ThreadPoolExecutor(4) as pool:
        results += pool.map(lambda _: pm.fit(x, 3).to_dict(), range(4))
    assert all(result == results[0] for result in results)


@pytest.mark.parametrize("n", [500, 10_000, 100_000])
def test_whole_weights_are_repeated_rows(n):
    x = mix(n, *TRUTH)
    repeats = np.random.default_rng(1).integers(0, 5, n)
    x[np.flatnonzero(repeats == 0)[:2]] = 1e30, np.nan
    weighted, repeated = pm.fit(x, 3, sample_weight=repeats), pm.fit(np.repeat(x, repeats), 3)
    assert weighted.n == repeated.n == repeats.sum()
    assert gap(weighted, repeated) < 1e-4
    assert weighted.bic == pytest.approx(repeated.bic, abs=1e-3)
    np.testing.assert_allclose(weighted.stderr.means, repeated.stderr.means, rtol=1e-5)


@pytest.mark.parametrize(
    "wrap",
    [
        list,
        lambda x: x[:, None],
        lambda x: np.ma.masked_equal(np.nan_to_num(x, nan=-99), -99),
        lambda x: [None if v != v else v for v in x],
        pd.Series,
        lambda x: pd.DataFrame({"x": x}).convert_dtypes(),
        lambda x: pl.Series(x, nan_to_null=True),
        lambda x: pl.DataFrame({"x": x}),
    ],
)
def test_containers_and_their_missing_values(wrap):
    x = mix(500, *TRUTH)
    fit = pm.fit(wrap(np.r_[np.nan, x, np.nan]), 3)
    assert (fit.n, fit.loglik) == (500, pm.fit(x, 3).loglik)
    assert codes(fit)[0] == "missing" and note(fit, "missing").startswith("2 ")


def test_the_input_is_left_alone_and_the_result_is_immutable_and_picklable():
    x = mix(1000, *TRUTH)
    before = x.copy()
    fit = pm.fit(x, 3)
    copy = pickle.loads(pickle.dumps(fit))
    assert x.flags.writeable
    assert (x == before).all()
    x[:] = 0  # what is computed on demand must not read the input again
    assert str(fit) == str(copy) == str(pm.fit(before, 3))
    for array in (copy.means, copy.stderr.means, copy.intervals().means, copy.resolved):
        assert not array.flags.writeable
    with pytest.raises(AttributeError):
        fit.loglik = 0
