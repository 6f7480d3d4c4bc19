import csv

import numpy as np
import polars as pl
import pytest

import pcfmix as pm
from pcfmix._util.table_file import write_table

TEXTS = ["=1+1", "@a", " +b", "-2.5", 'it\'s, "so"\nthere', None]
COLUMNS = {
    '=a "name"': TEXTS,
    "x": np.array([[0.1 + 0.2, 0], [np.nan, 0], [-1e-300, 0], [1, 0], [2, 0], [3, 0]])[:, 0],
    "k": np.ma.masked_equal([1, 2, 3, 0, 5, 6], 0),
}


def test_text_in_a_csv_cannot_become_a_formula(tmp_path):
    write_table(tmp_path / "it's.csv", COLUMNS)
    with (tmp_path / "it's.csv").open(newline="") as file:
        texts, numbers, ks = zip(*csv.reader(file), strict=True)
    assert texts == ('\'=a "name"', "'=1+1", "'@a", "' +b", "-2.5", TEXTS[4], "")
    assert numbers[:4] == ("x", "0.30000000000000004", "", "-1e-300")
    assert ks == ("k", "1", "2", "3", "", "5", "6")


def test_parquet_keeps_text_as_it_is(tmp_path):
    write_table(tmp_path / "a.parquet", COLUMNS)
    table = pl.read_parquet(tmp_path / "a.parquet")
    assert table['=a "name"'].to_list() == TEXTS
    assert table["k"].to_list() == [1, 2, 3, None, 5, 6]


@pytest.mark.parametrize(
    ("name", "columns", "cause"),
    [
        ("a.xlsx", {"x": [1]}, "must end in"),
        ("a.csv", {"x": [1], "y": [1, 2]}, "one length"),
        ("nowhere/a.csv", {"x": [1]}, "cannot write"),
    ],
)
def test_a_refused_table_leaves_nothing_behind(tmp_path, name, columns, cause):
    with pytest.raises(pm.InputError, match=cause):
        write_table(tmp_path / name, columns)
    assert not list(tmp_path.iterdir())
