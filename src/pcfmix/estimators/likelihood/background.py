"""The background under the peaks: exp(c₀ + c₁t + c₂(t² - 1)), as `Setup` describes it.

It is scored like a component, with t in the place of z.
"""

import math

import numpy as np

from pcfmix.base.arrays import Floats
from pcfmix.base.jit import helper
from pcfmix.base.simd import exp

# Bounds on c₁ and c₂. With more bend than a Gaussian a fifth as wide as its support, the
# background could pass for one of the peaks.
BOUNDS = (math.inf, 6.0, 1.0)
_SPAN = math.sqrt(12.0)
_NODES, _NODE_WEIGHTS = (tuple(row / 2) for row in np.polynomial.legendre.leggauss(5))
_PANEL = 0.2


def first_background() -> Floats:
    return np.array([math.log(0.1), 0.0, 0.0])


@helper
def _place(x: float, support: Floats) -> float:
    return _SPAN * ((x - support[0]) / (support[1] - support[0]) - 0.5)


@helper
def log_background(x: float, support: Floats, ground: Floats) -> float:
    t = _place(x, support)
    return ground[0] + ground[1] * t + ground[2] * (t * t - 1.0) - math.log(support[1] - support[0])


@helper
def score_background(
    lower: Floats, upper: Floats, support: Floats, ground: Floats, out: Floats
) -> None:
    """Score bins, or points if `upper` is empty."""
    height = ground[0] - ground[2] - math.log(_SPAN if upper.size else support[1] - support[0])
    for i in range(0 if upper.size else lower.size):
        t = _place(lower[i], support)
        is_inside = abs(t) < 0.500001 * _SPAN
        out[0, i] = height + t * (ground[1] + ground[2] * t) if is_inside else -np.inf
        out[1, i], out[2, i], out[3, i], out[4, i] = t, t * t, t * t * t, t * t * t * t
    for i in range(upper.size):
        low = _place(max(lower[i], support[0]), support)
        width = max(_place(min(upper[i], support[1]), support) - low, 0.0)
        panels = int(width / _PANEL) + 1 if width > 0.0 else 0
        s0, s1, s2, s3, s4 = 1e-300, 0.0, 0.0, 0.0, 0.0
        for panel in range(panels):
            for node in range(len(_NODES)):
                t = low + width * (panel + 0.5 + _NODES[node]) / panels
                mass = _NODE_WEIGHTS[node] * width / panels * exp(t * (ground[1] + ground[2] * t))
                s0, s1, s2 = s0 + mass, s1 + mass * t, s2 + mass * t * t
                s3, s4 = s3 + mass * t * t * t, s4 + mass * t * t * t * t
        out[0, i] = height + math.log(s0) if panels else -np.inf
        out[1, i], out[2, i], out[3, i], out[4, i] = s1 / s0, s2 / s0, s3 / s0, s4 / s0
