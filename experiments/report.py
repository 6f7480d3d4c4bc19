"""Curves, their slopes and pictures, and the tables that go into the docs page."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from experiments.simulate import Goal, Options, measured_need, predicted_need
from pcfmix import Mixture

DOCS = Path(__file__).resolve().parents[1] / "docs"


class Curve(NamedTuple):
    label: str
    x: np.ndarray
    measured: np.ndarray  # NaN where it is out of reach
    predicted: np.ndarray

    def exponents(self) -> list[str]:
        """Measured and predicted e in y ∝ x^-e, over the same points where possible."""
        known = np.isfinite(self.measured)
        if known.sum() < 2:
            return ["–", exponent(self.x, self.predicted)]
        return [exponent(self.x[known], y[known]) for y in (self.measured, self.predicted)]


def need_curve(
    label: str,
    x: Sequence[float],
    case: Callable[[float], tuple[Mixture, Goal]],
    options: Options,
    runs: int = 300,
) -> Curve:
    """The need at each x. With no runs, only the prediction."""
    cases = [case(value) for value in x]
    measured = [measured_need(m, options, goal, runs) if runs else math.nan for m, goal in cases]
    predicted = [predicted_need(m, options, goal) for m, goal in cases]
    return Curve(label, np.asarray(x), np.array(measured), np.array(predicted))


def limiting_exponent(case: Callable[[float], tuple[Mixture, Goal]], options: Options) -> str:
    """The Cramér–Rao bound's exponent between x = 0.14 and 0.1, past what can be simulated."""
    return need_curve("", [0.14, 0.1], case, {**options, "method": "likelihood"}, 0).exponents()[1]


def exponent(x: np.ndarray, y: np.ndarray) -> str:
    known = np.isfinite(y)
    if known.sum() < 2:
        return "–"
    slope = np.polyfit(np.log(x[known]), np.log(y[known]), 1)[0]
    return f"{-slope:.2f}"


def size(n: float) -> str:
    """Two digits and a power of ten, such as 2.1e3."""
    return re.sub(r"e\+?0?", "e", f"{n:.1e}") if math.isfinite(n) else "–"


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def panels(count: int) -> list[Axes]:
    figure = Figure(figsize=(max(3.7 * count, 6), 4.2), layout="constrained")
    return list(figure.subplots(1, count, squeeze=False)[0])


def draw(
    axes: Axes, curves: Iterable[Curve], title: str, x: str, y: str = "samples needed"
) -> None:
    """Dots are measured, and lines are predicted."""
    for curve in curves:
        (line,) = axes.loglog(curve.x, curve.predicted, linewidth=1, label=curve.label)
        axes.loglog(curve.x, curve.measured, "o", color=line.get_color(), markersize=4)
    ticks = np.geomspace(*axes.dataLim.intervalx, 3)
    axes.set_xticks(ticks, [f"{tick:.2g}" for tick in ticks])
    axes.set_xticks([], minor=True)
    axes.set(xlabel=x, ylabel=y)
    axes.set_title(title, fontsize=10)
    axes.legend(fontsize=8, loc="upper center", bbox_to_anchor=(0.5, -0.18), ncols=2, frameon=False)


def publish(name: str, axes: Sequence[Axes], text: str) -> None:
    """Save the figure, and put it with its tables between the page's two markers for `name`."""
    (DOCS / "figures").mkdir(exist_ok=True)
    axes[0].figure.savefig(DOCS / "figures" / f"{name}.png", dpi=80)
    page = DOCS / "paper.md"
    before, marker, rest = page.read_text(encoding="utf-8").partition(f"<!-- {name} -->")
    if not marker:
        raise SystemExit(f"{page} has no marker <!-- {name} -->")
    section = f"{marker}\n![{name}](figures/{name}.png)\n\n{text}\n"
    page.write_text(before + section + rest[rest.index("<!-- end -->") :], encoding="utf-8")
