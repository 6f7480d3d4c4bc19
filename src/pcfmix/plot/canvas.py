"""What every picture shares: colours, panels, and labels that stay text."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from inspect import isfunction
from threading import RLock
from typing import Any

from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.ticker import AutoLocator, LogLocator, NullLocator, StrMethodFormatter
lazy from matplotlib import pyplot

from pcfmix._util.errors import InputError
from pcfmix.results.display import printable

# Okabe and Ito's colours, less black and yellow, and two of Tol's. Components are numbered too.
COLOURS: tuple[str, ...] = (
    "#0072B2",
    "#D55E00",
    "#009E73",
    "#CC79A7",
    "#E69F00",
    "#56B4E9",
    "#332288",
    "#882255",
)
COLOURS += ("#999933", "#44AA99", "#8C510A", "#AA4499")
INK, GREY, PALE = "#1a1a1a", "#6e6e6e", "#dcdcdc"
UNRESOLVED = (0, (4, 2))  # a dash pattern
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
_LONGEST_LABEL = 60

# Text stays text, which an editor can change and a journal accepts. LaTeX would refuse our labels.
_SETTINGS: Any = {
    "svg.hashsalt": "pcfmix",
    "svg.fonttype": "none",
    "pdf.fonttype": 42,
    "text.usetex": False,
}
_settings_lock = RLock()  # two threads could each restore the other's settings

Size = tuple[float, float]  # inches
Place = Axes | Callable[[Size], Axes] | None  # or what makes axes of the size that suits


@contextmanager
def own_settings() -> Iterator[None]:
    """For drawing or saving. Unlike `rc_context`, it leaves what pyplot sets meanwhile."""
    with _settings_lock:
        before = {name: rcParams[name] for name in _SETTINGS}
        rcParams.update(_SETTINGS)
        try:
            yield
        finally:
            rcParams.update(before)


def colour(j: int) -> str:
    return COLOURS[j % len(COLOURS)]


def label_text(name: object, longest: int = _LONGEST_LABEL) -> str:
    """A user's name for something, to be drawn with `PLAIN`."""
    text = printable(str(name))
    return text if len(text) <= longest else f"{text[: longest - 1]}…"


def axes_or_new(ax: Place, size: Size) -> Axes:
    """A new figure belongs to pyplot, so that `plt.show()` and notebooks display it."""
    if ax is None:
        return pyplot.figure(figsize=size, layout="constrained").add_subplot()
    axes = ax(size) if isfunction(ax) else ax
    if not isinstance(axes, Axes):
        raise InputError(f"ax must be one matplotlib Axes, not {type(ax).__name__}")
    return axes


def detached_axes(size: Size) -> Axes:
    """Axes on a figure that pyplot does not know, which needs no screen and no closing."""
    return Figure(figsize=size, layout="constrained").add_subplot()


def divide(ax: Axes, heights: list[float], widths: list[float]) -> list[list[Axes]]:
    """Share the place of `ax` among rows of panels. `ax` itself becomes the first."""
    figure, place = ax.figure, ax.get_subplotspec()
    shape: dict[str, Any] = {"nrows": len(heights), "ncols": len(widths)}
    shape |= {"height_ratios": heights, "width_ratios": widths}
    if not figure.get_constrained_layout():
        shape |= {"hspace": 0.1, "wspace": 0.1}
    if place is None:
        left, bottom, right, top = ax.get_position().extents
        grid: Any = figure.add_gridspec(left=left, bottom=bottom, right=right, top=top, **shape)
    else:
        grid = place.subgridspec(**shape)
    ax.set_subplotspec(grid[0, 0])
    return [
        [figure.add_subplot(grid[row, at]) if row or at else ax for at in range(len(widths))]
        for row in range(len(heights))
    ]


def tidy(ax: Axes) -> None:
    ax.spines[["top", "right"]].set_visible(False)


def plain_log_ticks(ax: Axes, form: str, axis: Axis | None = None) -> None:
    """For a log scale, by default of y. Powers of ten in mathtext, and minor ticks, are slow."""
    axis = axis or ax.yaxis
    low, high = axis.get_view_interval()
    if axis is ax.xaxis and high < 5 * low:
        axis.set_major_locator(AutoLocator())
    else:
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,)))
    axis.set_major_formatter(StrMethodFormatter(form))
    axis.set_minor_locator(NullLocator())


def add_legend(ax: Axes, **options: Any) -> Legend:
    look = {"fontsize": "small", "framealpha": 0.7, "edgecolor": "none", "loc": "best"}
    return ax.legend(**look | options)
