"""A component's mass in bins, by Gauss–Legendre rules on panels that follow its shape.

So a family needs no distribution function, whose derivatives in its shape have no closed form.
"""

import math

import numpy as np

from pcfmix._compiled.jit import ZERO, helper
from pcfmix._compiled.simd import exp, log
from pcfmix._util.arrays import Floats, frozen
from pcfmix.univariate.solver.families import densities
from pcfmix.univariate.solver.families.densities import (
    CENTRE,
    FIELD_COUNTS,
    KIND,
    LOG_SCALE,
    LOG_WEIGHT,
    PLACE,
    SKEW,
    SLOPES,
    STRIDE,
    TAIL,
    TERM,
    VARIANCE,
)

LOWER, UPPER, BLUR, SPARE = (STRIDE * row for row in range(4))  # the rows of the page of bins
_KNOTS, _WIDTHS, _ENDS = (SPARE + STRIDE * row for row in range(3))
# Rules of 2, 4 and 8 nodes on (0, 1), each from the place given by its size.
_RULES = frozen(
    np.hstack([np.zeros((2, 2)), *(np.polynomial.legendre.leggauss(n) for n in (2, 4, 8))]) / 2
    + [[0.5], [0.0]]
)
_REACH = 8.0  # the panels end where a Gaussian's would at so many sigmas
_MOST_NODES = 8 * 66  # of one bin


@helper
def integrate(
    component: Floats, has_errors: bool, count: int, bins: Floats, nodes: Floats, page: Floats
) -> None:
    """Fill `page` as `densities.score` would, for the bins in the component's own coordinate."""
    kind, first, filled = component[KIND], ZERO, ZERO
    panels = _lay_knots(component, bins)
    is_standard = kind != densities.GAMMA and kind != densities.BACKGROUND
    origin = 0.0 if kind == densities.BACKGROUND else component[CENTRE]
    scale = math.exp(component[LOG_SCALE]) if is_standard else 1.0
    for i in range(count + 1):
        if i == count or filled + _MOST_NODES > STRIDE:
            densities.score(component, has_errors, filled, nodes)
            _add_up(FIELD_COUNTS[int(kind)] - 1, first, i, bins, nodes, page)
            first, filled = i, 0
        if i == count:
            break
        start, unit = filled, math.sqrt(scale * scale + bins[BLUR + i]) if has_errors else scale
        low, high = bins[LOWER + i], bins[UPPER + i]
        filled = _lay_nodes(low, high, origin, unit, panels, filled, bins, nodes)
        for at in range(start, filled):
            nodes[VARIANCE + at] = bins[BLUR + i]
        bins[_ENDS + i] = filled


@helper
def _lay_knots(component: Floats, bins: Floats) -> int:
    """The panels' edges, about where the normal quantiles fall. Returns the number of panels."""
    kind, tail = component[KIND], math.exp(component[TAIL])
    if kind == densities.GAMMA:
        tail = math.exp(2.0 * (component[CENTRE] - component[LOG_SCALE]))
    is_heavy = tail > 1.2 if kind == densities.SKEWED else tail < 3.0
    panels = 64 if is_heavy and densities.GAUSSIAN < kind < densities.BACKGROUND else 32
    skew = math.tanh(component[SKEW]) if kind == densities.SKEWED else math.exp(component[SKEW])
    for i in range(panels + 1):
        knot = w = _REACH * (2.0 * i / panels - 1.0)
        if kind == densities.T:
            knot = math.copysign(math.sqrt(tail * (exp(w * w / tail) - 1.0)), w)
        elif kind == densities.SKEWED:
            grown = exp(tail * w)
            knot = (grown - 1.0) * (1.0 + skew + (1.0 - skew) / grown) / (2.0 * tail)
        elif kind == densities.GAMMA:
            knot = abs(w) / math.sqrt(tail) + 0.5 * w * w / tail
            knot = log(1.0 + knot) if w > 0.0 else -knot
        elif kind == densities.LOGISTIC:
            knot = w * (
                math.sqrt(1.0 / tail + 1.0 / skew) + 0.5 * abs(w) / (skew if w > 0 else tail)
            )
        elif kind == densities.BACKGROUND:
            knot = w * math.sqrt(3.0) / _REACH
        bins[_KNOTS + i] = knot
    return panels


@helper
def _lay_nodes(
    low: float,
    high: float,
    origin: float,
    unit: float,
    panels: int,
    filled: int,
    bins: Floats,
    nodes: Floats,
) -> int:
    """Add the nodes of one bin, and return how many the page then has."""
    knots = bins[_KNOTS : _KNOTS + panels + 1]
    start, end = origin + unit * knots[0], origin + unit * knots[panels]
    before, after = unit * (knots[1] - knots[0]), unit * (knots[panels] - knots[panels - 1])
    if not low < high:
        return filled
    # Beyond the panels, nearly all of a bin's mass is at its near end.
    if low < start:
        near = min(high, start)
        filled = _lay_rule(max(low, near - 3.0 * before), near, before, filled, bins, nodes)
    if high > end:
        near = max(low, end)
        filled = _lay_rule(near, min(high, near + 3.0 * after), after, filled, bins, nodes)
    first, last = 0, panels
    while last - first > 1:
        middle = (first + last) // 2
        first, last = (middle, last) if origin + unit * knots[middle] <= low else (first, middle)
    for panel in range(first, panels):
        left, right = origin + unit * knots[panel], origin + unit * knots[panel + 1]
        if left >= high:
            break
        filled = _lay_rule(max(low, left), min(high, right), right - left, filled, bins, nodes)
    return filled


@helper
def _lay_rule(
    low: float, high: float, panel: float, filled: int, bins: Floats, nodes: Floats
) -> int:
    """The less of its panel a stretch takes, the fewer nodes give it about 10 digits."""
    width = high - low
    size = 0 if not width > 0.0 else 2 if width < 0.04 * panel else 4 if width < 0.5 * panel else 8
    for node in range(size):
        nodes[PLACE + filled + node] = low + width * _RULES[0, size + node]
        bins[_WIDTHS + filled + node] = width * _RULES[1, size + node]
    return filled + size


@helper
def _add_up(fields: int, first: int, last: int, bins: Floats, nodes: Floats, page: Floats) -> None:
    """Each bin's log-mass, and its nodes' derivatives averaged by their share of it."""
    end = 0
    for i in range(first, last):
        start, end = end, int(bins[_ENDS + i])
        largest, total = -1e300, 1e-300
        for at in range(start, end):
            largest = max(largest, nodes[TERM + at])
        for at in range(start, end):
            bins[_WIDTHS + at] *= exp(nodes[TERM + at] - largest)
            total += bins[_WIDTHS + at]
        page[TERM + i] = largest + log(total)
        for row in range(4 + fields * (fields + 1) // 2):
            if not fields <= row < 4:
                offset, mean = SLOPES + row * STRIDE, 0.0
                for at in range(start, end):
                    mean += bins[_WIDTHS + at] * nodes[offset + at]
                page[offset + i] = mean / total


@helper
def whole_mass(component: Floats, page: Floats) -> None:
    """Of one bin that is the whole line."""
    page[TERM] = component[LOG_WEIGHT]
    for row in range(14):
        page[SLOPES + row * STRIDE] = 0.0
