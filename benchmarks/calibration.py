"""Do 95% intervals hold the truth, and is the verdict right? Every run is a real sample."""

from concurrent.futures import ProcessPoolExecutor

import numpy as np

import pcfmix as pm
from benchmarks import report

RUNS = 1000
COVERAGE = [
    (pm.Mixture([0, 2], 1, [0.3, 0.7]), 2000),
    (pm.Mixture([0, 1.5]), 200),
    (pm.Mixture([0, 1.5]), 2000),
    (pm.Mixture([0, 1.5], 1, [0.3, 0.7]), 10**6),
    (pm.Mixture([0, 100]), 12),
    (pm.Mixture([0, 3]), 200),
    (pm.Mixture([0, 3]), 2000),
    (pm.Mixture([0, 4], 1, [0.95, 0.05]), 200),
    (pm.Mixture([0, 2.5], 1, [0.95, 0.05]), 5000),
    (pm.Mixture([0, 6], [1, 1.5], [0.8, 0.2]), 200),
    (pm.Mixture([0, 3, 6]), 500),
    (pm.Mixture([0, 2, 8], 1, [0.3, 0.3, 0.4]), 300),
    (pm.Mixture([0, 2, 4]), 20_000),
    (pm.Mixture([0, 1.5, 3]), 10**6),
    (pm.Mixture([0, 4, 8, 12], 1, [0.4, 0.3, 0.25, 0.05]), 2000),
    (pm.Mixture([0, 2.5, 5, 7.5]), 2000),
    (pm.Mixture([0, 3, 6, 9], [1, 0.7, 1, 1.3]), 100_000),
]
ONE_GAUSSIAN = [
    (sigma, weights) for weights in ("free", "equal") for sigma in ("free", "shared", 1.0)
]
SIZES = (50, 2000, 100_000)


def coverage(truth, n, seed):
    generator = np.random.default_rng(seed)
    held, resolved = [], []
    for _ in range(RUNS):
        fit = pm.fit(truth.sample(n, generator), truth.k, family="gaussian")
        intervals = fit.intervals()
        low, high = np.array([intervals.weights, intervals.means, intervals.sigmas]).T
        held.append((low <= truth.parameters) & (truth.parameters <= high))
        resolved.append(fit.resolved.all())
    shares = np.mean(held, axis=0)
    return (
        report.describe(truth),
        f"{n:,}",
        *(f"{s:.1%}" for s in (np.mean(resolved), shares.mean(), shares.min())),
    )


def false_alarms(sigma, weights, seed):
    generator = np.random.default_rng(seed)

    def rate(n):
        fits = (
            pm.fit(generator.normal(size=n), 2, sigma=sigma, weights=weights, family="gaussian")
            for _ in range(RUNS)
        )
        return f"{np.mean([fit.resolved.any() for fit in fits]):.1%}"

    return sigma, weights, *map(rate, SIZES)


def main():
    seeds = np.random.SeedSequence(report.seed_of_run())
    with ProcessPoolExecutor() as pool:
        for study, jobs, heading in (
            (
                coverage,
                COVERAGE,
                ("95% intervals", "Means", "n", "All resolved", "Mean coverage", "Least coverage"),
            ),
            (
                false_alarms,
                ONE_GAUSSIAN,
                (
                    "One Gaussian, k = 2: either is resolved",
                    "Sigma",
                    "Weights",
                    *(f"n = {n:,}" for n in SIZES),
                ),
            ),
        ):
            report.header(*heading)
            for cells in pool.map(study, *zip(*jobs, strict=True), seeds.spawn(len(jobs))):
                report.row(*cells)


if __name__ == "__main__":
    main()
