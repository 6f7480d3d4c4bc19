import doctest
import re
import shlex
import shutil
from importlib import import_module
from pathlib import Path

import pytest
from matplotlib import pyplot
from typer.testing import CliRunner

import pcfmix as pm
from pcfmix.cli.main import app

ROOT = Path(__file__).parents[2]
WITH_EXAMPLES = [
    ".".join(path.relative_to(ROOT / "src").with_suffix("").parts).removesuffix(".__init__")
    for path in sorted((ROOT / "src").rglob("*.py"))
    if ">>> " in path.read_text("utf-8")
]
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


@pytest.mark.parametrize("name", WITH_EXAMPLES)
def test_the_docstrings_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    failed, attempted = doctest.testmod(import_module(name))
    pyplot.close("all")
    assert attempted and not failed


@pytest.mark.parametrize("name", sorted(set(pm.__all__) - {"FitWarning", "InputError"}))
def test_each_public_name_has_an_example(name):
    assert "Examples\n--------\n" in getattr(pm, name).__doc__
