"""pandas, Polars, Arrow and Dask tables give what their arrays give, or say why not."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import pcfmix as pm

ROWS = pm.Mixture([[0, 0], [5, 3]]).sample(300, 0)
COLUMNS = {"a": ROWS[:, 0], "b": ROWS[:, 1]}
DATES = np.arange(300).astype("datetime64[D]")
frames = pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table, pa.record_batch])


@frames
def test_several_columns(frame):
    fit, expected = pm.fit(frame(COLUMNS), 2), pm.fit(ROWS, 2)
    assert fit.names == ("a", "b") and np.array_equal(fit.means, expected.means)
    turned = frame({"b": ROWS[:, 1], "a": ROWS[:, 0]})
    assert np.array_equal(fit.mixture.posterior(turned), fit.mixture.posterior(ROWS))
    assert pm.fit(frame({"a": ROWS[:, 0]}), 2).names == ("a",)


@frames
def test_groups_by_a_column_and_by_row(frame):
    fits = pm.fit_many(frame({"site": ["n", "s"] * 150, **COLUMNS}), 2, groups="site")
    assert fits.names == ("a", "b") and np.array_equal(fits["s"].means, pm.fit(ROWS[1::2], 2).means)
    wide = pm.fit_many(frame({"gene": ["p", "q"], **{f"s{i}": ROWS[i] for i in range(60)}}), 1)
    assert wide["q"].means[0] == pytest.approx(ROWS[:60, 1].mean())


@frames
@pytest.mark.parametrize(
    "call",
    [pm.fit, pm.fit_many, lambda data, k: pm.fit_many(data, k, groups=np.arange(300) % 2)],
    ids=["fit", "by row", "by group"],
)
def test_dates_are_no_numbers(frame, call):
    with pytest.raises(pm.InputError, match="numbers"):
        call(frame({"day": DATES, **COLUMNS}), 2)


@pytest.mark.parametrize("call", [pm.fit, pm.fit_many])
def test_what_polars_cannot_hand_over_is_named(call):
    wide = pl.DataFrame({"a": pl.Series(range(300), dtype=pl.Int128), "b": ROWS[:, 1]})
    for data in (wide, wide["a"]):
        with pytest.raises(pm.InputError, match="Int128"):
            call(data, 1)
    with pytest.raises(pm.InputError, match="collect it"):
        call(wide.lazy(), 1)


def test_labels_may_be_of_128_bits():
    labels = pl.Series([1, 10**30] * 150, dtype=pl.Int128)
    assert pm.fit_many(ROWS[:, 0], 2, groups=labels).labels.tolist() == [1, 10**30]


def test_dask_takes_categories_that_are_numbers():
    numbers = pd.Series([1.5, 2.5, None, 2.5], dtype="category", name="x")
    sketch = pm.sketch(dd.from_pandas(numbers, npartitions=2))
    assert (sketch.points.values.tolist(), sketch.n, sketch.missing) == ([1.5, 2.5], 3, 1)
    with pytest.raises(pm.InputError, match=r"'x'.*text"):
        pm.sketch(dd.from_pandas(numbers.cat.rename_categories(["1", "2"]), npartitions=2))
