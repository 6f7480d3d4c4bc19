"""A small histogram of a fit, in characters."""

import codecs
import shutil
import sys

import numpy as np

from pcfmix.results.display import Displayed, component_mark, printable
from pcfmix.results.fit import Fit
from pcfmix.univariate.bars import as_bars
from pcfmix.univariate.fitted import FittedValues, values_of

_HEIGHT, _WIDEST, _NARROWEST = 8, 72, 24
_BLOCKS, _ASCII = " ▁▂▃▄▅▆▇█•─", "  ..::###o-"  # eighths of a cell, the fit, and the axis


def show_histogram(result: Displayed, label: str | None) -> None:
    fit = getattr(result, "best", result)
    width = min(shutil.get_terminal_size().columns - 1, _WIDEST)
    if isinstance(fit, Fit) and isinstance(fit.data, FittedValues) and width >= _NARROWEST:
        is_unicode = codecs.lookup(sys.stdout.encoding).name == "utf-8"
        print("", *histogram_lines(fit, label, width, is_unicode), sep="\n", flush=True)


def histogram_lines(fit: Fit, label: str | None, width: int, is_unicode: bool) -> list[str]:
    """Bars for the data, dots where the fit differs, and each component's number under it."""
    *eighths, dot, dash = list(_BLOCKS if is_unicode else _ASCII)
    bars = as_bars(values_of(fit).completed, fit.prediction, most=width - 2)
    if bars.counts.size > width // 2:  # one character each, so use them all
        bars = as_bars(values_of(fit).completed, fit.prediction, width - 2, most=width - 2)
    edges = bars.edges[np.isfinite(bars.edges)]
    is_closed = np.isfinite(np.diff(bars.edges))
    width -= width % (edges.size - 1)  # so that equal bins look equal
    first, last = bars.scale.inward(edges[[0, -1]]).tolist()
    places = bars.scale.outward(np.linspace(first, last, 2 * width + 1)[1::2])
    at = np.searchsorted(edges[1:-1], places)
    data, model = (
        (c * bars.scales)[is_closed][at] for c in (bars.counts, bars.expected.sum(axis=0))
    )
    per_row = max(data.max(), model.max(), 1e-300) / _HEIGHT
    fills = np.maximum(np.rint(8 * data / per_row), data > 0).astype(int)
    grid = [[eighths[min(max(fill - 8 * row, 0), 8)] for fill in fills] for row in range(_HEIGHT)]
    for column in range(width):
        is_middle = column == int(np.median(np.flatnonzero(at == at[column])))
        if is_middle and abs(model[column] - data[column]) > 0.7 * per_row:
            grid[min(int(model[column] / per_row), _HEIGHT - 1)][column] = dot

    axis = [dash] * width
    for j, mean in enumerate(fit.medians):
        mark = component_mark(j, fit.resolved[j])
        column = min(int(np.abs(places - mean).argmin()), width - len(mark))
        if edges[0] <= mean <= edges[-1] and set(axis[column : column + len(mark)]) == {dash}:
            axis[column : column + len(mark)] = mark
    low, high = map(bars.edge_text, edges[[0, -1]])
    room = max(width - len(low) - len(high) - 2, 0)
    keys = (
        f"{printable(label or 'data')}{', log scale' * fit.log}; {dot} fit, where it differs",
        f"{dot} fit",
        "",
    )
    key = next(key for key in keys if len(key) <= room)
    rows = ["".join(row).rstrip() for row in (*reversed(grid), axis)]
    return [*rows, f"{low} {key:^{room}} {high}"]
