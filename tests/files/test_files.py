import gzip
import tracemalloc

import numpy as np
import openpyxl
import polars as pl
import pytest

import pcfmix as pm
from benchmarks import fuzz_tables
from pcfmix.files.read import read as read_all
from pcfmix.files.table import Choice

VALUES = [1.5, -2.25, 30.0, 4.125]
CLEAN = "id,mass\n1,1.5\n2,-2.25\n3,30\n4,4.125\n"
SINGLE = "mass\n1.5\n-2.25\n30\n4.125\n"


def read(path, *columns, **choice):
    """The reading, with what the user is told about it."""
    said = fuzz_tables.Description()
    reading = read_all([path], Choice([c for c in columns if c], **choice), None, said)
    reading.said = said.text
    return reading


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
        CLEAN.replace("mass", "mass\n--,----").replace(",", "  "),
        CLEAN.replace("id", "").replace(",", "  "),
        "# " + CLEAN.replace(",", " "),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "Sample,Measured\n" + CLEAN,
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("mass", "mass,note").replace("30", "30,odd"),
        CLEAN.encode("utf-16"),
        b"\xfe\xff" + CLEAN.encode("utf-16-be"),
        "Operator,Ann\nSamples,4\nsite,mass\n" + "".join(f"a,{v}\n" for v in VALUES),
        "site,mass\n#ff0000,1.5\nN,-2.25\nb,30\nMax,4.125\n",
    ],
)
def test_text_as_people_save_it(saved, text):
    assert read(saved(text), "mass").data.tolist() == VALUES


def test_the_only_numeric_column_needs_no_name_or_header(saved):
    for text in (
        SINGLE,
        SINGLE[5:],
        ", ".join(map(str, VALUES)),
        "".join(f"a b,{line}\n" for line in SINGLE.split()),
    ):
        assert read(saved(text)).data.tolist() == VALUES
    assert read(saved(gzip.compress(SINGLE.encode()), "a.csv.gz")).data.tolist() == VALUES


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (CLEAN.replace("mass\n", "mass\n,kDa\n"), "1 line above the data, ending in ',kDa'"),
        (CLEAN + "Total,33.375\n", "1 footer line from line 6, 'Total 33.375'"),
        (CLEAN + "\nSD,2.2\nN,4\nSource: the lab\n", "3 footer lines from line 7"),
        (CLEAN.replace("\n3", "\n# lamp changed\n3"), "1 comment line"),
        (SINGLE + "End of file\n", "'End of file'"),
    ],
)
def test_what_is_skipped_is_reported(saved, text, said):
    reading = read(saved(text), "mass")
    assert reading.data.tolist() == VALUES
    assert reading.said.startswith("4 rows of column 'mass'")
    assert said in reading.said


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-16"])
def test_accents(saved, encoding):
    content = CLEAN.replace("mass", "Größe (µm)").encode(encoding)
    assert read(saved(content), "größe (µm)").data.tolist() == VALUES


def test_a_character_cut_by_the_end_of_the_encoding_sample(saved):
    for name in ("é", "éx", "éxx"):
        assert read(saved(f"{name},b\n" + f"1,{'杆' * 300}\n" * 99), name).data.size == 99


def test_headers_that_are_numbers(saved):
    assert read(saved(CLEAN.replace("id,mass", ",0"))).data.tolist() == VALUES
    by_year = "site,2020\n" + "".join(f"a,{value}\n" for value in VALUES)
    assert read(saved(by_year)).data.tolist() == VALUES
    assert read(saved("0\n1.5\n2.0\n-1.5\n")).data.tolist() == [1.5, 2, -1.5]
    assert read(saved("0\n1.5\n2.0\n-1.5\n"), header=False).data.size == 4
    assert read(saved("0\n1\n2\n0\n")).data.size == 4
    assert read(saved("7\n1\n9\n"), header=True).data.tolist() == [1, 9]


@pytest.mark.parametrize(
    ("cells", "decimal"),
    [("1,234.0;987", None), ("1.234,0;987", None), ("1\xa0234;987", None), ("1,234;987", ".")],
)
def test_thousands_separators_that_leave_no_doubt(saved, cells, decimal):
    text = "a;b\n" + "".join(f"x;{cell}\n" for cell in cells.split(";"))
    assert read(saved(text), decimal=decimal).data.tolist() == [1234, 987]


def test_several_columns_with_weights_errors_and_labels(saved):
    path = saved("g,x,y,w,e,n\nCafé,1,2,3,4,10\nCafe\u0301 ,5,,7,8,9\n,1,1,1,1,10\n")
    reading = read(path, "y", "x", weight="w", errors="e", label="g")
    np.testing.assert_array_equal(reading.data, [[2, 1], [np.nan, 5], [1, 1]])
    assert (reading.sample_weight.tolist(), reading.errors.tolist()) == ([3, 7, 1], [4, 8, 1])
    assert reading.labels.tolist() == ["Café", "Café", None]
    assert read(path, "x", label="n").labels.tolist() == [10, 9, 10]
    assert read(saved("g,x\n007,1\n7,2\n"), label="g").labels.tolist() == ["007", "7"]


def test_missing_cells_become_nan_and_a_late_decimal_is_kept(saved):
    values = read(saved("a,b\n" + "x,1\n" * 30_000 + "x,NA\nx,\nx,2.6\n")).data
    np.testing.assert_array_equal(values[-4:], [1, np.nan, np.nan, 2.6])


@pytest.mark.parametrize(
    ("content", "column", "cause"),
    [
        (CLEAN, None, "choose among .* 'id', 'mass'"),
        (CLEAN, "weight", "no column 'weight'"),
        (CLEAN.replace("id", "mass"), "mass", "2 columns are named"),
        (CLEAN.replace("30", "3O"), "mass", "line 4 has '3O'"),
        (CLEAN.replace("30", "3_0"), "mass", "'3_0'"),
        (SINGLE.replace("1.5", "<LOD"), None, "line 2 has '<LOD'"),
        (CLEAN + "Total,33.375\n5,1\n", "mass", "line 6 is a 'Total' row"),
        ("Title\n\n" + CLEAN.replace("\n3,30", "\n\n3,?"), "mass", "line 7 has '[?]'"),
        (CLEAN + CLEAN, "mass", "line 6, .* another table"),
        (SINGLE + "#DIV/0!\n", None, "line 6 has '#DIV/0!'"),
        (SINGLE.replace("1.5", "#DIV/0!"), None, "line 2 has '#DIV/0!'"),
        ("171,13\n165,2\n180,55\n", None, "pass --decimal ,"),
        (CLEAN + "5", "mass", "line 6 has 1 cell"),
        ("id,mass\n1,2 g\n2,3 g\n", None, "choose among"),
        pytest.param("1" * 3_000_000, None, "limit of 1,000,000 characters", id="long"),
        pytest.param("1," * 200_000, None, "limit is 100,000", id="wide"),
        pytest.param(gzip.compress(SINGLE.encode())[:-9], None, "cut short", id="gzip"),
        (CLEAN.replace("4.125", "4,125"), "mass", "line 5 has 3 cells"),
        ('a,b\n1,x\n2,"y\n3,z\n4,w\n', "a", "line 3 opens a quote"),
        ("a\tb\nx\t1,234\ny\t987\n", "b", "thousands"),
        ("a;b\nx;1,5\ny;1.234\n", "b", "'1.234'"),
        ("a;b\nx;806\ny;1,133\n", "b", "thousands"),
        ("a;b\nx;806\ny;1.133\n", "b", "thousands"),
        ("lower,upper,count\n30,34,5\n35,39,8\n40,44,2\n", None, "no bin meets the next"),
        ("", None, "empty"),
        ("site,mass\nE,1\nW,2\nN,4\nTotal,7\n", None, "line 4, 'N', may be data"),
        ("site,mass\nE,1\nW,2\n\nSE,4\n", None, "line 5, 'SE', may be data"),
        ("\f\xa0\n", None, "empty"),
        ("a,b\n", None, "no numbers"),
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


@pytest.mark.parametrize(
    ("rows", "bins", "edges", "counts"),
    [
        ("1,5 2,6 3,7", None, [0.5, 1.5, 2.5, 3.5], [5, 6, 7]),
        ("1,5 2,6 5,7", None, [0.5, 1.5, 2.5, 4.5, 5.5], [5, 6, 0, 7]),
        ("1,5 2,6 3,7", "upper", [0, 1, 2, 3], [5, 6, 7]),
        ("1,5 2,6 3,7", "lower", [1, 2, 3, 4], [5, 6, 7]),
        ("1,5 2,6 Inf,7", None, [-np.inf, 1, 2, np.inf], [5, 6, 7]),
        ("1,5 2,6 4,", None, [1, 2, 4], [5, 6]),
    ],
)
def test_a_histogram_from_one_column_of_bins(saved, rows, bins, edges, counts):
    histogram = read(saved("x,n\n" + rows.replace(" ", "\n")), counts="n", bins=bins).data
    assert (histogram.edges.tolist(), histogram.counts.tolist()) == (edges, counts)


def test_excel(tmp_path):
    path, book = tmp_path / "a.xlsx", openpyxl.Workbook()
    for row in (["My run"], [], [None, "id", "mass"], [None, 1, 1.133], [None, 2, 806]):
        book.active.append(row)
    book.active.append([None, "Total", 807.133])
    book.create_sheet("Cover", 0).append(["About this file"])
    second = book.create_sheet("Second")
    for row, cell in enumerate(["mass", 1, "#DIV/0!", 2], 3):
        second.cell(row, 2, cell)
    book.save(path)
    assert read(path, "mass").data.tolist() == [1.133, 806]
    assert "sheet 'Sheet' of 'Cover', 'Sheet', 'Second'" in read(path, "mass").said
    with pytest.raises(pm.InputError, match="line 5 has '#DIV/0!'"):
        read(path, sheet="second")
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(pm.InputError, match="not a workbook"):
        read(path)


def test_parquet(tmp_path):
    path = tmp_path / "x=1.parquet"
    pl.DataFrame({'the "mass"': [*VALUES, None], "name": list("abcde")}).write_parquet(path)
    np.testing.assert_array_equal(read(path).data, [*VALUES, np.nan])
    with pytest.raises(pm.InputError, match="not numbers"):
        read(path, "name")
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(pm.InputError, match="not a whole Parquet"):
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
    for name, column, counts, clean in (
        ("pearson.txt", "ratio", "freq", "pearson_crabs.csv"),
        ("M11_LED_1muA.csv", "Energy", "Count", "sipm_spectrum.csv"),
    ):
        histogram = read(real_data / "raw" / name, column, counts=counts).data
        lower, upper, count = np.loadtxt(real_data / clean, delimiter=",", skiprows=1).T
        assert histogram.edges.tolist() == [*lower, upper[-1]]
        assert histogram.counts.tolist() == count.tolist()
    ages = read(real_data / "raw" / "LudwigMixture.csv", errors="s[t]")
    expected = np.loadtxt(real_data / "ludwig_ages.csv", delimiter=",", skiprows=1)
    assert (np.c_[ages.data, ages.errors] == expected).all()
    for column in (None, "zeta", "Ns"):
        with pytest.raises(pm.InputError, match="line 3, 'rhoD,err'"):
            read(real_data / "raw" / "FT1.csv", column)


@pytest.mark.filterwarnings("ignore:Reading `.npy`")
def test_generated_tables_give_their_values_or_an_input_error():
    outcomes, wrong = fuzz_tables.run(0, 600)
    assert wrong == []
    assert outcomes["sound", "refused"] < 0.02 * outcomes["sound", "read"]


@pytest.mark.parametrize(
    ("head", "row", "footer"),
    [
        (" ,Label,mass", "{0},cell,{1}", "5,Mean,8\n6,SD,2\n7,Min,1\n8,Max,30"),
        ("name,mass", "a{0},{1}", "Mean length,8\nStd. Dev.,2.2\nCV%,18"),
        ("name,mass", "a{0},{1}", "\nMittelwert,8"),
    ],
)
def test_closing_statistics_are_not_values(saved, head, row, footer):
    rows = "".join(f"{row.format(*pair)}\n" for pair in enumerate(VALUES, 1))
    reading = read(saved(f"{head}\n{rows}{footer}\n"), "mass")
    assert reading.data.tolist() == VALUES and "footer" in reading.said


def test_a_spoilt_last_value_is_no_footer(saved):
    with pytest.raises(pm.InputError, match="line 6 has '~20'"):
        read(saved(f"{CLEAN}S5,~20\n"), "mass")


def test_a_unit_after_a_comma_is_part_of_one_name(saved):
    assert read(saved("Länge, mm\n12,74\n9,5\n13,01\n"), "1").data.tolist() == [12.74, 9.5, 13.01]


@pytest.mark.parametrize(
    ("start", "part", "cause"),
    [
        (b"x\n1\n", b"1" * 10**6, "limit of 1,000,000 characters"),
        (b'x,y\n1,2\n3,"4\n', b"1" * 900_000 + b"\n", "check its quotes"),
    ],
    ids=["line", "quote"],
)
def test_a_small_file_that_unpacks_to_gigabytes_is_refused_early(saved, start, part, cause):
    path = saved(gzip.compress(start) + gzip.compress(part) * 3000)
    tracemalloc.start()
    with pytest.raises(pm.InputError, match=cause):
        read(path, "x")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e8


def test_workbooks_have_limits(tmp_path, monkeypatch):
    path, book = tmp_path / "a.xlsx", openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = 1
    book.save(path)
    with pytest.raises(pm.InputError, match="limit"):
        read(path)
    monkeypatch.setattr("pcfmix.files.workbook._MOST_BYTES", 1000)
    with pytest.raises(pm.InputError, match="the limit is 1,000; save it as CSV"):
        read(path)
