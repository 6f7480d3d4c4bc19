"""A fit of several columns: rows and ellipses for a pair, and a triangle of pairs for more."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke
from matplotlib.ticker import MaxNLocator

from pcfmix._util.arrays import Floats
from pcfmix._util.errors import InputError
from pcfmix.data.evidence import Evidence, Setup
from pcfmix.data.gate import Limits
from pcfmix.data.points import tally
from pcfmix.model.elliptical import position_of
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
_MOST_BINS = 60
_REGIONS = ((0.68, 1.6), (0.95, 0.8))  # the share of a component inside, and the line's width


def as_columns(fit: Fit, columns: Any) -> list[int]:
    """Positions, from names or positions. By default, the columns that part the means most."""
    if columns is None:
        spread = fit.weights @ ((fit.means - fit.weights @ fit.means) / fit.sigmas) ** 2
        return sorted(np.argsort(-spread, kind="stable")[:_MOST_UNASKED].tolist())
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
    owners = fit.mixture.posterior(fit.rows).argmax(axis=1).tolist() if fit.has_data else []
    if size == 2:
        _draw_pair(ax, fit, columns, owners)
        ax.set_xlabel(label_text(labels[0]), **PLAIN)
        ax.set_ylabel(label_text(labels[1]), **PLAIN)
        across, up = fit.weights @ fit.sigmas[:, columns]
        if 0.8 < across / up < 1.25:  # probably one unit, so round peaks should look round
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
                panel.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
            panel.set_xlim(_range(fit, columns[at]))
            panel.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
            panel.tick_params(labelbottom=row == size - 1, labelleft=at == 0, labelsize="small")
    for at, label in enumerate(labels):
        text = label_text(label, 80 // size)
        panels[-1][at].set_xlabel(text, fontsize="small", **PLAIN)
        panels[at][0].set_ylabel(text if at else "", fontsize="small", **PLAIN)
    ax.figure.align_ylabels([line[0] for line in panels])
    add_legend(panels[0][-1], handles=_key(fit, size), loc="upper right").set_in_layout(False)


def _range(fit: Fit, column: int) -> Limits:
    """Every outer ellipse, and the rows that are not far beyond them."""
    means, reach = fit.means[:, column], 2.6 * fit.sigmas[:, column]
    low, high = (means - reach).min(), (means + reach).max()
    values = fit.rows[:, column]
    near = values[np.abs(values - (low + high) / 2) < 1.5 * (high - low)]
    low, high = near.min(initial=low), near.max(initial=high)
    return low - 0.04 * (high - low), high + 0.04 * (high - low)


def _draw_margin(ax: Axes, fit: Fit, column: int) -> None:
    """Components keep their numbers."""
    margin = np.column_stack([fit.weights, fit.means[:, column], fit.sigmas[:, column]])
    prediction, values = Prediction(margin, np.zeros(3), Setup()), fit.rows[:, column]
    values = values[~np.isnan(values)]
    if values.size:
        bars = as_bars(Evidence(tally(values), values.size), prediction, most=_MOST_BINS)
    else:
        edges = np.linspace(*_range(fit, column), _MOST_BINS + 1)
        bars = Bars(edges, np.zeros(_MOST_BINS), fit.n * prediction.bins(edges), 0)
    draw_peaks(ax, bars, prediction, values.size or fit.n, fit.resolved)


def _draw_pair(ax: Axes, fit: Fit, pair: list[int], owners: Any) -> None:
    """Each row has the colour of its likeliest component."""
    is_few = len(fit.rows) < 600
    ax.scatter(
        fit.rows[:, pair[0]],
        fit.rows[:, pair[1]],
        c=[colour(j) for j in owners],
        s=7 if is_few else 4,
        alpha=0.55 if is_few else 0.3,
        linewidths=0,
    )
    limits = [_range(fit, column) for column in pair]
    ax.set(xlim=limits[0], ylim=limits[1])
    halo = [withStroke(linewidth=2.5, foreground="white")]
    for j, centre in enumerate(fit.means[:, pair]):
        for share, width in _REGIONS:
            ax.plot(
                *_ellipse(centre, fit.covariances[j][np.ix_(pair, pair)], share),
                color=colour(j),
                linewidth=width,
                linestyle="-" if fit.resolved[j] else UNRESOLVED,
                gid=f"component {j + 1}",
            )
        apart = np.abs(fit.means[:, pair] - centre) / np.ptp(limits, axis=1)
        if np.count_nonzero(apart.max(axis=1) < 0.05) > 1:
            continue  # two numbers here would hide each other
        number = component_mark(j, fit.resolved[j])
        ax.annotate(number, centre, ha="center", va="center", fontweight="bold", path_effects=halo)
    tidy(ax)


def _ellipse(centre: Floats, covariance: Floats, share: float) -> Floats:
    angles = np.linspace(0, 2 * math.pi, 121)
    circle = math.sqrt(-2 * math.log1p(-share)) * np.array([np.cos(angles), np.sin(angles)])
    return centre[:, None] + np.linalg.cholesky(covariance) @ circle


def _key(fit: Fit, shown: int) -> list[Line2D]:
    rows = count_text(fit.n, "row")
    rows = f"{len(fit.rows):,} of {rows}" if len(fit.rows) < round(fit.n) else rows
    key = []
    if fit.has_data:
        key.append(Line2D([], [], color=GREY, marker=".", linestyle="", label=rows))
    key += [
        Line2D([], [], color=INK, linewidth=width, label=f"{share:.0%} of a component")
        for share, width in _REGIONS
    ]
    if not fit.resolved.all():
        key.append(Line2D([], [], color=GREY, linestyle=UNRESOLVED, label="? Not resolved"))
    key += [Line2D([], [], linestyle="", label=f"{share_text(s)} {t}") for t, s in fit.parts()]
    if shown < fit.d:
        key.append(Line2D([], [], linestyle="", label=f"{shown} of {fit.d} columns"))
    return key
