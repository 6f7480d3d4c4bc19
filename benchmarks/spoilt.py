"""Clean samples of every family, and pairs of populations that were spoilt in recording."""

import numpy as np
from scipy import stats

import pcfmix as pm
from benchmarks.shapes import STATED

WEIGHT = 0.4  # of the upper population


def two(n, r):
    return r.normal(4.0 * (r.random(n) < WEIGHT))


def _of(mixture, step=0.0):
    options = {"k": mixture.k, "family": mixture.family, "log": mixture.log}
    if step:
        return lambda n, r: step * np.rint(mixture.sample(n, r) / step), options
    return mixture.sample, options


def _table(n, r, d=2):
    return np.column_stack([two(n, r), r.normal(size=(n, d - 1))])


# Each takes n and a generator, and has the options that state its model.
CLEAN = {
    "one Gaussian": _of(pm.Mixture([0])),
    "two Gaussians": _of(pm.Mixture([0, 4], weights=[6, 4])),
    "narrow on broad": _of(pm.Mixture([0, 0], [1, 8], [9, 1])),
    "three, rounded": _of(pm.Mixture([20, 30, 45], [2, 3, 4]), 1.0),
    "two, to 2 decimals": _of(pm.Mixture([0, 4]), 0.01),
    "two, coarse": _of(pm.Mixture([10, 15]), 1.0),
    **{name: _of(mixture) for name, mixture in STATED.items()},
    "t, 3 df": _of(pm.Mixture([0], scales=1, family="t", df=3)),
    "log-normal, rounded": _of(pm.Mixture(medians=[8], scales=0.7, log=True), 1.0),
    "Poisson 0.5": (lambda n, r: r.poisson(0.5, n), {"k": 1}),
    "Poisson 1.5": (lambda n, r: r.poisson(1.5, n), {"k": 1}),
    "Poisson 4": (lambda n, r: r.poisson(4, n), {"k": 1}),
    "Poisson 30": (lambda n, r: r.poisson(30, n), {"k": 1}),
    "2 columns": (_table, {"k": 2}),
    "5 columns, rounded": (lambda n, r: _table(n, r, 5).round(1), {"k": 2}),
}


def _limited(share, record):
    """`share` of the lower population is below the limit."""
    limit = stats.norm.ppf(share)
    return lambda n, r: (np.where((x := two(n, r)) < limit, record(limit), x), {})


def _replaced(share, draw):
    return lambda n, r: (np.where(r.random(n) < share, draw(n, r), two(n, r)), {})


def _heaped(share, steps):
    def draw(n, r):
        x, step = 40 + 6 * two(n, r), np.where(r.random(n) < share, r.choice(steps, n), 1.0)
        return step * np.rint(x / step), {}

    return draw


def _several_limits(limits):
    return lambda n, r: (np.maximum(two(n, r), r.choice(limits, n)), {})


def _halved(limits):
    def draw(n, r):
        x, own = np.exp(0.8 * two(n, r)), r.choice(limits, n)
        return np.where(x < own, own / 2, x), {}

    return draw


def _as_text(limits):
    def draw(n, r):
        x, own = two(n, r), r.choice(limits, n)
        return np.where(x < own, np.char.mod("<%g", own), x.astype(str)), {}

    return draw


def _weighted(spread, by_upper=1.0):
    """The upper population is sampled `by_upper` times as thinly, and weighted up."""

    def draw(n, r):
        is_upper = r.random(n) < WEIGHT / (WEIGHT + by_upper * (1 - WEIGHT))
        weights = 300 * r.lognormal(0, spread, n) * np.where(is_upper, by_upper, 1.0)
        return r.normal(4.0 * is_upper), {"sample_weight": weights}

    return draw


def _in_table(change):
    return lambda n, r: (change(_table(n, r), r), {})


def _coded(share, code):
    def change(x, r):
        x[r.random(len(x)) < share, 0] = code
        return x

    return _in_table(change)


def _wild(share, reach):
    def change(x, r):
        is_wild = r.random((len(x), 1)) < share
        return np.where(is_wild, r.uniform(-reach, reach, x.shape), x)

    return _in_table(change)


# Each takes n and a generator, and gives the data and their options. They run from mild to severe.
SPOILT = {
    "floor": [_limited(share, float) for share in (0.05, 0.4, 0.8)],
    "substituted": [_limited(share, lambda limit: limit - 0.7) for share in (0.05, 0.4, 0.8)],
    "several limits": list(map(_several_limits, ([-1.5, -1], [-0.5, 0.3], [-0.5, 0.3, 1]))),
    "halved limits": [
        lambda n, r, each=each: (np.log(_halved(each)(n, r)[0]), {})
        for each in ([0.3, 0.5], [0.5, 1, 2], [1, 3])
    ],
    "rounded floor": [
        lambda n, r, s=s: (s * np.rint(two(n, r).clip(-0.5 - s) / s) + 7, {})
        for s in (0.01, 0.25, 0.5)
    ],
    "own group": [_replaced(share, lambda n, r: -5.0) for share in (0.03, 0.3, 0.7)],
    "code within": [_replaced(share, lambda n, r: 1.0) for share in (0.03, 0.15, 0.5)],
    "scatter": [_replaced(s, lambda n, r: r.uniform(-40, 40, n)) for s in (0.005, 0.03, 0.15)],
    "outliers above": [
        _replaced(s, lambda n, r: 10 + r.lognormal(3, 1.5, n)) for s in (0.005, 0.03, 0.1)
    ],
    "heaping": [_heaped(0.15, [5]), _heaped(0.5, [5, 10]), _heaped(0.85, [10])],
    "logged counts": [
        lambda n, r, m=m: (np.log(np.rint(m * np.exp(0.4 * two(n, r))).clip(1)), {})
        for m in (30, 8, 3)
    ],
    "non-detects": list(map(_as_text, ([-1], [-0.5, 0.5], [-0.5, 0.5, 1.5]))),
    "sampling weights": [_weighted(0.3), _weighted(0.8), _weighted(0.5, 6.0)],
    "copies": [
        lambda n, r, c=c: (np.repeat(two(n, r), r.integers(1, c, n)), {}) for c in (3, 8, 30)
    ],
    "rounded copies": [
        lambda n, r, c=c: (two(n, r).round(1), {"sample_weight": r.integers(c // 6, c, n)})
        for c in (30, 300, 3000)
    ],
    "columns: code": [_coded(0.02, -999), _coded(0.1, -9), _coded(0.4, 99)],
    "columns: floor": [_in_table(lambda x, r, f=f: x.clip([f, -9])) for f in (-1.5, -0.3, 0.5)],
    "columns: outliers": [_wild(0.005, 30), _wild(0.03, 30), _wild(0.1, 300)],
    "columns: rounding": [_in_table(lambda x, r, s=s: s * np.rint(x / s)) for s in (0.5, 1, 1.5)],
}
