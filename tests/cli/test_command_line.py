import json
import os
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy.stats import norm
from typer.testing import CliRunner

import pcfmix as pm
from pcfmix.cli.main import app


def run(command, stdin=None):
    return CliRunner().invoke(app, shlex.split(command), stdin, catch_exceptions=False)


def fitted(command, stdin=None):
    result = run(f"fit {command} --json", stdin)
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


@pytest.fixture
def values(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run("simulate --means -2,2 --weights 1,3 --n 2e3 --seed 4 -o x.csv").exit_code == 0
    return np.loadtxt("x.csv", skiprows=1)


def test_the_crabs_and_old_faithful(real_data, monkeypatch):
    monkeypatch.chdir(real_data)
    crabs = run("fit pearson_crabs.csv -k 2").stdout
    assert "0.6326 ± 0.0062" in crabs
    assert "0.6547 ± 0.0018" in crabs
    command = [sys.executable, "-m", "pcfmix", "fit", "faithful.csv", "-c", "waiting", "-k", "2"]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", check=True)
    assert "54.61 ± 0.70" in done.stdout
    assert "80.09 ± 0.50" in done.stdout
    assert "272 rows of column 'waiting'" in done.stderr


def test_simulate_writes_every_digit_of_a_seeded_sample(values):
    assert (values == pm.Mixture([-2, 2], 1, [1, 3]).sample(2000, 4)).all()
    printed = run("simulate --means -2,2 --weights 1,3 --n 2000 --seed 4").stdout
    assert printed == Path("x.csv").read_text()


@pytest.mark.parametrize(
    ("command", "function"),
    [
        ("fit x.csv -k 2", lambda x: pm.fit(x, 2)),
        ("fit x.csv", pm.select),
        (
            "fit x.csv -k 1-4 --sigma 1 --criterion icl",
            lambda x: pm.select(x, range(1, 5), sigma=1, criterion="icl"),
        ),
        (
            "fit x.csv -k 2 --sigma 1 --weights equal --method moments --confidence 0.9",
            lambda x: pm.fit(x, 2, sigma=1, weights="equal", method="moments", confidence=0.9),
        ),
        (
            "fit x.csv --means -2,free --window -3 none --censor ,3 --ties none",
            lambda x: pm.fit(x, means=[-2, None], window=(-3, None), censor=(None, 3), ties=None),
        ),
        (
            "plan x.csv -k 2 --means ladder --window -3, --n 1e5",
            lambda x: pm.plan(pm.fit(x, 2, means="ladder", window=(-3, None)), n=10**5),
        ),
        (
            "plan --means 0,8 --known-means 0,free --errors 0.5 --window -1, --n 1e5",
            lambda _: pm.plan(
                pm.Mixture([0, 8]), n=10**5, means=[0, None], errors=0.5, window=(-1, None)
            ),
        ),
        ("plan x.csv -k 2 --precision 0.01", lambda x: pm.plan(pm.fit(x, 2), 0.01)),
        (
            "plan --means 0,8 --weights 1,3 --sigma 2 --n 1e6 --of all",
            lambda _: pm.plan(pm.Mixture([0, 8], 2, [1, 3]), n=10**6, sigma=2, of="all"),
        ),
    ],
)
def test_commands_print_what_the_functions_return(values, command, function):
    expected = function(values)
    assert (
        json.loads(run(f"{command} --json").stdout, parse_constant=pytest.fail)
        == expected.to_dict()
    )
    assert run(command).stdout == f"{expected}\n"


def test_a_column_of_frequencies(tmp_path):
    (tmp_path / "a.csv").write_text("x,times\n1,3\n2,1\n")
    fit = json.loads(run(f"fit {tmp_path / 'a.csv'} -k 1 --sample-weight times --json").stdout)
    assert (fit["n"], fit["means"]) == (4, [pytest.approx(1.25)])


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("fit nothing.csv -k 2", "does not exist"),
        ("fit x.csv -k 0", "k must be"),
        ("fit x.csv -k two", "-k must be"),
        ("fit x.csv -k 2 -c x -c X", "named twice"),
        ("fit x.csv ./x.csv", "given twice"),
        ("fit x.csv --window 5", "--window must be"),
        ("fit x.csv --means 0,a", "--means must list"),
        ("fit x.csv --assign ./x.csv", "is an input"),
        ("fit x.csv --assign out.txt", "must end in"),
        ("sketch x.csv -o x.csv", "is an input"),
        ("sketch x.csv -o y.csv", "named like a data file"),
        ("merge x.csv -o a.sketch", "not a pcfmix sketch"),
        ("fit x.csv -k 2 -c '\x1b[2J'", r"'\x1b[2J'"),
        ("fit x.csv --method moments", "needs k"),
        ("plan", "--means"),
        ("plan --means 0,a", "--means must be"),
        ("simulate --means 0 --n 5 -o x.csv", "exists already"),
        ("simulate --means 0 --n 5 -o nowhere/x.csv", "cannot write"),
    ],
)
def test_bad_input_exits_2_with_the_cause_and_changes_no_file(values, command, cause):
    result = run(command)
    assert (result.exit_code, result.stdout) == (2, "")
    assert cause in result.stderr
    assert (np.loadtxt("x.csv", skiprows=1) == values).all()


@pytest.mark.parametrize(
    ("flags", "keywords"),
    [
        ("", {}),
        ("--window -5,8 --censor ,3", {"window": (-5, 8), "censor": (None, 3)}),
        ("--window -5 -1e-2 --censor=-4:", {"window": (-5, -0.01), "censor": (-4, None)}),
        ("--censor 0 none --errors 0.5", {"censor": (0, None), "errors": 0.5}),
        ("--means -2,free --sigma ,1", {"means": [-2, None], "sigma": [None, 1]}),
        ("--means Ladder --weights .3,.7", {"means": "ladder", "weights": [0.3, 0.7]}),
        ("--background none --step 0.1", {"background": None, "step": 0.1}),
        ("--step none --shape diag --sigma 2", {"step": None, "shape": "diag", "sigma": 2}),
    ],
)
def test_only_the_given_options_are_passed_on(values, monkeypatch, flags, keywords):
    calls, result = [], pm.fit(values, 2)
    monkeypatch.setattr(pm, "fit", lambda _, k, **given: calls.append((k, given)) or result)
    assert run(f"fit {flags} x.csv -k 2").exit_code == 0
    assert calls == [(2, keywords)]


def test_standard_input_and_several_files_give_the_fit_of_the_whole(values):
    lines = Path("x.csv").read_text().splitlines(keepends=True)
    Path("a.csv").write_text("".join(lines[:501]))
    np.save("b.npy", values[500:])
    expected = pm.fit(values, 2).to_dict()
    assert fitted("- -k 2", "".join(lines).encode("utf-16")) == expected
    assert fitted("a.csv b.npy -c 1 -k 2") == expected


def test_merged_sketches_are_accepted_in_place_of_the_values(values):
    np.save("a.npy", values[:500])
    np.save("b.npy", values[500:])
    for command in (
        "sketch a.npy -o a.sketch",
        "sketch b.npy -o b",
        "merge a.sketch b -o c.sketch",
    ):
        assert run(command).exit_code == 0
    means = pytest.approx(pm.fit(values, 2).means, abs=1e-6)
    assert fitted("c.sketch -k 2")["means"] == means
    assert fitted("a.sketch b.npy -k 2")["means"] == means
    assert fitted("c.sketch")["k"] == 2
    plans = [run(f"plan {name} -k 2 --precision 0.1").stdout for name in ("c.sketch", "x.csv")]
    assert plans[0] == plans[1] != ""


@pytest.mark.parametrize(("name", "load"), [("o.csv", pl.read_csv), ("o.pq", pl.read_parquet)])
def test_assignments_match_the_input_row_for_row(values, name, load):
    cells = [*map(str, values[:5]), "NA", "", *map(str, values[5:])]
    Path("gaps.csv").write_text("\n".join(["component", *cells, "", ""]))
    fit = fitted(f"gaps.csv -k 2 --assign {name}")
    table = load(name)
    assert table["component"].is_null().arg_true().to_list() == [5, 6]
    table = table.drop_nulls()
    terms = fit["weights"] * norm.pdf(values[:, None], fit["means"], fit["sigmas"])
    assert table[:, 0].to_list() == values.tolist()
    assert table["component"].to_list() == (terms.argmax(axis=1) + 1).tolist()
    np.testing.assert_allclose(table["posterior_2"], terms[:, 1] / terms.sum(axis=1))


def test_assignments_allow_for_each_rows_error(real_data, tmp_path):
    options = f"--errors 's[t]' --sigma 0 -k 2 --assign {tmp_path}/o.csv"
    fit = fitted(f"{real_data}/raw/LudwigMixture.csv {options}")
    ages, errors = np.loadtxt(real_data / "ludwig_ages.csv", delimiter=",", skiprows=1).T
    assert fit == pm.fit(ages, 2, errors=errors, sigma=0).to_dict()
    terms = fit["weights"] * norm.pdf(ages[:, None], fit["means"], errors[:, None])
    found = pl.read_csv(tmp_path / "o.csv")["posterior_1"]
    np.testing.assert_allclose(found, terms[:, 0] / terms.sum(axis=1))


def test_a_streamed_fit_in_a_window_matches_the_fit_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr("pcfmix.files.gather.HELD_ROWS", 1000)
    x = pm.Mixture([0, 3]).sample(600_000, 1)
    np.save(tmp_path / "x.npy", x)
    streamed = fitted(f"{tmp_path}/x.npy -k 2 --window -0.5,4")
    held = pm.fit(x, 2, window=(-0.5, 4))
    assert streamed["n"] == held.n
    assert (abs(streamed["means"] - held.means) < 0.01 * held.stderr.means).all()


def test_a_small_fit_imports_nothing_slow(values):
    command = [sys.executable, "-X", "importtime", "-m", "pcfmix", "fit", "x.csv", "-k", "2"]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "numba" in imported
    assert not imported & {"duckdb", "matplotlib", "pandas", "pyarrow", "rich", "scipy.stats"}


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_and_a_closed_pipe_end_quietly_and_leave_no_file(tmp_path):
    command = [sys.executable, "-m", "pcfmix", "simulate", "--means", "0", "--n", "1e9"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*command, "-o", tmp_path / "a.csv"], **pipes) as writing:
        while not list(tmp_path.iterdir()) and writing.poll() is None:
            time.sleep(0.02)
        writing.send_signal(signal.SIGINT)
        assert (writing.communicate(timeout=30), writing.returncode) == ((b"", b""), 130)
    assert not list(tmp_path.iterdir())
    with subprocess.Popen(command, **pipes) as printing:
        assert printing.stdout.readline() == b"x\n"
        printing.stdout.close()
        assert printing.stderr.read() == b""


@pytest.mark.skipif(os.name != "posix", reason="sends SIGINT")
def test_ctrl_c_ends_a_library_call_that_never_returns():
    code = (
        "import hashlib, os, signal, threading; from pcfmix.cli.console import stop_on_signals;"
        "stop_on_signals(); threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start();"
        "hashlib.pbkdf2_hmac('sha512', b'a', b'b', 2**31 - 1)"
    )
    assert subprocess.run([sys.executable, "-c", code], timeout=60).returncode == 130


def test_row_43_a_histogram_on_a_log_scale(real_data, monkeypatch):
    monkeypatch.chdir(real_data / "cases")
    fit = fitted("log_spaced.csv -c centre --counts count -k 2 --log")
    np.testing.assert_allclose(
        [fit["weights"], fit["medians"]], [[0.299, 0.701], [3.24, 36.4]], 0.004
    )


def test_a_family_is_simulated_fitted_assigned_and_planned(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    guess = "--means 0,9 --family skewed --set tail=0.5 --set skew=0.8,-0.8"
    assert run(f"simulate {guess} --n 3000 -o x.csv").exit_code == 0
    fit = fitted("x.csv --assign parts.csv")
    assert (fit["family"], fit["k"], fit["verdicts"]) == ("skewed", 2, ["yes", "yes"])
    assert pl.read_csv("parts.csv")["posterior_1"].mean() == pytest.approx(fit["weights"][0], 1e-4)
    assert fitted("x.csv --family gaussian")["k"] > 2
    plans = [
        json.loads(run(f"plan {source} --precision 0.02 --json").stdout)
        for source in (guess, "x.csv")
    ]
    assert plans[0]["n"] == pytest.approx(plans[1]["n"], 0.3)
    assert "below 0" in run("fit x.csv --log").stderr
