import gzip

import numpy as np
import polars as pl
import pytest

import pcfmix as pm
from pcfmix.files.read import read

VALUES = [1.5, -2.25, 30.0, 4.125]
CLEAN = "id,mass\n1,1.5\n2,-2.25\n3,30\n4,4.125\n"
SINGLE = "mass\n1.5\n-2.25\n30\n4.125\n"


@pytest.fixture
def saved(tmp_path):
    def save(content, name="it's [a] file*.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.upper(),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "   "),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\n", "\r\n", 2),
        CLEAN.replace("\n", "\n\n,\n"),
        CLEAN.replace("id", "").replace("1.5", '"1.5"').replace("-", "−"),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "Run 7, 12 März\n\n" + CLEAN,
        "Samples,4\n" + CLEAN,
        SINGLE,
        '"mass" "kind"\n' + "".join(f'"{i}" {v} "a b"\n' for i, v in enumerate(VALUES)),
        "My title\n" + SINGLE.replace(".", ","),
        "# " + SINGLE,
    ],
)
def test_text_as_people_save_it(saved, text):
    assert read(saved(text), "mass").data.tolist() == VALUES


def test_the_only_numeric_column_needs_no_name_or_header(saved):
    for text in (SINGLE, SINGLE[5:], "".join(f"a b,{line}\n" for line in SINGLE.split())):
        assert read(saved(text)).data.tolist() == VALUES
    assert read(saved(gzip.compress(SINGLE.encode()), "a.csv.gz")).data.tolist() == VALUES


def test_headers_that_are_numbers(saved):
    assert read(saved(CLEAN.replace("id,mass", ",0")), "0").data.tolist() == VALUES
    by_year = "site,2020\n" + "".join(f"a,{value}\n" for value in VALUES)
    assert read(saved(by_year), "2020").data.tolist() == VALUES


def test_missing_cells_become_nan_and_a_late_decimal_is_kept(saved):
    values = read(saved("a,b\n" + "x,1\n" * 30_000 + "x,NA\nx,\nx,2.6\n")).data
    np.testing.assert_array_equal(values[-4:], [1, np.nan, np.nan, 2.6])


@pytest.mark.parametrize(
    ("content", "column", "cause"),
    [
        (CLEAN, None, "choose one .* 'id', 'mass'"),
        (CLEAN, "weight", "no column 'weight'"),
        (CLEAN.replace("id", "mass"), "mass", "2 columns are named"),
        (CLEAN.replace("30", "3O"), "mass", "data row 3 .* '3O'"),
        (CLEAN.replace("30", "3_0"), "mass", "'3_0'"),
        (SINGLE.replace("1.5", "<0.1"), None, "data row 1 .* '<0.1'"),
        (CLEAN + "Total,33.375\n", "mass", "'Total' row"),
        (CLEAN.replace("4.125", "4,125"), "mass", "row 4 .* 2 cells"),
        ('a,b\n1,x\n2,"y\n3,z\n4,w\n', "a", "row 2 .* quotes"),
        ("a\tb\nx\t1,234\ny\t987\n", "b", "thousands"),
        ("a;b\nx;1,5\ny;1.234\n", "b", "'1.234'"),
        (CLEAN.encode("utf-16"), "mass", "not UTF-8"),
        ("a;b\nx;806\ny;1,133\n", "b", "thousands"),
        ("a;b\nx;806\ny;1.133\n", "b", "thousands"),
        (CLEAN + CLEAN[8:] * 3 + "SD,2.2\nN,16\n", "mass", "rows of statistics"),
        ("lower,upper,count\n30,34,5\n35,39,8\n40,44,2\n", None, "no bin meets the next"),
        ("", None, "empty"),
        ("a,b\n", None, "no column of numbers"),
        ("lower,upper,count\n0,2,5\n1,3,5\n", None, "bins overlap"),
    ],
)
def test_what_cannot_be_read_safely_is_refused_with_the_cause(saved, content, column, cause):
    with pytest.raises(pm.InputError, match=cause):
        read(saved(content), column)


def test_a_histogram_may_be_unsorted_open_ended_and_have_gaps(saved):
    histogram = read(saved("Count,Lower,Upper\n7,3,Inf\n5,-Inf,1\n6,1,2\n")).data
    assert histogram.edges.tolist() == [-np.inf, 1, 2, 3, np.inf]
    assert histogram.counts.tolist() == [5, 6, 0, 7]


def test_parquet(tmp_path):
    path = tmp_path / "x=1.parquet"
    pl.DataFrame({'the "mass"': [*VALUES, None], "name": list("abcde")}).write_parquet(path)
    np.testing.assert_array_equal(read(path).data, [*VALUES, np.nan])
    with pytest.raises(pm.InputError, match="not numbers"):
        read(path, "name")
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(pm.InputError, match="cannot read"):
        read(path)


def test_npy(tmp_path):
    path = tmp_path / "a.npy"
    records = np.array([(value, "a") for value in VALUES], dtype=[("mass", "f4"), ("name", "U1")])
    for array, column in ((VALUES, None), (np.c_[np.ones(4), VALUES], "2"), (records, "Mass")):
        np.save(path, array)
        assert read(path, column).data.tolist() == VALUES
    np.save(path, np.array([{}], dtype=object))
    with pytest.raises(pm.InputError, match="NPY file of numbers"):
        read(path)


def test_files_as_their_owners_saved_them(real_data):
    assert read(real_data / "raw" / "Shapley_galaxy.tab", "Vel").data.size == 4215
    assert read(next((real_data / "raw").glob("bursts*")), "E").data.size == 1146
    with pytest.raises(pm.InputError, match="'rhoD'"):
        read(real_data / "raw" / "FT1.csv", "zeta")
