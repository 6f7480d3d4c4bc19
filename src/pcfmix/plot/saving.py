"""Pictures as files."""

import io
import warnings
from os import PathLike
from pathlib import Path
from threading import Lock
from typing import Any

import matplotlib
from matplotlib.axes import Axes

from pcfmix.base.atomic import replacing
from pcfmix.base.errors import InputError
from pcfmix.base.gate import is_number_between
from pcfmix.plot.canvas import detached_axes
from pcfmix.plot.pictures import draw

_LEAST_DPI, _MOST_DPI = 20, 1200
# With no date in it, the same result gives the same file.
_METADATA: dict[str, dict[str, Any]] = {
    "png": {},
    "svg": {"Date": None},
    "pdf": {"CreationDate": None},
}
# Text stays text, which an editor can change and a journal accepts.
_SETTINGS: Any = {"svg.hashsalt": "pcfmix", "svg.fonttype": "none", "pdf.fonttype": 42}
_settings_lock = Lock()  # two threads could each restore the other's settings


def picture_format(path: str | PathLike[str]) -> str:
    """The format that a name asks for. Call it early, to refuse a name before the work."""
    form = Path(path).suffix.lower()[1:]
    if form not in _METADATA:
        raise InputError(f"a picture's name must end in .png, .svg or .pdf, unlike {path}")
    return form


def save(result: Any, path: str | PathLike[str], *, dpi: float = 200, **options: Any) -> None:
    """Write a result's picture as PNG, SVG or PDF, whole or not at all. No window opens."""
    form = picture_format(path)
    if not is_number_between(dpi, _LEAST_DPI - 1e-9, _MOST_DPI + 1e-9):
        raise InputError(f"dpi must be from {_LEAST_DPI} to {_MOST_DPI:,}, not {dpi!r}")
    ax = draw(result, detached_axes, **options)
    content = encoded(ax, form, dpi)
    with replacing(path) as file:
        file.write(content)


def encoded(ax: Axes, form: str, dpi: float = 200) -> bytes:
    content = io.BytesIO()
    figure: Any = ax.figure
    crop = None if ax.get_aspect() == "auto" else "tight"  # a fixed shape leaves margins
    with _settings_lock, matplotlib.rc_context(_SETTINGS), warnings.catch_warnings():
        if form == "svg":  # whatever shows it has fonts of its own
            warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure.savefig(content, format=form, dpi=dpi, bbox_inches=crop, metadata=_METADATA[form])
    return content.getvalue()
