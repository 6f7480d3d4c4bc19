"""Equal weights and a known sigma: the examples of §2 and the appendix."""

import numpy as np

from experiments.report import draw, limiting_exponent, need_curve, panels, size, table
from experiments.simulate import PAPER, UNIFORM, WU_YANG, Goal, from_gaps
from pcfmix import Mixture

EPSILONS = np.geomspace(0.14, 0.04, 5)


def mixture_a(e):
    return from_gaps(e, e, e, e, 1, e)


def mixture_b(e):
    return from_gaps(e, e, e, 1, e, e * e)


def slopes():
    shapes = [
        ("separated means", 2, lambda e: from_gaps(3, 3)),
        ("two isolated pairs", 4, lambda e: from_gaps(e, 3, e)),
        ("two isolated triples", 6, lambda e: from_gaps(e, e, 3, e, e)),
        ("one cluster of 4", 8, lambda e: from_gaps(e, e, e)),
        ("one cluster of 5", 10, lambda e: from_gaps(e, e, e, e)),
    ]
    curves = [
        need_curve(label, EPSILONS, lambda e, shape=shape: (shape(e), Goal(e / 10)), PAPER, 600)
        for label, _, shape in shapes
    ]
    axes = panels(1)
    draw(axes[0], curves, "The paper's estimator, every mean to ε/10", "ε")
    rows = [(c.label, s[1], *c.exponents()) for c, s in zip(curves, shapes, strict=True)]
    return axes, table(["Means", "Paper", "Measured", "Predicted"], rows)


def triples():
    """The paper's clusters are 1 apart. At 3 apart, more of the needs are within reach."""
    methods = [("paper's", PAPER, 200), ("likelihood", UNIFORM, 40), ("Wu–Yang", WU_YANG, 100)]
    axes, rows = panels(5), []
    for panel, (k, spacing) in zip(axes, [(3, 1), (6, 1), (9, 1), (6, 3), (9, 3)], strict=True):

        def case(e, k=k, spacing=spacing):
            means = spacing * np.arange(k // 3)[:, None] + [-e, 0, e]
            return Mixture(means.ravel()), Goal(e / 4)

        epsilons = np.geomspace(0.28, 0.07, 3)
        # Wu and Yang's need passes the largest sample early, so it gets larger gaps if they fit.
        larger = np.geomspace(0.28 if spacing == 1 else 0.8, 0.07 * spacing, 5)
        curves = [
            need_curve(label, larger if options == WU_YANG else epsilons, case, options, runs)
            for label, options, runs in methods
        ]
        quoted = epsilons ** (-8 * k / 3)
        panel.loglog(epsilons, quoted, "k:", label="ε^(−8k/3)")
        draw(panel, curves, f"k = {k}" + f", clusters {spacing} apart" * (k > 3), "ε")
        cells = [" / ".join(curve.exponents()) for curve in curves]
        rows.append(
            (k, spacing if k > 3 else "–", *cells, limiting_exponent(case, WU_YANG), 8 * k // 3)
        )
    header = [
        "k",
        "Spacing",
        "Paper's estimator",
        "Likelihood",
        "Wu–Yang",
        "Free weights, small ε",
        "Quoted 8k/3",
    ]
    return axes, table(header, rows)


def appendix():
    def nearest_gaps(mixture):
        gaps = np.diff(mixture.means, prepend=-np.inf, append=np.inf)
        return np.minimum(gaps[:-1], gaps[1:])

    goals = {
        "every mean to ε²/4": lambda mixture, e: Goal(e * e / 4),
        "each mean to a quarter of its nearest gap": lambda m, e: Goal(nearest_gaps(m) / 4),
    }
    epsilons = np.array([0.7, 0.5, 0.3, 0.2, 0.14, 0.1])
    axes, rows = panels(2), []
    for panel, (title, goal) in zip(axes, goals.items(), strict=True):
        a, b = (
            need_curve(label, epsilons, lambda e, f=shape, g=goal: (f(e), g(f(e), e)), PAPER)
            for label, shape in (("A", mixture_a), ("B", mixture_b))
        )
        draw(panel, (a, b), title.capitalize(), "ε")
        ratios = zip(a.measured / b.measured, a.predicted / b.predicted, strict=True)
        rows.append((title, *(f"{m:.2g} / {p:.2g}" for m, p in ratios), size(a.measured[-1])))
    return axes, table(["Need of A over B", *(f"ε = {e}" for e in epsilons), "A at 0.1"], rows)
