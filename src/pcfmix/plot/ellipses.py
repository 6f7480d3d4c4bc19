"""A fit of several columns: rows and ellipses for a pair, and a triangle of pairs for more."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from pcfmix._util.arrays import Floats
from pcfmix._util.errors import InputError
from pcfmix.data.evidence import Evidence, Setup
from pcfmix.data.gate import Limits
from pcfmix.data.points import tally
from pcfmix.model.elliptical import Elliptical, position_of
from pcfmix.model.model import is_list
from pcfmix.model.prediction import Prediction
from pcfmix.plot.canvas import (
    GREY,
    INK,
    PLAIN,
    UNRESOLVED,
    add_legend,
    colour,
    divide,
    label_text,
    tidy,
)
from pcfmix.plot.histogram import draw_peaks
from pcfmix.results.display import component_mark, count_text, share_text
from pcfmix.results.fit import Fit
from pcfmix.univariate.bars import Bars, as_bars

_MOST_UNASKED, _MOST_COLUMNS = 4, 8
_MOST_BINS, _MOST_WITH_TWO = 60, 6  # the second is of components, with two ellipses each
_FARTHEST = 6.0  # scales
_REGIONS = ((0.68, 1.6), (0.95, 0.8))  # the share of a component inside, and the line's width


def as_columns(fit: Fit, columns: Any) -> list[int]:
    """Positions, from names or positions. By default, the columns that part the means most."""
    if columns is None:
        return fit.mixture.elliptical.telling_columns(_MOST_UNASKED)
    asked = columns if is_list(columns) else [columns]
    found = [position_of(column, fit.names, fit.d) for column in asked]
    if not 0 < len(set(found)) == len(found) <= _MOST_COLUMNS:
        raise InputError(f"columns must list 1 to {_MOST_COLUMNS} different columns")
    return found


def draw_columns(fit: Fit, ax: Axes, columns: list[int], labels: Sequence[str]) -> None:
    size = len(columns)
    if size == 1:
        _draw_margin(ax, fit, columns[0])
        ax.set_xlabel(label_text(labels[0]), **PLAIN)
        ax.set_ylabel("Count")
        add_legend(ax)
        return
    owners = fit.predict(fit.rows).tolist() if fit.has_data else []
    if size == 2:
        _draw_pair(ax, fit, columns, owners)
        ax.set_xlabel(label_text(labels[0]), **PLAIN)
        ax.set_ylabel(label_text(labels[1]), **PLAIN)
        across, up = fit.weights @ fit.mixture.scales[:, columns]
        if (
            0.8 < across / up < 1.25 and not fit.log
        ):  # probably one unit, so round peaks should look round
            ax.set_aspect("equal")
        add_legend(ax, handles=_key(fit, size))
        return

    panels = divide(ax, [1.0] * size, [1.0] * size)
    for row, line in enumerate(panels):
        for at, panel in enumerate(line):
            if at > row:
                panel.set_axis_off()
                continue
            if at == row:
                _draw_margin(panel, fit, columns[at])
                panel.set_yticks([])
                panel.spines["left"].set_visible(False)
            else:
                _draw_pair(panel, fit, [columns[at], columns[row]], owners)
                _few_ticks(panel.yaxis, 5, columns[row] in fit.log_columns)
            panel.set_xlim(_range(fit, columns[at]))
            _few_ticks(panel.xaxis, 4, columns[at] in fit.log_columns)
            panel.tick_params(labelbottom=row == size - 1, labelleft=at == 0, labelsize="small")
    for at, label in enumerate(labels):
        text = label_text(label, 80 // size)
        panels[-1][at].set_xlabel(text, fontsize="small", **PLAIN)
        panels[at][0].set_ylabel(text if at else "", fontsize="small", **PLAIN)
    ax.figure.align_ylabels([line[0] for line in panels])
    add_legend(panels[0][-1], handles=_key(fit, size), loc="upper right").set_in_layout(False)


def _few_ticks(axis: Axis, most: int, is_log: bool) -> None:
    """Plain numbers, even on a log scale."""
    low, high = axis.get_view_interval()
    if is_log and high > 6 * low:
        steps = (
            (1, 2, 5)
            if high < 10 ** (most / 3) * low
            else (1, 3)
            if high < 10 ** (most / 2) * low
            else (1,)
        )
        axis.set_major_locator(LogLocator(subs=steps, numticks=most + 3))
    else:
        axis.set_major_locator(MaxNLocator(most, steps=[1, 2, 5, 10]))
    if is_log:
        axis.set_major_formatter("{x:g}")
        axis.set_minor_formatter(NullFormatter())


def _range(fit: Fit, column: int) -> Limits:
    """Every outer ellipse, and the rows that are not far beyond them."""
    own = fit.mixture.elliptical.marginal([column])
    reach = min(1.06 * _radius(own.df, _REGIONS[-1][0]), _FARTHEST) * own.scales
    low, high = (own.centres - reach).min(), (own.centres + reach).max()
    values = own.inward(fit.rows[:, [column]])
    near = values[np.abs(values - (low + high) / 2) < 1.5 * (high - low)]
    low, high = near.min(initial=low), near.max(initial=high)
    low, high = own.outward(
        np.array([low, high]) + 0.04 * (high - low) * np.array([-1, 1])
    ).tolist()
    return low, high


def _draw_margin(ax: Axes, fit: Fit, column: int) -> None:
    """Components keep their numbers."""
    own = fit.mixture.elliptical.marginal([column])
    prediction = Prediction(own.parameters(0), np.zeros(3), Setup(), own.family)
    values = fit.rows[:, column][~np.isnan(fit.rows[:, column])]
    if values.size:
        bars = as_bars(Evidence(tally(values), values.size), prediction, most=_MOST_BINS)
    else:
        edges = (np.geomspace if own.logged else np.linspace)(*_range(fit, column), _MOST_BINS + 1)
        bars = Bars(edges, np.zeros(_MOST_BINS), fit.n * prediction.bins(edges), 0)
    draw_peaks(
        ax, bars, prediction, values.size or fit.n, fit.resolved, most_numbered=_MOST_WITH_TWO
    )
    if own.logged:
        ax.set_xscale("log")


def _draw_pair(ax: Axes, fit: Fit, pair: list[int], owners: Any) -> None:
    """Each row has the colour of its likeliest component."""
    is_few = len(fit.rows) < 600
    ax.scatter(
        fit.rows[:, pair[0]],
        fit.rows[:, pair[1]],
        c=[colour(j) if j >= 0 else GREY for j in owners],
        s=7 if is_few else 4,
        alpha=0.55 if is_few else 0.3,
        linewidths=0,
    )
    limits = [_range(fit, column) for column in pair]
    own = fit.mixture.elliptical.marginal(pair)
    across, up = np.where(own.is_logged, "log", "linear").tolist()
    ax.set(xscale=across, yscale=up, xlim=limits[0], ylim=limits[1])
    for axis, is_log in zip((ax.xaxis, ax.yaxis), own.is_logged, strict=True):
        if is_log:
            _few_ticks(axis, 7, True)
    halo, spans = (
        [withStroke(linewidth=2.5, foreground="white")],
        np.ptp(own.inward(np.transpose(limits)), axis=0),
    )
    for j, centre in enumerate(own.outward(own.centres)):
        for share, width in _regions(fit):
            ax.plot(
                *_ellipse(own, j, share).T,
                color=colour(j),
                linewidth=width,
                linestyle="-" if fit.resolved[j] else UNRESOLVED,
                gid=f"component {j + 1}",
            )
        apart = np.abs(own.centres - own.centres[j]) / spans
        if np.count_nonzero(apart.max(axis=1) < 0.05) > 1:
            continue  # two numbers here would hide each other
        number = component_mark(j, fit.resolved[j])
        ax.annotate(number, centre, ha="center", va="center", fontweight="bold", path_effects=halo)
    tidy(ax)


def _regions(fit: Fit) -> tuple[tuple[float, float], ...]:
    return _REGIONS if fit.k <= _MOST_WITH_TWO else _REGIONS[:1]


def _radius(df: float, share: float) -> float:
    """In scales, of the ellipse that holds this share."""
    square = -2 * math.log1p(-share)
    return math.sqrt(square if df == math.inf else df * math.expm1(square / df))


def _ellipse(own: Elliptical, j: int, share: float) -> Floats:
    angles = np.linspace(0, 2 * math.pi, 121)
    circle = _radius(own.df, share) * np.column_stack([np.cos(angles), np.sin(angles)])
    return own.outward(own.centres[j] + circle @ np.linalg.cholesky(own.scatters[j]).T)


def _key(fit: Fit, shown: int) -> list[Line2D]:
    rows = count_text(fit.n, "row")
    rows = f"{len(fit.rows):,} of {rows}" if len(fit.rows) < round(fit.n) else rows
    key = []
    if fit.has_data:
        key.append(Line2D([], [], color=GREY, marker=".", linestyle="", label=rows))
    key += [
        Line2D([], [], color=INK, linewidth=width, label=f"{share:.0%} of a component")
        for share, width in _regions(fit)
    ]
    if not fit.resolved.all():
        key.append(Line2D([], [], color=GREY, linestyle=UNRESOLVED, label="? Not resolved"))
    key += [Line2D([], [], linestyle="", label=f"{share_text(s)} {t}") for t, s in fit.parts()]
    if shown < fit.d:
        key.append(Line2D([], [], linestyle="", label=f"{shown} of {fit.d} columns"))
    return key
