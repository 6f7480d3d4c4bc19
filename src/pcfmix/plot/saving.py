"""Pictures as files."""

import io
import warnings
from os import PathLike
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes

from pcfmix._util.atomic import replacing, target_of
from pcfmix._util.errors import InputError
from pcfmix.data.gate import is_number_between
from pcfmix.plot.canvas import detached_axes, own_settings
from pcfmix.plot.pictures import draw
from pcfmix.results.display import Displayed

_LEAST_DPI, _MOST_DPI = 20, 1200
# With no date in it, the same result gives the same file.
_METADATA: dict[str, dict[str, Any]] = {
    "png": {},
    "svg": {"Date": None},
    "pdf": {"CreationDate": None},
}


def check_picture_name(path: str | PathLike[str], force: bool) -> None:
    """Refuse, before the work, a name that a picture cannot have."""
    if not _is_picture(Path(path)):
        raise InputError(f"a picture's name must end in .png, .svg or .pdf, unlike {path}")
    target_of(path, _is_picture, force)


def _is_picture(path: Path) -> bool:
    return path.suffix.lower()[1:] in _METADATA


def save(
    result: Displayed,
    path: str | PathLike[str],
    *,
    dpi: float = 200,
    force: bool = False,
    **options: Any,
) -> None:
    """Write a result's picture as PNG, SVG or PDF, whole or not at all. No window opens.

    Parameters
    ----------
    result : Fit, Selection, Plan or ManyFits
    path : path
        Its ending gives the format. An earlier picture is replaced.
    dpi : float
        Dots per inch, from 20 to 1,200.
    force : bool
        Whether to replace a file that `path` links to, if it is no picture.
    **options
        Those of the result's own function, such as `plot.fit`.

    Examples
    --------
    >>> import pcfmix as pm
    >>> pm.plot.save(pm.fit(pm.Mixture([0, 5]).sample(500, rng=1), 2), "fit.png", label="Mass")
    """
    check_picture_name(path, force)
    if not is_number_between(dpi, _LEAST_DPI - 1e-9, _MOST_DPI + 1e-9):
        raise InputError(f"dpi must be from {_LEAST_DPI} to {_MOST_DPI:,}, not {dpi!r}")
    ax = draw(result, detached_axes, **options)
    content = encoded(ax, Path(path).suffix.lower()[1:], dpi)
    with replacing(path, _is_picture, force) as file:
        file.write(content)


def encoded(ax: Axes, form: str, dpi: float = 200) -> bytes:
    content = io.BytesIO()
    figure: Any = ax.figure
    crop = None if ax.get_aspect() == "auto" else "tight"  # a fixed shape leaves margins
    with own_settings(), warnings.catch_warnings():
        if form == "svg":  # whatever shows it has fonts of its own
            warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure.savefig(content, format=form, dpi=dpi, bbox_inches=crop, metadata=_METADATA[form])
    return content.getvalue()
