import doctest
import re
import shlex
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

from pcfmix.cli.main import app
from pcfmix.data import histogram

ROOT = Path(__file__).parents[2]
PAGES = [
    page
    for page in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))
    if re.search("^```python|^pcfmix fit", page.read_text("utf-8"), re.MULTILINE)
]


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_example_runs(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    exec("\n".join(blocks(page, "python")), {})
    for command in re.findall(r"^pcfmix (.*)", "".join(blocks(page, "sh")), re.MULTILINE):
        assert CliRunner().invoke(app, shlex.split(command)).exit_code == 0, command


def test_the_readme_shows_what_the_example_prints():
    printed = CliRunner().invoke(
        app, ["fit", str(ROOT / "examples/simulated_lengths.csv"), "-k", "3"]
    )
    assert printed.stdout == blocks(ROOT / "README.md", "text")[0]


def test_the_histograms_docstring_runs():
    failed, attempted = doctest.testmod(histogram)
    assert attempted and not failed
