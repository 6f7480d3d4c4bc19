"""Theorem 1, Corollary 1, the certificate and the planner, against the measured need."""

import numpy as np

import pcfmix
from experiments.report import panels, size, table
from experiments.simulate import CONFIDENCE, PAPER, Goal, from_gaps, measured_need
from experiments.uniform import mixture_a
from pcfmix import theory

_EPSILON = 0.1


def against_the_need():
    mixtures = {
        "gap 1": from_gaps(1),
        "gap 4": from_gaps(4),
        "gaps 1, 1": from_gaps(1, 1),
        "gaps 3, 3": from_gaps(3, 3),
        "gaps 2.5, 1": from_gaps(2.5, 1),
        "gaps 2, 2, 2, 2": from_gaps(2, 2, 2, 2),
        "A, ε = 0.5": mixture_a(0.5),
    }
    sizes = {
        "Planner": lambda m: pcfmix.plan(m, _EPSILON, CONFIDENCE, **PAPER).n,
        "Certificate": lambda m: theory.certified_samples(m.means, _EPSILON, 1 - CONFIDENCE),
        "Theorem 1": lambda m: theory.theorem1_samples(m.means, _EPSILON, 1 - CONFIDENCE),
        "Corollary 1": lambda m: theory.corollary1_samples(m.means, _EPSILON, 1 - CONFIDENCE),
    }
    needs = np.array([measured_need(m, PAPER, Goal(_EPSILON), 2000) for m in mixtures.values()])
    ratios = np.array([[float(n(m)) for m in mixtures.values()] for n in sizes.values()]) / needs
    axes = panels(1)
    for name, row in zip(sizes, ratios, strict=True):
        axes[0].semilogx(row, list(mixtures), "o", label=name)
    axes[0].axvline(1, color="black", linewidth=1)
    axes[0].set(xlabel="samples asked for, over the measured need")
    axes[0].legend(fontsize=8)
    rows = [
        (name, size(need), *(f"{r:.2f}×" if r < 100 else f"{size(r)}×" for r in column))
        for name, need, column in zip(mixtures, needs, ratios.T, strict=True)
    ]
    return axes, table(["Means", "Measured need", *sizes], rows)
