import os
import shutil
import subprocess
import sys
from pathlib import Path

import pcfmix

SKETCH = "import numpy as np, pcfmix; print(pcfmix.sketch(np.sin(np.arange(20000.0))).n)"


def run(code, **environment):
    command = [sys.executable, "-c", code]
    return subprocess.check_output(command, env=os.environ | environment, text=True).strip()


def test_import_and_help_load_no_numerics():
    code = "import sys, pcfmix.cli.main; print({'numba', 'numpy', 'duckdb'} & set(sys.modules))"
    assert run(code) == "set()"


def test_a_changed_callee_in_another_file_is_compiled_again(tmp_path):
    copy = tmp_path / "pcfmix"
    shutil.copytree(
        Path(pcfmix.__file__).parent, copy, ignore=shutil.ignore_patterns("__pycache__")
    )
    assert run(SKETCH, PYTHONPATH=str(tmp_path)) == "20000"
    callee = copy / "data" / "points.py"
    callee.write_text(callee.read_text().replace("out[1, at] = weight", "out[1, at] = 2 * weight"))
    assert run(SKETCH, PYTHONPATH=str(tmp_path)) == "40000"


def test_it_runs_with_nowhere_to_cache():
    no_folders = "import numba.core.caching as c; c.CacheImpl._locator_classes = []; "
    assert run(no_folders + SKETCH) == "20000"
