"""Mixtures of every family, written with SciPy's distributions."""

import numpy as np
from scipy import stats

import pcfmix as pm

TRUTHS = {
    "log-normal": pm.Mixture(medians=[3, 30], scales=[0.5, 0.4], weights=[4, 6], log=True),
    "t": pm.Mixture([2, 9], scales=[1, 1.5], weights=[6, 4], family="t", df=5),
    "skewed": pm.Mixture([2, 9], [1, 1.5], [4, 6], family="skewed", tail=0.6, skew=[0.5, -0.4]),
    "gamma": pm.Mixture([3, 14], [2, 3], [5, 5], family="gamma"),
    "log-t": pm.Mixture(medians=[3, 30], scales=0.3, family="t", df=4, log=True),
    "log-skewed": pm.Mixture(
        medians=[3, 30], scales=0.3, family="skewed", tail=0.5, skew=-0.4, log=True
    ),
}


def options_of(mixture):
    return {"family": mixture.family, "log": mixture.log}


def component(family, centre, scale, *own):
    if family == "skewed":  # in Johnson's own parameters
        tail, skew = own
        width = scale * np.sqrt(1 - skew**2) / tail
        return stats.johnsonsu(
            -np.arctanh(skew) / tail, 1 / tail, centre - scale * skew / tail, width
        )
    if family == "gamma":
        return stats.gamma((centre / scale) ** 2, scale=scale**2 / centre)
    return stats.t(*own, centre, scale) if family == "t" else stats.norm(centre, scale)


def terms(like, parameters, x):
    """Weight × density, for each component."""
    u, jacobian = (np.log(x), x) if like.log else (x, 1)
    return np.array([w * component(like.family, *p).pdf(u) / jacobian for w, *p in parameters])


def cdf(like, parameters, x):
    with np.errstate(divide="ignore"):
        u = np.log(np.maximum(x, 0)) if like.log else x
    return sum(w * component(like.family, *p).cdf(u) for w, *p in parameters)
