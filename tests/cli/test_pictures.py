import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.cli.test_command_line import run
from tests.plot.samples import values


@pytest.fixture(autouse=True)
def lengths(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savetxt("x.csv", values(), header="$length$", comments="", fmt="%.8f")


def test_a_plot_and_a_report_beside_json():
    result = run("fit x.csv -k 1-3 --plot a.svg --log-counts --report 'my page.html' --json")
    assert json.loads(result.stdout)["k"] == 2
    assert ">$length$<" in Path("a.svg").read_text("utf-8")
    page = Path("my page.html").read_text("utf-8")
    assert "k = 2 was chosen by BIC" in page
    assert "pcfmix fit x.csv -k 1-3 --plot a.svg --log-counts --report &#x27;my page.html" in page


def test_groups_are_drawn_and_reported():
    lines = (f"{value},{'$a$' if at % 2 else '<b>'}" for at, value in enumerate(values(400)))
    Path("g.csv").write_text("\n".join(["size,group", *lines]))
    assert run("fit g.csv -c size --by group -k 2 --plot a.svg --report a.html").exit_code == 0
    assert all(f">{text}<" in Path("a.svg").read_text("utf-8") for text in ("$a$", "size"))
    assert ">&lt;b&gt;<" in Path("a.html").read_text("utf-8")


def test_a_plan_is_drawn_and_reported():
    result = run("plan --means 0,4 --precision 0.01 --plot a.pdf --report a.html")
    assert Path("a.pdf").read_bytes().startswith(b"%PDF")
    assert result.stdout.splitlines()[0] in Path("a.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--plot a.jpg", "must end in .png"),
        ("--report a.txt", "must end in .html"),
        ("--plot absent/a.png", "cannot write"),
        ("--plot link.png", "is an input"),
        ("--report x.csv", "is an input"),
        ("--log-counts", "goes with --plot"),
        ("--by g --plot a.png --log-counts", "one fit"),
    ],
)
def test_a_bad_name_is_refused_before_the_data_are_read(flags, cause):
    os.link("x.csv", "link.png")
    result = run(f"fit x.csv -k 2 {flags}")
    assert result.exit_code == 2
    assert cause in result.stderr
    assert "Read" not in result.stderr
    assert sorted(os.listdir()) == ["link.png", "x.csv"]


def at_a_terminal(flags, encoding):
    """What a fit prints to a terminal. It fails if matplotlib is imported."""
    pty = pytest.importorskip("pty")
    code = "import sys; sys.modules['matplotlib'] = None; import pcfmix.cli.main as m; m.main()"
    command = [sys.executable, "-c", code, "fit", "x.csv", "-k", "2", *flags]
    reader, writer = pty.openpty()
    environment = os.environ | {"PYTHONIOENCODING": encoding, "COLUMNS": "80"}
    subprocess.run(command, stdout=writer, env=environment, check=True)
    os.write(writer, b"\0\n")
    printed = b""
    while b"\0" not in printed:
        printed += os.read(reader, 1 << 16)
    os.close(reader)
    os.close(writer)
    return printed.split(b"\0")[0].decode(encoding)


def test_only_a_person_gets_the_histogram():
    assert "██" in at_a_terminal([], "utf-8")
    plain = at_a_terminal([], "ascii")
    assert "##" in plain
    assert "+/-" in plain
    assert "\\" not in plain
    assert json.loads(at_a_terminal(["--json"], "utf-8"))["k"] == 2
    assert "█" not in run("fit x.csv -k 2").stdout


def test_a_backend_inherited_from_a_notebook_does_no_harm(tmp_path):
    command = [
        sys.executable,
        "-m",
        "pcfmix",
        "plan",
        "--means",
        "0,6",
        "-n",
        "9999",
        "--plot",
        "a.png",
    ]
    subprocess.run(command, cwd=tmp_path, env=os.environ | {"MPLBACKEND": "absent"}, check=True)
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")
