"""Slow, obvious versions of the multivariate mathematics."""

import numpy as np
from scipy.special import logsumexp
from scipy.stats import multivariate_normal


def log_terms(x, weights, means, covariances):
    """log(weight · density of the observed cells): (n, k)."""
    terms = np.tile(np.log(weights), (len(x), 1))
    for seen in np.unique(~np.isnan(x), axis=0):
        rows = (~np.isnan(x) == seen).all(axis=1)
        for j in range(len(weights) * seen.any()):
            normal = multivariate_normal(means[j][seen], covariances[j][np.ix_(seen, seen)])
            terms[rows, j] += normal.logpdf(x[np.ix_(rows, seen)])
    return terms


def loglik(x, weights, means, covariances):
    return logsumexp(log_terms(x, weights, means, covariances), axis=1).sum()


def em_step(x, counts, weights, means, covariances, shape="full", shared=False):
    terms = log_terms(x, weights, means, covariances)
    shares = np.exp(terms - logsumexp(terms, axis=1, keepdims=True)) * counts[:, None]
    totals, d = shares.sum(axis=0), x.shape[1]
    new_means, scatters = [], []
    for share, mean, covariance in zip(shares.T, means, covariances, strict=True):
        filled, scatter = x.copy(), np.zeros((d, d))
        for i in np.flatnonzero(np.isnan(x).any(axis=1)):
            gap = np.isnan(x[i])
            slope = covariance[np.ix_(gap, ~gap)] @ np.linalg.inv(covariance[np.ix_(~gap, ~gap)])
            filled[i, gap] = mean[gap] + slope @ (x[i] - mean)[~gap]
            left = covariance[np.ix_(gap, gap)] - slope @ covariance[np.ix_(~gap, gap)]
            scatter[np.ix_(gap, gap)] += share[i] * left
        new_means.append(share @ filled / share.sum())
        scatters.append(scatter + (filled - new_means[-1]).T * share @ (filled - new_means[-1]))
    new = np.array(scatters) / totals[:, None, None]
    if shared:
        new[:] = np.sum(scatters, axis=0) / totals.sum()
    return totals / totals.sum(), np.array(new_means), reduced(new, shape)


def reduced(covariances, shape):
    d = covariances.shape[-1]
    if shape == "spherical":
        return np.trace(covariances, axis1=1, axis2=2)[:, None, None] * np.eye(d) / d
    return covariances * np.eye(d) if shape == "diag" else covariances


def random_mixture(rng, d, k, spread=3.0):
    """Unequal weights, tilted covariances, and means about `spread` sigmas apart."""
    weights = rng.dirichlet(np.full(k, 2.0)) * 0.9 + 0.1 / k
    means = rng.normal(size=(k, d)) * spread * k ** (1 / d) / np.sqrt(2 * d)
    axes = np.linalg.qr(rng.normal(size=(k, d, d)))[0] * rng.uniform(0.5, 1.5, (k, 1, d))
    return weights, means, axes @ axes.swapaxes(1, 2)


def draw(rng, n, weights, means, covariances):
    labels = rng.choice(len(weights), n, p=weights)
    x = rng.normal(size=(n, np.shape(means)[1]))
    for j, root in enumerate(np.linalg.cholesky(covariances)):
        x[labels == j] = x[labels == j] @ root.T + means[j]
    return x, labels
