"""Which values a fit leaves improbable. One fit and a compiled batch share the rule."""

import math

from pcfmix._compiled.jit import either, kernel
from pcfmix._util.arrays import Bools, Floats, Ints
from pcfmix.data.screening.steps import FAR, fences
from pcfmix.model.rules import LOG_SIGMA, LOG_WEIGHT, MEAN

COUNT, LOW, HIGH, WIDTH = range(4)  # the columns of `reaches`
# A component with fewer values, or so many times wider than the data's middle half suggests, may be
# only the outliers' own. Both are chosen by hand, and decide only what is tried.
LONE, _BROAD = 2.5, 3.0


@either
def depth_for(n: float) -> float:
    """The sigmas that one of n Gaussian values passes, on one side, in about 1 sample in 1,000."""
    return math.sqrt(2.0 * math.log(100.0 * max(n, 10.0)))


@kernel
def mark_improbable(
    values: Floats, counts: Floats, slack: Floats, reaches: Floats, depth: float, marks: Bools
) -> float:
    """Mark the values that no component reaches, even with their own `slack`, and count them.

    With a `depth`, broad components do not count. If all are, the middle half stands in for them.
    """
    low, high = fences(values, counts) if depth else (-math.inf, math.inf)
    sigma, trusted, total = (high - low) / (2.0 * FAR), 0, 0.0
    marks[:] = True
    for j in range(reaches.shape[0] + 1):
        if j < reaches.shape[0]:
            if reaches[j, COUNT] < LONE or reaches[j, WIDTH] > _BROAD * sigma:
                continue
            first, last, trusted = reaches[j, LOW], reaches[j, HIGH], trusted + 1
        elif trusted:
            break
        elif sigma < math.inf:
            first, last = (low + high) / 2 - depth * sigma, (low + high) / 2 + depth * sigma
        else:
            first, last = low, high
        for i in range(values.size):
            own = slack[i] if slack.size else 0.0
            marks[i] &= (values[i] + own < first) | (values[i] - own > last)
    for i in range(values.size):
        total += counts[i] * marks[i]
    return total


@kernel
def have_improbable(
    values: Floats,
    counts: Floats,
    bounds: Ints,
    thetas: Floats,
    sizes: Ints,
    reaches: Floats,
    marks: Bools,
    found: Bools,
) -> None:
    """For each of a stack of samples, under its Gaussians. `reaches` and `marks` are workspace."""
    for at in range(found.size):
        own, weights = values[bounds[at, 0] : bounds[at, 1]], counts[bounds[at, 0] : bounds[at, 1]]
        n, k = 0.0, sizes[at]
        for weight in weights:
            n += weight
        depth = depth_for(n)
        for j in range(k):
            mean, sigma = thetas[at, j, MEAN], math.exp(thetas[at, j, LOG_SIGMA])
            reaches[j, COUNT], reaches[j, WIDTH] = n * math.exp(thetas[at, j, LOG_WEIGHT]), sigma
            reaches[j, LOW], reaches[j, HIGH] = mean - depth * sigma, mean + depth * sigma
        far = mark_improbable(own, weights, own[:0], reaches[:k], depth, marks[: own.size])
        found[at] |= k > 0 and far > 0.0
