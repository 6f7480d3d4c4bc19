"""Many small fits: agreement with `fit`, collapsed components, and time beside scikit-learn.

Arguments: a seed, and the share of the full size to run.
"""

import sys
import time
import warnings

import numpy as np
import pandas as pd
from sklearn.mixture import GaussianMixture

import pcfmix as pm
from benchmarks import report
from tests import reference

TWO = pm.Mixture([0, 3], [1, 1.2], [0.4, 0.6])


def shapes(generator):
    """For each kind of row, the k to give and a way to draw one."""

    def random(least, most):
        k = generator.integers(1, 8)
        means, sigmas = generator.uniform(0, 4 * k, k), 2 ** generator.uniform(-1, 1, k)
        mixture = pm.Mixture(means, sigmas, generator.dirichlet(np.full(k, 2.0)) + 0.01)
        return mixture.sample(generator.integers(least, most), generator)

    def evenly_spaced():
        means = np.arange(generator.integers(3, 10)) * generator.uniform(3, 7)
        return pm.Mixture(means).sample(generator.integers(50, 600), generator)

    return {
        "two peaks, n = 500": (2, lambda: TWO.sample(500, generator)),
        "one peak, n = 500": (2, lambda: generator.normal(size=500)),
        "two peaks, rounded": (2, lambda: TWO.sample(500, generator).round(1)),
        "log-normal, n = 200": (3, lambda: generator.lognormal(0, 0.5, 200)),
        "1 to 7 random peaks, n < 100": (3, lambda: random(15, 100)),
        "1 to 7 random peaks, n < 1,500": (4, lambda: random(100, 1500)),
        "3 to 9 evenly spaced peaks": (6, evenly_spaced),
    }


def golub():
    table = pd.read_csv(reference.DATA / "golub_expression.csv.gz", index_col=0)
    return np.log(table.clip(lower=20).to_numpy(float))


def disagreements(rows, k):
    """The rows where a batch and `fit` differ by over 0.1 nat, and those where `fit` is better."""
    fits, apart, worse = pm.fit_many(rows, k), 0, 0
    for x, ok, loglik, bic in zip(rows, fits.ok, fits.loglik, fits.bic, strict=True):
        try:
            fit = pm.fit(x, k)
        except pm.InputError:
            apart += ok
            continue
        is_apart = not abs(loglik - fit.loglik) <= 0.1
        apart, worse = apart + is_apart, worse + (is_apart and not bic < fit.bic)
    return f"{apart} ({worse})"


def agreement(generator, count, real):
    title = "Rows over 0.1 nat from `fit` (of those, with a worse BIC)"
    report.header(title, "Data", "Rows", "k given", "k chosen")
    for name, (k, draw) in shapes(generator).items():
        rows = [draw() for _ in range(count)]
        report.row(name, count, disagreements(rows, k), disagreements(rows, None))
    if real is not None:
        rows = generator.choice(real, count, replace=False)
        report.row("golub", count, disagreements(rows, 2), disagreements(rows, None))


def scikit_learn(x, ks):
    column = x[:, None]
    models = [GaussianMixture(k, random_state=0).fit(column) for k in ks]
    return min(models, key=lambda model: model.bic(column)) if len(ks) > 1 else models[0]


def collapsed(rows, n, weights, sigmas):
    is_spike = (n[:, None] * weights < 1.9) | (sigmas < 0.005 * rows.std(axis=1)[:, None])
    return int(is_spike.any(axis=1).sum())


def race(name, rows, k, ks, generator, looped):
    """scikit-learn is timed on a sample of the rows, and scaled up."""
    pm.fit_many(rows[:100], k)  # enough to compile
    scikit_learn(rows[0], ks)
    start, cpu = time.perf_counter(), time.process_time()
    fits = pm.fit_many(rows, k, progress=False)
    ours, cpu = time.perf_counter() - start, time.process_time() - cpu
    some = generator.choice(rows, looped, replace=False)
    start = time.perf_counter()
    for x in some:
        scikit_learn(x, ks)
    theirs = (time.perf_counter() - start) * len(rows) / looped
    spikes = collapsed(rows, fits.n, fits.weights, fits.sigmas)
    times = f"{ours:.2f} s", f"{1e6 * cpu / len(rows):,.0f} µs", f"{theirs:,.0f} s"
    report.row(name, f"{len(rows):,}", (~fits.ok).sum(), spikes, *times, f"{theirs / ours:.0f}×")


def main():
    generator = np.random.default_rng(report.seed_of_run())
    share = float(sys.argv[2]) if len(sys.argv) > 2 else 1.0
    warnings.simplefilter("ignore")
    real = golub() if reference.DATA.is_dir() else None
    columns = "Rows", "Not ok", "Collapsed", "pcfmix", "CPU a row", "scikit-learn", "Ratio"
    report.header("Time beside a scikit-learn loop", "Job", *columns)
    count, looped = int(20_000 * share), int(300 * share)
    rows = TWO.sample(500 * count, generator).reshape(count, 500)
    race("500 values, k = 2", rows, 2, [2], generator, looped)
    if real is None:
        print("The real data are not at ../shared/data, so golub is not run.")
    for most in (3, 9) if real is not None else ():
        rows, ks = real[: int(len(real) * share)], range(1, most + 1)
        race(f"golub, k chosen; the loop tries 1 to {most}", rows, None, ks, generator, looped)
    agreement(generator, int(500 * share), real)


if __name__ == "__main__":
    main()
