"""Gaussian mixtures: what the components are and whether the split can be trusted."""

# Lazy, so that `import pcfmix` and `--help` do not wait for NumPy and numba.
from pcfmix._util.errors import FitWarning, InputError
lazy from pcfmix import plot as plot
lazy from pcfmix import theory as theory
lazy from pcfmix.api.fit import fit, select, sketch
lazy from pcfmix.api.fit_many import fit_many
lazy from pcfmix.api.plan import plan
lazy from pcfmix.data.histogram import Histogram
lazy from pcfmix.data.sketch.sketch import Sketch
lazy from pcfmix.model.mixture import Mixture
lazy from pcfmix.results.fit import Fit
lazy from pcfmix.results.many_fits import ManyFits
lazy from pcfmix.results.plan import Plan
lazy from pcfmix.results.selection import Selection
lazy from pcfmix.spectra import fit_spectrum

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
