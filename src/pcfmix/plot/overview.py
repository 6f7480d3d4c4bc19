"""A batch of fits: each group's means beside its weights."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from pcfmix._util.arrays import Floats
from pcfmix.plot.canvas import COLOURS, GREY, PLAIN, colour, divide, label_text, tidy
from pcfmix.results.display import count_text
from pcfmix.results.many_fits import ManyFits

MOST_NAMED = 40  # groups
_MOST_VECTOR = 2000  # groups: more are drawn as pixels, to keep a PDF or SVG small


def draw_overview(fits: ManyFits, ax: Axes, column: int | None, label: str) -> None:
    """A row for each group if they are few. Otherwise a dot for each component of each."""
    means, sigmas, errors = (
        field if column is None else field[..., column]
        for field in (fits.means, fits.sigmas, fits.stderr.means)
    )
    ((_, beside),) = divide(ax, [1], [3, 1])
    beside.sharey(ax)
    if len(fits) <= MOST_NAMED:
        key = _draw_rows(fits, ax, beside, means, sigmas, errors)
    else:
        key = _draw_dots(fits, ax, beside, means)
    ax.set_ylim(len(fits) - 0.4, -0.6)
    ax.set_xlabel(label, **PLAIN)
    beside.set(xlabel="Weight", xlim=(0, 1), xticks=[0, 0.5, 1])
    beside.tick_params(labelleft=False, left=False)
    if 1 < means.shape[1] <= len(COLOURS):
        # Only a joint fit has one verdict for all its groups.
        for j, is_resolved in enumerate(getattr(fits, "resolved", [True] * means.shape[1])):
            name = str(j + 1) if j else "Component 1"
            if not is_resolved:
                name += "? Not resolved"
            key.append(Line2D([], [], color=colour(j), marker="s", linestyle="", label=name))
    above: dict[str, Any] = {"loc": "lower left", "bbox_to_anchor": (0, 1), "borderaxespad": 0.2}
    ax.legend(
        handles=key,
        ncols=len(key) if len(key) < 4 else (len(key) + 1) // 2,
        columnspacing=1,
        handletextpad=0.4,
        fontsize="small",
        frameon=False,
        **above,
    )
    tidy(ax)
    tidy(beside)


def _draw_rows(
    fits: ManyFits, ax: Axes, beside: Axes, means: Floats, sigmas: Floats, errors: Floats
) -> list[Line2D]:
    rows, size = np.arange(len(fits)), means.shape[1]
    # Staggered, so that overlapping bars all show.
    heights = rows + 0.5 * (np.arange(size)[:, None] - (fits.k - 1) / 2) / size
    starts = np.nan_to_num(fits.weights).cumsum(axis=1) - fits.weights
    for j, y in enumerate(heights):
        ax.hlines(
            y, means[:, j] - sigmas[:, j], means[:, j] + sigmas[:, j], colour(j), lw=6, alpha=0.25
        )
        ax.plot(means[:, j], y, "o", color=colour(j), markersize=4, gid=f"component {j + 1}")
        has = j < fits.k
        beside.barh(
            rows[has],
            fits.weights[has, j],
            0.6,
            starts[has, j],
            color=colour(j),
            ec="white",
            lw=0.3,
        )
    limits = ax.get_xlim()  # a wild error must not squeeze the rest
    for j, y in enumerate(heights):
        reach = 1.96 * errors[:, j]
        low, high = np.clip([means[:, j] - reach, means[:, j] + reach], *limits)
        ax.hlines(y, low, high, colour(j), linewidth=1.3)
    ax.set_xlim(limits)
    ax.set_yticks(rows, [label_text(name, 24) for name in fits.labels], **PLAIN)
    for row in rows[~fits.ok]:
        ax.text(0.02, row, "no fit", color=GREY, va="center", transform=ax.get_yaxis_transform())
    return [
        Line2D([], [], color=GREY, marker="o", markersize=4, label="Mean ± 1.96 errors"),
        Line2D(
            [], [], color=GREY, linewidth=6, alpha=0.3, solid_capstyle="butt", label="Mean ± sigma"
        ),
    ]


def _draw_dots(fits: ManyFits, ax: Axes, beside: Axes, means: Floats) -> list[Line2D]:
    rows, is_many = np.arange(len(fits)), len(fits) > _MOST_VECTOR
    order = np.argsort(np.where(fits.ok, np.nansum(fits.weights * means, axis=1), np.inf))
    size, alpha = (1.5, 0.4) if is_many else (3, 0.8)
    for j in range(means.shape[1]):
        for panel, field in ((ax, means), (beside, fits.weights)):
            look: dict[str, Any] = {"ms": size, "mew": 0, "alpha": alpha, "rasterized": is_many}
            panel.plot(
                field[order, j], rows, "o", color=colour(j), gid=f"component {j + 1}", **look
            )
    ax.set_ylabel("Groups, in order of overall mean")
    ax.yaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    fitted = f"Means of {fits.ok.sum():,} of {count_text(len(fits), 'group')}"
    return [Line2D([], [], color=GREY, marker="o", markersize=3, linestyle="", label=fitted)]
