"""The status line that reading and batches share."""

import sys
from pathlib import Path

import pytest

from pcfmix._util.progress import run_blocks
from pcfmix.cli import inputs
from pcfmix.files.table import Choice


def test_at_a_terminal_the_bar_is_cleared_before_the_next_message(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setattr(inputs, "QUIET_SECONDS", 0)
    Path("a.csv").write_text("x\n1\n2\n")
    inputs.read_files([Path("a.csv")], Choice(), {}, hold=True)
    *_, drawn, _, cleared, message = capsys.readouterr().err.split("\r")
    assert drawn.startswith("[####") and drawn.endswith("rows of a.csv")
    assert cleared == " " * len(drawn) and message.startswith("Read 2 rows")


def test_a_blocks_error_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        run_blocks(
            lambda block, _: 1 / (block.start - 7), [range(i, i + 1) for i in range(9)], None
        )
