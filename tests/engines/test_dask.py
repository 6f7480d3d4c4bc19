from decimal import Decimal

import dask
import dask.array as da
import dask.dataframe as dd
import dask.threaded
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import pcfmix as pm
from pcfmix.engines import column_count, distributed_rows, is_distributed
from tests.engines.checks import (
    COUNTS,
    TABLE,
    VALUES,
    assert_fits_alike,
    assert_holds_exactly,
    assert_tables_fit_alike,
    column_sums,
    die_once,
    listening_addresses,
)
from tests.oracles import errors_apart, mix

pytestmark = pytest.mark.usefixtures("client")
FRAME = pd.DataFrame({"w": COUNTS, "x": VALUES})


def test_the_cluster_listens_on_loopback_only():
    assert listening_addresses() == {"127.0.0.1"}


def test_collections_are_told_from_other_data():
    frame = dd.from_pandas(FRAME[:9], 2)
    collections = [da.ones(9), da.ones((9, 3)), frame, frame.x]
    assert [column_count(data) for data in collections] == [1, 3, 2, 1]
    assert column_count(frame, "w") == 1
    assert all(map(is_distributed, collections))
    assert not any(map(is_distributed, [VALUES, FRAME, [1.0], pm.Sketch()]))


@pytest.mark.parametrize("is_sorted", [False, True])
@pytest.mark.parametrize("chunks", [15_000, ((0, 550_000, 0, 1, 49_999, 0),)])
def test_any_partitions_give_the_fit_in_memory(chunks, is_sorted):
    array = da.from_array(np.sort(VALUES) if is_sorted else VALUES, chunks)
    assert_fits_alike(array, VALUES)


@pytest.mark.parametrize("sigma", [1e-3, 1e-5])
def test_a_narrow_peak_in_a_partition_of_its_own_is_read_again_in_focus(sigma):
    broad, narrow = mix(1_200_000, [1], [0], [1]), mix(30_000, [1], [0.5], [sigma], seed=1)
    array = da.concatenate([da.from_array(broad, 600_000), narrow])
    expected = pm.fit(np.random.default_rng(2).permutation(np.r_[broad, narrow]), 2)
    assert errors_apart(pm.fit(array, 2), *expected.mixture.parameters.T) < 0.01


def test_k_is_chosen_for_a_series():
    chosen = pm.select(dd.from_pandas(pd.Series(TABLE[:, 0]), 3), [1, 2, 3]).best
    assert errors_apart(chosen, *pm.select(TABLE[:, 0], [1, 2, 3]).best.mixture.parameters.T) < 0.01


def test_the_scheduler_changes_nothing():
    array = da.from_array(VALUES, 15_000)
    # Given by name, a local scheduler makes old Dask warn that the module has a client.
    with dask.config.set(scheduler=dask.threaded.get):
        local = pm.sketch(array)
    assert np.array_equal(pm.sketch(array).points, local.points)


def test_weights_come_in_every_form():
    small = FRAME[:3000]
    expected = pm.sketch(small.x, small.w).points
    frame, array = dd.from_pandas(small, 4), da.from_array(small.x.to_numpy(), 700)
    counts = da.from_array(small.w.to_numpy(), 1100)
    shuffled, used = frame.shuffle("x"), frame[frame.w > 0]
    for data, weights in [
        (frame, "w"),
        (frame.x, frame.w),
        (frame[["x"]], counts),
        (shuffled.x, shuffled.w),
        (array, counts),
        (array[:, None], small.w.to_numpy()),
        (array, frame.w),
        (used.x.values, used.w.values),
    ]:
        assert np.array_equal(pm.sketch(data, weights).points, expected)


@pytest.mark.parametrize("dtype", ["Int16", "float32", "int64[pyarrow]", "decimal", "object"])
def test_nulls_are_missing_in_every_type_of_number(dtype):

    cells = [3, None, 1, 3, None, None]
    if dtype in ("decimal", "object"):
        cells = [cell and Decimal(cell) for cell in cells]
    kind = pd.ArrowDtype(pa.decimal128(9, 2)) if dtype == "decimal" else dtype
    with dask.config.set({"dataframe.convert-string": False}):
        series = dd.from_pandas(pd.Series(cells, dtype=kind), 3)
    assert_holds_exactly(pm.sketch(series), [1, 3], [1, 2], missing=3)


def test_masks_and_a_window_are_respected():
    array = da.ma.masked_equal(da.arange(6, chunks=2), 2)
    sketch = pm.sketch(array, window=(1, 4))
    assert_holds_exactly(sketch, [1, 3, 4], [1, 1, 1], missing=1)
    assert (sketch.outside, sketch.window) == (2, (1, 4))


def test_bad_input_names_its_cause():
    frame = dd.from_pandas(FRAME[:9].assign(name="a", day=pd.Timestamp(0)), 3)
    for data, weights, cause in [
        (frame.name, None, "'name' must hold real numbers"),
        (frame.day, None, "'day' must hold real numbers"),
        (da.from_array(np.array(["a", "b"])), None, "text"),
        (frame[["x", "w"]], None, "one column"),
        (frame[["x", "w"]], "v", "must name exactly one column"),
        (frame[["w"]], "w", "no column of values"),
        (frame.x, frame.w.repartition(npartitions=1), "partitioned as the data are"),
        (frame.x, frame.w[frame.w > 0], "partitioned as the data are"),
        (da.ones(9), da.ones(8), "8 entries for 9 values"),
        (da.ones(9), -da.ones(9), "numbers from 0"),
        (da.ones(9), "w", "no named columns"),
        (da.ones((2, 2, 2)), None, "shape"),
        (da.full(9, np.inf), None, "infinite"),
    ]:
        with pytest.raises(pm.InputError, match=cause):
            pm.sketch(data, weights)


def test_several_columns_are_added_up_and_sampled():
    order = np.argsort(TABLE[:, 0])
    table, counts = TABLE[order], 1 + 9 * (TABLE[order, 0] > 2)
    rows = distributed_rows(da.from_array(table, ((0, 90_000, 0, 10_000), 1)), counts)
    sums = np.r_[counts.sum(), counts @ table]
    np.testing.assert_allclose(rows.total(column_sums), sums, rtol=1e-12)
    sample = rows.subsample(20_000)
    assert len(sample.values) == 20_000
    assert np.array_equal(sample.values, rows.subsample(20_000).values)
    sampled = column_sums(sample)
    np.testing.assert_allclose(sampled / sampled[0], sums / sums[0], atol=0.05)
    everything = rows.subsample(100_000)
    assert np.array_equal(np.c_[everything.values, everything.weights], np.c_[table, counts])


def test_several_sorted_columns_give_the_fit_in_memory():
    ordered = da.from_array(TABLE[np.argsort(TABLE[:, 0])], ((0, 60_000, 0, 40_000), 2))
    assert_tables_fit_alike(ordered)
    counts = COUNTS[: len(TABLE)]
    frame = pd.DataFrame({"a": TABLE[:, 0], "w": counts, "b": TABLE[:, 1]})
    assert_tables_fit_alike(dd.from_pandas(frame, 3), "w", counts)


def test_a_worker_killed_during_the_pass_changes_nothing(tmp_path):
    marker = tmp_path / "killed"

    def fatal_midway(block, block_id=None):
        if block_id == (20,):
            die_once(marker)
        return block

    array = da.from_array(VALUES, 15_000)
    sketch = pm.sketch(array.map_blocks(fatal_midway, meta=VALUES[:0]))
    assert marker.exists()
    assert np.array_equal(sketch.points, pm.sketch(array).points)
