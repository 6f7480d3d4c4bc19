"""No input is overwritten, and outputs are written whole and together, or not at all."""

import errno
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import pcfmix as pm
from tests.front.test_command_line import run

X = pm.Mixture([0, 5]).sample(400, 0)
posix = pytest.mark.skipif(os.name != "posix", reason="needs links, modes and limits")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savetxt("x.csv", np.c_[X, np.arange(400) % 2], "%.6f", ",", header="x,g", comments="")


def contents():
    return {path.name: path.read_bytes() for path in Path().iterdir() if path.exists()}


@posix
@pytest.mark.parametrize("link", [os.link, os.symlink])
@pytest.mark.parametrize(
    "command",
    [
        "fit x.csv -c x --assign o.csv",
        "fit x.csv -c x --by g -o o.csv",
        "fit x.csv -c x --report o.html",
        "plan x.csv -c x --plot o.png",
        "sketch x.csv -c x -o o.sketch",
        "merge x.csv -o o.sketch",
        "simulate --means 0 --n 5 -o o.csv",
    ],
)
def test_an_input_under_another_name_is_not_overwritten(command, link):
    link("x.csv", command.split()[-1])
    before, result = contents(), run(command)
    assert "is an input" in result.stderr or "exists already" in result.stderr
    assert result.exit_code == 2 and contents() == before


@posix
@pytest.mark.parametrize("target", ["o.png", "O.PNG"])
def test_two_outputs_cannot_be_one_file(target):
    os.symlink(target, "o.html")
    assert "are one file" in run("fit x.csv -c x --plot o.png --report o.html").stderr


@pytest.mark.parametrize("failure", [OSError(errno.ENOSPC, "Full"), MemoryError])
def test_a_failure_in_the_last_output_leaves_the_old_files(monkeypatch, failure):
    def fail(*_, **__):
        raise failure

    monkeypatch.setattr("pcfmix.plot.report", fail)
    Path("o.csv").write_text("old")
    before = contents()
    result = run("fit x.csv -c x -k 2 --assign o.csv --plot o.svg --report o.html")
    assert result.exit_code == 2 and "2 components" in result.stdout
    assert contents() == before and "Wrote" not in result.stderr


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("a.fit", lambda path: pm.fit(X, 2).save(path)),
        ("a.sketch", lambda path: pm.sketch(X).save(path)),
        ("a.parquet", lambda path: pm.fit_many([X, X], 2).save(path)),
        ("a.svg", lambda path: pm.plot.save(pm.fit(X, 2), path)),
    ],
)
def test_ctrl_c_during_a_save_leaves_the_old_file(monkeypatch, name, save):
    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(os, "fsync", interrupt)
    Path(name).write_text("old")
    before = contents()
    with pytest.raises(KeyboardInterrupt):
        save(name)
    assert contents() == before


@posix
@pytest.mark.parametrize(
    "command", ["fit x.csv -c x -k 2 --assign", "simulate --means 0 --n 1e4 -o"]
)
def test_a_full_disk_leaves_nothing(command):
    code = "import resource as r; r.setrlimit(r.RLIMIT_FSIZE, (4000, 4000)); import pcfmix.__main__"
    pm.fit(X, 2).to_dict()  # so that the child finds the kernels compiled
    arguments = [sys.executable, "-c", code, *command.split(), "o.csv"]
    done = subprocess.run(arguments, capture_output=True, text=True)
    assert done.returncode == 2 and "cannot write o.csv" in done.stderr
    assert os.listdir() == ["x.csv"]


def test_a_fit_or_sketch_does_not_replace_a_data_file():
    before = contents()
    for thing in (pm.fit(X, 2), pm.sketch(X)):
        with pytest.raises(pm.InputError, match="looks like a data file"):
            thing.save("x.csv")
        assert contents() == before
    for _ in range(2):
        pm.sketch(X).save("own.dat")
    assert pm.Sketch.load("own.dat").n == 400


@posix
def test_a_private_file_stays_private():
    Path("a.sketch").touch(0o600)
    pm.sketch(X).save("a.sketch")
    assert Path("a.sketch").stat().st_mode & 0o777 == 0o600
