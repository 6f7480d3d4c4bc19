"""Goodness of fit: could this mixture have given these data?"""

from collections.abc import Sequence

import numpy as np
lazy from scipy.special import chdtrc

from pcfmix._util.arrays import Floats
from pcfmix.data.evidence import Evidence
from pcfmix.data.histogram import Histogram
from pcfmix.data.points import Points, tally
from pcfmix.data.sketch.noisy import NoisyPoints
from pcfmix.model.model import FREE
from pcfmix.model.prediction import Prediction
from pcfmix.model.rules import Rules, unknown_moves

_EXTRA_TERMS = 8
_LEAST_EXPECTED = 5.0
_EXTRA_GROUPS = 24


def goodness_of_fit(
    evidence: Evidence,
    prediction: Prediction,
    rules: Rules,
    own_kinds: Sequence[int],
    is_maximum: bool,
) -> float | None:
    """A p-value, or None if the data are too few to test a model with this many parameters."""
    moves = free_moves(evidence, prediction, rules, own_kinds)
    if isinstance(evidence.source, Histogram) or evidence.setup.step or evidence.terms.heaps:
        statistic, freedom = _pearson(evidence, prediction, moves.shape[1], _LEAST_EXPECTED)
        if freedom <= 0:  # a short scale, where a gross misfit may lie in the thin ends
            statistic, freedom = _pearson(evidence, prediction, moves.shape[1], 1.0)
    else:
        statistic, freedom = _neyman(evidence, evidence.source, prediction, moves, is_maximum)
    return float(chdtrc(freedom, statistic)) if freedom > 0 else None


def rough_p_value(evidence: Evidence, prediction: Prediction, unknowns: int) -> float:
    """From Pearson's χ² in a few bins of equal counts, which is ten times as quick. For exact
    values, and not for a summary of them.
    """
    values, counts = evidence.places
    below, size = counts.cumsum(), unknowns + _EXTRA_TERMS
    cuts = np.unique(
        below.searchsorted(below[-1] * np.sin(np.linspace(0, np.pi / 2, size + 3)[2:-2]) ** 2)
    )
    cuts = cuts[cuts < values.size - 1]
    low, high = evidence.censored_counts
    observed = np.diff(np.concatenate([[-low, 0.0], below[cuts], [below[-1], below[-1] + high]]))
    edges = evidence.setup.with_ends((values[cuts] + values[cuts + 1]) / 2)
    expected = evidence.n * prediction.bins(edges).sum(axis=0)
    statistic = ((observed - expected) ** 2 / (expected + 1e-9)).sum()
    return float(chdtrc(max(np.count_nonzero(observed) - unknowns, 1), statistic))


def free_moves(
    evidence: Evidence, prediction: Prediction, rules: Rules, own_kinds: Sequence[int]
) -> Floats:
    """How each unknown, a column, moves the parameters that `Prediction.scores` has."""
    weights, _, sigmas = prediction.parameters.T[:3]
    widths, k = np.hypot(sigmas, evidence.setup.base_error), weights.size
    usual = unknown_moves(rules, weights, widths / widths.max())
    own = [np.eye(k) if kind == FREE else np.ones((k, 1)) for kind in own_kinds]
    own += [np.empty((k, 0))] * (len(prediction.family.own) - len(own))
    return _along_diagonal(usual, np.eye(evidence.setup.terms), *own)


def _along_diagonal(*blocks: Floats) -> Floats:
    ends = np.cumsum([block.shape for block in blocks], axis=0)
    matrix = np.zeros(ends[-1])
    for block, (row, column) in zip(blocks, ends, strict=True):
        matrix[row - block.shape[0] : row, column - block.shape[1] : column] = block
    return matrix


def misfit(evidence: Evidence, prediction: Prediction) -> float:
    """The largest gap between the data's and the fit's shares below any value."""
    if isinstance(evidence.source, NoisyPoints) and not evidence.setup.step:
        x, counts, _, errors = evidence.source
        shares = prediction.cdf(x, errors)
        order = np.argsort(shares)
        below = np.cumsum(counts[order]) - counts[order] / 2 + evidence.censored_counts[0]
        return float(np.abs(below / evidence.n - shares[order]).max())
    observed, expected = _bins(evidence, prediction)
    return float(np.abs(np.cumsum(observed - expected)).max() / evidence.n)


def _bins(evidence: Evidence, prediction: Prediction) -> tuple[Floats, Floats]:
    """Observed and expected counts, with whatever lies outside given to the end bins."""
    source, setup = evidence.source, evidence.setup
    if isinstance(source, Histogram):
        inner, counts = source.edges[1:-1], source.counts
    elif setup.step:
        steps = np.rint((source.values - setup.on_grid) / setup.step)
        steps, counts, _ = tally(steps, source.weights)
        inner = setup.on_grid + setup.step * (steps[:-1] + 0.5)
    else:
        inner, counts = (source.values[:-1] + source.values[1:]) / 2, source.weights
    for heap in evidence.terms.heaps[-1:]:  # within a heap's step, some digits are favourites
        places = np.flatnonzero(np.diff(heap.nearest(inner)))
        inner, counts = inner[places], np.add.reduceat(counts, np.append(0, places + 1))
    low, high = evidence.censored_counts
    expected = evidence.n * prediction.bins(setup.with_ends(inner)).sum(axis=0)
    return np.concatenate([[low], counts, [high]]), expected


def _pearson(
    evidence: Evidence, prediction: Prediction, unknowns: int, least: float
) -> tuple[float, int]:
    """Pearson's χ², on bins pooled until each expects at least so many."""
    observed, expected = _bins(evidence, prediction)
    # Among many steps, a bin for each would test the last digit and not the shape.
    if evidence.setup.step and observed.size > 2 * (unknowns + _EXTRA_GROUPS):
        least = max(least, evidence.n / (unknowns + _EXTRA_GROUPS))
    starts, filled = [0], 0.0
    for i, count in enumerate(expected.tolist()):
        filled += count
        if filled >= least:
            starts.append(i + 1)
            filled = 0.0
    starts = starts[:-1] or [0]  # the remainder joins the last full group
    observed, expected = (np.add.reduceat(c, starts) for c in (observed, expected))
    return float(((observed - expected) ** 2 / expected).sum()), len(starts) - 1 - unknowns


def _neyman(
    evidence: Evidence,
    points: Points | NoisyPoints,
    prediction: Prediction,
    moves: Floats,
    is_maximum: bool,
) -> tuple[float, int]:
    """Neyman's smooth test, which needs only averages of smooth functions and so suits a sketch.

    Under the mixture, cdf(x) is uniform, so its Legendre polynomials average zero. What the
    fitted parameters could absorb is projected out first.
    """
    order, (floor, cap) = moves.shape[1] + _EXTRA_TERMS, evidence.setup.censor
    if evidence.n < 2 * order:
        return 0.0, 0

    def terms(x: Floats, errors: Floats | float) -> Floats:
        legendre = np.polynomial.legendre.legvander(2 * prediction.cdf(x, errors) - 1, order)
        return (legendre * np.sqrt(2 * np.arange(order + 1) + 1))[:, 1:].astype(np.float64)

    tables, censored = [], np.zeros((2, 1 + order + moves.shape[1]))
    for error, share in zip(prediction.errors.values, prediction.errors.weights, strict=True):
        x, chances, _ = prediction.quadrature(error, 2 + order / len(prediction.parameters) / 3)
        if not x.size:  # the mixture has next to no mass in the window
            return np.inf, order
        table = np.hstack([terms(x, error), prediction.scores(x, error) @ moves])
        table -= (centre := chances @ table)
        for side, is_beyond in enumerate((x < floor, x > cap)):
            if mass := chances[is_beyond].sum():  # such values cannot be told apart
                table[is_beyond] = mean = chances[is_beyond] @ table[is_beyond] / mass
                censored[side] += share * mass * np.append(1.0, mean)
        tables.append(np.sqrt(share * chances)[:, None] * table)
    on_nodes, scores = np.hsplit(np.vstack(tables), [order])
    sizes = np.linalg.norm(scores, axis=0) + 1e-300
    absorbed = np.linalg.lstsq(scores / sizes, on_nodes, rcond=1e-8)[0] / sizes[:, None]
    left = on_nodes - scores @ absorbed
    variances, directions = np.linalg.eigh(left.T @ left)
    errors = points.errors if isinstance(points, NoisyPoints) else evidence.setup.base_error
    beyond = evidence.censored_counts @ (censored[:, 1:] / (censored[:, :1] + 1e-300))
    sums = points.weights @ terms(points.values, errors) + beyond[:order]
    # The scores sum to zero over the data at a maximum, unless a family's own bounds hold it.
    if prediction.family.own or not is_maximum:
        slopes = points.weights @ (
            prediction.scores(points.values, errors) @ moves - centre[order:]
        )
        sums -= (slopes + beyond[order:]) @ absorbed
    sums = (sums @ directions)[variances > 0.1]
    return float((sums**2 / variances[variances > 0.1]).sum() / evidence.n), sums.size
