"""Single populations that are skewed, heavy-tailed or flat, and pairs of them."""

import numpy as np
from scipy import stats

import pcfmix as pm

IN_FAMILIES = {
    "log-normal 0.25": stats.lognorm(0.25),
    "log-normal 0.5": stats.lognorm(0.5),
    "log-normal 1": stats.lognorm(1.0),
    "gamma 2": stats.gamma(2),
    "gamma 8": stats.gamma(8),
    "exponential": stats.expon(),
    "t 3": stats.t(3),
    "t 6": stats.t(6),
    "Cauchy": stats.cauchy(),
    "Johnson SU": stats.johnsonsu(-1.5, 1.6),
}
SMOOTH = {
    "Gumbel": stats.gumbel_r(),
    "ex-Gaussian": stats.exponnorm(2),
    "skew-normal 4": stats.skewnorm(4),
    "Weibull 1.5": stats.weibull_min(1.5),
    "logistic": stats.logistic(),
    "beta 2, 6": stats.beta(2, 6),
    "inverse Gaussian": stats.invgauss(0.5),
    "Moyal": stats.moyal(),
}
SHARP = {"Laplace": stats.laplace(), "half-normal": stats.halfnorm()}
SINGLE = IN_FAMILIES | SMOOTH | SHARP

# Each takes n and a generator.
FLAT = {
    "uniform": lambda n, r: r.random(n),
    "flat top, soft edges": lambda n, r: r.uniform(0, 8, n) + r.normal(size=n),
    "triangle": lambda n, r: r.triangular(0, 0.3, 1, n),
    "uniform, rounded": lambda n, r: r.integers(1, 41, n).astype(float),
    "log-normal, rounded": lambda n, r: r.lognormal(2, 0.6, n).round(),
    "gamma, rounded": lambda n, r: r.gamma(2, 1, n).round(1),
}

# The first population's share, and the two.
DIPS = {
    "log-normals": (0.3, stats.lognorm(0.6, scale=4), stats.lognorm(0.6, scale=80)),
    "gammas": (0.6, stats.gamma(4), stats.gamma(4, 11, 1.3)),
    "Gumbels, facing": (0.5, stats.gumbel_r(), stats.gumbel_l(9)),
    "ex-Gaussians": (0.7, stats.exponnorm(1.5), stats.exponnorm(1.5, 9)),
    "skew-normals": (0.4, stats.skewnorm(4), stats.skewnorm(4, 3.5)),
}

# Each has the options that state its family.
STATED = {
    "log-normal": pm.Mixture(medians=[4, 60], scales=[0.7, 0.5], weights=[3, 7], log=True),
    "t": pm.Mixture([0, 6], scales=[1, 1.5], weights=[6, 4], family="t", df=6),
    "skewed": pm.Mixture([0, 7], [1, 1.5], [4, 6], family="skewed", tail=0.5, skew=[0.7, -0.4]),
    "gamma": pm.Mixture([3, 14], [1.8, 3], [5, 5], family="gamma"),
    "log-t": pm.Mixture(medians=[2, 30], scales=0.4, family="t", df=5, log=True),
    "log-skewed": pm.Mixture(
        medians=[2, 30], scales=0.4, family="skewed", tail=0.4, skew=-0.6, log=True
    ),
}


def draw_pair(name, n, generator):
    share, first, second = DIPS[name]
    count = generator.binomial(n, share)
    return generator.permutation(
        np.r_[first.rvs(count, generator), second.rvs(n - count, generator)]
    )
