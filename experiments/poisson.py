"""Means spaced as a Poisson process (§2.1): which measure of crowding predicts the need?"""

import numpy as np
from scipy.stats import pearsonr, spearmanr

from experiments.report import panels, table
from experiments.simulate import PAPER, UNIFORM, Goal, from_gaps, measured_need
from pcfmix import theory

_MIXTURES = 150


def predictors():
    generator = np.random.default_rng(0)
    mixtures = [
        from_gaps(*generator.exponential(0.5 * 8 ** generator.random(), generator.integers(2, 7)))
        for _ in range(_MIXTURES)
    ]
    measures = {
        "minimum gap": np.array([m.min_gap for m in mixtures]),
        "least PCF": np.array([theory.pcf(m.means).min() for m in mixtures]),
        "least local PCF": np.array([theory.local_pcf(m.means).min() for m in mixtures]),
    }
    # Errors well inside the least gap fall as 1/√n, so n·ε² compares mixtures at equal accuracy.
    accuracies = np.minimum(measures["minimum gap"], 1.0) / 10
    axes, rows = panels(3), []
    for label, options, runs in (("paper's estimator", PAPER, 100), ("likelihood", UNIFORM, 40)):
        needs = accuracies**2 * [
            measured_need(mixture, options, Goal(accuracy), runs)
            for mixture, accuracy in zip(mixtures, accuracies, strict=True)
        ]
        known, cells = np.isfinite(needs), []
        for panel, (name, measure) in zip(axes, measures.items(), strict=True):
            panel.loglog(measure, needs, "o", markersize=3, label=label)
            panel.set(xlabel=name, ylabel="samples needed × ε²")
            logs = -np.log(measure[known]), np.log(needs[known])
            cells.append(f"{spearmanr(*logs)[0]:.2f} / {pearsonr(*logs)[0] ** 2:.2f}")
        rows.append((label, known.sum(), *cells))
    ends = np.array([measures["least local PCF"].min(), 1.0])
    axes[2].loglog(
        ends, 1.96**2 * 5 / ends**2, "k", linewidth=1, label="1.96² k / local PCF², k = 5"
    )
    axes[2].legend(fontsize=7)
    return axes, table(["Spearman / R²", "Mixtures", *measures], rows)
