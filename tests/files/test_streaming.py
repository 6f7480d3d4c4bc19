import numpy as np
import polars as pl
import pytest

import pcfmix as pm
from pcfmix.files import gather, lines, npy, rows
from pcfmix.files.read import read
from pcfmix.files.table import Choice

SIZE = 200_000
VALUES = pm.Mixture([0, 3], [1, 0.5], [0.7, 0.3]).sample(SIZE, 5)
VALUES[1000::999] = np.nan
TABLE = pl.DataFrame({"site": ["a_1", "b, c"] * (SIZE // 2), "x": VALUES}, nan_to_null=True)


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(lines, "_BLOCK", 600_000)
    monkeypatch.setattr(npy, "_NPY_CHUNK_BYTES", 200_000)
    monkeypatch.setattr(gather, "HELD_ROWS", 50_000)
    monkeypatch.setattr(gather, "_BATCH_ROWS", 30_000)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.csv", TABLE.write_csv),
        ("b.csv", lambda path: TABLE.write_csv(path, separator=";", decimal_comma=True)),
        ("c.csv", lambda path: TABLE.select("x").write_csv(path, null_value='""')),
        ("a.parquet", TABLE.write_parquet),
        ("a.npy", lambda path: np.save(path, VALUES)),
    ],
)
def test_a_streamed_file_gives_the_fit_of_its_values(tmp_path, name, write):
    write(tmp_path / name)
    np.testing.assert_array_equal(read([tmp_path / name], Choice()).data, VALUES)
    sketch = read([tmp_path / name], Choice(), pm.Sketch).data
    expected = pm.fit(VALUES, 2)
    assert (sketch.n, sketch.missing) == (expected.n, SIZE - expected.n)
    assert (abs(pm.fit(sketch, 2).means - expected.means) < 0.01 * expected.stderr.means).all()


def test_plain_rows_are_parsed_in_bulk_with_their_labels(tmp_path, monkeypatch):
    TABLE.write_csv(tmp_path / "a.csv")
    one_by_one = []
    monkeypatch.setattr(rows.RowReader, "_is_data", lambda _, row: one_by_one.append(row) or True)
    reading = read([tmp_path / "a.csv"], Choice(label="site"))
    assert reading.labels.tolist() == TABLE["site"].to_list()
    assert len(one_by_one) < SIZE / 5


@pytest.mark.parametrize("row", ["a,1_0", "a,+-1", "a,nan(1)", "Total,5", "a,1,5", "a", 'a,"1'])
def test_a_bad_row_deep_in_a_file_is_named_by_its_line(tmp_path, row):
    text = TABLE.write_csv().split("\n")
    text[50_000:50_000] = ["", "# pause"]
    text[149_999] = row
    (tmp_path / "a.csv").write_text("\n".join(text))
    with pytest.raises(pm.InputError, match="line 150,000"):
        read([tmp_path / "a.csv"], Choice(), pm.Sketch)


def test_rows_that_must_be_held_have_a_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(gather, "MOST_HELD_CELLS", 1000)
    np.save(tmp_path / "a.npy", VALUES)
    with pytest.raises(pm.InputError, match="limit is 1,000 cells"):
        read([tmp_path / "a.npy"], Choice())


@pytest.mark.parametrize("row", ["  {:>8}\t {!r:>25} \n", "{},{!r}\r\r\n"])
def test_aligned_columns_and_empty_lines_are_parsed_in_bulk(tmp_path, monkeypatch, row):
    text = "".join(row.format(*cells) for cells in enumerate(VALUES.tolist()))
    (tmp_path / "a.txt").write_bytes(text.replace("\t", "", 2000).encode())
    one_by_one, is_data = [], rows.RowReader._is_data
    monkeypatch.setattr(
        rows.RowReader, "_is_data", lambda *given: one_by_one.append(1) or is_data(*given)
    )
    np.testing.assert_array_equal(read([tmp_path / "a.txt"], Choice(["2"])).data, VALUES)
    assert len(one_by_one) < SIZE / 4


def test_files_of_two_precisions_and_their_weights_all_reach_the_sketch(tmp_path):
    x = np.nan_to_num(VALUES)
    paths = [tmp_path / f"{kind}.npy" for kind in ("f4", "f8", "i4")]
    for path in paths:
        np.save(path, np.c_[x, np.full(SIZE, 2)].astype(path.stem))
    points = read(paths, Choice(["1"], weight="2"), pm.Sketch).data.points
    assert points.weights.sum() == pytest.approx(6 * SIZE)
    total = 2 * sum(x.astype(path.stem).sum(dtype=float) for path in paths)
    assert points.weights @ points.values == pytest.approx(total, rel=1e-9)
