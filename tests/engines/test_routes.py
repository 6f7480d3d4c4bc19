"""The same data give the same fit, by every route, in every type, under every option."""

import json

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import pcfmix as pm
from pcfmix.files import gather
from tests.cli.test_command_line import run
from tests.engines.checks import SPARKS_OWN_WARNINGS
from tests.oracles import mix

pytestmark = SPARKS_OWN_WARNINGS

# In float32 and float16, 0.1 and 0.7 round opposite ways.
LOW, HIGH = 0.1, 0.7
RAW = mix(40_000, [1, 1], [0.25, 0.65], [0.1, 0.1])
# The values, and the options for them.
CASES = {
    "plain": (RAW, {}),
    "pile-up": (RAW.clip(None, HIGH), {}),
    "clipped": (RAW.clip(LOW, HIGH), {"censor": (LOW, HIGH)}),
    "clipped the other way": (RAW.clip(0.2, 0.6), {"censor": (0.2, 0.6)}),
    "censored": (RAW, {"censor": (LOW, HIGH)}),
    "rounded and censored": (RAW.round(2), {"censor": (LOW, HIGH)}),
    "two digits": (np.array([float(f"{value:.2g}") for value in RAW + 0.6]), {}),
    "window": (RAW, {"window": (LOW, HIGH)}),
    "rounded in a window": (RAW.round(2), {"window": (0.14, 0.6)}),
    "both, with an error": (
        RAW.round(2),
        {"window": (0.14, None), "censor": (None, HIGH), "errors": 0.03},
    ),
}
TYPES = ["f8", "f4", ">f4", "f4 widened", "f2", "i2", "f4 %.9g", "f4 %.8f"]


def scaled(option):
    return (
        tuple(map(scaled, option)) if isinstance(option, tuple) else option and round(1000 * option)
    )


def typed(case, dtype):
    values, options = CASES[case]
    if dtype == "i2":
        return np.rint(1000 * values).astype(dtype), {n: scaled(o) for n, o in options.items()}
    stored = values.astype(dtype.split()[0])
    if "%" in dtype:
        return np.strings.mod(dtype.split()[1], stored.astype("f8")).astype("f8"), options
    return stored.astype("f8") if "widened" in dtype else stored, options


def native(x):
    return x.astype(x.dtype.newbyteorder("="))


def as_table(x):
    return pa.table({"x": native(x)})


def sketched(x, options, folder, window=None):
    pieces = (pm.sketch(part, window=window) for part in np.array_split(x, 3))
    sum(pieces).save(folder / "x.sketch")
    return pm.fit(pm.Sketch.load(folder / "x.sketch"), 2, **options)


def by_command(path, options):
    given = (f"--{name} {','.join(map(str, np.ravel(value)))}" for name, value in options.items())
    result = run(f"fit {path} -k 2 --json {' '.join(given)}")
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def from_npy(x, options, folder):
    np.save(folder / "x.npy", x)
    return by_command(folder / "x.npy", options)


def from_text(x, options, folder):
    np.savetxt(folder / "x.csv", x)
    return by_command(folder / "x.csv", options)


def from_parquet(x, options, folder):
    (folder / "parts").mkdir()
    for at, part in enumerate(np.array_split(x, 2)):
        pq.write_table(as_table(part), folder / "parts" / f"part.{at}.parquet")
    return by_command(folder / "parts", options)


def jointly(x, options, _):
    return pm.fit_many([x], 2, joint=True, **options)[0]


ROUTES = {
    "list": lambda x, options, _: pm.fit(x.tolist(), 2, **options),
    "pandas": lambda x, options, _: pm.fit(pd.DataFrame({"x": native(x)}), 2, **options),
    "polars": lambda x, options, _: pm.fit(pl.DataFrame({"x": native(x)}), 2, **options),
    "arrow": lambda x, options, _: pm.fit(as_table(x), 2, **options),
    "batch": lambda x, options, _: pm.fit_many([x, x[:99].astype("f8")], 2, **options)[0],
    "joint": jointly,
    "sketch": sketched,
    "sketch with its window": lambda x, o, folder: sketched(x, o, folder, o.get("window")),
    "dask array": lambda x, options, _: pm.fit(da.from_array(x, 15_000), 2, **options),
    "dask frame": lambda x, o, _: pm.fit(dd.from_dict({"x": native(x)}, 3), 2, **o),
    "npy": from_npy,
    "streamed npy": from_npy,
    "streamed text": from_text,
    "streamed parquet": from_parquet,
}


def assert_same(found, expected):
    found = (
        found
        if isinstance(found, dict)
        else {
            "n": found.n,
            **{name: getattr(found, name) for name in ("weights", "means", "sigmas", "set_aside")},
        }
    )
    assert (found["n"], found["set_aside"]) == (expected.n, expected.set_aside)
    for name in ("weights", "means", "sigmas"):
        gaps = np.abs(found[name] - getattr(expected, name)) / getattr(expected.stderr, name)
        assert gaps.max() < 0.01, name


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("dtype", TYPES)
def test_every_route_gives_the_fit_in_memory(route, dtype, tmp_path_factory, monkeypatch, subtests):
    if "streamed" in route:
        monkeypatch.setattr(gather, "HELD_ROWS", 1000)
    for case in CASES:
        x, options = typed(case, dtype)
        with subtests.test(case):
            assert_same(
                ROUTES[route](x, options, tmp_path_factory.mktemp("x")), pm.fit(x, 2, **options)
            )


@pytest.mark.parametrize("dtype", ["f8", "f4", "i2"])
@pytest.mark.parametrize("case", ["clipped", "censored", "rounded in a window"])
def test_spark_gives_the_fit_in_memory(spark, case, dtype, tmp_path):
    x, options = typed(case, dtype)
    pq.write_table(as_table(x), tmp_path / "x.parquet")
    assert_same(
        pm.fit(spark.read.parquet(str(tmp_path / "x.parquet")), 2, **options),
        pm.fit(x, 2, **options),
    )


@pytest.mark.parametrize("case", CASES)
def test_single_precision_gives_the_fit_of_double(case):
    single, options = typed(case, "f4")
    assert_same(pm.fit(single, 2, **options), pm.fit(CASES[case][0], 2, **options))


@pytest.mark.parametrize("route", ["dask array", "streamed npy"])
def test_limits_that_cut_through_a_long_column_are_exact(route, tmp_path, monkeypatch):
    monkeypatch.setattr(gather, "HELD_ROWS", 1000)
    x = mix(1_200_000, [1, 1], [0.25, 0.65], [0.1, 0.1]).astype("f4")
    options = {"window": (LOW, None), "censor": (None, 0.613)}
    assert_same(ROUTES[route](x, options, tmp_path), pm.fit(x, 2, **options))


@pytest.mark.parametrize("dtype", ["f4", ">f4", "f4 widened", "f2", "f4 %.9g"])
def test_a_value_at_a_limit_is_assigned_as_one(dtype, tmp_path):
    np.save(tmp_path / "x.npy", typed("clipped the other way", dtype)[0][:4000])
    np.save(tmp_path / "y.npy", typed("clipped the other way", "f8")[0][:4000])
    for name in "xy":
        limits = "--window 0.2, --censor ,0.6 --step none --ties none"
        command = f"fit {tmp_path / name}.npy -k 2 {limits} --assign {tmp_path / name}.csv"
        assert run(command).exit_code == 0
    found, expected = (pd.read_csv(tmp_path / f"{name}.csv")["posterior_2"] for name in "xy")
    assert found.notna().all() and np.median(np.abs(found - expected)) < 1e-3
    assert found.max() == pytest.approx(expected.max(), abs=1e-3)


def test_the_clipped_sample_has_its_true_mean():
    r = np.random.default_rng(0)
    x = np.minimum(r.normal(np.where(r.random(10**5) < 0.5, 0.3, 0.65), 0.1), 0.7).astype("f4")
    assert pm.fit(pm.sketch(x), 2, censor=(None, 0.7)).means[1] == pytest.approx(0.651, abs=5e-4)


def test_a_limit_is_not_moved_for_values_that_were_never_narrow():
    counts = np.random.default_rng(0).poisson(3.0, 2000).astype("f8")
    assert pm.sketch(counts, window=(1e-300, None)).outside == np.count_nonzero(counts == 0)
    assert pm.sketch(counts, window=(1 + 1e-9, None)).outside == np.count_nonzero(counts <= 1)
    seconds = 1.7e9 + np.arange(4000.0)
    assert pm.sketch(seconds, window=(None, 1.7e9 + 100)).n == 101
    assert pm.sketch(np.arange(1024) / 1024, window=(None, 0.7)).n == 717


@pytest.mark.parametrize("form", ["%.9g", "%.8g", "%.8f", "%.10f", "%.15g", "%.17g"])
@pytest.mark.parametrize("dtype", ["f4", "f2"])
@pytest.mark.parametrize("case", ["clipped", "clipped the other way", "rounded in a window"])
def test_a_trip_through_text_changes_no_fit(case, dtype, form):
    (narrow, options), (printed, _) = typed(case, dtype), typed(case, f"{dtype} {form}")
    assert_same(pm.fit(printed, 2, **options), pm.fit(narrow, 2, **options))


def test_one_printed_value_at_a_limit_is_found_among_many():
    x = np.random.default_rng(0).uniform(0.8, 2, 100_000).astype("f4")
    x[1] = 0.7
    printed = np.strings.mod("%.9g", x.astype("f8")).astype("f8")
    assert pm.sketch(printed, window=(0.7, None)).outside == 0


def test_a_limit_is_not_moved_for_printed_values_that_were_never_narrow():
    x = np.random.default_rng(0).uniform(0.8, 2, 1000)
    assert pm.sketch(np.r_[x.round(8), 0.69999999], window=(0.7, None)).outside == 1
    assert pm.sketch(np.r_[x.round(2), 0.7], window=(0.70000001, None)).outside == 1
    assert pm.sketch(np.r_[x.round(4) - 2, 0.7002], window=(None, 0.7)).outside == 1
