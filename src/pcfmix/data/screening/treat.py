"""Write a treatment into the evidence: intervals for the components, and terms beside them."""

import math
from collections.abc import Callable

import numpy as np

from pcfmix._util.arrays import Floats, as_count, frozen
from pcfmix.data.conditions import Conditions
from pcfmix.data.evidence import Evidence, Setup, cut, errors_of
from pcfmix.data.gate import OPEN
from pcfmix.data.histogram import Histogram
from pcfmix.data.points import Points, scaled
from pcfmix.data.screening.heaps import with_heaps
from pcfmix.data.screening.lattice import in_uneven_bins, on_grid
from pcfmix.data.screening.piles import with_piles
from pcfmix.data.screening.screen import Treatment
from pcfmix.data.terms import FEWEST_FOR_A_SHAPE, OWN, Tails, Terms, shares_loglik, tail_power

_PAST_POINTS = (
    math.sqrt(3) - 1
)  # cell sigmas: how far an evenly filled cell reaches past its points


def treated(
    given: Evidence,
    treatment: Treatment,
    conditions: Conditions,
    with_errors: Callable[[Evidence], Evidence],
) -> tuple[Evidence, float]:
    """Also returns the count that is lost in steps which the window cuts through."""
    evidence, lost = given, 0.0
    is_recorded = treatment.lattice.exists or treatment.piles or treatment.heaps
    if isinstance(given.source, Points) and (is_recorded or given.spans.size):
        evidence, lost = _recorded(given, given.source, treatment, conditions)
    evidence = with_errors(evidence)
    if treatment.bulk != OPEN:
        evidence = _with_tails(evidence, treatment)
    if treatment.background and (evidence.places[0].size or treatment.support):
        evidence = _with_background(evidence, treatment, conditions)
    if evidence is not given:
        evidence = _with_shares(evidence._replace(n=as_count(evidence.counted)))
    if treatment.repeats != 1 or given.repeats != 1:
        evidence = rescaled(evidence, 1 / treatment.repeats)._replace(repeats=treatment.repeats)
    return evidence, lost


def _recorded(
    given: Evidence, points: Points, treatment: Treatment, conditions: Conditions
) -> tuple[Evidence, float]:
    lattice, setup, terms, lost = treatment.lattice, given.setup, Terms(), 0.0
    spans = [_non_detects(given.spans, points, treatment)]
    if treatment.piles:
        # Rows with errors of their own are taken out by value, so all of them go.
        points, piles, loglik, count = with_piles(
            points, treatment.piles, lattice, not conditions.has_own_errors
        )
        terms = Terms(piles, loglik=loglik, parameter_count=count)
        spans += [np.array([[*p.span, p.size]]).T for p in piles if p.kind != OWN]
    if treatment.heaps and points.values.size:
        points, heaped, heaps, loglik = with_heaps(points, treatment.heaps, lattice)
        count = terms.parameter_count + len(heaps)
        terms = terms._replace(heaps=heaps, loglik=terms.loglik + loglik, parameter_count=count)
        spans.append(heaped)
    source: Points | Histogram = points
    if lattice.edges.size:
        source, setup = in_uneven_bins(points, setup, lattice)
    elif lattice.step:
        is_snapped = not conditions.step and not conditions.has_own_errors
        source, setup, lost = on_grid(points, setup, lattice, is_snapped)
    evidence = given._replace(source=source, setup=setup, terms=terms)
    return _with_spans(evidence, np.hstack(spans)), lost


def _non_detects(spans: Floats, points: Points, treatment: Treatment) -> Floats:
    """On a lattice, a limit takes in its own step, unless some values were measured there."""
    if not (spans.size and treatment.lattice.step):
        return spans
    spans, half = spans.copy(), treatment.lattice.step / 2
    for side, outward in ((0, -1), (1, 1)):
        limits = spans[side]
        is_on = np.isfinite(treatment.lattice.places(limits))
        limits[is_on] += outward * np.where(np.isin(limits[is_on], points.values), -half, half)
    return spans


def _with_spans(evidence: Evidence, spans: Floats) -> Evidence:
    """A limit that no value lies beyond belongs to the set-up: more data would share it."""
    censor, censored = list(evidence.setup.censor), list(evidence.censored)
    for side, outward in ((0, -1), (1, 1)) if spans.size and evidence.places[0].size else ():
        is_open = np.isinf(spans[side])
        if not is_open.any() or math.isfinite(censor[side]):
            continue
        limit = outward * (outward * spans[1 - side, is_open]).max()
        inner = np.append(spans[side][~is_open], evidence.places[0][-side])
        if (outward * (inner - limit) <= 0).all():
            is_there = is_open & (spans[1 - side] == limit)
            censor[side], censored[side] = float(limit), errors_of(spans[-1, is_there].sum())
            spans = spans[:, ~is_there]
    return evidence._replace(
        setup=evidence.setup._replace(censor=(censor[0], censor[1])),
        censored=(censored[0], censored[1]),
        spans=frozen(spans),
    )


def fitted_tails(evidence: Evidence, treatment: Treatment) -> tuple[Tails, float]:
    """Of the values beyond the bulk, with their log-likelihood."""
    tails, (values, counts) = Tails(treatment.bulk, treatment.is_log), evidence.places
    is_far = (values < treatment.bulk[0]) | (values > treatment.bulk[1])
    if not is_far.any():
        return tails, 0.0
    values, counts = values[is_far], counts[is_far]
    power = tail_power(tails.distances(values)[0], counts)
    tails = tails._replace(power=power, size=float(counts.sum()))
    if tails.size >= FEWEST_FOR_A_SHAPE:
        above = counts[values > treatment.bulk[1]].sum()
        tails = tails._replace(above=float(above + 0.5) / (tails.size + 1))
    return tails, float(counts @ tails.logpdf(values))


def _with_tails(evidence: Evidence, treatment: Treatment) -> Evidence:
    tails, loglik = fitted_tails(evidence, treatment)
    (low, high), source, terms, setup = (
        treatment.bulk,
        evidence.source,
        evidence.terms,
        evidence.setup,
    )
    if isinstance(source, Histogram):  # an open bin goes with its centre
        edges, values = source.closed_edges(), evidence.places[0]
        low, high = -math.inf if low <= edges[0] else low, math.inf if high >= edges[-1] else high
        if not setup.is_uneven:  # the log-likelihood is of counts
            logs = np.log(np.diff(edges)[source.counts > 0]) * ((values < low) | (values > high))
            loglik += float(evidence.places[1] @ logs)
    rest, *beyond = cut(source, low, high)
    terms = terms._replace(
        tails=tails._replace(size=sum(beyond)),
        loglik=terms.loglik + loglik,
        parameter_count=terms.parameter_count + tails.parameter_count,
    )
    if isinstance(rest, Histogram):
        setup = setup._replace(edges=rest.edges)
    return evidence._replace(source=rest, setup=setup, terms=terms)


def _with_background(evidence: Evidence, treatment: Treatment, conditions: Conditions) -> Evidence:
    """It spans the window. Where there is none, or outliers lie beyond, it spans the values."""
    setup: Setup = evidence.setup
    if (support := treatment.support) is None:
        extent = np.array(evidence.extent)
        if not isinstance(evidence.source, Histogram):
            extent += _PAST_POINTS * evidence.source.cell_sigmas[[0, -1]] * [-1, 1]
        is_limited = np.isfinite(setup.exact_range) & (treatment.bulk == OPEN)
        low, high = np.where(is_limited, setup.exact_range, extent).tolist()
        support = min(low, extent[0]), max(high, extent[1])
    # Scatter that ends at the outermost values has taken two parameters from them.
    is_scatter = conditions.background == "auto"
    count = evidence.terms.parameter_count + 2 * (is_scatter and treatment.bulk == OPEN)
    return evidence._replace(
        setup=setup._replace(background=treatment.background, support=support),
        terms=evidence.terms._replace(is_scatter=is_scatter, parameter_count=count),
    )


def _with_shares(evidence: Evidence) -> Evidence:
    terms, total = evidence.terms, evidence.total
    own = [pile.size for pile in terms.piles if pile.kind == OWN]
    piles = tuple(p._replace(share=p.size / total) if p.kind == OWN else p for p in terms.piles)
    loglik = terms.loglik + shares_loglik(evidence.n, terms.tails.size, *own)
    return evidence._replace(terms=terms._replace(piles=piles, loglik=loglik))


def rescaled(evidence: Evidence, factor: float) -> Evidence:
    """With every count multiplied."""
    source, terms, squares = evidence.source, evidence.terms, evidence.squares
    low, high = (scaled(side, factor) for side in evidence.censored)
    return evidence._replace(
        source=Histogram.of_counts(source.edges, source.counts * factor)
        if isinstance(source, Histogram)
        else scaled(source, factor),
        n=as_count(evidence.n * factor),
        censored=(low, high),
        spans=frozen(evidence.spans * [[1.0], [1.0], [factor]]),
        terms=terms._replace(
            piles=tuple(pile._replace(size=pile.size * factor) for pile in terms.piles),
            tails=terms.tails._replace(size=terms.tails.size * factor),
            loglik=terms.loglik * factor,
        ),
        squares=squares and scaled(squares, factor * factor),
    )
