"""§3.1: how far solutions move when moments or coefficients do."""

import numpy as np

from experiments.report import Curve, draw, exponent, panels, table
from experiments.simulate import SYSTEM, Goal, miss
from pcfmix import Mixture, theory


def problem1():
    """A sample of n moves the moments by about ε = 1/√n, and the solution by ε to a power."""
    cases = [
        ("k = 2, means 2 apart", Mixture([0, 2]), 1),
        ("k = 3, means 2 apart", Mixture([0, 2, 4]), 1),
        ("k = 2, means equal", Mixture([0, 0]), 1 / 4),
        ("k = 3, means equal", Mixture([0, 0, 0]), 1 / 6),
    ]
    epsilons = np.geomspace(1e-3, 1e-7, 3)
    curves, rows = [], []
    for label, truth, power in cases:
        goal = Goal(means=1.0, sigmas=1.0)
        errors = np.array([miss(truth, SYSTEM, goal, e**-2, 60) for e in epsilons])
        curves.append(Curve(label, epsilons, errors, errors[0] * (epsilons / epsilons[0]) ** power))
        rows.append((label, exponent(1 / epsilons, errors), f"{power:.2f}"))
    axes = panels(1)
    draw(axes[0], curves, "Lines have slope 1 or 1/2k", "ε = 1/√n", "error in means and sigmas")
    return axes, table(["Mixture", "Measured α", "Predicted α"], rows)


def wilkinson():
    exact_roots = np.arange(1.0, 21)
    exact = np.poly(exact_roots)
    perturbed = exact.copy()
    perturbed[1] -= 2.0**-23
    roots = theory.polynomial_roots(perturbed)
    axes = panels(1)
    axes[0].plot(exact_roots, np.zeros(20), "k+", label="before")
    axes[0].plot(roots.real, roots.imag, "o", markersize=4, label="after")
    axes[0].set(xlabel="real part", ylabel="imaginary part")
    axes[0].legend(fontsize=8)
    radius = theory.beauzamy_radius(exact, 20, theory.bombieri_norm(perturbed - exact))
    row = f"{roots[-1].real:.4f}", np.count_nonzero(roots.imag), f"{radius:.3g}"
    return axes, table(
        ["The root at 20 moves to", "Complex roots", "Beauzamy's radius at 20"], [row]
    )
