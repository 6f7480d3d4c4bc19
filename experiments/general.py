"""Unknown weights and sigmas: what §1.2, §2.1, §2.4 and §2.5 say of the general case."""

import math

import numpy as np
from scipy.special import ndtri

from experiments.report import (
    Curve,
    draw,
    exponent,
    limiting_exponent,
    need_curve,
    panels,
    size,
    table,
)
from experiments.simulate import (
    CONFIDENCE,
    LINDSAY,
    PAPER,
    PEARSON,
    SYSTEM,
    WU_YANG,
    Goal,
    predicted_need,
)
from pcfmix import Mixture, theory

# Uneven, because symmetry cancels leading terms and lowers some exponents.
_WEIGHTS = {2: [0.3, 0.7], 3: [0.2, 0.45, 0.35]}
_PLACES = {2: np.array([0.0, 1.0]), 3: np.array([0.0, 1.0, 2.5])}


def _close_means(k, gap):
    return Mixture(gap * _PLACES[k], 1.0, _WEIGHTS[k])


def _close_variances(k, gap):
    return Mixture(np.zeros(k), np.sqrt(1 + gap**2 * _PLACES[k]), _WEIGHTS[k])


def pair():
    """Two components, everything unknown, to a fixed fraction of what separates them."""
    cases = {
        "means g apart, equal sigmas": lambda g: (_close_means(2, g), Goal(g / 4)),
        "means g apart, variances g² apart": lambda g: (
            Mixture([0, g], np.sqrt([1 + g * g, 1]), _WEIGHTS[2]),
            Goal(g / 4),
        ),
        "equal means, variances g² apart": lambda g: (
            _close_variances(2, g),
            Goal(sigmas=g * g / 20),
        ),
    }
    gaps = np.geomspace(0.28, 0.1, 4)
    curves, rows = [], []
    for label, case in cases.items():
        curve = need_curve(label, gaps, case, PEARSON, 600)
        local = np.array([predicted_need(m, {}, goal) for m, goal in map(case, gaps)])
        predicted = np.maximum(local, [_need_to_choose(case(gap)[0]) for gap in gaps])
        curves.append(curve._replace(predicted=predicted))
        excess = f"{curve.measured[-1] / local[-1]:.0f}×"
        rows.append((label, *curves[-1].exponents(), exponent(gaps, local), excess))
    axes = panels(1)
    axes[0].loglog(gaps, 1e4 * gaps**-12, "k:", label="10⁴ g⁻¹²")
    draw(axes[0], curves, "Pearson's estimator, with the sixth moment", "g")
    header = ["Pair", "Measured", "Predicted", "Cramér–Rao alone", "Need over bound at g = 0.1"]
    return axes, table(header, rows)


def _need_to_choose(truth):
    """The n at which the sixth moment picks the truth from Pearson's two solutions."""
    if truth.min_gap == 0:
        return 0.0
    grid = np.arange(-14, 14, 0.25)
    solutions = theory.pearson_solutions(grid, truth.pdf(grid))
    apart = np.ptp([theory.mixture_moments(one, 6)[-1] for one in solutions])
    return math.factorial(6) * (2 * ndtri(CONFIDENCE) / apart) ** 2  # He_6 has variance 6!


def unequal_variances():
    def case(ratio):
        return Mixture([0, 0.5], [1, ratio]), Goal(0.05)

    ratios = [1.0, 1.1, 1.3, 2.0, 4.0]
    curves = [
        need_curve("everything unknown: likelihood", ratios, case, {}, 60),
        need_curve("equal weights known: Problem 1", ratios, case, SYSTEM, 100),
    ]
    easy = need_curve("", ratios[:1], case, PAPER, 1000)
    axes = panels(1)
    axes[0].axhline(easy.measured[0], color="k", linestyle=":", label="the paper's case, measured")
    draw(axes[0], curves, "Means 0.5 apart, each to 0.05", "ratio of the sigmas")
    rows = [
        (c.label, *(f"{size(m)} / {size(p)}" for m, p in zip(c.measured, c.predicted, strict=True)))
        for c in [*curves, easy._replace(label="the paper's case")]
    ]
    rows[-1] += ("",) * (len(ratios) - 1)
    return axes, table(["Need, by ratio of sigmas", *(f"{r:g}" for r in ratios)], rows)


def worst_case():
    """Definition 1 in full: every weight, mean and variance to within a fraction of ε."""
    shapes = {"means ε apart": _close_means, "variances ε² apart": _close_variances}
    settings = [
        (2, np.geomspace(0.4, 0.14, 4), PEARSON, 300),
        (3, np.geomspace(0.8, 0.4, 4), {}, 30),
    ]
    axes, rows = panels(2), []
    for panel, (k, epsilons, options, runs) in zip(axes, settings, strict=True):
        curves = []
        for label, shape in shapes.items():

            def case(e, k=k, shape=shape):
                return shape(k, e), Goal(means=e / 4, weights=e / 4, sigmas=e / 8)

            curves.append(need_curve(label, epsilons, case, options, runs))
            rows.append((k, label, 6 * k, *curves[-1].exponents(), limiting_exponent(case, {})))
        reference = curves[0].predicted[0] * (epsilons / epsilons[0]) ** (-6 * k)
        panel.loglog(epsilons, reference, "k:", label="slope −6k")
        draw(panel, curves, f"k = {k}, every parameter to ε/4", "ε")
    return axes, table(["k", "Components", "6k", "Measured", "Predicted", "Small ε"], rows)


def conjecture():
    """n·ε² against the variance-aware PCF, which the conjecture raises to the power -6."""
    models = {
        "nothing": PAPER,
        "weights": WU_YANG,
        "weights, one sigma": LINDSAY,
        "sigmas": SYSTEM,
        "weights and sigmas": PEARSON,
    }
    axes, columns = panels(2), []
    for panel, k, gaps in zip(axes, (2, 3), ([0.28, 0.14, 0.07], [0.4, 0.28, 0.2]), strict=True):
        curves = [_against_pcf(label, k, gaps, options) for label, options in models.items()]
        panel.loglog(curves[0].x, curves[0].x ** -6, "k:", label="the conjecture, C = 1")
        draw(panel, curves, f"k = {k}, by what else is unknown", "least PCF", "samples needed × ε²")
        columns.append([" / ".join(curve.exponents()) for curve in curves])
    return axes, table(
        ["Unknown besides the means", "k = 2", "k = 3"], zip(models, *columns, strict=True)
    )


def _against_pcf(label, k, gaps, options):
    def case(gap):
        truth = Mixture(gap * _PLACES[k]) if "weights" in options else _close_means(k, gap)
        return truth, Goal(gap / 10)

    if options == PEARSON and k > 2:  # no moment method, so maximum likelihood
        options = {}
    runs = 400 if k == 2 or "sigma" in options else 60 if options else 30
    curve = need_curve(label, gaps, case, options, runs)
    least = np.array([theory.variance_aware_pcf(case(gap)[0]).min() for gap in gaps])
    squares = (curve.x / 10) ** 2
    return Curve(label, least, curve.measured * squares, curve.predicted * squares)
