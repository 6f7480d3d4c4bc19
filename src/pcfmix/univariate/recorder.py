"""Samples from a known mixture of any family, as they would be recorded."""

from collections.abc import Callable

import numpy as np

from pcfmix._util.arrays import Floats, frozen
from pcfmix.data.evidence import Evidence, Setup, Source, errors_of
from pcfmix.data.histogram import Histogram
from pcfmix.data.points import Points, take, tally
from pcfmix.data.sketch.noisy import in_order
from pcfmix.model.families.family import Family
from pcfmix.model.prediction import Prediction

Counter = Callable[[float, Floats], Floats]  # shares a number out among chances
DRAWN_ONE_BY_ONE = 4000


class Recorder:
    """Its cost does not grow with a sample's size. `per_sigma` sets how fine its lattice is."""

    def __init__(
        self, parameters: Floats, background: Floats, setup: Setup, family: Family, per_sigma: float
    ) -> None:
        spans = np.diff(family.quantiles(parameters, np.array([0.31, 0.69]), setup.base_error))
        if setup.step < spans.min() / 4:  # too fine to matter
            setup = setup._replace(step=0.0)
        elif setup.step and setup.errors and setup.errors.values.size > 1:  # one more error
            rounding = 0.0 if family.log else setup.step / 12**0.5
            errors = frozen(np.hypot(setup.errors.values, rounding))
            setup = setup._replace(step=0.0, errors=setup.errors._replace(values=errors))
        self._prediction = prediction = Prediction(parameters, background, setup, family)
        self._nodes = [prediction.quadrature(e, per_sigma / 3) for e in prediction.errors.values]
        self._per_sigma = per_sigma

    def expected(self, n: float) -> Evidence:
        """The sample of size n that has no noise."""
        return self._record(n, np.multiply, None)

    def draw(self, n: int, generator: np.random.Generator) -> Evidence:
        def count(total: float, chances: Floats) -> Floats:
            return generator.multinomial(round(total), chances / chances.sum()).astype(np.float64)

        return self._record(n, count, generator if n <= DRAWN_ONE_BY_ONE else None)

    def _record(self, n: float, count: Counter, jitter: np.random.Generator | None) -> Evidence:
        setup, errors = self._prediction.setup, self._prediction.errors
        if setup.edges.size or (setup.step and not jitter):
            return self._record_bins(n, count)
        totals, parts, censored = count(n, errors.weights), [], []
        for (x, chances, widths), total, error in zip(
            self._nodes, totals, errors.values, strict=True
        ):
            counts = count(total, chances)
            is_low, is_high = x < setup.censor[0], x > setup.censor[1]
            censored.append((counts[is_low].sum(), counts[is_high].sum()))
            used = (counts > 1e-20) & ~is_low & ~is_high
            x, counts, cell_sigmas = x[used], counts[used], widths[used] / 12**0.5
            if jitter:
                x, widths = (np.repeat(a, counts.astype(np.int64)) for a in (x, widths[used]))
                shifts = widths * jitter.uniform(-0.5, 0.5, x.size)
                is_scaled = self._prediction.family.is_positive and not setup.background
                x = (x * np.exp(shifts / x) if is_scaled else x + shifts).clip(*setup.exact_range)
                counts, cell_sigmas = np.ones(x.size), np.zeros(x.size)
            parts.append([x, counts, cell_sigmas, np.full(x.size, error)])
        x, counts, cell_sigmas, each_error = np.hstack(parts)
        if setup.step:
            x = setup.on_grid + setup.step * np.rint((x - setup.on_grid) / setup.step)
        is_noisy = errors.values.size > 1
        source = (
            in_order(x, counts, cell_sigmas, each_error)
            if is_noisy
            else tally(x, counts, cell_sigmas)
        )
        return self._evidence(source, n, totals, np.array(censored).T)

    def _record_bins(self, n: float, count: Counter) -> Evidence:
        prediction, setup = self._prediction, self._prediction.setup
        edges = setup.edges
        if setup.step:
            edges = prediction.panels(setup.base_error, 2 * self._per_sigma)
            edges = np.unique([setup.edge_below(x) for x in edges.clip(*setup.exact_range)])
        counts = count(n, prediction.bins(setup.with_ends(edges[1:-1])).sum(axis=0))
        return self._evidence(
            Histogram(edges, counts[1:-1]), n, np.array([n]), counts[[0, -1], None]
        )

    def _evidence(self, source: Source, n: float, totals: Floats, censored: Floats) -> Evidence:
        setup, errors = self._prediction.setup, self._prediction.errors

        def with_counts(counts: Floats) -> Points:
            if counts.size != errors.values.size:
                return errors_of(counts.sum(), setup.base_error)
            return take(errors._replace(weights=frozen(counts)), counts > 0)

        if setup.errors:
            setup = setup._replace(errors=with_counts(totals))
        return Evidence(source, n, setup, (with_counts(censored[0]), with_counts(censored[1])))
