"""Named sets of means, and a slow Cramér–Rao bound in mpmath to test against."""

import mpmath as mp
import numpy as np


def from_gaps(*gaps):
    means = np.cumsum([0.0, *gaps])
    return means - means.mean()


def mixture_a(e):
    return from_gaps(e, e, e, e, 1, e)


def mixture_b(e):
    return from_gaps(e, e, e, 1, e, e * e)


NAMED = {
    "pair1": [-0.5, 0.5],
    "pair4": [-2, 2],
    "triple1": [-1, 0, 1],
    "triple3": [-3, 0, 3],
    "skew3": [-2, 0.5, 1.5],
    "five2": [-4, -2, 0, 2, 4],
    "A(0.1)": mixture_a(0.1),
    "B(0.1)": mixture_b(0.1),
    "A(0.5)": mixture_a(0.5),
    "B(0.5)": mixture_b(0.5),
}


def exact_bound(mixture, everything_free):
    """Invert the Fisher matrix at 60 digits. Unknowns: means, then sigmas, then k - 1 weights."""
    with mp.workdps(60):
        means, sigmas, weights = (
            [mp.mpf(float(v)) for v in field]
            for field in (mixture.means, mixture.sigmas, mixture.weights)
        )
        step = min(sigmas) / 6
        low, high = means[0] - 13 * max(sigmas), means[-1] + 13 * max(sigmas)
        rows = []
        for x in mp.arange(low, high, step):
            z = [(x - mean) / sigma for mean, sigma in zip(means, sigmas, strict=True)]
            phi = [mp.npdf(x, mean, sigma) for mean, sigma in zip(means, sigmas, strict=True)]
            each = range(mixture.k)
            row = [weights[j] * phi[j] * z[j] / sigmas[j] for j in each]
            if everything_free:
                row += [weights[j] * phi[j] * (z[j] ** 2 - 1) / sigmas[j] for j in each]
                row += [phi[j] - phi[-1] for j in each[:-1]]
            scale = mp.sqrt(step / mp.fdot(weights, phi))
            rows.append([scale * entry for entry in row])
        scores = mp.matrix(rows)
        return np.array(((scores.T * scores) ** -1).tolist(), dtype=float)
