"""Gaussian mixtures: what the components are and whether the split can be trusted."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from pcfmix.base.errors import FitWarning, InputError

if TYPE_CHECKING:
    from pcfmix import theory as theory
    from pcfmix.data.histogram import Histogram
    from pcfmix.data.mixture import Mixture
    from pcfmix.data.summary.sketch import Sketch
    from pcfmix.inference.many_fits import ManyFits
    from pcfmix.inference.plan_result import Plan
    from pcfmix.inference.result import Fit
    from pcfmix.inference.selection import Selection
    from pcfmix.workflows.fit import fit
    from pcfmix.workflows.many.entry import fit_many
    from pcfmix.workflows.planning.plan import plan
    from pcfmix.workflows.select import select
    from pcfmix.workflows.sketch import sketch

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
    "plan",
    "select",
    "sketch",
]

# Loaded on first use, so that `import pcfmix` and `--help` do not wait for NumPy and numba.
_HOMES = {
    "Fit": "inference.result",
    "Histogram": "data.histogram",
    "ManyFits": "inference.many_fits",
    "Mixture": "data.mixture",
    "Plan": "inference.plan_result",
    "Selection": "inference.selection",
    "Sketch": "data.summary.sketch",
    "fit": "workflows.fit",
    "fit_many": "workflows.many.entry",
    "plan": "workflows.planning.plan",
    "select": "workflows.select",
    "sketch": "workflows.sketch",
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
