"""Starting points: spread-out seeds, for a model whose components share one covariance."""

import numpy as np

from pcfmix.base.arrays import Floats

_MOST_ROWS = 2048


def spread_seeds(
    points: Floats, counts: Floats, k: int, generator: np.random.Generator
) -> tuple[list[int], float]:
    """Greedy k-means++: k rows, and the mean squared distance to the nearest, for each column."""
    stride = -(-len(points) // _MOST_ROWS)
    first = int(generator.integers(stride))
    columns, counts = np.ascontiguousarray(points[first::stride].T), counts[first::stride]
    squares = np.einsum("ai,ai->i", columns, columns)
    nearest, odds = np.full(counts.size, np.inf), counts
    seeds: list[int] = []
    for draws in generator.random((k, 4)):
        below = odds.cumsum()
        tried = below.searchsorted(draws * below[-1])
        distances = squares - 2 * columns[:, tried].T @ columns + squares[tried, None]
        options = np.minimum(np.abs(distances), nearest)
        best = (options @ counts).argmin()
        nearest = options[best]
        odds = nearest * counts
        seeds.append(first + stride * int(tried[best]))
    return seeds, float(odds.sum() / counts.sum()) / len(columns)


def ward_merge(weights: Floats, means: Floats, metric: Floats, k: int) -> tuple[Floats, Floats]:
    """Join components until k remain, each time the pair that adds least to the scatter."""
    weights, means = weights.copy(), means.copy()
    while weights.size > k:
        places = means @ metric.T
        squares = ((places[:, None] - places) ** 2).sum(axis=2)
        costs = squares / (1 / weights + 1 / weights[:, None])
        np.fill_diagonal(costs, np.inf)
        i, j = divmod(int(costs.argmin()), weights.size)
        means[i] += (means[j] - means[i]) * (weights[j] / (weights[i] + weights[j]))
        weights[i] += weights[j]
        is_kept = np.arange(weights.size) != j
        weights, means = weights[is_kept], means[is_kept]
    return weights, means
