"""A fit of one column: its histogram or points, the components, their sum, and the residuals."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from pcfmix._util.arrays import Bools, Floats
from pcfmix.data.gate import Limits
from pcfmix.model.prediction import Prediction
from pcfmix.notes import listed
from pcfmix.plot.canvas import (
    GREY,
    INK,
    PALE,
    PLAIN,
    UNRESOLVED,
    add_legend,
    colour,
    divide,
    plain_log_ticks,
    tidy,
)
from pcfmix.results.display import component_mark, count_text, share_text
from pcfmix.results.fit import Fit
from pcfmix.results.record import Curves
from pcfmix.univariate.bars import Bars, as_bars, seen_sigmas
from pcfmix.univariate.fitted import values_of

_SAMPLES = 600
_LOG_FLOOR = 0.4  # counts
_MOST_NUMBERED = 24


def draw_fit(
    fit: Fit, ax: Axes, label: str, log: bool, bins: Any, limits: Limits, residuals: bool
) -> None:
    bars = as_bars(values_of(fit).completed, fit.prediction, bins, limits)
    panels = [row[0] for row in divide(ax, [4, 1], [1])] if residuals else [ax]
    draw_peaks(ax, bars, fit.prediction, values_of(fit).evidence.n * fit.repeats, fit.resolved, log)
    _mark_window(ax, values_of(fit).evidence.setup.window)
    for title, share in fit.parts():
        ax.plot([], [], " ", label=f"{share_text(share)} {title.removeprefix('of those, ')}")
    if bars.hidden:
        ax.plot([], [], " ", label=f"{round(bars.hidden):,} beyond the axes")
    low, high = ax.get_xlim()
    if 0 < len(away := np.flatnonzero((fit.medians < low) | (fit.medians > high))) <= 3:
        ax.plot([], [], " ", label=f"Centred off the axes: {listed(away + 1)}")
    is_even = np.allclose(bars.scales, 1.0, rtol=1e-3)
    size = f"×{np.exp(bars.width):.3g}" if fit.log else f"{bars.width:.3g}"
    ax.set_ylabel(f"Count per {'bin of' if is_even else 'width of'} {size}")
    add_legend(ax)
    edges = bars.scale.inward(bars.closed_edges)
    _finish(panels, label, bars.scale.outward((edges[:-1] + edges[1:]) / 2), bars.residuals)


def draw_curves(curves: Curves, resolved: Bools, ax: Axes, label: str, residuals: bool) -> None:
    panels = [row[0] for row in divide(ax, [4, 1], [1])] if residuals and curves.x.size else [ax]
    x, parts, total = curves.places, curves.parts, curves.parts.sum(axis=0)
    if curves.x.size:
        ax.plot(curves.x, curves.y, ".", color=GREY, ms=3, label=count_text(curves.x.size, "point"))
    ax.plot(x, total, color=INK, linewidth=1.5, label="Fit", zorder=3)
    ax.plot(x, parts[-1], color=GREY, linewidth=1.2, linestyle="-.", label="Baseline")
    for j, part in enumerate(parts[:-1]):
        style: Any = "-" if resolved[j] else UNRESOLVED
        shown = np.where(part > 2e-3 * part.max(), part + parts[-1], np.nan)
        ax.plot(x, shown, color=colour(j), linewidth=1.3, linestyle=style, gid=f"component {j + 1}")
        top, number = part.argmax(), component_mark(j, resolved[j])
        place = x[top], part[top] + parts[-1, top]
        if len(resolved) <= _MOST_NUMBERED:
            ax.annotate(
                number, place, (0, 6), textcoords="offset points", ha="center", color=colour(j)
            )
    ax.set_ylabel("Intensity")
    add_legend(ax)
    tidy(ax)
    _finish(panels, label, curves.x, curves.residuals)


def _finish(panels: list[Axes], label: str, x: Floats, residuals: Floats) -> None:
    ax = panels[0]
    if len(panels) > 1:
        panels[1].set_xscale(ax.get_xscale())  # sharing an axis does not change the transform
        panels[1].sharex(ax)
        ax.tick_params(labelbottom=False)
        ax.xaxis.get_offset_text().set_visible(False)
        _draw_residuals(panels[1], x, residuals)
        ax.figure.align_ylabels(panels)
    panels[-1].set_xlabel(label, **PLAIN)


def draw_peaks(
    ax: Axes,
    bars: Bars,
    prediction: Prediction,
    n: float,
    resolved: Bools,
    log: bool = False,
    most_numbered: int = _MOST_NUMBERED,
) -> None:
    """The histogram and the curves, in counts for a bin of the usual width."""
    edges, heights = bars.closed_edges, bars.counts * bars.scales
    is_closed = np.isfinite(np.diff(bars.edges))
    inner = bars.edges[np.isfinite(bars.edges)]
    if heights.any():
        ax.stairs(heights[is_closed], inner, fill=True, color=PALE, label=count_text(n, "value"))
        ax.stairs(heights[is_closed], inner, color=GREY, linewidth=0.5)

    x = _places(prediction, inner[0], inner[-1])
    curves = n * bars.width * prediction.curves(x) * (x if bars.scale.log else 1.0)
    total, expected = curves.sum(axis=0), bars.expected.sum(axis=0) * bars.scales
    name = "Fit, blurred by the errors" if prediction.setup.errors else "Fit"
    ax.plot(x, total, color=INK, linewidth=1.5, label=name, zorder=3)
    top = float(max(heights[is_closed].max(), expected[is_closed].max()))
    if total.max() > 1.25 * top:  # a peak is narrower than its bin, so the curve is no guide
        ax.stairs(expected[is_closed], inner, color=INK, linestyle=":", label="Fit, in the bins")
    if total.max() < 2 * top or heights.size < 5:  # a small stored fit has merged its bars
        top = max(top, total.max())
    top = max(top, 1.0)
    if prediction.setup.background:
        ax.plot(x, curves[-1], color=GREY, linewidth=1.2, linestyle="-.", label="Background")

    floor = _LOG_FLOOR if not log else max(_LOG_FLOOR, 0.3 * heights[is_closed].min())
    ax.set_yscale("log" if log else "linear")
    ax.set_ylim((floor, top * (top / floor) ** 0.2) if log else (0, 1.25 * top))
    if log:
        plain_log_ticks(ax, "{x:,g}")
    else:
        ax.yaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))
        ax.yaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}" if top < 1e8 else "{x:.2g}"))
    _draw_components(ax, x, curves[:-1], resolved)
    if 1 < resolved.size <= most_numbered:
        skyline = np.maximum(total, heights[is_closed][np.searchsorted(inner[1:-1], x)])
        _number_peaks(ax, x, bars.scale.inward(x), curves, skyline, resolved)
    for at in np.flatnonzero(~is_closed).tolist():
        _draw_open_bin(ax, bars, at)
    low, high = bars.scale.inward(edges[[0, -1]])
    if bars.scale.log:
        ax.set_xscale("log")
    ax.set_xlim(
        *bars.scale.outward(np.array([low, high]) + np.array([-0.015, 0.015]) * (high - low))
    )
    if bars.scale.log:
        plain_log_ticks(ax, "{x:,g}", ax.xaxis)
    tidy(ax)


def _places(prediction: Prediction, low: float, high: float) -> Floats:
    """Where to evaluate the curves: evenly, and closely about each peak however narrow."""
    near = prediction.parameters[:, 1] + np.linspace(-6, 6, 97)[:, None] * seen_sigmas(prediction)
    (first, last), scale = prediction.setup.support, prediction.family
    low, high = scale.inward(np.array([max(low, first), min(high, last)]))
    places = np.union1d(np.linspace(low, high, _SAMPLES), near[(near > low) & (near < high)])
    places = scale.outward(places)
    return places[places > 0] if scale.is_positive else places


def _draw_components(ax: Axes, x: Floats, curves: Floats, resolved: Bools) -> None:
    floor = ax.get_ylim()[0]
    for j, curve in enumerate(curves):
        is_seen = curve > (0.01 * floor or 2e-3 * curve.max())
        shown = np.where(is_seen, curve, np.nan)
        style: Any = "-" if resolved[j] else UNRESOLVED
        ax.plot(x, shown, color=colour(j), linewidth=1.3, linestyle=style, gid=f"component {j + 1}")
        if resolved[j]:
            ax.fill_between(x, floor, curve, where=is_seen, color=colour(j), alpha=0.16, lw=0)
    if not resolved.all():
        ax.plot([], [], color=GREY, linewidth=1.3, linestyle=UNRESOLVED, label="? Not resolved")


def _number_peaks(
    ax: Axes, x: Floats, along: Floats, curves: Floats, skyline: Floats, resolved: Bools
) -> None:
    """A number goes over its peak: clear of other numbers, and of the data if it is on top."""
    (floor, ceiling), span = ax.get_ylim(), along[-1] - along[0]
    taken: list[tuple[float, float]] = []  # as shares of the axes
    for j, curve in enumerate(curves[:-1]):
        at = curve.argmax()
        if curve[at] <= max(floor, 1e-3):
            continue
        is_on_top = curve[at] > 0.8 * curves[:, at].sum() or curve[at] < 0.05 * ceiling
        height = skyline[np.abs(along - along[at]) < 0.015 * span].max() if is_on_top else curve[at]
        up = np.log(height / floor) / np.log(ceiling / floor) if floor else height / ceiling
        is_cut, up = up > 0.92, min(up, 0.92)
        for place, other in sorted(taken, key=lambda spot: spot[1]):
            if abs(place - along[at] / span) < 0.03 and abs(other - up) < 0.055:
                up = other + 0.055
        taken.append((along[at] / span, up))
        ax.annotate(
            component_mark(j, resolved[j]),
            (x[at], min(up, 0.95)),
            xycoords=ax.get_xaxis_transform(),
            xytext=(4 * is_cut, 3),
            textcoords="offset points",
            ha="left" if is_cut else "center",
            color=colour(j),
            fontweight="bold",
        )


def _draw_open_bin(ax: Axes, bars: Bars, at: int) -> None:
    """Values known only to lie beyond an edge. A tall bar is cut, so the legend has its count."""
    low, high = bars.closed_edges[at : at + 2]
    count, expected = bars.counts[at], bars.expected[:, at].sum()
    side = f"below {bars.edge_text(high)}" if at == 0 else f"above {bars.edge_text(low)}"
    is_cut = count > ax.get_ylim()[1]
    label = f"{count_text(count, 'value')} {side}{' (bar cut)' if is_cut else ''}"
    look: dict[str, Any] = {"facecolor": "white", "edgecolor": GREY, "linewidth": 0.5}
    ax.bar(low, count, high - low, align="edge", hatch="//////", label=label, **look)
    ax.plot([low, high], [expected, expected], color=INK, linewidth=1.5, solid_capstyle="butt")


def _mark_window(ax: Axes, window: Limits) -> None:
    low, high = ax.get_xlim()
    for at, limit in enumerate(side for side in window if low < side < high):
        ax.axvline(limit, color=GREY, linewidth=0.9, linestyle=":", label="_" if at else "Window")


def _draw_residuals(ax: Axes, x: Floats, residuals: Floats) -> None:
    ax.axhspan(-2, 2, color=PALE, alpha=0.6, linewidth=0)
    ax.axhline(0, color=GREY, linewidth=0.6)
    size = 3.0 if residuals.size < 90 else 2.0
    ax.plot(x, residuals, "o", color=INK, markersize=size, mew=0)
    reach = max(3.5, 1.2 * np.abs(residuals).max())
    ax.set_ylim(-reach, reach)
    ax.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10], symmetric=True))
    ax.set_ylabel("Residual (σ)")
    tidy(ax)
