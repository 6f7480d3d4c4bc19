"""Samples from one mixture, recorded in each of the ways that the likelihood allows for."""

import numpy as np

import pcfmix as pm

TRUTH = pm.Mixture([0, 4], [1, 1], [0.6, 0.4])


def recorded(way, n, generator):
    """The values, and the options that `fit` needs for them."""
    x = TRUTH.sample(n, generator)
    errors = generator.uniform(0.2, 2, n)
    blurred = x + errors * generator.standard_normal(n)
    is_seen = blurred > -1
    return {
        "window": (x[x > 0], {"window": (0, None)}),
        "censor": (x.clip(0, 5), {"censor": (0, 5)}),
        "rounding": (x.round(), {}),
        "errors": (blurred, {"errors": errors}),
        "pile-up": (x.clip(0), {}),
        "all but rounding": (
            blurred[is_seen].clip(max=5.5),
            {"errors": errors[is_seen], "window": (-1, None), "censor": (None, 5.5)},
        ),
    }[way]


def coverage(way, n, runs, generator):
    """How often each 95% interval holds the truth: shape (3, k)."""
    hits = np.zeros((3, TRUTH.k))
    for _ in range(runs):
        x, options = recorded(way, n, generator)
        limits = pm.fit(x, TRUTH.k, **options).intervals()
        low, high = np.moveaxis([limits.weights, limits.means, limits.sigmas], -1, 0)
        hits += (low <= TRUTH.parameters.T) & (high >= TRUTH.parameters.T)
    return hits / runs
