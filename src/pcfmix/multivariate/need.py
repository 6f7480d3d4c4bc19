"""How much log-likelihood is lost without each component, and how much chance would give."""

import math
from statistics import NormalDist

import numpy as np
lazy from scipy.special import chdtri

from pcfmix._util.arrays import Floats, frozen
from pcfmix.data.rows import Block
from pcfmix.model.mixture import Mixture
from pcfmix.model.model import FREE, Model
from pcfmix.multivariate.outward import components_of
from pcfmix.multivariate.solver import moves
from pcfmix.multivariate.solver.climb import Solution
from pcfmix.multivariate.solver.layout import HEAD, WEIGHT, Setting, new_columns, unpack
from pcfmix.multivariate.solver.maximise import search_rows
from pcfmix.multivariate.solver.search import Search

_IDEAL_ROWS, _IDEAL_N = 1 << 14, 1e7
_TWIN = 0.1  # a squared distance in sigmas, and a change in log-weight; chosen by hand
_FAR = 30.0  # times the chance gain: no refit wins back so much of a merge's loss


def unshrunk(model: Model) -> Model:
    """The model that it tends to with many rows."""
    return model._replace(shape="full") if model.is_shrunk else model


def chance_gain(model: Model, k: int) -> float:
    """The score that a k-th component gains by chance in fewer than 1 sample in 20.

    Measured by the dimensions benchmark. More components offer chance more places.
    """
    own = model.covariance.parameter_count(model.d, 2) - model.covariance.parameter_count(
        model.d, 1
    )
    added = model.d + 1 + own * (model.sigma_kind == FREE)
    return 1.3 * added + 2 * math.sqrt(added) + math.log(max(k - 1, 1))


def observed_losses(setting: Setting, block: Block, solution: Solution) -> Floats:
    """For each component, the least score lost by a smaller fit that merges it with another."""
    model, k = setting.model, len(solution.theta)
    search, losses = Search(setting, block), np.full(k, np.inf)
    merges = _cheapest_for_each(search, solution.theta)
    for merge in merges:
        loss = merge.loss
        if merge.loss < _FAR * chance_gain(model, k):
            start = moves.replaced(model, solution.theta, merge.pair, merge.page)
            smaller = search.climb(start)
            # If both find their places again, neither was missed: some other has made way.
            is_back = _survivors(model, solution.theta, smaller.theta)[list(merge.pair)].all()
            loss = math.inf if is_back else solution.score - smaller.score
        losses[list(merge.pair)] = np.minimum(losses[list(merge.pair)], loss)
    if merges and chance_gain(model, k) < losses.min() < 3 * chance_gain(model, k):
        # A close call: the best smaller fit may be none of those.
        best = search_rows(setting, block, k - 1, block.counts.sum()).best(k - 1)
        loss = solution.score - search.climb(best.theta).score if best else np.inf
        losses[losses == losses.min()] = min(losses.min(), loss)
    return losses


def _survivors(model: Model, theta: Floats, smaller: Floats) -> np.ndarray:
    """The components that have a twin in a smaller fit."""
    own, other = components_of(model, theta), components_of(model, smaller)
    squares = own.gaussians.squared_distances(other.centres)
    is_alike = np.abs(np.log(own.weights[:, None] / other.weights)) < _TWIN
    is_nearest = squares == squares.min(axis=0)
    return (is_alike & is_nearest & (squares < _TWIN)).any(axis=1)


def unlabelled_losses(setting: Setting, block: Block, theta: Floats, class_count: int) -> Floats:
    """The score lost without each component, which is infinite for those that have labels."""
    search, losses = Search(setting, block), np.full(len(theta), np.inf)
    for j in range(class_count, len(theta)):
        smaller = search.climb(moves.replaced(setting.model, theta, (j,), theta[:0]))
        losses[j] = search.climb(theta).score - smaller.score
    return losses


def expected_losses(model: Model, theta: Floats) -> Floats:
    """The same for each row drawn from `theta`: the divergence from the nearest smaller mixture."""
    setting, block, theta = ideal_sample(model := unshrunk(model), theta)
    search, losses = Search(setting, block), np.full(len(theta), np.inf)
    own = _logpdf(model, theta, block.values)
    for merge in _cheapest_for_each(search, theta):
        start = moves.replaced(model, theta, merge.pair, merge.page)
        loss = merge.loss / _IDEAL_N
        if loss < 0.05:
            # No term of this sum is negative, so even a tiny divergence is accurate.
            ends = (start, search.climb(start, tolerance=1e-8 * _IDEAL_N).theta)
            gaps = [(_logpdf(model, end, block.values) - own).clip(max=3.0) for end in ends]
            loss = min(block.weights @ (np.expm1(gap) - gap) for gap in gaps) / _IDEAL_N
        losses[list(merge.pair)] = np.minimum(losses[list(merge.pair)], loss)
    return losses


def resolving_sizes(model: Model, theta: Floats, confidence: float) -> Floats:
    """Roughly the n at which each component's loss clears the chance gain, despite its noise."""
    model, margin = unshrunk(model), max(NormalDist().inv_cdf(confidence), 0.0)
    gain = chance_gain(model, len(theta))
    # Its free parameters gain half a nat each, but add noise too, so half of that is counted.
    given = (model.parameter_count(len(theta) + 1) - model.parameter_count(len(theta))) / 4
    needed = (math.sqrt(2 * (gain - given)) + margin) ** 2 / 2
    with np.errstate(divide="ignore"):
        sizes = needed / np.where((losses := expected_losses(model, theta)) > 1e-14, losses, 0.0)
    return np.maximum(sizes, (4 + 2 * model.fewest_rows) / theta[:, HEAD, WEIGHT])


def ideal_sample(model: Model, theta: Floats) -> tuple[Setting, Block, Floats]:
    """Rows in working units that have each component's first three moments exactly.

    Also returns their setting, and `theta` without its background.
    """
    theta = theta.copy()
    theta[:, HEAD, WEIGHT] /= theta[:, HEAD, WEIGHT].sum()
    weights, means, covariances = unpack(model, theta)
    k, d = means.shape
    half = np.random.default_rng(0).standard_normal((k, max(_IDEAL_ROWS // (2 * k), 4 * d), d))
    scatters = half.swapaxes(1, 2) @ half / half.shape[1]
    half = half @ np.linalg.inv(np.linalg.cholesky(scatters)).swapaxes(1, 2)
    half = half @ np.linalg.cholesky(covariances).swapaxes(1, 2)
    if (df := components_of(model, theta).df) < math.inf:
        half *= np.sqrt(df / chdtri(df, (np.arange(half.shape[1]) + 0.5) / half.shape[1]))[:, None]
    rows = np.concatenate([half, -half], axis=1) + means[:, None]
    counts = np.repeat(weights * _IDEAL_N / rows.shape[1], rows.shape[1])
    setting = Setting(model, new_columns(np.zeros(d), np.ones(d)))
    return setting, Block(frozen(rows.reshape(-1, d)), frozen(counts)), theta


def _cheapest_for_each(search: Search, theta: Floats) -> list[moves.Merge]:
    if len(theta) == 1:
        return []
    chosen: list[moves.Merge] = []
    covered: set[int] = set()
    for merge in search.merges(theta):
        if not covered.issuperset(merge.pair):
            chosen.append(merge)
            covered.update(merge.pair)
    return chosen


def _logpdf(model: Model, theta: Floats, rows: Floats) -> Floats:
    return Mixture.of(components_of(model, theta)).logpdf(rows)
