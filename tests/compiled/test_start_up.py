import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import pcfmix
from pcfmix._compiled import kernel_store

CALLEE = "from pcfmix._compiled.jit import helper\n@helper\ndef scale(x): return {} * x\n"
CALLER = """
from pcfmix._compiled.jit import kernel
from pcfmix.data.callee import scale
@kernel
def call(x): return scale(x)
"""
# Prints the result, and how many times it came from the cache.
CALL = "from pcfmix.data.caller import call; print(call(1), call.stats.cache_hits.total())"


def start(code, **environment):
    command = [sys.executable, "-c", code]
    return subprocess.Popen(
        command, env=os.environ | environment, text=True, stdout=subprocess.PIPE
    )


def output(process):
    printed = process.communicate()[0]
    assert process.returncode == 0
    return printed.strip()


def run(code, **environment):
    return output(start(code, **environment))


def stored(kernels):
    return sorted(kernels.parents[1].rglob("*.kernel"))


@pytest.fixture(params=["", "1"], ids=["tuned", "plain"])
def kernels(request, tmp_path, monkeypatch):
    """The `data` folder of a pcfmix that has the real compile policy and two tiny kernels."""
    monkeypatch.setenv("PCFMIX_PLAIN_NUMBA", request.param)
    source, copy = Path(pcfmix.__file__).parent, tmp_path / "pcfmix"
    for name in ("_compiled", "_util"):
        shutil.copytree(source / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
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
    old = stored(kernels)
    assert run(CALL) == "3 0"
    assert len(stored(kernels)) == len(old) == 1 and stored(kernels) != old


def test_an_upgrade_in_a_zip_file_is_compiled_again(kernels, tmp_path):
    places = {"PYTHONPATH": str(tmp_path / "lib.zip"), "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    for factor in (2, 3):
        (kernels / "callee.py").write_text(CALLEE.format(factor))
        shutil.make_archive(tmp_path / "lib", "zip", tmp_path, "pcfmix")
        assert run(CALL, **places) == f"{factor} 0"
    assert run(CALL, **places) == ("3 0" if os.environ["PCFMIX_PLAIN_NUMBA"] else "3 1")


def test_a_damaged_or_misplaced_file_costs_one_compile(kernels):
    """Each type gets its own fault, but the last."""
    kinds = "np.int8, np.int16, np.int32, np.float32, np.float64"
    code = f"import numpy as np; {CALL}".replace(
        "call(1)", f"*(call(kind(1)) for kind in ({kinds}))"
    )
    assert run(code) == "2 2 2 2.0 2.0 0"
    emptied, flipped, swapped, blocked, sound = stored(kernels)
    emptied.write_bytes(b"")
    content = bytearray(flipped.read_bytes())
    content[len(content) // 2] ^= 1
    flipped.write_bytes(content)
    swapped.write_bytes(sound.read_bytes())
    blocked.unlink()
    blocked.mkdir()  # which not even root can read
    assert [run(code), run(code)] == ["2 2 2 2.0 2.0 1", "2 2 2 2.0 2.0 4"]


def test_first_runs_at_once_with_other_types_and_processors_keep_their_own(kernels):
    jobs = [(CALL, {}), (CALL.replace("(1)", "(0.25)"), {}), (CALL, {"NUMBA_CPU_NAME": "generic"})]
    for hits in (0, 1):
        running = [start(code, **environment) for code, environment in jobs]
        assert list(map(output, running)) == [f"2 {hits}", f"0.5 {hits}", f"2 {hits}"]
    assert [len(path.name) < 50 for path in stored(kernels)] == [True] * 3  # for Windows


def test_an_untested_numba_is_used_only_through_njit(kernels):
    newer = "import numba, sys; numba.__version__ = '0.99.0'; "
    loaded = "; print('pcfmix._compiled.numba_internals' in sys.modules)"
    assert run(newer + CALL + loaded).split() == ["2", "0", "False"]


def test_one_file_imports_numbas_private_modules():
    sources = Path(pcfmix.__file__).parent.rglob("*.py")
    assert [path.name for path in sources if "numba.core" in path.read_text("utf-8")] == [
        "numba_internals.py"
    ]


def test_kernels_are_compiled_though_the_users_own_are_not(kernels):
    own = "; import numba; print(hasattr(numba.njit(lambda: 0), 'signatures'))"
    assert run(CALL + own, NUMBA_DISABLE_JIT="1").split() == ["2", "0", "False"]


def test_every_kernel_lies_in_a_layer_that_keys_the_cache():
    package = Path(pcfmix.__file__).parent
    sources = {path: path.read_text("utf-8") for path in package.rglob("*.py")}
    compiled = (
        p
        for p, text in sources.items()
        if "@kernel" in text or re.search(r"(helper|@either)\ndef", text)
    )
    keyed = [package / path for path in kernel_store._KERNEL_SOURCE]
    assert [p for p in compiled if not any(map(p.is_relative_to, keyed))] == []


def test_it_runs_with_nowhere_to_cache(kernels):
    # A file in a folder's place stops even root, which permissions would not.
    blocked = kernels.parent / "__pycache__"
    blocked.touch()
    places = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocked))
    assert run(CALL, **places) == "2 0"
    assert not stored(kernels)


@pytest.mark.skipif(os.name != "posix", reason="needs a limit on the size of files")
def test_it_runs_when_the_cache_has_no_room(kernels):
    no_room = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000)); "
    assert [run(no_room + CALL), run(CALL)] == ["2 0", "2 0"]
