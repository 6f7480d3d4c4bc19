"""How crowded the means are: the Pair Correlation Factor and its relatives.

Means have shape (k,) or (k, d), and results are in the order given. `log=True` returns
natural logarithms, for products beyond the range of float64.
"""

from typing import Any

import numpy as np

from pcfmix._util.arrays import Floats
from pcfmix._util.errors import InputError
from pcfmix.data.gate import as_numbers
from pcfmix.theory.arguments import MOST_MEANS, as_mixture, as_places, from_log

_MOST_NORM_WORK = 5e9  # k² d³; a limit on time, chosen by hand


def pcf(means: Any, *, log: bool = False) -> Floats:
    """Equation (1.3): for each mean, the product of its distances to the others."""
    return from_log(_log_distances(_distances(as_places(means))).sum(axis=1), log)


def min_gap(means: Any) -> float:
    """Equation (1.2): the least distance between two means. Infinite for k = 1."""
    return float(_to_others(_distances(as_places(means))).min(initial=np.inf))


def local_pcf(means: Any, *, sigma: float = 1.0, log: bool = False) -> Floats:
    """A PCF that distant means cannot inflate: ∏ (1 + i/Δ_i²)^(-1/2), between 0 and 1.

    Δ_1 ≤ Δ_2 ≤ … are the distances to the other means, in sigmas. With equal weights and a
    known sigma, k / local_pcf² is close to the Cramér–Rao bound. It is a heuristic, not a bound.
    """
    logs = np.sort(_log_distances(_distances(as_places(means, sigma))), axis=1)
    log_ranks = np.log(np.arange(1, len(logs)))
    return from_log(-0.5 * np.logaddexp(0.0, log_ranks - 2 * logs).sum(axis=1), log)


def variance_aware_pcf(mixture: Any, covariances: Any = None, *, log: bool = False) -> Floats:
    """Definition 3: the product over the others of max(|mu - mu'|, ‖Σ - Σ'‖^½).

    Pass a Mixture or Fit; or means of shape (k, d) and covariances of shape (k, d, d).
    The norm is the spectral norm.
    """
    if covariances is None:
        mixture = as_mixture(mixture, MOST_MEANS, any_columns=True)
        if mixture.means.ndim > 1:  # with no covariances, on the family's own scale
            own, has_moments = mixture.elliptical, np.isfinite(mixture.covariances).all()
            parts = (
                (mixture.means, mixture.covariances) if has_moments else (own.centres, own.scatters)
            )
            return variance_aware_pcf(*parts, log=log)
        places, sigmas = as_places(mixture.means), np.minimum(mixture.sigmas, 1e300)
        # The factors of the difference of squares, which itself could overflow.
        unlike = np.sqrt(np.abs(sigmas[:, None] - sigmas)) * np.sqrt(sigmas[:, None] + sigmas)
    else:
        places = as_places(mixture)
        matrices = _as_covariances(covariances, *places.shape)
        unlike = np.zeros((len(places), len(places)))
        for j, one in enumerate(matrices):
            unlike[j, :j] = unlike[:j, j] = np.sqrt(np.linalg.norm(matrices[:j] - one, 2, (1, 2)))
    return from_log(_log_distances(np.maximum(_distances(places), unlike)).sum(axis=1), log)


def _as_covariances(covariances: Any, k: int, d: int) -> Floats:
    if k * k * d**3 > _MOST_NORM_WORK:
        widest = int((_MOST_NORM_WORK / k**2) ** (1 / 3))
        raise InputError(f"this formula takes {k} covariances of up to {widest} columns, not {d}")
    matrices = as_numbers(covariances, "covariances")
    if matrices.shape != (k, d, d) and not (d == 1 and matrices.shape == (k,)):
        raise InputError(f"covariances must have shape {(k, d, d)}, not {matrices.shape}")
    if not np.isfinite(matrices).all():
        raise InputError("covariances must be finite")
    return matrices.astype(np.float64).reshape(k, d, d)


def _distances(places: Floats) -> Floats:
    return np.array([np.hypot.reduce(places - place, axis=1, initial=0.0) for place in places])


def _to_others(pairs: Floats) -> Floats:
    """A (k, k) table without its diagonal: shape (k, k - 1)."""
    k = len(pairs)
    return pairs[~np.eye(k, dtype=bool)].reshape(k, k - 1)


def _log_distances(pairs: Floats) -> Floats:
    with np.errstate(divide="ignore"):
        return np.log(_to_others(pairs))
