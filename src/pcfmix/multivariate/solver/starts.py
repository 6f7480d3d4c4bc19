"""Starting points: spread-out seeds, for a model whose components share one covariance.

Standardised, a gap in a few columns is lost among the rest, so one start screens the columns first.
"""

import math
from functools import cache
from statistics import NormalDist

import numpy as np

from pcfmix._util.arrays import Floats
from pcfmix.data.rows import Block
from pcfmix.model.covariances.structure import FULL, SPHERICAL
from pcfmix.model.families.gaussian import GAUSSIAN
from pcfmix.model.model import SHARED
from pcfmix.multivariate.solver.grid import coarse_columns
from pcfmix.multivariate.solver.layout import STEP, Setting, pack, unpack
from pcfmix.multivariate.solver.moves import pooled_metric
from pcfmix.multivariate.solver.runner import CALL, Runner

_SEED = 1894
# Chosen by hand.
_MOST_ROWS, _K_MEANS_TURNS = 2048, 6
FIRST_BACKGROUND = 0.05  # its weight
FEWEST_COLUMNS = 6  # with fewer, ordinary starts and splits find any gap
_STRETCHES = 24  # between quantiles, for a column's entropy
_PLAIN = 0.15  # nats: two equal peaks about four sigmas apart


def new_start(
    setting: Setting, block: Block, runner: Runner, k: int, number: int, best: Floats | None
) -> Floats:
    """Start `number`. Most take too many seeds and merge them, which finds small components.

    Every other one measures distance within the components of the `best` maximum so far.
    """
    model, d, points = setting.model, setting.model.d, setting.inward(block.values)
    points = np.nan_to_num(points) if runner.has_gaps else points
    metric, shape = np.eye(d), "spherical" if model.storage == SPHERICAL else "diag"
    if best is not None and number % 2 == 0:
        metric, shape = pooled_metric(model, best), "full" if model.storage == FULL else shape
    elif model.storage != SPHERICAL and not model.covariance.is_unit_free:
        metric = np.diag(1 / points.std(axis=0).clip(1e-12))
    count = k if k == 1 or number % 3 == 1 else min(k + 1 + k // 2, max(len(points) // 2, k))
    generator = np.random.default_rng([_SEED, number, len(points)])
    seeds, variance = _spread_seeds(points @ metric.T, block.counts, count, generator)
    root = np.linalg.inv(metric)
    runner.spent += (10 + count) * CALL

    rough = model.of(GAUSSIAN)._replace(shape=shape, sigma_kind=SHARED, equal_weights=False)
    weights = np.full(count, (1 - FIRST_BACKGROUND * setting.has_flat) / count)
    theta = pack(rough, weights, points[seeds], root @ root.T * max(variance, 1e-12))
    if k > 1:
        theta = runner.climb(setting._replace(model=rough), block, theta, 1.0, 6).theta
    weights, means, covariances = unpack(rough, theta)
    weights, means = _ward_merge(weights, means, pooled_metric(rough, theta), k)
    if model.equal_weights:
        weights[:] = weights.mean()
    covariance = setting.sigma**2 * np.eye(d) if setting.sigma else covariances[0]
    return pack(model, weights, means, covariance)


def screened_start(setting: Setting, block: Block, k: int) -> Floats | None:
    """k-means in the columns that show clusters, without the coarse ones. None if all are alike."""
    model, d, is_coarse = setting.model, setting.model.d, coarse_columns(setting)
    if k == 1 or model.storage == SPHERICAL or (d < FEWEST_COLUMNS and not is_coarse.any()):
        return None
    few = block.thinned(_MOST_ROWS)
    points, counts = np.nan_to_num(setting.inward(few.values)), few.counts
    emphasis = (1 + 2 * d * clustering(setting, points)) * ~is_coarse
    if emphasis.max() <= 3 * np.median(emphasis) and is_coarse.all() == is_coarse.any():
        return None
    places = points * np.sqrt(emphasis)
    generator = np.random.default_rng([_SEED, len(points)])
    count = min(k + 1 + k // 2, len(points))
    centres = places[_spread_seeds(places, counts, count, generator)[0]]
    for turn in range(_K_MEANS_TURNS):
        nearest = ((centres**2).sum(axis=1) - 2 * places @ centres.T).argmin(axis=1)
        members = (nearest == np.arange(len(centres))[:, None]) * counts
        sizes = members.sum(axis=1)
        if not sizes.all():
            return None
        centres = members @ places / sizes[:, None]
        if turn == _K_MEANS_TURNS // 2:
            centres = _ward_merge(sizes, centres, np.eye(d), k)[1]
    means = members @ points / sizes[:, None]
    offsets = points - means[nearest]
    covariance = (offsets.T * counts) @ offsets / counts.sum() + 1e-6 * np.eye(d)
    weights = np.full(k, 1 / k) if model.equal_weights else sizes / sizes.sum()
    return pack(model, weights * (1 - FIRST_BACKGROUND * setting.has_flat), means, covariance)


def _spread_seeds(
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


def _ward_merge(weights: Floats, means: Floats, metric: Floats, k: int) -> tuple[Floats, Floats]:
    """Join components until k remain, each time the pair that adds least to the scatter."""
    weights, means = weights.copy(), means.copy()
    while weights.size > k:
        places = means @ metric.T
        products = places @ places.T
        squares = products.diagonal() + products.diagonal()[:, None] - 2 * products
        costs = squares / (1 / weights + 1 / weights[:, None])
        np.fill_diagonal(costs, np.inf)
        i, j = sorted(divmod(int(costs.argmin()), weights.size))
        means[i] += (means[j] - means[i]) * (weights[j] / (weights[i] + weights[j]))
        weights[i] += weights[j]
        is_kept = np.arange(weights.size) != j
        weights, means = weights[is_kept], means[is_kept]
    return weights, means


def clustering(setting: Setting, points: Floats) -> Floats:
    """For each column, from 0 if it looks Gaussian to 1 if it plainly does not.

    The measure is how far its entropy, from the spacing of quantiles, falls short of a Gaussian's.
    """
    n, d = points.shape
    if n < 2 * _STRETCHES:
        return np.zeros(d)
    ranks = ((np.arange(_STRETCHES + 1) + 0.25) / (_STRETCHES + 0.5) * n).astype(np.int64)
    quantiles = np.sort(points.T, axis=1)[:, ranks]
    spreads = quantiles.std(axis=1, keepdims=True) + 1e-300
    spacings = np.diff(quantiles, axis=1) / spreads
    # Ties are no sign of clusters, and are spread over their recording step.
    least = np.where(spacings == 0, 0.15 + 0.2 * setting.columns[STEP, :d, None] / spreads, 0.0)
    shortfalls = _gaussian_entropy() - np.log(spacings + least).mean(axis=1)
    chance = (_STRETCHES + 3 * math.sqrt(2 * _STRETCHES)) / (2 * n) + 0.01
    return ((shortfalls - chance) / _PLAIN).clip(0.0, 1.0)


@cache
def _gaussian_entropy() -> float:
    shares = (np.arange(_STRETCHES + 1) + 0.25) / (_STRETCHES + 0.5)
    quantiles = np.array([NormalDist().inv_cdf(share) for share in shares])
    return float(np.log(np.diff(quantiles) / quantiles.std()).mean())
