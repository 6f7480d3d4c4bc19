"""Gaussian mixtures: what the components are and whether the split can be trusted."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from pcfmix._util.errors import FitWarning, InputError

if TYPE_CHECKING:
    from pcfmix import theory as theory
    from pcfmix.api.fit import fit, select, sketch
    from pcfmix.api.fit_many import fit_many
    from pcfmix.api.plan import plan
    from pcfmix.data.histogram import Histogram
    from pcfmix.data.sketch.sketch import Sketch
    from pcfmix.model.mixture import Mixture
    from pcfmix.results.fit import Fit
    from pcfmix.results.many_fits import ManyFits
    from pcfmix.results.plan import Plan
    from pcfmix.results.selection import Selection
    from pcfmix.spectra import fit_spectrum

__version__ = "0.1.0"
__all__ = [
    "Fit",
    "FitWarning",
    "Histogram",
    "InputError",
    "ManyFits",
    "Mixture",
    "Plan",
    "Selection",
    "Sketch",
    "fit",
    "fit_many",
    "fit_spectrum",
    "plan",
    "select",
    "sketch",
]

# Loaded on first use, so that `import pcfmix` and `--help` do not wait for NumPy and numba.
_HOMES = {
    "Fit": "results.fit",
    "Histogram": "data.histogram",
    "ManyFits": "results.many_fits",
    "Mixture": "model.mixture",
    "Plan": "results.plan",
    "Selection": "results.selection",
    "Sketch": "data.sketch.sketch",
    "fit": "api.fit",
    "fit_many": "api.fit_many",
    "fit_spectrum": "spectra",
    "plan": "api.plan",
    "select": "api.fit",
    "sketch": "api.fit",
}


def __getattr__(name: str) -> Any:
    if name in ("plot", "theory"):
        return import_module(f"pcfmix.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'pcfmix' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"pcfmix.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
