"""Find a peak that is much narrower than its bin, and adds only a little to the bin's count.

Such a peak also bends the bin's three moments, which say several times as much as the count.
"""

import numpy as np

from pcfmix._util.arrays import Floats, Ints
from pcfmix.data.sketch.cells import Cells
from pcfmix.data.sketch.grid import Grid

_MOST_FOUND, _REACH = 16, 7  # peaks, and bins on each side; chosen by hand, as are the filters
_BY_CHANCE = 26.0  # a χ² with four degrees of freedom passes this once in 30,000 bins
_HIGH_MEDIAN = 4.0  # its median is 3.4


def _weights_at(*by_distance: float, sign: int = 1) -> Floats:
    """A filter with these weights at distances of 2 to `_REACH` bins."""
    return np.array([*(sign * w for w in reversed(by_distance)), 0, 0, 0, *by_distance])


# The first is exact for a cubic. None looks at the next bin, which may share the peak.
_LEVEL = _weights_at(0.315, 0.315, -0.0325, -0.0325, -0.0325, -0.0325)
_SLOPE = _weights_at(0.1, 0.1, 0, 0, 0, 0, sign=-1)
_AROUND = _weights_at(*[1 / 12] * 6)
_COUNT_VARIANCE = 1 + _LEVEL @ _LEVEL


def faint_peaks(cells: Cells, grid: Grid, grain: float) -> Ints:
    """The bins whose values are far less even than their neighbours', the clearest first.

    `grain` is what one row adds to a count.
    """
    firsts = grid.firsts.astype(np.int64)
    sizes, inside = np.diff(firsts), slice(firsts[0], firsts[-1])
    place = np.arange(firsts[0], firsts[-1]) - firsts[:-1].repeat(sizes)
    is_flanked = (place >= _REACH) & (place < sizes.repeat(sizes) - _REACH)
    half = (np.diff(grid.edges) / sizes / 2).repeat(sizes)
    count, first, second, third = cells.sums[inside].T
    level, slope = (np.correlate(count, taps, "same") for taps in (_LEVEL, _SLOPE))
    with np.errstate(all="ignore"):  # empty bins, and those of no width, give NaN
        # Sums of powers of t, which runs from -1 to 1 over the bin.
        a = (cells.anchors[inside] - grid.edges[:-1].repeat(sizes)) / half - (2 * place + 1)
        s = cells.unit / half
        first, second, third = s * first, s * s * second, s * s * s * third
        t1 = first + a * count
        t2 = second + a * (first + t1)
        t3 = third + a * (3 * second + a * (2 * first + t1))
        # The squares of the four Legendre terms, each in units of its noise.
        score = (count - level) ** 2 / _COUNT_VARIANCE + 3 * (t1 - slope / 6) ** 2
        score += 1.25 * (3 * t2 - count) ** 2 + 1.75 * (5 * t3 - 3 * t1) ** 2
    is_judged, level = is_flanked & (score < np.inf), np.abs(level)
    # Values that come in clumps, as repeated measurements do, make every bin noisier.
    if (is_usual := is_judged & (level > 8 * grain)).any():
        usual = np.sort(score[is_usual] / level[is_usual])
        grain = max(grain, usual[usual.size // 2] / _HIGH_MEDIAN)
    score = np.where(is_judged, score, 0.0) / (grain * (level + 8 * grain))
    # Rounding and strong curvature are uneven too, but in every bin. An edge has a steep slope.
    is_peak = score > np.maximum(_BY_CHANCE, 5 * np.correlate(score, _AROUND, "same"))
    found = np.flatnonzero(is_peak & (count > level) & (second > 0) & (8 * np.abs(slope) < level))
    return firsts[0] + found[np.argsort(-score[found])[:_MOST_FOUND]]
