"""The kernel behind `Gaussians`: densities, posteriors or labels of rows, a tile at a time."""

import numpy as np

from pcfmix._compiled.jit import helper, kernel
from pcfmix._compiled.lanes import WIDE, item, store, wide, wide_of
from pcfmix._compiled.simd import exp, log
from pcfmix._util.arrays import Floats, Ints
from pcfmix.model.families.gaussian import FAR, LABEL, LOG_DENSITY

_TILE = 128
_STRIDE = _TILE + 8  # a power of two would put every line in the same sets of the cache
_TOP, _SUM, _BEST = range(3)  # rows of `lines`


def score_ordinary_rows(
    values: Floats, means: Floats, roots: Floats, heights: Floats, kind: int, out: Floats
) -> Ints:
    """Fill `out`, and return the rows for which that is wrong: far out, or not finite.

    Labels are written as the bits of int64 numbers.
    """
    (k, d), left = means.shape, np.empty(len(values), dtype=np.int64)
    room = np.zeros((2 * d + k + 3, _STRIDE))
    return left[: _score(values, means, roots, heights, kind, room, out, left)]


@kernel
def _score(
    values: Floats,
    means: Floats,
    roots: Floats,
    heights: Floats,
    kind: int,
    room: Floats,
    out: Floats,
    left: Ints,
) -> int:
    k, d = means.shape
    x, centred, lines, terms = room[:d], room[d : 2 * d], room[2 * d :], room[2 * d + 3 :]
    count, lowest = 0, -np.inf
    for j in range(k):
        lowest = max(lowest, heights[j] - FAR)
    for start in range(0, values.shape[0], _TILE):
        size = min(_TILE, values.shape[0] - start)
        for a in range(d):
            for i in range(size):
                store(x, (a, i), item(values, (start + i, a)))
        _find_terms(x, size, means, roots, heights, centred, terms)
        if _find_tops(terms, k, size, lowest, lines):
            for i in range(size):
                left[count] = start + i
                count += not item(lines, (_TOP, i)) > lowest
        if kind == LABEL:
            for i in range(size):
                label = np.int64(item(lines, (_BEST, i)))
                store(out, (start + i, 0), np.int64(label).view(np.float64))
            continue
        _exponentiate(terms, k, size, lines)
        if kind == LOG_DENSITY:
            for i in range(size):
                store(out, (0, start + i), item(lines, (_TOP, i)) + log(item(lines, (_SUM, i))))
            continue
        for j in range(k):
            for i in range(size):
                store(terms, (j, i), item(terms, (j, i)) / item(lines, (_SUM, i)))
            for i in range(size):
                store(out, (start + i, j), item(terms, (j, i)))
    return count


@helper
def _find_terms(
    x: Floats,
    size: int,
    means: Floats,
    roots: Floats,
    heights: Floats,
    centred: Floats,
    terms: Floats,
) -> None:
    """Rows are centred first, so that data far from zero keep their digits."""
    k, d = means.shape
    for j in range(k):
        for i in range(0, size, WIDE):
            squares = wide_of(0.0)
            if roots.shape[1] == 1:
                for a in range(d):
                    z = (wide(x, (a, i)) - item(means, (j, a))) * item(roots, (j, 0, a))
                    squares += z * z
            else:
                for a in range(d):
                    store(centred, (a, 0), wide(x, (a, i)) - item(means, (j, a)))
                for a in range(d - 1, -1, -2):  # two rows of W share each load
                    lower, upper, above = wide_of(0.0), wide_of(0.0), max(a - 1, 0)
                    for b in range(a + 1):
                        column = wide(centred, (b, 0))
                        lower += column * item(roots, (j, a, b))
                        upper += column * item(roots, (j, above, b))
                    squares += lower * lower
                    if a:
                        squares += upper * upper
            store(terms, (j, i), squares * -0.5 + item(heights, (j,)))


@helper
def _find_tops(terms: Floats, k: int, size: int, lowest: float, lines: Floats) -> int:
    """Each row's largest term and its component. Returns how many are not above `lowest`."""
    for i in range(size):
        store(lines, (_TOP, i), -np.inf)
        store(lines, (_BEST, i), 0.0)
    for j in range(k):
        for i in range(size):
            term, top, best = item(terms, (j, i)), item(lines, (_TOP, i)), item(lines, (_BEST, i))
            store(lines, (_BEST, i), float(j) if term > top else best)
            store(lines, (_TOP, i), term if term > top else top)
    count = 0
    for i in range(size):
        count += not item(lines, (_TOP, i)) > lowest
    return count


@helper
def _exponentiate(terms: Floats, k: int, size: int, lines: Floats) -> None:
    for i in range(size):
        store(lines, (_SUM, i), 0.0)
    for j in range(k):
        for i in range(size):
            below = item(terms, (j, i)) - item(lines, (_TOP, i))
            # `exp` stops at -300, and a posterior should keep its digits down to 1e-307.
            root = exp(0.25 * below) if below > -708.0 else 0.0
            term = (root * root) * (root * root)
            store(terms, (j, i), term)
            store(lines, (_SUM, i), item(lines, (_SUM, i)) + term)
