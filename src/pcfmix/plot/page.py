"""The report: one HTML page that needs no network and no other file."""

import base64
from collections.abc import Callable, Sequence
from functools import partial
from html import escape
from importlib import resources
from os import PathLike
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes

import pcfmix
from pcfmix._util.atomic import replacing, target_of
from pcfmix._util.errors import InputError
from pcfmix.plot import pictures, wording
from pcfmix.plot.canvas import Place, Size, detached_axes
from pcfmix.plot.saving import encoded
from pcfmix.results.display import Displayed, as_html, html_text, printable
from pcfmix.results.fit import Fit
from pcfmix.results.plan import Plan
from pcfmix.results.selection import Selection
from pcfmix.univariate.fitted import FittedValues

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
# These are chosen by eye.
_PHONE_INCHES = 4.3
_FAINT = 0.03  # of the tallest peak: a lower one needs a log scale to be seen
_MANY = 50_000  # values: with more, the tails are worth a look

Sections = dict[str, str]  # the HTML under each heading; "" is the answer, which has none


def check_report_name(path: str | PathLike[str], force: bool) -> None:
    """Refuse, before the work, a name that a report cannot have."""
    if not _is_page(Path(path)):
        raise InputError(f"a report's name must end in .html, unlike {path}")
    target_of(path, _is_page, force)


def _is_page(path: Path) -> bool:
    return path.suffix.lower() in (".html", ".htm")


def report(
    result: Displayed,
    path: str | PathLike[str],
    *,
    title: str | None = None,
    label: str | Sequence[str] | None = None,
    command: str | None = None,
    force: bool = False,
) -> None:
    """Write a result as one self-contained HTML page, whole or not at all.

    Parameters
    ----------
    result : Fit, Selection, Plan or ManyFits
        A selection adds the choice of k.
    path : path
        A name that ends in .html.
    title : str, optional
        By default, made from the columns' names.
    label : str or list of str, optional
        The axis label, as for `plot.fit`.
    command : str, optional
        The command or code that made the result, to be shown with it.
    force : bool
        Whether to replace a file that `path` links to, if it is no page.

    Examples
    --------
    >>> import pcfmix as pm
    >>> pm.plot.report(pm.fit(pm.Mixture([0, 5]).sample(500, rng=1), 2), "report.html")
    """
    check_report_name(path, force)
    best = result.best if isinstance(result, Selection) else result
    if isinstance(result, Fit | Selection) and isinstance(best, Fit):
        sections = _of_fit(best, label) | {"The choice of k": _choice(result)}
        sections["How much more data would help"] = as_html(wording.more_data(best))
        sections["How the rows were counted"] = as_html(wording.rows_counted(best))
        names = [label] if isinstance(label, str) else label or best.names or ()
        subject = "Mixture fit"
        if 0 < len(names) <= 4:
            subject += f" of {', '.join(map(str, names))}"
    else:
        is_plan = isinstance(result, Plan)
        subject = "Sample size plan" if is_plan else "Mixture fits"
        options: dict[str, Any] = {} if is_plan else {"label": label}
        figure = _figure(partial(pictures.draw, result, **options), "")
        first, *rest = result.view()
        sections = {"": _answer([str(first)]), "Details": as_html(rest), "Picture": figure}
    sections["To reproduce this"] = _origin(best, command)
    page = _page(str(title or subject), sections)
    with replacing(path, _is_page, force) as file:
        file.write(page.encode())


def _of_fit(fit: Fit, label: str | Sequence[str] | None) -> Sections:
    fields = fit.fields(every_interval=True)
    items = "".join(f"<li>{html_text(line)}</li>" for line in wording.components(fit))
    draw = partial(pictures.fit, fit, label=label)
    if fit.means.ndim == 2:
        shown = "Rows, coloured by their likeliest component, and the fit."
        figures = _figure(draw, shown if fit.has_data else "The fit, which holds no rows.")
    elif not isinstance(fit.data, FittedValues):
        figures = _figure(draw, "The fit, and its components.")
    else:
        caption = "The data and the fit. About 19 residuals in 20 should lie in the grey band."
        figures = _figure(draw, caption)
        heights = fit.prediction.curves(fit.medians).diagonal() * (fit.medians if fit.log else 1)
        if fit.n > _MANY or heights.min() < _FAINT * heights.max():
            on_log = partial(draw, log=True, residuals=False)
            figures += _figure(on_log, "The same, on a log scale.", 0.8)
    return {
        "": _answer(wording.answer(fit)) + (f"<ol>{items}</ol>" if items else ""),
        "Estimates": as_html([f"{fields.heading}.", *fields.estimates, fields.summary]),
        "Picture": figures,
        "Verdict": as_html(wording.verdict(fit)),
    }


def _answer(lines: list[str]) -> str:
    return f'<p class="answer">{html_text(lines[0])}</p>{as_html(lines[1:])}'


def _choice(result: Fit | Selection) -> str:
    if isinstance(result, Fit):
        return as_html(wording.choice_of_k(result))
    draw = partial(pictures.selection, result)
    figure = _figure(draw, "Each model that was tried. Lower is better.")
    return _choice(result.best) + figure + as_html(result.comparison())


def _origin(result: Displayed, command: str | None) -> str:
    made = f"Made by pcfmix {pcfmix.__version__}"
    if command is not None:
        return f"<p>{made}, with:</p><pre>{html_text(str(command))}</pre>"
    if not isinstance(result, Fit):
        return f"<p>{made}, from Python.</p>"
    call = html_text(wording.python_call(result))
    return f"<p>{made}, from Python. The model is that of:</p><pre>{call}</pre>"


def _figure(draw: Callable[[Place], Axes], caption: str, height: float = 1.0) -> str:
    """Drawn twice, since the wide picture's text would be too small on a phone."""

    def wide(size: Size) -> Axes:
        return detached_axes((size[0], height * size[1]))

    def narrow(size: Size) -> Axes:
        is_grid = size[0] == size[1]  # of panels, which cannot shrink as far
        return wide((0.75 * size[0],) * 2 if is_grid else (_PHONE_INCHES, 0.9 * size[1]))

    def source(place: Place) -> str:
        ax = draw(place)
        for points in (c for panel in ax.figure.axes for c in panel.collections):
            points.set_rasterized(len(points.get_offsets()) > 100)  # type: ignore[arg-type]
        content = encoded(ax, "svg", 150)
        return f"data:image/svg+xml;base64,{base64.b64encode(content).decode()}"

    return (
        f'<figure><picture><source media="(max-width: 560px)" srcset="{source(narrow)}">'
        f'<img src="{source(wide)}" alt="{caption or "A plot of the result."}"></picture>'
        f"<figcaption>{caption}</figcaption></figure>"
    )


def _page(title: str, sections: Sections) -> str:
    style = resources.files(__package__).joinpath("page.css").read_text("utf-8")
    body = "\n".join(
        "<section>" + (f"<h2>{heading}</h2>\n" if heading else "") + f"{content}</section>"
        for heading, content in sections.items()
    )
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<link rel="icon" href="data:,">
<title>{escape(printable(title))}</title>
<style>
{style}</style>
</head>
<body>
<h1>{html_text(title)}</h1>
{body}
</body>
</html>
"""
