"""The choice of k: each criterion against the number of components."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from pcfmix.inference.selection import Selection
from pcfmix.plot.canvas import INK, PALE, add_legend, colour, tidy

_CLOSE = 2.0  # a difference in BIC that is hardly worth a mention
_LINEAR_UP_TO = 10.0


def draw_choice(selection: Selection, ax: Axes) -> None:
    """BIC, or ICL if that made the choice, with a line for each model of the sigmas."""
    name = "icl" if selection.criterion == "icl" else "bic"
    rows = [row for row in selection.table if row[name] is not None]
    least = min(row[name] for row in rows)
    models = list(dict.fromkeys(row["sigma"] for row in rows))
    for at, model in enumerate(sorted(models)):
        line = [row for row in rows if row["sigma"] == model or row["k"] == 1]
        ax.plot(
            [row["k"] for row in line],
            [row[name] - least for row in line],
            color=colour(at),
            marker="os^"[at % 3],
            markersize=4.5,
            linewidth=1.3,
            label=f"{model.capitalize()} sigma",
        )
    chosen = next(row for row in rows if row["chosen"])
    how = " by the test" * (selection.criterion == "test")
    ring = {"markersize": 13, "markerfacecolor": "none", "label": f"Chosen{how}: k = {chosen['k']}"}
    ax.plot(chosen["k"], chosen[name] - least, "o", color=INK, **ring)  # type: ignore[arg-type]
    ax.axhspan(0, _CLOSE, color=PALE, alpha=0.6, linewidth=0, label="About as good as the best")

    top = max(1.15 * max(row[name] - least for row in rows), _LINEAR_UP_TO)
    if top > 5 * _LINEAR_UP_TO:
        ax.set_yscale("symlog", linthresh=_LINEAR_UP_TO, linscale=0.8)
        ax.set_yticks([0, 5, *10.0 ** np.arange(1, np.log10(2 * top))])
        ax.yaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
        ax.set_ylim(-0.15 * _LINEAR_UP_TO, 2 * top)
    else:
        ax.set_ylim(-0.06 * top, top)
    ax.xaxis.set_major_locator(MaxNLocator(12, integer=True, min_n_ticks=1))
    ax.set_xlabel("Number of components, k")
    ax.set_ylabel(f"{name.upper()} above the best")
    add_legend(ax, labelspacing=0.8)
    tidy(ax)
