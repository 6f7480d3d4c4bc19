"""The whole likelihood, slowly, in SciPy. It shares no code with pcfmix."""

import numpy as np
from scipy import integrate, stats

OPEN = (-np.inf, np.inf)


def loglik(x, parameters, background=(), *, window=OPEN, censor=OPEN, errors=0.0, step=0.0):
    """`parameters` are weights, means and sigmas. `background` holds polynomial coefficients of a
    background's log-density on the window, beside peaks whose weights sum to one.
    """
    weights, means, sigmas = (np.c_[row] for row in parameters)
    peaks = stats.norm(means, np.hypot(sigmas, errors * np.ones(x.size)))

    def density(x):
        return np.exp(np.polyval(background[::-1], (x - window[0]) / np.ptp(window)))

    def mass(low, high):
        total = (weights * (peaks.cdf(high) - peaks.cdf(low))).sum(axis=0)
        if len(background):
            low, high = np.broadcast_arrays(np.maximum(low, window[0]), np.minimum(high, window[1]))
            total += integrate.simpson(density(np.linspace(low, high, 201)), axis=0) * (
                (high - low) / 200
            )
        return total

    if step:
        each = mass(x - step / 2, x + step / 2) / step
    else:
        each = (weights * peaks.pdf(x)).sum(axis=0) + (density(x) if len(background) else 0)
    if censor != OPEN:
        each = np.where(x <= censor[0], mass(window[0], censor[0] + step / 2), each)
        each = np.where(x >= censor[1], mass(censor[1] - step / 2, window[1]), each)
    return np.log(each / mass(*window)).sum()


def curvature(function, size, h=1e-4):
    """The gain that Newton's method still foresees at zero, and the covariance there."""
    moves = h * np.eye(size)
    gradient = np.array([function(a) - function(-a) for a in moves]) / (2 * h)
    hessian = np.zeros((size, size))
    for i, a in enumerate(moves):
        for j, b in enumerate(moves[: i + 1]):
            ups = function(a + b) + function(-a - b) - function(a - b) - function(b - a)
            hessian[i, j] = hessian[j, i] = ups / (4 * h * h)
    covariance = np.linalg.inv(-hessian)
    return gradient @ covariance @ gradient / 2, covariance
