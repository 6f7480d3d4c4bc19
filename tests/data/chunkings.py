"""Ways to cut values into chunks and merge their sketches."""

import pickle
from functools import reduce

import numpy as np

import pcfmix as pm


def finished(sketch):
    """The sketch as it is once saved or pickled, with no values held back."""
    return pickle.loads(pickle.dumps(sketch))


def streamed(x, chunks):
    return reduce(pm.Sketch.update, np.array_split(x, chunks), pm.Sketch())


def files(x, chunks):
    return (finished(pm.sketch(chunk)) for chunk in np.array_split(x, chunks))


WAYS = {
    "whole": lambda x: pm.sketch(x),
    "5,000 updates": lambda x: streamed(x, 5000),
    "sorted": lambda x: streamed(np.sort(x), 300),
    "reversed": lambda x: sum(files(np.sort(x)[::-1], 20)),
    "8 files": lambda x: sum(files(x, 8)),
    "1,000 files": lambda x: sum(files(x, 1000)),
    "saved 50 times": lambda x: reduce(lambda a, b: finished(a + b), files(x, 50)),
}
