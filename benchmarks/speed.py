"""Time and log-likelihood of a whole fit, beside each peer, on the same data in the same run."""

import statistics

import numpy as np
from sklearn.mixture import GaussianMixture

import pcfmix as pm
from benchmarks import peers, report
from tests import oracles

JOBS = [  # n, k, gap in sigmas
    (1000, 2, 6),
    (1000, 2, 2),
    (10**6, 1, 0),
    *((10**6, k, gap) for k in (2, 3, 5) for gap in (6, 2.5)),
    (10**7, 3, 6),
    (10**7, 3, 2.5),
]


def sample(n, k, gap, generator):
    weights = generator.dirichlet(np.full(k, 10.0))
    return pm.Mixture(gap * np.arange(k), 1.0, weights).sample(n, generator)


def typical(tool, x, k, seconds=1.5, **options):
    """The median time of as many runs as fit in the time allowed, and the last log-likelihood."""
    times = []
    while sum(times) < seconds and len(times) < (3 if tool is peers.mclust else 300):
        took, found = tool(x, k, **options)
        times.append(took)
    return statistics.median(times), oracles.loglik(x, *found)


def at_defaults(tools, generator):
    report.header(
        "At their defaults: time over ours (log-likelihood less ours)",
        "n",
        "k",
        "Gap",
        "pcfmix",
        *tools,
    )
    for n, k, gap in JOBS:
        x = sample(n, k, gap, generator)
        ours = typical(peers.ours, x, k)
        cells = [
            "not run"
            if n > 10**6 and tool is peers.mclust
            else report.versus(ours, typical(tool, x, k))
            for tool in tools.values()
        ]
        report.row(f"{n:,}", k, gap, f"{1e3 * ours[0]:.2g} ms", *cells)


def to_our_likelihood(tools, generator):
    names = [name for name in ("oneDAL", "histogram + EM") if name in tools]
    report.header(
        "Run until within 0.5 nat of us, or for 10 s; n = 1,000,000", "k", "Gap", "pcfmix", *names
    )
    for k, gap in ((2, 1.5), (2, 2.5), (3, 2), (5, 2.5)):
        x = sample(10**6, k, gap, generator)
        ours = typical(peers.ours, x, k)
        cells = [
            report.versus(ours, typical(tools[name], x, k, 0.01, target=ours[1])) for name in names
        ]
        report.row(k, gap, f"{1e3 * ours[0]:.2g} ms", *cells)


def choosing_k(generator):
    report.header(
        "Choosing k and printing, n = 1,000,000, k = 3: scikit-learn's BIC sweep over ours",
        *("Gap", "Sweep", "`print(fit(x))`", "`print(select(x))`, with bootstrap tests"),
    )
    for gap in (6, 2.5):
        x = sample(10**6, 3, gap, generator)
        column = x[:, None]
        sweep, _ = peers.timed(
            lambda c=column: [GaussianMixture(k).fit(c).bic(c) for k in range(1, 10)]
        )
        times = [
            statistics.median(peers.timed(lambda f=f, x=x: str(f(x)))[0] for _ in range(5))
            for f in (pm.fit, pm.select)
        ]
        report.row(gap, f"{sweep:.1f} s", *(f"{sweep / t:.0f}× ({1e3 * t:.0f} ms)" for t in times))


def main():
    generator = np.random.default_rng(report.seed_of_run())
    tools = peers.available()
    str(pm.select(sample(10**5, 2, 2, generator)))  # compiling is counted apart, in `footprint`
    at_defaults(tools, generator)
    to_our_likelihood(tools, generator)
    choosing_k(generator)


if __name__ == "__main__":
    main()
