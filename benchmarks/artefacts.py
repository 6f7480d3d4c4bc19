"""Automatic terms: false alarms on clean data, coverage on spoilt data, cliffs, and their cost."""

import statistics
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np

import pcfmix as pm
from benchmarks import report
from benchmarks.peers import timed
from benchmarks.spoilt import CLEAN, SPOILT, WEIGHT, two

RUNS = {50: 200, 300: 200, 3000: 100, 100_000: 12, 1_000_000: 2}
COVERAGE_RUNS = {300: 200, 3000: 200, 50_000: 40}
TERMS = {"ties", "outliers", "background", "heaping", "code", "censored", "repeats"}


def terms_of(fit):
    return TERMS & {note.code for note in fit.remarks}


def false_alarms(name, seed, thinning):
    """For each n, the samples that use a term with the model stated, and with nothing stated."""
    (draw, options), counts = CLEAN[name], []
    for n, runs in RUNS.items():
        samples = (
            draw(n, np.random.default_rng([seed, n, run])) for run in range(runs // thinning)
        )
        found = [[bool(terms_of(pm.fit(x, **each))) for each in (options, {})] for x in samples]
        counts.append([*np.reshape(found, (-1, 2)).sum(axis=0), len(found)])
    return np.array(counts, int)


def coverage(name, seed, thinning):
    """For each severity and n, the share of intervals that hold the upper weight."""

    def holds(draw, n, run):
        data, options = draw(n, np.random.default_rng([seed, n, run]))
        low, high = pm.fit(data, 2, **options).intervals().weights[1]
        return low <= WEIGHT <= high

    return [
        [
            np.mean([holds(draw, n, run) for run in range(runs // thinning)])
            for n, runs in COVERAGE_RUNS.items()
        ]
        for draw in SPOILT[name]
    ]


def cliffs(name, seed, thinning):
    """The largest move, in standard errors, that one more row or another route makes."""
    moves = []
    for draw in SPOILT[name]:
        for n in (40 * thinning + 160, 2048, 16_384, 32_768):
            data, options = draw(n + 1, np.random.default_rng([seed, n]))
            fit = pm.fit(data, 2, **options)
            others = [pm.fit(data[:-1], 2, **{key: each[:-1] for key, each in options.items()})]
            others.append(
                pm.fit_many([data], 2, **{key: [each] for key, each in options.items()})[0]
            )
            if data.ndim == 1:
                others.append(pm.fit(pm.sketch(data, **options), 2))
            moves.append([_move(fit, other) for other in others] + [0.0] * (3 - len(others)))
    return np.max(moves, axis=0)


def _move(fit, other):
    if terms_of(fit) != terms_of(other):
        return 0.0
    names = "weights", "means", "sigmas"
    return max(
        (np.abs(getattr(fit, n) - getattr(other, n)) / getattr(fit.stderr, n)).max() for n in names
    )


def costs(seed):
    cells = [(2, 2000), (2, 10**6), (None, 2000), (None, 10**5)]
    report.header(
        "Time with a moderate artefact, over that without",
        "",
        *(f"k = {k or 'chosen'}, n = {n:,}" for k, n in cells),
    )

    def typical(data, k, **options):
        return statistics.median(timed(lambda: pm.fit(data, k, **options))[0] for _ in range(3))

    for name, (_, draw, _) in SPOILT.items():
        ratios = []
        for k, n in cells:
            r = np.random.default_rng(seed)
            data, options = draw(n, r)
            clean = two(len(data), r)
            clean = clean if data.ndim == 1 else np.column_stack([clean, r.normal(size=clean.size)])
            ratios.append(typical(data, k, **options) / typical(clean, k))
        report.row(name, *map(report.times, ratios))


def quietly(study, seed, thinning, name):
    with warnings.catch_warnings(action="ignore", category=pm.FitWarning):
        return study(name, seed, thinning)


def main():
    """Arguments: a seed, by how much to thin the runs, and the studies to make."""
    seed, thinning = report.seed_of_run(), int((sys.argv[2:] or [1])[0])
    wanted = sys.argv[3:] or ["alarms", "coverage", "cliffs", "costs"]
    with ProcessPoolExecutor() as pool:

        def each(study, names):
            return zip(names, pool.map(partial(quietly, study, seed, thinning), names), strict=True)

        if "alarms" in wanted:
            report.header(
                "Clean samples that use a term: model stated, nothing stated, of how many",
                "",
                *(f"n = {n:,}" for n in RUNS),
            )
            for name, counts in each(false_alarms, CLEAN):
                report.row(name, *("{}, {} of {}".format(*cell) for cell in counts))
        if "coverage" in wanted:
            report.header(
                f"Coverage of a weight, at n = {list(COVERAGE_RUNS)}",
                "",
                "mild",
                "moderate",
                "severe",
            )
            for name, shares in each(coverage, SPOILT):
                report.row(name, *(", ".join(f"{share:.0%}" for share in cell) for cell in shares))
        if "cliffs" in wanted:
            report.header(
                "Largest move, in standard errors", "", "one more row", "fit_many", "sketch"
            )
            for name, moves in each(cliffs, SPOILT):
                report.row(name, *(f"{move:.2f}" for move in moves))
    if "costs" in wanted:
        costs(seed)


if __name__ == "__main__":
    main()
