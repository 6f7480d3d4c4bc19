"""Samples of any size from a mixture, at a cost that does not grow with the size."""

import numpy as np

from pcfmix.base.arrays import EMPTY, Floats, frozen
from pcfmix.data.mixture import Mixture
from pcfmix.data.observations import Observations, observe
from pcfmix.data.points import tally

_DRAWN_ONE_BY_ONE = 4000
_SPAN = 3.0  # sigmas, beyond which the lattice thins out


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

        rough = np.unique(means + widths * np.sinh(np.linspace(-35, 35, 1401)))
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
        return self._observations(n * self.probabilities)

    def draw(self, n: int, generator: np.random.Generator, cells: int) -> Observations:
        """A random sample of size n, summarised in about `cells` cells if it is small."""
        if n > _DRAWN_ONE_BY_ONE:
            return self._observations(frozen(generator.multinomial(n, self.probabilities)))
        # In a small sample single values matter, so they are drawn as a user's would be.
        _, summary, frame = observe(tally(self.mixture.sample(n, generator)), cells)
        return summary.in_units_of(frame)

    def _observations(self, counts: Floats) -> Observations:
        used = counts > 0
        fields = self.values[used], counts[used], 0.7 * self._steps[used], EMPTY, EMPTY
        return Observations(*map(frozen, fields))
