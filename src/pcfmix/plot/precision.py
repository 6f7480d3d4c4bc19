"""A plan: the precision to expect against the number of values."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from pcfmix._util.errors import InputError
from pcfmix.data.gate import LARGEST_COUNT
from pcfmix.notes import roughly
from pcfmix.plot.canvas import GREY, INK, add_legend, colour, plain_log_ticks, tidy
from pcfmix.results.plan import Plan

_REACH = 20.0  # the axis runs this factor to each side of the plan's n
_CHECKS = (0.1, 0.3, 3.0, 10.0)  # multiples of it at which theory is checked
_FEWEST = 10


def draw_precision(plan: Plan, ax: Axes) -> None:
    """Theory gives a line. Where it cannot be trusted, simulation gives points."""
    tidy(ax)
    ax.set_xlabel("Number of values, n")
    what = "mean" if plan.of == "means" else "parameter"
    ax.set_ylabel(f"Largest error of a {what}\nin {100 * plan.confidence:g}% of samples")
    if not plan.n < LARGEST_COUNT or plan.precision == math.inf:
        ax.set(xticks=[], yticks=[])
        message = "No number of values meets this goal"
        ax.text(0.5, 0.5, message, ha="center", va="center", transform=ax.transAxes)
        return

    ax.set(xscale="log", yscale="log")
    sizes = np.geomspace(max(plan.n / _REACH, min(_FEWEST, plan.n)), plan.n * _REACH, 30)
    theory = plan.study.rough_answer(None, 1) / np.sqrt(sizes)
    ax.plot(sizes, theory, color=colour(0), linewidth=1.5, label="Large-sample theory")
    found = {n: _simulated(plan, n) for n in (round(plan.n * factor) for factor in _CHECKS)}
    if simulated := {n: error for n, error in found.items() if error is not None}:
        ax.plot(*zip(*simulated.items(), strict=True), "s", color=colour(1), label="Simulation")

    if plan.precision is None:
        label = f"Resolved from n = {roughly(plan.n)}"
        ax.axvline(plan.n, color=INK, linewidth=1, linestyle="--", label=label)
    else:
        count = f"{plan.n:,}" if plan.goal == "expect" else roughly(plan.n)
        label = f"Within {plan.precision:.2g} at n = {count}"
        ax.plot(plan.n, plan.precision, "o", color=INK, markersize=7, label=label, zorder=3)
    if plan.range is not None:
        _draw_range(plan, plan.range, ax)
    plain_log_ticks(ax, "{x:g}")
    ax.grid(color=GREY, alpha=0.2, linewidth=0.6)
    add_legend(ax, loc="upper right")


def _simulated(plan: Plan, n: int) -> float | None:
    """The precision at `n`, unless theory gives it or there is none."""
    try:
        answer = plan.study.afresh().answer(None, n)
    except InputError:  # too few values for the model
        return None
    return answer.value if answer.basis == "simulation" and answer.value < math.inf else None


def _draw_range(plan: Plan, span: tuple[float, float], ax: Axes) -> None:
    """A bar through the answer, as far as the axes go."""
    if span[1] == math.inf:
        ax.plot([], [], " ", label="The pilot sets no upper limit")
        return
    look: dict[str, Any] = {"color": INK, "alpha": 0.3, "lw": 4, "label": "Range from the pilot"}
    limits: dict[str, Any] = {"xlim": ax.get_xlim(), "ylim": ax.get_ylim()}
    if plan.goal == "expect":
        ax.plot([plan.n] * 2, span, solid_capstyle="butt", **look)
    else:
        height = plan.precision or plan.study.rough_answer(None, round(plan.n))
        ax.plot(span, [height] * 2, solid_capstyle="butt", **look)
    ax.set(**limits)
