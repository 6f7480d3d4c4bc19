import os
import signal
import threading
import time

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import pcfmix as pm
from pcfmix.engines import column_count, distributed_rows, is_distributed
from tests.api.test_documentation import ROOT, blocks
from tests.engines.checks import (
    COUNTS,
    SPARKS_OWN_WARNINGS,
    TABLE,
    VALUES,
    assert_fits_alike,
    assert_holds_exactly,
    assert_tables_fit_alike,
    column_sums,
    die_once,
    listening_addresses,
)
from tests.multivariate.test_annotations import FRAME

pytestmark = SPARKS_OWN_WARNINGS


def frame_of(spark, path, **columns):
    pq.write_table(pa.table(columns), path)
    return spark.read.parquet(str(path))


@pytest.fixture(scope="module")
def frame(spark, tmp_path_factory):
    return frame_of(spark, tmp_path_factory.mktemp("data") / "a.parquet", w=COUNTS, x=VALUES)


def test_the_session_listens_on_loopback_only(frame):
    assert listening_addresses() == {"127.0.0.1"}


def test_a_frame_is_told_from_other_data(frame):
    assert is_distributed(frame)
    assert (column_count(frame), column_count(frame, "w")) == (2, 1)


def test_sorted_partitions_give_the_fit_in_memory(frame):
    ordered = frame.select("x").repartitionByRange(4, "x").sortWithinPartitions("x")
    assert_fits_alike(ordered, VALUES)


def test_empty_partitions_and_weights_give_the_fit_in_memory(frame):
    assert_fits_alike(frame.repartition(7, "w"), VALUES, "w", COUNTS)


@pytest.mark.parametrize("kind", ["smallint", "float", "decimal(9, 2)"])
def test_nulls_are_missing_in_every_type_of_number(spark, kind):
    cells = spark.sql(f"select cast(x as {kind}) as `a.b` from values 3, null, 1, 3, 9 as t(x)")
    sketch = pm.sketch(cells, window=(None, 3))
    assert_holds_exactly(sketch, [1, 3], [1, 2], missing=1)
    assert sketch.outside == 1


def test_the_documented_example_runs(spark, tmp_path):
    names = {"pm": pm}
    exec(next(b for b in blocks(ROOT / "docs/large-data.md", "python") if "spark" in b), names)
    frame_of(spark, tmp_path / "a.parquet", length=TABLE[:500, 0], count=COUNTS[:500])
    found = names["fit_lengths"](spark, str(tmp_path / "a.parquet"))
    assert found.loglik == pm.fit(TABLE[:500, 0], 2, sample_weight=COUNTS[:500]).loglik


def test_no_rows_give_an_empty_sketch(frame):
    assert pm.sketch(frame.select("x").limit(0)).n == 0


def test_bad_input_names_its_cause(spark):
    numbers = spark.range(0, 9, 1, 2)
    for columns, weights, cause in [
        (["'1.5' as name"], None, "'name' must hold real numbers, but its type is string"),
        (["id", "id as b"], None, "one column"),
        (["id"], "w", "must name exactly one column"),
        (["id"], np.ones(9), "must name one of its columns"),
        (["id", "nullif(id, 7) as w"], "w", "sample_weight must be numbers"),
        (["double('inf')"], None, "infinite"),
    ]:
        with pytest.raises(pm.InputError, match=cause):
            pm.sketch(numbers.selectExpr(*columns), weights)


def test_several_columns_are_added_up_and_fitted(spark, tmp_path):
    counts = COUNTS[: len(TABLE)]
    table = frame_of(spark, tmp_path / "a.parquet", a=TABLE[:, 0], w=counts, b=TABLE[:, 1])
    rows = distributed_rows(table.repartition(3, "w"), "w")
    assert (rows.d, rows.names) == (2, ("a", "b"))
    sums = np.r_[counts.sum(), counts @ TABLE]
    np.testing.assert_allclose(rows.total(column_sums), sums, rtol=1e-12)
    assert_tables_fit_alike(table.repartition(3, "w").cache(), "w", counts)


def test_a_worker_killed_during_the_pass_changes_nothing(frame, tmp_path):
    marker = tmp_path / "killed"

    def fatal_midway(batches):
        for number, batch in enumerate(batches):
            if number == 5:
                die_once(marker)
            yield batch

    values = frame.select("x")
    sketch = pm.sketch(values.mapInArrow(fatal_midway, values.schema))
    assert marker.exists()
    assert np.array_equal(sketch.points, pm.sketch(values).points)


def test_an_interrupt_cancels_the_job(spark):
    jobs = spark.sparkContext.statusTracker().getActiveJobsIds

    def wait_until(is_running):
        for _ in range(600):
            if bool(jobs()) == is_running:
                return True
            time.sleep(0.05)
        return False

    def interrupt():
        if wait_until(True):
            os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        pm.sketch(spark.range(0, 10**10, 1, 1000))
    assert wait_until(False)


def test_errors_and_labels_by_name(spark):
    options = {"errors": ["ex", "ey"], "labels": "kind"}
    found = pm.fit(spark.createDataFrame(pa.Table.from_pandas(FRAME)), 2, **options)
    np.testing.assert_allclose(found.sigmas, pm.fit(FRAME, 2, **options).sigmas, rtol=1e-3)
