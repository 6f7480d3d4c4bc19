"""Which moment method fits which model. Each turns sums of polynomials into a `MomentSolution`."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pcfmix._util.arrays import Floats
from pcfmix._util.errors import InputError
from pcfmix.model.mixture import Mixture
from pcfmix.model.model import FREE, KNOWN, SHARED, Model
from pcfmix.moments.estimate import MOST_ROOTS, roots_from_sums
from pcfmix.moments.matching import (
    Candidate,
    concentric_candidates,
    hermite_means,
    nonic_candidates,
    ranked,
    system_candidates,
)
from pcfmix.moments.power_sums import Basis
from pcfmix.moments.quadrature import denoised_points, gauss_rule

# These limits are chosen by hand.
_MOST_NODES = 10  # Gauss rules from plain moments lose about a digit a node
_MOST_IN_SYSTEM = 5  # the search grows slow, and the tenth moment is already very noisy
_COMPLEX = "its root is complex at this sample size, and the real part is shown"
_PROJECTED = "no mixture has these moments, and the nearest that one has need fewer components"
_NEAREST = "no mixture was found with just these moments, and the nearest is shown"


class MomentEquations(NamedTuple):
    """Σ He_m for m = 0..order in a basis whose sigma is the known one, or else 0."""

    sums: Floats
    basis: Basis
    k: int
    limits: tuple[float, float]  # the range of the data


class MomentSolution(NamedTuple):
    mixture: Mixture
    degree: int  # the moments up to this one fix the estimates
    doubts: tuple[str, ...]  # for each component, why it is not resolved, or ""
    rival: Mixture | None = None  # another exact solution


class Method(NamedTuple):
    solve: Callable[[MomentEquations], MomentSolution]
    order: int  # the highest moment that it reads


def choose_method(model: Model, k: int) -> Method:
    """The method for this model, or an InputError that lists the models which have one."""
    count = model.parameter_count(k)
    if model.sigma_kind == KNOWN and (model.equal_weights or k == 1):
        method, most = Method(_uniform, count), MOST_ROOTS
    elif model.sigma_kind == KNOWN:
        method, most = Method(_wu_yang, count), _MOST_NODES
    elif k == 1 or (model.sigma_kind == SHARED and not model.equal_weights):
        method, most = Method(_lindsay, count), _MOST_NODES
    elif model.sigma_kind == FREE and model.equal_weights:
        method, most = Method(_equal_weights, count + 1), _MOST_IN_SYSTEM
    elif model.sigma_kind == FREE and k == 2:
        method, most = Method(_pearson, count + 1), 2
    else:
        asked = "equal weights and a shared sigma" if model.equal_weights else "everything free"
        raise InputError(
            f"method 'moments' has no estimator for k = {k} with {asked}. It takes a known sigma "
            "with any weights, a shared sigma with free weights, and free sigmas with equal "
            "weights or with k = 2. The default method takes every model"
        )
    if k > most:
        raise InputError(f"method 'moments' takes k up to {most} for this model, not {k}")
    return method


def _uniform(problem: MomentEquations) -> MomentSolution:
    # A complex pair says that two means are not told apart at this n. Both get its real part.
    roots = roots_from_sums(problem.sums, problem.basis)
    doubts = tuple(_COMPLEX if root.imag else "" for root in roots)
    return MomentSolution(Mixture(roots.real, problem.basis.sigma), problem.k, doubts)


def _wu_yang(problem: MomentEquations) -> MomentSolution:
    sums, (centre, spread, sigma), k, (low, high) = problem
    limits = (low - centre) / spread, (high - centre) / spread
    means, weights, moved = denoised_points(sums, (sigma / spread) ** 2, limits)
    copies = np.ones(means.size, dtype=np.int64)
    copies[weights.argmax()] += k - means.size  # the same density, with k components
    mixture = Mixture(
        centre + spread * means.repeat(copies), sigma, (weights / copies).repeat(copies)
    )
    reason = _PROJECTED if means.size < k else _NEAREST
    return MomentSolution(mixture, 2 * k - 1, (reason if moved else "",) * k)


def _shared_sigma(problem: MomentEquations) -> Candidate:
    rule = gauss_rule(problem.sums[: 2 * problem.k + 1] / problem.sums[0], 1.0, 53)
    if rule is None:
        raise InputError(
            f"the moments leave no width for {problem.k} components: the values are too few "
            "or too coarsely binned, or a far outlier dwarfs the rest; try the default method"
        )
    means, weights, variance = rule
    return Candidate(weights, means, np.full(problem.k, variance))


def _lindsay(problem: MomentEquations) -> MomentSolution:
    return MomentSolution(
        _shared_sigma(problem).in_units(problem.basis), 2 * problem.k, ("",) * problem.k
    )


def _pearson(problem: MomentEquations) -> MomentSolution:
    target = hermite_means(problem.sums, 0.0)
    candidates = [*nonic_candidates(target), *concentric_candidates(target), _shared_sigma(problem)]
    solution = _best_of(candidates, target, problem)
    if solution.mixture.min_gap == 0.0:  # the even moments 2, 4 and 6 are matched exactly
        return solution._replace(degree=6, doubts=("", ""))
    return solution


def _equal_weights(problem: MomentEquations) -> MomentSolution:
    target = hermite_means(problem.sums, 0.0)
    return _best_of(system_candidates(target, _shared_sigma(problem)), target, problem)


def _best_of(
    candidates: list[Candidate], target: Floats, problem: MomentEquations
) -> MomentSolution:
    best, *others = ranked(candidates, target, problem.sums[0])
    rivals = (
        other.in_units(problem.basis)
        for other in others
        if other.is_exact(target)
        and np.abs(np.sort(other.means) - np.sort(best.means)).max() > 1e-4
    )
    doubts = ("" if best.is_exact(target) else _NEAREST,) * problem.k
    return MomentSolution(best.in_units(problem.basis), target.size - 2, doubts, next(rivals, None))
