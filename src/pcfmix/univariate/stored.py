"""What a stored fit of one column keeps of its data, and how that is laid out in its file."""

import math

import numpy as np

from pcfmix._util.arrays import EMPTY, Floats, as_count, frozen
from pcfmix.data.evidence import BACKGROUND_TERMS, Evidence, Setup, Source, errors_of
from pcfmix.data.gate import LARGEST_VALUE, Limits
from pcfmix.data.histogram import Histogram
from pcfmix.data.points import Points, tally
from pcfmix.data.sketch.noisy import NoisyPoints
from pcfmix.data.terms import HIGH, LOW, OWN, Heap, Pile, Tails, Terms
from pcfmix.model.prediction import Prediction
from pcfmix.results.members import Saved, require
from pcfmix.results.record import Members
from pcfmix.univariate.bars import as_bars

_FEWEST_TOGETHER = 5  # values: the usual least count in a cell of a published table
_MOST_ERRORS = 24


def anonymous_evidence(evidence: Evidence, prediction: Prediction) -> Evidence:
    """The bins of the usual picture, with sparse ones merged. Values beyond them are only in n."""
    source = evidence.source
    if evidence.places[0].size:  # in a joint fit, all of a group can be censored
        edges, counts, *_ = as_bars(evidence, prediction)
        first, end = (int(np.isinf(edge)) for edge in edges[[0, -1]])
        counts = counts / evidence.repeats
        closed = _merged(edges[first : edges.size - end], counts[first : counts.size - end])
        # An open bin is censored, and then counted apart, or else a histogram's own.
        is_own = isinstance(source, Histogram) and np.isinf(source.edges[[0, -1]])
        first, end = np.multiply((first, end), is_own).tolist()
        source = Histogram(
            np.concatenate([edges[:first], closed[0], edges[edges.size - end :]]),
            np.concatenate([counts[:first], closed[1], counts[counts.size - end :]]),
        )
    low, high = map(errors_of, evidence.censored_counts)
    setup, terms = anonymous_setup(evidence), evidence.terms
    if terms.tails.size:  # they lie a set way beyond the outermost values
        limits = _rounded_outward(terms.tails)
        terms = terms._replace(tails=terms.tails._replace(limits=limits))
    return Evidence(source, evidence.n, setup, (low, high), terms=terms, repeats=evidence.repeats)


def _rounded_outward(tails: Tails) -> Limits:
    low, high = np.log(tails.limits) if tails.is_log else tails.limits
    unit = 10.0 ** (math.floor(math.log10(high - low)) - 2)
    low, high = unit * (math.ceil(low / unit) - 1), unit * (math.floor(high / unit) + 1)
    return (math.exp(low), math.exp(high)) if tails.is_log else (low, high)


def anonymous_setup(evidence: Evidence) -> Setup:
    """The way of recording, without the values and errors from which it was learnt."""
    setup, source = evidence.setup, evidence.source
    if setup.background:  # with no window, it spans the values from the lowest to the highest
        (low, high), (floor, cap) = _rounded_outward(Tails(setup.support)), setup.exact_range
        setup = setup._replace(support=(max(low, floor), min(high, cap)))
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


def evidence_members(evidence: Evidence) -> Members:
    source, setup = evidence.source, evidence.setup
    if isinstance(source, Histogram):
        arrays = {"edges": source.edges, "counts": source.counts}
    else:
        arrays = {"points": np.stack(source)}
    arrays |= {
        "limits": np.array([setup.window, setup.censor, setup.support]),
        "recorded_edges": setup.edges,
        "grid": np.array([setup.step, setup.on_grid]),
        "errors": np.stack(setup.errors or [EMPTY] * 3),
        "small_error": np.array(setup.base_error),
        "censored_low": np.stack(evidence.censored[0]),
        "censored_high": np.stack(evidence.censored[1]),
    }
    arrays |= terms_members(evidence.terms, evidence.spans) | {"count": np.array(float(evidence.n))}
    facts = {"uneven_steps": setup.is_uneven, "geometric": setup.is_geometric}
    return {"background": setup.background or "", **facts}, arrays


def terms_members(terms: Terms, spans: Floats) -> dict[str, Floats]:
    piles, heaps, tails, *totals = terms
    return {
        "spans": spans,
        "pile_ups": np.array(piles, float).reshape(-1, len(Pile._fields)),
        "heaps": np.array(heaps, float).reshape(-1, len(Heap._fields)),
        "outliers": np.array([*tails.limits, *tails[1:]], float),
        "terms": np.array(totals, float),
    }


def _restored_terms(saved: Saved) -> tuple[Terms, Floats]:
    spans, piles = saved.array("spans", 3, None), saved.array("pile_ups", None, len(Pile._fields))
    heaps, totals = saved.array("heaps", None, len(Heap._fields)), saved.array("terms", 3)
    low, high, is_log, power, count, above = saved.array("outliers", 6).tolist()
    require(
        [
            np.abs(each).max(initial=0.0) <= LARGEST_VALUE
            for each in (piles, heaps, totals, spans[2])
        ]
    )
    require((spans[0] < spans[1]) & (spans[2] >= 0))
    require(
        np.isin(piles[:, 1], (LOW, OWN, HIGH)) & (piles[:, 3:] > 0).all(axis=1) & (piles[:, 4] <= 1)
    )
    require((heaps[:, 0] > 0).all() and (heaps[:, 2:] >= 0).all() and heaps[:, 3].sum() <= 1)
    require(
        [
            low < high,
            0 < power <= 2,
            0 < above < 1,
            0 <= count < 1e60,
            low > 0 or not (is_log and count),
        ]
    )
    require(not count or max(-low, high) <= LARGEST_VALUE)
    return Terms(
        tuple(Pile(value, int(kind), *rest) for value, kind, *rest in piles.tolist()),
        tuple(Heap(*heap) for heap in heaps.tolist()),
        Tails((low, high), bool(is_log), power, count, above),
        bool(totals[0]),
        float(totals[1]),
        int(totals[2]),
    ), spans


def restored_evidence(saved: Saved) -> Evidence:
    source: Source
    if "edges" in saved.arrays:
        source = Histogram(saved.array("edges", None), saved.array("counts", None))
        source.closed_edges()
    else:
        rows = _rows(saved, "points", None)
        source = NoisyPoints(*rows) if len(rows) == 4 else Points(*rows)
        require(np.diff(source.values) >= 0)
        require(source.weights > 0)
    window, censor, support = ((low, high) for low, high in saved.array("limits", 3, 2).tolist())
    step, on_grid = saved.array("grid", 2).tolist()
    errors, low, high = (
        Points(*_rows(saved, name, 3)) for name in ("errors", "censored_low", "censored_high")
    )
    background, base_error = saved.fact("background", str), saved.number("small_error")
    require([window[0] < window[1], censor[0] < censor[1], support[0] < support[1]])
    require(
        [0 <= step < LARGEST_VALUE, 0 <= base_error < LARGEST_VALUE, abs(on_grid) <= LARGEST_VALUE]
    )
    require(not background or (background in BACKGROUND_TERMS and np.isfinite(support).all()))
    if (edges := saved.array("recorded_edges", None)).size:
        edges = Histogram(edges, np.ones(edges.size - 1)).edges
    spread = errors if errors.values.size else None
    setup = Setup(
        window, censor, step, on_grid, edges, spread, base_error, background or None, support
    )
    is_relative = saved.fact("log", bool) and spread is not None
    setup = setup._replace(
        are_errors_relative=is_relative,
        is_uneven=saved.fact("uneven_steps", bool),
        is_geometric=saved.fact("geometric", bool),
    )
    require(0 < saved.number("count") < np.inf)
    (terms, spans), n = _restored_terms(saved), as_count(saved.number("count"))
    evidence = Evidence(source, n, setup, (low, high), spans, terms, saved.number("repeats"))
    values, unbinned = evidence.places[0], 1 - evidence.counted / evidence.n
    if saved.has_data:
        require(values.size > 1 and values[0] < values[-1] and abs(unbinned) < 1e-6)
    else:  # a picture's bins leave out a thin, far tail
        require(isinstance(source, Histogram) and values.size and -1e-3 < unbinned < 1)
    first, last = evidence.extent
    for lowest, highest in (window, censor, support):
        require(lowest <= last and highest >= first)
    require(not step or step > 1e-150 * (last - first))
    require(spread is None or spread.weights.sum() > 0)
    return evidence


def _rows(saved: Saved, name: str, count: int | None) -> list[Floats]:
    rows = saved.array(name, count, None)
    require(np.abs(rows) <= LARGEST_VALUE)
    require(rows[1:] >= 0)
    return list(map(frozen, rows))
