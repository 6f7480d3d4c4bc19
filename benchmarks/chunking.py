"""How far a fit from merged sketches is from the fit in memory, in standard errors.

Arguments: a seed, then the number of values (2,000,000 if left out).
"""

import sys
import warnings

import numpy as np

import pcfmix as pm
from benchmarks import report
from tests.data.chunkings import WAYS, finished
from tests.oracles import errors_apart

SHAPES = {
    "overlapping": ([0.3, 0.7], [0, 1.5], [1, 1]),
    "equal means": ([0.5, 0.5], [0, 0], [1, 3]),
    "eight peaks": ([1] * 8, np.arange(8) * 3.0, [1] * 8),
    "comb": ([1] * 12, np.arange(12.0), [1e-3] * 12),
    "narrow on broad": ([0.7, 0.3], [0, 0.5], [1, 1e-5]),
    "1%, sigma 0.02": ([0.99, 0.01], [0, 0.5], [1, 0.02]),
    "1%, sigma 0.003": ([0.99, 0.01], [0, 0.5], [1, 0.003]),
    "0.1%, sigma 0.001": ([0.999, 0.001], [0, 0.5], [1, 1e-3]),
    "0.05%, sigma 0.0003": ([0.9995, 0.0005], [0, 0.5], [1, 3e-4]),
    "0.1%, sigma 1e-6": ([0.999, 0.001], [0, 0.5], [1, 1e-6]),
    "faint, in the tail": ([0.9999, 0.0001], [0, 3.5], [1, 0.01]),
    "three scales": ([0.4, 0.3, 0.3], [0, 0.1, 0.1], [100, 1, 0.01]),
    "far apart": ([0.4, 0.3, 0.3], [0, 3, 1e6], [1, 1, 1]),
    "small far group": ([0.6, 0.39997, 0.00003], [0, 3, 500], [1, 1, 0.5]),
    "offset 1e9": ([0.3, 0.7], [1e9, 1e9 + 2], [1, 1]),
}


def distance(sketch, expected):
    with warnings.catch_warnings(record=True, action="always") as cautions:
        found = pm.fit(sketch, expected.k)
    apart = errors_apart(expected, *found.mixture.parameters.T)
    return f"{apart:.1g}" + ", warned" * bool(cautions)


def main():
    generator = np.random.default_rng(report.seed_of_run())
    n = int(float(sys.argv[2])) if len(sys.argv) > 2 else 2_000_000
    report.header(f"{n:,} values", "Shape", *WAYS, "a file for each component")
    for name, truth in SHAPES.items():
        counts = generator.multinomial(n, np.divide(truth[0], np.sum(truth[0])))
        groups = list(map(generator.normal, *truth[1:], counts, strict=True))
        x = generator.permutation(np.concatenate(groups))
        expected = pm.fit(x, len(groups))
        sketches = [way(x) for way in WAYS.values()] + [sum(finished(pm.sketch(g)) for g in groups)]
        report.row(name, *(distance(sketch, expected) for sketch in sketches))


if __name__ == "__main__":
    main()
