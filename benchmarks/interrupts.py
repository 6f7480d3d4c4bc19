"""The longest that Ctrl-C could go unseen in each long job, and how soon the job then ends.

A timer signals every 20 ms. Python runs its handler when it would have raised KeyboardInterrupt.
"""

import signal
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np

import pcfmix as pm
import pcfmix.plot
from benchmarks import report
from pcfmix.sklearn import GaussianMixture

_SECONDS = 5.0


def longest_wait(job):
    """Run `job`, and interrupt it after a while. The last wait is for it to end."""
    times = [time.perf_counter()]

    def note(*_):
        times.append(time.perf_counter())
        if times[-1] > times[0] + _SECONDS:
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise KeyboardInterrupt

    signal.signal(signal.SIGALRM, note)
    signal.setitimer(signal.ITIMER_REAL, 0.02, 0.02)
    try:
        job()
    except KeyboardInterrupt:
        pass
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
    return np.diff([*times, time.perf_counter()]).max(), time.perf_counter() - times[0]


def jobs(generator, n, many, folder):
    x = generator.gamma(2, size=n)
    some, errors = x[: n // 100], generator.uniform(0.1, 0.5, n)
    counts, edges = np.histogram(x, n // 1000)
    rows, labels = x.reshape(-1, 8), generator.integers(0, n // 10**4, n // 10)
    yield "k = 64", lambda: pm.fit(x, many)
    yield "k = 64, printed", pm.fit(some, many).to_dict
    yield "k = 64 on 100,000 bins", lambda: pm.fit(pm.Histogram(edges, counts), many)
    yield "k = 64 with errors", lambda: pm.fit(x, many, errors=errors)
    yield "k = 64 with a window", lambda: pm.fit(x, many, window=(1, 9), background="smooth")
    yield "A ladder of 64", lambda: pm.fit(x, many, means="ladder")
    yield "Choosing k by tests", lambda: pm.select(some, range(1, many // 2), criterion="test")
    moments = {"method": "moments", "sigma": 1, "weights": "equal", "confidence": 0.99}
    yield "Moments in blocks", lambda: pm.fit(x, 3, **moments)
    yield "A plan", lambda: pm.plan(pm.Mixture(2.5 * np.arange(min(many, 12))))
    yield "A report", lambda: pm.plot.report(pm.fit(some, many // 4), folder / "report.html")
    yield "A batch", lambda: pm.fit_many(x.reshape(-1, 200))
    yield "Groups", lambda: pm.fit_many(x[: n // 10], 2, groups=labels)
    yield "A joint fit", lambda: pm.fit_many(x[: n // 10], 2, groups=labels, joint=True)
    yield "8 columns, k = 64", lambda: pm.fit(rows, many)
    yield "8 columns, k chosen", lambda: pm.fit(rows)
    yield "200 columns", lambda: pm.fit(x[: n // 10].reshape(-1, min(200, n // 10**4)), 4)
    yield "The estimator", lambda: GaussianMixture(many // 4).fit(rows).predict(rows)
    yield "Sampling", lambda: pm.Mixture([0, 3]).sample(n, 0)


def main():
    generator = np.random.default_rng(report.seed_of_run())
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as name:
        for _, job in jobs(generator, 10**5, 4, Path(name)):
            job()  # compiling is counted apart
        report.header("Up to 10⁸ values, in seconds", "Job", "Longest wait", "Ran for")
        for title, job in jobs(generator, 10**8, 64, Path(name)):
            report.row(title, *(f"{seconds:.2f}" for seconds in longest_wait(job)))


if __name__ == "__main__":
    main()
