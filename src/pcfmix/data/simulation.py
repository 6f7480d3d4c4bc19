"""Samples of any size from a mixture, at a cost that does not grow with the size."""

import numpy as np

from pcfmix.base.arrays import Floats, frozen
from pcfmix.data.mixture import Mixture
from pcfmix.data.observations import Observations, observe_points
from pcfmix.data.points import Points, tally
from pcfmix.data.summary.condense import condense

DRAWN_ONE_BY_ONE = 4000
_SPAN = 3.0  # sigmas, beyond which the lattice thins out
DRAWING_DETAIL = 40.0  # points to a sigma, for chance bumps to be as in real samples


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
        self.values, self._steps = frozen(x[kept]), steps[kept]
        self.probabilities: Floats = masses[kept] / masses.sum()

    def expected(self, n: float) -> Observations:
        """The sample of size n that has no noise."""
        return observe_points(self._points(n * self.probabilities))

    def draw(self, n: int, generator: np.random.Generator, cells: int | None) -> Observations:
        """A random sample of size n. With `cells`, it is summarised as a user's would be."""
        if n <= DRAWN_ONE_BY_ONE:
            points = tally(self.mixture.sample(n, generator))
        else:
            points = self._points(generator.multinomial(n, self.probabilities))
        return observe_points(condense(points, cells) if cells else points)

    def _points(self, counts: np.ndarray) -> Points:
        used = counts > 0
        # Each point stands for a cell as wide as the step.
        return Points(*map(frozen, (self.values[used], counts[used], self._steps[used] / 12**0.5)))
