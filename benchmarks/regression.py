"""Record what many seeded jobs give on every route, or compare two such records.

    python -m benchmarks.regression record FILE [ROUTE]...
    python -m benchmarks.regression compare BEFORE AFTER

Only public names are used, so the same file runs under an older checkout.
"""

import json
import math
import pickle
import sys
import tempfile
import time
import warnings
from collections import Counter, defaultdict
from functools import partial
from pathlib import Path

import numpy as np

import pcfmix as pm
from pcfmix.sklearn import GaussianMixture

MODELS = [
    {},
    {"sigma": "shared"},
    {"sigma": 1.0},
    {"weights": "equal"},
    {"means": "ladder"},
    {"window": (-0.5, None)},
    {"censor": (-1.0, 6.0)},
    {"errors": 0.4},
    {"background": "flat"},
    {"background": "smooth", "window": (-3, 12)},
    {"background": None, "ties": None, "step": None},
]
TABLE_MODELS = [
    {},
    {"shape": "diag"},
    {"shape": "spherical"},
    {"sigma": "shared"},
    {"sigma": 1.0},
    {"weights": "equal"},
    {"background": "flat"},
]
FLAWS = [
    lambda x, r: x,
    lambda x, r: np.round(2 * x) / 2,
    lambda x, r: np.maximum(x, -0.5),
    lambda x, r: np.where(r.random(x.shape) < 0.02, r.uniform(-200, 200, x.shape), x),
    lambda x, r: x + r.standard_t(2, x.shape) / 2,
    lambda x, r: np.where(r.random(x.shape) < 0.05, np.nan, x),
    lambda x, r: np.exp(x / 4),
    lambda x, r: np.concatenate([x, np.full_like(x[:1], 19.0)]),
]


def draw(seed, sizes=(60, 300, 2000, 40_000), d=0):
    """Data from 1 to 4 peaks, with one of the flaws, and a k near the true one."""
    r = np.random.default_rng(seed)
    k, n = int(r.integers(1, 5)), r.choice(sizes)
    shape = (d,) if d else ()
    means = np.cumsum(r.uniform(1, 5, (k, *shape)), axis=0) - 3
    x = means[r.choice(k, n, p=r.dirichlet([4] * k))] + r.normal(size=(n, *shape))
    return FLAWS[r.integers(len(FLAWS))](x, r), max(k + int(r.integers(-1, 2)), 1)


def column(seed):
    return partial(pm.fit, *draw(seed), **MODELS[seed % len(MODELS)])


def chosen(seed):
    return partial(pm.fit, draw(seed)[0], **MODELS[seed % len(MODELS)])


def selection(seed):
    criterion = ("bic", "icl", "test")[seed % 3]
    x = draw(seed, (80, 400), d=2 * (seed % 4 == 3))[0]
    return partial(pm.select, x, range(1, 5) if seed % 2 else None, criterion=criterion)


def summary(seed):
    x, k = draw(seed, (2000, 40_000))
    counts, edges = np.histogram(x[np.abs(x) < 30], 60)
    data = pm.sketch(x) if seed % 2 else pm.Histogram(edges, counts)
    return partial(pm.fit, data, k if seed % 3 else None, **MODELS[seed % 7])


def moments(seed):
    x, k = draw(seed, (2000, 40_000), d=3 * (seed % 4 == 3))
    return partial(pm.fit, x, min(k, 3), method="moments", **MODELS[seed % 3])


def table(seed):
    x, k = draw(seed, (150, 1500, 50_000), d=2 + seed % 4)
    return partial(pm.fit, x, k, **TABLE_MODELS[seed % len(TABLE_MODELS)])


def chosen_table(seed):
    return partial(pm.fit, draw(seed, (150, 1000), d=2 + seed % 2)[0], **TABLE_MODELS[seed % 4])


def batch(seed):
    d = 2 * (seed % 6 == 5)
    groups = [draw(100 * seed + i, (80, 300), d)[0] for i in range(4 if d else 40)]
    return partial(pm.fit_many, groups, (2, None, range(1, 4))[seed % 3], **MODELS[seed % 2])


def joint(seed):
    x, k = draw(seed, (600, 3000), d=2 * (seed % 4 == 3))
    groups = (np.nan_to_num(x.reshape(len(x), -1)[:, 0]) + np.arange(len(x)) % 5).astype(int) % 4
    options = MODELS[seed % 9] if x.ndim == 1 and seed % 9 != 3 else {}
    return partial(pm.fit_many, x, k if seed % 3 else None, groups=groups, joint=True, **options)


def planning(seed):
    x, k = draw(seed, (2000,), d=2 * (seed % 4 == 3))
    goal = ({"precision": 0.1}, {"n": 5000}, {})[seed % 3]

    def run():
        pilot = pm.fit(x, min(k, 3), **MODELS[seed % 2])
        return pm.plan(pilot if seed % 5 else pilot.mixture, **goal)

    return run


def estimator(seed):
    x, k = draw(seed, (150, 1500), d=1 + seed % 3)
    model = GaussianMixture(k, covariance_type=("full", "tied", "diag", "spherical")[seed % 4])
    return lambda: model.fit(np.nan_to_num(x)).fit_


def stored(seed):
    job = (column, table, moments, summary)[seed % 4](seed)

    def run():
        if seed % 3 == 2:
            return pickle.loads(pickle.dumps(job()))
        with tempfile.TemporaryDirectory() as folder:
            job().save(path := Path(folder, "saved.fit"), data=seed % 3 == 1)
            return pm.Fit.load(path)

    return run


ROUTES = {
    column: 130,
    chosen: 55,
    selection: 16,
    summary: 28,
    moments: 24,
    table: 56,
    chosen_table: 12,
    batch: 12,
    joint: 36,
    planning: 16,
    estimator: 24,
    stored: 36,
}


def outcome(job):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = job()
            found = result.to_dict() | {"text": str(result)}
        except pm.InputError as error:
            found = {"error": str(error)}
    return found | {"warnings": [str(warning.message) for warning in caught]}


def record(path, names):
    """A job is timed on its second run, when nothing is left to compile."""
    cases = {}
    for route, count in ROUTES.items():
        for seed in range(count if not names or route.__name__ in names else 0):
            found, start = outcome(job := route(seed)), time.process_time()
            outcome(job)
            cases[f"{route.__name__} {seed}"] = found | {"seconds": time.process_time() - start}
    Path(path).write_text(json.dumps(cases))


def differences(before, after, where=""):
    """Each place where `after` lacks something of `before`, or is off by over 1e-7."""
    if isinstance(before, dict) and isinstance(after, dict):
        for key in before.keys() - {"seconds"}:
            yield from differences(before[key], after.get(key, "absent"), f"{where}.{key}")
    elif isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
        for old, new in zip(before, after, strict=True):
            yield from differences(old, new, where)
    elif isinstance(before, float) and isinstance(after, float):
        if not math.isclose(before, after, rel_tol=1e-7, abs_tol=1e-12):
            yield where, before, after
    elif before != after:
        yield where, before, after


def compare(first, second):
    before, after = (json.loads(Path(path).read_text()) for path in (first, second))
    counts, changed, ratios = Counter(), Counter(), defaultdict(list)
    for name in (name for name in before if name in after):
        route = name.split()[0]
        counts[route] += 1
        ratios[route].append(after[name]["seconds"] / before[name]["seconds"])
        if found := sorted(differences(before[name], after[name]), key=lambda d: d[0] == ".text"):
            changed[route] += 1
            print(f"{name}, in {len(found)} places. First", *(str(x)[:400] for x in found[0]))
    print("| Route | Cases | Changed | Median time, after over before |\n|" + " --- |" * 4)
    for route, count in counts.items():
        print(f"| {route} | {count} | {changed[route]} | {np.median(ratios[route]):.2f} |")


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["record", path, *names]:
            record(path, names)
        case ["compare", first, second]:
            compare(first, second)
        case _:
            sys.exit(__doc__)
