import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import pcfmix

CALLEE = "from pcfmix.base.jit import helper\n@helper\ndef scale(x): return {} * x\n"
CALLER = """
from pcfmix.base.jit import kernel
from pcfmix.data.callee import scale
@kernel
def call(x): return scale(x)
"""
# Prints the result, and how many times it came from the cache.
CALL = "from pcfmix.data.caller import call; print(call(1), call.stats.cache_hits.total())"


def run(code, **environment):
    command = [sys.executable, "-c", code]
    return subprocess.check_output(command, env=os.environ | environment, text=True).strip()


@pytest.fixture
def kernels(tmp_path, monkeypatch):
    """The `data` folder of a pcfmix that has the real compile policy and two tiny kernels."""
    source, copy = Path(pcfmix.__file__).parent, tmp_path / "pcfmix"
    shutil.copytree(source / "base", copy / "base", ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(source / "__init__.py", copy)
    (copy / "data").mkdir()
    (copy / "data" / "callee.py").write_text(CALLEE.format(2))
    (copy / "data" / "caller.py").write_text(CALLER)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    return copy / "data"


def test_import_and_help_load_no_numerics():
    code = "import sys, pcfmix.cli.main; print({'numba', 'numpy', 'duckdb'} & set(sys.modules))"
    assert run(code) == "set()"


def test_a_sketch_in_memory_loads_no_engine():
    code = "import sys, pcfmix; pcfmix.sketch([1]); print({'dask', 'pyspark'} & set(sys.modules))"
    assert run(code) == "set()"


def test_an_upgrade_that_changes_only_a_callee_is_compiled_again(kernels):
    assert [run(CALL), run(CALL)] == ["2 0", "2 1"]
    (kernels / "callee.py").write_text(CALLEE.format(3))
    assert run(CALL) == "3 0"


def test_every_kernel_lies_in_a_layer_that_keys_the_cache():
    package = Path(pcfmix.__file__).parent
    sources = {path: path.read_text("utf-8") for path in package.rglob("*.py")}
    compiled = (p for p, text in sources.items() if "@kernel" in text or "helper\ndef" in text)
    assert {p.relative_to(package).parts[0] for p in compiled} == {"base", "data", "estimators"}


def test_it_runs_with_nowhere_to_cache(kernels):
    # A file in a folder's place stops even root, which permissions would not.
    blocked = kernels / "__pycache__"
    blocked.touch()
    places = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocked))
    assert run(CALL, **places) == "2 0"
    assert not list(kernels.parents[1].rglob("*.nbi"))


@pytest.mark.skipif(os.name != "posix", reason="needs a limit on the size of files")
def test_it_runs_when_the_cache_has_no_room(kernels):
    no_room = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000)); "
    assert [run(no_room + CALL), run(CALL)] == ["2 0", "2 0"]
