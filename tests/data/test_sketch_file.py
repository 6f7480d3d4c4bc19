import doctest
import inspect
import pickle
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pytest

import pcfmix as pm
from pcfmix._util.archive import read_archive, write_archive
from tests.data.fuzzing import fuzz
from tests.oracles import mix


@pytest.mark.parametrize("size", [0, 50_000])
def test_saving_and_pickling_lose_nothing(tmp_path, size):
    sketch = pm.sketch(np.r_[np.nan, 99, 99, mix(size, [1], [0], [1])], window=(None, 50))
    sketch.save(tmp_path / "a.sketch")
    for copy in (pm.Sketch.load(tmp_path / "a.sketch"), pickle.loads(pickle.dumps(sketch))):
        assert np.array_equal(copy.points, sketch.points)
        assert (copy.n, copy.missing, copy.outside, copy.window) == (size, 1, 2, (-np.inf, 50))
    assert [path.name for path in tmp_path.iterdir()] == ["a.sketch"]


def test_a_version_1_file_opens():
    sketch = pm.Sketch.load(Path(__file__).parents[1] / "results" / "version_1.sketch")
    assert (sketch.n, sketch.missing, sketch.outside) == (1000, 1, 1)
    assert sketch.window == (-np.inf, 50)
    assert np.array_equal(sketch.points.values, np.arange(1000) / 32)


def test_the_container_keeps_numbers_and_text(tmp_path):
    arrays = {"table": np.arange(6).reshape(2, 3).T, "notes": ["α", ""], "flag": True, "none": []}
    write_archive(tmp_path / "a", "thing", 3, arrays)
    found = read_archive(tmp_path / "a", "thing", 3, 10_000)
    assert found.keys() == arrays.keys()
    assert all(np.array_equal(found[name], arrays[name]) for name in arrays)


def test_other_files_are_refused_with_the_cause(tmp_path):
    path = tmp_path / "a.npz"
    pm.sketch(np.arange(100.0)).save(path)
    whole = path.read_bytes()
    middle = len(whole) // 2
    for content in (b"", b"x\n1\n", whole[:middle], whole[:middle] + b"\x55" + whole[middle + 1 :]):
        path.write_bytes(content)
        with pytest.raises(pm.InputError, match="damaged"):
            pm.Sketch.load(path)
    for arrays, cause in [({"pcfmix_sketch": 3}, "upgrade"), ({"pcfmix_fit": 1}, "saved 'fit'")]:
        np.savez(path, **arrays)
        with pytest.raises(pm.InputError, match=cause):
            pm.Sketch.load(path)
    for other, cause in [(tmp_path / "absent", "cannot read"), (tmp_path, "cannot"), (0, "path")]:
        with pytest.raises(pm.InputError, match=cause):
            pm.Sketch.load(other)


def test_huge_contents_are_refused_in_little_memory(tmp_path):
    large, packed = tmp_path / "large", tmp_path / "packed"
    large.write_bytes(bytes(20_000_000))
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(large, "pcfmix_sketch.npy")
    load = pm.Sketch.load
    tracemalloc.start()
    for path, cause in [(large, "at most"), (packed, "damaged")]:
        with pytest.raises(pm.InputError, match=cause):
            load(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5e6


def test_every_fuzzed_file_is_read_rightly_or_refused(tmp_path):
    outcomes = fuzz(tmp_path, 1500, seed=0)
    assert outcomes["change_bytes", "read"] and outcomes["change_bytes", "refused"]


def test_the_example_in_the_docstring_runs():
    results = doctest.testmod(inspect.getmodule(pm.Sketch))
    assert results.attempted and not results.failed
