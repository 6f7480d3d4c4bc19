"""Every feature through every interface, from 100 to 10⁸ values and from 1 to 64 components.

sweep [SEED [components] [spare] [features] [commands]]
"""

import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import mixture

import pcfmix as pm
import pcfmix.plot
from benchmarks import peers, report
from pcfmix.sklearn import GaussianMixture

SIZES = (100, 10**4, 10**6, 10**8)
_HEADS = ("100", "10⁴", "10⁶", "10⁸")
_SPARE_KS = (3, 4, 8, 16)
_PEER_SCRIPT = """
import sys, pandas, sklearn.mixture
sklearn.mixture.GaussianMixture(3).fit(pandas.read_csv(sys.argv[1], usecols=["x"]))
"""


def uneven(k, generator):
    """Peaks of unequal weight and width, 2.5 to 7 sigmas apart."""
    sigmas = generator.lognormal(0, 0.35, k)
    gaps = (sigmas[1:] + sigmas[:-1]) / 2 * generator.uniform(2.5, 7, k - 1)
    return pm.Mixture(50 + np.r_[0, gaps.cumsum()], sigmas, generator.dirichlet(np.full(k, 4.0)))


def least(job):
    """The least time of up to five runs in half a second. `job` returns its time and a result."""
    runs = [job()]
    while len(runs) < 5 and sum(seconds for seconds, _ in runs) < 0.5:
        runs.append(job())
    return min(runs, key=lambda run: run[0])


def seconds_of(job):
    return least(lambda: peers.timed(job))[0]


def shown(seconds):
    return f"{seconds:.1f} s" if seconds >= 1 else f"{float(f'{1e3 * seconds:.2g}'):g} ms"


def components(generator):
    report.header(
        "A whole fit. Peers: time over ours (log-likelihood less ours)",
        *("n", "k", "Function", "Estimator", "scikit-learn", "oneDAL", "histogram + EM"),
    )
    tools = peers.available()
    for head, n in zip(_HEADS, SIZES, strict=True):
        for k in (1, 2, 4, 8, 16, 32, 64) if n > 100 else (1, 2, 4, 8):
            x = uneven(k, generator).sample(n, generator)
            ours, fit = least(lambda x=x, k=k: peers.timed(lambda: pm.fit(x, k)))
            cells = [
                shown(ours),
                shown(seconds_of(lambda x=x, k=k: GaussianMixture(k).fit(x[:, None]))),
            ]
            for name in ("scikit-learn", "oneDAL", "histogram + EM"):
                is_run = name in tools and (n < 10**8 or name == "histogram + EM")
                cells.append(_versus(tools[name], x, k, ours, fit) if is_run else "not run")
            report.row(head, k, *cells)


def spare(generator):
    report.header("Three peaks, fitted with more", "n", *(f"k = {k}" for k in _SPARE_KS))
    for head, n in zip(_HEADS[:3], SIZES[:3], strict=True):
        x = uneven(3, generator).sample(n, generator)
        report.row(head, *(shown(seconds_of(partial(pm.fit, x, k))) for k in _SPARE_KS))


def _versus(tool, x, k, ours, fit):
    try:
        seconds, (weights, means, sigmas) = least(lambda: tool(x, k))
        loglik = pm.Mixture(means, sigmas, weights).logpdf(x).sum()
    except RuntimeError, pm.InputError:  # a component collapsed
        return "fails"
    return report.versus((ours, fit.mixture.logpdf(x).sum()), (seconds, loglik))


def _jobs(n, truth, generator, folder):
    """A name, a job, and scikit-learn's way to do it if it has one."""
    x = truth.sample(n, generator)
    column, low, fit = x[:, None], truth.means[0], pm.fit(x, 3)

    def with_k(data=x, **options):
        return lambda: pm.fit(data, 3, **options)

    def sweep(rows):
        return lambda: [mixture.GaussianMixture(k).fit(rows).bic(rows) for k in range(1, 10)]

    yield "`x.sum()`", x.sum, None
    yield "`fit`", with_k(), lambda: mixture.GaussianMixture(3).fit(column)
    yield "`fit`, printed", lambda: str(pm.fit(x, 3)), None
    yield "k chosen", lambda: pm.fit(x), sweep(column)
    yield "`select`, printed with its tests", lambda: str(pm.select(x)), None
    yield "float32", with_k(x.astype(np.float32)), None
    yield "Sorted", with_k(np.sort(x)), None
    yield "Integers", with_k((10 * x).astype(np.int32)), None
    yield "A pile-up", with_k(np.maximum(x, low)), None
    yield "1% scatter", with_k(np.where(generator.random(n) < 0.01, 1e3 * np.sin(x * 1e3), x)), None
    yield "`sample_weight`", with_k(sample_weight=generator.integers(1, 5, n)), None
    yield "`window`", with_k(window=(low, None)), None
    yield "`censor`", with_k(censor=(low, None)), None
    yield "`errors`", with_k(errors=generator.uniform(0.1, 0.5, n)), None
    yield "Smooth background", with_k(background="smooth"), None
    yield "Ladder", with_k(means="ladder"), None
    yield "Moments", with_k(method="moments", sigma="shared"), None
    yield "`sketch`", lambda: pm.sketch(x), None
    yield "`plan`", lambda: pm.plan(fit, precision=0.01), None
    yield "`save` and `load`", lambda: (fit.save(folder / "f"), pm.Fit.load(folder / "f")), None
    yield "Report", lambda: pm.plot.report(pm.fit(x, 3), folder / "report.html"), None
    ours, theirs = (
        kind(3).fit(column[:1000]) for kind in (GaussianMixture, mixture.GaussianMixture)
    )
    yield "`predict`", lambda: ours.predict(column), lambda: theirs.predict(column)
    yield "`sample`", lambda: ours.sample(n), lambda: theirs.sample(n)
    labels = generator.integers(0, 2 if n < 1000 else 10, n, dtype=np.int8)
    yield "`fit_many`, by group", lambda: pm.fit_many(x, 3, groups=labels), None
    yield "Joint fit", lambda: pm.fit_many(x, 3, groups=labels, joint=True), None
    rows = generator.standard_normal((n, 4), dtype=np.float32 if n > 10**6 else np.float64)
    rows[:, 0] = x
    rows[:, 1:] += (x > truth.means[1])[:, None]
    yield "4 columns", with_k(rows), lambda: mixture.GaussianMixture(3).fit(rows)
    if n <= 10**6:
        yield "4 columns, k chosen", lambda: pm.fit(rows), sweep(rows)


def features(generator):
    truth, table = uneven(3, generator), {}
    with tempfile.TemporaryDirectory() as name:
        for _, job, _ in _jobs(10**5, truth, generator, Path(name)):
            job()  # compiling is counted apart
        for n in SIZES:
            for title, job, peer in _jobs(n, truth, generator, Path(name)):
                ours = seconds_of(job)
                ratio = f" ({report.times(seconds_of(peer) / ours)})" if peer and n < 10**8 else ""
                table.setdefault(title, []).append(shown(ours) + ratio)
    _tabulate("With k = 3. In brackets: scikit-learn's time over ours", "Job", table)


def commands(generator):
    truth, table = uneven(3, generator), {}

    def run(folder, *arguments):
        command = [sys.executable, *arguments]
        return seconds_of(
            lambda: subprocess.run(command, cwd=folder, check=True, capture_output=True)
        )

    for n in (10**5, *SIZES):  # the first only compiles
        if n == SIZES[0]:
            table.clear()
        with tempfile.TemporaryDirectory() as folder:
            x = truth.sample(n, generator)
            np.save(Path(folder) / "x.npy", x)
            lines = ["fit x.npy -k 3", "fit x.npy", "sketch x.npy -o x.sketch"]
            lines += ["fit x.npy -k 3 --report r.html", "plan x.npy -k 3 --precision 0.01"]
            if n < 10**8:
                columns = {"x": x, "y": x + generator.normal(size=n), "g": np.arange(n) % 2}
                pd.DataFrame(columns).to_csv(Path(folder) / "x.csv", index=False)
                extras = ("", " -c y", " --by g", " --assign a.csv")
                lines += [f"fit x.csv -c x -k 3{extra}" for extra in extras]
            for line in lines:
                seconds = run(folder, "-m", "pcfmix", *line.split())
                table.setdefault(f"`pcfmix {line}`", []).append(shown(seconds))
            if n < 10**8:
                seconds = run(folder, "-c", _PEER_SCRIPT, "x.csv")
                table.setdefault("pandas and scikit-learn on x.csv", []).append(shown(seconds))
    _tabulate("Commands, with start-up", "Command", table)


def _tabulate(title, first, table):
    report.header(title, first, *_HEADS)
    for name, cells in table.items():
        report.row(name, *cells, *["not run"] * (len(SIZES) - len(cells)))


def main():
    seed, parts = report.seed_of_run(), (components, features, commands, spare)
    warnings.simplefilter("ignore")
    for k, n in ((2, 10**7), (16, 10**4)):  # compiling is counted apart
        GaussianMixture(k).fit(uneven(k, np.random.default_rng(0)).sample(n, 0)[:, None])
    for number, part in enumerate(parts):
        if part.__name__ in sys.argv[2:] or not sys.argv[2:]:
            part(np.random.default_rng([seed, number]))


if __name__ == "__main__":
    main()
