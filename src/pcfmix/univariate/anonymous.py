"""What a stored fit of one column keeps of its data: enough to draw and to plan, and no value."""

import math

import numpy as np

from pcfmix._util.arrays import Floats, frozen
from pcfmix.data.evidence import Evidence, Setup, errors_of
from pcfmix.data.histogram import Histogram
from pcfmix.data.points import Points, tally
from pcfmix.model.prediction import Prediction
from pcfmix.univariate.bars import as_bars

_FEWEST_TOGETHER = 5  # values: the usual least count in a cell of a published table
_MOST_ERRORS = 24


def anonymous_evidence(evidence: Evidence, prediction: Prediction) -> Evidence:
    """The bins of the usual picture, with sparse ones merged. Values beyond them are only in n."""
    source = evidence.source
    if evidence.places[0].size:  # in a joint fit, all of a group can be censored
        edges, counts, *_ = as_bars(evidence, prediction)
        first, end = (int(np.isinf(edge)) for edge in edges[[0, -1]])
        closed = _merged(edges[first : edges.size - end], counts[first : counts.size - end])
        # An open bin is censored, and then counted apart, or else a histogram's own.
        is_own = isinstance(source, Histogram) and np.isinf(source.edges[[0, -1]])
        first, end = np.multiply((first, end), is_own).tolist()
        source = Histogram(
            np.concatenate([edges[:first], closed[0], edges[edges.size - end :]]),
            np.concatenate([counts[:first], closed[1], counts[counts.size - end :]]),
        )
    low, high = map(errors_of, evidence.censored_counts)
    return Evidence(source, evidence.n, anonymous_setup(evidence), (low, high))


def anonymous_setup(evidence: Evidence) -> Setup:
    """The way of recording, without the values and errors from which it was learnt."""
    setup, source = evidence.setup, evidence.source
    if setup.step:
        setup = setup._replace(on_grid=math.remainder(setup.on_grid, setup.step))
    if setup.is_uneven and isinstance(source, Histogram):  # its edges lie midway between values
        is_common = source.counts >= _FEWEST_TOGETHER
        kept = np.flatnonzero(np.concatenate([[True], is_common[:-1] & is_common[1:], [True]]))
        edges = np.interp(np.arange(source.edges.size), kept, source.edges[kept])
        setup = setup._replace(edges=frozen(edges))
    if setup.errors and setup.errors.values.size > 1:
        errors = _averaged(setup.errors)
        tenth = errors.values[np.searchsorted(errors.weights.cumsum(), 0.1 * errors.weights.sum())]
        setup = setup._replace(errors=errors, base_error=float(tenth) * bool(setup.base_error))
    return setup


def _merged(edges: Floats, counts: Floats) -> tuple[Floats, Floats]:
    """Join each sparse bin to its nearest filled neighbour, until none is sparse."""
    while True:
        filled = np.flatnonzero(counts)
        is_sparse = np.minimum(counts[filled[:-1]], counts[filled[1:]]) < _FEWEST_TOGETHER
        if not is_sparse.any():
            return edges, counts
        at = np.where(is_sparse, edges[filled[1:] + 1] - edges[filled[:-1]], np.inf).argmin()
        inner = np.arange(filled[at], filled[at + 1]) + 1
        counts = np.add.reduceat(counts, np.delete(np.arange(counts.size), inner))
        edges = np.delete(edges, inner)


def _averaged(errors: Points) -> Points:
    """The root mean square of each of some equal shares of the errors, in order of size."""
    total, unit = errors.weights.sum(), errors.values[-1]
    count = int(min(max(total // _FEWEST_TOGETHER, 1), _MOST_ERRORS))
    below, squares = (
        np.append(0.0, np.cumsum(errors.weights * (errors.values / unit) ** power))
        for power in (0, 2)
    )
    sums = np.diff(np.interp(np.linspace(0, total, count + 1), below, squares))
    return tally(unit * np.sqrt(sums * count / total), np.full(count, total / count))
