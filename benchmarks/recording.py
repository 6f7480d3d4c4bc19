"""Windows, censoring, rounding and errors: do intervals cover, and what does each option cost?"""

import statistics
import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np

import pcfmix as pm
from benchmarks import report
from benchmarks.peers import scikit_learn, timed
from tests.univariate import cases

RUNS, N = 1000, 10**6
WAYS = ("window", "censor", "rounding", "errors", "pile-up", "all but rounding")
TRUTH = pm.Mixture([0, 3, 6], [1, 0.8, 1.1], [0.5, 0.3, 0.2])


def coverage(way, seed):
    return cases.coverage(way, 5000, RUNS, np.random.default_rng(seed))


def typical(data, **options):
    return statistics.median(timed(lambda: pm.fit(data, 3, **options))[0] for _ in range(15))


def options(x, generator):
    scatter = generator.uniform(-100, 100, N // 100)
    background = generator.uniform(-4, 10, N // 10)
    return {
        "`window`": (x, {"window": (-0.5, 7)}),
        "`censor`": (x.clip(-0.5, 7), {"censor": (-0.5, 7)}),
        "Flat background": (np.r_[x[background.size :], background], {"background": "flat"}),
        "Smooth background": (np.r_[x[background.size :], background], {"background": "smooth"}),
        "Ladder": (x, {"means": "ladder"}),
        "A given mean and sigma": (x, {"means": [0, None, None], "sigma": [None, 0.8, None]}),
        "Given weights": (x, {"weights": TRUTH.weights}),
        "Steps of 0.5": ((2 * x).round() / 2, {}),
        "Steps of 0.01": (x.round(2), {}),
        "A pile-up at a floor": (x.clip(-0.5), {}),
        "One value at 1e12": (np.r_[x[1:], 1e12], {}),
        "1% scatter": (np.r_[x[scatter.size :], scatter], {}),
    }


def costs(seed):
    generator = np.random.default_rng(seed)
    x = TRUTH.sample(N, generator)
    report.header(f"Cost at n = {N:,}, k = 3", "Option", "Time, ms", "Times the plain fit")
    for name, (data, chosen) in options(x, generator).items():
        plain, time = typical(x), typical(data, **chosen)
        report.row(name, f"{1e3 * time:.1f}", f"{time / plain:.1f}")
    errors = generator.uniform(0.2, 2, N)
    blurred = generator.normal(x, errors)
    time = typical(blurred, errors=errors)
    peer = statistics.median(scikit_learn(blurred, 3)[0] for _ in range(3))
    report.row("`errors`", f"{1e3 * time:.1f}", f"{peer / time:.0f}× faster than scikit-learn")


def main():
    seed = report.seed_of_run()
    if "coverage" not in sys.argv:
        costs(seed)
    if "costs" not in sys.argv:
        report.header(f"95% intervals, {RUNS:,} runs of 5,000 values", "Data", "Least", "Mean")
        with ProcessPoolExecutor() as pool:
            for way, shares in zip(WAYS, pool.map(coverage, WAYS, [seed] * len(WAYS)), strict=True):
                report.row(way, f"{shares.min():.1%}", f"{shares.mean():.1%}")


if __name__ == "__main__":
    main()
