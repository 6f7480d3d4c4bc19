"""The likelihood of each recorded value, with every term of the fit."""

import math

import numpy as np

from pcfmix._util.arrays import Floats
from pcfmix.data.evidence import Evidence, Setup, as_points
from pcfmix.data.histogram import Histogram
from pcfmix.data.non_detects import Bounded
from pcfmix.data.points import NO_SPANS, pool, tally
from pcfmix.data.precision import as_stored
from pcfmix.data.screening.lattice import Lattice
from pcfmix.data.sketch.noisy import NoisyPoints, in_order
from pcfmix.data.terms import OWN
from pcfmix.model.prediction import Prediction


class WholeModel:
    """Results have a row for each component, and a last one for every other term."""

    def __init__(self, evidence: Evidence, prediction: Prediction) -> None:
        self._evidence, self._prediction, self._setup = evidence, prediction, evidence.setup
        edges = self._setup.edges if self._setup.is_uneven else self._setup.edges[:0]
        self._lattice = Lattice(self._setup.step, self._setup.on_grid, edges)

    def log_terms(self, rows: Bounded, errors: Floats) -> Floats:
        """`errors` are NaN where they are not known."""
        evidence, setup, terms = self._evidence, self._setup, self._evidence.terms
        x = _at_limits(rows.values[:, 0], setup)
        errors = errors / x if setup.are_errors_relative else errors
        errors = np.where(np.isfinite(errors), errors, setup.usual_error)
        lower, upper = self._cells(x)
        logs = self._measured(x, lower, upper, errors)
        log_units = np.log(np.where(lower < upper, upper - lower, 1.0))

        if terms.heaps:
            is_site = terms.heaps[0].holds(x)
            logs[:, is_site & np.isnan(self._lattice.places(x))] = -np.inf
            logs += np.log(1 - sum(heap.share for heap in terms.heaps))
        for heap in terms.heaps:
            at = np.flatnonzero(heap.holds(x))
            ends = heap.nearest(x[at]) + heap.step * np.array([[-0.5], [0.5]])
            coarse = self._masses(ends, errors[at]) + np.log(heap.share) - log_units[at]
            logs[:, at] = np.logaddexp(logs[:, at], coarse)

        # A value within a pile-up's limit has escaped it, as has each pile-up that is farther out.
        for pile in sorted(
            (p for p in terms.piles if p.kind != OWN),
            key=lambda p: (-p.kind * p.limit, -p.kind * p.value),
        ):
            at = np.flatnonzero(pile.holds(x))
            is_beyond = pile.kind * (x - pile.limit) > 0
            is_inner = [
                p.holds(x)
                for p in terms.piles
                if p.kind == pile.kind
                and (p.kind * p.limit, p.kind * p.value)
                < (p.kind * pile.limit, p.kind * pile.value)
            ]
            is_beyond &= ~np.any([*is_inner, x != x], axis=0)
            logs[:, is_beyond] += np.log1p(-pile.share)
            logs[:, at[lower[at] == upper[at]]] = -np.inf
            piled = self._masses(np.repeat([pile.span], at.size, axis=0).T, errors[at])
            logs[:, at] = np.logaddexp(logs[:, at], piled + np.log(pile.share) - log_units[at])

        is_piled = np.any([*(pile.holds(x) for pile in terms.piles), x != x], axis=0)
        (floor, cap), half = setup.censor, setup.step / 2
        for side, limit, end in ((-1, floor, -np.inf), (1, cap, np.inf)):
            is_own = rows.sides[:, 0] == side
            at = np.flatnonzero(
                is_own | ((side * x >= side * limit) & ~is_piled & (rows.sides[:, 0] == 0))
            )
            # A limit that lay on the lattice was moved to the edge of its step.
            limits = np.where(is_own[at], self._edge_near(x[at], side, half), limit)
            logs[:, at] = self._masses(np.sort([limits, np.full(at.size, end)], axis=0), errors[at])

        logs += math.log(evidence.n / evidence.total) - np.log(
            self._prediction.seen(errors if setup.errors else 0.0)
        )
        if terms.tails.size:
            far = terms.tails.logpdf(x) + math.log(terms.tails.size / evidence.total)
            logs[-1] = np.logaddexp(logs[-1], np.where(rows.sides[:, 0] == 0, far, -np.inf))
        for pile in (pile for pile in terms.piles if pile.kind == OWN):
            at = np.flatnonzero(pile.holds(x))
            logs[:, at[lower[at] == upper[at]]] = -np.inf
            logs[-1, at] = np.logaddexp(logs[-1, at], math.log(pile.share) - log_units[at])
        logs[:, (x < setup.window[0]) | (x > setup.window[1])] = -np.inf
        return np.where(np.isnan(x), np.nan, logs)

    def _edge_near(self, limits: Floats, side: int, half: float) -> Floats:
        known = np.append(self._evidence.spans[int(side < 0)], self._setup.censor[int(side > 0)])
        for shift in (-half, half) if half else ():
            limits = np.where(np.isin(limits + shift, known), limits + shift, limits)
        return limits

    def _cells(self, x: Floats) -> tuple[Floats, Floats]:
        """The ends of each value's step, which are the value itself if it is exact."""
        edges, half = self._lattice.edges, self._setup.step / 2
        if not edges.size:
            is_off = np.any([*(p.holds(x) for p in self._evidence.terms.piles), x != x], axis=0)
            is_off |= (
                self._evidence.terms.heaps[0].holds(x) if self._evidence.terms.heaps else False
            )
            halves = np.where(is_off & np.isnan(self._lattice.places(x)), 0.0, half)
            return x - halves, x + halves
        at = edges.searchsorted(x)
        is_inside, at = (at > 0) & (at < edges.size), at.clip(1, edges.size - 1)
        return np.where(is_inside, edges[at - 1], x), np.where(is_inside, edges[at], x)

    def _measured(self, x: Floats, lower: Floats, upper: Floats, errors: Floats) -> Floats:
        """Far out, where the chance of a step is lost in rounding, the density stands in."""
        prediction, setup = self._prediction, self._setup
        peaks = prediction.family.log_terms(
            prediction.parameters, x, errors if setup.errors else 0.0
        )
        under = np.zeros(x.size)
        if setup.background:  # a summary's outermost points lie a little short of the values
            reach = (
                0.01 * (setup.support[1] - setup.support[0]) * (not self._evidence.terms.tails.size)
            )
            inside = x.clip(*setup.support)
            under = prediction.densities(inside, 0.0)[-1] * (np.abs(inside - x) <= reach)
        logs = np.vstack([peaks, np.log(under)])
        if (at := np.flatnonzero(lower < upper)).size:
            binned = self._masses(np.array([lower[at], upper[at]]), errors[at]) - np.log(
                upper[at] - lower[at]
            )
            logs[:, at] = np.where(binned.max(axis=0) > -600, binned, logs[:, at])
        return logs

    def _masses(self, edges: Floats, errors: Floats) -> Floats:
        lower, upper = edges.clip(*self._setup.window)
        return np.log(self._prediction.masses(lower, upper, errors))


def _at_limits(values: Floats, setup: Setup) -> Floats:
    """With each value that stood for a limit made that limit."""
    values = values.copy()
    for limits in (setup.window, setup.censor):
        for limit, stored in zip(limits, as_stored(limits, values), strict=True):
            values[values == stored] = limit
    return values


def completed(evidence: Evidence, prediction: Prediction) -> Evidence:
    """With the count of each span shared out over it as the fit expects, for pictures and tests.

    That adds no noise, so a test of the fit is cautious.
    """
    if not evidence.spans.size:
        return evidence
    source, setup, (lower, upper, counts) = evidence.source, evidence.setup, evidence.intervals(256)
    if isinstance(source, Histogram):
        edges = source.edges
    else:
        edges = np.append(
            prediction.panels(setup.usual_error, 12.0), np.clip([lower, upper], *evidence.extent)
        )
        if setup.step:  # every step within reach, unless they are too many
            low, high = edges.min(), edges.max()
            edges = np.linspace(low, high, int(min(2 * (high - low) / setup.step, 2e5)) + 2)
            edges = setup.on_grid + setup.step * (
                np.rint((edges - setup.on_grid) / setup.step - 0.5) + 0.5
            )
        edges = np.unique(edges.clip(*setup.exact_range))
    below = prediction.cdf(edges, setup.usual_error)
    starts, ends = (prediction.cdf(each, setup.usual_error) for each in (lower, upper))
    passed = counts @ ((below - starts[:, None]) / np.maximum(ends - starts, 1e-300)[:, None]).clip(
        0, 1
    )
    added, beyond = np.diff(passed).clip(0.0), [passed[0], counts.sum() - passed[-1]]
    censored = list(evidence.censored)
    for side in (0, 1):
        if math.isfinite(setup.censor[side]) and censored[side].weights.any():
            weights = censored[side].weights
            censored[side] = censored[side]._replace(
                weights=weights * (1 + beyond[side] / weights.sum())
            )
        else:
            added[-side] += beyond[side]
    if isinstance(source, Histogram):
        source = Histogram.of_counts(edges, source.counts + added)
    else:
        is_kept = added > 1e-3 * min(1.0, added.max())
        centres, spreads = (edges[:-1] + edges[1:]) / 2, np.diff(edges) / 12**0.5 * (not setup.step)
        if setup.step:  # to the last digit of the values that are there
            near = source.values[
                source.values.searchsorted(centres - setup.step / 4).clip(
                    max=source.values.size - 1
                )
            ]
            centres = np.where(np.abs(near - centres) < setup.step / 4, near, centres)
        more = tally(centres[is_kept], added[is_kept], spreads[is_kept])
        if isinstance(source, NoisyPoints):
            errors = np.append(source.errors, np.full(more.values.size, setup.usual_error))
            values, weights, sigmas = map(np.append, as_points(source), more, strict=True)
            source = in_order(values, weights, sigmas, errors)
        else:
            source = pool([source, more])
    return evidence._replace(source=source, censored=(censored[0], censored[1]), spans=NO_SPANS)
