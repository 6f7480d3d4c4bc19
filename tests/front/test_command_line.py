import json
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import pcfmix as pm
from pcfmix.cli.main import app


def run(command):
    return CliRunner().invoke(app, shlex.split(command), catch_exceptions=False)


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
        ("fit x.csv -k 2 -c x -c y", "one column"),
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
