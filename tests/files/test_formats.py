"""The column, sheet and labels that the user means are the ones that are read."""

import gzip

import dask.dataframe as dd
import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import pcfmix as pm
from tests.cli.test_command_line import fitted, run
from tests.files.test_files import read

X = pm.Mixture([10, 15]).sample(300, 0)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_parquet(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path)
    return path


def test_parquet_names_that_differ_in_case_are_different_columns(tmp_path):
    nested = {"s": [{"T": 0, "u": [0]}], "t": [1], "l": [[0]], "T": [2], "T_1": [3], "on": [True]}
    path = write_parquet(tmp_path / "a.parquet", **nested)
    assert [read(path, name).data[0] for name in ("t", "T", "T_1", "4", "on")] == [1, 2, 3, 2, 1]
    assert read(path, "T").names == ["T"]


def test_a_folder_from_dask_is_read_in_order(tmp_path):
    dd.from_dict({"x": X}, npartitions=12).to_parquet(tmp_path / "parts")
    (tmp_path / "parts" / "_SUCCESS").touch()
    (tmp_path / "parts" / ".part.0.parquet.crc").write_text("crc")
    assert read(tmp_path / "parts").data.tolist() == X.tolist()


def test_a_partitioned_folder_has_its_keys_as_columns_and_the_widest_type(tmp_path):
    write_parquet(tmp_path / "parts" / "year=2020" / "a.parquet", x=[1, 2])
    write_parquet(tmp_path / "parts" / "year=2021" / "a.parquet", x=[2.6])
    assert read(tmp_path / "parts").data.tolist() == [1, 2, 2.6]
    assert read(tmp_path / "parts", label="year").labels.tolist() == [2020, 2020, 2021]
    assert "part of the input" in run("fit parts --assign parts/out.parquet").stderr


@pytest.mark.parametrize("above", ["dose=5", "run=1", "it's [a]=b*"])
def test_only_folders_below_the_given_one_give_columns(tmp_path, above):
    table = tmp_path / above / "h"
    for at, site in enumerate(["a%20b", "007", "__HIVE_DEFAULT_PARTITION__"]):
        part = write_parquet(table / f"site={site}" / f"n={at}" / "0.parquet", x=[at], dose=[7])
    for path in (table, table / ".." / "h", part.parent, part):
        assert set(read(path, "x", label="dose").labels) == {7}
        with pytest.raises(pm.InputError, match=r"are 'x', 'dose'($|, 'n', 'site' \()"):
            read(path, "run")
    for path in (table, table / ".." / "h"):
        assert read(path, "x", label="site").labels.tolist() == ["007", None, "a b"]
        assert read(path, "x", "n").data.tolist() == [[1, 1], [2, 2], [0, 0]]
    write_parquet(tmp_path / above / "dose=6" / "dose=8" / "0.parquet", x=[1])
    assert read(tmp_path / above / "dose=6", "dose").data.tolist() == [8]
    write_parquet(table / "all.parquet", x=[0, 1, 2])
    with pytest.raises(pm.InputError, match="same columns"):
        read(table, "x")


@pytest.mark.parametrize("paths", ["dk dk/a/0.parquet", "dk/a/0.parquet dk", "dk dk/a", "dk ./dk"])
def test_a_file_within_a_given_folder_is_given_twice(tmp_path, paths):
    write_parquet(tmp_path / "dk" / "a" / "0.parquet", x=X)
    write_parquet(tmp_path / "dk" / "_late.parquet", x=X)
    assert "0.parquet is given twice" in run(f"fit {paths} -k 2").stderr
    assert fitted("dk dk/_late.parquet -k 2")["n"] == 600


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        ("notes.csv", "only Parquet"),
        ("_delta_log/0.json", "old rows"),
        ("b.parquet", "named alike"),
    ],
)
def test_a_folder_that_could_be_misread_is_refused(tmp_path, other, cause):
    write_parquet(tmp_path / "parts" / "a.parquet", t=[1], T=[2])
    write_parquet(path := tmp_path / "parts" / other, T=[2], t=[1])
    if path.suffix != ".parquet":
        path.write_text("1")
    with pytest.raises(pm.InputError, match=cause):
        read(tmp_path / "parts", "T")


def workbook(path, corner=(1, 1), **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = name if name in ("hidden", "veryHidden") else "visible"
        for (row, column), cell in np.ndenumerate(np.array(rows, dtype=object)):
            sheet.cell(corner[0] + row, corner[1] + column, cell)
    book.active = len(sheets) - 1
    book.save(path)
    return path


def test_a_hidden_sheet_is_read_only_by_name(tmp_path):
    sheets = {
        name: [["x"], [at], [at]]
        for at, name in enumerate(["hidden", "veryHidden", "Run 1", "Run1"])
    }
    path = workbook(tmp_path / "a.xlsx", **sheets)
    found = [read(path, sheet=name).data[0] for name in (None, "hidden", "Run1")]
    assert found == [2, 0, 3]
    with pytest.raises(pm.InputError, match="could mean"):
        read(path, sheet="run_1")


@pytest.mark.parametrize("corner", [(1, 2), (3, 4)])
@pytest.mark.parametrize("above", [[], [["a", "b"]], [["A title", None], ["a", "b"]]], ids=len)
def test_columns_are_numbered_from_column_a(tmp_path, corner, above):
    below = [["Total", 9], ["# a comment", None]] * bool(above)
    path = workbook(tmp_path / "a.xlsx", corner, data=[*above, [1.5, 7], [2.5, 8], [4, 9], *below])
    assert read(path, str(corner[1])).data.tolist() == [1.5, 2.5, 4]
    assert read(path, "b" if above else str(corner[1] + 1)).data.tolist() == [7, 8, 9]


@pytest.mark.parametrize("above", [[], [["a", "b"]]], ids=len)
def test_a_column_in_the_margin_is_called_empty(tmp_path, above):
    workbook(tmp_path / "a.xlsx", (1, 2), data=[*above, [1.5, 7], [2.5, 8], [4, 9]])
    for options in ("-c 1", "-c 2 -c 1", "-c 2 --sample-weight 1"):
        said = run(f"fit a.xlsx {options}").stderr
        assert "column 1 is empty" in said and "Read" not in said


COUNTS = [0, 3, 40, 90, 35, 2, 0, 0]
LINES = "".join(f"{count:8}\n" for count in COUNTS)
ORTEC = f"$SPEC_ID:\nrun 4\n$MEAS_TIM:\n60 61\n$DATA:\n10 17\n{LINES}$ROI:\n0\n"
AMPTEK = f"<<PMCA SPECTRUM>>\nGAIN - 2\n<<ROI>>\n2 5\n<<DATA>>\n{LINES}<<END>>\n"


@pytest.mark.parametrize(
    ("name", "text", "option", "first"),
    [
        ("a.Spe", ORTEC, None, 10),
        ("a.txt", ORTEC.replace("\n", "\r\n"), None, 10),
        ("a.mca", AMPTEK, None, 0),
        ("a.mca", f"# live time 60\n{LINES}", "1", 0),
        ("a.csv", f"counts\n{LINES}", "counts", 0),
    ],
)
@pytest.mark.parametrize("is_zipped", [False, True])
def test_counts_by_channel_are_a_histogram(tmp_path, name, text, option, first, is_zipped):
    name = f"{name}.gz" if is_zipped else name
    (tmp_path / name).write_bytes(gzip.compress(text.encode()) if is_zipped else text.encode())
    bins = read(tmp_path / name, counts=option).data
    assert bins.counts.tolist() == COUNTS and bins.edges[[0, -1]].tolist() == [
        first - 0.5,
        first + 7.5,
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"# live time 60\n{LINES}", "pass --counts"),
        (ORTEC.replace("10 17", "10 18"), "cut short"),
        (AMPTEK.replace("<<END>>\n", ""), "cut short"),
        (AMPTEK.replace("90", "9.5"), "whole numbers"),
        (AMPTEK * 2, "not as one"),
    ],
    ids=range(5),
)
def test_other_counts_by_channel_are_never_fitted_as_values(tmp_path, text, cause):
    (tmp_path / "a.mca").write_text(text)
    with pytest.raises(pm.InputError, match=cause):
        read(tmp_path / "a.mca")


@pytest.mark.parametrize(
    "header", ["# Columns: x y", "#fields: x y", "# Columns: x, y", "# cols= x\ty"]
)
def test_a_label_before_the_names_is_no_name(tmp_path, header):
    separator = header[-2] if "," not in header else ","
    (tmp_path / "a.dat").write_text(f"# a scan\n{header}\n" + f"1{separator}5\n" * 4)
    assert read(tmp_path / "a.dat", "x", "y").data.tolist() == [[1, 5]] * 4


@pytest.mark.parametrize("separator", [" ", "\t", ",", ";"])
@pytest.mark.parametrize("names", ["x, y", "x,y", "x; y", "x y"])
def test_labelled_names_need_not_be_parted_as_the_data_are(tmp_path, names, separator):
    (tmp_path / "a.dat").write_text(f"# Columns: {names}\n" + f"1.5{separator}5.5\n" * 4)
    assert read(tmp_path / "a.dat", "x", "y").data.tolist() == [[1.5, 5.5]] * 4


@pytest.mark.parametrize("header", ["# x, y", "x, y"])
def test_a_comma_between_names_is_no_part_of_them(tmp_path, header):
    (tmp_path / "a.dat").write_text(f"{header}\n" + "1 5\n" * 4)
    assert read(tmp_path / "a.dat", "1", "2").names == ["x", "y"]


def test_a_channel_file_has_columns_only_if_it_is_a_plain_table(tmp_path):
    (tmp_path / "a.Spe").write_text(ORTEC)
    with pytest.raises(pm.InputError, match="no columns"):
        read(tmp_path / "a.Spe", "1")
    (tmp_path / "a.Spe.gz").write_bytes(gzip.compress(LINES.encode()))
    assert read(tmp_path / "a.Spe.gz", "1").data.tolist() == COUNTS
    with pytest.raises(pm.InputError, match="pass --counts"):
        read(tmp_path / "a.Spe.gz")


def test_only_text_may_be_gzipped(tmp_path):
    packed = gzip.compress(write_parquet(tmp_path / "a.parquet", x=X).read_bytes())
    (tmp_path / "a.parquet.gz").write_bytes(packed)
    with pytest.raises(pm.InputError, match="unpack it"):
        read(tmp_path / "a.parquet.gz")


def test_a_header_that_does_not_fit_names_the_way_out(tmp_path):
    (tmp_path / "a.dat").write_text("# we saw x y\n" + "1 5\n" * 4)
    with pytest.raises(pm.InputError, match="--no-header"):
        read(tmp_path / "a.dat", "x")
    assert read(tmp_path / "a.dat", "2", header=False).data.tolist() == [5] * 4


def test_the_instrument_files(real_data, monkeypatch):
    monkeypatch.chdir(real_data / "cases")
    assert fitted("spectrum.Spe")["means"] == pytest.approx([90.08, 170.3], abs=0.04)
    scan = fitted("labelled_header.dat -c x --counts y")
    assert scan["means"] == pytest.approx([70.14, 125.0], abs=0.04)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("rows", [3, 30_000, 200_000])
def test_a_label_is_read_wherever_the_first_accent_is(tmp_path, encoding, rows):
    text = "site,x\n" + "Bern,1.5\n" * rows + "Zürich €,2\n" + "Bern,1.5\n" * 9000
    (tmp_path / "a.csv").write_bytes(text.encode(encoding))
    assert read(tmp_path / "a.csv", "x", label="site").labels[rows] == "Zürich €"


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_byte_labels_in_npy(tmp_path, encoding):
    np.save("a.npy", np.array([("Zürich".encode(encoding), 1.0)], [("site", "S9"), ("x", "f8")]))
    assert read(tmp_path / "a.npy", "x", label="site").labels.tolist() == ["Zürich"]


@pytest.mark.parametrize("dtype", [">f8", ">f4", ">i4", "f2", "g", "u1"])
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_every_type_is_assigned_and_an_unused_row_has_no_component(dtype, suffix):
    np.save("a.npy", values := np.r_[X, 3].astype(dtype))
    assert run(f"fit a.npy -k 2 --window 5, --assign o.{suffix}").exit_code == 0
    table = getattr(pd, f"read_{suffix}")(f"o.{suffix}")
    np.testing.assert_allclose(table["1"], values.astype("f8"), rtol=1e-6)
    assert (table["component"] == 0).tolist() == [False] * 300 + [True]
