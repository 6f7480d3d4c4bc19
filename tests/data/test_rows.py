import numpy as np
import pandas as pd
import polars as pl
import pytest

from pcfmix import InputError
from pcfmix.data.rows import array_rows

X = np.random.default_rng(0).integers(0, 100, (70_000, 3))


def column_sums(block):
    return np.nansum(block.values * (block.weights[:, None] if block.weights.size else 1), axis=0)


@pytest.mark.parametrize(
    "form", [np.asarray, np.asfortranarray, np.float32, pd.DataFrame, pl.DataFrame, np.ma.array]
)
def test_a_pass_reads_every_row_once(form):
    weights = np.arange(len(X)) % 3
    assert (array_rows(form(X), weights).total(column_sums) == weights @ X).all()


def test_masked_and_null_cells_are_missing():
    masked = np.ma.masked_equal([[1, 2], [3, 4]], 2)
    for data in (masked, pl.DataFrame({"a": [1, 3], "b": [None, 4]})):
        np.testing.assert_array_equal(array_rows(data).subsample(9).values, [[1, np.nan], [3, 4]])


def test_a_subsample_follows_the_weights():
    values = np.column_stack([np.arange(100_000.0)] * 2)
    few = array_rows(values, np.repeat([0, 1, 3, 0], 25_000)).subsample(1000).values[:, 0]
    assert np.bincount((few // 25_000).astype(int), minlength=4).tolist() == [0, 250, 750, 0]


def test_a_text_column_is_named():
    with pytest.raises(InputError, match="column 'b'"):
        array_rows(pd.DataFrame({"a": [1.0], "b": ["x"]}))
