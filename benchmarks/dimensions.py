"""Several columns: python -m benchmarks.dimensions [SEED [PART]...].

The parts are passes, fits, accuracy and verdict. "tiny" among them shrinks every job.
"""

import json
import sys
import tempfile
import warnings

import numpy as np
import pandas as pd
from sklearn.mixture import GaussianMixture

import pcfmix as pm
from benchmarks import dimension_peers, report
from benchmarks.peers import timed
from tests.multivariate import oracles
from tests.reference import DATA

PASSES = [(2**19, 2), (2**18, 8), (2**16, 32)]
SHAPES = [(2, 4), (2, 16), (8, 8), (8, 16), (32, 4), (32, 16)]
SPREADS = {"overlapping": 4, "apart": 10}
_STEPS = 5


def sample(generator, n, d, k, spread):
    truth = oracles.random_mixture(generator, d, k, spread)
    return oracles.draw(generator, n, *truth)[0], truth


def passes(generator, is_tiny):
    with tempfile.TemporaryDirectory() as folder:
        peers = dimension_peers.available(folder)
        title = "One EM pass: each peer's time over ours"
        report.header(title, "n", "d", "k", "Shape", "pcfmix", *peers)
        ks = (16,) if is_tiny else (4, 8, 16)
        for (n, d), k, shape in (
            (size, k, shape) for size in PASSES for k in ks for shape in ("full", "diag")
        ):
            x, truth = sample(generator, n // 8 if is_tiny else n, d, k, 4)
            job = x, shape, truth[1] + generator.normal(0, 0.5 / d**0.5, (k, d)), 2.0
            ours, means = one_pass(dimension_peers.ours, job, is_tiny)
            cells = []
            for tool in peers.values():
                theirs, found = one_pass(tool, job, is_tiny) if tool else (None, means)
                assert np.allclose(found, means, atol=1e-6), "the tools take different steps"
                cells.append(f"{theirs / ours:.1f}×" if tool else "absent")
            report.row(f"{len(x):,}", d, k, shape, f"{1e3 * ours:.1f} ms", *cells)


def one_pass(tool, job, is_tiny):
    """The time of one step, less any set-up, and the means after the first."""
    first, more = (
        min((tool(*job, steps) for _ in range(1 if is_tiny else 3)), key=lambda run: run[0])
        for steps in (1, 1 + (1 if is_tiny else _STEPS))
    )
    return (more[0] - first[0]) / _STEPS, first[1]


def fits(generator, is_tiny):
    title = "The whole fit: scikit-learn's time over ours, and its log-likelihood less ours"
    report.header(title, "n", "d", "k", "Means", "n_init", "pcfmix", "Ratio", "Log-likelihood")
    pm.fit(sample(generator, 10**5, 2, 2, 6)[0], 2)
    for is_small in (True, False):
        for d, k in SHAPES[: 1 if is_tiny else None]:
            n = 1000 if is_small else 10**4 if is_tiny else 10**6 if d <= 8 else 10**5
            for label, spread in SPREADS.items():
                x, _ = sample(generator, n, d, k, spread)
                rival = GaussianMixture(k, n_init=10 if is_small else 1, random_state=0)
                repeats = range(3 if is_small else 1)
                ours, fit = min(
                    (timed(lambda x=x, k=k: pm.fit(x, k, shape="full")) for _ in repeats), key=first
                )
                theirs = min(timed(lambda x=x, rival=rival: rival.fit(x))[0] for _ in repeats)
                gap = f"{rival.score(x) * n - fit.loglik:+z,.1f}"
                # Such a component's likelihood is set by reg_covar, and pcfmix refuses it.
                gap += " (singular)" * bool(rival.weights_.min() * n < d + 0.9)
                cells = f"{1e3 * ours:,.0f} ms", f"{theirs / ours:.1f}×", gap
                report.row(f"{n:,}", d, k, label, rival.n_init, *cells)


def first(pair):
    return pair[0]


def accuracy(generator, is_tiny):
    report.header("Reference cases", "Case", "Log-likelihood less the reference's")
    for case in json.loads((DATA / "reference.json").read_text()) if DATA.is_dir() else []:
        if case["id"].endswith("VVV"):
            fit = pm.fit(pd.read_csv(DATA / case["file"])[case["column"]], case["k"], shape="full")
            report.row(case["id"], f"{fit.loglik - case['loglik']:+z.4f}")
    title = "Misses: more than 1 nat below EM started at the truth. k is 3 to 8, n 2,000 to 10,000"
    report.header(title, "d", "Mixtures", "pcfmix", "scikit-learn")
    for dimensions in ((2, 3, 5, 8), (16,)):
        count, misses = 2 if is_tiny else 50 if len(dimensions) > 1 else 20, np.zeros(2, dtype=int)
        for _ in range(count):
            d, n = generator.choice(dimensions), generator.choice([2000, 5000, 10000])
            k, spread = int(generator.integers(3, 9)), generator.uniform(2.5, 5)
            x, (weights, means, covariances) = sample(generator, n, d, k, spread)
            start = {"weights_init": weights, "means_init": means}
            start["precisions_init"] = np.linalg.inv(covariances)
            bar = n * GaussianMixture(k, tol=1e-6, max_iter=1000, **start).fit(x).score(x) - 1
            default = n * GaussianMixture(k, random_state=0).fit(x).score(x)
            misses += [pm.fit(x, k, shape="full").loglik < bar, default < bar]
        report.row(", ".join(map(str, dimensions)), count, *misses)


def verdict(generator, is_tiny):
    runs = 2 if is_tiny else 40
    title = f"One Gaussian fitted with k = 2: how many of {runs} samples are called resolved"
    jobs = [(2, 100), (2, 3000), (4, 1000), (8, 300), (8, 3000), (16, 1000)]
    report.header(title, "Shape", "Sigma", *(f"d = {d}, n = {n:,}" for d, n in jobs))
    for shape, sigma in (("full", "free"), ("full", "shared"), ("diag", "free"), (None, 1.0)):
        counts = [
            sum(
                pm.fit(generator.normal(size=(n, d)), 2, shape=shape, sigma=sigma).resolved.any()
                for _ in range(runs)
            )
            for d, n in jobs
        ]
        report.row(shape or "spherical", sigma, *counts)


def main():
    generator, asked = np.random.default_rng(report.seed_of_run()), set(sys.argv[2:])
    warnings.simplefilter("ignore")
    for part in (passes, fits, accuracy, verdict):
        if part.__name__ in asked or not asked - {"tiny"}:
            part(generator, "tiny" in asked)


if __name__ == "__main__":
    main()
