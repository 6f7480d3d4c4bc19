"""The picture of each kind of result. Each function accepts and returns matplotlib's `ax`."""

from collections.abc import Callable, Sequence
from typing import Any

from matplotlib.axes import Axes

from pcfmix._util.errors import InputError
from pcfmix.data.gate import OPEN, as_limits
from pcfmix.model.elliptical import position_of
from pcfmix.plot.canvas import Place, axes_or_new, label_text, own_settings
from pcfmix.plot.choice import draw_choice
from pcfmix.plot.ellipses import as_columns, draw_columns
from pcfmix.plot.histogram import draw_curves, draw_fit
from pcfmix.plot.overview import MOST_NAMED, draw_overview
from pcfmix.plot.precision import draw_precision
from pcfmix.results.display import Displayed
from pcfmix.results.fit import Fit
from pcfmix.results.many_fits import ManyFits
from pcfmix.results.plan import Plan
from pcfmix.results.selection import Selection

_WIDE, _LOW = (7.0, 4.6), (6.0, 3.6)


@own_settings()
def fit(
    result: Fit | Selection,
    ax: Place = None,
    *,
    label: str | Sequence[str] | None = None,
    log: bool = False,
    bins: Any = None,
    limits: tuple[float | None, float | None] | None = None,
    residuals: bool = True,
    columns: Any = None,
) -> Axes:
    """Draw a fit over its data: a histogram for one column, and ellipses for several.

    Parameters
    ----------
    result : Fit or Selection
        Of a selection, the chosen fit is drawn.
    ax : Axes, optional
        Where to draw. Further panels share its place. Left out, a figure is made.
    label : str or list of str, optional
        The axis label, or one for each column shown. By default, the columns' names.
    log : bool
        Put the counts on a log scale.
    bins : int or array_like, optional
        About how many bins, or their edges. No recording step or given bin is split.
    limits : (low, high), optional
        The values to show. A side may be None.
    residuals : bool
        Add the panel of residuals.
    columns : list, optional
        For a fit of several, the names or positions of those to show.

    Returns
    -------
    Axes
        The main panel.

    Examples
    --------
    >>> import pcfmix as pm
    >>> ax = pm.plot.fit(pm.fit(pm.Mixture([0, 5]).sample(500, rng=1), 2), log=True)
    >>> ax.get_yscale()
    'log'
    """
    best = _checked(result.best if isinstance(result, Selection) else result, Fit, "fit")
    if not best.shape:
        if columns is not None:
            raise InputError("columns applies only to a fit of several columns")
        (name,) = _labels(label, best.names or ["Value"])
        shown = OPEN if limits is None else as_limits(limits, "limits")
        curves = best.data.curves(best)
        if curves and (log or bins is not None or limits is not None):
            raise InputError("log, bins and limits apply only to a histogram")
        ax = axes_or_new(ax, _WIDE)
        if curves:
            draw_curves(curves, best.resolved, ax, label_text(name), residuals)
        else:
            draw_fit(best, ax, label_text(name), log, bins, shown, residuals)
        return ax
    if log or bins is not None or limits is not None:
        raise InputError("log, bins and limits apply only to a fit of one column")
    places = as_columns(best, columns)
    names = _labels(label, [best.names[a] if best.names else f"Column {a + 1}" for a in places])
    side = 1.5 * len(places) + 1.5
    ax = axes_or_new(ax, {1: _LOW, 2: (6.0, 5.2)}.get(len(places), (side, side)))
    draw_columns(best, ax, places, names)
    return ax


@own_settings()
def selection(result: Selection, ax: Place = None) -> Axes:
    """Draw the criterion against k, and ring the choice."""
    _checked(result, Selection, "selection")
    ax = axes_or_new(ax, _LOW)
    draw_choice(result, ax)
    return ax


@own_settings()
def plan(result: Plan, ax: Place = None) -> Axes:
    """Draw the precision to expect against n, and mark the plan's answer."""
    _checked(result, Plan, "plan")
    ax = axes_or_new(ax, _LOW)
    draw_precision(result, ax)
    return ax


@own_settings()
def batch(
    result: ManyFits, ax: Place = None, *, label: str | None = None, column: Any = None
) -> Axes:
    """Draw each group's means and weights. Of several columns, `column` is shown, or the first."""
    _checked(result, ManyFits, "batch")
    at, name = None, result.names[0] if result.names else "Mean"
    if result.means.ndim == 3:
        at = position_of(0 if column is None else column, result.names, result.means.shape[2])
        name = result.names[at] if result.names else f"Column {at + 1}"
    elif column is not None:
        raise InputError("column applies only to fits of several columns")
    height = 1.6 + len(result) * (0.35 if len(result) < 15 else 0.24)
    ax = axes_or_new(ax, (_WIDE[0], height) if len(result) <= MOST_NAMED else _WIDE)
    draw_overview(result, ax, at, label_text(_labels(label, [name])[0]))
    return ax


_PICTURES: dict[type, Callable[..., Axes]] = {
    Fit: fit,
    Selection: selection,
    Plan: plan,
    ManyFits: batch,
}


def draw(result: Displayed, ax: Place = None, **options: Any) -> Axes:
    """Draw any result. `pm.plot(result)` calls this. Options are those of its own function."""
    for kind, picture in _PICTURES.items():
        if isinstance(result, kind):
            return picture(result, ax, **options)
    raise InputError(
        f"plot takes a result of fit, select, plan or fit_many, not {type(result).__name__}"
    )


def _checked[Kind](result: object, kind: type[Kind], name: str) -> Kind:
    if not isinstance(result, kind):
        raise InputError(f"plot.{name} takes a {kind.__name__}, not {type(result).__name__}")
    return result


def _labels(label: Any, names: Sequence[str]) -> Sequence[str]:
    given = names if label is None else label if isinstance(label, list | tuple) else [label]
    if len(given) != len(names):
        raise InputError(f"label needs one entry for each column shown: {len(names)}")
    return given
