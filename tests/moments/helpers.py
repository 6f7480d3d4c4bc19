"""Samples of any size on a fine grid, and the short way to call the method."""

import numpy as np

import pcfmix


def by_moments(data, k, **options):
    return pcfmix.fit(data, k, method="moments", **options)


def uniform(data, k, sigma=1.0, **options):
    return by_moments(data, k, sigma=sigma, weights="equal", **options)


def on_grid(mixture):
    """Grid points, and probabilities with the mixture's own moments."""
    reach = 13 * mixture.sigmas.max()
    grid = np.arange(mixture.means[0] - reach, mixture.means[-1] + reach, mixture.sigmas.min() / 4)
    density = mixture.pdf(grid)
    return grid, density / density.sum()


def parameters(result):
    """The weights, means and sigmas of a Fit, a Mixture or standard errors: shape (3, k)."""
    return np.array([result.weights, result.means, result.sigmas])
