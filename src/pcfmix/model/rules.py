"""A model of one column as solvers read it: in their frame, as rules on the one full model.

They hold a mixture as `theta`, a (k, 3) array of log-weight, mean and log-sigma.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from pcfmix._compiled.jit import helper, kernel
from pcfmix._util.arrays import Floats, Ints, frozen
from pcfmix._util.errors import InputError
from pcfmix.model.mixture import Mixture
from pcfmix.model.model import FREE, KNOWN, SHARED, Model

LOG_WEIGHT, MEAN, LOG_SIGMA = 0, 1, 2
LABEL = 3
_NOTHING_GIVEN = frozen(np.empty((0, 4)))


class Frame(NamedTuple):
    """The solver works on (x - origin) / unit. Both steps are exact in floating point.

    Its sigmas include a measurement error of `base_error`, so that they stay positive.
    """

    origin: float
    unit: float
    base_error: float = 0.0

    def inward(self, x: Any) -> Floats:
        with np.errstate(over="ignore"):
            return frozen((np.asarray(x) - self.origin) / self.unit)

    def outward(self, x: Floats) -> Floats:
        return x * self.unit + self.origin

    def theta(self, parameters: Floats) -> Floats:
        """The inverse of `parameters`, for shape (k, 3)."""
        weights, means, sigmas = parameters.T
        widths = np.hypot(sigmas, self.base_error) / self.unit
        return np.column_stack([np.log(weights + 1e-300), self.inward(means), np.log(widths)])

    def parameters(self, theta: Floats) -> Floats:
        """Weights, means and sigmas in the data's units, from any array of shape (..., 3)."""
        with np.errstate(over="ignore", divide="ignore"):
            weights, sigmas = np.exp(theta[..., 0]), np.exp(theta[..., 2]) * self.unit
            if self.base_error:
                intrinsic = 1 - (self.base_error / sigmas) ** 2
                sigmas = sigmas * np.sqrt(np.where(intrinsic > 1e-12, intrinsic, 0.0))
        return np.stack([weights, self.outward(theta[..., 1]), sigmas], axis=-1)


def frame_of(low: float, high: float, base_error: float = 0.0) -> Frame:
    # A difference of numbers within a factor of two is exact. Any other shift could smear
    # a narrow peak, and no other is needed.
    origin = low if high - low <= min(abs(low), abs(high)) else 0.0
    return Frame(
        float(origin), math.ldexp(1.0, math.frexp(max(high - low, base_error))[1]), base_error
    )


def as_theta(mixture: Mixture) -> Floats:
    return np.column_stack([np.log(mixture.weights), mixture.means, np.log(mixture.sigmas)])


def as_mixture(theta: Floats) -> Mixture:
    return Mixture(theta[:, MEAN], np.exp(theta[:, LOG_SIGMA]), np.exp(theta[:, LOG_WEIGHT]))


class Rules(NamedTuple):
    """`given` is empty unless the model is labelled. Then it has a row for each row of theta:
    the values asked of it, NaN where free, and its place in the user's lists or on the ladder.
    """

    sigma_kind: int
    known_sigma: float
    equal_weights: bool
    is_ladder: bool = False
    given: Floats = _NOTHING_GIVEN

    @property
    def model(self) -> Model:
        """In the solver's units, and without the values that were given."""
        return Model(self.sigma_kind, self.known_sigma, self.equal_weights)

    @property
    def is_labelled(self) -> bool:
        return self.given.size > 0

    @property
    def labels(self) -> Ints:
        return self.given[:, LABEL].astype(np.int64)

    def is_placed(self, j: int) -> bool:
        """Whether component j has its place even if no data are there."""
        if self.is_ladder:
            return len(self.given) > 3  # with fewer, the others' means would follow it
        return self.is_labelled and not math.isnan(self.given[j, MEAN])

    def relaxed(self) -> Rules:
        return Rules(self.sigma_kind, self.known_sigma, False)

    def of(self, rows: Ints | slice) -> Rules:
        """The rules for some of the components, or for all in another order."""
        if not self.is_labelled:
            return self
        given = self.given[rows].copy()
        logs = given[:, LOG_WEIGHT]
        is_free = np.isnan(logs)
        if is_free.sum() == 1:  # it makes up the sum
            logs[is_free] = np.log1p(-np.exp(logs[~is_free]).sum())
        elif not is_free.any():
            logs -= np.logaddexp.reduce(logs)
        return self._replace(given=frozen(given))


def rules_for(model: Model, k: int, frame: Frame) -> Rules:
    """`frame.unit` is about the range of the data."""
    stated = model.sigmas or ((model.known_sigma,) if model.sigma_kind == KNOWN else ())
    for sigma in stated:
        if sigma == 0 and not frame.base_error:
            raise InputError("sigma can be 0 only if every one of the errors is above 0")
        if (
            sigma is not None
            and not 1e-15 < math.hypot(sigma, frame.base_error) / frame.unit < 1e15
        ):
            raise InputError(
                f"sigma = {sigma:g} is out of all proportion to the data, whose range is "
                f"about {frame.unit:.0e}; give it in the data's units"
            )
    known = math.hypot(model.known_sigma, frame.base_error) / frame.unit
    if not model.is_labelled:
        return Rules(model.sigma_kind, known, model.equal_weights)
    given = np.column_stack([frame.theta(model.given(k)), np.arange(k)])
    if (np.abs(given[:, MEAN]) > 1e30).any():
        raise InputError("a given mean is out of all proportion to the data")
    return Rules(model.sigma_kind, known, False, model.is_ladder, frozen(given))


@helper
def is_given(rules: Rules, j: int, field: int) -> bool:
    return rules.given.size > 0 and rules.given[j, field] == rules.given[j, field]


@kernel
def assign_slots(rules: Rules, k: int, slots: Ints) -> int:
    """Number the unknowns: slots[3j + field] is the unknown that moves it, or -1 if none does.

    Returns how many there are. Every free log-weight counts, and every mean on a ladder: the
    solver's objective and steps keep their relations.
    """
    count, is_shared = 0, rules.sigma_kind == SHARED
    for j in range(k):
        for field in range(3):
            if (
                (field == LOG_WEIGHT and rules.equal_weights)
                or (field == LOG_SIGMA and rules.sigma_kind != FREE)
                or is_given(rules, j, field)
            ):
                slots[3 * j + field] = -1
            else:
                slots[3 * j + field] = count
                count += 1
    if is_shared:  # last, since it would spoil the band of all after it
        for j in range(k):
            slots[3 * j + LOG_SIGMA] = count
        count += 1
    return count


def unknown_moves(rules: Rules, weights: Floats, sigmas: Floats) -> Floats:
    """How independent unknowns move each weight, mean / sigma and log-sigma: (3k, unknowns)."""
    k = weights.size
    slots = np.empty(3 * k, dtype=np.int64)
    moves = (np.arange(assign_slots(rules, k, slots)) == slots[:, None]).astype(np.float64)
    by_weight, by_mean, by_sigma = (moves[:, moves[field::3].any(axis=0)] for field in range(3))
    if by_weight.size:  # the heaviest makes up the sum
        heaviest = (weights @ by_weight[LOG_WEIGHT::3]).argmax()
        by_weight = np.delete(by_weight - by_weight[:, [heaviest]], heaviest, axis=1)
    if rules.is_ladder and k > 2:
        by_mean = by_mean @ (np.column_stack([np.ones(k), rules.labels]) / sigmas[:, None])
    return np.hstack([by_mean, by_weight, by_sigma])


def distances(theta: Floats, other: Floats) -> Floats:
    """From each component (column) to each in `other` (row), in sigmas or in log units."""
    shifts = np.abs(other[:, None] - theta)
    shifts[..., MEAN] /= np.exp(theta[:, LOG_SIGMA])
    return shifts.max(axis=2)


def changes_between(theta: Floats, other: Floats) -> Floats:
    """How far each component is from the nearest in `other`."""
    return distances(theta, other).min(axis=0)
