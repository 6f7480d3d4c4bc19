"""The choice of k: each criterion against the number of components."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from pcfmix.plot.canvas import INK, PALE, add_legend, colour, tidy
from pcfmix.results.fit import Fit
from pcfmix.results.selection import Selection

_CLOSE = 2.0  # a difference in BIC that is hardly worth a mention
_LINEAR_UP_TO = 10.0


def draw_choice(selection: Selection, ax: Axes) -> None:
    """BIC, or ICL if that made the choice, with a line for each model of the sigmas."""
    name = "ICL" if selection.criterion == "icl" else "BIC"
    fits = selection.candidates
    ks, models = np.array([fit.k for fit in fits]), list(map(_name, fits))
    scores = np.array([fit.merit(selection.criterion) for fit in fits])
    best = selection.best.merit(selection.criterion) - scores.min()
    scores -= scores.min()
    for at, model in enumerate(sorted(set(models))):
        own = np.array(models) == model
        look: dict[str, Any] = {"color": colour(at), "marker": "os^"[at % 3], "markersize": 4.5}
        ax.plot(ks[own], scores[own], linewidth=1.3, label=model, **look)
    chosen = "Chosen by the test" if selection.criterion == "test" else "Chosen"
    chosen += f": k = {selection.k}"
    ax.plot(selection.k, best, "o", color=INK, markersize=13, fillstyle="none", label=chosen)
    ax.axhspan(0, _CLOSE, color=PALE, alpha=0.6, linewidth=0, label="About as good as the best")

    top = max(1.15 * scores.max(), _LINEAR_UP_TO)
    if top > 5 * _LINEAR_UP_TO:
        ax.set_yscale("symlog", linthresh=_LINEAR_UP_TO, linscale=0.8)
        ticks = np.outer(10.0 ** np.arange(1, np.log10(2 * top)), [1, 3] if top < 1e4 else [1])
        ax.set_yticks([0, 5, *ticks.ravel()])
        ax.yaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
        ax.set_ylim(-0.15 * _LINEAR_UP_TO, 2 * top)
    else:
        ax.set_ylim(-0.06 * top, top)
    ax.xaxis.set_major_locator(MaxNLocator(12, integer=True, min_n_ticks=1))
    ax.set_xlabel("Number of components, k")
    ax.set_ylabel(f"{name} above the best")
    add_legend(ax, labelspacing=0.8)
    tidy(ax)


def _name(fit: Fit) -> str:
    words = fit.model.words
    parts = [words.get("family"), f"{words['sigma']} sigma", "tails" in words and "own tails"]
    return ", ".join(part for part in parts if part).capitalize()
