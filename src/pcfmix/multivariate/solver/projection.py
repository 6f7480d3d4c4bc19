"""The paper's route to several columns (§2.3): solve along one direction, then lift the answer.

For spherical components, the rest of a row is independent of t = u·x within each one. So

    E[x⊥ He_r(t)] = Σ_j w_j μ⊥_j (u·μ_j)^r,        r = 0..k-1,

is a Vandermonde system for the other coordinates, and nothing has to be matched. Its inverse
has the PCFs as denominators, which is why the direction is chosen by them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from pcfmix._util.arrays import Floats, frozen
from pcfmix._util.errors import InputError
from pcfmix.data.rows import Block, Rows
from pcfmix.moments.matching import gaussian_moments
from pcfmix.moments.methods import Method, MomentEquations, MomentSolution
from pcfmix.moments.power_sums import Basis, hermite_sums

_SCANNED, _CONSIDERED = 24, 2000  # directions: tried on the data, and on the estimated means
_REACH = 12.0  # standard deviations of the data, within which a mean is sought


class Estimate(NamedTuple):
    direction: Floats
    sums: Floats  # Σ w·He_r(t)·(1, x), of shape (order + 1, 1 + d)
    line: MomentSolution  # in the order of the means along the direction
    means: Floats  # (k, d)

    @property
    def merit(self) -> tuple[int, float]:
        return _merit(self.line)


@dataclass(frozen=True)
class Projector:
    """`prepare` gives a block's complete rows about their mean, whose covariance is given.

    `sigma` is the components' common one, or 0 if `method` is to find their sigmas.
    """

    rows: Rows
    prepare: Callable[[Block], Block]
    covariance: Floats
    sigma: float
    method: Method
    k: int

    def best(self) -> Estimate:
        """Scan directions for the largest least PCF, then aim by the means that it gives."""
        directions = self.directions(_SCANNED)
        bases = [self.basis(direction) for direction in directions]
        work = partial(_line_sums, self.prepare, directions, bases, self.method.order)
        merits = [self._merit_of(*one) for one in zip(self.rows.total(work), bases, strict=True)]
        first = self.along(directions[merits.index(max(merits))])
        if self.k <= 2:
            return first
        directions = self.directions(_CONSIDERED)
        aimed = directions[_least_log_pcf(directions @ first.means.T).argmax()]
        try:
            return max(first, self.along(aimed), key=lambda estimate: estimate.merit)
        except InputError:
            return first

    def directions(self, count: int, seed: int = 1894) -> Floats:
        """The first principal axis, then random ones in the span of the first k - 1."""
        axes = np.linalg.eigh(self.covariance)[1].T[::-1][: max(self.k - 1, 1)]
        axes = axes * np.sign(axes[np.arange(len(axes)), np.abs(axes).argmax(axis=1)])[:, None]
        blends = np.random.default_rng(seed).standard_normal((count - 1, len(axes)))
        blends /= np.linalg.norm(blends, axis=1, keepdims=True)
        return np.vstack([axes[0], blends @ axes]) if len(axes) > 1 else axes

    def along(self, direction: Floats) -> Estimate:
        work = partial(_cross_sums, self.prepare, direction, self.basis(direction), self.order)
        return self.solve(direction, self.rows.total(work))

    def solve(self, direction: Floats, sums: Floats) -> Estimate:
        basis, k = self.basis(direction), self.k
        line = self._solve_line(np.ascontiguousarray(sums[:, 0]), basis)
        weights, places, sigmas = line.mixture.parameters.T
        cell_sigmas = (sigmas**2 - self.sigma**2) / basis.spread**2
        system = gaussian_moments(places / basis.spread, cell_sigmas, k - 1) * weights
        means = np.linalg.lstsq(system, sums[:k, 1:] / sums[0, 0], rcond=1e-13)[0]
        means += np.outer(places - means @ direction, direction)
        return Estimate(direction, sums, line, means)

    @property
    def order(self) -> int:
        return self.method.order

    def basis(self, direction: Floats) -> Basis:
        spread = float(np.sqrt(direction @ self.covariance @ direction))
        return Basis(0.0, max(spread, self.sigma), self.sigma)

    def _solve_line(self, sums: Floats, basis: Basis) -> MomentSolution:
        reach = _REACH * basis.spread
        return self.method.solve(MomentEquations(sums, basis, self.k, (-reach, reach)))

    def _merit_of(self, sums: Floats, basis: Basis) -> tuple[int, float]:
        try:
            return _merit(self._solve_line(sums, basis))
        except InputError:
            return -self.k - 1, 0.0


def _merit(line: MomentSolution) -> tuple[int, float]:
    """Fewest doubts, then the least PCF. Weighting it keeps a stray root from looking good."""
    with np.errstate(divide="ignore"):
        logs = np.log(line.mixture.pcf) + np.log(line.mixture.weights)
    return -sum(map(bool, line.doubts)), float(logs.min())


def _least_log_pcf(places: Floats) -> Floats:
    gaps = np.abs(places[:, :, None] - places[:, None]) + np.eye(places.shape[1])
    return np.log(gaps + 1e-300).sum(axis=2).min(axis=1)


def hermite_rows(places: Floats, basis: Basis, order: int) -> Floats:
    """He_r of each place, for r = 0..order. It is a Gaussian's moment, with a negative variance."""
    return gaussian_moments(places / basis.spread, -((basis.sigma / basis.spread) ** 2), order)


def _line_sums(
    prepare: Callable[[Block], Block],
    directions: Floats,
    bases: list[Basis],
    order: int,
    block: Block,
) -> Floats:
    values, weights = prepare(block)
    lines = zip(directions @ values.T, bases, strict=True)
    return np.array([hermite_sums(frozen(t), frozen(weights), basis, order) for t, basis in lines])


def _cross_sums(
    prepare: Callable[[Block], Block], direction: Floats, basis: Basis, order: int, block: Block
) -> Floats:
    values, weights = prepare(block)
    table = hermite_rows(values @ direction, basis, order) * weights
    return np.column_stack([table.sum(axis=1), table @ values])
