"""Each family's log-density with its first and second derivatives, over a page of places.

A component is a row of `theta`. Its first FIELDS entries are unknowns, and the last two say what it
is. A page is flat, with its rows at fixed offsets, so that the loops over it vectorise.
"""

import math

from pcfmix._compiled.jit import either, helper
from pcfmix._compiled.simd import exp, log
from pcfmix._util.arrays import Floats

LOG_WEIGHT, CENTRE, LOG_SCALE, TAIL, SKEW, KIND, IS_LOG = range(7)
FIELDS, WIDTH = 5, 7
# What TAIL and SKEW hold: for T, log df; for SKEWED, log τ and atanh a; for LOGISTIC, the logs of
# the rates at which its two tails fall. A GAMMA has the logs of its mean and its deviation.
# A BACKGROUND has c₀, c₁ and c₂, as `Setup` describes them.
GAUSSIAN, T, SKEWED, GAMMA, LOGISTIC, BACKGROUND = range(6)
FIELD_COUNTS = (3, 4, 5, 3, 5, 3)

STRIDE = 648  # places on a page: room for all the nodes of one bin
# PLACE and VARIANCE are read. TERM gets log(weight × density). The four rows from SLOPES get its
# derivatives, and the ten from BENDS the lower triangle of the density's second ones over itself.
PLACE, VARIANCE, TERM, SLOPES, BENDS, PAGE = (STRIDE * row for row in (0, 1, 2, 3, 7, 17))
_LOG_SQRT_2PI = 0.5 * math.log(2.0 * math.pi)
_FAR = 1e35  # scales; its eighth power is finite


@either
def top_of(component: Floats) -> tuple[float, float]:
    """About where a component is highest, in scales from its centre, and its width there in scales.

    A skewed one with a long tail has a narrow top, well to one side.
    """
    if component[KIND] != SKEWED:
        return 0.0, 1.0
    tail, skew = math.exp(component[TAIL]), math.tanh(component[SKEW])
    w = -tail * tail * math.tanh(component[SKEW] / (1.0 + tail * tail))
    shift, slope = math.sinh(w) + skew * (math.cosh(w) - 1.0), math.cosh(w) + skew * math.sinh(w)
    return shift / tail, slope / math.hypot(1.0, tail)


@helper
def score(component: Floats, has_errors: bool, count: int, page: Floats) -> None:
    """An error widens the scale, which is exact for a Gaussian, and near enough for a rival."""
    kind, height = component[KIND], component[LOG_WEIGHT]
    if kind == GAMMA:
        _gamma(component, count, page)
        return
    if kind == BACKGROUND:
        _background(component, count, page)
        return
    centre, per_scale = component[CENTRE], math.exp(-component[LOG_SCALE])
    for i in range(count):
        page[PLACE + i] = min(max((page[PLACE + i] - centre) * per_scale, -_FAR), _FAR)
    if has_errors:
        for i in range(count):  # the component's share of each value's variance
            page[VARIANCE + i] = 1.0 / (1.0 + page[VARIANCE + i] * per_scale * per_scale)
            page[PLACE + i] *= math.sqrt(page[VARIANCE + i])
    if kind == GAUSSIAN:
        _gaussian(count, page)
    elif kind == T:
        _student(math.exp(component[TAIL]), count, page)
    elif kind == SKEWED:
        _skewed(math.exp(component[TAIL]), component[SKEW], count, page)
    else:
        _logistic(math.exp(component[TAIL]), math.exp(component[SKEW]), count, page)
    if has_errors:
        for i in range(count):
            page[TERM + i] += 0.5 * log(page[VARIANCE + i])
    else:
        for i in range(count):
            page[VARIANCE + i] = 1.0
    _by_centre_and_scale(height - component[LOG_SCALE], per_scale, count, page)


@helper
def _by_centre_and_scale(height: float, per_scale: float, count: int, page: Floats) -> None:
    """From derivatives of a standard log-density in (z, tail, skew), as the families leave them."""
    s = STRIDE
    for i in range(count):
        z, own = page[PLACE + i], page[VARIANCE + i]
        by_z, by_zz = page[SLOPES + i], page[BENDS + i]
        tail, skew = page[SLOPES + 2 * s + i], page[SLOPES + 3 * s + i]
        z_tail, z_skew = page[BENDS + 3 * s + i], page[BENDS + 6 * s + i]
        shift, wider = -per_scale * math.sqrt(own), -z * by_z - 1.0
        centre, scale, turn = shift * by_z, own * wider, z * by_zz + by_z
        page[TERM + i] += height
        page[SLOPES + i], page[SLOPES + s + i] = centre, scale
        page[BENDS + i] = shift * shift * by_zz + centre * centre
        page[BENDS + s + i] = centre * scale - shift * own * turn
        page[BENDS + 2 * s + i] = own * own * z * turn + scale * (2.0 - 2.0 * own + scale)
        page[BENDS + 3 * s + i] = shift * z_tail + tail * centre
        page[BENDS + 4 * s + i] = tail * scale - own * z * z_tail
        page[BENDS + 5 * s + i] += tail * tail
        page[BENDS + 6 * s + i] = shift * z_skew + skew * centre
        page[BENDS + 7 * s + i] = skew * scale - own * z * z_skew
        page[BENDS + 8 * s + i] += skew * tail
        page[BENDS + 9 * s + i] += skew * skew


@helper
def _put_by_z(page: Floats, i: int, value: float, by_z: float, by_zz: float) -> None:
    page[TERM + i], page[SLOPES + i], page[BENDS + i] = value, by_z, by_zz


@helper
def _put_by_tail(page: Floats, i: int, once: float, with_z: float, twice: float) -> None:
    page[SLOPES + 2 * STRIDE + i], page[BENDS + 3 * STRIDE + i] = once, with_z
    page[BENDS + 5 * STRIDE + i] = twice


@helper
def _put_by_skew(
    page: Floats, i: int, once: float, with_z: float, with_tail: float, twice: float
) -> None:
    page[SLOPES + 3 * STRIDE + i], page[BENDS + 6 * STRIDE + i] = once, with_z
    page[BENDS + 8 * STRIDE + i], page[BENDS + 9 * STRIDE + i] = with_tail, twice


@helper
def _gaussian(count: int, page: Floats) -> None:
    for i in range(count):
        z = page[PLACE + i]
        _put_by_z(page, i, -0.5 * z * z - _LOG_SQRT_2PI, -z, -1.0)
        _put_by_tail(page, i, 0.0, 0.0, 0.0)
        _put_by_skew(page, i, 0.0, 0.0, 0.0, 0.0)


@helper
def _student(df: float, count: int, page: Floats) -> None:
    above, below = _log_gamma(0.5 * df + 0.5), _log_gamma(0.5 * df)
    height = above[0] - below[0] - 0.5 * math.log(math.pi * df)
    once = 0.5 * df * (above[1] - below[1]) - 0.5
    twice = once + 0.5 + 0.25 * df * df * (above[2] - below[2])
    for i in range(count):
        z = page[PLACE + i]
        inverse, logged = 1.0 / (df + z * z), log(1.0 + z * z * (1.0 / df))
        share, pull = z * z * inverse, (df + 1.0) * inverse
        _put_by_z(
            page, i, height - 0.5 * (df + 1.0) * logged, -pull * z, pull * (2.0 * share - 1.0)
        )
        by_df = 0.5 * ((df + 1.0) * share - df * logged)
        bend = by_df + share * (0.5 * (df + 1.0) * share - 1.0)
        _put_by_tail(
            page, i, once + by_df, df * z * (1.0 - z * z) * inverse * inverse, twice + bend
        )
        _put_by_skew(page, i, 0.0, 0.0, 0.0, 0.0)


@helper
def _skewed(tail: float, lean: float, count: int, page: Floats) -> None:
    """With y = z τ cosh(lean) + sinh(lean), the normal is (asinh y - lean) / τ."""
    stretch, shift, skew = math.cosh(lean), math.sinh(lean), math.tanh(lean)
    rate, per_tail, height = tail * stretch, 1.0 / tail, math.log(stretch) - _LOG_SQRT_2PI
    for i in range(count):
        t = rate * page[PLACE + i]
        y = t + shift
        root = math.sqrt(1.0 + y * y)
        normal = (math.copysign(log(abs(y) + root), y) - lean) * per_tail
        inverse = 1.0 / root
        slope, ratio = inverse * per_tail, y * inverse * inverse
        by_y = -normal * slope - ratio
        by_yy = slope * (normal * ratio - slope) + 2.0 * ratio * ratio - inverse * inverse
        y_tail, y_lean, along = 2.0 * normal * slope, slope * per_tail, t * skew + stretch
        turn = by_yy * t + y_tail + by_y
        _put_by_z(
            page, i, height - 0.5 * normal * normal - log(root), rate * by_y, rate * rate * by_yy
        )
        _put_by_tail(
            page,
            i,
            by_y * t + normal * normal,
            rate * turn,
            t * (turn + y_tail) - 2.0 * normal * normal,
        )
        mixed = by_yy * along + y_lean + by_y * skew
        _put_by_skew(
            page,
            i,
            by_y * along + normal * per_tail + skew,
            rate * mixed,
            t * mixed + y_tail * along - 2.0 * normal * per_tail,
            along * (by_yy * along + 2.0 * y_lean) + by_y * y - per_tail**2 + 1.0 / stretch**2,
        )


@helper
def _logistic(a: float, b: float, count: int, page: Floats) -> None:
    """The logit of a beta variable, with its mode at 0. Laplace's and Gumbel's are its limits."""
    first, second, both = _log_gamma(a), _log_gamma(b), _log_gamma(a + b)
    height, mode = both[0] - first[0] - second[0], math.log(a / b)
    by_a, by_b = a * (both[1] - first[1]), b * (both[1] - second[1])
    by_aa, by_bb = by_a + a * a * (both[2] - first[2]), by_b + b * b * (both[2] - second[2])
    for i in range(count):
        y = page[PLACE + i] + mode
        small = exp(-abs(y))
        soft, share = log(1.0 + small), (1.0 if y > 0.0 else small) / (1.0 + small)
        left, right = a * (min(y, 0.0) - soft), b * (-max(y, 0.0) - soft)
        y_a, y_b = a * (1.0 - share), -b * share
        by_y, by_yy = y_a + y_b, -(a + b) * share * (1.0 - share)
        _put_by_z(page, i, height + left + right, by_y, by_yy)
        _put_by_tail(page, i, left + by_y + by_a, y_a + by_yy, left + 2.0 * y_a + by_yy + by_aa)
        cross = y_b - y_a - by_yy + a * b * both[2]
        _put_by_skew(
            page, i, right - by_y + by_b, y_b - by_yy, cross, right - 2.0 * y_b + by_yy + by_bb
        )


@helper
def _gamma(component: Floats, count: int, page: Floats) -> None:
    """The density of the logarithm."""
    centre, log_shape = component[CENTRE], 2.0 * (component[CENTRE] - component[LOG_SCALE])
    shape = math.exp(log_shape)
    rest, slope, bend = _stirling_rest(shape)
    height = component[LOG_WEIGHT] + 0.5 * log_shape - _LOG_SQRT_2PI - rest
    once, twice = 0.5 - shape * slope, -shape * (slope + shape * bend)
    for i in range(count):
        d = min(page[PLACE + i] - centre, 80.0)
        series = d * d * (0.5 + d * (1 / 6 + d * (1 / 24 + d * (1 / 120 + d * (1 / 720)))))
        excess = series if abs(d) < 0.01 else exp(d) - 1.0 - d
        fall, by_d = -shape * excess, -shape * (excess + d)
        by_scale, by_shapes = -2.0 * (fall + once), 4.0 * (fall + twice)
        by_centre = -by_d - by_scale
        page[TERM + i] = height + fall
        page[SLOPES + i], page[SLOPES + STRIDE + i] = by_centre, by_scale
        page[BENDS + i] = by_shapes - 3.0 * by_d - shape + by_centre * by_centre
        page[BENDS + STRIDE + i] = 2.0 * by_d - by_shapes + by_centre * by_scale
        page[BENDS + 2 * STRIDE + i] = by_shapes + by_scale * by_scale


@helper
def _background(component: Floats, count: int, page: Floats) -> None:
    """The density of t."""
    height, slope, bend = component[0] - 0.5 * math.log(12.0), component[1], component[2]
    for i in range(count):
        t = page[PLACE + i]
        bent = t * t - 1.0
        page[TERM + i] = height + slope * t + bend * bent if bent < 2.00001 else -math.inf
        page[SLOPES + i], page[SLOPES + STRIDE + i] = t, bent
        page[BENDS + i], page[BENDS + STRIDE + i] = t * t, t * bent
        page[BENDS + 2 * STRIDE + i] = bent * bent


@helper
def _log_gamma(x: float) -> tuple[float, float, float]:
    """log Γ(x), and its first two derivatives."""
    rest, slope, bend = _stirling_rest(x)
    value = (x - 0.5) * math.log(x) - x + _LOG_SQRT_2PI + rest
    return value, math.log(x) - 0.5 / x + slope, (1.0 + 0.5 / x) / x + bend


@helper
def _stirling_rest(x: float) -> tuple[float, float, float]:
    """What Stirling's formula lacks of log Γ(x), and its first two derivatives."""
    rest = slope = bend = 0.0
    while x < 12.0:
        step, product = math.log1p(1.0 / x), x * (x + 1.0)
        rest += (x + 0.5) * step - 1.0
        slope += step - (x + 0.5) / product
        bend += 0.5 / (product * product)
        x += 1.0
    power, order = 1.0 / x, 1.0
    for factor in (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188):
        rest += factor * power
        slope -= factor * power * order / x
        bend += factor * power * order * (order + 1.0) / (x * x)
        power, order = power / (x * x), order + 2.0
    return rest, slope, bend
