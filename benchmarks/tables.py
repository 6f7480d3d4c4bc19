"""Labelled tables, beside mclust: python -m benchmarks.tables [SEED [PART]...].

The parts are clusters, sweep, models, populations, choices, coverage and large. The first two need
R with mclust, mlbench, MASS, rrcov and boot.
"""

import json
import subprocess
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture

import pcfmix as pm
from benchmarks import report
from pcfmix.model.covariances import MCLUST as MCLUST_SHAPES
from tests.multivariate import oracles
from tests.reference import DATA

HELD_BACK = (
    "salmon",
    "pottery",
    "olitos",
    "diabetes5",
    "cats",
    "pima",
    "vowel",
    "sonar",
    "urine",
    "plants",
)
PLAIN = {"ties": None, "step": None, "background": None}
# EVE and VVE take minutes on wide tables. The held-out rows are every fourth.
MCLUST = """suppressMessages(library(mclust)); a <- commandArgs(TRUE)
x <- as.matrix(read.csv(a[1], header = FALSE)); k <- as.integer(a[2]); out <- seq(1, nrow(x), 4)
m <- setdiff(mclust.options("emModelNames"), if (ncol(x) > 15) c("EVE", "VVE"))
run <- function(...) Mclust(..., modelNames = m, verbose = FALSE)
seconds <- system.time(chosen <- run(x))[[3]]; part <- run(x[-out, ], k)
cat(seconds, run(x, k)$classification, chosen$classification,
    dens(x[out, ], part$modelName, part$parameters, logarithm = TRUE))"""


def labelled_tables(folder):
    """Those of the shared data, and then those of R's packages."""
    subprocess.run(["Rscript", Path(__file__).with_name("labelled_tables.R"), folder], check=True)
    others = sorted(Path(folder).glob("*.csv"), key=lambda path: (path.stem in HELD_BACK, path))
    return {path.stem: read(path) for path in [*sorted(DATA.glob("labelled/*.csv")), *others]}


def read(path):
    table = pd.read_csv(path).dropna()
    return table.drop(columns="label").to_numpy(float), pd.factorize(table["label"])[0]


def by_mclust(x, k, folder):
    """Its seconds to choose k, its labels with k given and chosen, and held-out log-densities."""
    np.savetxt(path := Path(folder, "rows.txt"), x, delimiter=",")
    printed = subprocess.check_output(
        ["Rscript", "-e", MCLUST.replace("\n", "; ").replace(",; ", ", "), path, str(k)]
    )
    return np.split(np.array(printed.split(), float), [1, 1 + len(x), 1 + 2 * len(x)])


def seconds_of(job):
    """After one run that loads the kernels."""
    job()
    start = time.perf_counter()
    return job(), time.perf_counter() - start


def clusters(_seed, sweeps):
    names = "k given", "mclust", "scikit-learn", "k chosen", "mclust", "held out", "speed"
    report.header(
        "Adjusted Rand; log-likelihood a row above mclust's; its time over ours",
        "",
        *names,
        *["sweep"] * sweeps,
    )
    found = {}
    with tempfile.TemporaryDirectory() as folder:
        for name, (x, y) in labelled_tables(folder).items():
            k, is_out = y.max() + 1, np.arange(len(x)) % 4 == 0
            (seconds,), given, chosen, densities = by_mclust(x, k, folder)
            fit, ours = seconds_of(partial(pm.fit, x))
            rival = GaussianMixture(k, random_state=0).fit_predict(x)
            labels = pm.fit(x, k).predict(x), given, rival, fit.predict(x), chosen
            # With the other terms, a likelihood would not be a density's alone.
            held = pm.fit(x[~is_out], k, **PLAIN).logpdf(x[is_out]).mean() - densities.mean()
            found[name] = [*(adjusted_rand_score(y, each) for each in labels), held, seconds / ours]
            if sweeps:
                start = time.perf_counter()
                shapes = [s for s in MCLUST_SHAPES if x.shape[1] <= 15 or s not in ("EVE", "VVE")]
                pm.select(x, shape=shapes)
                found[name].append(seconds / (time.perf_counter() - start))
            report.row(name, *(f"{cell:.2f}" for cell in found[name]))
    rows = np.array(list(found.values()))
    for title, part in (("shared", rows[:10]), ("others", rows[10:-10]), ("held back", rows[-10:])):
        speeds = (
            f"{np.median(each):.1f}× ({each.min():.1f} to {each.max():.0f})" for each in part.T[6:]
        )
        means = (f"{mean:.3f}" for mean in part[:, :5].mean(axis=0))
        report.row(title, *means, f"{np.sum(part[:, 5] > 0)} of {len(part)}", *speeds)


def models(_seed):
    report.header("Models more than 1 below the best known maximum", "Terms", "Misses", "Which")
    cases = json.loads((DATA / "labelled/reference.json").read_text())
    for title, options in (("off", PLAIN), ("default", {})):
        misses, count = [], 0
        for name, case in cases.items():
            known = case.get("mclust_loglik", {}) | case.get("best_known_loglik", {})
            x = read(DATA / f"labelled/{name}.csv")[0]
            for shape, loglik in known.items():
                gap, count = pm.fit(x, case["k"], shape=shape, **options).loglik - loglik, count + 1
                misses += [f"{name} {shape} {gap:.0f}"] * (gap < -1)
        report.row(title, f"{len(misses)} of {count}", ", ".join(misses))


ONE_POPULATION = {
    "log-normal": lambda r, size: r.lognormal(0, 0.5, size),
    "gamma": lambda r, size: r.gamma(3, 1, size),
    "t, 4 df": lambda r, size: r.normal(size=size) / np.sqrt(r.chisquare(4, (size[0], 1)) / 4),
    "t in each column": lambda r, size: r.standard_t(4, size),
    "Laplace": lambda r, size: r.laplace(size=size),
    "skewed one way": lambda r, size: r.normal(size=size) + 2 * r.exponential(size=(size[0], 1)),
    "flat": lambda r, size: r.random(size),
    "Gaussian": lambda r, size: r.normal(size=size),
}


def resolved_share(seed, name):
    """Of samples with two or more resolved, for k = 2 and for k chosen."""
    found = []
    for run, (d, n) in enumerate([(d, n) for d in (2, 4, 8) for n in (300, 2000)] * 4):
        r = np.random.default_rng([seed, run])
        x = ONE_POPULATION[name](r, (n, d))
        x = x @ (np.eye(d) + 0.3 * r.random((d, d))) if run % 4 > 1 else x
        found.append([pm.fit(x, k).resolved.sum() > 1 for k in (2, None)])
    return [f"{count} of {len(found)}" for count in np.sum(found, axis=0)]


def wrong_choices(seed, n):
    """For two Gaussians well apart: a wrong k, another family, and a column taken for an ID."""
    found = []
    for run, d in enumerate([2, 3, 5, 10] * 25):
        r = np.random.default_rng([seed, n, run])
        x = 10 + r.normal(size=(n, d)) + 6 * (r.random((n, 1)) < 0.4) * (np.arange(d) == 0)
        fit = pm.fit(x)
        notes = pm.fit((x * 100).round(), 1).remarks
        is_named = any(note.code == "identifier" for note in notes)
        found.append([fit.k != 2, fit.family != "gaussian" or fit.log, is_named])
    return [f"{count} of {len(found)}" for count in np.sum(found, axis=0)]


def covered(seed, design):
    """The shares of intervals that hold the weight, the means that differ, and the sigmas."""
    d, gap, n, ratio, runs = design
    found = []
    for run in range(runs):
        r = np.random.default_rng([seed, d, run])
        z = r.random(n) < 0.3
        x = r.normal(size=(n, d)) * np.where(z, ratio, 1)[:, None]
        x[:, 0] += gap * z
        limits = pm.fit(x, 2).intervals()
        pairs = (
            (limits.weights[1], 0.3),
            (limits.means[:, 0], [0, gap]),
            (limits.sigmas, [[1], [ratio]]),
        )
        found.append(
            [np.mean((ends[..., 0] <= truth) & (truth <= ends[..., 1])) for ends, truth in pairs]
        )
    return [f"{share:.1%}" for share in np.mean(found, axis=0)]


def large(seed):
    report.header(
        "A million rows: the time of shape='full' over the default's", "d", "k", "Given", "Chosen"
    )
    for d, k, spread in ((2, 3, 4), (4, 3, 10), (8, 4, 4), (16, 4, 10)):
        r = np.random.default_rng([seed, d])
        x = oracles.draw(r, 10**6, *oracles.random_mixture(r, d, k, spread))[0]
        each = [
            [seconds_of(partial(pm.fit, x, size, shape=shape))[1] for shape in ("full", None)]
            for size in (k, None)
        ]
        report.row(d, k, *(report.times(full / ours) for full, ours in each))


def in_parallel(title, names, job, cases):
    report.header(title, "", *names)
    quiet = partial(warnings.simplefilter, "ignore", pm.FitWarning)
    with ProcessPoolExecutor(initializer=quiet) as pool:
        for case, cells in zip(cases, pool.map(job, cases), strict=True):
            report.row(case, *cells)


def main():
    warnings.simplefilter("ignore")
    seed = report.seed_of_run()
    wanted = sys.argv[2:] or [
        "clusters",
        "sweep",
        "models",
        "populations",
        "choices",
        "coverage",
        "large",
    ]
    if "clusters" in wanted or "sweep" in wanted:
        clusters(seed, "sweep" in wanted)
    if "models" in wanted:
        models(seed)
    if "populations" in wanted:
        in_parallel(
            "Two or more resolved",
            ["k = 2", "k chosen"],
            partial(resolved_share, seed),
            ONE_POPULATION,
        )
    if "choices" in wanted:
        in_parallel(
            "Wrong, by n", ["k", "family", "ID"], partial(wrong_choices, seed), (40, 100, 1000)
        )
    if "coverage" in wanted:
        designs = [(2, 2, 500, 1, 100), (5, 2.5, 300, 1, 100), (10, 3, 300, 1, 100)]
        designs += [(3, 7, 300, 1, 500), (8, 8, 200, 1.2, 500), (4, 12, 100, 2, 500)]
        title = "Coverage, by d, gap, n, ratio of sigmas and samples"
        in_parallel(title, ["weight", "means", "sigmas"], partial(covered, seed), designs)
    if "large" in wanted:
        large(seed)


if __name__ == "__main__":
    main()
