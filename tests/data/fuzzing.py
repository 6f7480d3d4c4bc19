"""A seeded fuzzer of the sketch reader. Each outcome must be right, or an InputError."""

import io
import zipfile
from collections import Counter
from functools import lru_cache

import numpy as np

import pcfmix as pm

ODD_NUMBERS = [0.0, -1.0, np.nan, np.inf, -np.inf, 1e308, 5e-324, 2.5]
ODD_TYPES = ["O", "U3", "S3", "c16", "i8", "f4", "?", ">f8", "M8[s]", "f8,f8"]
ODD_SHAPES = [(10**15,), (3, 10**15), (-1,), (3, -1), (0, 10**30), (), (1,) * 70, "3"]


def fuzz(folder, count, seed):
    """Return how many files of each kind were read and refused."""
    generator, path = np.random.default_rng(seed), folder / "fuzzed.sketch"
    original = pm.sketch([1, 2.5, 2.5, 4, 7, np.nan, -3], window=(0, None))
    original.save(path)
    whole, outcomes = path.read_bytes(), Counter()
    for _ in range(count):
        damage = generator.choice([change_bytes, cut, change_header, change_array])
        content, arrays = damage(whole, generator)
        path.unlink()  # emptying a file can wait for the disk
        path.write_bytes(content)
        try:
            loaded = pm.Sketch.load(path)
        except pm.InputError:
            outcomes[damage.__name__, "refused"] += 1
            continue
        outcomes[damage.__name__, "read"] += 1
        assert np.array_equal(loaded.points, arrays["points"])
        assert loaded.window == tuple(arrays["window"])
        assert [loaded.missing, loaded.outside] == arrays["left_out"].tolist()
        values, weights, cell_sigmas = (loaded + loaded).points
        assert np.isfinite([values, weights, cell_sigmas]).all()
        assert (np.diff(values) > 0).all() and (weights > 0).all() and (cell_sigmas >= 0).all()
    return outcomes


def pick(options, generator):
    return options[generator.integers(len(options))]


def arrays_in(content):
    return dict(_parsed(content))


@lru_cache(16)
def _parsed(content):
    return dict(np.load(io.BytesIO(content)))


def change_bytes(whole, generator):
    content = bytearray(whole)
    for at in generator.integers(len(whole), size=pick([1, 1, 2, 8], generator)):
        flipped = bytes([content[at] ^ 1 << generator.integers(8)])
        patch = pick([flipped, generator.bytes(4), b"\xff" * 4, bytes(4)], generator)
        content[at : at + len(patch)] = patch
    return content, arrays_in(whole)


def cut(whole, generator):
    first, last = np.sort(generator.integers(len(whole), size=2))
    options = [
        whole[:first],
        whole[first:],
        whole[:first] + whole[last:],
        whole[:last] + whole[first:],
    ]
    return pick(options, generator), arrays_in(whole)


def change_header(whole, generator):
    """Spoil an array's header, but keep its checksum right."""
    archive, out = zipfile.ZipFile(io.BytesIO(whole)), io.BytesIO()
    target = pick(archive.namelist(), generator)
    with zipfile.ZipFile(out, "w") as copy:
        for name in archive.namelist():
            member = archive.read(name)
            if name == target:
                start = member.index(b"'shape'")
                shape = f"'shape': {pick(ODD_SHAPES, generator)!r}, }}".encode()
                text = member[10:start] + shape
                text = pick([text, text[: generator.integers(len(text))], b"(" * 200], generator)
                member = member[:8] + len(text).to_bytes(2, "little") + text + member[128:]
            copy.writestr(name, member)
    return out.getvalue(), arrays_in(whole)


def change_array(whole, generator):
    """Write a sound archive whose contents may make no sense."""
    arrays, out = arrays_in(whole), io.BytesIO()
    name = pick([name for name, array in arrays.items() if array.dtype.kind != "U"], generator)
    array = arrays.pop(name)
    changed = array.astype(float) if array.size else np.zeros(1)
    changed.flat[generator.integers(changed.size)] = pick(ODD_NUMBERS, generator)
    retyped = np.ones(array.shape, pick(ODD_TYPES, generator))
    forms = [array.T, array[None], np.flip(array), np.array(array, order="F"), array.ravel()[:0]]
    new_name = pick([name] * 8 + ["other", "pcfmix_other"], generator)
    arrays[new_name] = pick([changed] * 4 + [retyped] * 2 + forms, generator)
    pick([np.savez] * 9 + [np.savez_compressed], generator)(out, **arrays)
    return out.getvalue(), arrays
