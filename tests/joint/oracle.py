"""A slow, plain joint likelihood, with its maximum and errors by general-purpose methods."""

import numpy as np
from scipy import optimize, stats


def titration(rng, shares, n, gap, sigma=1.0):
    """Groups in which the second of two components has these shares."""
    return [
        np.where(rng.random(n) < share, rng.normal(gap, sigma, n), rng.normal(0, 1, n))
        for share in shares
    ]


def loglik(parts, weights, means, sigmas, window=(-np.inf, np.inf), errors=None):
    total = 0.0
    for g, x in enumerate(parts):
        widths = np.hypot(sigmas, 0.0 if errors is None else errors[g][:, None])
        low, high = (stats.norm.cdf(side, means, widths) for side in window)
        densities = stats.norm.pdf(x[:, None], means, widths) @ weights[g]
        total += np.log(densities / ((high - low) @ weights[g])).sum()
    return total


def binned_loglik(histograms, weights, means, sigmas):
    """Takes pairs of edges and counts."""
    return sum(
        counts
        @ np.log(np.diff(stats.norm.cdf(edges[:, None], means, sigmas), axis=0) @ own + 1e-300)
        for (edges, counts), own in zip(histograms, weights, strict=True)
    )


def rows_loglik(parts, weights, means, covariances):
    total = 0.0
    for x, own in zip(parts, weights, strict=True):
        for seen in np.unique(~np.isnan(x), axis=0):
            rows = x[(~np.isnan(x) == seen).all(axis=1)][:, seen]
            laws = (
                stats.multivariate_normal(mean[seen], spread[seen][:, seen])
                for mean, spread in zip(means, covariances, strict=True)
            )
            total += np.log(sum(w * law.pdf(rows) for w, law in zip(own, laws, strict=True))).sum()
    return total


def pairs(shares):
    return np.column_stack([1 - np.asarray(shares), shares])


def maximum(function, start, shares):
    """The first `shares` unknowns lie from 0 to 1. Returns the unknowns and the maximum."""
    bounds = [(0, 1)] * shares + [(None, None)] * (len(start) - shares)
    options = {"ftol": 1e-15, "gtol": 1e-7, "maxiter": 1000}
    found = optimize.minimize(
        lambda x: -function(x), start, method="L-BFGS-B", bounds=bounds, options=options
    )
    return found.x, -found.fun


def standard_errors(function, x, step=2e-4):
    steps = step * np.eye(len(x))
    hessian = np.zeros_like(steps)
    for i, j in zip(*np.tril_indices(len(x)), strict=True):
        a, b = steps[i], steps[j]
        corners = (
            function(x + a + b) - function(x + a - b) - function(x - a + b) + function(x - a - b)
        )
        hessian[i, j] = hessian[j, i] = corners / (4 * step**2)
    return np.sqrt(np.linalg.inv(-hessian).diagonal())


def em_weights(parts, steps=60):
    """Plain EM for rows, started with a component on each group. Returns each group's weights."""
    x, borders = np.vstack(parts), np.cumsum([len(part) for part in parts])[:-1]
    groups = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
    shares = 0.98 * np.eye(len(parts))[groups] + 0.02 / len(parts)
    for _ in range(steps):
        weights = np.array([own.mean(axis=0) for own in np.split(shares, borders)])
        densities = [
            stats.multivariate_normal.pdf(x, s @ x / s.sum(), np.cov(x.T, aweights=s, ddof=0))
            for s in shares.T
        ]
        shares = weights[groups] * np.transpose(densities)
        shares /= shares.sum(axis=1, keepdims=True)
    return weights
