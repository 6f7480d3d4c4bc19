"""Pictures of results, and a report to hand on. `pm.plot(result)` draws any result."""

import sys
from types import ModuleType

from pcfmix.plot.page import report
from pcfmix.plot.pictures import batch, draw, fit, plan, selection
from pcfmix.plot.saving import save

__all__ = ["batch", "draw", "fit", "plan", "report", "save", "selection"]


class _CallableModule(ModuleType):
    __call__ = staticmethod(draw)


sys.modules[__name__].__class__ = _CallableModule
