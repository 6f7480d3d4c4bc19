"""How often each tool misses the maximum: real data, a fixed suite, and random mixtures."""

import json
from collections import Counter
from functools import partial
from itertools import chain

import numpy as np

import pcfmix as pm
from benchmarks import peers, report
from tests import oracles, reference

_SPIKY = (11, 13)  # Marron–Wand mixtures with spikes of about 15 values each
_SMALL = (50, 80, 200)


def suite():
    for entry in json.loads((reference.DATA / "marron_wand.json").read_text()):
        group = "Marron–Wand 11 and 13" if entry["number"] in _SPIKY else "suite"
        yield from [
            (group, pm.Mixture(entry["means"], entry["sigmas"], entry["weights"]), 5000)
        ] * 3
    for mixture in (
        *(pm.Mixture([0, gap]) for gap in (1, 1.5, 2)),
        pm.Mixture([0, 4], 1, [0.99, 0.01]),
        pm.Mixture(3 * np.arange(8)),
        pm.Mixture([0, 0], [1, 3]),
    ):
        yield from [("suite", mixture, 20_000)] * 3


def random_mixtures(generator, count=300):
    for _ in range(count):
        k = generator.integers(2, 9)
        means, sigmas = generator.uniform(0, 3 * k, k), 2 ** generator.uniform(-1, 1, k)
        mixture = pm.Mixture(means, sigmas, generator.dirichlet(np.full(k, 2.0)) + 0.01)
        yield "random", mixture, generator.choice([1000, 5000, 20_000])


def small_samples(generator, count=200):
    """Each with its k, and a bar 1 nat below the best maximum that many starts find."""
    for n in _SMALL:
        samples = [
            ("peaks on scatter", oracles.peaks_on_scatter(generator, n), 3) for _ in range(count)
        ]
        for name, truth, _ in random_mixtures(generator, count):
            samples.append((name, truth.sample(n, generator), truth.k))
        for name, x, k in samples:
            yield f"{name}, n = {n}", x, k, oracles.best_without_spikes(x, k) - 1


def sampled(jobs, generator):
    for group, truth, n in jobs:
        x = truth.sample(n, generator)
        yield group, x, truth.k, bar_for(x, truth)


def bar_for(x, truth):
    """1 nat below the maximum nearest the truth, or below the truth if that maximum is a spike."""
    start = truth.weights, truth.means, truth.sigmas
    weights, means, sigmas = oracles.climb_from(x, *start)
    is_spike = len(x) * weights.min() < 1.9 or sigmas.min() < 0.005 * x.std()
    return oracles.loglik(x, *(start if is_spike else (weights, means, sigmas))) - 1


def we_miss(x, k, bar):
    """A fit with a background is judged with it, if it has used every value."""
    fit = pm.fit(x, k)
    if fit.background and fit.n == len(x):
        return fit.loglik < bar
    return oracles.loglik(x, *fit.mixture.parameters.T) < bar


def misses(tool, x, k, bar):
    try:
        found = tool(x, k)[1]
    except RuntimeError:  # oneDAL gives up on a collapsed component
        return True
    return found is None or not oracles.loglik(x, *found) >= bar


def main():
    generator = np.random.default_rng(report.seed_of_run())
    jobs = list(random_mixtures(generator))
    if cases := reference.cases():
        _, gains, gaps = zip(*(reference.compare(case, step=None) for case in cases), strict=True)
        print(
            f"{len(cases)} reference fits: at most {-min(gains):.1g} nat short, "
            f"errors within {max(gaps):.1g}"
        )
        jobs = [*suite(), *jobs]
    else:
        print("The real data are not at ../shared/data, so only random mixtures are run.")
    tools = {"pcfmix": we_miss} | {
        name: partial(misses, tool) for name, tool in peers.available().items()
    }
    runs, missed = Counter(), Counter()
    for group, x, k, bar in chain(sampled(jobs, generator), small_samples(generator)):
        runs[group] += 1
        for name, tool in tools.items():
            missed[group, name] += tool(x, k, bar)
    report.header("Misses", "Data", "Runs", *tools)
    for group, count in runs.items():
        report.row(group, count, *(missed[group, name] for name in tools))


if __name__ == "__main__":
    main()
