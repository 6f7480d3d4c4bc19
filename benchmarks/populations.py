"""Whether one skewed population is called several, and whether real splits survive.

populations [SEED [single] [peers] [flat] [splits] [stated] [speed]]
"""

import subprocess
import sys
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.mixture import GaussianMixture

import pcfmix as pm
from benchmarks import peers, report
from benchmarks.shapes import DIPS, FLAT, IN_FAMILIES, SINGLE, STATED, draw_pair
from pcfmix.univariate.families.cells import Reading
from pcfmix.univariate.families.surface import FINISH, Surface, as_theta

RUNS = {300: 100, 3000: 100, 10**5: 40, 10**6: 20}  # samples of each shape, by their size
_PEER_RUNS = {300: 10, 3000: 5, 10**5: 1}
_MOST_FOR_MCLUST = 3000  # values; beyond, its sweep is too slow
_MCLUST = """
suppressMessages(library(mclust)); path <- commandArgs(TRUE)[1]
cat(Mclust(readBin(path, "double", file.size(path) / 8), verbose=FALSE)$G)
"""
PAIRS = {
    f"{gap}σ apart, weight {weight}": pm.Mixture([mean, mean + gap], weights=[weight, 1 - weight])
    for gap, weight, mean in ((3, 0.5, 0), (3, 0.7, 0), (3, 0.9, 0), (3, 0.8, 10), (2, 0.7, 0))
}


def _in_pool(job, cases, runs, seed):
    """For each case, an array with a row for each run."""
    with ProcessPoolExecutor() as pool:
        seeds = [(seed, at, run) for at in range(len(cases)) for run in range(runs)]
        found = pool.map(partial(_quietly, job), [cases[s[1]] for s in seeds], seeds, chunksize=5)
        return np.array(list(found), dtype=float).reshape(len(cases), runs, -1)


def _quietly(job, case, seed):
    with warnings.catch_warnings(action="ignore"):
        return job(case, np.random.default_rng(seed))


def percent(share):
    return f"{100 * share:.3g}%" if share in (0, 1) or share >= 0.1 else f"{100 * share:.1f}%"


def _judge_single(n, name, generator):
    x = FLAT[name](n, generator) if name in FLAT else SINGLE[name].rvs(n, generator)
    chosen, two = pm.fit(x), pm.fit(x, 2)
    split = [fit.resolved.sum() > 1 for fit in (chosen, two)]
    return *split, chosen.peaks.count == 1 == two.peaks.count, chosen.k == 1


def single(seed, names=tuple(SINGLE), title="One population"):
    found = {
        n: _in_pool(partial(_judge_single, n), names, runs, seed).mean(axis=1)
        for n, runs in RUNS.items()
    }
    report.header(
        f"{title}. Two or more resolved with k chosen / with k = 2; one peak; k = 1 chosen",
        "Shape",
        *(f"n = {n:,}" for n in RUNS),
    )

    def cells(rows):
        return [
            "{} / {}; {}; {}".format(*map(percent, each[rows].mean(axis=0)))
            for each in found.values()
        ]

    for at, name in enumerate(names):
        report.row(name + " *" * (name in IN_FAMILIES), *cells([at]))
    report.row("All", *cells(slice(None)))


def flat(seed):
    single(seed, tuple(FLAT), "Flat or rounded")


def sweep(x):
    """The usual way to choose k with scikit-learn."""
    with warnings.catch_warnings(action="ignore"):
        bics = [GaussianMixture(k).fit(x[:, None]).bic(x[:, None]) for k in range(1, 10)]
    return 1 + int(np.argmin(bics))


def _peers_choice(n, has_mclust, name, generator):
    x, by_mclust = SINGLE[name].rvs(n, generator), np.nan
    if has_mclust and n <= _MOST_FOR_MCLUST:
        with tempfile.TemporaryDirectory() as folder:
            x.tofile(path := Path(folder) / "x")
            by_mclust = int(subprocess.check_output(["Rscript", "-e", _MCLUST, path]))
    return pm.fit(x).k, sweep(x), by_mclust


def beside_peers(seed):
    has_mclust = "mclust" in peers.available()
    report.header(
        "One population: k > 1 chosen (median k)", "n", "pcfmix", "scikit-learn", "mclust"
    )
    for n, runs in _PEER_RUNS.items():
        ks = (
            _in_pool(partial(_peers_choice, n, has_mclust), list(SINGLE), runs, seed)
            .reshape(-1, 3)
            .T
        )
        cells = (
            "not run" if np.isnan(k).any() else f"{percent((k > 1).mean())} ({np.median(k):g})"
            for k in ks
        )
        report.row(f"{n:,}", *cells)


def _judge_gaussians(n, name, generator):
    fit = pm.fit(PAIRS[name].sample(n, generator))
    return (fit.k, fit.family, fit.log) == (2, "gaussian", False) and fit.resolved.all()


def _judge_dip(n, name, generator):
    peaks = pm.fit(draw_pair(name, n, generator)).peaks
    error = peaks.stderr.weights[0]
    return (
        peaks.count == 2,
        peaks.count == 2 and abs(peaks.weights[0] - DIPS[name][0]) < 1.96 * error,
        error,
    )


def splits(seed):
    sizes = 300, 2000, 20_000
    report.header(
        "Gaussian pairs: chosen as two Gaussians, and resolved",
        "Pair",
        *(f"n = {n:,}" for n in sizes),
    )
    found = [
        _in_pool(partial(_judge_gaussians, n), list(PAIRS), 200, seed).mean(axis=1) for n in sizes
    ]
    for name, *shares in zip(PAIRS, *found, strict=True):
        report.row(
            name + ", positive" * bool(PAIRS[name].means[0]), *(percent(s[0]) for s in shares)
        )
    sizes = 300, 3000, 10**5
    report.header(
        "Skewed pairs: two peaks; the first one's share within 1.96 errors (the error)",
        "Pair",
        *(f"n = {n:,}" for n in sizes),
    )
    found = [
        _in_pool(partial(_judge_dip, n), list(DIPS), RUNS[n], seed).mean(axis=1) for n in sizes
    ]
    for name, *rows in zip(DIPS, *found, strict=True):
        report.row(
            name, *(f"{percent(two)}; {percent(held)} ({error:.3f})" for two, held, error in rows)
        )


def best_known(fit, truth, generator, starts=12):
    """The highest sound maximum above the truth, and above random starts."""
    reading = Reading(fit.data.evidence)
    surface, theta = (
        Surface(reading.full, fit.model, reading.frame),
        as_theta(truth.parameters, truth.standard, reading.frame),
    )
    places = surface.places.values
    ends = [surface.climb(theta, FINISH)]
    for _ in range(starts):
        log_sigmas = np.log(places.std()) + generator.uniform(-2, 0, truth.k)
        start = surface.start(
            np.column_stack([np.zeros(truth.k), generator.choice(places, truth.k), log_sigmas]),
            generator.normal(),
        )
        ends.append(surface.climb(start, FINISH._replace(evaluations=150)))
    return reading.outward_loglik(max(end.score for end in ends))


def _judge_stated(n, name, generator):
    truth = STATED[name]
    fit = pm.fit(truth.sample(n, generator), 2, family=truth.family, log=truth.log)
    limits, held = fit.intervals(), []
    for part in ("weights", "means", "sigmas" if np.isfinite(truth.sigmas).all() else "scales"):
        (low, high), values = getattr(limits, part).T, getattr(truth, part)
        held += list((low <= values) & (values <= high))
    return *held, fit.loglik < best_known(fit, truth, generator, 3) - 0.1


def _judge_maximum(name, generator):
    """A random mixture of 2 to 4 components, which may overlap."""
    like, k = STATED[name], generator.integers(2, 5)
    scales = generator.lognormal(0, 0.3, k)
    centres = np.cumsum(scales * generator.uniform(2, 6, k))
    if like.log:
        centres, scales = centres / 3, scales / 3
    own = {
        "t": [generator.uniform(2, 10)],
        "skewed": [generator.uniform(0.2, 0.8), generator.uniform(-1, 1, k)],
    }
    columns = np.broadcast_arrays(
        generator.dirichlet(np.full(k, 4.0)), centres, scales, *own.get(like.family, ())
    )
    truth = pm.Mixture.from_parameters(np.column_stack(columns), like.standard)
    x = truth.sample(int(generator.choice([300, 3000, 30_000])), generator)
    fit = pm.fit(x, k, family=truth.family, log=truth.log, background=None)
    return fit.loglik < best_known(fit, truth, generator) - 0.1


def stated(seed):
    sizes, names = (500, 5000), list(STATED)
    report.header(
        "Family stated: coverage of weights, means and sigmas (least to most); missed maxima",
        "Family",
        *(f"n = {n:,}" for n in sizes),
        "Missed, these pairs",
        "Missed, random mixtures",
    )
    found = [_in_pool(partial(_judge_stated, n), names, 500, seed).mean(axis=1) for n in sizes]
    misses = _in_pool(_judge_maximum, names, 200, seed).mean(axis=1)
    for name, missed, *rows in zip(names, misses, *found, strict=True):
        cells = (
            f"{100 * r[:-1].mean():.1f}% ({100 * r[:-1].min():.1f} to {100 * r[:-1].max():.1f})"
            for r in rows
        )
        report.row(name, *cells, percent(np.mean([row[-1] for row in rows])), percent(missed[0]))


def _least(job, times=5):
    return min(peers.timed(job)[0] for _ in range(times))


def speed(seed):
    generator = np.random.default_rng(seed)
    report.header(
        "10⁶ values, k = 3: scikit-learn's Gaussian fit over ours", "Family", "Ours", "Ratio"
    )
    for name, like in STATED.items():
        rows = like.parameters[[0, 1, 1]]
        rows[2, 1] += rows[1, 1] - rows[0, 1]
        x = pm.Mixture.from_parameters(rows, like.standard).sample(10**6, generator)
        ours = _least(partial(pm.fit, x, 3, family=like.family, log=like.log))
        theirs = np.median([peers.scikit_learn(x, 3)[0] for _ in range(3)])
        report.row(name, f"{1e3 * ours:.0f} ms", report.times(theirs / ours))
    report.header(
        "10⁵ values, all chosen and printed: scikit-learn's sweep over ours",
        "Data",
        "fit",
        "select",
    )
    samples = {
        name: SINGLE[name].rvs(10**5, generator)
        for name in (
            "log-normal 0.5",
            "log-normal 1",
            "gamma 2",
            "t 3",
            "Gumbel",
            "ex-Gaussian",
            "skew-normal 4",
        )
    }
    samples |= {name: draw_pair(name, 10**5, generator) for name in ("log-normals", "gammas")}
    for name, x in samples.items():
        theirs = peers.timed(partial(sweep, x))[0]
        ours = (_least(lambda x=x, verb=verb: str(verb(x)), 3) for verb in (pm.fit, pm.select))
        report.row(name, *(report.times(theirs / seconds) for seconds in ours))


if __name__ == "__main__":
    seed = report.seed_of_run()
    studies = {
        "single": single,
        "peers": beside_peers,
        "flat": flat,
        "splits": splits,
        "stated": stated,
        "speed": speed,
    }
    for name in sys.argv[2:] or studies:
        studies[name](seed)
