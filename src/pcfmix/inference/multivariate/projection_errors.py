"""Standard errors of the projection estimator, by the delta method on its sums."""

from dataclasses import replace

import numpy as np

from pcfmix.base.arrays import Floats, Ints
from pcfmix.base.errors import InputError
from pcfmix.data.rows import Block
from pcfmix.estimators.multivariate.projection import Estimate, Projector, hermite_rows

_NUDGE = 1e-6
_MOST_CELLS = 1 << 23


def projection_errors(
    projector: Projector, estimate: Estimate, kept: Block, noise: Floats, unit: float, order: Ints
) -> Floats:
    """Errors laid out like `flattened`, times `unit`, with the components in this `order`.

    `noise` (d, m) holds the axes from which a shared sigma was estimated, if it was.
    """
    k, d = estimate.means.shape
    n, direction = estimate.sums[0, 0], estimate.direction
    values, weights = projector.prepare(kept.thinned(_MOST_CELLS // ((k + 2) * (d + 2))))
    shares, basis = weights / weights.sum(), projector.basis(direction)
    table = hermite_rows(values @ direction, basis, projector.order).T
    variances = ((values @ noise) ** 2).sum(axis=1) / max(noise.shape[1], 1)
    if noise.size:  # He_r changes by -r(r - 1)/2 He_{r-2} for each unit of variance removed
        ranks = np.arange(projector.order + 1.0)[:, None]
        drift = -ranks * (ranks - 1) / 2 * np.roll(estimate.sums, 2, axis=0) / basis.spread**2

    def outputs(sums: Floats, solver: Projector = projector) -> Floats:
        found = solver.solve(direction, sums)
        line = found.line.mixture
        return np.column_stack([line.weights, found.means, line.sigmas[:, None].repeat(d, 1)])

    centre = outputs(estimate.sums)

    def slope(change: Floats) -> Floats:
        return (outputs(estimate.sums + _NUDGE * change) - centre) / _NUDGE

    def unit_change(r: int, column: int) -> Floats:
        change = np.zeros_like(estimate.sums)
        change[r, column] = n
        return change

    try:
        slopes = [slope(unit_change(r, 0)) for r in range(projector.order + 1)]
        influence = np.tensordot(table, slopes, 1)
        # The system is linear, and the same for each coordinate across the direction.
        across, a = (
            values - np.outer(values @ direction, direction),
            int(np.abs(direction).argmin()),
        )
        for r in range(k):
            response = slope(unit_change(r, 1 + a))[:, 1 + a] / (1 - direction[a] ** 2)
            influence[:, :, 1 : 1 + d] += (table[:, r, None] * across)[:, None] * response[:, None]
        if noise.size:
            nudged = replace(projector, sigma=float(np.sqrt(projector.sigma**2 + _NUDGE)))
            moved = (outputs(estimate.sums + _NUDGE * drift, nudged) - centre) / _NUDGE
            influence += variances[:, None, None] * moved
    except InputError:  # the equations are on the edge of having no solution
        return np.full(centre.shape, np.inf)
    influence -= np.tensordot(shares, influence, 1)
    errors = np.sqrt(np.tensordot(shares, influence**2, 1) / n)
    errors[:, 1:] *= unit
    return errors[order]
