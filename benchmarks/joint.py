"""Joint fits of titrations: do 95% intervals hold the truth, and how does time grow with groups?"""

import time

import numpy as np

import pcfmix as pm
from benchmarks import report
from tests.joint.oracle import titration

RUNS = 200
# Groups, values in each, the gap in sigmas, runs as a share of RUNS, and whether each is pure.
COVERAGE = [
    (11, 500, 1, 1, False),
    (11, 200, 2, 1, False),
    (11, 100, 6, 1, False),
    (300, 30, 2, 0.2, False),
    (300, 300, 1, 0.2, False),
    (300, 30, 2, 0.2, True),
]
GROUPS = (100, 1000, 10_000)


def coverage(count, n, gap, runs, is_pure, generator):
    shares, held = np.linspace(0, 1, count), []
    shares = shares.round() if is_pure else shares
    for _ in range(runs):
        fits = pm.fit_many(titration(generator, shares, n, gap), 2, joint=True)
        own = fits[0].intervals()
        pairs = (fits.weight_intervals()[:, 1], shares), (own.means, (0, gap)), (own.sigmas, 1)
        held.append([np.mean((a[:, 0] <= truth) & (truth <= a[:, 1])) for a, truth in pairs])
    return [f"{share:.1%}" for share in np.mean(held, axis=0)]


def main():
    generator = np.random.default_rng(report.seed_of_run())
    columns = "Groups", "Shares", "Values each", "Gap", "Runs", "Weights", "Means", "Sigmas"
    report.header("Coverage", *columns)
    for count, n, gap, share, is_pure in COVERAGE:
        runs = max(round(share * RUNS), 1)
        held = coverage(count, n, gap, runs, is_pure, generator)
        report.row(count, "0 or 1" if is_pure else "0 to 1", n, gap, runs, *held)
    report.header("Time, for 500 values a group", "Groups", "Seconds")
    for count in GROUPS:
        parts, start = titration(generator, np.linspace(0, 1, count), 500, 3), time.perf_counter()
        pm.fit_many(parts, 2, joint=True)
        report.row(f"{count:,}", f"{time.perf_counter() - start:.2f}")


if __name__ == "__main__":
    main()
