"""Samples from a known mixture, recorded in a given way, as the solver reads them."""

from collections.abc import Callable

import numpy as np

from pcfmix.base.arrays import Floats, frozen
from pcfmix.data.frame import Frame, as_mixture
from pcfmix.data.histogram import Histogram
from pcfmix.data.observations import Observations, observe
from pcfmix.data.points import Points, tally
from pcfmix.data.recording.cutting import take
from pcfmix.data.recording.evidence import Evidence, Setup, Source, errors_of
from pcfmix.data.recording.prediction import Prediction
from pcfmix.data.simulation import DRAWN_ONE_BY_ONE, Lattice
from pcfmix.data.summary.noisy import in_order
from pcfmix.estimators.likelihood.surface import Spot

Counter = Callable[[float, Floats], Floats]  # shares a number out among chances


class Simulator:
    """`truth` is in `frame`, and so are the samples. Their cost does not grow with their size."""

    def __init__(self, truth: Spot, setup: Setup, frame: Frame, per_sigma: float = 5.0) -> None:
        self.truth, self.setup, self.frame, self._per_sigma = truth, setup, frame, per_sigma
        parameters = frame.parameters(truth.theta)
        if setup.step < np.hypot(parameters[:, 2], frame.blur).min() / 4:  # too fine to matter
            setup = setup._replace(step=0.0)
        elif setup.step and setup.errors and setup.errors.values.size > 1:  # one more error
            errors = frozen(np.hypot(setup.errors.values, setup.step / 12**0.5))
            setup = setup._replace(step=0.0, errors=setup.errors._replace(values=errors))
        self._lattice = Lattice(as_mixture(truth.theta), per_sigma) if setup.is_plain else None
        if not self._lattice:
            self._prediction = prediction = Prediction(parameters, truth.ground, setup)
            self._nodes = [
                prediction.quadrature(e, per_sigma / 3) for e in prediction.errors.values
            ]

    def expected(self, n: float) -> Observations:
        """The sample of size n that has no noise."""
        if self._lattice:
            return self._lattice.expected(n)
        return observe(self._record(n, np.multiply, None), None, self.frame)[0]

    def draw(self, n: int, generator: np.random.Generator, cells: int | None) -> Observations:
        """A random sample of size n. With `cells`, it is summarised as a user's would be."""
        if self._lattice:
            return self._lattice.draw(n, generator, cells)

        def count(total: float, chances: Floats) -> Floats:
            return generator.multinomial(round(total), chances / chances.sum()).astype(np.float64)

        evidence = self._record(n, count, generator if n <= DRAWN_ONE_BY_ONE else None)
        return observe(evidence, cells, self.frame)[1]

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
            x, counts, blurs = x[used], counts[used], widths[used] / 12**0.5
            if jitter:
                x, widths = (np.repeat(a, counts.astype(np.int64)) for a in (x, widths[used]))
                x = (x + widths * jitter.uniform(-0.5, 0.5, x.size)).clip(*setup.exact_range)
                counts, blurs = np.ones(x.size), np.zeros(x.size)
            parts.append([x, counts, blurs, np.full(x.size, error)])
        x, counts, blurs, each_error = np.hstack(parts)
        if setup.step:
            x = setup.on_grid + setup.step * np.rint((x - setup.on_grid) / setup.step)
        is_noisy = errors.values.size > 1
        source = in_order(x, counts, blurs, each_error) if is_noisy else tally(x, counts, blurs)
        return self._evidence(source, n, totals, np.array(censored).T)

    def _record_bins(self, n: float, count: Counter) -> Evidence:
        prediction, setup = self._prediction, self._prediction.setup
        edges = setup.edges
        if setup.step:
            edges = prediction.panels(setup.blur, 2 * self._per_sigma)
            edges = np.unique([setup.edge_below(x) for x in edges.clip(*setup.exact_range)])
        counts = count(n, prediction.bins(setup.with_ends(edges[1:-1])).sum(axis=0))
        return self._evidence(
            Histogram(edges, counts[1:-1]), n, np.array([n]), counts[[0, -1], None]
        )

    def _evidence(self, source: Source, n: float, totals: Floats, censored: Floats) -> Evidence:
        setup, errors = self._prediction.setup, self._prediction.errors

        def with_counts(counts: Floats) -> Points:
            if counts.size != errors.values.size:
                return errors_of(counts.sum(), setup.blur)
            return take(errors._replace(weights=frozen(counts)), counts > 0)

        if setup.errors:
            setup = setup._replace(errors=with_counts(totals))
        return Evidence(source, n, setup, (with_counts(censored[0]), with_counts(censored[1])))
