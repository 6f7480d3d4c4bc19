"""No input is overwritten, and outputs are written whole and together, or not at all."""

import errno
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import pcfmix as pm
from tests.cli.test_command_line import run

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

    monkeypatch.setattr("pcfmix.cli.outputs.report", fail)
    Path("o.csv").write_text("x,component,posterior_1")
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

    save(name)
    with open(name, "ab") as file:  # so that the old file differs from a new one
        file.write(b" " * (name != "a.parquet"))
    monkeypatch.setattr(os, "fsync", interrupt)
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
    assert done.returncode == 2 and done.stderr.endswith("cannot write o.csv: File too large\n")
    assert os.listdir() == ["x.csv"]


SAVES = {
    "fit": lambda path, **options: pm.fit(X, 2).save(path, **options),
    "sketch": lambda path, **options: pm.sketch(X).save(path, **options),
    "csv": lambda path, **options: pm.fit_many([X, X], 2).save(path, **options),
    "parquet": lambda path, **options: pm.fit_many([X, X], 2).save(path, **options),
}


def write_data(path):
    """It has some of our column names, but is no result."""
    table = pl.DataFrame({"x": X, "component": 1, "group": 2})
    (table.write_parquet if path.endswith(".parquet") else table.write_csv)(path)


@pytest.mark.parametrize("suffix", SAVES)
def test_a_save_replaces_data_only_by_force_and_its_own_file_always(suffix):
    write_data(path := f"a.{suffix}")
    before = contents()
    with pytest.raises(pm.InputError, match=r"looks like a data file.*force=True"):
        SAVES[suffix](path)
    assert contents() == before
    SAVES[suffix](path, force=True)
    assert contents() != before
    SAVES[suffix](path)


def test_a_fit_does_not_replace_a_sketch_whatever_its_name():
    for _ in range(2):
        pm.sketch(X).save("own.dat")
    with pytest.raises(pm.InputError, match="looks like a data file"):
        pm.fit(X, 2).save("own.dat")
    assert pm.Sketch.load("own.dat").n == 400


@pytest.mark.parametrize(
    "command",
    [
        "fit x.csv -c x -k 2 --assign day1.csv",
        "fit x.csv -c x -k 2 --assign day1.tsv",
        "fit x.csv -c x -k 2 --assign day1.parquet",
        "fit x.csv -c x -k 2 --by g -o day1.csv",
        "fit x.csv -c x -k 2 --by g --joint -o day1.parquet",
        "sketch x.csv -c x -o day1.log",
        "merge x.sketch -o day1.log",
    ],
)
def test_a_command_replaces_data_only_by_force_and_its_own_file_always(command):
    write_data(command.split()[-1])
    pm.sketch(X).save("x.sketch")
    before, refused = contents(), run(command)
    assert refused.exit_code == 2 and "--force" in refused.stderr and "Read" not in refused.stderr
    assert contents() == before
    assert run(f"{command} --force").exit_code == 0 and contents() != before
    assert run(command).exit_code == 0


@pytest.mark.parametrize("command", ["merge", "sketch"])
def test_a_sketch_that_the_shell_put_after_o_is_kept(command):
    for at, part in enumerate(np.split(X, 4)):
        pm.sketch(part).save(f"d{at}.sketch")
    expanded = f"{command} -o d0.sketch d1.sketch d2.sketch d3.sketch"
    before, refused = contents(), run(expanded)
    assert refused.exit_code == 2 and "--force" in refused.stderr and contents() == before
    assert [run(expanded + option).exit_code for option in (" --force", "")] == [0, 0]
    assert pm.Sketch.load("d0.sketch").n == 300


def test_a_sketch_of_values_replaces_an_earlier_sketch():
    pm.sketch(X[:5]).save("x.sketch")
    pm.sketch(X[:9]).save("x.sketch")
    assert run("sketch x.csv -c x -o x.sketch").exit_code == 0
    assert pm.Sketch.load("x.sketch").n == 400


def test_simulate_needs_force_even_for_its_own_file():
    command = "simulate --means 0 --n 5 -o s.csv"
    codes = [run(command + option).exit_code for option in ("", "", " --force")]
    assert codes == [0, 2, 0]


def test_force_does_not_replace_an_input():
    assert "is an input" in run("fit x.csv -c x --assign x.csv --force").stderr


@posix
@pytest.mark.parametrize("option", ["--plot o.svg", "--report o.html"])
def test_a_picture_or_page_replaces_its_like_but_no_data_behind_a_link(option):
    command, name = f"fit x.csv -c x -k 2 {option}", option.split()[1]
    assert [run(command).exit_code, run(command).exit_code] == [0, 0]
    write_data("day1.csv")
    os.remove(name)
    os.symlink("day1.csv", name)
    before = contents()
    assert "--force" in run(command).stderr and contents() == before


@posix
def test_a_signal_closes_a_draft_before_removing_it():
    """As Windows demands. The stand-in for `unlink` refuses a file that this process has open."""
    code = """
import os, pathlib, psutil
from pcfmix._util import atomic
def unlink(path):
    if str(path) not in [file.path for file in psutil.Process().open_files()]:
        os.remove(path)
pathlib.Path.unlink = unlink
with atomic.replacing("o.csv", lambda _: False, False):
    atomic.discard_scratch()
    os._exit(0)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
    assert os.listdir() == ["x.csv"]


@pytest.mark.parametrize(
    "repeat",
    [
        "--counts x --counts g",
        "-k 2 -k3",
        "--by g --by=x",
        "--window 0 1 --window 0,2",
        "-o a.csv --output b.csv",
        "--header --no-header",
    ],
)
def test_a_repeated_option_is_refused(repeat):
    result = run(f"fit x.csv {repeat}")
    assert result.exit_code == 2 and "is given 2 times" in result.stderr


def test_a_switch_may_be_repeated():
    assert run("fit x.csv -c x -k 2 --json --json").exit_code == 0


@posix
def test_a_private_file_stays_private():
    Path("a.sketch").touch(0o600)
    pm.sketch(X).save("a.sketch")
    assert Path("a.sketch").stat().st_mode & 0o777 == 0o600
