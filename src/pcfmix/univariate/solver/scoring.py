"""How one component scores a block of observations: the only place where points and bins differ.

Each function fills the rows of `out`. Row TERM is the log of weight × density (or probability),
and row p, from 1 to 4, is E[zᵖ] given the observation, where z = (x - mean) / sigma. For points
only p = 1 is written, since the rest are its powers. A value with an error of its own is a noisy
view of x, which the expectation averages over. A background, as `Setup` describes it, is scored
like a component, with t in the place of z.
"""

import math

import numpy as np

from pcfmix._compiled.jit import helper
from pcfmix._compiled.simd import exp, log
from pcfmix._util.arrays import Floats
from pcfmix.model.rules import LOG_SIGMA, LOG_WEIGHT, MEAN
from pcfmix.univariate.solver.observations import LOWER, UPPER

TERM = 0
LEVEL, SLOPE, BEND = range(3)  # a background's c₀, c₁ and c₂
_LOG_SQRT_2PI = 0.5 * math.log(2.0 * math.pi)
_SQRT_HALF = math.sqrt(0.5)
_NEGLIGIBLE = 40.0  # in a log: exp(-40) is below the rounding error of float64
_FAR = 1e50  # stands for an infinite edge; its cube is still finite
# Bounds on c₁ and c₂, chosen by hand. With more bend than a Gaussian a fifth as wide as its
# support, the background could pass for one of the peaks.
BOUNDS = (math.inf, 6.0, 1.0)
_SPAN = math.sqrt(12.0)  # of t, which gives it variance 1 under a flat background
_NODES, _NODE_WEIGHTS = (tuple(row / 2) for row in np.polynomial.legendre.leggauss(5))
_PANEL = 0.2  # the most of t that one Gauss–Legendre rule covers; chosen by hand


@helper
def score_points(values: Floats, component: Floats, out: Floats) -> None:
    mean, per_sigma = component[MEAN], math.exp(-component[LOG_SIGMA])
    height = component[LOG_WEIGHT] - component[LOG_SIGMA] - _LOG_SQRT_2PI
    for i in range(values.size):
        z = (values[i] - mean) * per_sigma
        out[TERM, i] = height - 0.5 * z * z
        out[1, i] = z


@helper
def score_noisy_points(values: Floats, variances: Floats, component: Floats, out: Floats) -> None:
    mean, per_sigma = component[MEAN], math.exp(-component[LOG_SIGMA])
    height = component[LOG_WEIGHT] - component[LOG_SIGMA] - _LOG_SQRT_2PI
    for i in range(values.size):
        own = _own_share(variances[i], per_sigma)
        distance = (values[i] - mean) * per_sigma
        z, rest = own * distance, 1.0 - own
        out[TERM, i] = height + 0.5 * (log(own) - z * distance)
        out[1, i], out[2, i], out[3, i], out[4, i] = _with_noise(z, z * z, z * z * z, z**4, rest)


@helper
def _own_share(variance: float, per_sigma: float) -> float:
    """The component's share of an observation's variance."""
    return 1.0 / max(1.0 + variance * per_sigma * per_sigma, 1e-12)


@helper
def _with_noise(
    z1: float, z2: float, z3: float, z4: float, rest: float
) -> tuple[float, float, float, float]:
    """Four moments, after adding a normal variable of variance `rest`."""
    return z1, z2 + rest, z3 + 3.0 * rest * z1, z4 + rest * (6.0 * z2 + 3.0 * rest)


@helper
def raise_bars(lower: Floats, upper: Floats, component: Floats, bars: Floats) -> None:
    """Raise each bin's bar to what makes another component's term negligible beside this one's."""
    mean, per_sigma = component[MEAN], math.exp(-component[LOG_SIGMA])
    for i in range(lower.size):
        near = max(lower[i] - mean, mean - upper[i], 0.0) * per_sigma
        # The bin holds at least the mass of its nearest sigma, or of all of it if it is narrower.
        width = min((upper[i] - lower[i]) * per_sigma, 1.0)
        least = component[LOG_WEIGHT] + log(max(width, 1e-300)) - 0.5 * (near + width) ** 2
        bars[i] = max(bars[i], least - _NEGLIGIBLE)


@helper
def score_bins(
    lower: Floats, upper: Floats, variances: Floats, component: Floats, bars: Floats, out: Floats
) -> None:
    """A bin whose term cannot reach its bar gets -inf, which spares most of the integrals."""
    mean, per_own_sigma = component[MEAN], math.exp(-component[LOG_SIGMA])
    for i in range(lower.size):
        own = _own_share(variances[i], per_own_sigma) if variances.size else 1.0
        root = math.sqrt(own)
        per_sigma = per_own_sigma * root
        a = min(max((lower[i] - mean) * per_sigma, -_FAR), _FAR)
        b = min(max((upper[i] - mean) * per_sigma, -_FAR), _FAR)
        if component[LOG_WEIGHT] - 0.5 * max(a, -b, 0.0) ** 2 < bars[i]:
            out[TERM, i] = -math.inf
            out[1, i] = out[2, i] = out[3, i] = out[4, i] = 0.0
            continue
        width, z = (upper[i] - lower[i]) * per_sigma, 0.5 * (a + b)
        if width * (1.0 + abs(z)) < 1e-4:  # the integrals would cancel: use the midpoint
            log_mass = math.log(width) - 0.5 * z * z - _LOG_SQRT_2PI
            log_mass += width * width * (z * z - 1.0) / 24.0
            z1, z2, z3, z4 = z, z * z, z * z * z, z * z * z * z
        else:
            # Mirror the bin into the upper tail, where erfc keeps its digits.
            sign = 1.0 if z >= 0.0 else -1.0
            near, far = min(sign * a, sign * b), max(sign * a, sign * b)
            log_mass, at_near, at_far = upper_bin(near, far)
            z1 = sign * (at_near - at_far)
            z2 = 1.0 + near * at_near - far * at_far
            z3 = 2.0 * z1 + sign * (near * near * at_near - far * far * at_far)
            z4 = 3.0 * z2 + near * near * near * at_near - far * far * far * at_far
        out[TERM, i] = component[LOG_WEIGHT] + log_mass
        moments = _with_noise(root * z1, own * z2, root * own * z3, own * own * z4, 1.0 - own)
        out[1, i], out[2, i], out[3, i], out[4, i] = moments


@helper
def upper_bin(near: float, far: float) -> tuple[float, float, float]:
    """log P(near < Z < far) for far ≥ |near|, and the density at each end over that P."""
    fall = math.exp(-0.5 * (far - near) * (far + near))
    if near < 25.0:
        mass = 0.5 * (math.erfc(near * _SQRT_HALF) - math.erfc(far * _SQRT_HALF))
        at_near = math.exp(-0.5 * near * near - _LOG_SQRT_2PI) / mass
        return math.log(mass), at_near, at_near * fall
    # erfc would soon underflow. Mills' ratio is the tail's mass over the density at its start.
    near_series = far_series = 1.0
    for odd in range(13, 0, -2):
        near_series = 1.0 - odd * near_series / (near * near)
        far_series = 1.0 - odd * far_series / (far * far)
    ratio = max(near_series / near - fall * far_series / far, 1.0 / (_FAR * _FAR))
    return math.log(ratio) - 0.5 * near * near - _LOG_SQRT_2PI, 1.0 / ratio, fall / ratio


def first_background() -> Floats:
    return np.array([math.log(0.1), 0.0, 0.0])


@helper
def _place(x: float, support: Floats) -> float:
    return _SPAN * ((x - support[LOWER]) / (support[UPPER] - support[LOWER]) - 0.5)


@helper
def log_background(x: float, support: Floats, background: Floats) -> float:
    t, length = _place(x, support), support[UPPER] - support[LOWER]
    shape = background[LEVEL] + background[SLOPE] * t + background[BEND] * (t * t - 1.0)
    return shape - math.log(length)


@helper
def score_background(
    lower: Floats, upper: Floats, support: Floats, background: Floats, out: Floats
) -> None:
    """Score bins, or points if `upper` is empty."""
    slope, bend = background[SLOPE], background[BEND]
    length = _SPAN if upper.size else support[UPPER] - support[LOWER]
    height = background[LEVEL] - bend - math.log(length)
    if not upper.size:
        for i in range(lower.size):
            t = _place(lower[i], support)
            is_inside = abs(t) < 0.500001 * _SPAN
            out[TERM, i] = height + t * (slope + bend * t) if is_inside else -np.inf
            out[1, i], out[2, i], out[3, i], out[4, i] = t, t * t, t * t * t, t * t * t * t
    for i in range(upper.size):
        low = _place(max(lower[i], support[LOWER]), support)
        width = max(_place(min(upper[i], support[UPPER]), support) - low, 0.0)
        panels = int(width / _PANEL) + 1 if width > 0.0 else 0
        s0, s1, s2, s3, s4 = 1e-300, 0.0, 0.0, 0.0, 0.0
        for panel in range(panels):
            for node in range(len(_NODES)):
                t = low + width * (panel + 0.5 + _NODES[node]) / panels
                mass = _NODE_WEIGHTS[node] * width / panels * exp(t * (slope + bend * t))
                s0, s1, s2 = s0 + mass, s1 + mass * t, s2 + mass * t * t
                s3, s4 = s3 + mass * t * t * t, s4 + mass * t * t * t * t
        out[TERM, i] = height + math.log(s0) if panels else -np.inf
        out[1, i], out[2, i], out[3, i], out[4, i] = s1 / s0, s2 / s0, s3 / s0, s4 / s0
