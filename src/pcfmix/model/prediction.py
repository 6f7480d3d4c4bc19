"""What a mixture of one column predicts for the recorded values, given how they are recorded."""

import math

import numpy as np
lazy from scipy.special import ndtr

from pcfmix._util.arrays import EMPTY, Floats, frozen
from pcfmix.data.evidence import Setup, errors_of
from pcfmix.data.points import Points
from pcfmix.data.sketch.condense import condense
from pcfmix.model.families.family import Family
from pcfmix.model.families.gaussian import GAUSSIAN
from pcfmix.model.mixture import Mixture

# The quadratures' sizes are chosen by hand.
_SPAN = 3.0  # sigmas, beyond which the lattice thins out
_PANEL_RULE, _BACKGROUND_RULE = map(np.polynomial.legendre.leggauss, (3, 24))
_BACKGROUND_PANELS = 64


class Lattice:
    """Points and probabilities that give the same averages of smooth functions as a mixture.

    The points are equally spaced in a smooth function of x that rises fastest at each
    component, so the trapezoid rule is exact to rounding, whatever the scales.
    """

    def __init__(self, mixture: Mixture, per_sigma: float = 5.0) -> None:
        self.mixture = mixture
        means, widths = mixture.means[:, None], _SPAN * mixture.sigmas[:, None]
        rate = per_sigma * _SPAN

        def position(x: Floats) -> Floats:
            return rate * np.arcsinh((x - means) / widths).sum(axis=0)

        def density(x: Floats) -> Floats:
            return rate * (1 / np.hypot(x - means, widths)).sum(axis=0)

        rough = np.unique(means + widths * np.sinh(np.linspace(-100, 100, 2001)))
        rough = rough[(rough > (means - 3 * widths).min()) & (rough < (means + 3 * widths).max())]
        marks = position(rough)
        targets = np.arange(marks[0], marks[-1])
        x = np.interp(targets, marks, rough)
        for _ in range(5):
            x -= (position(x) - targets) / density(x)
        steps = 1 / density(x)
        masses = mixture.pdf(x) * steps
        kept = masses > 1e-20
        self.values, self.steps = frozen(x[kept]), steps[kept]
        self.probabilities: Floats = masses[kept] / masses.sum()


class Prediction:
    """Rows of results are the components, and last the background. All is in the data's units.

    `parameters` are the family's, and `background` holds the background's terms. Only Gaussians can
    have errors, which with `log` are shares of the values.
    """

    def __init__(
        self, parameters: Floats, background: Floats, setup: Setup, family: Family = GAUSSIAN
    ) -> None:
        self.parameters, self.background, self.setup = parameters, background, setup
        self.family = family
        errors = condense(setup.errors, 3) if setup.errors else errors_of(1)
        self.errors = Points(
            errors.values, errors.weights / errors.weights.sum(), errors.cell_sigmas
        )

    def bins(self, edges: Floats) -> Floats:
        """The chance that a recorded value is in each bin and from each row: (k + 1, bins)."""
        edges = np.clip(edges, *self.setup.window)
        return np.add.reduce(
            [
                share * self.masses(edges[:-1], edges[1:], error) / self.seen(error)
                for error, share in zip(self.errors.values, self.errors.weights, strict=True)
            ]
        )

    def curves(self, x: Floats) -> Floats:
        """The density of the recorded values at `x` from each row: (k + 1, x.size)."""
        low, high = self.setup.exact_range
        return ((x >= low) & (x <= high)) * sum(
            share * self.densities(x, error) / self.seen(error)
            for error, share in zip(self.errors.values, self.errors.weights, strict=True)
        )

    def cdf(self, x: Floats, errors: Floats | float) -> Floats:
        """The chance that a value with this error is recorded below `x`."""
        low = np.full(x.shape, self.setup.window[0])
        return self.masses(low, x, errors).sum(axis=0) / self.seen(errors)

    def seen(self, errors: Floats | float) -> Floats:
        """The mass in the window, which divides all the others."""
        low, high = (np.full(np.shape(errors) or 1, side) for side in self.setup.window)
        return self.masses(low, high, errors).sum(axis=0)

    def masses(self, lower: Floats, upper: Floats, errors: Floats | float) -> Floats:
        peaks = self.family.masses(self.parameters, lower, upper, errors)
        if not self.setup.background:
            return np.vstack([peaks, np.zeros(lower.size)])
        lower, upper = np.clip([lower, upper], *self.setup.support)
        x, widths = _nodes(lower, upper, _BACKGROUND_RULE)
        return np.vstack([peaks, (self._background(x) * widths).sum(axis=1)])

    def densities(self, x: Floats, error: Floats | float) -> Floats:
        peaks = np.exp(self.family.log_terms(self.parameters, x, error))
        return np.vstack([peaks, self._background(x)])

    def scores(self, x: Floats, error: Floats | float) -> Floats:
        """How the log-density moves with each weight, mean / sigma and log-sigma, and then with
        the background's terms and each component's own parameters, each up to a constant.
        """
        weights, _, sigmas = self.parameters.T[:3]
        densities = self.densities(x, error)
        shares = densities / (densities.sum(axis=0) + 1e-300)
        by_mean, by_sigma, *by_own = self.family.scores(self.parameters, x, error)
        own = np.hypot(sigmas[:, None], self.setup.base_error) / np.hypot(sigmas[:, None], error)
        by_weight = np.broadcast_to(1 / np.maximum(weights, 1e-100)[:, None], by_mean.shape)
        peaks = shares[:-1, None] * np.stack([by_weight, own * by_mean, own**2 * by_sigma], axis=1)
        common = [shares[-1] * self._place(x) ** power for power in range(self.setup.terms)]
        common += [shares[:-1] * scores for scores in by_own]
        return np.vstack([peaks.reshape(-1, x.size), *common]).T

    def panels(self, error: float, per_sigma: float) -> Floats:
        """Edges that cover the window wherever there is mass, and include every limit."""
        setup, (_, means, sigmas) = self.setup, self.parameters.T[:3]
        if self.family.is_plain:
            edges = Lattice(Mixture(means, np.hypot(sigmas, error)), per_sigma).values
        else:
            normals = np.sinh(np.linspace(-1, 1, 2 * round(5 * per_sigma) + 17) * math.asinh(2.5))
            edges = self.family.quantiles(self.parameters, ndtr(_SPAN * normals), error).ravel()
            edges = edges[np.abs(edges) < 1e300].clip(
                1e-300 if self.family.is_positive else -np.inf
            )
        if setup.background:
            edges = np.append(edges, np.linspace(*setup.support, _BACKGROUND_PANELS + 1))
        limits = [side for side in setup.censor if edges.min() < side < edges.max()]
        return np.unique(np.append(edges, limits).clip(*setup.window))

    def quadrature(self, error: float, per_sigma: float) -> tuple[Floats, Floats, Floats]:
        """Places in the window, their chances for a value with this error, and their widths."""
        edges = self.panels(error, per_sigma)
        if is_logged := self.family.is_positive and edges[0] > 0:  # a panel may span decades
            edges = np.log(edges)
        x, widths = (part.ravel() for part in _nodes(edges[:-1], edges[1:], _PANEL_RULE))
        if is_logged:
            x, widths = np.exp(x), widths * np.exp(x)
        masses = self.densities(x, error).sum(axis=0) * widths
        if not masses.any():
            return EMPTY, EMPTY, EMPTY
        return x, masses / masses.sum(), widths

    def _place(self, x: Floats) -> Floats:
        low, high = self.setup.support
        return math.sqrt(12) * (np.clip((x - low) / (high - low), 0, 1) - 0.5)

    def _background(self, x: Floats) -> Floats:
        if not self.setup.background:
            return np.zeros(x.shape)
        (low, high), t = self.setup.support, self._place(x)
        height = np.exp(
            self.background[0] + self.background[1] * t + self.background[2] * (t * t - 1)
        )
        return ((x >= low) & (x <= high)) * height / (high - low)


def _nodes(lower: Floats, upper: Floats, rule: tuple[Floats, Floats]) -> tuple[Floats, Floats]:
    halves = (upper - lower)[:, None] / 2
    return lower[:, None] + halves * (1 + rule[0]), halves * rule[1]
